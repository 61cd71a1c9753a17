"""Brings a network's inputs to a common size."""

from collections.abc import Sequence

import numpy as np

from urbanbench.benchmark.method import Part
from urbanbench.benchmark.system.threads import kernel

MOST_DEVIATIONS = 6


class Scaling(Part):
    def __init__(self, samples: Sequence[np.ndarray]) -> None:
        """`samples` are (rows, channels)."""
        stride = sum(map(len, samples)) // 200_000 + 1
        sample = np.concatenate([each[::stride] for each in samples], dtype=float)
        deviation = sample.std(axis=0)
        # A channel that never varied has taught the network nothing, and is silenced.
        self.mean, self.factor = sample.mean(axis=0), (deviation > 1e-6) / np.maximum(deviation, 1e-6)

    def __len__(self) -> int:
        return len(self.mean)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if not values.shape[1] == len(self.mean) == len(self.factor):
            raise ValueError(f"the model is for {len(self)} values a point, not {values.shape[1]}")
        return _scaled(values, self.mean.astype(np.float32), self.factor.astype(np.float32))


@kernel
def _scaled(values: np.ndarray, mean: np.ndarray, factor: np.ndarray) -> np.ndarray:
    result, most = np.empty(values.shape, np.float32), np.float32(MOST_DEVIATIONS)
    for i in range(len(values)):
        for channel in range(len(mean)):
            result[i, channel] = min(max((values[i, channel] - mean[channel]) * factor[channel], -most), most)
    return result
