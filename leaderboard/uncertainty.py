"""Confidence intervals and paired tests, from a bootstrap over a board's blocks: facades, photos, tiles or buildings.

A resample is given as the number of times that each block was drawn, so one matrix product scores all resamples.
"""

import json
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.errors import UserError, note, reading
from urbanbench.benchmark.records.record import BLOCKS, FinishedRecord

RESAMPLES = 1000
MIN_BLOCKS = 3
LOWER_QUANTILE = 0.025
UPPER_QUANTILE = 0.975
MIN_DENOMINATOR = 1e-30  # so that 0 / 0 gives 0


class RatioBlocks(NamedTuple):
    """A score as the mean over columns of the blocks' summed numerators over their summed denominators."""

    names: tuple[str, ...]
    numerators: np.ndarray  # (blocks, columns)
    denominators: np.ndarray

    def scores(self, draws: np.ndarray) -> np.ndarray:
        """`draws` is (resamples, blocks). A column with nothing in it is left out, as an absent class is."""
        numerators = draws @ self.numerators
        denominators = draws @ self.denominators
        ratios = numerators / np.maximum(denominators, MIN_DENOMINATOR)
        columns_present = np.count_nonzero(denominators, axis=1)
        return ratios.sum(axis=1) / np.maximum(columns_present, 1)


class KappaBlocks(NamedTuple):
    """Cohen's kappa in percent, as the mean over scenes. A block's name starts with its scene's number."""

    names: tuple[str, ...]
    matrices: np.ndarray  # (blocks, classes, classes + 1)

    def scores(self, draws: np.ndarray) -> np.ndarray:
        """As `RatioBlocks.scores`. A scene in which chance alone is always right has no kappa, and is left out."""
        scene_of_block = np.array([name.partition("/")[0] for name in self.names])
        kappa_sum = np.zeros(len(draws))
        scene_count = np.zeros(len(draws))
        for scene in np.unique(scene_of_block):
            in_scene = scene_of_block == scene
            confusion = np.tensordot(draws[:, in_scene], self.matrices[in_scene], axes=1)
            size = confusion.sum(axis=(1, 2))
            true_counts, predicted_counts = _class_counts(confusion)
            # Each agreement is multiplied by the square of the size.
            observed = size * np.trace(confusion, axis1=1, axis2=2)
            by_chance = (true_counts * predicted_counts).sum(axis=1)
            possible_gain = size**2 - by_chance
            kappa_sum += (observed - by_chance) / np.maximum(possible_gain, 1)
            scene_count += possible_gain > 0
        return 100 * kappa_sum / np.maximum(scene_count, 1)


class MedianBlocks(NamedTuple):
    """A score as the median of the blocks' own."""

    names: tuple[str, ...]
    values: np.ndarray

    def scores(self, draws: np.ndarray) -> np.ndarray:
        return np.array([np.median(np.repeat(self.values, counts)) for counts in draws.astype(int)])


Blocks = RatioBlocks | KappaBlocks | MedianBlocks


def _class_counts(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted count of each class, in each confusion matrix. Its last column is no class."""
    return matrices.sum(axis=2), matrices.sum(axis=1)[:, :-1]


def read_blocks(record: FinishedRecord) -> Blocks | None:
    """None if the record has no blocks, or a score that cannot be made from them."""
    path = record.file(BLOCKS)
    if path is None:
        return None
    with reading(path):
        blocks = json.loads(path.read_bytes())
        counts = np.array(list(blocks.values()), float)
        if not np.isfinite(counts).all() or counts.min() < 0:
            raise ValueError("it holds numbers that are no counts")
        return _blocks_of_score(record, tuple(blocks), counts)


def _blocks_of_score(record: FinishedRecord, names: tuple[str, ...], counts: np.ndarray) -> Blocks | None:
    match record.score:
        case "miou":
            intersections = np.diagonal(counts, axis1=1, axis2=2)
            true_counts, predicted_counts = _class_counts(counts)
            unions = true_counts + predicted_counts - intersections
            return RatioBlocks(names, 100 * intersections, unions)
        case "mean_f1":
            true_positives = np.diagonal(counts, axis1=1, axis2=2)
            true_counts, predicted_counts = _class_counts(counts)
            return RatioBlocks(names, 200 * true_positives, true_counts + predicted_counts)
        case "accuracy":
            correct = np.trace(counts, axis1=1, axis2=2)
            sizes = counts.sum(axis=(1, 2))
            return RatioBlocks(names, 100 * correct[:, None], sizes[:, None])
        case "kappa" if record.task == "ground":
            return KappaBlocks(names, counts)
        case "split_accuracy":  # each facade's right and wrong points
            return RatioBlocks(names, 100 * counts[:, :1], counts.sum(axis=1, keepdims=True))
        case "mean_error_m":  # each tile's sum and number of distances, in each direction
            return RatioBlocks(names, counts[:, :, 0], counts[:, :, 1])
        case "rmse_median":  # each building's RMSE
            return MedianBlocks(names, counts[:, 0])
    return None


class ResampledScores(NamedTuple):
    block_names: tuple[str, ...]
    scores: np.ndarray  # one for each resample


class Bootstrap:
    """Every row of a board is scored on the same resamples, so that their differences are paired."""

    def __init__(self) -> None:
        self._draws_by_count: dict[int, np.ndarray] = {}

    def resample(self, runs: list[FinishedRecord]) -> ResampledScores | None:
        """The runs' mean score on each resample. None unless they all have the same blocks, and enough of them."""
        try:
            blocks_by_run = [blocks for blocks in map(read_blocks, runs) if blocks]
        except UserError as error:
            note(f"warning: no interval, since {error}")
            return None
        if len(blocks_by_run) < len(runs):
            return None
        names = blocks_by_run[0].names
        if len(names) < MIN_BLOCKS or any(blocks.names != names for blocks in blocks_by_run):
            return None
        draws = self.draws(len(names))
        scores_by_run = [blocks.scores(draws) for blocks in blocks_by_run]
        return ResampledScores(names, np.mean(scores_by_run, axis=0))

    def draws(self, block_count: int) -> np.ndarray:
        """How often each block is in each resample: (resamples, blocks)."""
        if block_count not in self._draws_by_count:
            probabilities = np.full(block_count, 1 / block_count)
            draws = np.random.default_rng(0).multinomial(block_count, probabilities, RESAMPLES)
            self._draws_by_count[block_count] = draws.astype(float)
        return self._draws_by_count[block_count]


def confidence_interval(scores: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of resampled scores."""
    ordered = np.sort(scores)
    last = len(scores) - 1
    lower = ordered[round(LOWER_QUANTILE * last)]
    upper = ordered[round(UPPER_QUANTILE * last)]
    return float(lower), float(upper)


def is_tied(scores: np.ndarray, best: np.ndarray, less_is_better: bool) -> bool:
    """A paired test: whether the 95% interval of the lag behind the best reaches zero."""
    lag = scores - best if less_is_better else best - scores
    lower, _ = confidence_interval(lag)
    return lower <= 0
