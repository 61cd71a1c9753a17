"""The surveys that the ground filter's settings are chosen on: IGN's and AHN's tiles, varied, and generated hills."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np

from urbanbench.benchmark.types import BUILDING_CODE, GROUND_CODE, Scene
from urbanbench.datasets.synthetic.hills.dataset import GROUND, Hills
from urbanbench.datasets.synthetic.variations import add_second_strip, density_of, drape, low_noise_points, shear
from urbanbench.methods.geometry.cloud import Cloud

# ASPRS class codes
OTHER_CODE = 1
LOW_NOISE_CODE = 7
UNSCORED_CODES = (3, 9)  # grass and water, which surveys draw differently

DENSE_SURVEYS = {  # of the two benchmark datasets, only the training side
    "lidarhd": "ign_lidarhd/*_7705[05]_*.laz",
    "delft": "delft_ahn3/*_1.laz",
    "wassenaar": "ahn_extra/part_*.laz",
    "small": "ahn_extra/small.laz",
}
GENERATED_SEEDS = 6

MEDIUM_DENSITY = 5  # points per square metre
THINNED_DENSITY = 1
THINNED_NOISE_M = 0.07  # in z; three times this in x and y
SHEAR_SLOPE = 0.6
STRIP_OFFSET_M = 0.08


class TerrainCase(NamedTuple):
    group: str
    cloud: Cloud
    is_ground: np.ndarray
    scored: np.ndarray


def cases(data: Path) -> Iterator[TerrainCase]:
    random = np.random.default_rng(0)
    for name, pattern in DENSE_SURVEYS.items():
        points, codes, is_last_return = _read(sorted(data.glob(pattern)))
        yield _case("dense", points, codes)
        two_strips = add_second_strip(points, random, STRIP_OFFSET_M)
        yield _case("dense, noisy", *_add_low_noise(two_strips, codes, random))
        if name != "small":
            yield from _steep_cases(points, codes, random)
            yield from _thinned_cases(points, codes, is_last_return, random)
    for path in sorted(data.glob("ign_sparse/*.laz")):
        yield from _sparse_cases(path, random)
    for seed in range(GENERATED_SEEDS):
        yield from _generated_cases(seed)


def _steep_cases(points: np.ndarray, codes: np.ndarray, random: np.random.Generator) -> Iterator[TerrainCase]:
    kept = random.random(len(points)) < MEDIUM_DENSITY / density_of(points)
    draped = drape(points, codes == BUILDING_CODE, random, slope=0.3)
    yield _case("dense, on hills", draped[kept], codes[kept])
    yield _case("dense, sheared", shear(points[kept], random, SHEAR_SLOPE), codes[kept])


def _thinned_cases(
    points: np.ndarray, codes: np.ndarray, is_last_return: np.ndarray, random: np.random.Generator
) -> Iterator[TerrainCase]:
    share = THINNED_DENSITY / density_of(points[is_last_return])
    kept = is_last_return & (random.random(len(points)) < share)
    for group, slope in (("thinned", 0.03), ("thinned, on hills", 0.3)):
        draped = drape(points, codes == BUILDING_CODE, random, slope)
        draped += random.normal(0, THINNED_NOISE_M, points.shape) * [3, 3, 1]
        yield _case(group, *_add_low_noise(draped[kept], codes[kept], random))


def _sparse_cases(path: Path, random: np.random.Generator) -> Iterator[TerrainCase]:
    points, codes, _ = _read([path])
    is_west = points[:, 0] < np.median(points[:, 0])
    yield _case("sparse", points[is_west], codes[is_west])
    east_points = points[~is_west]
    east_codes = codes[~is_west]
    east_points -= east_points.min(axis=0)
    yield _case("sparse, on hills", drape(east_points, east_codes == BUILDING_CODE, random, slope=0.25), east_codes)


def _generated_cases(seed: int) -> Iterator[TerrainCase]:
    slope = (0.03, 0.15, 0.4)[seed % 3]
    houses = (6, 12)[seed % 2]
    trees = (4, 25)[seed % 2]
    hall = 70 if seed == 0 else 0
    town = Hills(250, 0.9, slope, houses=houses, hall=hall, noise=0.07, seed=seed)
    country = Hills(450, 0.2, slope, earthworks=4, houses=0.4, trees=trees, noise=0.1, seed=seed)
    for group, hills in (("generated town", town), ("generated country", country)):
        scene, truth = hills.survey(0)
        codes = np.where(truth.labels == GROUND, GROUND_CODE, OTHER_CODE)
        yield _case(group, scene.points, codes)


def _case(group: str, points: np.ndarray, codes: np.ndarray) -> TerrainCase:
    cloud = Cloud(Scene(points))
    return TerrainCase(group, cloud, is_ground=codes == GROUND_CODE, scored=~np.isin(codes, UNSCORED_CODES))


def _read(paths: list[Path]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points, their class codes, and which are last returns."""
    files = [laspy.read(path) for path in paths]
    points = np.concatenate([las.xyz for las in files])
    codes = np.concatenate([las.classification for las in files])
    return_numbers = np.concatenate([np.array(las.return_number) for las in files])
    return_counts = np.concatenate([np.array(las.number_of_returns) for las in files])
    return points - points.min(axis=0), codes, return_numbers == return_counts


def _add_low_noise(points: np.ndarray, codes: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """0.2% more points, under the ground."""
    noise = low_noise_points(points[codes == GROUND_CODE], len(points) // 1000, random)
    noise_codes = np.full(len(noise), LOW_NOISE_CODE)
    return np.concatenate([points, noise]), np.concatenate([codes, noise_codes])
