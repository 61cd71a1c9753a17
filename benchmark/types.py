"""What flows from a dataset through a method to a task."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from urbanbench.benchmark.cameras import Camera
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.meshes import Mesh
from urbanbench.benchmark.photos import Photo

VOID = -1  # the label of a point with no class
TAG_NAMES = ("building", "ground", "road", "vegetation", "water")


@dataclass(frozen=True)
class Classes:
    """Labels index these tuples. `codes` are the numbers that stand for the classes in the user's files."""

    names: tuple[str, ...]
    codes: tuple[int, ...]
    colours: tuple[tuple[int, int, int], ...]

    def __len__(self) -> int:
        return len(self.names)

    def paint(self, labels: np.ndarray) -> np.ndarray:
        """The colour of each label; void is black."""
        return np.array([*self.colours, (0, 0, 0)], np.uint8)[labels]


def _frozen(array: np.ndarray, dtype: type | None = None) -> np.ndarray:
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _take(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if array is None else array[rows]


@dataclass(frozen=True, eq=False)
class Tags:
    """What a map says lies at some places. Their height means nothing."""

    places: np.ndarray  # (n, 3), in the scene's coordinates
    kinds: np.ndarray  # (n,) indices into TAG_NAMES


@dataclass(frozen=True, eq=False)
class Fixes:
    """Where GPS put each camera."""

    places: np.ndarray  # (cameras, 3), in the scene's coordinates; NaN where there was no fix
    deviation: float  # metres


@dataclass(frozen=True, eq=False)
class Scene:
    """All that a method may know when it predicts. The arrays are read-only."""

    points: np.ndarray  # (n, 3) float64
    colours: np.ndarray | None = None  # (n, 3) uint8
    normals: np.ndarray | None = None  # (n, 3) float32
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)  # intensity, returns...
    cameras: tuple[Camera, ...] = ()
    faces: np.ndarray | None = None  # (m, 3) rows of `points`, if they are a mesh's vertices
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)  # a hint: methods refine it
    metres_per_unit: float = 1.0
    crs: str | None = None
    gps: Fixes | None = None
    tags: Tags | None = None

    def __post_init__(self) -> None:
        for name, dtype in (("points", np.float64), ("colours", np.uint8), ("normals", np.float32)):
            if (array := getattr(self, name)) is not None:
                if np.shape(array) != (len(self.points), 3):
                    raise UserError(f"{name} must have shape ({len(self.points)}, 3), not {np.shape(array)}")
                object.__setattr__(self, name, _frozen(array, dtype))
        object.__setattr__(self, "fields", {name: _frozen(values) for name, values in self.fields.items()})
        if not 0 < self.metres_per_unit < np.inf:
            raise UserError(f"metres_per_unit must be a positive number, not {self.metres_per_unit}")

    def __len__(self) -> int:
        return len(self.points)

    @property
    def photographed(self) -> tuple[Camera, ...]:
        """The cameras that have a photo."""
        return tuple(camera for camera in self.cameras if camera.photo)

    @property
    def contents(self) -> set[str]:
        """The names that a method's `needs` are checked against."""
        present = {
            "points": len(self) > 0,
            "colours": self.colours is not None,
            "normals": self.normals is not None,
            "cameras": len(self.cameras) > 0,
            "photos": len(self.photographed) > 0,
        }
        return {name for name, held in present.items() if held} | set(self.fields)

    def select(self, rows: np.ndarray) -> "Scene":
        return replace(
            self,
            points=self.points[rows],
            colours=_take(self.colours, rows),
            normals=_take(self.normals, rows),
            fields={name: values[rows] for name, values in self.fields.items()},
            faces=None,
        )

    @staticmethod
    def joined(pieces: Sequence["Scene"]) -> "Scene":
        """Of pieces that differ only in their points."""
        first = pieces[0]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(piece, name) for piece in pieces])
            for name in ("points", "colours", "normals")
            if getattr(first, name) is not None
        }
        fields = {name: np.concatenate([piece.fields[name] for piece in pieces]) for name in first.fields}
        return replace(first, **arrays, fields=fields, faces=None)


