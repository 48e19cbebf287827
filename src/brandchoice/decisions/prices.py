"""The prices that maximise discounted profit, as loyalty feeds back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import data_of, model_column, unit_costs
from brandchoice.arrays import Floats
from brandchoice.decisions.captive import SLIVER, USE_DEMAND, all_but_a_sliver, has_outside_option
from brandchoice.decisions.changes import Change, outcomes
from brandchoice.decisions.price_limits import (
    check_count,
    chosen_brands,
    own_sample,
    price_bounds,
    prices_seen,
    refuse_unknown_response,
)
from brandchoice.decisions.price_search import FAR, Curves, ProfitFunction
from brandchoice.decisions.scenarios import measure_blocks, under_each, under_each_maximum
from brandchoice.decisions.tastes import Basis, basis_of
from brandchoice.display.result import Block, Result
from brandchoice.display.tables import Table, amount, number, span
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.optimality import Verdict, classify
from brandchoice.estimation.optimiser import newton_point
from brandchoice.estimation.uncertainty import Z_95
from brandchoice.execution.households import Workers
from brandchoice.models.likelihood import Evaluation
from brandchoice.options import finite_number
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import Horizon, Outlook, horizon_of

Limits = tuple[float | None, float | None]
SEARCH_HOUSEHOLDS = 400
NEAR_SEEN = 0.02  # a price this far past those seen needs no note


@dataclass(frozen=True, repr=False)
class Pricing(Result):
    """What `best_prices` found. A price moves on every shelf in proportion, so deals stay as percentages off.

    Attributes:
        prices: For each brand: its cost, current and best price, that price's interval (`low`, `high`), its
            bounds (`lower`, `upper`), and which of them `binds`. A `Fit`'s prices are averages over the
            shelves, and a `Demand`'s are regular ones.
        profit: Discounted, over the horizon and the panel's households, and less the `optimism`.
        current_profit: The same at the prices that households have been facing.
        gain_interval: The 95% interval of `gain`.
        optimality: For a `Fit`, what the first- and second-order conditions say of the prices.
        curves: Profit as each brand's price moves, with the others at their best.
        by_maximum: The prices as fitted, under each of several maxima.
        notes: What the figures rest on.
        optimism: How much of the estimated gain comes from fitting the prices to the estimates' errors.
        gain_as_fitted: The gain under the fit itself, where the rest doesn't rest on that.
        totals: For a `Demand`, each alternative's units and money, as in a scenario.
        horizon: What the figures cover, in words.
    """

    prices: pl.DataFrame
    profit: float
    current_profit: float
    gain_interval: tuple[float, float]
    optimality: Verdict | None
    curves: pl.DataFrame
    by_maximum: pl.DataFrame | None
    notes: tuple[str, ...]
    optimism: float
    gain_as_fitted: float | None = None
    totals: pl.DataFrame | None = None
    horizon: str = ""

    @property
    def gain(self) -> float:
        return self.profit - self.current_profit

    def headline(self) -> str:
        """What it is worth, in words."""
        moves = self.prices.select("alternative", move=pl.col("price") / pl.col("current") - 1)
        moved = moves.filter(pl.col("move").abs() >= 0.0005).sort(pl.col("move").abs(), descending=True)
        if moved.is_empty():
            return "Within the limits, today's prices are the best."
        listed = [f"{name} by {move:+.1%}" for name, move in moved.head(4).rows()]
        rest = f", and {len(moved) - 4} more by less" * (len(moved) > 4)
        worth = gain_sentence("with them", "today", self.profit, self.current_profit, self.gain_interval)
        return f"Over {self.horizon}, the best prices move {', '.join(listed)}{rest}. {worth}"

    def blocks(self) -> list[Block]:
        outcome = gain_sentence(
            "at these prices", "at the current ones", self.profit, self.current_profit, self.gain_interval
        )
        if self.optimism:
            outcome += (
                f" That is after taking off {amount(self.optimism)} for fitting the prices to the estimates' "
                "errors."
            )
        if self.gain_as_fitted is not None:
            outcome += f" As fitted, the gain is {amount(self.gain_as_fitted)}."
        if self.optimality == "maximum":
            outcome += "\nThe first- and second-order conditions for a maximum hold."
        elif self.optimality:
            outcome += "\nThese prices are the best found, but by the optimality conditions the point is "
            outcome += f"{self.optimality}."
        units = [] if self.totals is None else measure_blocks(self.totals, ["units"])
        return [
            f"The best prices over {self.horizon}:",
            _price_table(self.prices),
            outcome,
            *units,
            *under_each(self.by_maximum),
            *self.notes,
        ]


def _price_table(prices: pl.DataFrame) -> Table:
    beside = "as_fitted" in prices

    def cells(row: dict[str, Any]) -> list[str]:
        shown = {name: number(value, 3) for name, value in row.items()}
        sure = f"at {row['binds']} limit" if row["binds"] else f"{shown['low']} to {shown['high']}"
        move, limits = f"{row['price'] / row['current'] - 1:+.1%}", f"{shown['lower']} to {shown['upper']}"
        first = [row["alternative"], shown["current"], shown["price"], move, sure, shown["cost"], limits]
        return first + [shown.get("as_fitted", "")] * beside

    header = ["Brand", "Today", "Best", "Change", "95% interval", "Cost", "Limits"] + ["As fitted"] * beside
    return header, list(map(cells, prices.iter_rows(named=True)))


def gain_sentence(new: str, old: str, profit: float, current: float, ends: tuple[float, float]) -> str:
    return (
        f"Profit is {amount(profit)} {new}, against {amount(current)} {old}. The gain is "
        f"{amount(profit - current)}, with a 95% interval of {span(*ends)}."
    )


def best_prices(
    fit: Estimate,
    costs: float | Mapping[str, float],
    brands: str | Sequence[str] | Mapping[str, object] | None = None,
    panel: Data | None = None,
    *,
    bounds: Limits | Mapping[str, Limits] | None = None,
    periods: int = 26,
    discount: float = 0.0,
    price: str = "price",
    shelves: Outlook = "sampled",
    paths: int | None = None,
    seed: int = 0,
    tastes: bool = True,
    threads: int | None = None,
    client: Any = None,
) -> Pricing:
    """One average price per brand that maximises the profit of the brands in `costs`. Deals stay as
    percentages off.

    Args:
        fit: The fitted model.
        costs: The cost of a unit: one number, or one for each brand whose profit counts.
        brands: Those whose prices move: names, or an attribute such as {"maker": "heinz"}. By default, all
            in `costs`.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        bounds: (lower, upper), for all or by brand. By default, the range of prices seen.
        periods: How many purchases each household makes.
        discount: The discount rate per period.
        price: The price column.
        shelves: What households face otherwise: "sampled" from each one's own past occasions, its "last"
            one, or a panel of future occasions.
        paths: How many to simulate, over all households. Usually 100,000.
        seed: The seed of the simulation.
        tastes: Whether a fit with no control for brand tastes is first refitted with one.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.best_prices({"nabisco": 60}, periods=8, paths=5000).prices
    """
    data_of(fit, panel)
    column, cost, workers = model_column(fit, price), unit_costs(fit, costs), Workers(threads, client)
    rate, attributes = (
        finite_number("discount", discount, 0),
        list(brands) if isinstance(brands, Mapping) else [],
    )
    with horizon_of(fit, panel, workers, periods, shelves, paths, seed, column, attributes) as horizon:
        at = chosen_brands(fit.likelihood.design, horizon.application.settings.each(own_sample), brands, cost)
        check_count(len(at))
        if not isinstance(costs, Mapping):
            cost[~np.isin(np.arange(len(cost)), at)] = np.nan
        return _best_prices(horizon, partial(basis_of, fit, panel, tastes, workers), at, cost, bounds, rate)


def _best_prices(
    horizon: Horizon,
    find_basis: Callable[[], Basis],
    at: list[int],
    cost: Floats,
    bounds: object,
    rate: float,
) -> Pricing:
    fit, column, count = horizon.application.fit, str(horizon.price), horizon.paths
    names = [fit.alternatives[j] for j in at]
    lowest, current, highest = prices_seen(horizon, at)
    lower, upper = price_bounds(fit, names, bounds, lowest, highest)
    ceiling = np.where(np.isfinite(upper), upper, FAR * np.maximum(highest, lower))

    def profit_of(model: Basis, paths: int, for_errors: bool = False, most: int = 10**9) -> ProfitFunction:
        market = model.market(replace(horizon, paths=paths), for_errors, most)
        return ProfitFunction(market, column, names, current, cost, rate, lower, ceiling)

    def solve(model: Basis, start: Floats) -> _Solution:
        """Approaches on a few households, searches on more, and finishes on all of them."""
        rough = profit_of(model, -(-count // 32), most=SEARCH_HOUSEHOLDS // 8)
        fine, full = profit_of(model, -(-count // 4), most=SEARCH_HOUSEHOLDS), profit_of(model, count)
        with rough.market, fine.market, full.market:
            prices, near, curves = fine.solve(rough.climb(start)[0], highest)
            first = full.slopes(prices, near.hessian)
            shifted = [(k, trial, value + first.value - near.value) for k, trial, value in curves]
            return _Solution(full, *full.settle(prices, first), shifted, float(full.profits(None)[0]))

    basis = find_basis()
    drawn = profit_of(basis, count, for_errors=True)
    _check_response(drawn)
    start = np.clip(current, lower, ceiling)
    best = solve(basis, start)
    if (endless := (best.prices >= ceiling) & ~np.isfinite(upper)).any():
        raise BrandChoiceError(
            f"Profit rises without end in the price of {listing(np.array(names)[endless])}: in this model "
            "some households aren't put off by any price. State an upper bound."
        )

    as_fitted = solve(Basis(fit), start) if basis.label else best

    def summary(model: Estimate) -> pl.DataFrame:
        found = as_fitted if model.rank == fit.rank else solve(Basis(model), start)
        return pl.DataFrame({"alternative": names, "price": found.prices, "profit": found.here.value})

    result = _described(best, drawn, cost[at], current, upper)
    if basis.label:
        other = _described(as_fitted, profit_of(Basis(fit), count, for_errors=True), cost[at], current, upper)
        result = replace(
            result, prices=result.prices.with_columns(as_fitted=as_fitted.prices), gain_as_fitted=other.gain
        )
    notes = (
        binding_notes(names, result.prices["binds"].to_list())
        + _beyond_notes(names, best.prices, current, highest, lowest)
        + basis.notes
    )
    covered = f"each household's next {horizon.periods} purchases"
    return replace(result, by_maximum=under_each_maximum(fit, summary), notes=notes, horizon=covered)


def _check_response(drawn: ProfitFunction) -> None:
    """Buyers must have somewhere to go, and each brand must be known to lose some when its price rises."""
    market = drawn.market
    base = outcomes(market, ())[0]
    before, (purchases, revenue) = base[0, 0], base.sum(axis=(1, 3))
    if all_but_a_sliver(np.isin(market.fit.alternatives, drawn.brands), purchases) and not has_outside_option(
        purchases, revenue
    ):
        raise BrandChoiceError(
            f"These brands have over {1 - SLIVER:.0%} of the purchases, and in a fit of choices alone "
            f"nobody can walk away, so raising every price would seem to lose no sales. {USE_DEMAND}"
        )
    for brand in drawn.brands:
        j = market.fit.alternatives.index(brand)
        after = outcomes(market, [Change(drawn.column, brand, scale=1.05, periods=(1, 1))])[0, 0, 0]
        change = np.log(np.maximum(after[j], 1e-300) / np.maximum(before[j], 1e-300)) / np.log(1.05)
        if before[j].all():
            refuse_unknown_response(drawn.column, brand, change)


@dataclass(frozen=True)
class _Solution:
    function: ProfitFunction
    prices: Floats
    here: Evaluation
    curves: Curves
    current_profit: float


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
    now = best.current_profit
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
    return Pricing(
        table.fill_nan(None),
        now + gain,
        now,
        (gain - doubt, gain + doubt),
        verdict,
        curves,
        None,
        (),
        optimism,
    )


def _flattery(best: _Solution, gradients: Floats) -> Floats:
    """(R) if a draw of the parameters were the estimate, how much more it would claim for moving to its own
    best prices than the move is worth. Profit is taken as quadratic in the prices."""
    here, limits = best.here, (best.function.lower, best.function.upper)
    errors = (gradients - gradients.mean(axis=1, keepdims=True)).T
    points = (newton_point(best.prices, replace(here, gradient=here.gradient + e), *limits) for e in errors)
    return np.array([error @ point.step for error, point in zip(errors, points, strict=True)])


def binding_notes(names: list[str], binds: list[str | None]) -> tuple[str, ...]:
    notes = [
        f"The {side} bound binds for {', '.join(held)}: profit would rise further beyond it."
        for side in ("lower", "upper")
        if (held := [name for name, bound in zip(names, binds, strict=True) if bound == side])
    ]
    return tuple(notes)


def _beyond_notes(
    names: list[str], prices: Floats, current: Floats, highest: Floats, lowest: Floats
) -> tuple[str, ...]:
    """Prices move in proportion, so any move takes a brand's dearest or cheapest shelves past those seen."""
    far = np.abs(prices / current - 1) > NEAR_SEEN
    ends = np.where(prices > current, highest, lowest)
    return outside_notes(compress(zip(names, ends * prices / current, ends, strict=True), far))


def outside_notes(prices: Iterable[tuple[str, float, float]]) -> tuple[str, ...]:
    """From brands, each with a price and the nearest that was seen."""
    listed = [
        f"{name} to {number(price, 3)} (its {'highest' if price > seen else 'lowest'} was {number(seen, 3)})"
        for name, price, seen in prices
    ]
    return (f"This takes {', '.join(listed)}. Outside the prices seen, the model is only guessing.",) * bool(
        listed
    )
