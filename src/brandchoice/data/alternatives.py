"""The list of alternatives, its limit, and their attributes."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.arrays import take
from brandchoice.data.column import Column
from brandchoice.data.names import fold, label
from brandchoice.data.table import Table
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
            "Correct the spelling, or remove its rows or columns."
        )


def rows_for(frame: pl.DataFrame, rows: list[int]) -> pl.DataFrame:
    """The given rows, with nulls for -1."""
    if not frame.width:
        return take(frame, np.array(rows))
    return pl.concat([frame, frame.clear(1)])[rows]


def attribute_table(table: Table, alternatives: Sequence[str], needed: Sequence[str]) -> pl.DataFrame:
    """One row per alternative. The key is the column that names most of them, the first if several do."""
    frame = table.frame
    matches = {c.name: positions(alternatives, c.to_list()) for c in frame.get_columns()}
    key = min(matches, key=lambda name: (matches[name].count(-1), fold(name) not in ("brand", "alternative")))
    names = frame[key].to_list()
    if absent := [name for name, row in zip(needed, positions(needed, names), strict=True) if row < 0]:
        raise BrandChoiceError(
            f"`attributes` has no row for {listing(absent)}. It needs a column of the alternatives' names, "
            "with one row for each."
        )
    repeated = np.array(positions(names, names)) != np.arange(len(names))
    table.column(key).refuse(repeated, "is in `attributes` more than once. Give each alternative one row.")
    return rows_for(frame.drop(key), matches[key])
