"""The network's nodes: the voxels of a survey. They make dense surveys alike, and its cost follow the area."""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.benchmark.types import RETURN_FIELDS, Scene
from urbanbench.methods.geometry.cloud import Cloud
from urbanbench.methods.geometry.shape import patches_in
from urbanbench.methods.geometry.voxels import voxelise
from urbanbench.methods.ground.estimate import BELOW, ON, GroundFit, fit_ground

VOXEL_M = 0.8
LAYER_M = 0.6
# Near the ground, where centimetres tell it from grass, there are this many more layers on either side.
EXTRA_LAYERS = 4.0
EXTRA_LAYERS_M = 0.45  # half of them lie within this
LAYER_SHIFT = 0.35  # of a layer: the terrain runs through the lowest points, so most of the ground is just over it
SIDES = 3

MIN_MULTIPLE_SHARE = 0.001  # with fewer pulses of several returns, a file's return numbers say nothing

# The columns of `Nodes.means`.
MEANS = 7
HEIGHT, ON_GROUND, UNDER_GROUND, TOLERANCE, SLOPE, NOT_LAST, NOT_FIRST = range(MEANS)


class Nodes(NamedTuple):
    centres: np.ndarray  # (n, 3), metres
    counts: np.ndarray
    covariances: np.ndarray
    means: np.ndarray  # (n, MEANS), over each one's points

    def select(self, rows: np.ndarray) -> Nodes:
        return Nodes(*(values.take(rows, axis=0) for values in self))


class Voxelised(NamedTuple):
    nodes: Nodes
    node_of: np.ndarray  # for each point
    heights: np.ndarray  # of each point, over the terrain
    has_returns: bool


def voxelise_survey(scene: Scene) -> Voxelised:
    cloud = Cloud(scene)
    ground = fit_ground(cloud)
    positions = np.empty_like(cloud.points)
    in_blocks(_grid_positions, len(cloud), cloud.points, ground, positions, block=1 << 16)
    grid = voxelise(positions, 1.0)
    del positions
    _, counts, centres, covariances = patches_in(grid, cloud.points)
    not_last, not_first = _echo_flags(scene)
    means = _node_means(grid.voxel_of, counts, ground, not_last, not_first)
    nodes = Nodes(centres, counts, covariances, means)
    return Voxelised(nodes, grid.voxel_of, ground.heights, bool(not_last.any()))


def _echo_flags(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Which returns have a later one in their pulse, and which an earlier. None has, where that is not known."""
    unknown = np.zeros(len(scene), bool)
    if not set(RETURN_FIELDS) <= set(scene.fields):
        return unknown, unknown
    numbers, counts = (scene.fields[name] for name in RETURN_FIELDS)
    not_last = (numbers >= 1) & (numbers < counts)
    not_first = (numbers > 1) & (numbers <= counts)
    if min(not_last.mean(), not_first.mean()) < MIN_MULTIPLE_SHARE:
        return unknown, unknown
    return not_last, not_first


@kernel
def _grid_positions(start: int, stop: int, points: np.ndarray, ground: GroundFit, positions: np.ndarray) -> None:
    """In voxels. Layers follow the terrain, and no voxel holds points from two sides of it."""
    for i in range(start, stop):
        height = ground.heights[i]
        layer = height / LAYER_M + EXTRA_LAYERS * height / (abs(height) + EXTRA_LAYERS_M)
        positions[i, 0] = points[i, 0] / VOXEL_M
        positions[i, 1] = points[i, 1] / VOXEL_M
        positions[i, 2] = SIDES * np.floor(layer + LAYER_SHIFT) + ground.sides[i]


@kernel
def _node_means(
    node_of: np.ndarray, counts: np.ndarray, ground: GroundFit, not_last: np.ndarray, not_first: np.ndarray
) -> np.ndarray:
    means = np.zeros((len(counts), MEANS), np.float32)
    for i, node in enumerate(node_of):
        share = np.float32(1 / counts[node])
        means[node, HEIGHT] += share * ground.heights[i]
        means[node, ON_GROUND] = ground.sides[i] == ON
        means[node, UNDER_GROUND] = ground.sides[i] == BELOW
        means[node, TOLERANCE] += share * ground.tolerances[i]
        means[node, SLOPE] += share * ground.slopes[i]
        means[node, NOT_LAST] += share * not_last[i]
        means[node, NOT_FIRST] += share * not_first[i]
    return means
