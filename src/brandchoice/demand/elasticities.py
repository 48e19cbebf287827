"""Elasticities of weekly units, split into brand choice, incidence and quantity."""

import math
import re
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.data.variables import PRICE_NAME
from brandchoice.decisions.changes import Change, changed
from brandchoice.decisions.elasticities import pairs_of
from brandchoice.demand.estimate import DemandEstimate, demand_column
from brandchoice.demand.market import PURCHASES, UNITS_SOLD, WeeklyMarket
from brandchoice.demand.prospect import prospect_of
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.kernels.trips import SAME_PURCHASES
from brandchoice.options import flag
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import unsound_nests

WEEKS = 8
PATHS_FOR_ELASTICITIES = 20_000
NUDGE = 1e-3


def unit_elasticities(
    demand: DemandEstimate,
    column: str = "price",
    panel: Data | None = None,
    *,
    cross: bool = True,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> pl.DataFrame:
    """The percent change in each alternative's units in the same week, per percent change in one brand's
    column.

    It is the sum of three parts: the brand's share of purchases (`choice`), the category's purchases
    (`incidence`), and the brand's units per purchase (`quantity`). Shelves are those of recent weeks.

    Args:
        demand: The fitted model.
        column: The one that changes.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        cross: False keeps only each brand's effect on itself.
        seed: The seed of the simulation.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> demand.elasticities(cross=False)
    """
    column, cross = (
        demand_column(demand, column),
        flag("cross", cross),
    )
    edits = [
        partial(changed, [Change(column, brand, scale=math.exp(NUDGE))]) for brand in demand.alternatives
    ]
    with prospect_of(
        demand, panel, Workers(threads, client), WEEKS, "sampled", paths=PATHS_FOR_ELASTICITIES, seed=seed
    ) as prospect:
        market = WeeklyMarket(prospect)
        value, draws = (
            _parts(market.run(None, *edits, for_errors=each, mode=SAME_PURCHASES), cross)
            for each in (False, True)
        )
    pairs = pairs_of(demand.choice, "changed", "alternative", cross)
    table = with_interval(pairs, "elasticity", value.sum(axis=0)[..., 0], draws.sum(axis=0).std(axis=-1))
    parts = {
        name: each.ravel() for name, each in zip(("choice", "incidence", "quantity"), value, strict=True)
    }
    return table.with_columns(**parts).fill_nan(None)


def _parts(runs: Floats, cross: bool) -> Floats:
    """(3, brand changed, alternative, R), or without the alternative."""
    units, purchases = (runs[:, measure].sum(axis=1) for measure in (UNITS_SOLD, PURCHASES))
    category = np.broadcast_to(purchases.sum(axis=1, keepdims=True), purchases.shape)
    with np.errstate(invalid="ignore", divide="ignore"):
        levels = np.array(
            [purchases / category, np.where(purchases > 0, category, np.nan), units / purchases]
        )
        parts = np.log(levels[:, 1:] / levels[:, :1]) / NUDGE
    return parts if cross else np.einsum("pkkr->pkr", parts)


def price_elasticities(demand: DemandEstimate) -> pl.DataFrame | None:
    """Each brand's own, for the summary. They are worked out once, and saved with the model."""
    if "elasticities" not in demand.kept:
        names = [name for name in demand.choice.likelihood.design.columns if re.search(PRICE_NAME, name)]
        column = match("price", names) or next(iter(names), None)
        usable = column is not None and not unsound_nests(demand.choice)
        demand.kept["elasticities"] = (
            unit_elasticities(demand, str(column), cross=False).drop("changed") if usable else None
        )
    return demand.kept["elasticities"]
