"""A raster without bounds that is kept on disk, in square blocks. Only those that were written take room."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

BLOCK = 512  # cells a side

Key = tuple[int, int]  # of a block, along x and y


@dataclass
class BlockRaster:
    """Its arrays are indexed by x, y and channel. What was never written is NaN."""

    prefix: Path  # of its files' names
    channels: int
    keys: set[Key] = field(default_factory=set)

    def write(self, key: Key, block: np.ndarray) -> None:
        self._path(key).write_bytes(block.astype(np.float32).tobytes())
        self.keys.add(key)

    def read(self, corner: np.ndarray, side: int) -> np.ndarray:
        """The square whose first cell is `corner`."""
        window = np.full((side, side, self.channels), np.nan, np.float32)
        spans = [range(first // BLOCK, (first + side - 1) // BLOCK + 1) for first in corner.tolist()]
        for key in self.keys.intersection(itertools.product(*spans)):
            block = np.memmap(self._path(key), np.float32, "r", shape=(BLOCK, BLOCK, self.channels))
            offset = np.multiply(key, BLOCK) - corner
            low = np.maximum(offset, 0)
            high = np.minimum(offset + BLOCK, side)
            window[slices(low, high)] = block[slices(low - offset, high - offset)]
        return window

    def read_block(self, key: Key, halo: int = 0) -> np.ndarray:
        """With so many cells around it."""
        return self.read(np.multiply(key, BLOCK) - halo, BLOCK + 2 * halo)

    def _path(self, key: Key) -> Path:
        return self.prefix.with_name(f"{self.prefix.name}_{key[0]}_{key[1]}")


def slices(low: np.ndarray, high: np.ndarray) -> tuple[slice, ...]:
    return tuple(map(slice, low, high, strict=True))


def keys_near(keys: Iterable[Key], radius: int) -> set[Key]:
    """The blocks within so many blocks of these."""
    steps = range(-radius, radius + 1)
    return {(x + along_x, y + along_y) for x, y in keys for along_x in steps for along_y in steps}
