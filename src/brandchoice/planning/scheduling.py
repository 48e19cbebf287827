"""The search for a promotion calendar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress, product

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.planning.deals import Deal, Entries, move_of
from brandchoice.planning.moves import Move, Sales, profit_of
from brandchoice.planning.rules import Rules
from brandchoice.planning.search import Guess, Likeness, Search, profit_moved, ratios_to

MOST_OPTIONS = 3_000
RUNS = 70  # beside those of each deal alone


@dataclass(frozen=True)
class Schedule:
    """What may go in a calendar, and the rules for it."""

    alternatives: Sequence[str]
    deals: Sequence[Deal]
    periods: int
    after: int
    budget: float | None = None
    per_week: int | None = None
    gap: int = 0
    fixed: Entries = ()
    barred: Mapping[str, Sequence[int]] = field(default_factory=dict)  # by brand

    def __post_init__(self) -> None:
        if not 0 < len(self.options) <= MOST_OPTIONS:
            raise BrandChoiceError(
                f"The deals times the weeks must be from 1 to {MOST_OPTIONS:,}, and these are "
                f"{len(self.options):,}."
            )

    @cached_property
    def options(self) -> Entries:
        return list(dict.fromkeys([*product(range(1, self.periods + 1), self.deals), *self.fixed]))

    @cached_property
    def rules(self) -> Rules:
        rules = Rules(len(self.options))
        week, brand, cost = (
            np.array(each) for each in zip(*((t, d.brand, d.cost) for t, d in self.options), strict=True)
        )
        for name, first in product(dict.fromkeys(brand.tolist()), range(1, self.periods + 1)):
            rules.require("", (brand == name) & (week == first), most=1)
            if self.gap and first <= max(self.periods - self.gap, 1):
                window = (brand == name) & (week >= first) & (week <= first + self.gap)
                rules.require(f"a `gap` of {self.gap}", window, most=1)
        if self.budget is not None:
            rules.require(f"a `budget` of {self.budget:g}", cost, most=self.budget)
        for period in range(1, self.periods + 1) if self.per_week is not None else ():
            rules.require(f"at most {self.per_week} `per_week`", week == period, most=self.per_week or 0)
        for period, deal in self.fixed:
            chosen = np.array([each == (period, deal) for each in self.options])
            rules.require(f"the `fixed` deal in period {period} ({deal})", chosen, least=1)
        for period in sorted({period for periods in self.barred.values() for period in periods}):
            names = [name for name, periods in self.barred.items() if period in periods]
            rules.require(f"period {period} being `barred`", np.isin(brand, names) & (week == period), most=0)
        return rules

    def move(self, entries: Entries) -> Move:
        return move_of(entries, self.alternatives, self.periods + self.after)

    @cached_property
    def tried_alone(self) -> dict[Deal, list[int]]:
        """The periods in which each deal is simulated alone. Stock and loyalty drift, so one won't do."""
        ends = sorted({1, (self.periods + 1) // 2 if len(self.deals) <= 6 else 1, self.periods})
        return {deal: [t for t, own in self.fixed if own == deal] for _, deal in self.fixed} | dict.fromkeys(
            self.deals, ends
        )

    @property
    def runs(self) -> int:
        return RUNS + sum(map(len, self.tried_alone.values()))

    def gains(self, sales: Sales, cost: Floats, sets: Sequence[Bools]) -> Floats:
        calendars = [list(compress(self.options, x)) for x in sets]
        base, *profits = profit_of(sales([Move(), *map(self.move, calendars)]), cost)[:, 0]
        return np.array(profits) - base - [sum(deal.cost for _, deal in each) for each in calendars]

    def best(self, sales: Sales, cost: Floats, finer: Sales | None = None) -> Entries:
        start, base = self.rules.check() > 0.5, sales([Move()])[0, ..., 0]
        effects = {
            deal: ratios_to(base, sales([self.move([(t, deal)]) for t in periods])[..., 0])
            for deal, periods in self.tried_alone.items()
        }
        ratios = np.array([_moved_to(t, self.tried_alone[deal], effects[deal]) for t, deal in self.options])
        guess = Guess.of(base, ratios, cost, np.array([deal.cost for _, deal in self.options]))
        kinds = {deal: k for k, deal in enumerate(effects)}
        described = np.array([(kinds[d], self.alternatives.index(d.brand), t - 1) for t, d in self.options])
        likeness = Likeness(
            described[:, 0], described[:, 1], described[:, 2], profit_moved(base, ratios, cost)
        )
        search, finish = (
            Search(guess, self.rules, start, likeness),
            finer and partial(self.gains, finer, cost),
        )
        chosen = search.best(partial(self.gains, sales, cost), RUNS, finish)
        return list(compress(self.options, chosen))


def _moved_to(period: int, tried: list[int], effects: Floats) -> Floats:
    """(2, weeks, J) a deal's effect in this period, from those (tried, 2, weeks, J) in the nearest ones."""
    order, weeks = np.argsort(tried), effects.shape[2]
    since, total, mass = np.arange(weeks - period + 1), np.zeros(effects.shape[1:]), np.zeros((weeks, 1))
    for first, effect, own in zip(np.array(tried)[order], effects[order], np.eye(len(tried)), strict=True):
        seen, weight = since[since <= weeks - first], np.interp(period, sorted(tried), own) + 1e-9
        total[:, period - 1 + seen] += weight * (effect[:, first - 1 + seen] - 1)
        mass[period - 1 + seen] += weight
    return 1 + total / np.maximum(mass, 1e-300)
