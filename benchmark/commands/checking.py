"""`check`: tries a method on a tiny dataset, for the faults that would spoil its scores or its saved models."""

import copy
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from urbanbench.benchmark.configs.building import build, build_method
from urbanbench.benchmark.errors import UserError, one_line
from urbanbench.benchmark.method import Method, check_needs
from urbanbench.benchmark.models import Model
from urbanbench.benchmark.storage import archive
from urbanbench.benchmark.types import Example, Prediction, Scene

PHOTOS = 2
TOLERANCE = 1e-3


def check(config: dict[str, Any]) -> Iterator[tuple[str, str | None]]:
    """Each check's name, and what is wrong or None. Training is shortened, so this says nothing of accuracy."""
    method = build_method(config)
    if not isinstance(method, Method):
        raise UserError(f"method._target_ must be a subclass of {Method.__module__}.Method")
    method.shorten()
    split = build(config["dataset"] or config["cities" if method.making("geometry") else "streets"], "dataset").load()
    train, test = (_with_few_photos(side[0]) for side in (split.train, split.test))
    check_needs(method, test.scene, f"{split.name} (choose another with dataset=)")
    count, models, results = len(method.own_classes or split.classes), list[Model](), list[list[np.ndarray]]()

    def runs() -> None:
        models.append(Model.train(copy.deepcopy(method), [train]))
        results.append(_outputs(models[-1].method, test.scene))

    def has_shapes() -> None:
        for array in results[0][:1] if _labels_points(method) else ():
            _require(
                array.shape == (len(test.scene), count),
                f"(points, classes) is {(len(test.scene), count)}, not {array.shape}",
            )
        for array in results[0][_labels_points(method) :] if method.making("images") else ():
            _require(
                array.ndim == 2 or array.shape[2:] == (count,),
                f"a photo's result is {array.shape}, for {count} classes",
            )
        if method.making("geometry"):
            vertices, faces = results[0]
            _require(vertices.shape[1:] == faces.shape[1:] == (3,), "vertices and faces must have three columns")
            _require(0 <= faces.min() <= faces.max() < len(vertices), "a face names a vertex that is not there")

    def is_valid() -> None:
        for array in results[0]:
            _require(np.isfinite(array).all(), "some values are NaN or infinite")
            if not method.making("geometry") and (array.dtype.kind == "f" or array is results[0][0]) and array.ndim > 1:
                sums = array.sum(axis=-1)
                _require(array.min() >= 0, "some probabilities are negative")
                _require(
                    array.ndim == 3 or ((abs(sums - 1) < TOLERANCE) | (sums == 0)).all(),
                    "each row must sum to 1, or be all 0",
                )

    def repeats() -> None:
        runs()
        _require(_alike(results[0], results[-1]), "two runs with one seed differ: draw all random numbers from `seed`")

    def survives_saving() -> None:
        with tempfile.TemporaryDirectory() as folder:
            models[0].save(path := Path(folder, "model"))
            loaded = _load_trusting(path)
        _require(_alike(results[0], _outputs(loaded.method, test.scene)), "the loaded model predicts otherwise")

    checks: dict[str, Callable[[], None]] = {"fit and predict": runs, "shapes": has_shapes, "valid values": is_valid}
    for name, step in (checks | {"same seed, same labels": repeats, "save and load": survives_saving}).items():
        try:
            step()
        except Exception as error:
            yield name, one_line(error)
            if not results:
                raise
        else:
            yield name, None


def _labels_points(method: Method) -> bool:
    return bool(method.making("points") or method.making("ground"))


def _with_few_photos(example: Example) -> Example:
    return example.seen_by(example.scene.cameras[:PHOTOS])


def _outputs(method: Method, scene: Scene) -> list[np.ndarray]:
    arrays = []
    if _labels_points(method) or method.making("geometry"):
        prediction = method.predict(scene)
        _require(isinstance(prediction, Prediction), f"predict gave a {type(prediction).__name__}, not a Prediction")
        arrays = [prediction.mesh.vertices, prediction.mesh.faces] if prediction.mesh else [prediction.probabilities]
    if method.making("images"):
        photos = list(method.predict_photos(scene))
        _require(len(photos) == len(scene.photographed), f"{len(photos)} results for {len(scene.photographed)} photos")
        arrays += photos
    return list(map(np.asarray, arrays))


def _load_trusting(path: Path) -> Model:
    """The file was written a moment ago, by the code that is being checked."""
    trust: list[str] = []
    while True:
        try:
            archive.load(path, trust)
            return Model.load(path, trust)
        except archive.Untrusted as needed:
            _require(not set(needed.names) <= set(trust), f"cannot load {', '.join(needed.names)}")
            trust = list(needed.names)


def _alike(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-6, equal_nan=True) for a, b in pairs)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise UserError(fault)
