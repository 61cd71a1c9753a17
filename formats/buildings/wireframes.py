"""Reads a wireframe from an OBJ file's vertices and lines."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from urbanbench.benchmark.geometry.building_model import Wireframe


def read_wireframe(path: Path) -> Wireframe:
    corners: list[list[float]] = []
    edges: list[tuple[int, int]] = []
    for line in path.read_text("utf-8-sig").splitlines():
        match line.partition("#")[0].split():
            case ["v", x, y, z, *_]:
                corners.append([float(x), float(y), float(z)])
            case ["l", *words]:
                numbers = [int(word.partition("/")[0]) for word in words]
                edges += pairwise(number - 1 if number > 0 else len(corners) + number for number in numbers)
    if not edges or not 0 <= np.min(edges) <= np.max(edges) < len(corners):
        raise ValueError("a wireframe needs lines (l) between its vertices (v)")
    return Wireframe(np.array(corners), np.array(edges))
