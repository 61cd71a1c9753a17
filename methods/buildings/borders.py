"""A roof seen from above as a raster, and the borders between the labels of a raster."""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.geometry.voxels import bounds_of

EMPTY = -1
SIDES = ((1, 0), (0, 1), (-1, 0), (0, -1))


class PlanRaster(NamedTuple):
    """Its first index runs along x."""

    values: np.ndarray
    corner: np.ndarray  # the least x and y
    cell: float

    @classmethod
    def over(cls, low: np.ndarray, high: np.ndarray, cell: float) -> PlanRaster:
        shape = ((high - low) // cell).astype(int) + 1
        return cls(np.full(shape, EMPTY), low, cell)

    def cells_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A point outside gets the nearest."""
        return _cells_of(points, self.corner, self.cell, self.values.shape)

    def centres(self, cells: np.ndarray) -> np.ndarray:
        return self.corner + (cells + 0.5) * self.cell


class Border(NamedTuple):
    """A row for each side of a cell that has another label beyond it."""

    positions: np.ndarray  # (n, 2)
    normals: np.ndarray  # (n, 2), from the lower label to the higher
    labels: np.ndarray  # (n, 2), the lower first

    def select(self, rows: np.ndarray) -> Border:
        return Border(*(values[rows] for values in self))


def highest_points(points: np.ndarray, low: np.ndarray, high: np.ndarray, cell: float) -> PlanRaster:
    """The row of the highest point in each cell. An empty cell takes that of a cell nearby."""
    raster = PlanRaster.over(low, high, cell)
    _keep_highest(raster.values, *raster.cells_of(points), points)
    _fill_empty(raster.values)
    return raster


def tops_around(points: np.ndarray, cell: float) -> np.ndarray:
    """For each point, the greatest z in its cell and in the eight around."""
    low, high = bounds_of(points)
    raster = PlanRaster.over(low, high, cell)
    rows, columns = raster.cells_of(points)
    _keep_highest(raster.values, rows, columns, points)
    return _tops_around(raster.values, rows, columns, points)


@kernel
def _cells_of(
    points: np.ndarray, corner: np.ndarray, cell: float, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    cells = np.empty((2, len(points)), np.int64)
    for axis in range(2):
        for i in range(len(points)):
            cells[axis, i] = min(max(int((points[i, axis] - corner[axis]) / cell), 0), shape[axis] - 1)
    return cells[0], cells[1]


@kernel
def _tops_around(highest: np.ndarray, rows: np.ndarray, columns: np.ndarray, points: np.ndarray) -> np.ndarray:
    tops = np.full(len(points), -np.inf)
    for i in range(len(points)):
        for row in range(max(rows[i] - 1, 0), min(rows[i] + 2, highest.shape[0])):
            for column in range(max(columns[i] - 1, 0), min(columns[i] + 2, highest.shape[1])):
                if highest[row, column] != EMPTY:
                    tops[i] = max(tops[i], points[highest[row, column], 2])
    return tops


@kernel
def _keep_highest(raster: np.ndarray, rows: np.ndarray, columns: np.ndarray, points: np.ndarray) -> None:
    for i in range(len(points)):
        other = raster[rows[i], columns[i]]
        if other == EMPTY or points[i, 2] > points[other, 2]:
            raster[rows[i], columns[i]] = i


@kernel
def _fill_empty(raster: np.ndarray) -> None:
    """In place, breadth first."""
    rows, columns = raster.shape
    queue = [(row, column) for row in range(rows) for column in range(columns) if raster[row, column] != EMPTY]
    visited = 0
    while visited < len(queue):
        row, column = queue[visited]
        visited += 1
        for row_step, column_step in SIDES:
            other = (row + row_step, column + column_step)
            if 0 <= other[0] < rows and 0 <= other[1] < columns and raster[other] == EMPTY:
                raster[other] = raster[row, column]
                queue.append(other)


@kernel
def cells_at_borders(labels: np.ndarray) -> np.ndarray:
    """(n, 2, 2): each pair of adjacent cells with different labels, the one with the lower first."""
    rows, columns = labels.shape
    pairs = np.empty((2 * labels.size, 2, 2), np.int32)
    count = 0
    for row in range(rows):
        for column in range(columns):
            for row_step, column_step in SIDES:
                other = (row + row_step, column + column_step)
                if 0 <= other[0] < rows and 0 <= other[1] < columns and labels[other] > labels[row, column]:
                    pairs[count, 0, 0] = row
                    pairs[count, 0, 1] = column
                    pairs[count, 1, 0], pairs[count, 1, 1] = other
                    count += 1
    return pairs[:count].copy()
