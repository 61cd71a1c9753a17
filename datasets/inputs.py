"""A user's own file or workspace, with what they say about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from urbanbench.benchmark.errors import UserError, note, reading
from urbanbench.benchmark.files import is_marked
from urbanbench.benchmark.method import finite_rows
from urbanbench.benchmark.reconstructing import report_of
from urbanbench.benchmark.types import Classes, Fixes, Prediction, Scene
from urbanbench.datasets.formats.clouds import is_cloud
from urbanbench.datasets.formats.columns import up_vector
from urbanbench.datasets.formats.maps import read_tags
from urbanbench.datasets.workspaces.finding import read_any, workspaces
from urbanbench.datasets.workspaces.model import Reconstruction

GPS_DEVIATION_M = 3.0  # of a camera's own receiver


@dataclass(kw_only=True)
class Reading:
    """How to understand a file. One that says nothing else is in metres with z up."""

    up: str | list[float] = "z"
    metres_per_unit: Annotated[float, Field(gt=0)] | None = None  # None asks the file's CRS
    columns: list[str] | None = None  # of a text file
    colour_bits: Literal[8, 10, 12, 14, 16] | None = None

    def scene_of(self, path: Path, model: Reconstruction, fields: Iterable[str]) -> Scene:
        with reading(path):
            scene = model.cloud.scene(fields, self.colour_bits)
            if not len(scene):
                raise ValueError("it holds no points")
            across = up = self.metres_per_unit or 1.0
            if (crs := model.cloud.crs) and self.metres_per_unit is None:
                if crs.is_geographic or crs.is_geocentric:
                    raise ValueError(f"its CRS, {crs.name}, is not a map projection: reproject the file first")
                across, up = (crs.axis_info[axis].unit_conversion_factor for axis in (0, -1))
            if not crs and self.metres_per_unit is None:
                _note_scale(path, model)
        if (rows := finite_rows(scene.points)) is not None:
            note(f"note: {path}: {len(scene) - len(rows):,} rows have no finite coordinates, and get no class")
        points = scene.points if up == across else scene.points * np.array([1, 1, up / across])
        return replace(
            scene, points=points, cameras=tuple(model.cameras), up=up_vector(self.up), metres_per_unit=across
        )


@dataclass
class Input(Reading):
    """What `info` describes and `predict` labels."""

    path: Path
    crs: str | None = None  # if the file names none
    cameras: Path | None = None  # a reconstruction in the same coordinates, for its photos
    tags: dict[str, list[Path] | Path] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.path = Path(self.path).expanduser()

    @cached_property
    def model(self) -> Reconstruction:
        model = read_any(self.path, columns=self.columns)
        if self.crs and not model.cloud.crs:
            import pyproj

            with reading(f"crs={self.crs}"):
                model.cloud.crs = pyproj.CRS(self.crs)
        if self.cameras:
            cameras = read_any(self.cameras.expanduser(), "sfm").cameras
            if not any(camera.photo for camera in cameras):
                raise UserError(f"{self.cameras}: it has no cameras with photos")
            model = Reconstruction(model.kind, model.cloud, cameras)
        return model

    def scene(self, fields: Iterable[str]) -> Scene:
        scene = self.scene_of(self.path, self.model, fields)
        return replace(scene, gps=_fixes(scene), tags=read_tags(self.tags, scene))

    def describe(self) -> str:
        from urbanbench.datasets.summary import summary

        if self.path.is_dir() and not workspaces(self.path):
            clouds = [path for path in sorted(self.path.glob("[!.]*")) if is_cloud(path) and path.suffix != ".txt"]
            if clouds:
                return "\n\n".join(replace(self, path=path).describe() for path in clouds)
        with reading(self.path):
            return summary(self.path, self.model)

    def check_output(self, output: Path, overwrite: bool, others: Iterable[str]) -> None:
        """`others` are the suffixes of the outputs that are not clouds."""
        from urbanbench.datasets.labelled import OUTPUT_SUFFIXES

        if output.suffix.lower() not in (suffixes := (*OUTPUT_SUFFIXES, *others)) or output.is_dir():
            raise UserError(f"{output}: the output must be a {', '.join(suffixes)} file")
        if not output.exists():
            return
        ours = is_marked(output)
        if self.path.exists() and (
            output.samefile(self.path) or (self.path.resolve() in output.resolve().parents and not ours)
        ):
            raise UserError(f"{output}: this is the input, which is never overwritten")
        if not (overwrite or ours):
            raise UserError(f"{output}: it exists and is not an earlier prediction. Add overwrite=true to replace it.")

    def write_labelled(self, output: Path, prediction: Prediction, classes: Classes) -> None:
        from urbanbench.datasets.labelled import write_labelled

        try:
            write_labelled(self.model.cloud, output, prediction, classes)
        except ValueError as error:
            raise UserError(f"{self.path}: {error}") from error


def _note_scale(path: Path, model: Reconstruction) -> None:
    if (report := report_of(path)).get("scale_is_estimate"):
        note(f"note: {path}: its scale, and so every length made from it, is {report['scale']}")
    elif model.cameras and not report:
        note(f"note: {path}: photos give no scale, and it is read as metres. If it is not, set metres_per_unit and up.")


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
