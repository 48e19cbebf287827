"""The one simulator. It takes a state and some shelves to the next state, so any run can be resumed."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.luck import Luck
from brandchoice.kernels.paths import Dice, Habits, Outcome, Tastes, advance_paths
from brandchoice.models.likelihood import Likelihood
from brandchoice.simulation.shelves import Roster, Shelves
from brandchoice.terms.grid import Grid, Sample


@dataclass(frozen=True)
class State:
    habits: Habits
    unfed: tuple[Any, ...]  # each history term's own, for those that choices don't feed


@dataclass(frozen=True)
class Simulator:
    """Some households, each with its coefficients on R paths."""

    roster: Roster
    tastes: Tastes
    dice: Dice
    typical: Floats  # a θ of the design, with the smoothing constants of the terms that choices don't feed

    def step(self, state: State, shelves: Shelves, replay: Outcome | None = None) -> tuple[State, Outcome]:
        """With `replay`, that outcome's choices make the history, whatever would be bought here."""
        design, grid, lanes = self.roster.design, shelves.grid, self.tastes.coef.shape[2]
        shape = grid.alternative.shape
        unfed, states = np.empty((len(self.roster.unfed), 2, *shape)), []
        for out, (feature, term), own in zip(unfed, self.roster.unfed, state.unfed, strict=True):
            rows = np.empty((len(term.rows), *shape))
            states.append(term.step(own, grid, self.typical[design.gammas_of(term)].tolist(), rows))
            out[:] = rows[:2] * (feature.multiplier(grid, design.survey) if feature.factors else 1.0)
        totals = np.zeros((2, shelves.n_periods, grid.n_alternatives + 1, lanes))
        picks = np.empty((shape[1], lanes), np.uint16) if replay is None else replay.picks
        habits, outcome = (
            deepcopy(state.habits),
            Outcome(totals[0], totals[1], np.empty(shape), picks),
        )
        advance_paths(
            shelves.offers, unfed.reshape(-1, *shape), shelves.feedback, self.tastes, self.dice,
            replay is not None, habits, outcome,
        )  # fmt: skip
        return State(habits, tuple(states)), outcome


class Cohort:
    """Some households as they stand before their grid's modelled occasions."""

    def __init__(
        self, likelihood: Likelihood, grid: Grid, conditional: bool, streams: Ints | None = None
    ) -> None:
        self.likelihood, self.grid, self.roster = likelihood, grid, Roster.of(likelihood.design)
        self.streams = np.array(grid.streams if streams is None else streams, np.int64)
        self.evidence = likelihood.evidence(grid, conditional)
        self.prepared = {term: term.prepare(grid) for _, term in (*self.roster.fed, *self.roster.unfed)}

    def start(
        self, thetas: Floats, seed: int, shared_luck: bool = False, own: Floats | None = None
    ) -> tuple[Simulator, State]:
        """On a path for each θ (P, R). `own` (H or 1, P', R) gives households' coefficients, if they aren't
        to be drawn."""
        design = self.likelihood.design
        if own is None:
            own = self.likelihood.household_thetas(thetas, self.evidence, Luck(seed, self.streams))
        typical = self.likelihood.typical_theta(thetas.mean(axis=1))
        tastes = self._tastes(thetas, own, typical)
        unfed = (
            term.recall(self.prepared[term], typical[design.gammas_of(term)].tolist())
            for _, term in self.roster.unfed
        )
        simulator = Simulator(self.roster, tastes, Dice(seed, self.streams, shared_luck), typical)
        return simulator, State(self._habits(tastes.gamma, typical), tuple(unfed))

    def _tastes(self, thetas: Floats, own: Floats, typical: Floats) -> Tastes:
        roster, design, (households, _, lanes) = self.roster, self.likelihood.design, own.shape
        position, nothing = design.parameters.position, np.zeros((households, lanes))
        rows = [nothing] * len(design.alternatives)
        for at, j in enumerate(design.with_constant):
            rows[j] = own[:, at]
        rows += [own[:, position[feature.name]] for feature in roster.ordinary]
        for feature, term in roster.unfed:  # such a term follows a path's γ to first order
            moved = sum((own[:, at] - typical[at] for at in design.gammas_of(term)), nothing)
            rows += [own[:, position[feature.name]], own[:, position[feature.name]] * moved]
        strength, gamma = np.zeros((2, households, len(roster.fed), lanes))
        for f, (feature, term) in enumerate(roster.fed):
            strength[:, f] = own[:, position[feature.name]]
            gamma[:, f] = own[:, design.gammas_of(term)[0]] if term.smoothing else 0.0
        kappa = np.array(own[:, design.unseen.at] if design.unseen else nothing, order="C")
        nest_of, nest = self.likelihood.nests(thetas)
        coef = np.ascontiguousarray(np.stack(rows, axis=1))
        return Tastes(
            coef,
            strength,
            gamma,
            kappa,
            nest_of,
            np.array(nest, order="C"),
            len(nest) > 0,
            design.unseen is not None,
        )

    def _habits(self, gamma: Floats, typical: Floats) -> Habits:
        design, grid, fed, lanes = self.likelihood.design, self.grid, self.roster.fed, gamma.shape[2]
        span, households = grid.span, np.arange(grid.n_households)[:, None]
        fades = [each.feature for each in design.unseen.fadings] if design.unseen else []
        levels, fading = [], np.zeros((grid.n_households, len(fed), lanes))
        for f, (feature, term) in enumerate(fed):
            distinct, which = np.unique(gamma[:, f], return_inverse=True)
            which, others = which.reshape(-1, lanes), typical[design.gammas_of(term)[1:]].tolist()
            recalled = np.array(
                [term.recall(self.prepared[term], [each, *others]) for each in distinct.tolist()]
            )
            levels.append(recalled[which, households].mT)
            if feature in fades:
                weights = term.unseen_weights(distinct, span.n_earlier[:, None])[0]
                fading[:, f] = weights[households, which] * (span.first < term.unseen_end(grid))[:, None]
        level = np.zeros(
            (grid.n_households, len(fed), 1 + max((each.shape[1] for each in levels), default=0), lanes)
        )
        for f, each in enumerate(levels):
            level[:, f, : each.shape[1]] = each
        longest = max((term.lag for _, term in fed), default=1)
        earlier = span.first[:, None] - longest + np.arange(longest)
        recent = np.where(
            earlier >= span.begin[:, None], grid.choice[np.maximum(earlier, 0)], grid.n_alternatives
        )
        recent = np.repeat(recent.astype(np.uint16)[:, :, None], lanes, axis=2)
        return Habits(level, fading, recent, np.zeros(grid.n_households, np.int64), span.n_earlier)

    def choices(self, thetas: Floats, seed: int, own: Floats | None = None) -> Ints:
        """(R, n) a draw of the alternatives bought on the modelled occasions."""
        simulator, state = self.start(thetas, seed, own=own)
        shelves = Shelves.of(self.roster, self.grid.ahead())
        return np.take_along_axis(
            shelves.offers.alternative, simulator.step(state, shelves)[1].picks.T, axis=0
        )


def redraw_choices(likelihood: Likelihood, theta: Floats, sample: Sample, copies: int, seed: int) -> Ints:
    """(copies, occasions) the panel's choices, with the modelled ones drawn anew from the model."""
    assert sample.panel.choice is not None
    choices = np.tile(sample.panel.choice, (copies, 1))
    for grid in sample.grids(1 << 16):
        choices[:, grid.extent.modelled] = Cohort(likelihood, grid, False).choices(
            np.tile(theta[:, None], copies), seed
        )
    return choices
