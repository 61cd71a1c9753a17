"""Builds a closed solid from roof faces that tile a footprint. All coordinates are whole steps of `STEP_M`.

Each corner of the plan has a column of vertices, one for each height at which a face meets it. A wall runs through all
of a column's vertices between its ends, so that every edge has its twin.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely

from urbanbench.benchmark.geometry.solids import STEP_M, Solid

SAME_HEIGHT_STEPS = 8  # rounding a ridge's ends parts its two faces by less
STRAIGHT_STEPS = 2  # a corner that is nearer to the line between its neighbours is none
PATCH_STEPS = 20
GROUND = -1  # the face outside the footprint

Corner = tuple[int, int]
Vertex = tuple[int, int, int]
Rings = list[list[Vertex]]


def extrude(footprint: shapely.Polygon, faces: np.ndarray, planes: np.ndarray, floor: float) -> Solid:
    """`planes` has a row for each face. It and `floor` are in metres, as the solid is."""
    plan = _Plan(faces, planes, floor)
    if pinches := list(plan.pinches()):
        for corner, winner in pinches:
            faces = _with_patch(faces, winner, corner)
        parts, face_of_part = shapely.get_parts(faces, return_index=True)
        is_polygon = shapely.area(parts) > 0
        plan = _Plan(parts[is_polygon], planes[face_of_part[is_polygon]], floor)
    plan.split_crossings()
    corners = set(map(tuple, shapely.get_coordinates(footprint).astype(int).tolist()))
    polygons = [*plan.floor_and_outer_walls(corners), *plan.roofs(), *plan.steps()]
    return Solid.of(polygons).transformed(STEP_M, 0)


def _with_patch(faces: np.ndarray, winner: int, corner: Corner) -> np.ndarray:
    """One face, which may be the ground, takes a small square about the corner."""
    x, y = corner
    square = shapely.box(x - PATCH_STEPS, y - PATCH_STEPS, x + PATCH_STEPS, y + PATCH_STEPS)
    touched = shapely.intersects(faces, square)
    cut = shapely.intersection(faces[touched], square, grid_size=1)
    patched = faces.copy()
    patched[touched] = shapely.difference(faces[touched], square, grid_size=1)
    if winner != GROUND:
        patched[winner] = shapely.union_all([patched[winner], *cut[shapely.area(cut) > 0]], grid_size=1)
    return patched


def _is_straight(before: Corner, corner: Corner, after: Corner) -> bool:
    inward = complex(*corner) - complex(*before)
    outward = complex(*after) - complex(*corner)
    is_near_line = abs((inward.conjugate() * outward).imag) <= STRAIGHT_STEPS * abs(inward + outward)
    return is_near_line and min(abs(inward), abs(outward)) > 2 * STRAIGHT_STEPS


class _Plan:
    def __init__(self, faces: np.ndarray, planes: np.ndarray, floor: float) -> None:
        self.floor = round(floor / STEP_M)
        self.planes = (planes / [1, 1, STEP_M]).tolist()
        self.rings: list[list[list[Corner]]] = [[] for _ in faces]  # each ends with its first corner
        rings, face_of_ring = shapely.get_rings(shapely.orient_polygons(faces), return_index=True)
        corners = list(map(tuple, shapely.get_coordinates(rings).astype(int).tolist()))
        ends = np.cumsum(shapely.get_num_coordinates(rings)).tolist()
        for face, (start, stop) in zip(face_of_ring.tolist(), pairwise([0, *ends]), strict=True):
            self.rings[face].append(corners[start:stop])

        self.face_left_of: dict[tuple[Corner, Corner], int] = {}
        faces_at = defaultdict(set)
        for face, face_rings in enumerate(self.rings):
            for ring in face_rings:
                for edge in pairwise(ring):
                    self.face_left_of[edge] = face
                    faces_at[edge[0]].add(face)
        self.heights = {corner: self._heights_at(corner, around) for corner, around in faces_at.items()}

    def _heights_at(self, corner: Corner, faces: set[int]) -> dict[int, int]:
        """By face. Those that nearly agree get one height."""
        x, y = corner
        heights = {GROUND: self.floor}
        lowest = -np.inf
        exact = []
        for face in faces:
            a, b, c = self.planes[face]
            exact.append((a * x + b * y + c, face))
        for z, face in sorted(exact):
            if z > lowest + SAME_HEIGHT_STEPS:
                lowest = z
            heights[face] = round(lowest)
        return heights

    def _face_right_of(self, start: Corner, end: Corner) -> int:
        return self.face_left_of.get((end, start), GROUND)

    def pinches(self) -> Iterator[tuple[Corner, int]]:
        """Where four walls would share a vertical edge, as amid a chessboard; and which face is to fill it."""
        drops = defaultdict(list)
        for (start, end), face in self.face_left_of.items():
            heights = self.heights[start]
            if len(heights) > 2:
                beyond = heights[self._face_right_of(start, end)]
                if beyond < heights[face]:
                    drops[start].append((beyond, heights[face]))
        for corner, spans in drops.items():
            if any(low < high for (_, high), (low, _) in pairwise(sorted(spans))):
                heights = self.heights[corner]
                outline_touches_itself = sum(low == self.floor for low, _ in spans) > 1
                yield corner, GROUND if outline_touches_itself else max(heights, key=heights.__getitem__)

    def split_crossings(self) -> None:
        """Where two faces swap places along an edge, it gets a corner, or their wall would cross itself."""
        for (start, end), left in list(self.face_left_of.items()):
            right = self._face_right_of(start, end)
            first = self.heights[start][left] - self.heights[start][right]
            last = self.heights[end][left] - self.heights[end][right]
            if right < left or first * last >= 0:
                continue
            share = first / (first - last)
            middle = (round(start[0] + share * (end[0] - start[0])), round(start[1] + share * (end[1] - start[1])))
            if middle not in self.heights:
                height = self._heights_at(middle, {left})[left]
                self.heights[middle] = {GROUND: self.floor, left: height, right: height}
                self._split(start, middle, end)
                self._split(end, middle, start)

    def _split(self, start: Corner, middle: Corner, end: Corner) -> None:
        face = self.face_left_of.pop((start, end))
        self.face_left_of[start, middle] = self.face_left_of[middle, end] = face
        for ring in self.rings[face]:
            edges = list(pairwise(ring))
            if (start, end) in edges:
                ring.insert(edges.index((start, end)) + 1, middle)

    def _column(self, corner: Corner, from_face: int, to_face: int) -> list[Vertex]:
        heights = self.heights[corner]
        first = heights[from_face]
        last = heights[to_face]
        between = {z for z in heights.values() if first <= z <= last or last <= z <= first}
        return [(*corner, z) for z in sorted(between, reverse=first > last)]

    def roofs(self) -> Iterator[Rings]:
        for face, rings in enumerate(self.rings):
            yield [[(*corner, self.heights[corner][face]) for corner in ring[:-1]] for ring in rings]

    def steps(self) -> Iterator[Rings]:
        for (start, end), left in self.face_left_of.items():
            right = self._face_right_of(start, end)
            if left < right:
                wall = self._column(start, left, right) + self._column(end, right, left)
                if len(wall) > 2:
                    yield [wall]

    def floor_and_outer_walls(self, footprint_corners: set[Corner]) -> list[Rings]:
        """One wall for each side of the footprint, however many faces lie along it."""
        floor = []
        walls = []
        for ring in self._outlines():
            faces = [self.face_left_of[edge] for edge in pairwise([*ring, ring[0]])]
            turns = []
            for i, corner in enumerate(ring):
                only_parts_faces = corner not in footprint_corners and faces[i - 1] != faces[i]
                if not (only_parts_faces and _is_straight(ring[i - 1], corner, ring[(i + 1) % len(ring)])):
                    turns.append(i)
            floor.append([(*ring[i], self.floor) for i in reversed(turns)])
            for first, last in pairwise([turns[-1] - len(ring), *turns] if turns else []):
                wall = self._column(ring[first], faces[first], GROUND) + self._column(
                    ring[last], GROUND, faces[last - 1]
                )
                for i in range(last - 1, first, -1):
                    wall += self._column(ring[i], faces[i], faces[i - 1])
                walls.append([wall])
        return [floor, *walls]

    def _outlines(self) -> Iterator[list[Corner]]:
        """The outer ring comes first, since it has the least corner."""
        following = {start: end for start, end in self.face_left_of if (end, start) not in self.face_left_of}
        while following:
            corner = min(following)
            ring = []
            while corner in following:
                ring.append(corner)
                corner = following.pop(corner)
            if corner == ring[0]:
                yield ring
