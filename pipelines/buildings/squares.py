"""A survey's building and ground points on disk, in squares, so that any part of it can be read back."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from urbanbench.benchmark.system.files import writing
from urbanbench.methods.geometry.voxels import group_rows, voxelise
from urbanbench.methods.ground.cells import point_spacing

SQUARE_M = 100.0

Square = tuple[int, int]


@dataclass
class PointSquares:
    """The points of one class, in the scene's coordinates."""

    folder: Path
    side: float  # of a square
    sizes: Counter[Square] = field(default_factory=Counter)

    def add(self, points: np.ndarray) -> None:
        grid = voxelise(points * [1.0, 1.0, 0.0], self.side)
        groups = group_rows(grid.voxel_of, len(grid.voxels))
        self.folder.mkdir(exist_ok=True)
        for index, (x, y, _) in enumerate(grid.voxels.tolist()):
            own = points.take(groups.rows_of(index), axis=0)
            with writing(self.folder), self._path((x, y)).open("ab") as file:
                file.write(own.data)
            self.sizes[x, y] += len(own)

    def _path(self, square: Square) -> Path:
        return self.folder / "{}_{}".format(*square)

    def squares_in(self, box: np.ndarray) -> list[Square]:
        """Those with points that touch a box, which is its least x and y and then its greatest."""
        (left, bottom), (right, top) = (box // self.side).tolist()
        if (right - left + 1) * (top - bottom + 1) > len(self.sizes):
            return sorted((x, y) for x, y in self.sizes if left <= x <= right and bottom <= y <= top)
        candidates = ((x, y) for x in range(int(left), int(right) + 1) for y in range(int(bottom), int(top) + 1))
        return [square for square in candidates if square in self.sizes]

    def count_near(self, box: np.ndarray) -> int:
        return sum(self.sizes[square] for square in self.squares_in(box))

    def read(self, box: np.ndarray) -> np.ndarray:
        (left, bottom), (right, top) = box
        parts = [np.empty((0, 3))]
        for square in self.squares_in(box):
            points = np.fromfile(self._path(square)).reshape(-1, 3)
            x, y, _ = points.T
            parts.append(points.compress((x >= left) & (x <= right) & (y >= bottom) & (y <= top), axis=0))
        return np.concatenate(parts)

    def spacing(self, metres_per_unit: float) -> float:
        """The metres between the points of the fullest square."""
        ((square, _),) = self.sizes.most_common(1)
        return point_spacing(np.fromfile(self._path(square)).reshape(-1, 3) * metres_per_unit, 1.0)
