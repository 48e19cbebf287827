"""Sets a model and some households up for `simulate_paths`."""

from dataclasses import dataclass, replace

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.paths import Feedback, Ledger, Tastes, simulate_paths
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design
from brandchoice.terms.features import Feature
from brandchoice.terms.grid import Grid, Sample


@dataclass(frozen=True)
class Stage:
    """Households whose modelled occasions are to be simulated, given their earlier purchases."""

    likelihood: Likelihood
    theta: Floats
    chunk: Chunk
    dynamic: Floats
    fed: list[Feature]  # those that choices feed back into
    feedback: Feedback

    @classmethod
    def of(cls, likelihood: Likelihood, theta: Floats, grid: Grid) -> "Stage":
        design = likelihood.design
        chunk = likelihood.pack(grid)
        typical = likelihood.typical_theta(theta)
        fed = [feature for feature in design.features if feature.history and feature.history.feeds_back]
        return cls(
            likelihood,
            typical,
            chunk,
            _unfed(design, chunk, typical),
            fed,
            _feedback(design, grid, chunk, typical, fed),
        )

    def edited(self, grid: Grid, offered: Bools) -> "Stage":
        """The same households on other shelves."""
        design, edits = self.likelihood.design, set(grid.edits)
        chunk = design.repack(self.chunk, grid) if edits else self.chunk
        if offered is not chunk.offered:
            chunk = replace(
                chunk, alternative=np.where(offered, chunk.alternative, np.uint16(grid.n_alternatives))
            )
        stale = any(each.feature.columns & edits for each in design.dynamic)
        dynamic = _unfed(design, chunk, self.theta) if stale else self.dynamic
        stale = any(feature.columns & edits for feature in self.fed)
        feedback = _feedback(design, grid, chunk, self.theta, self.fed) if stale else self.feedback
        return replace(self, chunk=chunk, dynamic=dynamic, feedback=feedback)

    def tastes(self, thetas: Floats, own: Floats) -> Tastes:
        """From the model's θ (P, R) and the design's θ (H or 1, P', R) of each household."""
        design = self.likelihood.design
        position = self.likelihood.design.parameters.position
        coef = np.zeros((len(own), design.n_columns, own.shape[2]))
        coef[:, design.column_of] = own[:, : design.n_linear]
        # Terms that choices don't feed, such as a reference price, follow a path's γ to first order.
        for column, coefficient, at in design.slopes:
            coef[:, column] = own[:, coefficient] * (own[:, at] - self.theta[at])
        fed = [position[feature.name] for feature in self.fed]
        coef[:, design.column_of[fed]] = 0.0
        gamma = np.zeros((len(own), len(fed), own.shape[2]))
        for f, feature in enumerate(self.fed):
            if feature.history and feature.history.smoothing:
                gamma[:, f] = own[:, design.gammas_of(feature.history)[0]]
        nest_of, nest = self.likelihood.nests(thetas)
        strength = np.ascontiguousarray(own[:, fed])
        return Tastes(coef, strength, gamma, *self._unseen(own, gamma), nest_of, np.ascontiguousarray(nest))

    def _unseen(self, own: Floats, gamma: Floats) -> tuple[Floats, Floats]:
        unseen, before = self.likelihood.design.unseen, self.chunk.before[:, None]
        weights = np.zeros((len(before), len(self.fed) if unseen else 0, own.shape[2]))
        if unseen is None:
            return np.zeros((1, own.shape[2])), weights
        for each in unseen.fadings:
            f = self.fed.index(each.feature)
            same = (gamma[:, f] == gamma[:1, f]).all()
            weights[:, f] = each.term.unseen_weights(gamma[: 1 if same else None, f], before)[0]
        return np.ascontiguousarray(own[:, unseen.at]), weights

    def ledger(self) -> Ledger:
        """One that records nothing, to be filled in with `_replace`."""
        nothing = np.empty((0, 0, 0))
        periods = np.zeros(len(self.chunk.weight), np.int64)
        flat = np.empty((0, 0))
        return Ledger(
            self.chunk.weight, periods, flat, nothing, nothing, flat, np.empty((0, 0), np.uint16), False
        )

    def slots_drawn(self, tastes: Tastes, seed: int, shared_luck: bool = False) -> Ints:
        """(n, R)."""
        picks = np.empty((len(self.chunk.weight), tastes.coef.shape[2]), np.uint16)
        self.play(tastes, seed, self.ledger()._replace(picks=picks), shared_luck)
        return picks

    def choices_drawn(self, tastes: Tastes, seed: int) -> Ints:
        """(R, n)."""
        return np.take_along_axis(self.chunk.alternative, self.slots_drawn(tastes, seed).T, axis=0)

    def play(self, tastes: Tastes, seed: int, ledger: Ledger, shared_luck: bool = False) -> None:
        chunk = self.chunk
        simulate_paths(
            chunk.static, self.dynamic, chunk.alternative, chunk.start, chunk.before, chunk.keys, seed,
            shared_luck, self.feedback, tastes, ledger,
        )  # fmt: skip


