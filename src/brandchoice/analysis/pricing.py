"""The prices that maximise discounted profit, as loyalty feeds back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from brandchoice.analysis.fitted import data_of, model_column, unit_costs
from brandchoice.analysis.market import Change, Market, Shelves, caveats, usual_paths
from brandchoice.analysis.scenarios import MOST_MAXIMA, maximum_keys
from brandchoice.arrays import Floats
from brandchoice.data.names import fold
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.optimality import Verdict, central_differences, classify
from brandchoice.estimation.optimiser import newton_point
from brandchoice.estimation.result import Z_95, Fit
from brandchoice.models.likelihood import Evaluation
from brandchoice.options import finite_number, names_of, whole_number
from brandchoice.terms.grid import Sample
from brandchoice.terms.survey import attribute_levels

Limits = tuple[float | None, float | None]
MOST_BRANDS = 30
CURVE_POINTS = 9
SEARCH_HOUSEHOLDS = 1_000
FAR = 10.0  # times the highest price seen, which stands in for no upper bound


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


@dataclass(frozen=True)
class _Problem:
    market: Market
    column: str
    brands: list[str]
    cost: Floats  # (J), NaN for a brand whose profit doesn't count
    discount: float
    lower: Floats
    upper: Floats

    def profits(self, prices: Floats | None) -> Floats:
        """(R) at these prices, or at those on the shelves."""
        listed = () if prices is None else zip(self.brands, prices.tolist(), strict=True)
        units, revenue = self.market.run(
            [Change(self.column, brand, to=price) for brand, price in listed], self.column
        )
        margins = np.nansum(revenue - self.cost[:, None] * units, axis=1)
        return (1 + self.discount) ** -np.arange(len(margins), dtype=float) @ margins

    def profit(self, prices: Floats) -> float:
        return float(self.profits(prices)[0])

    def steps(self, prices: Floats) -> Floats:
        """Simulated choices jump as prices move, so their differences need a wide step."""
        return (0.03 if self.market.fit.feeds_back else 1e-4) * np.maximum(
            prices, 0.05 * self.upper.max() / FAR
        )

    def gradients(self, prices: Floats) -> Floats:
        """(brands, R)."""
        moves = np.diag(self.steps(prices))
        return np.array(
            [(self.profits(prices + move) - self.profits(prices - move)) / (2 * move.sum()) for move in moves]
        )

    def derivatives(self, prices: Floats) -> Evaluation:
        value, gradient, hessian = central_differences(self.profit, prices, self.steps(prices))
        return Evaluation(value, gradient, hessian, 1 / self.steps(prices))

    def slopes(self, prices: Floats, hessian: Floats) -> Evaluation:
        return Evaluation(self.profit(prices), self.gradients(prices)[:, 0], hessian, 1 / self.steps(prices))

    def settle(self, prices: Floats, here: Evaluation) -> tuple[Floats, Evaluation]:
        """Newton steps on one Hessian, which is dear."""
        for _ in range(4):
            low, high = np.maximum(self.lower, prices / 2), np.minimum(self.upper, 2 * prices)
            trial = newton_point(prices, here, low, high).theta
            while here.effects(trial - prices).max() > 0.5 and self.profit(trial) < here.value:
                trial = (trial + prices) / 2
            if here.effects(trial - prices).max() < 0.1:  # too near for the gradient to be worth redoing
                moved = here.gradient + here.hessian @ (trial - prices)
                return trial, Evaluation(self.profit(trial), moved, here.hessian, here.spread)
            prices, here = trial, self.slopes(trial, here.hessian)
        return prices, here

    def climb(self, prices: Floats) -> tuple[Floats, Evaluation]:
        for _ in range(12):
            start = prices
            prices, here = self.settle(start, self.derivatives(start))
            if here.effects(prices - start).max() < 1:
                break
        return prices, here

    def curves(self, prices: Floats, tops: Floats) -> list[tuple[int, Floats, float]]:
        trials = [
            (k, np.where(np.arange(len(prices)) == k, price, prices))
            for k in range(len(prices))
            for price in np.linspace(
                self.lower[k], tops[k], CURVE_POINTS if len(prices) > 1 else 3 * CURVE_POINTS
            )
        ]
        return [(k, trial, self.profit(trial)) for k, trial in trials]

    def solve(
        self, start: Floats, seen: Floats
    ) -> tuple[Floats, Evaluation, list[tuple[int, Floats, float]]]:
        """Climbs, then looks along each price's whole range for a higher hill."""
        for _ in range(4):
            prices, here = self.climb(start)
            curves = self.curves(prices, np.minimum(self.upper, 1.5 * np.maximum(seen, prices)))
            _, start, highest = max(curves, key=lambda entry: entry[2])
            if highest <= here.value + 1e-4 * abs(here.value):
                break
        return prices, here, curves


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
    panel, column, design = data_of(fit, panel), model_column(fit, price), fit.likelihood.design
    cost, count = (
        unit_costs(fit, costs),
        usual_paths(panel) if paths is None else whole_number("paths", paths, 1),
    )
    at = _chosen_brands(fit, panel, brands, cost)
    names = [design.alternatives[j] for j in at]
    cost = cost if isinstance(costs, Mapping) else np.where(np.isin(np.arange(len(cost)), at), cost, np.nan)
    lowest, current, highest = _prices_seen(panel, column, at).T
    lower, upper, stated = _bounds(fit, names, bounds, lowest, highest)
    whole_category = len(at) == len(design.alternatives)
    if whole_category and not (stated & np.isfinite(upper)).any():
        raise BrandChoiceError(
            "These are all the alternatives, and the model has no outside option, so category demand is fixed: "
            "raising every price together would raise profit without end. Add a no-purchase alternative, "
            "leave a brand out, or state upper `bounds`."
        )
    ceiling, rate = (
        np.where(np.isfinite(upper), upper, FAR * np.maximum(highest, lower)),
        finite_number("discount", discount, 0),
    )

    def problem(at_maximum: Fit, paths: int, for_errors: bool = False, most: int = 10**9) -> _Problem:
        market = Market(at_maximum, panel, periods, shelves, paths, seed, for_errors, most)
        return _Problem(market, column, names, cost, rate, lower, ceiling)

    def solve(
        at_maximum: Fit, start: Floats
    ) -> tuple[_Problem, Floats, Evaluation, list[tuple[int, Floats, float]]]:
        """Searches on a sample of households, and finishes on all of them."""
        full = problem(at_maximum, count)
        rough = problem(at_maximum, -(-count // 3), most=SEARCH_HOUSEHOLDS)
        prices, near, curves = rough.solve(start, highest)
        first = full.slopes(prices, near.hessian)
        shifted = [(k, trial, value + first.value - near.value) for k, trial, value in curves]
        return full, *full.settle(prices, first), shifted

    main, prices, here, curves = solve(fit, np.clip(current, lower, ceiling))
    drawn = problem(fit, count, for_errors=True)
    if (endless := (prices >= ceiling) & ~np.isfinite(upper)).any():
        raise BrandChoiceError(
            f"Profit rises without end in the price of {listing(np.array(names)[endless])}: in this model some "
            "households aren't put off by any price. State an upper bound."
        )
    at_lower, at_upper = prices <= lower, prices >= ceiling
    error, inside = np.full(len(at), np.nan), ~(at_lower | at_upper)
    # How the first-order conditions move with the parameters.
    error[inside] = (
        np.linalg.pinv(here.hessian[np.ix_(inside, inside)]) @ drawn.gradients(prices)[inside]
    ).std(axis=1)
    binds = [
        ("upper" if high else "lower" if low else None) for low, high in zip(at_lower, at_upper, strict=True)
    ]
    table = {"alternative": names, "cost": cost[at], "current": current, "price": prices}
    table |= {
        "low": np.maximum(prices - Z_95 * error, lower),
        "high": np.minimum(prices + Z_95 * error, upper),
    }
    table |= {"lower": lower, "upper": upper, "binds": pl.Series(binds, dtype=pl.String)}
    now, margin = (
        float(main.profits(None)[0]),
        Z_95 * float((drawn.profits(prices) - drawn.profits(None)).std()),
    )
    others = []
    for rank in range(min(len(fit.maxima), MOST_MAXIMA) if len(fit.maxima) > 1 else 0):
        found, there = (prices, here) if rank == fit.rank else solve(fit.at(rank), prices)[1:3]
        part = pl.DataFrame({"alternative": names, "price": found, "profit": there.value})
        others.append(part.select(*maximum_keys(fit, rank), pl.all()))
    points = [(names[k], trial[k], value) for k, trial, value in curves] + [
        (n, p, here.value) for n, p in zip(names, prices, strict=True)
    ]
    return Pricing(
        pl.DataFrame(table).fill_nan(None),
        here.value,
        now,
        (here.value - now - margin, here.value - now + margin),
        classify(
            here.gradient, here.hessian, at_lower, at_upper, 0.01 * max(abs(here.value), abs(now)) ** 0.5
        ),
        pl.DataFrame(points, ["alternative", "price", "profit"], orient="row").sort("alternative", "price"),
        pl.concat(others) if others else None,
        _notes(names, binds, whole_category) + caveats(fit),
    )


def _chosen_brands(fit: Fit, panel: Panel, brands: object, cost: Floats) -> list[int]:
    design = fit.likelihood.design
    if isinstance(brands, Mapping):
        matches = np.ones(len(cost), np.bool_)
        for attribute, level in brands.items():
            matches &= [
                each is not None and fold(each) == fold(level)
                for each in attribute_levels(Sample.of(panel), attribute)
            ]
        at = np.flatnonzero(matches).tolist()
    elif brands is None:
        at = np.flatnonzero(~np.isnan(cost)).tolist()
    else:
        at = sorted({design.find_alternative(name) for name in names_of("brands", brands)})
    if not 0 < len(at) <= MOST_BRANDS:
        raise BrandChoiceError(f"Price from 1 to {MOST_BRANDS} brands at once; this selects {len(at)}.")
    if missing := [design.alternatives[j] for j in at if np.isnan(cost[j])]:
        raise BrandChoiceError(f"`costs` lacks {listing(missing)}.")
    return at


def _prices_seen(panel: Panel, column: str, at: list[int]) -> Floats:
    """(brands, 3) the lowest, mean and highest. A price of 0 is a giveaway or a gap, so it doesn't count."""
    variable, rows = panel.variable(column), []
    if variable.grain != "offer":
        raise BrandChoiceError(
            f"`{column}` doesn't vary by brand and occasion, so it can't be set as a price."
        )
    for j in at:
        seen = variable.values[(panel.offer_alternative == j) & (variable.values > 0)]
        if not len(seen):
            raise BrandChoiceError(
                f"`{panel.alternatives[j]}` never has a positive `{column}`, so it can't be priced."
            )
        rows.append((seen.min(), seen.mean(), seen.max()))
    return np.array(rows)


def _bounds(
    fit: Fit, names: list[str], bounds: object, lowest: Floats, highest: Floats
) -> tuple[Floats, Floats, np.ndarray]:
    """Lower and upper bounds, and whose upper one the user stated. None keeps the default."""
    design, limits, stated = (
        fit.likelihood.design,
        np.array([lowest, highest]),
        np.zeros(len(names), np.bool_),
    )
    given = bounds if isinstance(bounds, Mapping) else {} if bounds is None else dict.fromkeys(names, bounds)
    for name, pair in given.items():
        brand = design.alternatives[design.find_alternative(name)]
        if brand not in names or not (isinstance(pair, Sequence) and len(pair) == 2):
            raise BrandChoiceError(
                f"The bounds of `{brand}` must be (lower, upper), for a brand that is being priced."
            )
        for side, value in enumerate(pair):
            if value is not None:
                limits[side, names.index(brand)] = (
                    value if side and value == np.inf else finite_number("bounds", value, 0)
                )
        stated[names.index(brand)] = pair[1] is not None
    if (empty := limits[0] >= limits[1]).any():
        raise BrandChoiceError(
            f"The price of {listing(np.array(names)[empty])} has no room to move. Give wider `bounds`."
        )
    return np.maximum(limits[0], 1e-3 * highest), limits[1], stated


def _notes(names: list[str], binds: list[str | None], whole_category: bool) -> tuple[str, ...]:
    notes = [
        f"The {side} bound binds for {', '.join(held)}: profit would rise further beyond it. Outside the prices "
        "seen, the model is only guessing."
        for side in ("lower", "upper")
        if (held := [name for name, bound in zip(names, binds, strict=True) if bound == side])
    ]
    if whole_category:
        notes.append("Without an outside option category demand is fixed, so the bounds set the price level.")
    return tuple(notes)
