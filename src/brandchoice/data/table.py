"""A source's cells as one table, with the row numbers that its user sees."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.arrays import Index, Mask, frame_of
from brandchoice.data.column import Column
from brandchoice.data.names import fold, label
from brandchoice.errors import BrandChoiceError, listing

HEAD_ROWS = 100  # how far down a header is looked for


@dataclass(frozen=True, eq=False)
class RowNumbers:
    """Turns a position in a table into the row of its source."""

    first: int = 0  # the number of the first data row: 0 in a frame, usually 2 in a file
    kept: Index | None = None  # positions before empty rows were removed

    def __call__(self, position: int) -> str:
        number = self.first + int(position if self.kept is None else self.kept[position])
        return f"row {number}" if self.first else f"row {number} (counting from 0)"


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    row: RowNumbers = field(default_factory=RowNumbers)
    decimal: str | None = None
    inputs: tuple[Path, ...] = ()
    declared: dict[str, Any] = field(default_factory=dict)  # what an example or panel file says of itself

    def column(self, name: str) -> Column:
        return Column(self.frame.get_column(name), lambda i: f"Column `{name}`, {self.row(i)}", self.decimal)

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
