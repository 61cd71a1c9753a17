"""The models that ship with urbanbench, as conf/ready_models.yaml lists them. Reading the list loads no model."""

from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path

import yaml

CONF = Path(str(files("urbanbench.conf")))


@dataclass(frozen=True)
class ReadyScore:
    """On the test side of a dataset."""

    dataset: str
    metric: str
    value: float


@dataclass(frozen=True)
class ReadyModel:
    name: str
    file: str  # in conf/
    about: str
    classes: list[str]
    training_data: str
    licence: str
    scores: list[ReadyScore]
    broader: dict[str, list[str]] = field(default_factory=dict)  # for a dataset that lacks a class: others, in turn

    @property
    def path(self) -> Path:
        return CONF / self.file

    def provenance(self) -> dict[str, str]:
        """The lines that `list` and `info` show besides the classes."""
        scores = [f"{score.metric} {score.value} on {score.dataset}" for score in self.scores]
        return {"training data": self.training_data, "licence": self.licence, "scores": "; ".join(scores)}


@cache
def ready_models() -> dict[str, ReadyModel]:
    models = {}
    for entry in yaml.safe_load((CONF / "ready_models.yaml").read_bytes()):
        entry["scores"] = [ReadyScore(**score) for score in entry["scores"]]
        model = ReadyModel(**entry)
        models[model.name] = model
    return models


def find_ready_model(name: Path | str) -> ReadyModel | None:
    """A file of the user's by the same name comes first."""
    model = ready_models().get(str(name))
    if model is None or Path(name).is_file():
        return None
    return model


def model_file(name: Path | str) -> Path:
    """The user's file or, if there is none by that name, the ready model."""
    model = find_ready_model(name)
    if model is None:
        return Path(name).expanduser()
    return model.path
