"""What a plan does to the shelves, and what that earns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import polars as pl

from brandchoice.applying.lookup import unit_costs
from brandchoice.arrays import Bools, Floats
from brandchoice.decisions.changes import Change, changed
from brandchoice.decisions.price_limits import chosen_brands
from brandchoice.demand.market import REVENUE, UNITS_SOLD, WeeklyMarket
from brandchoice.demand.prospect import MOST_WEEKS, TRIP_PATHS, Prospect
from brandchoice.demand.scenarios import money_measures, weekly_tables
from brandchoice.estimation.uncertainty import interval
from brandchoice.execution.progress import Progress
from brandchoice.options import whole_number
from brandchoice.simulation.shelves import Shelves

UNITS, TAKINGS = range(2)  # the second axis of sales
SEARCH_WORK = 1_000_000  # paths times weeks times alternatives, in each run of a search
FEWEST_PATHS = 2_000

Brands = str | Sequence[str] | Mapping[str, object] | None  # by name, by an attribute, or all with a cost


@dataclass(frozen=True)
class Move:
    """Its tables are (periods, J). They apply after any `changes`."""

    scale: Floats | None = None  # of the price
    flags: Mapping[str, Bools] = field(default_factory=dict)  # turned on
    funding: Floats | None = None  # more takings from each unit
    listed: Bools | None = None  # (J)
    changes: Sequence[Change] = ()

    def __call__(self, shelves: Shelves) -> Shelves:
        shelves = changed(self.changes, shelves)
        grid, period = shelves.grid, shelves.offers.period
        edits = {name: np.where(on.T[:, period], 1.0, grid.current(name)) for name, on in self.flags.items()}
        if self.scale is not None and (self.scale != 1).any():
            edits[str(shelves.price)] = grid.current(str(shelves.price)) * self.scale.T[:, period]
        offered = None if self.listed is None else shelves.offered & self.listed[:, None]
        if edits or offered is not None:
            shelves = shelves.edited(edits, offered)
        if self.funding is None or not self.funding.any():
            return shelves
        takings = shelves.offers.price + self.funding.T[:, period]
        return replace(shelves, offers=shelves.offers._replace(price=np.ascontiguousarray(takings)))


# From some moves to (moves, units or takings, periods, J, R). Searches ask for nothing else of a model.
Sales = Callable[[Sequence[Move]], Floats]


def sales_in(market: WeeklyMarket, for_errors: bool = False, rough: bool = False) -> Sales:
    return lambda moves: market.run(*moves, for_errors=for_errors, rough=rough)[:, [UNITS_SOLD, REVENUE]]


def market_to_search(prospect: Prospect, runs: int, usual_runs: int = 100) -> WeeklyMarket:
    """With rough paths that are few enough for about so many `runs`. More `paths` give more in proportion."""
    each = prospect.outlook.periods * len(prospect.demand.alternatives) * max(runs / usual_runs, 0.25)
    paths = int(SEARCH_WORK / each * max(1.0, prospect.paths / TRIP_PATHS))
    return WeeklyMarket(prospect, max(paths, FEWEST_PATHS))


def margins(cost: Floats) -> Floats:
    """(2, J) what each unit and each 1 of takings adds to profit. Only brands with a cost count."""
    return np.array([-np.nan_to_num(cost), 1.0 * ~np.isnan(cost)])


def profit_of(sales: Floats, cost: Floats) -> Floats:
    """(..., R) from (..., 2, periods, J, R)."""
    return np.einsum("...mtjr,mj->...r", sales, margins(cost))


def weeks_counted(periods: int, after: int) -> int:
    periods = whole_number("periods", periods, 1, MOST_WEEKS)
    return periods + whole_number("after", after, 0, MOST_WEEKS - periods)


def attribute_of(*selections: object) -> list[str]:
    """The columns that these choices of brands read."""
    return [str(name) for each in selections if isinstance(each, Mapping) for name in each]


def counted(prospect: Prospect, costs: float | Mapping[str, float], owner: object) -> Floats:
    """(J) the unit costs, with NaN for a brand whose profit doesn't count."""
    choice = prospect.demand.choice
    cost = unit_costs(choice, costs)
    own = chosen_brands(choice.likelihood.design, prospect.trips, owner, cost, "owner")
    return np.where(np.isin(np.arange(len(cost)), own), cost, np.nan)


@dataclass(frozen=True)
class Score:
    """A move beside no move, on all the paths."""

    value: Floats  # (without or with, 2, periods, J, 1)
    draws: Floats  # the same under R draws of the parameters
    cost: Floats

    @classmethod
    def of(cls, market: WeeklyMarket, move: Move, cost: Floats) -> Score:
        value, draws = (sales_in(market, each)([Move(), move]) for each in (False, True))
        return cls(value, draws, cost)

    def outcome(self, charge: float = 0.0) -> tuple[float, float, tuple[float, float]]:
        """The profit less a `charge`, the profit without the move, and the interval of the gain."""
        (old, new), draws = profit_of(self.value, self.cost)[:, 0].tolist(), profit_of(self.draws, self.cost)
        low, high = interval(new - charge - old, (draws[1] - draws[0]).std())
        return new - charge, old, (float(low), float(high))

    def tables(self, prospect: Prospect) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """As in a scenario."""
        value, draws = (money_measures(each, True, self.cost) for each in (self.value, self.draws))
        return weekly_tables(
            prospect.weeks, pl.DataFrame({"alternative": prospect.demand.alternatives}), value, draws
        )


def counting(sales: Sales, progress: Progress, stage: str, expected: int) -> Sales:
    """The same sales, one move at a time, with their progress shown."""
    done = count(1)

    def shown(moves: Sequence[Move]) -> Floats:
        found = []
        for move in moves:
            found.append(sales([move]))
            progress.show(stage, min(next(done) / expected, 1.0))
        return np.concatenate(found)

    return shown
