"""Connected components of a raster of heights, by union-find."""

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.geometry.union_find import number_sets, union


@kernel
def label_clumps(z: np.ndarray, max_step: float) -> np.ndarray:
    """A label for each cell, shared with those of its eight neighbours that differ by less than `max_step`."""
    rows, columns = z.shape
    parents = np.arange(z.size, dtype=np.int32)
    for row in range(rows):
        above = row - 1
        for column in range(columns):
            left = column - 1
            right = column + 1
            for i, j in ((row, left), (above, left), (above, column), (above, right)):
                is_inside = i >= 0 and 0 <= j < columns
                if is_inside and abs(z[i, j] - z[row, column]) < max_step:
                    union(parents, row * columns + column, i * columns + j)
    return _number_components(parents, z)


@kernel
def label_segments(z: np.ndarray, max_step: float, max_gap: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `label_clumps`, with the next filled cell along each axis as a neighbour, even across a gap.

    Also gives the flat indices of the upper and lower cell of each greater step, and of each cell with a side that
    has no neighbour, once for every such side.
    """
    rows, columns = z.shape
    heights = z.ravel()
    parents = np.arange(z.size, dtype=np.int32)
    steps = np.empty((2 * z.size, 2), np.int32)
    step_count = 0
    open_sides = np.where(heights < np.inf, 4, 0)
    for row in range(rows):
        for column in range(columns):
            cell = row * columns + column
            if heights[cell] == np.inf:
                continue
            for stride, cells_before in ((1, column), (columns, row)):
                max_distance = min(cells_before, max_gap + 1)
                for distance in range(1, max_distance + 1):
                    neighbour = cell - distance * stride
                    if heights[neighbour] == np.inf:
                        continue
                    open_sides[cell] -= 1
                    open_sides[neighbour] -= 1
                    drop = heights[cell] - heights[neighbour]
                    if abs(drop) < max_step:
                        union(parents, cell, neighbour)
                    else:
                        steps[step_count] = (cell, neighbour) if drop > 0 else (neighbour, cell)
                        step_count += 1
                    break
    labels = _number_components(parents, z)
    edge_cells = np.flatnonzero(open_sides)
    return labels, steps[:step_count], np.repeat(edge_cells, open_sides[edge_cells])


@kernel
def _number_components(parents: np.ndarray, z: np.ndarray) -> np.ndarray:
    """From 1; empty cells get 0."""
    return number_sets(parents, z.ravel() < np.inf).reshape(z.shape)
