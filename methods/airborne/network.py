"""The network: a graph U-Net that also pools over segments. It is written once, for NumPy and for torch."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.methods.airborne.graph import Graph, Grouping, Level, Means

NODE_WIDTH = 32
LEVEL_WIDTHS = (48, 64, 64)
BLOCK_ROWS = 4096  # whose inputs and hidden values stay in the processor's caches

Source = tuple[Means | None, Any]  # values, and the means that are taken of them; None takes each row as it is


class LayerRunner(Protocol):
    def __call__(self, name: str, sources: Sequence[Source], width: int, residual: Any = None) -> Any:
        """A perceptron with one hidden layer, on the sources side by side. Its output is added to `residual`."""


def logits_of(layers: LayerRunner, features: Any, graph: Graph, class_count: int) -> Any:
    def mix(name: str, nodes: Any, *more: Source) -> Any:
        return layers(name, [(None, nodes), *more], nodes.shape[1], nodes)

    def of_segments(name: str, nodes: Any, grouping: Grouping) -> Source:
        return grouping.spread, layers(name, [(grouping.pool, nodes)], NODE_WIDTH)

    def mix_level(name: str, values: Any, level: Level) -> Any:
        return mix(name, values, (level.under, values), (level.beside, values), (level.over, values))

    nodes = layers("embed", [(None, features)], NODE_WIDTH)
    nodes = mix("near", nodes, (graph.near, nodes), (graph.coplanar, nodes))

    pyramid = [nodes]
    for index, (level, width) in enumerate(zip(graph.levels, LEVEL_WIDTHS, strict=True)):
        pooled = layers(f"pool{index}", [(level.grouping.pool, pyramid[-1])], width)
        pyramid.append(mix_level(f"down{index}", pooled, level))
    context = (graph.levels[-1].grouping.spread, pyramid.pop())
    for index, level in reversed(list(enumerate(graph.levels[:-1]))):
        values = mix(f"unpool{index}", pyramid.pop(), context)
        context = (level.grouping.spread, mix_level(f"up{index}", values, level))
    del pyramid

    planes = of_segments("planes", nodes, graph.planes)
    surfaces = of_segments("surfaces", nodes, graph.surfaces)
    nodes = mix("merge", nodes, context, planes, surfaces)

    # A second pass, over what the first has made of each node's neighbours and plane.
    nodes = mix("near again", nodes, (graph.near, nodes), (graph.coplanar, nodes))
    planes = of_segments("planes again", nodes, graph.planes)
    return layers("classify", [(None, nodes), (graph.coplanar, nodes), planes], class_count)


def evaluate(weights: Mapping[str, np.ndarray], features: np.ndarray, graph: Graph, class_count: int) -> np.ndarray:
    """Each node's probabilities."""

    def layers(name: str, sources: Sequence[Source], width: int, residual: np.ndarray | None = None) -> np.ndarray:
        means, values = sources[0]
        out = np.empty((len(values) if means is None else len(means.starts) - 1, width), np.float32)
        matrices = [weights[f"{name}.{part}"] for part in ("hidden", "hidden_bias", "output", "output_bias")]
        in_blocks(_run_block, len(out), sources, matrices, residual, out, block=BLOCK_ROWS)
        return out

    with threadpool_limits(1, "blas"):
        logits = logits_of(layers, features, graph, class_count)
    return _softmax(logits)


def _run_block(
    start: int,
    stop: int,
    sources: Sequence[Source],
    matrices: list[np.ndarray],
    residual: np.ndarray | None,
    out: np.ndarray,
) -> None:
    hidden_weights, hidden_bias, output_weights, output_bias = matrices
    inputs = np.zeros((stop - start, sum(values.shape[1] for _, values in sources)), np.float32)
    first = 0
    for means, values in sources:
        if means is None:
            inputs[:, first : first + values.shape[1]] = values[start:stop]
        else:
            _add_means(means.starts[start : stop + 1], means.columns, means.weights, values, inputs, first)
        first += values.shape[1]
    hidden = inputs @ hidden_weights
    _add_bias(hidden, hidden_bias, np.float32(0))
    block = np.matmul(hidden, output_weights, out=out[start:stop])
    _add_bias(block, output_bias, np.float32(-np.inf))
    if residual is not None:
        block += residual[start:stop]


@kernel
def _add_bias(values: np.ndarray, bias: np.ndarray, floor: float) -> None:
    """In place. A floor of 0 is the rectifier (ReLU)."""
    for row in range(len(values)):
        for channel in range(len(bias)):
            value = values[row, channel] + bias[channel]
            values[row, channel] = value if value > floor else floor


@kernel
def _add_means(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, values: np.ndarray, out: np.ndarray, first: int
) -> None:
    width = np.uint64(values.shape[1])
    flat_values = values.ravel()
    flat_out = out.ravel()
    for row in range(len(out)):
        target = np.uint64(row * out.shape[1] + first)  # unsigned indices spare the check for negative ones
        for entry in range(starts[row], starts[row + 1]):
            source = np.uint64(columns[entry]) * width
            weight = weights[entry]
            for channel in range(width):
                flat_out[target + channel] += weight * flat_values[source + channel]


@kernel
def _softmax(logits: np.ndarray) -> np.ndarray:
    """In place."""
    for row in logits:
        highest = row.max()
        for label in range(len(row)):
            row[label] = np.exp(row[label] - highest)
        row /= row.sum()
    return logits
