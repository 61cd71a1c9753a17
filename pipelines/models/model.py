"""Saved models: a fitted method with its classes, in a file that holds no code."""

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from urbanbench.benchmark import archive
from urbanbench.benchmark.errors import UserError, reading
from urbanbench.benchmark.method import BaseMethod, check_needs
from urbanbench.benchmark.scenes.label_images import check_photos
from urbanbench.benchmark.scenes.sketches import sketch_of
from urbanbench.benchmark.scenes.splits import drop_nonfinite
from urbanbench.benchmark.system.devices import seeded
from urbanbench.benchmark.system.machine import library_versions
from urbanbench.benchmark.system.ownership import Output, check_outputs
from urbanbench.benchmark.system.sharing import sharing
from urbanbench.benchmark.types import Classes, Example, Scene
from urbanbench.pipelines.models.codec import ModelCodec, PartError
from urbanbench.pipelines.models.migration import migrate
from urbanbench.pipelines.models.part_types import nearest_part_type

FORMAT = 2
FILE_KEYS = ("model_format", "classes", "about", "method")
CLASS_KEYS = ("names", "codes", "colours")
TRAINED_ON = "trained_on"  # in `Model.about`, as are the next three
TRAINING_SUMMARY = "training_summary"
TRAINING_SKETCH = "training_sketch"
DATASET_HASH = "dataset_hash"  # of the settings of the dataset that `train` was given


@dataclass
class Model[Predicted]:
    method: BaseMethod[Predicted]
    classes: Classes
    about: dict[str, Any]  # how it was trained

    @classmethod
    def train(
        cls, method: BaseMethod[Predicted], examples: Sequence[Example], seed: int = 0, config: Any = None
    ) -> Model:
        from urbanbench.pipelines.samples.summary import summarise_training  # `info` needs none of its kernels

        if not examples:
            raise UserError("the dataset has no training side")
        for example in examples:
            check_needs(method, example.scene, "the training data")
        if "photos" in method.needs():
            check_photos(examples)

        usable = []
        for example in examples:
            finite = drop_nonfinite(example)
            if finite.scene.contents & {"points", "photos"}:
                usable.append(finite)
        with seeded(seed):
            method.fit(usable, seed)

        scene, truth = examples[0]
        about = {
            "config": config,
            "versions": library_versions(),
            "up": scene.up,
            "metres_per_unit": scene.metres_per_unit,
            TRAINING_SKETCH: sketch_of(usable) if method.needs_training() else [],
        }
        if method.needs_training() and usable:
            about[TRAINING_SUMMARY] = summarise_training(usable, method.needs())
        return cls(method, method.own_classes or truth.classes, about)

    def predict(self, scene: Scene, name: str = "the scene") -> Predicted:
        check_needs(self.method, scene, name)
        with sharing():
            return self.method.predict_finite(scene, len(self.classes))

    def as_config(self) -> dict[str, Any]:
        """What a record says of a model that was given as an object."""
        return self.about.get("config") or {}

    def summary(self) -> str:
        needs = ", ".join(sorted(self.method.needs()))
        return f"{len(self.classes)} classes; needs {needs}"

    def save(self, path: Path | str, overwrite: bool = False) -> None:
        """Without `overwrite`, it replaces only an unchanged model that was saved there from the same dataset."""
        dataset_hash = self.about.get(DATASET_HASH, "")
        output = Output.file(Path(path), dataset_hash, overwrite)
        check_outputs(output)
        classes = {
            "names": self.classes.names,
            "codes": self.classes.codes,
            "colours": self.classes.colours,
        }
        contents = {"model_format": FORMAT, "classes": classes, "about": self.about, "method": self.method}
        try:
            with output.draft() as draft:
                archive.save(contents, draft / output.name, compressed=True, codec=ModelCodec())
        except PartError as error:
            raise UserError(f"{path}: {error}") from error

    @classmethod
    def load(cls, path: Path | str, trust: Sequence[str] = ()) -> Model:
        """`trust` names the outside classes and the commands that the model may use."""
        file = Path(path)
        with reading(path):
            migration = None
            if _readable_format(file) == 1:
                migration = partial(migrate, base_type_of=partial(_base_type_of, trust=trust))
            contents = archive.load(file, trust, codec=ModelCodec(trust), migrate=migration)
            _check_keys("the model", contents, FILE_KEYS)
            return cls(contents["method"], _classes_from(contents["classes"]), contents["about"])


def format_of(path: Path) -> int | None:
    """None if the file is no model."""
    with suppress(Exception):
        if zipfile.is_zipfile(path):
            return int(archive.load(path, only="model_format"))
    return None


def describe_model(path: Path, further_lines: dict[str, str] | None = None) -> str:
    """For `info`. It builds no part, so it imports no method."""
    with reading(path):
        version = _readable_format(path)
        classes = _classes_from(archive.load(path, only="classes"))
        about = archive.load(path, only="about")

    lines = {"path": str(path), "format": f"urbanbench model {version}"}
    config = about.get("config") or {}
    for key in ("method", "dataset"):
        if key in config:
            lines[key] = config[key].get("name")
    coded_names = zip(classes.codes, classes.names, strict=True)
    lines["classes"] = "; ".join(f"{code}: {name}" for code, name in coded_names)
    lines.update(further_lines or {})
    return "\n".join(f"{key:<15} {text}" for key, text in lines.items())


def _readable_format(path: Path) -> int:
    path.stat()  # so that a missing file is reported as such
    version = format_of(path)
    if version is None or version < 1:
        raise ValueError("not an urbanbench model, or a damaged one")
    if version > FORMAT:
        raise ValueError(f"model format {version} needs a newer urbanbench")
    return version


def _base_type_of(path: str, trust: Sequence[str]) -> str | None:
    part_type = nearest_part_type(archive.import_part_class(path, trust))
    return None if part_type is None else part_type.name


def _classes_from(stored: dict[str, Any]) -> Classes:
    _check_keys("the class list", stored, CLASS_KEYS)
    return Classes(stored["names"], stored["codes"], stored["colours"])


def _check_keys(owner: str, stored: dict[str, Any], keys: Sequence[str]) -> None:
    for key in stored:
        if key not in keys:
            raise ValueError(f"{owner} has the unknown key '{key}'")
    for key in keys:
        if key not in stored:
            raise ValueError(f"{owner} lacks the key '{key}'")
