"""Solids with polygonal faces: whether one is valid, its volume, and how far points lie from it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np

from urbanbench.benchmark.geometry.polygons import triangulate_polygons
from urbanbench.benchmark.system.threads import kernel

STEP_M = 0.001  # the vertices of our building models are whole multiples of it
MAX_WARP_M = 0.01  # of a face's vertices from its plane
MIN_ROOF_NORMAL_Z = 0.05
MIN_FLOOR_NORMAL_Z = 0.5
MAX_ERROR_M = 3.0  # in an RMSE, a point that lies further from a solid counts as this far

# The grid's least corner, its cell's size, its shape, where each cell's faces start, and the faces.
FaceGrid = tuple[tuple[float, float], float, tuple[int, int], np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Solid:
    """A face's first ring is its outline, anticlockwise from outside. Any others are holes, and run clockwise."""

    vertices: np.ndarray  # (n, 3)
    corners: np.ndarray  # the vertices of each ring in turn
    ring_starts: np.ndarray  # in `corners`, and where the last ends
    face_starts: np.ndarray  # among the rings, likewise

    @classmethod
    def of(cls, faces: Iterable[Iterable[Iterable[Any]]]) -> Solid:
        """From each face's rings of (x, y, z) tuples. Equal ones become one vertex."""
        index_of: dict[Any, int] = {}
        corners = []
        ring_starts = [0]
        face_starts = [0]
        for rings in faces:
            for ring in rings:
                corners += [index_of.setdefault(vertex, len(index_of)) for vertex in ring]
                ring_starts.append(len(corners))
            face_starts.append(len(ring_starts) - 1)
        vertices = np.array(list(index_of), float).reshape(-1, 3)
        return cls(vertices, *(np.array(each, np.int32) for each in (corners, ring_starts, face_starts)))

    @classmethod
    def joined(cls, solids: Sequence[Solid]) -> Solid:
        corners = []
        ring_sizes = [[0]]
        face_sizes = [[0]]
        vertex_count = 0
        for solid in solids:
            corners.append(solid.corners + vertex_count)
            ring_sizes.append(np.diff(solid.ring_starts).tolist())
            face_sizes.append(np.diff(solid.face_starts).tolist())
            vertex_count += len(solid.vertices)
        starts = [np.concatenate(sizes).cumsum(dtype=np.int32) for sizes in (ring_sizes, face_sizes)]
        return cls(np.concatenate([solid.vertices for solid in solids]), np.concatenate(corners), *starts)

    def transformed(self, scale: float, shift: np.ndarray | float) -> Solid:
        return replace(self, vertices=self.vertices * scale + shift)

    def faces(self) -> Iterator[list[np.ndarray]]:
        """The rings of each, as (corners, 3)."""
        positions = self.vertices[self.corners]
        rings = [positions[start:stop] for start, stop in pairwise(self.ring_starts.tolist())]
        return (rings[start:stop] for start, stop in pairwise(self.face_starts.tolist()))

    def triangles(self, is_wanted: np.ndarray) -> list[np.ndarray]:
        """(n, 3, 3) for each of the faces in the mask."""
        return [triangulate_polygons(rings) for rings in compress(self.faces(), is_wanted)]

    @cached_property
    def _following(self) -> np.ndarray:
        """For each corner, the next of its ring."""
        following = np.arange(1, len(self.corners) + 1, dtype=np.int32)
        following[self.ring_starts[1:] - 1] = self.ring_starts[:-1]
        return following

    @cached_property
    def _measures(self) -> np.ndarray:
        return _measure_faces(self.vertices[self.corners], self._following, self.ring_starts[self.face_starts])

    @property
    def normals(self) -> np.ndarray:
        return self._measures[:, :3]

    @property
    def centres(self) -> np.ndarray:
        """The mean of each face's corners."""
        return self._measures[:, 3:6]

    @property
    def areas(self) -> np.ndarray:
        return self._measures[:, 6]

    @property
    def is_roof(self) -> np.ndarray:
        return self.normals[:, 2] > MIN_ROOF_NORMAL_Z

    @property
    def is_floor(self) -> np.ndarray:
        return self.normals[:, 2] < -MIN_FLOOR_NORMAL_Z

    @property
    def volume(self) -> float:
        """Negative if it faces inwards."""
        heights = np.einsum("ij,ij->i", self.centres - self.vertices[0], self.normals)
        return float(heights @ self.areas / 3)

    def is_valid(self) -> bool:
        """Closed and facing outwards, with faces that are simple and planar. It must be in metres."""
        if np.diff(self.ring_starts).min() < 3 or not np.diff(self.face_starts).all() or not self.areas.all():
            return False
        is_planar = self._measures[:, 7].max() <= MAX_WARP_M
        return bool(is_planar and self._is_closed() and self.volume > 0 and self._has_simple_faces())

    def _is_closed(self) -> bool:
        """Each edge is run through once in either direction."""
        starts = self.corners.astype(np.int64)
        ends = starts[self._following]
        edges = np.sort(starts * len(self.vertices) + ends)
        return bool(np.diff(edges).all() and np.array_equal(edges, np.sort(ends * len(self.vertices) + starts)))

    def _has_simple_faces(self) -> bool:
        import shapely

        axes = np.array([[1, 2], [0, 2], [0, 1]])[np.abs(self.normals).argmax(axis=1)]
        axes_of_corner = np.repeat(axes, np.diff(self.ring_starts[self.face_starts]), axis=0)
        flat = self.vertices[self.corners[:, None], axes_of_corner]
        rings = shapely.linearrings(flat, indices=_owners(self.ring_starts))
        return bool(shapely.is_valid(shapely.polygons(rings, indices=_owners(self.face_starts))).all())

    def distances(self, points: np.ndarray, limit: float) -> np.ndarray:
        """From each point to the nearest face, or else `limit`."""
        positions = self.vertices[self.corners]
        starts = self.ring_starts[self.face_starts]
        boxes = np.hstack([np.minimum.reduceat(positions, starts[:-1]), np.maximum.reduceat(positions, starts[:-1])])
        grid = _faces_by_cell(boxes, limit)
        return _distances(points, positions, self._following, starts, self._measures, boxes, grid, limit)


