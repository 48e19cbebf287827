"""Tables as files."""

import io
from pathlib import Path

import polars as pl
lazy from xlsxwriter import Workbook

from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike, atomic_output, inputs_in_use

FORMATS = (".csv", ".parquet", ".xlsx")
SHEET_ROWS = 1_048_575
_FORMULA_START = r"^(\s*[=+@\-]|[\t\r])"


def write_table(table: pl.DataFrame, path: PathLike) -> None:
    """Saves a table as .csv, .parquet or .xlsx. Text never becomes a spreadsheet formula, and a file that
    a panel in use was read from is never replaced.

    Args:
        table: Any table of results.
        path: The file to write.

    Example:
        >>> bc.write_table(fit.tidy(), "estimates.xlsx")
    """
    if not isinstance(table, pl.DataFrame):
        raise BrandChoiceError("Give a table, such as `fit.tidy()` or `result.totals`.")
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise BrandChoiceError(f"Can't save a table as {path}. End the name in {', '.join(FORMATS)}.")
    if suffix == ".xlsx" and len(table) > SHEET_ROWS:
        raise BrandChoiceError(f"{len(table):,} rows don't fit in a sheet. Use .csv or .parquet.")
    # Given a name, a writer that is interrupted could make the file again after it was removed.
    with atomic_output(path, inputs_in_use()) as scratch, scratch.open("wb") as file:
        if suffix == ".parquet":
            table.write_parquet(file)
        elif suffix == ".csv":
            _defused(table).write_csv(file)
        else:
            file.write(_workbook(table))


def _defused(table: pl.DataFrame) -> pl.DataFrame:
    """CSV has no types, so a leading apostrophe is the only way to stop a spreadsheet running `=1+1`."""
    text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    names = pl.Series(table.columns).str.replace(_FORMULA_START, "'$1")
    safe = table.with_columns(text.cast(pl.String).str.replace(_FORMULA_START, "'$1"))
    return safe.rename(dict(zip(table.columns, names, strict=True)))


def _workbook(table: pl.DataFrame) -> bytes:
    options = {"nan_inf_to_errors": True, "default_date_format": "yyyy-mm-dd", "remove_timezone": True}
    # A spreadsheet keeps 15 digits, so longer ids would merge.
    long = [
        c.name
        for c in table.get_columns()
        if c.dtype.is_integer() and (c.cast(pl.Float64).abs() >= 1e15).any()
    ]
    table = table.with_columns(table[name].cast(pl.String) for name in long)
    file = io.BytesIO()
    with Workbook(file, options | {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([table.columns, *table.iter_rows()]):
            for column, cell in enumerate(cells):
                (sheet.write_string if isinstance(cell, str) else sheet.write)(row, column, cell)
    return file.getvalue()
