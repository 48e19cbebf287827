"""How names of columns, brands and categories are compared and ordered."""

import re
import unicodedata
from collections.abc import Iterable

import polars as pl

from brandchoice.errors import BrandChoiceError, listing, unknown

_DIGITS = re.compile(r"(\d+)")
_WHOLE = re.compile(r"-?\d+\.0+")


def label(value: object) -> str:
    """A value as a name: trimmed, accents composed, and 3.0 written as 3."""
    text = " ".join(unicodedata.normalize("NFC", str(value)).replace("\ufeff", "").split()).strip("\0")
    return text.partition(".")[0] if _WHOLE.fullmatch(text) else text


def fold(value: object) -> str:
    """What two spellings of one name have in common."""
    return label(value).casefold()


def natural_key(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """Sorts `b9` before `B10`."""
    parts = _DIGITS.split(name.casefold())
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else p for i, p in enumerate(parts)], name


def match(name: object, known: Iterable[str]) -> str | None:
    """The known name that is spelt the same or, failing that, the same but for letter case."""
    known = list(known)
    if name in known:
        return str(name)
    key = fold(name)
    found = [other for other in dict.fromkeys(known) if fold(other) == key]
    if len(found) > 1:
        raise BrandChoiceError(f"`{name}` could mean any of {listing(found)}. Use the exact spelling.")
    return found[0] if found else None


def find(kind: str, name: object, known: Iterable[str]) -> str:
    """Like `match`, but a name that isn't there is an error that suggests the nearest."""
    known = list(known)
    found = match(name, known)
    if found is None:
        raise unknown(kind, name, known)
    return found


def wording(text: pl.Series) -> pl.Series:
    """What is left of labels without their numbers. Labels have a natural order only if this is the same."""
    return text.str.to_lowercase().str.replace_all("[0-9]+", "#")
