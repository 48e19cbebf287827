"""Promotion calendars: the best one, and what any one is worth."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from brandchoice.arrays import Floats
from brandchoice.decisions.prices import gain_sentence
from brandchoice.demand.estimate import DemandEstimate
from brandchoice.demand.market import WeeklyMarket
from brandchoice.demand.prospect import prospect_of
from brandchoice.demand.scenarios import totals_blocks
from brandchoice.display.result import Block, Result
from brandchoice.display.tables import amount, number
from brandchoice.errors import BrandChoiceError
from brandchoice.execution.households import Workers
from brandchoice.options import finite_number, whole_number
from brandchoice.planning.deals import Calendar, Deals, Entries, deals_of, entries_of, move_of
from brandchoice.planning.moves import (
    UNITS,
    Brands,
    Score,
    attribute_of,
    counted,
    counting,
    market_to_search,
    sales_in,
    weeks_counted,
)
from brandchoice.planning.scheduling import Schedule
from brandchoice.planning.seen import deal_notes
from brandchoice.reading.groups import Data

FEW_OPTIONS = 24  # leave so many near ties that only the full simulation can rank them


@dataclass(frozen=True, repr=False)
class Plan(Result):
    """A promotion calendar, from `Demand.plan` or `Demand.score`. Figures are totals over the panel's
    households, for the calendar's weeks and those after them.

    Attributes:
        calendar: A row for each deal: its `period`, `week`, `alternative`, `discount`, `flags`, `cost` and
            `funding`, with the `price` and the `units` that it sells that week. `write_table` saves it, and
            `score` reads it back.
        profit: With the funding, and net of the deals' costs.
        current_profit: The same with no deals.
        gain_interval: The 95% interval of `gain`.
        spent: The deals' costs.
        planned: How many weeks the calendar has.
        periods, totals, category, total: As in a scenario. Revenue includes funding, and profit is before
            the deals' costs.
        notes: What the figures rest on.
    """

    calendar: pl.DataFrame
    profit: float
    current_profit: float
    gain_interval: tuple[float, float]
    spent: float
    planned: int
    periods: pl.DataFrame
    totals: pl.DataFrame
    category: pl.DataFrame
    total: pl.DataFrame
    notes: tuple[str, ...]

    @property
    def gain(self) -> float:
        return self.profit - self.current_profit

    def headline(self) -> str:
        """What it is worth, in words."""
        weeks, count = self.category["week"], len(self.calendar)
        when = f"the {self.planned} weeks from week {weeks[0]}"
        if not count:
            return f"The calendar for {when} has no deals, and profit is {amount(self.profit)}."
        after = f" and the dip in the {extra} weeks after" if (extra := len(weeks) - self.planned) else ""
        worth = gain_sentence(
            "with the calendar", "with no deals", self.profit, self.current_profit, self.gain_interval
        )
        return (
            f"The calendar has {count} deal{'s' * (count > 1)} in {when}. {worth} That counts "
            f"{amount(self.spent)} for the deals' costs{after}."
        )

    def blocks(self) -> list[Block]:
        if self.calendar.is_empty():
            return [self.headline(), *self.notes]
        rows = [
            [
                str(row["week"]),
                row["alternative"],
                f"{100 * row['discount']:g}%",
                number(row["price"], 3),
                row["flags"],
                *(amount(row[name]) for name in ("cost", "units")),
            ]
            for row in self.calendar.iter_rows(named=True)
        ]
        return [
            self.headline(),
            (["Week", "Brand", "Off", "Price", "Flags", "Cost", "Units"], rows),
            "Before the deals' costs, with 95% intervals for the change:",
            *totals_blocks(self.totals, self.total, ("units", "profit")),
            *self.notes,
        ]


def plan(
    demand: DemandEstimate,
    costs: float | Mapping[str, float],
    deals: Deals,
    panel: Data | None = None,
    *,
    periods: int = 13,
    after: int = 8,
    budget: float | None = None,
    per_week: int | None = None,
    gap: int = 0,
    fixed: Calendar | None = None,
    barred: Sequence[int] | Mapping[str, Sequence[int]] = (),
    owner: Brands = None,
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Plan:
    """The calendar of deals with the most profit, against regular shelves.

    Args:
        demand: The fitted model.
        costs: The cost of a unit: one number, or one for each brand whose profit counts.
        deals: Those that may run, each in any number of weeks: `Deal`s, or a table or a file of them.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        periods: How many weeks the calendar has.
        after: How many more weeks count, for the dip after the last deals.
        budget: The most that the deals' costs may add up to.
        per_week: The most deals in one week.
        gap: The fewest clear weeks between two deals of one brand.
        fixed: Deals that must run, as a calendar for `score`. Other brands' may join them.
        barred: Periods with no deals, for all brands or by brand.
        owner: Whose profit counts: brands, or an attribute such as {"maker": "heinz"}. By default, all in
            `costs`.
        prices, price, paths, seed, threads, client: As for `scenario`.

    Example:
        >>> demand.plan(1.2, [bc.Deal("A", discount=0.2, funding=0.4)], periods=4, gap=1, paths=4000)
    """
    weeks = weeks_counted(periods, after)
    workers, extra = Workers(threads, client), attribute_of(owner)
    with prospect_of(
        demand, panel, workers, weeks, "regular", prices, price, paths, seed, extra, money=True
    ) as prospect:
        cost = counted(prospect, costs, owner)
        schedule = Schedule(
            demand.alternatives,
            deals_of(prospect, deals),
            periods,
            after,
            None if budget is None else finite_number("budget", budget, 0),
            None if per_week is None else whole_number("per_week", per_week),
            whole_number("gap", gap),
            () if fixed is None else entries_of(prospect, fixed, periods),
            _barred(demand, barred, periods),
        )
        for deal in schedule.deals:
            if np.isnan(cost[prospect.on_sale(deal.brand)]):
                raise BrandChoiceError(
                    f"There is a deal for `{deal.brand}`, whose profit doesn't count. Give its cost, or put "
                    "a rival's deal in `fixed`."
                )
        schedule.rules.check()
        few, progress = len(schedule.options) <= FEW_OPTIONS, prospect.trips.progress
        market = WeeklyMarket(prospect) if few else market_to_search(prospect, schedule.runs)
        sales = counting(sales_in(market, rough=True), progress, "Planning", schedule.runs)
        entries = schedule.best(sales, cost, sales_in(market) if market.has_rough else None)
        progress.show("Scoring the calendar", 1.0)
        result = _scored(market, entries, cost, periods)
        if result.gain <= 0 and not schedule.fixed:
            result = _scored(market, (), cost, periods)
            return replace(result, notes=("No deal that the rules allow adds profit.", *result.notes))
        return result


def _barred(demand: DemandEstimate, barred: object, periods: int) -> dict[str, list[int]]:
    given = barred if isinstance(barred, Mapping) else dict.fromkeys(demand.alternatives, barred)
    return {
        demand.alternatives[demand.choice.likelihood.design.find_alternative(name)]: [
            whole_number("a barred period", each, 1, periods)
            for each in (listed if isinstance(listed, Collection) else [listed])
        ]
        for name, listed in given.items()
    }


def score(
    demand: DemandEstimate,
    costs: float | Mapping[str, float],
    calendar: Calendar,
    panel: Data | None = None,
    *,
    periods: int = 13,
    after: int = 8,
    owner: Brands = None,
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Plan:
    """What a calendar of your own is worth, counted as `plan` counts it.

    Args:
        demand: The fitted model.
        costs: The cost of a unit: one number, or one for each brand whose profit counts.
        calendar: Periods mapped to their deals, or a table or a file with a row for each deal.
        panel, periods, after, owner, prices, price, paths, seed, threads, client: As for `plan`.

    Example:
        >>> demand.score(1.2, {2: bc.Deal("A", discount=0.2)}, periods=4, paths=4000).gain
    """
    weeks = weeks_counted(periods, after)
    workers, extra = Workers(threads, client), attribute_of(owner)
    with prospect_of(
        demand, panel, workers, weeks, "regular", prices, price, paths, seed, extra, money=True
    ) as prospect:
        entries, cost = entries_of(prospect, calendar, periods), counted(prospect, costs, owner)
        return _scored(WeeklyMarket(prospect), entries, cost, periods)


def _scored(market: WeeklyMarket, entries: Entries, cost: Floats, periods: int) -> Plan:
    prospect = market.prospect
    names, spent = prospect.demand.alternatives, sum((deal.cost for _, deal in entries), 0.0)
    result = Score.of(market, move_of(entries, names, prospect.outlook.periods), cost)
    rows = [
        (
            t,
            d.brand,
            d.discount,
            ", ".join(d.flags),
            d.cost,
            d.funding,
            prospect.prices[j] * (1 - d.discount),
            result.value[1, UNITS, t - 1, j, 0],
        )
        for t, j, d in sorted(((t, names.index(d.brand), d) for t, d in entries), key=lambda each: each[:2])
    ]
    schema = {"period": int, "alternative": str, "discount": float, "flags": str}
    table = pl.DataFrame(
        rows, schema | dict.fromkeys(("cost", "funding", "price", "units"), float), orient="row"
    )
    calendar = prospect.weeks.join(table, "period", maintain_order="right")
    notes = deal_notes(prospect, entries, periods) + prospect.notes()
    return Plan(calendar, *result.outcome(spent), spent, periods, *result.tables(prospect), notes)
