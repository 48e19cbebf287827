"""How sales respond to regular prices: a quick formula that matches the simulator near one point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.decisions.changes import Change
from brandchoice.decisions.price_limits import check_count, refuse_unknown_response
from brandchoice.demand.estimate import demand_column
from brandchoice.demand.prospect import Prospect
from brandchoice.planning.moves import TAKINGS, UNITS, Move, Sales, margins
from brandchoice.planning.search import ratios_to
from brandchoice.terms.history.trips import Stock, Supply

ROUGH_STEP, SMOOTH_STEP = 0.04, 1e-5  # in log price
WIDER_FOR_DRAWS = 3  # each has few paths, whose luck would otherwise pass for doubt
MOST_PRICES = 100


@dataclass(frozen=True)
class Response:
    """A logit's form, in the logs u (K) of some prices over today's. It is exact for a logit.

    A price has a pull a = slope (e^d - 1), where d is its move from `centre`. An alternative's sales are
    `base` times its own e^a, over 1 + Σ share (e^a - 1).
    """

    at: Sequence[int]  # the K alternatives
    centre: Floats
    base: Floats  # (2, J) units and takings
    slope: Floats  # (K, 2)
    share: Floats  # (K, 2, J)

    @classmethod
    def of(cls, at: Sequence[int], centre: Floats, step: float, runs: Floats) -> Response:
        """From the sales (1 + K, 2, J) at the centre, and a `step` from it in each price."""
        base, own = runs[0], np.eye(runs.shape[2], dtype=np.bool_)[list(at), None]
        ratios = np.maximum(ratios_to(base, runs[1:]), 1e-9)
        ratios[np.arange(len(at)), TAKINGS, at] /= np.exp(step)
        weight = base * ~own
        others = ratios_to(weight.sum(axis=2), (ratios * weight).sum(axis=2))
        pull = np.log((ratios * own).sum(axis=2) / others)
        pull = np.where(pull == 0, -1e-300, pull)
        share = (1 / np.where(own, others[..., None], ratios) - 1) / np.expm1(pull)[..., None]
        return cls(at, centre, base, pull / np.expm1(step), np.clip(share, -1.0, 1.0))

    def sales(self, u: Floats) -> Floats:
        """(2, J)."""
        moved = u - self.centre
        pull = np.clip(self.slope * np.expm1(moved)[:, None], -30, 30)
        sales = self.base / np.maximum(1 + np.einsum("km,kmj->mj", np.expm1(pull), self.share), 0.02)
        sales[:, self.at] *= np.exp(pull.T + np.array([0 * moved, moved]))
        return sales

    def profit(self, u: Floats, cost: Floats) -> float:
        return float((self.sales(u) * margins(cost)).sum())

    def slopes(self, u: Floats) -> Floats:
        """(K, 2, J) of the sales."""
        return (
            np.array([self.sales(u + each) - self.sales(u - each) for each in 1e-5 * np.eye(len(u))]) / 2e-5
        )


@dataclass(frozen=True)
class Prices:
    """Some alternatives' prices as they move, in the weeks that `during` marks and after any `changes`."""

    at: Sequence[int]
    count: int  # of all alternatives
    during: Bools  # (periods)
    worth: Floats  # (periods) what 1 in each is worth today
    step: float
    changes: Sequence[Change] = ()

    @classmethod
    def of(cls, prospect: Prospect, at: Sequence[int], discount: float = 0.0) -> Prices:
        """Simulated purchases jump as prices move, so where they feed back, differences need a wide step."""
        demand, periods = prospect.demand, prospect.outlook.periods
        demand_column(demand, str(prospect.outlook.price))
        check_count(len(at), MOST_PRICES)
        stocks = any(
            isinstance(term, Stock | Supply)
            for each in demand.stages.later
            for term in each.likelihood.design.formula.history
        )
        step = ROUGH_STEP if stocks or demand.choice.specification.has_history else SMOOTH_STEP
        worth = (1 + discount) ** -np.arange(periods, dtype=float)
        return cls(at, len(demand.alternatives), np.ones(periods, np.bool_), worth, step)

    @property
    def precision(self) -> float:
        """A move in log price that is too small to tell from the simulation's noise."""
        return self.step / 8

    def move(self, u: Floats) -> Move:
        scale = np.ones((len(self.during), self.count))
        scale[np.flatnonzero(self.during)[:, None], self.at] = np.exp(u)
        return Move(scale, changes=self.changes)

    def _totals(self, sales: Sales, points: Floats) -> Floats:
        """(points, 2, J, R) over the horizon."""
        return np.array(
            [np.einsum("mtjr,t->mjr", sales([self.move(each)])[0], self.worth) for each in points]
        )

    def response(self, sales: Sales, u: Floats) -> Response:
        points = np.vstack([u, u + self.step * np.eye(len(u))])
        return Response.of(self.at, u, self.step, self._totals(sales, points)[..., 0])

    def settle(
        self, sales: Sales, first: Response, solve: Callable[[Response], Floats], rounds: int = 3
    ) -> tuple[Floats, Response, bool]:
        """Solves on a response, and measures the response again there, until the prices stop moving."""
        response, u = first, solve(first)
        for _ in range(rounds if self.step == ROUGH_STEP else 10 * rounds):
            if np.abs(u - response.centre).max() < self.precision:
                return u, response, True
            response = self.response(sales, u)
            u = solve(response)
        return u, response, bool(np.abs(u - response.centre).max() < 4 * self.precision)

    def doubts(self, prospect: Prospect, draws: Sales, u: Floats) -> Floats:
        """(K, 2, J, R) how the slopes of the sales differ under each draw of the parameters. It refuses a
        price that isn't known to cost its brand sales."""
        reach = WIDER_FOR_DRAWS * self.step
        below, above = (self._totals(draws, u + side * reach * np.eye(len(u))) for side in (-1, 1))
        for k, j in enumerate(self.at):
            before, after = np.maximum([below[k, UNITS, j], above[k, UNITS, j]], 1e-300)
            name, elasticity = prospect.demand.alternatives[j], np.log(after / before) / (2 * reach)
            refuse_unknown_response(str(prospect.outlook.price), name, elasticity)
        slopes = (above - below) / (2 * reach)
        return slopes - slopes.mean(axis=-1, keepdims=True)
