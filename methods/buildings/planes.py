"""Finds the planes among a building's points, by region growing: first the large ones, then dormers and chimneys."""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.geometry.meshes import row_dots
from urbanbench.benchmark.geometry.neighbours import neighbours_of
from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.buildings.borders import tops_around
from urbanbench.methods.geometry.shape import (
    COUNT,
    MOMENTS,
    Shapes,
    X,
    Y,
    Z,
    add_point,
    principal_axes,
    shapes_of_neighbours,
)
from urbanbench.methods.geometry.union_find import find, union

NO_PLANE = -1
NEIGHBOURS = 10
SMALL_NEIGHBOURS = 6
MIN_SPACING_M = 0.1
MIN_TOLERANCE_M = 0.1
TOLERANCE_PER_THICKNESS = 4.0
MAX_LINK_SPACINGS = 2.5
MIN_COSINE = 0.9
MIN_POINTS = 9
MIN_LEVEL_POINTS = 2
LEVEL_TOLERANCE_M = 0.4
TOP_SPACINGS = 0.6
MAX_TOP_DEPTH_M = 1.0
MIN_ROOF_NORMAL_Z = 0.25  # a steeper plane is a wall
MERGE_SHARE = 0.6  # of the tolerance
ABSORBING_ROUNDS = 2


class RoofPoints(NamedTuple):
    points: np.ndarray
    plane_of: np.ndarray  # NO_PLANE for those on walls, and for strays
    moments: np.ndarray  # of each plane's points
    is_level: np.ndarray  # of each plane: it is only the top of something too small to show its shape
    spacing: float  # metres between the points


class Growth(NamedTuple):
    """When a point joins a region, and when a region is kept."""

    tolerance: float
    max_link: float
    min_cosine: float
    min_points: int
    is_level: bool


def find_planes(points: np.ndarray) -> RoofPoints:
    neighbours = neighbours_of(points, NEIGHBOURS)
    shapes = shapes_of_neighbours(points, neighbours)
    reaches = points.take(neighbours[:, -1], axis=0) - points
    spacing = (lower_quantile(row_dots(reaches, reaches), 0.5) * np.pi / NEIGHBOURS) ** 0.5
    spacing = max(spacing, MIN_SPACING_M)
    tolerance = max(MIN_TOLERANCE_M, TOLERANCE_PER_THICKNESS * lower_quantile(shapes.spreads[:, 2], 0.5))
    large = Growth(tolerance, MAX_LINK_SPACINGS * spacing, MIN_COSINE, MIN_POINTS, False)
    plane_of = _grow_regions(points, neighbours, shapes, np.argsort(shapes.spreads[:, 2]), large)
    for _ in range(ABSORBING_ROUNDS):
        plane_of = _join_nearest_planes(points, neighbours, plane_of, tolerance)

    _grow_among_rest(points, plane_of, plane_of == NO_PLANE, large._replace(min_cosine=0.0))
    _merge_coplanar(points, neighbours, plane_of, MERGE_SHARE * tolerance)
    first_level = plane_of.max() + 1
    is_on_top = points[:, 2] > tops_around(points, TOP_SPACINGS * spacing) - MAX_TOP_DEPTH_M  # not a wall, or a pit
    _grow_among_rest(
        points,
        plane_of,
        is_on_top & (plane_of == NO_PLANE),
        Growth(LEVEL_TOLERANCE_M, large.max_link, 0.0, MIN_LEVEL_POINTS, True),
    )

    moments = _moments_of(points, plane_of)
    is_level = np.arange(len(moments)) >= first_level
    is_roof = (moments[:, COUNT] >= MIN_LEVEL_POINTS) & (
        is_level | (np.abs(_equations(moments)[:, 2]) > MIN_ROOF_NORMAL_Z)
    )
    numbers = np.append(np.where(is_roof, np.cumsum(is_roof) - 1, NO_PLANE), NO_PLANE)
    return RoofPoints(points, numbers[plane_of], moments[is_roof], is_level[is_roof], spacing)


def lower_quantile(values: np.ndarray, share: float) -> float:
    """`np.quantile` takes ten times as long on so few."""
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])


def _grow_among_rest(points: np.ndarray, plane_of: np.ndarray, is_rest: np.ndarray, growth: Growth) -> None:
    """In place. Without the planes found so far, the normals of small things are no longer blurred by them."""
    rows = np.flatnonzero(is_rest)
    if len(rows) < growth.min_points:
        return
    rest = points[rows]
    neighbours = neighbours_of(rest, SMALL_NEIGHBOURS)
    shapes = shapes_of_neighbours(rest, neighbours)
    seeds = np.argsort(-rest[:, 2] if growth.is_level else shapes.spreads[:, 2])
    region_of = _grow_regions(rest, neighbours, shapes, seeds, growth)
    plane_of[rows] = np.where(region_of == NO_PLANE, NO_PLANE, region_of + plane_of.max() + 1)


