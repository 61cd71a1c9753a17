"""Labels clouds of any size, and folders of them, a tile at a time.

The points are assigned to a file for each tile, the tiles are labelled, and the labels are collected in the points'
own order. All that passes through a work folder, from which an interrupted run goes on.
"""

import gc
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.errors import UserError, note
from urbanbench.benchmark.method import Method
from urbanbench.benchmark.runs.code_hash import method_digest
from urbanbench.benchmark.system.devices import DeviceName, using_device
from urbanbench.benchmark.system.files import locked, remove_partials, scratch_folder, stage_folder, write_text
from urbanbench.benchmark.system.hashing import digest
from urbanbench.benchmark.system.machine import WORKING_BYTES
from urbanbench.benchmark.system.progress import with_progress
from urbanbench.benchmark.system.sharing import sharing
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.benchmark.types import Classes, PointLabels, Scene
from urbanbench.formats.scenes.inputs import InputCloud
from urbanbench.formats.tile_files import (
    IN_MARGIN,
    LABEL_RECORD,
    LABELS_SUFFIX,
    POINTS_SUFFIX,
    has_room_to_decode,
    read_labels_by_chunk,
    read_points,
    write_labels,
)
from urbanbench.pipelines.samples.sampling import CloudSample
from urbanbench.pipelines.tiles.cutting import TileManifest, cut_tiles, sample_path

# The code hash leaves out the readers and this folder. Raise it when either changes what a work folder holds.
WORK_FORMAT = 2


class LabelledInput(NamedTuple):
    source: InputCloud
    labels: Callable[[], Iterable[PointLabels]]  # those of each of its chunks
    sample: Callable[[], CloudSample]
    marker: Path | None  # a file for a note on its output, which a resumed run still finds


@dataclass
class TiledLabelling:
    method: Method
    classes: Classes
    tile_points: int
    margin_points: int
    threads: int | None
    device: DeviceName
    ray: str | None

    def run[Result](
        self, sources: Sequence[InputCloud], work: Path, finish: Callable[[Sequence[LabelledInput]], Result]
    ) -> Result:
        """`finish` gets the inputs that have points, while their labels are on disk."""
        key = digest(
            WORK_FORMAT,
            [source.identity() for source in sources],
            method_digest(self.method),
            self.classes,
            self.tile_points,
            self.margin_points,
        )
        busy = f"{work}: another predict is at work there. Wait for it to end, or choose another output."
        with locked(work / "lock", if_busy=busy):
            folder = stage_folder(work, "tiles", key)
            try:
                with decoding_once(sources, work) as sources:
                    manifest = self._cut(sources, folder)
                    self._label_tiles(sources, manifest, folder)
                    result = finish(list(_labelled_inputs(sources, manifest, folder)))
            except UserError, OSError:
                can_resume = any(folder.glob(f"*{LABELS_SUFFIX}"))
                if not can_resume:
                    _remove(work, folder)
                raise
            _remove(work, folder)
        return result

    def _cut(self, sources: Sequence[InputCloud], folder: Path) -> TileManifest:
        path = folder / "manifest.json"
        if path.exists():
            return TileManifest.model_validate_json(path.read_bytes())
        manifest = cut_tiles(sources, self.method, self.tile_points, self.margin_points, folder)
        write_text(path, manifest.model_dump_json())
        return manifest

    def _label_tiles(self, sources: Sequence[InputCloud], manifest: TileManifest, folder: Path) -> None:
        blank_of_source: dict[int, Scene] = {}
        pending = []
        for path in sorted(folder.glob(f"*{POINTS_SUFFIX}")):
            if path.with_suffix(LABELS_SUFFIX).exists():
                continue
            source = manifest.source_of_tile[int(path.stem)]
            if source not in blank_of_source:
                blank_of_source[source] = sources[source].blank()
            pending.append((path.resolve(), blank_of_source[source]))
        done = len(list(folder.glob(f"*{LABELS_SUFFIX}")))
        if done:
            note(f"note: resuming; {done} of {done + len(pending)} tiles are labelled already")
        for _ in with_progress(self._label_each(pending), "labelling", "tile", len(pending)):
            pass

    def _label_each(self, tiles: Sequence[tuple[Path, Scene]]) -> Iterator[None]:
        if not self.ray:
            return starmap(self.label, tiles)
        from urbanbench.pipelines.tiles.over_ray import run_over_ray

        threads = self.threads or 1
        memory = (self.tile_points + self.margin_points) * WORKING_BYTES
        return run_over_ray(replace(self, threads=threads).label, tiles, self.ray, threads, memory)

    def label(self, path: Path, blank: Scene) -> None:
        """Replaces a tile's file of points by one of labels."""
        scene, rows = read_points(path, blank)
        is_owned = rows != IN_MARGIN
        records = np.empty(np.count_nonzero(is_owned), LABEL_RECORD)
        if len(records):
            with using_threads(self.threads), using_device(self.device), sharing():
                labels, confidence = PointLabels.of(self.method.predict_within(scene, is_owned))
            records["row"] = rows[is_owned]
            records["label"] = labels[is_owned]
            records["confidence"] = confidence[is_owned]
        write_labels(path.with_suffix(LABELS_SUFFIX), records)
        path.unlink()
        gc.collect()  # or a cycle might keep this tile in memory beside the next


@contextmanager
def decoding_once(sources: Sequence[InputCloud], work: Path) -> Iterator[Sequence[InputCloud]]:
    """The inputs, for several passes: decoding LAZ takes longer than all else that a pass does."""
    remove_partials(work)
    with scratch_folder(work) as scratch:
        decoding = list(sources)
        sizes = [0 if source.decoded else source.declared_points() or 0 for source in sources]
        if has_room_to_decode(sum(sizes), scratch):
            for index in np.flatnonzero(sizes).tolist():
                decoding[index] = replace(sources[index], decoded=scratch / str(index))
        yield decoding


def _labelled_inputs(sources: Sequence[InputCloud], manifest: TileManifest, folder: Path) -> Iterator[LabelledInput]:
    for index, (source, chunks) in enumerate(zip(sources, manifest.chunks_by_source, strict=True)):
        if chunks:
            labels = partial(read_labels_by_chunk, folder, chunks)
            sample = partial(CloudSample.load, sample_path(folder, index))
            yield LabelledInput(source, labels, sample, folder / f"{index}.written")


def _remove(work: Path, stage: Path) -> None:
    """The lock goes last, since another run may start as soon as it has."""
    shutil.rmtree(stage)
    shutil.rmtree(work, ignore_errors=True)
