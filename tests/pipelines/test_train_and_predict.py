import json
import pickle
import zipfile
from dataclasses import replace

import laspy
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from helpers import QUICK, miou, named, save_las, save_ply, village
from urbanbench.benchmark import api
from urbanbench.benchmark.errors import UserError
from urbanbench.datasets.files import Files
from urbanbench.datasets.synthetic.street.dataset import Street
from urbanbench.datasets.synthetic.street.export import WRITERS
from urbanbench.formats.clouds.ply import Ply
from urbanbench.formats.clouds.reader import read_cloud
from urbanbench.pipelines.models.model import Model

POINTS, CODES = village(7, codes=(4, 12, 14))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_las(folder / "train.laz", *village(codes=(4, 12, 14)))
    api.train(Files(folder / "train.laz"), api.make_method(**QUICK), folder / "my.model")
    return folder / "my.model"


def recoded(model, codes):
    loaded = Model.load(model)
    return replace(loaded, classes=replace(loaded.classes, codes=codes))


def test_the_commands_train_on_every_file_and_give_back_the_users_codes(cli, tmp_path):
    save_las(tmp_path / "tiles/a.laz", *village(1, codes=(4, 12, 4)))
    save_las(tmp_path / "tiles/b.laz", *village(2, codes=(4, 12, 14)))
    save_las(tmp_path / "new é.laz", POINTS)
    assert cli("train", "dataset=files", "dataset.train=tiles/*.laz", "model=a b.model").code == 0
    assert "4: 4 medium vegetation; 12: 12; 14: 14" in cli("info", "a b.model").out
    assert cli("predict", "model=a b.model", "input=new é.laz", "output=out/new.laz").code == 0
    labelled = laspy.read("out/new.laz")
    assert set(np.unique(labelled.classification)) == {4, 12, 14} and labelled.header.are_points_compressed
    assert np.mean((labelled.classification == CODES)[CODES < 14]) > 0.97 and 0.3 < labelled.confidence.min() <= 1


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.3", 1), ("1.4", 7)])
@pytest.mark.parametrize("codes", [(4, 12, 14), (2, 99, 64), (1203, 1400, 1300)])
def test_las_keeps_every_field_its_crs_and_its_old_labels(model, tmp_path, version, point_format, codes):
    random = np.random.default_rng(0)
    fields = {
        "gps_time": random.random(4000),
        "key_point": random.integers(0, 2, 4000),
        "echo width": random.random(4000, np.float32),
    }
    fields |= {
        "confidence": random.integers(0, 9, 4000, np.int16),
        "scan_angle" + "_rank" * (point_format < 6): random.integers(-30, 30, 4000),
    }
    source = laspy.read(
        save_las(tmp_path / "in.las", POINTS, random.integers(1, 7, 4000), version, point_format, **fields)
    )
    api.predict(recoded(model, codes), tmp_path / "in.las", tmp_path / "out.laz")
    out = laspy.read(tmp_path / "out.laz")
    moved = {"confidence": "original_confidence"} | (
        {} if codes[0] > 255 else {"classification": "original_classification"}
    )
    for name in source.point_format.dimension_names:
        before, after = np.asarray(source[name]), np.asarray(out[moved.get(name, name)])
        assert (before == after).all() and before.dtype == after.dtype, name
    assert out.header.parse_crs() == source.header.parse_crs() and out.header.parse_crs().to_epsg() == 2154
    assert (out.header.scales == source.header.scales).all() and (out.header.offsets == source.header.offsets).all()
    assert set(np.unique(out["label" if codes[0] > 255 else "classification"])) == set(codes)
    assert out.header.global_encoding.wkt == (out.point_format.id >= 6)


