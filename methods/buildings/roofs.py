"""Divides a footprint among the planes of its points."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import shapely
from pydantic import Field

from urbanbench.benchmark.geometry.plan_index import is_inside, squared_distances_to
from urbanbench.benchmark.geometry.solids import STEP_M
from urbanbench.benchmark.method import Part
from urbanbench.methods.buildings.borders import Border, PlanRaster, cells_at_borders, highest_points, tops_around
from urbanbench.methods.buildings.costs import MAX_DISTANCE_M, Evidence, cell_costs
from urbanbench.methods.buildings.faces import OUTSIDE, faces_of, turned
from urbanbench.methods.buildings.labelling import label_cells
from urbanbench.methods.buildings.lines import roof_segments
from urbanbench.methods.buildings.partition import partition_by, shared_sides
from urbanbench.methods.buildings.planes import NO_PLANE, RoofPoints, find_planes, lower_quantile
from urbanbench.methods.buildings.regularity import regular_planes, wall_frames
from urbanbench.methods.geometry.voxels import bounds_of, means, voxelise

MIN_VOXEL_M = 0.2
MAX_VOXELS = 150_000  # on a flat roof; a larger one is thinned further
MAX_RASTER_CELLS = 2_000_000

# How much a point counts if it is on no plane, near an outer wall, or between two large planes.
STRAY_WEIGHT = 0.2
EDGE_M = 0.3
EDGE_WEIGHT = 0.5
BORDER_WEIGHT = 0.4
LARGE_PLANE_M2 = 3.0

MIN_BURIED_M = 0.5  # a narrow annex is near the walls, but is no wall: under a higher roof it counts as this far off
MIN_WALL_M = 0.1
MAX_OVERSHOOT_M = 1.5  # of a plane, over the highest point
FLAT_QUANTILE = 0.7  # of the points' heights, for a flat top
MIN_BARE_POINTS = 8

Cost = Annotated[float, Field(ge=0)]


@dataclass(eq=False)
class RoofSettings(Part):
    """Costs are squared distances from the points, summed over their area: a square metre a metre off costs 1."""

    face_cost: Cost = 0.2
    step_cost: Cost = 0.012  # of a metre of step between two faces; a high one costs more
    regularity: Cost = 1.0  # 0 leaves each plane as its own points have it


class Site(NamedTuple):
    """One polygon of a footprint, and what lies in it. It is in steps of `STEP_M`, and all else in metres near 0."""

    footprint: shapely.Polygon
    walls: np.ndarray  # its edges
    points: np.ndarray
    ground: np.ndarray
    floor: float

    def flat_height(self) -> float:
        return max(lower_quantile(self.points[:, 2], FLAT_QUANTILE), self.floor + 2 * MIN_WALL_M)


class Roof(NamedTuple):
    faces: np.ndarray  # polygons, in steps of `STEP_M`
    planes: np.ndarray  # of each, in metres


def fit_roof(site: Site, settings: RoofSettings, coarseness: float = 1.0) -> Roof | None:
    """None if the points show no plane. Where they show only the ground, the footprint gets no roof.

    The work is done in the frame of the longest walls, so that rasters run along them.
    """
    walls = site.walls[np.argsort(-np.hypot(*(site.walls[:, 1] - site.walls[:, 0]).T), kind="stable")]
    frames = wall_frames(walls)
    angle = frames[0]
    frames = frames - angle
    walls = turned(walls, -angle)
    voxel_size = coarseness * max(MIN_VOXEL_M, STEP_M * np.sqrt(site.footprint.area / MAX_VOXELS))
    roof = find_planes(_thinned(site.points, -angle, voxel_size))
    if roof.is_level.all():
        return None

    planes = regular_planes(roof.moments, roof.is_level, frames, settings.regularity)
    lowest = site.floor + MIN_WALL_M
    bare = len(planes)
    planes = np.vstack([planes, [0, 0, lowest], [0, 0, site.flat_height()]])
    if len(site.ground) >= MIN_BARE_POINTS:
        roof = _with_bare_ground(roof, _thinned(site.ground, -angle, voxel_size), lowest, bare)

    low, high = bounds_of(walls.reshape(-1, 2))
    raster, border = _view_from_above(roof, low, high)
    segments = roof_segments(border.select(is_inside(border.positions, walls)), planes, frames, raster.cell)
    partition = partition_by(np.concatenate([walls, segments]), low - 1, high + 1)
    is_in_footprint = is_inside(partition.centres, walls)

    heights = (lowest, float(roof.points[:, 2].max() + MAX_OVERSHOOT_M))
    costs = cell_costs(partition, planes, _evidence(roof, walls, raster), raster, heights)
    sides = shared_sides(partition)
    inner_sides = sides.select(is_in_footprint[sides.cells].all(axis=1))
    labels = label_cells(costs, inner_sides, settings.step_cost, settings.face_cost)
    faces, labels = faces_of(partition, sides, np.where(is_in_footprint & (labels != bare), labels, OUTSIDE), angle)
    return Roof(faces, np.column_stack([turned(planes[labels, :2], angle), planes[labels, 2]]))


def _thinned(points: np.ndarray, angle: float, voxel_size: float) -> np.ndarray:
    """And turned by the angle."""
    points = np.column_stack([turned(points[:, :2], angle), points[:, 2]])
    grid = voxelise(points, voxel_size)
    return means(grid.voxel_of, points, len(grid.voxels)).astype(float)


def _with_bare_ground(roof: RoofPoints, ground: np.ndarray, floor: float, plane: int) -> RoofPoints:
    """The ground points that have no roof near them join as points on that plane."""
    sunk = np.column_stack([ground[:, :2], np.full(len(ground), floor)])
    tops = tops_around(np.vstack([sunk, roof.points]), roof.spacing)
    bare = sunk[tops[: len(sunk)] <= floor]
    if len(bare) < MIN_BARE_POINTS:
        return roof
    return roof._replace(points=np.vstack([roof.points, bare]), plane_of=np.append(roof.plane_of, [plane] * len(bare)))


def _view_from_above(roof: RoofPoints, low: np.ndarray, high: np.ndarray) -> tuple[PlanRaster, Border]:
    """The uppermost plane in each cell, and the borders between those."""
    on_plane = roof.plane_of != NO_PLANE
    points = roof.points[on_plane]
    plane_of = roof.plane_of[on_plane]
    cell = max(roof.spacing, MIN_VOXEL_M, np.sqrt(np.prod(high - low) / MAX_RASTER_CELLS))
    highest = highest_points(points, low, high, cell)
    raster = highest._replace(values=plane_of[highest.values])
    cells = cells_at_borders(raster.values)
    rows = highest.values[cells[..., 0], cells[..., 1]]
    # A step lies at the edge of the higher roof: the lower is often in its shadow.
    upper = np.where(points[rows[:, :1], 2] > points[rows[:, 1:], 2], points[rows[:, 0]], points[rows[:, 1]])[:, :2]
    to_middle = points[rows, :2].mean(axis=1) - upper
    positions = upper + to_middle / np.maximum(np.hypot(*to_middle.T) / (0.5 * cell), 1)[:, None]
    return raster, Border(positions, (cells[:, 1] - cells[:, 0]).astype(float), plane_of[rows])


def _evidence(roof: RoofPoints, walls: np.ndarray, raster: PlanRaster) -> Evidence:
    """Near an outer wall, a point may belong to the wall or to the neighbour's roof."""
    to_walls = squared_distances_to(roof.points, walls, MAX_DISTANCE_M)
    weights = np.where(roof.plane_of == NO_PLANE, STRAY_WEIGHT, 1.0) * roof.spacing**2
    weights[to_walls < EDGE_M**2] *= EDGE_WEIGHT
    weights[_is_between_large_planes(raster)[raster.cells_of(roof.points)]] *= BORDER_WEIGHT
    is_on_roof = ~np.append(roof.is_level, [False, True])[roof.plane_of]  # the bare ground, and no plane, come last
    return Evidence(roof.points, roof.plane_of, weights, np.maximum(to_walls, is_on_roof * MIN_BURIED_M**2))


def _is_between_large_planes(raster: PlanRaster) -> np.ndarray:
    """A point there is near a wall or a ridge whichever plane it gets, so it must not make their border ragged."""
    is_large = np.bincount(raster.values.ravel()) * raster.cell**2 > LARGE_PLANE_M2
    rows, columns = cells_at_borders(raster.values).T
    is_between = np.zeros(raster.values.shape, bool)
    are_large = is_large[raster.values[rows, columns]].all(axis=0)
    is_between[rows[:, are_large], columns[:, are_large]] = True
    return is_between
