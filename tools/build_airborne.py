"""Rebuilds the ready model `airborne`, or trains it without one survey and scores it on that. It needs torch.

python tools/build_airborne.py $URBANBENCH_DATA conf/airborne.model
python tools/build_airborne.py $URBANBENCH_DATA no_delft.model --without delft_ahn3 --steps 1000
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from airborne_surveys import CLASSES, SURVEYS, copies_of, read_survey, towns

from urbanbench.benchmark.scenes.sketches import sketch_of
from urbanbench.benchmark.system.progress import with_progress
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.benchmark.types import VOID, Example
from urbanbench.datasets.synthetic.variations import density_of
from urbanbench.methods.airborne.classes import allowed_classes
from urbanbench.methods.airborne.classifier import AirborneClassifier
from urbanbench.methods.airborne.nodes import voxelise_survey
from urbanbench.methods.neural.training import Training
from urbanbench.pipelines.models.model import TRAINING_SKETCH, Model

TRAINING = Training(steps=6500, batch=4, rate=0.006, decay=0.05, balance=0.15)
THINNED_DENSITY = 1.0  # points a square metre


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--without", choices=list(SURVEYS))
    parser.add_argument("--steps", type=int, default=TRAINING.steps)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    names = [name for name in SURVEYS if name != options.without]
    originals = [example for name in names for example in read_survey(options.data, name).values()]
    examples = [
        copy
        for name in with_progress(names, "copying", "survey")
        for copy in copies_of(options.data, name, options.seed)
    ]
    examples += with_progress(towns(options.seed), "generating", "town")
    method = AirborneClassifier(replace(TRAINING, steps=options.steps))
    with using_threads(1):  # the network is too small to keep more busy
        model = Model.train(method, examples, options.seed)
    model.about[TRAINING_SKETCH] = sketch_of(originals)  # so that `run` refuses to score it on them
    model.save(options.model, overwrite=True)
    if options.without:
        print_scores(method, list(read_survey(options.data, options.without).values()))


def print_scores(method: AirborneClassifier, examples: Sequence[Example]) -> None:
    for form, changed in _forms(examples):
        scores = ", ".join(f"{name} {iou:.1f}" for name, iou in class_ious(method, changed).items())
        print(f"IoU, {form}: {scores}")


def class_ious(method: AirborneClassifier, examples: Sequence[Example]) -> dict[str, float]:
    """Of the classes that the survey has. Where it leaves a choice open, both sides are merged."""
    truth = np.concatenate([example.truth.labels for example in examples])
    predicted = []
    for scene, _ in examples:
        survey = voxelise_survey(scene)
        predicted.append(method.node_probabilities(survey).argmax(axis=1)[survey.node_of])
    predictions = np.concatenate(predicted)[truth != VOID]
    truth = truth[truth != VOID]
    allowed = allowed_classes(CLASSES) > 0
    ious = {}
    for label in np.unique(truth):
        is_found = allowed[label, predictions]
        is_real = truth == label
        ious[CLASSES.names[label]] = 100 * (is_found & is_real).sum() / (is_found | is_real).sum()
    return ious


def _forms(examples: Sequence[Example]) -> Iterator[tuple[str, Sequence[Example]]]:
    yield "as it is", examples
    yield "coordinates only", [Example(replace(scene, fields={}), truth) for scene, truth in examples]
    share = THINNED_DENSITY / density_of(examples[0].scene.points)
    if share < 1:
        random = np.random.default_rng(0)
        yield "thinned", [each.select(np.flatnonzero(random.random(len(each.scene)) < share)) for each in examples]


if __name__ == "__main__":
    main()
