"""Classified airborne LiDAR with footprints, for the task `buildings`. Its classes are input, not ground truth."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import shapely
from pydantic import Field

from urbanbench.benchmark.config.building import Seed
from urbanbench.benchmark.errors import UserError, reading
from urbanbench.benchmark.geometry.building_model import Footprints, TrueBuildings, Wireframe
from urbanbench.benchmark.geometry.plan_index import PlanIndex
from urbanbench.benchmark.geometry.points import finite_rows
from urbanbench.benchmark.geometry.wireframes import joined_wireframes
from urbanbench.benchmark.types import BUILDING_CODE, CLASS_FIELD, NO_CLASSES, VOID, Example, Scene, Split, Truth
from urbanbench.datasets.classes import asprs_codes
from urbanbench.datasets.folders import root_folder
from urbanbench.formats.buildings.footprints import read_footprints
from urbanbench.formats.buildings.wireframes import read_wireframe
from urbanbench.formats.matching import matching_clouds
from urbanbench.formats.scenes.inputs import InputCloud

MIN_SCORED_POINTS = 50
FILE_MARGIN_M = 0.05  # so that adjoining files leave no gap


@dataclass(kw_only=True)
class BuildingInputs:
    """What a method is given."""

    with_footprints: bool = True
    held_back: Annotated[float, Field(ge=0, lt=1)] = 0.0  # the share of the returns that it does not get
    seed: Seed = 0

    def example(self, scene: Scene, extent: shapely.Geometry, wireframe: Wireframe | None) -> Example:
        """The scene is in metres, and has all footprints. With a wireframe, those are true and complete."""
        assert scene.footprints
        is_building = scene.fields[CLASS_FIELD] == BUILDING_CODE
        points = scene.points[is_building]
        scored = _scored_footprints(scene.footprints, PlanIndex(points), extent)
        truth = TrueBuildings(points, scored, wireframe=wireframe, outlines=scene.footprints if wireframe else None)
        if self.held_back:
            is_held_back = np.random.default_rng(self.seed).random(len(scene)) < self.held_back
            scene = scene.select(np.flatnonzero(~is_held_back))
            truth = replace(truth, is_held_back=is_held_back[is_building])
        if not self.with_footprints:
            scene = replace(scene, footprints=None)
        return Example(scene, Truth(NO_CLASSES, np.full(len(scene), VOID, np.int16), buildings=truth))

    def described(self, title: str) -> str:
        if not self.with_footprints:
            title += ", no footprints"
        return f"{title}, {self.held_back:.0%} held back" if self.held_back else title


def _scored_footprints(footprints: Footprints, index: PlanIndex, extent: shapely.Geometry) -> Footprints:
    """Each polygon that lies wholly in the survey, and has enough building points."""
    polygons, owners = shapely.get_parts(shapely.make_valid(footprints.shapes), return_index=True)
    inside = np.flatnonzero(shapely.contains(extent, polygons))
    rows = [row for row in inside if len(index.rows_in(polygons[row])) >= MIN_SCORED_POINTS]
    if not rows:
        raise UserError(f"no footprint lies inside the survey and holds {MIN_SCORED_POINTS} points of the class 6")
    return Footprints(footprints.ids[owners[rows]], polygons[rows])


@dataclass
class SurveyedBuildings(BuildingInputs):
    """The footprints may be halved at the middle of their x. Then settings are chosen on the western half."""

    lidar: str | None = None  # a file, a folder or a glob
    footprints: Path | None = None
    footprint_layer: str | None = None
    wireframes: Path | None = None  # a folder of OBJ files, which cover all the footprints
    crs: str | None = None
    part: Literal["all", "east"] = "all"
    tuned_on_west: bool = False
    root: Path | None = None
    folder: str | None = None  # under $URBANBENCH_DATA, if there is no root
    source: str = ""
    title: str | None = None

    def load(self) -> Split:
        if self.lidar is None or self.footprints is None:
            raise UserError("set dataset.lidar to classified LiDAR, and dataset.footprints to a file of polygons")
        if self.wireframes and (self.tuned_on_west or self.part != "all"):
            raise UserError("a dataset with wireframes cannot be halved")
        root = root_folder(self.root, self.folder, self.source)
        scenes = [self._read_tile(path) for path in matching_clouds(root, Path(self.lidar))]
        boxes = [shapely.box(*each.points[:, :2].min(axis=0), *each.points[:, :2].max(axis=0)) for each in scenes]
        extent = shapely.union_all(shapely.buffer(boxes, FILE_MARGIN_M))
        scene = Scene.joined(scenes)
        footprints = read_footprints(root / self.footprints.expanduser(), scene, self.footprint_layer).footprints
        wireframe = _read_wireframes(root / self.wireframes.expanduser()) if self.wireframes else None

        def example(is_kept: np.ndarray) -> Example:
            return self.example(replace(scene, footprints=footprints.select(is_kept)), extent, wireframe)

        x = shapely.get_x(shapely.centroid(footprints.shapes))
        is_west = x < (np.nanmin(x) + np.nanmax(x)) / 2
        train = (example(is_west),) if self.tuned_on_west else ()
        title = self.title or self.footprints.stem
        if self.part == "east":
            return Split(self.described(f"{title}, eastern half"), train, (example(~is_west),))
        return Split(self.described(title), train, (example(np.ones(len(x), bool)),))

    def _read_tile(self, path: Path) -> Scene:
        file = InputCloud(path, crs=self.crs)
        scene = file.scene(())
        if scene.metres_per_unit != 1 or scene.height_factor != 1:
            raise UserError(f"{path}: building models are scored in a CRS whose unit is the metre")
        scene = replace(scene, colours=None, normals=None, fields={CLASS_FIELD: asprs_codes(file.model.cloud)})
        rows = finite_rows(scene.points)
        return scene if rows is None else scene.select(rows)


def _read_wireframes(folder: Path) -> Wireframe:
    wireframes = []
    for path in sorted(folder.glob("*.obj", case_sensitive=False)):
        with reading(path):
            wireframes.append(read_wireframe(path))
    if not wireframes:
        raise UserError(f"{folder}: it holds no OBJ files")
    return joined_wireframes(wireframes)
