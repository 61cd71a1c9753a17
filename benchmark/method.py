"""What a method is."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from urbanbench.benchmark.errors import Incompatible, UserError
from urbanbench.benchmark.geometry.cameras import Camera
from urbanbench.benchmark.geometry.meshes import Mesh
from urbanbench.benchmark.geometry.points import finite_rows
from urbanbench.benchmark.scenes.upright import UprightFrame
from urbanbench.benchmark.timing import in_parallel_batches
from urbanbench.benchmark.types import (
    CLASS_FIELD,
    NO_CLASSES,
    BuildingsPrediction,
    Classes,
    Example,
    Prediction,
    Scene,
    SurfacePrediction,
)

TILE_MARGIN_M = 40.0


class Provenance(NamedTuple):
    """What a saved model was trained on."""

    name: str
    sketch: Sequence[int]  # of the training points, as in scenes/sketches.py; empty if it is not known


class Part:
    """A stage of a method. Its attributes are its settings and what it has learnt, and are saved with the model."""

    unsaved: ClassVar[tuple[str, ...]] = ()  # attributes that `predict` can do without

    def needs(self) -> set[str]:
        """What a scene must hold (see `Scene.contents`): by default, whatever the inner parts need."""
        return {name for part in self.parts() for name in part.needs()}

    def optional_fields(self) -> set[str]:
        """Those that `predict` reads from a file if it has them."""
        return {name for part in self.parts() for name in part.optional_fields()}

    def tile_margin(self) -> float:
        """The metres around a point that bear on its label. A tile of a large cloud gets this margin."""
        return max((part.tile_margin() for part in self.parts()), default=TILE_MARGIN_M)

    def terrain_margin(self) -> float:
        """The metres around a point in which the lowest points bear on its label, if that is more than its margin."""
        return max((part.terrain_margin() for part in self.parts()), default=0.0)

    def shorten(self) -> None:
        """Cut `fit` to next to nothing. It is called on a copy, for the warm-up."""
        for part in self.parts():
            part.shorten()

    def versions(self) -> dict[str, str]:
        """Of what it runs besides Python code, such as a program. They key the cache, and go into the record."""
        return {name: version for part in self.parts() for name, version in part.versions().items()}

    def provenance(self) -> Provenance | None:
        """If it holds a saved model, which a run does not train."""
        return next(filter(None, (part.provenance() for part in self.parts())), None)

    def parts(self) -> Iterator[Part]:
        """The parts among its attributes, and in those that are lists or dicts."""
        for value in vars(self).values():
            if isinstance(value, dict):
                items = list(value.values())
            elif isinstance(value, list):
                items = value
            else:
                items = [value]
            yield from (item for item in items if isinstance(item, Part))


class BaseMethod[Output](Part, ABC):
    """`fit` and `predict`, for any type of output."""

    outputs: ClassVar[tuple[str, ...]]  # each is the `output` of a task
    own_classes: Classes | None = None  # of a method that needs no training; others have their truth's

    @abstractmethod
    def fit(self, examples: Sequence[Example], seed: int) -> None: ...

    @abstractmethod
    def predict(self, scene: Scene) -> Output: ...

    def needs_training(self) -> bool:
        """If not, `fit` may get one example that holds nothing but the dataset's classes."""
        return self.own_classes is None

    def predict_finite(self, scene: Scene, class_count: int) -> Output:
        """Predict for a scene that may have rows with no position, which `predict` never sees."""
        rows = finite_rows(scene.points)
        if rows is not None:
            scene = scene.select(rows)
        if not len(scene):
            raise UserError("it has no points with finite coordinates")
        return self.predict(scene)

    def for_output(self, output: str) -> BaseMethod[Any] | None:
        """The least of this method that gives an output, or None."""
        return self if output in self.outputs else None


