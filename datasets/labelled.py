"""Writes a cloud again with predicted labels, and with all else as it was."""

import itertools
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from urbanbench.benchmark.errors import note
from urbanbench.benchmark.storage.files import MARK, atomically
from urbanbench.benchmark.types import Classes, Labels
from urbanbench.datasets.formats.columns import COLOURS, COORDINATES, NORMALS, PointFile, plain_name
from urbanbench.datasets.formats.ply import Ply, write_ply

OUTPUT_SUFFIXES = (".las", ".laz", ".ply")


def write_labelled(
    clouds: Iterable[PointFile], labels: Callable[[], Iterable[Labels]], output: Path, classes: Classes
) -> None:
    """From the pieces of a file, and what gives the labels of each. A change of format takes the file as one piece."""
    codes = np.array([*classes.codes, -1 if 0 in classes.codes else 0], np.int32)
    pieces = (
        (_without_text(cloud), {"label": codes[found.labels], "confidence": found.confidence})
        for cloud, found in zip(clouds, labels(), strict=True)
    )
    with atomically(output) as partial, partial.open("w+b") as file:
        if output.suffix.lower() == ".ply":
            for cloud, added in pieces:
                _write_ply(cloud, file, added)
        else:
            negative = codes.min() < 0 and any(codes[found.labels].min() < 0 for found in labels())
            is_whole = len(list(itertools.islice(labels(), 2))) == 1
            _write_las(pieces, file, output.suffix.lower() == ".laz", max(classes.codes), bool(negative), is_whole)


def _free_name(name: str, taken: Collection[str]) -> str:
    candidates = (f"original_{name}" + f"_{number}" * (number > 1) for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def _without_text(cloud: PointFile) -> PointFile:
    """Neither format holds text, so each text becomes its place among its column's values."""
    if cloud.original is not None:
        return cloud
    columns = dict(cloud.columns)
    for name, values in columns.items():
        if values.dtype.kind == "U":
            texts, numbers = np.unique(values, return_inverse=True)
            columns[name] = numbers.astype(np.int32) + 1
            shown = ", ".join(f"{number}={text}" for number, text in enumerate(texts[:20], 1))
            note(
                f"note: the output cannot hold text, so '{name}' is numbered in sorted order: "
                f"{shown}{'...' * (len(texts) > 20)}"
            )
        elif values.dtype.kind == "b":
            columns[name] = values.astype(np.uint8)
    return replace(cloud, columns=columns)


def _write_ply(cloud: PointFile, file: BinaryIO, added: dict[str, np.ndarray]) -> None:
    renamed: dict[str, str] = {}
    for name in cloud.columns:
        if plain_name(name) in added:
            renamed[name] = _free_name(plain_name(name), [*cloud.columns, *renamed.values()])
    if isinstance(cloud.original, Ply):
        cloud.original.copy_with(file, renamed, added, MARK)
        return
    columns = {}
    for own_name, (name, values) in zip(cloud.columns, cloud.named.items(), strict=True):
        values = _narrowed(np.asarray(values, float if name in COORDINATES else None), name in COLOURS)
        columns[name if name in (*COORDINATES, *COLOURS, *NORMALS) else renamed.get(own_name, own_name)] = values
    write_ply(file, columns | added, cloud.faces, (MARK, *([f"crs {cloud.crs.to_string()}"] if cloud.crs else [])))


def _narrowed(values: np.ndarray, is_colour: bool) -> np.ndarray:
    """Few programs read 64-bit integers."""
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        for kind in (np.uint8 if is_colour else np.int32, np.int32, np.float64):
            if ((narrow := values.astype(kind)).astype(values.dtype) == values).all():
                return narrow
    return values


def _write_las(
    pieces: Iterable[tuple[PointFile, dict[str, np.ndarray]]],
    file: BinaryIO,
    compressed: bool,
    highest: int,
    negative: bool,
    is_whole: bool,
) -> None:
    import laspy

    from urbanbench.datasets.formats import las as formats

    fits, writer = highest <= formats.MOST_CODE and not negative, None
    if not fits:
        note(
            f"note: LAS classification holds only codes 0 to {formats.MOST_CODE}, so they go to the extra field 'label'"
        )
    for cloud, added in pieces:
        las = formats.as_las(cloud)
        if fits:
            if highest > formats.MOST_OLD_CODE and las.point_format.id in formats.NEWER_FORMAT:
                las = formats.with_wide_codes(las, cloud.crs)
                if not writer:
                    note(f"note: codes above {formats.MOST_OLD_CODE} need LAS 1.4: point format {las.point_format.id}")
            # One piece cannot tell whether the others had labels.
            if (before := np.array(las.classification)).any() or not is_whole:
                added[_free_name("classification", list(las.point_format.dimension_names))] = before
            las.classification = added.pop("label").astype(np.uint8)
        if clashing := [name for name in added if name in las.point_format.dimension_names]:
            added |= {
                _free_name(name, list(las.point_format.dimension_names)): np.array(las[name]) for name in clashing
            }
            las.remove_extra_dims(clashing)
        formats.add_fields(las, added)
        las.header.generating_software = MARK
        writer = writer or laspy.LasWriter(file, las.header, compressed, closefd=False)
        writer.write_points(las.points)
    assert writer
    if las.header.version.minor >= 4 and las.evlrs:
        writer.write_evlrs(las.evlrs)
    writer.close()
