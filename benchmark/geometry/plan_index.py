"""Finds the points that lie in a polygon, seen from above."""

import numpy as np
import shapely
from numpy.typing import ArrayLike

from urbanbench.benchmark.system.threads import exact_kernel, kernel

CELL_M = 4.0
MAX_CELLS = 2.0**25  # from pole to pole
LAST_KEY = 2**62


class PlanIndex:
    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        x = np.floor(points[:, 0] / CELL_M)
        y = np.floor(points[:, 1] / CELL_M)
        keys = (x * MAX_CELLS + y).astype(np.int64)
        self._order = np.argsort(keys)
        self._starts = np.flatnonzero(np.diff(keys[self._order], prepend=LAST_KEY, append=LAST_KEY))
        firsts = self._order[self._starts[:-1]]
        left = x[firsts] * CELL_M
        bottom = y[firsts] * CELL_M
        self._cells = shapely.STRtree(shapely.box(left, bottom, left + CELL_M, bottom + CELL_M))

    def rows_in(self, polygon: shapely.Polygon) -> np.ndarray:
        """In order."""
        rows = self._rows_near(polygon.bounds)
        return np.sort(rows[is_inside(self.points.take(rows, axis=0), edges_of(polygon))])

    def _rows_near(self, bounds: ArrayLike) -> np.ndarray:
        cells = self._cells.query(shapely.box(*np.asarray(bounds)))
        starts = self._starts[cells]
        sizes = self._starts[cells + 1] - starts
        return self._order[np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())]

    def points_near(self, bounds: ArrayLike) -> np.ndarray:
        """Those in a box, and some more around it."""
        return self.points.take(self._rows_near(bounds), axis=0)

    def points_in(self, polygon: shapely.Polygon) -> np.ndarray:
        return self.points.take(self.rows_in(polygon), axis=0)


def edges_of(polygon: shapely.Polygon) -> np.ndarray:
    """(n, 2, 2), of all its rings."""
    corners, ring_of = shapely.get_coordinates(shapely.get_rings(polygon), return_index=True)
    return np.stack([corners[:-1], corners[1:]], axis=1)[ring_of[:-1] == ring_of[1:]]


@exact_kernel
def is_inside(points: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Of a polygon, by counting crossings. For few edges this is several times as fast as Shapely's index."""
    x = points[:, 0].copy()
    y = points[:, 1].copy()
    inside = np.zeros(len(points), np.bool_)
    for edge in range(len(edges)):
        x0, y0 = edges[edge, 0]
        x1, y1 = edges[edge, 1]
        run = (x1 - x0) / (y1 - y0)
        for i in range(len(points)):
            inside[i] ^= ((y0 > y[i]) != (y1 > y[i])) & (x[i] < x0 + (y[i] - y0) * run)
    return inside


@kernel
def squared_distances_to(points: np.ndarray, edges: np.ndarray, limit: float) -> np.ndarray:
    """From each point to the nearest edge, seen from above; at most `limit` squared."""
    xs = points[:, 0].copy()
    ys = points[:, 1].copy()
    least = np.full(len(points), limit**2)
    for edge in range(len(edges)):
        start_x, start_y = edges[edge, 0]
        along_x = edges[edge, 1, 0] - start_x
        along_y = edges[edge, 1, 1] - start_y
        for i in range(len(points)):
            x = xs[i] - start_x
            y = ys[i] - start_y
            share = min(max((x * along_x + y * along_y) / (along_x**2 + along_y**2), 0.0), 1.0)
            least[i] = min(least[i], (x - share * along_x) ** 2 + (y - share * along_y) ** 2)
    return least
