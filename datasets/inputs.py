"""A user's own file or workspace, with what they say about it."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from urbanbench.benchmark.cameras import GPS_DEVIATION_M, Camera
from urbanbench.benchmark.errors import UserError, reading
from urbanbench.benchmark.storage.files import is_marked
from urbanbench.benchmark.system.machine import STREAMED, check_memory
from urbanbench.benchmark.system.progress import counting
from urbanbench.benchmark.types import Classes, Fixes, Labels, Scene
from urbanbench.datasets.common import matching
from urbanbench.datasets.formats.clouds import is_cloud
from urbanbench.datasets.formats.columns import PointFile
from urbanbench.datasets.formats.maps import read_tags
from urbanbench.datasets.labelled import OUTPUT_SUFFIXES, write_labelled
from urbanbench.datasets.streams import Stream
from urbanbench.datasets.workspaces.finding import read_any, workspaces
from urbanbench.datasets.workspaces.model import Reconstruction, report_of

CONVERTING_BYTES = 250  # of memory, for each point
MODEL_SUFFIXES = (".glb", ".json", ".cityjson")


@dataclass
class Input(Stream):
    """What `info` describes and `predict` labels."""

    cameras: Path | None = None  # a reconstruction in the same coordinates, for its photos
    tags: dict[str, list[Path] | Path] = field(default_factory=dict)

    @cached_property
    def _cameras(self) -> Sequence[Camera]:
        assert self.cameras
        cameras = read_any(self.cameras.expanduser(), "sfm").cameras
        if not any(camera.photo for camera in cameras):
            raise UserError(f"{self.cameras}: it has no cameras with photos")
        return cameras

    def completed(self, model: Reconstruction) -> Reconstruction:
        return super().completed(Reconstruction(model.kind, model.cloud, self._cameras) if self.cameras else model)

    def size(self) -> int:
        return self.declared_points() or len(self.model.cloud)

    def scene(self, fields: Iterable[str]) -> Scene:
        scene = self.scene_of(self.path, self.model, fields)
        return replace(scene, gps=_fixes(scene), tags=read_tags(self.tags, scene))

    def units_are_assumed(self) -> bool:
        blank = self.blank()
        return (blank.up, blank.crs) == ((0, 0, 1), None) and not report_of(self.path)

    def identity(self) -> str:
        """It changes when the file or these settings do."""
        files = sorted(self.path.rglob("[!.]*")) if self.path.is_dir() else [self.path]
        return repr([self, *((path.stat().st_size, path.stat().st_mtime_ns) for path in files)])

    def members(self) -> list["Input"]:
        """The clouds of a folder or a glob; none for a file or a workspace."""
        is_glob = not self.path.exists() and re.search(r"[*?\[]", str(self.path))
        if not (is_glob or (self.path.is_dir() and not workspaces(self.path))):
            return []
        return [replace(self, path=path) for path in matching(Path(), self.path)]

    def members_with_outputs(self, folder: Path) -> list[tuple["Input", Path]]:
        """Each keeps its name, and its format if that can be written."""
        if not (members := self.members()):
            return []
        if folder.is_file() or (not folder.exists() and (is_cloud(folder) or folder.suffix.lower() in MODEL_SUFFIXES)):
            raise UserError(f"{folder}: the input is several files, so the output must be a folder")
        top, pairs = (
            Path(os.path.commonpath([member.path.absolute().parent for member in members])),
            dict[Path, Input](),
        )
        for member in members:
            target = folder / member.path.absolute().relative_to(top)
            if target.suffix.lower() not in OUTPUT_SUFFIXES:
                target = target.with_name(re.sub(r"(?i)\.gz$", "", target.name)).with_suffix(".ply")
            if target in pairs:
                raise UserError(f"{member.path} and {pairs[target].path} would both be written to {target}")
            pairs[target] = member
        inputs = {member.path.resolve() for member in members}
        if taken := next((target for target in pairs if target.resolve() in inputs), None):
            raise UserError(f"{taken}: this is an input, which is never overwritten")
        return [(member, target) for target, member in pairs.items()]

    def describe(self) -> str:
        from urbanbench.datasets.summary import summary

        if members := self.members():
            return "\n\n".join(member.describe() for member in members)
        with reading(self.path):
            return summary(self.path, self.pieces())

    def check_output(self, output: Path, overwrite: bool, others: Iterable[str]) -> None:
        """`others` are the suffixes of the outputs that are not clouds."""
        if output.suffix.lower() not in (suffixes := (*OUTPUT_SUFFIXES, *others)) or output.is_dir():
            raise UserError(f"{output}: the output must be a {', '.join(suffixes)} file")
        if output.suffix.lower() in OUTPUT_SUFFIXES and not self._keeps_format(output):
            size = self.declared_points() or 0
            check_memory(
                size * CONVERTING_BYTES, f"{self.path}: turning its {size:,} points into another format", STREAMED
            )
        if not output.exists():
            return
        ours = is_marked(output)
        if self.path.exists() and (
            output.samefile(self.path) or (self.path.resolve() in output.resolve().parents and not ours)
        ):
            raise UserError(f"{output}: this is the input, which is never overwritten")
        if not (overwrite or ours):
            raise UserError(f"{output}: it exists and is not an earlier prediction. Add overwrite=true to replace it.")

    def write_labelled(self, output: Path, labels: Callable[[], Iterable[Labels]], classes: Classes) -> None:
        """`labels` gives those of each of its pieces."""
        if self._keeps_format(output):
            clouds: Iterable[PointFile] = (piece.cloud for piece in counting(self.pieces(), "writing", "piece"))
        else:
            whole = Labels(*map(np.concatenate, zip(*labels(), strict=True)))
            clouds, labels = [self.whole().cloud], lambda: [whole]
        try:
            write_labelled(clouds, labels, output, classes)
        except ValueError as error:
            raise UserError(f"{self.path}: {error}") from error

    def _keeps_format(self, output: Path) -> bool:
        return self.path.suffix.lower()[:3] == output.suffix.lower()[:3]  # LAS and LAZ are one


def _fixes(scene: Scene) -> Fixes | None:
    """The cameras' GPS tags in the scene's CRS. Their heights have another datum, so only the differences count."""
    if not (scene.crs and any(camera.gps for camera in scene.cameras)):
        return None
    import pyproj

    latitude, longitude, height = np.array([camera.gps or (np.nan,) * 3 for camera in scene.cameras]).T
    change = pyproj.Transformer.from_crs(4326, pyproj.CRS(scene.crs).to_2d(), always_xy=True)
    height = height / scene.metres_per_unit
    height += np.nanmean([camera.centre[2] for camera in scene.cameras] - height)
    return Fixes(np.column_stack([*change.transform(longitude, latitude), height]), GPS_DEVIATION_M)
