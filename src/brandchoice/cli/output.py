"""Printing results, and checking where files will go before any slow work."""

import json
from collections.abc import Iterable
from pathlib import Path

from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike, check_output


def show(result: object, as_json: bool) -> None:
    import polars as pl

    from brandchoice.report.records import plain
    from brandchoice.report.tables import frame_text

    is_table = isinstance(result, pl.DataFrame)
    if as_json:
        print(json.dumps(plain({"rows": result} if is_table else result), allow_nan=False, indent=1))
    else:
        print(frame_text(result) if isinstance(result, pl.DataFrame) else result)


def check_outputs(inputs: Iterable[PathLike], *paths: Path | None) -> None:
    inputs = list(inputs)
    targets = [check_output(path, inputs) for path in paths if path is not None]
    if len(set(targets)) < len(targets):
        raise BrandChoiceError("Two outputs have the same file name. Give each its own.")