@pytest.mark.parametrize("ascii", [False, True])
def test_ply_keeps_its_rows_fields_and_faces_and_gives_bad_rows_no_class(model, tmp_path, ascii, capsys):
    points = POINTS.copy()
    points[[3, 500], [0, 2]] = np.nan, np.inf
    columns = named("x y z", points) | {
        "scalar_Label": np.arange(4000, dtype=np.float32),
        "quality": np.arange(4000, dtype=np.uint16),
    }
    faces = None if ascii else np.arange(12).reshape(4, 3)
    api.predict(model, save_ply(tmp_path / "in.ply", columns, ascii, faces), tmp_path / "out.ply")
    out = Ply(tmp_path / "out.ply")
    read = out.columns()
    assert list(read) == ["x", "y", "z", "original_label", "quality", "label", "confidence"] and np.array_equal(
        out.triangles(), faces
    )
    assert all(np.array_equal(a, b, equal_nan=True) for a, b in zip(columns.values(), read.values(), strict=False))
    assert np.flatnonzero(read["label"] == 0).tolist() == np.flatnonzero(read["confidence"] == 0).tolist() == [3, 500]
    assert np.mean(read["label"] == CODES) > 0.97 and "2 rows have no finite coordinates" in capsys.readouterr().err
    with pytest.raises(UserError, match="LAS cannot hold rows without coordinates"):
        api.predict(model, tmp_path / "in.ply", tmp_path / "out.las")
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["in.ply", "out.ply"]


def test_ply_vertices_with_lists_keep_them(model, tmp_path):
    header = "ply\nformat binary_big_endian 1.0\nelement vertex 3\nproperty list uchar uchar views\n"
    rows = [bytes([count, *[7] * count]) + np.array([count, 0, 1], ">f4").tobytes() for count in (2, 0, 1)]
    (tmp_path / "in.ply").write_bytes(
        (header + "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n").encode() + b"".join(rows)
    )
    api.predict(model, tmp_path / "in.ply", tmp_path / "out.ply")
    read = Ply(tmp_path / "out.ply").columns()
    assert read["x"].tolist() == [2, 0, 1] and set(read["label"]) <= {4, 12, 14}
    assert all(row in (tmp_path / "out.ply").read_bytes() for row in rows)


def test_formats_convert_without_losing_millimetres_or_the_crs(model, tmp_path):
    save_las(tmp_path / "in.las", POINTS, intensity=np.arange(4000), gps_time=POINTS[:, 1], red=np.arange(4000))
    api.predict(model, tmp_path / "in.las", tmp_path / "a.ply")
    api.predict(model, tmp_path / "a.ply", tmp_path / "b.las")
    first, ply, las = (read_cloud(tmp_path / name) for name in ("in.las", "a.ply", "b.las"))
    assert (ply.points() == first.points()).all() and np.abs(las.points() - POINTS).max() < 1e-7
    assert ply.crs.to_epsg() == las.crs.to_epsg() == 2154
    assert all(
        np.array_equal(cloud.named[name], first.named[name])
        for cloud in (ply, las)
        for name in ("intensity", "gps_time", "red")
    )


def test_nothing_of_the_users_is_overwritten(cli, model, tmp_path):
    before = save_las(tmp_path / "in.las", POINTS).read_bytes()
    (tmp_path / "link.las").symlink_to(tmp_path / "in.las")
    (tmp_path / "other.las").write_bytes(before)
    predict = ["predict", f"model={model}", "input=in.las"]
    assert all(
        "never overwritten" in cli(*predict, f"output={name}", "overwrite=true").err
        for name in ("./in.las", "link.las")
    )
    assert (
        "overwrite=true" in cli(*predict, "output=other.las").err
        and "overwrite=true" in cli("train", "model=other.las").err
    )
    assert (tmp_path / "in.las").read_bytes() == (tmp_path / "other.las").read_bytes() == before
    assert cli(*predict, "output=new.las").code == cli(*predict, "output=new.las").code == 0


@pytest.mark.parametrize("tile_points", [1500, 10_000])
def test_the_counts_are_those_of_the_written_file(model, tmp_path, tile_points):
    rows = np.arange(4000)
    source = save_las(tmp_path / "in.las", POINTS, np.where(rows < 9, 7, 2), withheld=rows >= 3995)
    counts = api.predict(model, source, tmp_path / "out.las", tile_points=tile_points)
    written = np.bincount(laspy.read(tmp_path / "out.las").classification)
    assert {int(name.split()[0]): count for name, count in counts.items()} == {
        code: written[code] for code in (2, 4, 7, 12, 14)
    }
    assert (written[2], written[7]) == (5, 9)


