"""`run model=...`: a saved or ready model as a method, on a dataset whose classes may be others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from urbanbench.benchmark.errors import Incompatible, note, unknown_name
from urbanbench.benchmark.method import BaseMethod, Method, Provenance
from urbanbench.benchmark.runs.code_hash import method_digest
from urbanbench.benchmark.system.ownership import content_hash
from urbanbench.benchmark.tasks.ground import GROUND_NAME
from urbanbench.benchmark.types import VOID, Classes, Example, FacadePrediction, Prediction, Scene, plain_class_name
from urbanbench.pipelines.models.model import TRAINED_ON, TRAINING_SKETCH, Model
from urbanbench.pipelines.models.ready import find_ready_model, model_file

ClassMap = dict[str, str | None]  # from a class of the model to one of the dataset, or to none


def saved_method(model: Model[Any] | Path | str, trust: Sequence[str], class_map: ClassMap) -> BaseMethod[Any]:
    """`model` is a loaded one, the path of one, or the name of a ready one."""
    if isinstance(model, Model):
        loaded = model
        version = method_digest(model.method)
    else:
        path = model_file(model)
        loaded = Model.load(path, trust)
        version = content_hash(path)
    if not isinstance(loaded.method, Method):  # it has learnt nothing, and has no classes
        return loaded.method
    ready = None if isinstance(model, Model) else find_ready_model(model)
    trained_on = ready.training_data if ready else _training_name(loaded.about)
    broader = ready.broader if ready else {}
    provenance = Provenance(trained_on, loaded.about.get(TRAINING_SKETCH, []))
    return SavedModel(loaded.method, loaded.classes, dict(class_map), provenance, version, broader)


def _training_name(about: dict[str, Any]) -> str:
    config = about.get("config") or {}
    dataset = config.get("dataset") or {}
    return about.get(TRAINED_ON) or dataset.get("title") or dataset.get("name") or "other data"


@dataclass(eq=False)
class SavedModel(Method):
    """`fit` only looks at the dataset's classes."""

    method: Method
    classes: Classes
    class_map: ClassMap
    trained: Provenance
    version: str
    broader: dict[str, list[str]] = field(default_factory=dict)

    worth_caching = False
    is_warm_up = False

    def provenance(self) -> Provenance:
        return self.trained

    def versions(self) -> dict[str, str]:
        return super().versions() | {"model": self.version}

    def shorten(self) -> None:
        self.is_warm_up = True
        self.method.shorten()

    def with_innermost(self, change: Any) -> Method:
        return change(self)

    def for_output(self, output: str) -> Method | None:
        inner = self.method.for_output(output)
        if inner is not None:
            solver = replace(self, method=inner)
        elif output == "ground" and self._tells_ground():
            solver = replace(self)
        else:
            return None
        if output == "ground" and not self.class_map:
            solver.own_classes = self.classes  # the task needs no more than which of them is the ground
        return solver

    def _tells_ground(self) -> bool:
        has_ground = any(GROUND_NAME.fullmatch(name) for name in self.classes.names)
        return has_ground and self.method.for_output("points") is not None

    def fit(self, examples: Sequence[Example], seed: int) -> None:
        self.target = self.own_classes or examples[0].truth.classes
        self.label_of = map_classes(self.classes, self.target, self._broader_classes() | self.class_map)
        stated = {plain_class_name(name) for name in self.class_map}
        pairs = zip(self.classes.names, self.label_of[:-1], strict=True)
        unmatched = [name for name, label in pairs if label == VOID and plain_class_name(name) not in stated]
        if unmatched and not self.is_warm_up:
            note(f"note: the dataset has no class {', '.join(unmatched)}: such predictions are misses; see class_map")

    def _broader_classes(self) -> ClassMap:
        found: ClassMap = {}
        for name, choices in self.broader.items():
            known = [choice for choice in (name, *choices) if self.target.label_named(choice) != VOID]
            if known:
                found[name] = known[0]
        return found

    def predict(self, scene: Scene) -> Prediction:
        return self._translate(self.method.predict(scene))

    def predict_within(self, scene: Scene, wanted: np.ndarray) -> Prediction:
        return self._translate(self.method.predict_within(scene, wanted))

    def predict_photos(self, scene: Scene) -> Iterator[np.ndarray]:
        for result in self.method.predict_photos(scene):
            holds_labels = result.ndim == 2
            yield self.label_of[result] if holds_labels else self._merge_probabilities(result)

    def _translate(self, prediction: Prediction) -> Prediction:
        translated = replace(prediction, probabilities=self._merge_probabilities(prediction.probabilities))
        if isinstance(translated, FacadePrediction) and translated.boxes is not None:
            boxes = replace(translated.boxes, labels=self.label_of[translated.boxes.labels])
            return replace(translated, boxes=boxes.select(np.flatnonzero(boxes.labels != VOID)))
        return translated

    def _merge_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """Classes that become one add up. Where a class that the dataset lacks is likeliest, there is no prediction."""
        label_of = self.label_of[:-1]
        merging = (label_of[:, None] == np.arange(len(self.target))).astype(np.float32)
        merged = probabilities @ merging
        unmapped = probabilities[..., label_of == VOID]
        if unmapped.shape[-1]:
            is_unmapped = unmapped.max(axis=-1) > merged.max(axis=-1)
            merged[is_unmapped] = 0
            merged /= np.maximum(merged.sum(axis=-1, keepdims=True), np.finfo(np.float32).tiny)
        return merged


def map_classes(source: Classes, target: Classes, stated: ClassMap) -> np.ndarray:
    """The target's label for each of the source's, or VOID; and last VOID for void."""
    labels = [target.label_named(name) for name in source.names]
    for source_name, target_name in stated.items():
        if source.label_named(source_name) == VOID:
            raise unknown_name("class of the model", str(source_name), source.names)
        if target_name is not None and target.label_named(target_name) == VOID:
            raise unknown_name("class of the dataset", str(target_name), target.names)
        label = VOID if target_name is None else target.label_named(target_name)
        labels[source.label_named(source_name)] = label
    if set(labels) == {VOID}:
        raise Incompatible(
            f"the model's classes ({', '.join(source.names)}) share no name with the dataset's "
            f"({', '.join(target.names)}): pair them, as in '+class_map={{{source.names[0]}:{target.names[0]}}}'"
        )
    return np.array([*labels, VOID], np.int16)
