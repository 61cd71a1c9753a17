"""Candidate boxes of one class: their support in the labels, their mirror images, and which are the same."""

import numpy as np
from scipy.spatial import KDTree

from urbanbench.benchmark.system.threads import kernel

CELL_M = 0.04
TIGHTEN_M = 0.5  # how far an edge may move
SYMMETRY_RANGE_M, SYMMETRY_STEP_M = 1.6, 0.1  # the authors' 0.3 and 0.02 units
SYMMETRY_POINTS = 600


class Support:
    """Sums the samples' votes over any box: +1 for a sample of the class, -1 for another."""

    def __init__(self, points: np.ndarray, votes: np.ndarray) -> None:
        self.corner = np.tile(points[:, :2].min(axis=0), 2)
        self.table = _summed_votes(points, self.corner, votes)

    def _cells(self, boxes: np.ndarray) -> np.ndarray:
        cells = np.rint((boxes[:, [0, 1, 3, 4]] - self.corner) / CELL_M).astype(np.int64)
        return np.ascontiguousarray(np.clip(cells, 0, np.tile(self.table.shape, 2) - 1))

    def of(self, boxes: np.ndarray) -> np.ndarray:
        left, bottom, right, top = self._cells(boxes).T
        return self.table[right, top] - self.table[left, top] - self.table[right, bottom] + self.table[left, bottom]

    def tightened(self, boxes: np.ndarray) -> np.ndarray:
        """With each edge moved to where the box has most support."""
        result = boxes.copy()
        result[:, [0, 1, 3, 4]] = (
            _tightened(self.table, self._cells(boxes), round(TIGHTEN_M / CELL_M)) * CELL_M + self.corner
        )
        return result


def symmetry_plane(windows: np.ndarray) -> float:
    """The place along the facade where its window points lie closest to their own mirror image."""
    tree, sample = (
        KDTree(windows[:: len(windows) // (10 * SYMMETRY_POINTS) + 1]),
        windows[:: len(windows) // SYMMETRY_POINTS + 1],
    )
    middle = np.quantile(windows[:, 0], [0.01, 0.99]).mean()
    places = middle + np.arange(-SYMMETRY_RANGE_M, SYMMETRY_RANGE_M + 1e-6, SYMMETRY_STEP_M)
    mirrored_points = sample * [-1, 1, 1] + np.outer(2 * places, [1, 0, 0])[:, None]
    return float(places[np.minimum(tree.query(mirrored_points, distance_upper_bound=1.0)[0], 1.0).sum(axis=1).argmin()])


def mirrored(boxes: np.ndarray, plane: float) -> np.ndarray:
    result = boxes.copy()
    result[:, [0, 3]] = 2 * plane - boxes[:, [3, 0]]
    return result


def half_sizes(boxes: np.ndarray) -> np.ndarray:
    """For each of the six edges, half the median size along its axis: the paper's threshold of alignment."""
    return np.tile(np.median(boxes[:, 3:] - boxes[:, :3], axis=0) / 2, 2)


def distinct(boxes: np.ndarray, support: np.ndarray, most: int) -> np.ndarray:
    """Rows of at most `most` boxes: of those whose four edges all agree, the best supported."""
    order = np.argsort(-support, kind="stable")
    edges = (boxes / np.maximum(half_sizes(boxes), 1e-6))[order][:, [0, 1, 3, 4]]
    same, kept = KDTree(edges).query_ball_point(edges, 1.0, p=np.inf), np.ones(len(boxes), bool)
    for index in range(len(boxes)):
        if kept[index]:
            kept[same[index]], kept[index] = False, True
    return order[kept][:most]


@kernel
def _summed_votes(points: np.ndarray, corner: np.ndarray, votes: np.ndarray) -> np.ndarray:
    table = np.zeros(
        (int((points[:, 0].max() - corner[0]) / CELL_M) + 3, int((points[:, 1].max() - corner[1]) / CELL_M) + 3)
    )
    for i in range(len(points)):
        table[int((points[i, 0] - corner[0]) / CELL_M) + 1, int((points[i, 1] - corner[1]) / CELL_M) + 1] += votes[i]
    for x in range(1, table.shape[0]):
        running = 0.0
        for y in range(1, table.shape[1]):
            running += table[x, y]
            table[x, y] = table[x - 1, y] + running
    return table


@kernel
def _tightened(table: np.ndarray, cells: np.ndarray, reach: int) -> np.ndarray:
    result = cells.copy()
    for index in range(len(cells)):
        box = result[index]
        for edge in (0, 2, 1, 3, 0, 2):
            low, high = max(cells[index, edge] - reach, 0), min(cells[index, edge] + reach, table.shape[edge % 2] - 1)
            low, high = (low, min(high, box[edge + 2] - 1)) if edge < 2 else (max(low, box[edge - 2] + 1), high)
            best, first, last = -np.inf, box[edge], box[edge]
            for place in range(low, high + 1):
                box[edge] = place
                total = table[box[2], box[3]] - table[box[0], box[3]] - table[box[2], box[1]] + table[box[0], box[1]]
                if total > best + 1e-6:
                    best, first, last = total, place, place
                elif total > best - 1e-6 and last == place - 1:
                    last = place
            # The gap between two samples leaves a range of equally good places; a hole leaves a long one.
            box[edge] = max((first + last) // 2, last - 2) if edge < 2 else min((first + last + 1) // 2, first + 2)
    return result
