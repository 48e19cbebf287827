"""A column that knows where its cells came from, so that an error can point at one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.arrays import Index, Mask, factorize
from brandchoice.data.names import fold, label, natural_key
from brandchoice.errors import BrandChoiceError

# "None" is left out: it is a usual name for the no-purchase alternative.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", ".")
BLANK = ("",)  # in a frame or a Parquet file, which have real nulls, `NA` may be North America
FILL_IN = "Fill it in, or remove the whole occasion: rows are never dropped silently."


def is_text(values: pl.Series) -> bool:
    return isinstance(values.dtype, pl.String | pl.Categorical | pl.Enum)


def is_missing(values: pl.Series, missing: tuple[str, ...] = MISSING) -> Mask:
    """Nulls, NaN, and text that stands for a missing value."""
    if is_text(values):
        text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
        return text.is_in(missing).fill_null(True).to_numpy()
    return (values.fill_nan(None) if values.dtype.is_float() else values).is_null().to_numpy()


@dataclass(frozen=True)
class Column:
    values: pl.Series
    where: Callable[[int], str]  # a position in `values` to "Column `price`, row 12"
    decimal: str | None = None  # the decimal mark, if known
    missing: tuple[str, ...] = MISSING  # text that stands for a missing value

    def take(self, rows: Index | None) -> Column:
        if rows is None:
            return self
        return replace(self, values=self.values.gather(rows), where=lambda i: self.where(int(rows[i])))

    def refuse(self, bad: Mask, problem: str) -> None:
        """Raises for the first of the `bad` cells, if there is one."""
        if not bad.any():
            return
        first = int(bad.argmax())
        value = self.values[first]
        shown = "an empty cell" if value is None or not str(value).strip() else f"`{str(value)[:60]}`"
        more = " Other cells have the same problem." if np.count_nonzero(bad) > 1 else ""
        raise BrandChoiceError(f"{self.where(first)}: {shown} {problem}{more}")

    def refuse_missing(self, bad: Mask) -> None:
        self.refuse(bad, f"is a missing value. {FILL_IN}")

    def require_values(self) -> None:
        """Refuses nulls, and types that hold no single value per cell."""
        dtype = self.values.dtype
        if dtype.is_nested() or isinstance(dtype, pl.Object | pl.Binary):
            raise BrandChoiceError(f"{self.where(0)}: the type {dtype} can't be used. Give numbers or text.")
        if self.values.has_nulls():
            self.refuse_missing(self.values.is_null().to_numpy())

    def distinct(self) -> tuple[NDArray[Any], pl.Series]:
        """Codes, and a column of the distinct values as trimmed text. None may be missing."""
        self.require_values()
        codes, values = factorize(self.values)
        text = values.cast(pl.String).str.strip_chars()
        if (missing := is_missing(text, self.missing)).any():
            self.refuse_missing(missing[codes])
        return codes, text

    def categories(self, most: Callable[[int], None] | None = None) -> tuple[NDArray[Any], tuple[str, ...]]:
        """Codes, and levels in natural order. `most` may refuse their number before any work on them."""
        self.require_values()
        codes, values = factorize(self.values)
        if most:
            most(len(values))
        names = [label(value) for value in values.to_list()]
        keys = [fold(name) for name in names]
        if not set(keys).isdisjoint(self.missing):
            self.refuse_missing(np.isin(keys, self.missing)[codes])
        spelling = _usual_spellings(names, keys, codes)
        levels = sorted(spelling.values(), key=natural_key)
        if values.dtype.is_numeric():
            levels.sort(key=float)
        position = {level: i for i, level in enumerate(levels)}
        return recode(codes, [position[spelling[key]] for key in keys]), tuple(levels)


def recode(codes: NDArray[Any], new: list[int]) -> NDArray[Any]:
    """`new[codes]`, in a small type."""
    if new == list(range(len(new))):
        return codes
    return np.array(new, dtype=np.uint16 if max(new) < 2**16 else np.int32)[codes]


def _usual_spellings(names: list[str], keys: list[str], codes: NDArray[Any]) -> dict[str, str]:
    """Of `Tide` and `TIDE`, the one on more rows."""
    if len(set(keys)) == len(keys):
        return dict(zip(keys, names, strict=True))
    return {key: name for _, name, key in sorted(zip(np.bincount(codes), names, keys, strict=True))}


@dataclass(frozen=True, eq=False)
class RowNumbers:
    """Turns a position in a table into the row of its source."""

    first: int = 0  # the number of the first data row: 0 in a frame, usually 2 in a file
    kept: Index | None = None  # positions before empty rows were removed

    def __call__(self, position: int) -> str:
        number = self.first + int(position if self.kept is None else self.kept[position])
        return f"row {number}" if self.first else f"row {number} (counting from 0)"
