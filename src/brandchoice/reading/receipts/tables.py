"""The retailer's tables. Parquet is scanned lazily, so only the category's rows are ever held."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from brandchoice.data.columns.column import BLANK, Column, RowNumbers, is_missing
from brandchoice.data.columns.numbers import numbers
from brandchoice.data.names import find, fold
from brandchoice.errors import BrandChoiceError
from brandchoice.reading.cells.ordering import plain_ids
from brandchoice.reading.cells.table import ordinary
from brandchoice.reading.formats.sources import load

ROW = " row"  # no column's name starts with a space once it has been read
COUNT = " count"


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise BrandChoiceError(
            f"A table is damaged, or a column isn't of the kind it should be: {cause}"
        ) from error


def as_id(values: pl.Series) -> pl.Series:
    """Ids as text, so that tables match however each stores them. Missing ones are null."""
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise BrandChoiceError(f"`{values.name}` has the type {values.dtype}. Give numbers or text.")
    text = values.cast(pl.String)
    text = (
        text if values.dtype.is_integer() else plain_ids(text.str.strip_chars().str.replace_all(r"\s+", " "))
    )
    return text.set(pl.Series(is_missing(text)), None)


def folded(values: pl.Series) -> pl.Series:
    """Text in the form in which spellings are compared."""
    distinct = values.drop_nulls().unique()
    return values.replace(distinct, pl.Series([fold(value) for value in distinct], dtype=pl.String))


def matched(ids: pl.Series, known: pl.Series, several: bool = False) -> pl.Series:
    """`ids` as `known` spells them, where one table has lost its leading zeros and no doubt arises.

    `several` lets more than one spelling stand for a known id. That suits barcodes, but not households.
    """
    distinct, known = ids.drop_nulls().unique(), known.drop_nulls().unique()
    strays = distinct.filter(~distinct.is_in(known.implode()))
    if strays.is_empty():
        return ids
    bare = pl.col("id").str.replace(r"^0+([0-9]+)$", "${1}").alias("bare")
    targets = pl.DataFrame({"id": known}).with_columns(bare).filter(pl.col("bare").is_unique())
    sources = pl.DataFrame({"id": distinct}).with_columns(bare).filter(pl.col("bare").is_unique() | several)
    pairs = sources.join(targets, "bare")
    return ids.replace(pairs["id"], pairs["id_right"])


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, with the means to point at a cell."""

    source: Source
    frame: pl.DataFrame

    def __len__(self) -> int:
        return self.frame.height

    def column(self, name: str) -> Column:
        found, source = self.source.name(name), self.source

        def where(i: int) -> str:
            return f"{source.path.name}, column `{found}`, {source.row(self.frame[ROW][i])}"

        return Column(ordinary(self.frame[found]), where, source.decimal)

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

    def keys(self, name: str, known: pl.Series, several: bool = False) -> pl.Series:
        return matched(self.ids(name), known, several)

    def among(self, name: str, wanted: Iterable[object]) -> pl.Series:
        return folded(self.ids(name)).is_in([fold(value) for value in wanted])


@dataclass(frozen=True)
class Source:
    path: Path
    scan: pl.LazyFrame
    schema: pl.Schema
    row: RowNumbers
    decimal: str | None
    missing: tuple[str, ...]

    @classmethod
    def open(cls, path: Path, ids: Iterable[str | None], decimal: str | None) -> Source:
        if path.suffix.lower() == ".parquet":
            if not os.path.exists(path):
                raise BrandChoiceError(f"There is no file {path}. Check the recipe and the data folder.")
            scan = pl.scan_parquet(path.resolve(), glob=False)
            return cls(path, scan, scan.collect_schema(), RowNumbers(1), decimal, BLANK)
        keys = [name for name in ids if name]
        table = load(path, keys, keys, decimal)
        return cls(path, table.frame.lazy(), table.frame.schema, table.row, table.decimal, table.missing)

    def name(self, column: str) -> str:
        return find(f"column in {self.path.name} called", column, self.schema.names())

    def tally(self, *columns: str | None) -> Rows:
        """The first row with each combination of the columns' values, and in `COUNT` how many have it."""
        names = list(dict.fromkeys(self.name(column) for column in columns if column))
        groups = self.scan.select(names).with_row_index(ROW).group_by(names)
        return Rows(self, groups.agg(pl.col(ROW).min(), pl.len().alias(COUNT)).sort(ROW).collect())

    def rows(self, columns: Iterable[str | None], among: pl.Series | None = None) -> Rows:
        """The named columns. `among` is some of the values of one of them, and picks the rows with those."""
        scan = self.scan.select(list(dict.fromkeys(self.name(c) for c in columns if c))).with_row_index(ROW)
        return Rows(
            self,
            (scan if among is None else scan.filter(pl.col(among.name).is_in(among.implode()))).collect(),
        )
