"""The features of `lgbm`: spatial context, seen from the front for facades and from above for all else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from urbanbench.benchmark.timing import stage
from urbanbench.benchmark.types import RETURN_FIELDS, Scene
from urbanbench.methods.colour import lab
from urbanbench.methods.features.base import Block, Features, select_in_blocks
from urbanbench.methods.features.facade_context import facade_context, facade_feature_names
from urbanbench.methods.features.overhead_context import overhead_context, overhead_feature_names
from urbanbench.methods.geometry.cloud import Cloud, cloud_of
from urbanbench.methods.geometry.frames import FRAME_REACH_M
from urbanbench.methods.geometry.walls import upright_share
from urbanbench.methods.ground.patches import TERRAIN_MARGIN_M

MIN_WALL_SHARE = 0.45  # of the training points, above which `auto` looks from the front
LAB_NAMES = ("lab_l", "lab_a", "lab_b")
LATER_RETURNS = "later_returns"  # derived from the return fields


@dataclass(eq=False)
class Context(Features):
    """Uses the colours and fields that every training scene has."""

    view: Literal["auto", "front", "above"] = "auto"
    colour: bool = True
    from_front: bool = field(default=True, init=False)
    coloured: bool = field(default=False, init=False)
    fields: list[str] = field(default_factory=list, init=False)

    def needs(self) -> set[str]:
        needed = set(self.fields)
        if self.coloured:
            needed.add("colours")
        return needed

    def tile_margin(self) -> float:
        return FRAME_REACH_M if self.from_front else super().tile_margin()

    def terrain_margin(self) -> float:
        return 0.0 if self.from_front else TERRAIN_MARGIN_M

    def depends_on_sampling(self) -> bool:
        return not self.from_front

    def fit(self, scenes: Sequence[Scene]) -> None:
        self.coloured = self.colour and all(scene.colours is not None for scene in scenes)
        field_sets = [set(scene.fields) for scene in scenes]
        self.fields = sorted(set.intersection(*field_sets))
        if self.view == "auto":
            self.from_front = _wall_share(scenes) > MIN_WALL_SHARE
        else:
            self.from_front = self.view == "front"
        self.feature_names = self._computed_names()

    def sensor_channels(self, scene: Scene) -> tuple[np.ndarray | None, list[np.ndarray]]:
        """The colours and the sensor's fields that it uses. The fields follow `field_names`."""
        fields = {}
        for name in self.fields:
            fields[name] = np.nan_to_num(scene.fields[name].astype(np.float32), posinf=0, neginf=0)
        if set(RETURN_FIELDS).issubset(fields):
            fields[LATER_RETURNS] = fields["number_of_returns"] - fields["return_number"]
        colours = scene.colours if self.coloured else None
        return colours, list(fields.values())

    def field_names(self) -> list[str]:
        """They have a prefix, since a user's field may be called "height" or "depth" too."""
        names = list(self.fields)
        if set(RETURN_FIELDS).issubset(names) and LATER_RETURNS not in names:
            names.append(LATER_RETURNS)
        return [f"field:{name}" for name in names]

    def blocks(self, scene: Scene, wanted: np.ndarray | None = None) -> Iterator[Block]:
        with stage("features"):
            cloud = cloud_of(scene)
            colours, sensors = self.sensor_channels(scene)
            if colours is not None and not self.from_front:
                sensors += list(lab(colours))
        if self.from_front:
            blocks = facade_context(cloud, colours, sensors, wanted)
        else:
            blocks = overhead_context(cloud, sensors, wanted)
        return select_in_blocks(blocks, self._computed_names(), self.feature_names)

    def _computed_names(self) -> list[str]:
        sensor_names = self.field_names()
        if self.from_front:
            return facade_feature_names(self.coloured, sensor_names)
        if self.coloured:
            sensor_names += LAB_NAMES
        return overhead_feature_names(sensor_names)


def _wall_share(scenes: Sequence[Scene]) -> float:
    shares = [upright_share(Cloud(scene).points) for scene in scenes]
    sizes = [len(scene) for scene in scenes]
    return float(np.average(shares, weights=sizes))
