"""What a town is made of: convex solids, opaque or porous. Lengths are metres."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.types import Classes

CLASSES = Classes(
    names=("other", "ground", "vegetation", "building", "noise", "water", "bridge"),
    codes=(1, 2, 5, 6, 7, 9, 17),
    colours=(
        (150, 150, 170),
        (190, 160, 110),
        (50, 150, 60),
        (220, 70, 50),
        (200, 0, 200),
        (60, 120, 220),
        (240, 200, 40),
    ),
)
OTHER, GROUND, VEGETATION, BUILDING, NOISE, WATER, BRIDGE = range(len(CLASSES))

Plane = tuple[float, float, float, float]  # (a, b, c, d) keeps what has ax + by + cz <= d


class Place(NamedTuple):
    """A local frame, whose x axis points along the heading."""

    x: float
    y: float
    z: float = 0.0
    heading: float = 0.0

    def moved(self, along: float = 0.0, across: float = 0.0, up: float = 0.0, turn: float = 0.0) -> Place:
        cos = np.cos(self.heading)
        sin = np.sin(self.heading)
        x = self.x + along * cos - across * sin
        y = self.y + along * sin + across * cos
        return Place(x, y, self.z + up, self.heading + turn)


class Rectangle(NamedTuple):
    """A rectangle about a place."""

    place: Place
    half_length: float
    half_width: float

    @property
    def area(self) -> float:
        return 4 * self.half_length * self.half_width

    def anywhere(self, random: np.random.Generator) -> Place:
        along, across = random.uniform(-1, 1, 2)
        return self.place.moved(along * self.half_length, across * self.half_width)

    def grown(self, margin: float) -> Rectangle:
        return Rectangle(self.place, self.half_length + margin, self.half_width + margin)

    def divided(self, length: float, width: float) -> list[Rectangle]:
        """Into equal lots of about this size."""
        columns = max(round(2 * self.half_length / length), 1)
        rows = max(round(2 * self.half_width / width), 1)
        half_length = self.half_length / columns
        half_width = self.half_width / rows
        lots = []
        for column, row in np.ndindex(columns, rows):
            along = (2 * column + 1) * half_length - self.half_length
            across = (2 * row + 1) * half_width - self.half_width
            lots.append(Rectangle(self.place.moved(along, across), half_length, half_width))
        return lots

    def sides(self) -> list[Rectangle]:
        """Its four edges, as lots of no width whose y axes point inwards."""
        sides = []
        for quarter in range(4):
            half_length, distance = self[1:] if quarter % 2 == 0 else self[:0:-1]
            middle = self.place.moved(turn=quarter * np.pi / 2).moved(across=-distance)
            sides.append(Rectangle(middle, half_length, 0.0))
        return sides


class Material(NamedTuple):
    label: int
    free_path: float = 0.0  # the mean way that a pulse goes in it between two echoes; 0 is an echo at its surface
    opacity: float = 1.0  # the chance that an echo is the pulse's last


MASONRY = Material(BUILDING)
METAL = Material(OTHER)

SOLID = np.dtype(
    [(name, float) for name in (*Place._fields, "half_length", "half_width", "bottom", "top", "free_path", "opacity")]
    + [(name, int) for name in ("label", "is_round", "first_plane", "last_plane")]
)


@dataclass
class Solids:
    """Each is a box, or the ellipsoid in that box, cut by planes in its own frame."""

    records: list[tuple[float, ...]] = field(default_factory=list)
    planes: list[Plane] = field(default_factory=list)

    def add(
        self,
        lot: Rectangle,
        heights: tuple[float, float],
        material: Material,
        planes: Sequence[Plane] = (),
        is_round: bool = False,
    ) -> None:
        first_plane = len(self.planes)
        self.planes += planes
        shape = (*lot.place, lot.half_length, lot.half_width, *heights)
        optics = (material.free_path, material.opacity, material.label)
        self.records.append((*shape, *optics, is_round, first_plane, len(self.planes)))

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.records, SOLID), np.array(self.planes, float).reshape(-1, 4)


def cone(radius: float, taper: float, sides: int = 10) -> list[Plane]:
    """It has this radius at a height of 0, and loses `taper` of it for each metre up."""
    angles = 2 * np.pi * np.arange(sides) / sides
    return [(np.cos(angle), np.sin(angle), taper, radius) for angle in angles]
