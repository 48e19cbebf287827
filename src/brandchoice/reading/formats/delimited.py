"""CSV and its relatives."""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
lazy from ftfy import guess_bytes

from brandchoice.data.columns.numbers import decimal_mark
from brandchoice.data.names import fold
from brandchoice.errors import BrandChoiceError
from brandchoice.reading.cells.table import HEAD_ROWS, Table, find_header, header_score, make_table

Contents = bytes | Path  # a large file stays on disk, where polars reads it without a copy

_HEAD_BYTES = 1 << 19
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")
_NOT_TEXT = "The file is binary, or text in an unusual encoding. Save it as UTF-8 CSV, Parquet or xlsx."
_QUOTE_AFTER_SPACE_OR_BARE_CR = re.compile(r'[,;\t|] +"|\r[^\n]')


@dataclass(frozen=True)
class _Shape:
    """What the first lines of a file show."""

    separator: str
    skip: int  # rows above the header
    lines: int  # down to the header's last; a quoted cell may hold several
    header: list[str]
    sample: list[list[str]]
    row_names: bool


def contents(data: Contents, size: int | None = None) -> bytes:
    """The first `size` bytes, or all."""
    if isinstance(data, bytes):
        return data[:size]
    with data.open("rb") as file:
        return file.read(size)


def read_delimited(raw: Contents, wanted: Sequence[str], ids: Sequence[str], decimal: str | None) -> Table:
    """`wanted` are names to expect in the header. `ids` stay text, so that `007` isn't `07`."""
    if isinstance(raw, Path):
        # polars checks UTF-8 as it parses, which spares a large file two passes through memory.
        with suppress(UnicodeError):
            return _read_utf8(raw, wanted, ids, decimal)
    return _read_utf8(_utf8(contents(raw)), wanted, ids, decimal)


def _read_utf8(data: Contents, wanted: Sequence[str], ids: Sequence[str], decimal: str | None) -> Table:
    head = codecs.getincrementaldecoder("utf-8-sig")().decode(contents(data, _HEAD_BYTES))
    if len(_CONTROL.findall(head)) > len(head) / 50:
        raise BrandChoiceError(_NOT_TEXT)
    if not head.strip():
        raise BrandChoiceError("The file is empty. Export it again.")
    try:
        shape = _shape(head, wanted)
        decimal = decimal or decimal_mark(cell for row in shape.sample for cell in row)
        # Where semicolons separate, 1.234 may well be over a thousand.
        types = _types(shape, ids, floats=decimal == "." or (decimal is None and shape.separator != ";"))
        unusual = shape.separator == " " or _QUOTE_AFTER_SPACE_OR_BARE_CR.search(head)
        frame = None if unusual else _parse(data, shape, types)
        if (
            frame is None
            or _may_have_short_rows(frame, data, shape)
            or _may_have_lost_rows(frame, data, shape)
        ):
            frame = _parse(_regular(contents(data), shape), replace(shape, lines=0, separator=","), types)
    except csv.Error as error:
        raise BrandChoiceError(
            f"The file isn't a table, or a quote in it is never closed: {error}."
        ) from error
    if frame is None:
        raise BrandChoiceError("The file can't be read as a table. Save it again as CSV.")
    return make_table(frame.get_columns(), shape.header, shape.skip + 2, decimal)


def _utf8(raw: bytes) -> bytes:
    if raw.isascii():
        return raw
    try:
        return guess_bytes(raw)[0].encode()
    except UnicodeError as error:
        raise BrandChoiceError(_NOT_TEXT) from error


