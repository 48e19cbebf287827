"""What delisting each item would cost, and the best range of a given size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import levels_of, unit_costs
from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.decisions.prices import gain_sentence
from brandchoice.decisions.scenarios import with_ends
from brandchoice.demand.estimate import DemandEstimate
from brandchoice.demand.prospect import Kind, Prospect, prospect_of
from brandchoice.demand.scenarios import totals_blocks
from brandchoice.display.result import Block, Result
from brandchoice.display.tables import amount, span
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.options import names_of, whole_number
from brandchoice.planning.moves import (
    UNITS,
    Move,
    Sales,
    Score,
    attribute_of,
    counting,
    market_to_search,
    profit_of,
    sales_in,
)
from brandchoice.planning.rules import Rules
from brandchoice.planning.search import Guess, Likeness, Search, profit_moved, ratios_to
from brandchoice.reading.groups import Data

RUNS_FOR_RANGES = 50
WALK_AWAY = "Walk away"


@dataclass(frozen=True, repr=False)
class Delistings(Result):
    """What `Demand.delistings` found. Figures are totals over the panel's households.

    Attributes:
        items: A row for each, the cheapest to delist first: its `units`, the change in the category's
            units, revenue and profit without it, and the share of its units that `walk_away`. Each has a 95%
            interval, such as `profit_change_low`.
        destinations: The `share` of each delisted item's units that goes to each other one, with intervals.
        horizon: The weeks covered, in words.
        notes: What the figures rest on.
    """

    items: pl.DataFrame
    destinations: pl.DataFrame
    horizon: str
    notes: tuple[str, ...]

    @property
    def measure(self) -> str:
        return "profit" if "profit_change" in self.items else "units"

    def headline(self) -> str:
        """The cheapest item to delist, in words."""
        row, measure = self.items.row(0, named=True), self.measure
        change, low, high = (row[f"{measure}_change{end}"] for end in ("", "_low", "_high"))
        return (
            f"The cheapest item to delist is {row['alternative']}. Over {self.horizon}, that changes the "
            f"category's {measure} by {amount(change)}, with a 95% interval of {span(low, high)}."
        )

    def blocks(self) -> list[Block]:
        measure = self.measure
        top = self.destinations.sort("share").group_by("delisted").last()
        leading = {
            name: f"{to} ({share:.0%})" for name, to, share in top["delisted", "alternative", "share"].rows()
        }
        rows = [
            [
                row["alternative"],
                amount(row["units"]),
                amount(row[f"{measure}_change"]),
                span(row[f"{measure}_change_low"], row[f"{measure}_change_high"]),
                f"{row['walk_away']:.0%}",
                leading.get(row["alternative"], ""),
            ]
            for row in self.items.iter_rows(named=True)
        ]
        header = ["Item", "Its units", f"Change in {measure}", "95% interval", WALK_AWAY, "Most go to"]
        return [
            f"Each item delisted alone, over {self.horizon}, the cheapest first:",
            (header, rows),
            *self.notes,
        ]


def delistings(
    demand: DemandEstimate,
    costs: float | Mapping[str, float] | None = None,
    panel: Data | None = None,
    *,
    periods: int = 26,
    shelves: Kind = "regular",
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Delistings:
    """Ranks every item by what delisting it would cost, with where its buyers go.

    Args:
        demand: The fitted model.
        costs: The cost of a unit: one number, or one for each brand whose profit counts. Without them, the
            ranking is by units.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        periods: How many weeks.
        shelves, prices, price, paths, seed, threads, client: As for `scenario`.

    Example:
        >>> demand.delistings(1.2, periods=6, paths=4000).items
    """
    cost = None if costs is None else unit_costs(demand.choice, costs)
    workers = Workers(threads, client)
    with prospect_of(
        demand, panel, workers, periods, shelves, prices, price, paths, seed, money=cost is not None
    ) as prospect:
        on_sale = np.flatnonzero(prospect.outlook.on_sale)
        market, moves = (
            market_to_search(prospect, 2 * len(on_sale)),
            _without(on_sale, len(demand.alternatives)),
        )
        value, draws = (
            counting(sales_in(market, each, True), prospect.trips.progress, stage, len(moves))(moves).sum(
                axis=2, keepdims=True
            )
            for each, stage in ((False, "Delisting each item"), (True, "Working out intervals"))
        )

    def figures(sales: Floats) -> dict[str, Floats]:
        change, own = sales[1:] - sales[0], np.maximum(sales[0, UNITS, 0, on_sale], 1e-300)
        units, revenue = change.sum(axis=(2, 3)).swapaxes(0, 1)
        money = {"revenue_change": revenue} if prospect.outlook.price else {}
        money |= {} if cost is None else {"profit_change": profit_of(change, cost)}
        return {
            "units_change": units,
            **money,
            "walk_away": -units / own,
            "share": change[:, UNITS, 0][:, on_sale] / own[:, None],
        }

    found, spread, names = figures(value), figures(draws), pl.Series(demand.alternatives).gather(on_sale)
    pairs = {
        "delisted": names.gather(np.repeat(range(len(names)), len(names))),
        "alternative": pl.concat([names] * len(names)),
    }
    destinations = with_interval(pairs, "share", found.pop("share"), spread["share"].std(axis=-1))
    items = pl.DataFrame({"alternative": names, "units": value[0, UNITS, 0, on_sale, 0]})
    for name, each in found.items():
        items = items.with_columns(**with_ends(name, each, spread[name]))
    return Delistings(
        items.sort("units_change" if cost is None else "profit_change", descending=True),
        destinations.filter(pl.col("delisted") != pl.col("alternative")),
        prospect.horizon,
        prospect.notes(delisting=True),
    )


def _without(items: Ints, count: int) -> list[Move]:
    """No move, and then each item delisted."""
    return [Move(), *(Move(listed=np.arange(count) != j) for j in items)]


@dataclass(frozen=True, repr=False)
class Assortment(Result):
    """What `Demand.best_range` found. Figures are totals over the panel's households.

    Attributes:
        kept, dropped: The items' names.
        profit, current_profit: With this range, and with all that are on sale now.
        gain_interval: The 95% interval of `gain`.
        totals, total: As in a scenario.
        horizon: The weeks covered, in words.
        notes: What the figures rest on.
    """

    kept: tuple[str, ...]
    dropped: tuple[str, ...]
    profit: float
    current_profit: float
    gain_interval: tuple[float, float]
    totals: pl.DataFrame
    total: pl.DataFrame
    horizon: str
    notes: tuple[str, ...]

    @property
    def gain(self) -> float:
        return self.profit - self.current_profit

    def headline(self) -> str:
        """What it is worth, in words."""
        worth = gain_sentence(
            "with that range", "with today's", self.profit, self.current_profit, self.gain_interval
        )
        return (
            f"The best range of {len(self.kept)} drops {', '.join(self.dropped) or 'nothing'}, over "
            f"{self.horizon}. {worth}"
        )

    def blocks(self) -> list[Block]:
        return [self.headline(), *totals_blocks(self.totals, self.total, ("units", "profit")), *self.notes]


def best_range(
    demand: DemandEstimate,
    costs: float | Mapping[str, float],
    size: int,
    panel: Data | None = None,
    *,
    keep: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    at_least: Mapping[str, int] | None = None,
    periods: int = 26,
    shelves: Kind = "regular",
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Assortment:
    """The items to keep, of those on sale now, for the most profit.

    Args:
        demand: The fitted model.
        costs: The cost of a unit: one number, or one for each brand whose profit counts. An item with no
            cost is a rival's, and stays.
        size: How many items there are to be, in all.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        keep: Items that must stay.
        drop: Items that must go.
        at_least: How many must stay at each level of an attribute, such as {"maker": 1}.
        periods: How many weeks.
        shelves, prices, price, paths, seed, threads, client: As for `scenario`.

    Example:
        >>> demand.best_range(1.2, 2, periods=6, paths=4000).dropped
    """
    cost, size = unit_costs(demand.choice, costs), whole_number("size", size, 1)
    if not isinstance(at_least, Mapping | None):
        raise BrandChoiceError('`at_least` must map attributes to counts, such as {"maker": 1}.')
    workers, extra = Workers(threads, client), attribute_of(at_least)
    with prospect_of(
        demand, panel, workers, periods, shelves, prices, price, paths, seed, extra, money=True
    ) as prospect:
        on_sale = np.flatnonzero(prospect.outlook.on_sale)
        rules = range_rules(
            prospect, cost, size, names_of("keep", keep), names_of("drop", drop), at_least or {}
        )
        rules.check()
        runs = len(on_sale) + RUNS_FOR_RANGES
        market = market_to_search(prospect, runs)
        sales = counting(sales_in(market, rough=True), prospect.trips.progress, "Trying ranges", runs)
        listed = best_listed(sales, cost, on_sale, rules, sales_in(market) if market.has_rough else None)
        result = Score.of(market, Move(listed=listed), cost)
    _, totals, _, total = result.tables(prospect)
    kept, dropped = (
        tuple(compress(demand.alternatives, prospect.outlook.on_sale & each)) for each in (listed, ~listed)
    )
    return Assortment(
        kept, dropped, *result.outcome(), totals, total, prospect.horizon, prospect.notes(delisting=True)
    )


def range_rules(
    prospect: Prospect,
    cost: Floats,
    size: int,
    keep: Sequence[str],
    drop: Sequence[str],
    at_least: Mapping[str, int],
) -> Rules:
    """An option is the delisting of an item on sale."""
    on_sale = np.flatnonzero(prospect.outlook.on_sale)
    rules, spare = Rules(len(on_sale)), len(on_sale) - size
    rules.require(
        f"a `size` of {size}, with {len(on_sale)} items on sale", np.ones(len(on_sale)), spare, spare
    )
    rules.require("items with no cost staying", np.isnan(cost[on_sale]), most=0)
    for name in keep:
        rules.require(f"`keep` {name}", on_sale == prospect.on_sale(name), most=0)
    for name in drop:
        rules.require(f"`drop` {name}", on_sale == prospect.on_sale(name), least=1)
    for attribute, fewest in at_least.items():
        levels, fewest = (
            np.array(levels_of(prospect.trips, attribute))[on_sale],
            whole_number("at_least", fewest),
        )
        for level in dict.fromkeys(levels.tolist()):
            rules.require(
                f"`at_least` {fewest} with {attribute} {level}",
                levels == level,
                most=(levels == level).sum() - fewest,
            )
    return rules


def best_listed(sales: Sales, cost: Floats, on_sale: Ints, rules: Rules, finer: Sales | None) -> Bools:
    """(J)."""
    alone = sales(_without(on_sale, len(cost))).sum(axis=2, keepdims=True)
    base, items = alone[0, ..., 0], np.arange(len(on_sale))
    ratios = ratios_to(base, alone[1:, ..., 0])

    def listed(x: Bools) -> Bools:
        return ~np.isin(np.arange(len(cost)), on_sale[x])

    def gains(source: Sales, sets: list[Bools]) -> Floats:
        before, *profits = profit_of(source([Move(), *(Move(listed=listed(x)) for x in sets)]), cost)[:, 0]
        return np.array(profits) - before

    likeness = Likeness(items, items, 0 * items, profit_moved(base, ratios, cost))
    search = Search(Guess.of(base, ratios, cost), rules, rules.check() > 0.5, likeness)
    return listed(search.best(partial(gains, sales), RUNS_FOR_RANGES, finer and partial(gains, finer)))
