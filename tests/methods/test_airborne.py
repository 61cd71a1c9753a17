"""The ready model `airborne`, and its parts."""

from dataclasses import replace

import laspy
import numpy as np
import pytest
from scipy import sparse

from helpers import records_in, save_las, village
from urbanbench.benchmark import api
from urbanbench.benchmark.geometry.neighbours import neighbours_of
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.benchmark.types import Scene
from urbanbench.datasets.synthetic.hills.dataset import Hills
from urbanbench.datasets.synthetic.town.dataset import Town
from urbanbench.methods.airborne import classifier, network
from urbanbench.methods.airborne.features import describe, unit_of
from urbanbench.methods.airborne.graph import graph_of
from urbanbench.methods.airborne.nodes import voxelise_survey
from urbanbench.methods.geometry import segments
from urbanbench.methods.geometry.shape import shapes_of_neighbours
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.models.ready import model_file

GROUPS = {"ground": [2], "vegetation": [3, 4, 5], "building": [6]}


@pytest.fixture(scope="module")
def model():
    return Model.load(model_file("airborne"))


@pytest.fixture(scope="module")
def town():
    return Town(size=100, density=3).survey(0)


def codes_of(model, scene):
    return np.array(model.classes.codes)[model.predict(scene).labels]


def ious(model, example):
    real, found = np.array(example.truth.classes.codes)[example.truth.labels], codes_of(model, example.scene)
    masks = {name: (np.isin(real, codes), np.isin(found, codes)) for name, codes in GROUPS.items()}
    return {name: 100 * (a & b).sum() / (a | b).sum() for name, (a, b) in masks.items()}


def test_a_gabled_roof_is_two_planes_and_one_surface():
    xy = np.random.default_rng(0).uniform(-10, 10, (1600, 2))
    side = np.where(np.abs(xy).max(axis=1) < 6, np.sign(xy[:, 0]), 0)
    points = np.column_stack([xy, np.abs(side) * (8 - 0.3 * np.abs(xy[:, 0]))])
    neighbours = neighbours_of(points, 10)
    planes = segments.best_planes(points, neighbours, shapes_of_neighbours(points, neighbours))
    for parts, segment_of in (
        (side, segments.planar_segments(points, neighbours, planes, 0.5)),
        (np.abs(side), segments.smooth_segments(points, neighbours, 0.5)),
    ):
        largest = [np.bincount(segment_of[parts == part]).argmax() for part in np.unique(parts)]
        assert len(set(largest)) == len(largest) and np.isin(segment_of, largest).mean() > 0.95


def test_the_network_in_blocks_is_the_plain_one(model, town):
    survey = voxelise_survey(town.scene)
    description = describe(survey.nodes, unit_of(survey.nodes.centres), survey.has_returns)
    graph, weights = graph_of(description), model.method.weights

    def plain(name, sources, width, residual=0):
        parts = [x if m is None else sparse.csr_array(m[::-1], (len(m.starts) - 1, len(x))) @ x for m, x in sources]
        hidden = np.maximum(np.hstack(parts) @ weights[f"{name}.hidden"] + weights[f"{name}.hidden_bias"], 0)
        return residual + hidden @ weights[f"{name}.output"] + weights[f"{name}.output_bias"]

    odds = np.exp(network.logits_of(plain, description.features.astype(float), graph, 7))
    found = network.evaluate(weights, description.features, graph, 7)
    np.testing.assert_allclose(found, odds / odds.sum(axis=1, keepdims=True), atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 300, "density": 0.2},
        {"size": 50, "density": 100},
        {"size": 120, "density": 4, "slope": 0.5},
        {"size": 100, "density": 10, "strip_offset": 0.15},
    ],
    ids=str,
)
def test_it_holds_on_generated_towns_that_it_has_not_seen(model, settings):
    scene, truth = Town(**settings).survey(0)
    found = codes_of(model, scene)
    found[np.isin(found, GROUPS["vegetation"])] = 5
    assert np.mean(found == np.array(truth.classes.codes)[truth.labels]) > 0.88


def test_it_holds_over_a_hall_of_another_generator_without_returns(model):
    scores = ious(model, Hills(size=300, density=1, slope=0.1, hall=150).survey(0))
    assert min(scores["ground"], scores["building"]) > 90


