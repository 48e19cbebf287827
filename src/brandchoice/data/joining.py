"""Appends later occasions to households' pasts."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from brandchoice.data.arrays import Index, bounds_of_sizes, frame_of, owners, ranges
from brandchoice.data.names import match
from brandchoice.data.panel import Origin, Panel


def _per_offer(panel: Panel, name: str, category: bool) -> pl.Series:
    variable = panel.variable(name, category=category)
    values = panel.per_offer(variable.grain, variable.values)
    return pl.Series(values) if variable.levels is None else pl.Series(variable.levels).gather(values)


def households_in(past: Panel, panel: Panel) -> Index:
    """Each of the panel's households' position in `past`, or -1."""
    ours, theirs = (each.households.cast(pl.String) for each in (past, panel))
    first = ours.arg_unique()  # a household that was selected twice has the same past both times
    return theirs.replace_strict(ours.gather(first), first.cast(pl.Int64), default=-1).to_numpy()


def continued(
    past: Panel, future: Panel, source: Index, lengths: Index, columns: Iterable[tuple[str, bool]]
) -> Panel:
    """The households of `future`, each after the first `lengths` purchases of household `source` in `past`.

    Both have the same alternatives. `columns` are those to keep, each with whether it is a category.
    """
    whole = past.select_households(source[lengths > 0])
    begin = whole.household_start[:-1]
    before = whole.select_occasions(ranges(begin, begin + lengths[lengths > 0]))
    assert before.choice is not None
    own = [*future.offers.columns, *future.occasions.columns]
    kept = {
        name: category for name, category in columns if match(name, own) or name not in future.variable_names
    }
    offers = [
        pl.concat(_per_offer(p, name, category) for p in (before, future)).alias(name)
        for name, category in kept.items()
    ]
    total = before.n_occasions + future.n_occasions
    stacked = replace(
        future,
        household_start=np.array([0, total]),
        offer_start=np.append(before.offer_start, before.offer_start[-1] + future.offer_start[1:]),
        offer_alternative=np.append(before.offer_alternative, future.offer_alternative),
        choice=np.append(
            before.choice,
            np.full(future.n_occasions, -1, np.int32) if future.choice is None else future.choice,
        ),
        weight=None
        if future.weight is None
        else np.append(np.repeat(future.weight[future.household_start[:-1]], lengths), future.weight),
        occasions=pl.DataFrame(height=total),
        offers=frame_of(offers, len(before.offer_alternative) + len(future.offer_alternative)),
        roles=replace(future.roles, occasion=None, time=None, timestamp=None),
        origin=Origin(),
        units=None,
        spend=None,
    )
    household = np.append(np.repeat(np.arange(len(lengths)), lengths), owners(future.household_start))
    ordered = stacked.select_occasions(np.argsort(household, kind="stable"))
    start = bounds_of_sizes(lengths + np.diff(future.household_start))
    return replace(ordered, households=future.households, household_start=start)
