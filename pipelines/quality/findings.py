"""How a labelled cloud is unlike its model's training data. A model's own confidence does not show that."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from urbanbench.benchmark.errors import note
from urbanbench.benchmark.system.progress import with_progress
from urbanbench.benchmark.types import VOID, PointLabels, Prediction
from urbanbench.methods.scan_quality import MIN_POINTS
from urbanbench.pipelines.models.model import TRAINING_SUMMARY, Model
from urbanbench.pipelines.samples.sampling import CloudSample
from urbanbench.pipelines.samples.summary import (
    DENSITY,
    FIELD,
    HEIGHT,
    ROUGHNESS,
    TrainingSummary,
    class_shares,
    figures_of,
)
from urbanbench.pipelines.tiles.labelling import LabelledInput

SHARE_MARGIN = 0.15  # by which a class's share may lie outside its range
MIN_MAGNITUDE = 1e-12
MAX_WARNINGS = 10


class Tolerance(NamedTuple):
    """The factors by which a figure may lie under and over its range."""

    under: float
    over: float
    unit: str


TOLERANCES = {
    DENSITY: Tolerance(3.0, 4.0, " points a m²"),
    ROUGHNESS: Tolerance(np.inf, 2.5, " m"),
    HEIGHT: Tolerance(np.inf, 2.5, " m"),
}
FIELD_TOLERANCE = Tolerance(2.0, 2.0, "")


class Discrepancy(NamedTuple):
    doubt: float  # 0 within the training data's range, and 1 at the end of what is tolerated
    text: str


class Assessment(NamedTuple):
    figures: dict[str, float]
    shares: np.ndarray  # of the model's classes
    confidence: float  # the mean
    findings: list[Discrepancy]  # the most doubtful first

    @property
    def warnings(self) -> list[str]:
        return [text for doubt, text in self.findings if doubt >= 1]

    @property
    def doubt(self) -> tuple[float, float]:
        """For sorting. Among clouds with no warning, the confidence decides."""
        return self.findings[0].doubt if self.warnings else 0.0, -self.confidence


def assess(sample: CloudSample, predicted: PointLabels, model: Model[Prediction]) -> Assessment:
    """`predicted` is for the sample's rows."""
    figures = figures_of(sample)
    shares = class_shares(predicted.labels, len(model.classes))
    is_labelled = predicted.labels != VOID
    confidence = float(predicted.confidence[is_labelled].mean()) if is_labelled.any() else 0.0
    summary = model.about.get(TRAINING_SUMMARY)
    findings: list[Discrepancy] = []
    if summary and len(sample.rows) >= MIN_POINTS:
        findings += _unlike_figures(figures, summary)
        findings += _unlike_shares(dict(zip(model.classes.names, shares.tolist(), strict=True)), summary)
    return Assessment(figures, shares, confidence, sorted(findings, reverse=True))


def check_inputs(inputs: Sequence[LabelledInput], model: Model[Prediction]) -> None:
    """Warn of each that is unlike the training data."""
    if not model.about.get(TRAINING_SUMMARY):
        return
    assessments = {}
    for labelled in with_progress(inputs, "checking", "file"):
        sample = labelled.sample()
        assessments[str(labelled.source.path)] = assess(sample, sample.pick(labelled.labels()), model)
    warn_of(assessments)


def warn_of(assessments: dict[str, Assessment]) -> None:
    doubtful = [name for name, assessment in assessments.items() if assessment.warnings]
    doubtful.sort(key=lambda name: assessments[name].doubt, reverse=True)
    for name in doubtful[:MAX_WARNINGS]:
        reasons = "; ".join(assessments[name].warnings)
        note(f"warning: {name} is unlike the model's training data, so check its labels: {reasons}")
    if len(doubtful) > MAX_WARNINGS:
        note(f"warning: so are {len(doubtful) - MAX_WARNINGS} more files")


def _unlike_figures(figures: dict[str, float], summary: TrainingSummary) -> Iterator[Discrepancy]:
    for name, (low, high) in summary["figures"].items():
        if name not in figures:
            continue
        value = figures[name]
        tolerance = TOLERANCES.get(name, FIELD_TOLERANCE)
        log_value, log_low, log_high = np.log(np.maximum([value, low, high], MIN_MAGNITUDE))
        doubt = max((log_low - log_value) / np.log(tolerance.under), (log_value - log_high) / np.log(tolerance.over), 0)
        title = name.replace(FIELD, "mean ", 1)
        yield Discrepancy(
            doubt, f"{title} {rounded(value)}{tolerance.unit}, against {_span(rounded(low), rounded(high))}"
        )


def _unlike_shares(shares: dict[str, float], summary: TrainingSummary) -> Iterator[Discrepancy]:
    for name, (low, high) in summary["shares"].items():
        if name in shares:
            doubt = max(low - shares[name], shares[name] - high, 0) / SHARE_MARGIN
            yield Discrepancy(doubt, f"{shares[name]:.0%} {name}, against {_span(f'{low:.0%}', f'{high:.0%}')}")


def rounded(value: float) -> str:
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


def _span(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
