"""Small array operations on runs of rows."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Index = NDArray[np.int64]
Mask = NDArray[np.bool_]

_SAMPLE = 10_000


def changes(values: pl.Series | NDArray[Any]) -> Mask:
    """True on the first row, and wherever a row differs from the one before."""
    if isinstance(values, pl.Series) and values.dtype.is_numeric() and values.n_chunks() == 1:
        values = values if values.has_nulls() or values.dtype.is_decimal() else values.to_numpy()
    changed = np.ones(len(values), dtype=bool)
    if isinstance(values, pl.Series):
        changed[1:] = values.slice(1).ne_missing(values.slice(0, len(values) - 1)).to_numpy()
    else:
        np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def bounds(first: Mask) -> Index:
    """Where each run starts, followed by where the last one ends."""
    return np.append(np.flatnonzero(first), len(first))


def bounds_of_sizes(sizes: NDArray[Any]) -> Index:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def owners(start: Index) -> Index:
    """The run that each row belongs to."""
    return np.repeat(np.arange(len(start) - 1), np.diff(start))


def owner(start: Index, row: Any) -> Any:
    """The run that a row, or each of some rows, belongs to."""
    return np.searchsorted(start, row, side="right") - 1


def ranges(start: NDArray[Any], end: NDArray[Any]) -> Index:
    """start[0], ..., end[0] - 1, start[1], ..., end[1] - 1, and so on."""
    lengths = end - start
    return np.arange(lengths.sum()) + np.repeat(end - np.cumsum(lengths), lengths)


def rows_of(start: Index, runs: Index) -> tuple[Index, Index]:
    """The rows of the given runs, in that order, and the bounds of the runs among them."""
    return ranges(start[runs], start[runs + 1]), bounds_of_sizes(start[runs + 1] - start[runs])


def take(frame: pl.DataFrame, rows: Index | None) -> pl.DataFrame:
    """The given rows. `None` stands for all of them, at no cost."""
    if rows is None:
        return frame
    return frame[rows] if frame.width else pl.DataFrame(height=len(rows))


def frame_of(columns: list[pl.Series], height: int) -> pl.DataFrame:
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=height)


def factorize(values: pl.Series) -> tuple[NDArray[Any], pl.Series]:
    """Codes into the distinct values, and those values in no set order. `values` has no nulls."""
    distinct = values.head(_SAMPLE).unique()
    size, period = len(values), len(distinct)
    # A long table mostly lists the same brands over and over, and comparing is cheaper than hashing.
    if size > 10 * period and values.slice(period, period).equals(values.head(period)):
        cycle = values.head(period)
        if values.slice(period).equals(values.head(size - period)):
            return np.tile(np.arange(period, dtype=np.uint16), -(-size // period))[:size], cycle
    if values.dtype == pl.String:
        codes = values.cast(pl.Enum(distinct), strict=False)
        if codes.has_nulls():
            distinct = values.unique()
            codes = values.cast(pl.Enum(distinct))
        return codes.to_physical().to_numpy(), distinct
    distinct = values.unique() if size > _SAMPLE else distinct
    keys = distinct.to_physical().to_numpy()
    order = np.argsort(keys)
    return np.searchsorted(keys[order], values.to_physical().to_numpy()), distinct.gather(order)


def gathered(values: pl.Series, rows: NDArray[Any]) -> pl.Series:
    """`values.gather(rows)`, without its fixed cost where NumPy can do it."""
    plain = (values.dtype.is_integer() or values.dtype.is_float()) and values.dtype != pl.Int128
    if plain and values.n_chunks() == 1 and not values.has_nulls():
        return pl.Series(values.name, values.to_numpy().take(rows))
    return values.gather(rows)
