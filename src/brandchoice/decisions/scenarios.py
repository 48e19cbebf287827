"""What a change in prices, promotions or availability does to shares, revenue and profit over time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import data_of, model_column, unit_costs
from brandchoice.arrays import Floats
from brandchoice.decisions.captive import NO_MONEY, needs_walking_away
from brandchoice.decisions.changes import (
    AVAILABLE,
    Change,
    check_changes,
    check_reach,
    columns_limited,
    outcomes,
)
from brandchoice.decisions.tastes import Basis, basis_of
from brandchoice.display.result import Block, Result
from brandchoice.display.tables import amounts_table
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import interval
from brandchoice.execution.households import Workers
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import Horizon, Outlook, horizon_of, unsound_nests

MOST_MAXIMA = 5


@dataclass(frozen=True, repr=False)
class Scenario(Result):
    """What `Fit.scenario` found.

    Each measure, such as `share`, has its value with the changes, and its 95% interval in `share_low`
    and `share_high`. `share_base` is its value without them. `share_change` is the difference, with its
    interval in `share_change_low` and `share_change_high`. Where the figures don't rest on the model as
    fitted, `share_as_fitted` is that model's change.

    Attributes:
        periods: The measures for each period and alternative.
        totals: The same for each alternative, over all periods.
        by_maximum: The changes in `totals` as fitted, under each of several maxima.
        notes: What the figures rest on.
    """

    periods: pl.DataFrame
    totals: pl.DataFrame
    by_maximum: pl.DataFrame | None
    notes: tuple[str, ...]

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [
            f"Over each household's next {self.periods['period'].max()!s} purchases, of one unit each, "
            f"with 95% intervals for the change. Shares are of purchases."
        ]
        return [
            *blocks,
            *measure_blocks(self.totals, ("share", "revenue", "profit")),
            *under_each(self.by_maximum),
            *self.notes,
        ]


def measure_blocks(totals: pl.DataFrame, measures: Sequence[str]) -> list[Block]:
    """A table for each measure that there is."""
    ends = {
        "": "with",
        "_change": "change",
        "_change_low": "from",
        "_change_high": "to",
        "_as_fitted": "as fitted",
    }
    blocks: list[Block] = []
    for measure in filter(totals.columns.__contains__, measures):
        names = {
            measure + end: label
            for end, label in ({"_base": f"{measure} without"} | ends).items()
            if measure + end in totals
        }
        if len(table := totals.select("alternative", *names).drop_nulls()):
            table = table.rename(names)
            blocks.append(table if measure == "share" else amounts_table(table))
    return blocks


def under_each(table: pl.DataFrame | None) -> list[Block]:
    return [] if table is None else ["The fit has several maxima. As fitted, under each:", table]


def scenario(
    fit: Estimate,
    changes: Change | Sequence[Change],
    panel: Data | None = None,
    *,
    periods: int = 26,
    costs: float | Mapping[str, float] | None = None,
    price: str = "price",
    shelves: Outlook = "sampled",
    paths: int | None = None,
    seed: int = 0,
    tastes: bool = True,
    threads: int | None = None,
    client: Any = None,
) -> Scenario:
    """Simulates each household's next purchases, with and without some changes.

    Args:
        fit: The fitted model.
        changes: One `Change` or several.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        periods: How many purchases each household makes.
        costs: The cost of a unit, for profit: one number, or one for each brand that counts.
        price: The price column.
        shelves: What households face otherwise: "sampled" from each one's own past occasions, its "last"
            one, or a panel of future occasions.
        paths: How many to simulate, over all households. Usually 100,000.
        seed: The seed of the simulation.
        tastes: Whether a fit with no control for brand tastes is first refitted with one.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.scenario(bc.Change("price", "nabisco", scale=0.8, periods=(1, 4)), periods=8).totals
    """
    changes, workers = check_changes(changes), Workers(threads, client)
    data_of(fit, panel)
    for change in changes:
        if change.column != AVAILABLE:
            model_column(fit, change.column)
    cost = None if costs is None else unit_costs(fit, costs)
    with horizon_of(
        fit, panel, workers, periods, shelves, paths, seed, price, columns_limited(changes)
    ) as horizon:
        check_reach(changes, horizon.periods, horizon.application.settings.each(attrgetter("sample")))
        if horizon.price is None and (costs is not None or price != "price"):
            raise BrandChoiceError(f"There is no column `{price}`. Name the price column with `price`.")
        return _scenario(horizon, basis_of(fit, panel, tastes, workers), changes, cost)


def _scenario(horizon: Horizon, basis: Basis, changes: Sequence[Change], cost: Floats | None) -> Scenario:
    fit, notes = horizon.application.fit, dict.fromkeys(basis.notes)

    def measured(at: Basis, for_errors: bool = False) -> list[dict[str, Floats]]:
        """By period and in total: each measure as (base or new, ..., J, R)."""
        with at.market(horizon, for_errors) as market:
            runs = outcomes(market, (), changes)
        if horizon.price and needs_walking_away(
            fit.likelihood.design, changes, horizon.price, runs[0].mean(axis=-1)
        ):
            runs[1, 1], notes[NO_MONEY] = np.nan, None
        return [
            share_measures(each[:, 0], each[:, 1] if horizon.price else None, cost)
            for each in (runs, runs.sum(axis=2))
        ]

    (over_time, totals), spreads = measured(basis), measured(basis, for_errors=True)
    as_fitted = measured(Basis(fit)) if basis.label else [over_time, totals]
    beside = as_fitted if basis.label else [None, None]
    names = pl.DataFrame({"alternative": fit.alternatives})
    steps = pl.DataFrame({"period": range(1, over_time["share"].shape[1] + 1)})

    def summary(model: Estimate) -> pl.DataFrame:
        table = measures_table(names, as_fitted[1] if model.rank == fit.rank else measured(Basis(model))[1])
        return table.select("alternative", pl.selectors.ends_with("_change"))

    return Scenario(
        measures_table(
            steps.join(names, how="cross", maintain_order="left_right"), over_time, spreads[0], beside[0]
        ),
        measures_table(names, totals, spreads[1], beside[1]),
        under_each_maximum(fit, summary),
        tuple(notes),
    )


def under_each_maximum(fit: Estimate, summary: Callable[[Estimate], pl.DataFrame]) -> pl.DataFrame | None:
    if len(fit.maxima) == 1:
        return None
    keys = [{"maximum": rank, "log_likelihood": each.log_likelihood} for rank, each in enumerate(fit.maxima)]
    sound = [rank for rank in range(len(keys)) if not unsound_nests(fit.at(rank))]
    tables = [summary(fit.at(rank)).with_columns(**keys[rank]) for rank in sound[:MOST_MAXIMA]]
    return pl.concat(tables).select(*keys[0], pl.exclude(*keys[0]))


def share_measures(
    units: Floats, revenue: Floats | None = None, cost: Floats | None = None
) -> dict[str, Floats]:
    measures = {"share": units / np.maximum(units.sum(axis=-2, keepdims=True), 1e-300)}
    if revenue is not None:
        measures["revenue"] = revenue
        if cost is not None:
            measures["profit"] = revenue - cost[:, None] * units
    return measures


def measures_table(
    keys: pl.DataFrame,
    measures: dict[str, Floats],
    draws: dict[str, Floats] | None = None,
    as_fitted: dict[str, Floats] | None = None,
) -> pl.DataFrame:
    columns: dict[str, Floats] = {}
    for name, (base, new) in measures.items():
        limits = (0, 1) if name == "share" else (-np.inf, np.inf)
        columns[f"{name}_base"] = base.ravel()
        columns |= with_ends(name, new, draws[name][1] if draws else None, limits)
        columns |= with_ends(f"{name}_change", new - base, draws[name][1] - draws[name][0] if draws else None)
        if as_fitted:
            columns[f"{name}_as_fitted"] = (as_fitted[name][1] - as_fitted[name][0]).ravel()
    return keys.with_columns(**columns).fill_nan(None)


def with_ends(
    name: str, value: Floats, draws: Floats | None, limits: tuple[float, float] = (-np.inf, np.inf)
) -> dict[str, Floats]:
    if draws is None:
        return {name: value.ravel()}
    low, high = interval(value.ravel(), draws.std(axis=-1).ravel(), limits)
    return {name: value.ravel(), f"{name}_low": low, f"{name}_high": high}
