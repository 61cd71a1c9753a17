"""Reads the layers of GIS files through GDAL, in a scene's coordinates."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.errors import unknown_name
from urbanbench.benchmark.types import Scene

POLYGON_SUFFIXES = (".gpkg", ".sqlite", ".shp", ".geojson", ".fgb")
HEADER_BYTES = 2048
MAX_SHAPES = 3_000_000


class Layer(NamedTuple):
    shapes: np.ndarray  # as they are drawn, but for curves, which become chords. None stands for no shape.
    columns: dict[str, np.ndarray]  # whole numbers with gaps are objects
    feature_ids: np.ndarray
    crs: str | None  # that it was drawn in


def check_format(path: Path, suffixes: Sequence[str]) -> None:
    """GDAL goes by a file's content, and some kinds of XML would have it fetch from other hosts."""
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise ValueError(f"unknown format; the known ones are {' '.join(suffixes)}")
    is_virtual = b"<OGR" in header or b"<GDAL" in header
    is_osm_xml = b"<osm" in header
    if is_virtual or is_osm_xml != (suffix == ".osm"):
        raise ValueError(f"its content is not that of a {path.suffix} file")


def read_layer(path: Path, name: str, scene: Scene) -> Layer:
    import pyogrio
    import pyproj
    import shapely

    metadata, feature_ids, well_known_binary, columns = pyogrio.raw.read(
        path.resolve(), name, force_2d=True, return_fids=True, datetime_as_string=True
    )
    if well_known_binary is None:
        raise ValueError("it holds no shapes")
    shapes = shapely.from_wkb(well_known_binary, on_invalid="fix")
    layer_crs = metadata["crs"]
    if layer_crs and scene.crs:
        scene_crs = pyproj.CRS(scene.crs).to_2d()
        transformer = pyproj.Transformer.from_crs(layer_crs, scene_crs, always_xy=True)
        shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
    elif layer_crs and pyproj.CRS(layer_crs).is_geographic:
        raise ValueError("it is in degrees, and the cloud names no CRS to project them to: set crs=EPSG:...")
    restored = map(_as_declared, columns, metadata["dtypes"], strict=True)
    return Layer(shapes, dict(zip(metadata["fields"], restored, strict=True)), feature_ids, layer_crs)


def _as_declared(column: np.ndarray, dtype: str) -> np.ndarray:
    """pyogrio turns whole numbers and booleans with gaps into floats."""
    if column.dtype.kind != "f" or dtype.startswith("float"):
        return column
    has_gap = np.isnan(column)
    return np.where(has_gap, np.array(None), np.where(has_gap, 0, column).astype(dtype).astype(object))


def read_polygon_layer(path: Path, scene: Scene, name: str | None = None, hint: str = "") -> Layer:
    """By default the file's only layer of shapes. `hint` says how to name another."""
    import pyogrio
    import shapely

    check_format(path, POLYGON_SUFFIXES)
    names = [str(each) for each, geometry_type in pyogrio.list_layers(path.resolve()) if geometry_type is not None]
    if name is None and len(names) != 1:
        raise ValueError(f"it has {len(names)} layers of shapes, not one: {', '.join(names)}{hint}")
    if name is not None and name not in names:
        raise ValueError(unknown_name("layer", name, names))
    name = name or names[0]
    count = pyogrio.read_info(path.resolve(), name)["features"]
    if count > MAX_SHAPES:
        raise ValueError(f"it has {count:,} shapes, and the limit is {MAX_SHAPES:,}: cut it to the survey's area")
    layer = read_layer(path, name, scene)
    if 2 not in shapely.get_dimensions(layer.shapes):
        raise ValueError("it holds no polygons")
    return layer
