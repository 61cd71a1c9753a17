"""Writes the buildings' outlines as a GIS layer, and the report on all of them as CSV."""

import csv
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from urbanbench.benchmark.geometry.building_model import Building
from urbanbench.benchmark.system.files import atomically
from urbanbench.benchmark.types import Scene
from urbanbench.formats.buildings.models import attributes_of, with_renamed_clashes

DRIVER_OF_SUFFIX = {".gpkg": "GPKG", ".geojson": "GeoJSON"}
RESERVED_FIELDS = ("fid", "geom")  # GeoPackage's own columns
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
NOT_BUILT = "not built"


def write_outlines(path: Path, buildings: Sequence[Building], scene: Scene) -> None:
    """In the coordinates of the buildings' CityJSON. Each must have a solid."""
    import pyogrio.raw

    # For all or for none, so that every row has the same columns.
    repeats_ids = all(str((building.attributes or {}).get("id")) == building.id for building in buildings)
    rows = []
    for building in buildings:
        attributes = attributes_of(building, scene.metres_per_unit)
        if repeats_ids:
            del attributes["id"]
        rows.append(with_renamed_clashes(attributes, {"id": building.id} | dict.fromkeys(RESERVED_FIELDS)))
    names = [name for name in rows[0] if name not in RESERVED_FIELDS]
    columns = [_column([row[name] for row in rows]) for name in names]
    scale = 1 if scene.crs else scene.metres_per_unit
    shapes = shapely.transform([building.outline() for building in buildings], lambda xy: xy * scale)
    with atomically(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.raw.write(
            str(partial),
            shapely.to_wkb(shapes),
            [values for values, _ in columns],
            names,
            field_mask=[gaps for _, gaps in columns],
            layer="buildings",
            driver=DRIVER_OF_SUFFIX[path.suffix.lower()],
            geometry_type="MultiPolygon",
            crs=scene.crs,
        )


def _column(values: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The values, and the mask of the gaps."""
    gaps = np.array([value is None for value in values])
    present = [value for value in values if value is not None]
    if present and all(isinstance(value, int | float) for value in present):
        return np.array([present[0] if value is None else value for value in values]), gaps
    return np.array([value if isinstance(value, str) else json.dumps(value) for value in values], object), gaps


def result_of(building: Building) -> str:
    return f"LoD{building.lod}" if building.solids else NOT_BUILT


def write_building_report(path: Path, buildings: Sequence[Building]) -> None:
    """A line for each, built or not."""
    with atomically(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "result", "points", "rmse_m", "note"])
        for building in buildings:
            name = f"'{building.id}" if building.id.startswith(FORMULA_STARTS) else building.id
            rmse = "" if building.rmse is None else f"{building.rmse:.3f}"
            writer.writerow([name, result_of(building), building.point_count, rmse, "; ".join(building.notes)])
