"""Cuts a rectangle into convex cells: a binary space partition (BSP) in the plane.

A segment cuts right through each cell that it enters, and through no other. So cells are closed even where segments
do not meet, and their number grows with that of the segments, not with its square.
"""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import kernel

NO_LINE = -1
ON_LINE_M = 1e-7

# The columns of a table of sides: how far along its line each begins and ends, whether its cell is left of that line,
# and the cell.
LOW, HIGH, IS_LEFT, CELL = range(4)


class Partition(NamedTuple):
    lines: np.ndarray  # of each segment: its direction's x and y, and the signed distance of the origin to its left
    line_of_node: np.ndarray  # NO_LINE for a leaf of the tree
    below_node: np.ndarray  # its left child, which the right one follows; or a leaf's cell
    corners: np.ndarray  # (n, 2) of all the cells, each anticlockwise
    line_of_side: np.ndarray  # for the side that starts at each corner
    starts: np.ndarray  # of each cell's corners, and where the last end
    centres: np.ndarray
    areas: np.ndarray

    def cells_at(self, points: np.ndarray) -> np.ndarray:
        return _locate(self.lines, self.line_of_node, self.below_node, np.ascontiguousarray(points[:, :2]))


class SharedSides(NamedTuple):
    """The stretches that two cells have in common, in order along each line."""

    cells: np.ndarray  # (n, 2): the left one and the right one
    ends: np.ndarray  # (n, 2, 2)
    lines: np.ndarray

    def select(self, rows: np.ndarray) -> SharedSides:
        return SharedSides(*(values[rows] for values in self))


def partition_by(segments: np.ndarray, low: np.ndarray, high: np.ndarray) -> Partition:
    """Earlier segments make longer cuts."""
    steps = segments[:, 1] - segments[:, 0]
    directions = steps / np.hypot(*steps.T)[:, None]
    offsets = directions[:, 1] * segments[:, 0, 0] - directions[:, 0] * segments[:, 0, 1]
    lines = np.column_stack([directions, offsets])
    line_of_node, below_node, corners, line_of_side, starts = _cut(np.ascontiguousarray(segments), lines, *low, *high)
    return Partition(lines, line_of_node, below_node, corners, line_of_side, starts, *_measure(corners, starts))


def shared_sides(partition: Partition) -> SharedSides:
    spans = _spans(partition.corners, partition.starts, partition.line_of_side, partition.lines)
    order = np.lexsort([spans[:, LOW], partition.line_of_side, spans[:, IS_LEFT]])
    order = order[partition.line_of_side[order] != NO_LINE]
    return SharedSides(*_overlaps(spans, order, partition.line_of_side, partition.lines))


