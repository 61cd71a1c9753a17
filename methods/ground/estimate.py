"""The terrain model of a cloud: the height of the ground under each point, and whether the point is on it."""

from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.system.threads import in_blocks, kernel
from urbanbench.methods.geometry.cloud import Cloud
from urbanbench.methods.ground.cells import BinnedPoints, Cells, bin_points
from urbanbench.methods.ground.filtering import find_ground_cells
from urbanbench.methods.ground.local_planes import fit_local_planes
from urbanbench.methods.ground.patches import RasterPatch, split_into_patches
from urbanbench.methods.ground.settings import TerrainSettings
from urbanbench.methods.ground.trend import HEIGHT, SLOPE_X, SLOPE_Y, fit_trend, slopes_of

ON, ABOVE, BELOW = range(3)  # where a point lies, relative to the ground
OWN_POINT_SHARE = 0.2  # the weight of a ground cell's lowest point in its final plane
EXTRA_DEPTH_M = 0.5  # ground points may lie this much further under their planes than over them
NEIGHBOUR_TOLERANCE_SHARE = 0.9  # of a neighbouring cell's tolerance, for a point that is not its own
MAX_STEP_M = 15.0  # between two levels of ground in one cell
LAND_TREND_M = 32.0
DEFAULT_SETTINGS = TerrainSettings()


class Terrain(NamedTuple):
    """For each point, in the cloud's coordinates."""

    ground: np.ndarray  # the height of the ground
    trend: np.ndarray  # and of the land, without its banks and ditches
    is_low_noise: np.ndarray


class GroundFit(NamedTuple):
    """For each point."""

    heights: np.ndarray  # over the ground
    sides: np.ndarray
    tolerances: np.ndarray  # the most that a ground point may have there
    slopes: np.ndarray  # of the ground


class TerrainModel(NamedTuple):
    """A plane for each cell of one patch."""

    points: BinnedPoints
    cells: Cells
    is_ground: np.ndarray  # a raster
    planes: np.ndarray  # by flat index
    tolerance: np.ndarray  # how far above each plane a ground point may lie


def ground_sides(cloud: Cloud, settings: TerrainSettings = DEFAULT_SETTINGS) -> np.ndarray:
    """ON, ABOVE or BELOW for each point."""
    sides = np.empty(len(cloud), np.int8)
    for patch in split_into_patches(cloud.points, settings.points_per_cell):
        sides[patch.rows] = _classify(_fit_model(patch, cloud, settings), patch.owned)
    return sides


def fit_ground(cloud: Cloud) -> GroundFit:
    heights, tolerances, slopes = np.empty((3, len(cloud)), np.float32)
    sides = np.empty(len(cloud), np.int8)
    for patch in split_into_patches(cloud.points, DEFAULT_SETTINGS.points_per_cell):
        model = _fit_model(patch, cloud, DEFAULT_SETTINGS)
        cells = model.points.cell_of[: patch.owned]
        ground = _plane_heights(model.points, model.planes, patch.owned)
        heights[patch.rows] = model.points.z[: patch.owned] - ground
        sides[patch.rows] = _classify(model, patch.owned)
        tolerances[patch.rows] = model.tolerance.take(cells)
        slopes[patch.rows] = slopes_of(model.planes, model.cells.size).take(cells)
    return GroundFit(heights, sides, tolerances, slopes)


def terrain_of(cloud: Cloud) -> Terrain:
    ground = np.empty(len(cloud), np.float32)
    trend = np.empty(len(cloud), np.float32)
    is_low_noise = np.empty(len(cloud), bool)
    for patch in split_into_patches(cloud.points, DEFAULT_SETTINGS.points_per_cell):
        model = _fit_model(patch, cloud, DEFAULT_SETTINGS)
        trend_planes = fit_trend(model.cells, model.is_ground, LAND_TREND_M).reshape(-1, 3)
        ground[patch.rows] = _plane_heights(model.points, model.planes, patch.owned)
        trend[patch.rows] = _plane_heights(model.points, trend_planes, patch.owned)
        is_low_noise[patch.rows] = _classify(model, patch.owned) == BELOW
    return Terrain(ground, trend, is_low_noise)


