"""Reads footprints with their ids and attributes."""

import math
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from urbanbench.benchmark.errors import reading, unknown_name
from urbanbench.benchmark.geometry.building_model import Footprints
from urbanbench.benchmark.types import Scene
from urbanbench.formats.layers import Layer, read_polygon_layer

ID_FIELDS = ("id", "identificatie", "gml_id", "uuid", "building_id", "osm_id", "objectid", "fid")


class FootprintFile(NamedTuple):
    footprints: Footprints
    columns: dict[str, np.ndarray]
    crs: str | None  # that it was drawn in

    def attributes(self, row: int) -> dict[str, Any]:
        return {name: _plain(column[row]) for name, column in self.columns.items()}


def read_footprints(path: Path, scene: Scene, layer: str | None = None, id_field: str | None = None) -> FootprintFile:
    with reading(path):
        read = read_polygon_layer(path, scene, layer, hint=". Name one with footprint_layer=")
        return FootprintFile(Footprints(_distinct(_ids(read, id_field)), read.shapes), read.columns, read.crs)


def _ids(layer: Layer, field: str | None) -> list[str]:
    """A feature with no value in the field goes by its number."""
    field_named = {name.lower(): name for name in layer.columns}
    if field is not None and field.lower() not in field_named:
        raise ValueError(unknown_name("footprint_id", field, layer.columns))
    field = field or next((name for name in ID_FIELDS if name in field_named), None)
    values = layer.feature_ids if field is None else layer.columns[field_named[field.lower()]]
    plain = zip(map(_plain, values), layer.feature_ids, strict=True)
    return [str(number if value in (None, "") else value) for value, number in plain]


def _distinct(ids: list[str]) -> np.ndarray:
    """A repeated id gets "-2", "-3" and so on."""
    taken = set(ids)
    uses: Counter[str] = Counter()
    distinct = []
    for name in ids:
        uses[name] += 1
        numbered = name
        while uses[name] > 1 and numbered in taken:
            numbered = f"{name}-{uses[name]}"
            uses[name] += numbered in taken
        taken.add(numbered)
        distinct.append(numbered)
    return np.array(distinct, object)


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bytes):
        return value.hex()
    return value if value is None or isinstance(value, str | int | float) else str(value)
