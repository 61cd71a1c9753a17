"""A pyramid of voxel graphs, and the network that runs on it."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from urbanbench.benchmark.system.threads import kernel
from urbanbench.methods.geometry.voxels import Grid, means, voxelise
from urbanbench.methods.neural.unet import PointHead

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from torch_geometric import EdgeIndex
    from torch_geometric.nn import MessagePassing
    from torch_geometric.utils import scatter

warnings.filterwarnings("ignore", "Sparse (CS. tensor support is in beta|invariant checks)")

# An edge's kind depends on its slope alone, so the network has no favoured compass direction.
KINDS = 5  # steeply down, down, level, up, steeply up: the kind of the reverse edge is the mirror of this
STEEP_SINE, LEVEL_SINE = 0.88, 0.4


class Level(NamedTuple):
    """Node i has a port KINDS * i + k for its edges of kind k. Edges join ports, and so are undirected."""

    edges: np.ndarray  # (2, edges), sorted by the second row
    shares: np.ndarray  # (ports, 1): one over the number of its edges
    parents: np.ndarray  # each node's node in the next level


def pyramid(voxels: np.ndarray, centres: np.ndarray, depth: int) -> list[Level]:
    levels = []
    for _ in range(depth):
        edges, degrees = _edges(Grid(np.empty(0), voxels).neighbours(), centres)
        parents, voxels = voxelise(voxels + 0.5, 2)
        levels.append(Level(edges, 1 / np.maximum(degrees, 1, dtype=np.float32)[:, None], parents.astype(np.int64)))
        centres = means(parents, centres, len(voxels))
    return levels


@kernel
def _edges(around: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges = np.empty((2, np.count_nonzero(around >= 0) - len(around)), np.int64)
    degrees, kinds, count = np.zeros(KINDS * len(around), np.int32), np.empty(around.shape[1], np.int64), 0
    for i in range(len(around)):
        found = 0
        while found < around.shape[1] and around[i, found] >= 0:
            j = around[i, found]
            x, y, z = centres[j, 0] - centres[i, 0], centres[j, 1] - centres[i, 1], centres[j, 2] - centres[i, 2]
            length = x * x + y * y + z * z
            slope = int(z * z > LEVEL_SINE**2 * length) + int(z * z > STEEP_SINE**2 * length)
            kinds[found] = -1 if j == i else KINDS // 2 + (slope if z > 0 else -slope)
            found += 1
        for kind in range(KINDS):
            for slot in range(found):
                if kinds[slot] == kind:
                    edges[1, count], edges[0, count] = KINDS * i + kind, KINDS * around[i, slot] + KINDS - 1 - kind
                    degrees[KINDS * i + kind] += 1
                    count += 1
    return edges, degrees


def layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))


class SlopeConv(MessagePassing):
    """Each node hears the mean message of its neighbours in each direction, and updates itself."""

    SUPPORTS_FUSED_EDGE_INDEX = True  # one sparse product, and no copy of a message for each edge

    def __init__(self, width: int) -> None:
        super().__init__(aggr="sum")
        self.speak = nn.Linear(width, KINDS * (width // 3), bias=False)
        self.listen = layer(KINDS * (width // 3), width)

    def forward(self, nodes: torch.Tensor, edges: EdgeIndex, shares: torch.Tensor) -> torch.Tensor:
        spoken = self.speak(nodes).view(len(shares), -1)
        with torch.autocast(nodes.device.type, enabled=False):  # sparse products have no reduced precision
            heard = self.propagate(edges, ports=spoken.float()).to(spoken.dtype)
        return nodes + self.listen(torch.addcmul(spoken, heard, shares.to(spoken.dtype)).view(len(nodes), -1))

    def message_and_aggregate(self, edge_index: EdgeIndex, ports: torch.Tensor) -> torch.Tensor:
        return edge_index.matmul(ports, transpose=True)


class GraphUNet(nn.Module):
    def __init__(self, channels: int, widths: Sequence[int], class_count: int) -> None:
        super().__init__()
        self.embed = layer(channels, widths[0])
        self.down, self.up = (nn.ModuleList(SlopeConv(width) for width in widths) for _ in range(2))
        self.widen = nn.ModuleList(layer(fine, coarse) for fine, coarse in pairwise(widths))
        self.narrow = nn.ModuleList(nn.Linear(coarse, fine) for fine, coarse in pairwise(widths))
        self.head = PointHead(widths[0], channels, class_count, 96, 2)

    def forward(self, nodes: torch.Tensor, levels: list, node_of: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        return self.head(self.embeddings(nodes, levels).index_select(0, node_of), own)

    def embeddings(self, nodes: torch.Tensor, levels: list) -> torch.Tensor:
        graphs = [
            (EdgeIndex(edges, sparse_size=(len(shares),) * 2, sort_order="col", is_undirected=True), shares)
            for edges, shares, _ in levels
        ]
        skips = [self.down[0](self.embed(nodes), *graphs[0])]
        for depth, widen in enumerate(self.widen):
            pooled = scatter(skips[-1], levels[depth][2], dim_size=len(levels[depth + 1][2]), reduce="mean")
            skips.append(self.down[depth + 1](widen(pooled), *graphs[depth + 1]))
        nodes = self.up[-1](skips[-1], *graphs[-1])
        for depth in reversed(range(len(self.narrow))):
            spread = self.narrow[depth](nodes).index_select(0, levels[depth][2])
            nodes = self.up[depth](skips[depth] + spread, *graphs[depth])
        return nodes
