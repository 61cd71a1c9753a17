"""Groups records into boards whose rows may be compared."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from urbanbench.benchmark.records.privacy import public_record
from urbanbench.benchmark.records.record import FinishedRecord, Record
from urbanbench.benchmark.system.mappings import flatten
from urbanbench.leaderboard.row import Row
from urbanbench.leaderboard.uncertainty import Bootstrap, confidence_interval, is_tied

SCORE_NAMES = {
    "miou": "mean IoU",
    "mean_f1": "mean F1",
    "split_accuracy": "split accuracy",
    "mean_error_m": "mean error",
    "rmse_median": "median RMSE",
}
SCORES_OF_KNOWN_DIRECTION = (*SCORE_NAMES, "accuracy")
TIMESTAMP_LENGTH = len("2027-01-02T11:24:14")


@dataclass
class Board:
    """One task on one test side and class list, best score first."""

    dataset: str
    fingerprint: str
    task: str
    score: str
    rows: list[Row]
    variant: str = ""  # the dataset's settings that tell it from other boards of its name

    @property
    def name(self) -> str:
        return f"{self.dataset}: {self.task}"

    @property
    def title(self) -> str:
        return f"{self.name}; {self.variant}" if self.variant else self.name

    @property
    def short_fingerprint(self) -> str:
        """For the names of files."""
        return self.fingerprint[:8]

    @property
    def score_name(self) -> str:
        return SCORE_NAMES.get(self.score, self.score)

    @property
    def less_is_better(self) -> bool:
        return self.rows[0].less_is_better

    @property
    def direction_is_assumed(self) -> bool:
        """Whether more ranks as better only because neither the records nor the score's name say otherwise."""
        if self.less_is_better or self.score in SCORES_OF_KNOWN_DIRECTION:
            return False
        return not any(_states_direction(record) for row in self.rows for record in row.records)

    @property
    def axis_name(self) -> str:
        if not self.less_is_better:
            return f"{self.score_name} in % (more is better)"
        unit = " in metres" if self.score.endswith("_m") or self.score == "rmse_median" else ""
        return f"{self.score_name}{unit} (less is better)"

    @property
    def digits(self) -> int:
        """The decimals with which its score is shown."""
        return 3 if self.less_is_better else 2

    @property
    def per_class_metric(self) -> str:
        return "error_by_class_m" if self.score == "mean_error_m" else "iou"

    def class_score(self, row: Row, class_name: str) -> float | None:
        return row.mean(f"{self.per_class_metric}.{class_name}")

    @cached_property
    def machines(self) -> list[str]:
        return sorted({row.machine for row in self.rows if row.machine})

    @cached_property
    def classes(self) -> list[str]:
        """Those of all its rows, in the order in which they first appear."""
        table: dict[str, Any] = {}
        for row in self.rows:
            table |= row.first.table(self.per_class_metric)
        return list(table)


def group_by(records: Iterable[FinishedRecord], key: Callable[[FinishedRecord], Any]) -> list[list[FinishedRecord]]:
    """In the order in which they first appear. A key is any JSON value."""
    groups = defaultdict(list)
    for record in records:
        groups[json.dumps(key(record), sort_keys=True)].append(record)
    return list(groups.values())


def boards_of(records: Iterable[Record]) -> list[Board]:
    """Unfinished records are left out, and copies of one record count once."""
    finished = {record.id: record for record in records if isinstance(record, FinishedRecord)}
    boards = [_make_board(group) for group in group_by(finished.values(), _board_key)]
    _name_variants(boards)
    return sorted(boards, key=lambda board: (board.dataset, board.task, board.fingerprint))


def _name_variants(boards: list[Board]) -> None:
    """Boards of one name are told apart by the dataset's keys that each has one value of, and they differ in."""
    namesakes = defaultdict(list)
    for board in boards:
        namesakes[board.name].append(board)
    for group in namesakes.values():
        if len(group) == 1:
            continue
        settings = [_dataset_settings(board) for board in group]
        shared_keys = [key for key in settings[0] if all(key in each for each in settings)]
        keys = [key for key in shared_keys if any(each[key] != settings[0][key] for each in settings)]
        for board, values in zip(group, settings, strict=True):
            board.variant = ", ".join(f"{key}={json.dumps(values[key], ensure_ascii=False)}" for key in keys)


