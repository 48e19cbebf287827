"""The prices that maximise discounted profit, as loyalty feeds back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from brandchoice.analysis.fitted import data_of, model_column, unit_costs
from brandchoice.analysis.market import Market, Shelves, caveats, usual_paths
from brandchoice.analysis.price_limits import chosen_brands, price_bounds, prices_seen
from brandchoice.analysis.price_search import FAR, Curves, ProfitFunction
from brandchoice.analysis.scenarios import under_each_maximum
from brandchoice.arrays import Floats
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.optimality import Verdict, classify
from brandchoice.estimation.result import Z_95, Fit
from brandchoice.models.likelihood import Evaluation
from brandchoice.options import finite_number, whole_number

Limits = tuple[float | None, float | None]
SEARCH_HOUSEHOLDS = 400


@dataclass(frozen=True, repr=False)
class Pricing:
    prices: pl.DataFrame  # per brand: cost, current, price, low, high, lower, upper, and which bound `binds`
    profit: float  # discounted, over the horizon and the panel's households
    current_profit: float  # at the prices that households have been facing
    gain_interval: tuple[float, float]
    optimality: Verdict  # by the first- and second-order conditions
    curves: pl.DataFrame  # profit as each brand's price moves, with the others at their best
    by_maximum: pl.DataFrame | None
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        from brandchoice.report.decisions import pricing_text

        return pricing_text(self)


def best_prices(
    fit: Fit,
    costs: float | Mapping[str, float],
    brands: str | Sequence[str] | Mapping[str, object] | None = None,
    *,
    bounds: Limits | Mapping[str, Limits] | None = None,
    periods: int = 26,
    discount: float = 0.0,
    price: str = "price",
    shelves: Shelves = "sampled",
    panel: Panel | None = None,
    paths: int | None = None,
    seed: int = 0,
) -> Pricing:
    """One price per brand, held for `periods` purchases, that maximises the profit of the brands in `costs`.

    `brands` are those whose prices move: names, or an attribute such as {"maker": "heinz"}; by default all
    in `costs`. `bounds` default to the range of prices seen. `discount` is a rate per period.
    """
    panel = data_of(fit, panel)
    column = model_column(fit, price)
    cost = unit_costs(fit, costs)
    count = usual_paths(panel) if paths is None else whole_number("paths", paths, 1)
    at = chosen_brands(fit, panel, brands, cost)
    names = [fit.alternatives[j] for j in at]
    whole_category = len(at) == len(cost)
    if not isinstance(costs, Mapping):
        cost[~np.isin(np.arange(len(cost)), at)] = np.nan
    lowest, current, highest = prices_seen(panel, column, at).T
    lower, upper, stated = price_bounds(fit, names, bounds, lowest, highest)
    if whole_category and not (stated & np.isfinite(upper)).any():
        raise BrandChoiceError(
            "These are all the alternatives, and the model has no outside option, so category demand is "
            "fixed: raising every price together would raise profit without end. Add a no-purchase "
            "alternative, leave a brand out, or state upper `bounds`."
        )
    ceiling = np.where(np.isfinite(upper), upper, FAR * np.maximum(highest, lower))
    rate = finite_number("discount", discount, 0)

    def profit_of(model: Fit, paths: int, for_errors: bool = False, most: int = 10**9) -> ProfitFunction:
        market = Market(model, panel, periods, shelves, paths, seed, for_errors, most)
        return ProfitFunction(market, column, names, cost, rate, lower, ceiling)

    def solve(model: Fit, start: Floats) -> _Solution:
        """Approaches on a few households, searches on more, and finishes on all of them."""
        full = profit_of(model, count)
        start = profit_of(model, -(-count // 32), most=SEARCH_HOUSEHOLDS // 8).climb(start)[0]
        prices, near, curves = profit_of(model, -(-count // 4), most=SEARCH_HOUSEHOLDS).solve(start, highest)
        first = full.slopes(prices, near.hessian)
        shifted = [(k, trial, value + first.value - near.value) for k, trial, value in curves]
        return _Solution(full, *full.settle(prices, first), shifted)

    best = solve(fit, np.clip(current, lower, ceiling))
    if (endless := (best.prices >= ceiling) & ~np.isfinite(upper)).any():
        raise BrandChoiceError(
            f"Profit rises without end in the price of {listing(np.array(names)[endless])}: in this model "
            "some households aren't put off by any price. State an upper bound."
        )

    def summary(model: Fit) -> pl.DataFrame:
        found = best if model.rank == fit.rank else solve(model, best.prices)
        return pl.DataFrame({"alternative": names, "price": found.prices, "profit": found.here.value})

    result = _described(best, profit_of(fit, count, for_errors=True), cost[at], current, upper)
    notes = _notes(names, result.prices["binds"].to_list(), whole_category) + caveats(fit)
    return replace(result, by_maximum=under_each_maximum(fit, summary), notes=notes)


@dataclass(frozen=True)
class _Solution:
    function: ProfitFunction
    prices: Floats
    here: Evaluation
    curves: Curves


def _described(
    best: _Solution, drawn: ProfitFunction, cost: Floats, current: Floats, upper: Floats
) -> Pricing:
    """`drawn` is the profit under draws of the parameters."""
    prices = best.prices
    here = best.here
    names = drawn.brands
    lower = drawn.lower
    at_lower, at_upper = prices <= lower, prices >= drawn.upper
    margin, inside = np.full(len(prices), np.nan), ~(at_lower | at_upper)
    # A change in the parameters moves the first-order conditions, and the prices with them.
    moves = np.linalg.pinv(here.hessian[np.ix_(inside, inside)]) @ drawn.gradients(prices)[inside]
    margin[inside] = Z_95 * moves.std(axis=1)
    table = pl.DataFrame(
        {
            "alternative": names,
            "cost": cost,
            "current": current,
            "price": prices,
            "low": np.maximum(prices - margin, lower),
            "high": np.minimum(prices + margin, upper),
            "lower": lower,
            "upper": upper,
            "binds": pl.Series(np.where(at_upper, "upper", np.where(at_lower, "lower", ""))).replace(
                "", None
            ),
        }
    )
    now = float(best.function.profits(None)[0])
    gain = here.value - now
    doubt = Z_95 * float((drawn.profits(prices) - drawn.profits(None)).std())
    points = [(names[k], trial[k], value) for k, trial, value in best.curves]
    points += [(name, price, here.value) for name, price in zip(names, prices, strict=True)]
    curves = pl.DataFrame(points, ["alternative", "price", "profit"], orient="row").sort(
        "alternative", "price"
    )
    tolerance = 0.01 * max(abs(here.value), abs(now)) ** 0.5  # a gain of 0.005% is within the noise
    verdict = classify(here.gradient, here.hessian, at_lower, at_upper, tolerance)
    return Pricing(
        table.fill_nan(None), here.value, now, (gain - doubt, gain + doubt), verdict, curves, None, ()
    )


def _notes(names: list[str], binds: list[str | None], whole_category: bool) -> tuple[str, ...]:
    notes = [
        f"The {side} bound binds for {', '.join(held)}: profit would rise further beyond it. Outside the "
        "prices seen, the model is only guessing."
        for side in ("lower", "upper")
        if (held := [name for name, bound in zip(names, binds, strict=True) if bound == side])
    ]
    if whole_category:
        notes.append("Without an outside option category demand is fixed, so the bounds set the price level.")
    return tuple(notes)
