"""Finds a survey's building and ground points: by its files' own classes where they have them, and else by a model."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from urbanbench.benchmark.errors import UserError, note
from urbanbench.benchmark.geometry.points import finite_rows
from urbanbench.benchmark.system.progress import progress_bar
from urbanbench.benchmark.types import VOID
from urbanbench.pipelines.buildings.squares import PointSquares
from urbanbench.pipelines.predict.classified import ClassifiedChunk, by_own_classes, by_prediction
from urbanbench.pipelines.predict.labelling import label_inputs
from urbanbench.pipelines.predict.request import Request, Target
from urbanbench.pipelines.quality.findings import check_inputs
from urbanbench.pipelines.tiles.labelling import LabelledInput

READY_CLASSIFIER = "airborne"


@dataclass
class BuildingPoints:
    roofs: PointSquares
    ground: PointSquares
    with_roofs: set[Path] = field(default_factory=set)  # the files that gave any
    with_ground: set[Path] = field(default_factory=set)

    def add(self, chunks: Iterable[ClassifiedChunk], targets: Sequence[Target]) -> None:
        total = sum(target.source.declared_points() or 0 for target in targets)
        with progress_bar("sorting", "point", total) as advance:
            for path, scene, is_ground, is_building, is_noise in chunks:
                kinds = ((self.roofs, is_building, self.with_roofs), (self.ground, is_ground, self.with_ground))
                for squares, is_wanted, paths in kinds:
                    points = scene.points.compress(is_wanted & ~is_noise, axis=0)
                    rows = finite_rows(points)
                    points = points if rows is None else points[rows]
                    if len(points):
                        squares.add(points)
                        paths.add(path)
                advance(len(scene))


def find_building_points(request: Request, folder: Path, side: float) -> BuildingPoints:
    """With `model=`, the files' classes are not used. `side` is that of the squares, in the cloud's unit."""

    def empty() -> BuildingPoints:
        return BuildingPoints(PointSquares(folder / "roofs", side), PointSquares(folder / "ground", side))

    found = empty()
    unclassified = request.targets
    if request.settings.model is None:
        found.add((chunk for source, _ in request.targets for chunk in by_own_classes(source)), request.targets)
        if found.with_roofs:  # then a file with ground alone is open country
            classified = found.with_roofs | found.with_ground
            unclassified = [target for target in request.targets if target.source.path not in classified]
            unclassified = [target for target in unclassified if target.source.declared_points() != 0]
            note(f"note: using the ground and building classes of {_files(len(classified))}")
        elif found.with_ground:
            shutil.rmtree(found.ground.folder)
            found = empty()
    if unclassified:
        _classify(replace(request, targets=unclassified), found)
    if not found.with_roofs:
        raise UserError(f"{request.settings.input}: no building was found")
    return found


def _classify(request: Request, found: BuildingPoints) -> None:
    with request.using_hardware():
        model = request.load_model(READY_CLASSIFIER)
    if VOID in (model.classes.label_named("ground"), model.classes.label_named("building")):
        raise UserError("building models need a model with the classes ground and building: try model=airborne")
    if request.settings.model is None:
        note(f"note: using the model {READY_CLASSIFIER} on {_files(len(request.targets))} with no building class")
    else:
        note("note: using the model's classes, and not the files' own")

    def finish(inputs: Sequence[LabelledInput]) -> None:
        check_inputs(inputs, model)
        found.add((chunk for each in inputs for chunk in by_prediction(each, model.classes)), request.targets)

    label_inputs(request, model, finish)


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"