class Method(BaseMethod[Prediction]):
    """Semantic segmentation: gives each point a class, or each pixel, or both."""

    outputs: ClassVar[tuple[str, ...]] = ("points",)  # or "ground", "splitting", "facades", "images"
    worth_caching: ClassVar[bool] = True

    def predict_finite(self, scene: Scene, class_count: int) -> Prediction:
        """The rows with no position get no class."""
        rows = finite_rows(scene.points)
        if rows is None and len(scene):
            return self.predict(scene)
        if rows is not None and len(rows):
            return self.predict(scene.select(rows)).scatter(rows, len(scene))
        if self.own_classes:
            class_count = len(self.own_classes)
        return Prediction(np.zeros((len(scene), class_count), np.float32))

    def predict_within(self, scene: Scene, wanted: np.ndarray) -> Prediction:
        """Only the points in the mask need be right. The others are there as their surroundings."""
        return self.predict(scene)

    def predict_photos(self, scene: Scene) -> Iterator[np.ndarray]:
        """For each of `scene.photographed`, labels (h, w) or probabilities (h, w, classes), at any resolution."""
        raise Incompatible(f"{type(self).__name__} does not label photos")

    def fit_out_of_bag(self, examples: Sequence[Example], seed: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Fit; return each example's sampled rows, and their probabilities by the trees that did not see them."""
        raise Incompatible(f"{type(self).__name__} has no out-of-bag estimate; use split=validation")

    def for_output(self, output: str) -> Method | None:
        return self if output in self.outputs else None

    def with_innermost(self, change: Callable[[Method], Method]) -> Method:
        """A copy of this method in which each method that wraps no other has been changed."""
        if not any(isinstance(part, Method) for part in self.parts()):
            return change(self)

        def changed(value: Any) -> Any:
            if isinstance(value, list):
                return [changed(item) for item in value]
            if isinstance(value, dict):
                return {key: changed(item) for key, item in value.items()}
            if isinstance(value, Method):
                return value.with_innermost(change)
            return value

        outer = copy.copy(self)
        vars(outer).update(changed(vars(self)))
        return outer


class ImageMethod(Method):
    """Labels each photo by itself."""

    outputs = ("images",)

    def needs(self) -> set[str]:
        return {"photos"} | super().needs()

    @abstractmethod
    def label_photo(self, camera: Camera, up: np.ndarray) -> np.ndarray:
        """Probabilities (h, w, classes), at any resolution. It is called from several threads at once."""

    def predict_photos(self, scene: Scene) -> Iterator[np.ndarray]:
        def label(camera: Camera) -> np.ndarray:
            return self.label_photo(camera, np.array(scene.up))

        return in_parallel_batches(label, scene.photographed)

    def predict(self, scene: Scene) -> Prediction:
        raise Incompatible(f"{type(self).__name__} labels photos: add method/projection=mean to label points with it")


class GeometryMethod(BaseMethod[SurfacePrediction]):
    """Surface reconstruction. It learns nothing beforehand."""

    outputs = ("geometry",)
    own_classes = NO_CLASSES

    def needs(self) -> set[str]:
        return {"points"} | super().needs()

    def fit(self, examples: Sequence[Example], seed: int) -> None:
        self.seed = seed

    @abstractmethod
    def reconstruct(self, scene: Scene) -> tuple[Mesh, tuple[Camera, ...]]:
        """The mesh, and the scene's cameras if it refined them. All is in metres with z up, near the origin."""

    def predict(self, scene: Scene) -> SurfacePrediction:
        frame = UprightFrame.of(scene)
        # BLAS rounds by its number of threads, and a sampler turns the last bit into another result.
        with threadpool_limits(1, "blas"):
            mesh, cameras = self.reconstruct(frame.scene(scene))
        if not len(mesh.faces):
            raise UserError("the points span no surface: check their unit and up direction (metres_per_unit=, up=)")
        mesh = mesh.with_vertices(frame.back(mesh.vertices))
        cameras = tuple(frame.camera_to_scene(camera) for camera in cameras)
        return SurfacePrediction(mesh, cameras)


class BuildingMethod(BaseMethod[BuildingsPrediction]):
    """Building reconstruction, from a scene's classes and perhaps its footprints. It learns nothing beforehand."""

    outputs = ("buildings",)
    own_classes = NO_CLASSES

    def needs(self) -> set[str]:
        return {"points", CLASS_FIELD} | super().needs()

    def fit(self, examples: Sequence[Example], seed: int) -> None:
        pass


def check_needs(method: Part, scene: Scene, scene_name: str) -> None:
    check_contents(method, scene.contents, scene_name)


def check_contents(method: Part, contents: set[str], scene_name: str) -> None:
    """As `check_needs`, for a file that is not in memory."""
    missing = sorted(method.needs() - contents)
    if missing:
        raise Incompatible(f"{scene_name} has no {' or '.join(missing)}, which the method needs")
