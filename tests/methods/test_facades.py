import csv
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyproj
import pytest
import trimesh
from scipy.spatial import KDTree

from helpers import QUICK, moved, named, save_ply, village
from urbanbench.benchmark import api
from urbanbench.benchmark.errors import Incompatible, UserError
from urbanbench.benchmark.method import Method
from urbanbench.benchmark.records.record import parse_record
from urbanbench.benchmark.tasks.facade_metrics import element_scores, facade_overlaps, match_boxes, split_counts
from urbanbench.benchmark.types import Prediction, Scene
from urbanbench.datasets.facade_classes import WINDOW
from urbanbench.datasets.synthetic.street.dataset import Street
from urbanbench.leaderboard.board import boards_of
from urbanbench.leaderboard.reports.paper_tables import table3
from urbanbench.methods.facades.parsing import Parsing, boxes_of_truth
from urbanbench.methods.facades.rules import Rules
from urbanbench.methods.facades.splitting import Splitter
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.predict.facades import write_facades

pytestmark = pytest.mark.slow


@dataclass
class Told(Method):
    labels: np.ndarray

    def fit(self, examples, seed):
        pass

    def predict(self, scene):
        return Prediction(np.eye(7, dtype=np.float32)[np.where(self.labels < 0, 6, self.labels)])


def parsed(example, splitter=None, rules=None):
    return (
        Parsing(Told(example.truth.labels), splitter or Splitter(), rules)
        .with_classes(example.truth.classes)
        .predict(example.scene)
    )


def split_accuracy(example, facades):
    counts = facade_overlaps(example.truth.facades, facades)[1]
    return split_counts(counts)[0].sum() / counts.sum()


def test_split_accuracy_matches_one_to_one_and_counts_mistakes():
    counts = facade_overlaps(np.repeat([0, 1, 2, 5], 10), np.repeat([9, 7, 7, 3, 4], [10, 10, 10, 6, 4]))[1]
    right, missed, extra = split_counts(counts)
    assert (right.sum(), missed, extra) == (16, 1, 1)


@pytest.mark.parametrize(
    "settings", [{"bend": 45, "seed": 1}, {"sides": 2, "seed": 2}, {"bend": 0, "corners": False, "seed": 3}]
)
def test_splitting_follows_bends_corners_and_both_sides(settings):
    example = moved(Street(480_000, **settings).load().test[0], turn=30, tilt=5)
    facades = parsed(example).facades
    assert facades.min() == 1 and split_accuracy(example, facades) > 0.9


def test_semantic_splitting_beats_colour_on_the_real_training_side(real_street):
    example = real_street.train[0]
    semantic, colour = (
        split_accuracy(example, parsed(example, splitter).facades) for splitter in (Splitter(), Splitter("colour", 0.5))
    )
    assert semantic > 0.85 and semantic > colour + 0.05


def test_box_scores_against_known_shifts(street):
    example = street.test[0]
    true = example.truth.boxes
    assert element_scores("window", [match_boxes(example, true, true, "window")])["window_f1"] == 100
    for share, f1 in ((0.3, 100), (0.36, 0)):  # an overlap of one half lies at a shift of one third
        shifted = replace(
            true, centres=true.centres + true.axes[:, 0] * true.sizes[:, :1] * share + 0.1 * true.axes[:, 2]
        )
        scores = element_scores("window", [match_boxes(example, true, shifted, "window")])
        assert scores["window_f1"] == f1 and scores["window_depth_error_m"] == (pytest.approx(0.1) if f1 else None)
    windows = np.flatnonzero(true.labels == WINDOW)
    doubled = element_scores("window", [match_boxes(example, true, true.select(np.tile(windows, 2)), "window")])
    assert (doubled["window_precision"], doubled["window_recall"]) == (50, 100)


def test_components_of_true_labels_agree_with_the_generators_boxes():
    example = Street(400_000, facades=8, holes=0).load().test[0]
    scores = element_scores("window", [match_boxes(example, example.truth.boxes, boxes_of_truth(example), "window")])
    assert scores["window_f1"] > 90 and scores["window_size_error_m"] < 0.15


