"""Cuts a rectangle into convex cells: a binary space partition (BSP) in the plane.

A segment cuts right through each cell that it enters, and through no other. So cells are closed even where segments
do not meet, and their number grows with that of the segments, not with its square.
"""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import kernel

NO_LINE = -1
ON_LINE_M = 1e-7


class Partition(NamedTuple):
    lines: np.ndarray  # of each segment: its direction's x and y, and the signed distance of the origin to its left
    line_of_node: np.ndarray  # NO_LINE for a leaf of the tree
    below_node: np.ndarray  # its left child, which the right one follows; or a leaf's cell
    corners: np.ndarray  # (n, 2) of all the cells, each anticlockwise
    line_of_side: np.ndarray  # for the side that starts at each corner
    starts: np.ndarray  # of each cell's corners, and where the last end

    def cells_at(self, points: np.ndarray) -> np.ndarray:
        return _locate(self.lines, self.line_of_node, self.below_node, np.ascontiguousarray(points[:, :2]))

    def centres(self) -> np.ndarray:
        return np.add.reduceat(self.corners, self.starts[:-1]) / np.diff(self.starts)[:, None]

    def next_corners(self) -> np.ndarray:
        following = np.arange(1, len(self.corners) + 1)
        following[self.starts[1:] - 1] = self.starts[:-1]
        return self.corners[following]

    def areas(self) -> np.ndarray:
        x, y = self.corners.T
        next_x, next_y = self.next_corners().T
        return np.add.reduceat(x * next_y - y * next_x, self.starts[:-1]) / 2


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
    return Partition(lines, *_cut(np.ascontiguousarray(segments), lines, *low, *high))


def shared_sides(partition: Partition) -> SharedSides:
    on_line = np.flatnonzero(partition.line_of_side != NO_LINE)
    lines = partition.line_of_side[on_line]
    cells = np.searchsorted(partition.starts, on_line, "right") - 1
    directions = partition.lines[lines, :2]
    firsts = np.einsum("ij,ij->i", partition.corners[on_line], directions)
    lasts = np.einsum("ij,ij->i", partition.next_corners()[on_line], directions)
    lows = np.minimum(firsts, lasts)
    order = np.lexsort([lows, lines])
    is_left = (firsts < lasts)[order]
    pairs, spans = _overlaps(order[is_left], order[~is_left], lines, lows, np.maximum(firsts, lasts))
    shared_lines = lines[pairs[:, 0]]
    x, y, offsets = partition.lines[shared_lines].T[:, :, None]
    ends = np.stack([spans * x + offsets * y, spans * y - offsets * x], axis=2)
    return SharedSides(cells[pairs], ends, shared_lines)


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
    lefts: np.ndarray, rights: np.ndarray, lines: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of sides that overlap, and from where to where. Both lists are sorted by line, and then along it."""
    pairs = np.empty((len(lines), 2), np.int64)
    spans = np.empty((len(lines), 2))
    count = next_left = next_right = 0
    while next_left < len(lefts) and next_right < len(rights):
        left = lefts[next_left]
        right = rights[next_right]
        pairs[count, 0] = left
        pairs[count, 1] = right
        spans[count, 0] = max(lows[left], lows[right])
        spans[count, 1] = min(highs[left], highs[right])
        count += lines[left] == lines[right] and spans[count, 1] - spans[count, 0] > ON_LINE_M
        if (lines[left], highs[left]) < (lines[right], highs[right]):
            next_left += 1
        else:
            next_right += 1
    return pairs[:count], spans[:count]
