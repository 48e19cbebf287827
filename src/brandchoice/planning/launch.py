"""A new item's units and money."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import unit_costs
from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.decisions.items import Entry, Item, check_item
from brandchoice.decisions.launch import Launch, sources_of
from brandchoice.demand.estimate import DemandEstimate
from brandchoice.demand.market import WeeklyMarket
from brandchoice.demand.prospect import Kind, prospect_of
from brandchoice.demand.scenarios import money_measures, weekly_tables
from brandchoice.execution.households import Workers
from brandchoice.options import finite_number
from brandchoice.reading.groups import Data


def launch_item(
    demand: DemandEstimate,
    item: Item,
    panel: Data | None = None,
    *,
    periods: int = 13,
    costs: float | Mapping[str, float] | None = None,
    shelves: Kind = "regular",
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Launch:
    """Forecasts a new alternative's units. It starts with no loyalty of its own, but shares in any loyalty
    to its attributes.

    Args:
        demand: The fitted model.
        item: The new `Item`.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        periods: How many weeks.
        costs: The cost of a unit, for profit: one number, or one for each brand that counts, the item too.
        shelves, prices, price, paths, seed, threads, client: As for `scenario`.

    Example:
        >>> demand.launch(bc.Item("D", like="A", scale={"price": 0.9}), periods=6, paths=5000)
    """
    item, workers = check_item(item), Workers(threads, client)
    cost = None if costs is None else _costs_with(demand, item, costs)
    with prospect_of(
        demand, panel, workers, periods, shelves, prices, price, paths, seed, money=cost is not None
    ) as prospect:
        designs, money = (
            [each.likelihood.design for each in (demand.choice, demand.quantity)],
            prospect.outlook.price,
        )
        entry = Entry.of(item, designs, money, demand.quantity.survey.by_occasion)
        market = WeeklyMarket(prospect)
        value, draws = (
            money_measures(market.run(*entry.edits(), for_errors=each, added=1), money is not None, cost)
            for each in (False, True)
        )
    names = pl.DataFrame({"alternative": [*demand.alternatives, item.name]})
    over_time, totals, _, _ = weekly_tables(prospect.weeks, names, value, draws)
    sources = sources_of(item, demand.alternatives, value["units"].sum(axis=1), draws["units"].sum(axis=1))
    note = "How far a new item grows the category is learnt from households' response to promotions."
    return Launch(item.name, prospect.horizon, over_time, totals, sources, (note, *prospect.notes()))


def _costs_with(demand: DemandEstimate, item: Item, costs: float | Mapping[str, float]) -> Floats:
    if not isinstance(costs, Mapping):
        return np.append(unit_costs(demand.choice, costs), costs)
    own = match(item.name, map(str, costs))
    others = unit_costs(demand.choice, {name: cost for name, cost in costs.items() if name != own})
    return np.append(others, np.nan if own is None else finite_number(f"the cost of {own}", costs[own]))
