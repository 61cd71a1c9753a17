"""Reads LAS and LAZ through laspy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import laspy
import lazrs
import numba
import numpy as np
from laspy.point.dims import DimensionInfo
from laspy.vlrs.known import WktCoordinateSystemVlr
from pyproj.exceptions import CRSError

from urbanbench.benchmark.errors import note
from urbanbench.benchmark.system.files import writing
from urbanbench.formats.clouds.columns import COLOURS, COORDINATES, PointFile, plain_name
from urbanbench.formats.clouds.interleave import fill_rows
from urbanbench.formats.clouds.las.crs import read_crs, wkt_of
from urbanbench.formats.clouds.las.fields import MAX_NAME_BYTES, ExtraField, parse_extra_fields, stored_values
from urbanbench.formats.clouds.las.records import EXTRA_BYTES_RECORD, SPECIFICATION_USER, LasLayout

MAX_PROBLEM_CHARACTERS = 200  # PROJ's errors quote the whole WKT

PLAIN_POINT_FORMAT = 6
COLOURED_POINT_FORMAT = 7
MAX_STORED_COORDINATE = 2**31 - 1
MAX_ROUNDING_STEP = 0.001  # to which the coordinates of another format may be rounded
NEGLIGIBLE_ROUNDING = 1e-9
MAX_RETURNS = 15
BYTE_TO_16_BITS = np.uint16(257)  # so that 255 becomes 65535


class LasPoints(NamedTuple):
    """Some points as LAS stores them."""

    header: laspy.LasHeader
    points: laspy.ScaleAwarePointRecord
    fields: list[ExtraField]
    layout: LasLayout | None  # of the file that they were read from


def las_point_count(path: Path) -> int:
    with _open_reader(LasLayout.read(path)) as reader:
        return reader.header.point_count


def read_las(path: Path) -> PointFile:
    (whole,) = read_las_chunks(path, sys.maxsize)
    return whole


def read_las_chunks(path: Path, chunk_points: int, decoded: Path | None = None) -> Iterator[PointFile]:
    """The first whole pass leaves its point records in the file `decoded`, and later passes read them from there."""
    layout = LasLayout.read(path)
    crs = None
    vertical_crs = None
    crs_problem = None
    try:
        crs, vertical_crs = read_crs(layout)
    except (ValueError, CRSError) as error:
        crs_problem = str(error)[:MAX_PROBLEM_CHARACTERS]

    with _open_reader(layout) as reader:
        header = reader.header
        descriptors = layout.record_data(SPECIFICATION_USER, EXTRA_BYTES_RECORD)
        fields = parse_extra_fields(descriptors, header.point_format.num_extra_bytes)
        for points in _point_records(reader, chunk_points, decoded):
            yield PointFile(
                _columns(points, fields),
                crs=crs,
                original=LasPoints(header, points, fields, layout),
                decode_points=partial(_coordinates, points),
                vertical_crs=vertical_crs,
                crs_problem=crs_problem,
            )


def _point_records(
    reader: laspy.LasReader, chunk_points: int, decoded: Path | None
) -> Iterator[laspy.ScaleAwarePointRecord]:
    header = reader.header
    starts = range(0, max(header.point_count, 1), chunk_points)
    if decoded is None or not header.are_points_compressed:
        yield from (reader.read_points(chunk_points) for _ in starts)
    elif decoded.exists() and decoded.stat().st_size == header.point_count * header.point_format.size:
        for start in starts:
            offset = start * header.point_format.size
            array = np.fromfile(decoded, header.point_format.dtype(), chunk_points, offset=offset)
            yield laspy.ScaleAwarePointRecord(array, header.point_format, header.scales, header.offsets)
    else:
        with writing(decoded), decoded.open("wb") as file:
            for _ in starts:
                points = reader.read_points(chunk_points)
                file.write(points.array.data)
                yield points


@contextmanager
def _open_reader(layout: LasLayout) -> Iterator[laspy.LasReader]:
    with layout.open_points() as file, laspy.LasReader(file, read_evlrs=False) as reader:
        declared = reader.header.point_count
        capacity = _point_capacity(layout, reader.header)
        if declared > capacity:
            raise ValueError(
                f"truncated: the header declares {declared:,} points, but the file holds at most {capacity:,}"
            )
        yield reader


def _point_capacity(layout: LasLayout, header: laspy.LasHeader) -> int:
    """How many points the file can hold, by its size or by its table of compressed chunks."""
    if not header.are_points_compressed or not header.point_count:
        record_starts = [record.start for record in layout.extended_records]
        points_end = min(record_starts, default=layout.path.stat().st_size)
        point_bytes = max(points_end - header.offset_to_point_data, 0)
        return point_bytes // header.point_format.size
    laszip_record = header.vlrs.get("LasZipVlr")[0]
    with layout.path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        try:
            chunks = lazrs.read_chunk_table(file, lazrs.LazVlr(laszip_record.record_data))
        except lazrs.LazrsError:
            raise ValueError("truncated or damaged: the table of compressed chunks is missing") from None
    return sum(point_count for point_count, _ in chunks)


def _columns(points: laspy.ScaleAwarePointRecord, fields: list[ExtraField]) -> dict[str, Any]:
    names = list(points.point_format.standard_dimension_names)
    names[:3] = COORDINATES  # the scaled x, y and z, in place of the integers X, Y and Z
    columns = {name: points[name] for name in names}
    for field, stored in zip(fields, stored_values(points.array, fields), strict=True):
        elements = field.decode(stored).T
        for index, values in enumerate(elements):
            name = field.name if len(elements) == 1 else f"{field.name}_{index}"
            while name in columns:
                name += "_"
            columns[name] = values
    return columns


def _coordinates(points: laspy.ScaleAwarePointRecord) -> np.ndarray:
    return fill_rows(_scale_integers, float, points.X, points.Y, points.Z, points.scales, points.offsets)


# No `kernel`: its fused multiply and add would round otherwise than laspy does, and change datasets' fingerprints.
@numba.njit(cache=True, nogil=True)
def _scale_integers(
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


def check_las_holds(cloud: PointFile) -> None:
    """Refuses a cloud of another format that LAS could not store faithfully."""
    points = cloud.points()
    if not np.isfinite(points).all():
        raise ValueError("LAS cannot hold rows without coordinates: write PLY instead")
    step = _finest_scales(points).max() if len(points) else 0
    if step > MAX_ROUNDING_STEP:
        is_exact = step <= 1 and (np.round(points) == points).all()
        if not is_exact:
            extent = np.ptp(points, axis=0).max()
            raise ValueError(
                f"its points lie up to {extent:.3g} apart, so LAS would round their coordinates "
                f"to {step:g}: write PLY instead, or remove the stray points"
            )
    for name in cloud.columns:
        if len(name.encode()) > MAX_NAME_BYTES:
            raise ValueError(
                f"LAS allows a field's name {MAX_NAME_BYTES} bytes, too few for '{name}': write PLY instead"
            )


def as_las(cloud: PointFile) -> laspy.LasData:
    """LAS 1.4 with all the columns of a cloud of another format."""
    check_las_holds(cloud)
    points = cloud.points()
    colours = _16_bit_colours(cloud)
    has_colours = colours is not None

    point_format = COLOURED_POINT_FORMAT if has_colours else PLAIN_POINT_FORMAT
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    header.offsets = np.round(middle)
    header.scales = _finest_scales(points)
    header.global_encoding.wkt = True
    if cloud.crs:
        wkt = wkt_of(cloud.whole_crs())
        header.vlrs.append(WktCoordinateSystemVlr(wkt))

    standard, extra = _split_columns(cloud, header.point_format, has_colours)
    _number_returns_from_one(cloud, standard, extra)
    extra_dimensions = [laspy.ExtraBytesParams(name, extra[name].dtype) for name in extra]
    header.add_extra_dims(extra_dimensions)

    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(points), header=header))
    las.xyz = points
    if np.abs(las.xyz - points).max() > NEGLIGIBLE_ROUNDING:
        step = header.scales.max()
        note(f"note: LAS stores whole steps, so coordinates are rounded to {step:g}; PLY keeps them exactly")
    if colours is not None:
        las.red, las.green, las.blue = colours.T
    for name, values in standard.items():
        field_type = np.asarray(las[name]).dtype
        las[name] = values.astype(field_type)
    for name, values in extra.items():
        las[name] = values
    return las


def _finest_scales(points: np.ndarray) -> np.ndarray:
    """For each axis, the least power of ten in which 32 bits span the points."""
    max_distance_from_offset = np.ptp(points, axis=0) / 2 + 1
    exponents = np.ceil(np.log10(max_distance_from_offset / MAX_STORED_COORDINATE))
    return 10**exponents


def _16_bit_colours(cloud: PointFile) -> np.ndarray | None:
    """The cloud's own values if they have 16 bits, so that none are lost."""
    colours = cloud.colours()
    if colours is None:
        return None
    stored = cloud.triple(COLOURS)
    assert stored is not None
    if stored.dtype.kind in "iu" and stored.min() >= 0 and 255 < stored.max() < 2**16:
        return stored
    return colours * BYTE_TO_16_BITS


