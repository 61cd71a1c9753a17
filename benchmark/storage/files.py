"""Writes that either finish or leave nothing behind."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PARTIAL = ".partial-"
MARK = "model-labelled by urbanbench"  # near the start of every file that `predict` writes


def is_marked(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK.encode() in file.read(400)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Against other processes. The system frees the lock of one that dies.

    Where no lock can be made, as on a full disk, the block runs without: locks only spare work, and writes are atomic.
    """
    from filelock import FileLock

    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(path))
        yield


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """A path to fill, as a file or a folder. It becomes `target` once the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{PARTIAL}{uuid.uuid4().hex}{target.suffix}")
    try:
        yield partial
        for path in partial.iterdir() if partial.is_dir() else [partial]:
            with path.open("r+b") as file:  # so that a power cut cannot leave the name without the content
                os.fsync(file.fileno())
        partial.replace(target)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def stage_folder(work: Path, name: str, key: str) -> Path:
    """For work that can be resumed. What the stage made from other inputs, and so under another key, is removed."""
    folder = work / f"{name}-{key}"
    for stale in set(work.glob(f"{name}-*")) - {folder}:
        shutil.rmtree(stale)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_text(path: Path, text: str) -> Path:
    with atomically(path) as partial:
        partial.write_text(text, "utf-8", newline="")
    return path
