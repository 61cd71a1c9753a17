"""Moves the lines of a traced outline onto the points: to the roof's edge, or further in to a wall that shows."""

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.buildings.borders import tops_around

MAX_EAVES_M = 1.0
SEARCH_STEPS = 20
MIN_DROP_M = 1.0  # a point that lies so far under others is on a wall
MAX_PULL_M = 0.5  # of one such point
MAX_SHIFT_CELLS = 2  # from the line to the roof's edge
OUTERMOST_CELLS = 0.2  # the roof's edge lies so far outside the points of a strip so deep


def snap_to_walls(segments: np.ndarray, points: np.ndarray, cell: float, overshoot: float) -> None:
    """In place. The points lie to the right of the segments, which run on for `overshoot` beyond their walls."""
    _snap(segments, points, tops_around(points, cell) - points[:, 2] > MIN_DROP_M, cell, overshoot)


@kernel
def _snap(segments: np.ndarray, points: np.ndarray, is_on_wall: np.ndarray, cell: float, overshoot: float) -> None:
    depths = np.empty(len(points))
    on_wall = np.empty(len(points), np.bool_)
    for segment in segments:
        length = np.hypot(segment[1, 0] - segment[0, 0], segment[1, 1] - segment[0, 1])
        along_x = (segment[1, 0] - segment[0, 0]) / length
        along_y = (segment[1, 1] - segment[0, 1]) / length
        count = 0
        for i in range(len(points)):
            x = points[i, 0] - segment[0, 0]
            y = points[i, 1] - segment[0, 1]
            depths[count] = x * along_y - y * along_x
            on_wall[count] = is_on_wall[i]
            is_beside = overshoot <= x * along_x + y * along_y <= length - overshoot
            count += is_beside and -cell / 2 < depths[count] < MAX_SHIFT_CELLS * cell + MAX_EAVES_M
        rank = int(OUTERMOST_CELLS * (length - 2 * overshoot) / cell)
        if rank >= count:
            continue
        edge = min(depths[np.argsort(depths[:count])[rank]], MAX_SHIFT_CELLS * cell) - OUTERMOST_CELLS * cell
        shift = _best_depth(depths[:count], on_wall[:count], edge)
        for end in range(2):
            segment[end, 0] += shift * along_y
            segment[end, 1] -= shift * along_x


@kernel
def _best_depth(depths: np.ndarray, is_on_wall: np.ndarray, edge: float) -> float:
    """By least squares: a solid has no eaves, so its wall is a compromise between their points and the true wall's."""
    best = edge
    least = np.inf
    for step in range(SEARCH_STEPS):
        wall = edge + step * MAX_EAVES_M / SEARCH_STEPS
        cost = 0.0
        for i in range(len(depths)):
            distance = min(abs(wall - depths[i]), MAX_PULL_M) if is_on_wall[i] else max(wall - depths[i], 0.0)
            cost += distance**2
        if cost < least:
            least = cost
            best = wall
    return best
