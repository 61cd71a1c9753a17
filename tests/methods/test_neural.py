import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from helpers import miou, moved, records_in, save_las, village
from urbanbench.benchmark import api, archive
from urbanbench.benchmark.errors import Incompatible, UserError
from urbanbench.benchmark.records.tracking import local_uri
from urbanbench.benchmark.tasks.images import ImagesTask
from urbanbench.benchmark.types import Classes, Example, Scene, Truth
from urbanbench.datasets.synthetic.street.dataset import Street
from urbanbench.pipelines.models.model import Model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from urbanbench.methods.neural import backbone, canvases, graphs, muon, training  # noqa: E402
from urbanbench.methods.neural.runtime import Runtime  # noqa: E402

pytestmark = pytest.mark.slow

SMALL = {"facade_net": {"widths": [16, 24, 32]}, "gnn": {"widths": [24, 24, 24], "points": 1}}


def quick(name, steps=60, members=1, **settings):
    return api.make_method(name, **SMALL[name] | settings, training={"steps": steps, "members": members, "batch": 2})


def airborne(seed):
    points, codes = village(seed, 6000, codes=(0, 1, 2))
    classes = Classes(("ground", "roof", "tree"), (2, 6, 5), ((0, 0, 0),) * 3)
    return Example(Scene(points), Truth(classes, codes.astype(np.int16)))


@pytest.fixture(scope="module")
def little_street():
    return Street(points=40_000).load()


@pytest.fixture(scope="module")
def tiny_backbone(tmp_path_factory):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=56)
    transformers.Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("backbone"))
    return folder


def small_dino(folder, steps=40):
    return {
        "backbone": {"source": str(folder)},
        "patches": 20,
        "copies": 1,
        "widths": [16, 16, 32],
        "training": {"steps": steps, "members": 1, "batch": 2, "rate": 0.01},
    }


@pytest.mark.parametrize("name", SMALL)
def test_learns_a_street_in_any_place_and_survives_saving(name, little_street, tmp_path):
    model, (scene, truth) = Model.train(quick(name, 100), little_street.train), little_street.test[0]
    prediction = model.predict(scene)
    assert miou(truth, prediction.labels) > 40
    np.testing.assert_allclose(prediction.probabilities.sum(axis=1), 1, atol=1e-4)
    elsewhere = moved(little_street.test[0], turn=130, shift=(5e5, 6e6, 40)).scene
    assert abs(miou(truth, model.predict(elsewhere).labels) - miou(truth, prediction.labels)) < 5
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(Model.load(tmp_path / "model").predict(scene).probabilities, prediction.probabilities)
    assert "skops" not in np.load(tmp_path / "model")["contents"].tobytes().decode()
    for count in (1, 2, 9):
        assert (model.predict(scene.select(np.arange(count))).labels >= 0).all()
    strays = replace(scene, points=np.vstack([scene.points[:-2], [[9e3, 0, 0], [0, 0, -7e3]]]))
    assert abs(miou(truth, model.predict(strays).labels) - miou(truth, prediction.labels)) < 5


@pytest.mark.parametrize("name", SMALL)
def test_learns_an_airborne_tile_and_follows_its_seed(name):
    state, (scene, truth) = torch.get_rng_state(), airborne(1)
    runs = [Model.train(quick(name, 25, members=2), [airborne(0)], seed).predict(scene) for seed in (0, 0, 1)]
    assert miou(truth, runs[0].labels) > 85
    np.testing.assert_array_equal(runs[0].probabilities, runs[1].probabilities)
    assert (runs[0].probabilities != runs[2].probabilities).any()
    assert torch.equal(state, torch.get_rng_state())


def test_float32_gives_what_reduced_precision_does(monkeypatch):
    model, scene = Model.train(quick("gnn", 25), [airborne(0)]), airborne(1).scene
    usual = model.predict(scene).labels
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert Runtime.choose().dtype == torch.float32
    assert np.mean(model.predict(scene).labels == usual) > 0.99
    assert miou(airborne(1).truth, Model.train(quick("facade_net", 25), [airborne(0)]).predict(scene).labels) > 80


