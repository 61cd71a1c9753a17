"""`train`, `predict` and `score`: work on the user's own files."""

from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from urbanbench.benchmark import archive
from urbanbench.benchmark.building import Seed, Threads, build, build_method, describe, settings_from
from urbanbench.benchmark.devices import DeviceName, using_device
from urbanbench.benchmark.errors import UserError, note
from urbanbench.benchmark.job import Job
from urbanbench.benchmark.method import Method, check_needs, predict_every_row
from urbanbench.benchmark.models import Model, check_replaceable
from urbanbench.benchmark.privacy import public_config
from urbanbench.benchmark.records import FILE_NAME, Record, read_record
from urbanbench.benchmark.threads import using_threads
from urbanbench.benchmark.tracking import mirror
from urbanbench.benchmark.types import Split

READY = "street"
READING = ("up", "metres_per_unit", "columns", "colour_bits", "crs", "cameras", "tags")


@dataclass
class Training:
    model: Path | None
    seed: Seed
    threads: Threads
    device: DeviceName
    overwrite: bool


@dataclass
class Predicting:
    model: Any
    input: Path
    output: Path
    threads: Threads
    device: DeviceName
    overwrite: bool
    trust: list[str]


def open_input(config: dict[str, Any], path: Path) -> Any:
    return build(config["reader"] | {key: config[key] for key in READING if key in config}, "", path=path)


def train(config: dict[str, Any]) -> Model:
    settings = settings_from(Training, config)
    path = settings.model and settings.model.expanduser()
    if path:
        check_replaceable(path, settings.overwrite)
    dataset, method = build(config["dataset"], "dataset"), build_method(config)
    with using_threads(settings.threads), using_device(settings.device):
        if hasattr(dataset, "training"):
            examples = dataset.training()
        else:
            examples = (dataset if isinstance(dataset, Split) else dataset.load()).train
        about = public_config(describe({key: config[key] for key in ("dataset", "method", "rules", "seed")}))
        model = Model.train(method, examples, settings.seed, about)
    if path:
        model.save(path)
        try:
            archive.load(path)
        except archive.Untrusted as needed:
            note(f"note: predict will ask before it opens this model: {needed}")
    return model


def predict(config: dict[str, Any]) -> dict[str, int]:
    """The number of points in each class; for a building model, the number of each kind of element."""
    if missing := [key for key in ("input", "output") if not config[key]]:
        raise UserError(f"predict needs {missing[0]}=PATH")
    settings = settings_from(Predicting, config)
    source, output = open_input(config, settings.input), settings.output.expanduser()
    builder = build(config["builder"], "builder")
    source.check_output(output, settings.overwrite, builder.suffixes)
    if config["method"]:
        if not (method := build(config["method"], "method")).making("geometry"):
            raise UserError(
                f"{config['method'].get('name')} must be trained first: run `urbanbench train`, and give model="
            )
        method.fit([], 0)
        return _reconstruct(method, source, output, settings)
    model = (
        settings.model if isinstance(settings.model, Model) else Model.load(model_file(settings.model), settings.trust)
    )
    if model.method.making("geometry"):
        return _reconstruct(model.method, source, output, settings)
    with using_threads(settings.threads), using_device(settings.device):
        if config["rules"] or (builder.writes(output) and not model.method.making("facades")):
            labeller = vars(model.method)["source"] if model.method.making("facades") else model.method
            ruled = build(config["rules"] or config["default_rules"], "rules", source=labeller)
            model = replace(model, method=ruled.knowing(model.classes))
        scene = source.scene(model.method.needs())
        trained = (tuple(model.about["up"]), model.about["metres_per_unit"])
        if (scene.up, scene.metres_per_unit) == ((0, 0, 1), 1) != trained and not (
            scene.crs or config["metres_per_unit"]
        ):
            note(
                f"note: {settings.input} is read as metres with z up. If it is like the training data, "
                f"add up=[{','.join(f'{value:g}' for value in trained[0])}] metres_per_unit={trained[1]:g}"
            )
        prediction = model.predict(scene, str(settings.input))
        if builder.writes(output):
            return builder.write(output, scene, prediction, model.classes, settings.input)
    source.write_labelled(output, prediction, model.classes)
    unlabelled, *counts = np.bincount(prediction.labels + 1, minlength=len(model.classes) + 1).tolist()
    names = [
        name if name.split()[0] == str(code) else f"{code} {name}"
        for code, name in zip(model.classes.codes, model.classes.names, strict=True)
    ]
    return dict(zip(names, counts, strict=True)) | ({"no class": unlabelled} if unlabelled else {})


def model_file(name: Path | str) -> Path:
    """The user's file or, if there is none by that name, the ready model."""
    if str(name) == READY and not Path(name).is_file():
        return Path(str(files("urbanbench.conf") / f"{READY}.model"))
    return Path(name).expanduser()


def _reconstruct(method: Method, source: Any, output: Path, settings: Predicting) -> dict[str, int]:
    """A glTF comes with the same mesh coloured by cluster, if it has clusters."""
    from urbanbench.benchmark.mesh_files import write_glb, write_ply

    if output.suffix.lower() not in (".glb", ".ply"):
        raise UserError(f"{output}: a surface is written as a .glb or a .ply file")
    beside = output.with_suffix(".clusters.ply") if output.suffix.lower() == ".glb" else None
    source.check_output(beside or output, settings.overwrite, ())
    with using_threads(settings.threads):
        check_needs(method, scene := source.scene(()), str(settings.input))
        try:
            mesh = predict_every_row(method, scene, 1).mesh
            if mesh is None:
                raise UserError("it has no points with finite coordinates")
        except UserError as error:
            raise UserError(f"{settings.input}: {error}") from None
    if beside:
        write_glb(output, mesh, scene)
    if not beside or mesh.labels is not None:
        write_ply(beside or output, mesh)
    clusters = {} if mesh.labels is None else {f"clusters, in {(beside or output).name}": len(np.unique(mesh.labels))}
    return {"vertices": len(mesh.vertices), "triangles": len(mesh.faces)} | clusters


@dataclass
class Scoring:
    predictions: Path
    name: str
    test_s: Annotated[float, Field(gt=0)] | None


def score(config: dict[str, Any]) -> Record:
    if missing := [key for key in ("predictions", "name") if not config[key]]:
        raise UserError(f"score needs {missing[0]}=...")
    settings = settings_from(Scoring, config)
    job = Job(config | {"method": {"name": settings.name}})
    folder = job.score(build(config["reader"], "", path=settings.predictions.expanduser()), settings.test_s)
    record = read_record(folder / FILE_NAME)
    mirror(job.settings, record, folder)
    return record