def _fit_model(patch: RasterPatch, cloud: Cloud, settings: TerrainSettings) -> TerrainModel:
    frame = cloud.frame
    origin = frame.rotation @ frame.origin * frame.scale
    points, cells = bin_points(patch.points, origin[:2], patch.bounds, patch.cell_size)
    is_ground, trend = find_ground_cells(cells, settings)

    # Ground cells get their local planes, and the rest are interpolated.
    ground_cells = np.flatnonzero(is_ground)
    fits = fit_local_planes(cells, is_ground, trend, ground_cells, settings, OWN_POINT_SHARE)
    planes = fit_trend(cells, is_ground, 2 * cells.size).reshape(-1, 3)
    planes[ground_cells] = fits.planes

    roughness = np.zeros(is_ground.size, np.float32)
    roughness[ground_cells] = fits.roughness
    slopes = slopes_of(planes, cells.size)
    tolerance = settings.points.max_height(patch.spacing, roughness, slopes)
    return TerrainModel(points, cells, is_ground, planes, tolerance)


def _classify(model: TerrainModel, count: int) -> np.ndarray:
    """ON, ABOVE or BELOW for the first `count` points."""
    sides = np.empty(count, np.int8)
    in_blocks(_classify_block, count, model, sides, block=1 << 16)
    return sides


@kernel
def _plane_height(planes: np.ndarray, cell: int, x: float, y: float) -> float:
    return planes[cell, HEIGHT] + planes[cell, SLOPE_X] * x + planes[cell, SLOPE_Y] * y


@kernel
def _plane_heights(points: BinnedPoints, planes: np.ndarray, count: int) -> np.ndarray:
    heights = np.empty(count, np.float32)
    for i in range(count):
        heights[i] = _plane_height(planes, points.cell_of[i], points.x[i], points.y[i])
    return heights


@kernel
def _classify_block(start: int, stop: int, model: TerrainModel, sides: np.ndarray) -> None:
    points, cells, is_ground, planes, tolerance = model
    rows, columns = is_ground.shape
    neighbour_count = 3 if cells.size <= 1 else 7  # a sparse survey leaves many cells empty
    for i in range(start, stop):
        cell = points.cell_of[i]
        x = points.x[i]
        y = points.y[i]
        z = points.z[i]
        residual = z - _plane_height(planes, cell, x, y)
        if residual > tolerance[cell]:
            sides[i] = ABOVE
        elif residual < -tolerance[cell] - EXTRA_DEPTH_M:
            sides[i] = BELOW
        else:
            sides[i] = ON
        if sides[i] == ON or residual > MAX_STEP_M:
            continue

        # A cell that a step runs through has ground at two levels, and the other's plane is a neighbour's.
        row, column = divmod(cell, columns)
        near_x = 1 if x > 0 else -1
        near_y = 1 if y > 0 else -1
        nearest_first = (
            (near_x, 0),
            (0, near_y),
            (near_x, near_y),
            (-near_x, 0),
            (0, -near_y),
            (-near_x, near_y),
            (near_x, -near_y),
        )
        for index in range(neighbour_count):
            row_step, column_step = nearest_first[index]
            other_row = row + row_step
            other_column = column + column_step
            if 0 <= other_row < rows and 0 <= other_column < columns and is_ground[other_row, other_column]:
                other = cell + row_step * columns + column_step
                other_height = _plane_height(planes, other, x - row_step, y - column_step)
                if abs(z - other_height) < NEIGHBOUR_TOLERANCE_SHARE * tolerance[other]:
                    sides[i] = ON
        if is_ground[row, column] and z == cells.z[row, column]:
            sides[i] = ON
