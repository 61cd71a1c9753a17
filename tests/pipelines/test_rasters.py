"""Terrain and surface rasters, against planes, known shapes and real ground points."""

import laspy
import numpy as np
import pyproj
import pytest
import rasterio
from scipy import ndimage

from helpers import named, save_las, save_ply, village
from urbanbench.formats.clouds import reader
from urbanbench.pipelines.rasters.blocks import BLOCK

CORNER = np.array([770_000.0, 6_277_000.0, 0])
FOOT_M = 1200 / 3937


def plane(x, y):
    return 50 + 0.4 * (x - CORNER[0]) - 0.25 * (y - CORNER[1])


def hillside(size=(300, 80), density=1.0, seed=0):
    """A plane, with a flat-roofed hall of 60 by 40 m."""
    xy = np.random.default_rng(seed).uniform(0, size, (int(density * np.prod(size)), 2)) + CORNER[:2]
    is_roof = (np.abs(xy - CORNER[:2] - [100, 40]) < [30, 20]).all(axis=1)
    return np.column_stack([xy, np.where(is_roof, 110, plane(*xy.T))]), np.where(is_roof, 6, 2)


def read(path):
    """The heights, with NaN for no data, and the x and y of the cells' centres."""
    with rasterio.open(path) as raster:
        rows, columns = np.indices(raster.shape) + 0.5
        x = raster.transform.c + columns * raster.transform.a
        y = raster.transform.f + rows * raster.transform.e
        return raster.read(1, masked=True).filled(np.nan), x, y


def heights_at(path, points):
    heights, x, y = read(path)
    cell = x[0, 1] - x[0, 0]
    positions = [(y[0, 0] - points[:, 1]) / cell, (points[:, 0] - x[0, 0]) / cell]
    return ndimage.map_coordinates(heights, positions, order=1, mode="nearest")


def test_a_slope_goes_on_under_a_hall_in_a_cloud_optimised_file(cli, tmp_path):
    save_las(tmp_path / "tile.laz", *hillside(), version="1.4", point_format=6, crs="EPSG:2154+5720")
    assert (result := cli("predict", "input=tile.laz", "output=dtm.tif")).code == 0, result.err
    heights, x, y = read("dtm.tif")
    assert heights.shape == (160, 600) and np.abs(heights - plane(x, y)).max() < 0.1
    assert np.median(np.abs(heights - plane(x, y))) < 0.005
    with rasterio.open("dtm.tif") as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and raster.overviews(1)
        assert [crs.to_epsg() for crs in pyproj.CRS(raster.crs.to_wkt()).sub_crs_list] == [2154, 5720]
    assert sorted(path.name for path in tmp_path.iterdir()) == [".urbanbench", "dtm.tif", "tile.laz"]


def test_the_classes_that_predict_gave_a_ply_come_before_its_older_ones(cli, tmp_path):
    points, codes = hillside()
    older = np.full(len(codes), 2, np.uint8)
    save_ply(tmp_path / "tile.ply", named("x y z", points) | {"classification": older, "label": codes.astype(np.int32)})
    save_las(tmp_path / "tile.las", points, codes, label=older)
    for suffix in ("ply", "las"):
        assert cli("predict", f"input=tile.{suffix}", f"output={suffix}.tif").code == 0
        heights, x, y = read(f"{suffix}.tif")
        assert np.abs(heights - plane(x, y)).max() < 0.1


def test_the_surface_and_the_height_above_the_terrain_leave_out_noise(cli, tmp_path):
    points, codes = hillside(size=(150, 80), density=4)
    points[:20, 2] += 300
    codes[:20] = 18
    save_las(tmp_path / "tile.laz", points, codes, version="1.4", point_format=6)
    for kind in ("dtm", "dsm", "ndsm"):
        assert cli("predict", "input=tile.laz", f"output={kind}.tif", f"raster={kind}", "cell=1").code == 0
    (terrain, x, y), surface, above = read("dtm.tif"), read("dsm.tif")[0], read("ndsm.tif")[0]
    from_hall = np.maximum(np.abs(x - CORNER[0] - 100) - 30, np.abs(y - CORNER[1] - 40) - 20)
    np.testing.assert_allclose(surface[from_hall < -3], 110, atol=0.1)
    assert above.min() >= 0 and above[from_hall > 3].max() < 0.5 and surface.max() < 115
    np.testing.assert_allclose(surface - terrain, above, atol=1e-3)


