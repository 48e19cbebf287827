"""Checks on the arguments that users pass."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real

from brandchoice.errors import BrandChoiceError


def whole_number(name: str, value: object, least: int = 0, most: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"of at least {least}" if most == 2**62 else f"from {least} to {most:,}"
        raise BrandChoiceError(f"`{name}` must be a whole number {limits}, not {value!r}.")
    return int(value)


def finite_number(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    if not isinstance(value, Real) or not -1e100 < value < 1e100 or not least <= float(value) <= most:  # type: ignore[operator]
        limits = (
            ""
            if least == -math.inf
            else f" of at least {least:g}"
            if most == math.inf
            else f" from {least:g} to {most:g}"
        )
        raise BrandChoiceError(f"`{name}` must be a finite number{limits}, not {value!r}.")
    return float(value)


def flag(name: str, value: object) -> bool:
    """Text such as "no" would count as true, so only True, False, 1 and 0 are taken."""
    if isinstance(value, str) or not getattr(value, "ndim", 0) == 0 or value not in (True, False):
        raise BrandChoiceError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise BrandChoiceError(f"`{name}` must be text, not {value!r}.")
    return value


def names_of(name: str, value: object) -> tuple[str, ...]:
    """One name or several."""
    if isinstance(value, str | Integral) and not isinstance(value, bool):
        return (str(value),)
    if not isinstance(value, Iterable) or isinstance(value, Mapping | bytes):
        raise BrandChoiceError(f"`{name}` must be a name or a list of names, not {value!r}.")
    return tuple(dict.fromkeys(map(str, value)))


def settle(frozen: object, **values: object) -> None:
    """Replaces a frozen dataclass's fields with their checked forms."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)
