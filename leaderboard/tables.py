"""A board's tables: their columns, cells and notes."""

from collections.abc import Sequence
from typing import Any

from urbanbench.benchmark.records.record import is_error
from urbanbench.leaderboard.board import Board, boards_of
from urbanbench.leaderboard.markup import (
    Table,
    csv_of_mappings,
    escape_markdown,
    format_number,
    latex_table,
    markdown_table,
    printable,
    single_spaced,
    text_table,
)
from urbanbench.leaderboard.row import Row
from urbanbench.leaderboard.sweep import SEED, Sweep, format_level, format_settings, levels_of

# Each gets a column where any row has it.
SECONDARY_METRICS = (
    "accuracy",
    # splitting and facades
    "missed_splits",
    "extra_splits",
    "window_f1",
    "door_f1",
    "balcony_f1",
    # geometry
    "median_error_m",
    "p95_error_m",
    "normal_error_deg",
    "completeness",
    "cluster_purity",
    "pose_error_m",
    # buildings
    "roof_faces",
    "roof_support",
    "valid",
    "corner_f1",
    "edge_f1",
    "outline_f1",
    # ground
    "total_error",
    "type_1_error",
    "type_2_error",
    # the colours of a surface
    "unseen_colour_error",
    "mean_colour_error",
)
EXTERNAL_SCORE_DIGITS = 3


def as_text(board: Board) -> str:
    return "\n".join([single_spaced(board.title), text_table(_summary(board)), *notes(board)])


def sweep_as_text(sweep: Sweep) -> str:
    """Its boards, in the order of their jobs."""
    position_of = {run.record.id: position for position, run in enumerate(sweep.runs)}

    def first_position(board: Board) -> int:
        return min(position_of[row.first.id] for row in board.rows)

    boards = boards_of(run.record for run in sweep.runs)
    boards.sort(key=first_position)
    return "\n\n".join(_text_with_keys(board, sweep) for board in boards)


def _text_with_keys(board: Board, sweep: Sweep) -> str:
    """With every swept key: in the title if the board has one value of it, and otherwise in a column."""
    runs_by_row = [sweep.runs_behind(row.records) for row in board.rows]
    runs = [run for row_runs in runs_by_row for run in row_runs]
    keys = [key for key in sweep.keys if not _is_shown(key, board, sweep)]
    title_keys = [key for key in keys if len(levels_of(runs, key)) == 1]
    column_keys = [key for key in keys if key not in title_keys]

    title = board.name
    if title_keys:
        title += f"; {format_settings(runs[0].settings, title_keys)}"
    header, *summary = _summary(board)
    table = [[header[0], *column_keys, *header[1:]]]
    for cells, row_runs in zip(summary, runs_by_row, strict=True):
        # A row has several values of a key that changed nothing.
        levels = [", ".join(map(format_level, levels_of(row_runs, key))) for key in column_keys]
        table.append([cells[0], *levels, *cells[1:]])
    return "\n".join([printable(single_spaced(title)), text_table(table), *notes(board)])


def _is_shown(key: str, board: Board, sweep: Sweep) -> bool:
    """Whether the board says it already. A row is the mean over its seeds."""
    if key == "method":
        runs = sweep.runs_behind(record for row in board.rows for record in row.records)
        return all(settings[key] == record.method.name for settings, record in runs)
    return key in (SEED, "task")


def as_markdown(board: Board) -> str:
    sections = [
        f"## {escape_markdown(board.title)}",
        markdown_table(_summary(board)),
        escape_markdown(" ".join(notes(board))),
    ]
    if board.classes:
        sections.append(markdown_table(_per_class_table(board)))
    return "\n\n".join(sections)


def as_latex(board: Board) -> str:
    caption = " ".join([f"{board.title}.", *notes(board)])
    return latex_table(_summary(board), caption)


def as_csv(boards: Sequence[Board]) -> str:
    """One table for all the boards, with the columns of each."""
    rows = []
    for board in boards:
        rows += [_csv_values(board, row) for row in board.rows]
    return csv_of_mappings(rows)


