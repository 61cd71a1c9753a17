"""Gaussians on the sphere of normals, alone or as the six of a Manhattan Frame.

A basis is a (3, 3) matrix whose rows are a mean direction and two tangents at it.
"""

import numpy as np

from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.methods.surfaces.conjugate import Moments

# The basis of each of a frame's six directions, in the frame's own axes.
SIX = np.array([np.roll(np.eye(3), -axis, axis=0) * [[sign], [sign], [1]] for axis in range(3) for sign in (1, -1)])
_STEPS = 2048
_ANGLES = np.arccos(np.linspace(-1, 1, _STEPS + 1)[1:])
_STRETCHES = np.concatenate([[1e3], 1 / np.sinc(_ANGLES / np.pi), [1]])


@kernel
def log_map(normals: np.ndarray, i: int, bases: np.ndarray, k: int) -> tuple[float, float]:
    """Normal i in the tangent plane of basis k: its direction from the mean, as long as its angle from it."""
    x, y, z = normals[i, 0], normals[i, 1], normals[i, 2]
    place = max(x * bases[k, 0, 0] + y * bases[k, 0, 1] + z * bases[k, 0, 2] + 1, 0) * (_STEPS / 2)
    step = min(int(place), _STEPS)
    if step == 0:  # the opposite pole, which lies in every direction
        return np.pi, 0.0
    stretch = _STRETCHES[step] + (place - step) * (_STRETCHES[step + 1] - _STRETCHES[step])  # the angle over its sine
    return (
        stretch * (x * bases[k, 1, 0] + y * bases[k, 1, 1] + z * bases[k, 1, 2]),
        stretch * (x * bases[k, 2, 0] + y * bases[k, 2, 1] + z * bases[k, 2, 2]),
    )


@kernel
def _log_maps(
    start: int, stop: int, normals: np.ndarray, bases: np.ndarray, basis_of: np.ndarray, out: np.ndarray
) -> None:
    for i in range(start, stop):
        out[i, 0], out[i, 1] = log_map(normals, i, bases, basis_of[i])


def log_maps(normals: np.ndarray, bases: np.ndarray, basis_of: np.ndarray) -> np.ndarray:
    in_blocks(_log_maps, len(normals), normals, bases, basis_of, tangents := np.empty((len(normals), 2)), block=1 << 16)
    return tangents


def bases_at(means: np.ndarray) -> np.ndarray:
    means = means / np.linalg.norm(means, axis=1, keepdims=True)
    first = np.cross(np.eye(3)[np.abs(means).argmin(axis=1)], means)
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    return np.stack([means, first, np.cross(means, first)], axis=1)


def karcher_means(
    normals: np.ndarray, weights: np.ndarray, basis_of: np.ndarray, bases: np.ndarray, steps: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """The mean on the sphere of each basis's normals, sought from that basis's own; and their weight."""
    for _ in range(steps):
        counts, sums, _ = Moments.of(basis_of, log_maps(normals, bases, basis_of), weights, len(bases))
        shift = np.einsum("ki,kij->kj", sums / np.maximum(counts, 1e-12)[:, None], bases[:, 1:])
        angle = np.linalg.norm(shift, axis=1, keepdims=True)
        bases = bases_at(np.cos(angle) * bases[:, 0] + np.sinc(angle / np.pi) * shift)
    return bases[:, 0], counts


def frame_bases(frames: np.ndarray) -> np.ndarray:
    """Six for each rotation, whose rows are its axes."""
    return (SIX @ frames[:, None]).reshape(-1, 3, 3)


def fitted_frames(means: np.ndarray, counts: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The rotations whose six directions best fit these weighted means. The old ones settle what is left open."""
    pulls = np.einsum("ai,kaj->kij", SIX[:, 0], (means * counts[:, None]).reshape(-1, 6, 3)) + 1e-3 * frames
    left, _, right = np.linalg.svd(pulls)
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    return left @ right


def upright_frames(normals: np.ndarray, weights: np.ndarray, cluster_of: np.ndarray, count: int) -> np.ndarray:
    """Turned about the vertical to face the way that each cluster's steep normals do, give or take right angles."""
    votes = weights * (normals[:, 0] + 1j * normals[:, 1]) ** 4
    angle = np.arctan2(*(np.bincount(cluster_of, part, count) for part in (votes.imag, votes.real))) / 4
    cos, sin, zero = np.cos(angle), np.sin(angle), np.zeros(count)
    return np.array([[cos, sin, zero], [-sin, cos, zero], [zero, zero, zero + 1]]).transpose(2, 0, 1)
