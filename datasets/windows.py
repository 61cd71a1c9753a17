"""Training data in bounded memory: windows spread over any number of files, each with an unlabelled margin."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from urbanbench.benchmark.errors import note, reading
from urbanbench.benchmark.method import REACH_M
from urbanbench.benchmark.space import tiling
from urbanbench.benchmark.system.progress import tally
from urbanbench.benchmark.types import VOID, Example, Scene, Truth
from urbanbench.datasets.classes import ClassTable, Code
from urbanbench.datasets.formats.columns import PointFile
from urbanbench.datasets.streams import Stream
from urbanbench.datasets.workspaces.model import Reconstruction

WINDOW_SHARE = 1 / 60  # of the points that may be held
MARGIN_SHARE = 1.5  # of a window's own
WITNESSES = 4  # points of each code in each piece, by which its windows are found
WINDOWS_PER_CLASS = 2

Codes = Callable[[PointFile], tuple[list[Code | None], np.ndarray]]


def sampled(
    streams: Sequence[Stream],
    fields: Sequence[str],
    codes_of: Codes,
    table_for: Callable[[set[Code | None]], ClassTable],
    most: int,
) -> list[Example]:
    """About `most` points. Windows are taken for each class first, so that a rare one is not missed; then at random."""
    size, random = max(int(most * WINDOW_SHARE), 100), np.random.default_rng(0)
    witnesses: list[dict[Code | None, list[np.ndarray]]] = []
    labelled: list[list[tuple[np.ndarray, list[Code | None], np.ndarray]]] = []

    def witness(piece: Reconstruction, plan: np.ndarray) -> None:
        codes, place = codes_of(piece.cloud)
        for index, code in enumerate(codes):
            witnesses[-1][code].append(plan[random.choice(np.flatnonzero(place == index), WITNESSES)])
        rows = random.choice(len(plan), int(20 * len(plan) / size) + 1)
        labelled[-1].append((plan[rows], codes, place[rows]))

    surveys = []
    with tally("surveying", "point", sum(stream.declared_points() or 0 for stream in streams)) as advance:
        for stream in streams:
            witnesses.append(defaultdict(list))
            labelled.append([])
            with reading(stream.path):
                surveys.append(stream.survey(fields, tiling.sample_share(size), advance, witness))
    table = table_for({code for found in witnesses for code in found})
    groups = tiling.neighbourhoods([survey.kind for survey in surveys], [survey.sample for survey in surveys])
    windows, holding, useful = list[tuple[int, tiling.Tile]](), defaultdict[int, list[int]](list), set[int]()
    for number, group in enumerate(groups):
        sample = np.concatenate([surveys[index].sample for index in group])
        tiles = tiling.tiles_for(sample, size, int(MARGIN_SHARE * size), REACH_M)
        for index in group:
            with reading(streams[index].path):
                known = [
                    (np.concatenate(plans), [code], np.zeros(WITNESSES * len(plans), int))
                    for code, plans in witnesses[index].items()
                ]
                for plan, codes, place in known + labelled[index]:
                    labels = table.labels(codes, place)
                    for tile, rows, owned in tiling.dealt(tiles, plan, 0):
                        for label in set(labels[rows[owned]].tolist()) - {VOID}:
                            holding[label].append(len(windows) + tile)
                            useful.add(len(windows) + tile)
        windows += [(number, tile) for tile in tiles]
    needed = [int(window) for found in holding.values() for window in random.choice(found, WINDOWS_PER_CLASS)]
    spread = random.permutation(sorted(useful)).tolist()
    chosen = list(dict.fromkeys(needed + spread))[: max(int(most / size / (1 + MARGIN_SHARE)), len(set(needed)))]
    total = sum(survey.size for survey in surveys)
    note(f"note: training on {len(chosen)} of {len(windows)} windows of the {total:,} points; see dataset.most_points")

    examples = []
    with tally("sampling", "point", total) as advance:
        for number, group in enumerate(groups):
            tiles = [windows[window][1] for window in sorted(chosen) if windows[window][0] == number]
            parts: list[list[tuple[Scene, np.ndarray]]] = [[] for _ in tiles]
            for stream, survey in ((streams[index], surveys[index]) for index in group):
                if tiles and survey.size and _may_reach(tiles, survey.sample):
                    for piece in stream.pieces():
                        scene, labels = stream.scene_in(piece, fields, survey), table.labels(*codes_of(piece.cloud))
                        for tile, rows, owned in tiling.dealt(tiles, tiling.plan_of(scene), 0):
                            parts[tile].append((scene.select(rows), np.where(owned, labels[rows], np.int16(VOID))))
                advance(survey.size)
            while parts:
                if found := parts.pop():
                    scenes, targets = zip(*found, strict=True)
                    examples.append(Example(_joined(scenes), Truth(table.classes, np.concatenate(targets))))
    return examples


def _may_reach(tiles: Sequence[tiling.Tile], sample: np.ndarray) -> bool:
    return not len(sample) or any(True for _ in tiling.dealt(tiles, sample, 0))


def _joined(scenes: Sequence[Scene]) -> Scene:
    first = scenes[0]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(scene, name) for scene in scenes])
        for name in ("points", "colours", "normals")
        if getattr(first, name) is not None
    }
    return replace(
        first,
        **arrays,
        fields={name: np.concatenate([scene.fields[name] for scene in scenes]) for name in first.fields},
    )
