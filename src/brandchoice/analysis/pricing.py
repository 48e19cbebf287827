"""The prices that maximise discounted profit, as loyalty feeds back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from brandchoice.analysis.changes import Change
from brandchoice.analysis.fitted import data_of, model_column, unit_costs
from brandchoice.analysis.market import Market, Shelves, check_nests, usual_paths
from brandchoice.analysis.price_limits import chosen_brands, price_bounds, prices_seen
from brandchoice.analysis.price_search import FAR, Curves, ProfitFunction
from brandchoice.analysis.scenarios import under_each_maximum
from brandchoice.analysis.setting import Setting
from brandchoice.analysis.tastes import Basis, basis_of
from brandchoice.arrays import Floats
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.optimality import Verdict, classify
from brandchoice.estimation.optimiser import newton_point
from brandchoice.estimation.result import Z_95, Fit
from brandchoice.models.likelihood import Evaluation
from brandchoice.options import finite_number, whole_number
from brandchoice.printing import printable

Limits = tuple[float | None, float | None]
SEARCH_HOUSEHOLDS = 400


@dataclass(frozen=True, repr=False)
class Pricing:
    prices: pl.DataFrame  # per brand: cost, current, price, low, high, lower, upper, and which bound `binds`
    profit: float  # discounted, over the horizon and the panel's households, and less the `optimism`
    current_profit: float  # at the prices that households have been facing
    gain_interval: tuple[float, float]
    optimality: Verdict  # by the first- and second-order conditions
    curves: pl.DataFrame  # profit as each brand's price moves, with the others at their best
    by_maximum: pl.DataFrame | None
    notes: tuple[str, ...]
    optimism: float  # how much of the estimated gain comes from fitting the prices to the estimates' errors
    gain_as_fitted: float | None = None  # where the rest doesn't rest on the model as fitted

    @property
    def gain(self) -> float:
        return self.profit - self.current_profit

    def __repr__(self) -> str:
        from brandchoice.report.decisions import pricing_text

        return printable(pricing_text(self))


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
    tastes: bool = True,
) -> Pricing:
    """One price per brand, held for `periods` purchases, that maximises the profit of the brands in `costs`.

    `brands` are those whose prices move: names, or an attribute such as {"maker": "heinz"}; by default all
    in `costs`. `bounds` default to the range of prices seen. `discount` is a rate per period.
    A fit with no control for brand tastes is first refitted with one, unless `tastes` is False.
    """
    given, panel = panel, data_of(fit, panel)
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

    def profit_of(model: Basis, paths: int, for_errors: bool = False, most: int = 10**9) -> ProfitFunction:
        market = Market(model, given, periods, shelves, paths, seed, for_errors, most, column)
        return ProfitFunction(market, column, names, cost, rate, lower, ceiling)

    def solve(model: Basis, start: Floats) -> _Solution:
        """Approaches on a few households, searches on more, and finishes on all of them."""
        full = profit_of(model, count)
        start = profit_of(model, -(-count // 32), most=SEARCH_HOUSEHOLDS // 8).climb(start)[0]
        prices, near, curves = profit_of(model, -(-count // 4), most=SEARCH_HOUSEHOLDS).solve(start, highest)
        first = full.slopes(prices, near.hessian)
        shifted = [(k, trial, value + first.value - near.value) for k, trial, value in curves]
        return _Solution(full, *full.settle(prices, first), shifted)

    check_nests(fit)
    Setting.known(fit, given).announce()
    basis = basis_of(fit, given, tastes)
    drawn = profit_of(basis, count, for_errors=True)
    _check_response(drawn)
    best = solve(basis, np.clip(current, lower, ceiling))
    if (endless := (best.prices >= ceiling) & ~np.isfinite(upper)).any():
        raise BrandChoiceError(
            f"Profit rises without end in the price of {listing(np.array(names)[endless])}: in this model "
            "some households aren't put off by any price. State an upper bound."
        )

    as_fitted = solve(Basis(fit), best.prices) if basis.label else best

    def summary(model: Fit) -> pl.DataFrame:
        found = as_fitted if model.rank == fit.rank else solve(Basis(model), best.prices)
        return pl.DataFrame({"alternative": names, "price": found.prices, "profit": found.here.value})

    result = _described(best, drawn, cost[at], current, upper)
    if basis.label:
        other = _described(as_fitted, profit_of(Basis(fit), count, for_errors=True), cost[at], current, upper)
        result = replace(
            result, prices=result.prices.with_columns(as_fitted=as_fitted.prices), gain_as_fitted=other.gain
        )
    notes = _notes(names, result.prices["binds"].to_list(), whole_category) + basis.notes
    return replace(result, by_maximum=under_each_maximum(fit, summary), notes=notes)


def _check_response(drawn: ProfitFunction) -> None:
    """Each brand must be known to lose buyers, on the day, when its price rises."""
    market = drawn.market
    before = market.run()[0, 0]
    for brand in drawn.brands:
        j = market.fit.alternatives.index(brand)
        after = market.run([Change(drawn.column, brand, scale=1.05, periods=(1, 1))])[0, 0]
        change = np.log(np.maximum(after[j], 1e-300) / np.maximum(before[j], 1e-300)) / np.log(1.05)
        low, high = (change.mean() + sign * Z_95 * change.std() for sign in (-1, 1))
        if high >= 0 and before[j].all():
            finding = "is positive" if low > 0 else "can't be told from zero"
            raise BrandChoiceError(
                f"The effect of `{drawn.column}` on `{brand}` {finding}: its elasticity is "
                f"{change.mean():.2f} (95% from {low:.2f} to {high:.2f}), so no price can be set from it. "
                "Check the price data, or use more purchases or one slope for all brands."
            )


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
    gradients = drawn.gradients(prices)
    moves = np.linalg.pinv(here.hessian[np.ix_(inside, inside)]) @ gradients[inside]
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
    flattery = _flattery(best, gradients)
    optimism = float(flattery.mean())
    gain = here.value - optimism - now
    doubt = Z_95 * float((drawn.profits(prices) - drawn.profits(None) + flattery).std())
    points = [(names[k], trial[k], value) for k, trial, value in best.curves]
    points += [(name, price, here.value) for name, price in zip(names, prices, strict=True)]
    curves = pl.DataFrame(points, ["alternative", "price", "profit"], orient="row").sort(
        "alternative", "price"
    )
    tolerance = 0.01 * max(abs(here.value), abs(now)) ** 0.5  # a gain of 0.005% is within the noise
    verdict = classify(here.gradient, here.hessian, at_lower, at_upper, tolerance)
    interval = (gain - doubt, gain + doubt)
    return Pricing(table.fill_nan(None), now + gain, now, interval, verdict, curves, None, (), optimism)


def _flattery(best: _Solution, gradients: Floats) -> Floats:
    """(R) if a draw of the parameters were the estimate, how much more it would claim for moving to its own
    best prices than the move is worth. Profit is taken as quadratic in the prices."""
    here, limits = best.here, (best.function.lower, best.function.upper)
    errors = (gradients - gradients.mean(axis=1, keepdims=True)).T
    points = (newton_point(best.prices, replace(here, gradient=here.gradient + e), *limits) for e in errors)
    return np.array([error @ point.step for error, point in zip(errors, points, strict=True)])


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
