"""What the network knows of each node: its height and echoes, the shape about it, its segments and its columns.

Lengths that follow the sampling are in units: the spacing of the nodes. A model's weights fit these features and no
others, so a change here needs a new version of the part `airborne`.
"""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.geometry.neighbours import neighbours_of
from urbanbench.benchmark.system.threads import in_blocks, kernel, parallel_map
from urbanbench.methods.airborne.nodes import (
    HEIGHT,
    NOT_FIRST,
    NOT_LAST,
    ON_GROUND,
    SLOPE,
    TOLERANCE,
    UNDER_GROUND,
    VOXEL_M,
    Nodes,
)
from urbanbench.methods.geometry.segments import BestPlanes, best_planes, planar_segments, smooth_segments
from urbanbench.methods.geometry.shape import Patches, Shapes, shapes_around
from urbanbench.methods.geometry.voxels import Grid, voxelise
from urbanbench.methods.ground.cells import point_spacing

NEIGHBOURS = 14  # with the node itself
NEAR_NEIGHBOURS = 7
COLUMN_UNITS = (1.25, 3.75, 11.25)
LEVEL_M = 0.1  # a neighbour within this of a node's height is level with it

# How many features each group has.
OWN = 15
OF_SHAPE = 8
OF_NEIGHBOURS = 10
OF_COLUMN = 9
FEATURES = OWN + 2 * OF_SHAPE + OF_NEIGHBOURS + len(COLUMN_UNITS) * OF_COLUMN

# The columns of a table of columns.
COLUMN_STATISTICS = 7
LOWEST, HIGHEST, POINTS, GROUND_POINTS, HIGHEST_FLOOR, LOWEST_TOP, FILLED = range(COLUMN_STATISTICS)


class Description(NamedTuple):
    """Each array has a row for each node."""

    features: np.ndarray
    centres: np.ndarray
    is_raised: np.ndarray
    neighbours: np.ndarray  # nearest first
    coplanarity: np.ndarray  # of each neighbour, from 0 to 1
    plane_of: np.ndarray  # its segments
    surface_of: np.ndarray
    unit: float

    def select(self, rows: np.ndarray) -> Description:
        """A node stands in for those of its neighbours that are left out."""
        new_row = np.full(len(self.features), -1, np.int32)
        new_row[rows] = np.arange(len(rows))
        selected = Description._make([*(values[rows] for values in self[:-1]), self.unit])
        neighbours = new_row[selected.neighbours]
        neighbours = np.where(neighbours < 0, new_row[rows, None], neighbours)
        plane_of = np.unique(selected.plane_of, return_inverse=True)[1]
        surface_of = np.unique(selected.surface_of, return_inverse=True)[1]
        return selected._replace(neighbours=neighbours, plane_of=plane_of, surface_of=surface_of)


def unit_of(centres: np.ndarray) -> float:
    return max(point_spacing(centres, 1.0), VOXEL_M)


def describe(nodes: Nodes, unit: float, has_returns: bool) -> Description:
    count = len(nodes.centres)
    neighbours = neighbours_of(nodes.centres, NEIGHBOURS)
    near_neighbours = np.ascontiguousarray(neighbours[:, :NEAR_NEIGHBOURS])
    patches = Patches(Grid(np.empty(0), np.empty(0)), nodes.counts, nodes.centres, nodes.covariances)
    near = shapes_around(patches, near_neighbours)
    wide = shapes_around(patches, neighbours)
    planes = best_planes(nodes.centres, near_neighbours, near)

    jobs = [
        lambda: planar_segments(nodes.centres, neighbours, planes, unit),
        lambda: smooth_segments(nodes.centres, neighbours, unit),
        *(lambda size=size: _columns(nodes, size * unit) for size in COLUMN_UNITS),
    ]
    plane_of, surface_of, *columns = parallel_map(lambda job: job(), jobs)
    segment_sizes = np.column_stack([np.bincount(each)[each] for each in (plane_of, surface_of)])

    features = np.empty((count, FEATURES), np.float32)
    coplanarity = np.empty(neighbours.shape, np.float32)
    in_blocks(_own_features, count, nodes, unit, has_returns, features)
    first = OWN
    for shapes in (near, wide):
        in_blocks(_shape_features, count, nodes.centres, shapes, unit, features, first)
        first += OF_SHAPE
    arguments = (nodes.centres, neighbours, planes, segment_sizes, unit, coplanarity)
    in_blocks(_neighbour_features, count, *arguments, features, first)
    first += OF_NEIGHBOURS
    for size, tables in zip(COLUMN_UNITS, columns, strict=True):
        in_blocks(_column_features, count, nodes.centres, *tables, size * unit, features, first)
        first += OF_COLUMN
    is_raised = nodes.means[:, ON_GROUND] + nodes.means[:, UNDER_GROUND] == 0
    return Description(features, nodes.centres, is_raised, neighbours, coplanarity, plane_of, surface_of, unit)


