"""The full predictions that `predictions=true` keeps beside a record, in the forms that `score` reads."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from urbanbench.benchmark.records.record import PREDICTIONS
from urbanbench.benchmark.types import VOID, Classes, Example
from urbanbench.formats.exchange.naming import UNNAMED, codes_of, with_suffix


@dataclass
class PointPredictions:
    """An .npy file of class codes for each test file. -1 means no prediction."""

    examples: Sequence[Example]
    labels: Sequence[np.ndarray]
    classes: Classes | None = None  # None if the labels are plain numbers, such as those of facades

    def save(self, folder: Path) -> None:
        for index, (example, labels) in enumerate(zip(self.examples, self.labels, strict=True)):
            codes = labels if self.classes is None else _signed_codes(labels, self.classes)
            origin = example.truth.origin
            name = origin.name if origin else UNNAMED
            if origin is None and len(self.examples) > 1:
                name = f"{UNNAMED}-{index}"
            path = _path_inside(folder / PREDICTIONS, name, ".npy")
            if origin is None or origin.is_owned is None or origin.rows is None:
                np.save(path, codes)
            else:
                _save_tile(path, origin.size, origin.rows[origin.is_owned], codes[origin.is_owned])


@dataclass
class PhotoPredictions:
    """A grey PNG of class codes for each test photo."""

    files: dict[str, bytes] = field(default_factory=dict)  # by camera name

    def add(self, name: str, labels: np.ndarray, classes: Classes) -> None:
        codes = codes_of(labels, classes)
        image = Image.fromarray(codes if codes.dtype == np.uint8 else codes.astype(np.uint16))
        encoded = io.BytesIO()
        image.save(encoded, "PNG", compress_level=1)
        self.files[name] = encoded.getvalue()

    def save(self, folder: Path) -> None:
        for name, content in self.files.items():
            _path_inside(folder / PREDICTIONS, name, ".png").write_bytes(content)


def _signed_codes(labels: np.ndarray, classes: Classes) -> np.ndarray:
    codes = np.array([*classes.codes, VOID])
    smallest_type = np.min_scalar_type(-np.abs(codes).max() - 1)
    return codes.astype(smallest_type)[labels]


def _save_tile(path: Path, file_size: int, rows: np.ndarray, codes: np.ndarray) -> None:
    """Into the array of its whole file."""
    if path.exists():
        whole = np.lib.format.open_memmap(path, "r+")
    else:
        whole = np.lib.format.open_memmap(path, "w+", codes.dtype, (file_size,))
        whole[:] = VOID
    whole[rows] = codes
    whole.flush()


def _path_inside(folder: Path, name: str, suffix: str) -> Path:
    path = folder / with_suffix(name, suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
