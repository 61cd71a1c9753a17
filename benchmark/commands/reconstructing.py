"""`reconstruct`: from a folder of photos to a dense, upright cloud with its cameras."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from urbanbench.benchmark.configs.building import Threads, build, settings_from
from urbanbench.benchmark.errors import UserError, note
from urbanbench.benchmark.photos import LEAST_PHOTOS, SUFFIXES, Photo
from urbanbench.benchmark.storage.digests import digest
from urbanbench.benchmark.storage.files import locked, stage_folder, write_text
from urbanbench.benchmark.system.devices import DeviceName
from urbanbench.benchmark.system.machine import check_memory
from urbanbench.benchmark.system.threads import using_threads

WORK = ".work"
MOST_PHOTOS, PHOTO_BYTES = 2000, 20_000_000


@dataclass
class Reconstructing:
    images: Path
    output: Path
    poses: Path | None
    threads: Threads
    device: DeviceName


def reconstruct(config: dict[str, Any]) -> dict[str, Any]:
    """What it also writes to the workspace's report."""
    if missing := [key for key in ("images", "output") if not config[key]]:
        raise UserError(f"reconstruct needs {missing[0]}=DIR")
    settings = settings_from(Reconstructing, config)
    posing, stereo, workspace = (build(config[key], key) for key in ("posing", "stereo", "workspace"))
    placing = build(config["placing"] | {key: config[key] for key in ("length", "metres_per_unit", "storey")}, "")
    output, poses = settings.output.expanduser(), settings.poses and settings.poses.expanduser()
    if config["metres_per_unit"] and not poses:
        raise UserError("metres_per_unit is the unit of poses that you give; without those, state a length")
    _check_output(output, workspace.is_at(output), [settings.images.expanduser(), *filter(None, [poses])])
    photos, unreadable = _photos_in(settings.images.expanduser())
    check_memory(len(photos) * PHOTO_BYTES, f"{settings.images}: fusing {len(photos)} photos", "Take them in parts.")
    on_gpu = settings.device != "cpu" and workspace.has_cuda()
    if settings.device == "cuda" and not on_gpu:
        raise UserError("device=cuda, but pycolmap was built without CUDA or finds no GPU")
    model_files = (
        sorted(poses.glob("**/*.*") if poses.is_dir() else poses.parent.glob(f"{poses.stem}.*")) if poses else []
    )
    key = digest(
        [(path.name, path) for path in photos],
        [path for path in model_files if path.suffix.lower() not in SUFFIXES],
        config["posing"],
    )
    seconds: dict[str, float] = {}
    with locked(output / WORK / "lock"), using_threads(settings.threads):
        with _stage(output, "sparse", key, seconds) as work:
            sparse, views = posing.sparse_model(photos, poses, work)
        left_out = unreadable + sorted({path.name for path in photos} - {camera.name for camera in sparse.cameras})
        if left_out:
            note(
                f"note: {len(left_out)} of {len(photos) + len(unreadable)} photos could not be placed: "
                f"{', '.join(left_out)}"
            )
        with _stage(output, "dense", digest(key, config["stereo"], on_gpu), seconds) as work:
            dense = (
                workspace.densify_on_gpu(sparse, views, stereo.longest, work)
                if on_gpu
                else stereo.densify(sparse, views, work)
            )
        frame, source = placing.place(dense)
        report = {"points": len(dense), "photos": len(sparse.cameras), "not_placed": left_out, "scale": source}
        report |= {
            "scale_is_estimate": "estimate" in source,
            "seconds": seconds,
            "stereo": "COLMAP" if on_gpu else "CPU",
        }
        report["from_poses"] = {
            "origin": frame.origin.tolist(),
            "rotation": frame.rotation.tolist(),
            "scale": frame.scale,
        }
        workspace.write(output, frame.scene(sparse), views, frame.scene(dense), report)
    return report


def _photos_in(folder: Path) -> tuple[list[Path], list[str]]:
    """Those that open, and the names of those that do not."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    paths = sorted((path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES), key=_as_counted)
    if len(paths) > MOST_PHOTOS:
        raise UserError(f"{folder}: {len(paths):,} photos; the limit is {MOST_PHOTOS:,}")
    photos, unreadable = [], []
    for path in paths:
        try:
            Photo(path).pixels(64)
            photos.append(path)
        except UserError as error:
            note(f"warning: left out {error}")
            unreadable.append(path.name)
    if len(photos) < LEAST_PHOTOS:
        raise UserError(f"{folder}: {len(photos)} photos ({' '.join(SUFFIXES)}); at least {LEAST_PHOTOS} are needed")
    return photos, unreadable


def _as_counted(path: Path) -> str:
    """So that photo 2 comes before photo 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), path.name.lower())


def _check_output(output: Path, is_ours: bool, inputs: list[Path]) -> None:
    if output.exists() and not is_ours and (not output.is_dir() or set(output.iterdir()) - {output / WORK}):
        raise UserError(f"{output}: it exists and is not an earlier reconstruction; choose a new or an empty folder")
    for path in inputs:
        if path.resolve().is_relative_to(output.resolve()):
            raise UserError(f"{path}: it lies in the output folder, which gets rewritten")


@contextmanager
def _stage(output: Path, name: str, key: str, seconds: dict[str, float]) -> Iterator[Path]:
    """A stage's folder, which stays as long as its inputs do. It is charged the time of all the tries that it took."""
    folder = stage_folder(output / WORK, name, key)
    done, spent, start = folder / "done", folder / "seconds", time.perf_counter()
    seconds[name] = float(spent.read_text()) if spent.exists() else 0.0
    note(f"{name} model" + ": done before" * done.exists())
    try:
        yield folder
    finally:
        if not done.exists():
            seconds[name] = round(seconds[name] + time.perf_counter() - start, 1)
            write_text(spent, str(seconds[name]))
    done.touch()
