"""From labelled cells to polygons whose corners are whole millimetres, and which still share their edges."""

import numpy as np
import shapely

from urbanbench.benchmark.geometry.solids import STEP_M
from urbanbench.methods.buildings.partition import ON_LINE_M, Partition, SharedSides
from urbanbench.methods.geometry.union_find import find, union

OUTSIDE = -1
MIN_EDGE_STEPS = 5
MIN_WIDTH_STEPS = 2  # a narrower spike is closed
TIE_BREAK = 0.0137  # so that two copies of a corner on a half step do not round apart


def turned(xy: np.ndarray, angle: float) -> np.ndarray:
    """Anticlockwise about the origin."""
    cos = np.cos(angle)
    sin = np.sin(angle)
    return xy @ np.array([[cos, sin], [-sin, cos]])


def faces_of(
    partition: Partition, sides: SharedSides, labels: np.ndarray, angle: float
) -> tuple[np.ndarray, np.ndarray]:
    """The polygons that are not OUTSIDE, turned by `angle` and in steps of `STEP_M`; and their labels."""
    edges = np.rint(turned(_borders(sides, labels), angle) / STEP_M + TIE_BREAK)
    polygons = shapely.get_parts(shapely.polygonize([_noded(_without_short_edges(edges))]))
    inner_points = shapely.get_coordinates(shapely.point_on_surface(polygons))
    polygon_labels = labels[partition.cells_at(turned(inner_points * STEP_M, -angle))]
    is_kept = polygon_labels != OUTSIDE
    return polygons[is_kept], polygon_labels[is_kept]


def _noded(edges: np.ndarray) -> shapely.Geometry:
    """An edge that passes close by a corner is led through it. Snap rounding is slow, and so is done only at need."""
    lines = shapely.linestrings(edges)
    corners = np.unique(edges.view(complex)).view(float).reshape(-1, 2)
    near, passing = shapely.STRtree(lines).query(shapely.points(corners), "dwithin", MIN_WIDTH_STEPS)
    is_passed = (edges[passing] != corners[near, None]).any(axis=2).all(axis=1)
    passing = passing[is_passed]
    if len(passing):
        lines[passing] = shapely.snap(lines[passing], shapely.multipoints(corners[near[is_passed]]), MIN_WIDTH_STEPS)
    joined = shapely.multilinestrings(lines)
    return joined if shapely.is_simple(joined) else shapely.unary_union(joined, grid_size=1)


def _without_short_edges(edges: np.ndarray) -> np.ndarray:
    """Their ends become one. Rounded heights would fold a steep face at such an edge."""
    is_short = np.abs(edges[:, 1] - edges[:, 0]).max(axis=1) < MIN_EDGE_STEPS
    if not is_short.any():
        return edges
    corners, ends = np.unique(edges.view(complex)[..., 0], return_inverse=True)
    parents = np.arange(len(corners), dtype=np.int32)
    for first, second in ends[is_short].tolist():
        union(parents, first, second)
    roots = np.array([find(parents, corner) for corner in range(len(corners))])[ends]
    return corners[roots[roots[:, 0] != roots[:, 1]]].view(float).reshape(-1, 2, 2)


def _borders(sides: SharedSides, labels: np.ndarray) -> np.ndarray:
    """The sides between different labels. Those that follow each other between the same two are joined."""
    pairs = labels[sides.cells]
    is_border = pairs[:, 0] != pairs[:, 1]
    pairs = pairs[is_border]
    _, ends, lines = sides.select(is_border)
    gaps = np.abs(ends[1:, 0] - ends[:-1, 1]).max(axis=1)
    continues = (lines[1:] == lines[:-1]) & (pairs[1:] == pairs[:-1]).all(axis=1) & (gaps < 10 * ON_LINE_M)
    is_first = np.append(True, ~continues)[: len(ends)]
    is_last = np.append(~continues, True)[: len(ends)]
    return np.stack([ends[is_first, 0], ends[is_last, 1]], axis=1)
