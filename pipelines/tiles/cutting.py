"""Cuts the inputs into tiles with margins, one file for each tile."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from urbanbench.benchmark.errors import UserError, note
from urbanbench.benchmark.method import Method, check_contents
from urbanbench.benchmark.scenes import tiling
from urbanbench.benchmark.system.progress import progress_bar
from urbanbench.benchmark.types import Scene
from urbanbench.formats.scenes.inputs import InputCloud
from urbanbench.formats.scenes.streams import FileSummary
from urbanbench.formats.tile_files import (
    IN_MARGIN,
    POINTS_SUFFIX,
    ChunkLocation,
    LabelRange,
    append_points,
    check_disk,
    tile_path,
)
from urbanbench.pipelines.samples.sampling import Sampler


class TileManifest(BaseModel):
    source_of_tile: list[int]  # one of the inputs that it has points of
    chunks_by_source: list[list[ChunkLocation]]


def cut_tiles(
    sources: Sequence[InputCloud], method: Method, tile_points: int, margin_points: int, folder: Path
) -> TileManifest:
    for stale in folder.iterdir():
        stale.unlink()
    summaries = _summarise(sources, method, tile_points, folder)
    source_of_tile: list[int] = []
    chunks_by_source: list[list[ChunkLocation]] = [[] for _ in sources]
    owned_by_tile: Counter[int] = Counter()
    total = sum(summary.size for summary in summaries)
    clouds = _separate_clouds(summaries)
    with progress_bar("cutting tiles", "point", total) as advance:
        for cloud in clouds:
            sample = np.concatenate([summaries[index].sample for index in cloud])
            tiles = tiling.tiles_for(sample, tile_points, margin_points, method.tile_margin())
            first_tile = len(source_of_tile)
            for index in cloud:
                chunks = sources[index].scenes(method.needs() | method.optional_fields(), summaries[index])
                sampler = Sampler(summaries[index].size)
                for number, chunk in enumerate(chunks):
                    sampler.add(chunk)
                    shares = tiling.assign_with_terrain(tiles, chunk, number, method.terrain_margin())
                    location = _append_to_tiles(chunk, shares, folder, first_tile, owned_by_tile)
                    chunks_by_source[index].append(location)
                    advance(len(chunk))
                if sampler.seen:
                    sampler.sample().save(sample_path(folder, index))
            source_of_tile.extend([cloud[0]] * len(tiles))
    return TileManifest(source_of_tile=source_of_tile, chunks_by_source=chunks_by_source)


def sample_path(folder: Path, source_index: int) -> Path:
    return folder / f"{source_index}.sample"


def _summarise(sources: Sequence[InputCloud], method: Method, tile_points: int, folder: Path) -> list[FileSummary]:
    """A first pass. What cannot be labelled is refused here, before any tile is written."""
    declared = sum(source.declared_points() or 0 for source in sources)
    check_disk(declared, folder, named=folder.parents[1])
    share = tiling.sample_share(tile_points)
    summaries = []
    with progress_bar("surveying", "point", declared) as advance:
        for source in sources:
            summary = source.summarise(method.needs() | method.optional_fields(), share, advance)
            if summary.size:
                check_contents(method, summary.contents, str(source.path))
            summaries.append(summary)
    total = sum(summary.size for summary in summaries)
    if not total:
        raise UserError(f"{sources[0].path.parent}: its files hold no points")
    check_disk(total, folder, named=folder.parents[1])
    return summaries


def _separate_clouds(summaries: Sequence[FileSummary]) -> list[list[int]]:
    """The inputs that are tiles of one cloud, by their indices."""
    kinds = [summary.kind for summary in summaries]
    samples = [summary.sample for summary in summaries]
    groups = tiling.adjoining_groups(kinds, samples)
    clouds = [group for group in groups if summaries[group[0]].size]
    if len(clouds) > 1:
        note(f"note: the files overlap or differ in kind, so they are labelled as {len(clouds)} separate clouds")
    return clouds


def _append_to_tiles(
    chunk: Scene,
    shares: Iterable[tuple[int, np.ndarray, np.ndarray]],
    folder: Path,
    first_tile: int,
    owned_by_tile: Counter[int],
) -> ChunkLocation:
    ranges = []
    for index, rows, is_owned in shares:
        tile = first_tile + index
        path = tile_path(folder, tile, POINTS_SUFFIX)
        append_points(path, chunk.select(rows), np.where(is_owned, rows, IN_MARGIN))
        owned = int(is_owned.sum())
        ranges.append(LabelRange(tile, owned_by_tile[tile], owned))
        owned_by_tile[tile] += owned
    return ChunkLocation(len(chunk), ranges)