def test_a_folders_copc_file_loses_that_name_and_its_waveforms_follow(model, tmp_path):
    content = bytearray(save_las(tmp_path / "in/a.copc.laz", POINTS, None, "1.4", 9).read_bytes())
    content[6] |= 4
    (tmp_path / "in/a.copc.laz").write_bytes(content)
    (tmp_path / "in/a.copc.wdp").write_bytes(b"samples")
    api.predict(model, tmp_path / "in", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["a.laz", "a.wdp", "report"]
    with pytest.raises(UserError, match="PLY cannot hold its waveforms"):
        api.predict(model, tmp_path / "in/a.copc.laz", tmp_path / "a.ply")


def test_a_missing_field_is_named(tmp_path):
    points, codes = village()
    trained = api.train(Files(save_las(tmp_path / "a.las", points, codes, intensity=codes)), api.make_method(**QUICK))
    with pytest.raises(UserError, match=r"b\.las has no intensity"):
        api.predict(trained, save_las(tmp_path / "b.las", POINTS), tmp_path / "c.las")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lgbm", "rf_crf"])
def test_a_street_model_labels_a_bare_ply_of_another_street(street, tmp_path, method):
    api.train(street, api.make_method(method, **QUICK), tmp_path / "m")
    scene, truth = Street(150_000, seed=5).load().test[0]
    save_ply(tmp_path / "in.ply", named("x y z", scene.points) | named("red green blue", scene.colours))
    api.predict(tmp_path / "m", tmp_path / "in.ply", tmp_path / "out.ply")
    assert miou(truth, Ply(tmp_path / "out.ply").columns()["label"] - 1) > 40


@pytest.mark.slow
def test_other_classifiers_save_without_pickle_and_ask_for_trust_where_needed(tmp_path, tiny_street):
    scene = tiny_street.test[0].scene
    trained = api.train(tiny_street, api.make_method(classifier=LogisticRegression(tol=1)), tmp_path / "m")
    assert (Model.load(tmp_path / "m").predict(scene).labels == trained.predict(scene).labels).all()
    trained = api.train(tiny_street, api.make_method(classifier=DecisionTreeClassifier()), tmp_path / "m")
    assert (
        Model.load(tmp_path / "m", ["sklearn.tree._tree.Tree"]).predict(scene).labels == trained.predict(scene).labels
    ).all()


def test_a_file_cannot_vouch_for_its_own_trees(model, tmp_path):
    arrays = dict(np.load(model))
    forged = arrays["contents"].tobytes().replace(b'"threshold":', b'"_checked": true, "threshold":')
    np.savez(tmp_path / "forged.npz", **arrays | {"contents": np.frombuffer(forged, np.uint8)})
    assert forged != arrays["contents"].tobytes()
    with pytest.raises(UserError, match="unknown key '_checked'"):
        Model.load(tmp_path / "forged.npz")


class Bomb:
    def __reduce__(self):
        return (open, ("exploded", "w"))


def test_opening_a_model_runs_no_code(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "planted.py").write_text("open('exploded', 'w')")
    (tmp_path / "pickle.model").write_bytes(pickle.dumps(Bomb()))
    arrays = dict(np.load(model))
    contents = json.loads(arrays["contents"].tobytes())

    def tampered(name, **changes):
        text = json.dumps({"dict": contents["dict"] | changes}).encode()
        np.savez(name, **arrays | {"contents": np.frombuffer(text, np.uint8), "bomb": np.array([Bomb()])})
        return name

    for path, expected in [
        ("pickle.model", "not an urbanbench model"),
        (tampered("a.npz", method={"part": "planted.Method", "dict": {}}), r"trust=\[planted.Method\]"),
        (tampered("b.npz", method={"part": "os.system", "dict": {}}), "not a part of a method"),
        (tampered("c.npz", method={"array": "bomb"}), "allow_pickle"),
        (tampered("d.npz", model_format=3), "newer urbanbench"),
    ]:
        with pytest.raises(UserError, match=expected):
            Model.load(path)
    assert not (tmp_path / "exploded").exists() and zipfile.is_zipfile(model)


def test_a_reconstruction_from_photos_is_not_taken_to_be_in_metres(tmp_path):
    (tmp_path / "sfm").mkdir()
    WRITERS["sfm"](Street(points=3000), tmp_path / "sfm")
    with pytest.raises(UserError, match=r"no scale and no vertical\. State metres_per_unit="):
        api.predict("street", tmp_path / "sfm", tmp_path / "out.ply")
    assert sum(api.predict("street", tmp_path / "sfm", tmp_path / "out.ply", metres_per_unit=1).values()) > 100
