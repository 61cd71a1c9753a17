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
from urbanbench.benchmark.storage.digests import digest
from urbanbench.benchmark.storage.files import is_marked
from urbanbench.benchmark.storage.ownership import Output, content_hash
from urbanbench.benchmark.system.machine import STREAMED, check_memory
from urbanbench.benchmark.system.progress import counting
from urbanbench.benchmark.types import Classes, Fixes, Labels, Scene
from urbanbench.datasets.common import matching
from urbanbench.datasets.formats.clouds import is_cloud
from urbanbench.datasets.formats.columns import PointFile
from urbanbench.datasets.formats.maps import read_tags
from urbanbench.datasets.labelled import OUTPUT_SUFFIXES, labelled_name, write_labelled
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
        """Whether nothing in the file gives its unit and its up direction."""
        if self.declared_points() == 0:
            return False
        return self.blank().crs is None and not report_of(self.path)

    @cached_property
    def content_hash(self) -> str:
        """Of a file's bytes, or of a workspace's points: outputs may be added to its folder."""
        return content_hash(self.path) if self.path.is_file() else digest(self.model.cloud.points())

    def identity(self) -> str:
        """It changes when the file or these settings do."""
        return repr(
            [self, self.content_hash, *((path.stat().st_size, path.stat().st_mtime_ns) for path in self._files())]
        )

    def _files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        files = [path.relative_to(self.path) for path in self.path.rglob("*") if path.is_file()]
        return sorted(self.path / path for path in files if not any(part.startswith(".") for part in path.parts))

    def named_paths(self) -> list[Path]:
        """Its own, and those of its cameras and tags."""
        paths = [self.path, *filter(None, [self.cameras])]
        for tagged in self.tags.values():
            paths += tagged if isinstance(tagged, list) else [tagged]
        return [path.expanduser() for path in paths]

    def members(self, output: Path | None = None) -> list["Input"]:
        """The clouds of a folder or a glob; none for a file or a workspace. The folder `output` is not searched."""
        is_glob = not self.path.exists() and re.search(r"[*?\[]", str(self.path))
        if not (is_glob or (self.path.is_dir() and not workspaces(self.path))):
            return []
        return [replace(self, path=path) for path in matching(Path(), self.path, output)]

    def members_with_outputs(self, folder: Path) -> list[tuple["Input", Path]]:
        """Each keeps its name, and its format if that can be written."""
        if not (members := self.members(folder)):
            return []
        if folder.is_file() or (not folder.exists() and (is_cloud(folder) or folder.suffix.lower() in MODEL_SUFFIXES)):
            raise UserError(f"{folder}: the input is several files, so the output must be a folder")
        top = Path(os.path.commonpath([member.path.absolute().parent for member in members]))
        pairs = [(member, _writable_format(folder / member.path.absolute().relative_to(top))) for member in members]
        inputs = {member.path.resolve() for member, _ in pairs}
        written_from: dict[Path, Path] = {}
        for member, target in pairs:
            if target in written_from:
                raise UserError(f"{member.path} and {written_from[target]} would both be written to {target}")
            if target.resolve() in inputs:
                raise UserError(f"{target}: this is an input, which is never overwritten")
            written_from[target] = member.path
        return pairs

    def describe(self) -> str:
        from urbanbench.datasets.summary import summary

        if members := self.members():
            return "\n\n".join(member.describe() for member in members)
        with reading(self.path):
            return summary(self.path, self.pieces())

    def check_output(self, output: Path, others: Iterable[str]) -> None:
        """`others` are the suffixes of the outputs that are not clouds."""
        if output.suffix.lower() not in (suffixes := (*OUTPUT_SUFFIXES, *others)) or output.is_dir():
            raise UserError(f"{output}: the output must be a {', '.join(suffixes)} file")
        if output.suffix.lower() in OUTPUT_SUFFIXES and not self._keeps_format(output):
            size = self.declared_points() or 0
            check_memory(
                size * CONVERTING_BYTES, f"{self.path}: turning its {size:,} points into another format", STREAMED
            )
        is_in_workspace = output.exists() and self.path.resolve() in output.resolve().parents
        if is_in_workspace and not (Output.file(output).has_receipt() or is_marked(output)):
            raise UserError(f"{output}: this is part of the input, which is never overwritten")

    def write_labelled(self, output: Path, labels: Callable[[], Iterable[Labels]], classes: Classes) -> dict[str, int]:
        """`labels` gives those of each of its pieces. Returns the number of points in each class of the output."""
        from lazrs import LazrsError

        if self._keeps_format(output):
            clouds: Iterable[PointFile] = (piece.cloud for piece in counting(self.pieces(), "writing", "piece"))
        else:
            whole = Labels(*map(np.concatenate, zip(*labels(), strict=True)))
            clouds, labels = [self.whole().cloud], lambda: [whole]
        try:
            return write_labelled(clouds, labels, output, classes)
        except ValueError as error:
            raise UserError(f"{self.path}: {error}") from error
        except LazrsError as error:  # it does not pass on the system's own error
            raise UserError(f"{output}: it could not be written; the disk may be full ({error})") from error

    def _keeps_format(self, output: Path) -> bool:
        return self.path.suffix.lower()[:3] == output.suffix.lower()[:3]  # LAS and LAZ are one


def _writable_format(path: Path) -> Path:
    if path.suffix.lower() in OUTPUT_SUFFIXES:
        return path.with_name(labelled_name(path.name))
    return path.with_name(re.sub(r"(?i)\.gz$", "", path.name)).with_suffix(".ply")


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
