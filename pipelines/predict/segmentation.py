"""What the pipelines share that start from a semantic segmentation of the user's cloud."""

from dataclasses import replace
from typing import Any

from urbanbench.benchmark.config.building import build
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.system.machine import STREAMING_HINT, WORKING_BYTES, check_memory
from urbanbench.benchmark.types import Z_UP, Prediction, Scene
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.predict.request import Request


def with_rules(model: Model[Prediction], rules: dict[str, Any]) -> Model[Prediction]:
    """The model inside these architectural rules, in place of any that it had."""
    from urbanbench.methods.facades.parsing import Parsing

    labeller = model.method
    if isinstance(labeller, Parsing) and labeller.rules:
        labeller = labeller.source
    parsing: Parsing = build(rules, "rules", source=labeller)
    return replace(model, method=parsing.with_classes(model.classes))


def check_units(request: Request, model: Model[Prediction]) -> None:
    """If the training data was not in metres with z up, a file that says nothing may be like either."""
    as_trained = []
    as_usual = []
    up = tuple(model.about.get("up", Z_UP))
    if up != Z_UP and request.settings.up is None:
        components = ",".join(f"{value + 0:g}" for value in up)  # adding 0 turns -0.0 into 0.0
        as_trained.append(f"'up=[{components}]'")
        as_usual.append("up=z")
    metres_per_unit = model.about.get("metres_per_unit", 1)
    if metres_per_unit != 1 and request.settings.metres_per_unit is None:
        as_trained.append(f"metres_per_unit={metres_per_unit:.10g}")
        as_usual.append("metres_per_unit=1")
    if not as_trained:
        return
    for source, _ in request.targets:
        if source.units_are_assumed():
            raise UserError(
                f"{source.path}: it names no CRS, and the model's training data was not in metres with z up. "
                f"If it is like that data, add {' '.join(as_trained)}; if not, its own, as in {' '.join(as_usual)}"
            )


def segment_whole(request: Request, model: Model[Prediction]) -> tuple[Scene, Prediction]:
    """Of a single input that fits memory."""
    ((source, _),) = request.targets
    name = str(request.settings.input)
    size = source.size()
    check_memory(size * WORKING_BYTES, f"{name}: working on its {size:,} points at once", STREAMING_HINT)
    with request.using_hardware():
        scene = source.scene(model.method.needs() | model.method.optional_fields())
        return scene, model.predict(scene, name)
