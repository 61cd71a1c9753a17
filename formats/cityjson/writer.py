"""Writes city objects as CityJSON 2.0 or CityJSONSeq, with their semantic surfaces and textures."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from urbanbench.benchmark.geometry.solids import STEP_M
from urbanbench.benchmark.geometry.transforms import axes_with_up
from urbanbench.benchmark.system.files import GENERATOR_MARK, atomically
from urbanbench.benchmark.system.hashing import digest
from urbanbench.benchmark.types import Scene

UV_DECIMALS = 5
TEXTURE_THEME = "ortho"
EPSG_ADDRESS = "https://www.opengis.net/def/crs/EPSG/0/"

JsonObject = dict[str, Any]


class SemanticSurface(NamedTuple):
    type: str  # such as WallSurface, RoofSurface, GroundSurface, Window or Door
    parent: int | None = None  # the index of the surface that it is an opening in
    attributes: Mapping[str, Any] | None = None


class PolygonTexture(NamedTuple):
    image: int  # an index into the file's textures
    uv: Sequence[np.ndarray]  # (corners, 2) for each ring, from 0 to 1 from the image's bottom left corner


class CityPolygon(NamedTuple):
    """Its first ring is the outline, anticlockwise from outside. Any others are holes, and run clockwise."""

    rings: Sequence[np.ndarray]  # (corners, 3) each, in the scene's coordinates
    surface: int | None = None  # an index into its geometry's semantic surfaces
    texture: PolygonTexture | None = None


class CityGeometry(NamedTuple):
    type: Literal["MultiSurface", "Solid"]  # the polygons of a solid are its outer shell
    lod: str  # the level of detail, such as "2.2"
    polygons: Sequence[CityPolygon]
    surfaces: Sequence[SemanticSurface] = ()


@dataclass
class CityObject:
    id: str
    type: str  # such as Building
    attributes: dict[str, Any]
    geometries: list[CityGeometry]
    children: list[CityObject] = field(default_factory=list)


def write_cityjson(
    path: Path,
    objects: Iterable[CityObject],
    scene: Scene,
    title: str,
    near: np.ndarray,
    textures: Sequence[bytes] = (),
) -> None:
    """The file is in the scene's CRS, or else in metres with z up. Vertices count from about the point `near`.

    `textures` are JPEG images. They go to the folder NAME_textures beside the file.
    """
    encoder = _CityEncoder(scene, near)
    for city_object in objects:
        encoder.add(city_object)
    document = encoder.document(title)
    if textures:
        images = [_write_texture(path, texture) for texture in textures]
        document["appearance"] = {
            "textures": [{"type": "JPG", "image": image} for image in images],
            "vertices-texture": encoder.uv,
        }
    with atomically(path) as partial:
        partial.write_bytes(_line(document))


def write_cityjson_sequence(
    path: Path, objects: Iterable[CityObject], scene: Scene, title: str, near: np.ndarray
) -> None:
    """As `write_cityjson`, as a CityJSONSeq: a line for each object, which is all that is in memory at a time."""
    encoder = _CityEncoder(scene, near)
    with atomically(path) as partial, partial.open("wb") as file:
        file.write(_line(encoder.document(title)))
        for city_object in objects:
            encoder.add(city_object)
            file.write(_line({"type": "CityJSONFeature", "id": city_object.id} | encoder.take_contents()))


def _line(document: JsonObject) -> bytes:
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode() + b"\n"


class _CityEncoder:
    """Turns objects into JSON, and collects the vertices and texture coordinates that they refer to by index."""

    def __init__(self, scene: Scene, near: np.ndarray) -> None:
        # Vertices are whole millimetres in any unit, so that a solid which is valid on those is not rounded again.
        rotation = np.eye(3) if scene.crs else axes_with_up(np.array(scene.up))
        self.to_steps = rotation * scene.metres_per_unit / STEP_M
        self.origin_steps = np.round(self.to_steps @ near * STEP_M) * round(1 / STEP_M)
        self.step = STEP_M * (scene.file_factors / scene.metres_per_unit if scene.crs else np.ones(3))
        self.address, self.wkt = _reference_system(scene.file_crs)
        self.objects: dict[str, JsonObject] = {}
        self.vertex_index: dict[tuple[int, ...], int] = {}
        self.uv: list[list[float]] = []

    def document(self, title: str) -> JsonObject:
        metadata = {"title": f"{title}, {GENERATOR_MARK}"}
        if self.address:
            metadata["referenceSystem"] = self.address
        transform = {"scale": self.step.tolist(), "translate": (self.origin_steps * self.step).round(9).tolist()}
        return {
            "type": "CityJSON",
            "version": "2.0",
            "metadata": metadata,
            "transform": transform,
        } | self.take_contents()

    def take_contents(self) -> JsonObject:
        """What has been added since the last call."""
        contents = {"CityObjects": self.objects, "vertices": list(self.vertex_index)}
        self.objects = {}
        self.vertex_index = {}
        return contents

    def add(self, city_object: CityObject, parent: CityObject | None = None) -> None:
        """Add an object and its descendants."""
        entry: JsonObject = {"type": city_object.type}
        if parent:
            entry["parents"] = [parent.id]
        entry["attributes"] = dict(city_object.attributes)
        if self.wkt and not parent:
            entry["attributes"]["crs"] = self.wkt
        entry["geometry"] = [self._geometry(geometry) for geometry in city_object.geometries]
        if city_object.children:
            entry["children"] = [child.id for child in city_object.children]
        self.objects[city_object.id] = entry
        for child in city_object.children:
            self.add(child, city_object)

    def _geometry(self, geometry: CityGeometry) -> JsonObject:
        def nest(by_polygon: Sequence[object]) -> Sequence[object]:
            """A solid is a list of shells, so it has one more level."""
            return [by_polygon] if geometry.type == "Solid" else by_polygon

        polygons = geometry.polygons
        boundaries = [self._boundary(polygon) for polygon in polygons]
        entry: JsonObject = {"type": geometry.type, "lod": geometry.lod, "boundaries": nest(boundaries)}
        if any(polygon.texture for polygon in polygons):
            textures = [self._texture(polygon) for polygon in polygons]
            entry["texture"] = {TEXTURE_THEME: {"values": nest(textures)}}
        if geometry.surfaces:
            values = [polygon.surface for polygon in polygons]
            entry["semantics"] = {"surfaces": _semantic_surfaces(geometry.surfaces), "values": nest(values)}
        return entry

    def _boundary(self, polygon: CityPolygon) -> list[list[int]]:
        """The vertex indices of each ring. Corners that round to the same position share a vertex."""
        rings = []
        for ring in polygon.rings:
            vertices = np.rint(ring @ self.to_steps.T - self.origin_steps).astype(int)
            indices = []
            for vertex in vertices.tolist():
                next_index = len(self.vertex_index)
                indices.append(self.vertex_index.setdefault(tuple(vertex), next_index))
            rings.append(indices)
        return rings

    def _texture(self, polygon: CityPolygon) -> list[list[int | None]]:
        """For each ring, the index of its image and then those of its texture coordinates."""
        if polygon.texture is None:
            return [[None] for _ in polygon.rings]
        rings: list[list[int | None]] = []
        for uv in polygon.texture.uv:
            start = len(self.uv)
            self.uv.extend(uv.round(UV_DECIMALS).tolist())
            rings.append([polygon.texture.image, *range(start, len(self.uv))])
        return rings


def _semantic_surfaces(surfaces: Sequence[SemanticSurface]) -> list[JsonObject]:
    """CityJSON links a parent and its children both ways."""
    entries: list[JsonObject] = [{"type": surface.type, **(surface.attributes or {})} for surface in surfaces]
    for index, surface in enumerate(surfaces):
        if surface.parent is not None:
            entries[index]["parent"] = surface.parent
            entries[surface.parent].setdefault("children", []).append(index)
    return entries


def _write_texture(city_file: Path, jpeg: bytes) -> str:
    """Returns its path from the CityJSON file's folder."""
    stem = city_file.name.partition(".")[0]
    # Named by content, so that no image that an existing file refers to is ever replaced by another.
    name = f"{stem}_textures/{digest(jpeg)}.jpg"
    with atomically(city_file.parent / name) as partial:
        partial.write_bytes(jpeg)
    return name


def _reference_system(text: str | None) -> tuple[str | None, str | None]:
    """The CRS's address, and its well-known text (WKT) if that says more.

    CityJSON names a CRS by one code, so a compound one that has none is named by its horizontal part.
    """
    if not text:
        return None, None
    from pyproj import CRS

    crs = CRS(text)
    code = crs.to_epsg()
    if code:
        return f"{EPSG_ADDRESS}{code}", None
    horizontal_code = crs.to_2d().to_epsg()
    address = f"{EPSG_ADDRESS}{horizontal_code}" if horizontal_code else None
    return address, crs.to_wkt()
