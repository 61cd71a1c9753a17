"""Divides the buildings among districts, which are built one at a time.

A footprint belongs to the district that holds its middle, and a group of points to that of its westernmost one. Each
district reads as far as its buildings reach, so one that crosses a border is built once, and whole.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import shapely

from urbanbench.benchmark.geometry.building_model import Building, Footprints
from urbanbench.benchmark.method import BuildingMethod
from urbanbench.benchmark.system.machine import check_memory
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.benchmark.types import BUILDING_CODE, CLASS_FIELD, GROUND_CODE, Scene
from urbanbench.methods.buildings.fitting import GROUND_REACHES_M
from urbanbench.methods.buildings.groups import connected_groups, link_cell
from urbanbench.methods.geometry.voxels import bounds_of
from urbanbench.pipelines.buildings.squares import PointSquares

DISTRICT_POINTS = 1_000_000  # of buildings, about, where they are densest
MAX_DISTRICT_SQUARES = 5  # along a side
FIRST_MARGIN_M = 30.0
MAX_FOOTPRINT_M = 3000.0
POINT_BYTES = 200  # of memory, for each point of a district
OUTSIDE_NOTE = "it lies outside the survey"
BOTH_WAYS = np.array([[-1], [1]])

District = tuple[np.ndarray, Footprints | None]  # its box, and its footprints unless outlines are to be traced


@dataclass
class DistrictBuilder:
    method: BuildingMethod
    roofs: PointSquares
    ground: PointSquares
    blank: Scene
    threads: int | None

    def __post_init__(self) -> None:
        fullest = max(self.roofs.sizes.values())
        squares = int(np.clip(np.sqrt(DISTRICT_POINTS / fullest), 1, MAX_DISTRICT_SQUARES))
        self.side = squares * self.roofs.side
        self.link_m = link_cell(self.roofs.spacing(self.blank.metres_per_unit))

    def districts_of_points(self) -> list[District]:
        middles = (np.array(list(self.roofs.sizes)) + 0.5) * self.roofs.side
        return [
            (np.array([corner, corner + 1]) * self.side, None) for corner in np.unique(middles // self.side, axis=0)
        ]

    def districts_of(self, footprints: Footprints) -> tuple[list[District], list[Building]]:
        """Also gives the footprints that cannot be in any."""
        boxes = shapely.bounds(footprints.shapes).reshape(-1, 2, 2)
        rows_by_corner = defaultdict(list)
        left_out = []
        for row, (name, box) in enumerate(zip(footprints.ids, boxes, strict=True)):
            if objection := self._objection_to(box):
                left_out.append(Building(name, notes=[objection]))
            else:
                rows_by_corner[*((box[0] + box[1]) / 2 // self.side).tolist()].append(row)
        districts: list[District] = []
        for rows in rows_by_corner.values():
            districts.append((bounds_of(boxes[rows].reshape(-1, 2)), footprints.select(np.array(rows))))
        return districts, left_out

    def _objection_to(self, box: np.ndarray) -> str | None:
        if not np.isfinite(box).all():
            return "it has no shape, or none in the survey's CRS"
        if (box[1] - box[0]).max() * self.blank.metres_per_unit > MAX_FOOTPRINT_M:
            return f"it is over {MAX_FOOTPRINT_M:g} m wide"
        return None if self.roofs.squares_in(box) or self.ground.squares_in(box) else OUTSIDE_NOTE

    def build(self, box: np.ndarray, footprints: Footprints | None) -> list[Building]:
        with using_threads(self.threads):
            roofs = self._read(self.roofs, box) if footprints else self._own_groups(box)
            if not footprints and not len(roofs):
                return []
            reach = GROUND_REACHES_M[-1] / self.blank.metres_per_unit
            ground = self._read(self.ground, (box if footprints else bounds_of(roofs)) + BOTH_WAYS * reach)
            codes = np.repeat(np.array([BUILDING_CODE, GROUND_CODE], np.uint8), [len(roofs), len(ground)])
            scene = replace(
                self.blank, points=np.vstack([roofs, ground]), fields={CLASS_FIELD: codes}, footprints=footprints
            )
            return list(self.method.predict(scene).buildings)

    def _read(self, squares: PointSquares, box: np.ndarray) -> np.ndarray:
        count = squares.count_near(box)
        x, y = box.mean(axis=0)
        check_memory(
            count * POINT_BYTES, f"building on the {count:,} points around {x:.0f}, {y:.0f}", "Build a smaller area."
        )
        return squares.read(box)

    def _own_groups(self, box: np.ndarray) -> np.ndarray:
        """The building points. The margin is doubled until none of the district's groups reaches its edge."""
        scale = self.blank.metres_per_unit
        link = self.link_m / scale
        margin = max(FIRST_MARGIN_M / scale, 4 * link)
        while True:
            points = self._read(self.roofs, box + BOTH_WAYS * margin)
            rows, starts = connected_groups(points, link)
            points = points.take(rows, axis=0)
            lows = np.minimum.reduceat(points[:, :2], starts[:-1])
            highs = np.maximum.reduceat(points[:, :2], starts[:-1])
            sizes = np.diff(starts)
            is_westernmost = points[:, 0] == np.repeat(lows[:, 0], sizes)
            anchor_y = np.minimum.reduceat(np.where(is_westernmost, points[:, 1], np.inf), starts[:-1])
            anchors = np.column_stack([lows[:, 0], anchor_y])
            is_own = ((anchors >= box[0]) & (anchors < box[1])).all(axis=1)
            reaches = np.maximum(box[0] - lows[is_own], highs[is_own] - box[1])
            if (reaches < margin - 2 * link).all():
                return points.compress(np.repeat(is_own, sizes), axis=0)
            margin *= 2
