"""The wireframe of a roof: its outlines, ridges and valleys, however it is cut into triangles."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from urbanbench.benchmark.geometry.building_model import Wireframe
from urbanbench.benchmark.geometry.polygons import triangle_soup
from urbanbench.benchmark.geometry.solids import STEP_M
from urbanbench.benchmark.geometry.transforms import unit_vector

MIN_BEND_DEG = 5.0  # between two faces, for an edge; and between two edges, for a corner


def wireframe_of(triangles: np.ndarray) -> Wireframe:
    """From (n, 3, 3) corners in metres."""
    max_cosine = np.cos(np.radians(MIN_BEND_DEG))
    normals = triangle_soup(triangles).normals
    _, firsts, corner_of = np.unique(np.rint(triangles.reshape(-1, 3) / STEP_M), True, True, axis=0)
    corners = triangles.reshape(-1, 3)[firsts]
    faces_of_edge = defaultdict(list)
    for face, own in enumerate(corner_of.reshape(-1, 3).tolist()):
        for edge in combinations(sorted(set(own)), 2):
            faces_of_edge[edge].append(face)

    linked = defaultdict(set)
    for (first, second), faces in faces_of_edge.items():
        if len(faces) != 2 or normals[faces[0]] @ normals[faces[1]] < max_cosine:
            linked[first].add(second)
            linked[second].add(first)
    for corner, others in list(linked.items()):
        if len(others) == 2:
            first, second = others
            if (
                unit_vector(corners[corner] - corners[first]) @ unit_vector(corners[second] - corners[corner])
                > max_cosine
            ):
                linked[first] ^= {corner, second}
                linked[second] ^= {corner, first}
                others.clear()
    edges = np.array([(first, second) for first in linked for second in linked[first] if first < second], int)
    used, numbered = np.unique(edges, return_inverse=True)
    return Wireframe(corners[used], numbered.reshape(-1, 2))


def joined_wireframes(wireframes: Sequence[Wireframe]) -> Wireframe:
    starts = np.cumsum([0, *(len(each.corners) for each in wireframes)])
    edges = [each.edges + start for each, start in zip(wireframes, starts, strict=False)]
    return Wireframe(np.vstack([each.corners for each in wireframes]), np.vstack(edges))
