"""What a coupon adds to each household's profit, and whom to send it to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.census import Roll
from brandchoice.arrays import Floats
from brandchoice.demand.estimate import DemandEstimate, Stages
from brandchoice.demand.market import REVENUE, UNITS_SOLD, Crowd, Sampling, set_out
from brandchoice.demand.outlook import WeeksAhead
from brandchoice.demand.prospect import Kind, prospect_of
from brandchoice.demand.shoppers import Shoppers
from brandchoice.demand.trips import in_parts, part_of
from brandchoice.display.result import Block, Result
from brandchoice.display.tables import amount, span
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.kernels.trips import SAME_PACE
from brandchoice.options import finite_number, whole_number
from brandchoice.planning.deals import Deal, move_of, spelt
from brandchoice.planning.moves import UNITS, Brands, Move, attribute_of, counted, profit_of, weeks_counted
from brandchoice.planning.seen import deal_notes
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import padded
from brandchoice.terms.grid import Sample

COPIES, MOST_LANES = 13, 40  # of each household
COUPON_PATHS = 1_200_000  # over all households, by default
OFFERS_AT_ONCE = 1 << 14


@dataclass(frozen=True, repr=False)
class Coupons(Result):
    """What `Demand.coupons` found. Each of the panel's households counts once, whatever its weight.

    Attributes:
        households: A row for each, the best first: its `extra_profit` from the offer, net of what it would
            have bought anyway and before the cost of sending, with a 95% interval; the `units` that it would
            buy on the offer; how many of those it would buy `anyway`; and whether to `send` it.
        lists: The `gain` after the cost of sending, with a 95% interval, from the chosen households, from a
            random list of that size, and from everyone.
        offer: The coupon, in words.
        notes: What the figures rest on.
    """

    households: pl.DataFrame
    lists: pl.DataFrame
    offer: str
    notes: tuple[str, ...]

    @property
    def gain(self) -> float:
        return self.lists["gain"][0]

    def headline(self) -> str:
        """What it is worth, in words."""
        (_, count, _, gain, low, high), _, (_, everyone, *_) = self.lists.rows()
        if not count:
            return (
                f"The coupon ({self.offer}) should go to nobody: within the budget, it pays for no household."
            )
        return (
            f"The coupon ({self.offer}) should go to {count:,} of {everyone:,} households. The gain is "
            f"{amount(gain)}, with a 95% interval of {amount(low)} to {amount(high)}."
        )

    def blocks(self) -> list[Block]:
        lists = [
            [name.capitalize(), f"{count:,}", amount(cost), amount(gain), span(*ends)]
            for name, count, cost, gain, *ends in self.lists.rows()
        ]
        table = ["List", "Households", "Cost of sending", "Gain", "95% interval"], lists
        return [self.headline(), table, "The best households:", self.households.head(5), *self.notes]


def coupons(
    demand: DemandEstimate,
    costs: float | Mapping[str, float],
    offer: Deal,
    panel: Data | None = None,
    *,
    periods: int = 4,
    after: int = 8,
    budget: float | None = None,
    most: int | None = None,
    owner: Brands = None,
    shelves: Kind = "regular",
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Coupons:
    """Each household's extra profit from an offer, and the households that are worth its cost.

    Args:
        demand: The fitted model.
        costs: The cost of a unit: one number, or one for each brand whose profit counts.
        offer: A `Deal`, whose `cost` is that of sending one. It applies to every unit while it lasts.
        panel: Trips from `read`, `prepare` or `scan`. By default, those that were fitted.
        periods: How many weeks it lasts.
        after: How many more weeks count.
        budget: The most that sending may cost.
        most: The most households to send it to.
        owner: Whose profit counts, as for `plan`.
        paths: How many to simulate, over all households. Usually 1,200,000, and from 104 to 520 for each.
        shelves, prices, price, seed, threads, client: As for `scenario`.

    Example:
        >>> demand.coupons(1.2, bc.Deal("A", discount=0.15, cost=0.02), periods=2, paths=4000).households
    """
    weeks = weeks_counted(periods, after)
    room = np.inf if most is None else whole_number("most", most)
    budget, paths = (
        None if budget is None else finite_number("budget", budget, 0),
        COUPON_PATHS if paths is None else paths,
    )
    workers, extra = Workers(threads, client), attribute_of(owner)
    with prospect_of(
        demand, panel, workers, weeks, shelves, prices, price, paths, seed, extra, money=True
    ) as prospect:
        offer, cost, trips = spelt(prospect, offer), counted(prospect, costs, owner), prospect.trips
        if np.isnan(cost[prospect.on_sale(offer.brand)]):
            raise BrandChoiceError(
                f"The offer is for `{offer.brand}`, whose profit doesn't count. Give its cost."
            )
        entries, roll = [(period, offer) for period in range(1, periods + 1)], trips.sum(Roll.of)
        lanes, everyone = (
            int(np.clip(8 * (paths // (8 * COPIES * len(roll))), 8, MOST_LANES)),
            roll.lot(len(roll), seed),
        )
        samplings = (
            Sampling(everyone, COPIES, np.tile(demand.uncertainty.centre[:, None], lanes), False, seed),
            Sampling(everyone, 2, demand.uncertainty.draws(seed), True, seed),
        )
        work = _Effects(
            demand.stages,
            prospect.outlook,
            samplings,
            move_of(entries, demand.alternatives, weeks),
            cost,
            prospect.on_sale(offer.brand),
            periods,
        )
        parts = []
        for part in trips.chunks(partial(in_parts, offers_each=OFFERS_AT_ONCE), part_of).map(work):
            parts.append(part)
            trips.progress.show(
                "Trying the offer on each household", sum(len(each[0]) for each in parts) / len(roll)
            )
    ids, *figures = zip(*parts, strict=True)
    if budget is not None and offer.cost:
        room = min(room, np.floor(budget / offer.cost + 1e-9))
    on_paths, under_draws, units = map(np.concatenate, figures)
    table, lists = _chosen(on_paths, under_draws, units, offer.cost, room)
    table = pl.concat([each.to_frame("household") for each in ids], how="vertical_relaxed").hstack(table)
    return Coupons(
        table.sort("extra_profit", descending=True, maintain_order=True),
        lists,
        f"{offer} for {periods} week{'s' * (periods > 1)}",
        deal_notes(prospect, entries) + prospect.notes(),
    )


@dataclass(frozen=True)
class _Effects:
    stages: Stages
    outlook: WeeksAhead
    samplings: tuple[Sampling, Sampling]
    move: Move
    cost: Floats
    brand: int
    periods: int

    def __call__(self, trips: Sample) -> tuple[pl.Series, Floats, Floats, Floats]:
        """The ids, the extra profit (H, R) on each path and under each draw, and the units (H, 2) in the
        offer's weeks without and with it."""
        shoppers = Shoppers(self.stages, trips, trips.panel.household_start[1:].copy())
        paths, draws = (self._sales(shoppers, each) for each in self.samplings)
        extra = (profit_of(each[1] - each[0], self.cost) for each in (paths, draws))
        return (
            trips.panel.households,
            next(extra),
            next(extra),
            paths[:, :, UNITS, 0, self.brand].mean(axis=-1).T,
        )

    def _sales(self, shoppers: Shoppers, sampling: Sampling) -> Floats:
        """(without or with, H, 2, during or after, J, R)."""
        count, lanes = shoppers.trips.panel.n_households, sampling.thetas.shape[1]
        if (started := set_out(shoppers, self.outlook, sampling)) is None:
            return np.zeros((2, count, 2, 2, len(self.cost), lanes))
        simulator, state, shelves = started
        rows = 2 * shelves.grid.households[shelves.grid.owner] + (shelves.offers.period >= self.periods)

        def by_household(each: Any) -> Any:
            weight = np.full(len(rows), 1 / sampling.copies)
            return replace(each, offers=each.offers._replace(period=rows, weight=weight))

        crowd, offered = Crowd.of(simulator, state, by_household(shelves)), by_household(self.move(shelves))
        runs = (padded(crowd.run(edit, SAME_PACE), 2 * count, True) for edit in (None, lambda _: offered))
        sales = np.array([each[[UNITS_SOLD, REVENUE], :, :-1] for each in runs])
        return sales.reshape(2, 2, count, 2, -1, lanes).swapaxes(1, 2)


