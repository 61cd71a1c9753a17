"""The ground of a town as rasters, which building sites, ditches and canals change. Lengths are metres."""

import numpy as np
from scipy import ndimage

from urbanbench.datasets.synthetic.hills.relief import Relief
from urbanbench.datasets.synthetic.town.solids import Place, Rectangle

MAX_CELLS_A_SIDE = 600
MIN_CELL_M = 0.4
ROUGHNESS_SCALE_M = 0.7

Window = tuple[slice, slice]


class Land:
    def __init__(self, relief: Relief, size: float, roughness: float, random: np.random.Generator) -> None:
        self.cell = max(size / MAX_CELLS_A_SIDE, MIN_CELL_M)
        side = int(size / self.cell) + 2
        xy = np.indices((side, side)).reshape(2, -1).T * self.cell
        clods = ndimage.gaussian_filter(random.normal(size=(side, side)), ROUGHNESS_SCALE_M / self.cell)
        self.z = relief(xy).reshape(side, side) + roughness * clods / clods.std()
        self.herb_height = np.zeros_like(self.z)
        self.is_water = np.zeros(self.z.shape, bool)
        self.is_taken = np.zeros(self.z.shape, bool)  # by a building or by water

    def heights(self, xy: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(self.z, xy.T / self.cell, order=1, mode="nearest")

    def cells_of(self, xy: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.rint(xy.T / self.cell).astype(int).clip(0, len(self.z) - 1))

    def settle(self, place: Place) -> Place:
        """The place, on the ground."""
        return place._replace(z=float(self.z[self._cell_of(place)]))

    def is_free(self, place: Place) -> bool:
        return not self.is_taken[self._cell_of(place)]

    def take(self, lot: Rectangle) -> tuple[float, float]:
        """Returns the least and the greatest height of its ground."""
        window, distance = self._around(lot, 0)
        is_inside = distance <= 0
        self.is_taken[window] |= is_inside
        heights = np.append(self.z[window][is_inside], self.settle(lot.place).z)
        return heights.min(), heights.max()

    def level(self, lot: Rectangle, z: float, bank_slope: float, reach: float) -> None:
        """Cut and fill, with banks that end within `reach` of the lot. Other buildings' ground stays."""
        window, distance = self._around(lot, reach)
        slack = bank_slope * np.maximum(distance, 0)
        levelled = np.clip(self.z[window], z - slack, z + slack)
        is_changed = (distance < reach) & ~self.is_taken[window]
        self.z[window][is_changed] = levelled[is_changed]

    def dig(self, lot: Rectangle, depth: float, bank_slope: float) -> None:
        window, distance = self._around(lot, depth / bank_slope)
        self.z[window] -= np.clip(depth - bank_slope * distance, 0, depth)

    def flood(self, lot: Rectangle) -> None:
        window, distance = self._around(lot, 0)
        self.is_water[window] |= distance <= 0
        self.take(lot)

    def sow(self, lot: Rectangle, height: float) -> None:
        window, distance = self._around(lot, 0)
        self.herb_height[window][distance <= 0] = height

    def _cell_of(self, place: Place) -> tuple[int, int]:
        last = len(self.z) - 1
        row = min(max(round(place.x / self.cell), 0), last)
        column = min(max(round(place.y / self.cell), 0), last)
        return row, column

    def _around(self, lot: Rectangle, reach: float) -> tuple[Window, np.ndarray]:
        """The cells near a lot, and how far outside it each lies."""
        place = lot.place
        radius = np.hypot(lot.half_length + reach, lot.half_width + reach)
        first_row, first_column = self._cell_of(Place(place.x - radius, place.y - radius))
        last_row, last_column = self._cell_of(Place(place.x + radius, place.y + radius))
        window = (slice(first_row, last_row + 1), slice(first_column, last_column + 1))
        rows, columns = np.ogrid[window]
        x = rows * self.cell - place.x
        y = columns * self.cell - place.y
        along = x * np.cos(place.heading) + y * np.sin(place.heading)
        across = y * np.cos(place.heading) - x * np.sin(place.heading)
        return window, np.maximum(np.abs(along) - lot.half_length, np.abs(across) - lot.half_width)
