"""Branch and bound over the smoothing constants, to prove that no parameters beat the best fit."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.checks import overlapping_lags
from brandchoice.estimation.optimiser import MAX_STEPS, ROUGH, Job, Point, ascend, evaluate
from brandchoice.estimation.proof.relaxation import Relaxation, Side
from brandchoice.estimation.search.peaks import Findings
from brandchoice.estimation.search.profile import Axis
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.history.loyalty import Loyalty

GAP = 0.01
MOST_TERMS = 3
MOST_BOXES = 20_000  # one whose climb never ends counts for each of its steps
FIRST_WIDTH = 0.8  # of a span, in log(1 - γ + 1/T)
NARROWEST = 2.0**-24
SHRINKAGE = 16  # of the slack when a span is halved: usually 8, and seldom more than this


def obstacle(likelihood: Likelihood) -> str | None:
    """Why this model's best maximum can't be proved, if it can't."""
    design = likelihood.design
    if not likelihood.concave:
        return "this model's likelihood isn't concave even with γ held"
    if any(each.mode == "iterate" for each in design.smoothing):
        return "gamma_pre='iterate' seeks a fixed point, not the joint maximum"
    for each in design.dynamic:
        if not isinstance(each.term, Loyalty):
            return f"the bound doesn't cover the smoothing constant of `{each.feature.name}`"
        if len(each.term.rows) > 3:
            return "the bound doesn't cover an estimated gamma_pre"
        if each.feature.factors:
            return f"the bound doesn't cover interactions such as `{each.feature.name}`"
        if overlapping_lags(design, each) > 1:  # near γ = 0 the relaxed logit is then all but singular
            return "the bound doesn't cover loyalty beside two or more free lags"
    if len(design.dynamic) > MOST_TERMS:
        return f"the bound covers at most {MOST_TERMS} estimated loyalty terms"
    return None


def dual_bound(point: Point) -> float:
    """A value that a concave logit can't exceed within its bounds, or infinity if this point gives none.

    With Δ the step's change in each centred utility, q = p (1 + Δ) meets the constraints of the dual
    problem, and is a distribution if no |Δ| exceeds 1. Its dual value is at most value + gradient·step.
    """
    if point.status == "runaway" or (point.exact and point.reach <= 1 and point.status == "converged"):
        # A runaway has converged in value: its gains shrink geometrically, and are below the tolerance.
        return point.evaluation.value + point.rise * (10 if point.status == "runaway" else 1)
    return np.inf


@dataclass(frozen=True)
class Box:
    spans: tuple[tuple[float, float], ...]  # on each term's axis
    signs: tuple[float, ...]

    @property
    def widths(self) -> Floats:
        return np.array([high - low for low, high in self.spans])

    @property
    def widest(self) -> float:
        return float(self.widths.max())

    def holds(self, places: list[float], signs: tuple[float, ...]) -> bool:
        inside = (low <= place <= high for (low, high), place in zip(self.spans, places, strict=True))
        return signs == self.signs and all(inside)

    def halves(self, term: int) -> list[Box]:
        low, high = self.spans[term]
        parts = pairwise((low, (low + high) / 2, high))
        return [Box((*self.spans[:term], part, *self.spans[term + 1 :]), self.signs) for part in parts]


def prove(findings: Findings) -> float:
    """An upper bound on the log-likelihood. Adds to `findings` any better fit that turns up on the way."""
    if not findings.problem.likelihood.design.dynamic:
        return min(0.0, dual_bound(findings.best))
    return _Proof(findings).run()