def _chosen(
    paths: Floats, draws: Floats, units: Floats, sending: float, room: float
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each figure is drawn towards the mean by as much as its simulation is noisy. Otherwise the list would
    favour lucky households, and overstate its gain."""
    found, noise = paths.mean(axis=1), paths.var(axis=1, ddof=1) / paths.shape[1]
    spread = max(found.var() - noise.mean(), 1e-300)
    extra = found.mean() + (found - found.mean()) * spread / (spread + noise)
    send = (extra > sending) & (np.argsort(np.argsort(-extra, kind="stable")) < room)
    # One household's draws are mostly its luck, so only the part that moves with everyone's counts.
    common = draws.sum(axis=0) - draws.sum(axis=0).mean()
    doubt = (draws @ common) ** 2 / max(len(common) * float(common @ common), 1e-300)
    table = with_interval({}, "extra_profit", extra, np.sqrt(doubt + noise))
    lists = np.array([send, np.full(len(send), send.mean()), np.ones(len(send))])
    keys = {
        "list": ["chosen", "random", "everyone"],
        "households": lists.sum(axis=1).round().astype(int),
        "cost": lists.sum(axis=1) * sending,
    }
    return (
        table.with_columns(units=units[:, 1], anyway=units[:, 0], send=send),
        with_interval(keys, "gain", lists @ (extra - sending), (lists @ draws).std(axis=1)),
    )
