"""Spin images (Johnson and Hebert), binned as Martinovic et al. did."""

import numpy as np

from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.methods.geometry.shape import MOMENTS, patches_of, principal_axes
from urbanbench.methods.geometry.voxels import Groups, group_rows, voxelise

RADIAL_BINS, AXIAL_BINS = 8, 5
BINS = RADIAL_BINS * AXIAL_BINS
LEAST_NEIGHBOURS = 10
_ALL_BINS = RADIAL_BINS * (AXIAL_BINS + 2)  # the outermost axial bins are counted, then dropped


class SpinImages:
    """Spin images of one radius. The support is merged into voxels of `thinning` radii; 0 keeps every point."""

    def __init__(self, points: np.ndarray, radius: float, thinning: float) -> None:
        self.points, self.radius = points, radius
        # The axis is fitted to a ball that just holds the cylinder, so one ring of such voxels has all neighbours.
        grid = voxelise(points, np.sqrt(2) * radius)
        self.voxel_of, self.around = grid.voxel_of, grid.neighbours()
        support, weights, voxel_of = points, np.ones(len(points)), grid.voxel_of
        if thinning > 0:
            # Patches nest in the voxels, so that each lies in exactly one.
            patches = patches_of(points, np.sqrt(2) * radius / np.ceil(np.sqrt(2) / thinning))
            support, weights = patches.centres, patches.counts
            voxel_of = np.empty(len(support), np.int32)
            voxel_of[patches.grid.voxel_of] = grid.voxel_of
        order, self.starts = group_rows(voxel_of, len(self.around))
        self.support = np.column_stack([support, weights])[order]

    def describe(self, rows: np.ndarray, facing: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` (BINS, rows). Each axis is turned to the side of `facing`."""
        voxels, local = np.unique(self.voxel_of[rows], return_inverse=True)
        queries = group_rows(local, len(voxels))
        in_blocks(
            _spin,
            len(voxels),
            self.around[voxels],
            self.starts,
            self.support,
            queries,
            self.points[rows],
            facing,
            self.radius,
            out,
            block=max(1, 1024 * len(voxels) // max(len(rows), 1)),
        )


@kernel
def _candidates(
    around: np.ndarray, starts: np.ndarray, support: np.ndarray, origin: np.ndarray, radius: float
) -> np.ndarray:
    """Rows of x, y, z and weight, in radii from `origin`."""
    count = 0
    for voxel in around:
        if voxel >= 0:
            count += starts[voxel + 1] - starts[voxel]
    near = np.empty((4, count), np.float32)
    count = 0
    for voxel in around:
        if voxel >= 0:
            for j in range(starts[voxel], starts[voxel + 1]):
                for axis in range(3):
                    near[axis, count] = (support[j, axis] - origin[axis]) / radius
                near[3, count] = support[j, 3]
                count += 1
    return near


@kernel
def _ball_moments(near: np.ndarray, px: np.float32, py: np.float32, pz: np.float32, moments: np.ndarray) -> None:
    zero = np.float32(0)
    n = sx = sy = sz = xx = xy = xz = yy = yz = zz = zero
    for j in range(near.shape[1]):
        x, y, z, weight = near[0, j] - px, near[1, j] - py, near[2, j] - pz, near[3, j]
        weight = weight if x * x + y * y + z * z < np.float32(2) else zero
        wx, wy, wz = weight * x, weight * y, weight * z
        n, sx, sy, sz = n + weight, sx + wx, sy + wy, sz + wz
        xx, xy, xz, yy, yz, zz = xx + wx * x, xy + wx * y, xz + wx * z, yy + wy * y, yz + wy * z, zz + wz * z
    for column, total in enumerate((n, sx, sy, sz, xx, xy, xz, yy, yz, zz)):
        moments[column] = total


@kernel
def _bin(near: np.ndarray, point: tuple, axis: tuple, bins: np.ndarray) -> None:
    one = np.float32(1)
    for j in range(near.shape[1]):
        x, y, z = near[0, j] - point[0], near[1, j] - point[1], near[2, j] - point[2]
        axial = x * axis[0] + y * axis[1] + z * axis[2]
        radial = np.sqrt(abs(x * x + y * y + z * z - axial * axial))
        index = np.floor(np.float32(3) * axial + np.float32(3.5)) * np.float32(RADIAL_BINS)
        index += np.floor(np.float32(RADIAL_BINS - 1) * radial + np.float32(0.5))
        bins[j] = np.int32(index if (radial < one) & (abs(axial) < one) else -one)


@kernel
def _spin(
    start: int,
    stop: int,
    around: np.ndarray,
    starts: np.ndarray,
    support: np.ndarray,
    queries: Groups,
    points: np.ndarray,
    facing: np.ndarray,
    radius: float,
    out: np.ndarray,
) -> None:
    moments, counts = np.empty(MOMENTS), np.empty((4, _ALL_BINS), np.float32)
    for voxel in range(start, stop):
        origin = points[queries.rows[queries.starts[voxel]]]
        near = _candidates(around[voxel], starts, support, origin, radius)
        bins = np.empty(near.shape[1], np.int32)
        for i in queries.rows[queries.starts[voxel] : queries.starts[voxel + 1]]:
            px = np.float32((points[i, 0] - origin[0]) / radius)
            py = np.float32((points[i, 1] - origin[1]) / radius)
            pz = np.float32((points[i, 2] - origin[2]) / radius)
            _ball_moments(near, px, py, pz, moments)
            _, _, _, nx, ny, nz = principal_axes(moments)
            sign = 1 if nx * facing[0] + ny * facing[1] + nz * facing[2] >= 0 else -1
            _bin(near, (px, py, pz), (np.float32(sign * nx), np.float32(sign * ny), np.float32(sign * nz)), bins)
            counts[:] = 0
            for j in range(len(bins)):
                if bins[j] >= 0:  # four histograms, so that additions to one bin do not wait for each other
                    counts[j & 3, np.uint32(bins[j])] += near[3, j]
            total, occupied = 0.0, 0
            for index in range(_ALL_BINS):
                counts[0, index] += counts[1, index] + counts[2, index] + counts[3, index]
                total += counts[0, index]
                occupied += counts[0, index] > 0
            share = 1 / total if total >= LEAST_NEIGHBOURS and occupied > 1 else 0.0
            for index in range(BINS):
                out[index, i] = counts[0, RADIAL_BINS + index] * share
