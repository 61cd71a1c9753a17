"""Divides a cloud into patches whose rasters stay small, however far apart its points lie."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from urbanbench.methods.geometry.voxels import bounds_of
from urbanbench.methods.ground.cells import MIN_CELL_SIZE_M, point_spacing

TERRAIN_MARGIN_M = 200.0  # from anywhere on a roof of 300 m, two of its walls lie within this
MIN_DIVISIBLE_M = 3 * TERRAIN_MARGIN_M
MAX_CELLS = 3_000_000
SAME_SPACING_RATIO = 1.5  # within this, a patch keeps its parent's spacing, so that those of an even survey agree

# A raster that exceeds both is mostly empty.
SMALL_RASTER_CELLS = 20_000
MAX_CELLS_PER_POINT = 10


class RasterPatch(NamedTuple):
    points: np.ndarray  # its own, and then those of its margin
    rows: np.ndarray | slice  # of its own points, in the cloud
    owned: int  # how many those are
    bounds: np.ndarray
    spacing: float  # metres between points
    cell_size: float


def split_into_patches(points: np.ndarray, points_per_cell: float) -> Iterator[RasterPatch]:
    return _split(points, None, len(points), points_per_cell, parent_spacing=np.inf)


def _split(
    points: np.ndarray, rows: np.ndarray | None, owned: int, points_per_cell: float, parent_spacing: float
) -> Iterator[RasterPatch]:
    """Halve a patch along its longer side until its raster is small. `rows` is None for the whole cloud."""
    bounds = bounds_of(points)
    spacing = point_spacing(points, points_per_cell)
    if 1 / SAME_SPACING_RATIO < spacing / parent_spacing < SAME_SPACING_RATIO:
        spacing = parent_spacing
    cell_size = max(spacing, MIN_CELL_SIZE_M)
    cell_count = np.prod((bounds[1] - bounds[0]) / cell_size + 1)
    max_cells = max(MAX_CELLS_PER_POINT * len(points), SMALL_RASTER_CELLS)
    is_small = cell_count <= min(max_cells, MAX_CELLS)

    low, high = bounds if owned == len(points) else bounds_of(points[:owned])
    extent = high - low
    if is_small or extent.max() < MIN_DIVISIBLE_M:
        own_rows = slice(None) if rows is None else rows
        yield RasterPatch(points, own_rows, owned, bounds, spacing, cell_size)
        return

    axis = extent.argmax()
    middle = (low[axis] + high[axis]) / 2
    in_first_half = points[:owned, axis] < middle
    for in_half in (in_first_half, ~in_first_half):
        half = np.flatnonzero(in_half)
        with_margin = np.concatenate([half, rows_around(points, half, TERRAIN_MARGIN_M)])
        half_rows = half if rows is None else rows[half]
        yield from _split(points[with_margin], half_rows, len(half), points_per_cell, spacing)


def rows_around(points: np.ndarray, rows: np.ndarray, margin: float) -> np.ndarray:
    """The other rows whose points lie within the margin around the bounding box of these."""
    low, high = bounds_of(points[rows])
    in_margin = np.ones(len(points), bool)
    for coordinates, first, last in zip(points.T, low, high, strict=False):
        in_margin &= (coordinates >= first - margin) & (coordinates <= last + margin)
    in_margin[rows] = False
    return np.flatnonzero(in_margin)
