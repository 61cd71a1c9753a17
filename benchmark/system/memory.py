"""The peak memory of this process and all that it starts."""

import os
import re
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

INTERVAL_S = 0.02
CPU_SHARE = 0.02  # of one core, at most, while there are children to sample
MB = 2**20


class PeakMemory:
    """Children are sampled. One that ends between two samples is known from the system's own count."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._strangers = set(self._descendants())
        self._ended_before = _largest_ended_child()
        self._own_before = 0
        self._sampled = 0
        self._own_beside_children = 0
        self._forks: set[psutil.Process] = set()
        self._has_forked = False
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample_until_done, daemon=True)

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *error: Any) -> None:
        self._done.set()
        self._sampler.join()

    def reset(self) -> None:
        """Only Linux allows it for the process itself. Elsewhere its peak includes loading and compiling."""
        self._own_before = _own_peak()
        self._sampled = 0
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")

    def megabytes(self) -> float:
        own = _own_peak()
        ended = _largest_ended_child()
        # Linux credits a child with its parent's peak, so only a higher one is certainly the child's own.
        if ended <= max(self._ended_before, 1.05 * self._own_before, 1.05 * own):
            ended = 0
        elif not self._has_forked:  # a fork's count includes the pages that it shares with us
            ended += self._own_beside_children or self._process.memory_info().rss
        return max(own, self._sampled, ended) / MB

    def _sample_until_done(self) -> None:
        pause = INTERVAL_S
        while not self._done.wait(pause):
            start = time.thread_time()
            if children := set(self._descendants()) - self._strangers:
                self._sample(children)
            pause = max(INTERVAL_S, (time.thread_time() - start) / CPU_SHARE)

    def _sample(self, children: set[psutil.Process]) -> None:
        total = self._own_beside_children = self._process.memory_info().rss
        forks = set()
        for child in children:
            with suppress(psutil.Error):
                if child.cmdline() != psutil.Process(child.ppid()).cmdline():
                    total += child.memory_info().rss
                    continue
                # Any program looks like a fork for a moment, and then has all its parent's pages as its own.
                forks.add(child)
                if child in self._forks:
                    self._has_forked = True
                    total += child.memory_full_info().uss
        self._forks = forks
        self._sampled = max(self._sampled, total)

    def _descendants(self) -> list[psutil.Process]:
        if sys.platform == "linux":
            try:  # a thousand times cheaper than listing the processes
                os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return []
        return self._process.children(recursive=True)


def _own_peak() -> int:
    # On Linux, getrusage would report the parent's peak if that was higher.
    if sys.platform == "linux" and (peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())):
        return int(peak[1]) * 2**10
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    return _most_resident("RUSAGE_SELF")


def _largest_ended_child() -> int:
    return 0 if sys.platform == "win32" else _most_resident("RUSAGE_CHILDREN")


def _most_resident(whose: str) -> int:
    import resource

    return resource.getrusage(getattr(resource, whose)).ru_maxrss * (1 if sys.platform == "darwin" else 2**10)