def test_no_point_is_dropped_and_a_cloud_with_no_facade_keeps_its_labels(street, tmp_path):
    example = street.test[0]
    assert parsed(example, rules=Rules()).labels.min() >= 0
    for count in (1, 3, 4000):
        scene = Scene(village()[0][:count] * [1, 1, 0])
        labels = np.random.default_rng(0).integers(0, 7, count)
        result = Parsing(Told(labels), Splitter(), Rules()).with_classes(street.classes).predict(scene)
        assert (result.labels == labels).all() and not len(result.boxes) and result.facades.min() == 1
    with pytest.raises(UserError, match=r"flat\.ply: no facade was found"):
        write_facades(tmp_path / "a.glb", scene, result, street.classes, Path("flat.ply"))
    with pytest.raises(Incompatible, match="classes named window and wall"):
        Parsing(Told(labels), Splitter()).with_classes(replace(street.classes, names=tuple("abcdefg")))


def test_true_splits_are_marked_and_never_reach_the_classifier(street, tmp_path):
    def run(task, **settings):
        return api.run(street, api.make_method(**QUICK), task, results=tmp_path, tracking=False, **settings)

    plain, told = run("facades"), run("facades", splitter="truth")
    assert told["given_truth"] and not plain["given_truth"] and told["metrics"]["miou"] == plain["metrics"]["miou"]
    assert [
        row.on_front for row in boards_of(map(parse_record, [plain, told]))[0].rows if "TRUE SPLITS" in row.label
    ] == [False]
    assert run("splitting", splitter="truth")["metrics"]["split_accuracy"] == 100
    ruled = run("facades", rules="3dwr")
    assert ruled["metrics"]["window_f1"] > 50 and ruled["metrics"]["solver_gap"] == 0
    assert "52.24" in table3([parse_record(ruled | {"method": {"name": "3D, 3DWR"}})], tmp_path)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Models of a street in UTM-sized coordinates, from its true labels and its photos."""
    example = moved(Street(300_000, facades=6, holes=0).load().test[0], shift=(770_000, 6_277_000, 30))
    folder, prediction = tmp_path_factory.mktemp("built"), parsed(example, rules=Rules())
    for name in ("a.glb", "a.city.json", "a.csv"):
        counts = write_facades(
            folder / name, replace(example.scene, crs="EPSG:2154"), prediction, example.truth.classes, folder
        )
    return folder, example, counts


def test_the_gltf_lies_on_the_cloud_and_has_its_colours(built):
    folder, (scene, _), counts = built
    content = (folder / "a.glb").read_bytes()
    extras = json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")])["asset"]["extras"]
    meshes = list(trimesh.load(folder / "a.glb").geometry.values())
    assert len(meshes) == counts["facade"] == 3

    for mesh in meshes:
        places, faces = trimesh.sample.sample_surface(mesh, 2000, seed=0)
        weights = trimesh.triangles.points_to_barycentric(mesh.triangles[faces], places)
        u, v = np.einsum("ij,ijk->ki", weights, mesh.visual.uv[mesh.faces[faces]])
        texture = np.asarray(mesh.visual.material.baseColorTexture)[..., 1]
        texels = ((1 - v) * (len(texture) - 1)).astype(int), (u * (texture.shape[1] - 1)).astype(int)
        distances, rows = KDTree(scene.points).query(places @ np.array(extras["from_cloud"]) + extras["origin"])
        upright, flipped = (
            np.corrcoef(image[texels], scene.colours[rows, 1])[0, 1] for image in (texture, texture[::-1])
        )
        assert np.median(distances) < 0.1 and upright > 0.45 and upright > flipped + 0.2


def test_the_cityjson_is_consistent_and_its_surfaces_face_out(built):
    folder, (scene, truth), counts = built
    city = json.loads((folder / "a.city.json").read_text())
    vertices = np.array(city["vertices"]) * city["transform"]["scale"] + city["transform"]["translate"]
    assert (
        city["metadata"]["referenceSystem"].endswith("EPSG/0/2154")
        and np.abs(vertices.mean(axis=0) - scene.points.mean(axis=0)).max() < 5
    )
    assert all((folder / texture["image"]).is_file() for texture in city["appearance"]["textures"])
    kinds = []
    for name, thing in city["CityObjects"].items():
        (geometry,) = thing["geometry"]
        assert all(city["CityObjects"][child]["parents"] == [name] for child in thing.get("children", ()))
        assert [list(map(len, rings)) for rings in geometry["texture"]["ortho"]["values"]] == [
            [len(ring) + 1 for ring in rings] for rings in geometry["boundaries"]
        ]
        if thing["type"] == "Building":
            surfaces = [geometry["semantics"]["surfaces"][value]["type"] for value in geometry["semantics"]["values"]]
            normals = [
                [np.cross(*(vertices[ring[1:3]] - vertices[ring[0]])) for ring in rings]
                for rings in geometry["boundaries"]
            ]
            wall, *holes = normals[0]
            assert (truth.boxes.axes[:, 2] @ wall).max() > 0.99 * np.linalg.norm(wall) and all(
                hole @ wall < 0 for hole in holes
            )
            assert all(
                rings[0] @ wall > 0 for rings, kind in zip(normals, surfaces, strict=True) if kind in ("Window", "Door")
            )
            kinds += surfaces
    assert kinds.count("Window") == counts["window"] + counts.get("dormer", 0) and kinds.count("Door") == counts["door"]


def test_models_have_the_clouds_own_heights_and_crs(built, tmp_path):
    folder, example, _ = built
    crs = pyproj.CRS("EPSG:2154+8228").to_wkt()
    scene = replace(example.scene, crs="EPSG:2154", height_factor=0.3048, compound_crs=crs)
    prediction = parsed(example, rules=Rules())
    for name in ("a.glb", "a.city.json", "a.csv"):
        write_facades(tmp_path / name, scene, prediction, example.truth.classes, folder)

    def landmarks(place):
        city = json.loads((place / "a.city.json").read_text())
        vertices = np.array(city["vertices"]) * city["transform"]["scale"] + city["transform"]["translate"]
        row = next(csv.DictReader((place / "a.csv").read_text().splitlines()))
        content = (place / "a.glb").read_bytes()
        extras = json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")])["asset"]["extras"]
        corner = trimesh.load(place / "a.glb").bounds[1] @ np.linalg.inv(extras["from_cloud"]).T + extras["origin"]
        return np.array([vertices.max(axis=0), [float(row[axis]) for axis in "xyz"], corner])

    assert landmarks(tmp_path) * [1, 1, 0.3048] == pytest.approx(landmarks(folder), abs=0.005)
    city = json.loads((tmp_path / "a.city.json").read_text())
    assert city["metadata"]["referenceSystem"].endswith("EPSG/0/2154")
    assert pyproj.CRS(next(iter(city["CityObjects"].values()))["attributes"]["crs"]) == pyproj.CRS(crs)


def test_the_table_gives_true_sizes_and_ratios(built):
    folder, (_, truth), _ = built
    rows = list(csv.DictReader((folder / "a.csv").read_text().splitlines()))
    true = truth.boxes.select(truth.boxes.labels == WINDOW)
    area = sum(float(row["area_m2"]) for row in rows if row["element"] in ("window", "dormer"))
    assert area == pytest.approx(true.sizes[:, :2].prod(axis=1).sum(), rel=0.2)
    for wall in (row for row in rows if row["element"] == "wall"):
        windows = sum(
            float(row["area_m2"]) for row in rows if (row["facade"], row["element"]) == (wall["facade"], "window")
        )
        assert float(wall["window_to_wall_ratio"]) == pytest.approx(windows / float(wall["area_m2"]), abs=0.002)


@pytest.mark.parametrize("name", ["out.glb", "out.city.json", "out.csv"])
def test_predict_goes_from_a_bare_cloud_to_a_model(cli, street, fitted_lgbm, tmp_path, name):
    Model(fitted_lgbm, street.classes, {"up": (0, 0, 1), "metres_per_unit": 1}).save("m")
    scene = street.test[0].scene
    save_ply(
        tmp_path / "in.ply",
        named("x y z", np.vstack([scene.points[1:], [np.nan] * 3]))
        | named("red green blue", np.roll(scene.colours, -1, axis=0)),
    )
    for _ in range(2):  # an earlier output may be replaced
        result = cli("predict", "model=m", "input=in.ply", f"output={name}")
        assert result.code == 0 and "window" in result.out and (tmp_path / name).stat().st_size > 5000
