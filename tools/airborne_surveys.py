"""What the ready model `airborne` learns from: four real surveys, varied copies of them, and generated towns."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.types import RETURN_FIELDS, VOID, Classes, Example, Scene, Truth
from urbanbench.datasets.synthetic.town.dataset import Town
from urbanbench.datasets.synthetic.town.solids import CLASSES as TOWN_CLASSES
from urbanbench.datasets.synthetic.variations import density_of, varied_copy, with_fewer_returns
from urbanbench.formats.clouds.reader import read_cloud

CLASSES = Classes(
    names=(*TOWN_CLASSES.names, "vegetation or other"),
    codes=(*TOWN_CLASSES.codes, 64),
    colours=(*TOWN_CLASSES.colours, (110, 150, 130)),
)
SHARED_CODES = {2: "ground", 6: "building", 9: "water"}
IGN_CODES = SHARED_CODES | dict.fromkeys([3, 4, 5], "vegetation") | {0: "other", 1: "other", 17: "bridge", 64: "other"}
AHN_CODES = SHARED_CODES | {1: "vegetation or other", 26: "bridge"}

MIN_DENSITY = 0.17  # points a square metre
MAX_COPY_NODES = 20_000  # roughly
TOWNS = 210
TOWN_DENSITIES = (0.15, 60.0)
TOWN_SIZES_M = (70.0, 330.0)


class Survey(NamedTuple):
    patterns: list[str]  # the files of each adjoin
    class_of_code: dict[int, str]
    copies: int


SURVEYS = {
    "ign_lidarhd": Survey(["*.laz"], IGN_CODES, 125),
    "ign_sparse": Survey(["*_0292_6833_*.laz", "*_0292_6833_*.laz", "*_6802_*.laz"], IGN_CODES, 105),
    "delft_ahn3": Survey(["*.laz"], AHN_CODES, 95),
    "ahn_extra": Survey(["part_*.laz", "part_*.laz", "small.laz"], AHN_CODES, 36),
}


def read_survey(data: Path, name: str) -> dict[str, Example]:
    """By their patterns."""
    survey = SURVEYS[name]
    label_of_code = np.full(256, VOID, np.int16)
    for code, class_name in survey.class_of_code.items():
        label_of_code[code] = CLASSES.names.index(class_name)
    examples = {}
    for pattern in dict.fromkeys(survey.patterns):
        paths = sorted((data / name).glob(pattern))
        if not paths:
            raise SystemExit(f"{data / name}: no file matches {pattern}")
        clouds = [read_cloud(path) for path in paths]
        columns = {key: np.concatenate([cloud.named[key] for cloud in clouds]) for key in RETURN_FIELDS}
        scene = Scene(np.vstack([cloud.points() for cloud in clouds]), fields=columns)
        codes = np.concatenate([cloud.named["classification"] for cloud in clouds])
        examples[pattern] = Example(scene, Truth(CLASSES, label_of_code[codes]))
    return examples


def copies_of(data: Path, name: str, seed: int) -> Iterator[Example]:
    """A pattern that a survey lists twice is copied twice as often."""
    survey = SURVEYS[name]
    random = np.random.default_rng([seed, list(SURVEYS).index(name)])
    examples = read_survey(data, name)
    densities = {pattern: density_of(example.scene.points) for pattern, example in examples.items()}
    for index in range(survey.copies):
        pattern = survey.patterns[index % len(survey.patterns)]
        density = densities[pattern] * (MIN_DENSITY / densities[pattern]) ** random.random() ** 2
        copy = varied_copy(examples[pattern], density, round(MAX_COPY_NODES * max(density / 5, 1)), random)
        yield with_fewer_returns(copy, random)


def towns(seed: int) -> Iterator[Example]:
    for number in range(TOWNS):
        random = np.random.default_rng([seed, len(SURVEYS), number])
        density = np.exp(random.uniform(*np.log(TOWN_DENSITIES)))
        town = Town(
            size=np.clip(np.sqrt(MAX_COPY_NODES / density), *TOWN_SIZES_M),
            density=density,
            strip_offset=0.2 * random.random() ** 2,
            noise=0.008 + 0.1 * random.random() ** 3,
            outliers=0.003 * random.random() ** 3,
            seed=seed + 1,  # the dataset `town` has 0
        )
        scene, truth = town.survey(number)
        yield with_fewer_returns(Example(scene, replace(truth, classes=CLASSES)), random)
