"""Tables from objects in memory. pandas frames are copied, and need no pyarrow."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.columns.column import BLANK
from brandchoice.errors import BrandChoiceError
from brandchoice.reading.cells.table import Table, make_table


def from_polars(frame: pl.DataFrame, first_row: int = 0) -> Table:
    return replace(make_table(frame.get_columns(), frame.columns, first_row), missing=BLANK)


def from_mapping(columns: Mapping[str, Any]) -> Table:
    try:
        # Cloning a NumPy array's values keeps the panel from sharing its memory.
        copied = {str(k): v.copy() if isinstance(v, np.ndarray) else v for k, v in columns.items()}
        if any(isinstance(values, Mapping) for values in copied.values()):
            raise TypeError("a column is a dict")
        return from_polars(pl.DataFrame(copied, strict=False))
    except (TypeError, pl.exceptions.PolarsError) as error:
        raise BrandChoiceError(f"A dict must map column names to lists of one length: {error}") from error


def from_pandas(frame: Any, first_row: int = 0) -> Table:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    # Pivoting gives names such as ("price", "tide").
    names = [".".join(filter(None, map(str, n))) if isinstance(n, tuple) else str(n) for n in frame.columns]
    columns = [_series(name, values) for name, (_, values) in zip(names, frame.items(), strict=True)]
    return replace(make_table(columns, names, first_row), missing=BLANK)


def _series(name: str, values: Any) -> pl.Series:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return pl.Series(name, np.array(values.values), nan_to_null=dtype.kind == "f")
    if str(dtype).startswith("period["):
        return _series(name, values.dt.to_timestamp())
    if dtype.kind == "M":
        zone = getattr(getattr(dtype, "tz", None), "key", None)
        if getattr(dtype, "tz", None) and not zone:  # an offset, or a zone that polars may not know
            values = values.dt.tz_localize(None)
        stamps = pl.Series(name, np.array(values.to_numpy(dtype="datetime64[us]")))
        return stamps.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else stamps
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = pl.Series(name, np.array(values.to_numpy(dtype=dtype.numpy_dtype, na_value=0)))
        return filled.scatter(np.flatnonzero(values.isna()), None)
    if getattr(dtype, "ordered", False) and dtype.categories.inferred_type == "string":
        return pl.Series(name, [*dtype.categories, None], dtype=pl.Enum(list(dtype.categories))).gather(
            values.cat.codes.to_numpy()
        )
    try:
        codes, distinct = values.factorize()
    except TypeError:  # cells that hold lists or dicts
        codes, distinct = values.map(str).factorize()
    return _from_objects(name, [*distinct.tolist(), None]).gather(codes)  # code -1 is the missing value


def _from_objects(name: str, objects: list[Any]) -> pl.Series:
    """Objects of one ordinary kind keep it. Anything else becomes text, to be parsed if it is used."""
    if len({type(value) for value in objects[:-1]}) == 1 and type(objects[0]) in (str, bool, float):
        return pl.Series(name, objects)
    return pl.Series(name, [None if value is None else str(value) for value in objects], dtype=pl.String)
