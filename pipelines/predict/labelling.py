"""Labels the inputs of `predict`: at once if they are one cloud that fits memory, and else in tiles."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from urbanbench.benchmark.method import Method
from urbanbench.benchmark.runs.ray_cluster import require_ray
from urbanbench.benchmark.system.machine import WORKING_BYTES, usable_memory
from urbanbench.benchmark.types import PointLabels, Prediction
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.predict.request import Request
from urbanbench.pipelines.predict.segmentation import check_units, segment_whole
from urbanbench.pipelines.samples.sampling import sample_of
from urbanbench.pipelines.tiles.labelling import LabelledInput, TiledLabelling

MAX_TILE_POINTS = 3_000_000
MIN_TILE_POINTS = 200_000


def label_inputs[Result](
    request: Request, model: Model[Prediction], finish: Callable[[Sequence[LabelledInput]], Result]
) -> Result:
    """`finish` gets those that have points. If it is interrupted, the labels of tiles are kept for the next run."""
    settings = request.settings
    if settings.ray:
        require_ray()
    # Before the units, since a file that has to be read for its size is then kept.
    is_tiled = _needs_tiles(request, model)
    check_units(request, model)
    sources = [target.source for target in request.targets]
    if not is_tiled:
        scene, prediction = segment_whole(request, model)
        labels = PointLabels.of(prediction)
        return finish([LabelledInput(sources[0], lambda: [labels], lambda: sample_of(scene), None)])

    labelling = TiledLabelling(
        method=cast(Method, model.method),
        classes=model.classes,
        tile_points=settings.tile_points or _points_that_fit(),
        margin_points=settings.margin_points or _points_that_fit(),
        threads=settings.threads,
        device=settings.device,
        ray=settings.ray,
    )
    path = settings.output
    work_folder = path / ".tiles" if request.is_batch else path.with_name(f".{path.name}.tiles")
    return labelling.run(sources, work_folder, finish)


def _needs_tiles(request: Request, model: Model[Prediction]) -> bool:
    if request.is_batch or len(request.targets) > 1:
        return True
    size = request.targets[0].source.size()
    tile_points = request.settings.tile_points or _points_that_fit()
    return size > tile_points and "photos" not in model.method.needs()


def _points_that_fit() -> int:
    """A third of the memory each for a tile, its margin and the program itself."""
    points = round(usable_memory() / 3 / WORKING_BYTES, -5)
    return int(np.clip(points, MIN_TILE_POINTS, MAX_TILE_POINTS))
