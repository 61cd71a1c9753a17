"""The inputs of `predict` as a stream of chunks whose ground and buildings are known: by the files, or by a model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.types import BUILDING_CODE, CLASS_FIELD, GROUND_CODE, VOID, Z_UP, Classes, Scene
from urbanbench.datasets.classes import asprs_codes
from urbanbench.formats.labelled.codes import NOISE_CODES, NOISE_NAME
from urbanbench.formats.scenes.inputs import InputCloud
from urbanbench.pipelines.tiles.labelling import LabelledInput

GROUND_CODES = (GROUND_CODE, 8)  # 8 is for its key points


class ClassifiedChunk(NamedTuple):
    path: Path
    scene: Scene
    is_ground: np.ndarray
    is_building: np.ndarray
    is_noise: np.ndarray


def common_blank(sources: Sequence[InputCloud], product: str) -> Scene:
    """A scene with the units that all must share for one output, and no points."""
    blanks = [(source.path, source.blank()) for source in sources if source.declared_points() != 0]
    if not blanks:
        raise UserError(f"{sources[0].path}: it holds no points")
    first_path, first = blanks[0]
    for path, scene in blanks:
        if tuple(scene.up) != Z_UP:
            raise UserError(f"{path}: {product} needs z to be up")
        if (scene.crs, scene.height_factor) != (first.crs, first.height_factor):
            raise UserError(f"{path} and {first_path} have different CRSs. If they are in one, state it with crs=")
    return first


def by_own_classes(source: InputCloud) -> Iterator[ClassifiedChunk]:
    for index, chunk in enumerate(source.filled_chunks()):
        scene = source.to_scene(source.path, chunk, ())
        if not index:
            source.check_scale(source.path, scene)
        codes = asprs_codes(chunk.cloud)
        is_ground = np.isin(codes, GROUND_CODES)
        yield ClassifiedChunk(source.path, scene, is_ground, codes == BUILDING_CODE, np.isin(codes, NOISE_CODES))


def by_prediction(labelled: LabelledInput, classes: Classes) -> Iterator[ClassifiedChunk]:
    """What a file calls noise stays so, as in a labelled copy."""
    source = labelled.source
    noise = [VOID, *(label for label, name in enumerate(classes.names) if NOISE_NAME.search(name))]
    for chunk, (labels, _) in zip(source.filled_chunks(), labelled.labels(), strict=True):
        is_noise = np.isin(labels, noise) | np.isin(chunk.cloud.named.get(CLASS_FIELD, 0), NOISE_CODES)
        is_ground = labels == classes.label_named("ground")
        is_building = labels == classes.label_named("building")
        yield ClassifiedChunk(source.path, source.to_scene(source.path, chunk, ()), is_ground, is_building, is_noise)
