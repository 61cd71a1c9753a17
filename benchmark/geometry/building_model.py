"""Footprints, the buildings that are made from them, and their ground truth. All are in the scene's coordinates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from urbanbench.benchmark.geometry.solids import Solid

FLAT_LOD = "1.2"
ROOF_LOD = "2.2"


@dataclass(frozen=True, eq=False)
class Footprints:
    ids: np.ndarray  # distinct texts
    shapes: np.ndarray  # of Shapely, as they were drawn: they may be invalid, no polygons, or None

    fingerprint_keys: ClassVar = {"shapes": "binary"}

    @property
    def binary(self) -> list[bytes]:
        import shapely

        return shapely.to_wkb(self.shapes, byte_order=1).tolist()

    def select(self, rows: np.ndarray) -> Footprints:
        return Footprints(self.ids[rows], self.shapes[rows])


@dataclass(frozen=True, eq=False)
class Building:
    """One that could not be built has no solid, and its notes say why."""

    id: str
    solids: Sequence[Solid] = ()  # one for each part
    lod: str = ROOF_LOD  # its level of detail; the lowest of its parts'
    point_count: int = 0
    rmse: float | None = None  # metres, of its points from its solids
    notes: Sequence[str] = ()
    attributes: Mapping[str, Any] | None = None  # those of its footprint

    def outline(self) -> Any:
        """A MultiPolygon of its floors."""
        import shapely

        floors = []
        for solid in self.solids:
            for outer, *holes in compress(solid.faces(), solid.is_floor):
                floors.append(shapely.Polygon(outer[:, :2], [hole[:, :2] for hole in holes]))
        return shapely.orient_polygons(shapely.MultiPolygon(floors))


@dataclass(frozen=True, eq=False)
class Wireframe:
    """The corners and edges of roofs."""

    corners: np.ndarray  # (n, 3)
    edges: np.ndarray  # (m, 2)

    fingerprint_keys: ClassVar = {"corners": "corners", "edges": "edges"}


@dataclass(frozen=True, eq=False)
class TrueBuildings:
    """In metres with z up."""

    points: np.ndarray  # all the building points of the survey
    scored: Footprints  # single polygons
    is_held_back: np.ndarray | None = None  # of each point: whether the scene lacks it
    wireframe: Wireframe | None = None  # of all the buildings, if there is a true model
    outlines: Footprints | None = None  # likewise

    fingerprint_keys: ClassVar = {
        "points": "points",
        "scored": "scored",
        "is_held_back": "is_held_back",
        "wireframe": "wireframe",
        "outlines": "outlines",
    }
