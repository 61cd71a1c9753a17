"""Labels each point from its features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from urbanbench.benchmark.method import Method
from urbanbench.benchmark.timing import stage
from urbanbench.benchmark.types import Example, Prediction, Scene
from urbanbench.methods.classifiers.fitting import fit_classifier
from urbanbench.methods.classifiers.sampling import draw_samples
from urbanbench.methods.features.base import Features


@dataclass(eq=False)
class PointClassifier(Method):
    features: Features
    classifier: Any  # scikit-learn style
    samples: int | None = None  # about this many training points; None takes all
    balance: float = 1.0  # 1 is a uniform class prior, 0 the classes' own frequencies
    # Whether a class is mostly low noise. If none is, such points get no class, where they would pass for ground.
    knows_noise: bool = field(default=True, init=False)

    unsaved = ("classifier",)

    def needs(self) -> set[str]:
        return {"points"} | super().needs()

    def fit(self, examples: Sequence[Example], seed: int) -> None:
        self._fit(examples, seed, out_of_bag=False)

    def fit_out_of_bag(self, examples: Sequence[Example], seed: int) -> tuple[list[np.ndarray], np.ndarray]:
        rows, probabilities = self._fit(examples, seed, out_of_bag=True)
        assert probabilities is not None
        return rows, probabilities

    def _fit(
        self, examples: Sequence[Example], seed: int, out_of_bag: bool
    ) -> tuple[list[np.ndarray], np.ndarray | None]:
        self.features.fit([example.scene for example in examples])
        labels = [example.truth.labels for example in examples]
        masks, weights = draw_samples(labels, len(examples[0].truth.classes), self.samples, self.balance, seed)
        features, rows, filled = np.empty((0, 0), np.float32), [], 0
        noise_labels = [np.empty(0, np.int16)]
        for example, mask in zip(examples, masks, strict=True):
            taken = [np.empty(0, int)]
            for block in self.features.blocks(example.scene, mask) if mask.any() else ():
                if not filled:
                    features = np.empty((len(block.features), sum(map(np.count_nonzero, masks))), np.float32)
                features[:, filled : filled + len(block.rows)] = block.features
                filled += len(block.rows)
                taken.append(block.rows)
                if block.is_noise is not None:
                    noise_labels.append(example.truth.labels[block.rows[block.is_noise]])
            rows.append(np.concatenate(taken))
        targets = np.concatenate([each[taken] for each, taken in zip(labels, rows, strict=True)])
        sizes = np.bincount(targets)
        self.knows_noise = bool((2 * np.bincount(np.concatenate(noise_labels), minlength=len(sizes)) > sizes).any())
        with stage("classifier"):
            self.model, held_out = fit_classifier(self.classifier, features, targets, weights, seed, out_of_bag)
        return rows, held_out

    def predict(self, scene: Scene) -> Prediction:
        return self.predict_within(scene, None)

    def predict_within(self, scene: Scene, wanted: np.ndarray | None) -> Prediction:
        probabilities = np.zeros((len(scene), self.model.class_count), np.float32)
        for block in self.features.blocks(scene, wanted):
            with stage("classifier"):
                probabilities[block.rows] = self.model.probabilities(block.features)
                if block.is_noise is not None and not self.knows_noise:
                    probabilities[block.rows[block.is_noise]] = 0
        return Prediction(probabilities)
