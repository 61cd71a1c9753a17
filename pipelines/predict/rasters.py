"""`predict` for one elevation raster of all the inputs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.geometry.points import finite_rows
from urbanbench.benchmark.system.files import scratch_folder, writing
from urbanbench.benchmark.system.hashing import digest
from urbanbench.benchmark.system.ownership import Output, check_outputs
from urbanbench.benchmark.system.progress import progress_bar
from urbanbench.benchmark.types import VOID, Prediction, Scene
from urbanbench.formats.geotiff import RasterGrid, write_geotiff
from urbanbench.methods.ground.cells import point_spacing
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.predict.classified import ClassifiedChunk, by_own_classes, by_prediction, common_blank
from urbanbench.pipelines.predict.labelling import label_inputs
from urbanbench.pipelines.predict.request import Request
from urbanbench.pipelines.quality.findings import check_inputs
from urbanbench.pipelines.rasters.blocks import BLOCK
from urbanbench.pipelines.rasters.elevation import ElevationRaster
from urbanbench.pipelines.rasters.gridding import Gridder
from urbanbench.pipelines.tiles.labelling import LabelledInput

ABOUT = {"dtm": "terrain height", "dsm": "surface height", "ndsm": "height above the terrain"}

MAX_CELLS = 10_000_000_000
# A raster that exceeds both is nearly all empty.
SMALL_RASTER_CELLS = 400_000_000
MAX_CELLS_PER_POINT = 2000


def predict_raster(request: Request, model: Model[Prediction] | None) -> dict[str, int]:
    """With no model, the files' own classes say what is ground. Returns the numbers of points and of cells."""
    settings = request.settings
    assert settings.raster
    sources = [target.source for target in request.targets]
    made_from = digest([source.content_hash for source in sources], settings.raster)
    output = Output.file(settings.output, made_from, settings.overwrite, request.input_paths())
    check_outputs(output)
    common_blank(sources, "a raster")
    if model is None:
        return _write(request, output, (chunk for source in sources for chunk in by_own_classes(source)))
    if model.classes.label_named("ground") == VOID and settings.raster != "dsm":
        raise UserError(
            f"the model has no class called ground, which raster={settings.raster} needs: try model=airborne"
        )

    def finish(inputs: Sequence[LabelledInput]) -> dict[str, int]:
        check_inputs(inputs, model)
        return _write(request, output, (chunk for each in inputs for chunk in by_prediction(each, model.classes)))

    return label_inputs(request, model, finish)


def _write(request: Request, output: Output, chunks: Iterable[ClassifiedChunk]) -> dict[str, int]:
    settings = request.settings
    assert settings.raster
    with request.using_hardware(), writing(settings.output), scratch_folder(output.folder) as scratch:
        gridder, blank, spacing_m, point_count = _grid(request, chunks, scratch)
        first, last = gridder.bounds.astype(np.int64)
        grid = RasterGrid(gridder.cell, first, last, blank.file_crs)
        blocks = ElevationRaster(gridder, settings.raster, settings.cell, spacing_m).blocks()
        with output.draft() as draft:
            filled = write_geotiff(draft / output.name, grid, blocks, ABOUT[settings.raster], scratch)
    columns, rows = (grid.last - grid.first + 1).tolist()
    counts = {"points": point_count, "ground points": gridder.ground_count}
    return counts | {"columns": columns, "rows": rows, "cells with a height": filled}


def _grid(request: Request, chunks: Iterable[ClassifiedChunk], scratch: Path) -> tuple[Gridder, Scene, float, int]:
    """Also gives a scene with the inputs' units, the metres between their points, and the number of those."""
    settings = request.settings
    gridder = None
    spacings = []
    sizes = []
    has_ground: dict[Path, bool] = {}
    total = sum(target.source.declared_points() or 0 for target in request.targets)
    with progress_bar("gridding", "point", total) as advance:
        for path, scene, is_ground, _, is_noise in chunks:
            advance(len(scene))
            rows = np.flatnonzero(~is_noise)
            finite = finite_rows(scene.points[rows])
            rows = rows if finite is None else rows[finite]
            if not len(rows):
                continue
            blank = scene.select(np.arange(0))
            gridder = gridder or Gridder(scratch, settings.cell / scene.metres_per_unit)
            points = scene.points[rows] * scene.file_factors
            gridder.add(points, is_ground[rows])
            spacings.append(point_spacing(points * scene.metres_per_unit, 1.0))
            sizes.append(len(rows))
            has_ground[path] = has_ground.get(path, False) or bool(is_ground.any())
            _check_size(path, gridder, max(total, sum(sizes)))
    if gridder is None:
        raise UserError(f"{settings.input}: it holds no points")
    if settings.raster != "dsm":
        _check_ground(request, has_ground)
    spacing_m = float(np.quantile(spacings, 0.5, weights=sizes, method="inverted_cdf"))
    return gridder, blank, spacing_m, sum(sizes)


def _check_size(path: Path, gridder: Gridder, point_count: int) -> None:
    columns, rows = np.ptp(gridder.bounds, axis=0) + 1
    limit = min(max(MAX_CELLS_PER_POINT * point_count, SMALL_RASTER_CELLS), MAX_CELLS)
    if columns * rows > limit or max(columns, rows) * BLOCK > MAX_CELLS:
        raise UserError(
            f"{path}: with it the raster would have {columns:,.0f} by {rows:,.0f} cells, and the limit is {limit:,}. "
            "Choose a larger cell=, or leave out what lies far from the rest"
        )


def _check_ground(request: Request, has_ground: dict[Path, bool]) -> None:
    """An unclassified file among classified ones would get its terrain from its neighbours, unnoticed."""
    settings = request.settings
    without = [path for path, has_some in has_ground.items() if not has_some]
    if settings.model is None and not settings.method and without:
        raise UserError(f"{without[0]}: no point has the class 2, ground. Add model=airborne to classify it first")
    if len(without) == len(has_ground):
        raise UserError(f"{settings.input}: the model found no ground")
