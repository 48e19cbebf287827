"""The profile likelihood along one smoothing constant, sampled until its shape is settled."""

import math
from bisect import bisect
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import ROUGH, Job, Point, Problem, newton_step
from brandchoice.terms.design import Dynamic

WIDEST_GAP = 0.6  # between samples, in log(1 - γ + 1/T)
NARROWEST_GAP = 2.0**-11  # as a share of the axis
MOST_SAMPLES = 300
EVEN = 1000.0  # a margin so wide that the axis isn't stretched

_T = np.linspace(0.0, 1.0, 33)
# Row d of `_QUINTIC @ (f, f', f'' at 0, then at 1)` is the interpolant's d-th derivative at each of _T.
_powers = [np.polynomial.Polynomial.basis(degree) for degree in range(6)]
_terms = np.array([[power.deriv(order)(_T) for power in _powers] for order in range(3)]).transpose(0, 2, 1)
_COEFFICIENTS = np.linalg.inv(np.vstack([_terms[:, 0], _terms[:, -1]]))
_QUINTIC = _terms @ _COEFFICIENTS


@dataclass(frozen=True)
class Axis:
    """A scale from 0 to 1 for a smoothing constant, stretched near 1, where a history of T purchases
    responds to changes of about 1/T."""

    position: int
    lower: float
    upper: float
    margin: float
    features: tuple[Dynamic, ...]  # whose coefficients move with it

    @classmethod
    def of(cls, problem: Problem, position: int) -> Axis:
        likelihood = problem.likelihood
        features = [each for each in likelihood.design.dynamic if each.gammas[0] == position]
        entry = likelihood.parameters.entries[position]
        margin = EVEN if entry.kind == "power" else 1 / max(problem.tally.longest, 4)
        return cls(position, entry.lower, entry.upper, margin, tuple(features) if likelihood.concave else ())

    def moved(self, theta: Floats, u: float) -> Floats:
        """θ with the constant at u, and β much as it was."""
        theta, gamma = theta.copy(), self.gamma(u)
        for each in self.features:
            theta[each.position] *= min(2.0, self.unit(each, gamma) / self.unit(each, theta[self.position]))
        theta[self.position] = gamma
        return theta

    def unit(self, feature: Dynamic, gamma: float) -> float:
        """The feature's unit as histories of a limited length feel it, which is never 0."""
        return 1 + self.margin - gamma if feature.term.counting else 1.0

    @property
    def length(self) -> float:
        return math.log(self._room / (1 + self.margin - self.upper))

    @property
    def _room(self) -> float:
        return 1 + self.margin - self.lower

    def gamma(self, u: float) -> float:
        return self.upper if u >= 1 else self.lower - self._room * math.expm1(-u * self.length)

    def place(self, gamma: float) -> float:
        return min(1.0, -math.log1p((self.lower - gamma) / self._room) / self.length)

    def speed(self, gamma: float) -> float:
        """dγ/du."""
        return (1 + self.margin - gamma) * self.length


@dataclass(frozen=True)
class Section:
    """The best fit with one constant held at `u` on its axis. Derivatives are by u."""

    u: float
    point: Point
    slope: float
    curvature: float
    tangent: Floats
    regular: bool  # the fit is finite and unique, so its derivatives mean something


def section(problem: Problem, axis: Axis, u: float, start: Floats, held: list[int]) -> Job[Section]:
    theta, at = start.copy(), axis.position
    theta[at] = axis.gamma(u)
    return _section_at(problem, axis, u, (yield from problem.climb(theta, [at, *held], ROUGH)), held)


def _section_at(problem: Problem, axis: Axis, u: float, point: Point, held: list[int]) -> Section:
    parameters, theta, at = problem.likelihood.parameters, point.theta, axis.position
    hessian = point.evaluation.hessian
    room = np.where(parameters.free_except([at, *held]) & ~parameters.on_bound(point.theta), np.inf, 0.0)
    tangent = np.empty(len(theta))
    newton_step(hessian[at], hessian, -room, room, tangent)
    tangent[at] = 1.0
    speed = axis.speed(theta[at])
    slope = float(point.evaluation.gradient[at] + hessian[at] @ point.step) * speed
    curvature = float(hessian[at] @ tangent) * speed**2 - slope * axis.length
    regular = point.status in ("converged", "stalled") and point.evaluation.reach(tangent * speed) < 1e4
    return Section(u, point, slope, curvature, tangent * speed, bool(regular))


def _ends(left: Section, right: Section) -> Floats:
    h = right.u - left.u
    return np.array([x for s in (left, right) for x in (s.point.value, s.slope * h, s.curvature * h * h)])


def _shape(left: Section, right: Section) -> Floats:
    """(3, len(_T)) the interpolant and two derivatives, on a scale where the gap has length 1."""
    return _QUINTIC @ _ends(left, right)


