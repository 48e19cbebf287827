"""Printing results, and checking where files will go before any slow work."""

import json
from collections.abc import Iterable
from pathlib import Path

lazy import polars as pl

from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike, check_output
lazy from brandchoice.display.records import plain
lazy from brandchoice.display.tables import frame_text
lazy from brandchoice.report.export import write_table


def show(result: object, as_json: bool, out: Path | None = None) -> None:
    """Prints a result or several. A table goes to `out` instead, if that is given."""
    if out and isinstance(result, pl.DataFrame):
        write_table(result, out)
        result = result if as_json else f"Wrote {len(result):,} rows to {out}."
    if as_json:
        record = {"rows": result} if isinstance(result, pl.DataFrame) else result
        print(json.dumps(plain(record), allow_nan=False, indent=1))
        return
    parts = result.values() if isinstance(result, dict) else result if isinstance(result, list) else [result]
    print("\n\n".join(frame_text(part) if isinstance(part, pl.DataFrame) else str(part) for part in parts))


def check_outputs(inputs: Iterable[PathLike], *paths: Path | None) -> None:
    inputs = list(inputs)
    targets = [check_output(path, inputs) for path in paths if path is not None]
    if len(set(targets)) < len(targets):
        raise BrandChoiceError("Two outputs have the same file name. Give each its own.")
