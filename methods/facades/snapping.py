"""Snaps nearly aligned edges together, by minimising Tukey's bounded loss over all pairs."""

import numpy as np
from scipy.optimize import minimize

from urbanbench.benchmark.system.threads import kernel


def snapped(boxes: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Edges farther apart than their reach, one for each of the six, do not attract."""
    result = boxes.copy()
    for edge in np.flatnonzero(reaches > 0) if len(boxes) > 1 else ():
        # Bounded, since with no data term a long first step could otherwise jump to another row.
        start = boxes[:, edge] / reaches[edge]
        best = minimize(
            tukey_loss,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([start - 1, start + 1]),
            options={"maxiter": 60},
        )
        result[:, edge] = best.x * reaches[edge]
    return result


@kernel
def tukey_loss(places: np.ndarray) -> tuple[float, np.ndarray]:
    """The loss, less its constant for far pairs, and its gradient; both divided by the count. The reach is 1."""
    order, loss, gradient = np.argsort(places), 0.0, np.zeros(len(places))
    for rank in range(len(order)):
        i = order[rank]
        for j in order[rank + 1 :]:
            gap = places[j] - places[i]
            if gap >= 1:
                break
            loss -= (1 - gap * gap) ** 3 / 6
            gradient[j] += gap * (1 - gap * gap) ** 2
            gradient[i] -= gap * (1 - gap * gap) ** 2
    return loss / len(places), gradient / len(places)
