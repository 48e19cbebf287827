"""The simulator on trips: households with their tastes, needs and stock, and the shelves that they face."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.demand.estimate import Stages
from brandchoice.demand.stages import buyers_in
from brandchoice.demand.trips import Purchases
from brandchoice.kernels.habits import Offers, State
from brandchoice.kernels.luck import NEEDS, Luck
from brandchoice.kernels.trips import FREE, Propensities, StageColumns, Takings, advance_trips
from brandchoice.models.mixture import draw_from
from brandchoice.simulation.newcomer import Newcomer, with_slot
from brandchoice.simulation.shelves import Shelves, columns_on, remembered_in
from brandchoice.simulation.simulator import Cohort, Memory, Simulator, stateless_coefficients
from brandchoice.terms.design import Design
from brandchoice.terms.grid import Ahead, Edits, Grid, Sample
from brandchoice.terms.span import Span


@dataclass(frozen=True)
class TripShelves(Shelves):
    later: tuple[Design, Design]
    usual: Offers
    columns: StageColumns

    @classmethod
    def ahead(cls, stages: Stages, grid: Ahead, price: str | None, period: Ints) -> TripShelves:
        whether, amount = (each.likelihood.design for each in stages.later)
        plain = Shelves.of(
            stages.choice.design, grid, price, period, [*remembered_in(whether), *remembered_in(amount)]
        )
        first = plain.filters.in_choice + len(remembered_in(whether))
        columns = StageColumns(
            np.ascontiguousarray(grid.on_each_occasion(columns_on(whether, grid))[:, None]),
            columns_on(amount, grid),
            np.array(grid.alternative, order="C"),
            first,
        )
        return cls(
            **vars(plain), later=(whether, amount), usual=stages.valuer.usual.beside(plain), columns=columns
        )

    @property
    def designs(self) -> tuple[Design, ...]:
        return self.design, *self.later

    def edited(self, edits: Edits, offered: Bools | None = None) -> Self:
        other = super().edited(edits, offered)
        amount = columns_on(self.later[1], other.grid, self.columns.amount, edits)
        return replace(other, columns=self.columns._replace(amount=amount))

    def with_newcomer(self, newcomer: Newcomer, other: Self, slot: Ints, on_sale: Bools) -> Self:
        """The usual shelf never has it, so it adds to the category's value."""
        amount = with_slot(self.columns.amount, other.columns.amount, slot)
        brand = with_slot(self.columns.brand, other.columns.brand, slot)
        return replace(
            super().with_newcomer(newcomer, other, slot, on_sale),
            usual=newcomer.offered(self.usual, self.usual, slot, np.zeros_like(on_sale)),
            columns=self.columns._replace(amount=amount, brand=brand),
        )


@dataclass(frozen=True)
class TripSimulator:
    choice: Simulator
    needs: Propensities

    def step(
        self, state: State, shelves: TripShelves, like: Takings | None = None, mode: int = FREE
    ) -> tuple[State, Takings]:
        """Unless the `mode` is FREE, it keeps the pace, or all the purchases, of the run `like`."""
        lanes, (tastes, state) = len(self.needs.a), self.choice.facing(shelves, state)
        totals = np.zeros((4, shelves.n_periods, len(tastes.nest_of), lanes))
        drawn = (
            np.empty((2, shelves.grid.shape[1], lanes), np.int16)
            if like is None
            else (like.picks, like.units)
        )
        takings = Takings(totals, drawn[0], drawn[1])
        advance_trips(
            shelves.offers, shelves.usual, shelves.columns, shelves.filters, tastes, self.needs,
            self.choice.dice, mode, state, takings,
        )  # fmt: skip
        return state, takings


class Shoppers:
    """Some households as they stand before the trips at the positions `cut` (H)."""

    def __init__(self, stages: Stages, trips: Sample, cut: Ints) -> None:
        self.stages, self.trips = stages, trips
        begin, count = trips.span.begin, trips.panel.n_households
        self.purchases = Purchases(trips, stages.valuer.warmup)
        self.made = self.purchases.before(cut)
        known = replace(stages.valuer(trips), span=Span(begin, begin, cut), anchor=begin)
        self.beliefs = []
        for stage, owners in zip(
            stages.later, (np.arange(count), np.flatnonzero(buyers_in(trips.panel))), strict=True
        ):
            sample = stage.specification.sample(known)
            grid = next(sample.grids(1 << 60), None) if sample else None
            self.beliefs.append(
                stage.likelihood.belief(stage.theta, grid, owners[grid.households if grid else []], count)
            )
        every_trip = stages.later[0].specification.sample(known)
        assert every_trip is not None
        past = Grid(every_trip, np.arange(count), other_extent=Span(begin, cut, np.maximum(cut, begin + 1)))
        self.memories = [
            [Memory(each, each.term.prepare(past)) for each in remembered_in(s.likelihood.design)]
            for s in stages.later
        ]

    def start(
        self, households: Ints, streams: Ints, thetas: Floats, seed: int, shared_luck: bool
    ) -> tuple[TripSimulator, State]:
        """On a path for each of the stacked θ (P, R). A household may be given several times."""
        choice, *later = self.stages.split(thetas)
        cohort = Cohort(self.stages.choice, self.purchases.after(self.made, households), True, streams)
        others = [
            (each, own[None], households)
            for memories, own in zip(self.memories, later, strict=True)
            for each in memories
        ]
        simulator, state = cohort.start(choice, seed, shared_luck, others=others)
        offsets = Luck(seed, streams).uniform(NEEDS, 2)
        intercepts, coefficients, brands = [], [], len(self.stages.choice.design.alternatives) + 1
        for k, (stage, belief, own) in enumerate(zip(self.stages.later, self.beliefs, later, strict=True)):
            nodes = draw_from(
                belief.probability[households], 1 if shared_luck else own.shape[1], offsets[:, [k]]
            )
            # A household's own trips pin its level down, so its z moves against θ.
            z = belief.z[households[:, None], nodes] + belief.drift[households] @ (own - stage.theta[:, None])
            intercepts.append(own[stage.likelihood.spread_at] * z)
            design = stage.likelihood.design
            coefficients.append(stateless_coefficients(design, own[None], brands)[0])
        whether, amount = coefficients
        needs = Propensities(
            whether[brands:],
            amount[brands:],
            amount[:brands],
            np.stack(intercepts, axis=1),
            later[1][-1].copy(),
        )
        return TripSimulator(simulator, needs), state
