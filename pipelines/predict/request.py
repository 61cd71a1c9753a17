"""What the user has asked `predict` for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from urbanbench.benchmark.config.building import Threads
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.system.devices import DeviceName, using_device
from urbanbench.benchmark.system.ownership import Output
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.formats.geotiff import GEOTIFF_SUFFIXES, RasterKind
from urbanbench.formats.scenes.inputs import InputCloud
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.models.ready import model_file

DEFAULT_MODEL = "urbanbench.model"  # which `train` writes
MIN_CELL_M = 0.05
MAX_CELL_M = 1000

PointCount = Annotated[int, Field(ge=1000)]


@dataclass
class PredictSettings:
    model: Any  # a `Model`, or the name or path of one; None if the user gave none
    method: dict[str, Any] | None  # the config of one that needs no training, in place of a model
    rules: dict[str, Any] | None
    default_rules: dict[str, Any]
    input: Path
    output: Path
    raster: RasterKind | None
    cell: Annotated[float, Field(ge=MIN_CELL_M, le=MAX_CELL_M)]
    footprints: Path | None
    footprint_layer: str | None
    footprint_id: str | None
    outlines: Path | None
    report: bool
    up: str | list[float] | None
    metres_per_unit: float | None
    threads: Threads
    device: DeviceName
    overwrite: bool
    trust: list[str]
    tile_points: PointCount | None
    margin_points: PointCount | None
    ray: str | None

    def __post_init__(self) -> None:
        self.output = self.output.expanduser()
        self.footprints = self.footprints and self.footprints.expanduser()
        self.outlines = self.outlines and self.outlines.expanduser()
        if self.output.suffix.lower() in GEOTIFF_SUFFIXES:
            self.raster = self.raster or "dtm"
        elif self.raster:
            raise UserError(f"{self.output}: with raster={self.raster}, the output must be a .tif file")
        elif self.model is None and not self.method:
            self.model = DEFAULT_MODEL


class Target(NamedTuple):
    """One input, and the path that is made from it."""

    source: InputCloud
    path: Path


@dataclass
class Request:
    settings: PredictSettings
    targets: list[Target]
    is_batch: bool  # the input is a folder or a glob, and the output a folder

    def output_of(self, target: Target) -> Output:
        """Through which it is written, so that neither an input nor a file that the user has changed is lost."""
        source, path = target
        side_files = source.side_files(path)
        inputs = [*source.named_paths(), *side_files, *self._model_paths()]
        side_names = [path.with_suffix(file.suffix).name for file in side_files]
        output = Output.file(path, source.content_hash, self.settings.overwrite, inputs)
        return replace(output, expected=[*side_names, path.name])

    def load_model(self, default: str = DEFAULT_MODEL) -> Model[Any]:
        model = self.settings.model or default
        return model if isinstance(model, Model) else Model.load(model_file(model), self.settings.trust)

    def input_paths(self) -> list[Path]:
        return [path for target in self.targets for path in target.source.named_paths()] + self._model_paths()

    def _model_paths(self) -> list[Path]:
        model = self.settings.model
        return [model_file(model)] if isinstance(model, str | Path) else []

    @contextmanager
    def using_hardware(self) -> Iterator[None]:
        with using_threads(self.settings.threads), using_device(self.settings.device):
            yield