def _split_columns(
    cloud: PointFile, point_format: laspy.PointFormat, has_colours: bool
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Those that go to the format's standard fields, and those that need extra ones."""
    stored_apart = COORDINATES + COLOURS if has_colours else COORDINATES
    dimension_names = set(point_format.dimension_names)
    reserved_names = dimension_names | set(point_format.dtype().names)
    standard = {}
    extra = {}
    for own_name, name in zip(cloud.columns, cloud.named, strict=True):
        if name in stored_apart:
            continue
        values = cloud.named[name]
        if name in dimension_names and _fits(values, point_format.dimension_by_name(name)):
            standard[name] = values
            continue
        extra_name = f"original_{name}" if own_name in reserved_names else own_name
        dtype = np.float32 if values.dtype == np.float16 else values.dtype.newbyteorder("=")
        extra[extra_name] = values.astype(dtype, copy=False)
    return standard, extra


def _fits(values: np.ndarray, dimension: DimensionInfo) -> bool:
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return values.dtype.kind == "f"
    is_whole = values == np.round(values)
    is_in_range = (values >= dimension.min) & (values <= dimension.max)
    return bool(is_whole.all() and is_in_range.all())


def _number_returns_from_one(cloud: PointFile, standard: dict[str, np.ndarray], extra: dict[str, np.ndarray]) -> None:
    """In place. Returns count from 1 in LAS, and from 0 in a column that has E57's name."""
    zeros = np.zeros(len(cloud), np.uint8)
    numbers = standard.get("return_number", zeros)
    counts = standard.get("number_of_returns", zeros)
    if numbers.any() and not numbers.all():
        extra.setdefault("original_return_number", numbers)
    own_names = [plain_name(name).replace("_", "") for name in cloud.columns]
    counts_from_zero = "returnindex" in own_names
    numbers = np.clip(numbers + counts_from_zero, 1, MAX_RETURNS)
    standard["return_number"] = numbers
    standard["number_of_returns"] = np.where(counts > 0, counts, numbers)
