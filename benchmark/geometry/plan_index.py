"""Finds the points that lie in a polygon, seen from above."""

import numpy as np
import shapely

CELL_M = 8.0


class PlanIndex:
    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        cells = np.floor(points[:, :2] / CELL_M)
        low = cells.min(axis=0, initial=np.inf)
        keys = ((cells - low) @ [2.0**26, 1]).astype(np.int64)
        self._order = np.argsort(keys, kind="stable")
        self._starts = np.flatnonzero(np.diff(keys[self._order], prepend=-1, append=-2))
        x, y = cells[self._order[self._starts[:-1]]].T * CELL_M
        self._cells = shapely.STRtree(shapely.box(x, y, x + CELL_M, y + CELL_M))

    def rows_in(self, polygon: shapely.Geometry) -> np.ndarray:
        """In order."""
        cells = self._cells.query(polygon).tolist()
        if not cells:
            return np.empty(0, int)
        rows = np.concatenate([self._order[self._starts[cell] : self._starts[cell + 1]] for cell in cells])
        near = self.points.take(rows, axis=0)
        x = near[:, 0]
        y = near[:, 1]
        left, bottom, right, top = polygon.bounds
        in_box = np.flatnonzero((x > left) & (x < right) & (y > bottom) & (y < top))
        return np.sort(rows[in_box[shapely.contains_xy(polygon, x[in_box], y[in_box])]])

    def points_in(self, polygon: shapely.Geometry) -> np.ndarray:
        return self.points.take(self.rows_in(polygon), axis=0)