@kernel
def _measure(corners: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean corner of each cell, and its area."""
    centres = np.zeros((len(starts) - 1, 2))
    areas = np.zeros(len(centres))
    for cell in range(len(centres)):
        previous = starts[cell + 1] - 1
        for corner in range(starts[cell], starts[cell + 1]):
            areas[cell] += (corners[previous, 0] + corners[corner, 0]) * (corners[corner, 1] - corners[previous, 1]) / 2
            for axis in range(2):
                centres[cell, axis] += corners[corner, axis] / (starts[cell + 1] - starts[cell])
            previous = corner
    return centres, areas


@kernel
def _spans(corners: np.ndarray, starts: np.ndarray, line_of_side: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """A table with a row for each side."""
    spans = np.empty((len(corners), 4))
    for cell in range(len(starts) - 1):
        for side in range(starts[cell], starts[cell + 1]):
            following = side + 1 if side + 1 < starts[cell + 1] else starts[cell]
            x, y, _ = lines[line_of_side[side]]
            first = corners[side, 0] * x + corners[side, 1] * y
            last = corners[following, 0] * x + corners[following, 1] * y
            spans[side, LOW] = min(first, last)
            spans[side, HIGH] = max(first, last)
            spans[side, IS_LEFT] = first < last
            spans[side, CELL] = cell
    return spans


@kernel
def _left_of(lines: np.ndarray, line: int, x: float, y: float) -> float:
    return lines[line, 0] * y - lines[line, 1] * x + lines[line, 2]


@kernel
def _cut(
    segments: np.ndarray, lines: np.ndarray, left: float, bottom: float, right: float, top: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The rest of a `Partition`."""
    corners = [(left, bottom, NO_LINE), (right, bottom, NO_LINE), (right, top, NO_LINE), (left, top, NO_LINE)]
    starts = [0, 4]  # of each node's polygon
    line_of_node = [NO_LINE]
    below_node = [0]
    for line in range(len(segments)):
        stack = [(0, segments[line, 0, 0], segments[line, 0, 1], segments[line, 1, 0], segments[line, 1, 1])]
        while stack:
            node, x0, y0, x1, y1 = stack.pop()
            if line_of_node[node] != NO_LINE:
                _pass_down(stack, lines, line_of_node[node], below_node[node], x0, y0, x1, y1)
            elif _split(corners, starts, node, lines, line):
                line_of_node[node] = line
                below_node[node] = len(line_of_node)
                for _ in range(2):
                    line_of_node.append(NO_LINE)
                    below_node.append(0)

    cell_corners = np.empty((len(corners), 2))
    line_of_side = np.empty(len(corners), np.int64)
    cell_starts = [0]
    count = 0
    for node in range(len(line_of_node)):
        if line_of_node[node] == NO_LINE:
            below_node[node] = len(cell_starts) - 1
            for corner in range(starts[node], starts[node + 1]):
                cell_corners[count, 0], cell_corners[count, 1], line_of_side[count] = corners[corner]
                count += 1
            cell_starts.append(count)
    return (
        np.array(line_of_node),
        np.array(below_node),
        cell_corners[:count],
        line_of_side[:count],
        np.array(cell_starts),
    )


@kernel
def _pass_down(
    stack: list[tuple[int, float, float, float, float]],
    lines: np.ndarray,
    line: int,
    left_child: int,
    x0: float,
    y0: float,
    x1: float,
    y1: float,
) -> None:
    """Each child gets the part of a segment that lies on its side of the line."""
    first = _left_of(lines, line, x0, y0)
    last = _left_of(lines, line, x1, y1)
    if min(first, last) < -ON_LINE_M and max(first, last) > ON_LINE_M:
        share = first / (first - last)
        x = x0 + share * (x1 - x0)
        y = y0 + share * (y1 - y0)
        stack.append((left_child + (first < 0), x0, y0, x, y))
        stack.append((left_child + (last < 0), x, y, x1, y1))
    elif max(abs(first), abs(last)) > ON_LINE_M:
        stack.append((left_child + (first + last < 0), x0, y0, x1, y1))


@kernel
def _split(corners: list[tuple[float, float, int]], starts: list[int], node: int, lines: np.ndarray, line: int) -> bool:
    """Appends the polygon's left and right half, if the line runs through it."""
    start = starts[node]
    count = starts[node + 1] - start
    distances = [_left_of(lines, line, corners[start + i][0], corners[start + i][1]) for i in range(count)]
    if min(distances) >= -ON_LINE_M or max(distances) <= ON_LINE_M:
        return False
    for sign in (1, -1):
        for i in range(count):
            x, y, side = corners[start + i]
            next_x, next_y, _ = corners[start + (i + 1) % count]
            here = sign * distances[i]
            there = sign * distances[(i + 1) % count]
            if here >= -ON_LINE_M:
                runs_along = here <= ON_LINE_M and there < -ON_LINE_M
                corners.append((x, y, line if runs_along else side))
            if min(here, there) < -ON_LINE_M and max(here, there) > ON_LINE_M:
                share = here / (here - there)
                corners.append((x + share * (next_x - x), y + share * (next_y - y), line if here > 0 else side))
        starts.append(len(corners))
    return True


@kernel
def _locate(lines: np.ndarray, line_of_node: np.ndarray, below_node: np.ndarray, xy: np.ndarray) -> np.ndarray:
    cells = np.empty(len(xy), np.int64)
    for i in range(len(xy)):
        node = 0
        while line_of_node[node] != NO_LINE:
            node = below_node[node] + (_left_of(lines, line_of_node[node], xy[i, 0], xy[i, 1]) < 0)
        cells[i] = below_node[node]
    return cells


@kernel
def _overlaps(
    spans: np.ndarray, order: np.ndarray, line_of_side: np.ndarray, lines: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The parts of `SharedSides`. `order` has the sides of right cells and then of left ones, by line and along it."""
    cells = np.empty((len(order), 2), np.int64)
    ends = np.empty((len(order), 2, 2))
    shared_lines = np.empty(len(order), np.int64)
    first_left = 0
    while first_left < len(order) and not spans[order[first_left], IS_LEFT]:
        first_left += 1
    count = next_right = 0
    next_left = first_left
    while next_left < len(order) and next_right < first_left:
        left = order[next_left]
        right = order[next_right]
        line = line_of_side[left]
        low = max(spans[left, LOW], spans[right, LOW])
        high = min(spans[left, HIGH], spans[right, HIGH])
        if line == line_of_side[right] and high - low > ON_LINE_M:
            x, y, offset = lines[line]
            for end, along in enumerate((low, high)):
                ends[count, end, 0] = along * x + offset * y
                ends[count, end, 1] = along * y - offset * x
            cells[count, 0] = spans[left, CELL]
            cells[count, 1] = spans[right, CELL]
            shared_lines[count] = line
            count += 1
        if (line, spans[left, HIGH]) < (line_of_side[right], spans[right, HIGH]):
            next_left += 1
        else:
            next_right += 1
    return cells[:count], ends[:count], shared_lines[:count]
