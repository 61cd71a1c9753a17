"""What flows from a dataset through a method to a task.

`fingerprint_keys` maps the keys that a dataset's fingerprint hashes to the attributes that hold their values. An
attribute may be renamed; a key may not, or old and new records would no longer share a leaderboard.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.geometry.building_model import Building, Footprints, TrueBuildings
from urbanbench.benchmark.geometry.cameras import Camera
from urbanbench.benchmark.geometry.meshes import Mesh
from urbanbench.benchmark.photos import Photo

VOID = -1  # the label of a point with no class
VOID_COLOUR = (0, 0, 0)
TAG_NAMES = ("building", "ground", "road", "vegetation", "water")
RETURN_FIELDS = ("return_number", "number_of_returns")  # of a laser pulse, among a scene's fields
CLASS_FIELD = "classification"  # ASPRS codes, among the fields of a scene that building models are made from
Z_UP = (0, 0, 1)
GROUND_CODE = 2
BUILDING_CODE = 6
TRUE_FACADES = "true facade numbers"  # a method that needs this field is given it, and its record says so


@dataclass(frozen=True)
class Classes:
    """Labels index these tuples. `codes` are the numbers that stand for the classes in the user's files."""

    names: tuple[str, ...]
    codes: tuple[int, ...]
    colours: tuple[tuple[int, int, int], ...]

    fingerprint_keys: ClassVar = {"names": "names", "codes": "codes", "colours": "colours"}

    def __len__(self) -> int:
        return len(self.names)

    def label_named(self, name: str) -> int:
        """VOID if there is none. Names are compared in their plain form."""
        label_of_name = {plain_class_name(own): label for label, own in enumerate(self.names)}
        return label_of_name.get(plain_class_name(name), VOID)

    def paint(self, labels: np.ndarray) -> np.ndarray:
        """The colour of each label."""
        palette = np.array([*self.colours, VOID_COLOUR], np.uint8)
        return palette[labels]


NO_CLASSES = Classes((), (), ())


def plain_class_name(name: str) -> str:
    """So that "2 ground", "Ground" and "ground" are one, as are "low_vegetation" and "low vegetation"."""
    words = re.sub(r"[\s_-]+", " ", str(name).strip().lower())
    return re.sub(r"^\d+ ", "", words)