def test_slope_conv_hears_each_kind_of_neighbour_as_brute_force_does():
    random = np.random.default_rng(0)
    voxels = np.unique(random.integers(5, size=(60, 3)), axis=0)
    centres = (voxels + random.random(voxels.shape)).astype(np.float32)
    (level,), layer = graphs.graph_pyramid(voxels, centres, 1), graphs.SlopeConv(6)
    layer.listen, nodes = torch.nn.Identity(), torch.randn(len(voxels), 6, requires_grad=True)
    ports = layer.speak(nodes).view(len(voxels), graphs.EDGE_TYPES, -1)
    expected = ports.clone()
    for i in range(len(voxels)):
        near = np.flatnonzero(np.abs(voxels - voxels[i]).max(axis=1) == 1)
        sines = (centres[near, 2] - centres[i, 2]) / np.linalg.norm(centres[near] - centres[i], axis=1)
        steep, level_sine = graphs.MIN_STEEP_SINE, graphs.MAX_LEVEL_SINE
        kinds = np.digitize(sines, [-steep, -level_sine, level_sine, steep])
        for kind in set(kinds):
            expected[i, kind] += ports[near[kinds == kind], graphs.EDGE_TYPES - 1 - kind].mean(axis=0)
    edges = graphs.EdgeIndex(
        level.edges, sparse_size=(len(level.inverse_degrees),) * 2, sort_order="col", is_undirected=True
    )
    found = ports.flatten(0, 1) + layer.propagate(edges.validate(), ports=ports.flatten(0, 1)) * torch.tensor(
        level.inverse_degrees
    )
    torch.testing.assert_close(found.view_as(expected), expected)
    gradients = [torch.autograd.grad(each.square().sum(), nodes, retain_graph=True)[0] for each in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_raster_keeps_the_front_and_the_back_of_a_cell():
    places, values = np.full((2, 2), 1.5, np.float32), np.array([[1, 10], [-3, 20]], np.float32)
    cells, own = canvases.rasterise(places, values, raster := np.zeros((3, 4, 5), np.float32))
    np.testing.assert_allclose(raster[1, 1], [-1, 15, 1, -3, 1], rtol=1e-3)
    assert cells.tolist() == [5, 5] and np.count_nonzero(raster[..., -1]) == 1
    np.testing.assert_allclose(own[:, 2], [4, -4], rtol=1e-3)


def test_muon_and_the_loss_against_the_library():
    torch.manual_seed(0)
    for shape in ((20, 50), (50, 20)):
        left, _, right = torch.linalg.svd(matrix := torch.randn(shape), full_matrices=False)
        assert torch.cosine_similarity(muon.orthogonalise(matrix).ravel(), (left @ right).ravel(), 0) > 0.97
    scores, targets, weights = torch.randn(500, 3), torch.randint(2, (500,)), torch.tensor([1.0, 3, 2])
    shares, truth = scores.softmax(1), torch.eye(3)[targets]
    overlap = ((shares * truth).sum(0) / ((shares + truth - shares * truth).sum(0) + 1))[:2].mean()
    expected = torch.nn.functional.cross_entropy(scores, targets, weights) + 1 - overlap
    torch.testing.assert_close(training.segmentation_loss(scores, truth, weights), expected)


def test_a_sample_that_may_be_of_two_classes_is_not_pushed_from_one_to_the_other():
    scores = torch.tensor([[3.0, 1.0, -20.0]], requires_grad=True)
    training.segmentation_loss(scores, torch.tensor([[1e6, 1e6, 0]]), torch.ones(3)).backward()
    assert scores.grad.abs().max() < 0.2  # as a plain label, the second class would give over 0.8


def test_attention_in_blocks_is_attention():
    query, key, value = torch.randn(3, 2, 3, 300, 8)
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
    torch.testing.assert_close(backbone.attention_in_blocks(None, query, key, value, None)[0], expected)


def test_hybrid_net_labels_points_and_photos_and_its_model_needs_no_backbone_folder(
    little_street, tiny_backbone, tmp_path
):
    (copy := tmp_path / "backbone").symlink_to(tiny_backbone)
    points = SMALL["facade_net"] | {"training": {"steps": 60, "members": 1, "batch": 2}}
    method = api.make_method("hybrid_net", sources={"points": points, "photos": small_dino(copy, 80)})
    Model.train(method, little_street.train).save(tmp_path / "model")
    copy.unlink()
    model, (scene, truth) = Model.load(tmp_path / "model"), little_street.test[0]
    assert str(tmp_path) not in np.load(tmp_path / "model")["contents"].tobytes().decode()
    assert miou(truth, model.predict(scene).labels) > 30
    for views, least in ((1.0, 0.7), (0.3, 0.5)):
        model.method.source.sources["photos"].views = views
        confusion = sum(ImagesTask().run(model.method, little_street.test).blocks.values())
        assert np.trace(confusion) / confusion.sum() > least


def test_a_convolutional_backbone_serves_too(little_street, tmp_path):
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, layer_type="basic"
    )
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path)
    method = api.make_method("dino", **small_dino(tmp_path, 2)).source
    method.fit([little_street.train[0].seen_by(little_street.train[0].scene.cameras[:2])], 0)
    assert method.label_photo(little_street.test[0].scene.cameras[0], np.array([0, 0, 1])).shape[2] == 7


