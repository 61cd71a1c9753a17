"""Traces regular outlines around building points.

The points become a mask, whose border gives lines, which cut the plane into cells that are inside or outside: as for a
roof of two levels.
"""

import numpy as np
import shapely
from scipy import ndimage

from urbanbench.benchmark.geometry.plan_index import PlanIndex
from urbanbench.benchmark.geometry.points import subsample
from urbanbench.benchmark.geometry.solids import STEP_M
from urbanbench.methods.buildings.borders import Border, PlanRaster, cells_at_borders
from urbanbench.methods.buildings.costs import Evidence, cell_costs
from urbanbench.methods.buildings.faces import OUTSIDE, faces_of, turned
from urbanbench.methods.buildings.labelling import label_cells
from urbanbench.methods.buildings.lines import OVERSHOOT, outline_segments
from urbanbench.methods.buildings.partition import partition_by, shared_sides
from urbanbench.methods.buildings.regularity import QUARTER_TURN
from urbanbench.methods.buildings.walls import MAX_EAVES_M, snap_to_walls
from urbanbench.methods.geometry.voxels import bounds_of

MIN_AREA_M2 = 5.0
MIN_POINTS = 8
MIN_CELL_M = 0.25
MAX_RASTER_CELLS = 4_000_000
PADDING_CELLS = 4
CLOSING_CELLS = 4  # a narrower gap between points is roof
MIN_COURTYARD_M2 = 4.0
MAX_UNSEEN_M2 = 150.0  # a smaller hole with no ground in it is a dark or glass roof
ANGLES = 180
MAX_ANGLE_SAMPLES = 3000
BAND_CELLS = 2.0
MIN_WALL_M = 1.0
WALL_COST = 0.2  # as a step's cost: a metre of wall is worth half a square metre on the wrong side
MAX_JOG_M = 0.2
LEVELS = np.array([[0.0, 0.0, 0.0], [0.0, 0.0, 1.0]])  # as planes: outside, and inside


def trace_outlines(points: np.ndarray, ground: PlanIndex, spacing: float) -> list[shapely.Polygon]:
    """Of one group of points that hang together. All is in metres."""
    if len(points) < MIN_POINTS:
        return []
    bounds = bounds_of(points)
    origin = np.round(bounds.mean(axis=0))
    cell = max(spacing, MIN_CELL_M, np.sqrt(np.ptp(bounds, axis=0).prod() / MAX_RASTER_CELLS))
    xy = points[:, :2] - origin
    angle = _main_direction(_border_of(_mask_of(xy, cell)).positions, cell)
    xy = turned(xy, -angle)
    mask = _mask_of(xy, cell)
    _fill_holes(mask, turned(ground.points_near(bounds.ravel())[:, :2] - origin, -angle))

    segments = outline_segments(_border_of(mask), BAND_CELLS * cell, MIN_WALL_M / cell)
    is_near_border = ndimage.minimum_filter(mask.values, 2 * int(MAX_EAVES_M / cell) + 5)[mask.cells_of(xy)] == 0
    snap_to_walls(segments, np.column_stack([xy, points[:, 2]])[is_near_border], cell, OVERSHOOT * BAND_CELLS * cell)
    low = mask.corner
    high = low + np.multiply(mask.values.shape, cell)
    inner = np.array([low, high]) + np.array([[cell], [-cell]])
    frame = inner[[[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]], [0, 1]]  # so that every outline closes
    partition = partition_by(np.concatenate([np.stack([frame[:-1], frame[1:]], axis=1), segments]), low, high)

    levels = mask.values.ravel()
    samples = np.column_stack([mask.centres(np.indices(mask.values.shape).reshape(2, -1).T), levels])
    evidence = Evidence(samples, levels, np.full(len(levels), cell**2), np.ones(len(levels)))
    sides = shared_sides(partition)
    labels = label_cells(
        cell_costs(partition, LEVELS, evidence, mask, (0.0, 1.0)), sides, WALL_COST, MIN_COURTYARD_M2 / 2
    )
    if not labels.any():
        return []
    polygons, _ = faces_of(partition, sides, np.where(labels, 1, OUTSIDE), angle)
    polygons = shapely.simplify(polygons, MAX_JOG_M / STEP_M)
    polygons = shapely.transform(polygons, lambda corners: corners * STEP_M + origin)
    return [polygon for polygon in polygons if polygon.area >= MIN_AREA_M2]


def _mask_of(xy: np.ndarray, cell: float) -> PlanRaster:
    low, high = bounds_of(xy)
    raster = PlanRaster.over(low - (PADDING_CELLS + 0.5) * cell, high + PADDING_CELLS * cell, cell)
    occupied = np.zeros(raster.values.shape, np.uint8)
    occupied[raster.cells_of(xy)] = 1
    return raster._replace(values=ndimage.grey_closing(occupied, CLOSING_CELLS).astype(int))


def _fill_holes(mask: PlanRaster, ground: np.ndarray) -> None:
    """In place, but for courtyards."""
    hole_of, count = ndimage.label(mask.values == 0)
    areas = np.bincount(hole_of.ravel()) * mask.cell**2
    has_ground = np.bincount(hole_of[mask.cells_of(ground)], minlength=count + 1) > 0
    is_filled = areas < np.where(has_ground, MIN_COURTYARD_M2, MAX_UNSEEN_M2)
    is_filled[hole_of[0, 0]] = False
    mask.values[is_filled[hole_of]] = 1


def _border_of(mask: PlanRaster) -> Border:
    cells = cells_at_borders(mask.values)
    labels = np.tile([0, 1], (len(cells), 1))
    return Border(mask.centres(cells.mean(axis=1)), (cells[:, 1] - cells[:, 0]).astype(float), labels)


def _main_direction(positions: np.ndarray, cell: float) -> float:
    """The frame along whose axes the border bunches most."""
    positions = subsample(positions, MAX_ANGLE_SAMPLES)
    # The raster's own axes would win, since all positions lie exactly on them.
    positions = positions / cell + np.random.default_rng(0).uniform(-0.5, 0.5, positions.shape)
    angles = np.arange(2 * ANGLES) * QUARTER_TURN / ANGLES
    offsets = positions @ np.array([np.cos(angles), np.sin(angles)])
    offsets -= offsets.min()
    bins = offsets.astype(int)
    shares = (offsets - bins).ravel()
    width = bins.max() + 2
    keys = (bins + np.arange(len(angles)) * width).ravel()
    votes = np.bincount(keys, 1 - shares, len(angles) * width) + np.bincount(keys + 1, shares, len(angles) * width)
    bunching = (votes.reshape(2, ANGLES, width) ** 2).sum(axis=(0, 2))
    return float(angles[ndimage.gaussian_filter1d(bunching, 1.5, mode="wrap").argmax()])