def _csv_values(board: Board, row: Row) -> dict[str, Any]:
    low, high = row.interval or (None, None)
    values: dict[str, Any] = {
        "dataset": board.dataset,
        "fingerprint": board.fingerprint,
        "task": board.task,
        **({"variant": board.variant} if board.variant else {}),
        "method": row.label,
        board.score: row.score,
        "spread": row.score_std,
        "low_95": low,
        "high_95": high,
        "tied_with_best": row.tied,
    }
    for metric in SECONDARY_METRICS:
        mean = row.mean(metric)
        if mean is not None:
            values[metric] = mean
    values |= {
        "train_s": row.train_s,
        "test_s": row.test_s,
        "peak_rss_mb": row.peak_mb,
        "runs": len(row.records),
        "hardware": row.machine,
        "time_ranked": row.time_is_ranked,
        "pareto": row.on_front,
    }
    for name in board.classes:
        values[f"{board.per_class_metric}_{name}"] = board.class_score(row, name)
    return values


def best_within(boards: Sequence[Board], seconds: float) -> str:
    """The best method that tests in a time. Only ranked times count, and each machine has its own answer."""
    table = [["board", "machine", f"best within {seconds:g} s", "score", "test_s"]]
    for board in boards:
        ranked = [row for row in board.rows if row.time_is_ranked and row.competes]
        for machine in board.machines:
            rows = [row for row in ranked if row.machine == machine]
            if rows:
                table.append([board.title, machine, *_best_cells(board, rows, seconds)])
    if len(table) == 1:
        return "No run had its cores to itself, so no time can be ranked."
    return text_table(table)


def _best_cells(board: Board, rows: list[Row], seconds: float) -> list[str]:
    """`rows` are best first."""
    for row in rows:
        if (row.test_s or 0) <= seconds:
            return [row.label, format_number(row.score, board.digits), format_test_time(row)]
    fastest = min(rows, key=lambda row: row.test_s or 0)
    return [f"none; the fastest is {fastest.label}", "", format_test_time(fastest)]


def format_interval(board: Board, row: Row) -> str:
    if row.interval is None:
        return ""
    digits = board.digits if board.less_is_better else board.digits - 1
    return " to ".join(format_number(end, digits) for end in row.interval)


def format_train_time(row: Row) -> str:
    return _format_time(row.train_s, row.time_is_ranked)


def format_test_time(row: Row) -> str:
    return _format_time(row.test_s, row.time_is_ranked)


def _format_time(seconds: float | None, is_ranked: bool) -> str:
    text = format_number(seconds)
    return f"({text})" if text and not is_ranked else text


def _summary(board: Board) -> Table:
    """Columns with nothing in them are left out."""
    rows = [_summary_cells(board, row) for row in board.rows]
    header = [column for column in rows[0] if any(cells[column] for cells in rows)]
    table = [header]
    for cells in rows:
        table.append([cells[column] for column in header])
    return table


def _summary_cells(board: Board, row: Row) -> dict[str, str]:
    score_digits = EXTERNAL_SCORE_DIGITS if row.first.external else board.digits
    cells = {
        "method": row.label,
        board.score_name: format_number(row.score, score_digits),
        "sd": format_number(row.score_std, board.digits),
        "95% interval": format_interval(board, row),
        "ties best": "yes" if row.tied and len(board.rows) > 1 else "",
    }
    for metric in SECONDARY_METRICS:
        cells[metric] = format_number(row.mean(metric))
    return cells | {
        "train_s": format_train_time(row),
        "test_s": format_test_time(row),
        "peak MB": format_number(row.peak_mb, 0),
        "runs": str(len(row.records)),
        "Pareto": "yes" if row.on_front else "",
        "hardware": row.machine if len(board.machines) > 1 else "",
    }


def _per_class_table(board: Board) -> Table:
    title = "IoU by class" if board.per_class_metric == "iou" else board.per_class_metric
    table = [[title, *board.classes]]
    for row in board.rows:
        scores = [board.class_score(row, name) for name in board.classes]
        cells = [format_number(score, board.digits - 1) for score in scores]
        table.append([row.label, *cells])
    return table


def notes(board: Board) -> list[str]:
    """The lines under a board's table."""
    provenance = f"Fingerprint {board.fingerprint}."
    if len(board.machines) == 1:
        provenance += f" Timed on {board.machines[0]}."
    lines = [provenance]
    if board.direction_is_assumed:
        lines.append(f"These records do not say which way {board.score} goes, so more ranks as better.")
    elif board.less_is_better and not is_error(board.score):
        lines.append("Less is better.")
    if any(row.test_s is not None and not row.time_is_ranked for row in board.rows):
        lines.append("Times in brackets are not ranked: the run shared its cores, or was timed elsewhere.")
    return lines