def _read_only(array: np.ndarray, dtype: type | None = None) -> np.ndarray:
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _take(array: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if array is None else array[rows]


def _scatter(values: np.ndarray, rows: np.ndarray, count: int, dtype: type) -> np.ndarray:
    """An array of `count` rows, with the values in `rows` and zeros elsewhere."""
    scattered: np.ndarray = np.zeros((count, *np.shape(values)[1:]), dtype)
    scattered[rows] = values
    return scattered


@dataclass(frozen=True, eq=False)
class MapTags:
    """What a map says lies at some positions. Their height means nothing."""

    positions: np.ndarray  # (n, 3), in the scene's coordinates
    kinds: np.ndarray  # (n,) indices into TAG_NAMES

    fingerprint_keys: ClassVar = {"places": "positions", "kinds": "kinds"}


@dataclass(frozen=True, eq=False)
class GpsFixes:
    """Where GPS put each camera."""

    positions: np.ndarray  # (cameras, 3), in the scene's coordinates; NaN where there was no fix
    deviation: float  # metres

    fingerprint_keys: ClassVar = {"places": "positions", "deviation": "deviation"}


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
    gps: GpsFixes | None = None
    tags: MapTags | None = None
    # A scene has one unit for all three axes, but the heights in its file may have had another.
    height_factor: float = field(default=1.0, compare=False)  # by which the file's z was multiplied
    compound_crs: str | None = field(default=None, compare=False)  # the file's CRS, with that of its heights
    footprints: Footprints | None = None

    fingerprint_keys: ClassVar = {
        "points": "points",
        "colours": "colours",
        "normals": "normals",
        "fields": "fields",
        "cameras": "cameras",
        "faces": "faces",
        "up": "up",
        "metres_per_unit": "metres_per_unit",
        "crs": "crs",
        "gps": "gps",
        "tags": "tags",
        "footprints": "footprints",
    }

    def __post_init__(self) -> None:
        self._freeze_triples("points", np.float64)
        self._freeze_triples("colours", np.uint8)
        self._freeze_triples("normals", np.float32)
        fields = {name: _read_only(values) for name, values in self.fields.items()}
        object.__setattr__(self, "fields", fields)
        if not 0 < self.metres_per_unit < np.inf:
            raise UserError(f"metres_per_unit must be a positive number, not {self.metres_per_unit}")

    def _freeze_triples(self, name: str, dtype: type) -> None:
        array = getattr(self, name)
        if array is None:
            return
        shape = (len(self.points), 3)
        if np.shape(array) != shape:
            raise UserError(f"{name} must have shape {shape}, not {np.shape(array)}")
        object.__setattr__(self, name, _read_only(array, dtype))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def photographed(self) -> tuple[Camera, ...]:
        """The cameras that have a photo."""
        return tuple(camera for camera in self.cameras if camera.photo)

    @property
    def contents(self) -> set[str]:
        """The names that a method's `needs` are checked against."""
        is_present = {
            "points": len(self) > 0,
            "colours": self.colours is not None,
            "normals": self.normals is not None,
            "cameras": len(self.cameras) > 0,
            "photos": len(self.photographed) > 0,
        }
        present = {name for name in is_present if is_present[name]}
        return present | set(self.fields)

    @property
    def file_factors(self) -> np.ndarray:
        """For each axis, what turns the scene's coordinates into those of its file."""
        return np.array([1, 1, 1 / self.height_factor])

    @property
    def file_crs(self) -> str | None:
        return self.compound_crs or self.crs

    def select(self, rows: np.ndarray) -> Scene:
        return replace(
            self,
            points=self.points[rows],
            colours=_take(self.colours, rows),
            normals=_take(self.normals, rows),
            fields={name: values[rows] for name, values in self.fields.items()},
            faces=None,
        )

    @staticmethod
    def joined(chunks: Sequence[Scene]) -> Scene:
        """One scene from chunks that differ only in their points."""
        first = chunks[0]
        arrays: dict[str, Any] = {}
        for name in ("points", "colours", "normals"):
            if getattr(first, name) is not None:
                arrays[name] = np.concatenate([getattr(chunk, name) for chunk in chunks])
        fields = {}
        for name in first.fields:
            fields[name] = np.concatenate([chunk.fields[name] for chunk in chunks])
        return replace(first, **arrays, fields=fields, faces=None)


@dataclass(frozen=True, eq=False)
class Boxes:
    """Windows, doors and balconies, in scene units. A prediction also has one for each wall and roof."""

    labels: np.ndarray  # (m,)
    facades: np.ndarray  # (m,)
    centres: np.ndarray  # (m, 3)
    axes: np.ndarray  # (m, 3, 3): rows point along the facade, up and outwards
    sizes: np.ndarray  # (m, 3), along those axes

    fingerprint_keys: ClassVar = {
        "labels": "labels",
        "facades": "facades",
        "centres": "centres",
        "axes": "axes",
        "sizes": "sizes",
    }

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, rows: np.ndarray) -> Boxes:
        return Boxes(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True, eq=False)
class SourceFile:
    """The file that a scene was read from, for matching the labels that other software gave it."""

    name: str
    size: int
    rows: np.ndarray | None = None  # of the file, if the scene is only a part
    label_of: Mapping[Any, int] | None = None  # every code of the file, merged and ignored ones too
    is_owned: np.ndarray | None = None  # if the scene is a tile of a large side: the mask of what is not its margin

    def select(self, rows: np.ndarray) -> SourceFile:
        rows_in_file = rows if self.rows is None else self.rows[rows]
        return replace(self, rows=rows_in_file, is_owned=_take(self.is_owned, rows))


@dataclass(frozen=True, eq=False)
class TrueSurface:
    """The true shape of a city, in metres with z up, and how it was looked at."""

    mesh: Mesh  # with no faces, its vertices are returns that were held back
    bounds: np.ndarray  # the least and the greatest x and y that are scored
    cameras: tuple[Camera, ...] = ()  # with their true poses
    scan_angle: float = 0.0  # degrees from the vertical that the LiDAR reached

    fingerprint_keys: ClassVar = {"mesh": "mesh", "bounds": "bounds", "cameras": "cameras", "scan_angle": "scan_angle"}


