"""Households followed through the weeks ahead."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from brandchoice.applying.census import Lot, Roll
from brandchoice.arrays import Floats, Ints
from brandchoice.data.names import match
from brandchoice.data.streams import streams_of_copies
from brandchoice.demand.estimate import DemandEstimate, Stages, trips_for
from brandchoice.demand.outlook import WeeksAhead, with_stated
from brandchoice.demand.shoppers import Shoppers, TripShelves, TripSimulator
from brandchoice.demand.trips import hold_trips, in_parts, part_of
from brandchoice.demand.weekly import Weekly, weekly_of
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.uncertainty import DRAWS
from brandchoice.execution.households import Households, Workers
from brandchoice.kernels.habits import State
from brandchoice.kernels.luck import SHELVES, Luck
from brandchoice.kernels.trips import SAME_PACE, SAME_PURCHASES, Takings
from brandchoice.options import whole_number
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import Edit, check_nests, padded
from brandchoice.terms.grid import Sample

TRIP_PATHS = 120_000  # over all households, by default
MOST_HOUSEHOLDS, FEW_FOR_ERRORS = 20_000, 1_500
MOST_WEEKS = 260
UNITS_SOLD, REVENUE, PURCHASES, UNITS_DRAWN = range(4)  # the first axis of the totals


@dataclass(frozen=True)
class Crowd:
    """Some households on some paths, with their run on the shelves as they are."""

    simulator: TripSimulator
    state: State
    shelves: TripShelves
    unchanged: Takings

    @classmethod
    def of(cls, simulator: TripSimulator, state: State, shelves: TripShelves) -> "Crowd":
        return cls(simulator, state, shelves, simulator.step(state, shelves)[1])

    def run(self, edit: Edit | None, mode: int) -> Floats:
        if edit is None:
            return self.unchanged.totals
        shelves = edit(self.shelves)
        assert isinstance(shelves, TripShelves)
        shelves = shelves.with_gates_of(self.shelves) if mode == SAME_PURCHASES else shelves
        return self.simulator.step(self.state, shelves, self.unchanged, mode)[1].totals


@dataclass(frozen=True)
class _Sampling:
    """Of the households, and of θ."""

    lot: Lot
    copies: int
    thetas: Floats
    for_errors: bool


class WeeklyMarket:
    """Every run uses the same random numbers, and keeps the pace of the run with no change."""

    def __init__(
        self,
        demand: DemandEstimate,
        trips: Households,
        weekly: Weekly,
        outlook: WeeksAhead,
        paths: int,
        seed: int,
    ) -> None:
        self.demand, self.trips, self.weekly, self.outlook = demand, trips, weekly, outlook
        roll = trips.sum(Roll.of)
        count = min(len(roll), MOST_HOUSEHOLDS, -(-paths // 8))
        copies = max(1, min(paths // (32 * count), 26))
        lanes = min(512, 8 * -(-paths // (8 * count * copies)))
        samplings = (
            _Sampling(
                roll.lot(count, seed), copies, np.tile(demand.uncertainty.centre[:, None], lanes), False
            ),
            _Sampling(roll.lot(min(count, FEW_FOR_ERRORS), seed), 1, demand.uncertainty.draws(seed), True),
        )
        self.parts = trips.chunks(
            partial(in_parts, lot=samplings[0].lot),
            partial(_crowds, demand.stages, outlook, samplings),
            "within budget",
        )
        # Each week is scaled to the trips of a typical one, which also makes a sample stand for all.
        made = self.parts.sum(partial(_trips_made, outlook.periods))
        self.scales = weekly.trips_in(outlook.past).mean() / np.maximum(made, 1e-300)

    def run(self, *edits: Edit | None, for_errors: bool = False, mode: int = SAME_PACE) -> Floats:
        """(edits, 4, periods, J, R or 1). With `for_errors`, each path has its own draw of the parameters."""
        shape = (4, self.outlook.periods, len(self.demand.alternatives) + 1, DRAWS if for_errors else 1)
        totals = self.parts.totals([partial(_run, edit, for_errors, mode, shape) for edit in edits])
        return np.array(totals)[..., :-1, :] * self.scales[int(for_errors), :, None, None]


def _crowds(
    stages: Stages, outlook: WeeksAhead, samplings: Sequence[_Sampling], piece: tuple[Sample, Ints]
) -> list[Crowd | None]:
    trips = part_of(piece)
    shoppers = Shoppers(stages, trips, trips.panel.household_start[1:].copy())
    return [_crowd(shoppers, outlook, each) for each in samplings]


def _crowd(shoppers: Shoppers, outlook: WeeksAhead, sampling: _Sampling) -> Crowd | None:
    trips, seed = shoppers.trips, sampling.lot.seed
    taken = np.flatnonzero(sampling.lot.takes(trips.streams))
    households, copy = np.repeat(taken, sampling.copies), np.tile(np.arange(sampling.copies), len(taken))
    places = (Luck(seed, trips.streams[households]).uniform(SHELVES)[:, 0] + copy / sampling.copies) % 1
    if (future := outlook.ahead(trips, households, places)) is None:
        return None
    shelves = TripShelves.ahead(shoppers.stages, future[0], outlook.price, future[1])
    if not outlook.on_sale.all():
        shelves = shelves.edited({}, shelves.offered & outlook.on_sale[:, None])
    streams = streams_of_copies(trips.streams[households], copy)
    return Crowd.of(*shoppers.start(households, streams, sampling.thetas, seed, sampling.for_errors), shelves)


def _trips_made(periods: int, crowds: list[Crowd | None]) -> Floats:
    offers = [crowd and crowd.shelves.offers for crowd in crowds]
    return np.array(
        [np.bincount(each.period, each.weight, periods) if each else np.zeros(periods) for each in offers]
    )


def _run(
    edit: Edit | None, for_errors: bool, mode: int, shape: tuple[int, ...], crowds: list[Crowd | None]
) -> Floats:
    crowd = crowds[for_errors]
    return np.zeros(shape) if crowd is None else padded(crowd.run(edit, mode), shape[1], for_errors)


@contextmanager
def weekly_market(
    demand: DemandEstimate,
    panel: Data | None,
    workers: Workers,
    periods: int,
    shelves: str = "regular",
    prices: Mapping[str, float] | None = None,
    price: str = "price",
    paths: int | None = None,
    seed: int = 0,
    extra: Sequence[str] = (),
) -> Iterator[WeeklyMarket]:
    if not isinstance(shelves, str) or shelves not in ("regular", "sampled"):
        raise unknown("kind of shelves called", shelves, ("regular", "sampled"))
    if prices is not None and shelves != "regular":
        raise BrandChoiceError('`prices` are regular ones, so they need shelves="regular".')
    check_nests(demand.choice)
    periods, seed, stages = (
        whole_number("periods", periods, 1, MOST_WEEKS),
        whole_number("seed", seed),
        demand.stages,
    )
    paths = TRIP_PATHS if paths is None else whole_number("paths", paths, 1, 10**8)
    with hold_trips(
        demand.choice, trips_for(demand, panel), [*stages.columns, price, *extra], workers
    ) as trips:
        weekly, count = weekly_of(stages, trips, price), len(demand.alternatives)
        if weekly.price is None and (prices is not None or price != "price"):
            raise BrandChoiceError(f"There is no column `{price}`. Name the price column with `price`.")
        regular = weekly.regular_prices() if shelves == "regular" else None
        if regular is not None and prices is not None:
            regular = with_stated(regular, stages.choice.design, prices)
        spelt = weekly.price and (match(price, stages.columns) or weekly.price)
        outlook = WeeksAhead(
            weekly.typical_weeks,
            weekly.last_week + 1,
            periods,
            weekly.on_sale(count),
            regular,
            weekly.promotions,
            spelt,
        )
        yield WeeklyMarket(demand, trips, weekly, outlook, paths, seed)
