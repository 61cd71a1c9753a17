"""Multi-view stereo on the CPU: a depth map for each photo, and a cloud of the depths that other photos confirm."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from urbanbench.benchmark.cameras import Camera
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.storage.files import atomically
from urbanbench.benchmark.system.progress import counting
from urbanbench.benchmark.system.threads import kernel
from urbanbench.benchmark.timing import streamed
from urbanbench.benchmark.types import Scene
from urbanbench.methods.geometry.cloud import estimate_normals
from urbanbench.methods.geometry.voxels import means, voxelise
from urbanbench.methods.images.rectify import pixel_map, sample
from urbanbench.methods.stereo.sweeping import Shot, intrinsics, inverse_depths, transfer

BEST_DEGREES, WIDEST_DEGREES = 8.0, 25.0  # between two photos' rays to a point
LEAST_SHARED = 10
CHECKED_PHOTOS = 8
AGREEMENT = 0.006  # of the depth
DEPTH_SLACK = 1.3
CLUMP_SPACINGS, LEAST_CLUMP = 1.5, 150


@dataclass
class Stereo:
    longest: Annotated[int, Field(ge=128, le=6000)] = 1600  # pixels that photos are shrunk to
    sources: Annotated[int, Field(ge=1, le=16)] = 4  # photos that each is matched with
    confirmations: Annotated[int, Field(ge=1, le=CHECKED_PHOTOS)] = 2  # other depth maps that must agree
    thinning: Annotated[float, Field(ge=1, le=50)] = 3.5  # pixels between the cloud's points

    def densify(self, sparse_model: Scene, views: np.ndarray, work: Path) -> Scene:
        """`views` has rows of point and camera. Depth maps are kept in `work`, and not made again."""
        cameras = [self._pinhole(camera) for camera in sparse_model.cameras]
        partners = partners_of(sparse_model, views)
        depths = np.zeros((len(cameras), 3))
        for index in (usable := [index for index, others in enumerate(partners) if len(others)]):
            own = cameras[index].project(sparse_model.points[views[views[:, 1] == index, 0]])[1]
            depths[index] = np.quantile(own[own > 0], [0.01, 0.5, 0.99]) * [1 / DEPTH_SLACK, 1, DEPTH_SLACK]
        if len(usable) < 2:
            raise UserError("no two photos see the same things from different places: walk along, and do not just turn")

        def colours(index: int) -> np.ndarray:
            original = sparse_model.cameras[index]
            pixels = original.image.pixels(self.longest)
            return sample(pixels.astype(np.float32), pixel_map(cameras[index], original.resized(*pixels.shape[1::-1])))

        def stored(name: str, index: int) -> np.ndarray:
            return np.load(work / f"{name}-{index}.npy", allow_pickle=False)

        def make(name: str, index: int) -> None:
            if (path := work / f"{name}-{index}.npy").exists():
                return
            if name == "colour":
                result = (colours(index) + 0.5).astype(np.uint8)
            else:
                shots = [
                    Shot(cameras[each], _grey(stored("colour", each)))
                    for each in (index, *partners[index][: self.sources])
                ]
                result = inverse_depths(shots[0], shots[1:], depths[index, 0], depths[index, 2])
            with atomically(path) as partial:
                np.save(partial, result)

        for name, doing in (("colour", "undistorting"), ("depth", "depth maps")):
            for _ in counting(streamed(functools.partial(make, name), usable), doing, "photo", len(usable)):
                pass
        spacing = self.thinning * float(np.median([depths[index, 1] / cameras[index].focal[0] for index in usable]))

        def confirmed(index: int) -> np.ndarray:
            own, camera = stored("depth", index), cameras[index]
            votes, sums = np.zeros(own.shape, np.int32), own.copy()
            for other in partners[index]:
                _confirm(own, stored("depth", other), transfer(camera, cameras[other]), votes, sums)
            rows, columns = np.nonzero(votes >= min(self.confirmations, len(partners[index])))
            rays = np.column_stack([columns, rows, np.ones(len(rows))]) @ (
                np.linalg.inv(intrinsics(camera)).T @ camera.rotation
            )
            offsets = rays * ((votes[rows, columns] + 1) / sums[rows, columns])[:, None]
            return _merged(
                np.hstack([offsets + camera.centre - middle, stored("colour", index)[rows, columns], -rays]), spacing
            )

        middle = np.median(sparse_model.points, axis=0)
        parts = list(counting(streamed(confirmed, usable), "fusing", "photo", len(usable)))
        if len(fused := _without_specks(_merged(np.concatenate(parts), spacing), spacing)) < 100:
            raise UserError("the photos agree on almost no depth: they need more overlap, or sharper detail")
        normals = estimate_normals(points := fused[:, :3].astype(float))
        normals *= np.copysign(1, np.einsum("ij,ij->i", normals, fused[:, 6:]))[:, None]
        return Scene(points + middle, fused[:, 3:6] + 0.5, normals, cameras=sparse_model.cameras)

    def _pinhole(self, camera: Camera) -> Camera:
        size = np.array(camera.image.size)
        camera = camera.resized(*np.rint(size * min(self.longest / size.max(), 1)).astype(int).tolist())
        return replace(camera, distortion=(0.0, 0.0, 0.0, 0.0), measured_radial=0.0)


def partners_of(model: Scene, views: np.ndarray) -> Sequence[list[int]]:
    """For each photo, the others that share most points with it at a useful angle, best first."""
    seen = sparse.csr_array((np.ones(len(views), bool), tuple(views.T)), (len(model), len(model.cameras)))
    centres, by_camera = np.array([camera.centre for camera in model.cameras]), seen.tocsc()
    scores = np.zeros((len(centres), len(centres)))
    for index, centre in enumerate(centres):
        rows = by_camera.indices[by_camera.indptr[index] : by_camera.indptr[index + 1]]
        points, others = seen[rows].nonzero()
        first, second = centre - model.points[rows[points]], centres[others] - model.points[rows[points]]
        angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second), axis=1), np.sum(first * second, axis=1)))
        worth = np.minimum(angles / BEST_DEGREES, 1) ** 2 * np.exp(-((angles / WIDEST_DEGREES) ** 2))
        useful = np.bincount(others, (angles > 0.5) & (angles < 2 * WIDEST_DEGREES), len(centres)) >= LEAST_SHARED
        scores[index] = np.bincount(others, worth, len(centres)) * useful
    return [[other for other in np.argsort(-row)[:CHECKED_PHOTOS].tolist() if row[other] > 0] for row in scores]


def _grey(colours: np.ndarray) -> np.ndarray:
    """With the shadows stretched: ground floors often lie in them."""
    return np.sqrt(colours @ np.float32(255 * np.array([0.3, 0.59, 0.11])))


def _merged(rows: np.ndarray, spacing: float) -> np.ndarray:
    """The mean row of each voxel. The first three columns are the place."""
    voxel_of, voxels = voxelise(np.ascontiguousarray(rows[:, :3], float), spacing)
    return means(voxel_of, rows, len(voxels))


def _without_specks(rows: np.ndarray, spacing: float) -> np.ndarray:
    """Depths that agree by chance, as on gravel or leaves, make small loose clumps."""
    if not len(rows):
        return rows
    grid = voxelise(np.ascontiguousarray(rows[:, :3], float), CLUMP_SPACINGS * spacing)
    around = grid.neighbours()
    first, column = np.nonzero(around >= 0)
    links = sparse.coo_array((np.ones(len(first), bool), (first, around[first, column])), (len(around),) * 2)
    clump = sparse.csgraph.connected_components(links, directed=False)[1][grid.voxel_of]
    return rows[np.bincount(clump)[clump] >= LEAST_CLUMP]


@kernel
def _confirm(own: np.ndarray, other: np.ndarray, matrix: np.ndarray, votes: np.ndarray, sums: np.ndarray) -> None:
    """Where the other depth map has the same surface, count a vote, and add the inverse depth that it implies."""
    for row in range(own.shape[0]):
        for column in range(own.shape[1]):
            inverse = own[row, column]
            z = matrix[2, 0] * column + matrix[2, 1] * row + matrix[2, 2] + matrix[2, 3] * inverse
            if inverse <= 0 or z <= 0:
                continue
            x = (matrix[0, 0] * column + matrix[0, 1] * row + matrix[0, 2] + matrix[0, 3] * inverse) / z + 0.5
            y = (matrix[1, 0] * column + matrix[1, 1] * row + matrix[1, 2] + matrix[1, 3] * inverse) / z + 0.5
            if 0 <= x < other.shape[1] and 0 <= y < other.shape[0]:
                ratio = other[int(y), int(x)] * z / inverse
                if abs(ratio - 1) < AGREEMENT:
                    votes[row, column] += 1
                    sums[row, column] += inverse * ratio