def _dataset_settings(board: Board) -> dict[str, Any]:
    """Those that all its rows share."""
    first, *others = (flatten({"dataset": row.first.config.get("dataset")}) for row in board.rows)
    return {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}


def _board_key(record: FinishedRecord) -> list[str]:
    return [_fingerprint(record), record.task, record.score]


def _fingerprint(record: FinishedRecord) -> str:
    """An older record has only the fingerprint of both sides, and so keeps a board of its own."""
    return record.dataset.test_fingerprint or record.dataset.fingerprint


def _row_key(record: FinishedRecord) -> list[Any]:
    return [
        record.method.name,
        record.method.paths,
        record.dataset.trained_on,
        record.dataset.trained_on and record.dataset.fingerprint,
        record.config.get("method"),
        record.config.get("rules"),
        record.config.get("task"),
        record.versions,
        record.hardware and record.hardware.to_dict(),
        record.external and record.metrics,  # nothing else tells two sets of outside labels apart
    ]


def _make_board(records: list[FinishedRecord]) -> Board:
    # The latest word on the score's direction holds for the whole board.
    latest = max(records, key=lambda record: (_states_direction(record), str(record.created)))
    groups = [[public_record(run) for run in runs] for runs in group_by(records, _row_key)]
    first = groups[0][0]
    name = first.dataset.name
    training_names = {runs[0].dataset.trained_on for runs in groups} - {None}
    # It goes without saying if all rows were trained on the board's own dataset, whose name a study only adds to.
    marks_training = len(training_names) > 1 or any(not name.startswith(str(each)) for each in training_names)
    rows = [Row(_label(runs[0], marks_training), runs, latest.less_is_better) for runs in groups]
    _date_repeated_labels(rows)
    rows.sort(key=lambda row: (-row.merit, row.label))
    _mark_pareto_front(rows)
    _mark_uncertainty(rows)
    return Board(name, _fingerprint(first), first.task, first.score, rows)


def _states_direction(record: FinishedRecord) -> bool:
    return record.higher_is_better is not None


def _label(record: FinishedRecord, marks_training: bool) -> str:
    remarks = list(record.method.changes or [])
    if marks_training and record.dataset.trained_on:
        remarks.append(f"trained on {record.dataset.trained_on}")
    if record.external:
        remarks.append("external")
    if record.given_truth:
        remarks.append("GIVEN TRUE SPLITS")
    if not remarks:
        return record.method.name
    return f"{record.method.name} ({', '.join(remarks)})"


def _date_repeated_labels(rows: list[Row]) -> None:
    """Rows that differ only in their code, say, are told apart by the time of their last run."""
    counts = Counter((row.label, row.machine) for row in rows)
    for row in rows:
        if counts[row.label, row.machine] > 1:
            last_run = max(str(record.created) for record in row.records)
            row.label += f" [{last_run[:TIMESTAMP_LENGTH]}]"


def _mark_pareto_front(rows: list[Row]) -> None:
    """A row is on the front if no other on its machine is as good and faster, or better and as fast."""
    candidates = [row for row in rows if row.time_is_ranked and row.competes and row.test_s is not None]
    candidates.sort(key=lambda row: (row.test_s, -row.merit))
    best_on_machine: dict[str, Row] = {}
    for row in candidates:
        best = best_on_machine.get(row.machine, row)
        equals_best = row.merit == best.merit and row.test_s == best.test_s
        if row.merit > best.merit or equals_best:
            row.on_front = True
            best_on_machine[row.machine] = row


def _mark_uncertainty(rows: list[Row]) -> None:
    """Give each row its interval, and test it against the best. `rows` are in order of merit."""
    bootstrap = Bootstrap()
    leader = next((row for row in rows if row.competes), None)
    best = None
    for row in rows:
        resampled = bootstrap.resample(row.one_run_per_seed)
        if resampled is None:
            continue
        row.interval = confidence_interval(resampled.scores)
        if row is leader:
            best = resampled
        if row.competes and best and best.block_names == resampled.block_names:
            row.tied = is_tied(resampled.scores, best.scores, row.less_is_better)
