"""The dataset `town`. Each survey draws its own land, town, season, scanner and faults."""

from dataclasses import dataclass
from typing import Annotated, get_args

import numpy as np
from pydantic import Field

from urbanbench.benchmark.config.building import Seed
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.types import Example, Scene, Split, Truth
from urbanbench.datasets.synthetic.hills.dataset import ORIGIN
from urbanbench.datasets.synthetic.hills.relief import Relief
from urbanbench.datasets.synthetic.town.land import Land
from urbanbench.datasets.synthetic.town.layout import Planner
from urbanbench.datasets.synthetic.town.scanner import Pattern, Returns, Scanner
from urbanbench.datasets.synthetic.town.solids import CLASSES, GROUND, NOISE
from urbanbench.datasets.synthetic.variations import noise_points

MAX_PULSES = 5_000_000
MAX_SLOPE = 0.55
MAX_STRIPS = 3
MIN_STRIP_DENSITY = 0.3  # pulses a square metre


@dataclass
class Town:
    size: Annotated[float, Field(ge=40, le=1000)] = 200.0  # metres, of each survey's square
    density: Annotated[float, Field(ge=0.1, le=100)] = 4.0  # pulses a square metre
    slope: Annotated[float, Field(ge=0, le=1)] | None = None  # the hills' root mean square; None draws one
    strip_offset: Annotated[float, Field(ge=0)] = 0.05  # metres between the heights of overlapping strips
    noise: Annotated[float, Field(ge=0)] = 0.03  # metres
    outliers: Annotated[float, Field(ge=0, le=0.05)] = 0.0005  # their share
    surveys: Annotated[int, Field(ge=1, le=100)] = 3  # on each side
    seed: Seed = 0

    def load(self) -> Split:
        surveys = [self.survey(number) for number in range(2 * self.surveys)]
        return Split("Generated towns", tuple(surveys[::2]), tuple(surveys[1::2]))

    def survey(self, number: int) -> Example:
        if self.density * self.size**2 > MAX_PULSES:
            raise UserError(f"a town may have {MAX_PULSES:,} pulses: lower dataset.size or dataset.density")
        random = np.random.default_rng([self.seed, number])
        land = self._land(random)
        solids = Planner(land, self.size, random).lay_out()
        scanner = Scanner(
            pattern=random.choice(get_args(Pattern)),
            line_ratio=random.lognormal(0.2, 0.5),
            dead_zone=random.uniform(0.5, 3),
            max_returns=int(random.choice([2, 4, 5, 7])),
            water_share=random.random() ** 3,
        )
        strip_count = min(int(random.integers(MAX_STRIPS)) + 1, max(int(self.density / MIN_STRIP_DENSITY), 1))
        strips = []
        for index in range(strip_count):
            strip = scanner.scan(land, solids, self.size, self.density / strip_count, random)
            strip.points[:] += self.strip_offset * (index % 2) * np.append(random.normal(size=2), 1)
            strips.append(strip)
        points, labels, numbers, counts = Returns(*map(np.concatenate, zip(*strips, strict=True)))
        points += random.normal(0, self.noise, points.shape) * [2, 2, 1]

        outliers = noise_points(points, labels == GROUND, self.outliers, random)
        ones = np.ones(len(outliers), np.uint8)
        fields = {"return_number": np.append(numbers, ones), "number_of_returns": np.append(counts, ones)}
        scene = Scene(np.vstack([points, outliers]) + ORIGIN, fields=fields)
        return Example(scene, Truth(CLASSES, np.append(labels, NOISE * ones)))

    def _land(self, random: np.random.Generator) -> Land:
        drawn_slope = MAX_SLOPE * random.random() ** 2.5
        slope = drawn_slope if self.slope is None else self.slope
        relief = Relief(random, self.size, slope, terraces=random.random() < 0.3, earthworks=int(random.integers(3)))
        roughness = (0.02 + 0.2 * slope) * random.random()
        return Land(relief, self.size, roughness, random)