def _owners(starts: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


@kernel
def _measure_faces(positions: np.ndarray, following: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each face its normal by Newell's method, its centre, its area, and its corners' greatest distance."""
    table = np.zeros((len(starts) - 1, 8))
    for face in range(len(table)):
        row = table[face]
        first = starts[face]
        stop = starts[face + 1]
        for i in range(first, stop):
            j = following[i]
            for axis in range(3):
                u = (axis + 1) % 3
                v = (axis + 2) % 3
                middle = (positions[i, u] - positions[first, u]) + (positions[j, u] - positions[first, u])
                row[axis] += middle * (positions[j, v] - positions[i, v]) / 2
                row[3 + axis] += positions[i, axis] / (stop - first)
        row[6] = np.sqrt(row[0] ** 2 + row[1] ** 2 + row[2] ** 2)
        for axis in range(3):
            row[axis] = row[axis] / row[6] if row[6] else 0.0
        for i in range(first, stop):
            row[7] = max(row[7], abs(_height_over(table, face, positions, i)))
    return table


@kernel
def _height_over(measures: np.ndarray, face: int, points: np.ndarray, i: int) -> float:
    height = 0.0
    for axis in range(3):
        height += (points[i, axis] - measures[face, 3 + axis]) * measures[face, axis]
    return height


@kernel
def _faces_by_cell(boxes: np.ndarray, reach: float) -> FaceGrid:
    """Of a grid seen from above, with about a cell for each face. A cell lists the faces within reach of it."""
    low = (boxes[:, 0].min() - reach, boxes[:, 1].min() - reach)
    extent = (boxes[:, 3].max() + reach - low[0], boxes[:, 4].max() + reach - low[1])
    cell = max(reach, np.sqrt(extent[0] * extent[1] / len(boxes)))
    shape = (int(extent[0] // cell) + 1, int(extent[1] // cell) + 1)
    entries = [
        (row * shape[1] + column, face)
        for face, box in enumerate(boxes)
        for row in range(int((box[0] - reach - low[0]) // cell), int((box[3] + reach - low[0]) // cell) + 1)
        for column in range(int((box[1] - reach - low[1]) // cell), int((box[4] + reach - low[1]) // cell) + 1)
    ]
    starts = np.zeros(shape[0] * shape[1] + 1, np.int64)
    for index, _ in entries:
        starts[index] += 1
    starts = np.cumsum(starts)
    faces = np.empty(len(entries), np.int64)
    for index, face in entries:
        starts[index] -= 1
        faces[starts[index]] = face
    return low, cell, shape, starts, faces


@kernel
def _distances(
    points: np.ndarray,
    positions: np.ndarray,
    following: np.ndarray,
    starts: np.ndarray,
    measures: np.ndarray,
    boxes: np.ndarray,
    grid: FaceGrid,
    limit: float,
) -> np.ndarray:
    low, cell, shape, cell_starts, faces = grid
    distances = np.full(len(points), limit)
    nearest = 0
    for i in range(len(points)):
        row = (points[i, 0] - low[0]) // cell
        column = (points[i, 1] - low[1]) // cell
        if not (0 <= row < shape[0] and 0 <= column < shape[1]):
            continue
        index = int(row * shape[1] + column)
        least = limit**2
        previous = nearest  # tried first, since it rules out most of the others
        for entry in range(cell_starts[index] - 1, cell_starts[index + 1]):
            face = previous if entry < cell_starts[index] else faces[entry]
            to_box = 0.0
            for axis in range(3):
                to_box += max(boxes[face, axis] - points[i, axis], points[i, axis] - boxes[face, 3 + axis], 0.0) ** 2
            if to_box >= least or _height_over(measures, face, points, i) ** 2 >= least:
                continue
            squared = _squared_distance_to_face(points, i, positions, following, starts, measures, face)
            if squared < least:
                least = squared
                nearest = face
        distances[i] = np.sqrt(least)
    return distances


@kernel
def _squared_distance_to_face(
    points: np.ndarray,
    i: int,
    positions: np.ndarray,
    following: np.ndarray,
    starts: np.ndarray,
    measures: np.ndarray,
    face: int,
) -> float:
    height = _height_over(measures, face, points, i)
    steepest = 0
    for axis in range(1, 3):
        if abs(measures[face, axis]) > abs(measures[face, steepest]):
            steepest = axis
    u = (steepest + 1) % 3
    v = (steepest + 2) % 3
    foot_u = points[i, u] - height * measures[face, u]
    foot_v = points[i, v] - height * measures[face, v]
    is_inside = False
    for a in range(starts[face], starts[face + 1]):
        b = following[a]
        if (positions[a, v] > foot_v) != (positions[b, v] > foot_v):
            share = (foot_v - positions[a, v]) / (positions[b, v] - positions[a, v])
            is_inside ^= foot_u < positions[a, u] + share * (positions[b, u] - positions[a, u])
    if is_inside and measures[face, 6]:
        return height**2

    least = np.inf
    for a in range(starts[face], starts[face + 1]):
        along = squared_length = squared = 0.0
        for axis in range(3):
            edge = positions[following[a], axis] - positions[a, axis]
            offset = points[i, axis] - positions[a, axis]
            along += edge * offset
            squared_length += edge**2
            squared += offset**2
        share = min(max(along / squared_length, 0.0), 1.0) if squared_length else 0.0
        least = min(least, max(squared - share * (2 * along - share * squared_length), 0.0))
    return least
