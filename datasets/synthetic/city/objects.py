"""Procedural buildings and trees, each about the origin. Lengths are metres."""

import numpy as np
import shapely
from scipy.spatial import ConvexHull

from urbanbench.benchmark.geometry.polygons import area_vectors, flip_winding, triangulate_polygons
from urbanbench.datasets.synthetic.city.painting import BUILDING, ROOF, VEGETATION
from urbanbench.datasets.synthetic.city.polygons import LabelledTriangles

SHARE_OF_KIND = {"box": 0.27, "ell": 0.13, "stepped": 0.12, "gable": 0.2, "hip": 0.12, "vault": 0.1, "round": 0.06}
BUILDING_HEIGHTS_M = (6, 20)
FOUNDATION_Z_M = -3  # walls start below the ground, which slopes
EAVES_SHARE = 0.6  # of the height, under a roof that is not flat
ROOF_PITCHES_RAD = (0.35, 0.75)
HIP_SHARE = 0.95  # of the half width: how far a hipped roof's ridge stops short
CIRCLE_CORNERS = 24
NORMAL_TOLERANCE = 1e-6

CROWN_POINTS = 70
TRUNK_RADIUS_M = 0.25
TRUNK_CORNERS = 6


def random_building(half_x: float, half_y: float, random: np.random.Generator) -> list[LabelledTriangles]:
    """Its footprint lies within `half_x` and `half_y` of the origin."""
    kind = random.choice(list(SHARE_OF_KIND), p=list(SHARE_OF_KIND.values()))
    height = random.uniform(*BUILDING_HEIGHTS_M)
    footprint = rectangle(half_x, half_y)
    if kind == "box":
        return _prism(footprint, FOUNDATION_Z_M, height)
    if kind == "ell":
        return _prism(_l_shape(half_x, half_y, random), FOUNDATION_Z_M, height)
    if kind == "round":
        circle = _unit_circle(CIRCLE_CORNERS) * min(half_x, half_y)
        return _prism(circle, FOUNDATION_Z_M, height)
    if kind == "stepped":
        podium = _prism(footprint, FOUNDATION_Z_M, height / 2)
        tower_footprint = footprint * random.uniform(0.5, 0.75, 2)
        tower = _prism(tower_footprint, height / 2, 1.3 * height)
        return podium + tower

    eaves = EAVES_SHARE * height
    pitch = random.uniform(*ROOF_PITCHES_RAD)
    walls = _walls(footprint, FOUNDATION_Z_M, eaves)
    return [(BUILDING, walls), *_sloped_roof(str(kind), half_x, half_y, eaves, pitch)]


def random_tree(random: np.random.Generator) -> list[LabelledTriangles]:
    """Its crown is the convex hull of points near an ellipsoid."""
    radius = random.uniform(2, 3.8)
    trunk_height = random.uniform(1.5, 3)
    points = random.normal(size=(CROWN_POINTS, 3))
    lengths = random.uniform(0.85, 1.1, (CROWN_POINTS, 1))
    points *= lengths / np.linalg.norm(points, axis=1, keepdims=True)
    half_height = radius * random.uniform(0.9, 1.4)
    points[:, 2] += 1
    points *= [radius, radius, half_height]
    points[:, 2] += trunk_height
    crown, _ = _convex_hull(points)
    trunk = _walls(TRUNK_RADIUS_M * _unit_circle(TRUNK_CORNERS), bottom=-1, top=trunk_height + 1)
    return [(VEGETATION, crown), (VEGETATION, trunk)]


def rectangle(half_x: float, half_y: float) -> np.ndarray:
    """Its corners, anticlockwise."""
    signs = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return signs * [half_x, half_y]


def _unit_circle(corners: int) -> np.ndarray:
    angles = 2 * np.pi * np.arange(corners) / corners
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _l_shape(half_x: float, half_y: float, random: np.random.Generator) -> np.ndarray:
    notch_x = random.uniform(-0.3, 0.3) * half_x
    notch_y = random.uniform(-0.3, 0.3) * half_y
    notch = shapely.box(notch_x, notch_y, 2 * half_x, 2 * half_y)
    polygon = shapely.Polygon(rectangle(half_x, half_y)) - notch
    closed_ring = shapely.get_coordinates(shapely.orient_polygons(polygon))
    return closed_ring[:-1]


def _sloped_roof(kind: str, half_x: float, half_y: float, eaves: float, pitch: float) -> list[LabelledTriangles]:
    """A gabled, hipped or vaulted roof along the longer side, and the walls at its ends."""
    half_width = min(half_x, half_y)
    half_length = max(half_x, half_y)
    rise = half_width * np.tan(pitch)
    if kind == "vault":
        profile = _unit_circle(CIRCLE_CORNERS)[: CIRCLE_CORNERS // 2 + 1]
    else:
        profile = np.array([[-1, 0], [0, 1], [1, 0]])
    across = profile[:, 0] * half_width
    z = eaves + rise * profile[:, 1]
    along = np.full(len(profile), half_length)
    if kind == "hip":
        along -= HIP_SHARE * half_width * profile[:, 1]

    near_end = np.column_stack([-along, across, z])
    far_end = np.column_stack([along, across, z])
    corners = np.vstack([near_end, far_end])
    if half_x < half_y:
        corners = corners[:, [1, 0, 2]]
    triangles, normals = _convex_hull(corners)
    is_gable = np.abs(normals[:, 2]) < NORMAL_TOLERANCE
    is_roof = normals[:, 2] > NORMAL_TOLERANCE
    return [(BUILDING, triangles[is_gable]), (ROOF, triangles[is_roof])]


def _prism(footprint: np.ndarray, bottom: float, top: float) -> list[LabelledTriangles]:
    """Walls and a flat roof."""
    roof = triangulate_polygons([_at_height(footprint, top)])
    return [(BUILDING, _walls(footprint, bottom, top)), (ROOF, roof)]


def _walls(footprint: np.ndarray, bottom: float, top: float) -> np.ndarray:
    low = _at_height(footprint, bottom)
    high = _at_height(footprint, top)
    next_low = np.roll(low, -1, axis=0)
    next_high = np.roll(high, -1, axis=0)
    lower_triangles = np.stack([low, next_low, next_high], axis=1)
    upper_triangles = np.stack([low, next_high, high], axis=1)
    return np.concatenate([lower_triangles, upper_triangles])


def _at_height(xy: np.ndarray, z: float) -> np.ndarray:
    return np.column_stack([xy, np.full(len(xy), z)])


def _convex_hull(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its triangles, wound to face outwards, and their normals."""
    hull = ConvexHull(points)
    triangles = points[hull.simplices]
    normals = hull.equations[:, :3]
    faces_outwards = np.sum(area_vectors(triangles) * normals, axis=1) > 0
    return flip_winding(triangles, ~faces_outwards), normals
