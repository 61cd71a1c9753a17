"""A smooth surface through scattered samples, by multigrid relaxation.

Each level starts from the next coarser one, and spreads what that misses at its own samples over the empty cells. A
cell depends on a few neighbours at each level and never on where blocks end, so there are no seams.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from urbanbench.benchmark.system.threads import exact_kernel, parallel_map
from urbanbench.pipelines.rasters.blocks import BLOCK, BlockRaster, Key, slices
from urbanbench.pipelines.rasters.gridding import SAMPLE_CHANNELS, X, Y, Z

ROUNDS = 2  # the second corrects for the slopes that the first has changed
SWEEPS = 7  # a round
HALO = ROUNDS * (SWEEPS + 1)  # even
COARSE_HALO = HALO // 2 + 1


@dataclass
class Interpolator:
    """`samples` must hold some. Heights are given within `bounds`, the first and the last cell."""

    samples: BlockRaster
    bounds: np.ndarray
    coarser: Interpolator | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        prefix = self.samples.prefix
        self.heights = BlockRaster(prefix.with_name(f"{prefix.name}_heights"), 1)
        if np.ptp(self.bounds, axis=0).max() <= 1:
            self.mean_height = float(np.nanmean(self.samples.read(self.bounds[0], 2)[..., Z]))
            return
        halved = BlockRaster(prefix.with_name(f"{prefix.name}+"), SAMPLE_CHANNELS)
        parallel_map(partial(self._halve, halved), {(x // 2, y // 2) for x, y in self.samples.keys})
        self.coarser = Interpolator(halved, self.bounds // 2)

    def prepare(self, keys: set[Key]) -> None:
        """Compute what `block` needs for these, at all the coarser levels."""
        if self.coarser is None:
            return
        needed = set()
        first, last = self.coarser.bounds // BLOCK
        for key in keys:
            low = self._coarse_corner(key)
            for step in np.ndindex(2, 2):
                corner = low + np.multiply(step, BLOCK // 2 + 2 * COARSE_HALO - 1)
                needed.add(tuple(np.clip(corner // BLOCK, first, last).tolist()))
        self.coarser.prepare(needed)
        parallel_map(self.coarser._store, needed)

    def block(self, key: Key) -> np.ndarray:
        if self.coarser is None:
            return np.full((BLOCK, BLOCK), self.mean_height)
        # Only the part that lies within the bounds is relaxed, which is next to nothing at the coarse levels.
        corner = np.multiply(key, BLOCK) - HALO
        low = np.clip(self.bounds[0] - corner, 0, BLOCK + 2 * HALO)
        high = np.clip(self.bounds[1] + 1 - corner, low, BLOCK + 2 * HALO)
        inside = slices(low, high)
        coarse_corner = self._coarse_corner(key)
        coarse = self.coarser.heights.read(coarse_corner, BLOCK // 2 + 2 * COARSE_HALO)[..., 0]
        heights = np.full((BLOCK + 2 * HALO,) * 2, np.nan)
        heights[inside] = _upsample(coarse, low, high, self.coarser.bounds - coarse_corner)
        heights[inside] = _relax(heights[inside].copy(), self.samples.read_block(key, HALO)[inside].copy())
        return heights[HALO:-HALO, HALO:-HALO]

    def _store(self, key: Key) -> None:
        self.heights.write(key, self.block(key))

    def _coarse_corner(self, key: Key) -> np.ndarray:
        return np.multiply(key, BLOCK // 2) - COARSE_HALO

    def _halve(self, halved: BlockRaster, key: Key) -> None:
        halved.write(key, _centroids_of_four(self.samples.read(np.multiply(key, 2 * BLOCK), 2 * BLOCK)))


@exact_kernel
def _centroids_of_four(samples: np.ndarray) -> np.ndarray:
    halved = np.empty((BLOCK, BLOCK, SAMPLE_CHANNELS), np.float32)
    for row in range(BLOCK):
        for column in range(BLOCK):
            x = y = z = count = 0.0
            for i in range(2 * row, 2 * row + 2):
                for j in range(2 * column, 2 * column + 2):
                    if not np.isnan(samples[i, j, Z]):
                        x += (samples[i, j, X] + i % 2 - 0.5) / 2
                        y += (samples[i, j, Y] + j % 2 - 0.5) / 2
                        z += samples[i, j, Z]
                        count += 1
            halved[row, column, X] = x / count
            halved[row, column, Y] = y / count
            halved[row, column, Z] = z / count
    return halved


@exact_kernel
def _upsample(coarse: np.ndarray, low: np.ndarray, high: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The fine cells from `low` to `high`, bilinearly. The slope goes on past the coarse cells' `bounds`."""
    fine = np.empty((high[0] - low[0], high[1] - low[1]))
    for row in range(len(fine)):
        x0, x1, along_x = _bracket(row + low[0], bounds[0, 0], bounds[1, 0])
        for column in range(fine.shape[1]):
            y0, y1, along_y = _bracket(column + low[1], bounds[0, 1], bounds[1, 1])
            first = (1 - along_y) * coarse[x0, y0] + along_y * coarse[x0, y1]
            second = (1 - along_y) * coarse[x1, y0] + along_y * coarse[x1, y1]
            fine[row, column] = (1 - along_x) * first + along_x * second
    return fine


@exact_kernel
def _bracket(fine_index: int, first: int, last: int) -> tuple[int, int, float]:
    """The two coarse cells that a fine one is interpolated from, and the share of the second."""
    position = fine_index / 2 + 0.75
    before = max(min(int(position), last - 1), first)
    return before, min(before + 1, last), position - before


@exact_kernel
def _relax(heights: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Move the surface onto the samples, and the cells between them by the mean of their neighbours' moves."""
    rows, columns = heights.shape
    for _ in range(ROUNDS):
        moves = np.zeros((rows, columns))
        for row in range(rows):
            west = max(row - 1, 0)
            east = min(row + 1, rows - 1)
            for column in range(columns):
                if np.isnan(samples[row, column, Z]):
                    continue
                south = max(column - 1, 0)
                north = min(column + 1, columns - 1)
                slope_x = (heights[east, column] - heights[west, column]) / max(east - west, 1)
                slope_y = (heights[row, north] - heights[row, south]) / max(north - south, 1)
                rise = slope_x * samples[row, column, X] + slope_y * samples[row, column, Y]
                moves[row, column] = samples[row, column, Z] - rise - heights[row, column]
        spread = moves.copy()
        for _ in range(SWEEPS):
            for row in range(rows):
                for column in range(columns):
                    if np.isnan(samples[row, column, Z]):
                        around = moves[max(row - 1, 0), column] + moves[min(row + 1, rows - 1), column]
                        around += moves[row, max(column - 1, 0)] + moves[row, min(column + 1, columns - 1)]
                        # With the cell's own move, or a chequerboard would swing for ever.
                        spread[row, column] = (around + moves[row, column]) / 5
            moves, spread = spread, moves
        heights += moves
    return heights
