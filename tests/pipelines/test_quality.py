"""The comparison of a cloud with a model's training data, and the report on a folder."""

import re

import numpy as np
import pytest
from PIL import Image

from helpers import QUICK, save_las, village
from urbanbench.benchmark import api
from urbanbench.benchmark.types import PointLabels, Scene
from urbanbench.datasets.files import Files
from urbanbench.pipelines.models.model import TRAINING_SUMMARY, Model
from urbanbench.pipelines.samples import sampling
from urbanbench.pipelines.samples.summary import figures_of


def save_tile(path, seed, shift=0, count=12_000, noise=0.0, gain=1, stretch=1):
    points, codes = village(seed, count)
    points[:, 2] = stretch * points[:, 2] + np.random.default_rng(seed).normal(0, noise, count)
    return save_las(path, points + np.array([shift, 0, 0]), codes, intensity=gain * (20 * codes).astype(np.uint16))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    files = Files(save_tile(folder / "train.laz", 0), fields=["intensity"])
    api.train(files, api.make_method(**QUICK), folder / "my.model")
    return folder / "my.model"


@pytest.mark.parametrize("density", [0.3, 5, 60])
def test_the_figures_of_a_rough_plane_do_not_depend_on_how_it_is_sampled(density):
    random = np.random.default_rng(0)
    points = random.uniform(0, np.sqrt(200_000 / density), (200_000, 3))
    points[:, 2] = random.normal(0, 0.02, len(points))
    sampler = sampling.Sampler(len(points))
    for chunk in np.array_split(points, 7):
        sampler.add(Scene(chunk))
    sample = sampler.sample()
    np.testing.assert_allclose(sample.points, points[sample.rows])
    figures = figures_of(sample)
    assert 1 < figures["density"] / density < 1.5 and 0.006 < figures["roughness"] < 0.012
    assert figures["height"] == pytest.approx(0.02 * (1.645 + 2.054), rel=0.1)  # between two normal quantiles
    numbers = np.arange(len(points))
    picked = sample.pick(PointLabels(part, part) for part in np.array_split(numbers, 3))
    assert np.array_equal(picked.labels, sample.rows)


@pytest.mark.parametrize(
    ("change", "figure"),
    [
        ({"count": 1200}, "density"),
        ({"noise": 0.15}, "roughness"),
        ({"gain": 256}, "intensity"),
        ({"stretch": 4}, "height"),
    ],
)
def test_predict_says_how_a_cloud_is_unlike_the_training_data(cli, tmp_path, model, change, figure):
    save_tile(tmp_path / "odd.laz", 1, **change)
    result = cli("predict", f"model={model}", "input=odd.laz", "output=out.laz")
    assert result.code == 0 and re.search(f"odd.laz is unlike .*{figure}", result.err)


def test_class_shares_are_compared_too(cli, tmp_path, model):
    points, codes = village(1, 12_000)
    is_tree = codes == 5
    save_las(tmp_path / "wood.laz", points[is_tree], intensity=np.full(is_tree.sum(), 100, np.uint16))
    assert re.search(r"\d+% .*, against", cli("predict", f"model={model}", "input=wood.laz", "output=out.laz").err)


def test_the_report_has_each_tile_with_the_doubtful_one_first_and_names_stay_text(cli, tmp_path, model):
    save_tile(tmp_path / "tiles/a.laz", 1)
    save_tile(tmp_path / "tiles/<b>&.laz", 2, shift=40)
    save_tile(tmp_path / "tiles/z.laz", 3, shift=80, gain=256)
    result = cli("predict", f"model={model}", "input=tiles", "output=out")
    assert result.code == 0 and re.findall(r"warning: (\S+) is unlike", result.err) == ["z.laz"]
    page = (tmp_path / "out/report/index.html").read_text()
    names = re.findall("<h2>(.*)</h2>", page)
    assert names[0] == "z.laz" and set(names[1:]) == {"a.laz", "&lt;b&gt;&amp;.laz"}
    assert "http" not in page.replace("http-equiv", "") and str(tmp_path) not in page

    # In the village, the roof is in the west.
    picture = np.asarray(Image.open(tmp_path / "out/report" / re.findall('src="(.*?)"', page)[1]))
    classes = Model.load(model).classes
    columns = np.nonzero((picture == classes.colours[classes.codes.index(6)]).all(axis=2))[1]
    assert columns.mean() / picture.shape[1] == pytest.approx(12 / 40, abs=0.03)


def test_a_users_own_report_is_kept_and_a_model_without_a_summary_gets_a_report(cli, tmp_path, model):
    old = Model.load(model)
    del old.about[TRAINING_SUMMARY]
    old.save(tmp_path / "old.model")
    save_tile(tmp_path / "tiles/a.laz", 1, gain=256)
    (tmp_path / "out/report").mkdir(parents=True)
    (tmp_path / "out/report/index.html").write_text("mine")
    command = ["predict", "model=old.model", "input=tiles"]
    assert "overwrite=true" in cli(*command, "output=out").err and not (tmp_path / "out/a.laz").exists()
    assert cli(*command, "output=out", "report=false").code == 0
    assert (tmp_path / "out/report/index.html").read_text() == "mine"
    assert "unlike" not in cli(*command, "output=new").err
    assert "no summary" in (tmp_path / "new/report/index.html").read_text()
