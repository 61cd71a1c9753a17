"""How dense and how noisy a scan is, measured on a few whole squares of it. Points are finite, in metres with z up."""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.geometry.neighbours import neighbours_of
from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.geometry.shape import shapes_of_neighbours
from urbanbench.methods.ground.cells import point_spacing

NEIGHBOURS = 10
POINTS_PER_PATCH = 200
MIN_POINTS = 200  # fewer give no figures
RADIUS_QUANTILE = 0.25  # the tighter neighbourhoods lie on surfaces, and the wider ones in crowns
THICKNESS_QUANTILE = 0.02  # even in a forest, so many lie on bare ground
MIN_LENGTH_M = 0.006  # what is less is rounding
HASH_X = 0.7548776662466927  # the multiples of these two spread evenly from 0 to 1
HASH_Y = 0.5698402909980532


class ScanQuality(NamedTuple):
    density: float  # points a square metre of surface
    roughness: float  # metres


def patch_size(points: np.ndarray) -> float:
    return point_spacing(points, POINTS_PER_PATCH)


@kernel
def in_patches(points: np.ndarray, size: float, share: float) -> np.ndarray:
    """A mask of the points in about this share of the squares."""
    is_chosen = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        hashed = np.floor(points[i, 0] / size) * HASH_X + np.floor(points[i, 1] / size) * HASH_Y
        is_chosen[i] = hashed - np.floor(hashed) < share
    return is_chosen


def quality_of_patches(points: np.ndarray) -> ScanQuality | None:
    if len(points) < MIN_POINTS:
        return None
    neighbours = neighbours_of(points, NEIGHBOURS)
    radii = np.linalg.norm(points[neighbours[:, -1]] - points, axis=1)
    radius = max(np.quantile(radii, RADIUS_QUANTILE), MIN_LENGTH_M)
    thicknesses = shapes_of_neighbours(points, neighbours).spreads[:, 2]
    roughness = max(np.quantile(thicknesses, THICKNESS_QUANTILE), MIN_LENGTH_M)
    return ScanQuality(float((NEIGHBOURS - 1) / (np.pi * radius**2)), float(roughness))


def quality_of(points: np.ndarray, sample_size: int) -> ScanQuality | None:
    if len(points) < MIN_POINTS:
        return None
    return quality_of_patches(points[in_patches(points, patch_size(points), sample_size / len(points))])
