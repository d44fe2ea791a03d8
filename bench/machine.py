"""The machine's limits, measured with probe.c."""

import ctypes
import os
import platform
import re
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.files import CACHE, HERE

SIZES = [1 << power for power in range(15, 30)]
PAGE = 4096


@dataclass(frozen=True)
class Machine:
    threads: int
    peak: float  # float32 operations a second
    bandwidths: list[float]  # bytes a second, when the threads share out a buffer of each of SIZES

    def bandwidth(self, size: float) -> float:
        """That of the next smaller buffer, which errs towards a limit that is harder to reach."""
        return self.bandwidths[max(0, sum(measured <= size for measured in SIZES) - 1)]


def processor_name() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def load_probe() -> ctypes.CDLL:
    path = CACHE / "probe.so"
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, HERE / "probe.c", "-o", path], check=True)
    probe, count = ctypes.CDLL(str(path)), ctypes.c_int64
    probe.probe_arithmetic.argtypes, probe.probe_reading.argtypes = [count], [ctypes.c_void_p, count, count]
    probe.probe_arithmetic.restype = probe.probe_reading.restype = count
    return probe


def best_rate(jobs: list[Callable[[], int]], tries: int) -> float:
    """Runs the jobs at once, each on a processor of its own."""
    processors = sorted(os.sched_getaffinity(0))

    def pinned(index: int) -> int:
        os.sched_setaffinity(0, [processors[index % len(processors)]])
        return jobs[index]()

    rates = []
    for _ in range(tries):
        with ThreadPoolExecutor(len(jobs)) as pool:
            start = time.perf_counter()
            rates.append(sum(pool.map(pinned, range(len(jobs)))) / (time.perf_counter() - start))
    return max(rates)


def measure_machine(threads: int) -> Machine:
    probe = load_probe()
    memory = np.ones(SIZES[-1] + PAGE, np.uint8)
    start = -(-memory.ctypes.data // PAGE) * PAGE

    def bandwidth(size: int) -> float:
        share = size // threads // 256 * 256
        rounds = max(1, (2 << 30 if size <= 2 << 20 else 256 << 20) // share)
        return best_rate([partial(probe.probe_reading, start + i * share, share, rounds) for i in range(threads)], 3)

    peak = best_rate([partial(probe.probe_arithmetic, 15_000_000)] * threads, 8)
    return Machine(threads, peak, [bandwidth(size) for size in SIZES])
