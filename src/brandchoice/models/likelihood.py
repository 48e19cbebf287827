"""The seam between models and estimation: a log-likelihood that is a sum over chunks of households."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.luck import Luck
from brandchoice.models.components import Component, Shifts
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Named
from brandchoice.terms.grid import Grid
from brandchoice.terms.parameters import Parameter, Parameters, Ties


@dataclass(slots=True)
class Evaluation:
    """A log-likelihood with its derivatives, for one chunk or for a sum of them."""

    value: float
    gradient: Floats
    hessian: Floats
    spread: Floats  # the most that one unit of each coefficient moves a utility against its rivals'
    jacobian: Floats | None = None  # from a step in θ to those coefficients, where the two differ
    constants: int = 0  # how many of them, from the first, are brand constants
    bend: Floats | None = None  # the part of the Hessian that comes from the utility's own curvature

    def __add__(self, other: Evaluation) -> Evaluation:
        return Evaluation(
            self.value + other.value,
            self.gradient + other.gradient,
            self.hessian + other.hessian,
            np.maximum(self.spread, other.spread),
            constants=self.constants,
        )

    @property
    def spread_by_theta(self) -> Floats:
        return self.spread if self.jacobian is None else self.spread @ np.abs(self.jacobian)

    def effects(self, step: Floats) -> Floats:
        """A step's size in units of utility, by coefficient, so that no tolerance depends on the data's."""
        return np.abs(step if self.jacobian is None else self.jacobian @ step) * self.spread

    def reach(self, step: Floats) -> float:
        """The most that a step can move any utility against its occasion's mean."""
        moves = (step if self.jacobian is None else self.jacobian @ step) * self.spread
        rest = float(np.add.reduce(np.abs(moves[self.constants :])))
        # An alternative has only one constant, so theirs don't add up.
        constants = moves[: self.constants].tolist() or [0.0]
        return rest + max(constants) - min(constants)


def penalised(
    design: Design, theta: Floats, evaluation: Evaluation, at: list[int] | None = None
) -> Evaluation:
    """With the log of any prior on the constants, which lead θ unless they stand `at` other places."""
    if not (prior := design.prior):
        return evaluation
    own, gradient, curvature = (
        at or list(range(len(prior.brands))),
        evaluation.gradient.copy(),
        prior.curvature,
    )
    gradient[own] -= curvature @ theta[own]
    hessian = evaluation.hessian.copy()
    hessian[np.ix_(own, own) if at else np.s_[: len(own), : len(own)]] -= curvature
    return replace(
        evaluation, value=evaluation.value - prior.penalty(theta[own]), gradient=gradient, hessian=hessian
    )


def pooled(ties: Ties, evaluation: Evaluation) -> Evaluation:
    if not ties:
        return evaluation
    return replace(
        evaluation,
        gradient=ties.pooled(evaluation.gradient),
        hessian=ties.pooled_twice(evaluation.hessian),
        bend=None if evaluation.bend is None else ties.pooled_twice(evaluation.bend),
    )


class Objective(Protocol):
    @property
    def ties(self) -> Ties: ...

    def contribution(self, theta: Floats, chunk: Chunk) -> Any:
        """One chunk's part, as something that can be added with +."""

    def finish(self, theta: Floats, total: Any) -> Evaluation:
        """From the sum of the contributions to derivatives by θ."""


@dataclass(frozen=True)
class Pilot:
    """What plain logits of the same design suggest about where to start."""

    thetas: list[Floats]  # their estimates, at values of γ across its range
    units: Floats  # a change in each coefficient that has a marked effect on choices


@dataclass(frozen=True)
class Evidence:
    """What is known of H households, to draw their coefficients from."""

    traits: Floats  # (H, T)
    past: Chunk | None = None  # the earlier purchases of those that have any
    with_past: Bools | None = None  # (H) which those are
    rows: Ints | None = (
        None  # where each of those stands in `past`, in which copies of one household share a row
    )


