"""The task `buildings`: closed building models from a classified airborne survey, with or without footprints."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from urbanbench.benchmark.errors import Incompatible
from urbanbench.benchmark.geometry.building_model import Building
from urbanbench.benchmark.method import BaseMethod
from urbanbench.benchmark.scenes.ordering import reorder_scene, spatial_order
from urbanbench.benchmark.tasks.building_metrics import BuildingComparison
from urbanbench.benchmark.tasks.building_picture import building_panels
from urbanbench.benchmark.tasks.pictures import save_picture
from urbanbench.benchmark.tasks.task import ExternalLabels, Outcome, ReconstructionTask, require, require_type
from urbanbench.benchmark.timing import untimed
from urbanbench.benchmark.types import BuildingsPrediction, Example, Scene
from urbanbench.formats.buildings.models import write_model

BuildingSolver = BaseMethod[BuildingsPrediction]

MODEL_FILE = "buildings.city.json"


@dataclass
class BuildingsTask(ReconstructionTask[BuildingSolver]):
    export: bool = True

    output = "buildings"
    headline = "rmse_median"
    check_dataset = "roofs"

    def check_test_side(self, examples: Sequence[Example], name: str) -> None:
        if len(examples) != 1 or examples[0].truth.buildings is None:
            raise Incompatible(f"{name} has no buildings to score; try dataset=delft_buildings")

    def run(self, method: BuildingSolver, examples: Sequence[Example]) -> Outcome:
        (example,) = examples
        with untimed():
            scene = reorder_scene(example.scene, spatial_order(example.scene))
        prediction = method.predict_finite(scene, 0)
        with untimed():
            return self._compare(prediction.buildings, example, self.export or self.keeps_predictions)

    def score_external(self, labels: ExternalLabels, examples: Sequence[Example]) -> Outcome:
        outcome = self._compare(labels.of_buildings(), examples[0], export=False)
        is_near = outcome.scores and outcome.scores["roof_faces"]
        require(is_near, "none of the model's roofs lies over a footprint. It must be in the survey's CRS, in metres")
        return outcome

    def _compare(self, buildings: Sequence[Building], example: Example, export: bool) -> Outcome:
        truth = example.truth.buildings
        assert truth is not None
        comparison = BuildingComparison([building for building in buildings if building.solids], truth)
        blocks = {f"footprint {number}": np.round([rmse], 4) for number, rmse in enumerate(comparison.rmses())}
        return Outcome(blocks, BuildingArtifacts(comparison, example.scene, export), comparison.scores())

    def output_arrays(self, method: BuildingSolver, scene: Scene) -> list[np.ndarray]:
        prediction = method.predict(scene)
        require_type(prediction, BuildingsPrediction)
        solids = [solid for building in prediction.buildings for solid in building.solids]
        require(solids, "it built no solid")
        is_valid = np.array([solid.is_valid() for solid in solids], float)
        return [np.concatenate([solid.vertices for solid in solids]), is_valid]

    def check_values(self, arrays: list[np.ndarray]) -> None:
        super().check_values(arrays)
        require(arrays[1].all(), "some solids are open or face inwards, or have faces that are warped or not simple")


@dataclass
class BuildingArtifacts:
    comparison: BuildingComparison
    scene: Scene
    export: bool

    def save(self, folder: Path) -> None:
        if self.export and self.comparison.buildings:
            write_model(folder / MODEL_FILE, self.comparison.buildings, self.scene)
        save_picture(folder, building_panels(self.comparison))
