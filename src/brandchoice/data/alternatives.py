"""The list of alternatives, and its limit."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.arrays import take
from brandchoice.data.columns.column import Column
from brandchoice.data.names import fold, label
from brandchoice.errors import BrandChoiceError, listing

MAX_ALTERNATIVES = 5_000


def check_count(count: int, source: str) -> None:
    if count > MAX_ALTERNATIVES:
        raise BrandChoiceError(
            f"{source} has {count:,} alternatives, and the limit is {MAX_ALTERNATIVES:,}. A row id mistaken "
            "for the brand is the usual cause. Name the brand column, or pool the small brands."
        )


def brands_in(column: Column) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Each row's brand, and the brands in natural order."""
    source = f"Column `{column.values.name}`"
    return column.categories(most=lambda count: check_count(count, source))


def refuse_slips(names: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(fold(unicodedata.normalize("NFKC", name)).rstrip("."), name)) != name:
            raise BrandChoiceError(
                f"The data has both `{other}` and `{name}`. Spell them alike if they are one brand, or else "
                "list both in `alternatives`."
            )


def declared_alternatives(names: Iterable[object]) -> tuple[str, ...]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise BrandChoiceError(f"`alternatives` must be a list of names, not {names!r}.")
    # Several codes may have one name.
    labels = tuple(map(label, dict.fromkeys(names.values()) if isinstance(names, Mapping) else names))
    check_count(len(labels), "The list `alternatives`")
    if not labels or len(set(map(fold, labels))) < len(labels):
        raise BrandChoiceError(f"`alternatives` must name each one once, but is [{listing(labels)}].")
    return labels


def positions(names: Iterable[object], among: Sequence[object]) -> list[int]:
    """Where each name is, whatever its letter case; -1 if nowhere."""
    position = {fold(name): i for i, name in enumerate(among)}
    return [position.get(fold(name), -1) for name in names]


def refuse_unseen(unseen: Sequence[str], known: Sequence[str]) -> None:
    if unseen:
        raise BrandChoiceError(
            f"The data has {listing(unseen)}, but the known alternatives are {listing(known, 12)}. "
            "Correct the spelling, or remove its rows or columns. To forecast a new item, use `launch`."
        )


def rows_for(frame: pl.DataFrame, rows: list[int]) -> pl.DataFrame:
    """The given rows, with nulls for -1."""
    if not frame.width:
        return take(frame, np.array(rows))
    return pl.concat([frame, frame.clear(1)])[rows]