@kernel
def _grow_regions(
    points: np.ndarray, neighbours: np.ndarray, shapes: Shapes, seeds: np.ndarray, growth: Growth
) -> np.ndarray:
    region_of = np.full(len(points), NO_PLANE)
    was_tried = np.zeros(len(points), np.bool_)
    members = np.empty(len(points), np.int64)
    moments = np.empty(MOMENTS)
    plane = np.empty(4)
    region = 0
    for seed in seeds:
        if was_tried[seed]:
            continue
        plane[3] = 0
        for axis in range(3):
            plane[axis] = (axis == 2) if growth.is_level else shapes.normals[seed, axis]
            plane[3] -= plane[axis] * points[seed, axis]
        moments[:] = 0
        members[0] = seed
        region_of[seed] = region
        size = 1
        visited = 0
        next_fit = NEIGHBOURS
        while visited < size:
            i = members[visited]
            visited += 1
            was_tried[i] = True
            add_point(moments, 1.0, points[i, 0], points[i, 1], points[i, 2])
            if visited == next_fit and not growth.is_level:
                _fit_equation(moments, plane)
                next_fit += next_fit // 2
            for j in neighbours[i]:
                if region_of[j] != NO_PLANE or _distance(plane, points, j) > growth.tolerance:
                    continue
                cosine = 0.0
                squared_link = 0.0
                for axis in range(3):
                    cosine += plane[axis] * shapes.normals[j, axis]
                    squared_link += (points[j, axis] - points[i, axis]) ** 2
                if abs(cosine) >= growth.min_cosine and squared_link < growth.max_link**2:
                    region_of[j] = region
                    members[size] = j
                    size += 1
        if size >= growth.min_points:
            region += 1
        else:
            for i in members[:size]:
                region_of[i] = NO_PLANE
    return region_of


@kernel
def _join_nearest_planes(
    points: np.ndarray, neighbours: np.ndarray, plane_of: np.ndarray, tolerance: float
) -> np.ndarray:
    """Each point takes the nearest of its neighbours' planes. On a ridge or an eave its normal was no guide."""
    planes = _equations(_moments_of(points, plane_of))
    joined = plane_of.copy()
    for i in range(len(points)):
        least = tolerance
        for j in neighbours[i]:
            if plane_of[j] != NO_PLANE:
                distance = _distance(planes[plane_of[j]], points, i)
                if distance < least:
                    least = distance
                    joined[i] = plane_of[j]
    return joined


@kernel
def _merge_coplanar(points: np.ndarray, neighbours: np.ndarray, plane_of: np.ndarray, max_shift: float) -> None:
    """In place. Two planes that touch become one if that moves the smaller by less than `max_shift`."""
    moments = _moments_of(points, plane_of)
    parents = np.arange(len(moments)).astype(np.int32)
    both = np.empty(MOMENTS)
    for i in range(len(points)):
        for j in neighbours[i]:
            if not NO_PLANE < plane_of[i] < plane_of[j]:
                continue
            first = find(parents, plane_of[i])
            second = find(parents, plane_of[j])
            if first == second:
                continue
            for column in range(MOMENTS):
                both[column] = moments[first, column] + moments[second, column]
            excess = _squared_error(both) - _squared_error(moments[first]) - _squared_error(moments[second])
            if excess < max_shift**2 * min(moments[first, COUNT], moments[second, COUNT]):
                union(parents, first, second)
                for column in range(MOMENTS):
                    moments[min(first, second), column] = both[column]
    for i in range(len(points)):
        if plane_of[i] != NO_PLANE:
            plane_of[i] = find(parents, plane_of[i])


@kernel
def _moments_of(points: np.ndarray, plane_of: np.ndarray) -> np.ndarray:
    moments = np.zeros((plane_of.max() + 1, MOMENTS))
    for i in range(len(points)):
        if plane_of[i] != NO_PLANE:
            add_point(moments[plane_of[i]], 1.0, points[i, 0], points[i, 1], points[i, 2])
    return moments


@kernel
def _squared_error(moments: np.ndarray) -> float:
    return moments[COUNT] * principal_axes(moments)[2]


@kernel
def _equations(moments: np.ndarray) -> np.ndarray:
    planes = np.zeros((len(moments), 4))
    for index in range(len(moments)):
        if moments[index, COUNT]:
            _fit_equation(moments[index], planes[index])
    return planes


@kernel
def _fit_equation(moments: np.ndarray, plane: np.ndarray) -> None:
    """Fills in the unit normal, and then the origin's signed distance."""
    _, _, _, plane[0], plane[1], plane[2] = principal_axes(moments)
    plane[3] = -(plane[0] * moments[X] + plane[1] * moments[Y] + plane[2] * moments[Z]) / moments[COUNT]


@kernel
def _distance(plane: np.ndarray, points: np.ndarray, i: int) -> float:
    return abs(plane[0] * points[i, 0] + plane[1] * points[i, 1] + plane[2] * points[i, 2] + plane[3])
