"""Excel workbooks."""

from collections.abc import Sequence
from typing import Any

from brandchoice.data.names import find
from brandchoice.data.table import HEAD_ROWS, Table, find_header, header_score, make_table
from brandchoice.errors import BrandChoiceError, listing


def read_workbook(raw: bytes, wanted: Sequence[str], sheet: str | None) -> Table:
    """The named sheet, or the only one whose header has the `wanted` names."""
    import fastexcel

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
        cells = book.load_sheet(best[0], header_row=None, skip_rows=skip + 1, schema_sample_rows=None)
        return make_table(cells.to_polars().get_columns(), header, skip + 2)
    except fastexcel.FastExcelError as error:
        raise BrandChoiceError(
            f"The file is cut off, damaged or not a workbook ({str(error).splitlines()[0]}). Save it again."
        ) from error


def _header(book: Any, sheet: str, wanted: Sequence[str]) -> tuple[int, list[str]] | None:
    head = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
    rows = head.to_polars().rows() if head.width else []
    if not rows:
        return None
    skip = find_header(rows, wanted)
    return skip, [cell or "" for cell in rows[skip]]
