"""The method of the ready model `airborne`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from urbanbench.benchmark.method import Method
from urbanbench.benchmark.system.progress import with_progress
from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.benchmark.timing import stage
from urbanbench.benchmark.types import RETURN_FIELDS, Example, Prediction, Scene
from urbanbench.methods.airborne.classes import (
    CLASSES,
    GROUND,
    NETWORK_CLASSES,
    NOISE,
    VEGETATION,
    VEGETATION_HEIGHTS_M,
    WATER,
    WRITTEN_AS,
)
from urbanbench.methods.airborne.features import describe, unit_of
from urbanbench.methods.airborne.graph import graph_of
from urbanbench.methods.airborne.network import evaluate
from urbanbench.methods.airborne.nodes import (
    NOT_LAST,
    ON_GROUND,
    UNDER_GROUND,
    Nodes,
    Voxelised,
    voxelise_survey,
)
from urbanbench.methods.ground.patches import TERRAIN_MARGIN_M, rows_around

MAX_NODES = 600_000  # that go through the network at once; each takes about 1 kB there
FILTER_ODDS = 4.0  # for the ground filter's verdict; chosen by leaving out one survey at a time
MARGIN_UNITS = 20  # what lies further off changes few labels


@dataclass(eq=False)
class AirborneClassifier(Method):
    """Its training classes are named as in `NETWORK_CLASSES`; one called "A or B" may be either."""

    training: Any = field(repr=False)  # a `Training`

    outputs = ("points", "ground")
    own_classes = CLASSES
    unsaved = ("training",)

    def needs(self) -> set[str]:
        return {"points"}

    def optional_fields(self) -> set[str]:
        return set(RETURN_FIELDS)

    def terrain_margin(self) -> float:
        return TERRAIN_MARGIN_M

    def needs_training(self) -> bool:
        return True

    def fit(self, examples: Sequence[Example], seed: int) -> None:
        from urbanbench.methods.airborne.training import labelled_nodes, train_network

        surveys = [labelled_nodes(example) for example in with_progress(examples, "describing", "survey")]
        self.weights = train_network(surveys, self.training, seed)

    def predict(self, scene: Scene) -> Prediction:
        return self.predict_within(scene, None)

    def predict_within(self, scene: Scene, wanted: np.ndarray | None) -> Prediction:
        with stage("terrain"):
            survey = voxelise_survey(scene)
        of_nodes = self.node_probabilities(survey, wanted)
        probabilities = np.zeros((len(scene), len(CLASSES)), np.float32)
        written_as = np.array([CLASSES.names.index(name) for name in WRITTEN_AS])
        arguments = (of_nodes, survey.node_of, survey.heights, written_as, probabilities)
        in_blocks(_point_probabilities, len(scene), *arguments, block=1 << 16)
        return Prediction(probabilities)

    def node_probabilities(self, survey: Voxelised, wanted: np.ndarray | None = None) -> np.ndarray:
        """Of the network's own classes."""
        is_low_noise = survey.nodes.means[:, UNDER_GROUND] > 0
        is_wanted = np.zeros(len(is_low_noise), bool)
        is_wanted[survey.node_of if wanted is None else survey.node_of[wanted]] = True
        probabilities = np.zeros((len(is_wanted), len(NETWORK_CLASSES)), np.float32)
        probabilities[is_low_noise, NOISE] = 1
        kept = np.flatnonzero(~is_low_noise)
        nodes = _without_low_noise(survey.nodes, kept)
        for owned, rows, unit in _pieces(nodes, np.flatnonzero(is_wanted[kept])):
            with stage("features"):
                description = describe(nodes.select(rows), unit, survey.has_returns)
                graph = graph_of(description)
            with stage("network"):
                of_piece = evaluate(self.weights, description.features, graph, len(NETWORK_CLASSES))
            probabilities[kept[owned]] = _with_filters_vote(of_piece[: len(owned)], nodes.means[owned, ON_GROUND] > 0)
        return probabilities


def _without_low_noise(nodes: Nodes, kept: np.ndarray) -> Nodes:
    """Some scanners have false echoes under the ground, which would make that look like a roof of glass."""
    nodes = nodes.select(kept)
    nodes.means[:, NOT_LAST] *= 1 - nodes.means[:, ON_GROUND]
    return nodes


def _with_filters_vote(probabilities: np.ndarray, is_on_ground: np.ndarray) -> np.ndarray:
    odds = np.where(is_on_ground, FILTER_ODDS, 1 / FILTER_ODDS)
    probabilities[:, GROUND] *= odds
    probabilities[:, WATER] *= odds
    return probabilities / np.einsum("ij->i", probabilities)[:, None]


def _pieces(nodes: Nodes, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Each piece's own rows, those followed by its margin's, and its unit."""
    if not len(rows):
        return
    centres = nodes.centres[rows]
    if len(rows) <= MAX_NODES:
        unit = unit_of(centres)
        margin = rows_around(nodes.centres, rows, MARGIN_UNITS * unit)
        yield rows, np.concatenate([rows, margin]), unit
        return
    longer_axis = np.ptp(centres[:, :2], axis=0).argmax()
    order = np.argpartition(centres[:, longer_axis], len(rows) // 2)
    for half in np.array_split(order, 2):
        yield from _pieces(nodes, rows[np.sort(half)])


@kernel
def _point_probabilities(
    start: int,
    stop: int,
    of_nodes: np.ndarray,
    node_of: np.ndarray,
    heights: np.ndarray,
    written_as: np.ndarray,
    out: np.ndarray,
) -> None:
    medium_m, high_m = VEGETATION_HEIGHTS_M
    for i in range(start, stop):
        for label in range(len(written_as)):
            written = written_as[label]
            if label == VEGETATION:
                written += int(heights[i] >= medium_m) + int(heights[i] >= high_m)
            out[i, written] += of_nodes[node_of[i], label]
