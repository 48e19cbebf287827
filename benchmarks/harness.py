"""Runs each contender in its own process, one at a time, and prints a Markdown table."""

import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass


@dataclass
class Timing:
    seconds: float
    megabytes: float  # the process's peak, data included
    result: object


def timed(work, warm_up=None, patience=3.0):
    """The median time of `work` over `patience` seconds, after an untimed call that absorbs compiling."""
    (warm_up or work)()
    times = []
    while sum(times) < patience and len(times) < 200:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return Timing(statistics.median(times), peak_megabytes(), result)


def peak_megabytes():
    with open("/proc/self/status") as status:  # ru_maxrss would start from the parent's size
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


def alone(function, *arguments):
    # These settings pin OpenBLAS to old kernels on some machines, which would slow the peers.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def header(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def seconds(value):
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"
