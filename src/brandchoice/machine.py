"""What this process may use, within any container's limits."""

import math
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path

from brandchoice.errors import BrandChoiceError

CGROUP = Path("/sys/fs/cgroup")
_forked_with_polars = False


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us") + _numbers("cpu/cpu.cfs_period_us")
    return min(count, math.ceil(quota[0] / quota[1])) if len(quota) == 2 else count


def _numbers(name: str) -> list[int]:
    """Those in a file of the container's limits. No limit is written as `max` or -1."""
    try:
        return [int(word) for word in (CGROUP / name).read_text().split() if word.isdigit()]
    except OSError:
        return []


def memory_limit() -> float:
    """In bytes: the least of the machine's, the container's and the process's own."""
    if sys.platform == "win32":
        return 16e9
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits += _numbers("memory.max") + _numbers("memory/memory.limit_in_bytes")
    return float(min(limit for limit in limits if limit > 0))


def within_memory[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For what the checks before allocating don't foresee."""

    @wraps(function)
    def guarded(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **options)
        except MemoryError:
            raise BrandChoiceError(
                f"This needs more than the {memory_limit() / 1e9:.1f} GB of memory here. Use fewer terms or "
                "categories, or save the data as Parquet and open it with `bc.scan`."
            ) from None

    return guarded


def note_fork() -> None:
    global _forked_with_polars
    _forked_with_polars = "polars" in sys.modules


def refuse_forked() -> None:
    if _forked_with_polars:
        raise BrandChoiceError(
            "This process was forked from one that had loaded polars, whose threads don't survive a fork, so "
            'it would hang. Start the pool with multiprocessing.get_context("spawn").'
        )
