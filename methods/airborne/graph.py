"""The ways along which the network passes messages. Each is a sparse matrix whose rows take a weighted mean."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import kernel, parallel_map
from urbanbench.methods.airborne.features import Description
from urbanbench.methods.geometry.voxels import group_rows, means, voxelise

LEVEL_UNITS = (2.5, 6.0, 15.0)  # the voxels of each level; all but the first's reach from the ground to the sky
LINKED_NEIGHBOURS = 10
LEVEL_SLOPE = 0.35  # a neighbour that lies more steeply is over or under a node


class Means(NamedTuple):
    """In compressed sparse rows (CSR)."""

    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class Grouping(NamedTuple):
    pool: Means  # from the members to their groups
    spread: Means  # and back


class Level(NamedTuple):
    grouping: Grouping  # of the level below
    under: Means
    beside: Means
    over: Means


class Graph(NamedTuple):
    near: Means
    coplanar: Means
    planes: Grouping
    surfaces: Grouping
    levels: list[Level]


def graph_of(description: Description) -> Graph:
    neighbours = description.neighbours[:, :LINKED_NEIGHBOURS]
    jobs: list[Callable[[], Any]] = [
        lambda: _levels(description),
        lambda: _weighted_means(neighbours, np.ones(neighbours.shape, np.float32)),
        lambda: _weighted_means(neighbours, description.coplanarity[:, :LINKED_NEIGHBOURS]),
        lambda: _grouping(description.plane_of),
        lambda: _grouping(description.surface_of),
    ]
    levels, near, coplanar, planes, surfaces = parallel_map(lambda job: job(), jobs)
    return Graph(near, coplanar, planes, surfaces, levels)


def _levels(description: Description) -> list[Level]:
    positions = np.column_stack([description.centres, description.is_raised])
    levels = []
    for index, size in enumerate(LEVEL_UNITS):
        in_voxels = positions[:, :3] / (size * description.unit)
        if index:
            in_voxels[:, 2] = positions[:, 3] > 0.5
        grid = voxelise(in_voxels, 1.0)
        positions = means(grid.voxel_of, positions, len(grid.voxels)).astype(float)
        neighbours = grid.neighbours()
        by_direction = [Means(*_neighbours_towards(neighbours, positions, direction)) for direction in (-1, 0, 1)]
        levels.append(Level(_grouping(grid.voxel_of), *by_direction))
    return levels


def _weighted_means(neighbours: np.ndarray, weights: np.ndarray) -> Means:
    count, width = neighbours.shape
    shares = weights / np.einsum("ij->i", weights)[:, None]
    return Means(np.arange(count + 1, dtype=np.int32) * width, neighbours.ravel(), shares.ravel())


def _grouping(group_of: np.ndarray) -> Grouping:
    group_of = group_of.astype(np.int32, copy=False)
    rows, starts = group_rows(group_of, group_of.max() + 1)
    sizes = np.diff(starts)
    shares = np.repeat(1 / sizes.astype(np.float32), sizes)
    pool = Means(starts.astype(np.int32), rows.astype(np.int32), shares)
    spread = Means(np.arange(len(group_of) + 1, dtype=np.int32), group_of, np.ones(len(group_of), np.float32))
    return Grouping(pool, spread)


@kernel
def _neighbours_towards(
    neighbours: np.ndarray, positions: np.ndarray, direction: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `Means` of those that lie lower (-1), level (0) or higher (1). It has no compass direction."""
    starts = np.zeros(len(neighbours) + 1, np.int32)
    columns = np.empty(neighbours.size, np.int32)
    weights = np.empty(neighbours.size, np.float32)
    count = 0
    for i in range(len(neighbours)):
        for j in neighbours[i]:
            if j < 0:
                break
            run_squared = (positions[j, 0] - positions[i, 0]) ** 2 + (positions[j, 1] - positions[i, 1]) ** 2
            rise = positions[j, 2] - positions[i, 2]
            is_level = rise**2 <= LEVEL_SLOPE**2 * run_squared
            columns[count] = j
            count += j != i and direction == (0 if is_level else np.sign(rise))
        starts[i + 1] = count
        weights[starts[i] : count] = 1 / max(count - starts[i], 1)
    return starts, columns[:count].copy(), weights[:count].copy()