class _Proof:
    def __init__(self, findings: Findings) -> None:
        self.findings, self.problem = findings, findings.problem
        self.design = self.problem.likelihood.design
        self.axes = [Axis.of(self.problem, each.gammas[0]) for each in self.design.dynamic]
        self.centre = findings.best.theta
        tally = self.problem.tally
        self.tolerance = 0.9 * GAP * min(1.0, tally.mean_weight)
        self.coefficients = [each.position for each in self.design.dynamic]
        options = [
            (1.0, -1.0) if self.design.parameters.free[at] else (float(np.copysign(1, self.centre[at])),)
            for at in self.coefficients
        ]
        patterns = list(product(*options))
        self.rests = dict(zip(patterns, self.problem.run(map(self._rest, patterns)), strict=True))

    def _rest(self, signs: tuple[float, ...]) -> Job[Floats]:
        """The best fit without the terms that would need the other sign: a start for all such boxes."""
        theta = self.centre.copy()
        dropped = [at for at, sign in zip(self.coefficients, signs, strict=True) if theta[at] * sign < 0]
        if not dropped:
            return theta
        theta[dropped] = 0.0
        return (yield from self.problem.climb(theta, dropped + self.design.parameters.smoothing, ROUGH)).theta

    def _start(self, box: Box) -> Floats:
        theta = self.rests[box.signs].copy()
        for profile, (low, high), at, sign in zip(
            self.findings.profiles, box.spans, self.coefficients, box.signs, strict=False
        ):
            guess = profile.guess((low + high) / 2)
            if guess[at] * sign > 0:
                theta += guess - (self.centre if len(self.axes) > 1 else theta)
            elif self.design.parameters.free[at]:
                theta[at] = 0.0
        return theta

    def _bound(self, box: Box, last_try: bool) -> Job[tuple[Relaxation, Point]]:
        sides = [
            Side(axis.gamma(low), axis.gamma(high), sign)
            for axis, (low, high), sign in zip(self.axes, box.spans, box.signs, strict=True)
        ]
        relaxed = Relaxation(self.design, self.centre, sides)
        target = self._target()

        def done(point: Point) -> bool:
            if dual_bound(point) <= target:
                return True
            # On a large panel even a tiny step is worth more than the gap, and splitting can't cure that.
            if point.reach < ROUGH and point.rise < self.tolerance / 10:
                return True
            # Splitting is always safe, so there is no need to finish a climb that is bound for too high.
            likely_gain = point.rise / 2 * max(0.0, 1 - point.reach / 4)
            return not last_try and point.evaluation.value + likely_gain > target

        start = relaxed.start_from(self._start(box))
        weight = self.problem.tally.weight
        return relaxed, (yield from ascend(relaxed, start, relaxed.lower, relaxed.upper, weight, done))

    def _target(self) -> float:
        return self.findings.best.value + self.tolerance

    def run(self) -> float:
        counts = [math.ceil(axis.length / (FIRST_WIDTH * len(self.axes))) for axis in self.axes]
        cuts = [list(pairwise(np.linspace(0, 1, count + 1).tolist())) for count in counts]
        boxes = [Box(spans, signs) for signs in self.rests for spans in product(*cuts)]
        bound, spent = -np.inf, 0
        while boxes:
            self.problem.progress.show(
                "Proving the best", 1 - sum(b.widths.prod() for b in boxes) / len(self.rests)
            )
            spent += len(boxes)
            last_try = spent + 2 * len(boxes) > MOST_BOXES or min(box.widest for box in boxes) < NARROWEST
            solved = self.problem.run(self._bound(box, last_try) for box in boxes)
            spent += MAX_STEPS * sum(point.status == "unfinished" for _, point in solved)
            self._look_for_better([s for box, s in zip(boxes, solved, strict=True) if box.widest < 1 / 40])
            remaining = []
            for box, (relaxed, point) in zip(boxes, solved, strict=True):
                if last_try or dual_bound(point) <= self._target():
                    bound = max(bound, dual_bound(point))
                else:
                    remaining += self._pieces(box, self._sizes(box, relaxed, point), point.value)
            boxes = remaining
        return min(0.0, bound)

    def _sizes(self, box: Box, relaxed: Relaxation, point: Point) -> Floats:
        """Each term's slack, up to a common factor, if its span had a width of 1."""
        coef, sizes = relaxed.basis @ point.theta, []
        for axis, each, span, block in zip(
            self.axes, self.design.dynamic, box.spans, relaxed.blocks, strict=True
        ):
            sizes.append(abs(coef[block.start]) / axis.unit(each, axis.gamma(sum(span) / 2)))
        return np.maximum(sizes, 1e-4 * max(sizes) + 1e-300)

    def _pieces(self, box: Box, sizes: Floats, value: float) -> list[Box]:
        """Halves the term with most slack, and goes on around the best fit while that looks needed."""
        best = self.findings.best
        pieces: list[Box] = []
        places = [axis.place(best.theta[axis.position]) for axis in self.axes]
        signs = tuple(np.copysign(1.0, best.theta[self.coefficients]).tolist())
        slack = value - best.value
        for _ in range(8):
            halves = box.halves(int(np.argmax(sizes * box.widths**3)))
            slack /= SHRINKAGE
            holding = [half for half in halves if half.holds(places, signs)]
            if not (holding and slack > self.tolerance and box.widest > 256 * NARROWEST):
                return pieces + halves
            box = holding[0]
            pieces += [half for half in halves if half is not box]
        return [*pieces, box]

    def _look_for_better(self, solved: list[tuple[Relaxation, Point]]) -> None:
        """A narrow box that stays above the best fit may hold a maximum that the search missed."""
        above = [each for each in solved if each[1].value > self._target()]
        if above:
            relaxed, point = max(above, key=lambda each: each[1].value)
            theta = relaxed.nearest_theta(point.theta)
            value = self.problem.solve(evaluate(self.problem.likelihood, theta)).value
            if value > self.findings.best.value + self.tolerance / 10:
                self.findings.climb_from([theta])
