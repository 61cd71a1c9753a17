"""Semantic segmentation by a classifier on each point's hand-crafted features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from urbanbench.benchmark.method import Method
from urbanbench.benchmark.timing import stage
from urbanbench.benchmark.types import Example, Prediction, Scene
from urbanbench.methods.classifiers.fitting import fit_classifier
from urbanbench.methods.classifiers.sampling import draw_samples
from urbanbench.methods.fallback import Fallback, sample_copies
from urbanbench.methods.features.base import Features


class TrainingPoints(NamedTuple):
    """The training points of all the examples."""

    features: np.ndarray  # (features, samples)
    labels: np.ndarray
    rows: list[np.ndarray]  # in each example's scene
    noise_labels: np.ndarray  # of the samples that lie deep under the terrain


@dataclass(eq=False)
class PointClassifier(Method):
    features: Features
    classifier: Any  # scikit-learn style
    samples: int | None = None  # about this many training points; None takes all
    balance: float = 1.0  # 1 is a uniform class prior, 0 the classes' own frequencies
    fallback_samples: int = 0  # for a `Fallback`, if the scans are seen from above
    # Whether a class is mostly low noise. If none is, such points get no class, where they would pass for ground.
    knows_noise: bool = field(default=True, init=False)
    fallback: Fallback | None = field(default=None, init=False)

    unsaved = ("classifier", "fallback_samples")

    def needs(self) -> set[str]:
        return {"points"} | super().needs()

    def fit(self, examples: Sequence[Example], seed: int) -> None:
        self._fit(examples, seed, out_of_bag=False)

    def fit_out_of_bag(self, examples: Sequence[Example], seed: int) -> tuple[list[np.ndarray], np.ndarray]:
        rows, probabilities = self._fit(examples, seed, out_of_bag=True)
        assert probabilities is not None
        return rows, probabilities

    def predict(self, scene: Scene) -> Prediction:
        return self.predict_within(scene, None)

    def predict_within(self, scene: Scene, wanted: np.ndarray | None) -> Prediction:
        probabilities = np.zeros((len(scene), self.model.class_count), np.float32)
        model = self.fallback.model if self.fallback and self.fallback.suits(scene) else self.model
        for block in self.features.blocks(scene, wanted):
            with stage("classifier"):
                probabilities[block.rows] = model.probabilities(block.features)
                if block.is_noise is not None and not self.knows_noise:
                    noise_rows = block.rows[block.is_noise]
                    probabilities[noise_rows] = 0
        return Prediction(probabilities)

    def _fit(
        self, examples: Sequence[Example], seed: int, out_of_bag: bool
    ) -> tuple[list[np.ndarray], np.ndarray | None]:
        self.features.fit([example.scene for example in examples])
        labels = [example.truth.labels for example in examples]
        class_count = len(examples[0].truth.classes)
        masks, class_weights = draw_samples(labels, class_count, self.samples, self.balance, seed)
        samples = self._describe_samples(examples, masks)

        class_sizes = np.bincount(samples.labels)
        noise_sizes = np.bincount(samples.noise_labels, minlength=len(class_sizes))
        self.knows_noise = bool((2 * noise_sizes > class_sizes).any())
        with stage("classifier"):
            self.model, held_out = fit_classifier(
                self.classifier, samples.features, samples.labels, class_weights, seed, out_of_bag
            )
        self.fallback = self._fit_fallback(examples, class_weights, seed)
        return samples.rows, held_out

    def _fit_fallback(self, examples: Sequence[Example], class_weights: np.ndarray, seed: int) -> Fallback | None:
        if self.fallback_samples <= 0 or not self.features.depends_on_sampling():
            return None
        copies, masks = sample_copies(examples, self.fallback_samples, seed)
        if not copies:
            return None
        samples = self._describe_samples(copies, masks)
        with stage("classifier"):
            model, _ = fit_classifier(self.classifier, samples.features, samples.labels, class_weights, seed)
        return Fallback.beside(examples, model)

    def _describe_samples(self, examples: Sequence[Example], masks: Sequence[np.ndarray]) -> TrainingPoints:
        sample_count = sum(np.count_nonzero(mask) for mask in masks)
        features = np.empty((0, 0), np.float32)  # the first block tells its size
        filled = 0
        rows = []
        labels = []
        noise_labels = [np.empty(0, np.int16)]
        for (scene, truth), mask in zip(examples, masks, strict=True):
            blocks = self.features.blocks(scene, mask) if mask.any() else ()
            block_rows = [np.empty(0, int)]
            for block in blocks:
                if not filled:
                    features = np.empty((len(block.features), sample_count), np.float32)
                end = filled + len(block.rows)
                features[:, filled:end] = block.features
                filled = end
                block_rows.append(block.rows)
                if block.is_noise is not None:
                    noise_rows = block.rows[block.is_noise]
                    noise_labels.append(truth.labels[noise_rows])
            scene_rows = np.concatenate(block_rows)
            rows.append(scene_rows)
            labels.append(truth.labels[scene_rows])
        return TrainingPoints(features, np.concatenate(labels), rows, np.concatenate(noise_labels))
