"""A CityJSON model as a mesh with our five classes."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from urbanbench.benchmark.geometry.meshes import Mesh
from urbanbench.benchmark.geometry.polygons import triangulate_polygons
from urbanbench.datasets.synthetic.city.painting import BUILDING, GROUND, ROAD, ROOF, VEGETATION
from urbanbench.datasets.synthetic.city.polygons import mesh_of
from urbanbench.formats.cityjson.reader import read_polygons

# Any other type of object counts as a building.
LABEL_OF_TYPE = {
    "Road": ROAD,
    "Railway": ROAD,
    "TransportSquare": ROAD,
    "Bridge": ROAD,
    "BridgePart": ROAD,
    "TINRelief": GROUND,
    "LandUse": GROUND,
    "WaterBody": GROUND,
    "Waterway": GROUND,
    "PlantCover": VEGETATION,
    "SolitaryVegetationObject": VEGETATION,
}
HIDDEN_TYPES = ("BuildingRoom", "BuildingStorey", "BuildingUnit", "BuildingFurniture", "Tunnel", "CityObjectGroup")
MIN_ROOF_NORMAL_Z = 0.17  # a slope of 80 degrees


def read_cityjson(path: Path) -> tuple[Mesh, np.ndarray]:
    """The mesh, and the number of each face's building or other object. A building's parts count as that building."""
    parts_by_object = defaultdict(list)
    for polygon in read_polygons(path, HIDDEN_TYPES):
        label = LABEL_OF_TYPE.get(polygon.object_type, BUILDING)
        owner = polygon.parent_id or polygon.object_id
        parts_by_object[owner].append((label, _triangulate(polygon.rings)))
    if not parts_by_object:
        raise ValueError("it holds no surfaces")

    mesh, object_of_face = mesh_of(list(parts_by_object.values()))
    assert mesh.labels is not None
    # Slope tells roofs from walls in every model, with semantic surfaces or without.
    is_sloped = np.abs(mesh.normals[:, 2]) > MIN_ROOF_NORMAL_Z
    mesh.labels[(mesh.labels == BUILDING) & is_sloped] = ROOF
    return mesh, object_of_face


def _triangulate(rings: list[np.ndarray]) -> np.ndarray:
    outline = rings[0]
    is_triangle = len(rings) == 1 and len(outline) == 3
    return outline[None] if is_triangle else triangulate_polygons(rings)
