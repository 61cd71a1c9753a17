"""Local shape from second moments, which add up exactly from points to voxels to neighbourhoods."""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.methods.geometry.voxels import Grid, voxelise

# The columns of a row of moments: the count, the sums of x, y, z, then of xx, xy, xz, yy, yz, zz.
MOMENTS = 10
COUNT, X, Y, Z, XX, XY, XZ, YY, YZ, ZZ = range(MOMENTS)


class Patches(NamedTuple):
    """The points of each voxel, summed up."""

    grid: Grid
    counts: np.ndarray  # (m,)
    centres: np.ndarray  # (m, 3)
    covariances: np.ndarray  # (m, 6)


class Shapes(NamedTuple):
    spreads: np.ndarray  # (m, 3) standard deviations along the principal axes, largest first
    normals: np.ndarray  # (m, 3), of arbitrary sign
    centres: np.ndarray  # (m, 3)
    counts: np.ndarray  # (m,)
    rises: np.ndarray  # (m,) standard deviations of z

    @classmethod
    def empty(cls, count: int) -> "Shapes":
        spreads, normals = np.empty((2, count, 3), np.float32)
        return cls(spreads, normals, np.empty((count, 3)), *np.empty((2, count), np.float32))


def patches_of(points: np.ndarray, size: float) -> Patches:
    return patches_in(voxelise(points, size), points)


def patches_in(grid: Grid, points: np.ndarray) -> Patches:
    return Patches(grid, *_sum_up(points, grid.voxel_of, len(grid.voxels)))


def shapes_around(patches: Patches, around: np.ndarray) -> Shapes:
    """The shape of the points in each patch and in those `around` it."""
    shapes = Shapes.empty(len(around))
    in_blocks(_shapes_around, len(around), *patches[1:], around, shapes)
    return shapes


def shapes_of_neighbours(points: np.ndarray, neighbours: np.ndarray) -> Shapes:
    shapes = Shapes.empty(len(neighbours))
    in_blocks(_shapes_of_neighbours, len(neighbours), points, neighbours, shapes)
    return shapes


@kernel
def principal_axes(moments: np.ndarray) -> tuple[float, float, float, float, float, float]:
    """The three variances, largest first, and the unit axis of the smallest (+z where none stands out)."""
    share = 1 / moments[0]
    x, y, z = moments[1] * share, moments[2] * share, moments[3] * share
    xx, xy, xz = moments[4] * share - x * x, moments[5] * share - x * y, moments[6] * share - x * z
    yy, yz, zz = moments[7] * share - y * y, moments[8] * share - y * z, moments[9] * share - z * z
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    if spread < 1e-14:
        return max(mean, 0.0), max(mean, 0.0), max(mean, 0.0), 0.0, 0.0, 1.0
    # The trigonometric solution of the characteristic cubic.
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    angle = np.arccos(min(max(determinant / (2 * spread**3), -1.0), 1.0)) / 3
    largest = mean + 2 * spread * np.cos(angle)
    smallest = mean + 2 * spread * np.cos(angle + 2 * np.pi / 3)
    a, b, c = xx - smallest, yy - smallest, zz - smallest
    nx, ny, nz, best = 0.0, 0.0, 1.0, 0.0
    for cx, cy, cz in (
        (xy * yz - xz * b, xz * xy - a * yz, a * b - xy * xy),
        (xy * c - xz * yz, xz * xz - a * c, a * yz - xy * xz),
        (b * c - yz * yz, yz * xz - xy * c, xy * yz - b * xz),
    ):
        length = np.sqrt(cx * cx + cy * cy + cz * cz)
        if length > best:
            nx, ny, nz, best = cx / length, cy / length, cz / length, length
    return max(largest, 0.0), max(3 * mean - largest - smallest, 0.0), max(smallest, 0.0), nx, ny, nz


@kernel
def add_point(moments: np.ndarray, weight: float, x: float, y: float, z: float) -> None:
    moments[0] += weight
    moments[1] += weight * x
    moments[2] += weight * y
    moments[3] += weight * z
    moments[4] += weight * x * x
    moments[5] += weight * x * y
    moments[6] += weight * x * z
    moments[7] += weight * y * y
    moments[8] += weight * y * z
    moments[9] += weight * z * z


@kernel
def _sum_up(points: np.ndarray, voxel_of: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    counts, centres, covariances = np.zeros(count), np.zeros((count, 3)), np.zeros((count, 6))
    for i in range(len(points)):
        counts[voxel_of[i]] += 1
        for axis in range(3):
            centres[voxel_of[i], axis] += points[i, axis]
    for voxel in range(count):
        for axis in range(3):
            centres[voxel, axis] /= counts[voxel]
    for i in range(len(points)):
        voxel = voxel_of[i]
        x, y, z = points[i, 0] - centres[voxel, 0], points[i, 1] - centres[voxel, 1], points[i, 2] - centres[voxel, 2]
        for column, product in enumerate((x * x, x * y, x * z, y * y, y * z, z * z)):
            covariances[voxel, column] += product / counts[voxel]
    return counts, centres, covariances


@kernel
def _store(shapes: Shapes, row: int, moments: np.ndarray, origins: np.ndarray) -> None:
    axes = principal_axes(moments)
    shapes.counts[row] = moments[0]
    shapes.rises[row] = np.sqrt(abs(moments[9] / moments[0] - (moments[3] / moments[0]) ** 2))
    for axis in range(3):
        shapes.spreads[row, axis] = np.sqrt(axes[axis])
        shapes.normals[row, axis] = axes[3 + axis]
        shapes.centres[row, axis] = origins[row, axis] + moments[1 + axis] / moments[0]


@kernel
def _shapes_around(
    start: int,
    stop: int,
    counts: np.ndarray,
    centres: np.ndarray,
    covariances: np.ndarray,
    around: np.ndarray,
    shapes: Shapes,
) -> None:
    moments = np.empty(MOMENTS)
    for i in range(start, stop):
        moments[:] = 0
        for j in around[i]:
            if j < 0:
                break
            x, y, z = centres[j, 0] - centres[i, 0], centres[j, 1] - centres[i, 1], centres[j, 2] - centres[i, 2]
            add_point(moments, counts[j], x, y, z)
            for column in range(6):
                moments[4 + column] += counts[j] * covariances[j, column]
        _store(shapes, i, moments, centres)


@kernel
def _shapes_of_neighbours(start: int, stop: int, points: np.ndarray, neighbours: np.ndarray, shapes: Shapes) -> None:
    moments = np.empty(MOMENTS)
    for i in range(start, stop):
        moments[:] = 0
        for j in neighbours[i]:
            add_point(
                moments, 1.0, points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
            )
        _store(shapes, i, moments, points)
