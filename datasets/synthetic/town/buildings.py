"""Houses, blocks, towers and halls. Lengths are metres, and the numbers are the ranges that each is drawn from."""

from dataclasses import dataclass

import numpy as np

from urbanbench.datasets.synthetic.town.land import Land
from urbanbench.datasets.synthetic.town.solids import BUILDING, MASONRY, Material, Plane, Rectangle, Solids, cone

FOUNDATION_M = -30.0
STOREY_M = 3.0
GLASS = Material(BUILDING, opacity=0.4)
RAILING = Material(BUILDING, opacity=0.7)
ROOF_SHAPES = ("flat", "gable", "hip", "shed", "mansard")


@dataclass
class Builder:
    """A town has its own habits, so that one has flat roofs and the next steep ones."""

    solids: Solids
    land: Land
    random: np.random.Generator

    def __post_init__(self) -> None:
        self.roof_shares = self.random.dirichlet([1.0, 2.0, 1.0, 0.3, 0.3])
        self.pitch = self.random.uniform(0.25, 1.1)
        self.levelled_share = self.random.random()

    def house(self, lot: Rectangle, storeys: float, wings: int = 0) -> None:
        random = self.random
        lot = self._found(lot)
        shape = str(random.choice(ROOF_SHAPES, p=self.roof_shares))
        eaves = STOREY_M * storeys + random.uniform(-0.6, 0.8)
        self._wing(lot, eaves, shape)
        for side in random.permutation(4)[:wings]:
            wall = lot.sides()[side]
            half_width = wall.half_length * random.uniform(0.3, 0.8)
            place = wall.place.moved(along=random.uniform(-1, 1) * (wall.half_length - half_width), turn=np.pi / 2)
            wing = Rectangle(place, random.uniform(2, 7), half_width)
            self.land.take(wing)
            is_annex = random.random() < 0.5
            self._wing(wing, random.uniform(2.2, 3.5) if is_annex else eaves, "flat" if is_annex else shape)
        if storeys > 2 and random.random() < 0.5:
            self._balconies(lot, eaves)

    def shed(self, lot: Rectangle) -> None:
        """Or a car port, which has no walls."""
        lot = self._found(lot)
        height = self.random.uniform(2, 3)
        bottom = height - 0.2 if self.random.random() < 0.3 else FOUNDATION_M
        pitch = float(self.random.choice([0, 0.15, 0.5]))
        self._roofed_box(lot, bottom, height, _slopes(lot, height, pitch, "gable"), pitch * lot.half_width)

    def tower(self, lot: Rectangle) -> None:
        random = self.random
        lot = self._found(lot)
        height = 12 * 9 ** random.random() ** 1.5
        if random.random() < 0.15:  # a silo, a tank or a steeple
            radius = min(lot.half_length, lot.half_width) * random.uniform(0.3, 1)
            round_lot = Rectangle(lot.place, radius, radius)
            self.solids.add(round_lot, (FOUNDATION_M, height), MASONRY, cone(radius, 0, 16))
            rise = radius * float(random.choice([0.2, 1, 3]))
            top = round_lot._replace(place=lot.place.moved(up=height))
            self.solids.add(top, (0, rise), MASONRY, cone(radius, radius / rise))
            return
        if random.random() < 0.5:
            self._wing(lot, random.uniform(4, 12), "flat")
            lot = Rectangle(
                lot.place, lot.half_length * random.uniform(0.4, 0.9), lot.half_width * random.uniform(0.5, 1)
            )
        self._wing(lot, height, "flat")
        if random.random() < 0.6:
            self._balconies(lot, height)

    def hall(self, lot: Rectangle) -> None:
        random = self.random
        lot = self._found(lot, always_level=True)
        height = random.uniform(3, 13)
        shape = random.choice(["flat", "flat", "gable", "bays", "sawtooth", "vault", "glass"])
        if shape == "flat":
            self._wing(lot, height, "flat")
        elif shape == "vault":
            rise = lot.half_width * random.uniform(0.15, 0.6)
            self.solids.add(lot, (FOUNDATION_M, height + rise), MASONRY, _vault(lot.half_width, height, rise))
        else:
            bay_width = 2 * lot.half_width if shape == "gable" else random.uniform(4, 18)
            pitch = random.uniform(0.08, 0.45)
            for bay in lot.divided(np.inf, bay_width):
                planes = _slopes(bay, height, pitch, "shed" if shape == "sawtooth" else "gable")
                top = height + 2 * pitch * bay.half_width
                self.solids.add(bay, (FOUNDATION_M, top), GLASS if shape == "glass" else MASONRY, planes)
        if random.random() < 0.6:
            wall = lot.sides()[random.integers(4)]
            annex = Rectangle(wall.place, wall.half_length * random.uniform(0.2, 0.9), random.uniform(3, 9))
            self.land.take(annex)
            self._wing(annex, height * random.uniform(0.6, 1.4), "flat")

    def _found(self, lot: Rectangle, always_level: bool = False) -> Rectangle:
        """The lot at the height of its ground floor, with its x axis along its longer side."""
        random = self.random
        if lot.half_width > lot.half_length:
            lot = Rectangle(lot.place.moved(turn=np.pi / 2), lot.half_width, lot.half_length)
        if always_level or random.random() < self.levelled_share:
            yard = lot.grown(random.uniform(0.5, 6))
            self.land.level(yard, self.land.settle(lot.place).z, float(random.choice([0.6, 1.0, 10.0])), reach=12)
        lowest, highest = self.land.take(lot)
        floor = max((lowest + highest) / 2, highest - 1.5)
        return lot._replace(place=lot.place._replace(z=floor))

    def _wing(self, lot: Rectangle, eaves: float, shape: str) -> None:
        random = self.random
        if shape == "flat":
            self.solids.add(lot, (FOUNDATION_M, eaves), MASONRY)
            self._furnish_flat_roof(lot, eaves)
            return
        pitch = self.pitch * random.uniform(0.7, 1.3) * (0.3 if shape == "shed" else 1)
        pitch = min(pitch, 7 / lot.half_width)
        roof = lot.grown(random.uniform(0, 0.9))
        rise = pitch * roof.half_width
        self.solids.add(lot, (FOUNDATION_M, eaves), MASONRY)
        self._roofed_box(roof, eaves - 0.15, eaves, _slopes(roof, eaves, pitch, shape), 2 * rise)

        for _ in range(random.poisson(lot.area / 70)):
            chimney = Rectangle(lot.grown(-0.5).anywhere(random), *random.uniform(0.2, 0.6, 2))
            self.solids.add(chimney, (eaves, eaves + rise * random.uniform(0.7, 1) + 0.8), MASONRY)
        for _ in range(random.poisson(lot.area / 80) if rise > 2.5 else 0):
            along = random.uniform(-0.7, 0.7) * lot.half_length
            place = lot.place.moved(along, random.choice([-0.45, 0.45]) * lot.half_width)
            dormer = Rectangle(place, random.uniform(0.6, 2), 0.4 * lot.half_width)
            self.solids.add(dormer, (eaves, eaves + rise * random.uniform(0.55, 0.8)), MASONRY)

    def _roofed_box(self, lot: Rectangle, bottom: float, eaves: float, slopes: list[Plane], rise: float) -> None:
        self.solids.add(lot, (bottom, eaves + rise), MASONRY, slopes)

    def _furnish_flat_roof(self, lot: Rectangle, height: float) -> None:
        """With a parapet, plant rooms, ducts and rows of solar panels."""
        random = self.random
        if random.random() < 0.5:
            top = height + random.uniform(0.2, 1.1)
            for side in lot.sides():
                self.solids.add(side._replace(half_width=0.15), (height, top), MASONRY)
        if lot.half_width < 3:
            return
        inner = lot.grown(-2)
        for _ in range(min(random.poisson(lot.area / 100 * random.random() ** 2), 60)):
            unit = Rectangle(inner.anywhere(random), *(0.3 * 8 ** random.random(2)))
            self.solids.add(unit, (height, height + random.uniform(0.3, 3)), MASONRY)
        if random.random() < 0.15:
            for row in inner.divided(np.inf, random.uniform(2, 4)):
                panel = row._replace(half_width=0.7)
                self.solids.add(panel, (height, height + 1), MASONRY, _slopes(panel, height + 0.1, 0.5, "shed"))

    def _balconies(self, lot: Rectangle, height: float) -> None:
        wall = lot.sides()[self.random.choice([0, 2])]
        depth = self.random.uniform(0.8, 2)
        for bay in wall._replace(half_width=depth).divided(self.random.uniform(6, 14), np.inf):
            balcony = bay._replace(half_length=0.6 * bay.half_length)
            for floor in np.arange(STOREY_M, height - 2, STOREY_M):
                self.solids.add(balcony, (floor, floor + 0.9), RAILING)


def _slopes(lot: Rectangle, eaves: float, pitch: float, shape: str) -> list[Plane]:
    """The planes of a roof whose ridge runs along the lot."""
    ridge = eaves + pitch * lot.half_width
    planes = [(0.0, pitch, 1.0, ridge)]
    if shape != "shed":
        planes.append((0.0, -pitch, 1.0, ridge))
    if shape == "hip":
        planes += [(sign * pitch, 0.0, 1.0, eaves + pitch * lot.half_length) for sign in (-1, 1)]
    if shape == "mansard":
        planes = [(0.0, sign * 2.5, 1.0, eaves + 2.5 * lot.half_width) for sign in (-1, 1)]
        planes += [(0.0, sign * 0.2, 1.0, ridge) for sign in (-1, 1)]
    return planes


def _vault(half_width: float, eaves: float, rise: float) -> list[Plane]:
    """Tangents to a parabola."""
    shares = np.linspace(-1, 1, 15)
    return [(0.0, 2 * rise * share / half_width, 1.0, eaves + rise * (1 + share**2)) for share in shares]
