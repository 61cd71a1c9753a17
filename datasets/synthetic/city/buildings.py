"""A city with a true model, as a dataset for the task `buildings`."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from urbanbench.benchmark.geometry.building_model import Footprints
from urbanbench.benchmark.geometry.solids import MIN_ROOF_NORMAL_Z, STEP_M
from urbanbench.benchmark.geometry.wireframes import wireframe_of
from urbanbench.benchmark.types import BUILDING_CODE, CLASS_FIELD, GROUND_CODE, Example, Scene, Split
from urbanbench.datasets.buildings import BuildingInputs
from urbanbench.datasets.synthetic.city.dataset import CityModel, GeneratedCity
from urbanbench.datasets.synthetic.city.painting import BUILDING, GROUND, ROAD, ROOF

OTHER_CODE = 1


@dataclass
class ModelledBuildings(BuildingInputs):
    """Its footprints are its roofs from above. Buildings that the scan covers only in part are left out."""

    city: GeneratedCity | CityModel

    def load(self) -> Split:
        split = self.city.load()
        return Split(
            self.described(f"{split.name}: buildings"), (self._of(split.train[0]),), (self._of(split.test[0]),)
        )

    def _of(self, surveyed: Example) -> Example:
        scene, truth = surveyed
        assert truth.surface
        mesh = truth.surface.mesh
        triangles = mesh.vertices[mesh.faces[(mesh.labels == ROOF) & (mesh.normals[:, 2] > MIN_ROOF_NORMAL_Z)]]
        plans = shapely.make_valid(shapely.polygons(triangles[..., :2]), method="structure", keep_collapsed=False)
        outlines = shapely.simplify(shapely.get_parts(shapely.union_all(plans, grid_size=STEP_M)), 2 * STEP_M)
        extent = shapely.box(*truth.surface.bounds.ravel())
        outlines = shapely.set_precision(outlines[shapely.contains(extent, outlines)], 0)
        built_up = shapely.union_all(shapely.buffer(outlines, 1.0))

        codes = np.where(np.isin(truth.labels, [GROUND, ROAD]), GROUND_CODE, OTHER_CODE).astype(np.uint8)
        is_building = np.isin(truth.labels, [BUILDING, ROOF]) & shapely.contains_xy(built_up, *scene.points[:, :2].T)
        codes[is_building] = BUILDING_CODE
        footprints = Footprints(np.array([str(number) for number in range(len(outlines))], object), outlines)
        wireframe = wireframe_of(triangles[shapely.contains_xy(built_up, *triangles.mean(axis=1)[:, :2].T)])
        given = replace(Scene(scene.points, fields={CLASS_FIELD: codes}), footprints=footprints)
        return self.example(given, extent, wireframe)
