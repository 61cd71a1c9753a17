"""The files of a work folder: each tile's points, and then its labels."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib import format as npy
from tqdm import tqdm

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.system.files import atomically, writing
from urbanbench.benchmark.types import VOID, PointLabels, Scene

MAX_POINTS = 10_000_000_000
DISK_BYTES = 70  # that a point takes in the work folder
DECODED_BYTES = 130  # ample for the record of a LAZ point, with its extra fields
POINTS_SUFFIX = ".tile"
LABELS_SUFFIX = ".labels"
IN_MARGIN = -1  # in place of the row of a point that the tile does not own
FIELD_PREFIX = "field "  # before the name of a scene's field
LABEL_RECORD = np.dtype([("row", "i4"), ("label", "i2"), ("confidence", "f4")])


class LabelRange(NamedTuple):
    """Consecutive records in a tile's file of labels."""

    tile: int
    start: int
    length: int


class ChunkLocation(NamedTuple):
    """Where the labels of one chunk of an input will be."""

    size: int
    ranges: list[LabelRange]


def tile_path(folder: Path, tile: int, suffix: str) -> Path:
    return folder / f"{tile:06}{suffix}"


def append_points(path: Path, scene: Scene, rows: np.ndarray) -> None:
    """`rows` are the points' rows in their chunk, or IN_MARGIN."""
    arrays = {"rows": rows.astype(np.int32), "points": scene.points}
    if scene.colours is not None:
        arrays["colours"] = scene.colours
    if scene.normals is not None:
        arrays["normals"] = scene.normals
    for name, values in scene.fields.items():
        arrays[FIELD_PREFIX + name] = values
    with writing(path), path.open("ab") as file:
        for array in map(np.ascontiguousarray, [list(arrays), *arrays.values()]):
            # Not `np.save`, which loses the end of an array unnoticed if the disk is full.
            npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
            file.write(array.data)


def read_points(path: Path, blank: Scene) -> tuple[Scene, np.ndarray]:
    """All that was appended, with the units and cameras of `blank`; and the rows."""
    chunks = []
    rows = []
    file_size = path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < file_size:
            names = np.load(file).tolist()
            arrays = {name: np.load(file) for name in names}
            rows.append(arrays.pop("rows"))
            fields = {}
            for name in names:
                if name.startswith(FIELD_PREFIX):
                    fields[name.removeprefix(FIELD_PREFIX)] = arrays.pop(name)
            chunks.append(replace(blank, **arrays, fields=fields))
    return Scene.joined(chunks), np.concatenate(rows)


def write_labels(path: Path, records: np.ndarray) -> None:
    with atomically(path) as partial:
        partial.write_bytes(records.tobytes())


def read_labels_by_chunk(folder: Path, chunks: Sequence[ChunkLocation]) -> Iterator[PointLabels]:
    """In the input's own order."""
    for chunk in chunks:
        labels = np.full(chunk.size, VOID, np.int16)
        confidence = np.zeros(chunk.size, np.float32)
        for tile, start, length in chunk.ranges:
            path = tile_path(folder, tile, LABELS_SUFFIX)
            records = np.fromfile(path, LABEL_RECORD, length, offset=start * LABEL_RECORD.itemsize)
            labels[records["row"]] = records["label"]
            confidence[records["row"]] = records["confidence"]
        yield PointLabels(labels, confidence)


def has_room_to_decode(points: int, folder: Path) -> bool:
    """For an uncompressed copy of the points, beside their tiles."""
    return points * (DISK_BYTES + DECODED_BYTES) <= shutil.disk_usage(folder).free


def check_disk(points: int, folder: Path, named: Path) -> None:
    """Whether `folder` has room for the tiles. The error names a folder that the user knows."""
    if points > MAX_POINTS:
        raise UserError(f"the input has {points:,} points; the limit is {MAX_POINTS:,} at a time")
    needed = points * DISK_BYTES
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"{named}: {points:,} points need {tqdm.format_sizeof(needed, 'B')} of disk there "
            f"for their tiles, and {tqdm.format_sizeof(free, 'B')} are free"
        )
