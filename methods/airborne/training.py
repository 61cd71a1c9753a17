"""Trains the network with torch, on crops of described surveys."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import nn

from urbanbench.benchmark.types import Example
from urbanbench.methods.airborne.classes import NETWORK_CLASSES, allowed_classes
from urbanbench.methods.airborne.features import Description, describe, unit_of
from urbanbench.methods.airborne.graph import Graph, Means, graph_of
from urbanbench.methods.airborne.network import Source, logits_of
from urbanbench.methods.airborne.nodes import voxelise_survey
from urbanbench.methods.neural.runtime import Weights
from urbanbench.methods.neural.training import Batch, Training

CROP_NODES = 3000
# In standard deviations, for each crop. Else the network tells its surveys apart, and learns the habits of each.
FEATURE_SHIFT = 0.25
MIDDLE_CANDIDATES = 100
CROP_GAP = 10_000.0  # units between the crops of a batch, which make one graph
HIDDEN_PER_OUTPUT = 2
MIN_HIDDEN = 64
STATISTICS_STRIDE = 50
MIN_DEVIATION = 0.1  # so that a rare flag is not blown up


class LabelledNodes(NamedTuple):
    description: Description
    targets: np.ndarray  # (nodes, classes): each node's weight, at the classes that it may have


def labelled_nodes(example: Example) -> LabelledNodes:
    """A node has the label of one of its points, and weighs the more, the more of them there are."""
    survey = voxelise_survey(example.scene)
    nodes = survey.nodes
    description = describe(nodes, unit_of(nodes.centres), survey.has_returns)
    labels = np.empty(len(nodes.counts), np.int16)
    shuffled = np.random.default_rng(0).permutation(len(survey.node_of))
    labels[survey.node_of[shuffled]] = example.truth.labels[shuffled]
    weights = nodes.counts**0.75
    targets = allowed_classes(example.truth.classes)[labels] * (weights / weights.mean())[:, None]
    compact = description._replace(
        features=description.features.astype(np.float16), coplanarity=description.coplanarity.astype(np.float16)
    )
    return LabelledNodes(compact, targets.astype(np.float16))


def train_network(surveys: Sequence[LabelledNodes], training: Training, seed: int) -> Weights:
    """Each survey is drawn from by the square root of its size."""
    sample = np.vstack([survey.description.features[::STATISTICS_STRIDE] for survey in surveys]).astype(np.float32)
    mean = sample.mean(axis=0)
    deviation = np.maximum(sample.std(axis=0), MIN_DEVIATION)
    shares = np.sqrt([len(survey.targets) for survey in surveys])
    class_sizes = np.sum([survey.targets.sum(axis=0, dtype=float) for survey in surveys], axis=0)

    def draw_batch(random: np.random.Generator) -> Batch:
        chosen = random.choice(len(surveys), training.batch, p=shares / shares.sum())
        crops = [_crop(surveys[index], random) for index in chosen]
        description, targets = _joined(crops)
        features = (torch.from_numpy(description.features).float().numpy() - mean) / deviation
        shifts = FEATURE_SHIFT * random.standard_normal((len(crops), len(mean)), np.float32)
        features += np.repeat(shifts, [len(crop.targets) for crop in crops], axis=0)
        return (features, _GraphInput(graph_of(description))), targets

    def make_network() -> nn.Module:
        network = _Network()
        (features, graph), _ = draw_batch(np.random.default_rng(seed))
        network(torch.from_numpy(features), graph)  # which creates its layers
        return network

    (state,) = training.run("airborne", make_network, draw_batch, class_sizes, seed)
    weights = {name.removeprefix("layers."): values for name, values in state.items()}
    weights["embed.hidden_bias"] -= mean / deviation @ weights["embed.hidden"]
    weights["embed.hidden"] /= deviation[:, None]
    return weights


def _crop(survey: LabelledNodes, random: np.random.Generator) -> LabelledNodes:
    """Turned, so that the coarse voxels fall differently each time. Its centres are in units."""
    centres = survey.description.centres
    offsets = centres - centres[_choose_middle(survey.targets, random)]
    distances = np.maximum(np.abs(offsets[:, 0]), np.abs(offsets[:, 1]))
    last = min(CROP_NODES, len(centres) - 1)
    rows = np.flatnonzero(distances <= np.partition(distances, last)[last])
    description = survey.description.select(rows)
    turned = (offsets[rows, 0] + 1j * offsets[rows, 1]) * np.exp(1j * random.uniform(0, 2 * np.pi))
    in_units = np.column_stack([turned.real, turned.imag, offsets[rows, 2]]) / description.unit
    moved = in_units + random.uniform(0, 100, 3)
    return LabelledNodes(description._replace(centres=moved, unit=1.0), survey.targets[rows])


def _choose_middle(targets: np.ndarray, random: np.random.Generator) -> int:
    """A node, more likely of a rare class: fields and forests teach little."""
    candidates = random.integers(len(targets), size=MIDDLE_CANDIDATES)
    labels = targets[candidates].argmax(axis=1)
    chances = np.bincount(labels)[labels] ** -0.7
    return int(random.choice(candidates, p=chances / chances.sum()))


def _joined(crops: Sequence[LabelledNodes]) -> LabelledNodes:
    parts = []
    node_count = plane_count = surface_count = 0
    for index, (description, _) in enumerate(crops):
        part = description._replace(
            centres=description.centres + np.array([index * CROP_GAP, 0, 0]),
            neighbours=description.neighbours + node_count,
            plane_of=description.plane_of + plane_count,
            surface_of=description.surface_of + surface_count,
            coplanarity=description.coplanarity.astype(np.float32),
        )
        node_count += len(part.centres)
        plane_count = part.plane_of.max() + 1
        surface_count = part.surface_of.max() + 1
        parts.append(part[:-1])
    arrays = [np.concatenate(column) for column in zip(*parts, strict=True)]
    targets = np.concatenate([crop.targets for crop in crops]).astype(np.float32)
    return LabelledNodes(Description._make([*arrays, 1.0]), targets)


class _GraphInput:
    """A graph among a network's arguments. Its matrices go to the device when they are used."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def to(self, device: torch.device) -> _GraphInput:
        return self


