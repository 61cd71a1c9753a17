"""LAS and LAZ, through laspy."""

import copy
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import laspy
import lazrs
import numba
import numpy as np
from pyproj.exceptions import CRSError

from urbanbench.benchmark.errors import note
from urbanbench.datasets.formats.columns import COLOURS, COORDINATES, PointFile, rows_of

MOST_OLD_CODE, MOST_CODE = 31, 255
NEWER_FORMAT = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
SCAN_ANGLE_STEP = 0.006  # degrees, from point format 6 on


@contextmanager
def opened(path: Path) -> Iterator[laspy.LasReader]:
    with laspy.open(path) as reader:
        if reader.header.point_count > (room := _capacity(path, reader.header)):
            raise ValueError(
                f"truncated: the header declares {reader.header.point_count:,} points, "
                f"but the file holds at most {room:,}"
            )
        yield reader


def read_las(path: Path) -> PointFile:
    (whole,) = las_pieces(path, sys.maxsize)
    return whole


def las_pieces(path: Path, size: int) -> Iterator[PointFile]:
    with opened(path) as reader:
        try:
            crs = reader.header.parse_crs()
        except CRSError:
            note(f"warning: {path}: its CRS record cannot be understood")
            crs = None
        for _ in range(0, max(reader.header.point_count, 1), size):
            las = laspy.LasData(reader.header, reader.read_points(size))
            columns = {name: las[name] for name in COORDINATES}
            for name in list(las.point_format.dimension_names)[3:]:
                values = las[name]
                if len(values.shape) == 1:
                    columns[name] = values
                else:
                    columns |= {f"{name}_{index}": values[:, index] for index in range(values.shape[1])}
            decode = partial(rows_of, _scaled, float, las.X, las.Y, las.Z, las.points.scales, las.points.offsets)
            yield PointFile(columns, crs=crs, original=las, decode_points=decode)


# No `kernel`: its fused multiply and add would round otherwise than laspy does, and change datasets' fingerprints.
@numba.njit(cache=True, nogil=True)
def _scaled(
    start: int,
    stop: int,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    result: np.ndarray,
) -> None:
    for i in range(start, stop):
        result[i, 0] = x[i] * scales[0] + offsets[0]
        result[i, 1] = y[i] * scales[1] + offsets[1]
        result[i, 2] = z[i] * scales[2] + offsets[2]


def _capacity(path: Path, header: laspy.LasHeader) -> int:
    if not header.are_points_compressed or not header.point_count:
        end = header.start_of_first_evlr if header.number_of_evlrs else path.stat().st_size
        return max(end - header.offset_to_point_data, 0) // header.point_format.size
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        try:
            chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data))
        except lazrs.LazrsError:
            raise ValueError("truncated or damaged: the table of compressed chunks is missing") from None
    return sum(points for points, _ in chunks)


def as_las(file: PointFile) -> laspy.LasData:
    """A copy of the file's own records, or else new ones that hold all its columns."""
    if isinstance(file.original, laspy.LasData):
        las = laspy.LasData(copy.deepcopy(file.original.header), file.original.points.copy())
        for records in (las.header.vlrs, las.header.evlrs or []):  # an index of byte offsets would be stale
            records[:] = [record for record in records if record.user_id != "copc"]
        return las
    points, colours = file.points(), file.colours()
    if not np.isfinite(points).all():
        raise ValueError("LAS cannot hold rows without coordinates: write PLY instead")
    header = laspy.LasHeader(version="1.4", point_format=6 if colours is None else 7)
    header.offsets = np.round((points.min(axis=0) + points.max(axis=0)) / 2)
    header.scales = 10 ** np.ceil(np.log10((np.ptp(points, axis=0) / 2 + 1) / (2**31 - 1)))
    if file.crs:
        header.add_crs(file.crs)
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    las.xyz = points
    if np.abs(las.xyz - points).max() > 1e-9:
        note(
            f"note: LAS stores whole steps, so coordinates are rounded to {header.scales.max():g}; "
            "PLY keeps them exactly"
        )
    stored, extra = set(COORDINATES), {}
    if colours is not None:
        wide = file.triple(COLOURS)
        is_wide = wide is not None and wide.dtype.kind in "iu" and 0 <= wide.min() < 255 < wide.max() < 2**16
        las.red, las.green, las.blue = (wide if is_wide and wide is not None else colours * np.uint16(257)).T
        stored |= set(COLOURS)
    for own_name, (name, values) in zip(file.columns, file.named.items(), strict=True):
        if name in stored:
            continue
        if name in las.point_format.dimension_names and _fits(values, las.point_format.dimension_by_name(name)):
            las[name] = values.astype(np.asarray(las[name]).dtype)
        else:
            extra[f"original_{name}" if own_name in las.point_format.dimension_names else own_name] = values
    add_fields(las, extra)
    return las


def _fits(values: np.ndarray, dimension: Any) -> bool:
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return values.dtype.kind == "f"
    return bool(((values == np.round(values)) & (values >= dimension.min) & (values <= dimension.max)).all())


def add_fields(las: laspy.LasData, fields: Mapping[str, np.ndarray]) -> None:
    if long := [name for name in fields if len(name.encode()) > 32]:
        raise ValueError(f"LAS allows a field's name 32 bytes, too few for '{long[0]}': write PLY instead")
    if fields:
        # laspy's own way copies field by field. New fields come last, so the old rows can be copied as bytes.
        before = las.points.array
        las.header.add_extra_dims([laspy.ExtraBytesParams(name, values.dtype) for name, values in fields.items()])
        record = laspy.ScaleAwarePointRecord.zeros(len(before), header=las.header)
        np.ndarray(len(before), f"V{before.itemsize}", record.array, 0, record.array.strides)[:] = before.view(
            f"V{before.itemsize}"
        )
        las.points = record
    for name, values in fields.items():
        las[name] = values


def with_wide_codes(las: laspy.LasData, crs: Any) -> laspy.LasData:
    """From one of the old point formats, into one whose classification is a whole byte."""
    newer = laspy.convert(las, point_format_id=NEWER_FORMAT[las.point_format.id], file_version="1.4")
    newer.scan_angle = np.rint(las.scan_angle_rank / SCAN_ANGLE_STEP).astype(np.int16)
    add_fields(newer, {"scan_angle_rank": np.asarray(las.scan_angle_rank)})
    if crs:
        newer.header.add_crs(crs)  # these formats must state it as WKT
    return newer
