"""Posteriors of the clusters' parameters. Everything is batched over clusters."""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import kernel

PRIOR_COUNT = 4.0  # kappa and nu of the normal-inverse-Wishart prior
PRIOR_VARIANCE = 0.1


class Moments(NamedTuple):
    counts: np.ndarray  # (groups,)
    sums: np.ndarray  # (groups, d)
    squares: np.ndarray  # (groups, d, d), about zero

    @classmethod
    def of(cls, group_of: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int) -> "Moments":
        return cls(*_moments(group_of, values, weights, count))


class NormalInverseWishart(NamedTuple):
    counts: np.ndarray  # both kappa and nu
    means: np.ndarray
    scatters: np.ndarray

    @classmethod
    def given(cls, moments: Moments) -> "NormalInverseWishart":
        """The prior's mean is zero."""
        counts = PRIOR_COUNT + moments.counts
        means = moments.sums / counts[:, None]
        prior = PRIOR_VARIANCE * PRIOR_COUNT * np.eye(means.shape[1])
        return cls(counts, means, prior + moments.squares - moments.sums[:, :, None] * means[:, None])

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        covariances = inverse_wishart(self.counts, self.scatters, random)
        roots = np.linalg.cholesky(covariances / self.counts[:, None, None])
        return self.means + np.einsum("kij,kj->ki", roots, random.normal(size=self.means.shape)), covariances


def inverse_wishart(freedoms: np.ndarray, scatters: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Bartlett's construction. SciPy's takes one scatter at a time."""
    axes = np.arange(scatters.shape[-1])
    factors = np.tril(random.normal(size=scatters.shape))
    factors[:, axes, axes] = np.sqrt(random.chisquare(freedoms[:, None] - axes))
    roots = np.linalg.solve(factors, np.linalg.cholesky(scatters).swapaxes(1, 2))
    return roots.swapaxes(1, 2) @ roots


def dirichlet(counts: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Along the last axis."""
    draws = random.gamma(counts)
    return draws / draws.sum(axis=-1, keepdims=True)


def whitening(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matrices W with `log density = offset - |W x|^2 / 2`, and those offsets. W's rows are the principal axes."""
    variances, axes = np.linalg.eigh(covariances)
    return np.ascontiguousarray((axes / np.sqrt(variances)[:, None]).swapaxes(1, 2)), -np.log(
        2 * np.pi * variances
    ).sum(axis=1) / 2


@kernel
def _moments(
    group_of: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = values.shape[1]
    counts, sums, squares = np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size))
    for i, group in enumerate(group_of):
        counts[group] += weights[i]
        for a in range(size):
            sums[group, a] += weights[i] * values[i, a]
            for b in range(size):
                squares[group, a, b] += weights[i] * values[i, a] * values[i, b]
    return counts, sums, squares
