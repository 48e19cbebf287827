"""How kernels are compiled and cached."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache


@cache
def _source_digest() -> str:
    sources = sorted((each for each in files(__package__).iterdir() if each.name.endswith(".py")), key=str)
    return sha256(b"".join(each.read_bytes() for each in sources)).hexdigest()


class _Cache(FunctionCache):
    """numba's own notices a change only in a kernel's own file, and lets a damaged file raise."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(signature, codegen), _source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_LOOSE = {"contract", "reassoc"}


def kernel[Function: Callable[..., Any]](function: Function, allocates: bool = True) -> Function:
    """A loop that releases the GIL and may reorder sums, but still honours NaN and infinity."""
    compiled = njit(function, nogil=True, fastmath=_LOOSE, _nrt=allocates, **_OPTIONS)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled._cache = _Cache(function)
    return compiled


def lean_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that makes no arrays, and so needn't count references to them."""
    return kernel(function, allocates=False)


def inner[Function: Callable[..., Any]](function: Function, allocates: bool = False) -> Function:
    """A part of kernels. Python can't call it, which saves much of the time to compile it."""
    return njit(function, fastmath=_LOOSE, no_cpython_wrapper=True, _nrt=allocates, **_OPTIONS)


def allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """An `inner` part that makes arrays."""
    return inner(function, allocates=True)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A small `inner` part. Its arithmetic keeps the order in which it is written."""
    return njit(
        function, fastmath={"contract"}, forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS
    )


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
