"""Boxes of smoothing constants, and the upper bound on the likelihood within one."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import PRECISE, ROUGH, Job, Point, ascend
from brandchoice.estimation.proof.certificate import GAP, dual_bound
from brandchoice.estimation.proof.relaxation import Ranges, Relaxation
from brandchoice.estimation.search.peaks import Findings
from brandchoice.estimation.search.profile import Axis

Signs = tuple[float, ...]  # of the dynamic features' coefficients
FIRST_WIDTH = 0.8  # of a span, in log(1 - γ + 1/T)
NARROW = 1 / 16  # a box this narrow that has no bound is suspect
MOST_STEPS = 30


@dataclass(frozen=True)
class Box:
    spans: tuple[tuple[float, float], ...]  # on each constant's axis
    signs: Signs

    @property
    def widths(self) -> Floats:
        return np.array([high - low for low, high in self.spans])

    @property
    def widest(self) -> float:
        return max(high - low for low, high in self.spans)

    def holds(self, places: list[float], signs: Signs) -> bool:
        inside = (low <= place <= high for (low, high), place in zip(self.spans, places, strict=True))
        return signs == self.signs and all(inside)

    def spot(self) -> Box:
        """A single point in it: at an end of an axis where it has one, since trouble is likeliest there."""
        places = [low if low == 0 else high if high == 1 else (low + high) / 2 for low, high in self.spans]
        return Box(tuple(zip(places, places, strict=True)), self.signs)

    def halves(self, axis: int) -> list[Box]:
        low, high = self.spans[axis]
        parts = pairwise((low, (low + high) / 2, high))
        return [Box((*self.spans[:axis], part, *self.spans[axis + 1 :]), self.signs) for part in parts]


class NoBoundError(Exception):
    """The logit has no bound even with its constants held, so no splitting will give one."""


class Bounded(NamedTuple):
    bound: float  # infinite where there is none
    relaxed: Relaxation
    point: Point


class Bounder:
    def __init__(self, findings: Findings) -> None:
        self.findings, self.problem = findings, findings.problem
        self.design = self.problem.likelihood.design
        self.gammas = self.design.parameters.smoothing
        self.axes = [Axis.of(self.problem, at) for at in self.gammas]
        self.centre = findings.best.theta
        self.tolerance = 0.9 * GAP * min(1.0, self.problem.tally.mean_weight)
        self.coefficients = [each.position for each in self.design.dynamic]
        entries = [self.design.parameters.entries[at] for at in self.coefficients]
        self.options = [
            (1.0,) * (entry.upper > 0) + (-1.0,) * (entry.lower < 0) if entry.free else (sign,)
            for entry, sign in zip(
                entries, np.copysign(1.0, self.centre[self.coefficients]).tolist(), strict=True
            )
        ]
        patterns = list(product(*self.options))
        self.rests = dict(zip(patterns, self.problem.run(map(self._rest, patterns)), strict=True))

    def signs_of(self, theta: Floats) -> Signs:
        pairs = zip(self.options, np.copysign(1.0, theta[self.coefficients]).tolist(), strict=True)
        return tuple(sign if sign in allowed else allowed[0] for allowed, sign in pairs)

    def _rest(self, signs: Signs) -> Job[Point]:
        """The best fit without the terms that would need the other sign: a start for all such boxes."""
        theta = self.centre.copy()
        dropped = [at for at, sign in zip(self.coefficients, signs, strict=True) if theta[at] * sign < 0]
        if not dropped:
            return self.findings.best
        theta[dropped] = 0.0
        tolerance = PRECISE if len(signs) == 1 else ROUGH  # alone, it is also the profile's floor
        return (yield from self.problem.climb(theta, dropped + self.gammas, tolerance))

    def ranges(self, spans: tuple[tuple[float, float], ...]) -> Ranges:
        pairs = zip(self.axes, spans, strict=True)
        return {axis.position: (axis.gamma(low), axis.gamma(high)) for axis, (low, high) in pairs}

    def _start(self, box: Box) -> Floats:
        theta = self.rests[box.signs].theta.copy()
        for profile, (low, high) in zip(self.findings.profiles, box.spans, strict=True):
            guess = profile.guess((low + high) / 2)
            own = [k for k, each in enumerate(self.design.dynamic) if profile.axis.position in each.gammas]
            if all(guess[self.coefficients[k]] * box.signs[k] > 0 for k in own):
                theta += guess - (self.centre if len(self.axes) > 1 else theta)
        theta[self.gammas] = [sum(ends) / 2 for ends in self.ranges(box.spans).values()]
        return theta

    def _relaxations(self, box: Box) -> list[Relaxation]:
        """Those that cover the box between them. Close twins of opposite signs all but cancel, so they need
        their own form, in which the first coefficient is the sum of the two."""
        design, ranges = self.design, self.ranges(box.spans)
        for twins in design.twins:
            short, long = map(design.dynamic.index, twins)
            (low, high), (next_low, next_high) = (box.spans[self.gammas.index(t.gammas[0])] for t in twins)
            close = next_low - high <= max(high - low, next_high - next_low) / 2
            if close and box.signs[short] != box.signs[long]:
                signs = [(*box.signs[:short], sign, *box.signs[short + 1 :]) for sign in (1.0, -1.0)]
                return [Relaxation(design, self.centre, ranges, each, twins) for each in signs]
        return [Relaxation(design, self.centre, ranges, box.signs)]

    def bound(
        self, box: Box, target: float, finish: bool = False, near: Floats | None = None
    ) -> Job[Bounded]:
        """Stops once the bound is under `target` or, unless it must `finish`, once it clearly won't be.
        `near` is a θ that fits well in the box."""
        steps = 0

        def done(point: Point) -> bool:
            nonlocal steps
            steps += 1
            if dual_bound(point) <= target or steps == MOST_STEPS:
                return True
            # On a large panel even a tiny step is worth more than the gap, and splitting can't cure that.
            if point.reach < ROUGH and point.rise < self.tolerance / 100:
                return True
            # Splitting is always safe, so there is no need to finish a climb that is bound for too high.
            likely_gain = point.rise / 2 * max(0.0, 1 - point.reach / 4)
            return not finish and point.evaluation.value + likely_gain > target

        found, theta = list[Bounded](), self._start(box) if near is None else near
        for relaxed in (relaxations := self._relaxations(box)):
            steps, limits = 0, (relaxed.lower, relaxed.upper)
            point = yield from ascend(
                relaxed, relaxed.start_from(theta), *limits, self.problem.tally.weight, done, 8
            )
            found.append(Bounded(relaxed.bound_at(point), relaxed, point))
            if found[-1].bound > target and not finish:
                break
        worst = max(found, key=lambda each: each.bound)
        stuck = dual_bound(worst.point) < np.inf or worst.point.status != "converged" or steps == MOST_STEPS
        if worst.bound == np.inf and stuck and box.widest < NARROW:
            if box.widest == 0:
                raise NoBoundError
            yield from self.bound(box.spot(), -np.inf, True, theta)
        return worst if len(found) == len(relaxations) else worst._replace(bound=np.inf)
