"""`train` and `score`: work on the user's own files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from urbanbench.benchmark.configs.building import Seed, Threads, build, build_method, describe, settings_from
from urbanbench.benchmark.errors import UserError, note
from urbanbench.benchmark.models import Model, check_replaceable
from urbanbench.benchmark.runs.job import Job
from urbanbench.benchmark.storage import archive
from urbanbench.benchmark.storage.privacy import public_config
from urbanbench.benchmark.storage.records import Record
from urbanbench.benchmark.storage.tracking import mirror
from urbanbench.benchmark.system.devices import DeviceName, using_device
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.benchmark.types import Split


@dataclass
class Training:
    model: Path | None
    seed: Seed
    threads: Threads
    device: DeviceName
    overwrite: bool


def train(config: dict[str, Any]) -> Model:
    settings = settings_from(Training, config)
    path = settings.model and settings.model.expanduser()
    if path:
        check_replaceable(path, settings.overwrite)
    dataset, method = build(config["dataset"], "dataset"), build_method(config)
    with using_threads(settings.threads), using_device(settings.device):
        if hasattr(dataset, "training"):
            examples = dataset.training()
        else:
            examples = (dataset if isinstance(dataset, Split) else dataset.load()).train
        about = public_config(describe({key: config[key] for key in ("dataset", "method", "rules", "seed")}))
        model = Model.train(method, examples, settings.seed, about)
    if path:
        model.save(path)
        try:
            archive.load(path)
        except archive.Untrusted as needed:
            note(f"note: predict will ask before it opens this model: {needed}")
    return model


@dataclass
class Scoring:
    predictions: Path
    name: str
    test_s: Annotated[float, Field(gt=0)] | None


def score(config: dict[str, Any]) -> Record:
    if missing := [key for key in ("predictions", "name") if not config[key]]:
        raise UserError(f"score needs {missing[0]}=...")
    settings = settings_from(Scoring, config)
    job = Job(config | {"method": {"name": settings.name}})
    folder = job.score(build(config["reader"], "", path=settings.predictions.expanduser()), settings.test_s)
    return mirror(job.settings, folder)
