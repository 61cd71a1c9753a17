"""Sorts a stream of points into the blocks of a raster, and reduces them to what each cell holds."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.geometry.voxels import bounds_of, group_rows, voxelise
from urbanbench.pipelines.rasters.blocks import BLOCK, BlockRaster, Key

POINT = np.dtype([("x", "f4"), ("y", "f4"), ("z", "f4"), ("is_ground", "?")])  # in cells from its block's corner
POINTS_AT_ONCE = 1 << 22

# The channels of a raster of samples: one point for each cell, with x and y in cells from the cell's centre.
SAMPLE_CHANNELS = 3
X, Y, Z = range(SAMPLE_CHANNELS)


@dataclass
class Gridder:
    """Cell (0, 0) begins at the origin of the coordinates, so the rasters of neighbouring surveys line up."""

    folder: Path
    cell: float  # in the points' own unit
    keys: set[Key] = field(default_factory=set)
    bounds: np.ndarray = field(default_factory=lambda: np.array([[np.inf] * 2, [-np.inf] * 2]))  # in cells
    ground_count: int = 0

    def add(self, points: np.ndarray, is_ground: np.ndarray) -> None:
        """There must be some, all finite."""
        in_cells = points * [1 / self.cell, 1 / self.cell, 0]
        low, high = np.floor(bounds_of(in_cells))
        self.bounds = np.array([np.minimum(self.bounds[0], low), np.maximum(self.bounds[1], high)])
        self.ground_count += int(np.count_nonzero(is_ground))

        block_of, blocks = voxelise(in_cells, BLOCK)
        groups = group_rows(block_of, len(blocks))
        for index, (x, y, _) in enumerate(blocks.tolist()):
            rows = groups.rows_of(index)
            records = np.empty(len(rows), POINT)
            records["x"] = in_cells[rows, 0] - x * BLOCK
            records["y"] = in_cells[rows, 1] - y * BLOCK
            records["z"] = points[rows, 2]
            records["is_ground"] = is_ground[rows]
            with self._path((x, y)).open("ab") as file:
                file.write(records.tobytes())
            self.keys.add((x, y))

    def reduce(self, key: Key, ground: BlockRaster, top: BlockRaster) -> None:
        """Write the centroid of each cell's ground points, and the height of its highest point."""
        sums = np.zeros((BLOCK, BLOCK, SAMPLE_CHANNELS + 1))
        highest = np.full((BLOCK, BLOCK, SAMPLE_CHANNELS), np.nan, np.float32)
        path = self._path(key)
        with path.open("rb") as file:
            while len(records := np.fromfile(file, POINT, POINTS_AT_ONCE)):
                _accumulate(records, sums, highest)
        path.unlink()
        top.write(key, highest)
        counts = sums[..., -1:]
        if counts.any():
            ground.write(key, sums[..., :-1] / np.where(counts > 0, counts, np.nan))

    def _path(self, key: Key) -> Path:
        return self.folder / f"points_{key[0]}_{key[1]}"


@kernel
def _accumulate(records: np.ndarray, sums: np.ndarray, highest: np.ndarray) -> None:
    for point in records:
        row = min(int(point.x), BLOCK - 1)  # rounding to 32 bits may have reached the block's end
        column = min(int(point.y), BLOCK - 1)
        if not point.z <= highest[row, column, Z]:
            highest[row, column, X] = 0
            highest[row, column, Y] = 0
            highest[row, column, Z] = point.z
        if point.is_ground:
            sums[row, column, X] += point.x - row - 0.5
            sums[row, column, Y] += point.y - column - 0.5
            sums[row, column, Z] += point.z
            sums[row, column, -1] += 1