class Likelihood(ABC):
    title: str
    concave = False  # in all but the smoothing constants and any scale
    by_household = False  # whether a household's occasions are dependent given its history
    may_run_away = False  # whether an infinite coefficient is a result, and not an error
    has_brand_tastes = False  # whether households differ in their brand constants
    learns_from_warmup = False
    offers_per_chunk = 1 << 16

    def __init__(self, design: Design, parameters: Parameters) -> None:
        self.design, self.parameters = design, parameters
        # Each chunk makes a Hessian, so a large one needs more occasions to be worth it.
        self.offers_per_chunk = max(
            self.offers_per_chunk, min(6 * len(parameters) ** 2, 1 << 18), len(parameters) ** 2 // 2
        )

    def with_past(self, grid: Grid) -> Grid:
        """The grid with any earlier purchases that the model learns about each household from."""
        return grid

    def pack(self, grid: Grid) -> Chunk:
        return self.design.pack(grid)

    @abstractmethod
    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation: ...

    def finish(self, theta: Floats, total: Evaluation) -> Evaluation:
        return pooled(self.ties, penalised(self.design, theta, total))

    @property
    def ties(self) -> Ties:
        return self.parameters.ties

    def penalty(self, theta: Floats) -> float:
        """What `finish` takes from the sum of the chunks' values."""
        return self.design.prior.penalty(theta) if self.design.prior else 0.0

    def value(self, theta: Floats, chunk: Chunk) -> float:
        """The log-likelihood alone, which some models can give much faster."""
        return self.contribution(theta, chunk).value

    @abstractmethod
    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        """The contribution, and the weighted gradient (H or n, P) of each household or occasion."""

    @abstractmethod
    def report(self, theta: np.ndarray) -> Named:
        """The coefficients as users know them. θ is (P, ...) and may be complex, for derivatives."""

    def components(self, theta: Floats, chunk: Chunk, conditional: bool) -> Iterator[Component]:
        """Of a choice. `conditional` weights them by what each household's earlier choices say about it."""
        raise NotImplementedError

    def probabilities(self, theta: Floats, chunk: Chunk, conditional: bool) -> Floats:
        """(W, n). A model with too many `components` to list gives these, and `responses`, directly."""
        return reduce(np.add, (each.part for each in self.components(theta, chunk, conditional)))

    def responses(
        self, theta: Floats, chunk: Chunk, conditional: bool, shifts: Shifts
    ) -> tuple[Floats, Floats]:
        """The probabilities, and (C, J, J or 1) how each change to one alternative moves the weighted
        purchases of every alternative, or of itself."""
        count = len(self.design.alternatives)
        parts = (
            (each.part, each.moved(chunk, shifts, count))
            for each in self.components(theta, chunk, conditional)
        )
        return reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), parts)

    @property
    def meanings(self) -> dict[str, Parameter]:
        """What each name in `report` stands for, with the limits of the value reported."""
        return self.parameters.by_reported_name

    def for_errors(self) -> Likelihood:
        """A version whose predictions are quicker, and good enough to difference for their errors."""
        return self

    def starts(self, pilot: Pilot, random: np.random.Generator) -> list[Floats]:
        return pilot.thetas

    def segments(self, theta: np.ndarray) -> dict[str, Named]:
        """The design's coefficients in each class, by prefix; medians where they are random."""
        return {"": self.design.report(theta)}

    def typical_theta(self, theta: Floats) -> Floats:
        """A θ of the design with the smoothing constants that all households share."""
        return theta[: len(self.design.parameters)]

    def evidence(self, grid: Grid, conditional: bool) -> Evidence:
        """`conditional` includes the purchases before the modelled ones."""
        return Evidence(np.empty((grid.n_households, 0)))

    def household_thetas(self, thetas: Floats, evidence: Evidence, luck: Luck) -> Floats:
        """For θ (P, R) on each of R paths, a draw of the design's θ for each household (H, P', R), or
        (1, P', R) for all. Paths with different θ get the same luck."""
        return thetas[None, : len(self.design.parameters)]

    def weighted_thetas(self, theta: Floats, evidence: Evidence, draws: int = 0) -> tuple[Floats, Floats]:
        """A few values of the design's θ (H or 1, P', R) for each household, and their probabilities (H, R).
        Unlike random draws, they move smoothly with θ. `draws` asks a mixed logit for more."""
        return theta[None, : len(self.design.parameters), None], np.ones((len(evidence.traits), 1))

    def around(self, theta: Floats, details: Mapping[str, float]) -> Likelihood:
        """The version that gives the derivatives at a maximum with these details."""
        return self

    def for_scores(self, rough: bool = False) -> Likelihood:
        """A version that needn't give a true Hessian. A `rough` one serves any part of the data."""
        return self

    def nests(self, thetas: Floats) -> tuple[Ints, Floats, Floats]:
        """The nest (J + 1, C) of each copy of an alternative, with a number past the last for none; the log
        of its allocation (J + 1, C, R); and λ (nests, R)."""
        shape = len(self.design.alternatives) + 1, 1, thetas.shape[1]
        return np.zeros(shape[:2], np.int64), np.zeros(shape), np.empty((0, shape[2]))

    def in_units_of(self, name: str) -> list[int]:
        """The parameters that scale with a coefficient: itself, and any that describe its spread."""
        return [self.parameters.position[name]]
