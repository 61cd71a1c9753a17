"""From one footprint to one building. It ends with valid solids or with a note that says why not."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

from urbanbench.benchmark.geometry.building_model import FLAT_LOD, ROOF_LOD, Building
from urbanbench.benchmark.geometry.plan_index import PlanIndex, edges_of, is_inside, squared_distances_to
from urbanbench.benchmark.geometry.solids import MAX_ERROR_M, STEP_M, Solid
from urbanbench.methods.buildings.extrusion import STRAIGHT_STEPS, extrude
from urbanbench.methods.buildings.groups import link_cell
from urbanbench.methods.buildings.planes import lower_quantile
from urbanbench.methods.buildings.roofs import Roof, RoofSettings, Site, fit_roof
from urbanbench.methods.geometry.voxels import voxelise

MIN_POINTS = 3
MIN_PART_M2 = 0.5
MAX_CORNERS = 3000
MAX_SIMPLIFYING_STEPS = 1000
PARTING_STEPS = 5  # by which rings that touch are moved apart
GROUND_REACHES_M = (3.0, 15.0, 50.0)
FLOOR_QUANTILE = 0.05
ASSUMED_WALL_M = 3.0  # under the lowest point, where no ground is known
MIN_NOTED_SHARE = 0.05  # of a footprint that is left out
MIN_COVERED_SHARE = 0.5
COARSENESS_OF_TRIES = (1.0, 1.2, 1.6)  # other voxels give other lines, and so miss a rare degenerate corner


@dataclass
class SolidFitter:
    """All is in metres. With no settings, roofs are flat."""

    roofs: PlanIndex  # the building points
    ground: PlanIndex
    spacing: float
    settings: RoofSettings | None

    def building(self, name: str, shape: shapely.Geometry | None) -> Building:
        notes: list[str] = []
        if shape is None or not np.isfinite(shapely.bounds(shape)).all():
            return Building(name, notes=["it has no position"])
        origin = np.append(np.round(shapely.bounds(shape).reshape(2, 2).mean(axis=0)), 0)
        parts = _sound_polygons(shapely.transform(shape, lambda xy: (xy - origin[:2]) / STEP_M), notes)
        if not parts:
            return Building(name, notes=[f"it is no polygon of {MIN_PART_M2} m2 or more"])

        solids: list[Solid] = []
        all_points = []
        lod = ROOF_LOD
        for part in parts:
            site = self._site(part, origin, notes)
            if site is None:
                continue
            fitted = self._pitched(site, notes) if self.settings else []
            if not fitted:
                lod = FLAT_LOD
                fitted = _flat_topped(site, notes)
            solids += fitted
            all_points.append(site.points)
        if not solids:
            return Building(name, notes=list(dict.fromkeys(notes)))
        points = np.concatenate(all_points)
        distances = np.min([solid.distances(points, MAX_ERROR_M) for solid in solids], axis=0)
        rmse = float(np.sqrt(np.mean(distances**2)))
        placed = [solid.transformed(1, origin) for solid in solids]
        return Building(name, placed, lod, len(points), rmse, list(dict.fromkeys(notes)))

    def _site(self, part: shapely.Polygon, origin: np.ndarray, notes: list[str]) -> Site | None:
        polygon = shapely.transform(part, lambda xy: xy * STEP_M + origin[:2])
        points = self.roofs.points_in(polygon)
        if len(points) < MIN_POINTS:
            notes.append(f"a polygon holds {len(points)} building points")
            return None
        cell = link_cell(self.spacing)
        covered_share = len(voxelise(points * [1.0, 1.0, 0.0], cell).voxels) * cell**2 / polygon.area
        if covered_share < MIN_COVERED_SHARE:
            notes.append(f"only {covered_share:.0%} of it has building points")

        walls = edges_of(part) * STEP_M
        for reach in GROUND_REACHES_M:
            ground = self.ground.points_near(np.add(polygon.bounds, [-reach, -reach, reach, reach])) - origin
            is_under = is_inside(ground, walls)
            heights = ground[is_under | (squared_distances_to(ground, walls, 2 * reach) < reach**2), 2]
            if len(heights) >= MIN_POINTS:
                floor = lower_quantile(heights, FLOOR_QUANTILE)
                break
        else:
            floor = float(points[:, 2].min() - ASSUMED_WALL_M)
            notes.append(f"no ground is near, so its floor is put {ASSUMED_WALL_M:g} m under its lowest point")
        return Site(part, walls, points - origin, ground[is_under], floor)

    def _pitched(self, site: Site, notes: list[str]) -> list[Solid]:
        """None at all if no valid roof is found."""
        assert self.settings
        for coarseness in COARSENESS_OF_TRIES:
            if coarseness == COARSENESS_OF_TRIES[-1]:  # bare ground can cut a footprint into a knot
                site = site._replace(ground=site.ground[:0])
            roof = fit_roof(site, self.settings, coarseness)
            if roof is None:
                notes.append("its points show no roof plane")
                return []
            try:
                solids = list(_solids_under(roof, site))
            except shapely.errors.GEOSException:  # faces that do not quite tile
                continue
            if solids and all(solid.is_valid() for solid in solids):
                bare_share = 1 - shapely.area(roof.faces).sum() / site.footprint.area
                if bare_share > MIN_NOTED_SHARE:
                    notes.append(f"{bare_share:.0%} of it shows the ground, and is left out")
                return solids
        notes.append("its roof planes make no valid solid")
        return []


def _sound_polygons(shape: shapely.Geometry, notes: list[str]) -> list[shapely.Polygon]:
    """Valid on whole steps, and with no rings that touch: a solid could not be closed there."""
    if not shape.is_valid:
        notes.append("its footprint was invalid, and is repaired")
        shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    polygons = []
    for part in shapely.get_parts(shapely.get_parts(shape)):
        if not part.area:
            continue
        tolerance = STRAIGHT_STEPS
        while shapely.get_num_coordinates(part) > MAX_CORNERS and tolerance < MAX_SIMPLIFYING_STEPS:
            part = shapely.simplify(part, tolerance)
            if tolerance > STRAIGHT_STEPS:
                notes.append(f"it had over {MAX_CORNERS:,} corners, and is simplified")
            tolerance *= 4
        part = shapely.set_precision(part, 1)
        if not part.boundary.is_simple:
            part = part.buffer(-PARTING_STEPS, join_style="mitre")
        polygons.extend(shapely.get_parts(shapely.simplify(part, STRAIGHT_STEPS)))
    large = [polygon for polygon in polygons if polygon.area * STEP_M**2 >= MIN_PART_M2]
    if len(large) < len(polygons):
        notes.append(f"parts under {MIN_PART_M2} m2 are left out")
    return [shapely.set_precision(polygon, 0) for polygon in large]


def _solids_under(roof: Roof, site: Site) -> Iterator[Solid]:
    """Bare ground may have cut the footprint into several."""
    parts = shapely.get_parts(shapely.coverage_union_all(roof.faces))
    if len(parts) == 1:
        yield extrude(shapely.simplify(parts[0], STRAIGHT_STEPS), *roof, site.floor)
        return
    inner_points = shapely.point_on_surface(roof.faces)
    for part in parts[shapely.area(parts) * STEP_M**2 >= MIN_PART_M2]:
        is_in_part = shapely.contains(part, inner_points)
        yield extrude(
            shapely.simplify(part, STRAIGHT_STEPS), roof.faces[is_in_part], roof.planes[is_in_part], site.floor
        )


def _flat_topped(site: Site, notes: list[str]) -> list[Solid]:
    solid = extrude(site.footprint, np.array([site.footprint]), np.array([[0, 0, site.flat_height()]]), site.floor)
    if solid.is_valid():
        return [solid]
    notes.append("a polygon makes no valid solid")
    return []
