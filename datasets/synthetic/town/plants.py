"""Trees, bushes and hedges: foliage that pulses pierce. Lengths are metres."""

from dataclasses import dataclass

import numpy as np

from urbanbench.datasets.synthetic.town.land import Land
from urbanbench.datasets.synthetic.town.solids import VEGETATION, Material, Place, Rectangle, Solids, cone

WOOD = Material(VEGETATION)
HEDGE_PIECE_M = 3.0


@dataclass
class Gardener:
    """A town has its own season and its own mix of species."""

    solids: Solids
    land: Land
    random: np.random.Generator

    def __post_init__(self) -> None:
        self.free_path = 0.12 * 30 ** self.random.random()  # from full leaf to bare twigs
        self.opacity = self.random.uniform(0.08, 0.75)
        self.conifer_share = self.random.random() ** 2

    def tree(self, place: Place, height: float) -> None:
        if not self.land.is_free(place):
            return
        random = self.random
        place = self.land.settle(place)
        trunk_radius = 0.012 * height
        self.solids.add(Rectangle(place, trunk_radius, trunk_radius), (-1, 0.6 * height), WOOD)
        if random.random() < self.conifer_share:
            radius = 0.6 + height * random.uniform(0.1, 0.2)
            crown_base = height * random.uniform(0.05, 0.5)
            needles = Material(VEGETATION, random.uniform(0.4, 1.5), self.opacity)
            crown = Rectangle(place.moved(up=crown_base), radius, radius)
            depth = height - crown_base
            self.solids.add(crown, (0, depth), needles, cone(radius, radius / depth, 7))
            return
        radius = 0.5 + height * random.uniform(0.18, 0.45)
        half_depth = height * random.uniform(0.15, 0.42)
        self._crown(place.moved(up=height - half_depth), radius, half_depth, self._foliage())

    def bush(self, place: Place) -> None:
        if not self.land.is_free(place):
            return
        height = 0.6 * 7 ** self.random.random()
        radius = height * self.random.uniform(0.4, 1.2)
        middle = self.land.settle(place).moved(up=0.4 * height)
        self._crown(middle, radius, 0.6 * height, self._foliage(0.3), clumps=2)

    def hedge(self, line: Rectangle) -> None:
        random = self.random
        height = random.uniform(0.8, 3.5)
        unevenness = 0.5 * random.random()
        foliage = self._foliage(0.2)
        for piece in line._replace(half_width=random.uniform(0.3, 1.1)).divided(HEDGE_PIECE_M, np.inf):
            if self.land.is_free(piece.place):
                top = height + random.normal(0, unevenness)
                self.solids.add(piece._replace(place=self.land.settle(piece.place)), (-1, top), foliage)

    def _foliage(self, path_share: float = 1.0) -> Material:
        free_path = path_share * self.free_path * self.random.lognormal(0, 0.8)
        return Material(VEGETATION, free_path, self.opacity)

    def _crown(self, middle: Place, radius: float, half_depth: float, foliage: Material, clumps: int = 6) -> None:
        """A core, and clumps of leaves about it."""
        core = Rectangle(middle, 0.75 * radius, 0.75 * radius)
        self.solids.add(core, (-0.8 * half_depth, 0.8 * half_depth), foliage, is_round=True)
        directions = self.random.normal(size=(clumps, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        offsets = 0.65 * directions * [radius, radius, half_depth]
        sizes = self.random.uniform(0.25, 0.5, clumps)
        for offset, size in zip(offsets.tolist(), sizes.tolist(), strict=True):
            clump = Rectangle(middle.moved(*offset), size * radius, size * radius)
            self.solids.add(clump, (-size * half_depth, size * half_depth), foliage, is_round=True)
