"""The rules that pricing teams use, and the best prices under them."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import minimize

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.decisions.price_limits import stated_bounds
from brandchoice.decisions.price_search import FAR
from brandchoice.decisions.prices import Limits
from brandchoice.demand.prospect import Prospect
from brandchoice.display.tables import number
from brandchoice.errors import BrandChoiceError
from brandchoice.options import finite_number
from brandchoice.planning.response import Response
from brandchoice.planning.rules import Rules
from brandchoice.planning.search import Guess, Search, ratios_to
from brandchoice.planning.seen import range_seen

USUAL_CHANGE = 0.2
LOWEST = 0.05  # of today's price
MOST_ENDED = 120  # prices that are tried for one item

Gaps = Mapping[tuple[str, str], Limits]


@dataclass(frozen=True)
class PriceRules:
    """For K prices."""

    names: list[str]
    current: Floats
    lower: Floats
    upper: Floats
    between: list[tuple[str, Floats, float, float]]  # a rule's name, its weights, and its least and most
    endings: tuple[float, ...] = ()

    @classmethod
    def of(
        cls,
        prospect: Prospect,
        at: list[int],
        bounds: object,
        largest_change: float | None,
        endings: Sequence[float],
        order: Sequence[str] | Sequence[Sequence[str]],
        gaps: Gaps | None,
    ) -> PriceRules:
        names, current = [prospect.demand.alternatives[j] for j in at], prospect.prices[at]
        stated = stated_bounds(prospect.demand.choice.likelihood.design, names, bounds)
        stated[1] = np.minimum(stated[1], FAR * current)
        if largest_change is None:
            near, why = _usual_limits(prospect, at, stated), "the default limits"
        else:
            change = finite_number("largest_change", largest_change, 0)
            near = current * np.array([[max(1 - change, LOWEST)], [1 + change]])
            why = f"a `largest_change` of {change:g}"
        between, rules = list(_between(prospect, at, order, gaps)), Rules(len(at), whole=False)
        for name, own, ends, limits in zip(names, np.eye(len(at)), near.T, stated.T, strict=True):
            rules.require(f"the `bounds` of {name}", own, *_open(limits))
            if largest_change is not None or np.isnan(limits).any():
                rules.require(f"{why}, keeping {name} from {ends[0]:.3g} to {ends[1]:.3g}", own, *ends)
        for each in between:
            rules.require(*each)
        rules.check()
        listed = [endings] if isinstance(endings, float | int) else endings
        ends = tuple(finite_number("endings", each, 0) for each in listed)
        return cls(names, current, np.fmax(near[0], stated[0]), np.fmin(near[1], stated[1]), between, ends)

    @cached_property
    def limits(self) -> Floats:
        """(K, 2) of the logs."""
        return np.log(np.array([self.lower, self.upper]) / self.current).T

    def highest(self, profit: Callable[[Floats], float], start: Floats) -> Floats:
        """The logs of the best prices, whatever their endings."""
        start, size = np.clip(start, *self.limits.T), max(abs(profit(start)), 1e-300)
        constraints = []
        if self.between:
            _, weights, least, most = map(np.array, zip(*self.between, strict=True))
            unit = self.current.mean()
            sides = np.vstack([weights, -weights]) * self.current / unit, np.append(least, -most) / unit
            rows, floor = (each[np.isfinite(sides[1])] for each in sides)
            constraints = [
                {"type": "ineq", "fun": lambda u: rows @ np.exp(u) - floor, "jac": lambda u: rows * np.exp(u)}
            ]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Values in x were outside bounds")
            found = minimize(
                lambda u: -profit(u) / size,
                start,
                method="SLSQP",
                bounds=self.limits,
                constraints=constraints,
                tol=1e-11,
            )
        return np.clip(found.x, *self.limits.T)

    @cached_property
    def _ended(self) -> tuple[Ints, Floats, Rules, Bools]:
        """An option for each item and price with an ending, their rules, and a choice that those allow."""
        unit = 10.0 ** np.floor(np.log10(max(self.endings)) + 1) if max(self.endings) else 1.0
        item: list[int] = []
        prices: list[float] = []
        for k, (name, low, high) in enumerate(zip(self.names, self.lower, self.upper, strict=True)):
            wholes = np.unique(np.linspace(low // unit, high // unit, MOST_ENDED).round()) * unit
            own = np.unique((wholes[:, None] + self.endings).round(10))
            if not len(own := own[(own >= low - 1e-9) & (own <= high + 1e-9)]):
                raise BrandChoiceError(
                    f"These rules can't all hold: the `endings`; the limits of {number(low, 3)} to "
                    f"{number(high, 3)} on {name}. Loosen one of them."
                )
            item, prices = item + [k] * len(own), prices + own.tolist()
        rules, owner = Rules(len(item)), np.array(item)
        for k in range(len(self.names)):
            rules.require("", owner == k, 1, 1)
        for name, weights, least, most in self.between:
            rules.require(name, weights[owner] * prices, least, most)
        return (
            owner,
            np.array(prices),
            rules,
            rules.check(["the `endings`, within each price's limits"]) > 0.5,
        )

    def check(self) -> None:
        if self.endings:
            _ = self._ended

    def with_endings(self, response: Response, cost: Floats, u: Floats) -> Floats:
        """The best prices near these logs."""
        if not self.endings:
            return self.current * np.exp(u)
        (item, prices, rules, start), base = self._ended, response.sales(u)
        points = np.where(item[:, None] == np.arange(len(u)), np.log(prices / self.current[item])[:, None], u)
        ratios = ratios_to(base, np.array([response.sales(each) for each in points]))
        guess = Guess.of(base[:, None], ratios, cost)
        first = rules.best(guess.gains(np.zeros(len(item), np.bool_))[0])
        return prices[Search(guess, rules, start).peak(start if first is None else first, kicks=30)]


def _usual_limits(prospect: Prospect, at: list[int], stated: Floats) -> Floats:
    """(2, K) near today's prices, and among those seen: beyond them, a model's gain can be a real loss. A
    stated bound stands in for the usual one, and pushes the other out of its way."""
    current, seen = prospect.prices[at], np.array(range_seen(prospect, str(prospect.outlook.price)))[:, at]
    lower = np.clip(seen[0], current * (1 - USUAL_CHANGE), current)
    upper = np.clip(seen[1], current, current * (1 + USUAL_CHANGE))
    lower = np.where(stated[1] <= lower, stated[1] * (1 - USUAL_CHANGE), lower)
    upper = np.where(stated[0] >= upper, stated[0] * (1 + USUAL_CHANGE), upper)
    return np.where(np.isnan(stated), [lower, upper], np.maximum(stated, LOWEST * current))


def _open(limits: Floats) -> Floats:
    return np.where(np.isnan(limits), [-np.inf, np.inf], limits)


def _between(
    prospect: Prospect, at: list[int], order: Any, gaps: Gaps | None
) -> Iterator[tuple[str, Floats, float, float]]:
    """Each limits one price less another. An item that isn't being priced stays where it is."""
    if isinstance(order, str) or not isinstance(order, Sequence):
        raise BrandChoiceError('`order` must list items from the cheapest up, such as ["cedar", "ash"].')
    chains = order if all(isinstance(each, list | tuple) for each in order) else [order]
    rules: list[tuple[str, str, str, float | None, float | None]]
    rules = [(f"the `order` of {a} and {b}", b, a, 0.0, None) for chain in chains for a, b in pairwise(chain)]
    if not isinstance(gaps, Mapping | None) or not all(
        isinstance(each, list | tuple) and len(each) == 2 for pair in (gaps or {}).items() for each in pair
    ):
        raise BrandChoiceError(
            "`gaps` must map two items to the least and the most by which the first is dearer, such as "
            '{("ash", "cedar"): (0.5, None)}.'
        )
    rules += [(f"the gap between {a} and {b}", a, b, *ends) for (a, b), ends in (gaps or {}).items()]
    for name, dearer, cheaper, least, most in rules:
        weights = np.zeros(len(prospect.prices))
        weights[prospect.on_sale(dearer)] += 1
        weights[prospect.on_sale(cheaper)] -= 1
        held = float(np.delete(weights * np.nan_to_num(prospect.prices), at).sum())
        ends = _open(
            np.array([np.nan if each is None else finite_number("a gap", each) for each in (least, most)])
        )
        yield name, weights[at], ends[0] - held, ends[1] - held
