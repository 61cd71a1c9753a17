"""Divides scenes by space: points split at random would have their neighbours on the other side."""

from collections.abc import Sequence

import numpy as np

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.method import finite_rows
from urbanbench.benchmark.space.neighbours import nearest
from urbanbench.benchmark.space.upright import Upright
from urbanbench.benchmark.types import VOID, Example, Split


def located(example: Example) -> Example:
    """Without the rows that have no position."""
    rows = finite_rows(example.scene.points)
    return example if rows is None else example.select(rows)


def divide(example: Example, is_test: np.ndarray, cameras_in_test: np.ndarray | None = None) -> tuple[Example, Example]:
    """The training and the test part. Void points and cameras go with their nearest labelled point."""
    scene, labelled = example.scene, example.truth.labels != VOID
    is_test = is_test.copy()
    if labelled.any() and not labelled.all():
        is_test[~labelled] = is_test[labelled][nearest(scene.points[labelled], scene.points[~labelled])[1][:, 0]]
    if cameras_in_test is None:
        cameras_in_test = nearest_side(example, is_test)

    def side(wanted: bool) -> Example:
        cameras = (camera for camera, test in zip(scene.cameras, cameras_in_test, strict=True) if test == wanted)
        return example.select(np.flatnonzero(is_test == wanted)).seen_by(cameras)

    return side(False), side(True)


def nearest_side(example: Example, is_test: np.ndarray) -> np.ndarray:
    """For each camera, `is_test` of the labelled point nearest to it."""
    rows = np.flatnonzero(example.truth.labels != VOID)
    rows = rows[:: len(rows) // 20_000 + 1]
    if not (example.scene.cameras and len(rows)):
        return np.zeros(len(example.scene.cameras), bool)
    centres = np.array([camera.centre for camera in example.scene.cameras])
    return is_test[rows[nearest(example.scene.points[rows], centres)[1][:, 0]]]


def spatial_fold(name: str, examples: Sequence[Example], fold: int, folds: int) -> Split:
    """Hold out one of `folds` parts with equal numbers of labelled points.

    The scenes are laid end to end, each along its longest horizontal direction, and that line is cut.
    """
    if not (folds >= 2 and 0 <= fold < folds):
        raise UserError(f"fold must be from 0 to folds - 1, with at least 2 folds; got fold={fold}, folds={folds}")
    if not any(len(example.scene) for example in examples):
        return _fold_of_photos(name, examples, fold, folds)
    examples = [located(example) for example in examples]
    counts = [int(np.sum(example.truth.labels != VOID)) for example in examples]
    first, last = sum(counts) * fold // folds, sum(counts) * (fold + 1) // folds
    parts = []
    for example, before in zip(examples, np.cumsum([0, *counts]), strict=False):
        rows = np.flatnonzero(example.truth.labels != VOID)
        if len(rows):
            plan = Upright.of(example.scene).points(example.scene.points[rows])[:, :2]
            longest = np.linalg.eigh(plan.T @ plan - len(plan) * np.outer(plan.mean(axis=0), plan.mean(axis=0)))[1][
                :, 1
            ]
            along = plan @ (longest * np.sign(longest[np.abs(longest).argmax()]))
            is_test = np.zeros(len(example.scene), bool)
            is_test[rows[np.argsort(along, kind="stable")[max(first - before, 0) : max(last - before, 0)]]] = True
            parts.append(divide(example, is_test))
    train, test = (tuple(pair[side] for pair in parts if len(pair[side].scene)) for side in (0, 1))
    return Split(name, train, test)


def _fold_of_photos(name: str, examples: Sequence[Example], fold: int, folds: int) -> Split:
    """Photos with no cloud have no place, so runs of them are held out in their order."""
    train, test = [], []
    for example in examples:
        cameras = example.scene.cameras
        first, last = len(cameras) * fold // folds, len(cameras) * (fold + 1) // folds
        train.append(example.seen_by(cameras[:first] + cameras[last:]))
        test.append(example.seen_by(cameras[first:last]))
    return Split(name, tuple(train), tuple(test))
