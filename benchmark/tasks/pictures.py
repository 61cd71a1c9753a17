"""A thinned scene with truth and prediction, and its picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from urbanbench.benchmark.images import resized_labels
from urbanbench.benchmark.photos import Photo
from urbanbench.benchmark.space.upright import Upright, unit
from urbanbench.benchmark.storage.records import PICTURE, SCENE
from urbanbench.benchmark.types import VOID, Classes, Example

DRAWN_POINTS, SAVED_POINTS = 400_000, 60_000
WIDTH, MARGIN, LINE = 1600, 12, 26
PAPER, WRONG, RIGHT = (255, 255, 255), (215, 30, 30), (205, 205, 205)


class Preview(Protocol):
    def save(self, folder: Path) -> None: ...


@dataclass
class PointPreview:
    classes: Classes
    points: np.ndarray  # local metres, z up
    colours: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    towards_viewer: np.ndarray

    @classmethod
    def of(cls, example: Example, prediction: np.ndarray) -> "PointPreview":
        scene, truth = example
        rows = np.flatnonzero(np.isfinite(scene.points).all(axis=1))
        if len(rows) > DRAWN_POINTS:
            rows = rows[np.random.default_rng(0).random(len(rows)) < DRAWN_POINTS / len(rows)]
        frame = Upright.of(scene)
        points = frame.points(scene.points[rows])
        if scene.colours is None:
            low, high = np.quantile(points[:, 2], [0.01, 0.99]) if len(rows) else (0, 1)
            colours = np.repeat(np.interp(points[:, 2:], [low, high], [40, 220]).astype(np.uint8), 3, axis=1)
        else:
            colours = scene.colours[rows]
        towards = (
            np.zeros(3) if scene.normals is None else frame.rotation @ np.nansum(scene.normals[rows[::50]], axis=0)
        )
        return cls(truth.classes, points, colours, truth.labels[rows], prediction[rows], towards)

    def save(self, folder: Path) -> None:
        kept = np.random.default_rng(0).random(len(self.points)) * len(self.points) < SAVED_POINTS
        np.savez(
            folder / SCENE,
            points=np.clip(self.points[kept], -1e30, 1e30).astype(np.float32),
            colours=self.colours[kept],
            truth=self.truth[kept],
            prediction=self.prediction[kept],
            class_names=np.array(self.classes.names),
            class_colours=np.array(self.classes.colours, np.uint8),
        )
        if len(self.points) > 1:
            shown = self._visible()
            layers = comparison(self.classes, self.colours, self.truth, self.prediction)
            panels = {title: np.vstack([layer, np.array([PAPER], np.uint8)])[shown] for title, layer in layers.items()}
            sheet(panels, self.classes).save(folder / PICTURE, compress_level=1)

    def _visible(self) -> np.ndarray:
        """The point that each pixel shows, or -1: a row of facades is seen from the front, all else from above."""
        low, high = np.quantile(self.points[::7], [0.002, 0.998], axis=0)
        inner = np.clip(self.points[::7], low, high)
        variances, axes = np.linalg.eigh(np.cov(inner[:, :2].T, ddof=0))
        front = np.append(axes[:, 0], 0) * np.copysign(1, axes[:, 0] @ self.towards_viewer[:2])
        up = np.array([0.0, 0.0, 1.0])
        from_front = variances[0] < 4 * inner[:, 2].var() and abs(unit(self.towards_viewer)[2]) < 0.5
        if not from_front and variances[1] < 4 * variances[0]:
            front = np.array([0.0, -1.0, 0.0])  # north is up, unless turning saves much room
        view = np.stack([np.cross(up, front), -up, front] if from_front else [np.cross(up, front), front, up])
        x, y, nearness = view @ self.points.T
        (left, right), (top, bottom) = np.quantile([x, y], [0.0005, 0.9995], axis=1).T
        across, down = max(right - left, 1e-6), max(bottom - top, 1e-6)
        width = WIDTH if across > 2.5 * down else WIDTH // 2
        scale = min(width / across, WIDTH / 2 / down)
        grain = max(1, round(scale * np.sqrt(across * down / len(x))))  # pixels a point, so that surfaces close
        shown = np.full((int(down * scale / grain) + 1, int(across * scale / grain) + 1), -1)
        order = np.argsort(nearness)
        order = order[((x >= left) & (x <= right) & (y >= top) & (y <= bottom))[order]]
        shown[((y[order] - top) * scale / grain).astype(int), ((x[order] - left) * scale / grain).astype(int)] = order
        return shown.repeat(grain, axis=0).repeat(grain, axis=1)


@dataclass
class PhotoPreview:
    classes: Classes
    photo: Photo
    truth: np.ndarray
    prediction: np.ndarray

    def save(self, folder: Path) -> None:
        pixels = self.photo.pixels(WIDTH // 3)
        truth, prediction = (
            resized_labels(labels, (pixels.shape[1], pixels.shape[0])) for labels in (self.truth, self.prediction)
        )
        sheet(comparison(self.classes, pixels, truth, prediction), self.classes).save(
            folder / PICTURE, compress_level=1
        )


def comparison(
    classes: Classes, colours: np.ndarray, truth: np.ndarray, prediction: np.ndarray
) -> dict[str, np.ndarray]:
    verdict = np.where(truth == VOID, 0, 1 + (truth != prediction))
    return {
        "Input": colours,
        "Truth (black: unlabelled)": classes.paint(truth),
        "Prediction": classes.paint(prediction),
        "Errors (red)": np.array([(238, 238, 238), RIGHT, WRONG], np.uint8)[verdict],
    }


def sheet(panels: dict[str, np.ndarray], classes: Classes) -> Image.Image:
    """Titled panels of one size, under a legend."""
    font = ImageFont.load_default(16)
    height, width = next(iter(panels.values())).shape[:2]
    step = max(width, 200) + MARGIN
    columns = next(count for count in (4, 2, 1) if count == 1 or count * step < WIDTH * 1.1)
    page_width = columns * step + MARGIN
    legend = _flow([font.getlength(name) + 40 for name in classes.names], page_width)
    top = legend[-1][1] + LINE if legend else MARGIN
    page = Image.new("RGB", (page_width, top + -(-len(panels) // columns) * (height + LINE) + MARGIN), PAPER)
    draw = ImageDraw.Draw(page)
    for (x, y), name, colour in zip(legend, classes.names, classes.colours, strict=True):
        draw.rectangle((x, y + 2, x + 14, y + 16), colour, "black")
        draw.text((x + 20, y), name, "black", font)
    for index, (title, pixels) in enumerate(panels.items()):
        x, y = MARGIN + index % columns * step, top + index // columns * (height + LINE)
        draw.text((x, y + 4), title, "black", font)
        page.paste(Image.fromarray(pixels), (x, y + LINE))
    return page


def _flow(widths: Sequence[float], page_width: int) -> list[tuple[int, int]]:
    places, x, y = [], MARGIN, MARGIN
    for width in widths:
        if x + width > page_width and x > MARGIN:
            x, y = MARGIN, y + LINE
        places.append((x, y))
        x += int(width)
    return places
