"""Whether `predict`'s warnings fall on the clouds that are labelled badly.

`lgbm` is trained in each of four places, and labels the test side of each: as it is, and at home with common faults.

python tools/try_quality_control.py $URBANBENCH_DATA
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from urbanbench.benchmark import api
from urbanbench.benchmark.tasks.metrics import IoU, confusion_by_block
from urbanbench.benchmark.types import Example, PointLabels
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.quality.findings import assess
from urbanbench.pipelines.samples.sampling import sample_of

PLACES = ("lidarhd", "ign_sparse", "delft", "ahn_extra")
FIELDS = ["intensity", "return_number", "number_of_returns"]
FOOT_M = 0.3048


def with_faults(example: Example) -> Iterator[tuple[str, Example]]:
    scene, truth = example
    yield "in feet", Example(replace(scene, points=scene.points / FOOT_M), truth)
    yield "with y up", Example(replace(scene, points=scene.points[:, [0, 2, 1]]), truth)
    fields = {**scene.fields, "intensity": scene.fields["intensity"] * 16.0}
    yield "with intensities times 16", Example(replace(scene, fields=fields), truth)


def main(data: Path) -> None:
    splits = {}
    for place in PLACES:
        splits[place] = api.load_dataset("places", root=data, train_place=place, test_place=place, fields=FIELDS)
    for place, split in splits.items():
        model = Model.train(api.make_method("lgbm"), split.train)
        cases = [(other, splits[other].test[0]) for other in PLACES]
        cases += [(f"{place} {fault}", example) for fault, example in with_faults(split.test[0])]
        for name, (scene, truth) in cases:
            predicted = PointLabels.of(model.predict(scene))
            confusion = confusion_by_block(truth.labels, predicted.labels, len(truth.classes))[0]
            miou = IoU()(confusion, truth.classes)["miou"]
            sample = sample_of(scene)
            assessment = assess(sample, sample.pick([predicted]), model)
            warnings = "; ".join(assessment.warnings)
            print(f"{place} | {name} | {miou:.0f} | {assessment.confidence:.3f} | {warnings}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
