"""`scan`: Parquet data that is too large for memory, taken in groups of whole households."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.alternatives import brands_in, declared_alternatives, refuse_slips
from brandchoice.data.arrays import bounds, changes, rows_of
from brandchoice.data.column import Column
from brandchoice.data.frames import from_polars
from brandchoice.data.headers import parse_headers
from brandchoice.data.names import label, match, natural_key
from brandchoice.data.numbers import flags
from brandchoice.data.ordering import plain_ids
from brandchoice.data.panel import Panel, Roles
from brandchoice.data.parquet import ParquetFiles
from brandchoice.data.reading import ROLE_NAMES, read, roles_in
from brandchoice.data.shelf import Shelf
from brandchoice.data.table import RowNumbers
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.files import PathLike
from brandchoice.machine import memory_limit, refuse_forked

PROGRAM_BYTES = 600e6  # what Python, the libraries and the compiler take
MOST_ROWS = 4_000_000  # in a group; larger ones are no faster
_UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}


@dataclass(frozen=True, eq=False)
class _RowByKeys(RowNumbers):
    """Rows have left their files' order, so a message gives a row's keys."""

    keys: pl.DataFrame | None = None

    def __call__(self, position: int) -> str:
        assert self.keys is not None
        return "the row with " + ", ".join(
            f"{k} {v}" for k, v in self.keys.row(int(position), named=True).items()
        )


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Data on disk, which `fit` takes in place of a Panel."""

    files: ParquetFiles
    roles: Roles
    alternatives: tuple[str, ...]
    ids: pl.Series  # a sorted sample of the rows' households
    options: dict[str, Any]  # for `read`
    memory: float
    share: tuple[int, int] = (0, 1)  # this is part i of n

    def __repr__(self) -> str:
        return f"<Dataset: {sum(self.files.rows):,} rows in {len(self.files.paths):,} Parquet files>"

    @property
    def inputs(self) -> tuple[Path, ...]:
        attributes = self.options.get("attributes")
        return (*self.files.paths, *([Path(attributes)] if isinstance(attributes, str | os.PathLike) else []))

    @property
    def spare_memory(self) -> float:
        return max(self.memory - PROGRAM_BYTES, self.memory / 8)

    def split(self, count: int) -> list["Dataset"]:
        return [replace(self, share=(i, count)) for i in range(count)]

    def groups(self, variables: Iterable[str], tick: Callable[[], None]) -> "Groups":
        """Sorts this share's rows into ranges of household ids, in one pass over the files."""
        names = self.files.schema.names()
        # Wide columns are named after brands too, so it isn't known yet which of them are needed.
        wanted = (
            [match(name, names) for name in (*self.roles.columns, *variables)]
            if self.roles.alternative
            else names
        )
        columns = [name for name in names if name in wanted]
        most = _rows_at_once(self.spare_memory, len(columns))
        (part, parts), key = self.share, self.roles.household
        each = max(1, -(-sum(self.files.rows) // (most * parts)))
        cuts = self.ids.gather(np.arange(1, each * parts) * len(self.ids) // (each * parts))
        groups = Groups(self, Shelf(self.spare_memory / 5), defaultdict(list))
        for where in self.files.slices(most):
            tick()
            ids = self.files.read(*where, [key]).to_series()
            start = bounds(changes(ids))
            group = cuts.search_sorted(
                _household_keys(ids.gather(start[:-1]), self.files, where[0]), "right"
            ).to_numpy()
            if (group // each == part).any():
                rows = self.files.read(*where, columns)
                for k, piece in _by_group(rows, group, start):
                    if k // each == part:
                        groups.pieces[k].append(groups.shelf.add(piece))
        return groups


def _by_group(rows: pl.DataFrame, group: np.ndarray, start: np.ndarray) -> Iterator[tuple[int, pl.DataFrame]]:
    """`group` is that of each run of rows. Rows that are in order of household aren't copied."""
    if (group[1:] < group[:-1]).any():
        order = np.argsort(group, kind="stable")
        moved, start = rows_of(start, order)
        rows, group = rows[moved], group[order]
    for first, end in pairwise(bounds(changes(group))):
        yield int(group[first]), rows[int(start[first]) : int(start[end])]


@dataclass(frozen=True)
class Groups:
    """Panels of whole households, made as they are asked for."""

    dataset: Dataset
    shelf: Shelf[pl.DataFrame]
    pieces: dict[int, list[int]]

    def __iter__(self) -> Iterator[Panel]:
        dataset, roles = self.dataset, self.dataset.roles
        for group in sorted(self.pieces):
            table = from_polars(pl.concat([self.shelf[at] for at in self.pieces[group]], rechunk=True))
            keys = table.others(
                set(table.frame.columns) - {roles.household, roles.time, roles.occasion, roles.alternative}
            )
            described = {"base": dataset.alternatives[0]} | dataset.files.declared
            described |= {"alternatives": dataset.alternatives, "roles": vars(roles)}
            yield read(replace(table, row=_RowByKeys(keys=keys), declared=described), **dataset.options)


def _rows_at_once(memory: float, columns: int) -> int:
    """Reading, sorting and packing a group each hold a copy or two of it."""
    return int(np.clip(memory / (12 * 8 * (columns + 2)), 100, MOST_ROWS))


def _household_keys(ids: pl.Series, files: ParquetFiles, file: int) -> pl.Series:
    """Ids in a form that is the same wherever `read` would see the same household."""
    if ids.has_nulls():
        raise BrandChoiceError(
            f"{files.paths[file]}: `{ids.name}` has a missing id. Fill it in, or remove those rows."
        )
    return ids if ids.dtype.is_numeric() else plain_ids(ids.cast(pl.String).str.strip_chars())


def _bytes(memory: float | str | None) -> float:
    if memory is None:
        return memory_limit() / 4
    found = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)i?b?", str(memory).strip().lower())
    if not found or (size := float(found[1]) * _UNITS[found[2]]) < 1e6:
        raise BrandChoiceError(f'`memory` must be a size of at least 1 MB, such as "2GB", not {memory!r}.')
    return size


def scan(source: PathLike, *, memory: float | str | None = None, **options: Any) -> Dataset:
    """Opens a Parquet file or folder without loading it. A household's rows may be anywhere in it.

    `memory` is the most that a fit may use in each process, such as "2GB": by default a quarter of the
    machine's. What doesn't fit goes to a temporary file. `options` are those of `read`.
    """
    refuse_forked()
    for name in options:
        if name not in (known := (*ROLE_NAMES, "attributes", "alternatives", "date_format", "decimal")):
            raise unknown("option of `scan` called", name, known)
    budget, files = _bytes(memory), ParquetFiles.at(Path(source).expanduser())
    named = {role: str(name) for role in ROLE_NAMES if (name := options.pop(role, None)) is not None}
    columns = files.schema.names()
    roles = roles_in(columns, files.declared.get("roles", {}) | named)
    if not sum(files.rows) or any(name != label(name) for name in roles.columns):
        raise BrandChoiceError(f"{source} has no rows, or has spaces around a column's name.")
    if not roles.choice:
        raise BrandChoiceError("Pass `choice`: data on disk is only for fitting.")
    brand = [
        roles.alternative or roles.choice,
        *([roles.available] if roles.alternative and roles.available else []),
    ]
    ids, stride = [], max(1, sum(files.rows) // 50_000)
    brands = pl.DataFrame(schema=files.schema).select(brand)
    for where in files.slices(_rows_at_once(budget / 2, 3)):
        rows = files.read(*where, [roles.household, *brand])
        ids.append(_household_keys(rows.to_series().gather_every(stride), files, where[0]))
        brands = pl.concat([brands, rows.select(brand).unique()]).unique()
        found = _brands(brands, files.paths[where[0]])
    given = options.pop("alternatives", None)
    if isinstance(given, Mapping):
        options["alternatives"] = given
    if given is not None:
        files = replace(
            files, declared={key: value for key, value in files.declared.items() if key != "base"}
        )
    elif not roles.alternative:
        others = tuple(name for name in columns if name not in roles.columns)
        found = tuple(sorted((*found, *parse_headers(others, found).new_brands), key=natural_key))
    if given is None and not files.declared:
        refuse_slips(found)
    alternatives = declared_alternatives(
        files.declared.get("alternatives", found) if given is None else given
    )
    return Dataset(files, roles, alternatives, pl.concat(ids).sort(), options, budget)


def _brands(distinct: pl.DataFrame, path: Path) -> tuple[str, ...]:
    """From distinct pairs of a brand and, perhaps, whether it was available."""

    def column(values: pl.Series) -> Column:
        return Column(values, lambda _: f"{path}, column `{values.name}`")

    names, *stock = map(column, distinct.get_columns())
    return brands_in(names.take(np.flatnonzero(flags(stock[0]))) if stock else names)[1]
