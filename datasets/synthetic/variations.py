"""Varied copies of a labelled airborne survey: as another scanner would have seen a similar place on other land.

Scenes are in metres with z up.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from urbanbench.benchmark.types import Example, Scene
from urbanbench.datasets.synthetic.hills.relief import Relief

DENSITY_CELL_M = 5
MAX_CROWN_CELL_M = 1.2
NOISE_DEPTHS_M = (0.7, 30.0)
NOISE_HEIGHTS_M = (15.0, 200.0)  # over a point of the survey
HIGH_NOISE_SHARE = 0.25
CLUMP_POINTS = 8
CLUMP_DEVIATIONS_M = (1, 1, 0.15)


def varied_copy(example: Example, density: float, max_points: int, random: np.random.Generator) -> Example:
    """A part of the survey, thinned to at most this density, turned, stretched, and perhaps on hills or with faults.

    Its classes must include ground, building and noise, and its fields be the return numbers.
    """
    thinned = example.select(
        np.flatnonzero(random.random(len(example.scene)) < density / density_of(example.scene.points))
    )
    window = _window(thinned, max_points, random)
    scene, truth = _in_full_leaf(window, random) if random.random() < 0.35 else window
    is_ground = truth.labels == truth.classes.label_named("ground")
    points = _turn_and_stretch(scene.points, random)
    land = random.random()
    if land < 0.4:
        is_building = truth.labels == truth.classes.label_named("building")
        points = drape(points, is_building, random, slope=random.uniform(0.03, 0.4))
    elif land < 0.5:
        points = shear(points, random, slope=random.uniform(0, 0.3))
    if random.random() < 0.25:
        points = add_second_strip(points, random, offset=random.uniform(0.05, 0.2))
    points = points + random.normal(0, 0.1 * random.random() ** 3, points.shape) * [2, 2, 1]

    outliers = noise_points(points, is_ground, 0.003 * random.random() ** 3, random)
    fields = {name: np.append(values, np.ones(len(outliers), values.dtype)) for name, values in scene.fields.items()}
    labels = np.append(truth.labels, np.full(len(outliers), truth.classes.label_named("noise"), np.int16))
    return Example(Scene(np.vstack([points, outliers]), fields=fields), replace(truth, labels=labels, origin=None))


def with_fewer_returns(example: Example, random: np.random.Generator) -> Example:
    """As it is; or without its return numbers, and perhaps with only the last or the first and last returns."""
    if random.random() < 0.65:
        return example
    fields = example.scene.fields
    is_last = fields["return_number"] >= fields["number_of_returns"]
    is_first = fields["return_number"] == 1
    everything = np.ones(len(is_last), bool)
    is_kept = [everything, everything, is_last, is_last | is_first, is_first][random.integers(5)]
    scene, truth = example.select(np.flatnonzero(is_kept))
    return Example(replace(scene, fields={}), truth)


def density_of(points: np.ndarray) -> float:
    """Points per square metre, over the cells that hold any."""
    cell_keys = points[:, :2] // DENSITY_CELL_M @ [1, 1e6]
    area = DENSITY_CELL_M**2 * len(np.unique(cell_keys))
    return len(points) / area


def drape(points: np.ndarray, is_building: np.ndarray, random: np.random.Generator, slope: float) -> np.ndarray:
    """On generated land, which starts at 0. Each block of buildings moves as a whole, up to its higher ground."""
    xy = points[:, :2]
    relief = Relief(random, float(xy.max()), slope, terraces=True, earthworks=2)
    lift = relief(xy)
    if not is_building.any():
        return _raise_by(points, lift)

    cell_size = max(1.0, 1.5 / np.sqrt(density_of(points)))
    cells = (xy[is_building] // cell_size).astype(int)
    footprints = np.zeros(cells.max(axis=0) + 1, bool)
    footprints[*cells.T] = True
    blocks, block_count = ndimage.label(footprints, np.ones((3, 3)))
    block_of = blocks[*cells.T]

    def upper_level(lifts: np.ndarray) -> float:
        return np.quantile(lifts, 0.9)

    building_lift = lift[is_building]
    block_labels = np.arange(1, block_count + 1)
    levels = ndimage.labeled_comprehension(building_lift, block_of, block_labels, upper_level, float, 0)
    lift[is_building] = np.maximum(levels[block_of - 1], building_lift - 1)
    return _raise_by(points, lift)


def shear(points: np.ndarray, random: np.random.Generator, slope: float) -> np.ndarray:
    """Onto one slope, roofs and all."""
    heading = random.uniform(0, 2 * np.pi)
    distances = points[:, :2] @ [np.cos(heading), np.sin(heading)]
    return _raise_by(points, slope * distances)


def add_second_strip(points: np.ndarray, random: np.random.Generator, offset: float) -> np.ndarray:
    """Over half of the area, every other point comes from a flight strip that lies `offset` higher."""
    is_north = points[:, 1] > np.median(points[:, 1])
    in_strip = is_north & (random.random(len(points)) < 0.5)
    return _raise_by(points, np.where(in_strip, offset, 0))


def low_noise_points(ground_points: np.ndarray, single_count: int, random: np.random.Generator) -> np.ndarray:
    """So many points that lie alone under the ground, and about as many again in clumps."""
    clump_count = single_count // CLUMP_POINTS
    positions = ground_points[random.choice(len(ground_points), single_count + clump_count)]
    positions[:, 2] -= _log_uniform(NOISE_DEPTHS_M, len(positions), random)
    clumps = np.repeat(positions[single_count:], CLUMP_POINTS, axis=0)
    clumps += random.normal(0, 1, clumps.shape) * CLUMP_DEVIATIONS_M
    return np.concatenate([positions[:single_count], clumps])


def noise_points(points: np.ndarray, is_ground: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """About this share more points: under the ground, and birds or haze far over it."""
    count = share * len(points) * is_ground.any()
    high = points[random.choice(len(points), round(HIGH_NOISE_SHARE * count))]
    high[:, 2] += _log_uniform(NOISE_HEIGHTS_M, len(high), random)
    low = low_noise_points(points[is_ground], round((1 - HIGH_NOISE_SHARE) * count / 2), random)
    return np.vstack([low, high])


def _log_uniform(limits: tuple[float, float], count: int, random: np.random.Generator) -> np.ndarray:
    low, high = np.log(limits)
    return np.exp(random.uniform(low, high, count))


def _window(example: Example, max_points: int, random: np.random.Generator) -> Example:
    xy = example.scene.points[:, :2]
    distances = np.abs(xy - xy[random.integers(len(xy))]).max(axis=1)
    return example.select(np.sort(np.argsort(distances)[:max_points]))


def _in_full_leaf(example: Example, random: np.random.Generator) -> Example:
    """As under evergreen or summer foliage: pulses end near the top of each crown, and have one return."""
    scene, truth = example
    leafy_labels = [label for label, name in enumerate(truth.classes.names) if "vegetation" in name]
    is_leaf = np.isin(truth.labels, leafy_labels)
    cell_size = random.uniform(1, 3) / np.sqrt(density_of(scene.points))
    _, cell_of = np.unique(scene.points[:, :2] // min(cell_size, MAX_CROWN_CELL_M) @ [1, 1e6], return_inverse=True)
    tops = np.full(cell_of.max() + 1, -np.inf)
    np.maximum.at(tops, cell_of[is_leaf], scene.points[is_leaf, 2])
    depths = tops[cell_of] - scene.points[:, 2]
    is_seen = depths < random.exponential(random.uniform(0.2, 1.5), len(depths))
    is_single = is_leaf & (random.random(len(depths)) < random.uniform(0.5, 1))
    fields = {name: np.where(is_single, 1, values) for name, values in scene.fields.items()}
    return Example(replace(scene, fields=fields), truth).select(np.flatnonzero(is_seen))


def _turn_and_stretch(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The result starts at 0."""
    centred = points - points.mean(axis=0)
    scale = random.lognormal(0.05, 0.15)
    stretched = centred * scale * random.lognormal(0, [0.1, 0.1, 0.15])
    turned = (stretched[:, 0] + 1j * stretched[:, 1]) * np.exp(1j * random.uniform(0, 2 * np.pi))
    moved = np.column_stack([turned.real, turned.imag, stretched[:, 2]])
    return moved - moved.min(axis=0)


def _raise_by(points: np.ndarray, heights: np.ndarray) -> np.ndarray:
    raised = points.copy()
    raised[:, 2] += heights
    return raised