def _unfed(design: Design, chunk: Chunk, theta: Floats) -> Floats:
    """The dynamic columns, with zeros, which the kernel skips, for those that it works out itself."""
    if all(each.term.feeds_back for each in design.dynamic):
        return np.zeros((design.n_dynamic, *chunk.alternative.shape))
    dynamic = design.dynamic_columns(chunk, theta)
    for each in design.dynamic:
        dynamic[each.rows] *= not each.term.feeds_back
    return dynamic


def _feedback(design: Design, grid: Grid, chunk: Chunk, theta: Floats, fed: list[Feature]) -> Feedback:
    echoes = [
        (f, f.history.echo(grid, theta[design.gammas_of(f.history)].tolist())) for f in fed if f.history
    ]
    filters, households = [echo.filter for _, echo in echoes], len(grid.span)
    count = len(filters)
    levels = max((len(each.centre) for each in filters), default=0)
    cells, purchases = grid.modelled(grid.alternative).shape, len(grid.occasion)
    feedback = Feedback(
        level_of=np.array([each.level_of for each in filters], np.int64).reshape(
            count, grid.n_alternatives + 1
        ),
        stocked=grid.modelled(grid.alternative),
        centre=np.zeros((count, levels)),
        damping=np.array([each.damping for each in filters], np.float64),
        lag=np.array([echo.lag for _, echo in echoes], np.int64),
        initial=np.zeros((count, 2, households, levels)),
        span=np.array([each.span[:, :2] for each in filters], np.int64).reshape(count, households, 2),
        bought=np.array([each.bought for each in filters], np.int64).reshape(count, purchases),
        amount=np.array([each.amount for each in filters], np.float64).reshape(count, purchases),
        gate=np.empty((count, *cells)),
        multiplier=np.empty((count, *cells)),
        exposure=np.zeros((count, cells[1])),
    )
    for each, exposure in zip(design.unseen.fadings if design.unseen else (), chunk.exposure, strict=True):
        feedback.exposure[fed.index(each.feature)] = exposure
    for f, (feature, echo) in enumerate(echoes):
        used = slice(len(echo.filter.centre))
        feedback.centre[f, used] = echo.filter.centre
        feedback.initial[f, 0, :, used] = echo.filter.initial
        feedback.initial[f, 1, :, used] = echo.filter.initial_slope
        feedback.gate[f] = echo.gate
        feedback.multiplier[f] = feature.multiplier(grid, design.survey) if feature.factors else 1.0
    return feedback


def redraw_choices(likelihood: Likelihood, theta: Floats, sample: Sample, copies: int, seed: int) -> Ints:
    """(copies, occasions) the panel's choices, with the modelled ones drawn anew from the model."""
    assert sample.panel.choice is not None
    choices = np.tile(sample.panel.choice, (copies, 1))
    thetas = np.tile(theta[:, None], copies)
    random = np.random.default_rng(seed)
    for grid in sample.grids(1 << 16):
        stage = Stage.of(likelihood, theta, grid)
        tastes = stage.tastes(thetas, likelihood.household_thetas(thetas, stage.chunk, None, random))
        choices[:, grid.modelled(grid.occasion)] = stage.choices_drawn(tastes, seed)
    return choices
