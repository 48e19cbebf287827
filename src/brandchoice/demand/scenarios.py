"""What a change does to units, revenue and profit, week by week."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import unit_costs
from brandchoice.arrays import Floats
from brandchoice.decisions.changes import (
    AVAILABLE,
    Change,
    changed,
    check_changes,
    check_reach,
    columns_limited,
    periods_of,
)
from brandchoice.decisions.scenarios import measure_blocks, measures_table
from brandchoice.demand.estimate import DemandEstimate, demand_column
from brandchoice.demand.market import REVENUE, UNITS_SOLD, WeeklyMarket
from brandchoice.demand.prospect import Kind, prospect_of
from brandchoice.display.result import Block, Result
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.reading.groups import Data

MEASURES = ("units", "revenue", "profit")
SOURCES = (
    "The brand's gain in the deal weeks",
    "Taken from rivals in those weeks",
    "Borrowed from the category's later weeks",
    "Net growth of the category",
    "Beside those: the brand's later repeat buying",
)


@dataclass(frozen=True, repr=False)
class DemandScenario(Result):
    """What `Demand.scenario` found. Figures are totals over the panel's households.

    Each measure has the same columns as in a `Scenario`: `units_base`, `units` and `units_change`, with 95%
    intervals such as `units_change_low`.

    Attributes:
        periods: The measures for each week and alternative.
        totals: The same for each alternative, over all weeks.
        category: The same for each week, over all alternatives. Profit is that of the brands with a cost.
        total: The same for all weeks and alternatives, in one row.
        sources: Where the changed brands' extra units come from.
        prices: The regular prices, if the shelves are regular.
        notes: What the figures rest on.
    """

    periods: pl.DataFrame
    totals: pl.DataFrame
    category: pl.DataFrame
    total: pl.DataFrame
    sources: pl.DataFrame | None
    prices: pl.DataFrame | None
    notes: tuple[str, ...]

    def blocks(self) -> list[Block]:
        weeks = self.category["week"]
        blocks: list[Block] = [
            f"Over {len(weeks)} weeks from week {weeks[0]}, with 95% intervals for the change:"
        ]
        blocks += totals_blocks(self.totals, self.total)
        if self.sources is not None:
            blocks += ["Where the extra units come from:", self.sources]
        if self.prices is not None:
            blocks += ["Without the change, nothing is promoted, and prices are these:", self.prices]
        return [*blocks, *self.notes]


def totals_blocks(
    totals: pl.DataFrame, total: pl.DataFrame, measures: Sequence[str] = MEASURES
) -> list[Block]:
    rows = pl.concat([totals, total.select(pl.lit("Category").alias("alternative"), pl.all())])
    return measure_blocks(rows, measures)


def demand_scenario(
    demand: DemandEstimate,
    changes: Change | Sequence[Change],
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
) -> DemandScenario:
    """Simulates the weeks that follow the data, with and without some changes.

    Args:
        demand: The fitted model.
        changes: One `Change` or several. Their periods are weeks.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        periods: How many weeks.
        costs: The cost of a unit, for profit: one number, or one for each brand that counts.
        shelves: What households face otherwise: each item at its "regular" price with no promotion, or
            shelves "sampled" from their own recent trips, deals and all.
        prices: Regular prices for some brands, in place of the recent ones.
        price: The price column.
        paths: How many to simulate, over all households. Usually 120,000.
        seed: The seed of the simulation.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> demand.scenario(bc.Change("price", "A", scale=0.75, periods=(1, 1)), periods=6, costs=1.5)
    """
    changes, workers = demand_changes(demand, changes), Workers(threads, client)
    cost, extra = None if costs is None else unit_costs(demand.choice, costs), columns_limited(changes)
    with prospect_of(
        demand, panel, workers, periods, shelves, prices, price, paths, seed, extra, cost is not None
    ) as prospect:
        check_reach(changes, periods, prospect.trips)
        return scenario_on(WeeklyMarket(prospect), changes, cost)


def demand_changes(demand: DemandEstimate, given: object) -> Sequence[Change]:
    changes = check_changes(given)
    for change in changes:
        if change.column != AVAILABLE:
            demand_column(demand, change.column)
    return changes


def scenario_on(
    market: WeeklyMarket, changes: Sequence[Change], cost: Floats | None, replies: Sequence[Change] = ()
) -> DemandScenario:
    """`replies` are changes too, but their brands count as rivals."""
    prospect, edit = market.prospect, partial(changed, [*changes, *replies])
    demand, outlook = prospect.demand, prospect.outlook
    value, draws = (
        money_measures(market.run(None, edit, for_errors=each), outlook.price is not None, cost)
        for each in (False, True)
    )
    names = pl.DataFrame({"alternative": demand.alternatives})
    regular = names.with_columns(price=prospect.prices).filter(outlook.on_sale)
    return DemandScenario(
        *weekly_tables(prospect.weeks, names, value, draws),
        _sources(demand, changes, value["units"], draws["units"]),
        regular if outlook.regular is not None and outlook.price else None,
        prospect.notes(any(change.column == AVAILABLE for change in changes)),
    )


def weekly_tables(
    weeks: pl.DataFrame, names: pl.DataFrame, value: dict[str, Floats], draws: dict[str, Floats]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """By week and alternative, by alternative, by week, and in all."""

    def table(keys: pl.DataFrame, *summed: int) -> pl.DataFrame:
        def over(measures: dict[str, Floats]) -> dict[str, Floats]:
            return {
                name: (np.nansum if 2 in summed else np.sum)(each, axis=summed)
                for name, each in measures.items()
            }

        return measures_table(keys, over(value), over(draws))

    both = weeks.join(names, how="cross", maintain_order="left_right")
    return table(both), table(names, 1), table(weeks, 2), table(pl.DataFrame(height=1), 1, 2)


def money_measures(runs: Floats, priced: bool, cost: Floats | None) -> dict[str, Floats]:
    """Each (base or new, periods, J, R)."""
    measures = {"units": runs[:, UNITS_SOLD]} | ({"revenue": runs[:, REVENUE]} if priced else {})
    return (
        measures
        if cost is None
        else measures | {"profit": runs[:, REVENUE] - cost[:, None] * runs[:, UNITS_SOLD]}
    )


def _sources(
    demand: DemandEstimate, changes: Sequence[Change], units: Floats, draws: Floats
) -> pl.DataFrame | None:
    design, (periods, count) = demand.choice.likelihood.design, units.shape[1:3]
    own = np.isin(
        np.arange(count), [design.find_alternative(brand) for change in changes for brand in change.brands]
    )
    if not own.any():
        return None
    during = np.zeros(periods, np.bool_)
    for change in changes:
        during[periods_of(change)] = True

    def parts(runs: Floats) -> Floats:
        (now, later), base = (
            ((runs[1] - runs[0])[weeks].sum(axis=0) for weeks in (during, ~during)),
            runs[0][~during].sum(axis=0),
        )
        # Beyond the brand's usual share of the category's dip.
        repeat = later[own].sum(axis=0) - later.sum(axis=0) * base[own].sum(axis=0) / np.maximum(
            base.sum(axis=0), 1e-300
        )
        gain, rivals, borrowed = now[own].sum(axis=0), -now[~own].sum(axis=0), -later.sum(axis=0)
        return np.array([gain, rivals, borrowed, gain - rivals - borrowed, repeat]) + 0.0

    found = parts(units)[:, 0]
    table = with_interval({"source": SOURCES}, "units", found, parts(draws).std(axis=1))
    return table.with_columns(share_of_gain=found / found[0] if found[0] else None)
