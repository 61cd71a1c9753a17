"""What the loaders share."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from urbanbench.benchmark.errors import UserError, note
from urbanbench.benchmark.types import Classes
from urbanbench.datasets.formats.clouds import SMALL_FILE_BYTES, is_cloud, read_cloud

FACADE_CLASSES = Classes(
    names=("window", "wall", "balcony", "door", "roof", "sky", "shop"),
    codes=(1, 2, 3, 4, 5, 6, 7),
    colours=((255, 0, 0), (255, 255, 0), (128, 0, 255), (255, 128, 0), (0, 0, 255), (128, 255, 255), (0, 255, 0)),
)
WINDOW, WALL, BALCONY, DOOR, ROOF, SKY, SHOP = range(7)


def data_folder(root: str | Path | None, name: str, how_to_get: str) -> Path:
    """`root`, or else the dataset's folder under $URBANBENCH_DATA."""
    folder = Path(root if root is not None else Path(os.environ.get("URBANBENCH_DATA", "data"), name)).expanduser()
    if not folder.is_dir():
        raise UserError(
            f"{folder}: no such folder. {how_to_get} Then set dataset.root, or put it in $URBANBENCH_DATA/{name}."
        )
    return folder


def matching(root: Path, patterns: str | Path | Sequence[str | Path]) -> list[Path]:
    """The files of each glob or folder, once each. A part of a pattern that exists as typed is taken as typed."""
    found: dict[Path, Path] = {}
    for pattern in [patterns] if isinstance(patterns, str | Path) else patterns:
        whole = root / Path(pattern).expanduser()
        start = next(path for path in (whole, *whole.parents) if path.exists())
        rest = str(whole.relative_to(start))
        literal = re.sub(r"[\[\]]", lambda bracket: glob.escape(bracket[0]), rest)
        if start == whole:
            paths = _clouds_in(start) if start.is_dir() else [start]
        else:
            paths = list(start.glob(literal)) or list(start.glob(rest))
        paths = sorted(path for path in paths if path.is_file() and (start == whole or not path.name.startswith(".")))
        if not (paths := list(filter(is_cloud, paths)) or paths):
            raise UserError(f"{whole}: no file matches")
        found |= {path.resolve(): path for path in paths}
    return list(found.values())


def _clouds_in(folder: Path) -> list[Path]:
    """Tiles often come with a README.txt."""
    paths = [path for path in folder.glob("[!.]*") if is_cloud(path) and path.is_file()]
    texts = [path for path in paths if path.suffix.lower() == ".txt" and path.stat().st_size < SMALL_FILE_BYTES]
    for path in texts if any(path.suffix.lower() != ".txt" for path in paths) else ():
        try:
            read_cloud(path)
        except UserError:
            note(f"note: {path} is no cloud, and is passed over")
            paths.remove(path)
    return paths
