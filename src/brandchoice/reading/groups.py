"""Several sets of data, in memory or on disk, taken together in groups of whole households."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import cast

import numpy as np
import polars as pl

from brandchoice.arrays import Ints
from brandchoice.data.arrays import bounds, changes, rows_of
from brandchoice.data.columns.column import RowNumbers
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.data.spill import Budget, Spill
from brandchoice.reading.dataset import Dataset, household_ids, rows_at_once
from brandchoice.reading.formats.frames import from_polars
from brandchoice.reading.read import read

Data = Panel | Dataset
Group = tuple[Panel | None, ...]


@dataclass(frozen=True, eq=False)
class _RowByKeys(RowNumbers):
    """Rows have left their files' order, so a message gives a row's keys."""

    keys: pl.DataFrame | None = None

    def __call__(self, position: int) -> str:
        assert self.keys is not None
        return "the row with " + ", ".join(
            f"{k} {v}" for k, v in self.keys.row(int(position), named=True).items()
        )


def groups_of(
    sources: Sequence[Data | None], variables: Sequence[str], share: tuple[int, int], tick: Callable[[], None]
) -> Iterator[Group]:
    """The households of the first source in order, each group beside what the others hold on it.

    Data on disk is sorted into ranges of ids in one pass, with only the columns needed for `variables`.
    `share` takes part i of n of those ranges.
    """
    lead, on_disk = sources[0], [each for each in sources if isinstance(each, Dataset)]
    assert lead is not None
    if not on_disk:
        yield cast(Group, tuple(sources))
        return
    ids = [each.households if isinstance(each, Panel) else each.ids for each in sources if each is not None]
    order = (
        _in_order if not all(each.dtype.is_integer() for each in ids) else lambda each: each.cast(pl.Int128)
    )
    spare, (part, parts) = min(each.spare_memory for each in on_disk), share
    most = rows_at_once(spare, max(len(_columns(each, variables)) for each in on_disk))
    count = max(1, -(-sum(sum(each.files.rows) for each in on_disk) // (most * parts)))
    sample = order(max(on_disk, key=lambda each: sum(each.files.rows)).ids).sort()
    cuts = sample.gather(np.arange(1, count * parts) * len(sample) // (count * parts))
    wanted = order(lead.households).implode() if isinstance(lead, Panel) else None

    def group_of(households: pl.Series) -> Ints:
        """-1 for a household that isn't needed here."""
        keys = order(households)
        group = cuts.search_sorted(keys, "right").to_numpy().astype(np.int64)
        needed = (group // count == part) & (True if wanted is None else keys.is_in(wanted).to_numpy())
        return np.where(needed, group, -1)

    with closing(Spill[pl.DataFrame](Budget(spare / 5))) as spill:
        takers = [
            _sorted(each, variables, group_of, spill, most, tick)
            if isinstance(each, Dataset)
            else _held(each, group_of)
            for each in sources
        ]
        for group in range(part * count, (part + 1) * count):
            if (first := takers[0](group)) is not None:
                yield (first, *(take(group) for take in takers[1:]))


def _in_order(ids: pl.Series) -> pl.Series:
    """Text that sorts as `read` orders households: by length first."""
    text = ids.cast(pl.String)
    return text.str.len_bytes().cast(pl.String).str.zfill(6) + text


def _columns(dataset: Dataset, variables: Sequence[str]) -> list[str]:
    names = dataset.files.schema.names()
    if not dataset.roles.alternative:  # wide columns are named after brands too, so any may be needed
        return names
    wanted = [match(name, names) for name in (*dataset.roles.columns, *variables)]
    return [name for name in names if name in wanted]


def _held(panel: Panel | None, group_of: Callable[[pl.Series], Ints]) -> Callable[[int], Panel | None]:
    if panel is None:
        return lambda _: None
    groups = group_of(panel.households)
    return lambda group: panel.select_households(groups == group) if group in groups else None


def _sorted(
    dataset: Dataset,
    variables: Sequence[str],
    group_of: Callable[[pl.Series], Ints],
    spill: Spill[pl.DataFrame],
    most: int,
    tick: Callable[[], None],
) -> Callable[[int], Panel | None]:
    files, columns, pieces = dataset.files, _columns(dataset, variables), defaultdict(list)
    for where in files.slices(most):
        tick()
        ids = files.read(*where, [dataset.roles.household]).to_series()
        start = bounds(changes(ids))
        groups = group_of(household_ids(ids.gather(start[:-1]), files, where[0]))
        if (groups >= 0).any():
            for group, piece in _by_group(files.read(*where, columns), groups, start):
                if group >= 0:
                    pieces[group].append(spill.add(piece))
    return lambda group: _panel(dataset, [spill[at] for at in pieces[group]]) if pieces[group] else None


def _by_group(rows: pl.DataFrame, group: np.ndarray, start: np.ndarray) -> Iterator[tuple[int, pl.DataFrame]]:
    """`group` is that of each run of rows. Rows that are in order of household aren't copied."""
    if (group[1:] < group[:-1]).any():
        order = np.argsort(group, kind="stable")
        moved, start = rows_of(start, order)
        rows, group = rows[moved], group[order]
    for first, end in pairwise(bounds(changes(group))):
        yield int(group[first]), rows[int(start[first]) : int(start[end])]


def _panel(dataset: Dataset, pieces: list[pl.DataFrame]) -> Panel:
    roles, table = dataset.roles, from_polars(pl.concat(pieces, rechunk=True))
    keys = table.others(
        set(table.frame.columns) - {roles.household, roles.time, roles.occasion, roles.alternative}
    )
    described = {"base": dataset.alternatives[0]} | dataset.files.declared
    described |= {"alternatives": dataset.alternatives, "roles": vars(roles)}
    panel = read(replace(table, row=_RowByKeys(keys=keys), declared=described), **dataset.options)
    # From here on a message can give the keys from the panel itself, which halves its size.
    return replace(panel, origin=replace(panel.origin, row=RowNumbers(), occasion_row=None, offer_row=None))
