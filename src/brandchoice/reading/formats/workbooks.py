"""Excel workbooks."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import polars as pl
lazy import fastexcel

from brandchoice.data.columns.numbers import decimal_mark
from brandchoice.data.names import find
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.reading.cells.table import HEAD_ROWS, Table, find_header, header_score, make_table

_DOUBTFUL = r"^-?[0-9]+\.[0-9]+$|^[0-9]{16,}$"


def read_workbook(raw: bytes, wanted: Sequence[str], sheet: str | None) -> Table:
    """The named sheet, or the only one whose header has the `wanted` names."""
    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it remarks on every empty column
    try:
        book = fastexcel.read_excel(raw)
        names = book.sheet_names if sheet is None else [find("sheet", sheet, book.sheet_names)]
        headers = {name: found for name in names if (found := _header(book, name, wanted))}
        if not headers:
            raise BrandChoiceError("The workbook is empty. Export it again.")
        scores = {name: header_score(header, wanted)[0] for name, (_, header) in headers.items()}
        best = [name for name, score in scores.items() if score == max(scores.values())]
        if len(best) > 1:
            raise BrandChoiceError(f"The sheets {listing(best)} could each be the data. Choose with `sheet`.")
        skip, header = headers[best[0]]
        load = partial(book.load_sheet, best[0], header_row=None, skip_rows=skip + 1, schema_sample_rows=None)
        return make_table(_columns(load, len(header)), header, skip + 2)
    except fastexcel.FastExcelError as error:
        raise BrandChoiceError(
            f"The file is cut off, damaged or not a workbook ({str(error).splitlines()[0]}). Save it again."
        ) from error


def _columns(load: Callable[..., Any], width: int) -> list[pl.Series]:
    def alone(at: int) -> pl.Series:
        try:
            return load(use_columns=[at]).to_polars().to_series()
        except fastexcel.FastExcelError:  # an error such as #NAME?, which is missing if the column is used
            return load(use_columns=[at], dtypes="string").to_polars().to_series()

    try:
        columns = load().to_polars().get_columns()
    except fastexcel.FastExcelError:
        columns = list(map(alone, range(width)))
    mixed = [at for at, c in enumerate(columns) if c.dtype == pl.String and c.str.contains(_DOUBTFUL).any()]
    if mixed:
        is_number = load(use_columns=mixed, dtypes="boolean").to_polars().get_columns()  # null for text
        for at, flags in zip(mixed, is_number, strict=True):
            columns[at] = _spelt_out(columns[at], flags.is_not_null())
    return columns


def _spelt_out(cells: pl.Series, is_number: pl.Series) -> pl.Series:
    """Number cells among text, written so that 1.299 can't pass for 1299, nor a rounded id for an id."""
    numbers = cells.str.replace(r"^(-?[0-9]+\.[0-9]{3})$", "${1}0")
    if decimal_mark(cells.filter(~is_number).drop_nulls().unique()) == ",":
        numbers = numbers.str.replace(".", ",", literal=True)
    rounded = (cells.cast(pl.Float64, strict=False) >= 2.0**53).fill_null(False)
    short = cells.str.replace(r"^([0-9])([0-9]{5})[0-9]*$", "${1}.${2}E+") + (cells.str.len_chars() - 1).cast(
        pl.String
    )
    return short.zip_with(rounded, numbers).zip_with(is_number, cells).alias(cells.name)


def _header(book: Any, sheet: str, wanted: Sequence[str]) -> tuple[int, list[str]] | None:
    head = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
    rows = head.to_polars().rows() if head.width else []
    if not rows:
        return None
    skip = find_header(rows, wanted)
    return skip, [cell or "" for cell in rows[skip]]
