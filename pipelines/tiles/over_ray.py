"""Spreads tiles over a Ray cluster."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from urbanbench.benchmark.errors import UserError, one_line
from urbanbench.benchmark.runs.ray_cluster import ray_cluster

MAX_CAUSE_LENGTH = 600


def run_over_ray[Result](
    work: Callable[..., Result], tiles: Sequence[tuple[Any, ...]], address: str, cpus: int, memory: int
) -> Iterator[Result]:
    """Yields as each tile is done. A tile is the arguments of `work`, in which paths must be absolute.

    `cpus` and `memory`, in bytes, are what one tile needs.
    """
    with ray_cluster({"address": address}) as ray:
        pickled_work = ray.put(ray.cloudpickle.dumps(work))
        task = ray.remote(
            num_cpus=_within_largest_node(ray, "CPU", cpus),
            memory=int(_within_largest_node(ray, "memory", memory)),
        )(_run_on_worker)
        running = [task.remote(pickled_work, tile, sys.path) for tile in tiles]
        while running:
            (done,), running = ray.wait(running)
            try:
                yield ray.get(done)
            except ray.exceptions.RayError as error:
                cause = one_line(getattr(error, "cause", error))
                raise UserError(
                    f"a tile failed on Ray: {cause[:MAX_CAUSE_LENGTH]}. The same command resumes."
                ) from error


def _within_largest_node(ray: ModuleType, resource: str, wanted: float) -> float:
    """A task that asks for more than any machine has would wait for ever."""
    largest = max(node["Resources"].get(resource, 0) for node in ray.nodes())
    return min(wanted, largest or wanted)


def _run_on_worker(pickled_work: bytes, tile: tuple[Any, ...], module_folders: list[str]) -> Any:
    """The pickle comes from our own process, and is unpacked once the user's classes can be found."""
    sys.path += [folder for folder in module_folders if folder not in sys.path]
    return pickle.loads(pickled_work)(*tile)
