"""Compares building models with a survey's building points and, where there is one, with the true model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from urbanbench.benchmark.geometry.building_model import Building, TrueBuildings, Wireframe
from urbanbench.benchmark.geometry.neighbours import nearest_neighbours
from urbanbench.benchmark.geometry.plan_index import PlanIndex
from urbanbench.benchmark.geometry.polygons import triangle_soup
from urbanbench.benchmark.geometry.solids import MAX_ERROR_M, Solid
from urbanbench.benchmark.geometry.wireframes import joined_wireframes, wireframe_of

NEAR_M = 0.2
SUPPORT_M = 0.5
SUPPORT_SAMPLES = 50_000
MATCH_M = 0.5  # between a corner and a true one
MIN_OUTLINE_IOU = 0.75
TOUCH_M = 0.05  # outlines that are nearer are one block


@dataclass
class BuildingComparison:
    """All is in metres."""

    buildings: Sequence[Building]
    truth: TrueBuildings

    def __post_init__(self) -> None:
        self.solids = [solid for building in self.buildings for solid in building.solids]
        index = PlanIndex(self.truth.points)
        self.rows_by_footprint = [index.rows_in(shape) for shape in self.truth.scored.shapes]
        self.distances = np.full(len(self.truth.points), MAX_ERROR_M)
        self.scored_rows = np.concatenate(self.rows_by_footprint)
        if self.solids:
            model = Solid.joined(self.solids)
            self.distances[self.scored_rows] = model.distances(self.truth.points[self.scored_rows], MAX_ERROR_M)

    @cached_property
    def roofs(self) -> list[list[np.ndarray]]:
        """The triangles of each roof face of each solid."""
        return [[face for face in solid.triangles(solid.is_roof) if len(face)] for solid in self.solids]

    def rmses(self, is_counted: np.ndarray | None = None) -> np.ndarray:
        """Of each footprint's points, or of those in the mask."""
        groups = self.rows_by_footprint
        if is_counted is not None:
            groups = [rows[is_counted[rows]] for rows in groups if is_counted[rows].any()]
        return np.array([np.sqrt(np.mean(self.distances[rows] ** 2)) for rows in groups])

    def scores(self) -> dict[str, float]:
        median, p75, p95 = np.percentile(self.rmses(), [50, 75, 95]).tolist()
        scores = {"rmse_median": median, "rmse_p75": p75, "rmse_p95": p95}
        scores["within_20cm"] = 100 * float(np.mean(self.distances[self.scored_rows] <= NEAR_M))
        scores |= self._roof_scores()
        scores["valid"] = 100 * sum(solid.is_valid() for solid in self.solids) / max(len(self.solids), 1)
        scores["footprints"] = len(self.rows_by_footprint)
        scores["solids"] = len(self.solids)
        if (is_held_back := self.truth.is_held_back) is not None:
            scores["rmse_fitted"] = float(np.median(self.rmses(~is_held_back)))
            scores["rmse_held_back"] = float(np.median(self.rmses(is_held_back)))
        if self.truth.wireframe:
            scores |= self._wireframe_scores(self.truth.wireframe)
        if self.truth.outlines:
            outlines = [building.outline() for building in self.buildings]
            scores["outline_f1"] = outline_f1(np.array(outlines, object), self.truth.outlines.shapes)
        return scores

    def _roof_scores(self) -> dict[str, float]:
        faces = [face for roof in self.roofs for face in roof]
        inner_points = shapely.points(np.reshape([face[0].mean(axis=0) for face in faces], (-1, 3)))
        scored, _ = shapely.STRtree(self.truth.scored.shapes).query(inner_points, "intersects")
        faces = [faces[index] for index in np.unique(scored)]
        if not faces:
            return {"roof_faces": 0.0, "roof_support": 0.0}
        mesh = triangle_soup(np.concatenate(faces))
        distances, _ = nearest_neighbours(self.truth.points, mesh.points_at(*mesh.sample(SUPPORT_SAMPLES, seed=0)))
        support = 100 * float(np.mean(distances <= SUPPORT_M))
        return {"roof_faces": len(faces) / len(self.rows_by_footprint), "roof_support": support}

    def _wireframe_scores(self, true: Wireframe) -> dict[str, float]:
        wireframes = [wireframe_of(np.concatenate(roof)) for roof in self.roofs if roof]
        corner_f1, edge_f1 = wireframe_f1(joined_wireframes(wireframes), true) if wireframes else (0.0, 0.0)
        return {"corner_f1": corner_f1, "edge_f1": edge_f1}


def wireframe_f1(found: Wireframe, true: Wireframe) -> tuple[float, float]:
    """Of the corners, and of the edges. An edge matches if both its ends do."""
    pairs = KDTree(found.corners).sparse_distance_matrix(KDTree(true.corners), MATCH_M, output_type="ndarray")
    shape = (len(found.corners), len(true.corners))
    is_near = sparse.csr_array((np.ones(len(pairs)), (pairs["i"], pairs["j"])), shape)

    def ends_match(found_ends: np.ndarray, true_ends: np.ndarray) -> sparse.csr_array:
        return is_near[found_ends][:, true_ends]

    starts, ends = found.edges.T
    true_starts, true_ends = true.edges.T
    forwards = ends_match(starts, true_starts) * ends_match(ends, true_ends)
    backwards = ends_match(starts, true_ends) * ends_match(ends, true_starts)
    return _f1(is_near), _f1(forwards + backwards)


def outline_f1(found: np.ndarray, true: np.ndarray) -> float:
    """Of blocks: no survey shows where one house of a terrace ends."""
    found = _blocks(found)
    true = _blocks(true)
    rows, columns = shapely.STRtree(true).query(found, "intersects")
    shared = shapely.area(shapely.intersection(found[rows], true[columns]))
    is_match = shared >= MIN_OUTLINE_IOU * (shapely.area(found[rows]) + shapely.area(true[columns]) - shared)
    return 200 * int(is_match.sum()) / (len(found) + len(true))


def _blocks(outlines: np.ndarray) -> np.ndarray:
    grown = shapely.buffer(shapely.make_valid(outlines), TOUCH_M / 2, join_style="mitre")
    return shapely.get_parts(shapely.union_all(grown))


def _f1(could_match: sparse.csr_array) -> float:
    """With each row matched to at most one column, and the reverse."""
    matched = np.count_nonzero(maximum_bipartite_matching(sparse.csr_array(could_match)) >= 0)
    return 200 * int(matched) / sum(could_match.shape)
