"""What the user says about how to understand a file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from urbanbench.benchmark.errors import UserError, note, reading
from urbanbench.benchmark.method import finite_rows
from urbanbench.benchmark.types import Scene
from urbanbench.datasets.formats.columns import up_vector
from urbanbench.datasets.workspaces.model import Reconstruction, report_of


@dataclass(kw_only=True)
class Reading:
    """A file that says nothing else is in metres with z up."""

    up: str | list[float] = "z"
    metres_per_unit: Annotated[float, Field(gt=0)] | None = None  # None asks the file's CRS
    columns: list[str] | None = None  # of a text file
    colour_bits: Literal[8, 10, 12, 14, 16] | None = None

    def scene_of(self, path: Path, model: Reconstruction, fields: Iterable[str]) -> Scene:
        """Of a whole file, with a note on whatever the user should know about it."""
        if not len(model.cloud):
            raise UserError(f"{path}: it holds no points")
        scene = self.converted(path, model, fields)
        self.note_scale(path, scene)
        if (rows := finite_rows(scene.points)) is not None:
            note(f"note: {path}: {len(scene) - len(rows):,} rows have no finite coordinates, and get no class")
        return scene

    def converted(self, path: Path, model: Reconstruction, fields: Iterable[str]) -> Scene:
        with reading(path):
            scene = model.cloud.scene(fields, self.colour_bits)
            across = up = self.metres_per_unit or 1.0
            if (crs := model.cloud.crs) and self.metres_per_unit is None:
                if crs.is_geographic or crs.is_geocentric:
                    raise ValueError(f"its CRS, {crs.name}, is not a map projection: reproject the file first")
                across, up = (crs.axis_info[axis].unit_conversion_factor for axis in (0, -1))
        points = scene.points if up == across else scene.points * np.array([1, 1, up / across])
        return replace(
            scene, points=points, cameras=tuple(model.cameras), up=up_vector(self.up), metres_per_unit=across
        )

    def note_scale(self, path: Path, scene: Scene) -> None:
        if scene.crs or self.metres_per_unit:
            return
        if (report := report_of(path)).get("scale_is_estimate"):
            note(f"note: {path}: its scale, and so every length made from it, is {report['scale']}")
        elif scene.cameras and not report:
            note(f"note: {path}: photos give no scale, and it is read as metres. If it is not, set metres_per_unit.")