def test_a_stored_backbone_cannot_name_code(tiny_backbone, tmp_path):
    (part := backbone.Backbone(str(tiny_backbone))).fit()
    part.config |= dict.fromkeys(["_attn_implementation_internal", "attn_implementation", "auto_map"], "someone/code")
    archive.save(part, tmp_path / "part")
    assert "someone" not in str(vars(archive.load(tmp_path / "part")._architecture()[1]))
    part.config["model_type"] = "timm_backbone"
    with pytest.raises(ValueError, match="cannot use"):
        part.feature_extractor(Runtime.choose())


def test_other_weights_in_the_same_folder_are_another_method(tiny_backbone, tmp_path):
    for path in tiny_backbone.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    before = backbone.Backbone(str(tmp_path)).fingerprint
    (tmp_path / "model.safetensors").write_bytes(b"other")
    assert backbone.Backbone(str(tmp_path)).fingerprint != before
    with pytest.raises(UserError, match=tmp_path.name):
        backbone.Backbone(str(tmp_path)).fit()
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(Incompatible, match="hf download"):
        backbone.Backbone(str(tmp_path))


def test_a_sweep_logs_curves_and_goes_on_without_the_backbone(cli, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    settings = ["dataset.points=4000", "method.training.steps=5", "method.training.members=1", "method.widths=[8,8,8]"]
    result = cli("run", "-m", "method=dino,facade_net", "method/smoothing=crf", *settings)
    assert result.code == 0 and "hf download" in result.err
    assert [record["status"] for record in records_in(tmp_path / "results")] == ["skipped", "ok"]
    client = MlflowClient(local_uri(tmp_path / "results"))
    (run,) = client.search_runs([client.get_experiment_by_name("urbanbench").experiment_id], "status = 'FINISHED'")
    curve = client.get_metric_history(run.info.run_id, "training.facade_net.1.loss")
    stored = json.loads(next((tmp_path / "results").glob("*/curves.json")).read_text())["facade_net.1.loss"]
    assert [[point.step, point.value] for point in curve] == stored and len(stored) == 5


def test_train_and_predict_on_files(cli, tmp_path):
    save_las(tmp_path / "a.las", *village(0))
    save_las(tmp_path / "b.las", village(1)[0])
    settings = ["method.training.steps=25", "method.training.members=1", "method.widths=[24,24]", "method.points=1"]
    assert cli("train", "dataset=files", "dataset.train=a.las", "method=gnn", *settings).code == 0
    assert cli("predict", "input=b.las", "output=c.las", "device=cpu").code == 0
    import laspy

    assert np.mean(np.asarray(laspy.read("c.las").classification) == village(1)[1]) > 0.9
    if not torch.cuda.is_available():
        assert "finds no GPU" in cli("predict", "input=b.las", "output=c.las", "device=cuda").err


def test_without_the_extra_the_message_says_how_to_get_it():
    script = "import sys; sys.modules['torch'] = None; from urbanbench.benchmark.api import make_method as m; m('gnn')"
    result = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, env=os.environ)
    assert "Incompatible: a neural method needs torch" in result.stderr
    assert 'pip install ".[deep]"' in result.stderr and "CPU build" in result.stderr
