"""A task says what a method must deliver, times it, and compares it with the truth."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from urbanbench.benchmark.errors import Unsuited, UserError
from urbanbench.benchmark.images import labels_at_size, read_labels
from urbanbench.benchmark.method import Method, predict_every_row
from urbanbench.benchmark.space.upright import Upright
from urbanbench.benchmark.storage.privacy import last_part
from urbanbench.benchmark.tasks.metrics import confusion_by_block
from urbanbench.benchmark.tasks.ordering import in_original_order, reordered, spatial_order
from urbanbench.benchmark.tasks.pictures import PhotoPreview, PointPreview, Preview
from urbanbench.benchmark.tasks.splits import spatial_fold
from urbanbench.benchmark.timing import stage, untimed
from urbanbench.benchmark.types import VOID, Example, Prediction, Scene, Split, Truth

TRUE_FACADES = "true facade numbers"  # a method that needs this field is given it, and its record says so


class Outcome(NamedTuple):
    blocks: dict[str, np.ndarray]  # a confusion matrix for each facade, tile or photo
    preview: Preview
    scores: dict[str, Any] | None = None  # the task's own, beside those of the confusion matrix


def predictions(method: Method, examples: Sequence[Example]) -> Iterator[Prediction]:
    """In each example's own order of rows, which the method never sees."""
    for scene, truth in examples:
        yield _predict_in_spatial_order(method, scene, len(truth.classes))


def _predict_in_spatial_order(method: Method, scene: Scene, class_count: int) -> Prediction:
    with untimed():
        order = spatial_order(scene)
        scene = reordered(scene, order)
    prediction = predict_every_row(method, scene, class_count)
    with untimed():
        del scene  # before the probabilities are copied, to keep the peak of memory the method's own
        return in_original_order(prediction, order)


def with_true_facades(examples: Sequence[Example]) -> tuple[Example, ...]:
    def told(scene: Scene, truth: Truth) -> Example:
        return Example(
            scene if truth.facades is None else replace(scene, fields={**scene.fields, TRUE_FACADES: truth.facades}),
            truth,
        )

    return tuple(told(*example) for example in examples)


@dataclass(kw_only=True)
class Task(ABC):
    output: ClassVar[str]
    headline: ClassVar[str] = "miou"  # the score to rank by
    scores_labels: ClassVar[bool] = True  # whether its blocks are confusion matrices, for the metrics group
    projection: Callable[[Method], Method] | None = None  # carries labels between points and photos

    def adapted(self, method: Method) -> Method:
        if direct := method.making(self.output):
            return direct
        if self.projection is None:
            raise Unsuited(f"the method does not give {self.output}")
        if method.making("geometry"):
            raise Unsuited("the method reconstructs surfaces, and labels nothing: use task=geometry")
        if method.making("ground"):
            raise Unsuited("the method only tells the ground from all else: use task=ground")
        return self.projection(method)

    def held_out(self, name: str, examples: Sequence[Example], fold: int, folds: int) -> Split:
        """A validation split of the training side."""
        return spatial_fold(f"{name}, validation fold {fold} of {folds}", examples, fold, folds)

    @abstractmethod
    def check(self, examples: Sequence[Example], name: str) -> None:
        """Refuse test data that gives nothing to score."""

    @abstractmethod
    def run(self, method: Method, examples: Sequence[Example]) -> Outcome:
        """Called while the clock runs: all but the method's own work must be `untimed`."""


@dataclass
class Points(Task):
    output = "points"
    tile: float = 20.0  # metres; the blocks where the truth has no facade numbers

    def check(self, examples: Sequence[Example], name: str) -> None:
        if not any(len(example.scene) for example in examples):
            raise Unsuited(f"{name} has no points on its test side; for photos use task=images")
        if not any((example.truth.labels != VOID).any() for example in examples):
            raise UserError(f"{name}: the test side has no labelled points")

    def run(self, method: Method, examples: Sequence[Example]) -> Outcome:
        labels = [prediction.labels for prediction in predictions(method, examples)]
        with untimed():
            return self.compare(examples, labels)

    def compare(self, examples: Sequence[Example], labels: Sequence[np.ndarray]) -> Outcome:
        blocks: dict[str, np.ndarray] = {}
        for index, ((scene, truth), predicted) in enumerate(zip(examples, labels, strict=True)):
            names, block_of = self._blocks(scene, truth.facades)
            matrices = confusion_by_block(truth.labels, predicted, len(truth.classes), block_of, len(names))
            blocks |= {f"{index}/{name}": matrix for name, matrix in zip(names, matrices, strict=True) if matrix.any()}
        largest = max(range(len(examples)), key=lambda index: len(examples[index].scene))
        return Outcome(blocks, PointPreview.of(examples[largest], labels[largest]))

    def _blocks(self, scene: Scene, facades: np.ndarray | None) -> tuple[list[str], np.ndarray]:
        plan = np.nan_to_num(Upright.of(scene).points(scene.points)[:, :2])
        column, row = np.clip(plan // self.tile + 2**19, 0, 2**20 - 1).astype(np.int64).T
        keys = -1 - (column << 20 | row)
        keys, block_of = np.unique(
            keys if facades is None else np.where(facades > 0, facades, keys), return_inverse=True
        )
        return [f"facade {key}" if key > 0 else f"tile {index}" for index, key in enumerate(keys)], block_of


@dataclass
class Images(Task):
    """Every test photo is labelled, since which ones have truth is itself truth."""

    output = "images"

    def check(self, examples: Sequence[Example], name: str) -> None:
        if not any(example.labelled_cameras for example in examples):
            raise Unsuited(f"{name} has no labelled photos on its test side")

    def run(self, method: Method, examples: Sequence[Example]) -> Outcome:
        def labelled(scene: Scene) -> Iterable[np.ndarray]:
            with untimed():
                scene = reordered(scene, spatial_order(scene))
            for camera, result in zip(scene.photographed, method.predict_photos(scene), strict=True):
                with stage("pixel_labels"):
                    labels = labels_at_size(result, camera.image.size)
                yield labels

        return self.compare(examples, (labelled(example.scene) for example in examples))

    def compare(self, examples: Sequence[Example], labels: Iterable[Iterable[np.ndarray | None]]) -> Outcome:
        """`labels` has an entry for each photo of each scene; one without truth is not looked at."""
        blocks: dict[str, np.ndarray] = {}
        shown = None
        for index, ((scene, truth), images) in enumerate(zip(examples, labels, strict=True)):
            for camera, predicted in zip(scene.photographed, images, strict=True):
                if camera.name in truth.images and predicted is not None:
                    with untimed():
                        true = read_labels(truth.images[camera.name], truth.classes)
                        matrix = confusion_by_block(true, predicted, len(truth.classes))[0]
                        name = f"{index}/{last_part(camera.name)}"
                        # The cameras of a rig may give their photos the same names, in folders of their own.
                        blocks[f"{name} {len(blocks)}" if name in blocks else name] = matrix
                        if shown is None or matrix.sum() > shown[0]:
                            shown = matrix.sum(), PhotoPreview(truth.classes, camera.image, true, predicted)
        if shown is None or not shown[0]:
            raise UserError("the test photos' label images are all void")
        return Outcome(blocks, shown[1])
