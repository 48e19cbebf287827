"""Tables as files."""

from pathlib import Path

import polars as pl

from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike, atomic_output

FORMATS = (".csv", ".parquet", ".xlsx")
SHEET_ROWS = 1_048_575
_FORMULA_START = r"^(\s*[=+@\-]|[\t\r])"


def write_table(table: pl.DataFrame, path: PathLike) -> None:
    """Saves a table as .csv, .parquet or .xlsx. Text never becomes a spreadsheet formula."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise BrandChoiceError(f"Can't save a table as {path}. End the name in {', '.join(FORMATS)}.")
    if suffix == ".xlsx" and len(table) > SHEET_ROWS:
        raise BrandChoiceError(f"{len(table):,} rows don't fit in a sheet. Use .csv or .parquet.")
    with atomic_output(path) as scratch:
        if suffix == ".parquet":
            table.write_parquet(scratch)
        elif suffix == ".csv":
            _defused(table).write_csv(scratch)
        else:
            _write_workbook(table, scratch)


def _defused(table: pl.DataFrame) -> pl.DataFrame:
    """CSV has no types, so a leading apostrophe is the only way to stop a spreadsheet running `=1+1`."""
    text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    names = pl.Series(table.columns).str.replace(_FORMULA_START, "'$1")
    safe = table.with_columns(text.cast(pl.String).str.replace(_FORMULA_START, "'$1"))
    return safe.rename(dict(zip(table.columns, names, strict=True)))


def _write_workbook(table: pl.DataFrame, path: Path) -> None:
    from xlsxwriter import Workbook

    options = {"nan_inf_to_errors": True, "default_date_format": "yyyy-mm-dd", "remove_timezone": True}
    with path.open("wb") as file, Workbook(file, options) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([table.columns, *table.iter_rows()]):
            for column, cell in enumerate(cells):
                (sheet.write_string if isinstance(cell, str) else sheet.write)(row, column, cell)
