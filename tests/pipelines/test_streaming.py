import resource
import subprocess
import sys
from dataclasses import replace

import laspy
import numpy as np
import pytest

from helpers import QUICK, named, save_las, save_ply, village
from urbanbench.benchmark import api
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.scenes import tiling
from urbanbench.benchmark.system import machine
from urbanbench.benchmark.types import VOID, Scene
from urbanbench.datasets.files import Files
from urbanbench.datasets.synthetic.street.dataset import Street
from urbanbench.formats import tile_files
from urbanbench.formats.clouds import reader as clouds
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.tiles.labelling import TiledLabelling


def town(across, along):
    """Villages side by side, with noise enough that a model is often in doubt."""
    parts = [village(index, 1500) for index in range(across * along)]
    points = np.vstack([part + 40 * np.array([*divmod(index, along), 0]) for index, (part, _) in enumerate(parts)])
    codes, random = np.concatenate([codes for _, codes in parts]), np.random.default_rng(0)
    return points, np.where(random.random(len(codes)) < 0.45, random.permutation(codes), codes)


POINTS, CODES = town(6, 5)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    api.train(Files(save_las(folder / "train.laz", *town(2, 2))), api.make_method(**QUICK), folder / "my.model")
    return folder / "my.model"


@pytest.fixture(scope="module")
def whole(model):
    loaded = Model.load(model)
    return np.array(loaded.classes.codes)[loaded.predict(Scene(POINTS)).labels]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(clouds, "PIECE_POINTS", 7000)


