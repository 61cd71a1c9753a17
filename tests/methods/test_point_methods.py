import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from helpers import QUICK, miou, moved
from urbanbench.benchmark import api
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.benchmark.types import Example
from urbanbench.methods.crf import Crf

MOVES = [{"turn": 115}, {"tilt": 10}, {"turn": 90, "tilt": -10}, {"shift": (770_500, 6_277_500, 300)}]


@pytest.fixture(scope="module")
def fitted_rf(street):
    method = api.make_method("rf", **QUICK)
    method.fit(street.train, 0)
    return method


@pytest.fixture(params=["fitted_rf", "fitted_lgbm"])
def fitted(request):
    return request.getfixturevalue(request.param)


def score(method, example):
    return miou(example.truth, method.predict(example.scene).labels)


@pytest.mark.slow
def test_methods_differ_on_the_generated_street(street, fitted_rf, fitted_lgbm):
    assert (
        45
        < score(fitted_rf, street.test[0])
        < score(Crf(fitted_rf), street.test[0])
        < score(fitted_lgbm, street.test[0])
        < 95
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rf_crf", "lgbm"])
def test_the_same_seed_gives_the_same_labels_on_any_number_of_threads(tiny_street, name):
    def labels(seed, threads):
        with using_threads(threads):
            method = api.make_method(name, **QUICK)
            method.fit(tiny_street.train, seed)
            return method.predict(tiny_street.test[0].scene).labels

    assert (labels(0, 1) == labels(0, 2)).all() and (labels(0, 2) != labels(1, 2)).any()


@pytest.mark.slow
def test_the_default_method_never_loads_torch():
    script = "import sys; from urbanbench.benchmark import api; street = api.load_dataset(points=2000)\n"
    script += "api.train(street).predict(street.test[0].scene); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "lightgbm" in loaded and "torch" not in loaded


@pytest.mark.parametrize("count", [0, 1, 2, 4, 13])
def test_tiny_scenes_are_labelled(street, fitted, count):
    scene = replace(street.test[0].scene.select(np.arange(count)), normals=None)
    assert Crf(fitted).predict_finite(scene, 7).probabilities.sum(axis=1) == pytest.approx(np.ones(count), abs=1e-4)


@pytest.mark.slow
def test_strays_piles_and_bad_normals_do_little_harm(street, fitted):
    scene, truth = street.test[0].select(np.append(np.arange(len(street.test[0].scene)), np.zeros(5000, int)))
    points, normals, labels = scene.points.copy(), scene.normals.copy(), truth.labels.copy()
    points[-3:] += np.diag([5e4, 5e5, 5e3])
    normals[::500], labels[-5000:] = np.nan, -1
    spoilt = Example(replace(scene, points=points, normals=normals), replace(truth, labels=labels))
    assert score(Crf(fitted), spoilt) > score(fitted, street.test[0]) - 2


@pytest.mark.parametrize(("name", "settings", "least"), [("lgbm", {}, 60), ("rf", {"samples": 60_000, **QUICK}, 47)])
def test_real_scores_reach_their_floor_wherever_the_scene_lies(real_street, name, settings, least):
    method = api.make_method(name, **settings)
    method.fit(real_street.train, 0)
    unmoved = score(method, real_street.test[0])
    assert unmoved > least
    assert [score(method, moved(real_street.test[0], **move)) for move in MOVES] == pytest.approx([unmoved] * 4, abs=2)


def test_lgbm_has_a_fallback_for_noisier_and_sparser_scans_only(tmp_path):
    from urbanbench.datasets.synthetic.town.dataset import Town
    from urbanbench.pipelines.models.model import Model

    train = Town(size=80, density=10, slope=0.02, noise=0.01, strip_offset=0, outliers=0).survey(0)
    Model.train(api.make_method("lgbm", fallback_samples=10_000, **QUICK), [train]).save(tmp_path / "my.model")
    method = Model.load(tmp_path / "my.model").method
    scene, truth = train
    noisy = replace(scene, points=scene.points + np.random.default_rng(0).normal(0, 0.1, scene.points.shape))
    thinned = scene.select(np.arange(0, len(scene), 20))
    assert [method.fallback.suits(each) for each in (scene, noisy, thinned)] == [False, True, True]
    with_fallback = miou(truth, method.predict(noisy).labels)
    method.fallback = None
    assert with_fallback > miou(truth, method.predict(noisy).labels) + 5
