"""Rivals' replies to a move, and the equilibrium of makers' regular prices."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np
import polars as pl

from brandchoice.applying.lookup import unit_costs
from brandchoice.arrays import Bools, Floats
from brandchoice.data.names import fold, match
from brandchoice.decisions.changes import AVAILABLE, Change, check_reach, columns_limited, periods_of
from brandchoice.demand.estimate import DemandEstimate
from brandchoice.demand.market import WeeklyMarket
from brandchoice.demand.prospect import Kind, Prospect, prospect_of
from brandchoice.demand.scenarios import DemandScenario, demand_changes, scenario_on, totals_blocks
from brandchoice.display.result import Block, Result
from brandchoice.display.tables import amounts_table
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.options import finite_number
from brandchoice.planning.games import Game, Makers, makers_of
from brandchoice.planning.moves import Sales, Score, counting, market_to_search, sales_in
from brandchoice.planning.response import Prices
from brandchoice.planning.seen import price_notes
from brandchoice.reading.groups import Data

UNSETTLED = (
    "The makers' replies didn't settle, so these are the prices after the last turn, and not an equilibrium."
)


@dataclass(frozen=True, repr=False)
class Equilibrium(Result):
    """What `Demand.equilibrium` found. Figures are totals over the panel's households.

    Attributes:
        prices: For each brand: its `maker`, `cost` and `current` price, and its `price` in equilibrium with a
            95% interval.
        settled: Whether the makers' replies came to rest.
        totals, total: As in a scenario, against today's prices.
        horizon: The weeks covered, in words.
        notes: What the figures rest on.
    """

    prices: pl.DataFrame
    settled: bool
    totals: pl.DataFrame
    total: pl.DataFrame
    horizon: str
    notes: tuple[str, ...]

    def blocks(self) -> list[Block]:
        return [
            "At these regular prices, no maker gains by changing its own:" if self.settled else UNSETTLED,
            self.prices,
            f"Against today's prices, over {self.horizon}, with 95% intervals for the change:",
            *totals_blocks(self.totals, self.total, ("units", "profit")),
            *self.notes,
        ]


def equilibrium(
    demand: DemandEstimate,
    costs: float | Mapping[str, float],
    makers: Makers = None,
    panel: Data | None = None,
    *,
    largest_change: float = 0.5,
    periods: int = 26,
    shelves: Kind = "regular",
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Equilibrium:
    """The regular prices at which each maker's are its best reply to the others'.

    Args:
        demand: The fitted model.
        costs: The cost of a unit: one number, or one for each brand whose price moves.
        makers: An attribute such as "maker", or makers mapped to their brands. Any other brand is on its own.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        largest_change: The most that a price may move, as a share of today's.
        periods: How many weeks.
        shelves, prices, price, paths, seed, threads, client: As for `scenario`.

    Example:
        >>> demand.equilibrium(1.8, {"acme": ["A", "B"]}, periods=4, paths=4000).prices
    """
    cost, change = unit_costs(demand.choice, costs), finite_number("largest_change", largest_change, 0)
    workers, extra = Workers(threads, client), _column(makers)
    with prospect_of(
        demand, panel, workers, periods, shelves, prices, price, paths, seed, extra, money=True
    ) as prospect:
        at = np.flatnonzero(~np.isnan(cost) & (prospect.prices > 0)).tolist()
        game, moving = Game(at, makers_of(prospect, makers), cost, change), Prices.of(prospect, at)
        market, sales, draws = _market(prospect, 7 * (len(at) + 1))
        u, response, settled = game.played(moving, sales, moving.response(sales, np.zeros(len(at))))
        errors = game.errors(response, u, moving.doubts(prospect, draws, u))
        _, totals, _, total = Score.of(market, moving.move(u), cost).tables(prospect)
    table = _prices(prospect, game, u, errors)
    notes = _notes(prospect, game, game.held(u), table) + prospect.notes()
    return Equilibrium(table, settled, totals, total, prospect.horizon, notes)


def _column(makers: Makers) -> list[str]:
    return [makers] if isinstance(makers, str) else []


def _market(prospect: Prospect, runs: int) -> tuple[WeeklyMarket, Sales, Sales]:
    market = market_to_search(prospect, runs)
    return (
        market,
        counting(sales_in(market, rough=True), prospect.trips.progress, "Taking turns", runs),
        sales_in(market, True, True),
    )


def _prices(prospect: Prospect, game: Game, u: Floats, errors: Floats) -> pl.DataFrame:
    at, names = game.at, prospect.demand.alternatives
    keys = {
        "alternative": [names[j] for j in at],
        "maker": [game.maker[j] for j in at],
        "cost": game.cost[at],
        "current": prospect.prices[at],
    }
    new = prospect.prices[at] * np.exp(u)
    return with_interval(keys, "price", new, new * errors.std(axis=1))


def _notes(prospect: Prospect, game: Game, held: Bools, table: pl.DataFrame) -> tuple[str, ...]:
    names = ", ".join(table["alternative"].filter(held))
    limited = (f"The `largest_change` holds back {names}, which would move further.",) * bool(names)
    return limited + price_notes(prospect, zip(game.at, table["price"], strict=True))


@dataclass(frozen=True, repr=False)
class Replies(Result):
    """What `Demand.replies` found. Figures are totals over the panel's households.

    Attributes:
        changes: The rivals' replies, as `Change`s.
        prices: For a best reply, each rival's `cost`, `current` price and new `price`, with a 95% interval.
        alone: The scenario in which rivals do nothing.
        scenario: The one with their replies.
        settled: Whether their replies to each other came to rest.
        notes: What the figures rest on.
    """

    changes: tuple[Change, ...]
    prices: pl.DataFrame | None
    alone: DemandScenario
    scenario: DemandScenario
    settled: bool
    notes: tuple[str, ...]

    def blocks(self) -> list[Block]:
        rivals = ", ".join(dict.fromkeys(brand for change in self.changes for brand in change.brands))
        opening = "The rivals' best replies:" if self.settled else UNSETTLED
        blocks: list[Block] = (
            [f"The move is matched by {rivals}."] if self.prices is None else [opening, self.prices]
        )
        weeks = self.scenario.category["week"]
        blocks.append(f"Changes over {len(weeks)} weeks from week {weeks[0]}, with 95% intervals:")
        for measure in filter(self.scenario.totals.columns.__contains__, ("units", "profit")):
            ends = {"": "with replies", "_low": "from", "_high": "to"}
            table = self.scenario.totals.select(
                "alternative",
                self.alone.totals[f"{measure}_change"].alias(f"{measure}, with no reply"),
                **{name: pl.col(f"{measure}_change{end}") for end, name in ends.items()},
            )
            blocks.append(amounts_table(table.drop_nulls()))
        return [*blocks, *self.notes]


def replies(
    demand: DemandEstimate,
    changes: Change | Sequence[Change],
    panel: Data | None = None,
    *,
    reply: Literal["match", "best"] = "match",
    makers: Makers = None,
    costs: float | Mapping[str, float] | None = None,
    largest_change: float = 0.5,
    periods: int = 13,
    shelves: Kind = "regular",
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Replies:
    """A scenario in which the other makers reply, beside the one in which they don't.

    Args:
        demand: The fitted model.
        changes: One `Change` or several. Their periods are weeks.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        reply: They "match" each change, in percent for a price, or set their "best" prices for its weeks.
        makers: An attribute such as "maker", or makers mapped to their brands. Any other brand is on its own.
        costs: The cost of a unit: one number, or one for each brand whose profit is wanted. A rival with none
            is taken to be at its best price today.
        largest_change: The most that a best reply may move a price, as a share of today's.
        periods, shelves, prices, price, paths, seed, threads, client: As for `scenario`.

    Example:
        >>> demand.replies(bc.Change("price", "A", scale=0.9), costs=1.5, periods=4, paths=4000)
    """
    if not isinstance(reply, str) or reply not in ("match", "best"):
        raise unknown("kind of reply called", reply, ("match", "best"))
    changes, limit = demand_changes(demand, changes), finite_number("largest_change", largest_change, 0)
    cost, extra = (
        None if costs is None else unit_costs(demand.choice, costs),
        [*_column(makers), *columns_limited(changes)],
    )
    with prospect_of(
        demand, panel, Workers(threads, client), periods, shelves, prices, price, paths, seed, extra, True
    ) as prospect:
        check_reach(changes, periods, prospect.trips)
        maker = makers_of(prospect, makers)
        movers = {maker[prospect.on_sale(brand)] for change in changes for brand in change.brands}
        at = [j for j, each in enumerate(maker) if each not in movers and prospect.prices[j] > 0]
        if not (at and movers):
            raise BrandChoiceError(
                "There is no rival to reply: the changes must be to some makers' brands, and not to all."
            )
        notes: tuple[str, ...] = ()
        table, settled = None, True
        if reply == "match":
            market, answers = WeeklyMarket(prospect), _matched(prospect, changes, at)
        else:
            game = Game(at, maker, np.full(len(maker), np.nan) if cost is None else cost, limit)
            market, sales, draws = _market(prospect, 10 * (len(at) + 1))
            answers, table, settled, notes = _best(prospect, game, changes, sales, draws)
        alone, answered = (scenario_on(market, changes, cost, each) for each in ((), answers))
    return Replies(tuple(answers), table, alone, answered, settled, notes + alone.notes)


def _matched(prospect: Prospect, changes: Sequence[Change], at: list[int]) -> list[Change]:
    """Where several brands make one move, rivals match it once, at its mean."""
    rivals, moves = [prospect.demand.alternatives[j] for j in at], defaultdict(list)
    for change in changes:
        if change.column == AVAILABLE:
            raise BrandChoiceError('A delisting can\'t be matched. Use reply="best".')
        for brand in change.brands:
            today, own = prospect.prices[prospect.on_sale(brand)], replace(change, brands=rivals)
            if match(change.column, [str(prospect.outlook.price)]):
                own = replace(own, to=None, add=None, scale=float(change.applied_to(today) / today))
            how = next(name for name in ("to", "add", "scale") if getattr(own, name) is not None)
            moves[fold(change.column), how, str(change.periods), str(change.where)].append(own)
    matches = []
    for (_, how, _, _), alike in moves.items():
        mean: dict[str, Any] = {how: fmean(getattr(each, how) for each in alike)}
        matches.append(replace(alike[0], **mean))
    return matches


def _best(
    prospect: Prospect, game: Game, changes: Sequence[Change], sales: Sales, draws: Sales
) -> tuple[list[Change], pl.DataFrame, bool, tuple[str, ...]]:
    """Today's prices needn't be the model's equilibrium, so a reply is how far the changes move that."""
    during = np.zeros(prospect.outlook.periods, np.bool_)
    for change in changes:
        during[periods_of(change)] = True
    still, start = replace(Prices.of(prospect, game.at), during=during), np.zeros(len(game.at))
    moved, today = replace(still, changes=changes), still.response(sales, start)
    implied = ", ".join(prospect.demand.alternatives[j] for j in game.at if np.isnan(game.cost[j]))
    game = game.with_implied_costs(today)
    before, old, calm = game.played(still, sales, today)
    after, new, settled = game.played(moved, sales, moved.response(sales, before))
    errors = game.errors(new, after, moved.doubts(prospect, draws, after))
    errors -= game.errors(old, before, still.doubts(prospect, draws, before))
    table = _prices(prospect, game, after - before, errors)
    edges = np.flatnonzero(np.diff(during, prepend=False, append=False)).reshape(-1, 2).tolist()
    answers = [
        Change(str(prospect.outlook.price), name, scale=float(np.exp(move)), periods=(first + 1, end))
        for name, move in zip(table["alternative"], after - before, strict=True)
        for first, end in edges
    ]
    notes = (f"The cost of {implied} is the one at which today's price is its maker's best.",) * bool(implied)
    return (
        answers,
        table,
        calm and settled,
        notes + _notes(prospect, game, game.held(before) | game.held(after), table),
    )