class Profile:
    def __init__(self, problem: Problem, axis: Axis, start: Floats, most_samples: int = MOST_SAMPLES) -> None:
        self.problem, self.axis, self.start = problem, axis, start
        self.sections: list[Section] = []
        # The first gaps are as wide as they may be, given that each will be halved at least once.
        count = max(4, math.ceil(axis.length / (2 * WIDEST_GAP)))
        places = np.linspace(0.0, 1.0, count + 1).tolist()
        self.sample([places.pop(at) for at in (-1, count // 2, 0)])  # these give the rest good starts
        self.sample(places)
        gaps = list(pairwise(self.sections))
        while gaps and len(self.sections) + len(gaps) <= most_samples:
            problem.progress.show("Searching for maxima", 1 - len(gaps) / (len(self.sections) + 1))
            middles = self.sample([(left.u + right.u) / 2 for left, right in gaps])
            gaps = [g for (a, b), m in zip(gaps, middles, strict=True) for g in self._unsettled(a, m, b)]

    def sample(self, places: list[float]) -> list[Section]:
        found = self.problem.run(section(self.problem, self.axis, u, self.guess(u), []) for u in places)
        self._add(found)
        return found

    def add_top(self, point: Point) -> Section:
        top = _section_at(
            self.problem, self.axis, self.axis.place(point.theta[self.axis.position]), point, []
        )
        self._add([top])
        return top

    def _add(self, found: list[Section]) -> None:
        self.sections = sorted(
            {each.u: each for each in self.sections + found}.values(), key=lambda each: each.u
        )

    def polynomials(self) -> Floats:
        """(gaps, 6) the interpolant in each gap, in powers of the share of it that lies behind."""
        ends = np.array([_ends(*pair) for pair in pairwise(self.sections)])
        first = ends[:, 0].copy()
        ends[:, ::3] -= first[:, None]  # or rounding in so large a number would swamp the rest
        return ends @ _COEFFICIENTS.T + np.outer(first, np.eye(6)[0])

    def _unsettled(self, left: Section, middle: Section, right: Section) -> list[tuple[Section, Section]]:
        """The halves of a gap in which the interpolant's error could hide a stationary point."""
        halves, h = [(left, middle), (middle, right)], middle.u - left.u
        if not (left.regular and middle.regular and right.regular):
            return [(a, b) for a, b in halves if (a.regular or b.regular) and h > 1 / 64]
        value, slope, curvature = _shape(left, right)[:, len(_T) // 2]
        error = max(
            abs(value - middle.point.value),
            abs(slope / 2 - middle.slope * h),
            abs(curvature / 4 - middle.curvature * h * h) / 4,
        )
        if h <= NARROWEST_GAP or error < 1e-12 * self.problem.tally.weight:
            return []
        return [(a, b) for a, b in halves if not _settled(_shape(a, b), error)]

    def guess(self, u: float) -> Floats:
        """θ at the best fit for u, interpolated from the samples."""
        regular = [each for each in self.sections if each.regular]
        after = bisect(regular, u, key=lambda each: each.u)
        if not 0 < after < len(regular):
            return self.axis.moved(
                regular[min(after, len(regular) - 1)].point.theta if regular else self.start, u
            )
        left, right = regular[after - 1], regular[after]
        h = right.u - left.u
        t, chord = (u - left.u) / h, right.point.theta - left.point.theta
        bend = (1 - t) * (left.tangent * h - chord) - t * (right.tangent * h - chord)
        theta = left.point.theta + t * chord + t * (1 - t) * bend
        theta[self.axis.position] = self.axis.gamma(u)
        return theta

    def peaks(self) -> list[Floats]:
        """A start beside each maximum that the samples show."""
        return [self.guess(u) for u in self.turns(1)]

    def turns(self, sign: int) -> list[float]:
        """Where the samples show a maximum or, for a `sign` of -1, a minimum. The ends are included."""
        first, last = self.sections[0], self.sections[-1]
        ends = ((first, -sign), (last, sign))
        places = [end.u for end, outward in ends if end.regular and end.slope * outward >= 0]
        for left, right in pairwise(self.sections):
            if left.regular and right.regular:
                slope = sign * _shape(left, right)[1]
                for i in np.flatnonzero((slope[:-1] > 0) & (slope[1:] <= 0)):
                    t = _T[i] + _T[1] * slope[i] / (slope[i] - slope[i + 1])
                    places.append(left.u + t * (right.u - left.u))
            elif left.regular and sign * left.slope > 0:
                places.append(left.u)
            elif right.regular and sign * right.slope < 0:
                places.append(right.u)
        return places

    def curve(self) -> tuple[Floats, Floats]:
        """γ and the interpolated profile, dense enough to draw."""
        gaps = [(a, b) for a, b in pairwise(self.sections) if a.regular and b.regular]
        places = np.array([a.u + _T[::4] * (b.u - a.u) for a, b in gaps]).ravel()
        values = np.array([_shape(a, b)[0, ::4] for a, b in gaps]).ravel()
        places, first = np.unique(places, return_index=True)
        return np.array([self.axis.gamma(u) for u in places]), values[first]


def _settled(shape: Floats, error: float) -> bool:
    """Whether, all along a gap, either the slope or the curvature is clear of zero by more than the error."""
    return bool(np.maximum(np.abs(shape[1]), np.abs(shape[2]) / 4).min() > error)
