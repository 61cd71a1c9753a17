"""`predict`: labels the user's clouds, or builds a model or a surface from one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from urbanbench.benchmark.commands.streaming import Streaming
from urbanbench.benchmark.configs.building import Threads, build, settings_from
from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.method import Method, check_needs, predict_every_row
from urbanbench.benchmark.models import Model
from urbanbench.benchmark.storage.ownership import Output, check_outputs
from urbanbench.benchmark.system.devices import DeviceName, using_device
from urbanbench.benchmark.system.machine import STREAMED, WORKING_BYTES, check_memory, usable_memory
from urbanbench.benchmark.system.progress import counting
from urbanbench.benchmark.system.threads import using_threads
from urbanbench.benchmark.types import Labels

READY = "street"
Z_UP = (0, 0, 1)
READING = ("up", "metres_per_unit", "columns", "colour_bits", "crs", "cameras", "tags")
TILE_POINTS, LEAST_TILE_POINTS = 3_000_000, 200_000


@dataclass
class Predicting:
    model: Any
    input: Path
    output: Path
    threads: Threads
    device: DeviceName
    overwrite: bool
    trust: list[str]
    tile_points: Annotated[int, Field(ge=1000)] | None
    margin_points: Annotated[int, Field(ge=1000)] | None
    ray: str | None


def open_input(config: dict[str, Any], path: Path) -> Any:
    stated = {key: config[key] for key in READING if config.get(key) is not None}
    return build(config["reader"] | stated, "", path=path)


def model_file(name: Path | str) -> Path:
    """The user's file or, if there is none by that name, the ready model."""
    if str(name) == READY and not Path(name).is_file():
        return Path(str(files("urbanbench.conf") / f"{READY}.model"))
    return Path(name).expanduser()


def predict(config: dict[str, Any]) -> dict[str, int]:
    """The number of points in each class; for a building model, the number of each kind of element."""
    if missing := [key for key in ("input", "output") if not config[key]]:
        raise UserError(f"predict needs {missing[0]}=PATH")
    settings = settings_from(Predicting, config)
    source, output = open_input(config, settings.input), settings.output.expanduser()
    builder = build(config["builder"], "builder")
    members = source.members_with_outputs(output)
    pairs = members or [(source, output)]
    for member, target in pairs:
        member.check_output(target, builder.suffixes)
    model = _model(config, settings)
    if model.method.making("geometry"):
        if members:
            raise UserError(f"{settings.input}: a surface is made from one file at a time")
        return _surface(model.method, source, output, settings)
    for member, target in pairs:
        member.check_labelled_copy(target)
    outputs = [_output(member, target, settings) for member, target in counting(pairs, "checking", "file")]
    # A copy that the user has made of a CityJSON file still refers to the old textures.
    outputs = [replace(each, keeps_stale=builder.writes(output)) for each in outputs]
    check_outputs(*outputs)
    if config["rules"] or (builder.writes(output) and not model.method.making("facades")):
        labeller = vars(model.method)["source"] if model.method.making("facades") else model.method
        ruled = build(config["rules"] or config["default_rules"], "rules", source=labeller)
        model = replace(model, method=ruled.knowing(model.classes))
    size = 0 if members else source.size()  # first, since a file that has to be read for it is then kept
    sources = [member for member, _ in pairs]
    _check_units(model, sources, config)
    # A third each for a tile, its margin and the program itself.
    fitting = int(np.clip(round(usable_memory() / 3 / WORKING_BYTES, -5), LEAST_TILE_POINTS, TILE_POINTS))
    tile_points, margin_points = settings.tile_points or fitting, settings.margin_points or fitting
    can_tile = not (builder.writes(output) or "photos" in model.method.needs())
    if members or (can_tile and size > tile_points):
        streaming = Streaming(model, tile_points, margin_points, settings.threads, settings.device, settings.ray)
        work = output / ".tiles" if members else output.with_name(f".{output.name}.tiles")
        return streaming.run(sources, outputs, work)
    check_memory(size * WORKING_BYTES, f"{settings.input}: working on its {size:,} points at once", STREAMED)
    with using_threads(settings.threads), using_device(settings.device):
        prediction = model.predict(scene := source.scene(model.method.needs()), str(settings.input))
        if builder.writes(output):
            with outputs[0].draft() as draft:
                return builder.write(draft / output.name, scene, prediction, model.classes, settings.input)
    labels = Labels.of(prediction)
    with outputs[0].draft() as draft:
        return source.write_labelled(draft / output.name, lambda: [labels], model.classes)


