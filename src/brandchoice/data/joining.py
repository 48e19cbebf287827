"""Appends later occasions to households' pasts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.arrays import bounds_of_sizes, owners
from brandchoice.data.names import match
from brandchoice.data.panel import Origin, Panel
from brandchoice.errors import BrandChoiceError


def _per_offer(panel: Panel, name: str, category: bool) -> pl.Series:
    variable = panel.variable(name, category=category)
    rows: dict[str, Any] = {
        "offer": slice(None),
        "occasion": owners(panel.offer_start),
        "alternative": panel.offer_alternative,
    }
    values = variable.values[rows[variable.grain]]
    return pl.Series(values) if variable.levels is None else pl.Series(variable.levels).gather(values)


def continued(
    past: Panel, future: Panel, columns: Iterable[tuple[str, bool]]
) -> tuple[Panel, NDArray[np.int64], NDArray[np.int64]]:
    """The households of `future`, each with its purchases in `past` first. Both have the same alternatives.

    `columns` are those to keep, each with whether it is a category. Also returns each household's position
    in `past` (-1 if it is new) and its number of purchases there.
    """
    if past.choice is None:
        raise BrandChoiceError("The history has no choices. Name its `choice` column when you read it.")
    ids = [panel.households.cast(pl.String) for panel in (past, future)]
    source = ids[1].replace_strict(ids[0], np.arange(len(ids[0])), default=-1).to_numpy()
    if (source < 0).all():
        raise BrandChoiceError(
            f"No household is in both sets of data: compare ids such as `{ids[0][0]}` and `{ids[1][0]}`."
        )
    lengths = np.where(source < 0, 0, np.diff(past.household_start)[source])
    before = past.select_households(source[source >= 0])
    assert before.choice is not None
    own = [*future.offers.columns, *future.occasions.columns]
    kept = {
        name: category for name, category in columns if match(name, own) or name not in future.variable_names
    }
    offers = {
        name: pl.concat(_per_offer(p, name, category) for p in (before, future))
        for name, category in kept.items()
    }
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
        offers=pl.DataFrame(offers, height=len(before.offer_alternative) + len(future.offer_alternative)),
        roles=replace(future.roles, occasion=None, time=None),
        origin=Origin(),
    )
    household = np.append(np.repeat(np.arange(len(lengths)), lengths), owners(future.household_start))
    ordered = stacked.select_occasions(np.argsort(household, kind="stable"))
    start = bounds_of_sizes(lengths + np.diff(future.household_start))
    return replace(ordered, households=future.households, household_start=start), source, lengths