def _rows(lines: Iterable[str], separator: str) -> Any:
    lines = (line.strip() + "\n" for line in lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _shape(head: str, wanted: Sequence[str]) -> _Shape:
    shapes = []
    for separator in ",;\t| ":
        if separator == "," or separator in head:
            reader = _rows(io.StringIO(head, newline=""), separator)
            rows, ends = zip(*((row, reader.line_num) for row in islice(reader, 2 * HEAD_ROWS)), strict=True)
            skip = find_header(rows, wanted)
            header, sample = rows[skip], list(rows[skip + 1 :])
            # R writes no name above its row names.
            unnamed = len(sample) > 2 and all(
                len(row) == len(header) + 1 and row[-1] for row in sample[:-1] if row
            )
            shapes.append(_Shape(separator, skip, ends[skip], [""] * unnamed + header, sample, unnamed))

    def score(shape: _Shape) -> tuple[int, int]:
        """Any title has words between spaces, so spaces separate only if that finds more wanted names."""
        found, words = header_score(shape.header, wanted)
        return found, words if shape.separator != " " else -1

    return max(shapes, key=score)


def _types(shape: _Shape, ids: Sequence[str], floats: bool) -> list[type[pl.DataType]]:
    """Columns that start with plain numbers are parsed as they are read; the rest only if they are used."""
    text = set(map(fold, ids))
    types: list[type[pl.DataType]] = []
    for i, name in enumerate(shape.header):
        cells = {row[i] for row in shape.sample if i < len(row)} - {"", "NA"}
        if fold(name) in text or not cells:
            types.append(pl.String)
        elif all(map(_INTEGER.fullmatch, cells)):
            types.append(pl.Int64)
        else:
            types.append(pl.Float64 if floats and all(map(_FLOAT.fullmatch, cells)) else pl.String)
    return types


def _parse(data: Contents, shape: _Shape, types: list[type[pl.DataType]]) -> pl.DataFrame | None:
    """With the expected types or, if a later cell doesn't fit them, as text. None if rows are irregular."""
    text: list[type[pl.DataType]] = [pl.String] * len(types)
    for attempt in (types, text):
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data,
                has_header=False,
                separator=shape.separator,
                skip_lines=shape.lines,
                schema={f"column_{i}": dtype for i, dtype in enumerate(attempt)},
                null_values="NA",
                raise_if_empty=False,
                glob=False,
            )
    return None


def _may_have_short_rows(frame: pl.DataFrame, source: Contents, shape: _Shape) -> bool:
    """polars pads a short row with nulls, which would hide a cut-off file or cells that slid left."""
    if not frame.to_series(-1).has_nulls():
        return False
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
    data = contents(source)
    separators = data.count(shape.separator.encode())
    return bool(shape.skip or b'"' in data or separators != (frame.width - 1) * (filled + 1))


def _may_have_lost_rows(frame: pl.DataFrame, source: Contents, shape: _Shape) -> bool:
    """Rows in against rows out. polars takes all that lies between two inch marks for one cell."""
    if isinstance(source, Path):
        with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as view:
            if view.find(b'"') < 0:
                return False
    data = contents(source)
    return b'"' in data and data.count(b"\n") + (not data.endswith(b"\n")) != shape.lines + frame.height


def _regular(data: bytes, shape: _Shape) -> bytes:
    """The rows under the header as standard CSV, with the same number of cells on each."""
    width, out = len(shape.header), io.StringIO()
    needed = max((i + 1 for i, name in enumerate(shape.header) if name.strip()), default=0)
    writer = csv.writer(out)
    rows = _rows(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline=""), shape.separator)
    for number, row in enumerate(rows, start=1):
        if number <= shape.skip + 1:
            continue
        irregular = len(row) < needed or any(map(str.strip, row[width:]))
        if irregular and "".join(row).strip(" \t\x1a"):
            last = len(row) < needed and next(rows, None) is None
            fix = (
                "The file seems cut off, or ends in a note"
                if last
                else "Look for a lost or unquoted separator"
            )
            raise BrandChoiceError(
                f"The header has {width - shape.row_names} cells but row {number} has {len(row)}: "
                f"`{shape.separator.join(row)[:80]}`. {fix}."
            )
        writer.writerow((row + [""] * width)[:width])
    return out.getvalue().encode()
