"""The figures of a cloud, and their ranges over a model's training data."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from urbanbench.benchmark.types import RETURN_FIELDS, VOID, Example
from urbanbench.methods.geometry.voxels import voxelise
from urbanbench.methods.scan_quality import MIN_LENGTH_M, MIN_POINTS, quality_of_patches
from urbanbench.pipelines.samples.sampling import BRIGHTNESS, CloudSample, sample_of

DENSITY = "density"  # points a square metre of surface
ROUGHNESS = "roughness"  # metres, of the smoothest surfaces
HEIGHT = "height"  # metres, of the high points over the low ones nearby
FIELD = "field "  # before a field's name; the figure is its mean magnitude

MAX_SCENES = 150  # of more, evenly spaced ones are looked at
WINDOW_M = 50.0
HIGH_QUANTILE = 0.95
LOW_QUANTILE = 0.02  # and not the lowest point, which may be noise

Range = list[float]  # the least and the greatest


class TrainingSummary(TypedDict):
    """Plain data, as a model file holds it. It has no coordinates."""

    figures: dict[str, Range]  # over the scenes
    shares: dict[str, Range]  # of each class, over the windows of the scenes


def figures_of(sample: CloudSample) -> dict[str, float]:
    if len(sample.points) < MIN_POINTS:
        return {}
    figures = {HEIGHT: max(_height(sample.points), MIN_LENGTH_M)}
    quality = quality_of_patches(sample.patch_points)
    if quality:
        figures |= {DENSITY: quality.density, ROUGHNESS: quality.roughness}
    for name, values in sample.fields.items():
        if name not in RETURN_FIELDS:  # those follow the vegetation, and have one scale everywhere
            magnitudes = np.abs(np.nan_to_num(values.astype(float), posinf=0, neginf=0))
            figures[FIELD + name] = float(magnitudes.mean())
    return figures


def summarise_training(examples: Sequence[Example], needs: set[str]) -> TrainingSummary:
    """Of the fields, it keeps those that the method `needs`."""
    needed = {FIELD + name for name in needs}
    if "colours" in needs:
        needed.add(FIELD + BRIGHTNESS)
    values: dict[str, list[float]] = {}
    shares = []
    for scene, truth in examples[:: len(examples) // MAX_SCENES + 1]:
        if len(scene) < MIN_POINTS:
            continue
        sample = sample_of(scene)
        for name, value in figures_of(sample).items():
            if name in needed or not name.startswith(FIELD):
                values.setdefault(name, []).append(value)
        shares += _window_shares(sample.points, truth.labels[sample.rows], len(truth.classes))
    ranges = {name: [min(each), max(each)] for name, each in values.items()}
    by_class = zip(examples[0].truth.classes.names, np.transpose(shares).tolist(), strict=False)
    return {"figures": ranges, "shares": {name: [min(each), max(each)] for name, each in by_class}}


def class_shares(labels: np.ndarray, class_count: int) -> np.ndarray:
    """Among the points that have a class."""
    counts = np.bincount(labels[labels != VOID], minlength=class_count)
    return counts / max(int(counts.sum()), 1)


def _window_shares(points: np.ndarray, labels: np.ndarray, class_count: int) -> list[np.ndarray]:
    """Of the whole, and of each window that holds enough."""
    is_labelled = labels != VOID
    if not is_labelled.any():
        return []
    window_of, windows = voxelise(points[is_labelled] * [1.0, 1.0, 0.0], WINDOW_M)
    counts = np.zeros((len(windows), class_count))
    np.add.at(counts, (window_of, labels[is_labelled]), 1)
    full = counts[counts.sum(axis=1) >= MIN_POINTS]
    return [class_shares(labels, class_count), *(full / full.sum(axis=1, keepdims=True))]


def _height(points: np.ndarray) -> float:
    window_of = voxelise(points * [1.0, 1.0, 0.0], WINDOW_M).voxel_of
    z = points[:, 2] - points[:, 2].min()
    span = z.max() + 1
    by_window = np.sort(window_of * span + z)
    sizes = np.bincount(window_of)
    low_ranks = np.cumsum(sizes) - sizes + (LOW_QUANTILE * sizes).astype(int)
    return float(np.quantile(by_window - np.repeat(by_window[low_ranks], sizes), HIGH_QUANTILE))
