"""`predict`: picks the pipeline for the kind of output that is asked for."""

from typing import Any

from urbanbench.benchmark.config.building import build, settings_from
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.method import BaseMethod, BuildingMethod, Method
from urbanbench.benchmark.system.devices import using_device
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.formats.scenes.inputs import InputCloud
from urbanbench.pipelines.inputs import open_input
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.predict.request import PredictSettings, Request, Target
from urbanbench.pipelines.predict.targets import BUILDING_SUFFIXES, batch_targets, check_target


def predict(config: dict[str, Any]) -> dict[str, int]:
    """The number of points in each class; for a building model or a surface, the number of each kind of element."""
    for key in ("input", "output"):
        if not config[key]:
            raise UserError(f"predict needs {key}=PATH")
    settings = settings_from(PredictSettings, config)
    source = open_input(config, settings.input)
    with using_threads(settings.threads), using_device(settings.device):
        method = build(settings.method, "method") if settings.method else None
    # Each pipeline is imported only if it runs, since their libraries are slow to load.
    if isinstance(method, BuildingMethod):
        from urbanbench.pipelines.predict.buildings import predict_building_model

        return predict_building_model(_request_for_one_output(settings, source), method)
    if settings.footprints or settings.outlines:
        raise UserError("footprints= and outlines= are for building models: add method=lod2")
    if settings.raster:
        from urbanbench.pipelines.predict.rasters import predict_raster

        request = _request_for_one_output(settings, source)
        has_model = settings.model is not None or method
        return predict_raster(request, _model_of(request, method) if has_model else None)
    request = _request_for_each_input(settings, source)
    model = _model_of(request, method)
    if isinstance(model.method, BuildingMethod):
        raise UserError("a method for buildings learns nothing: give it as method=, as in method=lod2")
    if not isinstance(model.method, Method):
        from urbanbench.pipelines.predict.surfaces import predict_surface

        return predict_surface(request, model)
    if request.settings.output.suffix.lower() in BUILDING_SUFFIXES and not request.is_batch:
        from urbanbench.pipelines.predict.facades import predict_facades

        return predict_facades(request, model)
    from urbanbench.pipelines.predict.labels import predict_labels

    return predict_labels(request, model)


def _request_for_one_output(settings: PredictSettings, source: InputCloud) -> Request:
    sources = source.members() or [source]
    return Request(settings, [Target(each, settings.output) for each in sources], is_batch=False)


def _request_for_each_input(settings: PredictSettings, source: InputCloud) -> Request:
    batch = batch_targets(source, settings.output)
    targets = batch or [Target(source, settings.output)]
    for target in targets:
        check_target(target)
    return Request(settings, targets, is_batch=bool(batch))


def _model_of(request: Request, method: BaseMethod[Any] | None) -> Model[Any]:
    settings = request.settings
    with request.using_hardware():
        if method is None:
            return request.load_model()
        if method.own_classes is None:
            name = (settings.method or {}).get("name")
            raise UserError(f"{name} must be trained first: run `urbanbench train`, and give model=")
        method.fit([], 0)
        return Model(method, method.own_classes, {})