@dataclass(frozen=True, eq=False)
class Truth:
    """The ground truth of a scene. A method gets it in `fit`, never in `predict`."""

    classes: Classes
    labels: np.ndarray  # (n,) int16 indices into `classes`, or VOID
    facades: np.ndarray | None = None  # (n,) facade numbers; 0 is none
    boxes: Boxes | None = None
    images: Mapping[str, Photo] = field(default_factory=dict)  # label images, by camera name
    origin: SourceFile | None = field(default=None, compare=False)
    surface: TrueSurface | None = None
    buildings: TrueBuildings | None = None

    fingerprint_keys: ClassVar = {
        "classes": "classes",
        "labels": "labels",
        "facades": "facades",
        "boxes": "boxes",
        "images": "images",
        "surface": "surface",
        "buildings": "buildings",
    }

    def select(self, rows: np.ndarray) -> Truth:
        return replace(
            self,
            labels=self.labels[rows],
            facades=_take(self.facades, rows),
            boxes=None,
            origin=self.origin and self.origin.select(rows),
        )


class Example(NamedTuple):
    scene: Scene
    truth: Truth

    def select(self, rows: np.ndarray) -> Example:
        return Example(self.scene.select(rows), self.truth.select(rows))

    def seen_by(self, cameras: Iterable[Camera]) -> Example:
        """With only these cameras, and only their label images."""
        kept = tuple(cameras)
        gps = self.scene.gps
        if gps:
            rows = [self.scene.cameras.index(camera) for camera in kept]
            gps = replace(gps, positions=gps.positions[rows])
        names = [camera.name for camera in kept if camera.name in self.truth.images]
        images = {name: self.truth.images[name] for name in names}
        return Example(replace(self.scene, cameras=kept, gps=gps), replace(self.truth, images=images))

    def blank(self) -> Example:
        """With the classes and the kinds of data, but no points, photos or ground truth."""
        scene, truth = self.select(np.arange(0)).seen_by(())
        return Example(replace(scene, tags=None, footprints=None), replace(truth, surface=None, buildings=None))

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
    test: Sequence[Example]  # a tuple, unless it is too large for memory
    reconstruction_s: float | None = None  # what making the cloud from photos took
    trained_on: str | None = None  # the name of the training side, if `name` does not say what that is

    @property
    def classes(self) -> Classes:
        examples = self.train or self.test
        return examples[0].truth.classes

    def as_config(self) -> dict[str, str]:
        """What a record says of a dataset that was given as an object."""
        return {"name": self.name}


@dataclass(frozen=True, eq=False)
class Prediction:
    """A semantic segmentation of a scene's points."""

    probabilities: np.ndarray  # (n, classes); a row of zeros means no prediction

    @property
    def labels(self) -> np.ndarray:
        best = self.probabilities.argmax(axis=1)
        highest = self.probabilities[np.arange(len(best)), best]
        return np.where(highest > 0, best, VOID).astype(np.int16)

    def select(self, rows: np.ndarray) -> Self:
        return replace(self, probabilities=self.probabilities[rows])

    def scatter(self, rows: np.ndarray, count: int) -> Self:
        """The prediction for a scene of `count` points, of which these were `rows`. The others get no class."""
        return replace(self, probabilities=_scatter(self.probabilities, rows, count, np.float32))


@dataclass(frozen=True, eq=False)
class FacadePrediction(Prediction):
    """With the facade of each point and, once they are parsed, the facades' elements."""

    facades: np.ndarray  # (n,) facade numbers, from 1
    boxes: Boxes | None = None
    details: dict[str, float] = field(default_factory=dict)  # for the record, such as a solver's gap

    def select(self, rows: np.ndarray) -> Self:
        return replace(super().select(rows), facades=self.facades[rows])

    def scatter(self, rows: np.ndarray, count: int) -> Self:
        facades = _scatter(self.facades, rows, count, np.int32)
        return replace(super().scatter(rows, count), facades=facades)


@dataclass(frozen=True, eq=False)
class SurfacePrediction:
    """A reconstructed surface, in the scene's coordinates."""

    mesh: Mesh  # its labels are clusters
    cameras: tuple[Camera, ...] = ()  # the scene's, with refined poses


@dataclass(frozen=True, eq=False)
class BuildingsPrediction:
    """A building for each of the scene's footprints, in their order; or, if it has none, those that were found."""

    buildings: Sequence[Building]


class PointLabels(NamedTuple):
    """What a labelled file holds of a prediction."""

    labels: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of(cls, prediction: Prediction) -> PointLabels:
        labels = prediction.labels
        confidence = prediction.probabilities[np.arange(len(labels)), labels]
        return cls(labels, confidence.astype(np.float32))
