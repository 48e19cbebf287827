"""Puts rows in order of household, time and occasion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.arrays import Index, bounds, changes, factorize
from brandchoice.data.columns.column import Column, is_text
from brandchoice.data.columns.dates import ASK_FOR_FORMAT, dates_if_any
from brandchoice.data.columns.numbers import numbers
from brandchoice.data.names import natural_key, wording
from brandchoice.data.panel import Roles
from brandchoice.reading.cells.table import Table
from brandchoice.reading.cells.time_codes import in_order


@dataclass(frozen=True)
class Ordering:
    """Some rows of a table, sorted. Every array is in the sorted order."""

    order: Index | None  # which of the rows comes where; None if they were in order
    households: pl.Series
    household: Index  # per row, an index into `households`
    keys: list[pl.Series]  # `time` and `occasion`, parsed
    new_key: NDArray[np.bool_]  # whether a row's household, time or occasion differs from the last row's


def order_rows(table: Table, roles: Roles, rows: Index | None, date_format: str | None) -> Ordering:
    """Sorts the given rows (all, for None). Ties stay in row order."""
    household, households = _households(table.column(roles.household).take(rows))

    def column(name: str, form: str | None) -> Column:
        """A saved panel's times are in order already, however they look."""
        found = table.column(name).take(rows)
        found.require_values()
        coded = None if form or table.declared or found.values.dtype.is_temporal() else in_order(found)
        return found if coded is None else Column(coded, found.where)

    keys = []
    if roles.time:
        keys.append(_time(column(roles.time, date_format), date_format))
    if roles.occasion and roles.occasion != roles.time:
        form = None if roles.time else date_format
        keys.append(_ordinal(column(roles.occasion, form), form))
    ranks = [household, *map(_ranks, keys)]
    order = None
    if not _is_sorted(ranks):
        frame = pl.DataFrame({str(i): rank for i, rank in enumerate(ranks)})
        order = frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy()
        order = order.astype(np.int64)
        ranks = [rank[order] for rank in ranks]
        keys = [key.gather(order) for key in keys]
    return Ordering(order, households, ranks[0], keys, np.logical_or.reduce([changes(r) for r in ranks]))


def _is_sorted(ranks: list[NDArray[Any]]) -> bool:
    tied = np.ones(len(ranks[0]) - 1, dtype=bool)
    for rank in ranks:
        if (tied & (rank[1:] < rank[:-1])).any():
            return False
        tied &= rank[1:] == rank[:-1]
    return True


def _households(column: Column) -> tuple[Index, pl.Series]:
    """Each row's household, and the ids in an order that doesn't depend on the rows'."""
    column.require_values()
    start = bounds(changes(column.values))
    heads = column.take(start[:-1])
    if heads.values.dtype.is_integer():
        codes, ids = np.arange(len(start) - 1), heads.values
    else:
        codes, ids = _text_ids(heads)
    if ids.dtype == pl.String:
        # By length first, so that H9 comes before H10.
        distinct = ids.unique().sort()
        distinct = distinct.gather(np.argsort(distinct.str.len_bytes().to_numpy(), kind="stable"))
        rank = ids.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)
    else:
        values, rank = np.unique(ids.to_numpy(), return_inverse=True)
        distinct = pl.Series(ids.name, values)
    return np.repeat(rank[codes], np.diff(start)), distinct


def _text_ids(column: Column) -> tuple[NDArray[Any], pl.Series]:
    """Ids become integers only if that loses nothing: `007` stays text."""
    if column.values.dtype.is_float():
        column.refuse(
            np.abs(numbers(column)) > 2.0 ** (53 if column.values.dtype == pl.Float64 else 24),
            "is too long an id for a float, which merges households. Store the ids as text.",
        )
    codes, text = column.distinct()
    rounded = text.str.contains(r"^[0-9][.,][0-9]+E\+[0-9]+$").to_numpy()
    column.refuse(rounded[codes], "is an id that a spreadsheet has rounded. Export the ids as text.")
    text = plain_ids(text)
    whole = text.cast(pl.Int64, strict=False)
    return codes, whole if whole.cast(pl.String).equals(text) else text


def plain_ids(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFC").str.replace(r"^(-?[0-9]+)\.0+$", "${1}")


def _ordinal(column: Column, date_format: str | None) -> pl.Series:
    """Numbers or dates where the column holds them, and otherwise trimmed text."""
    values = column.values
    if values.dtype.is_temporal():
        return values
    if not date_format and values.dtype.is_integer():
        return values
    if not date_format and not is_text(values):
        return _whole_if_possible(values.name, numbers(column))
    codes, text = column.distinct()
    if not date_format and not (whole := text.cast(pl.Int64, strict=False)).has_nulls():
        return whole.gather(codes)
    if (dates := dates_if_any(column, date_format)) is not None:
        return dates
    if text.str.contains(r"^[-+]?[0-9]{1,17}([.,][0-9]*)?([eE][-+][0-9]+)?$").to_numpy()[codes].mean() > 0.5:
        return _whole_if_possible(values.name, numbers(column))
    return values if isinstance(values.dtype, pl.Enum) else text.gather(codes)  # an Enum states its order


def _whole_if_possible(name: str, values: NDArray[np.float64]) -> pl.Series:
    whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
    return pl.Series(name, values.astype(np.int64) if whole else values)


def _time(column: Column, date_format: str | None) -> pl.Series:
    values = _ordinal(column, date_format)
    if values.dtype == pl.String:
        # Text sorts as time only if it is one counter (`week 7`) or starts with the year (`2024-W07`).
        counted = values.str.contains(r"^[^0-9]*([0-9]+|[0-9]{4}[^0-9]+[0-9]+)[^0-9]*$").to_numpy()
        column.refuse(
            ~counted | (wording(values) != wording(values.head(1))[0]).to_numpy(),
            f"isn't a number or a known form of date. {ASK_FOR_FORMAT}",
        )
    return values


def _ranks(key: pl.Series) -> NDArray[Any]:
    if key.dtype != pl.String:
        return key.to_physical().to_numpy()
    codes, distinct = factorize(key)
    names = distinct.to_list()
    return np.argsort(sorted(range(len(names)), key=lambda i: natural_key(names[i])))[codes]
