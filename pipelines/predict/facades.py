"""`predict` for facade models and tables of their elements."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.system.ownership import check_outputs
from urbanbench.benchmark.types import Classes, FacadePrediction, Prediction, Scene
from urbanbench.formats.facades import write_facade_cityjson, write_facade_gltf, write_facade_table
from urbanbench.methods.facades.model import build_facade_models
from urbanbench.methods.facades.texture import jpeg_textures
from urbanbench.pipelines.models.model import Model
from urbanbench.pipelines.predict.request import Request
from urbanbench.pipelines.predict.segmentation import check_units, segment_whole, with_rules


def predict_facades(request: Request, model: Model[Prediction]) -> dict[str, int]:
    """The number of each kind of element."""
    settings = request.settings
    (target,) = request.targets
    # A copy that the user has made of a CityJSON file still refers to the old textures.
    output = replace(request.output_of(target), keeps_stale=True)
    check_outputs(output)
    if settings.rules or not model.method.for_output("facades"):
        model = with_rules(model, settings.rules or settings.default_rules)
    target.source.size()  # before the units, since a file that has to be read for its size is then kept
    check_units(request, model)
    scene, prediction = segment_whole(request, model)
    with request.using_hardware(), output.draft() as draft:
        return write_facades(draft / target.path.name, scene, prediction, model.classes, settings.input)


def write_facades(path: Path, scene: Scene, prediction: Prediction, classes: Classes, source: Path) -> dict[str, int]:
    """Build a model of each facade, and write them in the format of the path's suffix. `source` is named in errors."""
    no_facade = f"{source}: no facade was found. Check its unit and its up direction (metres_per_unit=, up=)."
    if not isinstance(prediction, FacadePrediction) or prediction.boxes is None:
        raise UserError(no_facade)
    models = build_facade_models(prediction.boxes, classes, scene.metres_per_unit)
    if not models:
        raise UserError(no_facade)

    suffix = path.suffix.lower()
    if suffix == ".csv":
        write_facade_table(path, models, scene)
    else:
        textures = jpeg_textures(models, scene, prediction, classes)
        write = write_facade_gltf if suffix == ".glb" else write_facade_cityjson
        write(path, models, textures, scene)

    counts = Counter(facade=len(models))
    for model in models:
        counts.update(element.kind for element in model.elements)
    return dict(counts)
