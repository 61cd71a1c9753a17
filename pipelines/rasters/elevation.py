"""The digital terrain model (DTM), the surface model (DSM) and their difference (nDSM), a block at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from urbanbench.benchmark.system.progress import with_progress
from urbanbench.benchmark.system.threads import parallel_map, thread_count
from urbanbench.formats.geotiff import RasterKind
from urbanbench.methods.geometry.morphology import binary_dilation
from urbanbench.pipelines.rasters.blocks import BLOCK, BlockRaster, Key, keys_near
from urbanbench.pipelines.rasters.gridding import SAMPLE_CHANNELS, Gridder, Z
from urbanbench.pipelines.rasters.interpolation import Interpolator

MAX_GAP_M = 40.0  # a wider square with no points is outside the survey
SURFACE_GAP_SPACINGS = 4  # a wider one is water or shadow, where the surface is the terrain


@dataclass
class ElevationRaster:
    gridder: Gridder
    kind: RasterKind
    cell_m: float
    spacing_m: float  # between the points

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each one's first cell and its heights, indexed by x and y. They are NaN outside the survey."""
        gridder = self.gridder
        bounds = gridder.bounds.astype(np.int64)
        ground, self.top = (BlockRaster(gridder.folder / name, SAMPLE_CHANNELS) for name in ("ground", "top"))
        parallel_map(partial(gridder.reduce, ground=ground, top=self.top), gridder.keys)

        first, last = bounds // BLOCK
        near = keys_near(gridder.keys, math.ceil(self._radius(MAX_GAP_M) / BLOCK))
        keys = {key for key in near if ((first <= key) & (key <= last)).all()}
        self.terrain = Interpolator(ground, bounds) if gridder.ground_count else None
        self.surface = Interpolator(self.top, bounds) if self.kind != "dtm" else None
        for interpolator in filter(None, (self.terrain, self.surface)):
            interpolator.prepare(keys)
        for batch in itertools.batched(
            with_progress(sorted(keys), "interpolating", "block"), thread_count(), strict=False
        ):
            for key, heights in zip(batch, parallel_map(self._heights, batch), strict=True):
                yield np.multiply(key, BLOCK), heights

    def _heights(self, key: Key) -> np.ndarray:
        if self.surface is None:
            assert self.terrain
            heights = self.terrain.block(key)
        elif self.terrain is None:
            heights = self.surface.block(key)
        else:
            terrain = self.terrain.block(key)
            is_seen = self._covered(key, SURFACE_GAP_SPACINGS * self.spacing_m)
            above = np.where(is_seen, np.maximum(self.surface.block(key) - terrain, 0), 0)
            heights = above if self.kind == "ndsm" else terrain + above
        return np.where(self._covered(key, max(MAX_GAP_M, SURFACE_GAP_SPACINGS * self.spacing_m)), heights, np.nan)

    def _covered(self, key: Key, gap_m: float) -> np.ndarray:
        """The cells with points, and the gaps between them that are narrower than this: a binary closing."""
        radius = self._radius(gap_m)
        halo = 2 * radius
        has_points = ~np.isnan(self.top.read_block(key, halo)[..., Z])
        is_far = ~binary_dilation(has_points, radius)
        # A gap is not taken to go on past the raster's edge, or sparse points would leave that ragged.
        first, last = self.gridder.bounds - np.multiply(key, BLOCK) + halo
        for axis, cells in enumerate(np.ogrid[: len(is_far), : len(is_far)]):
            is_far &= (cells >= first[axis]) & (cells <= last[axis])
        return ~binary_dilation(is_far, radius)[halo:-halo, halo:-halo]

    def _radius(self, gap_m: float) -> int:
        return min(math.ceil(gap_m / 2 / self.cell_m), BLOCK)
