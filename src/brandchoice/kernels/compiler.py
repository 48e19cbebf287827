"""How kernels are compiled and cached."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """A loop that releases the GIL and may reorder sums, but still honours NaN and infinity."""
    compiled = njit(function, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled


def inlined(function: Function) -> Function:
    """A scalar helper of kernels. Its arithmetic keeps the order in which it is written."""
    return njit(function, error_model="numpy", fastmath={"contract"}, forceinline=True)


class _CompileNotice(event.Listener):
    """Explains the pause, once, when a kernel isn't in the cache."""

    shown = False

    def on_start(self, started: event.Event) -> None:
        if not self.shown and started.data["dispatcher"].py_func.__module__.startswith("brandchoice."):
            self.shown = True
            print("brandchoice: compiling kernels for this machine (first use only)...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
