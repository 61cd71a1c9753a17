"""`predict method=lod2`, and the task `buildings`."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
import trimesh

from helpers import save_las
from roofs import CORNER, LOT, ROOFS, scan
from urbanbench.benchmark import api
from urbanbench.benchmark.geometry.building_model import Wireframe
from urbanbench.benchmark.geometry.wireframes import wireframe_of
from urbanbench.benchmark.tasks.building_metrics import outline_f1, wireframe_f1
from urbanbench.formats.buildings.models import read_buildings
from urbanbench.pipelines.buildings import districts

CRS = "EPSG:28992"
FOOT_M = 1200 / 3937
# The first two lie across the borders of files and of districts.
HOUSES = [scan(ROOFS[kind], at=(40 * index, 0)) for index, kind in enumerate(["gable", "hip", "step"])]
POINTS, CODES = (np.concatenate(column) for column in list(zip(*HOUSES, strict=True))[:2])
SHAPES = [shape for _, _, shape in HOUSES]


@pytest.fixture
def tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(districts, "MAX_DISTRICT_SQUARES", 1)
    is_west = POINTS[:, 0] < CORNER[0] + 42
    for name, rows in (("west", is_west), ("east", ~is_west)):
        save_las(tmp_path / f"tiles/{name}.laz", POINTS[rows], CODES[rows], crs=CRS)


def save_footprints(path, shapes, crs=CRS, layer=None, **columns):
    values = [np.ma.getdata(column) for column in columns.values()]
    gaps = [np.ma.getmaskarray(column) for column in columns.values()]
    arguments = {"geometry_type": "Unknown", "crs": crs, "layer": layer, "field_mask": gaps or None}
    pyogrio.raw.write(str(path), shapely.to_wkb(shapes), values, list(columns), **arguments)


def report(name):
    with Path(f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_footprints_keep_their_ids_and_attributes_and_each_has_a_line(cli, tiles):
    far = shapely.transform(SHAPES[0], lambda xy: xy + 5000)
    twin = shapely.MultiPolygon([shapely.transform(SHAPES[0], lambda xy: xy + 1), SHAPES[2]])
    to_degrees = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform
    save_footprints(
        "map.gpkg",
        shapely.transform([*SHAPES, far, None, twin], to_degrees, interleaved=False),
        "EPSG:4326",
        ID=np.array(["=1+1", "Straße", "Straße", "far", "none", "twin"], object),
        volume=np.ma.masked_equal([7, 0, 3, 4, 5, 6], 0),
    )
    words = ["predict", "method=lod2", "input=tiles", "footprints=map.gpkg", "outlines=out.gpkg"]
    assert (result := cli(*words, "output=city.city.json")).code == 0, result.err
    assert "classes of 2 files" in result.err
    lines = report("city.city.json")
    assert [line["id"] for line in lines] == ["'=1+1", "Straße", "Straße-2", "far", "none", "twin"]
    assert [line["result"] for line in lines] == 3 * ["LoD2.2"] + 2 * ["not built"] + ["LoD2.2"]
    assert "overlaps" in lines[0]["note"] and not lines[1]["note"] and "outside" in lines[3]["note"]

    city = json.loads(Path("city.city.json").read_bytes())
    assert city["metadata"]["referenceSystem"].endswith("/28992")
    gable = city["CityObjects"]["=1+1"]
    attributes = gable["attributes"]
    assert repr(attributes["original_volume"]) == "7" and attributes["volume"] == pytest.approx(1140, rel=0.01)
    assert attributes["measuredHeight"] == pytest.approx(9, abs=0.1) and attributes["rmse"] < 0.03
    assert attributes["pointCount"] == pytest.approx(np.sum(HOUSES[0][1] == 6), abs=3)
    assert city["CityObjects"]["Straße"]["attributes"]["original_volume"] is None
    floor, wall, *roofs = gable["geometry"][0]["semantics"]["surfaces"]
    assert (floor["type"], wall["type"]) == ("GroundSurface", "WallSurface")
    measures = sorted([roof["area"], roof["slope"], (roof["azimuth"] + 90) % 360] for roof in roofs)
    np.testing.assert_allclose(sorted(measures, key=lambda row: row[2]), [[100, 36.9, 90], [100, 36.9, 270]], atol=0.6)
    assert len(city["CityObjects"]["twin"]["children"]) == 2
    assert all(solid.is_valid() for building in read_buildings(Path("city.city.json")) for solid in building.solids)

    metadata, _, binary, columns = pyogrio.raw.read("out.gpkg")
    assert metadata["crs"] == CRS and "Straße-2" in columns[list(metadata["fields"]).index("id")]
    assert shapely.hausdorff_distance(shapely.from_wkb(binary[:3]), SHAPES).max() < 0.005


@pytest.mark.parametrize("ids", [[None, "a", "b"], ["a", "a", "b"]])
def test_outlines_keep_a_field_of_ids_that_has_a_gap_or_a_repeat(cli, tiles, ids):
    save_footprints("map.gpkg", SHAPES, id=np.array(ids, object))
    words = ["predict", "method=lod1", "input=tiles", "footprints=map.gpkg", "outlines=out.gpkg"]
    assert cli(*words, "output=a.city.json").code == 0
    metadata, _, _, columns = pyogrio.raw.read("out.gpkg")
    assert columns[list(metadata["fields"]).index("original_id")].tolist() == ids


def test_without_footprints_each_house_is_built_once_and_all_formats_agree(cli, tiles):
    for name in ("a.city.json", "a.city.jsonl", "a.glb"):
        assert (
            result := cli("predict", "method=lod2", "input=tiles", f"output={name}", "outlines=a.geojson")
        ).code == 0
    assert "LoD2.2 3" in " ".join(result.out.split())
    whole, sequence = (read_buildings(Path(name)) for name in ("a.city.json", "a.city.jsonl"))
    assert len(Path("a.city.jsonl").read_text().splitlines()) == 4
    meshes = trimesh.load("a.glb").geometry
    assert b"COLOR_0" in Path("a.glb").read_bytes()
    for building, again, shape in zip(whole, sequence, SHAPES, strict=True):
        (solid,) = building.solids
        assert np.array_equal(solid.vertices, again.solids[0].vertices) and solid.is_valid()
        assert meshes[building.id].volume == pytest.approx(solid.volume, rel=1e-3)
        assert building.outline().hausdorff_distance(shape) < 0.4
    assert pyogrio.read_info("a.geojson")["features"] == 3
    assert not list(Path().glob(".partial*"))


def test_a_raw_tile_among_classified_ones_goes_through_the_airborne_model(cli, tiles, tmp_path):
    points, _, shape = scan(ROOFS["gable"], at=(0, 100), margin=25, density=6)
    save_las(tmp_path / "tiles/raw.laz", points, crs=CRS)
    assert (result := cli("predict", "method=lod2", "input=tiles", "output=a.city.json")).code == 0, result.err
    assert "classes of 2 files" in result.err and "airborne on 1 file" in result.err
    outlines = [building.outline() for building in read_buildings(Path("a.city.json"))]
    assert len(outlines) == 4 and shapely.hausdorff_distance(outlines, shape).min() < 0.6


def test_a_cloud_with_no_crs_takes_that_of_its_footprints_unless_their_unit_is_another(cli, tmp_path):
    save_las(tmp_path / "a.laz", POINTS, CODES, crs=None)
    save_footprints("metres.gpkg", SHAPES)
    save_footprints("feet.gpkg", SHAPES, "EPSG:2263")
    words = ["predict", "method=lod2", "input=a.laz", "output=a.city.json"]
    assert "US survey foot: set crs=" in cli(*words, "footprints=feet.gpkg").err
    assert cli(*words, "footprints=metres.gpkg").code == 0
    assert json.loads(Path("a.city.json").read_bytes())["metadata"]["referenceSystem"].endswith("/28992")


def test_a_survey_in_feet_stays_in_feet_and_its_measures_are_metres(cli, tmp_path):
    points, codes, _ = HOUSES[0]
    save_las(tmp_path / "a.laz", (points - CORNER) / FOOT_M + [1e6, 2e5, 0], codes, "1.4", 6, crs="EPSG:2263")
    assert cli("predict", "method=lod2", "input=a.laz", "output=a.city.json").code == 0
    ((solid,),) = (building.solids for building in read_buildings(Path("a.city.json")))
    (house,) = json.loads(Path("a.city.json").read_bytes())["CityObjects"].values()
    assert solid.vertices[:, 2].max() == pytest.approx(9 / FOOT_M, abs=0.1) and solid.transformed(FOOT_M, 0).is_valid()
    assert house["attributes"]["volume"] == pytest.approx(1140, rel=0.04)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("output=a.laz", "a.laz: a building model is"),
        ("outlines=a.shp", "a.shp: outlines are written as"),
        ("footprints=none.gpkg", "none.gpkg: No such file"),
        ("footprints=two.gpkg", "Name one with footprint_layer="),
        ("footprints=two.gpkg footprint_layer=near footprint_id=nr", "unknown footprint_id 'nr'"),
        (
            "footprints=two.gpkg footprint_layer=far",
            "none of its 1 footprints could be built (1 times: it lies outside",
        ),
        ("footprints=two.gpkg footprint_layer=near outlines=two.gpkg overwrite=true", "this is an input"),
        ("model=street", "classes ground and building"),
        ("method=ground output=b outlines=a.gpkg", "add method=lod2"),
    ],
)
def test_what_cannot_be_built_is_refused_and_leaves_nothing(cli, tiles, tmp_path, words, message):
    save_footprints("two.gpkg", SHAPES, layer="near")
    save_footprints("two.gpkg", [LOT], layer="far")
    keys = dict(word.split("=") for word in f"method=lod2 input=tiles output=a.city.json {words}".split())
    result = cli("predict", *(f"{key}={value}" for key, value in keys.items()))
    assert result.code == 1 and message in result.err, result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["tiles", "two.gpkg"]


def test_a_wireframe_does_not_depend_on_the_triangles_and_matches_one_to_one():
    corners = np.array([[0, 0, 0], [4, 0, 0], [4, 2, 1], [0, 2, 1], [0, 4, 0], [4, 4, 0], [2, 2, 1]], float)
    found = wireframe_of(corners[[[0, 1, 6], [1, 2, 6], [0, 6, 3], [3, 6, 4], [6, 5, 4], [6, 2, 5]]])
    true = Wireframe(corners[:6], np.array([[0, 1], [1, 2], [2, 3], [3, 0], [3, 4], [4, 5], [5, 2]]))
    assert wireframe_f1(found, true) == (100, 100)
    twice = Wireframe(np.vstack([true.corners, true.corners + 0.1]), np.vstack([true.edges, true.edges + 6]))
    assert wireframe_f1(twice, true) == pytest.approx((200 / 3, 200 / 3))
    terrace = shapely.box([0, 5], 0, [5, 10], 8)
    assert outline_f1(shapely.box([0, 30], 0, [10, 35], 8), terrace) == pytest.approx(200 / 3)


def test_a_run_and_the_score_of_its_own_cityjson_agree_and_lod2_beats_lod1(cli, tiles, tmp_path):
    save_footprints("map.gpkg", SHAPES)
    dataset = api.load_dataset("buildings", lidar="tiles", footprints="map.gpkg", held_back=0.5)
    assert len(dataset.test[0].scene) == pytest.approx(len(POINTS) / 2, rel=0.05)
    settings = {"task": "buildings", "tracking": False}
    flat = api.run(dataset, "lod1", results="flat", **settings)["metrics"]
    record = api.run(dataset, "lod2", results="results", **settings)
    scores = record["metrics"]
    assert scores["rmse_held_back"] < 0.05 < 0.5 < flat["rmse_median"] and not record["higher_is_better"]
    assert scores["roof_faces"] == pytest.approx(8 / 3) and scores["valid"] == flat["valid"] == 100
    (model,) = tmp_path.glob("results/*/buildings.city.json")
    assert api.score(dataset, model, "again", results="results", **settings)["metrics"] == pytest.approx(
        scores, abs=0.1
    )
    assert "median RMSE  95% interval" in cli("leaderboard", "results=results", "output=site").out


def test_roofers_models_get_their_known_scores_and_ours_fit_better(data, tmp_path):
    settings = {"task": "buildings", "tracking": False, "results": tmp_path}
    dataset = api.load_dataset("delft_buildings")
    roofer = api.score(dataset, data / "roofer_models/delft.city.json", "roofer", **settings)["metrics"]
    known = {"rmse_median": 0.174, "rmse_p95": 0.306, "roof_faces": 3.774, "valid": 100, "footprints": 155}
    assert {name: round(roofer[name], 3) for name in known} == known
    ours = api.run(dataset, "lod2", **settings)["metrics"]
    assert ours["rmse_median"] < 0.14 and ours["roof_faces"] < 1.35 * roofer["roof_faces"] and ours["valid"] == 100


@pytest.mark.slow
@pytest.mark.exhaustive
def test_ray_builds_the_same_model(cli, tiles):
    pytest.importorskip("ray")
    words = ["predict", "method=lod2", "input=tiles"]
    subprocess.run(
        [Path(sys.executable).with_name("urbanbench"), *words, "output=a.city.json", "ray=local"], check=True
    )
    assert cli(*words, "output=b.city.json").code == 0
    volumes = [[each.solids[0].volume for each in read_buildings(Path(f"{name}.city.json"))] for name in "ab"]
    assert volumes[0] == pytest.approx(volumes[1], rel=1e-3)
