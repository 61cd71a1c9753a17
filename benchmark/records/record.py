"""Result records: one result.json in a folder of its own. The leaderboard and MLflow are derived from them."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    FiniteFloat,
    PrivateAttr,
    ValidationError,
    WrapValidator,
    model_validator,
)

from urbanbench.benchmark.errors import UserError, note, reading
from urbanbench.benchmark.system.files import atomically

FORMAT = 1

# The files in a record's folder.
FILE_NAME = "result.json"
BLOCKS = "blocks.json"
SCENE = "scene.npz"
PICTURE = "picture.png"
PREDICTIONS = "predictions"  # a folder, with predictions=true
CURVES = "curves.json"  # of a method that trains in steps

# The folders under `results` that are not records.
LOCKS = ".locks"
ARTIFACTS = "mlflow-artifacts"

PER_CLASS_METRICS = ("iou", "error_by_class_m", "confusion")
MAX_SLUG_LENGTH = 48  # characters, of each name in it
LIST_OF_NUMBERS = re.compile(r"\[\n[\d\s.,e+-]+\]")


def _keep_as_written(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validation alone would turn the count 3 into 3.0."""
    validate(value)
    return value


AS_WRITTEN = WrapValidator(_keep_as_written)
Number = Annotated[FiniteFloat, AS_WRITTEN]
Seconds = Annotated[FiniteFloat, Field(ge=0), AS_WRITTEN]
MetricValue = FiniteFloat | dict[str, Any] | list[Any] | None


class JsonObject(BaseModel, strict=True, extra="allow"):
    """A part of a record. It keeps the keys that it does not know, and adds none that it was not given."""

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as in result.json."""
        return self.model_dump(exclude_unset=True, serialize_as_any=True)

    def replace(self, **values: Any) -> Self:
        """A copy with some fields set."""
        return self.model_copy(update=values)


class DatasetEntry(JsonObject):
    name: str
    fingerprint: str | None = None  # of both sides
    test_fingerprint: str | None = None  # of the test side and the classes; the first release wrote none
    trained_on: str | None = None  # None if the method learns nothing
    reconstruction_s: Number | None = None  # if `reconstruct` made the cloud


class LoadedDatasetEntry(DatasetEntry):
    fingerprint: str


class MethodEntry(JsonObject):
    name: str
    changes: list[str] | None = None  # the overrides that tell it from the method as shipped
    paths: str | None = None  # a hash of the paths in its config, which the record hides


class TimingEntry(JsonObject):
    train_s: Seconds | None
    test_s: Seconds | None
    stages: dict[str, Number]  # seconds, of the test
    train_stages: dict[str, Number] | None = None
    shared_cores: bool  # whether other processes used the cores during the test
    train_shared_cores: bool | None = None
    cached: list[str] | None = None  # the stages that came from the cache


class HardwareEntry(JsonObject):
    cpu: str | None = None
    cores: int | None = None
    threads: int | None = None
    memory_gb: Number | None = None
    system: str | None = None
    gpu: str | None = None


class BaseRecord(JsonObject):
    """What every run's record says. The fields are in the order of result.json."""

    format: int
    id: str | None = None
    status: str
    created: str | None = None  # ISO 8601
    dataset: DatasetEntry
    task: str
    method: MethodEntry
    seed: int | None = None
    config: dict[str, Any] = {}
    command: list[str] | None = None  # the words that run it again
    versions: dict[str, str] = {}

    _folder: Path | None = PrivateAttr(default=None)

    @property
    def folder(self) -> Path | None:
        """Where it was read from. That is no part of its JSON."""
        return self._folder

    def with_folder(self, folder: Path | None) -> Self:
        record = self.model_copy()
        record._folder = folder
        return record

    def file(self, name: str) -> Path | None:
        """The file of that name beside the record, if there is one."""
        if self.folder is None:
            return None
        path = self.folder / name
        return path if path.exists() else None

    @property
    def is_redistributable(self) -> bool:
        """Whether the dataset's config allows its points and pictures to be published."""
        dataset = self.config.get("dataset")
        return isinstance(dataset, dict) and dataset.get("redistributable") is True


class UnfinishedRecord(BaseRecord):
    """Of a run that failed or was skipped. It has no metrics and no times."""

    status: Literal["failed", "skipped"]
    error: str


