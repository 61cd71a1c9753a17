"""What a point classifier asks of its features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.method import Part
from urbanbench.benchmark.types import Scene
from urbanbench.methods.feature_names import feature_rows

BLOCK_POINTS = 1 << 18


class Block(NamedTuple):
    """The features of some of a scene's points."""

    rows: np.ndarray  # of the scene
    features: np.ndarray  # (features, rows) float32, finite
    is_noise: np.ndarray | None = None  # which of them lie deep under the terrain


class Features(Part, ABC):
    feature_names: list[str] | None = None  # those that it was trained on, in order; set by `fit`

    def fit(self, scenes: Sequence[Scene]) -> None:
        """Decide what to compute, given what the training scenes hold."""

    def depends_on_sampling(self) -> bool:
        """Whether, once fitted, it describes scans whose density and noise differ much from survey to survey."""
        return False

    @abstractmethod
    def blocks(self, scene: Scene, wanted: np.ndarray | None = None) -> Iterator[Block]:
        """The features of the points in the mask `wanted` (default: all), a bounded block at a time."""


def select_in_blocks(
    blocks: Iterator[Block], computed: Sequence[str], trained_on: Sequence[str] | None
) -> Iterator[Block]:
    """The blocks with just the features that a part was trained on, in that order."""
    rows = feature_rows(computed, trained_on)
    if rows is None:
        return blocks
    return (block._replace(features=block.features[rows]) for block in blocks)


def wanted_chunks(rows: np.ndarray, wanted: np.ndarray | None) -> Iterator[np.ndarray]:
    """Indices into `rows` of the wanted ones, at most a block at a time."""
    indices = np.arange(len(rows)) if wanted is None else np.flatnonzero(wanted[rows])
    for start in range(0, len(indices), BLOCK_POINTS):
        yield indices[start : start + BLOCK_POINTS]
