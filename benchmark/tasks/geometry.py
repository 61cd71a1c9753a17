"""The task `geometry`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from urbanbench.benchmark.cameras import Camera
from urbanbench.benchmark.errors import Unsuited
from urbanbench.benchmark.meshes import Caster, Mesh
from urbanbench.benchmark.method import Method
from urbanbench.benchmark.storage.mesh_files import cluster_colours, write_glb, write_ply
from urbanbench.benchmark.storage.records import PICTURE
from urbanbench.benchmark.tasks.labelling import Outcome, Task, predictions
from urbanbench.benchmark.tasks.pictures import PAPER, RIGHT, WRONG, sheet
from urbanbench.benchmark.tasks.surface_metrics import Comparison
from urbanbench.benchmark.timing import untimed
from urbanbench.benchmark.types import Classes, Example, Split

VIEW = (780, 520)
RED_CM = 50
LIGHT = np.array([0.3, -0.55, 0.78])


@dataclass
class Geometry(Task):
    tile: Annotated[float, Field(ge=1)] = 20.0  # metres; the size of the blocks
    export: bool = True

    output, headline, scores_labels = "geometry", "mean_error_m", False

    def held_out(self, name: str, examples: Sequence[Example], fold: int, folds: int) -> Split:
        """These methods learn nothing, so the whole training side serves."""
        return Split(f"{name}, validation", tuple(examples), tuple(examples))

    def check(self, examples: Sequence[Example], name: str) -> None:
        if len(examples) != 1 or examples[0].truth.surface is None:
            raise Unsuited(f"{name} has no true surface; try dataset=synthcity_toy2")

    def run(self, method: Method, examples: Sequence[Example]) -> Outcome:
        (prediction,) = predictions(method, examples)
        with untimed():
            if prediction.mesh is None:
                raise ValueError("the method gave no mesh")
            comparison = Comparison(prediction.mesh, prediction.cameras, examples[0])
            scores = comparison.scores() | prediction.details
            return Outcome(comparison.blocks(self.tile), MeshPreview(comparison, self.export), scores)


@dataclass
class MeshPreview:
    comparison: Comparison
    export: bool

    def save(self, folder: Path) -> None:
        compared = self.comparison
        mesh, scene = compared.mesh, compared.example.scene
        if self.export:
            write_glb(folder / "surface.glb", mesh, scene)
            write_ply(folder / "surface.clusters.ply", mesh)
        camera = _overview(compared.surface.bounds, float(np.median(mesh.vertices[:, 2])))
        share = np.minimum(np.asarray(compared.error_mesh().labels) / RED_CM, 1)[:, None]
        panels = {"truth": _view(compared.true, compared.true_caster, camera)} if compared.is_whole else {}
        panels["reconstruction"] = _view(mesh, compared.caster, camera)
        if mesh.labels is not None:
            panels["clusters"] = _view(mesh, compared.caster, camera, cluster_colours(mesh))
        panels[f"error (red is {RED_CM} cm)"] = _view(
            mesh, compared.caster, camera, share * WRONG + (1 - share) * RIGHT
        )
        sheet(panels, Classes((), (), ())).save(folder / PICTURE, compress_level=1)


def _overview(bounds: np.ndarray, level: float) -> Camera:
    side, ahead = np.ptp(bounds, axis=0).max(), np.array([-0.3, 0.7, -0.648])
    right = np.cross(ahead, [0, 0, 1]) / np.hypot(*ahead[:2])
    centre, focal = np.append(bounds.mean(axis=0), level) - 3 * side * ahead, 2.0 * VIEW[0]
    middle = VIEW[0] / 2, VIEW[1] / 2
    return Camera("", np.array([right, np.cross(ahead, right), ahead]), centre, (focal, focal), middle, VIEW)


def _view(mesh: Mesh, caster: Caster, camera: Camera, colours: np.ndarray | None = None) -> np.ndarray:
    """The mesh in its texture, or shaded in the given colours of its faces."""
    faces, weights, _ = caster.photograph(camera)
    image, hit = np.full((len(faces), 3), PAPER, np.uint8), faces >= 0
    if colours is None and mesh.texture:
        image[hit] = mesh.colours_at(faces[hit], weights[hit])
    else:
        image[hit] = ((RIGHT if colours is None else colours) * (0.45 + 0.55 * np.abs(mesh.normals @ LIGHT))[:, None])[
            faces[hit]
        ]
    return image.reshape(*VIEW[::-1], 3)
