"""What is neither building nor plant: vehicles, fences, poles, power lines and bridges. Lengths are metres."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from urbanbench.datasets.synthetic.town.land import Land
from urbanbench.datasets.synthetic.town.solids import BRIDGE, METAL, OTHER, Material, Place, Rectangle, Solids, cone

FENCE_PIECE_M = 4.0
WIRE_PIECES = 10  # of a span
WIRE_HALF_WIDTH_M = 0.08  # that of a laser's footprint, rather than of the wire
WIRE = Material(OTHER, opacity=0.05)
LATTICE = Material(OTHER, free_path=8.0, opacity=0.2)
DECK = Material(BRIDGE)
LORRY_SHARE = 0.06


@dataclass
class Fitter:
    solids: Solids
    land: Land
    random: np.random.Generator

    def vehicle(self, place: Place, lorry_share: float = LORRY_SHARE) -> None:
        if not self.land.is_free(place):
            return
        random = self.random
        place = self.land.settle(place)
        if random.random() < lorry_share:
            self.solids.add(Rectangle(place, random.uniform(2.5, 6.5), 1.15), (0.4, random.uniform(2, 3.8)), METAL)
            return
        half_length = random.uniform(1.8, 2.5)
        height = random.uniform(1.35, 1.8)
        self.solids.add(Rectangle(place, half_length, 0.88), (0.25, 0.6 * height), METAL)
        windows = [(sign * 0.7, 0.0, 1.0, height + 0.5) for sign in (-1, 1)]
        self.solids.add(Rectangle(place.moved(-0.3), 0.7 * half_length, 0.75), (0.5, height), METAL, windows)

    def fence(self, line: Rectangle) -> None:
        height = self.random.uniform(0.8, 2.1)
        material = Material(OTHER, opacity=float(self.random.choice([0.3, 1.0])))
        for piece in line._replace(half_width=self.random.uniform(0.04, 0.15)).divided(FENCE_PIECE_M, np.inf):
            if self.land.is_free(piece.place):
                self.solids.add(piece._replace(place=self.land.settle(piece.place)), (-1, height), material)

    def clutter(self, place: Place) -> None:
        """A bin, a table, or a stack of goods."""
        if self.land.is_free(place):
            lot = Rectangle(self.land.settle(place), *self.random.uniform(0.3, 1.2, 2))
            self.solids.add(lot, (-0.5, self.random.uniform(0.4, 1.6)), METAL)

    def lamp(self, place: Place) -> None:
        place = self.land.settle(place)
        height = self.random.uniform(4, 10)
        self.solids.add(Rectangle(place, 0.1, 0.1), (-1, height), METAL)
        self.solids.add(Rectangle(place.moved(across=0.6), 0.15, 0.8), (height - 0.2, height), METAL)

    def power_line(self, line: Rectangle) -> None:
        random = self.random
        height = 8 * 5 ** random.random()
        arm = height / 6
        span = 5 * height
        offsets = np.linspace(-arm, arm, random.integers(2, 5))
        stations = np.arange(-line.half_length, line.half_length + span, span)
        feet = [self.land.settle(line.place.moved(along)) for along in stations]
        for foot in feet:
            base = height / 10
            self.solids.add(Rectangle(foot, base, base), (0, height + 1), LATTICE, cone(base, 0.08, 4))
            self.solids.add(Rectangle(foot, 0.2, arm), (height - 0.3, height), METAL)
        for start, end in pairwise(feet):
            shares = np.linspace(0, 1, WIRE_PIECES + 1)
            heights = height + shares * (end.z - start.z) - 0.8 * height * shares * (1 - shares)
            for offset in offsets:
                self._wire(start.moved(across=offset), span / WIRE_PIECES, heights)

    def bridge(self, lot: Rectangle) -> None:
        """From the ground at one end of the lot to that at the other."""
        first, last = (self.land.settle(lot.place.moved(sign * lot.half_length)).z for sign in (-1, 1))
        lot = lot._replace(place=lot.place._replace(z=(first + last) / 2))
        self._ramp(lot, last - first, 0.8, DECK)
        for railing in lot.sides()[::2]:
            place = railing.place.moved(up=1)._replace(heading=lot.place.heading)
            self._ramp(Rectangle(place, lot.half_length, 0.08), last - first, 1.0, Material(BRIDGE, opacity=0.4))

    def _wire(self, start: Place, piece_length: float, heights: np.ndarray) -> None:
        for index, (first, last) in enumerate(pairwise(heights)):
            middle = start.moved((index + 0.5) * piece_length, up=(first + last) / 2)
            self._ramp(Rectangle(middle, piece_length / 2, WIRE_HALF_WIDTH_M), last - first, 0.05, WIRE)

    def _ramp(self, lot: Rectangle, rise: float, thickness: float, material: Material) -> None:
        """A slab whose top passes through the lot's place."""
        slope = rise / (2 * lot.half_length)
        faces = [(-slope, 0.0, 1.0, 0.0), (slope, 0.0, -1.0, thickness)]
        self.solids.add(lot, (-abs(rise) - thickness, abs(rise)), material, faces)
