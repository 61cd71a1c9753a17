"""A simulated airborne laser scanner: flight strips, scan patterns, and several returns a pulse."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from urbanbench.datasets.synthetic.town.echoes import COLUMN_M, Pulses, find_echoes
from urbanbench.datasets.synthetic.town.land import Land
from urbanbench.datasets.synthetic.town.solids import GROUND, VEGETATION, WATER, Solids

Pattern = Literal["lines", "zigzag", "ellipse", "scattered"]

MAX_LEAN = 0.45  # the tangent of the scan angle
FLIGHT_HEIGHT_M = 900.0
ZIGZAG_WIDTH_M = 300.0
MIN_HERB_M = 0.2  # a return from lower herbs is ground
HERB_COVER = 0.7


class Returns(NamedTuple):
    points: np.ndarray
    labels: np.ndarray
    numbers: np.ndarray  # of each return in its pulse, from 1
    counts: np.ndarray  # of the returns of its pulse


@dataclass
class Scanner:
    pattern: Pattern
    line_ratio: float  # of the distance between scan lines to that between pulses along one
    dead_zone: float  # metres after a return in which no other is told apart
    max_returns: int
    water_share: float  # of the pulses on water, that come back

    def scan(self, land: Land, solids: Solids, size: float, density: float, random: np.random.Generator) -> Returns:
        """One flight strip over the square from 0 to `size`, with `density` pulses a square metre."""
        pulses = self._pulses(land, size, density, random)
        echoes = find_echoes(pulses, *solids.arrays(), random)

        # The last echo of each pulse is from the ground, or from what covers that.
        cells = land.cells_of(pulses.feet[:, :2])
        count = len(pulses.feet)
        herbs = land.herb_height[cells] * random.random(count) ** 0.5 * (random.random(count) < HERB_COVER)
        herbs[land.is_taken[cells]] = 0
        floor_labels = np.where(herbs > MIN_HERB_M, VEGETATION, GROUND)
        floor_labels[land.is_water[cells]] = WATER
        heights = np.column_stack([np.where(echoes.heights > herbs[:, None], echoes.heights, -np.inf), herbs])
        labels = np.column_stack([echoes.labels, floor_labels])
        is_final = np.column_stack([echoes.is_final, np.ones(count, bool)])

        order = np.argsort(-heights, axis=1)
        heights, labels, is_final = (np.take_along_axis(each, order, 1) for each in (heights, labels, is_final))
        is_recorded = self._detect(heights, is_final)
        is_recorded &= (labels != WATER) | (random.random((count, 1)) < self.water_share)

        pulse, echo = np.nonzero(is_recorded)
        directions = np.column_stack([pulses.leans, np.ones(count)])
        points = pulses.feet[pulse] + heights[pulse, echo, None] * directions[pulse]
        numbers = is_recorded.cumsum(axis=1, dtype=np.uint8)
        return Returns(points, labels[pulse, echo].astype(np.int16), numbers[pulse, echo], numbers[pulse, -1])

    def _detect(self, heights: np.ndarray, is_final: np.ndarray) -> np.ndarray:
        """Which echoes, highest first, become returns."""
        is_recorded = np.zeros(heights.shape, bool)
        is_spent = np.zeros(len(heights), bool)
        blind_above = np.full(len(heights), np.inf)
        for echo in range(heights.shape[1]):
            is_seen = ~is_spent & (heights[:, echo] < blind_above)
            is_recorded[:, echo] = is_seen
            blind_above[is_seen] = heights[is_seen, echo] - self.dead_zone
            is_spent |= is_final[:, echo] | (is_recorded.sum(axis=1) == self.max_returns)
        return is_recorded

    def _pulses(self, land: Land, size: float, density: float, random: np.random.Generator) -> Pulses:
        along, across = self._pattern(size, density, random)
        lean_across = np.clip(random.uniform(-0.8, 0.8) * MAX_LEAN - across / FLIGHT_HEIGHT_M, -MAX_LEAN, MAX_LEAN)
        lean_along = random.uniform(-0.8, 0.8) * MAX_LEAN if self.pattern == "ellipse" else 0.0
        rotation = np.exp(1j * random.uniform(0, 2 * np.pi))
        positions = (along + 1j * across) * rotation + size / 2 * (1 + 1j)
        leans = (lean_along + 1j * lean_across) * rotation
        xy = np.column_stack([positions.real, positions.imag])

        rows = np.flatnonzero(((xy >= 0) & (xy < size)).all(axis=1))
        side = int(size / COLUMN_M) + 1
        columns = (xy[rows] // COLUMN_M).astype(int) @ [side, 1]
        order = np.argsort(columns, kind="stable")
        rows = rows[order]
        starts = np.searchsorted(columns[order], np.arange(side**2 + 1))
        feet = np.column_stack([xy[rows], land.heights(xy[rows])])
        return Pulses(feet, np.column_stack([leans.real, leans.imag])[rows], starts, side)

    def _pattern(self, size: float, density: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Positions along and across the track, which cover the square whichever way it is turned."""
        radius = 0.9 * size
        line_gap = np.sqrt(self.line_ratio / density)
        pulse_gap = line_gap / self.line_ratio
        along, across = np.mgrid[-radius:radius:line_gap, -radius:radius:pulse_gap]
        across += random.uniform(0, pulse_gap, (len(across), 1))
        along += random.normal(0, 0.1 * line_gap, (len(along), 1))  # the aircraft pitches
        if self.pattern == "zigzag":
            signs = (-1) ** np.arange(len(along))[:, None]
            along += signs * line_gap * (across / ZIGZAG_WIDTH_M + random.uniform(-0.4, 0.4))
        elif self.pattern == "ellipse":
            along += 0.15 * across**2 / radius
        elif self.pattern == "scattered":
            along, across = random.uniform(-radius, radius, (2, along.size))
        return along.ravel(), across.ravel()
