"""Regular prices for a category or a maker."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import unit_costs
from brandchoice.arrays import Floats
from brandchoice.decisions.price_limits import chosen_brands
from brandchoice.decisions.prices import Limits, Pricing, binding_notes
from brandchoice.demand.estimate import DemandEstimate
from brandchoice.demand.prospect import Kind, prospect_of
from brandchoice.estimation.uncertainty import interval
from brandchoice.execution.households import Workers
from brandchoice.options import finite_number
from brandchoice.planning.moves import (
    Brands,
    Sales,
    Score,
    attribute_of,
    counting,
    margins,
    market_to_search,
    profit_of,
    sales_in,
)
from brandchoice.planning.price_rules import USUAL_CHANGE, Gaps, PriceRules
from brandchoice.planning.response import Prices, Response
from brandchoice.planning.seen import price_notes
from brandchoice.reading.groups import Data

POINTS_ON_CURVES = 21
DEFAULT_LIMITS = (
    f"By default a price moves by at most {USUAL_CHANGE:.0%}, and stays within those seen. State a largest "
    "change or bounds to let it go further."
)


def regular_prices(
    demand: DemandEstimate,
    costs: float | Mapping[str, float],
    brands: Brands = None,
    panel: Data | None = None,
    *,
    bounds: Limits | Mapping[str, Limits] | None = None,
    largest_change: float | None = None,
    endings: Sequence[float] = (),
    order: Sequence[str] | Sequence[Sequence[str]] = (),
    gaps: Gaps | None = None,
    periods: int = 26,
    discount: float = 0.0,
    shelves: Kind = "regular",
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Pricing:
    """The regular prices that maximise the profit of the brands in `costs`. Deals stay as percentages off,
    and the gain is against the same shelves at today's regular prices.

    Args:
        demand: The fitted model.
        costs: The cost of a unit: one number, or one for each brand whose profit counts.
        brands: Those whose prices move: names, or an attribute such as {"maker": "heinz"}. By default, all
            in `costs`.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        bounds: (lower, upper), for all or by brand.
        largest_change: The most that a price may move, as a share of today's. With neither this nor
            `bounds`, a price moves by at most 20%, and stays within those seen.
        endings: What prices must end in, such as [0.49, 0.99].
        order: Items from the cheapest up, or several such lists.
        gaps: The least and the most by which one item is dearer than another, such as
            {("ash", "cedar"): (0.5, None)}.
        periods: How many weeks.
        discount: The discount rate per week.
        shelves, prices, price, paths, seed, threads, client: As for `scenario`.

    Example:
        >>> demand.best_prices(1.2, endings=[0.49, 0.99], periods=6, paths=4000).prices
    """
    cost, rate = unit_costs(demand.choice, costs), finite_number("discount", discount, 0)
    workers, extra = Workers(threads, client), attribute_of(brands)
    with prospect_of(
        demand, panel, workers, periods, shelves, prices, price, paths, seed, extra, money=True
    ) as prospect:
        named = chosen_brands(demand.choice.likelihood.design, prospect.trips, brands, cost)
        at = [j for j in named if prospect.prices[j] > 0]
        if not isinstance(costs, Mapping):
            cost[~np.isin(np.arange(len(cost)), named)] = np.nan
        moving, rules = (
            Prices.of(prospect, at, rate),
            PriceRules.of(prospect, at, bounds, largest_change, endings, order, gaps),
        )
        rules.check()
        market, progress = market_to_search(prospect, 5 * (len(at) + 1)), prospect.trips.progress
        sales = counting(sales_in(market, rough=True), progress, "Pricing", 4 * (len(at) + 1))
        best, response, settled = best_under(rules, moving, sales, cost)
        u = np.log(best / rules.current)
        draws = counting(sales_in(market, True, True), progress, "Working out intervals", 2 * len(at))
        errors = np.einsum("kmjr,mj->rk", moving.doubts(prospect, draws, u), margins(cost))
        result = Score.of(market, moving.move(u), cost)
    worth = moving.worth[:, None, None]
    described = _described(
        rules, response, best, errors, Score(result.value * worth, result.draws * worth, cost)
    )
    notes = binding_notes(rules.names, described.prices["binds"].to_list()) + price_notes(
        prospect, zip(at, best, strict=True)
    )
    if bounds is None and largest_change is None and described.prices["binds"].is_not_null().any():
        notes += (DEFAULT_LIMITS,)
    if described.gain + described.optimism < 0 and not np.allclose(best, rules.current):
        notes += ("These are the best prices that the rules allow, and they earn less than today's.",)
    if not settled:
        notes += (
            "The search ended before the prices settled, so profit may be a little short of the best. More "
            "`paths` would help.",
        )
    totals = result.tables(prospect)[1]
    return replace(described, notes=notes + prospect.notes(), totals=totals, horizon=prospect.horizon)


def best_under(
    rules: PriceRules, moving: Prices, sales: Sales, cost: Floats
) -> tuple[Floats, Response, bool]:
    """The prices, the response near them, and whether the search settled."""

    def solve(response: Response) -> Floats:
        return rules.highest(partial(response.profit, cost=cost), response.centre)

    u, response, settled = moving.settle(sales, moving.response(sales, np.clip(0.0, *rules.limits.T)), solve)
    return rules.with_endings(response, cost, u), response, settled


def _described(
    rules: PriceRules, response: Response, prices: Floats, errors: Floats, result: Score
) -> Pricing:
    """`errors` (R, K) are those of profit's slopes. Solving again under each shows how far the prices could
    be off, and how much of the gain comes from fitting them to such errors."""
    profit, u = partial(response.profit, cost=result.cost), np.log(prices / rules.current)
    free = rules.highest(profit, u)

    def with_error(error: Floats, v: Floats) -> float:
        return profit(v) + float(error @ (v - free))

    moves = np.array([rules.highest(partial(with_error, error), free) - free for error in errors])
    flattery = (errors * moves).sum(axis=1)
    low, high = interval(prices, prices * moves.std(axis=0), (rules.lower, rules.upper))
    rising = np.einsum("kmj,mj->k", response.slopes(free), margins(result.cost)) > 0
    held = np.isclose(free, rules.limits.T, rtol=0, atol=1e-6) & [~rising, rising]
    table = pl.DataFrame(
        {
            "alternative": rules.names,
            "cost": result.cost[response.at],
            "current": rules.current,
            "price": prices,
            "low": low,
            "high": high,
            "lower": rules.lower,
            "upper": rules.upper,
        }
    ).with_columns(binds=pl.Series(np.select(list(held), ["lower", "upper"], "")).replace("", None))
    optimism = float(flattery.mean())
    new, old, _ = result.outcome(optimism)
    before, after = profit_of(result.draws, result.cost)
    ends = interval(new - old, (after - before + flattery).std())
    points = [
        (
            name,
            rules.current[k] * np.exp(trial),
            profit(np.where(np.arange(len(u)) == k, trial, u)) - profit(u) + new + optimism,
        )
        for k, name in enumerate(rules.names)
        for trial in np.linspace(rules.limits[k, 0], rules.limits[k, 1], POINTS_ON_CURVES)
    ]
    curves = pl.DataFrame(points, ["alternative", "price", "profit"], orient="row")
    return Pricing(table, new, old, (float(ends[0]), float(ends[1])), None, curves, None, (), optimism)
