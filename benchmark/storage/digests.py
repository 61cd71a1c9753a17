"""Content hashes of data, settings and code."""

import dataclasses
import pickle
import uuid
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import xxhash

from urbanbench.benchmark.storage.user_code import UserCode
from urbanbench.benchmark.system.machine import library_versions


def digest(*values: Any) -> str:
    """Of arrays, files, plain values and dataclasses of them. The same on every machine, and in any folder."""
    state = xxhash.xxh3_64()
    for chunk in _chunks(values):
        state.update(chunk)
    return state.hexdigest()


def _chunks(value: Any) -> Iterator[Any]:
    match value:
        case np.ndarray():
            yield f"{value.dtype.name}{value.shape}".encode()
            yield np.ascontiguousarray(value, value.dtype.newbyteorder("<")).data if value.size else b""
        case Path():
            yield value.read_bytes() if value.is_file() else b"missing"
        case bytes():
            yield value
        case Mapping():
            yield from _chunks(sorted(value.items()))
        case list() | tuple():
            yield f"[{len(value)}".encode()
            for item in value:
                yield from _chunks(item)
        case _ if dataclasses.is_dataclass(value):
            # Empty fields are left out, so that a new optional one changes no fingerprint.
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
            yield from _chunks({name: item for name, item in fields.items() if isinstance(item, np.ndarray) or item})
        case _:
            yield repr(value.item() if isinstance(value, np.generic) else value).encode() + b","


@cache
def own_code() -> str:
    """Of all our source that can change a score or a time."""
    import urbanbench.benchmark

    root = Path(urbanbench.benchmark.__file__).parents[1]
    folders = ("benchmark", "methods", "datasets/street")  # some methods learn from generated streets
    files = sorted(path for folder in folders for path in (root / folder).rglob("*.py"))
    return digest([path.read_bytes().replace(b"\r\n", b"\n") for path in files])


def method_digest(method: Any) -> str:
    """Of an unfitted method's settings, and of the code behind it, ours or not."""
    try:
        settings = joblib.hash(method)
    except pickle.PicklingError:  # a lambda or a local class cannot be told from another, so it is never reused
        settings = uuid.uuid4().hex
    return digest(settings, own_code(), library_versions(), UserCode.of(method).portable())
