"""The error that users see, and helpers for wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class BrandChoiceError(ValueError):
    """A problem with the data, the formula or the options. The message names the cause and the fix."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """`a`, `b`, `c` and 4 more."""
    quoted = [f"`{name}`" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, name: object, known: Iterable[str]) -> BrandChoiceError:
    """The error for a name that isn't among `known`, with the nearest one suggested."""
    known = list(known)
    nearest = get_close_matches(str(name)[:200], known, n=1)
    hint = f"Did you mean `{nearest[0]}`?" if nearest else f"Choose from {listing(known, 12) or 'nothing'}."
    return BrandChoiceError(f"There is no {kind} `{name}`. {hint}")
