"""A U-Net on rasters of each facade or tile, then a small network on each point."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import nn

from urbanbench.benchmark.method import Method
from urbanbench.benchmark.system.threads import kernel
from urbanbench.benchmark.timing import batch_size, in_parallel, stage
from urbanbench.benchmark.types import VOID, Example, Prediction, Scene
from urbanbench.methods.features.context import Context
from urbanbench.methods.neural import canvases as layout
from urbanbench.methods.neural.canvases import Canvas, canvases_of, splatted
from urbanbench.methods.neural.runtime import Runtime, probabilities_of
from urbanbench.methods.neural.scaling import Scaling
from urbanbench.methods.neural.training import Anchors, Batch, Count, Training
from urbanbench.methods.neural.unet import PointHead, UNet, at_cells

FRONT_CELL_M, ABOVE_CELL_M = 0.12, 0.4
CROP = np.array([128, 96])  # cells
LABELS_PER_CROP = 2500
SIZE_STEP = 32  # cells; torch builds its kernels anew for each size of raster


class Network(nn.Module):
    def __init__(self, channels: int, widths: Sequence[int], class_count: int) -> None:
        super().__init__()
        self.unet = UNet(channels + layout.RASTER_EXTRA, widths)
        self.head = PointHead(widths[0], channels + layout.OWN_EXTRA, class_count)

    def forward(self, raster: torch.Tensor, cells: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        return self.head(at_cells(self.unet(raster), cells), own)


@dataclass(eq=False)
class FacadeNet(Method):
    context: Context = field(default_factory=Context)
    training: Training = field(default_factory=lambda: Training(members=4, steps=550))
    widths: Annotated[tuple[Count, ...], Field(min_length=1)] = (32, 48, 64, 96, 128)
    cell: Annotated[float, Field(ge=0.05, le=5)] | None = None  # metres

    def needs(self) -> set[str]:
        return {"points"} | super().needs()

    def fit(self, examples: Sequence[Example], seed: int) -> None:
        self.class_count = len(examples[0].truth.classes)
        self.context.fit([example.scene for example in examples])
        canvases, labels = [], []
        for scene, truth in examples:
            for make in canvases_of(scene, self.context):
                with stage("features"):
                    canvas = make()
                    order = np.argsort(canvas.places[:, 1])  # so that a crop searches only a strip
                    canvases.append(Canvas(canvas.rows[order], 0, canvas.places[order], canvas.values[order]))
                    labels.append(truth.labels[canvases[-1].rows])
        anchors = Anchors(labels, self.class_count)
        self.scaling = Scaling([canvas.values for canvas in canvases])
        extents = [canvas.places.max(axis=0) for canvas in canvases]

        def draw(random: np.random.Generator) -> Batch:
            rasters = np.zeros((self.training.batch, *CROP, len(self.scaling) + layout.RASTER_EXTRA), np.float32)
            parts = []
            for number, raster in enumerate(rasters):
                index, anchor = anchors.pick(random)
                rows, places, values = self._crop(canvases[index], extents[index], anchor, random)
                cells, own = splatted(places, values, raster)
                targets = labels[index][rows]
                taken = np.sort(random.choice(np.flatnonzero(targets != VOID), LABELS_PER_CROP))
                parts.append((cells[taken] + number * CROP.prod(), own[taken], targets[taken]))
            cells, own, targets = map(np.concatenate, zip(*parts, strict=True))
            return (rasters, cells, own), targets

        self.weights = self.training.run("facade_net", self._network, draw, anchors.counts, seed)

    def predict(self, scene: Scene) -> Prediction:
        with stage("network"):
            runtime, probabilities = Runtime.chosen(), np.empty((len(scene), self.class_count), np.float32)
            networks = runtime.members(self._network, self.weights)

        def scores(members: list[Network], places: np.ndarray, values: np.ndarray, owned: int) -> list[torch.Tensor]:
            with stage("features"):
                size = [(int(axis.max()) // SIZE_STEP + 1) * SIZE_STEP for axis in places.T]
                raster = np.zeros((1, *size, values.shape[1] + layout.RASTER_EXTRA), np.float32)
                cells, own = splatted(places, self.scaling(values), raster[0])
            with stage("network"), runtime.inferring():
                inputs = runtime.put([raster, cells[:owned], own[:owned]])
                return [network(*inputs) for network in members]

        def label(make: Callable[[], Canvas]) -> None:
            with stage("features"):
                rows, owned, places, values = make()
                places /= self._cell_m
            heard = scores(networks[::2], places, values, owned)
            # Every other member sees the mirror image, so that their errors differ more.
            places[:, 1], values[:, layout.SIDEWAYS] = places[:, 1].max() - places[:, 1], -values[:, layout.SIDEWAYS]
            heard += scores(networks[1::2] or networks, places, values, owned)
            with stage("network"), runtime.inferring():
                probabilities[rows[:owned]] = probabilities_of(heard)

        canvases = canvases_of(scene, self.context)
        while some := list(itertools.islice(canvases, batch_size() if self.context.from_front else 1)):
            in_parallel(label, some)
        return Prediction(probabilities)

    @property
    def _cell_m(self) -> float:
        return self.cell or (FRONT_CELL_M if self.context.from_front else ABOVE_CELL_M)

    def _network(self) -> Network:
        return Network(len(self.scaling), self.widths, self.class_count)

    def _crop(
        self, canvas: Canvas, extent: np.ndarray, anchor: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, places and scaled values of a stretched, turned and recoloured piece that holds the anchor."""
        front, mirrored = self.context.from_front, random.choice([-1, 1])
        turn = random.normal(0, 0.015) if front else random.uniform(0, 2 * np.pi)
        stretch = np.exp(random.uniform(-0.12, 0.12) + random.uniform(-1, 1, 2) * [0.08, 0.2]) / self._cell_m
        matrix = (stretch * [1, mirrored])[:, None] * [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
        reach = 0.45 * CROP / stretch if front else np.full(2, 0.3 * CROP.min() / stretch.max())
        middle = canvas.places[anchor] + random.uniform(-reach, reach)
        middle = np.clip(middle, np.minimum(reach, extent / 2), np.maximum(extent - reach, extent / 2))
        half_width = np.abs(np.linalg.inv(matrix)[1]) @ CROP / 2
        strip = np.searchsorted(canvas.places[:, 1], np.array(middle[1] + [-half_width, half_width], np.float32))
        rows, places = _inside(canvas.places, *strip, middle, matrix, CROP, anchor)
        values = canvas.values.take(rows, axis=0)
        values[:, layout.SIDEWAYS] *= mirrored
        values[:, layout.RELIEF] = values[:, layout.RELIEF] * np.exp(random.normal(0, 0.15)) + random.normal(0, 0.1)
        if front:
            values[:, [layout.HEIGHT, layout.HEADROOM]] += random.normal(0, [0.12, 0.25], 2)
        if self.context.coloured:
            _relight(values[:, layout.LIGHT : layout.YELLOW + 1], places, random)
        values = self.scaling(values)
        sensed = values[:, layout.LIGHT + 3 * self.context.coloured :]
        sensed += random.normal(0, 0.1, sensed.shape[1:])
        return rows, places, values


def _relight(colours: np.ndarray, places: np.ndarray, random: np.random.Generator) -> None:
    """Another exposure and white balance, and a shadow or a patch of sun with a straight edge."""
    light, hues = colours[:, 0], colours[:, 1:]
    side = np.clip(places @ np.array([1, random.normal(0, 0.3)], np.float32) - random.uniform(0, CROP[0]), 0, 1)
    light += (light - light.mean()) * random.normal(0.05, 0.2) + random.normal(0.1, 0.25)
    light += (side - side.mean()) * random.normal(0, 0.4)
    hues *= np.float32(np.exp(random.normal(0, 0.35)))
    hues += random.normal(0, [0.02, 0.05], 2)


@kernel
def _inside(
    places: np.ndarray, start: int, stop: int, middle: np.ndarray, matrix: np.ndarray, size: np.ndarray, anchor: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that land in a raster about `middle`, and where. The anchor is moved in, if it fell just outside."""
    start, stop = min(start, anchor), max(stop, anchor + 1)
    rows, moved, count = np.empty(stop - start, np.int64), np.empty((stop - start, 2), np.float32), 0
    for i in range(start, stop):
        y, x = places[i, 0] - middle[0], places[i, 1] - middle[1]
        y, x = matrix[0, 0] * y + matrix[0, 1] * x + size[0] / 2, matrix[1, 0] * y + matrix[1, 1] * x + size[1] / 2
        if i == anchor or (0 <= y < size[0] and 0 <= x < size[1]):
            rows[count] = i
            moved[count, 0], moved[count, 1] = min(max(y, 0), size[0] - 0.01), min(max(x, 0), size[1] - 0.01)
            count += 1
    return rows[:count], moved[:count]
