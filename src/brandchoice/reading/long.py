"""The long layout: one row per occasion and alternative."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.alternatives import brands_in, positions, refuse_unseen
from brandchoice.data.arrays import (
    Index,
    Mask,
    bounds,
    bounds_of_sizes,
    changes,
    frame_of,
    owner,
    owners,
    take,
)
from brandchoice.data.columns.column import Column, is_missing, recode
from brandchoice.data.columns.numbers import YES_NO, flags
from brandchoice.data.names import fold
from brandchoice.data.panel import Origin, Panel, Roles
from brandchoice.data.places import refuse_occasions
from brandchoice.data.selection import keep_offers
from brandchoice.errors import BrandChoiceError
from brandchoice.reading.cells.ordering import order_rows
from brandchoice.reading.cells.table import Table
from brandchoice.reading.cells.weights import weights

_WORTH_A_THREAD = 500_000  # rows
_PROBE = 200  # occasions looked at to tell a flag from a repeated name


def read_long(table: Table, roles: Roles, listed: tuple[str, ...] | None, date_format: str | None) -> Panel:
    panel = _arrange(table, roles, listed, date_format)
    available = None
    if roles.available:
        available = flags(_per_offer(table, panel, roles.available))
    if roles.choice:
        panel = replace(panel, choice=_choices(panel, _per_offer(table, panel, roles.choice), available))
    if available is not None:
        panel = keep_offers(panel, available)
    if roles.weight:
        panel = replace(panel, weight=_weights(panel, _per_offer(table, panel, roles.weight)))
    return panel


def _per_offer(table: Table, panel: Panel, name: str) -> Column:
    return table.column(name).take(panel.origin.offer_row)


def _arrange(table: Table, roles: Roles, listed: tuple[str, ...] | None, date_format: str | None) -> Panel:
    """Groups the rows into occasions. Rows that are already in order are neither sorted nor copied."""
    assert roles.alternative
    brands = partial(brands_in, table.column(roles.alternative))
    with ThreadPoolExecutor(1) as pool:
        if table.frame.height > _WORTH_A_THREAD:
            brands = partial(pool.submit(brands).result)
        # Neighbouring rows mostly share an occasion, so only the first of each run is parsed and sorted.
        first = np.zeros(table.frame.height, dtype=bool)
        for name in filter(None, (roles.household, roles.time, roles.occasion)):
            table.column(name).require_values()
            first |= changes(table.frame[name])
        run_start = bounds(first)
        runs = order_rows(table, roles, run_start[:-1], date_format)
        brand, names = brands()
    if listed:
        new = positions(names, listed)
        refuse_unseen([name for name, i in zip(names, new, strict=True) if i < 0], listed)
        brand, names = recode(brand, new), listed
    heads = None if runs.new_key.all() else np.flatnonzero(runs.new_key)
    rows, offer_start = None, run_start
    if runs.order is not None or heads is not None or not (first[1:] | (brand[1:] > brand[:-1])).all():
        occasion = np.cumsum(runs.new_key) - 1
        if runs.order is not None:
            occasion[runs.order] = occasion.copy()
        rows, offer_start = _sort_offers(np.repeat(occasion, np.diff(run_start)), brand, len(names))
    n_occasions = len(offer_start) - 1
    panel = Panel(
        alternatives=names,
        base=names[0],
        households=runs.households,
        household_start=bounds(changes(runs.household if heads is None else runs.household[heads])),
        offer_start=offer_start,
        offer_alternative=(brand if rows is None else brand[rows]).astype(np.uint16, copy=False),
        choice=None,
        weight=None,
        occasions=take(frame_of(runs.keys, n_occasions), heads),
        offers=take(table.others(roles.columns), rows),
        attributes=pl.DataFrame(height=len(names)),
        roles=roles,
        origin=Origin(
            layout="long",
            row=table.row,
            occasion_row=offer_start[:-1] if rows is None else rows[offer_start[:-1]],
            offer_row=rows,
            decimal=table.decimal,
            missing=table.missing,
        ),
    )
    if rows is not None:
        _refuse_repeats(panel, rows)
    return panel


def _sort_offers(occasion: Index, brand: NDArray[Any], n_brands: int) -> tuple[Index, Index]:
    """The rows in order of occasion and brand, and where each occasion starts among them."""
    return np.argsort(occasion * n_brands + brand, kind="stable"), bounds_of_sizes(np.bincount(occasion))


def _refuse_repeats(panel: Panel, rows: Index) -> None:
    repeated = ~changes(panel.offer_alternative)
    repeated[panel.offer_start[:-1]] = False
    if not repeated.any():
        return
    offer = int(repeated.argmax())
    row = panel.origin.row
    name = panel.alternatives[panel.offer_alternative[offer]]
    fix = "Was the data pasted twice? Remove the copies"
    if not panel.roles.occasion:
        fix += ", or pass `occasion`, a column that tells a household's purchases apart"
    raise BrandChoiceError(
        f"A key is repeated: {panel.place(owner(panel.offer_start, offer))}, alternative `{name}` is on "
        f"{row(rows[offer - 1])} and on {row(rows[offer])}. Duplicate rows: {repeated.sum():,}. {fix}."
    )


def _choices(panel: Panel, column: Column, available: Mask | None) -> NDArray[np.int32]:
    chosen = _chosen_offers(panel, column, available)
    start = panel.offer_start
    if len(chosen) != panel.n_occasions or (chosen < start[:-1]).any() or (chosen >= start[1:]).any():
        counts = np.bincount(owner(start, chosen), minlength=panel.n_occasions)
        fix = f"`{column.values.name}` must mark exactly one of each occasion's rows."
        several = f"{fix} Give each purchase its own `occasion`."
        refuse_occasions(panel, np.flatnonzero(counts > 1), "more than one choice", several)
        none = f"{fix} Add the chosen row, or remove the occasion. If these are shopping trips, pass `units`."
        refuse_occasions(
            panel, np.flatnonzero((counts == 0) & (panel.roles.units is None)), "no choice", none
        )
        choice = np.full(panel.n_occasions, -1, np.int32)
        choice[counts > 0] = panel.offer_alternative[chosen]
        return choice
    return panel.offer_alternative[chosen].astype(np.int32)


def _chosen_offers(panel: Panel, column: Column, available: Mask | None) -> Index:
    # The cell of a brand that wasn't on offer may be empty.
    offers = None if available is None else np.flatnonzero(available | ~is_missing(column.values))
    if panel.roles.units:  # and so may those of a trip with no purchase
        offers = np.flatnonzero(~is_missing(column.values, column.missing))
        if not len(offers):
            return offers
    filled = column.take(offers)
    if _repeats_a_name(panel, column, 0 if offers is None else int(owner(panel.offer_start, offers[0]))):
        codes, names = brands_in(filled)
        named = np.array(positions(names, panel.alternatives))[codes]
        filled.refuse(named < 0, "isn't one of the alternatives. Correct it, or add that brand's rows.")
        which = slice(None) if offers is None else offers
        differs = changes(named) & ~changes(owners(panel.offer_start)[which])
        filled.refuse(differs, "differs from the choice on the occasion's other rows. Name one brand on all.")
        chosen = np.flatnonzero(named == panel.offer_alternative[which])
    else:
        chosen = np.flatnonzero(flags(filled))
    return chosen if offers is None else offers[chosen]


def _repeats_a_name(panel: Panel, column: Column, first: int) -> bool:
    """Whether the column holds the chosen brand's name on every row of an occasion, and not a flag."""
    start = panel.offer_start[first : first + _PROBE + 1]
    head, start = column.values[int(start[0]) : int(start[-1])], start - start[0]
    if head.dtype == pl.Boolean or head.dtype.is_nested():
        return False
    varies = changes(head)
    varies[start[:-1]] = False
    if 2 * np.count_nonzero(np.logical_or.reduceat(varies, start[:-1])) > np.count_nonzero(
        np.diff(start) > 1
    ):
        return False
    values = set(map(fold, head.unique().to_list()))
    could_be_flag = values <= {"0", "1", *YES_NO} and (len(values) == 1 or len(head) == len(start) - 1)
    return not could_be_flag and not values.isdisjoint(map(fold, panel.alternatives))


def _weights(panel: Panel, column: Column) -> NDArray[np.float64]:
    values = weights(column)
    differs = changes(values)
    differs[panel.offer_start[:-1]] = False
    column.refuse(
        differs, "differs from the weight on the occasion's other rows. Give each occasion one weight."
    )
    return values[panel.offer_start[:-1]]
