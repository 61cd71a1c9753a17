"""Groups of building points that hang together, seen from above. Each is traced by itself."""

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.geometry.union_find import number_sets, union
from urbanbench.methods.geometry.voxels import Groups, group_rows, voxelise

MIN_LINK_M = 1.0
LINK_SPACINGS = 2


def link_cell(spacing: float) -> float:
    """Points hang together if their squares of this size touch."""
    return max(MIN_LINK_M, LINK_SPACINGS * spacing)


def connected_groups(points: np.ndarray, cell: float) -> Groups:
    grid = voxelise(points * [1.0, 1.0, 0.0], cell)
    group_of = _components(grid.neighbours())
    return group_rows(group_of[grid.voxel_of], group_of.max() + 1)


@kernel
def _components(neighbours: np.ndarray) -> np.ndarray:
    parents = np.arange(len(neighbours)).astype(np.int32)
    for cell in range(len(neighbours)):
        for other in neighbours[cell]:
            if other < 0:
                break
            union(parents, cell, other)
    return number_sets(parents, np.ones(len(parents), np.bool_)) - 1
