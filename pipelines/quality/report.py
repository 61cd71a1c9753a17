"""The offline report on a labelled folder: each file from above, with its figures, the most doubtful first."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from urbanbench.benchmark.errors import note
from urbanbench.benchmark.system.ownership import Output
from urbanbench.benchmark.system.progress import with_progress
from urbanbench.benchmark.types import Classes, Prediction
from urbanbench.pipelines.models.model import TRAINING_SUMMARY, Model
from urbanbench.pipelines.quality.findings import TOLERANCES, Assessment, assess, rounded, warn_of
from urbanbench.pipelines.tiles.labelling import LabelledInput

FOLDER = "report"
PAGE = "index.html"
POINTS_PER_PIXEL = 4
EXTENT_QUANTILES = (0.0005, 0.9995)  # so that a far outlier does not shrink the picture
PAPER = (255, 255, 255)


class TileEntry(NamedTuple):
    name: str
    size: int
    picture: str
    assessment: Assessment


def report_output(folder: Path, overwrite: bool) -> Output:
    return Output(folder / FOLDER, FOLDER, [PAGE], overwrite=overwrite)


def write_report(output: Output, inputs: Sequence[LabelledInput], model: Model[Prediction]) -> None:
    """It also warns of the files that are unlike the training data."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    top = os.path.commonpath([each.source.path.absolute().parent for each in inputs])
    entries = []
    with output.draft() as draft:
        for index, labelled in enumerate(with_progress(inputs, "reporting", "file")):
            sample = labelled.sample()
            predicted = sample.pick(labelled.labels())
            picture = f"{index}.png"
            plan_view(sample.points, predicted.labels, model.classes).save(draft / picture)
            name = labelled.source.path.absolute().relative_to(top).as_posix()
            entries.append(TileEntry(name, sample.size, picture, assess(sample, predicted, model)))
        entries.sort(key=lambda entry: entry.assessment.doubt, reverse=True)

        templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
        page = templates.get_template("report.html").render(
            entries=entries,
            classes=model.classes,
            is_compared=bool(model.about.get(TRAINING_SUMMARY)),
            tolerances=TOLERANCES,
            rounded=rounded,
        )
        (draft / PAGE).write_text(page, "utf-8", "replace")
    warn_of({entry.name: entry.assessment for entry in entries})
    note(f"Report: {output.folder / PAGE}")


def plan_view(points: np.ndarray, labels: np.ndarray, classes: Classes) -> Image.Image:
    """Each pixel has the class of its highest point. North is up."""
    if not len(points):
        return Image.new("RGB", (1, 1), PAPER)
    low, high = np.quantile(points[:, :2], EXTENT_QUANTILES, axis=0)
    extent = high - low
    pixel_m = max(np.sqrt(POINTS_PER_PIXEL * extent.prod() / len(points)), extent.max() / 1000, 1e-6)
    width, height = (extent / pixel_m).astype(int) + 1
    lowest_first = np.argsort(points[:, 2])
    x, y = np.clip((points[lowest_first, :2] - low) / pixel_m, 0, [width - 1, height - 1]).astype(int).T
    pixels = np.full((height, width, 3), PAPER, np.uint8)
    pixels[height - 1 - y, x] = classes.paint(labels[lowest_first])
    return Image.fromarray(pixels)
