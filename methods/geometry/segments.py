"""Divides points into planes, and into connected surfaces, along the edges to their nearest neighbours.

`spacing` is the metres between points. Segments are numbered from 0.
"""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.methods.geometry.shape import Shapes
from urbanbench.methods.geometry.union_find import number_sets, union

MAX_MISFIT_M = 0.05
MISFIT_PER_SPACING = 0.04
MIN_COSINE = 0.96  # between the normals of one plane
MAX_STEP_M = 0.1
MAX_SLOPE = 0.35  # of a surface between two neighbours, beyond that step
MAX_EDGE_SPACINGS = 2.5
LINKS = 9  # of a point's neighbours, so many of the nearest are tried


class BestPlanes(NamedTuple):
    normals: np.ndarray
    misfits: np.ndarray  # the plane's thickness, plus the point's distance from it


def best_planes(points: np.ndarray, neighbours: np.ndarray, shapes: Shapes) -> BestPlanes:
    """Of its neighbours' planes, the one that suits each point best. Its own is blurred on a ridge or an eave."""
    planes = BestPlanes(np.empty((len(points), 3), np.float32), np.empty(len(points), np.float32))
    in_blocks(_choose_planes, len(points), points, neighbours, shapes, planes)
    return planes


@kernel
def planar_segments(points: np.ndarray, neighbours: np.ndarray, planes: BestPlanes, spacing: float) -> np.ndarray:
    normals, misfits = planes
    tolerance = MAX_MISFIT_M + MISFIT_PER_SPACING * spacing
    parents = np.arange(len(points), dtype=np.int32)
    for i in range(len(points)):
        if misfits[i] > tolerance:
            continue
        for j in neighbours[i, 1:LINKS]:
            cosine = 0.0
            distance = 0.0
            for axis in range(3):
                cosine += normals[i, axis] * normals[j, axis]
                distance += normals[i, axis] * (points[j, axis] - points[i, axis])
            if misfits[j] <= tolerance and abs(cosine) > MIN_COSINE and abs(distance) < tolerance:
                union(parents, i, j)
    return number_sets(parents, np.ones(len(points), np.bool_)) - 1


@kernel
def smooth_segments(points: np.ndarray, neighbours: np.ndarray, spacing: float) -> np.ndarray:
    """What one could walk over."""
    parents = np.arange(len(points), dtype=np.int32)
    for i in range(len(points)):
        for j in neighbours[i, 1:LINKS]:
            run = np.sqrt((points[j, 0] - points[i, 0]) ** 2 + (points[j, 1] - points[i, 1]) ** 2)
            rise = abs(points[j, 2] - points[i, 2])
            if run < MAX_EDGE_SPACINGS * spacing and rise < MAX_STEP_M + MAX_SLOPE * run:
                union(parents, i, j)
    return number_sets(parents, np.ones(len(points), np.bool_)) - 1


@kernel
def _choose_planes(
    start: int, stop: int, points: np.ndarray, neighbours: np.ndarray, shapes: Shapes, planes: BestPlanes
) -> None:
    for i in range(start, stop):
        best = i
        least_misfit = np.inf
        for j in neighbours[i]:
            distance = 0.0
            for axis in range(3):
                distance += (points[i, axis] - shapes.centres[j, axis]) * shapes.normals[j, axis]
            misfit = shapes.spreads[j, 2] + abs(distance)
            if misfit < least_misfit:
                best = j
                least_misfit = misfit
        planes.misfits[i] = least_misfit
        for axis in range(3):
            planes.normals[i, axis] = shapes.normals[best, axis]
