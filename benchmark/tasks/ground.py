"""The task `ground`, with the figures of the ISPRS filter test (Sithole and Vosselman, 2004)."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from urbanbench.benchmark.errors import Unsuited
from urbanbench.benchmark.method import Method
from urbanbench.benchmark.tasks.labelling import Outcome, Points, predictions
from urbanbench.benchmark.tasks.metrics import ConfusionMatrix, IoU
from urbanbench.benchmark.timing import untimed
from urbanbench.benchmark.types import VOID, Classes, Example

CLASSES = Classes(names=("ground", "object"), codes=(2, 1), colours=((190, 160, 110), (90, 110, 170)))
GROUND, OBJECT = range(2)


@dataclass
class Ground(Points):
    """Any method that labels points can run it: of its classes, only the ground is told from the rest."""

    headline = "kappa"
    scores_labels = False

    ground: list[str] | None = None  # the names of the classes that are ground

    def adapted(self, method: Method) -> Method:
        return method.making("ground") or super().adapted(method)

    def check(self, examples: Sequence[Example], name: str) -> None:
        super().check(examples, name)
        classes = examples[0].truth.classes
        if unknown := set(self.ground or ()) - set(classes.names):
            raise Unsuited(f"{name} has no class '{min(unknown)}'; it has {', '.join(classes.names)}")
        sides = self._sides(classes, self.ground)
        if GROUND not in sides:
            raise Unsuited(f"{name} has no class called ground: name those that are, as in 'task.ground=[road,grass]'")
        if not any({GROUND, OBJECT} <= set(sides[np.unique(truth.labels)].tolist()) for _, truth in examples):
            raise Unsuited(f"{name}: no test file has labels both on the ground and off it")

    def run(self, method: Method, examples: Sequence[Example]) -> Outcome:
        labels = [prediction.labels for prediction in predictions(method, examples)]
        with untimed():
            if method.own_classes is None:
                return self.compare(examples, labels)
            sides = self._sides(method.own_classes, None)
            return self._outcome(examples, [sides[each] for each in labels])

    def compare(self, examples: Sequence[Example], labels: Sequence[np.ndarray]) -> Outcome:
        sides = self._sides(examples[0].truth.classes, self.ground)
        return self._outcome(examples, [sides[each] for each in labels])

    def _outcome(self, examples: Sequence[Example], found: Sequence[np.ndarray]) -> Outcome:
        sides = self._sides(examples[0].truth.classes, self.ground)
        truths = [replace(truth, classes=CLASSES, labels=sides[truth.labels]) for _, truth in examples]
        outcome = super().compare(
            [Example(each.scene, truth) for each, truth in zip(examples, truths, strict=True)], found
        )
        return outcome._replace(scores=filter_scores(outcome.blocks))

    @staticmethod
    def _sides(classes: Classes, names: Sequence[str] | None) -> np.ndarray:
        """GROUND or OBJECT for each label, and last VOID for void."""
        if names is None:
            names = [name for name in classes.names if re.fullmatch(r"(\d+ )?ground", name, re.IGNORECASE)]
        return np.array([*(GROUND if name in names else OBJECT for name in classes.names), VOID], np.int16)


def filter_scores(blocks: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The errors and kappa are means over the test files, as the literature gives them. IoU is pooled."""
    by_file: dict[str, Any] = defaultdict(float)
    for name, matrix in blocks.items():
        by_file[name.partition("/")[0]] += matrix
    figures: dict[str, list[float]] = defaultdict(list)
    for confusion in by_file.values():
        total, true = confusion.sum(), confusion.sum(axis=1)
        wrong = true - confusion.diagonal()
        by_chance = true @ confusion.sum(axis=0)[:-1] / total
        shares = {
            "kappa": (total - wrong.sum() - by_chance, total - by_chance),
            "total_error": (wrong.sum(), total),
            "type_1_error": (wrong[GROUND], true[GROUND]),
            "type_2_error": (wrong[OBJECT], true[OBJECT]),
        }
        for name, (part, whole) in shares.items():
            figures[name] += [100 * part / whole] if whole else []
    pooled = np.sum(list(blocks.values()), axis=0)
    scores = {name: float(np.mean(values)) for name, values in figures.items()}
    return scores | IoU()(pooled, CLASSES) | ConfusionMatrix()(pooled, CLASSES)
