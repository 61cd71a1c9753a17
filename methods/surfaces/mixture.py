"""SAAR's structured prior: a mixture over colour, location, orientation and tags, and its Gibbs sampler."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.methods.surfaces import directions
from urbanbench.methods.surfaces.conjugate import (
    PRIOR_COUNT,
    Moments,
    NormalInverseWishart,
    dirichlet,
    inverse_wishart,
    whitening,
)
from urbanbench.methods.surfaces.directions import log_map

CONCENTRATION = 10.0  # of every Dirichlet prior
PRIOR_SPREAD = np.radians(5)
FRAME_SWEEPS, FRAME_SAMPLE = 30, 20_000
NEGLIGIBLE = 16.0  # a component this far below the best, in log probability, is never drawn


class Triangles(NamedTuple):
    """Colours and locations are scaled to about unit size."""

    weights: np.ndarray  # how many samples each stands for
    colours: np.ndarray
    seen: np.ndarray  # whether it has a colour
    locations: np.ndarray
    normals: np.ndarray
    tags: np.ndarray  # (n, kinds): how many of each are attached to it


class Gaussians(NamedTuple):
    means: np.ndarray
    whitening: np.ndarray
    offsets: np.ndarray

    @classmethod
    def drawn(cls, moments: Moments, random: np.random.Generator) -> "Gaussians":
        means, covariances = NormalInverseWishart.given(moments).draw(random)
        return cls(means, *whitening(covariances))


class Parameters(NamedTuple):
    """A component is one direction of one cluster: cluster k has those from k * directions on."""

    log_weights: np.ndarray  # (clusters,)
    colour: Gaussians
    location: Gaussians
    orientation: Gaussians  # by component. The means are bases, and the offsets include the direction's weight.
    log_tags: np.ndarray  # (clusters, kinds)


class Mixture:
    def __init__(
        self, triangles: Triangles, clusters: int, manhattan: bool, least_spread: float, random: np.random.Generator
    ) -> None:
        """`least_spread` is added to every direction's, in radians: a prior fitted to its own result would close up."""
        self.clusters, self.directions, self.least_spread, self.random = (
            clusters,
            6 if manhattan else 1,
            least_spread,
            random,
        )
        cluster_of = _first_clusters(triangles, clusters, manhattan, random)
        self.component_of = cluster_of * self.directions
        if manhattan:
            self.frames = directions.upright_frames(triangles.normals, triangles.weights, cluster_of, clusters)
            axes = self.frames[cluster_of] @ triangles.normals[:, :, None]
            self.component_of += (axes[..., 0] @ directions.SIX[:, 0].T).argmax(axis=1)
            self.bases = directions.frame_bases(self.frames)
            self._settle_frames(triangles)
        else:
            sums = Moments.of(cluster_of, triangles.normals, triangles.weights, clusters).sums
            self.bases = directions.bases_at(sums + 1e-6 * random.normal(size=sums.shape))
        self.draw_parameters(triangles)

    @property
    def cluster_of(self) -> np.ndarray:
        return self.component_of // self.directions

    def sweep(self, triangles: Triangles) -> None:
        self.component_of = assignments(triangles, self.parameters, self.random.random(len(triangles.weights)))
        self.draw_parameters(triangles)

    def likeliest(self, triangles: Triangles) -> np.ndarray:
        """Each triangle's most probable component."""
        return assignments(triangles, self.parameters, np.empty(0))

    def draw_parameters(self, triangles: Triangles) -> None:
        cluster_of, weights = self.cluster_of, triangles.weights
        location = Moments.of(cluster_of, triangles.locations, weights, self.clusters)
        tags = np.column_stack([np.bincount(cluster_of, kind, self.clusters) for kind in triangles.tags.T])
        self.parameters = Parameters(
            np.log(dirichlet(CONCENTRATION + location.counts, self.random)),
            Gaussians.drawn(
                Moments.of(cluster_of, triangles.colours, weights * triangles.seen, self.clusters), self.random
            ),
            Gaussians.drawn(location, self.random),
            self._draw_orientation(triangles.normals, weights, self.component_of),
            np.log(dirichlet(CONCENTRATION + tags, self.random)),
        )

    def _draw_orientation(self, normals: np.ndarray, weights: np.ndarray, component_of: np.ndarray) -> Gaussians:
        means, counts = directions.karcher_means(normals, weights, component_of, self.bases)
        if self.directions > 1:
            self.frames = directions.fitted_frames(means, counts, self.frames)
            self.bases = directions.frame_bases(self.frames)
        else:
            self.bases = directions.bases_at(np.where(counts[:, None] > 0, means, self.random.normal(size=means.shape)))
        tangents = directions.log_maps(normals, self.bases, component_of)
        scatters = Moments.of(component_of, tangents, weights, len(counts)).squares
        covariances = inverse_wishart(
            PRIOR_COUNT + counts, scatters + PRIOR_COUNT * PRIOR_SPREAD**2 * np.eye(2), self.random
        )
        matrices, offsets = whitening(covariances + self.least_spread**2 * np.eye(2))
        shares = dirichlet(CONCENTRATION + counts.reshape(self.clusters, -1), self.random)
        return Gaussians(self.bases, matrices, offsets + np.log(shares).ravel())

    def _settle_frames(self, triangles: Triangles) -> None:
        """Inner sweeps over the directions alone. Later ones are spared, since a frame goes on from where it was."""
        rows = slice(None, None, len(triangles.weights) // FRAME_SAMPLE + 1)
        normals, weights, component_of = (
            each[rows].copy() for each in (triangles.normals, triangles.weights, self.component_of)
        )
        for _ in range(FRAME_SWEEPS):
            orientation = self._draw_orientation(normals, weights, component_of)
            _redraw_directions(normals, orientation, self.random.random(len(normals)), component_of)


def _first_clusters(triangles: Triangles, clusters: int, manhattan: bool, random: np.random.Generator) -> np.ndarray:
    """By k-means: from a random start, the sampler takes hundreds of sweeps to tell walls from roofs."""
    normals, turn = triangles.normals, (triangles.normals[:, 0] + 1j * triangles.normals[:, 1]) ** 4
    facing = np.column_stack([turn.real, turn.imag, normals[:, 2]]) if manhattan else normals
    features = np.hstack(
        [2 * facing, triangles.colours * triangles.seen[:, None], triangles.locations * [0.3, 0.3, 0.7]]
    )
    chances = triangles.weights + 1e-9
    sample = features[random.choice(len(features), 5000, p=chances / chances.sum())]
    sample += random.normal(0, 1e-3, sample.shape)  # so that there are enough distinct ones
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # an empty cluster is no harm
        return vq(features, kmeans2(sample, clusters, minit="++", seed=random)[0])[0].astype(np.int64)


def assignments(triangles: Triangles, parameters: Parameters, uniforms: np.ndarray) -> np.ndarray:
    """A component for each triangle, drawn by its uniform number; with none, the most probable."""
    component_of = np.empty(len(triangles.weights), np.int64)
    in_blocks(_assign, len(component_of), triangles, *parameters, uniforms, component_of)
    return component_of


@kernel
def _gaussian(values: np.ndarray, i: int, means: np.ndarray, matrices: np.ndarray, k: int) -> float:
    x, y, z, total = values[i, 0] - means[k, 0], values[i, 1] - means[k, 1], values[i, 2] - means[k, 2], 0.0
    for axis in range(3):
        total += (matrices[k, axis, 0] * x + matrices[k, axis, 1] * y + matrices[k, axis, 2] * z) ** 2
    return -total / 2


@kernel
def _direction(normals: np.ndarray, i: int, bases: np.ndarray, matrices: np.ndarray, k: int) -> float:
    u, v = log_map(normals, i, bases, k)
    return (
        -((matrices[k, 0, 0] * u + matrices[k, 0, 1] * v) ** 2 + (matrices[k, 1, 0] * u + matrices[k, 1, 1] * v) ** 2)
        / 2
    )


@kernel
def _drawn(logs: np.ndarray, best: float, uniform: float) -> int:
    """Overwrites `logs`."""
    total = 0.0
    for k in range(len(logs)):
        if logs[k] > best - NEGLIGIBLE:
            total += np.exp(logs[k] - best)
        logs[k] = total
    chosen = 0
    while logs[chosen] <= uniform * total and chosen < len(logs) - 1:
        chosen += 1
    return chosen


@kernel
def _assign(
    start: int,
    stop: int,
    triangles: Triangles,
    log_weights: np.ndarray,
    colour: Gaussians,
    location: Gaussians,
    orientation: Gaussians,
    log_tags: np.ndarray,
    uniforms: np.ndarray,
    component_of: np.ndarray,
) -> None:
    _, colours, seen, locations, normals, tags = triangles
    bases, matrices, offsets = orientation
    logs, each = np.empty(len(bases)), len(bases) // len(log_weights)
    for i in range(start, stop):
        best, component_of[i] = -np.inf, 0
        for k in range(len(log_weights)):
            shared = (
                log_weights[k] + location.offsets[k] + _gaussian(locations, i, location.means, location.whitening, k)
            )
            if seen[i]:
                shared += colour.offsets[k] + _gaussian(colours, i, colour.means, colour.whitening, k)
            for kind in range(tags.shape[1]):
                shared += tags[i, kind] * log_tags[k, kind]
            for component in range(k * each, (k + 1) * each):
                logs[component] = shared + offsets[component]
                if logs[component] > best - NEGLIGIBLE:
                    logs[component] += _direction(normals, i, bases, matrices, component)
                    if logs[component] > best:
                        best, component_of[i] = logs[component], component
        if len(uniforms):
            component_of[i] = _drawn(logs, best, uniforms[i])


@kernel
def _redraw_directions(
    normals: np.ndarray, orientation: Gaussians, uniforms: np.ndarray, component_of: np.ndarray
) -> None:
    logs, (bases, matrices, offsets) = np.empty(6), orientation
    for i in range(len(normals)):
        first = component_of[i] // 6 * 6
        for axis in range(6):
            logs[axis] = offsets[first + axis] + _direction(normals, i, bases, matrices, first + axis)
        component_of[i] = first + _drawn(logs, logs.max(), uniforms[i])
