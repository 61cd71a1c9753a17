"""A record's picture of a building model from above: its roofs, and how far the points lie from them."""

import colorsys
from itertools import compress

import numpy as np
from PIL import Image, ImageDraw

from urbanbench.benchmark.tasks.building_metrics import BuildingComparison
from urbanbench.benchmark.tasks.pictures import PAPER, RIGHT, WRONG

SIDE_PX = 780
OVERSAMPLING = 2
MAX_WIDTH_M = 250.0  # of a larger survey, the part about its middle building is shown
MARGIN_M = 5.0
FULL_RED_M = 0.5
POINT_RADIUS_M = 0.2
EDGE_COLOUR = (40, 40, 40)


def building_panels(comparison: BuildingComparison) -> dict[str, np.ndarray]:
    points = comparison.truth.points[comparison.scored_rows]
    low, width = _window(points[:, :2])
    side = SIDE_PX * OVERSAMPLING

    def pixels(positions: np.ndarray) -> list[list[float]]:
        scaled = (positions[:, :2] - low) * side / width
        return np.column_stack([scaled[:, 0], side - scaled[:, 1]]).tolist()

    roofs, errors = (Image.new("RGB", (side, side), PAPER) for _ in range(2))
    faces: list[tuple[list[np.ndarray], np.ndarray]] = []
    for solid in comparison.solids:
        faces += compress(zip(solid.faces(), solid.normals, strict=True), solid.is_roof)
    draw = ImageDraw.Draw(roofs)
    for (outline, *holes), normal in sorted(faces, key=lambda face: -np.ptp(face[0][0][:, :2], axis=0).prod()):
        draw.polygon(pixels(outline), _colour_of(normal), EDGE_COLOUR)
        for hole in holes:  # what lies in it is smaller, and so comes later
            draw.polygon(pixels(hole), PAPER, EDGE_COLOUR)

    redness = np.minimum(comparison.distances[comparison.scored_rows] / FULL_RED_M, 1)
    order = np.argsort(redness)
    order = order[(np.abs(points[order, :2] - low - width / 2) < width / 2).all(axis=1)]
    colours = (redness[order, None] * WRONG + (1 - redness[order, None]) * RIGHT).astype(int).tolist()
    draw = ImageDraw.Draw(errors)
    for position, colour in zip(pixels(points[order]), colours, strict=True):
        draw.circle(position, POINT_RADIUS_M * side / width, tuple(colour))
    titles = ("Roofs from above (hue: azimuth, grey: flat)", f"Distance of the points (red is {FULL_RED_M} m)")
    return {title: np.asarray(image.reduce(OVERSAMPLING)) for title, image in zip(titles, (roofs, errors), strict=True)}


def _window(xy: np.ndarray) -> tuple[np.ndarray, float]:
    """The least corner of a square, and its side."""
    middle = xy[np.abs(xy - np.median(xy, axis=0)).sum(axis=1).argmin()]
    if np.ptp(xy, axis=0).max() > MAX_WIDTH_M:
        xy = xy[(np.abs(xy - middle) < MAX_WIDTH_M / 2).all(axis=1)]
    width = np.ptp(xy, axis=0).max() + 2 * MARGIN_M
    return (xy.min(axis=0) + xy.max(axis=0) - width) / 2, width


def _colour_of(normal: np.ndarray) -> tuple[int, ...]:
    east, north, _ = normal
    hue = np.arctan2(east, north) / (2 * np.pi) % 1
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, np.hypot(east, north) ** 0.7 * 0.8, 0.88))
