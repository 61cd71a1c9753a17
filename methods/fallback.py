"""A second classifier, for scans that are far sparser or noisier than the training data. It learns from copies.

One classifier for both would hold as well on those scans, but confuses trees and roofs more on dense ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.method import Part
from urbanbench.benchmark.scenes.upright import upright_points
from urbanbench.benchmark.types import VOID, Example, Scene
from urbanbench.methods.classifiers.fitting import FittedClassifier
from urbanbench.methods.classifiers.sampling import draw_samples
from urbanbench.methods.scan_quality import quality_of

MIN_POINTS = 2000  # labelled ones, in a copy
MEASURED_POINTS = 8000
# It takes over where a scan's density is less, or its roughness greater, by these factors.
DENSITY_FACTOR = 4.0
ROUGHNESS_FACTOR = 2.0


class Degradation(NamedTuple):
    kept_share: float
    noise_m: float


DEGRADATIONS = (
    Degradation(0.6, 0.1),
    Degradation(0.4, 0.04),
    Degradation(0.15, 0.07),
    Degradation(0.06, 0.02),
    Degradation(0.02, 0.0),
)


@dataclass(eq=False)
class Fallback(Part):
    model: FittedClassifier
    min_density: float  # of the scans that the first classifier labels
    max_roughness: float

    @classmethod
    def beside(cls, examples: Sequence[Example], model: FittedClassifier) -> Fallback | None:
        """`examples` are those of the first classifier."""
        measured = (quality_of(upright_points(scene), MEASURED_POINTS) for scene, _ in examples)
        qualities = [quality for quality in measured if quality]
        if not qualities:
            return None
        densities, roughnesses = zip(*qualities, strict=True)
        return cls(model, min(densities) / DENSITY_FACTOR, max(roughnesses) * ROUGHNESS_FACTOR)

    def suits(self, scene: Scene) -> bool:
        quality = quality_of(upright_points(scene), MEASURED_POINTS)
        if quality is None:
            return False
        return quality.density < self.min_density or quality.roughness > self.max_roughness


def sample_copies(
    examples: Sequence[Example], sample_count: float, seed: int
) -> tuple[list[Example], list[np.ndarray]]:
    """The copies, and a mask of the samples in each. Every degradation gives about as many."""
    random = np.random.default_rng(seed)
    class_count = len(examples[0].truth.classes)
    quota = max(round(sample_count / len(DEGRADATIONS)), 1)
    copies = []
    masks = []
    for degradation in DEGRADATIONS:
        degraded = [_degrade(example, degradation, random) for example in examples]
        degraded = [each for each in degraded if np.count_nonzero(each.truth.labels != VOID) >= MIN_POINTS]
        if degraded:
            copies += degraded
            masks += draw_samples([each.truth.labels for each in degraded], class_count, quota, 0, seed)[0]
    return copies, masks


def _degrade(example: Example, degradation: Degradation, random: np.random.Generator) -> Example:
    scene, truth = example.select(np.flatnonzero(random.random(len(example.scene)) < degradation.kept_share))
    errors = random.normal(0, degradation.noise_m / scene.metres_per_unit, scene.points.shape)
    return Example(replace(scene, points=scene.points + errors), truth)
