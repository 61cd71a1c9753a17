"""The tasks `splitting` and `facades`."""

import colorsys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from urbanbench.benchmark.errors import Unsuited
from urbanbench.benchmark.method import Method
from urbanbench.benchmark.tasks.facade_metrics import (
    ELEMENTS,
    element_scores,
    facade_overlaps,
    match_boxes,
    split_counts,
)
from urbanbench.benchmark.tasks.labelling import Outcome, Points, Task, predictions
from urbanbench.benchmark.tasks.pictures import PointPreview
from urbanbench.benchmark.tasks.splits import located
from urbanbench.benchmark.timing import untimed
from urbanbench.benchmark.types import VOID, Boxes, Classes, Example, Truth

SHOWN_COLOURS = 10


def _parsed(task: Task, parsing: Callable[[Method], Method], method: Method) -> Method:
    """The method itself if it gives what the task wants; else its point labels, parsed."""
    return method.making(task.output) or parsing(Points(projection=task.projection).adapted(method))


@dataclass
class Splitting(Task):
    """A block is a true facade: its points that are on the right facade, and those that are not."""

    parsing: Callable[[Method], Method]

    output, headline, scores_labels = "splitting", "split_accuracy", False

    def adapted(self, method: Method) -> Method:
        return _parsed(self, self.parsing, method)

    def check(self, examples: Sequence[Example], name: str) -> None:
        if not all(truth.facades is not None and (truth.facades > 0).any() for _, truth in examples):
            raise Unsuited(f"{name} has no true facade numbers")

    def run(self, method: Method, examples: Sequence[Example]) -> Outcome:
        found = [np.asarray(prediction.facades) for prediction in predictions(method, examples)]
        with untimed():
            blocks, missed, extra = {}, 0, 0
            for index, (example, facades) in enumerate(zip(examples, found, strict=True)):
                numbers, counts = facade_overlaps(np.asarray(example.truth.facades), facades)
                right, merged, divided = split_counts(counts)
                missed, extra = missed + merged, extra + divided
                for number, hits, total in zip(numbers, right, counts.sum(axis=1), strict=True):
                    blocks[f"{index}/facade {number}"] = np.array([hits, total - hits])
            hits, misses = np.sum(list(blocks.values()), axis=0).tolist()
            scores = {"split_accuracy": 100 * hits / (hits + misses), "missed_splits": missed, "extra_splits": extra}
            return Outcome(blocks, _facade_preview(examples[0], found[0]), scores | {"true_facades": len(blocks)})


def _facade_preview(example: Example, found: np.ndarray) -> PointPreview:
    """Each true facade in a colour, and each predicted one in that of its match; one with no match is grey."""
    true = np.asarray(example.truth.facades)
    numbers, counts = facade_overlaps(true, found)
    colour_of = np.full(found.max() + 1, SHOWN_COLOURS)
    colour_of[np.unique(np.append(0, found[true > 0]))[counts.argmax(axis=1)]] = numbers % SHOWN_COLOURS
    hues = [colorsys.hsv_to_rgb(0.3 * index % 1, 0.7, 0.95) for index in range(SHOWN_COLOURS)]
    colours = [(round(255 * red), round(255 * green), round(255 * blue)) for red, green, blue in hues]
    names = (*(f"facade ...{index}" for index in range(SHOWN_COLOURS)), "no match")
    classes = Classes(names, tuple(range(len(names))), (*colours, (150, 150, 150)))
    return PointPreview.of(
        Example(example.scene, Truth(classes, np.where(true > 0, true % SHOWN_COLOURS, VOID))), colour_of[found]
    )


@dataclass(kw_only=True)
class Facades(Points):
    parsing: Callable[[Method], Method]
    true_boxes: Callable[[Example], Boxes]  # for data that has none of its own

    output = "facades"

    def adapted(self, method: Method) -> Method:
        return _parsed(self, self.parsing, method)

    def run(self, method: Method, examples: Sequence[Example]) -> Outcome:
        results = [
            (prediction.labels, replace(prediction, probabilities=np.empty(0)))
            for prediction in predictions(method, examples)
        ]
        with untimed():
            examples_with_boxes = [
                (example, example.truth.boxes or self.true_boxes(example)) for example in map(located, examples)
            ]
            scores: dict[str, Any] = {}
            for name in (name for name in ELEMENTS if name in map(str.lower, examples[0].truth.classes.names)):
                pairs = zip(examples_with_boxes, results, strict=True)
                scores |= element_scores(
                    name,
                    [match_boxes(*true, result.boxes, name) for true, (_, result) in pairs if result.boxes is not None],
                )
            scores |= {key: max(result.details[key] for _, result in results) for key in results[0][1].details}
            return self.compare(examples, [labels for labels, _ in results])._replace(scores=scores)
