"""`predict` for labelled copies of clouds."""

import json
from collections import Counter
from collections.abc import Sequence

from urbanbench.benchmark.system.files import write_text
from urbanbench.benchmark.system.ownership import Output, check_outputs, content_hash
from urbanbench.benchmark.system.progress import with_progress
from urbanbench.benchmark.types import Classes, Prediction
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.predict.labelling import label_inputs
from urbanbench.pipelines.predict.request import Request
from urbanbench.pipelines.predict.segmentation import with_rules
from urbanbench.pipelines.quality.findings import check_inputs
from urbanbench.pipelines.quality.report import report_output, write_report
from urbanbench.pipelines.tiles.labelling import LabelledInput


def predict_labels(request: Request, model: Model[Prediction]) -> dict[str, int]:
    """The number of points in each class."""
    settings = request.settings
    for source, path in request.targets:
        source.check_labelled_copy(path)
    targets = with_progress(request.targets, "checking", "file")
    output_of = {target.source.path: request.output_of(target) for target in targets}
    report = report_output(settings.output, settings.overwrite) if request.is_batch and settings.report else None
    check_outputs(*output_of.values(), *filter(None, [report]))
    if settings.rules:
        model = with_rules(model, settings.rules)

    def finish(inputs: Sequence[LabelledInput]) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for labelled in with_progress(inputs, "writing", "file"):
            counts.update(_write_copy(labelled, output_of[labelled.source.path], model.classes))
        if report:
            write_report(report, inputs, model)
        else:
            check_inputs(inputs, model)
        return dict(counts)

    return label_inputs(request, model, finish)


def _write_copy(labelled: LabelledInput, output: Output, classes: Classes) -> dict[str, int]:
    """Unless an interrupted run has written it. The marker holds the hash and the counts of what that wrote."""
    path = output.folder / output.name
    marker = labelled.marker
    if marker and marker.exists() and path.exists():
        written_hash, counts = json.loads(marker.read_bytes())
        if written_hash == content_hash(path):
            return counts
    with output.draft() as draft:
        counts = labelled.source.write_labelled(draft / output.name, labelled.labels, classes)
        written_hash = content_hash(draft / output.name) if marker else None
    if marker:
        write_text(marker, json.dumps([written_hash, counts]))
    return counts
