import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing, subprocess, sys, time
from urbanbench.benchmark.system import memory

def child(megabytes, seconds=0):
    return [sys.executable, "-S", "-c", f"import time; held = b'x' * ({{megabytes}} << 20); time.sleep({{seconds}})"]

def forked():
    held = b"x" * (100 << 20)
    time.sleep(1)

held = b"x" * (150 << 20)
with memory.PeakMemory() as peak:
    peak.reset()
    alone = peak.megabytes()
    {work}
    print(peak.megabytes() - alone)
"""
WORK = {
    "tiny children": ("[subprocess.run(['true']) for _ in range(100)]", 0),
    "never sampled": ("memory.PeakMemory._sample = lambda *given: None; subprocess.run(child(300))", 300),
    "side by side": ("[each.wait() for each in [subprocess.Popen(child(100, 1)) for _ in range(2)]]", 200),
    "grandchild": ("subprocess.run(['sh', '-c', '\"$@\"; true', 'sh', *child(100, 1)])", 100),
    "fork": ("(fork := multiprocessing.get_context('fork').Process(target=forked)).start(); fork.join()", 100),
}


@pytest.mark.skipif(sys.platform != "linux", reason="uses a shell and fork")
@pytest.mark.parametrize("case", WORK)
def test_memory_covers_the_process_tree_and_counts_shared_pages_once(case):
    work, expected = WORK[case]
    added = float(subprocess.check_output([sys.executable, "-c", SCRIPT.format(work=work)]))
    assert expected - 5 < added < expected + 35
