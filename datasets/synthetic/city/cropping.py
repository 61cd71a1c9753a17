"""Crops a city model to the square that the sensors fly over, and makes up ground wherever it has none."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from urbanbench.benchmark.geometry.meshes import Mesh
from urbanbench.benchmark.geometry.neighbours import nearest_neighbours
from urbanbench.benchmark.geometry.polygons import triangle_soup
from urbanbench.benchmark.geometry.ray_casting import RayCaster
from urbanbench.datasets.synthetic.city.painting import BUILDING, GROUND, ROAD, ROOF, ProceduralTexture, random_colours

SURROUNDINGS_M = 30.0  # beyond the square: they hide things, and show in photos
TERRAIN_LABELS = (GROUND, ROAD)
ROOF_SAMPLES = 4000
NON_ROOF_WEIGHT = 1e-9  # so that a model with no roofs has a densest square too

GROUND_CELL_M = 4.0  # of the ground that is made up
INTERPOLATION_NEIGHBOURS = 24
FOOT_NEIGHBOURS = 96  # a vertex is at the foot of a wall if it is about the lowest of this many
FOOT_TOLERANCE_M = 0.5
DOWN = np.array([0.0, 0.0, -1.0])


def crop_model(model: Mesh, size: float, centre: tuple[float, float] | None, seed: int) -> tuple[Mesh, np.ndarray]:
    """The faces in and around a square; and the least and the greatest x and y that are scored."""
    assert model.labels is not None and isinstance(model.texture, ProceduralTexture)
    middle = np.array(centre) if centre else _densest_square(model, size)
    square_low = middle - size / 2
    square_high = middle + size / 2
    corners = model.vertices[model.faces, :2]
    face_low = corners.min(axis=1)
    face_high = corners.max(axis=1)

    def faces_within(margin: float) -> np.ndarray:
        overlaps = (face_low < square_high + margin) & (face_high > square_low - margin)
        return overlaps.all(axis=1) & (model.areas > 0)

    is_inside = faces_within(0)
    if not is_inside.any():
        span = f"{face_low.min(axis=0)} to {face_high.max(axis=0)}"
        raise ValueError(f"it has nothing within {size / 2:g} m of dataset.centre; it spans {span}")
    has_terrain = np.isin(model.labels[is_inside], TERRAIN_LABELS).any()
    padding = 0.0 if has_terrain else GROUND_CELL_M
    low = face_low[is_inside].min(axis=0) - padding
    high = face_high[is_inside].max(axis=0) + padding
    bounds = np.clip([low, high], square_low, square_high)

    is_kept = faces_within(SURROUNDINGS_M)
    triangles = model.vertices[model.faces[is_kept]]
    labels = model.labels[is_kept]
    ground = _missing_ground(triangles, labels, bounds)
    all_labels = np.append(labels, np.full(len(ground), GROUND, labels.dtype))
    one_object = np.zeros(len(all_labels))
    colours = random_colours(all_labels, one_object, seed)
    colours[: len(labels)] = model.texture.colours[is_kept]
    mesh = triangle_soup(np.concatenate([triangles, ground]), all_labels)
    return replace(mesh, texture=ProceduralTexture(colours)), bounds


def _densest_square(model: Mesh, size: float) -> np.ndarray:
    """The middle of the square that holds the most roof, or the most of anything."""
    weights = model.areas * np.where(model.labels == ROOF, 1, NON_ROOF_WEIGHT)
    # A systematic sample of the faces, by weight.
    steps = np.linspace(0, weights.sum(), ROOF_SAMPLES, endpoint=False)
    faces = np.searchsorted(np.cumsum(weights), steps, "right")
    faces = np.minimum(faces, len(weights) - 1)
    samples = model.centres[faces, :2]

    tree = KDTree(samples)
    counts = tree.query_ball_point(samples, size / 2, p=np.inf, return_length=True)
    best = samples[counts.argmax()]
    in_square = samples[tree.query_ball_point(best, size / 2, p=np.inf)]
    middle = (in_square.min(axis=0) + in_square.max(axis=0)) / 2
    return np.round(middle)


def _missing_ground(triangles: np.ndarray, labels: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Two triangles for each cell of a grid that needs ground, as high as the terrain or the walls' feet nearby."""
    axes = [np.arange(low - GROUND_CELL_M, high + 2 * GROUND_CELL_M, GROUND_CELL_M) for low, high in bounds.T]
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    cell_middles = nodes[1:, 1:] - GROUND_CELL_M / 2
    is_terrain = np.isin(labels, TERRAIN_LABELS)
    if is_terrain.any():
        ground_points = triangles[is_terrain].reshape(-1, 3)
        # Terrain often has holes where buildings stand, so a cell is covered by any face at all.
        needs_ground = ~_is_covered(cell_middles, triangles)
    else:
        ground_points = _feet_of_walls(triangles, labels)
        needs_ground = np.ones(cell_middles.shape[:2], bool)

    nodes = np.dstack([nodes, _interpolate_heights(ground_points, nodes)])
    south_west = nodes[:-1, :-1][needs_ground]
    south_east = nodes[1:, :-1][needs_ground]
    north_east = nodes[1:, 1:][needs_ground]
    north_west = nodes[:-1, 1:][needs_ground]
    lower = np.stack([south_west, south_east, north_east], axis=1)
    upper = np.stack([south_west, north_east, north_west], axis=1)
    return np.concatenate([lower, upper])


def _is_covered(grid: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Whether a vertical ray through each x and y of a grid meets a triangle."""
    xy = grid.reshape(-1, 2)
    above_all = triangles[..., 2].max() + 1
    starts = np.column_stack([xy, np.full(len(xy), above_all)])
    faces = RayCaster(triangle_soup(triangles)).cast(starts, DOWN)[0]
    return (faces >= 0).reshape(grid.shape[:2])


def _feet_of_walls(triangles: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The locally lowest vertices of the walls, or of all the faces if there are no walls."""
    if BUILDING in labels:
        triangles = triangles[labels == BUILDING]
    vertices = triangles.reshape(-1, 3)
    xy = vertices[:, :2]
    z = vertices[:, 2]
    neighbours = nearest_neighbours(xy, xy, FOOT_NEIGHBOURS)[1]
    lowest_nearby = z[neighbours].min(axis=1)
    return vertices[z <= lowest_nearby + FOOT_TOLERANCE_M]


def _interpolate_heights(points: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """At each x and y of a grid, by inverse distance weighting of the k nearest neighbours."""
    distances, neighbours = nearest_neighbours(points[:, :2], grid.reshape(-1, 2), INTERPOLATION_NEIGHBOURS)
    weights = 1 / (distances + GROUND_CELL_M) ** 2
    heights = np.average(points[neighbours, 2], axis=1, weights=weights)
    return heights.reshape(grid.shape[:2])
