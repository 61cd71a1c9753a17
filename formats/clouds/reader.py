"""Reads a cloud or mesh in any format, by its extension. Each format's libraries are imported only when needed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from urbanbench.benchmark.errors import reading
from urbanbench.benchmark.system.extras import require_package
from urbanbench.benchmark.system.machine import STREAMING_HINT, check_memory
from urbanbench.formats.clouds.columns import PointFile

LAS_SUFFIXES = (".las", ".laz")
TEXT_SUFFIXES = (".xyz", ".csv", ".tsv", ".txt", ".asc", ".pts", ".pset")
CLOUD_SUFFIXES = (".ply", *LAS_SUFFIXES, ".pcd", ".parquet", ".e57", *TEXT_SUFFIXES)
COMPRESSED_SUFFIXES = (".gz", ".parquet")

PIECE_POINTS = 1_000_000  # in each chunk of a file that is streamed
SMALL_FILE_BYTES = 5_000_000
MEMORY_BYTES_PER_POINT = 150  # while a file is read
# What a point usually takes in a file, for those that do not declare their number of points.
FILE_BYTES_PER_POINT = 40
COMPRESSED_BYTES_PER_POINT = 10


def is_cloud(path: Path) -> bool:
    """By its name. A text file may be gzipped, and have a longer suffix, as in `.xyz_label_conf`."""
    return path.suffix.lower() in CLOUD_SUFFIXES or _is_text(path)


def read_cloud(path: Path, columns: Sequence[str] | None = None) -> PointFile:
    """`columns` names the columns of a text file."""
    with reading(path):
        _check_readable(path)
        match path.suffix.lower():
            case ".ply":
                from urbanbench.formats.clouds.ply import read_ply

                return read_ply(path)
            case ".las" | ".laz":
                from urbanbench.formats.clouds.las.reader import read_las

                return read_las(path)
            case ".pcd":
                from urbanbench.formats.clouds.pcd import read_pcd

                return read_pcd(path)
            case ".parquet":
                return _read_parquet(path)
            case ".e57":
                require_package("pye57", f"{path}: reading E57")
                from urbanbench.formats.clouds.e57 import read_e57

                return read_e57(path)
            case _:
                from urbanbench.formats.clouds.text import read_text

                return read_text(path, columns)


def declared_points(path: Path) -> int | None:
    """Of a file that can be read and rewritten in chunks: LAS, LAZ, or a binary PLY of nothing but vertices."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in LAS_SUFFIXES and path.stat().st_size:
            from urbanbench.formats.clouds.las.reader import las_point_count

            return las_point_count(path)
        if suffix == ".ply" and path.stat().st_size:
            from urbanbench.formats.clouds.ply import streamable_vertex_count

            return streamable_vertex_count(path)
    return None


def estimated_points(path: Path) -> int:
    """From the file's header if it has one, and else from its size."""
    if not path.is_file():
        return 0
    declared = declared_points(path) or _declared_rows(path)
    if declared:
        return declared
    is_compressed = path.suffix.lower() in COMPRESSED_SUFFIXES
    bytes_per_point = COMPRESSED_BYTES_PER_POINT if is_compressed else FILE_BYTES_PER_POINT
    return path.stat().st_size // bytes_per_point


def is_streamed(path: Path) -> bool:
    """Whether it has `declared_points`, or is text, an ASCII PLY or a PCD of more than one chunk."""
    if declared_points(path) is not None:
        return True
    has_rows = _is_text(path) or _declared_rows(path) is not None
    return has_rows and estimated_points(path) > PIECE_POINTS


def read_chunks(
    path: Path, columns: Sequence[str] | None = None, decoded: Path | None = None, las_points: int | None = None
) -> Iterator[PointFile]:
    """Of a file that `is_streamed`. An empty file gives one empty chunk.

    For `decoded`, see `read_las_chunks`. `las_points` is another size for its chunks.
    """
    with reading(path):
        match path.suffix.lower():
            case ".ply":
                from urbanbench.formats.clouds.ply import read_ascii_chunks, read_ply

                count = declared_points(path)
                if count is None:
                    yield from read_ascii_chunks(path, PIECE_POINTS)
                    return
                for start in range(0, max(count, 1), PIECE_POINTS):
                    stop = min(start + PIECE_POINTS, count)
                    yield read_ply(path, range(start, stop))
            case ".las" | ".laz":
                from urbanbench.formats.clouds.las.reader import read_las_chunks

                yield from read_las_chunks(path, las_points or PIECE_POINTS, decoded)
            case ".pcd":
                from urbanbench.formats.clouds.pcd import read_pcd_chunks

                yield from read_pcd_chunks(path, PIECE_POINTS)
            case _:
                from urbanbench.formats.clouds.text import read_text_chunks

                yield from read_text_chunks(path, columns, PIECE_POINTS)


def check_fits_in_memory(path: Path) -> None:
    """Refuses a file that is too large to be read whole."""
    if path.stat().st_size > SMALL_FILE_BYTES:
        count = estimated_points(path)
        purpose = f"{path}: reading its {count:,} or so points at once"
        check_memory(count * MEMORY_BYTES_PER_POINT, purpose, STREAMING_HINT)


def _is_text(path: Path) -> bool:
    unzipped = Path(path.name.lower().removesuffix(".gz"))
    return unzipped.suffix.startswith(TEXT_SUFFIXES)


def _declared_rows(path: Path) -> int | None:
    """Of an ASCII PLY or a PCD that can be read in chunks, though not rewritten in them. Else None."""
    suffix = path.suffix.lower()
    with reading(path):
        if suffix == ".ply" and path.stat().st_size:
            from urbanbench.formats.clouds.ply import ascii_vertex_count

            return ascii_vertex_count(path)
        if suffix == ".pcd" and path.stat().st_size:
            from urbanbench.formats.clouds.pcd import streamable_point_count

            return streamable_point_count(path)
    return None


def _check_readable(path: Path) -> None:
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    if not is_cloud(path):
        raise ValueError(f"unknown format; the known ones are {' '.join(CLOUD_SUFFIXES)}, text also as .gz")
    check_fits_in_memory(path)


def _read_parquet(path: Path) -> PointFile:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as file:
        table = ParquetFile(file).read()
    columns = {}
    for name in table.column_names:
        if name.startswith("__index_level"):  # the index of a pandas frame
            continue
        values = table[name].to_numpy()
        if values.dtype.kind == "M":  # dates and times
            values = values.astype("int64")
        elif values.dtype.hasobject:
            texts = table[name].cast("string").fill_null("")
            values = texts.to_numpy().astype(str)
        columns[name] = values
    return PointFile(columns)
