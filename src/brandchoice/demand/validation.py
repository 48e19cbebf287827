"""How well a demand model forecasts weeks that it wasn't fitted on."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from brandchoice.arrays import Floats, Ints
from brandchoice.data.arrays import ranges
from brandchoice.data.calendar import weeks_of
from brandchoice.demand.baselines import recent_average, regression
from brandchoice.demand.estimate import DemandEstimate, Stages, trips_for
from brandchoice.demand.fitting import fit_stages
from brandchoice.demand.market import PURCHASES, REVENUE, UNITS_DRAWN, UNITS_SOLD
from brandchoice.demand.shoppers import Shoppers, TripShelves
from brandchoice.demand.trips import hold_trips, in_parts, part_of
from brandchoice.demand.weekly import Weekly, weekly_of
from brandchoice.display.result import Block, Result
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.uncertainty import interval
from brandchoice.execution.households import Households, Workers
from brandchoice.options import whole_number
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import padded
from brandchoice.terms.grid import Ahead, Grid, Sample

HELD_OUT_WEEKS, FEWEST_HELD_OUT = 10, 3
CHECKED_WEEKS = 13  # the last fitted ones, whose misses show how much weeks differ beyond chance
LANES_FOR_FORECASTS = 64
WORDS = {
    "forecast": "the model",
    "recent_average": "the recent average",
    "regression": "the regression on weekly totals",
}


@dataclass(frozen=True, repr=False)
class DemandValidation(Result):
    """What `Demand.validate` found. Every forecast knew the trips and the shelves, and none of the purchases.

    Attributes:
        held_out: Which weeks were scored, in words.
        units: For each week and alternative: the `actual` units, the model's `forecast` with a 95% interval
            for the actual ones, and the forecasts of the `recent_average` and of a `regression` on weekly
            totals.
        errors: For each method, the sum of its absolute errors over the sum of the units: by `brand` and
            week, and for the `category` by week.
        revenue_per_purchase: The forecast's.
        spend_per_purchase: What the receipts show, if the data has `spend`.
    """

    held_out: str
    units: pl.DataFrame
    errors: pl.DataFrame
    revenue_per_purchase: float | None
    spend_per_purchase: float | None

    def verdict(self) -> str:
        """Whether the model beats the baselines, in words."""
        (_, own, _), *others = self.errors.rows()
        if better := [WORDS[method] for method, error, _ in others if error < own]:
            return f"On these weeks the model is beaten by {' and by '.join(better)}."
        return "On these weeks the model beats both baselines."

    def blocks(self) -> list[Block]:
        rows = [
            [WORDS[method].capitalize(), f"{brand:.1%}", f"{category:.1%}"]
            for method, brand, category in self.errors.rows()
        ]
        inside = self.units.select(pl.col("actual").is_between("low", "high").mean()).item()
        sentences = [self.verdict(), f"Its 95% intervals hold {inside:.0%} of the brands' weekly units."]
        if self.revenue_per_purchase and self.spend_per_purchase:
            sentences.append(
                f"It forecasts revenue of {self.revenue_per_purchase:.2f} a purchase, against "
                f"{self.spend_per_purchase:.2f} on the receipts."
            )
        return [
            f"Held out: {self.held_out}. Every forecast knew the trips and the shelves, and none of the "
            f"purchases.",
            (["Error in weekly units", "By brand", "Category"], rows),
            " ".join(sentences),
        ]


def validate_demand(
    demand: DemandEstimate,
    panel: Data | None = None,
    *,
    weeks: int | None = None,
    price: str = "price",
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> DemandValidation:
    """Forecasts each brand's units in the weeks after those fitted, beside two baselines.

    Where there are under three later weeks, the model is first refitted without the last ones.

    Args:
        demand: The fitted model.
        panel: Trips of the fitted weeks and of later ones. By default, those that were fitted.
        weeks: How many to score. By default all the later ones, or ten for a refit.
        price: The price column.
        seed: The seed of the simulation.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> demand.validate().units
    """
    data, workers, counts = trips_for(demand, panel), Workers(threads, client), demand.counts
    most, seed = None if weeks is None else whole_number("weeks", weeks, 1), whole_number("seed", seed)
    with hold_trips(demand.choice, data, [*demand.stages.columns, price], workers) as trips:
        weekly = weekly_of(demand.stages, trips, price)
        seen = weekly.weeks["week"].to_numpy()
        if seen[0] > counts.last_week or weekly.last_week < counts.first_week:
            raise BrandChoiceError(
                "These trips have none of the fitted weeks, so households' stock and habits can't be told. "
                "Give "
                "the earlier trips and the later ones together."
            )
        if weekly.last_week - counts.last_week >= (1 if most else FEWEST_HELD_OUT):
            return _scored(demand, trips, weekly, seen[seen > counts.last_week][:most], "", seed)
        count = most or min(HELD_OUT_WEEKS, counts.weeks // 4)
        if not 0 < count <= np.count_nonzero(seen >= counts.first_week) - 4:
            raise BrandChoiceError(
                f"The {counts.weeks} fitted weeks are too few to hold out {count or 'any'}."
            )
        specification = demand.choice.specification
        period = ((specification.period or (None,))[0], weekly.weeks["last"][-count - 1])
        later = (demand.incidence.specification, demand.quantity.specification)
        refit = fit_stages(data, replace(specification, period=period), later, False, workers)
        return _scored(refit, trips, weekly, seen[-count:], ", after refitting on the earlier ones", seed)


def _scored(
    demand: DemandEstimate, trips: Households, weekly: Weekly, later: Ints, how: str, seed: int
) -> DemandValidation:
    counts, count, seen = demand.counts, len(demand.alternatives), weekly.weeks["week"].to_numpy()
    fitted = seen[(seen >= counts.first_week) & (seen <= counts.last_week)]
    checked = fitted[-min(CHECKED_WEEKS, max(1, len(fitted) // 2)) :]
    centre, price = np.tile(demand.uncertainty.centre[:, None], LANES_FOR_FORECASTS), weekly.price
    forecast = partial(_forecast, demand.stages, price, seed)
    (paths, draws), (earlier,) = trips.chunks(in_parts, part_of).totals(
        [
            partial(forecast, later, [centre, demand.uncertainty.draws(seed)]),
            partial(forecast, checked, [centre]),
        ]
    )
    expected, actual = paths[UNITS_SOLD].mean(axis=-1), weekly.table("units", later, count)
    # A brand's weeks also differ for reasons that all households share, and that no column records.
    missed = (weekly.table("units", checked, count) - earlier[UNITS_SOLD].mean(axis=-1)) ** 2 - earlier[
        UNITS_DRAWN
    ].var(axis=-1)
    shocks = np.maximum(missed.sum(axis=0), 0) / np.maximum(
        (earlier[UNITS_SOLD].mean(axis=-1) ** 2).sum(axis=0), 1e-300
    )
    variance = paths[UNITS_DRAWN].var(axis=-1) + draws[UNITS_SOLD].var(axis=-1) + shocks * expected**2
    root = np.sqrt(expected)  # counts are nearer normal on this scale
    low, high = (
        each**2 for each in interval(root, np.sqrt(variance) / np.maximum(2 * root, 1e-300), (0, np.inf))
    )
    methods = {
        "forecast": expected,
        "recent_average": recent_average(weekly, fitted, later, count),
        "regression": regression(weekly, fitted, later, count),
    }
    names = weekly.named(later)
    table = names.to_frame().join(
        pl.DataFrame({"alternative": demand.alternatives}), how="cross", maintain_order="left_right"
    )
    columns = {"actual": actual, "forecast": expected, "low": low, "high": high} | methods
    total = max(actual.sum(), 1e-300)
    errors = [
        (name, np.abs(each - actual).sum() / total, np.abs((each - actual).sum(axis=1)).sum() / total)
        for name, each in methods.items()
    ]
    spend = weekly.table("spend", later, count).sum() / max(
        weekly.table("purchases", later, count).sum(), 1e-300
    )
    return DemandValidation(
        (f"the {len(later)} weeks from {names[0]} to {names[-1]}" if len(later) > 1 else f"week {names[0]}")
        + how,
        table.with_columns(**{name: each.ravel() for name, each in columns.items()}),
        pl.DataFrame(errors, ["method", "brand", "category"], orient="row"),
        float(paths[REVENUE].sum() / paths[PURCHASES].sum()) if price else None,
        float(spend) if np.isfinite(spend) else None,
    )


def _forecast(
    stages: Stages, price: str | None, seed: int, weeks: Ints, thetas: list[Floats], trips: Sample
) -> Floats:
    """(thetas, 4, weeks, J, R) on the trips of these weeks. Paths with different θ share their luck."""
    panel, week = trips.panel, weeks_of(trips.panel)
    cut, end = (
        trips.span.begin + np.add.reduceat(each, trips.span.begin, dtype=np.int64)
        for each in (week < weeks[0], week <= weeks[-1])
    )
    households = np.flatnonzero(end > cut)
    if not len(households):
        return np.zeros((len(thetas), 4, len(weeks), len(panel.alternatives), thetas[0].shape[1]))
    made = ranges(cut[households], end[households])
    ahead = Ahead.of(Grid(trips, households), made, (end - cut)[households])
    shelves, shoppers = (
        TripShelves.ahead(stages, ahead, price, np.searchsorted(weeks, week[made])),
        Shoppers(stages, trips, cut),
    )
    runs = (
        shoppers.start(households, trips.streams[households], each, seed, k > 0)
        for k, each in enumerate(thetas)
    )
    return np.array(
        [
            padded(simulator.step(state, shelves)[1].totals, len(weeks), True)[:, :, :-1]
            for simulator, state in runs
        ]
    )
