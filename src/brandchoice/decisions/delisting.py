"""What delisting each item would cost at once, from a fit of choices alone. It suits very wide ranges."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.application import Sums, applied
from brandchoice.applying.lookup import data_of, model_column, require_past, require_plain_logit, unit_costs
from brandchoice.applying.scene import Lens
from brandchoice.arrays import Floats
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import interval
from brandchoice.execution.households import Workers
from brandchoice.options import finite_number, text
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Grid


def delistings(
    fit: Estimate,
    walk_away: float,
    costs: float | Mapping[str, float] | None = None,
    panel: Data | None = None,
    *,
    price: str = "price",
    threads: int | None = None,
    client: Any = None,
) -> pl.DataFrame:
    """Each item's `share`, and how the purchases that were fitted would change without it, cheapest first.

    Changes are per 1,000 purchases of one unit each, with 95% intervals. Where an item has the chance p, a
    share (1 - p) ** `walk_away` of the purchase remains, and the other items divide it as before.

    Args:
        fit: A plain logit.
        walk_away: The share of a small item's buyers who would buy nothing in its place, from 0 to 1. Choices
            alone can't show it; `Demand.delistings` estimates it.
        costs: The cost of a unit: one number, or one for each brand whose profit counts. They add
            `revenue_change` and `profit_change`, which then sets the order.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        price: The price column.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.delistings(0.2, costs=0.4)
    """
    data_of(fit, panel)
    require_plain_logit(fit, "A ranking from choices alone")
    leaving = finite_number("walk_away", walk_away, 0, 1)
    money = None if costs is None else (model_column(fit, text("price", price)), unit_costs(fit, costs))
    with applied(fit, panel, Workers(threads, client), "history") as application:
        require_past(fit, application.has_choices)
        value, error = application.average(
            partial(_losses, leaving, money), lambda sums: sums / sums[0].sum()
        )
    table = pl.DataFrame({"alternative": fit.alternatives, "share": value[0]})
    names = [f"{each}_change" for each in ("purchases", "revenue", "profit")[: len(value) - 1]]
    for name, change, spread in zip(names, 1000 * value[1:], 1000 * error[1:], strict=True):
        low, high = interval(change, spread)
        table = table.with_columns(**{name: change, f"{name}_low": low, f"{name}_high": high})
    return table.filter(pl.col("share") > 0).sort(names[-1], "share", descending=[True, False])


def _losses(leaving: float, money: tuple[str, Floats] | None, lens: Lens, grid: Grid) -> Sums:
    """(2 or 4, J) each item's purchases, then the change in all purchases, revenue and profit without it."""
    scene, count = lens.scene(grid), grid.n_alternatives
    chunk, worths = scene.chunk, list[Floats | float]([1.0])
    if money:
        prices = np.where(chunk.offered, grid.current(money[0]), 0.0)
        worths += [prices, np.nan_to_num(prices - np.append(money[1], 0.0)[chunk.alternative])]

    def sums(theta: Floats) -> Floats:
        p = scene.probabilities(theta)
        # An item with no rival on the shelf takes the purchase with it.
        gain = np.where(p < 1, np.maximum(1 - p, 1e-300) ** (leaving - 1), 0.0) - 1
        parts = [p]
        for own in (p * worth for worth in worths):
            parts.append(gain * (own.sum(axis=0) - own) - own)
        return np.array([chunk.per_alternative(each * chunk.weight, count) for each in parts])

    return sums
