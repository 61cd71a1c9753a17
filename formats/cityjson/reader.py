"""Reads the polygons of a CityJSON model, versions 1.0 to 2.0, or of a CityJSONSeq."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# How many levels of lists hold the polygons of each type of geometry. The other types are points and lines.
NESTING = {"MultiSurface": 1, "CompositeSurface": 1, "Solid": 2, "MultiSolid": 3, "CompositeSolid": 3}
DOCUMENT_START = re.compile(r"[^\s\x1e]")  # a JSON text sequence may put a record separator before each
NO_LOD = -1
NO_TRANSFORM = {"scale": 1, "translate": 0}

CITYJSON_SUFFIXES = (".json", ".cityjson")
SEQUENCE_SUFFIXES = (".jsonl", ".cityjsonl", ".ndjson")

JsonObject = dict[str, Any]


class SemanticPolygon(NamedTuple):
    rings: list[np.ndarray]  # the outline and then the holes, each (n, 3) and not closed
    object_id: str
    object_type: str  # such as Building, BuildingPart or Road
    parent_id: str | None  # of the object's first parent
    surface_type: str | None  # such as RoofSurface or WallSurface, where the model has semantic surfaces
    shell: tuple[int, ...]  # the indices of its solid and its shell, as far as its geometry has those
    lod: float


def read_polygons(path: Path, skipped_types: tuple[str, ...] = ()) -> Iterator[SemanticPolygon]:
    """Those of each object at its highest level of detail (LoD), in the file's coordinates.

    An object is skipped if its type starts with one of `skipped_types`.
    """
    header = None
    for document in _parse_documents(path.read_text("utf-8-sig")):
        kind = document.get("type") if isinstance(document, dict) else None
        if kind == "CityJSON":
            header = document
        elif kind != "CityJSONFeature":
            raise ValueError("not a CityJSON file")
        if header is None:
            raise ValueError("its features lack the first line of a CityJSONSeq, which holds their transform")

        vertices = _decode_vertices(document, header)
        for object_id, city_object in document.get("CityObjects", {}).items():
            try:
                if not str(city_object["type"]).startswith(skipped_types):
                    yield from _object_polygons(object_id, city_object, vertices, header)
            except (KeyError, IndexError, TypeError, ValueError) as error:
                raise ValueError(
                    f"the object '{object_id}' does not follow the CityJSON schema ({error!r:.80})"
                ) from None


def _parse_documents(text: str) -> Iterator[Any]:
    """A CityJSON file is one document. A sequence is a header, and then one for each feature."""
    decoder = json.JSONDecoder()
    end = 0
    while start := DOCUMENT_START.search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        yield document


def _decode_vertices(document: JsonObject, header: JsonObject) -> np.ndarray:
    try:
        transform = header.get("transform", NO_TRANSFORM)
        scale = np.array(transform["scale"], float)
        translation = np.array(transform["translate"], float)
        stored = np.array(document["vertices"], float).reshape(-1, 3)
        return np.asarray_chkfinite(stored * scale + translation)
    except KeyError, TypeError, ValueError:
        raise ValueError("its vertices and transform must be triples of finite numbers") from None


def _object_polygons(
    object_id: str, city_object: JsonObject, vertices: np.ndarray, header: JsonObject
) -> Iterator[SemanticPolygon]:
    object_type = city_object["type"]
    if not isinstance(object_type, str):
        raise TypeError("its type is not text")
    parents = city_object.get("parents")
    parent_id = parents[0] if parents else None
    finest = _finest_geometry(city_object, vertices, header)
    if finest is None:
        return
    geometry, vertices = finest

    semantics = geometry.get("semantics")
    for indices, index_rings in _walk_boundaries(geometry["boundaries"], NESTING[geometry["type"]]):
        if len(index_rings[0]) < 3:
            continue
        if not all(index_rings):
            raise ValueError("a hole has no vertices")
        rings = [vertices[ring] for ring in index_rings]
        surface_type = _surface_type(semantics, indices) if semantics else None
        yield SemanticPolygon(rings, object_id, object_type, parent_id, surface_type, indices[:-1], _lod_of(geometry))


def _finest_geometry(
    city_object: JsonObject, vertices: np.ndarray, header: JsonObject
) -> tuple[JsonObject, np.ndarray] | None:
    """Of the geometries with polygons, the one with the highest LoD; and the vertices that it indexes."""
    candidates = []
    for geometry in city_object.get("geometry", []):
        own_vertices = vertices
        if geometry["type"] == "GeometryInstance":
            geometry, own_vertices = _instantiate_template(geometry, vertices, header)
        if geometry["type"] in NESTING:
            candidates.append((geometry, own_vertices))
    return max(candidates, key=lambda candidate: _lod_of(candidate[0]), default=None)


def _lod_of(geometry: JsonObject) -> float:
    return float(geometry.get("lod", NO_LOD))


def _instantiate_template(
    instance: JsonObject, vertices: np.ndarray, header: JsonObject
) -> tuple[JsonObject, np.ndarray]:
    """The template's geometry, and its vertices moved to where the instance stands."""
    templates = header["geometry-templates"]
    geometry = templates["templates"][instance["template"]]
    matrix = np.reshape(instance["transformationMatrix"], (4, 4))
    linear = matrix[:3, :3]
    translation = matrix[:3, 3]
    transformed = np.array(templates["vertices-templates"]) @ linear.T + translation
    reference_point = vertices[instance["boundaries"][0]]
    return geometry, transformed + reference_point


def _walk_boundaries(
    boundaries: list[Any], nesting: int, outer_indices: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[int, ...], list[list[int]]]]:
    """Each polygon's index at every level of the lists, and its rings of vertex indices."""
    for index, item in enumerate(boundaries):
        indices = (*outer_indices, index)
        if nesting == 1:
            yield indices, item
        else:
            yield from _walk_boundaries(item, nesting - 1, indices)


def _surface_type(semantics: JsonObject, indices: tuple[int, ...]) -> str | None:
    """`values` is nested as the boundaries are, with null at any level for none. Broken semantics spoil no geometry."""
    try:
        value = semantics["values"]
        for index in indices:
            value = value[index]
        return str(semantics["surfaces"][value]["type"])
    except KeyError, IndexError, TypeError:
        return None
