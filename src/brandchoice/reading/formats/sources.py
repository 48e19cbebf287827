"""From whatever `read` was given to a Table."""

import gzip
import io
import os
import sys
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from brandchoice.data.storage import declarations
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.machine import memory_limit, refuse_forked
from brandchoice.reading.cells.table import Table, refuse_label_rows
from brandchoice.reading.formats.delimited import Contents, contents, read_delimited
from brandchoice.reading.formats.examples import load_example
from brandchoice.reading.formats.frames import from_mapping, from_pandas, from_polars
from brandchoice.reading.formats.parquet import ParquetFiles
from brandchoice.reading.formats.statistics import program_of, read_statistics
from brandchoice.reading.formats.workbooks import read_workbook

LARGE_FILE = 1 << 24  # bytes
COPIES = 8  # of a text file's size, that reading it can take
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def load(
    source: object,
    wanted: Sequence[str] = (),
    ids: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> Table:
    """`wanted` are column names that help to find the header. `ids` are columns to keep as text: the
    households, then any that holds brands."""
    refuse_forked()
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
    raw, name = _open(path)
    magic = contents(raw, 16)
    if magic.startswith(_WORKBOOK_MAGIC):
        table = read_workbook(contents(raw), wanted, sheet)
    elif sheet is not None:
        raise BrandChoiceError("It isn't a workbook, so leave out `sheet`.")
    elif magic.startswith(b"PAR1"):
        return _parquet(contents(raw))
    elif magic.startswith(b"ARROW1"):
        return _arrow(contents(raw))
    elif program := program_of(magic, Path(name.lower()).suffixes[-2:]):
        return read_statistics(program, contents(raw), list(ids[1:2]))
    else:
        table = read_delimited(raw, wanted, ids, decimal)
    refuse_label_rows(table)
    return table


def _open(path: Path) -> tuple[Contents, str]:
    """The contents and the name of the file, or of the one that is packed in it."""
    try:
        raw = path.resolve() if path.stat().st_size > LARGE_FILE else path.read_bytes()
        if contents(raw, 2) == b"\x1f\x8b":
            with gzip.open(path) as file:
                return _unpacked(file), path.name
        if contents(raw, 4) == _WORKBOOK_MAGIC[0]:
            with zipfile.ZipFile(path) as archive:
                if member := _only_member(archive):
                    with archive.open(member) as file:
                        return _unpacked(file), member
        return raw, path.name
    except BrandChoiceError:
        raise
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError) as error:
        raise BrandChoiceError("The file is cut off, damaged or locked. Copy it again.") from error
    except (OSError, ValueError) as error:
        raise BrandChoiceError(f"{getattr(error, 'strerror', None) or error}. Check the path.") from error


def _only_member(archive: zipfile.ZipFile) -> str | None:
    """None for a workbook, which is a zip file too."""
    names = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        _check_unpacked(sum(each.file_size for each in archive.infolist()))
        return None
    if len(names) != 1:
        raise BrandChoiceError(f"It holds {listing(names) or 'nothing'}. Unpack it, and give the data file.")
    return names[0]


def _unpacked(file: Any) -> bytes:
    out = io.BytesIO()
    while part := file.read(1 << 24):
        _check_unpacked(out.tell() + len(part))
        out.write(part)
    return out.getvalue()


def _check_unpacked(size: int) -> None:
    if size > (most := memory_limit() / COPIES):
        raise BrandChoiceError(
            f"Unpacked, it is over {most / 1e6:,.0f} MB, which is too much for the memory here. Save it as "
            "Parquet, and open it with `bc.scan`."
        )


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


def _arrow(raw: bytes) -> Table:
    try:
        return from_polars(pl.read_ipc(raw), first_row=1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise BrandChoiceError("The Arrow file is cut off or damaged. Copy it again.") from error