def _columns(nodes: Nodes, size: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's column, the statistics of each column, and those of the nine around it."""
    grid = voxelise(nodes.centres * [1.0, 1.0, 0.0], size)
    own = _column_statistics(nodes, grid.voxel_of, len(grid.voxels))
    return grid.voxel_of, own, _statistics_around(own, grid.neighbours())


@kernel
def _squash(value: float, half: float) -> float:
    """Into the range from -1 to 1, so that `half` becomes 0.5."""
    return value / (abs(value) + half)


@kernel
def _own_features(start: int, stop: int, nodes: Nodes, unit: float, has_returns: bool, out: np.ndarray) -> None:
    means = nodes.means
    for i in range(start, stop):
        height = means[i, HEIGHT]
        out[i, 0] = _squash(height, 0.15)
        out[i, 1] = _squash(height, 0.6)
        out[i, 2] = _squash(height, 2.5)
        out[i, 3] = _squash(height, 12.0)
        out[i, 4] = _squash(height, means[i, TOLERANCE])
        out[i, 5] = means[i, ON_GROUND]
        out[i, 6] = means[i, UNDER_GROUND]
        out[i, 7] = _squash(means[i, TOLERANCE], 0.3)
        out[i, 8] = _squash(means[i, SLOPE], 0.3)
        out[i, 9] = _squash(nodes.counts[i] - 1, 4.0)
        out[i, 10] = _squash(np.sqrt(nodes.covariances[i, -1]), 0.05)
        out[i, 11] = means[i, NOT_LAST]
        out[i, 12] = means[i, NOT_FIRST]
        out[i, 13] = has_returns
        out[i, 14] = _squash(unit - VOXEL_M, 1.0)


@kernel
def _shape_features(
    start: int, stop: int, centres: np.ndarray, shapes: Shapes, unit: float, out: np.ndarray, first: int
) -> None:
    for i in range(start, stop):
        length = shapes.spreads[i, 0] + 1e-3
        width = shapes.spreads[i, 1] + 1e-3
        thickness = shapes.spreads[i, 2]
        plane_distance = 0.0
        for axis in range(3):
            plane_distance += (centres[i, axis] - shapes.centres[i, axis]) * shapes.normals[i, axis]
        out[i, first] = _squash(length, unit)
        out[i, first + 1] = width / length
        out[i, first + 2] = _squash(thickness, 0.06)
        out[i, first + 3] = thickness / width
        out[i, first + 4] = abs(shapes.normals[i, 2])
        out[i, first + 5] = _squash(plane_distance if shapes.normals[i, 2] > 0 else -plane_distance, 0.1)
        out[i, first + 6] = _squash(centres[i, 2] - shapes.centres[i, 2], length)
        out[i, first + 7] = shapes.rises[i] / length


@kernel
def _neighbour_features(
    start: int,
    stop: int,
    centres: np.ndarray,
    neighbours: np.ndarray,
    planes: BestPlanes,
    segment_sizes: np.ndarray,
    unit: float,
    coplanarity: np.ndarray,
    out: np.ndarray,
    first: int,
) -> None:
    count = neighbours.shape[1]
    tolerance = 0.05 + 0.05 * unit
    for i in range(start, stop):
        highest = lowest = level = coplanar = 0.0
        nearest = np.inf
        for rank in range(count):
            j = neighbours[i, rank]
            x = centres[j, 0] - centres[i, 0]
            y = centres[j, 1] - centres[i, 1]
            z = centres[j, 2] - centres[i, 2]
            off_plane = x * planes.normals[i, 0] + y * planes.normals[i, 1] + z * planes.normals[i, 2]
            coplanarity[i, rank] = 1 / (1 + (off_plane / tolerance) ** 2)
            coplanar += coplanarity[i, rank]
            highest = max(highest, z)
            lowest = min(lowest, z)
            level += abs(z) < LEVEL_M
            if j != i:
                nearest = min(nearest, x * x + y * y + z * z)
        out[i, first] = _squash(highest, unit)
        out[i, first + 1] = _squash(-lowest, unit)
        out[i, first + 2] = level / count
        out[i, first + 3] = coplanar / count
        out[i, first + 4] = 1 - unit / (np.sqrt(nearest) + unit)
        out[i, first + 5] = _squash(planes.misfits[i], 0.05)
        out[i, first + 6] = abs(planes.normals[i, 2])
        out[i, first + 7] = _squash(segment_sizes[i, 0] - 1, 8.0)
        out[i, first + 8] = _squash(segment_sizes[i, 0] * unit**2, 100.0)
        out[i, first + 9] = _squash(segment_sizes[i, 1] * unit**2, 100.0)


@kernel
def _column_statistics(nodes: Nodes, column_of: np.ndarray, count: int) -> np.ndarray:
    """Low noise is taken to lie on the ground."""
    table = np.zeros((count, COLUMN_STATISTICS), np.float32)
    table[:, LOWEST] = np.inf
    table[:, HIGHEST] = -np.inf
    for i, column in enumerate(column_of):
        z = nodes.centres[i, 2] - nodes.means[i, UNDER_GROUND] * nodes.means[i, HEIGHT]
        table[column, LOWEST] = min(table[column, LOWEST], z)
        table[column, HIGHEST] = max(table[column, HIGHEST], z)
        table[column, POINTS] += nodes.counts[i]
        table[column, GROUND_POINTS] += nodes.counts[i] * nodes.means[i, ON_GROUND]
    return table


@kernel
def _statistics_around(own: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    table = np.zeros_like(own)
    for i in range(len(own)):
        table[i, LOWEST] = table[i, HIGHEST_FLOOR] = own[i, LOWEST]
        table[i, HIGHEST] = table[i, LOWEST_TOP] = own[i, HIGHEST]
        for j in neighbours[i]:
            if j < 0:
                break
            table[i, LOWEST] = min(table[i, LOWEST], own[j, LOWEST])
            table[i, HIGHEST] = max(table[i, HIGHEST], own[j, HIGHEST])
            table[i, HIGHEST_FLOOR] = max(table[i, HIGHEST_FLOOR], own[j, LOWEST])
            table[i, LOWEST_TOP] = min(table[i, LOWEST_TOP], own[j, HIGHEST])
            table[i, POINTS] += own[j, POINTS]
            table[i, GROUND_POINTS] += own[j, GROUND_POINTS]
            table[i, FILLED] += 1 / 9
    return table


@kernel
def _column_features(
    start: int,
    stop: int,
    centres: np.ndarray,
    column_of: np.ndarray,
    own: np.ndarray,
    around: np.ndarray,
    size: float,
    out: np.ndarray,
    first: int,
) -> None:
    half = 0.5 * size
    for i in range(start, stop):
        column = column_of[i]
        z = centres[i, 2]
        out[i, first] = _squash(z - own[column, LOWEST], half)
        out[i, first + 1] = _squash(own[column, HIGHEST] - z, half)
        out[i, first + 2] = own[column, GROUND_POINTS] / own[column, POINTS]
        out[i, first + 3] = _squash(z - around[column, LOWEST], 2 * half)
        out[i, first + 4] = _squash(around[column, HIGHEST] - z, 2 * half)
        out[i, first + 5] = _squash(z - around[column, HIGHEST_FLOOR], 1.0)
        out[i, first + 6] = _squash(z - around[column, LOWEST_TOP], 2 * half)
        out[i, first + 7] = around[column, GROUND_POINTS] / around[column, POINTS]
        out[i, first + 8] = around[column, FILLED]
