"""Times every method, reader, writer, export and report, at three sizes: python tools/time_all.py [PATTERN]

The command line is timed as a whole process. Python is timed warm, in turns with the nearest library. The table is
Markdown. Its growth is the tenfold size's time over the usual one's, in Python: 10 is linear.
"""

import argparse
import gc
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from cases import CASES, Work

PATIENCE_S, MOST_TURNS = 2.0, 7  # quick work is repeated, and its median taken


def seconds(call: Callable[[], object]) -> float:
    gc.collect()  # else one call pays for the fresh memory that the other's garbage still holds
    start = time.perf_counter()
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        call()
    return time.perf_counter() - start


def in_turns(calls: list[Callable[[], object]]) -> list[float]:
    turns: list[list[float]] = []
    while sum(map(sum, turns)) < PATIENCE_S and len(turns) < MOST_TURNS:
        turns.append([seconds(call) for call in calls])
    return [statistics.median(column) for column in zip(*turns, strict=True)]


def whole_process(work: Work) -> float:
    command = [Path(sys.executable).with_name("urbanbench"), *work.command]
    start = time.perf_counter()
    if (done := subprocess.run(command, capture_output=True, text=True, env=os.environ | work.environment)).returncode:
        raise RuntimeError(f"{' '.join(work.command)}: {done.stderr[-500:]}")
    return time.perf_counter() - start


def shown(values: list[float]) -> str:
    return ", ".join(f"{value:.2g}" if value < 10 else f"{value:.0f}" for value in values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases' names")
    parser.add_argument("--shrink", type=float, default=1, help="divides every size")
    options = parser.parse_args()
    print("| Case | Usual size | Command line, s | Python, s | Growth | Beside | Ours over theirs |")
    print("|---|--:|--:|--:|--:|---|--:|")
    timed: dict[str, list[float]] = {}
    for case in (case for case in CASES if re.search(options.pattern, case.name)):
        usual, command, ours, theirs = case.usual / options.shrink, [], [], []
        with tempfile.TemporaryDirectory() as folder:
            for index, factor in enumerate(case.factors):
                (own := Path(folder, str(index))).mkdir()
                with chdir(own):
                    work = case.prepare(max(round(usual * factor), 1))
                    calls = list(filter(None, [work.call, work.peer]))
                    if not index:
                        list(map(seconds, calls))  # imports and compiles
                        gc.freeze()  # so that collecting is quick
                    found = in_turns(calls)
                    ours, theirs = ours + found[:1], theirs + found[1:]
                    command += [whole_process(work)] if work.command else []
        timed[case.name] = ours
        ratios = list(map(float.__truediv__, ours, theirs or timed.get(case.peer, [])))
        growth = f"{ours[2] / ours[1]:.1f}" if len(ours) == 3 else ""
        cells = [case.name, f"{usual:,.0f} {case.unit}", shown(command), shown(ours), growth, case.peer, shown(ratios)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
