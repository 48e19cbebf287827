"""The retailer's tables. Parquet is scanned lazily, so only the category's rows are ever held."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from brandchoice.data.column import Column, is_missing
from brandchoice.data.dates import dates_if_any
from brandchoice.data.names import find
from brandchoice.data.numbers import numbers
from brandchoice.data.ordering import plain_ids
from brandchoice.data.receipts.recipe import Receipts, Weekday
from brandchoice.data.sources import load
from brandchoice.data.table import RowNumbers
from brandchoice.errors import BrandChoiceError

ROW = " row"  # no column's name starts with a space once it has been read


def as_id(values: pl.Series) -> pl.Series:
    """Ids as text, so that tables match however each stores them. Missing ones are null."""
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise BrandChoiceError(f"`{values.name}` has the type {values.dtype}. Give numbers or text.")
    text = values.cast(pl.String)
    text = text if values.dtype.is_integer() else plain_ids(text.str.strip_chars())
    return text.set(pl.Series(is_missing(text)), None)


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, with the means to point at a cell."""

    source: "Source"
    frame: pl.DataFrame

    def __len__(self) -> int:
        return self.frame.height

    def column(self, name: str) -> Column:
        found, source = self.source.name(name), self.source

        def where(i: int) -> str:
            return f"{source.path.name}, column `{found}`, {source.row(self.frame[ROW][i])}"

        return Column(self.frame[found], where, source.decimal)

    def ids(self, name: str | None) -> pl.Series:
        return as_id(self.column(name).values) if name else pl.repeat("", len(self), eager=True)

    def amounts(self, name: str) -> pl.Series:
        """Numbers, with null for an empty cell."""
        column = self.column(name)
        present = np.flatnonzero(~is_missing(column.values))
        values = np.full(len(self), np.nan)
        if len(present):
            values[present] = numbers(column.take(present))
        return pl.Series(values, nan_to_null=True)

    def times(self, name: str, date_format: str | None) -> pl.Series:
        """Dates, timestamps or numbers. None may be missing."""
        column = self.column(name)
        column.require_values()
        if isinstance(column.values.dtype, pl.Date | pl.Datetime):
            return column.values
        dates = (
            dates_if_any(column, date_format) if date_format or not column.values.dtype.is_numeric() else None
        )
        return pl.Series(numbers(column)) if dates is None else dates

    def weeks(self, name: str, receipts: Receipts) -> pl.Series:
        """Week numbers, or dates. A date format applies only where the receipts have no week numbers."""
        values = self.column(name).values
        numbered = receipts.week is not None and values.dtype.is_numeric()
        weeks = self.times(name, None if numbered else receipts.date_format)
        if weeks.dtype.is_temporal():
            return weeks.dt.date()
        self.column(name).refuse(
            ((weeks % 1 != 0) | (weeks.abs() > 1e15)).to_numpy(), "isn't a whole week number."
        )
        return weeks.cast(pl.Int64)


def week_of(times: pl.Series, starts: Weekday) -> pl.Series:
    if not times.dtype.is_temporal():
        raise BrandChoiceError(
            "`time` holds numbers, so weeks can't be told from it. Give `week` in the recipe."
        )
    days_in = (times.dt.weekday().cast(pl.Int32) - 1 - get_args(Weekday).index(starts)) % 7
    return (times.dt.date().cast(pl.Int32) - days_in).cast(pl.Date)


@dataclass(frozen=True)
class Source:
    path: Path
    scan: pl.LazyFrame
    schema: pl.Schema
    row: RowNumbers
    decimal: str | None

    @classmethod
    def open(cls, path: Path, ids: Iterable[str | None], decimal: str | None) -> "Source":
        if path.suffix.lower() == ".parquet":
            if not os.path.exists(path):
                raise BrandChoiceError(f"There is no file {path}. Check the recipe and the data folder.")
            scan = pl.scan_parquet(path.resolve(), glob=False)
            return cls(path, scan, scan.collect_schema(), RowNumbers(1), decimal)
        keys = [name for name in ids if name]
        table = load(path, keys, keys, decimal)
        return cls(path, table.frame.lazy(), table.frame.schema, table.row, table.decimal)

    def name(self, column: str) -> str:
        return find(f"column in {self.path.name} called", column, self.schema.names())

    def count(self) -> int:
        return int(self.scan.select(pl.len()).collect().item())

    def distinct(self, column: str) -> Rows:
        """The first row with each value of a column."""
        name = self.name(column)
        first = self.scan.select(name).with_row_index(ROW).group_by(name).agg(pl.col(ROW).min())
        return Rows(self, first.sort(ROW).collect())

    def rows(
        self, columns: Iterable[str | None], key: str | None = None, among: pl.Series | None = None
    ) -> Rows:
        """The named columns, in the rows whose `key` is one of the ids `among`."""
        scan = self.scan.select(
            list(dict.fromkeys(self.name(c) for c in (*columns, key) if c))
        ).with_row_index(ROW)
        if key is not None and among is not None:
            values = self.distinct(key).column(key).values
            scan = scan.filter(
                pl.col(values.name).is_in(values.filter(as_id(values).is_in(among.implode())).implode())
            )
        return Rows(self, scan.collect())