class FinishedRecord(BaseRecord):
    id: str
    status: Literal["ok"]
    dataset: LoadedDatasetEntry
    seed: int
    config: dict[str, Any]
    versions: dict[str, str]
    score: str  # the name of the metric to rank by
    higher_is_better: bool | None = None
    metrics: Annotated[dict[str, MetricValue], AS_WRITTEN]
    external: bool | None = None  # other software made the labels
    timing: TimingEntry
    peak_rss_mb: Number | None
    hardware: HardwareEntry | None
    given_truth: bool | None = None  # the method was given the ground truth's facade numbers

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        if self.scalar(self.score) is None:
            raise ValueError(f"metrics has no {self.score}")
        for name in PER_CLASS_METRICS:
            table = self.metrics.get(name)
            if table and not isinstance(table, dict):
                raise ValueError("a metric by class is not a table")
        return self

    def scalar(self, metric: str) -> float | None:
        """The metric of that name, if it is one number."""
        value = self.metrics.get(metric)
        return value if isinstance(value, int | float) else None

    def table(self, metric: str) -> dict[str, Any]:
        """The metric of that name if it is a mapping, such as IoU by class. Otherwise it is empty."""
        value = self.metrics.get(metric)
        return value if isinstance(value, dict) else {}

    @property
    def score_value(self) -> float:
        value = self.scalar(self.score)
        assert value is not None  # checked when the record is made
        return value

    @property
    def less_is_better(self) -> bool:
        """Of its `score`. A record that does not say goes by the name."""
        if self.higher_is_better is None:
            return is_error(self.score)
        return not self.higher_is_better


Record = FinishedRecord | UnfinishedRecord


def is_error(score: str) -> bool:
    """Whether a score's name says that less is better."""
    return "error" in score or score.startswith("rmse_")


def parse_record(data: Any) -> Record:
    """From the contents of a result.json, or what `api.run` returns. A `ValueError` says what is wrong."""
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise ValueError("not a result record")
    if data["format"] > FORMAT:
        raise ValueError(f"record format {data['format']} needs a newer urbanbench")
    try:
        if data.get("status") == "ok":
            return FinishedRecord.model_validate(data)
        return UnfinishedRecord.model_validate(data)
    except ValidationError as error:
        raise ValueError(first_problem(error)) from None


def first_problem(error: ValidationError) -> str:
    """One line, which names the key."""
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message


def read_record(path: Path) -> Record:
    with reading(path):
        record = parse_record(json.loads(path.read_bytes()))
    return record.with_folder(path.parent)


def read_records(results: Path) -> tuple[list[Record], list[str]]:
    """Every valid record under a folder, and a complaint about each damaged one."""
    if not results.is_dir():
        raise UserError(f"{results}: no such folder")
    records = []
    complaints = []
    for folder, subfolders, files in os.walk(results):
        subfolders[:] = sorted(filter(_may_hold_records, subfolders))
        if FILE_NAME not in files:
            continue
        try:
            records.append(read_record(Path(folder, FILE_NAME)))
        except UserError as error:
            complaints.append(str(error))
    return records, complaints


def _may_hold_records(folder_name: str) -> bool:
    # MLflow keeps copies, which would stand in for a record that was deleted or damaged.
    return not folder_name.startswith(".") and folder_name != ARTIFACTS


def read_valid_records(results: Path) -> list[Record]:
    """With a warning about each damaged one."""
    records, complaints = read_records(results)
    for complaint in complaints:
        note(f"warning: left out {complaint}")
    return records


def write_record(folder: Path, record: Record, add_files: Callable[[Path], None] | None = None) -> None:
    """The folder appears whole or not at all. `add_files` writes into it what goes beside the record."""
    with atomically(folder) as partial:
        partial.mkdir()
        if add_files:
            add_files(partial)
        (partial / FILE_NAME).write_text(record_text(record))


def record_text(record: Record) -> str:
    """Indented JSON, with each row of numbers on one line."""

    def on_one_line(row: re.Match[str]) -> str:
        return json.dumps(json.loads(row[0]))

    text = json.dumps(record.to_dict(), indent=1, allow_nan=False)
    return LIST_OF_NUMBERS.sub(on_one_line, text) + "\n"


def slug(*names: str) -> str:
    """The names as one word that is safe in a file name and a URL."""
    parts = []
    for name in names:
        part = re.sub(r"[^a-z0-9_]+", "-", name.lower())
        parts.append(part.strip("-")[:MAX_SLUG_LENGTH])
    return "-".join(parts)
