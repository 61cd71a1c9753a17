"""The methods `lod1` and `lod2`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import shapely

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.geometry.building_model import Building, Footprints
from urbanbench.benchmark.geometry.plan_index import PlanIndex
from urbanbench.benchmark.method import BuildingMethod
from urbanbench.benchmark.system.threads import parallel_map
from urbanbench.benchmark.timing import stage
from urbanbench.benchmark.types import BUILDING_CODE, CLASS_FIELD, GROUND_CODE, Z_UP, BuildingsPrediction, Scene
from urbanbench.methods.buildings.fitting import SolidFitter
from urbanbench.methods.buildings.groups import connected_groups, link_cell
from urbanbench.methods.buildings.outlines import trace_outlines
from urbanbench.methods.buildings.roofs import RoofSettings
from urbanbench.methods.ground.cells import point_spacing

MIN_TRACED_HEIGHT_M = 2.0  # what is lower is a heap or a platform, unless a footprint says otherwise


@dataclass(eq=False)
class BuildingReconstruction(BuildingMethod):
    roofs: RoofSettings | None = None  # None makes them flat

    def predict(self, scene: Scene) -> BuildingsPrediction:
        if tuple(scene.up) != Z_UP:
            raise UserError("building models need z to be up")
        scale = scene.metres_per_unit
        with stage("index"):
            codes = scene.fields[CLASS_FIELD]

            def index_of(code: int) -> PlanIndex:
                return PlanIndex(scene.points.compress(codes == code, axis=0) * scale)

            roofs, ground = parallel_map(index_of, (BUILDING_CODE, GROUND_CODE))
            spacing = point_spacing(roofs.points, 1.0) if len(roofs.points) else 1.0
            fitter = SolidFitter(roofs, ground, spacing, self.roofs)
        if scene.footprints:
            footprints = replace(
                scene.footprints, shapes=shapely.transform(scene.footprints.shapes, lambda xy: xy * scale)
            )
        else:
            with stage("outlines"):
                footprints = _traced_footprints(fitter)
        with stage("solids"):
            ids = footprints.ids.tolist()
            shapes = footprints.shapes
            buildings = _largest_first(lambda row: fitter.building(ids[row], shapes[row]), shapely.area(shapes))
        if not scene.footprints:
            buildings = [_unless_too_low(building) for building in buildings]
        return BuildingsPrediction([_in_units(building, scale) for building in buildings])


def _largest_first[Result](work: Callable[[int], Result], sizes: np.ndarray) -> list[Result]:
    """A parallel map over their indices, in which no thread begins a whole city block when the others are done."""
    order = np.argsort(-sizes, kind="stable")
    results = parallel_map(work, order.tolist())
    return [results[rank] for rank in np.argsort(order)]


def _traced_footprints(fitter: SolidFitter) -> Footprints:
    """Each is named after a point in it, so that its id does not depend on how a survey is tiled."""
    points = fitter.roofs.points
    shapes = []
    if len(points):
        groups = connected_groups(points, link_cell(fitter.spacing))

        def trace(group: int) -> list[shapely.Polygon]:
            own = points[groups.rows_of(group)]
            return trace_outlines(own, fitter.ground, point_spacing(own, 1.0))

        shapes = [shape for traced in _largest_first(trace, np.diff(groups.starts)) for shape in traced]
    inner_points = shapely.get_coordinates(shapely.point_on_surface(shapes))
    return Footprints(np.array([f"building_{x:.1f}_{y:.1f}" for x, y in inner_points], str), np.array(shapes, object))


def _unless_too_low(building: Building) -> Building:
    if building.solids and max(np.ptp(solid.vertices[:, 2]) for solid in building.solids) < MIN_TRACED_HEIGHT_M:
        return Building(building.id, notes=[f"it is under {MIN_TRACED_HEIGHT_M:g} m high"])
    return building


def _in_units(building: Building, metres_per_unit: float) -> Building:
    return replace(building, solids=[solid.transformed(1 / metres_per_unit, 0) for solid in building.solids])