class _TakeMeans(torch.autograd.Function):
    """The gradient is the product with the transpose, which is many times faster than torch's own."""

    @staticmethod
    def forward(context: Any, values: torch.Tensor, means: Means) -> torch.Tensor:
        context.means = means
        context.column_count = len(values)
        return _multiply(means, values)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        starts, columns, weights = context.means
        matrix = sparse.csr_array((weights, columns, starts), (len(gradient), context.column_count)).tocsc()
        return _multiply(Means(matrix.indptr, matrix.indices, matrix.data), gradient.contiguous()), None


def _multiply(means: Means, values: torch.Tensor) -> torch.Tensor:
    starts, columns, weights = (torch.from_numpy(array).to(values.device) for array in means)
    return nn.functional.embedding_bag(
        columns, values.detach(), starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class _Perceptron(nn.Module):
    def __init__(self, inputs: int, width: int, gain: float) -> None:
        super().__init__()
        hidden = max(HIDDEN_PER_OUTPUT * width, MIN_HIDDEN)
        self.hidden = nn.Parameter(torch.randn(inputs, hidden) * (2 / inputs) ** 0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(hidden))
        self.output = nn.Parameter(torch.randn(hidden, width) * gain / hidden**0.5)
        self.output_bias = nn.Parameter(torch.zeros(width))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden = torch.addmm(self.hidden_bias, inputs, self.hidden).relu_()
        return torch.addmm(self.output_bias, hidden, self.output).float()


class _Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()

    def forward(self, features: torch.Tensor, graph: _GraphInput) -> torch.Tensor:
        return logits_of(self._layer, features, graph.graph, len(NETWORK_CLASSES))

    def _layer(self, name: str, sources: Sequence[Source], width: int, residual: Any = None) -> torch.Tensor:
        parts = [values if means is None else _TakeMeans.apply(values, means) for means, values in sources]
        inputs = torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
        if name not in self.layers:
            self.layers[name] = _Perceptron(inputs.shape[1], width, gain=1.0 if residual is None else 0.3)
        output = self.layers[name](inputs)
        return output if residual is None else output.add_(residual)
