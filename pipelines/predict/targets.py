"""Pairs each input of `predict` with the path of its output, and refuses those that cannot be written."""

import os
import re
from pathlib import Path

from urbanbench.benchmark.errors import UserError
from urbanbench.benchmark.system.files import is_marked
from urbanbench.benchmark.system.machine import STREAMING_HINT, check_memory
from urbanbench.benchmark.system.ownership import Output
from urbanbench.formats.clouds.reader import is_cloud
from urbanbench.formats.labelled.writer import OUTPUT_SUFFIXES, labelled_name
from urbanbench.formats.scenes.inputs import InputCloud
from urbanbench.pipelines.predict.request import Target

BUILDING_SUFFIXES = (".glb", ".json", ".cityjson", ".csv")
SUFFIXES = (*OUTPUT_SUFFIXES, *BUILDING_SUFFIXES)
CONVERTING_BYTES = 250  # of memory, for each point


def batch_targets(source: InputCloud, folder: Path) -> list[Target]:
    """For a folder or a glob; else none. Each file keeps its name, and its format if that can be written."""
    members = source.members(folder)
    if not members:
        return []
    is_named_as_file = is_cloud(folder) or folder.suffix.lower() in BUILDING_SUFFIXES
    if folder.is_file() or (is_named_as_file and not folder.exists()):
        raise UserError(f"{folder}: the input is several files, so the output must be a folder")
    top = os.path.commonpath([member.path.absolute().parent for member in members])
    inputs = {member.path.resolve() for member in members}
    targets: dict[Path, Target] = {}
    for member in members:
        relative_path = member.path.absolute().relative_to(top)
        path = _in_writable_format(folder / relative_path)
        if path in targets:
            raise UserError(f"{member.path} and {targets[path].source.path} would both be written to {path}")
        if path.resolve() in inputs:
            raise UserError(f"{path}: this is an input, which is never overwritten")
        targets[path] = Target(member, path)
    return list(targets.values())


def check_target(target: Target) -> None:
    source, path = target
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES or path.is_dir():
        raise UserError(f"{path}: the output must be a {', '.join(SUFFIXES)} or .tif file")
    if suffix in OUTPUT_SUFFIXES and not source.keeps_format(path):
        size = source.declared_points() or 0
        work = f"{source.path}: turning its {size:,} points into another format"
        check_memory(size * CONVERTING_BYTES, work, STREAMING_HINT)
    is_in_workspace = path.exists() and source.path.resolve() in path.resolve().parents
    if is_in_workspace and not _is_our_output(path):
        raise UserError(f"{path}: this is part of the input, which is never overwritten")


def _is_our_output(path: Path) -> bool:
    return Output.file(path).has_receipt() or is_marked(path)


def _in_writable_format(path: Path) -> Path:
    if path.suffix.lower() in OUTPUT_SUFFIXES:
        return path.with_name(labelled_name(path.name))
    uncompressed_name = re.sub(r"(?i)\.gz$", "", path.name)
    return path.with_name(uncompressed_name).with_suffix(".ply")
