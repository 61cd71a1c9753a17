"""A task says what a method must deliver, times it, and compares it with the ground truth."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from urbanbench.benchmark.errors import Incompatible, UserError
from urbanbench.benchmark.geometry.building_model import Building
from urbanbench.benchmark.method import BaseMethod
from urbanbench.benchmark.scenes.splits import spatial_fold
from urbanbench.benchmark.types import Example, Scene, Split


class Artifacts(Protocol):
    def save(self, folder: Path) -> None:
        """Writes the task's picture and its export beside the record."""


class Outcome(NamedTuple):
    blocks: dict[str, np.ndarray]  # for intervals: the counts of each facade, tile or photo
    artifacts: Artifacts | None = None
    scores: dict[str, Any] | None = None  # the task's own, beside those of the metrics
    predictions: Artifacts | None = None  # all of them, if the task `keeps_predictions`


class ExternalLabels(Protocol):
    """What other software made of a test side."""

    def of_points(self, examples: Sequence[Example]) -> list[np.ndarray]: ...

    def of_photos(self, examples: Sequence[Example]) -> list[Iterator[np.ndarray | None]]: ...

    def of_buildings(self) -> list[Building]: ...


@dataclass(kw_only=True)
class Task[Solver: BaseMethod[Any]](ABC):
    """`Solver` is the kind of method that it runs, which fixes the type of the output."""

    output: ClassVar[str]  # as methods name it in their `outputs`
    headline: ClassVar[str] = "miou"  # the score to rank by
    scores_labels: ClassVar[bool] = False  # whether its blocks are confusion matrices, for the metrics group
    check_dataset: ClassVar[str] = "streets"  # the key in conf/check.yaml of the data that `check` tries it on

    keeps_predictions: bool = field(default=False, init=False)  # the run sets it

    def adapt(self, method: BaseMethod[Any]) -> Solver:
        """The least of the method that gives the task's output."""
        solver: Any = method.for_output(self.output)
        if solver is None:
            raise Incompatible(f"the method does not give {self.output}: use task={method.outputs[0]}")
        return solver

    def validation_split(self, name: str, examples: Sequence[Example], fold: int, folds: int) -> Split:
        """A part of the training side, held out."""
        return spatial_fold(f"{name}, validation fold {fold} of {folds}", examples, fold, folds)

    @abstractmethod
    def check_test_side(self, examples: Sequence[Example], name: str) -> None:
        """Refuse test data that gives nothing to score."""

    @abstractmethod
    def run(self, method: Solver, examples: Sequence[Example]) -> Outcome:
        """Called while the clock runs: all but the method's own work must be `untimed`."""

    def score_external(self, labels: ExternalLabels, examples: Sequence[Example]) -> Outcome:
        raise UserError("score takes labels or building models: use task=points, task=images or task=buildings")

    def score_out_of_bag(self, samples: Sequence[Example], labels: Sequence[np.ndarray]) -> Outcome:
        raise Incompatible("split=oob scores points only")

    # The rest is for `urbanbench check`.

    @abstractmethod
    def output_arrays(self, method: Solver, scene: Scene) -> list[np.ndarray]:
        """The method's output for one scene, in a form that can be compared between runs."""

    def check_shapes(self, arrays: list[np.ndarray], scene: Scene, class_count: int) -> None:  # noqa: B027
        """Raise a `UserError` that says what is wrong."""

    def check_values(self, arrays: list[np.ndarray]) -> None:
        for array in arrays:
            require(np.isfinite(array).all(), "some values are NaN or infinite")


class ReconstructionTask[Solver: BaseMethod[Any]](Task[Solver]):
    def validation_split(self, name: str, examples: Sequence[Example], fold: int, folds: int) -> Split:
        """These methods learn nothing, so the whole training side serves."""
        return Split(f"{name}, validation", tuple(examples), tuple(examples))


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise UserError(fault)


def require_type(output: Any, expected: type) -> None:
    require(isinstance(output, expected), f"predict gave a {type(output).__name__}, not a {expected.__name__}")