def test_neither_files_nor_chunks_nor_blocks_leave_a_seam(cli, tmp_path, monkeypatch):
    points, codes = hillside(density=0.3)
    points[:, 2] += 3 * np.sin(points[:, 0] / 15) * np.cos(points[:, 1] / 11)
    points = points.round(3)
    save_las(tmp_path / "whole.laz", points, codes)
    assert cli("predict", "input=whole.laz", "output=whole.tif").code == 0

    # The same land in three files, moved by a whole block, so that other blocks are neighbours at the coarse levels.
    monkeypatch.setattr(reader, "PIECE_POINTS", 1000)
    for number, rows in enumerate(np.array_split(np.argsort(points[:, 0]), 3)):
        save_las(tmp_path / f"tiles/{number}.laz", points[rows] + [BLOCK / 2, 0, 0], codes[rows])
    assert cli("predict", "input=tiles", "output=parts.tif").code == 0
    whole, parts = read("whole.tif")[0], read("parts.tif")[0]
    np.testing.assert_allclose(parts, whole, atol=0.02)
    assert np.abs(np.diff(whole, 2, axis=1)).max() < 0.25


def test_there_is_no_data_outside_the_survey_but_a_canal_is_filled(cli, tmp_path):
    points, codes = hillside(size=(200, 160))
    east, north = (points - CORNER).T[:2]
    is_kept = ~((east > 140) & (north > 100)) & (np.abs(east - 30) > 8)
    save_las(tmp_path / "tile.laz", points[is_kept], codes[is_kept])
    assert cli("predict", "input=tile.laz", "output=dtm.tif", "cell=1").code == 0
    heights, x, y = read("dtm.tif")
    into_corner = np.minimum(x - CORNER[0] - 140, y - CORNER[1] - 100)
    assert np.isnan(heights[into_corner > 1]).all() and np.isfinite(heights[into_corner < -2]).all()


def test_cells_are_metres_and_the_raster_keeps_the_clouds_units(cli, tmp_path):
    points, codes = hillside(size=(60, 60))
    in_feet = (points - CORNER + [300_000, 60_000, 0]) / [FOOT_M, FOOT_M, 1]
    save_las(tmp_path / "tile.laz", in_feet, codes, version="1.4", point_format=6, crs="EPSG:2263+5703")
    assert cli("predict", "input=tile.laz", "output=dtm.tif", "cell=1").code == 0
    with rasterio.open("dtm.tif") as raster:
        assert raster.res == pytest.approx((1 / FOOT_M,) * 2, rel=1e-4)
    assert np.abs(heights_at("dtm.tif", in_feet) - in_feet[:, 2]).mean() < 0.02


@pytest.mark.parametrize("source", ["tiles", "tiles/a.laz"])
def test_a_model_finds_the_ground_and_the_files_classes_are_not_used(cli, tmp_path, source):
    points, codes = village()
    save_las(tmp_path / "tiles/a.laz", points, np.full(len(codes), 2))
    save_las(tmp_path / "tiles/b.laz", points + np.array([0, 40, 0]))
    assert (result := cli("predict", "model=airborne", f"input={source}", "output=dtm.tif")).code == 0, result.err
    heights, x, _ = read("dtm.tif")
    assert np.nanmax(np.abs(heights - 30 - 0.02 * (x - CORNER[0]))) < 0.25
    assert not list(tmp_path.glob(".*.tiles"))


@pytest.mark.parametrize(
    ("second", "words", "message"),
    [
        ({"codes": None}, [], "b.laz: no point has the class 2, ground. Add model=airborne"),
        ({"crs": "EPSG:25831"}, [], "different CRSs"),
        ({"shift": 900_000}, [], "Choose a larger cell="),
        ({}, ["cell=0"], "cell"),
        ({}, ["raster=slope"], "'dtm', 'dsm' or 'ndsm'"),
        ({}, ["up=y"], "needs z to be up"),
        ({}, ["model=street"], "no class called ground"),
    ],
)
def test_what_cannot_become_a_terrain_is_refused_and_leaves_nothing(cli, tmp_path, second, words, message):
    points, codes = village()
    save_las(tmp_path / "tiles/a.laz", points, codes)
    second = {"codes": codes, "shift": 40} | second
    save_las(tmp_path / "tiles/b.laz", points + second.pop("shift") * np.array([1, 0.1, 0]), **second)
    result = cli("predict", "input=tiles", "output=out/dtm.tif", *words)
    assert result.code == 1 and message in result.err and not list(tmp_path.glob("out/**/*.*"))


def test_another_raster_is_not_replaced_unasked(cli, tmp_path):
    save_las(tmp_path / "tile.laz", *village())
    assert "must be a .tif" in cli("predict", "input=tile.laz", "output=dtm.laz", "raster=dtm").err
    assert [cli("predict", "input=tile.laz", "output=a.tif").code for _ in range(2)] == [0, 0]
    assert "overwrite=true" in cli("predict", "input=tile.laz", "output=a.tif", "raster=dsm").err


def test_the_terrain_of_real_tiles_lies_on_their_ground_points(cli, data):
    assert cli("predict", f"input={data}/ign_lidarhd", "output=dtm.tif").code == 0
    tiles = [laspy.read(path) for path in data.glob("ign_lidarhd/*.laz")]
    ground = np.vstack([tile.xyz[tile.classification == 2] for tile in tiles])
    assert np.sqrt(np.mean((heights_at("dtm.tif", ground) - ground[:, 2]) ** 2)) < 0.04
