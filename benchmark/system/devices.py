"""Where neural methods run. The harness passes the user's choice on, and learns what was used."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

DeviceName = Literal["auto", "cpu", "cuda"]


@dataclass
class Device:
    wanted: DeviceName = "auto"
    gpu: str | None = None  # its model, once a method has used one


_current: ContextVar[Device | None] = ContextVar("device", default=None)


def current_device() -> Device:
    return _current.get() or Device()


@contextmanager
def using_device(wanted: DeviceName) -> Iterator[None]:
    token = _current.set(Device(wanted))
    try:
        yield
    finally:
        _current.reset(token)
