"""Dual contouring's first half: samples of the roofs at a grid's nodes, and of their outlines on its edges.

Lengths are in cells. Cell (i, j) has the nodes (i, j) to (i + 1, j + 1), and the grid has a rim of empty cells.
"""

import numpy as np

from urbanbench.benchmark.system.threads import kernel

LAYER_GAP = 1.0
LAYER_POINTS = 4
DIRECTIONS = 72


@kernel
def _gathered(starts: np.ndarray, columns: int, first: tuple[int, int], last: tuple[int, int]) -> np.ndarray:
    """The rows of the points in a block of cells. Points are sorted by cell, so each row of cells is one run."""
    runs = [(starts[i * columns + first[1]], starts[i * columns + last[1] + 1]) for i in range(first[0], last[0] + 1)]
    return np.array([row for start, stop in runs for row in range(start, stop)], np.int64)


@kernel
def surface_samples(points: np.ndarray, normals: np.ndarray, starts: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """For each node: its layer's height there, normal, lowest and highest point. NaN where it has no layer."""
    samples = np.full((shape[0] + 1, shape[1] + 1, 6), np.nan)
    for i in range(1, shape[0]):
        for j in range(1, shape[1]):
            rows = _gathered(starts, shape[1], (i - 1, j - 1), (i, j))
            rows = rows[np.argsort(points[rows, 2])]
            ends = np.append(np.flatnonzero(np.diff(points[rows, 2]) > LAYER_GAP) + 1, len(rows))
            # Each cell's highest layer, and then the lowest of those.
            highest, begin = np.full(4, -1), 0
            for layer, end in enumerate(ends):
                if end - begin >= min(LAYER_POINTS, (len(rows) + 1) // 2):
                    for row in rows[begin:end]:
                        highest[2 * int(points[row, 0] >= i) + int(points[row, 1] >= j)] = layer
                begin = end
            if highest.max() < 0:
                continue
            chosen = highest[highest >= 0].min()
            own = rows[(ends[chosen - 1] if chosen else 0) : ends[chosen]]
            near = own[np.argsort((points[own, 0] - i) ** 2 + (points[own, 1] - j) ** 2)[:LAYER_POINTS]]
            normal, middle = normals[near].sum(axis=0), points[near].sum(axis=0) / len(near)
            normal[2] = max(normal[2], 0.3 * len(near))
            normal /= np.sqrt(np.sum(normal**2))
            samples[i, j, 0] = middle[2] - (normal[0] * (i - middle[0]) + normal[1] * (j - middle[1])) / normal[2]
            samples[i, j, 1:4], samples[i, j, 4], samples[i, j, 5] = normal, points[own[0], 2], points[own[-1], 2]
    return samples


@kernel
def boundary_samples(points: np.ndarray, starts: np.ndarray, shape: tuple[int, int], samples: np.ndarray) -> np.ndarray:
    """For the edge from each node along each axis: the line (a, b, c) with `a x + b y + c = 0` that parts the layers
    of its ends by the widest margin. NaN where they are one layer."""
    lines = np.full((shape[0] + 1, shape[1] + 1, 2, 3), np.nan)
    for i in range(1, shape[0]):
        for j in range(1, shape[1]):
            for axis in range(2):
                here, there = samples[i, j], samples[i + 1 - axis, j + axis]
                if not max(here[4], there[4]) - min(here[5], there[5]) > LAYER_GAP / 2 or np.isnan(here[0] + there[0]):
                    continue
                last = min(i + 1 - axis, shape[0] - 1), min(j + axis, shape[1] - 1)
                rows = _gathered(starts, shape[1], (i - 1, j - 1), last)
                high, sign = (there, 1.0) if there[0] > here[0] else (here, -1.0)
                is_high = points[rows, 2] >= high[4] - LAYER_GAP / 4
                upper, lower, widest = points[rows[is_high]], points[rows[~is_high]], -np.inf
                for turn in range(DIRECTIONS if len(upper) and len(lower) else 0):
                    angle = np.pi * ((turn + 0.5) / DIRECTIONS - 0.5 + axis / 2)
                    a, b = sign * np.cos(angle), sign * np.sin(angle)
                    near, far = np.min(a * upper[:, 0] + b * upper[:, 1]), np.max(a * lower[:, 0] + b * lower[:, 1])
                    if near - far > widest:
                        widest = near - far
                        lines[i, j, axis, 0], lines[i, j, axis, 1], lines[i, j, axis, 2] = a, b, -(near + far) / 2
    return lines
