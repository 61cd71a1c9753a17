"""The way back from a scene to the coordinates of the file that it was read from."""

from dataclasses import dataclass, field

import numpy as np

from urbanbench.benchmark.types import Scene


@dataclass(frozen=True, eq=False)
class GeoreferencedScene(Scene):
    """A scene has one unit for all three axes, but its file's heights may have had another."""

    height_factor: float = field(default=1.0, compare=False)  # by which the file's z was multiplied
    whole_crs: str | None = field(default=None, compare=False)  # the file's, with that of its heights


def file_factors(scene: Scene) -> np.ndarray:
    """For each axis, what turns the scene's coordinates into its file's."""
    return np.array([1, 1, 1 / scene.height_factor if isinstance(scene, GeoreferencedScene) else 1])


def file_crs(scene: Scene) -> str | None:
    return (scene.whole_crs if isinstance(scene, GeoreferencedScene) else None) or scene.crs
