"""Makers who each set their own prices, in reply to the others'."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from brandchoice.applying.lookup import levels_of
from brandchoice.arrays import Bools, Floats
from brandchoice.demand.prospect import Prospect
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.options import names_of
from brandchoice.planning.moves import TAKINGS, UNITS, Sales, margins
from brandchoice.planning.response import Prices, Response

MOST_TURNS = 60

Makers = str | Mapping[str, str | Sequence[str]] | None


def makers_of(prospect: Prospect, makers: Makers) -> list[str]:
    """(J) each alternative's. One that isn't listed is its own."""
    names, design = list(prospect.demand.alternatives), prospect.demand.choice.likelihood.design
    if isinstance(makers, str):
        return [maker or name for maker, name in zip(levels_of(prospect.trips, makers), names, strict=True)]
    if not isinstance(makers, Mapping | None):
        raise BrandChoiceError(
            '`makers` must be an attribute, or map makers to their brands, such as {"acme": ["ash", '
            '"birch"]}.'
        )
    owned = [
        (design.find_alternative(brand), str(maker))
        for maker, own in (makers or {}).items()
        for brand in names_of("makers", own)
    ]
    if shared := [names[j] for j, times in Counter(j for j, _ in owned).items() if times > 1]:
        raise BrandChoiceError(f"{listing(shared)} has more than one maker. Give each brand one.")
    return [dict(owned).get(j, name) for j, name in enumerate(names)]


@dataclass(frozen=True)
class Game:
    at: Sequence[int]  # the K alternatives whose prices move
    maker: Sequence[str]  # (J)
    cost: Floats  # (J)
    largest_change: float

    @cached_property
    def same(self) -> Bools:
        """(K, J) whether each price's maker has each alternative."""
        return np.array(self.maker)[self.at, None] == np.array(self.maker)

    @property
    def limits(self) -> Floats:
        return np.log([max(1 - self.largest_change, 0.05), 1 + self.largest_change])

    def own_slopes(self, slopes: Floats) -> Floats:
        """(K, ...) of each maker's profit by its own prices, from those of sales (K, 2, J, ...)."""
        return np.einsum("kmj...,mj,kj->k...", slopes, margins(self.cost), self.same)

    def with_implied_costs(self, today: Response) -> Game:
        """Where a cost isn't given, it is the one at which today's price is its maker's best."""
        unknown = np.isnan(self.cost[self.at])
        cost, columns = self.cost.copy(), np.array(self.at)[unknown]
        cost[columns], slopes = 0.0, today.slopes(today.centre)
        by_cost = (slopes[:, UNITS] * self.same)[np.ix_(unknown, columns)]
        if unknown.any():
            cost[columns] = np.linalg.lstsq(by_cost, replace(self, cost=cost).own_slopes(slopes)[unknown])[0]
        return replace(self, cost=cost)

    def _reply(self, response: Response, u: Floats, k: int) -> Floats:
        own, cost = self.same[k, self.at], np.where(self.same[k], self.cost, np.nan)
        size, u = max(response.base[TAKINGS] @ self.same[k], 1e-300), u.copy()

        def loss(prices: Floats) -> float:
            u[own] = prices
            return -response.profit(u, cost) / size

        options = {"ftol": 1e-15, "gtol": 1e-9}
        u[own] = minimize(
            loss, u[own], method="L-BFGS-B", jac="3-point", bounds=[self.limits] * own.sum(), options=options
        ).x
        return u

    def replies(self, response: Response) -> tuple[Floats, bool]:
        """The logs of the prices once makers have taken turns to reply, and whether those settled."""
        u, turns = response.centre, {self.maker[j]: k for k, j in enumerate(self.at)}.values()
        for _ in range(MOST_TURNS):
            before = u
            for k in turns:
                u = self._reply(response, u, k)
            if np.abs(u - before).max() < 1e-6:
                return u, True
        return u, False

    def played(self, moving: Prices, sales: Sales, first: Response) -> tuple[Floats, Response, bool]:
        u, response, settled = moving.settle(sales, first, lambda each: self.replies(each)[0], rounds=5)
        return u, response, settled and self.replies(response)[1]

    def errors(self, response: Response, u: Floats, doubts: Floats) -> Floats:
        """(K, R) in the logs of the prices, from those (K, 2, J, R) in the slopes of sales."""
        free, errors = ~self.held(u), np.zeros((len(u), doubts.shape[-1]))
        steps = 1e-3 * np.eye(len(u))
        jacobian = (
            np.array([self.own_slopes(response.slopes(u + e) - response.slopes(u - e)) for e in steps]).T
            / 2e-3
        )
        errors[free] = -np.linalg.pinv(jacobian[np.ix_(free, free)]) @ self.own_slopes(doubts)[free]
        return errors

    def held(self, u: Floats) -> Bools:
        return np.isclose(u[:, None], self.limits, rtol=0, atol=1e-6).max(axis=1)