@dataclass(frozen=True, eq=False)
class Boxes:
    """Windows, doors and balconies, in scene units. A prediction also has one for each wall and roof."""

    labels: np.ndarray  # (m,)
    facades: np.ndarray  # (m,)
    centres: np.ndarray  # (m, 3)
    axes: np.ndarray  # (m, 3, 3): rows point along the facade, up and outwards
    sizes: np.ndarray  # (m, 3), along those axes

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, rows: np.ndarray) -> "Boxes":
        return Boxes(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Origin:
    """The file that a scene was read from, for matching the labels that other software gave it."""

    name: str
    size: int
    rows: np.ndarray | None = None  # of the file, if the scene is only a part
    label_of: Mapping[Any, int] | None = None  # every code of the file, merged and ignored ones too


@dataclass(frozen=True, eq=False)
class Surface:
    """The true shape of a city, in metres with z up, and how it was looked at."""

    mesh: Mesh  # with no faces, its vertices are returns that were held back
    bounds: np.ndarray  # the least and the greatest x and y that are scored
    cameras: tuple[Camera, ...] = ()  # with their true poses
    scan_angle: float = 0.0  # degrees from the vertical that the LiDAR reached


@dataclass(frozen=True, eq=False)
class Truth:
    """A method gets this in `fit`, never in `predict`."""

    classes: Classes
    labels: np.ndarray  # (n,) int16 indices into `classes`, or VOID
    facades: np.ndarray | None = None  # (n,) facade numbers; 0 is none
    boxes: Boxes | None = None
    images: Mapping[str, Photo] = field(default_factory=dict)  # label images, by camera name
    origin: Origin | None = field(default=None, compare=False)
    surface: Surface | None = None

    def select(self, rows: np.ndarray) -> "Truth":
        origin = self.origin and replace(self.origin, rows=rows if self.origin.rows is None else self.origin.rows[rows])
        return replace(self, labels=self.labels[rows], facades=_take(self.facades, rows), boxes=None, origin=origin)


class Example(NamedTuple):
    scene: Scene
    truth: Truth

    def select(self, rows: np.ndarray) -> "Example":
        return Example(self.scene.select(rows), self.truth.select(rows))

    def seen_by(self, cameras: Iterable[Camera]) -> "Example":
        """With only these cameras, and only their label images."""
        scene = replace(self.scene, cameras=tuple(cameras))
        if gps := scene.gps:
            rows = [self.scene.cameras.index(camera) for camera in scene.cameras]
            scene = replace(scene, gps=replace(gps, places=gps.places[rows]))
        images = {
            camera.name: self.truth.images[camera.name] for camera in scene.cameras if camera.name in self.truth.images
        }
        return Example(scene, replace(self.truth, images=images))

    @property
    def labelled_cameras(self) -> list[Camera]:
        return [camera for camera in self.scene.photographed if camera.name in self.truth.images]


@dataclass(frozen=True, eq=False)
class Split:
    """A loaded dataset. Each side may hold several scenes, which need not share a coordinate frame.

    One that is for scoring only has no training side.
    """

    name: str  # as shown on the leaderboard
    train: tuple[Example, ...]
    test: tuple[Example, ...]
    reconstruction_s: float | None = None  # what making the cloud from photos took

    @property
    def classes(self) -> Classes:
        return (self.train or self.test)[0].truth.classes


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: np.ndarray  # (n, classes); a row of zeros means no prediction
    facades: np.ndarray | None = None  # (n,) facade numbers, from 1
    boxes: Boxes | None = None
    details: dict[str, float] = field(default_factory=dict)  # for the record, such as a solver's gap
    mesh: Mesh | None = None  # its labels are clusters
    cameras: tuple[Camera, ...] = ()  # the scene's, with refined poses

    @property
    def labels(self) -> np.ndarray:
        best = self.probabilities.argmax(axis=1)
        return np.where(self.probabilities[np.arange(len(best)), best] > 0, best, VOID).astype(np.int16)


class Labels(NamedTuple):
    """What a labelled file holds of a prediction."""

    labels: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of(cls, prediction: Prediction) -> "Labels":
        labels = prediction.labels
        return cls(labels, prediction.probabilities[np.arange(len(labels)), labels].astype(np.float32))
