"""Writes buildings as CityJSON, CityJSONSeq or glTF, and reads the solids of anyone's CityJSON."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from urbanbench.benchmark.geometry.building_model import Building
from urbanbench.benchmark.geometry.solids import Solid
from urbanbench.benchmark.system.files import atomically
from urbanbench.benchmark.types import Scene
from urbanbench.formats.cityjson.reader import CITYJSON_SUFFIXES, SEQUENCE_SUFFIXES, read_polygons
from urbanbench.formats.cityjson.writer import (
    CityGeometry,
    CityObject,
    CityPolygon,
    SemanticSurface,
    write_cityjson,
    write_cityjson_sequence,
)
from urbanbench.formats.clouds.columns import name_for_original
from urbanbench.formats.gltf import GltfFrame

MODEL_SUFFIXES = (*CITYJSON_SUFFIXES, *SEQUENCE_SUFFIXES, ".glb")
MAX_LEVEL_SLOPE_DEG = 0.5  # such a face has no azimuth
FLOOR_SURFACE, WALL_SURFACE = range(2)  # each roof face has its own after these
ROOF_COLOUR = (190, 85, 65, 255)
WALL_COLOUR = (225, 220, 205, 255)


def write_model(path: Path, buildings: Sequence[Building], scene: Scene) -> None:
    """In the format of the path's suffix. Each building must have a solid."""
    suffix = path.suffix.lower()
    if suffix == ".glb":
        _write_gltf(path, buildings, scene)
        return
    taken = {building.id for building in buildings}
    objects = (_city_object(building, scene.metres_per_unit, taken) for building in buildings)
    write = write_cityjson_sequence if suffix in SEQUENCE_SUFFIXES else write_cityjson
    write(path, objects, scene, "Buildings", buildings[0].solids[0].vertices[0])


def attributes_of(building: Building, metres_per_unit: float) -> dict[str, Any]:
    """Its footprint's, and then its own in metres. One of the footprint's with the same name is renamed."""
    heights = np.concatenate([solid.vertices[:, 2] for solid in building.solids])
    own = {
        "lod": building.lod,
        "measuredHeight": round(float(np.ptp(heights)) * metres_per_unit, 3),
        "volume": round(sum(solid.volume for solid in building.solids) * metres_per_unit**3, 2),
        "pointCount": building.point_count,
        "rmse": None if building.rmse is None else round(building.rmse, 3),
        "note": "; ".join(building.notes),
    }
    return with_renamed_clashes(building.attributes or {}, own)


def with_renamed_clashes(given: Mapping[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Both, side by side. GIS formats ignore the case of names."""
    clashing = {name.lower() for name in own}
    renamed = {
        name_for_original(name, list(given)) if name.lower() in clashing else name: value
        for name, value in given.items()
    }
    return renamed | own


def _city_object(building: Building, metres_per_unit: float, taken_ids: set[str]) -> CityObject:
    """Several solids are its parts: CityJSON allows a building no MultiSolid."""
    geometries = [_geometry(solid, building.lod, metres_per_unit) for solid in building.solids]
    city_object = CityObject(building.id, "Building", attributes_of(building, metres_per_unit), [])
    if len(geometries) == 1:
        city_object.geometries = geometries
        return city_object
    for number, geometry in enumerate(geometries, 1):
        part_id = f"{building.id}-part{number}"
        while part_id in taken_ids:
            part_id += "_"
        city_object.children.append(CityObject(part_id, "BuildingPart", {}, [geometry]))
    return city_object


def _geometry(solid: Solid, lod: str, metres_per_unit: float) -> CityGeometry:
    east, north, up = solid.normals.T
    slopes = np.degrees(np.arccos(up.clip(-1, 1))).round(1).tolist()
    azimuths = (np.degrees(np.arctan2(east, north)).round(1) % 360).round(1).tolist()
    areas = (solid.areas * metres_per_unit**2).round(2).tolist()
    surface_of = np.where(solid.is_floor, FLOOR_SURFACE, WALL_SURFACE).tolist()
    surfaces = [SemanticSurface("GroundSurface"), SemanticSurface("WallSurface")]
    for face in np.flatnonzero(solid.is_roof).tolist():
        azimuth = azimuths[face] if slopes[face] > MAX_LEVEL_SLOPE_DEG else None
        surface_of[face] = len(surfaces)
        surfaces.append(
            SemanticSurface("RoofSurface", None, {"area": areas[face], "slope": slopes[face], "azimuth": azimuth})
        )
    return CityGeometry("Solid", lod, list(map(CityPolygon, solid.faces(), surface_of, strict=True)), surfaces)


def _write_gltf(path: Path, buildings: Sequence[Building], scene: Scene) -> None:
    """A mesh for each building, by its id."""
    import trimesh

    frame = GltfFrame.near(np.median([building.solids[0].vertices[0] for building in buildings], axis=0), scene)
    meshes = {}
    for building in buildings:
        solid = Solid.joined(building.solids)
        by_face = solid.triangles(np.ones(len(solid.areas), bool))
        corners = frame.points(np.concatenate(by_face).reshape(-1, 3))
        is_roof = np.repeat(solid.is_roof, [3 * len(triangles) for triangles in by_face])
        colours = np.where(is_roof[:, None], ROOF_COLOUR, WALL_COLOUR).astype(np.uint8)
        faces = np.arange(len(corners)).reshape(-1, 3)
        mesh = trimesh.Trimesh(corners, faces, process=False)
        material = trimesh.visual.material.PBRMaterial(metallicFactor=0.0)  # glTF's default is a metal
        mesh.visual = trimesh.visual.TextureVisuals(material=material)
        mesh.visual.vertex_attributes["color"] = colours
        meshes[building.id] = mesh
    with atomically(path) as partial:
        partial.write_bytes(frame.glb(meshes))


def read_buildings(path: Path) -> list[Building]:
    """The outer shells of the buildings and their parts, at their highest level of detail."""
    shells: dict[str, dict[Any, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for polygon in read_polygons(path):
        is_outer = not any(polygon.shell[-1:])
        is_flat_outline = 0 <= polygon.lod < 1 and not polygon.shell
        if polygon.object_type in ("Building", "BuildingPart") and is_outer and not is_flat_outline:
            rings = [list(map(tuple, ring.tolist())) for ring in polygon.rings]
            shells[polygon.parent_id or polygon.object_id][polygon.object_id, polygon.shell].append(rings)
    return [Building(name, [Solid.of(faces) for faces in own.values()]) for name, own in shells.items()]