@pytest.mark.parametrize("seed", range(6))
def test_each_point_is_owned_once_and_tiles_are_bounded_whatever_the_cloud(seed):
    random = np.random.default_rng(seed)
    diagonal = random.random((20_000, 1)) * 3000 + random.normal(0, 3, (20_000, 2))
    pile, strays = np.full((15_000 * (seed % 2), 2), 70.0), random.normal(0, 1e6, (20, 2))
    plan = random.permutation(np.vstack([diagonal, pile, strays, random.normal(500, 2, (9000, 2)).round(seed // 2)]))
    tiles = tiling.tiles_for(plan, 3000, 2000, 40)
    owners = np.zeros(len(plan), int)
    for index, rows, owned in tiling.assign_to_tiles(tiles, plan, seed):
        owners[rows[owned]] += 1
        assert owned.sum() < 3300 and (~owned).sum() < 2300
        if (tile := tiles[index]).kept_share == 1:
            near = ((plan >= tile.box[:2] - 40) & (plan <= tile.box[2:] + 40)).all(axis=1)
            assert rows.tolist() == np.flatnonzero(near).tolist()
    assert (owners == 1).all() and len(tiles) < 2 * len(plan) / 3000


@pytest.mark.slow
@pytest.mark.parametrize(("source", "target"), [("laz", "laz"), ("ply", "ply"), ("las", "ply"), ("xyz", "las")])
def test_tiles_give_the_labels_of_the_whole_in_the_files_own_order(model, whole, tmp_path, source, target):
    order, path = np.random.default_rng(0).permutation(len(POINTS)), tmp_path / f"in.{source}"
    if source == "ply":
        save_ply(path, named("x y z", POINTS[order]) | {"gps_time": order + 0.5})
    elif source == "xyz":
        np.savetxt(path, np.column_stack([POINTS[order], order + 0.5]), "%.3f", header="x y z gps_time")
    else:
        save_las(path, POINTS[order], CODES[order] * (np.arange(len(order)) > 20_000), gps_time=order + 0.5)
    counts = api.predict(model, path, tmp_path / f"out.{target}", tile_points=5000)
    out = clouds.read_cloud(tmp_path / f"out.{target}")
    labels = np.asarray(out.named["label" if target == "ply" else "classification"])
    assert np.mean(labels == whole[order]) > 0.995 > np.mean(whole == CODES) and sum(counts.values()) == len(POINTS)
    assert (out.named["gps_time"] == order + 0.5).all() and np.abs(out.points() - POINTS[order]).max() < 1e-6
    assert source != "laz" or (out.named["original_classification"][20_001:] == CODES[order][20_001:]).all()
    assert {path.name for path in tmp_path.iterdir()} == {f"in.{source}", f"out.{target}", ".urbanbench"}


@pytest.mark.slow
def test_a_street_is_labelled_alike_in_tiles(tmp_path):
    scene = Street(500_000, facades=60, seed=4).load().test[0].scene
    path = save_ply(tmp_path / "in.ply", named("x y z", scene.points) | named("red green blue", scene.colours))
    for size in (60_000, 10**6):
        api.predict("street", path, tmp_path / f"{size}.ply", tile_points=size)
    tiled, untiled = (clouds.read_cloud(tmp_path / f"{size}.ply").named["label"] for size in (60_000, 10**6))
    assert np.mean(tiled == untiled) > 0.995


def save_tiles(folder):
    part = ((POINTS[:, 0] - 770_000) // 53).astype(int)  # through roofs and trees
    for number in np.unique(part):
        save_las(folder / f"{number}.laz", POINTS[part == number])
    return part


def agreement(folder, part, whole):
    labels = [laspy.read(folder / f"{number}.laz").classification for number in np.unique(part)]
    return np.mean(np.concatenate(labels) == whole[np.argsort(part, kind="stable")])


@pytest.mark.slow
def test_a_folder_has_no_seams_at_the_borders_of_its_files(cli, model, whole, tmp_path):
    part = save_tiles(tmp_path / "in")
    save_las(tmp_path / "in/empty.las", np.empty((0, 3)))
    (tmp_path / "in/README.txt").write_text("Flown in 2020")
    result = cli("predict", f"model={model}", "input=in", "output=out", "tile_points=9000")
    assert result.code == 0 and "empty.las: it holds no points" in result.err and "separate" not in result.err
    assert agreement(tmp_path / "out", part, whole) > 0.995 and len(list(tmp_path.glob("out/*.la?"))) == 5
    assert cli("predict", f"model={model}", "input=in/[01].laz", "output=some").code == 0
    assert sorted(path.name for path in (tmp_path / "some").iterdir()) == [".urbanbench", "0.laz", "1.laz", "report"]
    for output, cause in [("in", "never overwritten"), ("all.laz", "must be a folder"), ("a.glb", "must be a folder")]:
        assert cause in cli("predict", f"model={model}", "input=in", f"output={output}", "overwrite=true").err


def test_files_that_lie_over_each_other_are_not_mixed(model, whole, tmp_path, capsys):
    save_las(tmp_path / "in/a.las", POINTS, crs=None)
    save_las(tmp_path / "in/b.las", POINTS[::-1] + np.array([7, 9, -20]), crs=None)
    api.predict(model, tmp_path / "in", tmp_path / "out")
    assert np.mean(laspy.read(tmp_path / "out/a.las").classification == whole) > 0.999
    assert "2 separate clouds" in capsys.readouterr().err


def test_a_damaged_file_is_named_before_anything_is_written(cli, model, tmp_path):
    save_tiles(tmp_path / "in")
    (last := tmp_path / "in/4.laz").write_bytes(last.read_bytes()[:-999])
    result = cli("predict", f"model={model}", "input=in", "output=out")
    assert result.code == 1 and "4.laz: truncated" in result.err and not list(tmp_path.glob("out/*"))


@pytest.mark.slow
def test_an_interrupted_run_resumes_unless_its_input_has_changed(cli, model, whole, tmp_path, monkeypatch):
    part, label, calls = save_tiles(tmp_path / "in"), TiledLabelling.label, []

    def counted(self, path, blank):
        calls.append(path.name)
        if len(calls) in (3, 7):
            raise KeyboardInterrupt
        label(self, path, blank)

    monkeypatch.setattr(TiledLabelling, "label", counted)
    command = ["predict", f"model={model}", "input=in", "output=out", "tile_points=8000"]
    assert cli(*command).code == 130 and not list(tmp_path.glob("out/*.laz"))
    save_tiles(tmp_path / "in")
    assert cli(*command).code == 130 and calls[3] == calls[0]
    assert "3 of" in cli(*command).err and calls[7] == calls[6] and len(set(calls[7:])) == len(calls[7:])
    assert agreement(tmp_path / "out", part, whole) > 0.995 and not (tmp_path / "out/.tiles").exists()


@pytest.mark.slow
def test_ray_gives_the_same_labels(model, whole, tmp_path):
    pytest.importorskip("ray")
    part = save_tiles(tmp_path / "in")
    command = ["predict", f"model={model}", "input=in", "output=out", "tile_points=20000", "ray=local"]
    script = "from urbanbench.cli.main import main; raise SystemExit(main())"
    subprocess.run([sys.executable, "-c", script, *command], cwd=tmp_path, check=True)
    assert agreement(tmp_path / "out", part, whole) > 0.995


@pytest.mark.slow
def test_what_is_judged_once_a_file_holds_for_a_dark_or_blank_piece(tmp_path):
    colours = np.where(CODES == 2, 200, 100) * (np.arange(len(CODES)) // 7000 != 1)
    colours = colours * np.where(np.arange(len(CODES)) < 7000, 1, 256)
    path = save_las(tmp_path / "in.las", POINTS, CODES, red=colours, green=colours, blue=colours, intensity=colours)
    model = api.train(Files(path), api.make_method(**QUICK))
    for size in (9000, 10**6):
        api.predict(model, path, tmp_path / f"{size}.las", tile_points=size)
    tiled, untiled = (np.array(laspy.read(tmp_path / f"{size}.las").classification) for size in (9000, 10**6))
    assert np.mean(tiled == untiled) > 0.999


@pytest.mark.slow
def test_strays_piles_and_missing_rows_are_labelled_like_the_rest(model, whole, tmp_path):
    odd = np.vstack([POINTS[:3] + np.eye(3) * 40_000, np.repeat(POINTS[:1] - 900, 30_000, axis=0), [[np.nan, 0, 0]]])
    path = save_ply(tmp_path / "in.ply", named("x y z", np.vstack([POINTS, odd])))
    assert api.predict(model, path, tmp_path / "out.ply", tile_points=9000)["no class"] == 1
    labels = clouds.read_cloud(tmp_path / "out.ply").named["label"]
    assert np.mean(labels[: len(POINTS)] == whole) > 0.99 and labels[:-1].all()


@pytest.mark.slow
def test_high_codes_move_every_piece_to_the_newer_format(model, whole, tmp_path):
    loaded = Model.load(model)
    loaded = replace(loaded, classes=replace(loaded.classes, codes=(2, 5, 99)))
    api.predict(loaded, save_las(tmp_path / "in.las", POINTS), tmp_path / "out.laz", tile_points=20_000)
    out = laspy.read(tmp_path / "out.laz")
    assert np.mean((out.classification == 99) == (whole == 6)) > 0.995 and out.header.parse_crs().to_epsg() == 2154
    assert np.allclose([out.header.mins, out.header.maxs], [POINTS.min(axis=0), POINTS.max(axis=0)], 0, 1e-3)


def test_training_holds_few_points_of_many_files_and_keeps_a_rare_class(tmp_path):
    codes, part = CODES.copy(), ((POINTS[:, 0] - 770_000) // 53).astype(int)
    codes[np.linalg.norm(POINTS[:, :2] - POINTS[-1, :2], axis=1) < 2], codes[part == 0] = 9, 0
    for number in np.unique(part):
        save_las(tmp_path / f"{number}.laz", POINTS[part == number], codes[part == number])
    examples = Files(tmp_path, most_points=15_000).training()
    assert examples[0].truth.classes.codes == (2, 5, 6, 9) and sum(len(each.scene) for each in examples) < 17_000
    code_at, seen = dict(zip(map(tuple, POINTS.round(2)), codes, strict=True)), set()
    for scene, truth in examples:
        known = truth.labels != VOID
        found = np.array(truth.classes.codes)[truth.labels[known]]
        assert np.mean([code_at.get(tuple(point)) for point in scene.points[known].round(2)] == found) > 0.8
        seen |= set(found)
    assert seen == {2, 5, 6, 9}


def test_what_memory_cannot_hold_is_refused_before_it_is_read(model, tmp_path, monkeypatch):
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 50000000\n"
    with (path := tmp_path / "huge.ply").open("wb") as file:
        file.write((header + "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n").encode())
        file.truncate(file.tell() + 600_000_000)
    monkeypatch.setattr(machine, "usable_memory", lambda: 4 * 10**9)
    for attempt in (
        lambda: api.predict("street", path, tmp_path / "out.glb"),
        lambda: api.predict(model, path, tmp_path / "out.laz"),
    ):
        with pytest.raises(UserError, match=r"huge\.ply.*50,000,000 points.*GB of memory, and there are 4\.00GB"):
            attempt()
    monkeypatch.setattr(tile_files, "DISK_BYTES", 10**9)
    with pytest.raises(UserError, match=r"need 50\.0PB of disk there for their tiles, and [\d.]+[kMGT]B are free"):
        api.predict(model, path, tmp_path / "out.ply")
    assert [path.name for path in tmp_path.iterdir()] == ["huge.ply"]


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_a_cap_on_memory_is_seen():
    script = "from urbanbench.benchmark.system.machine import usable_memory; print(usable_memory())"
    cap = lambda: resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))  # noqa: E731
    assert 0 < int(subprocess.check_output([sys.executable, "-c", script], preexec_fn=cap)) < 3 << 30


@pytest.mark.parametrize(("decoded_bytes", "passes"), [(tile_files.DECODED_BYTES, 1), (10**15, 3)])
def test_a_laz_is_decoded_once_where_the_disk_has_room(cli, tmp_path, model, whole, monkeypatch, decoded_bytes, passes):
    save_las(tmp_path / "town.laz", POINTS, reflectance=np.arange(len(POINTS), dtype=np.float32))
    sizes = []
    read_points = laspy.LasReader.read_points
    monkeypatch.setattr(tile_files, "DECODED_BYTES", decoded_bytes)
    monkeypatch.setattr(
        laspy.LasReader, "read_points", lambda *given: sizes.append(len(got := read_points(*given))) or got
    )
    assert cli("predict", f"model={model}", "input=town.laz", "output=out.laz", "tile_points=12000").code == 0
    assert sum(size for size in sizes if size <= clouds.PIECE_POINTS) == passes * len(POINTS)  # not its look at units
    written = laspy.read("out.laz")
    assert (
        np.array_equal(written.reflectance, np.arange(len(POINTS))) and np.mean(written.classification == whole) > 0.98
    )
