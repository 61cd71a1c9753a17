"""Writes the leaderboard's folder: the site, and its tables and plots as files."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.storage.files import PARTIAL, locked, write_text
from urbanbench.benchmark.storage.records import slug
from urbanbench.benchmark.system.progress import counting
from urbanbench.leaderboard.board import Board
from urbanbench.leaderboard.plots import plot_board
from urbanbench.leaderboard.site.pages import write_site
from urbanbench.leaderboard.tables import as_csv, as_latex, as_markdown

MANIFEST = ".urbanbench-files.json"


def publish(boards: Sequence[Board], output: Path, plots: Sequence[str] = ("svg",)) -> Path:
    """The path of the first page. Files of an earlier build go, so that nothing withdrawn stays published."""
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=output) as name:
        _build(boards, draft := Path(name), plots)
        made = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
        with locked(output / ".lock"):
            earlier = _earlier(output)
            if others := [
                name for name in made if name not in earlier and name.endswith(".html") and (output / name).exists()
            ]:
                raise UserError(
                    f"{output / others[0]}: it exists and is not part of a leaderboard; choose another output"
                )
            write_text(output / MANIFEST, json.dumps(sorted({*made, *earlier})))
            for folder in {(output / name).parent for name in made}:
                folder.mkdir(parents=True, exist_ok=True)
            for name in made:
                (draft / name).replace(output / name)
            for name in earlier - set(made):
                (output / name).unlink(missing_ok=True)
            write_text(output / MANIFEST, json.dumps(made))
    return output / "index.html"


def _earlier(output: Path) -> set[str]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        names = json.loads((output / MANIFEST).read_bytes())
        return {name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts}
    return set()


def _build(boards: Sequence[Board], folder: Path, plots: Sequence[str]) -> None:
    named = {slug(board.dataset, board.task, board.score, board.fingerprint[:8]): board for board in boards}
    formats, sections = ["png", *dict.fromkeys(plots)], ["# Leaderboard"]
    for name, board in counting(named.items(), "plotting", "board"):
        plot_board(board, [folder / f"{name}.{suffix}" for suffix in formats])
        sections += [as_markdown(board), f"![Accuracy against time]({name}.png)"]
    texts = {
        "csv": as_csv(boards),
        "md": "\n\n".join(sections) + "\n",
        "tex": "\n\n".join(map(as_latex, boards)) + "\n",
    }
    for suffix, text in texts.items():
        (folder / f"leaderboard.{suffix}").write_text(text, "utf-8", newline="")
    write_site(named, formats, folder)