def test_vegetation_goes_by_its_height_and_noise_is_found(model):
    points, codes = village(count=16_000)
    points[:5, 2] -= 15
    points[5:7, 2] += 150
    found = codes_of(model, Scene(points))
    assert (found[:7] == 7).all() and np.mean(found == codes) > 0.95
    points[codes == 5, 2] = 30.6 + np.random.default_rng(0).uniform(0, 3, np.count_nonzero(codes == 5))
    found = codes_of(model, Scene(points))
    heights = points[:, 2] - 30 - 0.02 * (points[:, 0] - 770_000)
    assert np.median(heights[found == 4]) < 1.5 < np.median(heights[found == 5])


def test_false_echoes_under_the_ground_are_noise_and_change_nothing_else(model, town):
    scene, truth = town
    pulses = np.flatnonzero(truth.labels == truth.classes.label_named("ground"))[::100]
    numbers, counts = (scene.fields[name].copy() for name in ("return_number", "number_of_returns"))
    counts[pulses] += 1
    fields = {
        "return_number": np.append(numbers, counts[pulses]),
        "number_of_returns": np.append(counts, counts[pulses]),
    }
    found = codes_of(model, Scene(np.vstack([scene.points, scene.points[pulses] - [0, 0, 2]]), fields=fields))
    assert np.mean(found[len(scene) :] == 7) > 0.9 and np.mean(found[: len(scene)] == codes_of(model, scene)) > 0.99


def test_units_threads_and_pieces_change_next_to_nothing(model, town, monkeypatch):
    whole = codes_of(model, town.scene)
    with using_threads(1):
        assert np.array_equal(codes_of(model, town.scene), whole)
    in_feet = replace(town.scene, points=town.scene.points / 0.3048, metres_per_unit=0.3048)
    assert np.mean(codes_of(model, in_feet) == whole) > 0.999
    monkeypatch.setattr(classifier, "MAX_NODES", 5000)
    assert np.mean(codes_of(model, town.scene) == whole) > 0.99


def test_return_numbers_that_say_nothing_are_as_none(model, town):
    bare = codes_of(model, replace(town.scene, fields={}))
    for number, count in ((1, 1), (0, 0), (1, 0), (1, 3)):
        fields = {"return_number": np.full(len(bare), number), "number_of_returns": np.full(len(bare), count)}
        assert np.array_equal(codes_of(model, replace(town.scene, fields=fields)), bare)


@pytest.mark.parametrize(
    "points", [[[0, 0, 0]], [[1, 2, 3]] * 50, [[x, 0, 0] for x in range(5)], [[0, 0, 0], [1e6, 0, 9]]]
)
def test_a_degenerate_cloud_gets_probabilities(model, points):
    np.testing.assert_allclose(model.predict(Scene(np.array(points, float))).probabilities.sum(axis=1), 1, atol=1e-4)


def test_a_folder_is_classified_as_one_cloud_and_raises_no_warning(cli, tmp_path, model, town):
    scene = replace(town.scene, points=town.scene.points.round(3))
    is_west = scene.points[:, 0] < np.median(scene.points[:, 0])
    for name, rows in (("west", is_west), ("east", ~is_west)):
        part = scene.select(rows)
        save_las(tmp_path / f"tiles/{name}.laz", part.points, crs="EPSG:25832", **part.fields)
    result = cli("predict", "model=airborne", "input=tiles", "output=classified")
    assert result.code == 0 and "warning" not in result.err
    assert np.mean(laspy.read("classified/west.laz").classification == codes_of(model, scene)[is_west]) > 0.995


@pytest.mark.slow
def test_it_learns_with_torch_and_predicts_without(town):
    pytest.importorskip("torch")
    from urbanbench.methods.neural.training import Training

    trained = Model.train(classifier.AirborneClassifier(Training(steps=30, batch=2, rate=0.01)), [town])
    assert min(ious(trained, town).values()) > 70


def test_it_is_scored_on_a_site_but_not_on_what_it_was_trained_on(data, tmp_path):
    settings = {"model": "airborne", "results": tmp_path, "tracking": False}
    api.run(api.load_dataset("australia", root=data / "airborne_sites/australia"), **settings)
    assert records_in(tmp_path)[0]["metrics"]["miou"] == pytest.approx(75.8, abs=0.5)  # as the list of models says
    with pytest.raises(Exception, match="training points are on the test side"):
        api.run(api.load_dataset("delft", root=data / "delft_ahn3"), **settings)
