"""A file read a chunk at a time. What is judged once for a whole file is settled by a first pass over it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from urbanbench.benchmark.errors import note
from urbanbench.benchmark.scenes.tiling import xy_in_metres
from urbanbench.benchmark.types import Scene
from urbanbench.formats.clouds.columns import COLOURS, PointFile
from urbanbench.formats.clouds.reader import declared_points, is_streamed, read_chunks
from urbanbench.formats.scenes.options import ColourBits, ReadOptions, note_unused_rows
from urbanbench.formats.workspaces.finding import format_name, is_plain_cloud
from urbanbench.formats.workspaces.model import Reconstruction

if TYPE_CHECKING:
    from pyproj import CRS

BLANK_POINTS = 50_000  # that are decoded for a file's units: one block of LAZ
SHARED_SCALE_TOLERANCE = 0.02  # relative


class FileSummary(NamedTuple):
    """What the first pass over a file found."""

    size: int  # in points
    sample: np.ndarray  # x and y of some of them, in metres
    contents: set[str]  # see `Scene.contents`
    kind: str  # files that differ in this cannot be parts of one cloud
    colour_bits: ColourBits | None


@dataclass
class CloudStream(ReadOptions):
    """One file or workspace, and the options to read it with.

    `read`, `model` and `whole` give all of it, and differ in what stays in memory; `chunks` gives it in parts. To
    stream it as scenes, make the first pass with `summarise`, and hand its summary to `scenes`.
    """

    path: Path
    # The copies that `replace` makes for a folder's files share this.
    projection_scales: dict[Path, float] = field(default_factory=dict, repr=False, compare=False, kw_only=True)
    # A scratch file, so that a LAZ that is read in several passes is decoded once.
    decoded: Path | None = field(default=None, repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        self.path = Path(self.path).expanduser()

    def declared_points(self) -> int | None:
        """The number of points in the header. None unless the file can be read and rewritten in chunks."""
        return declared_points(self.path) if is_plain_cloud(self.path) else None

    def read(self) -> Reconstruction:
        """All of it, read anew."""
        return self.with_user_options(self.read_whole(self.path))

    @cached_property
    def model(self) -> Reconstruction:
        """All of it, kept in memory from then on."""
        return self.read()

    def whole(self) -> Reconstruction:
        """All of it: `model` if that is in memory, and else read without keeping it."""
        return self.model if self._is_in_memory() else self.read()

    def chunks(self, las_points: int | None = None) -> Iterator[Reconstruction]:
        """A file that is in memory, or cannot be streamed, is one chunk."""
        if self._is_in_memory() or not is_plain_cloud(self.path) or not is_streamed(self.path):
            yield self.whole()
            return
        kind = format_name(self.path)
        for cloud in self.with_label_file(self.path, read_chunks(self.path, self.columns, self.decoded, las_points)):
            yield self.with_user_options(Reconstruction(kind, cloud))

    def blank(self) -> Scene:
        """A scene with its units and cameras, and no points."""
        scene = self.to_scene(self.path, next(self.chunks(BLANK_POINTS)), fields=())
        return replace(scene, points=np.empty((0, 3)), colours=None, normals=None, faces=None)

    def summarise(
        self,
        fields: Iterable[str],
        share: float,
        advance: Callable[[int], object],
        also: Callable[[Reconstruction, np.ndarray], None] | None = None,
    ) -> FileSummary:
        """The first pass, which checks the file and samples that share of its points.

        `advance` is called with the size of each chunk, and `also` with the chunk and its x and y in metres.
        """
        count = 0
        unused = 0
        withheld = 0
        max_channel = 0.0
        contents: set[str] = set()
        units = None
        samples = [np.empty((0, 2))]
        random = np.random.default_rng(0)
        for chunk in self.filled_chunks():
            scene = self.to_scene(self.path, chunk, fields)
            if not count:  # only the first, since a file may end with a chunk of nothing but noise
                self.check_scale(self.path, scene)
            xy = xy_in_metres(scene)
            finite = np.flatnonzero(np.isfinite(xy[:, 0] + xy[:, 1]))
            sampled = random.choice(finite, round(share * len(finite)), replace=False)
            samples.append(xy[sampled])
            count += len(scene)
            unused += len(scene) - len(finite)
            withheld += chunk.cloud.withheld_count()
            units = (scene.crs, scene.metres_per_unit)
            contents |= scene.contents
            if scene.colours is not None:
                max_channel = max(max_channel, _max_channel(chunk.cloud))
            if also:
                also(chunk, xy)
            advance(len(scene))

        note_unused_rows(self.path, unused, withheld)
        if not count:
            note(f"note: {self.path}: it holds no points")
        kind = repr((units, sorted(contents))) if count else ""
        colour_bits = self.colour_bits or _colour_depth(max_channel)
        return FileSummary(count, np.concatenate(samples), contents, kind, colour_bits)

    def scenes(self, fields: Iterable[str], summary: FileSummary) -> Iterator[Scene]:
        """The second pass: a scene for each chunk."""
        for chunk in self.filled_chunks():
            yield self.scene_in(chunk, fields, summary)

    def scene_in(self, chunk: Reconstruction, fields: Iterable[str], summary: FileSummary) -> Scene:
        """The scene of one chunk, with all that the file has, even where that is zero throughout this chunk."""
        options = replace(self, colour_bits=summary.colour_bits)
        scene = options.to_scene(self.path, chunk, fields)
        all_fields = dict(scene.fields)
        triples: dict[str, Any] = {}
        for name in summary.contents - scene.contents:
            if name in ("colours", "normals"):
                triples[name] = np.zeros((len(scene), 3))
            else:
                all_fields[name] = np.asarray(chunk.cloud.named[name])
        return replace(scene, **triples, fields=all_fields)

    def with_user_options(self, model: Reconstruction) -> Reconstruction:
        """Adds what the user has stated to what was read. Every reading goes through this."""
        model.cloud = self.with_stated_crs(model.cloud)
        return model

    def projection_scale(self, path: Path, crs: CRS, points: np.ndarray) -> float:
        """One for all of a file's chunks, and for neighbouring files, so that they still join."""
        if path not in self.projection_scales:
            measured = super().projection_scale(path, crs, points)
            self.projection_scales[path] = self._shared_scale(measured)
        return self.projection_scales[path]

    def _shared_scale(self, measured: float) -> float:
        for scale in self.projection_scales.values():
            if abs(scale / measured - 1) < SHARED_SCALE_TOLERANCE:
                return scale
        return measured

    def _is_in_memory(self) -> bool:
        return "model" in vars(self)  # where `cached_property` keeps it

    def filled_chunks(self) -> Iterator[Reconstruction]:
        return (chunk for chunk in self.chunks() if len(chunk.cloud))


def _max_channel(cloud: PointFile) -> float:
    """The greatest colour value, as the file stores it."""
    maxima = [np.nan_to_num(cloud.named[name], posinf=0).max() for name in COLOURS]
    return float(max(maxima))


def _colour_depth(max_channel: float) -> ColourBits | None:
    """None for colours from 0 to 1."""
    if max_channel <= 1:
        return None
    return 8 if max_channel <= 255 else 16
