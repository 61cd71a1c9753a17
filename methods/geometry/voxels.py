"""Sparse voxel grids: their cost follows the number of points, never the extent."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import in_blocks, kernel


class Grid(NamedTuple):
    voxel_of: np.ndarray  # (n,) each point's voxel
    voxels: np.ndarray  # (m, 3) integer coordinates, in order of first appearance

    def neighbours(self) -> np.ndarray:
        """(m, 27): the occupied voxels around each, itself included, padded with -1."""
        around = np.full((len(self.voxels), 27), -1, np.int32)
        keys, strides = _ordering_keys(self.voxels)
        order = np.argsort(keys)
        in_blocks(_find_neighbours, len(around), keys[order], order, strides, around, block=1 << 15)
        return around


class Groups(NamedTuple):
    """Rows sorted by group: group g is `rows[starts[g]:starts[g + 1]]`."""

    rows: np.ndarray
    starts: np.ndarray

    def gather(self, groups: np.ndarray, most: int | None = None) -> np.ndarray:
        """The rows of these groups, one group after another; evenly thinned to `most` a group."""
        sizes = self.starts[groups + 1] - self.starts[groups]
        taken = sizes if most is None else np.minimum(sizes, most)
        within = np.arange(taken.sum()) - np.repeat(np.cumsum(taken) - taken, taken)
        if most is not None:
            within = within * np.repeat(sizes, taken) // np.repeat(taken, taken)
        return self.rows[np.repeat(self.starts[groups], taken) + within]


def voxelise(points: np.ndarray, size: float) -> Grid:
    return Grid(*_voxelise(points, 1 / size))


def group_rows(group_of: np.ndarray, count: int) -> Groups:
    return Groups(*_counting_sort(group_of.astype(np.int32, copy=False), count))


def tiles_of(points: np.ndarray, margin: float, side: int) -> Iterator[tuple[np.ndarray, int]]:
    """For each square tile, the rows that it owns and then those of its margin; and how many it owns.

    Its `side` is an odd number of margins, so that a small scene about the origin is one tile.
    """
    first, last = np.floor(bounds_of(points) / (margin * side) + 0.5) if len(points) else (0, 1)
    if np.array_equal(first, last):
        yield np.arange(len(points)), len(points)
        return
    grid = voxelise(points * [1.0, 1.0, 0.0] + [margin / 2, margin / 2, 0], margin)
    members, half = group_rows(grid.voxel_of, len(grid.voxels)), side // 2
    number = {(x, y): index for index, (x, y, _) in enumerate(grid.voxels.tolist())}
    for tile_x, tile_y in np.unique((grid.voxels[:, :2] + half) // side, axis=0) * side:
        inner: list[int] = []
        outer: list[int] = []
        for x, y in itertools.product(range(-half - 1, half + 2), repeat=2):
            if (square := number.get((tile_x + x, tile_y + y))) is not None:
                (inner if max(abs(x), abs(y)) <= half else outer).append(square)
        yield members.gather(np.array(inner + outer)), int(np.diff(members.starts)[inner].sum())


@kernel
def bounds_of(points: np.ndarray) -> np.ndarray:
    """The least x and y, and the greatest."""
    low_x = high_x = points[0, 0]
    low_y = high_y = points[0, 1]
    for i in range(len(points)):
        low_x, high_x = min(low_x, points[i, 0]), max(high_x, points[i, 0])
        low_y, high_y = min(low_y, points[i, 1]), max(high_y, points[i, 1])
    return np.array([[low_x, low_y], [high_x, high_y]])


@kernel
def means(group_of: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The mean row of each group, in 32 bits."""
    result, sizes = np.zeros((count, values.shape[1]), np.float32), np.zeros((count, 1), np.float32)
    for i, group in enumerate(group_of):
        sizes[group, 0] += 1
        for channel in range(values.shape[1]):
            result[group, channel] += values[i, channel]
    result /= sizes
    return result


@kernel
def _slot(x: int, y: int, z: int, voxels: np.ndarray, table: np.ndarray) -> int:
    """Where this voxel is in the table, or where it would go."""
    mask = len(table) - 1
    slot = ((x * 0x2545F4914F6CDD1D + y * 0x1B873593CC9E2D51 + z * 0x3C6EF372FE94F82B) >> 30) & mask
    while table[slot] >= 0:
        found = table[slot]
        if voxels[found, 0] == x and voxels[found, 1] == y and voxels[found, 2] == z:
            break
        slot = (slot + 1) & mask
    return slot


@kernel
def _voxelise(points: np.ndarray, per_metre: float) -> tuple[np.ndarray, np.ndarray]:
    voxel_of = np.empty(len(points), np.int32)
    voxels = np.empty((len(points), 3), np.int64)
    table = np.full(1024, -1, np.int32)  # of voxel numbers, hashed
    count = i = 0
    while True:
        while i < len(points) and 3 * count < len(table):
            x = int(np.floor(points[i, 0] * per_metre))
            y = int(np.floor(points[i, 1] * per_metre))
            z = int(np.floor(points[i, 2] * per_metre))
            slot = _slot(x, y, z, voxels, table)
            if table[slot] < 0:
                table[slot] = count
                voxels[count, 0], voxels[count, 1], voxels[count, 2] = x, y, z
                count += 1
            voxel_of[i] = table[slot]
            i += 1
        if 3 * count < len(table):
            return voxel_of, voxels[:count].copy()
        table = np.full(4 * len(table), -1, np.int32)
        for voxel in range(count):
            table[_slot(voxels[voxel, 0], voxels[voxel, 1], voxels[voxel, 2], voxels, table)] = voxel


def _ordering_keys(voxels: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """A number for each voxel that grows by 1 along z, and by the strides along x and y."""
    axes = [voxels[:, axis] - voxels[:, axis].min() for axis in range(3)]
    if math.prod(int(axis.max()) + 2 for axis in axes) >= 2**62:  # far strays: close up the empty stretches
        for index, axis in enumerate(axes):
            used, place = np.unique(axis, return_inverse=True)
            axes[index] = np.cumsum(np.minimum(np.diff(used, prepend=0), 2))[place]
    along_y = int(axes[2].max()) + 2
    along_x = along_y * (int(axes[1].max()) + 2)
    return axes[0] * along_x + axes[1] * along_y + axes[2], (along_x, along_y)


@kernel
def _find_neighbours(
    start: int, stop: int, keys: np.ndarray, order: np.ndarray, strides: tuple[int, int], around: np.ndarray
) -> None:
    """In sorted order, each of a voxel's nine neighbouring columns lies at a cursor that only moves forwards."""
    steps = np.array([x * strides[0] + y * strides[1] for x in (-1, 0, 1) for y in (-1, 0, 1)])
    cursors = np.searchsorted(keys, keys[start] + steps - 1)
    for i in range(start, stop):
        count = 0
        for column in range(9):
            middle, at = keys[i] + steps[column], cursors[column]
            while at < len(keys) and keys[at] < middle - 1:
                at += 1
            cursors[column] = at
            while at < len(keys) and keys[at] <= middle + 1:
                around[order[i], count] = order[at]
                count, at = count + 1, at + 1


@kernel
def _counting_sort(group_of: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    starts = np.zeros(count + 2, np.int64)
    for group in group_of:
        starts[group + 2] += 1
    for group in range(count):
        starts[group + 2] += starts[group + 1]
    rows = np.empty(len(group_of), np.int64)
    for row in range(len(group_of)):
        rows[starts[group_of[row] + 1]] = row
        starts[group_of[row] + 1] += 1
    return rows, starts[:-1]
