"""What a point classifier asks of its features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.method import Part
from urbanbench.benchmark.types import Scene

BLOCK_POINTS = 1 << 18


class Block(NamedTuple):
    rows: np.ndarray  # of the scene
    features: np.ndarray  # (features, rows) float32, finite
    is_noise: np.ndarray | None = None  # which of them lie deep under the terrain


class Features(Part, ABC):
    def fit(self, scenes: Sequence[Scene]) -> None:
        """Settle what to compute, given what the training scenes hold."""

    @abstractmethod
    def blocks(self, scene: Scene, wanted: np.ndarray | None = None) -> Iterator[Block]:
        """The features of the points in the mask `wanted` (default: all), a bounded block at a time."""


def in_pieces(rows: np.ndarray, wanted: np.ndarray | None) -> Iterator[np.ndarray]:
    """Positions in `rows` of the wanted ones, at most a block at a time."""
    positions = np.arange(len(rows)) if wanted is None else np.flatnonzero(wanted[rows])
    for start in range(0, len(positions), BLOCK_POINTS):
        yield positions[start : start + BLOCK_POINTS]
