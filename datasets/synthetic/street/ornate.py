"""A building with the many details that real ones have, and that must not be taken for windows or shops."""

import numpy as np

from urbanbench.datasets.facade_classes import BALCONY, ROOF, WALL, WINDOW
from urbanbench.datasets.synthetic.street.building import (
    IRON_COLOUR,
    ROOF_COLOURS,
    SKY_FINISH,
    WALL_STYLES,
    StreetBuilding,
)
from urbanbench.datasets.synthetic.street.panels import Finish
from urbanbench.datasets.synthetic.street.shading import GLASS, PLAIN, RAILING, TILES

WALL_COLOURS = [colour for colour, _ in WALL_STYLES]
ZINC_COLOUR = (165, 168, 172)
PALE_GLASS_COLOUR = (130, 145, 165)
WARMTH_EXPONENTS = np.array([1, 0.3, -1])  # more red, less blue
GUARD_HEIGHT_M = 0.85  # of the railing across a low window
FRENCH_BALCONY_DEPTH_M = 0.06
JAMB_WIDTH_M = 0.2
MIN_MANSARD_RISE_M = 2.2


class OrnateBuilding(StreetBuilding):
    UPPER_STOREYS = (1, 7)
    GROUND_FLOOR_M = (3.1, 4.4)
    SHOP_SHARE = 0.7
    SLAB_LABEL = WALL

    def __init__(self, random: np.random.Generator, width: float) -> None:
        self.random = random
        self.has_guards = self._chance(0.6)
        self.has_surrounds = self._chance(0.5)
        self.has_piers = self._chance(0.25)
        self.has_sills = self._chance(0.5)
        self.has_pale_glass = self._chance(0.4)
        self.trim = self._trim_finish()
        self.pier = self._trim_finish()
        self.guard_z = random.uniform(-0.07, 0.04)
        super().__init__(random, width)

    def _trim_finish(self) -> Finish:
        colour = self._vary(self._pick(WALL_COLOURS), spread=20)
        return Finish(WALL, colour, PLAIN)

    def _window_finish(self) -> Finish:
        if self.has_pale_glass and self._chance(0.6):  # blinds, or the sky's reflection
            return Finish(WINDOW, self._vary(PALE_GLASS_COLOUR, spread=35), GLASS)
        finish = super()._window_finish()
        brightness = self.random.choice([1, 0.6])
        warmth = self.random.uniform(1, 1.3) ** WARMTH_EXPONENTS
        return finish._replace(colour=finish.colour * brightness * warmth)

    def _add_balcony(self, left: float, right: float, floor: float, depth: float) -> None:
        is_single = right - left <= self.bay_width
        if is_single and self.has_guards:
            depth = FRENCH_BALCONY_DEPTH_M
        super()._add_balcony(left, right, floor, depth)

    def _add_storey(self, floor: float, ceiling: float, sill: float, head: float) -> None:
        if self.has_guards:
            sill = min(sill, floor + 0.3)
        first_window = len(self.boxes)
        super()._add_storey(floor, ceiling, sill, head)

        guard = Finish(BALCONY, self._vary(IRON_COLOUR, spread=12), RAILING)
        for _, left, _, _, right, _, _ in self.boxes[first_window:]:
            if self.has_guards:
                self.panels.add_front(left, right, sill, sill + GUARD_HEIGHT_M, self.guard_z, guard)
            self._add_window_trim(left, right, sill, head)
        if self.has_piers:
            half_width = 0.12 * self.bay_width
            for border in self.bay_borders:
                left = border - half_width
                right = border + half_width
                self.panels.add_front(left, right, floor + 0.2, head, z=0.02, finish=self.pier)

    def _add_window_trim(self, left: float, right: float, sill: float, head: float) -> None:
        trim = self.trim if self.has_piers else self.wall
        if self.has_sills:
            sill_low = (left - 0.1, sill - 0.12, 0)
            sill_high = (right + 0.1, sill, 0.12)
            self.panels.add_block(sill_low, sill_high, trim)
        if self.has_surrounds:
            lintel_low = (left - 0.25, head + 0.1, 0)
            lintel_high = (right + 0.25, head + 0.3, 0.2)
            self.panels.add_block(lintel_low, lintel_high, trim)
            for jamb in (left - JAMB_WIDTH_M, right):
                self.panels.add_front(jamb, jamb + JAMB_WIDTH_M, sill, head, z=0.04, finish=trim)

    def _add_roof(self, eaves: float) -> None:
        random = self.random
        mansard_rise = random.uniform(MIN_MANSARD_RISE_M, 3.8)
        pitched_rise = random.uniform(1.5, 6.5)
        parapet_rise = 0.5
        rise = float(random.choice([mansard_rise, pitched_rise, parapet_rise], p=[0.6, 0.3, 0.1]))
        run = rise * random.uniform(0.2, 0.7)
        colour = self._pick([*ROOF_COLOURS, ZINC_COLOUR, ZINC_COLOUR])
        tiles = Finish(ROOF, self._vary(colour, spread=18), TILES)
        if rise == parapet_rise:
            run = 0.0
        self._add_slope(eaves, 0, rise, run, tiles if run else self.wall)

        masonry = self.wall._replace(label=ROOF)
        dormer_half_width = self.window_width * random.uniform(0.3, 0.45)
        dormer_top = eaves + random.uniform(1.5, 2.1)
        cheeks = masonry if self._chance(0.4) else tiles
        has_dormers = rise > MIN_MANSARD_RISE_M and self._chance(0.85)
        if has_dormers:
            for centre in self.bay_centres:
                left = centre - dormer_half_width
                right = centre + dormer_half_width
                low = (left - 0.15, eaves, -run)
                high = (right + 0.15, dormer_top + 0.2, -0.15)
                self.panels.add_block(low, high, cheeks)
                self.panels.add_front(left, right, eaves + 0.5, dormer_top, z=-0.14, finish=self._window_finish())

        ridge = eaves + rise
        has_chimney = self._chance(0.5)
        if has_chimney:
            chimney_top = ridge + random.uniform(0.5, 2)
            low = (0, eaves, -run - 1)
            high = (0.6, chimney_top, -0.6 * run)
            self.panels.add_block(low, high, masonry)
        fringe_rise = random.uniform(0.3, 2.5)
        fringe_run = random.uniform(0, 2)
        self._add_slope(ridge, -run, fringe_rise, fringe_run, SKY_FINISH)
