"""Brand-choice models for household purchase panels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from brandchoice.data.panel import Panel as Panel
    from brandchoice.data.reading import read as read
    from brandchoice.errors import BrandChoiceError as BrandChoiceError
    from brandchoice.estimation.fitting import fit as fit
    from brandchoice.estimation.maxima import Maximum as Maximum
    from brandchoice.estimation.result import Fit as Fit

# Loaded on first use, so that `brandchoice --help` doesn't wait for numba and polars.
_HOMES = {
    "BrandChoiceError": "errors",
    "Fit": "estimation.result",
    "Maximum": "estimation.maxima",
    "fit": "estimation.fitting",
    "Panel": "data.panel",
    "read": "data.reading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'brandchoice' has no attribute {name!r}")
    return getattr(import_module(f"brandchoice.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
