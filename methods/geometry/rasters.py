"""Rasters of per-point values, and their means over boxes around any cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import in_blocks, kernel


class Box(NamedTuple):
    """A rectangle about a cell, in metres (or whatever the cell size is given in)."""

    height: float
    width: float
    up: float = 0.0
    right: float = 0.0

    def cells(self, cell: float) -> tuple[int, int, int, int]:
        """First row, row past the last, and likewise columns, relative to the cell."""
        half_height, half_width = int(self.height / cell / 2), int(self.width / cell / 2)
        row, column = round(self.up / cell), round(self.right / cell)
        return row - half_height, row + half_height + 1, column - half_width, column + half_width + 1


class Probe(NamedTuple):
    """One feature: a channel's mean over a box, less its mean over another."""

    channel: int
    box: Box
    less: Box | None = None


class Probes:
    """Probes ready to be read. Channel -1 is the share of a box's cells that hold data."""

    def __init__(self, probes: Sequence[Probe], cell: float) -> None:
        boxes = list(dict.fromkeys(box for probe in probes for box in probe[1:] if box is not None))
        self.boxes = np.array([box.cells(cell) for box in boxes], np.int64)
        self.terms = np.array(
            [
                (channel, boxes.index(box), len(boxes) if less is None else boxes.index(less))
                for channel, box, less in probes
            ]
        )

    def __len__(self) -> int:
        return len(self.terms)

    def read(self, table: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` (probes, cells) from a raster's `summed_area`."""
        in_blocks(_read, len(cells), table, self.boxes, self.terms, cells, out, block=4096)


@kernel
def cell_means(cells: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The mean of `values` (channels, points) in each cell, then a channel that holds the count."""
    channels = len(values)
    raster = np.zeros((shape[0], shape[1], channels + 1), np.float32)
    for i in range(len(cells)):
        for channel in range(channels):
            raster[cells[i, 0], cells[i, 1], channel] += values[channel, i]
        raster[cells[i, 0], cells[i, 1], channels] += 1
    for row in range(shape[0]):
        for column in range(shape[1]):
            if raster[row, column, channels] > 1:
                for channel in range(channels):
                    raster[row, column, channel] /= raster[row, column, channels]
    return raster


@kernel
def summed_area(raster: np.ndarray) -> np.ndarray:
    """The raster's last channel must be 1 where a cell holds data; elsewhere all channels are 0."""
    rows, columns, channels = raster.shape
    table = np.zeros((rows + 1, columns + 1, channels))
    running = np.empty(channels)
    for row in range(rows):
        running[:] = 0
        for column in range(columns):
            for channel in range(channels):
                running[channel] += raster[row, column, channel]
                table[row + 1, column + 1, channel] = table[row, column + 1, channel] + running[channel]
    return table


@kernel
def _read(
    start: int, stop: int, table: np.ndarray, boxes: np.ndarray, terms: np.ndarray, cells: np.ndarray, out: np.ndarray
) -> None:
    rows, columns, channels = table.shape[0] - 1, table.shape[1] - 1, table.shape[2]
    flat, stride, batch = table.ravel(), (columns + 1) * channels, 64
    means = np.zeros((len(boxes) + 1, channels, batch), np.float32)  # the extra box stays zero
    for first in range(start, stop, batch):
        count = min(batch, stop - first)
        for box in range(len(boxes)):
            area = (boxes[box, 1] - boxes[box, 0]) * (boxes[box, 3] - boxes[box, 2])
            for i in range(count):
                row, column = cells[first + i, 0], cells[first + i, 1]
                bottom = min(max(row + boxes[box, 0], 0), rows) * stride
                top = min(max(row + boxes[box, 1], 0), rows) * stride
                left = min(max(column + boxes[box, 2], 0), columns) * channels
                right = min(max(column + boxes[box, 3], 0), columns) * channels
                # Unsigned indices spare the check for negative ones.
                a, b = np.uint64(top + right), np.uint64(top + left)
                c, d = np.uint64(bottom + right), np.uint64(bottom + left)
                last = np.uint64(channels - 1)
                filled = flat[a + last] - flat[b + last] - flat[c + last] + flat[d + last]
                share = 1 / filled if filled > 0.5 else 0.0
                for k in range(last):
                    means[box, k, i] = (flat[a + k] - flat[b + k] - flat[c + k] + flat[d + k]) * share
                means[box, last, i] = filled / area
        for term in range(len(terms)):
            plus, minus = means[terms[term, 1], terms[term, 0]], means[terms[term, 2], terms[term, 0]]
            target = out[term, first : first + count]
            for i in range(count):
                target[i] = plus[i] - minus[i]
