"""Divides land into blocks between streets, and fills each by its use. Lengths are metres."""

import numpy as np

from urbanbench.datasets.synthetic.town.buildings import Builder
from urbanbench.datasets.synthetic.town.furniture import Fitter
from urbanbench.datasets.synthetic.town.land import Land
from urbanbench.datasets.synthetic.town.plants import Gardener
from urbanbench.datasets.synthetic.town.solids import Place, Rectangle, Solids

HECTARE_M2 = 10_000
MAX_CANAL_FALL_M = 3.0  # along its length; a steeper cutting is dry


class Planner:
    def __init__(self, land: Land, size: float, random: np.random.Generator) -> None:
        self.land = land
        self.size = size
        self.random = random
        self.solids = Solids()
        self.builder = Builder(self.solids, land, random)
        self.gardener = Gardener(self.solids, land, random)
        self.fitter = Fitter(self.solids, land, random)
        self.greenness = random.uniform(0.2, 2)

    def lay_out(self) -> Solids:
        random = self.random
        square = Rectangle(Place(self.size / 2, self.size / 2), self.size / 2, self.size / 2)
        grid = Rectangle(square.place.moved(turn=random.uniform(0, np.pi)), self.size, self.size)
        grid = grid._replace(place=grid.place.moved(*random.uniform(-0.2, 0.2, 2) * self.size))
        if random.random() < 0.35:
            self._cutting(
                Rectangle(square.anywhere(random).moved(turn=grid.place.heading), self.size, random.uniform(2, 12))
            )
        if random.random() < 0.15:
            half_sides = random.uniform(0.1, 0.3, 2) * min(self.size, 400)
            self.builder.hall(Rectangle(square.anywhere(random).moved(turn=grid.place.heading), *half_sides))

        weight_of_use = {
            self._suburb: 1.2,
            self._old_town: 0.6,
            self._city_block: 0.5,
            self._estate: 0.4,
            self._industry: 0.5,
            self._park: 0.3,
            self._forest: 0.5,
            self._field: 0.5,
        }
        uses = list(weight_of_use)
        shares = random.dirichlet(list(weight_of_use.values()))
        half_street = random.uniform(2.5, 8)
        terraced_share = 0.5 * random.random() ** 2
        for block in grid.divided(random.uniform(55, 120), random.uniform(45, 80)):
            from_middle = max(abs(block.place.x - square.place.x), abs(block.place.y - square.place.y))
            if from_middle < self.size / 2 + block.half_length:
                lot = block.grown(-half_street)
                if random.random() < terraced_share:
                    self._terrace(lot)
                uses[random.choice(len(uses), p=shares)](lot)
        if random.random() < 0.3:
            self.fitter.power_line(
                Rectangle(square.anywhere(random).moved(turn=random.uniform(0, np.pi)), self.size, 0)
            )
        return self.solids

    def _cutting(self, bed: Rectangle) -> None:
        """A canal or a sunken road, with bridges."""
        random = self.random
        depth = random.uniform(1.5, 7)
        bank_slope = float(random.choice([0.6, 1.0, 20.0]))
        self.land.dig(bed, depth, bank_slope)
        lowest, highest = self.land.take(bed)
        if highest - lowest < MAX_CANAL_FALL_M:
            self.land.is_taken[:] = False
            self.land.level(bed, lowest, bank_slope, reach=3)
            self.land.flood(bed)
        half_span = bed.half_width + depth / bank_slope + 1
        for reach in bed.divided(random.uniform(80, 250), np.inf):
            crossing = reach.place.moved(random.uniform(-0.8, 0.8) * reach.half_length, turn=np.pi / 2)
            self.fitter.bridge(Rectangle(crossing, half_span, random.uniform(1.5, 9)))

    def _terrace(self, block: Rectangle) -> None:
        """Level a part of the block, behind banks or retaining walls."""
        random = self.random
        terrace = Rectangle(block.anywhere(random), *random.uniform(0.4, 1, 2) * block[1:])
        z = self.land.settle(terrace.place).z + random.uniform(-1.5, 3)
        self.land.level(terrace, z, float(random.choice([0.7, 1.5, 20.0])), reach=15)

    def _suburb(self, block: Rectangle) -> None:
        random = self.random
        plots = block.divided(random.uniform(14, 32), random.uniform(20, 38))
        for plot in plots:
            place = plot.grown(-5).anywhere(random).moved(turn=float(random.choice([0, 0, random.normal(0, 0.4)])))
            lot = Rectangle(place, random.uniform(4, 9), random.uniform(3.2, 6))
            if self._is_vacant(lot) and random.random() < 0.9:
                self.builder.house(lot, float(random.choice([1, 1, 1.3, 2, 2])), wings=int(random.integers(3)))
            shed = Rectangle(plot.anywhere(random), random.uniform(1.3, 3.5), random.uniform(1.2, 2.5))
            if self._is_vacant(shed) and random.random() < 0.6:
                self.builder.shed(shed)
        for plot in plots:
            self._enclose(plot.sides()[:2])
            self.fitter.vehicle(plot.anywhere(random))
            self.fitter.clutter(plot.anywhere(random))
        self._plant(block, trees=45, bushes=140, height=random.uniform(4, 15))
        self._streets(block)

    def _old_town(self, block: Rectangle) -> None:
        """Houses wall to wall, with a few yards."""
        random = self.random
        storeys = random.uniform(1.2, 4)
        built_share = random.uniform(0.55, 0.95)
        for plot in block.divided(random.uniform(6, 14), random.uniform(8, 16)):
            lot = Rectangle(plot.place.moved(turn=random.normal(0, 0.04)), plot.half_length, plot.half_width)
            if self.land.is_free(lot.place) and random.random() < built_share:
                self.builder.house(lot, max(storeys + random.normal(0, 0.7), 1))
        self._plant(block, trees=50, bushes=90, height=8)
        self._streets(block)

    def _city_block(self, block: Rectangle) -> None:
        """Rows of houses about a court."""
        random = self.random
        storeys = random.uniform(2, 7)
        unevenness = float(random.choice([0, 0.7]))
        half_depth = random.uniform(4, 7.5)
        for side in block.sides():
            row = Rectangle(side.place.moved(across=half_depth), side.half_length, half_depth)
            for lot in row.divided(random.uniform(2 * half_depth, 40), np.inf):
                if self.land.is_free(lot.place) and random.random() < 0.9:
                    self.builder.house(lot, storeys + random.normal(0, unevenness), wings=int(random.integers(2)))
        for _ in range(random.integers(6)):
            shed = Rectangle(block.anywhere(random), random.uniform(2, 9), random.uniform(1.5, 4))
            if self._is_vacant(shed):
                self.builder.shed(shed)
        self._plant(block, trees=45, bushes=120, height=random.uniform(6, 20))
        self._streets(block)

    def _estate(self, block: Rectangle) -> None:
        for plot in block.divided(self.random.uniform(40, 80), 50):
            shares = self.random.uniform([0.4, 0.25], [0.9, 0.6])
            lot = Rectangle(plot.place, shares[0] * plot.half_length, shares[1] * plot.half_width)
            if self._is_vacant(lot):
                self.builder.tower(lot)
        self._park(block)

    def _industry(self, block: Rectangle) -> None:
        random = self.random
        for plot in block.divided(random.uniform(35, 130), random.uniform(35, 90)):
            lot = Rectangle(plot.place, *random.uniform(0.45, 0.95, 2) * plot[1:])
            if self._is_vacant(lot):
                self.builder.hall(lot)
        lorry_share = random.random() ** 3
        parked_share = random.random() ** 2
        for row in block.divided(np.inf, 14):
            for bay in row.divided(2.8, np.inf):
                if random.random() < parked_share:
                    self.fitter.vehicle(bay.place.moved(turn=np.pi / 2), lorry_share)
        for _ in range(random.integers(20)):
            self.fitter.clutter(block.anywhere(random))
        self._enclose(block.sides())
        self._plant(block, trees=5, bushes=10, height=9)

    def _park(self, block: Rectangle) -> None:
        self._plant(block, trees=35, bushes=40, height=self.random.uniform(8, 26))
        self._streets(block)

    def _forest(self, block: Rectangle) -> None:
        random = self.random
        block = block.grown(5)
        height = random.uniform(5, 32)
        spacing = (2.5 + 0.25 * height) * random.uniform(0.85, 1.4)
        for plot in block.divided(spacing, spacing):
            self.gardener.tree(plot.anywhere(random), height * random.uniform(0.75, 1.1))
        self._plant(block, trees=0, bushes=300 * random.random() ** 2, height=0)
        self.land.sow(block, float(random.choice([0, 0.4, 1.0])))

    def _field(self, block: Rectangle) -> None:
        random = self.random
        crop = random.choice(["bare", "grass", "corn", "rows", "orchard"])
        if crop in ("grass", "corn"):
            self.land.sow(block, random.uniform(0.1, 0.6) if crop == "grass" else random.uniform(0.7, 2.8))
        elif crop == "rows":
            for row in block.divided(np.inf, random.uniform(3, 6)):
                self.gardener.hedge(row)
        elif crop == "orchard":
            for plot in block.divided(6, 7):
                self.gardener.tree(plot.place, random.uniform(3, 5))
        for side in block.sides():
            if random.random() < 0.25:
                self.land.dig(side.grown(0.3), random.uniform(0.4, 1.5), 0.8)
            if random.random() < 0.3:
                self.gardener.hedge(side)
                self._plant(side.grown(1.5), trees=600, bushes=600, height=random.uniform(5, 18))

    def _streets(self, block: Rectangle) -> None:
        random = self.random
        for side in block.grown(1.5).sides():
            parked_share = random.random() ** 2
            for bay in side.divided(5.8, np.inf):
                if random.random() < parked_share:
                    self.fitter.vehicle(bay.place)
            for stretch in side.divided(35, np.inf):
                self.fitter.lamp(stretch.place)
            if random.random() < 0.15 * self.greenness:
                height = random.uniform(6, 20)
                for stretch in side.divided(random.uniform(7, 14), np.inf):
                    self.gardener.tree(stretch.place, height * random.uniform(0.85, 1.1))

    def _enclose(self, sides: list[Rectangle]) -> None:
        for side in sides:
            draw = self.random.random()
            if draw < 0.3:
                self.gardener.hedge(side)
            elif draw < 0.5:
                self.fitter.fence(side)

    def _plant(self, lot: Rectangle, trees: float, bushes: float, height: float) -> None:
        """About so many a hectare."""
        random = self.random
        hectares = self.greenness * lot.area / HECTARE_M2
        for _ in range(random.poisson(trees * hectares)):
            self.gardener.tree(lot.anywhere(random), height * random.uniform(0.4, 1.4))
        for _ in range(random.poisson(bushes * hectares)):
            self.gardener.bush(lot.anywhere(random))

    def _is_vacant(self, lot: Rectangle) -> bool:
        places = [lot.place, *(side.place for side in lot.sides())]
        return all(self.land.is_free(place) for place in places)
