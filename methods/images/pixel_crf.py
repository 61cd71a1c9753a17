"""A Potts CRF over pixels, solved by mean field. Pixels agree the more, the less the colour changes between them."""

from dataclasses import dataclass

import numpy as np

from urbanbench.benchmark.method import Part
from urbanbench.benchmark.system.threads import kernel
from urbanbench.benchmark.timing import stage


@dataclass(eq=False)
class PixelCrf(Part):
    weight: float = 2.0
    reach: float = 6.0  # pixels
    contrast: float = 1.0  # the change in colour that cuts the reach as much as its own length does
    iterations: int = 2

    def smoothed(self, probabilities: np.ndarray, guide: np.ndarray) -> np.ndarray:
        with stage("pixel_crf"):
            down, across = (
                np.exp(-1 / self.reach - np.abs(np.diff(guide, axis=axis)) @ np.full(3, 1 / self.contrast, np.float32))
                for axis in (0, 1)
            )
            # Superpixel borders are no evidence, so the data term is spread along the image too.
            beliefs = data = _spread(probabilities, down**2, across**2)
            for _ in range(self.iterations):
                beliefs = _normalised(data * np.exp(np.float32(self.weight) * _spread(beliefs, down, across)))
            return beliefs


@kernel
def _spread(values: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Gastal and Oliveira's recursive filter: a weighted mean along the rows, then the columns, in linear time."""
    result = values.copy()
    height, width, channels = result.shape
    for y in range(height):
        for x in range(1, width):
            for k in range(channels):
                result[y, x, k] += across[y, x - 1] * (result[y, x - 1, k] - result[y, x, k])
        for x in range(width - 2, -1, -1):
            for k in range(channels):
                result[y, x, k] += across[y, x] * (result[y, x + 1, k] - result[y, x, k])
    for y in range(1, height):
        for x in range(width):
            for k in range(channels):
                result[y, x, k] += down[y - 1, x] * (result[y - 1, x, k] - result[y, x, k])
    for y in range(height - 2, -1, -1):
        for x in range(width):
            for k in range(channels):
                result[y, x, k] += down[y, x] * (result[y + 1, x, k] - result[y, x, k])
    return result


def _normalised(values: np.ndarray) -> np.ndarray:
    values /= np.maximum(values @ np.ones(values.shape[2], np.float32), 1e-30)[..., None]
    return values
