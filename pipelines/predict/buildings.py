"""`predict` for one model of all the buildings of an airborne survey."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import starmap
from pathlib import Path

import numpy as np
import shapely

from urbanbench.benchmark.errors import UserError, note, reading
from urbanbench.benchmark.geometry.building_model import Building
from urbanbench.benchmark.method import BuildingMethod
from urbanbench.benchmark.runs.ray_cluster import require_ray
from urbanbench.benchmark.system.files import scratch_folder, writing
from urbanbench.benchmark.system.hashing import digest
from urbanbench.benchmark.system.machine import check_memory
from urbanbench.benchmark.system.ownership import Output, check_outputs, content_hash
from urbanbench.benchmark.system.progress import with_progress
from urbanbench.benchmark.types import Scene
from urbanbench.formats.buildings.footprints import FootprintFile, read_footprints
from urbanbench.formats.buildings.models import MODEL_SUFFIXES, write_model
from urbanbench.formats.buildings.tables import (
    DRIVER_OF_SUFFIX,
    NOT_BUILT,
    result_of,
    write_building_report,
    write_outlines,
)
from urbanbench.formats.cityjson.reader import SEQUENCE_SUFFIXES
from urbanbench.pipelines.buildings.districts import District, DistrictBuilder
from urbanbench.pipelines.buildings.squares import SQUARE_M
from urbanbench.pipelines.predict.building_points import find_building_points
from urbanbench.pipelines.predict.classified import common_blank
from urbanbench.pipelines.predict.request import PredictSettings, Request, Target
from urbanbench.pipelines.tiles.labelling import decoding_once

MIN_OVERLAP_M2 = 0.5
DISTRICT_BYTES = 1_000_000_000
# Of memory for each vertex: to hold it, and to write it into one document.
HELD_BYTES = 150
DOCUMENT_BYTES = 1200


def predict_building_model(request: Request, method: BuildingMethod) -> dict[str, int]:
    """The number of buildings of each kind."""
    settings = request.settings
    if settings.ray:
        require_ray()
    output, outlines = _checked_outputs(request)
    blank = common_blank([target.source for target in request.targets], "a building model")
    footprints = None
    if settings.footprints:
        footprints = read_footprints(settings.footprints, blank, settings.footprint_layer, settings.footprint_id)
        blank = _with_crs_of(footprints, blank, settings)

    method.fit([], 0)
    with writing(settings.output), scratch_folder(output.folder) as scratch:
        with decoding_once([target.source for target in request.targets], scratch) as sources:
            decoding = replace(request, targets=[Target(source, settings.output) for source in sources])
            found = find_building_points(decoding, scratch.resolve(), SQUARE_M / blank.metres_per_unit)
        threads = settings.threads or (1 if settings.ray else None)
        buildings = _build_all(DistrictBuilder(method, found.roofs, found.ground, blank, threads), footprints, settings)
    built = [building for building in buildings if building.solids]
    if not built:
        raise UserError(_why_none(settings, buildings))

    with ExitStack() as drafts:
        if outlines:
            write_outlines(drafts.enter_context(outlines.draft()) / outlines.name, built, blank)
        draft = drafts.enter_context(output.draft())
        write_model(draft / output.name, built, blank)
        write_building_report(draft / _report_name(settings.output), buildings)
    counts = Counter(map(result_of, buildings))
    noted = sum(bool(building.notes) for building in buildings)
    note(f"note: {_report_name(settings.output)} lists every building; {noted:,} of {len(buildings):,} have a note")
    unused = found.roofs.sizes.total() - sum(building.point_count for building in built)
    return dict(sorted(counts.items())) | {NOT_BUILT: counts[NOT_BUILT], "building points left over": max(unused, 0)}


def _with_crs_of(file: FootprintFile, blank: Scene, settings: PredictSettings) -> Scene:
    """A cloud that names no CRS is in that of its footprints, or they would not lie on it."""
    if blank.crs or not file.crs:
        return blank
    import pyproj

    crs = pyproj.CRS(file.crs)
    unit = crs.axis_info[0]
    if np.isclose(unit.unit_conversion_factor, blank.metres_per_unit):
        return replace(blank, crs=file.crs)
    if settings.metres_per_unit is None:
        raise UserError(
            f"{settings.input}: it names no CRS, and its footprints' unit is the {unit.unit_name}: set crs="
        )
    return blank


def _report_name(output: Path) -> str:
    return f"{output.name}.csv"


def _checked_outputs(request: Request) -> tuple[Output, Output | None]:
    """The model with its report, and the outlines."""
    settings = request.settings
    if settings.output.suffix.lower() not in MODEL_SUFFIXES:
        raise UserError(f"{settings.output}: a building model is a .city.json, .city.jsonl or .glb file")
    if settings.outlines and settings.outlines.suffix.lower() not in DRIVER_OF_SUFFIX:
        raise UserError(f"{settings.outlines}: outlines are written as a {' or '.join(DRIVER_OF_SUFFIX)} file")
    hashes = [target.source.content_hash for target in request.targets]
    inputs = request.input_paths()
    if settings.footprints:
        with reading(settings.footprints):
            hashes.append(content_hash(settings.footprints))
        inputs.append(settings.footprints)
    made_from = digest(hashes)
    output = Output.file(settings.output, made_from, settings.overwrite, inputs)
    output = replace(output, expected=[_report_name(settings.output), output.name])
    outlines = Output.file(settings.outlines, made_from, settings.overwrite, inputs) if settings.outlines else None
    check_outputs(output, *filter(None, [outlines]))
    return output, outlines


def _build_all(builder: DistrictBuilder, file: FootprintFile | None, settings: PredictSettings) -> list[Building]:
    """In the order of their footprints, or else of their ids."""
    districts, buildings = builder.districts_of(file.footprints) if file else (builder.districts_of_points(), [])
    is_sequence = settings.output.suffix.lower() in SEQUENCE_SUFFIXES
    vertex_count = 0
    for built in with_progress(_build_each(builder, districts, settings.ray), "building", "district", len(districts)):
        buildings += built
        vertex_count += sum(len(solid.vertices) for building in built for solid in building.solids)
        needed = vertex_count * (HELD_BYTES if is_sequence else DOCUMENT_BYTES)
        advice = "Build fewer tiles at a time." if is_sequence else "A .city.jsonl file needs far less."
        check_memory(needed, f"{settings.output}: a model of over {len(buildings):,} buildings", advice)
    if file is None:
        return sorted(buildings, key=lambda building: building.id)
    building_named = {building.id: building for building in buildings}
    ordered = [building_named[name] for name in file.footprints.ids]
    for row, building in enumerate(ordered):
        if building.solids:
            ordered[row] = replace(building, attributes=file.attributes(row))
    _note_overlaps(ordered, builder.blank)
    return ordered


def _build_each(builder: DistrictBuilder, districts: Sequence[District], ray: str | None) -> Iterator[list[Building]]:
    if not ray:
        return starmap(builder.build, districts)
    from urbanbench.pipelines.tiles.over_ray import run_over_ray

    return run_over_ray(builder.build, districts, ray, builder.threads or 1, DISTRICT_BYTES)


def _note_overlaps(buildings: list[Building], blank: Scene) -> None:
    """In place. Both are built, since either may be the right one."""
    rows = [row for row, building in enumerate(buildings) if building.solids]
    outlines = shapely.make_valid(np.array([buildings[row].outline() for row in rows], object))
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    is_pair = first < second
    first = first[is_pair]
    second = second[is_pair]
    areas = shapely.area(shapely.intersection(outlines[first], outlines[second])) * blank.metres_per_unit**2
    for index in np.union1d(first[areas > MIN_OVERLAP_M2], second[areas > MIN_OVERLAP_M2]):
        building = buildings[rows[index]]
        buildings[rows[index]] = replace(building, notes=[*building.notes, "its footprint overlaps another"])


def _why_none(settings: PredictSettings, buildings: Sequence[Building]) -> str:
    if not settings.footprints:
        return f"{settings.input}: no building was found"
    ((reason, count),) = Counter("; ".join(building.notes) for building in buildings).most_common(1)
    return (
        f"{settings.footprints}: none of its {len(buildings):,} footprints could be built ({count:,} times: {reason}). "
        "Check its CRS and the cloud's; crs= states the cloud's"
    )
