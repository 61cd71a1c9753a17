"""Reads the labels that other software gave a dataset's test side, so that they can be scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from urbanbench.benchmark.errors import UserError, reading
from urbanbench.benchmark.geometry.building_model import Building
from urbanbench.benchmark.geometry.points import finite_rows
from urbanbench.benchmark.photos import Photo, photos_in
from urbanbench.benchmark.scenes.label_images import check_size, read_labels
from urbanbench.benchmark.scenes.palette import labels_from_colours
from urbanbench.benchmark.system.file_names import FileName, FilePairing, visible_files
from urbanbench.benchmark.types import VOID, Example, Scene, Truth
from urbanbench.datasets.classes import encode_codes, latest_label_field
from urbanbench.formats.buildings.models import read_buildings
from urbanbench.formats.cityjson.reader import CITYJSON_SUFFIXES, SEQUENCE_SUFFIXES
from urbanbench.formats.class_tables import Code
from urbanbench.formats.clouds.columns import PointFile
from urbanbench.formats.clouds.reader import is_cloud, read_cloud
from urbanbench.formats.code_lists import CODE_LIST_SUFFIXES, read_code_list
from urbanbench.formats.exchange.naming import VOID_CODES, numbered_names, source_names
from urbanbench.formats.exchange.photo_writer import mask_names_of
from urbanbench.formats.exchange.positions import MAX_SHIFT_M, matching_rows

Rows = np.ndarray | slice

ALL_ROWS = slice(None)
MAX_NAMES_SHOWN = 5


@dataclass
class ExternalPredictions:
    """`ExternalLabels` from a file or a folder: label images, labelled clouds, lists of class codes, or CityJSON."""

    path: Path

    def of_photos(self, examples: Sequence[Example]) -> list[Iterator[np.ndarray | None]]:
        self._check_exists()
        exported_names = iter(mask_names_of(examples))
        names = []
        for scene, truth in examples:
            for camera in scene.photographed:
                exported_name = next(exported_names)
                if camera.name in truth.images:
                    names.append((exported_name, camera.name))
        paths = iter(self._match(names, photos_in(self.path)))
        return [_read_image_labels(example, list(islice(paths, len(example.labelled_cameras)))) for example in examples]

    def of_points(self, examples: Sequence[Example]) -> list[np.ndarray]:
        self._check_exists()
        files = self._point_files()
        sources = source_names(examples)
        # For a test side of one file, a lone file may have any name.
        top_level = [path for name, path in files.items() if "/" not in name]
        lone_file = None
        if len(top_level) == 1 and len(set(sources)) == 1:
            lone_file = top_level[0]
        names = list(zip(numbered_names(sources, ".laz"), sources, strict=True))
        read = lru_cache(maxsize=1)(_read_answer)  # the tiles of a large file share it
        labels = []
        for example, path in zip(examples, self._match(names, files, lone_file), strict=True):
            with reading(path):
                labels.append(_point_labels(example, *read(path)))
        return labels

    def of_buildings(self) -> list[Building]:
        """From a CityJSON file, or from all those in a folder."""
        self._check_exists()
        paths = [self.path]
        if self.path.is_dir():
            suffixes = CITYJSON_SUFFIXES + SEQUENCE_SUFFIXES
            paths = [path for path in visible_files(self.path).values() if path.suffix.lower() in suffixes]
        buildings = []
        for path in paths:
            with reading(path):
                buildings += read_buildings(path)
        if not buildings:
            raise UserError(f"{self.path}: it holds no buildings in CityJSON")
        return buildings

    def _check_exists(self) -> None:
        if not self.path.exists():
            raise UserError(f"{self.path}: no such file or folder")

    def _point_files(self) -> dict[str, Path]:
        """The clouds and the lists of codes, by relative path."""
        candidates = {self.path.name: self.path}
        if self.path.is_dir():
            candidates = visible_files(self.path)
        files = {}
        for name, path in candidates.items():
            if is_cloud(path) or path.suffix.lower() in CODE_LIST_SUFFIXES:
                files[name] = path
        return files

    def _match(self, names: list[tuple[str, str]], files: dict[str, Path], default: Path | None = None) -> list[Path]:
        """For each pair of a name that `export` gives and the dataset's own, the file with either relative path.

        One word such as `_pred` may follow it.
        """
        own_names = dict.fromkeys(own for _, own in names)
        numbered = {exported for exported, own in names if FileName.of(exported).stem != FileName.of(own).stem}
        by_number = FilePairing(numbered, files, self.path, extra_word=True)
        by_own_name = FilePairing(own_names, files, self.path, extra_word=True)
        paths = []
        missing = []
        for exported, own in names:
            path = by_number.get(exported) or by_own_name.get(own) or default
            if path:
                paths.append(path)
            else:
                missing.append(exported if exported in numbered else own)
        if missing:
            shown = ", ".join(missing[:MAX_NAMES_SHOWN])
            if len(missing) > MAX_NAMES_SHOWN:
                shown += "..."
            raise UserError(f"{self.path}: no prediction for {len(missing)} of {len(names)}: {shown}")
        return paths


def _read_image_labels(example: Example, paths: list[Path]) -> Iterator[np.ndarray | None]:
    """For each photo; None for one with no ground truth. `paths` are the predictions for the others."""
    scene, truth = example
    remaining = iter(paths)
    for camera in scene.photographed:
        if camera.name in truth.images:
            prediction = Photo(next(remaining))
            check_size(prediction, truth.images[camera.name].size)
            yield read_labels(prediction, truth.classes)
        else:
            yield None


def _read_answer(path: Path) -> tuple[np.ndarray, PointFile | None]:
    """The code or colour of each row, and the cloud unless the file is a list of codes."""
    values = read_code_list(path)
    if values is not None:
        return values, None
    cloud = read_cloud(path)
    return _codes_or_colours(cloud), cloud


def _point_labels(example: Example, values: np.ndarray, cloud: PointFile | None) -> np.ndarray:
    """The answer covers the test side's points or all of their file's. A cloud may have them in any order."""
    scene, truth = example
    answered, rows = _listed_rows(example, len(values))
    if cloud is None and rows is None:
        raise ValueError(_wrong_count(example, len(values)))
    if cloud is not None and (rows is None or not _has_same_points(cloud, rows, scene, answered)):
        answered = _rows_with_position(scene)
        rows = matching_rows(scene.select(answered), cloud)

    values = values[rows]
    labels = np.full(len(scene), VOID, np.int16)
    if values.ndim == 2:
        labels[answered] = labels_from_colours(values, truth.classes)
    else:
        labels[answered] = _labels_from_codes(values, truth)
    return labels


def _codes_or_colours(cloud: PointFile) -> np.ndarray:
    colours = cloud.colours()
    if name := latest_label_field(cloud):
        return np.asarray(cloud.named[name])
    if colours is None:
        raise ValueError("it has neither a label field nor label colours")
    return colours


def _rows_with_position(scene: Scene) -> np.ndarray:
    """`export` writes only those."""
    rows = finite_rows(scene.points)
    return np.arange(len(scene)) if rows is None else rows


def _listed_rows(example: Example, count: int) -> tuple[Rows, Rows | None]:
    """The points that `count` labels in order are for, and which of the labels are theirs: None if nothing fits."""
    scene, truth = example
    if count == len(scene):
        return ALL_ROWS, ALL_ROWS
    if truth.origin and count == truth.origin.size:
        return ALL_ROWS, truth.origin.rows
    with_position = _rows_with_position(scene)
    return with_position, ALL_ROWS if count == len(with_position) else None


def _wrong_count(example: Example, count: int) -> str:
    scene, truth = example
    problem = f"{count:,} labels, but the test side has {len(scene):,} points"
    if truth.origin is None or truth.origin.size == len(scene):
        return problem
    return f"{problem} and its file {truth.origin.size:,}"


def _has_same_points(cloud: PointFile, rows: Rows, scene: Scene, answered: Rows) -> bool:
    """By x and y only, since the scene's heights may have been converted to another unit."""
    shifts = np.abs(cloud.points()[rows, :2] - scene.points[answered, :2])
    return not (shifts * scene.metres_per_unit > MAX_SHIFT_M).any()


def _labels_from_codes(values: np.ndarray, truth: Truth) -> np.ndarray:
    """Codes are merged and ignored as those of the ground truth were."""
    label_of: dict[Code | None, int] = dict.fromkeys([None, *VOID_CODES], VOID)
    if truth.origin and truth.origin.label_of:
        label_of.update(truth.origin.label_of)
    for label, class_code in enumerate(truth.classes.codes):
        label_of[class_code] = label

    codes = encode_codes(values, "the prediction")
    labels = []
    for code in codes.distinct:
        if code not in label_of:
            raise ValueError(f"{code} is not a class code; those are {truth.classes.codes}")
        labels.append(label_of[code])
    return np.array(labels, np.int16)[codes.indices]
