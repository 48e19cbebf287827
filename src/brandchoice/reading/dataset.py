"""`scan`: Parquet data that is too large for memory."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.alternatives import brands_in, declared_alternatives, refuse_slips
from brandchoice.data.columns.column import BLANK, Column, is_missing
from brandchoice.data.columns.numbers import flags
from brandchoice.data.names import label, match, natural_key
from brandchoice.data.panel import Roles
from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike
from brandchoice.machine import memory_limit, refuse_forked
from brandchoice.reading.cells.headers import parse_headers
from brandchoice.reading.cells.ordering import plain_ids
from brandchoice.reading.formats.parquet import ParquetFiles
from brandchoice.reading.read import Fitted, roles_given, stated_roles

PROGRAM_BYTES = 600e6  # what Python, the libraries and the compiler take
MOST_ROWS = 4_000_000  # in a group; larger ones are no faster
_UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Data on disk, from `scan`. It can be fitted, and a fit applied to it, in place of a Panel."""

    files: ParquetFiles
    roles: Roles
    alternatives: tuple[str, ...]
    ids: pl.Series  # a sample of the rows' households
    options: dict[str, Any]  # for `read`
    memory: float

    def __repr__(self) -> str:
        return f"<Dataset: {sum(self.files.rows):,} rows in {len(self.files.paths):,} Parquet files>"

    @property
    def inputs(self) -> tuple[Path, ...]:
        attributes = self.options.get("attributes")
        return (*self.files.paths, *([Path(attributes)] if isinstance(attributes, str | os.PathLike) else []))

    @property
    def spare_memory(self) -> float:
        return max(self.memory - PROGRAM_BYTES, self.memory / 8)


def rows_at_once(memory: float, columns: int) -> int:
    """Reading, sorting and packing a group each hold a copy or two of it."""
    return int(np.clip(memory / (12 * 8 * (columns + 2)), 100, MOST_ROWS))


def household_ids(ids: pl.Series, files: ParquetFiles, file: int) -> pl.Series:
    """Ids in a form that is the same wherever `read` would see the same household."""
    if ids.has_nulls():
        raise BrandChoiceError(
            f"{files.paths[file]}: `{ids.name}` has a missing id. Fill it in, or remove those rows."
        )
    return ids if ids.dtype.is_integer() else plain_ids(ids.cast(pl.String).str.strip_chars())


def _bytes(memory: float | str | None) -> float:
    if memory is None:
        return memory_limit() / 4
    found = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)i?b?", str(memory).strip().lower())
    if not found or (size := float(found[1]) * _UNITS[found[2]]) < 1e6:
        raise BrandChoiceError(f'`memory` must be a size of at least 1 MB, such as "2GB", not {memory!r}.')
    return size


def scan(
    source: PathLike,
    *,
    memory: float | str | None = None,
    household: str | None = None,
    choice: str | None = None,
    occasion: str | None = None,
    alternative: str | None = None,
    time: str | None = None,
    available: str | None = None,
    weight: str | None = None,
    units: str | None = None,
    timestamp: str | None = None,
    spend: str | None = None,
    attributes: object = None,
    alternatives: Iterable[object] | Mapping[object, object] | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    like: Fitted | None = None,
) -> Dataset:
    """Opens Parquet data without loading it. A household's rows may be anywhere in it.

    Args:
        source: A Parquet file, or a folder of them.
        memory: The most to use in each process, such as "2GB": by default a quarter of the machine's.
            What doesn't fit goes to a temporary file.
        household, choice, occasion, alternative, time, available, weight: The columns, as for `read`.
        units, timestamp, spend: Those of trips, as for `read`.
        attributes, alternatives, date_format, decimal, like: As for `read`.

    Example:
        >>> panel.save("purchases.parquet")
        >>> bc.fit(bc.scan("purchases.parquet", memory="2GB"), "price + loyalty()").shares()
    """
    refuse_forked()
    budget, files = _bytes(memory), ParquetFiles.at(Path(source).expanduser())
    options = {"attributes": attributes, "date_format": date_format, "decimal": decimal}
    stated = stated_roles(
        household, choice, occasion, alternative, time, available, weight, units, timestamp, spend
    )
    columns = files.schema.names()
    roles = roles_given(columns, stated, files.declared, like)
    if not sum(files.rows) or any(name != label(name) for name in roles.columns):
        raise BrandChoiceError(f"{source} has no rows, or has spaces around a column's name.")
    brand = (
        [roles.alternative, roles.available] if roles.alternative else [match(roles.choice or "", columns)]
    )
    named = [name for name in brand if name]
    ids, stride, found = [], max(1, sum(files.rows) // 50_000), tuple[str, ...]()
    brands = pl.DataFrame(schema=files.schema).select(named)
    for where in files.slices(rows_at_once(budget / 2, 3)):
        rows = files.read(*where, [roles.household, *named])
        ids.append(household_ids(rows.to_series().gather_every(stride), files, where[0]))
        if named and not (roles.units and is_missing(rows[named[0]], BLANK).all()):
            brands = pl.concat([brands, rows.select(named).unique()]).unique()
            found = _brands(
                brands.filter(~is_missing(brands[:, 0], BLANK)) if roles.units else brands,
                files.paths[where[0]],
            )
    if isinstance(alternatives, Mapping):
        options["alternatives"] = alternatives
    if alternatives is not None:
        files = replace(
            files, declared={key: value for key, value in files.declared.items() if key != "base"}
        )
    elif like and not named:
        found = like.alternatives
    elif not roles.alternative:
        others = tuple(name for name in columns if name not in roles.columns)
        found = tuple(sorted((*found, *parse_headers(others, found).new_brands), key=natural_key))
    if alternatives is None and not files.declared:
        refuse_slips(found)
    listed = files.declared.get("alternatives", found) if alternatives is None else alternatives
    if not listed:
        raise BrandChoiceError(
            f"The brands in {source} can't be told. Pass `choice`, `alternatives` or `like`."
        )
    return Dataset(files, roles, declared_alternatives(listed), pl.concat(ids), options, budget)


def _brands(distinct: pl.DataFrame, path: Path) -> tuple[str, ...]:
    """From distinct pairs of a brand and, perhaps, whether it was available."""

    def column(values: pl.Series) -> Column:
        return Column(values, lambda _: f"{path}, column `{values.name}`")

    names, *stock = map(column, distinct.get_columns())
    return brands_in(names.take(np.flatnonzero(flags(stock[0]))) if stock else names)[1]
