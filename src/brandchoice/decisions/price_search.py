"""Climbing a simulated profit function."""

from dataclasses import dataclass

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.decisions.changes import Change, outcomes
from brandchoice.estimation.optimality import central_differences
from brandchoice.estimation.optimiser import newton_point
from brandchoice.models.likelihood import Evaluation
from brandchoice.simulation.market import Market

CURVE_POINTS = 9
FAR = 10.0  # times the highest price seen, which stands in for no upper bound

Curves = list[tuple[int, Floats, float]]  # which price moved, all the prices, and the profit


@dataclass(frozen=True)
class ProfitFunction:
    """Discounted profit as a function of some brands' average prices."""

    market: Market
    column: str
    brands: list[str]
    current: Floats  # their average prices on the shelves
    cost: Floats  # (J), NaN for a brand whose profit doesn't count
    discount: float
    lower: Floats
    upper: Floats

    def profits(self, prices: Floats | None) -> Floats:
        """(R) at these prices, or at those on the shelves."""
        listed = () if prices is None else zip(self.brands, (prices / self.current).tolist(), strict=True)
        units, revenue = outcomes(
            self.market, [Change(self.column, brand, scale=scale) for brand, scale in listed]
        )[0]
        margins = np.nansum(revenue - self.cost[:, None] * units, axis=1)
        return (1 + self.discount) ** -np.arange(len(margins), dtype=float) @ margins

    def profit(self, prices: Floats) -> float:
        return float(self.profits(prices)[0])

    def steps(self, prices: Floats) -> Floats:
        """Simulated choices jump as prices move, so their differences need a wide step."""
        size = 0.03 if self.market.fit.feeds_back and self.market.carries_over else 1e-4
        return np.minimum(size * np.maximum(prices, 0.05 * self.upper.max() / FAR), prices / 3)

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
            low = np.maximum(self.lower, prices / 2)
            high = np.minimum(self.upper, 2 * prices)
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

    def curves(self, prices: Floats, tops: Floats) -> Curves:
        trials = [
            (k, np.where(np.arange(len(prices)) == k, price, prices))
            for k in range(len(prices))
            for price in np.linspace(
                self.lower[k], tops[k], CURVE_POINTS if len(prices) > 1 else 3 * CURVE_POINTS
            )
        ]
        return [(k, trial, self.profit(trial)) for k, trial in trials]

    def solve(self, start: Floats, seen: Floats) -> tuple[Floats, Evaluation, Curves]:
        """Climbs, then looks along each price's whole range for a higher hill."""
        for _ in range(4):
            prices, here = self.climb(start)
            curves = self.curves(prices, np.minimum(self.upper, 1.5 * np.maximum(seen, prices)))
            _, start, highest = max(curves, key=lambda entry: entry[2])
            if highest <= here.value + 1e-4 * abs(here.value):
                break
        return prices, here, curves
