"""From whatever `read` was given to a Table."""

import gzip
import io
import os
import struct
import sys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from brandchoice.data.delimited import Contents, contents, read_delimited
from brandchoice.data.examples import load_example
from brandchoice.data.frames import from_mapping, from_pandas, from_polars
from brandchoice.data.parquet import ParquetFiles
from brandchoice.data.storage import declarations
from brandchoice.data.table import Table
from brandchoice.data.workbooks import read_workbook
from brandchoice.errors import BrandChoiceError

LARGE_FILE = 1 << 24  # bytes
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def load(
    source: object,
    wanted: Sequence[str] = (),
    ids: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> Table:
    """`wanted` are column names that help to find the header. `ids` are columns to keep as text."""
    if isinstance(source, str) and source.startswith("example:"):
        return load_example(source.removeprefix("example:"))
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        if os.path.isdir(path):
            return _folder(path, decimal)
        try:
            table = replace(_from_file(path, wanted, ids, decimal, sheet), inputs=(path.resolve(),))
        except BrandChoiceError as error:
            raise BrandChoiceError(f"Can't read {path}. {error}") from error
    else:
        table = _from_memory(source)
    return replace(table, decimal=decimal) if decimal else table


def _from_memory(source: object) -> Table:
    if isinstance(source, Table):
        return source
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return from_polars(source.collect() if isinstance(source, pl.LazyFrame) else source)
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        return from_pandas(source)
    if isinstance(source, Mapping):
        return from_mapping(source)
    raise BrandChoiceError(
        f"Can't read a {type(source).__name__}. Give a path, a pandas or polars frame, or a dict of columns."
    )


def _from_file(
    path: Path, wanted: Sequence[str], ids: Sequence[str], decimal: str | None, sheet: str | None
) -> Table:
    raw = _open(path)
    magic = contents(raw, 16)
    if magic.startswith(_WORKBOOK_MAGIC):
        return read_workbook(contents(raw), wanted, sheet)
    if sheet is not None:
        raise BrandChoiceError("It isn't a workbook, so leave out `sheet`.")
    if magic.startswith(b"PAR1"):
        return _parquet(contents(raw))
    if magic.startswith(b"<stata_dta>") or (magic and ".dta" in map(str.lower, path.suffixes[-2:])):
        return _stata(contents(raw))
    return read_delimited(raw, wanted, ids, decimal)


def _open(path: Path) -> Contents:
    try:
        raw = path.resolve() if path.stat().st_size > LARGE_FILE else path.read_bytes()
        return gzip.decompress(contents(raw)) if contents(raw, 2) == b"\x1f\x8b" else raw
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BrandChoiceError("The gzip file is cut off or damaged. Copy it again.") from error
    except (OSError, ValueError) as error:
        raise BrandChoiceError(f"{getattr(error, 'strerror', None) or error}. Check the path.") from error


def _folder(path: Path, decimal: str | None) -> Table:
    files = ParquetFiles.at(path)
    frame = pl.concat(files.read(file, 0, rows, files.schema.names()) for file, rows in enumerate(files.rows))
    decimal = decimal or files.declared.get("decimal")
    return replace(
        from_polars(frame, first_row=1), declared=files.declared, decimal=decimal, inputs=files.paths
    )


def _parquet(raw: bytes) -> Table:
    try:
        frame = pl.read_parquet(raw)
        metadata = pl.read_parquet_metadata(io.BytesIO(raw))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise BrandChoiceError("The Parquet file is cut off or damaged. Copy it again.") from error
    declared = declarations(metadata)
    return replace(from_polars(frame, first_row=1), declared=declared, decimal=declared.get("decimal"))


def _stata(raw: bytes) -> Table:
    import pandas as pd

    try:
        frame = pd.read_stata(io.BytesIO(raw))
    except (ValueError, struct.error, KeyError, IndexError, EOFError, OverflowError) as error:
        raise BrandChoiceError(f"The Stata file is cut off or damaged ({error}). Save it again.") from error
    return from_pandas(frame, first_row=1)
