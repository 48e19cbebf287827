"""The search for every maximum of a likelihood that is concave once its smoothing constants are held."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.covariance import Scored
from brandchoice.estimation.optimiser import ROUGH, Job, Point, Problem
from brandchoice.estimation.search.profile import MOST_SAMPLES, Axis, Profile
from brandchoice.models.likelihood import Likelihood

GRID_POINTS = 36  # for several constants at once
JOINED = 0.05  # a squared distance, in standard errors
SAMPLES_WITH_SEVERAL = 33  # per profile, which is then neither smooth nor the only source of starts


@dataclass
class Peak:
    point: Point
    hits: int = 1
    likelihood: Likelihood | None = None  # where it has its own draws
    details: dict[str, float] = field(default_factory=dict)
    value: float | None = None  # where it is known better than the climb's own draws give it
    exactly: Callable[[], Job[Peak]] | None = None  # finishes a climb that took short cuts
    scored: Scored | None = None  # once it has been examined

    @property
    def height(self) -> float:
        return self.point.value if self.value is None else self.value


@dataclass
class Findings:
    """The distinct ends of all climbs so far, best first."""

    problem: Problem
    peaks: list[Peak] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)

    @property
    def best(self) -> Point:
        return self.peaks[0].point

    def add(self, point: Point, hits: int = 1) -> None:
        for peak in self.peaks:
            if self._same(point, peak.point):
                peak.hits += hits
                edge = 1e-4 * self.problem.tally.mean_weight  # for an end that has converged
                peak.point = max(peak.point, point, key=lambda p: p.value + edge * (p.status == "converged"))
                break
        else:
            self.peaks.append(Peak(point, hits))
        self.peaks.sort(key=lambda peak: -peak.point.value)

    def _same(self, a: Point, b: Point) -> bool:
        """Whether the two are level, and so close that the top between them is flat."""
        tally, apart = self.problem.tally, a.theta - b.theta
        tolerance = (1e-2 if "stalled" in (a.status, b.status) else 1e-6) * tally.mean_weight
        tolerance += 1e-11 * abs(a.value)
        if abs(a.value - b.value) > tolerance:
            return False
        bend = abs(float(apart @ a.evaluation.hessian @ apart))
        relabelled = self.problem.likelihood.by_household  # classes may come out in any order
        return relabelled or "runaway" in (a.status, b.status) or bend < 100 * tolerance

    def climb_from(self, starts: list[Floats], stage: str = "", hits: list[int] | None = None) -> None:
        """`hits` says how many starts each of these stands for."""
        counts, bound_for = hits or [1] * len(starts), dict[int, Point]()

        def polish(k: int) -> Job[Point]:
            def joins(point: Point) -> bool:
                """Near a top, a climb that is bound for the same place as another leaves the rest to it."""
                bound_for.pop(k, None)
                if point.exact and point.reach < 0.5 and not self.problem.likelihood.design.kinked:
                    for other, theirs in bound_for.items():
                        apart = point.theta - theirs.theta
                        if (
                            -apart @ point.evaluation.hessian @ apart
                            < JOINED * self.problem.tally.mean_weight
                            and point.evaluation.reach(apart) < 0.1
                        ):
                            counts[other], counts[k] = counts[other] + counts[k], 0
                            return True
                    bound_for[k] = point
                return False

            point = yield from self.problem.climb(starts[k], also=joins)
            if self.problem.twins:
                ordered = self.problem.likelihood.design.in_order(point.theta)
                point = (yield from self.problem.climb(ordered)) if (ordered != point.theta).any() else point
            if (
                point.status == "stalled"
            ):  # on a kink in a smoothing constant, where the rest can still improve
                point = yield from self.problem.climb(
                    point.theta, self.problem.likelihood.parameters.smoothing
                )
                point.status = "stalled" if point.status == "converged" else point.status
            return point

        for point, count in zip(
            self.problem.run(map(polish, range(len(starts))), stage), counts, strict=True
        ):
            if count:
                self.add(point, count)


def search(problem: Problem, start: Floats, profiles: bool = True) -> Findings:
    """With several smoothing constants, `profiles=False` leaves out the scan along each."""
    findings = Findings(problem)
    axes = [Axis.of(problem, at) for at in problem.likelihood.parameters.smoothing]
    if not axes:
        findings.climb_from([start])
        return findings
    several = len(axes) > 1
    if several:
        findings.climb_from(_grid_starts(problem, axes, start))
    most = SAMPLES_WITH_SEVERAL if several or problem.likelihood.design.kinked else MOST_SAMPLES
    for axis in axes if profiles or not several else ():
        profile = Profile(
            problem,
            axis,
            findings.best.theta if several and findings.best.status != "runaway" else start,
            most,
        )
        findings.profiles.append(profile)
        findings.climb_from(profile.peaks())
        # A runaway above every maximum means that there is no best fit; the checks report it.
        highest = max((each.point for each in profile.sections), key=lambda point: point.value)
        if not findings.peaks or highest.value > findings.best.value + 1e-7 * problem.tally.weight:
            findings.climb_from([highest.theta])
    return findings


def _grid_starts(problem: Problem, axes: list[Axis], start: Floats) -> list[Floats]:
    """Fits on a coarse grid over all constants: those that beat their neighbours, and the top few."""
    held = [axis.position for axis in axes]
    side = int(GRID_POINTS ** (1 / len(axes)) + 1e-9)
    if side >= 2 + len(problem.twins):
        places = (np.array(list(product(range(side), repeat=len(axes)))) + 0.3) / (side - 0.4)
    else:
        places = np.random.default_rng(0).random((GRID_POINTS, len(axes)))
    for short, long in problem.twins:
        places = places[places[:, held.index(short.gammas[0])] < places[:, held.index(long.gammas[0])]]

    def fit_at(place: Floats, origin: Floats) -> Job[Point]:
        theta = origin
        for axis, u in zip(axes, place, strict=True):
            theta = axis.moved(theta, u)
        return problem.climb(
            theta,
            held,
            10 * ROUGH,
            lambda p: p.reach < 1.5 and p.rise * p.reach < 3 * problem.tally.mean_weight,
        )

    problem.progress.show("Searching for maxima")
    middle = places[len(places) // 2] if problem.twins else np.full(len(axes), 0.5)
    centre = problem.solve(fit_at(middle, start))
    points = problem.run(
        fit_at(place, centre.theta if centre.status == "converged" else start) for place in places
    )
    values = np.array([point.value for point in points])
    near = np.linalg.norm(places[:, None] - places, axis=2) < 1.01 / (max(side, 2) - 0.4)
    chosen = {
        *np.flatnonzero(values >= np.where(near, values, -np.inf).max(axis=1)),
        *np.argsort(-values)[:2],
    }
    return [points[i].theta for i in sorted(chosen)]
