"""The task `geometry`: surface reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from urbanbench.benchmark.errors import Incompatible
from urbanbench.benchmark.geometry.cameras import Camera
from urbanbench.benchmark.geometry.meshes import Mesh
from urbanbench.benchmark.geometry.ray_casting import RayCaster, load_open3d
from urbanbench.benchmark.method import BaseMethod
from urbanbench.benchmark.scenes.ordering import reorder_scene, spatial_order
from urbanbench.benchmark.tasks.pictures import PAPER, RIGHT, WRONG, save_picture
from urbanbench.benchmark.tasks.surface_metrics import Comparison
from urbanbench.benchmark.tasks.task import Outcome, ReconstructionTask, require, require_type
from urbanbench.benchmark.timing import untimed
from urbanbench.benchmark.types import Example, Scene, SurfacePrediction
from urbanbench.formats.meshes import cluster_colours, write_glb, write_ply

SurfaceMethod = BaseMethod[SurfacePrediction]

VIEW_WIDTH = 780
VIEW_HEIGHT = 520
VIEW_DIRECTION = np.array([-0.3, 0.7, -0.648])
VIEW_DISTANCE = 3  # in widths of the city
FULL_RED_CM = 50
TO_LIGHT = np.array([0.3, -0.55, 0.78])
AMBIENT_LIGHT = 0.45
DIRECT_LIGHT = 0.55


@dataclass
class GeometryTask(ReconstructionTask[SurfaceMethod]):
    tile: Annotated[float, Field(ge=1)] = 20.0  # metres; the size of the blocks
    export: bool = True

    output = "geometry"
    headline = "mean_error_m"
    check_dataset = "cities"

    def check_test_side(self, examples: Sequence[Example], name: str) -> None:
        if len(examples) != 1 or examples[0].truth.surface is None:
            raise Incompatible(f"{name} has no true surface; try dataset=synthcity_toy2")
        load_open3d("the task geometry")  # for the scores, which must not fail after the work

    def run(self, method: SurfaceMethod, examples: Sequence[Example]) -> Outcome:
        (example,) = examples
        with untimed():
            scene = reorder_scene(example.scene, spatial_order(example.scene))
        surface = method.predict_finite(scene, len(example.truth.classes))
        with untimed():
            comparison = Comparison(surface.mesh, surface.cameras, example)
            scores = comparison.scores()
            artifacts = SurfaceArtifacts(comparison, self.export or self.keeps_predictions)
            return Outcome(comparison.blocks(self.tile), artifacts, scores)

    def output_arrays(self, method: SurfaceMethod, scene: Scene) -> list[np.ndarray]:
        surface = method.predict(scene)
        require_type(surface, SurfacePrediction)
        return [np.asarray(surface.mesh.vertices), np.asarray(surface.mesh.faces)]

    def check_shapes(self, arrays: list[np.ndarray], scene: Scene, class_count: int) -> None:
        vertices, faces = arrays
        for array in arrays:
            require(array.shape[1:] == (3,), "vertices and faces must have three columns")
        is_in_range = faces.min() >= 0 and faces.max() < len(vertices)
        require(is_in_range, "a face names a vertex that is not there")


@dataclass
class SurfaceArtifacts:
    comparison: Comparison
    export: bool

    def save(self, folder: Path) -> None:
        mesh = self.comparison.mesh
        if self.export:
            write_glb(folder / "surface.glb", mesh, self.comparison.example.scene)
            write_ply(folder / "surface.clusters.ply", mesh)
        save_picture(folder, self._panels())

    def _panels(self) -> dict[str, np.ndarray]:
        comparison = self.comparison
        mesh = comparison.mesh
        median_height = float(np.median(mesh.vertices[:, 2]))
        camera = _oblique_camera(comparison.surface.bounds, median_height)
        errors_cm = np.asarray(comparison.error_mesh().labels)
        redness = np.minimum(errors_cm / FULL_RED_CM, 1)[:, None]
        error_colours = redness * WRONG + (1 - redness) * RIGHT

        panels = {}
        if comparison.is_whole:
            panels["truth"] = _render(comparison.true, comparison.true_caster, camera)
        panels["reconstruction"] = _render(mesh, comparison.caster, camera)
        if mesh.labels is not None:
            panels["clusters"] = _render(mesh, comparison.caster, camera, cluster_colours(mesh))
        panels[f"error (red is {FULL_RED_CM} cm)"] = _render(mesh, comparison.caster, camera, error_colours)
        return panels


def _oblique_camera(bounds: np.ndarray, height: float) -> Camera:
    city_width = np.ptp(bounds, axis=0).max()
    target = np.append(bounds.mean(axis=0), height)
    centre = target - VIEW_DISTANCE * city_width * VIEW_DIRECTION
    right = np.cross(VIEW_DIRECTION, [0, 0, 1]) / np.hypot(*VIEW_DIRECTION[:2])
    down = np.cross(VIEW_DIRECTION, right)
    focal = 2.0 * VIEW_WIDTH
    return Camera(
        name="",
        rotation=np.array([right, down, VIEW_DIRECTION]),
        centre=centre,
        focal=(focal, focal),
        principal=(VIEW_WIDTH / 2, VIEW_HEIGHT / 2),
        size=(VIEW_WIDTH, VIEW_HEIGHT),
    )


def _render(mesh: Mesh, caster: RayCaster, camera: Camera, face_colours: np.ndarray | None = None) -> np.ndarray:
    """The mesh in its texture, or shaded in the given colours."""
    faces, weights, _ = caster.photograph(camera)
    is_hit = faces >= 0
    image = np.full((len(faces), 3), PAPER, np.uint8)
    if face_colours is None and mesh.texture:
        image[is_hit] = mesh.colours_at(faces[is_hit], weights[is_hit])
    else:
        colours = np.array(RIGHT) if face_colours is None else face_colours
        light = AMBIENT_LIGHT + DIRECT_LIGHT * np.abs(mesh.normals @ TO_LIGHT)
        shaded = colours * light[:, None]
        image[is_hit] = shaded[faces[is_hit]]
    return image.reshape(VIEW_HEIGHT, VIEW_WIDTH, 3)
