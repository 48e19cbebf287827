"""A source's cells as one table, with the row numbers that its user sees."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.arrays import Mask, frame_of
from brandchoice.data.columns.column import MISSING, Column, RowNumbers
from brandchoice.data.names import fold, label
from brandchoice.errors import BrandChoiceError, listing

_LABEL_ROWS = 4
HEAD_ROWS = 100  # how far down a header is looked for


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    row: RowNumbers = field(default_factory=RowNumbers)
    decimal: str | None = None
    inputs: tuple[Path, ...] = ()
    declared: dict[str, Any] = field(default_factory=dict)  # what an example or panel file says of itself
    missing: tuple[str, ...] = MISSING

    def column(self, name: str) -> Column:
        return Column(
            self.frame.get_column(name),
            lambda i: f"Column `{name}`, {self.row(i)}",
            self.decimal,
            self.missing,
        )

    def others(self, names: Collection[str]) -> pl.DataFrame:
        """The columns but for those named."""
        return frame_of([c for c in self.frame.get_columns() if c.name not in names], self.frame.height)


def make_table(
    columns: Sequence[pl.Series], header: Iterable[object], first_row: int = 0, decimal: str | None = None
) -> Table:
    """Names the columns, and leaves out those with no name and the rows with no data."""
    names = [label(name) for name in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise BrandChoiceError(f"More than one column is named {listing(repeated)}. Rename or remove one.")
    named = [c if c.name == name else c.alias(name) for name, c in zip(names, columns, strict=True) if name]
    if not named:
        raise BrandChoiceError("The table is empty: it has no named columns.")
    named = list(map(ordinary, named))
    frame, kept = pl.DataFrame(named), None
    # One full column of numbers shows that every row holds data.
    if all(column.dtype == pl.String or column.has_nulls() for column in named):
        filler = _filler_rows(named)
        if filler.any():
            kept = np.flatnonzero(~filler)
            frame = frame[kept]
    if not frame.height:
        raise BrandChoiceError(f"The table has a header ({listing(frame.columns)}) but no rows of data.")
    return Table(frame, RowNumbers(first_row, kept), decimal)


def ordinary(column: pl.Series) -> pl.Series:
    """Decimals and 128-bit integers, which NumPy lacks, as types that lose none of an id's digits."""
    dtype = column.dtype
    if isinstance(dtype, pl.Decimal) and dtype.scale:
        return column.cast(pl.Float64)
    if not (dtype.is_decimal() or dtype in (pl.Int128, pl.UInt128)):
        return column
    whole = column.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == column.null_count() else column.cast(pl.String)


def refuse_label_rows(table: Table) -> None:
    """Survey tools put each question's wording under the header, where it would pass for a household."""
    head = table.frame.head(_LABEL_ROWS + 20)
    text = [column for column in head.get_columns() if column.dtype == pl.String]
    if head.height < 2 * _LABEL_ROWS or len(text) < head.width:
        return
    numeric = np.array([column.str.contains(r"^\s*-?[0-9.,]+\s*$").fill_null(True) for column in text])
    usually = numeric[:, _LABEL_ROWS:].all(axis=1) & np.array([c[_LABEL_ROWS:].count() > 0 for c in text])
    if usually.sum() > 1 and not numeric[usually, 0].any():
        column = text[int(usually.argmax())]
        raise BrandChoiceError(
            f"Its {table.row(0)} holds labels, such as `{column[0][:40]}` under `{column.name}`, where "
            "later rows hold numbers. Remove the rows of labels under the header."
        )


def _filler_rows(columns: list[pl.Series]) -> Mask:
    """Empty rows, and the header again where two files were joined."""
    empty, header = np.ones((2, len(columns[0])), dtype=bool)
    for column in columns:
        if column.dtype == pl.String:
            text = column.str.strip_chars(" \t\xa0\ufeff\x1a").fill_null("")
            empty &= (text == "").to_numpy()
            header &= (text == column.name).to_numpy()
        else:
            empty &= column.is_null().to_numpy()
            header[:] = False
        if not (empty.any() or header.any()):
            break
    return empty | header


def header_score(cells: Iterable[object], wanted: Iterable[str]) -> tuple[int, int]:
    """How much a row looks like the header: the wanted names in it, then its cells that hold words."""
    words = {fold(cell) for cell in cells if cell is not None and any(map(str.isalpha, str(cell)))}
    return len(words.intersection(map(fold, wanted))), len(words)


def find_header(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> int:
    """The index of the header, below any title."""
    return max(range(min(len(rows), HEAD_ROWS)), key=lambda i: header_score(rows[i], wanted))
