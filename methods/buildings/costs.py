"""What it costs to give a cell of a partition a plane: the squared distances of its points, times their area.

Costs are computed when they are asked for, since a city block has too many cells and planes for a table.
"""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.buildings.borders import PlanRaster
from urbanbench.methods.buildings.partition import Partition
from urbanbench.methods.buildings.regularity import height_of
from urbanbench.methods.geometry.voxels import group_rows

MAX_DISTANCE_M = 1.5  # a point further from a plane costs no more
PRIOR_COST = 0.01  # for a square metre under another plane than the raster's. It decides where there are no points.
FORBIDDEN = 1e4

# The columns of a table of points, after x, y and z.
PLANE, WEIGHT, LIMIT_BELOW = range(3, 6)


class Evidence(NamedTuple):
    points: np.ndarray
    plane_of: np.ndarray  # negative for none
    weights: np.ndarray  # square metres
    limits_below: np.ndarray  # the most that each one's squared distance can be if it lies under the roof


class CellCosts(NamedTuple):
    planes: np.ndarray  # the last is allowed anywhere
    points: np.ndarray  # a table, by cell
    point_starts: np.ndarray
    corners: np.ndarray
    corner_starts: np.ndarray
    priors: np.ndarray  # each cell's plane in the raster, and what another costs
    heights: tuple[float, float]  # between which a plane must stay


def cell_costs(
    partition: Partition, planes: np.ndarray, evidence: Evidence, raster: PlanRaster, heights: tuple[float, float]
) -> CellCosts:
    centres = partition.centres
    rows, starts = group_rows(partition.cells_at(evidence.points), len(centres))
    priors = np.column_stack([raster.values[raster.cells_of(centres)], PRIOR_COST * partition.areas])
    points = np.column_stack(evidence).take(rows, axis=0)
    return CellCosts(planes, points, starts, partition.corners, partition.starts, priors, heights)


@kernel
def cost_of(costs: CellCosts, cell: int, plane: int) -> float:
    planes = costs.planes
    points = costs.points
    lowest, highest = costs.heights
    for corner in range(costs.corner_starts[cell], costs.corner_starts[cell + 1]):
        height = height_of(planes, plane, costs.corners[corner, 0], costs.corners[corner, 1])
        if not lowest <= height <= highest and plane != len(planes) - 1:
            return FORBIDDEN
    cost = 0.0 if costs.priors[cell, 0] == plane else costs.priors[cell, 1]
    squared_cosine = 1 / (1 + planes[plane, 0] ** 2 + planes[plane, 1] ** 2)
    for i in range(costs.point_starts[cell], costs.point_starts[cell + 1]):
        rise = points[i, 2] - height_of(planes, plane, points[i, 0], points[i, 1])
        limit = points[i, LIMIT_BELOW] if rise < 0 else MAX_DISTANCE_M**2
        cost += points[i, WEIGHT] * min(rise**2 * squared_cosine, limit)
    return cost