def _output(source: Any, path: Path, settings: Predicting) -> Output:
    inputs = source.named_paths()
    if isinstance(settings.model, str | Path):
        inputs.append(model_file(settings.model))
    side_files = source.side_files(path)
    names = [*(path.with_suffix(file.suffix).name for file in side_files), path.name]
    return replace(Output.file(path, source.content_hash, settings.overwrite, inputs + side_files), expected=names)


def _model(config: dict[str, Any], settings: Predicting) -> Model:
    if config["method"]:
        method = build(config["method"], "method")
        if method.own_classes is None:
            name = config["method"].get("name")
            raise UserError(f"{name} must be trained first: run `urbanbench train`, and give model=")
        method.fit([], 0)
        return Model(method, method.own_classes, {})
    if isinstance(settings.model, Model):
        return settings.model
    return Model.load(model_file(settings.model), settings.trust)


def _check_units(model: Model, sources: Sequence[Any], config: dict[str, Any]) -> None:
    """If the training data was not in metres with z up, a file that says nothing may be like either."""
    as_trained, as_usual = [], []
    if (up := tuple(model.about.get("up", Z_UP))) != Z_UP and config["up"] is None:
        as_trained.append(f"'up=[{','.join(f'{value + 0:g}' for value in up)}]'")
        as_usual.append("up=z")
    if (unit := model.about.get("metres_per_unit", 1)) != 1 and config["metres_per_unit"] is None:
        as_trained.append(f"metres_per_unit={unit:.10g}")
        as_usual.append("metres_per_unit=1")
    for source in sources:
        if as_trained and source.units_are_assumed():
            raise UserError(
                f"{source.path}: it names no CRS, and the model's training data was not in metres with z up. "
                f"If it is like that data, add {' '.join(as_trained)}; if not, its own, as in {' '.join(as_usual)}"
            )


def _surface(method: Method, source: Any, output: Path, settings: Predicting) -> dict[str, int]:
    """A glTF comes with the same mesh coloured by cluster, if it has clusters."""
    from urbanbench.benchmark.storage.mesh_files import write_glb, write_ply

    if output.suffix.lower() not in (".glb", ".ply"):
        raise UserError(f"{output}: a surface is written as a .glb or a .ply file")
    beside = output.with_suffix(".clusters.ply") if output.suffix.lower() == ".glb" else None
    source.check_output(beside or output, ())
    owned = _output(source, output, settings)
    if beside:
        owned = replace(owned, expected=[beside.name, output.name])
    check_outputs(owned)
    with using_threads(settings.threads):
        check_needs(method, scene := source.scene(()), str(settings.input))
        try:
            mesh = predict_every_row(method, scene, 1).mesh
            if mesh is None:
                raise UserError("it has no points with finite coordinates")
        except UserError as error:
            raise UserError(f"{settings.input}: {error}") from None
    with owned.draft() as draft:
        if beside:
            write_glb(draft / output.name, mesh, scene)
        if not beside or mesh.labels is not None:
            write_ply(draft / (beside or output).name, mesh, scene)
    clusters = {} if mesh.labels is None else {f"clusters, in {(beside or output).name}": len(np.unique(mesh.labels))}
    return {"vertices": len(mesh.vertices), "triangles": len(mesh.faces)} | clusters
