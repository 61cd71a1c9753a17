"""What a method is, and the one way to call it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from urbanbench.benchmark.cameras import Camera
from urbanbench.benchmark.errors import Unsuited, UserError
from urbanbench.benchmark.meshes import Mesh
from urbanbench.benchmark.space.upright import Upright
from urbanbench.benchmark.timing import streamed
from urbanbench.benchmark.types import Classes, Example, Prediction, Scene

REACH_M = 40.0


class Part:
    """A stage of a method. Its attributes are its settings and what it has learnt, and are saved with the model."""

    unsaved: ClassVar[tuple[str, ...]] = ()  # attributes that `predict` can do without

    def needs(self) -> set[str]:
        """What a scene must hold (see `Scene.contents`): by default, whatever the inner parts need."""
        return {name for part in self.parts() for name in part.needs()}

    def tile_margin(self) -> float:
        """The metres around a point that bear on its label. A tile of a large cloud gets this margin."""
        return max((part.tile_margin() for part in self.parts()), default=REACH_M)

    def terrain_margin(self) -> float:
        """The metres around a point in which the lowest points bear on its label, if that is more than its margin."""
        return max((part.terrain_margin() for part in self.parts()), default=0.0)

    def shorten(self) -> None:
        """Cut `fit` to next to nothing. It is called on a copy, for the warm-up."""
        for part in self.parts():
            part.shorten()

    def parts(self) -> Iterator["Part"]:
        for value in vars(self).values():
            items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
            yield from (item for item in items if isinstance(item, Part))


class Method(Part, ABC):
    # Or "ground", "splitting", "facades" or "geometry"; "images" needs `predict_photos`.
    outputs: ClassVar[tuple[str, ...]] = ("points",)
    own_classes: ClassVar[Classes | None] = None  # of a method that needs no training; others have their truth's
    worth_caching: ClassVar[bool] = True

    @abstractmethod
    def fit(self, examples: Sequence[Example], seed: int) -> None: ...

    @abstractmethod
    def predict(self, scene: Scene) -> Prediction: ...

    def predict_within(self, scene: Scene, wanted: np.ndarray) -> Prediction:
        """Only the points in the mask need be right. The others are there as their surroundings."""
        return self.predict(scene)

    def predict_photos(self, scene: Scene) -> Iterator[np.ndarray]:
        """For each of `scene.photographed`, labels (h, w) or probabilities (h, w, classes), at any resolution."""
        raise Unsuited(f"{type(self).__name__} does not label photos")

    def with_innermost(self, change: "Callable[[Method], Method]") -> "Method":
        """A copy of this method in which each method that wraps no other has been changed."""
        if not any(isinstance(part, Method) for part in self.parts()):
            return change(self)

        def changed(value: Any) -> Any:
            if isinstance(value, list):
                return [changed(item) for item in value]
            if isinstance(value, dict):
                return {key: changed(item) for key, item in value.items()}
            return value.with_innermost(change) if isinstance(value, Method) else value

        outer = copy.copy(self)
        vars(outer).update(changed(vars(self)))
        return outer

    def making(self, output: str) -> "Method | None":
        """The least of this method that gives an output, or None."""
        return self if output in self.outputs else None

    def fit_out_of_bag(self, examples: Sequence[Example], seed: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Fit; return each example's sampled rows, and their probabilities by the trees that did not see them."""
        raise Unsuited(f"{type(self).__name__} has no out-of-bag estimate; use split=validation")


class ImageMethod(Method):
    """Labels each photo by itself."""

    outputs = ("images",)

    def needs(self) -> set[str]:
        return {"photos"} | super().needs()

    @abstractmethod
    def label_photo(self, camera: Camera, up: np.ndarray) -> np.ndarray:
        """Probabilities (h, w, classes), at any resolution. It is called from several threads at once."""

    def predict_photos(self, scene: Scene) -> Iterator[np.ndarray]:
        return streamed(lambda camera: self.label_photo(camera, np.array(scene.up)), scene.photographed)

    def predict(self, scene: Scene) -> Prediction:
        raise Unsuited(f"{type(self).__name__} labels photos: add method/projection=mean to label points with it")


class GeometryMethod(Method):
    """Reconstructs a surface, and learns nothing beforehand."""

    outputs = ("geometry",)
    worth_caching = False
    own_classes = Classes((), (), ())

    def needs(self) -> set[str]:
        return {"points"} | super().needs()

    def fit(self, examples: Sequence[Example], seed: int) -> None:
        self.seed = seed

    @abstractmethod
    def reconstruct(self, scene: Scene) -> tuple[Mesh, tuple[Camera, ...]]:
        """The mesh, and the scene's cameras if it refined them. All is in metres with z up, near the origin."""

    def predict(self, scene: Scene) -> Prediction:
        frame = Upright.of(scene)
        # BLAS rounds by its number of threads, and a sampler turns the last bit into another result.
        with threadpool_limits(1, "blas"):
            mesh, cameras = self.reconstruct(frame.scene(scene))
        if not len(mesh.faces):
            raise UserError("the points span no surface: check their unit and up direction (metres_per_unit=, up=)")
        mesh, cameras = mesh.with_vertices(frame.back(mesh.vertices)), tuple(map(frame.camera_back, cameras))
        return Prediction(np.zeros((len(scene), 1), np.float32), mesh=mesh, cameras=cameras)


def check_needs(method: Part, scene: Scene, scene_name: str) -> None:
    if missing := method.needs() - scene.contents:
        raise Unsuited(f"{scene_name} has no {' or '.join(sorted(missing))}, which the method needs")


def largest_magnitude(points: np.ndarray) -> float:
    """NaN if any value is."""
    return float(np.maximum(points.max(initial=0), -points.min(initial=0)))


def finite_rows(points: np.ndarray) -> np.ndarray | None:
    """The rows with finite coordinates, or None if that is all of them."""
    if np.isfinite(largest_magnitude(points)):
        return None
    return np.flatnonzero(np.isfinite(points).all(axis=1))


def predict_every_row(method: Method, scene: Scene, class_count: int) -> Prediction:
    """Predict, keeping from the method the rows with no position. They get no class."""
    rows = finite_rows(scene.points)
    if rows is None and len(scene):
        return method.predict(scene)
    probabilities = np.zeros((len(scene), len(method.own_classes or ()) or class_count), np.float32)
    if rows is None or not len(rows):
        return Prediction(probabilities)
    part, facades = method.predict(scene.select(rows)), np.zeros(len(scene), np.int32)
    probabilities[rows], facades[rows] = part.probabilities, 0 if part.facades is None else part.facades
    return replace(part, probabilities=probabilities, facades=None if part.facades is None else facades)
