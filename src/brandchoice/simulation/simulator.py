"""The one simulator. It takes a state and some shelves to the next state, so any run can be resumed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.habits import State, Tastes
from brandchoice.kernels.luck import Luck
from brandchoice.kernels.paths import Dice, Outcome, advance_paths
from brandchoice.models.likelihood import Likelihood
from brandchoice.simulation.shelves import Remembered, Shelves, remembered_in, stateless_in
from brandchoice.terms.design import Design
from brandchoice.terms.grid import Grid, Sample


@dataclass(frozen=True)
class Simulator:
    """Some households, each with its coefficients on R paths."""

    tastes: Tastes
    dice: Dice

    def step(self, state: State, shelves: Shelves, replay: Outcome | None = None) -> tuple[State, Outcome]:
        """With `replay`, that outcome's choices make the history, whatever would be bought here."""
        (tastes, state), shape = self.facing(shelves, state), shelves.offers.alternative.shape
        lanes = tastes.coef.shape[2]
        units, revenue = np.zeros((2, shelves.n_periods, len(tastes.nest_of), lanes))
        picks = np.empty((shape[1], lanes), np.int16) if replay is None else replay.picks
        outcome = Outcome(units, revenue, np.empty(shape), picks)
        advance_paths(shelves.offers, shelves.filters, tastes, self.dice, replay is not None, state, outcome)
        return state, outcome

    def facing(self, shelves: Shelves, state: State) -> tuple[Tastes, State]:
        """The tastes for these shelves, and a state that a run may change."""
        state = State._make(map(np.copy, state))
        return shelves.newcomer.met_by(self.tastes, state) if shelves.newcomer else (self.tastes, state)


@dataclass(frozen=True)
class Memory:
    """One feature's past, from which its state follows under any γ."""

    of: Remembered
    prepared: Any

    def coefficients(self, own: Floats) -> tuple[Floats, Floats]:
        """Its coefficient and its γ (H or 1, R), from the design's θ (H or 1, P', R)."""
        design, feature, term = self.of
        strength = own[:, design.parameters.position[feature.name]]
        return strength, own[:, design.gammas_of(term)[0]] if term.smoothing else np.zeros(strength.shape)

    def levels(self, own: Floats, households: Ints) -> Floats:
        """(H, L, R) for these rows of the past. Any second smoothing constant is taken at its mean."""
        design, _, term = self.of
        gamma, others = self.coefficients(own)[1], own[0, design.gammas_of(term)[1:]].mean(axis=1).tolist()
        distinct, which = np.unique(gamma, return_inverse=True)
        recalled = np.array([term.recall(self.prepared, [each, *others]) for each in distinct.tolist()])
        return recalled[which.reshape(gamma.shape), households[:, None]].mT


