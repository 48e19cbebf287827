"""Households followed through the weeks ahead."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from brandchoice.applying.census import Lot, Roll
from brandchoice.arrays import Floats, Ints
from brandchoice.data.streams import streams_of_copies
from brandchoice.demand.estimate import DemandEstimate, Stages
from brandchoice.demand.outlook import WeeksAhead
from brandchoice.demand.prospect import Prospect
from brandchoice.demand.shoppers import Shoppers, TripShelves, TripSimulator
from brandchoice.demand.trips import in_parts, part_of
from brandchoice.demand.weekly import WEEKS_OF_TRIPS
from brandchoice.estimation.uncertainty import DRAWS
from brandchoice.kernels.habits import State
from brandchoice.kernels.luck import SHELVES, Luck
from brandchoice.kernels.trips import SAME_PACE, SAME_PURCHASES, Takings
from brandchoice.simulation.market import Edit, padded
from brandchoice.terms.grid import Sample

MOST_HOUSEHOLDS, FEW_FOR_ERRORS = 20_000, 1_500
UNITS_SOLD, REVENUE, PURCHASES, UNITS_DRAWN = range(4)  # the first axis of the totals


@dataclass(frozen=True)
class Crowd:
    """Some households on some paths, with their run on the shelves as they are."""

    simulator: TripSimulator
    state: State
    shelves: TripShelves
    unchanged: Takings

    @classmethod
    def of(cls, simulator: TripSimulator, state: State, shelves: TripShelves) -> Crowd:
        return cls(simulator, state, shelves, simulator.step(state, shelves)[1])

    def run(self, edit: Edit | None, mode: int) -> Floats:
        if edit is None or (shelves := edit(self.shelves)) is self.shelves:
            return self.unchanged.totals
        assert isinstance(shelves, TripShelves)
        shelves = shelves.with_gates_of(self.shelves) if mode == SAME_PURCHASES else shelves
        return self.simulator.step(self.state, shelves, self.unchanged, mode)[1].totals


@dataclass(frozen=True)
class Sampling:
    """Of the households, and of θ."""

    lot: Lot
    copies: int
    thetas: Floats
    for_errors: bool
    seed: int

    @classmethod
    def pair(cls, demand: DemandEstimate, roll: Roll, paths: int, seed: int, luck: int) -> list[Sampling]:
        """For the estimate, and for its errors."""
        count = min(len(roll), MOST_HOUSEHOLDS, -(-paths // 8))
        copies = max(1, min(paths // (32 * count), WEEKS_OF_TRIPS))
        lanes = min(512, 8 * -(-paths // (8 * count * copies)))
        few, uncertainty = min(count, FEW_FOR_ERRORS, max(paths // DRAWS, 100)), demand.uncertainty
        return [
            cls(roll.lot(count, seed), copies, np.tile(uncertainty.centre[:, None], lanes), False, luck),
            cls(roll.lot(few, seed), 1, uncertainty.draws(seed), True, luck),
        ]


class WeeklyMarket:
    """Every run uses the same random numbers, and keeps the pace of the run with no change.

    A search can work on so many `rough` paths, whose luck is their own.
    """

    def __init__(self, prospect: Prospect, rough: int | None = None) -> None:
        demand, outlook, seed = prospect.demand, prospect.outlook, prospect.seed
        self.prospect, roll = prospect, prospect.trips.sum(Roll.of)
        samplings = Sampling.pair(demand, roll, prospect.paths, seed, seed)
        self.has_rough = rough is not None and rough < prospect.paths
        if rough is not None and self.has_rough:
            samplings += Sampling.pair(demand, roll, rough, seed, seed + 1)
        self.parts = prospect.trips.chunks(
            partial(in_parts, lot=samplings[0].lot),
            partial(_crowds, demand.stages, outlook, samplings),
            "within budget",
        )
        # Each week is scaled to the trips of a typical one, which also makes a sample stand for all.
        made = self.parts.sum(partial(_trips_made, outlook.periods))
        self.scales = prospect.weekly.trips_in(outlook.past).mean() / np.maximum(made, 1e-300)

    def run(
        self,
        *edits: Edit | None,
        for_errors: bool = False,
        rough: bool = False,
        mode: int = SAME_PACE,
        added: int = 0,
    ) -> Floats:
        """(edits, 4, periods, J, R or 1). With `for_errors`, each path has its own draw of the parameters.
        The edits have `added` so many alternatives."""
        count, at = (
            len(self.prospect.demand.alternatives) + added,
            for_errors + 2 * (rough and self.has_rough),
        )
        shape = (4, self.prospect.outlook.periods, count + 1, DRAWS if for_errors else 1)
        totals = self.parts.totals([partial(_run, edit, at, mode, shape) for edit in edits])
        return np.array(totals)[..., :-1, :] * self.scales[at, :, None, None]


def _crowds(
    stages: Stages, outlook: WeeksAhead, samplings: Sequence[Sampling], piece: tuple[Sample, Ints]
) -> list[Crowd | None]:
    trips = part_of(piece)
    shoppers = Shoppers(stages, trips, trips.panel.household_start[1:].copy())
    starts = (set_out(shoppers, outlook, each) for each in samplings)
    return [each and Crowd.of(*each) for each in starts]


def set_out(
    shoppers: Shoppers, outlook: WeeksAhead, sampling: Sampling
) -> tuple[TripSimulator, State, TripShelves] | None:
    """None if these households make no trip."""
    trips, seed = shoppers.trips, sampling.seed
    taken = np.flatnonzero(sampling.lot.takes(trips.streams))
    households, copy = np.repeat(taken, sampling.copies), np.tile(np.arange(sampling.copies), len(taken))
    places = (Luck(seed, trips.streams[households]).uniform(SHELVES)[:, 0] + copy / sampling.copies) % 1
    if (future := outlook.ahead(trips, households, places)) is None:
        return None
    shelves = TripShelves.ahead(shoppers.stages, future[0], outlook.price, future[1])
    if not outlook.on_sale.all():
        shelves = shelves.edited({}, shelves.offered & outlook.on_sale[:, None])
    streams = streams_of_copies(trips.streams[households], copy)
    return *shoppers.start(households, streams, sampling.thetas, seed, sampling.for_errors), shelves


def _trips_made(periods: int, crowds: list[Crowd | None]) -> Floats:
    offers = [crowd and crowd.shelves.offers for crowd in crowds]
    return np.array(
        [np.bincount(each.period, each.weight, periods) if each else np.zeros(periods) for each in offers]
    )


def _run(edit: Edit | None, at: int, mode: int, shape: tuple[int, ...], crowds: list[Crowd | None]) -> Floats:
    crowd = crowds[at]
    return np.zeros(shape) if crowd is None else padded(crowd.run(edit, mode), shape[1], shape[3] > 1)
