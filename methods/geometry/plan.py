"""A scene seen from above, tile by tile, with an estimate of its ground."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from urbanbench.benchmark.system.threads import kernel, parallel_map
from urbanbench.methods.geometry.voxels import tiles_of

CELL_M = 0.5
MARGIN_M = 40.0
TILE_MARGINS = 9  # a tile's side
# Ground is what an opening leaves in place: each window, in metres, with the rise that it forgives.
OPENINGS = ((1.5, 0.15), (4.5, 0.3), (12.5, 0.7), (40.5, 2.0))


@dataclass(frozen=True, eq=False)
class Plan:
    """Each point is owned by one tile. `cells` and `z` follow `rows`; the rest are rasters."""

    rows: np.ndarray  # the points that it owns, then those of its margin
    owned: int
    cells: np.ndarray
    z: np.ndarray
    lowest: np.ndarray  # infinite where empty
    highest: np.ndarray
    openings: list[np.ndarray]  # the lowest surface, less whatever is narrower than each window
    ground: np.ndarray


def plans_of(points: np.ndarray) -> Iterator[Plan]:
    return (_plan(points, rows, owned) for rows, owned in tiles_of(points, MARGIN_M, TILE_MARGINS))


def _plan(points: np.ndarray, rows: np.ndarray, owned: int) -> Plan:
    cells, z, lowest, highest = _extremes(points, rows)

    def opened(window: float) -> np.ndarray:
        eroded = ndimage.minimum_filter(lowest, round(window / CELL_M), mode="nearest")
        return ndimage.maximum_filter(
            np.where(np.isfinite(lowest), eroded, -np.inf), round(window / CELL_M), mode="nearest"
        )

    openings = parallel_map(opened, [window for window, _ in OPENINGS])
    is_ground = np.isfinite(lowest)
    for surface, (_, rise) in zip(openings, OPENINGS, strict=True):
        is_ground &= lowest <= surface + rise
    closest = ndimage.distance_transform_edt(~is_ground, return_distances=False, return_indices=True)
    return Plan(rows, owned, cells, z, lowest, highest, openings, ndimage.uniform_filter(lowest[*closest], 3))


@kernel
def _extremes(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    cells, z = np.empty((len(rows), 2), np.int32), np.empty(len(rows), np.float32)
    first_x, first_y = np.floor(points[rows[0], 0] / CELL_M), np.floor(points[rows[0], 1] / CELL_M)
    for i, row in enumerate(rows):
        cells[i, 0], cells[i, 1] = (
            np.floor(points[row, 0] / CELL_M) - first_x,
            np.floor(points[row, 1] / CELL_M) - first_y,
        )
        z[i] = points[row, 2]
    cells[:, 0] -= cells[:, 0].min()
    cells[:, 1] -= cells[:, 1].min()
    lowest = np.full((cells[:, 0].max() + 1, cells[:, 1].max() + 1), np.inf, np.float32)
    highest = -lowest
    for i in range(len(rows)):
        x, y = cells[i, 0], cells[i, 1]
        lowest[x, y], highest[x, y] = min(lowest[x, y], z[i]), max(highest[x, y], z[i])
    return cells, z, lowest, highest
