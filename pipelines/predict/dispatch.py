"""`predict`: picks the pipeline for the kind of output that is asked for."""

from typing import Any

from urbanbench.benchmark.config.building import build, settings_from
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.method import Method
from urbanbench.pipelines.inputs import open_input
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.models.ready import model_file
from urbanbench.pipelines.predict.request import PredictSettings, Request, Target
from urbanbench.pipelines.predict.targets import BUILDING_SUFFIXES, batch_targets, check_target


def predict(config: dict[str, Any]) -> dict[str, int]:
    """The number of points in each class; for a building model or a surface, the number of each kind of element."""
    request = _request_of(config)
    # Each pipeline is imported only if it runs, since their libraries are slow to load.
    if request.settings.raster:
        from urbanbench.pipelines.predict.rasters import predict_raster

        has_model = request.settings.model is not None or request.settings.method
        return predict_raster(request, _model_of(request) if has_model else None)
    model = _model_of(request)
    if not isinstance(model.method, Method):
        from urbanbench.pipelines.predict.surfaces import predict_surface

        return predict_surface(request, model)
    if request.settings.output.suffix.lower() in BUILDING_SUFFIXES and not request.is_batch:
        from urbanbench.pipelines.predict.buildings import predict_buildings

        return predict_buildings(request, model)
    from urbanbench.pipelines.predict.labels import predict_labels

    return predict_labels(request, model)


def _request_of(config: dict[str, Any]) -> Request:
    for key in ("input", "output"):
        if not config[key]:
            raise UserError(f"predict needs {key}=PATH")
    settings = settings_from(PredictSettings, config)
    source = open_input(config, settings.input)
    if settings.raster:
        sources = source.members() or [source]
        return Request(settings, [Target(each, settings.output) for each in sources], is_batch=False)
    batch = batch_targets(source, settings.output)
    targets = batch or [Target(source, settings.output)]
    for target in targets:
        check_target(target)
    return Request(settings, targets, is_batch=bool(batch))


def _model_of(request: Request) -> Model[Any]:
    with request.using_hardware():
        return _load_or_build(request.settings)


def _load_or_build(settings: PredictSettings) -> Model[Any]:
    if settings.method:
        method = build(settings.method, "method")
        if method.own_classes is None:
            name = settings.method.get("name")
            raise UserError(f"{name} must be trained first: run `urbanbench train`, and give model=")
        method.fit([], 0)
        return Model(method, method.own_classes, {})
    if isinstance(settings.model, Model):
        return settings.model
    return Model.load(model_file(settings.model), settings.trust)
