"""The files of Stata, SPSS and SAS."""

import io
import struct
import warnings
from collections.abc import Callable, Mapping
from typing import Any

lazy import pandas as pd
lazy from pandas.io.stata import StataReader

from brandchoice.errors import BrandChoiceError
from brandchoice.reading.cells.table import Table
from brandchoice.reading.formats.frames import from_pandas

Labels = Mapping[str, Mapping[Any, str]]  # by column, the name of each code


def _stata(file: io.BytesIO) -> tuple[Any, Labels]:
    with StataReader(file, convert_categoricals=False) as reader:
        frame, sets = reader.read(), reader.value_labels()
        # pandas has no public way to say which set of labels a column uses.
        return frame, {
            name: sets[key] for name, key in zip(frame, reader._lbllist, strict=True) if key in sets
        }


def _spss(file: io.BytesIO) -> tuple[Any, Labels]:
    try:
        import pyreadstat
    except ImportError as error:
        raise BrandChoiceError(
            'SPSS files need the `spss` extra. In the clone, run: pip install ".[spss]"'
        ) from error
    try:
        frame, about = pyreadstat.read_sav(file)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from error
    return frame, about.variable_value_labels


def _sas(file: io.BytesIO) -> tuple[Any, Labels]:
    transport = file.getvalue().startswith(b"HEADER RECORD")
    frame = pd.read_sas(
        file, format="xport" if transport else "sas7bdat", encoding="utf-8" if transport else "infer"
    )
    if transport:  # pandas reads that format's zero as 5.4e-79
        numbers = frame.select_dtypes(float)
        frame[numbers.columns] = numbers.mask(numbers.abs() < 1e-78, 0.0)
    return frame, {}


READERS: dict[str, Callable[[io.BytesIO], tuple[Any, Labels]]] = {"Stata": _stata, "SPSS": _spss, "SAS": _sas}


def program_of(magic: bytes, suffixes: list[str]) -> str | None:
    if magic.startswith(b"<stata_dta>") or (magic and ".dta" in suffixes):
        return "Stata"
    if magic.startswith((b"$FL2", b"$FL3")):
        return "SPSS"
    return "SAS" if magic.startswith((b"HEADER RECORD*", bytes(12) + b"\xc2\xea\x81\x60")) else None


def read_statistics(program: str, raw: bytes, named: list[str]) -> Table:
    """Labels name categories, and never replace a flag or a number. The `named` columns hold brands."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            frame, labels = READERS[program](io.BytesIO(raw))
    except BrandChoiceError:
        raise
    except (
        ValueError,
        struct.error,
        LookupError,
        EOFError,
        OverflowError,
        StopIteration,
        TypeError,
    ) as error:
        raise BrandChoiceError(
            f"The {program} file is cut off or damaged ({error}). Save it again."
        ) from error
    for column, names in labels.items():
        codes = set(frame[column].dropna().unique())
        holds_brands = column.casefold() in map(str.casefold, named)
        if codes <= set(names) and (holds_brands or not codes <= {0, 1}):
            frame[column] = frame[column].map(names)
    return from_pandas(frame, first_row=1)
