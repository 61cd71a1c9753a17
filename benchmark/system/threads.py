"""Compiled kernels, and the threads that run them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import joblib
import numba
from threadpoolctl import threadpool_limits

from urbanbench.benchmark.system.caches import ensure_caches_are_writable

ensure_caches_are_writable()

# Read when LightGBM or torch loads. Threads that spin long while they wait are ten times slower on a busy machine.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

Item = TypeVar("Item")
Result = TypeVar("Result")

# Reordered sums let loops use vector instructions; NaN and infinity keep their meaning.
kernel: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"}
)

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def available_cores() -> int:
    return joblib.cpu_count()


def thread_count() -> int:
    return _limit.get() or available_cores()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Limit our kernels, BLAS and OpenMP to `count` threads; None means every core."""
    token = _limit.set(count)
    try:
        with threadpool_limits(thread_count()):
            yield
    finally:
        _limit.reset(token)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits no threads. A worker runs nested work itself.
    return ThreadPoolExecutor(threads, initializer=_limit.set, initargs=(1,))


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    work = list(items)
    if thread_count() == 1 or len(work) < 2:
        return [function(item) for item in work]
    return list(_pool(thread_count(), os.getpid()).map(function, work))


def in_blocks(function: Callable[..., None], count: int, *arguments: Any, block: int = 8192) -> None:
    """Call `function(start, stop, *arguments)` over `range(count)`.

    Blocks do not depend on the thread count, so neither do results.
    """
    parallel_map(lambda start: function(start, min(start + block, count), *arguments), range(0, count, block))