class Cohort:
    """Some households as they stand before their grid's modelled occasions."""

    def __init__(
        self, likelihood: Likelihood, grid: Grid, conditional: bool, streams: Ints | None = None
    ) -> None:
        self.likelihood, self.design, self.grid = likelihood, likelihood.design, grid
        self.streams = np.array(grid.streams if streams is None else streams, np.int64)
        self.evidence = likelihood.evidence(grid, conditional)
        once, self.rows = grid.once()
        self.memories = [Memory(each, each.term.prepare(once)) for each in remembered_in(self.design)]

    def start(
        self,
        thetas: Floats,
        seed: int,
        shared_luck: bool = False,
        own: Floats | None = None,
        others: Sequence[tuple[Memory, Floats, Ints]] = (),
    ) -> tuple[Simulator, State]:
        """On a path for each θ (P, R). `own` (H or 1, P', R) gives households' coefficients, if they aren't
        to be drawn. `others` are filters from outside the utility, each with its θ and rows of its past."""
        if own is None:
            own = self.likelihood.household_thetas(thetas, self.evidence, Luck(seed, self.streams))
        memories = [*((each, own, self.rows) for each in self.memories), *others]
        tastes = self._tastes(thetas, own, memories)
        return Simulator(tastes, Dice(seed, self.streams, shared_luck)), self._state(tastes, memories)

    def _tastes(self, thetas: Floats, own: Floats, memories: list[tuple[Memory, Floats, Ints]]) -> Tastes:
        design, (households, _, lanes) = self.design, own.shape
        strength, gamma = np.empty((2, households, len(memories), lanes))
        for f, (memory, theta, _) in enumerate(memories):
            strength[:, f], constant = memory.coefficients(theta)
            gamma[:, f] = memory.of.term.retention(constant)
        kappa = own[:, design.unseen.at].copy() if design.unseen else np.zeros((households, lanes))
        nest_of, allocation, nest = self.likelihood.nests(thetas)
        count = len(design.alternatives)
        coef = stateless_coefficients(design, own, count)
        return Tastes(
            coef,
            strength,
            gamma,
            kappa,
            nest_of,
            allocation,
            nest.copy(),
            len(nest) > 0,
            design.unseen is not None,
            count,
        )

    def _state(self, tastes: Tastes, memories: list[tuple[Memory, Floats, Ints]]) -> State:
        grid, span, lanes = self.grid, self.grid.span, tastes.coef.shape[2]
        levels = [memory.levels(theta, rows) for memory, theta, rows in memories]
        level = np.zeros(
            (grid.n_households, len(levels), 1 + max((each.shape[1] for each in levels), default=0), lanes)
        )
        for f, each in enumerate(levels):
            level[:, f, : each.shape[1]] = each
        fading = np.zeros((grid.n_households, len(levels), lanes))
        for fades in self.design.unseen.fadings if self.design.unseen else ():
            f = [each.of.feature for each in self.memories].index(fades.feature)
            distinct, which = np.unique(tastes.gamma[:, f], return_inverse=True)
            weights = fades.term.unseen_weights(distinct, span.n_earlier[:, None])[0]
            weights *= (span.first < fades.term.unseen_end(grid))[:, None]
            fading[:, f] = weights[np.arange(len(weights))[:, None], which.reshape(-1, lanes)]
        earlier = (
            span.first[:, None] - 1 - np.arange(max((each.of.term.lag for each in self.memories), default=1))
        )
        recent = np.where(
            earlier >= span.begin[:, None], grid.choice[np.maximum(earlier, 0)], grid.n_alternatives
        )
        by_path = [
            np.repeat(each[..., None], lanes, axis=-1) for each in (recent.astype(np.uint16), span.n_earlier)
        ]
        gates = [each.of.term.was_set(grid) for each in self.memories]
        depth = max(
            (m.of.term.lag - 1 for m, g in zip(self.memories, gates, strict=True) if g is not None), default=0
        )
        waiting = np.ones((grid.n_households, len(levels), depth, lanes))
        for f, counted in enumerate(gates):
            if counted is not None:
                waiting[:, f] = counted[np.maximum(earlier[:, :depth], 0), None]
        return State(
            level,
            fading,
            by_path[0],
            waiting,
            by_path[1],
            grid.anchor - span.begin,
            np.zeros(grid.n_households, np.int64),
        )

    def choices(self, thetas: Floats, seed: int, own: Floats | None = None) -> Ints:
        """(R, n) a draw of the alternatives bought on the modelled occasions."""
        simulator, state = self.start(thetas, seed, own=own)
        shelves = Shelves.of(self.design, self.grid.ahead())
        return np.take_along_axis(
            shelves.offers.alternative, simulator.step(state, shelves)[1].picks.T, axis=0
        )


def stateless_coefficients(design: Design, own: Floats, n_constants: int) -> Floats:
    """(H or 1, n_constants + K, R) those of the constants and of `columns_on`, from the design's θ."""
    positions = [design.parameters.position[feature.name] for feature in stateless_in(design)]
    coef = np.zeros((len(own), n_constants + len(positions), own.shape[2]))
    coef[:, design.with_constant], coef[:, n_constants:] = (
        own[:, : len(design.with_constant)],
        own[:, positions],
    )
    for feature in (each for each in design.features if each.brand is not None):
        coef[:, design.alternatives.index(str(feature.brand))] = own[
            :, design.parameters.position[feature.name]
        ]
    return coef


def redraw_choices(likelihood: Likelihood, theta: Floats, sample: Sample, copies: int, seed: int) -> Ints:
    """(copies, occasions) the panel's choices, with the modelled ones drawn anew from the model."""
    assert sample.panel.choice is not None
    choices = np.tile(sample.panel.choice, (copies, 1))
    for grid in sample.grids(1 << 16):
        choices[:, grid.extent.modelled] = Cohort(likelihood, grid, False).choices(
            np.tile(theta[:, None], copies), seed
        )
    return choices
