"""A bounded sample of a cloud, which is all that quality control looks at."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.scenes.upright import upright_points
from urbanbench.benchmark.types import PointLabels, Scene
from urbanbench.methods.scan_quality import in_patches, patch_size

SPREAD_POINTS = 150_000  # drawn from all over
PATCH_POINTS = 15_000  # in whole squares, which keep the cloud's density
BRIGHTNESS = "colour brightness"


class CloudSample(NamedTuple):
    """Its points are finite, and in metres with z up."""

    size: int  # of the cloud
    rows: np.ndarray  # in order
    points: np.ndarray
    fields: dict[str, np.ndarray]
    patch_points: np.ndarray

    def pick(self, chunks: Iterable[PointLabels]) -> PointLabels:
        """Those of its rows, from the labels of all the cloud's chunks."""
        picked = []
        start = 0
        for labels, confidence in chunks:
            first, last = np.searchsorted(self.rows, [start, start + len(labels)])
            rows = self.rows[first:last] - start
            picked.append((labels[rows], confidence[rows]))
            start += len(labels)
        return PointLabels(*map(np.concatenate, zip(*picked, strict=True)))

    def save(self, path: Path) -> None:
        buffer = io.BytesIO()  # straight to a file, numpy loses the end of an array unnoticed if the disk is full
        names = np.array(list(self.fields), str)
        np.savez(buffer, self.size, self.rows, self.points, self.patch_points, names, *self.fields.values())
        path.write_bytes(buffer.getbuffer())

    @classmethod
    def load(cls, path: Path) -> CloudSample:
        with np.load(path) as arrays:
            size, rows, points, patch_points, names, *values = arrays.values()
        return cls(int(size), rows, points, dict(zip(names.tolist(), values, strict=True)), patch_points)


@dataclass
class Sampler:
    size: int  # of the cloud whose chunks it is given, in order
    seen: int = 0
    patch_m: float | None = None
    rows: list[np.ndarray] = field(default_factory=list)
    scenes: list[Scene] = field(default_factory=list)
    patches: list[np.ndarray] = field(default_factory=lambda: [np.empty((0, 3))])

    def add(self, chunk: Scene) -> None:
        points = upright_points(chunk)
        is_finite = np.isfinite(points[:, 0] + points[:, 1] + points[:, 2])
        lots = np.random.default_rng(self.seen).random(len(chunk), np.float32)
        rows = np.flatnonzero(is_finite & (lots < SPREAD_POINTS / self.size))
        self.rows.append(rows + self.seen)
        self.scenes.append(chunk.select(rows))
        self.seen += len(chunk)
        if not is_finite.all():
            points = points[is_finite]
        if len(points):
            self.patch_m = self.patch_m or patch_size(points)
            self.patches.append(points[in_patches(points, self.patch_m, PATCH_POINTS / self.size)])

    def sample(self) -> CloudSample:
        scene = Scene.joined(self.scenes)
        fields = dict(scene.fields)
        if scene.colours is not None:
            fields[BRIGHTNESS] = scene.colours.max(axis=1, initial=0)
        patch_points = np.concatenate(self.patches)[: 2 * PATCH_POINTS]
        return CloudSample(self.size, np.concatenate(self.rows), upright_points(scene), fields, patch_points)


def sample_of(scene: Scene) -> CloudSample:
    sampler = Sampler(len(scene))
    sampler.add(scene)
    return sampler.sample()
