"""The mixed logit's search: rough climbs with few draws, then more draws at each distinct end."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.estimation.optimiser import Job, Point, Problem, ascend
from brandchoice.estimation.search.peaks import Peak
from brandchoice.estimation.search.spreads import vanished
from brandchoice.kernels.draws import CENSORED, LANES
from brandchoice.models.mixed.likelihood import MixedLogit, power_of_two

SIMULATION_ERROR = 0.35  # the aim for the log-likelihood's standard deviation between sets of draws
MOST_ROUNDS = 24
TRUSTED = 1.0  # in utility: how far each parameter may move before the draws are placed again
FIRST_DRAWS, MOST_AUTOMATIC_DRAWS = 128, 1 << 14


def mixed_peaks(
    problem: Problem, likelihood: MixedLogit, starts: list[Floats], varying_gamma: int
) -> list[Peak]:
    """Best first. The first `varying_gamma` starts differ mainly in γ."""
    peaks: list[Peak] = []
    for rough in sorted(_rough_peaks(problem, likelihood, starts, varying_gamma), key=lambda p: -p.height):
        peaks += filter(None, [_sharpen(problem, likelihood, rough, peaks)])
    return _merged(sorted(peaks, key=lambda peak: -peak.height), problem.tally.mean_weight)


def _near(theta: Floats, peak: Peak, weight: float) -> bool:
    """Within about two standard errors, over all parameters together."""
    apart = theta - peak.point.theta
    return abs(float(apart @ peak.point.evaluation.hessian @ apart)) < 4 * weight


def _merged(peaks: list[Peak], weight: float) -> list[Peak]:
    kept: list[Peak] = []
    for peak in peaks:
        same = next((other for other in kept if _near(peak.point.theta, other, weight)), None)
        if same:
            same.hits += peak.hits
        else:
            kept.append(peak)
    return kept


def _rough_peaks(
    problem: Problem, likelihood: MixedLogit, starts: list[Floats], varying_gamma: int
) -> list[Peak]:
    """Climbs with few draws, until a step would gain less than their noise."""
    rough, unit = likelihood.using(LANES), problem.tally.mean_weight
    enough = unit * max(1.0, math.sqrt(problem.tally.households) / 20)
    peaks: list[Peak] = []

    def done(point: Point) -> bool:
        theta = likelihood.layout.with_positive_spreads(point.theta)
        return point.rise < enough or any(_near(theta, peak, 4 * unit) for peak in peaks)

    def climb(start: Floats) -> Job[Peak]:
        bounds = problem.bounds(start, likelihood.parameters.free)
        point = yield from ascend(rough, start, *bounds, problem.tally.weight, done, patience=5)
        point.theta = likelihood.layout.with_positive_spreads(point.theta)
        return Peak(point)

    peaks.append(problem.solve(climb(starts[0])))
    found = peaks[0].point.theta
    varied = [_with_history_of(likelihood, start, starts[0], found) for start in starts[1:varying_gamma]]
    return _merged(peaks + problem.run(map(climb, varied + starts[varying_gamma:])), 4 * unit)


def _with_history_of(likelihood: MixedLogit, start: Floats, first_start: Floats, found: Floats) -> Floats:
    """Where the first climb ended, but with this start's γ and κ, which saves most of a second climb."""
    theta = np.where(likelihood.parameters.nuisances, start, found)
    for each in likelihood.design.dynamic:
        at = each.position
        theta[each.gammas] = start[each.gammas]
        if likelihood.layout.is_logged(at):
            theta[at] = start[at]
        elif first_start[at]:
            theta[likelihood.in_units_of(each.feature.name)] *= start[at] / first_start[at]
    return np.where(likelihood.parameters.free, theta, found)


def _sharpen(problem: Problem, likelihood: MixedLogit, peak: Peak, known: list[Peak]) -> Peak | None:
    """Fixes the draws at a rough optimum, adds draws until the error is small, and climbs to the top.
    If that is one of those `known`, it gets the hits instead."""
    tally, point, theta = problem.tally, peak.point, peak.point.theta
    unit = tally.mean_weight
    # What matters to the estimates is the error per household, so a very large panel may have more in all.
    aim = SIMULATION_ERROR * unit * max(1.0, math.sqrt(tally.households / 2000))
    draws = min(power_of_two(likelihood.asked_draws or FIRST_DRAWS), FIRST_DRAWS)
    rate = float(np.clip(1 + len(likelihood.layout.random) / 16, 1.2, 1.8))  # Sobol points gain less in many

    def reached(point: Point) -> Peak | None:
        top = likelihood.layout.with_positive_spreads(point.theta)
        return next((each for each in known if _near(top, each, unit)), None)

    for last_round in [False] * (MOST_ROUNDS - 1) + [True]:
        problem.progress.show(f"Refining with {draws:,} draws")
        fine = likelihood.using(draws, theta)
        room = _room(problem, likelihood, point)
        point = problem.solve(_polish(problem, fine, theta, room, reached))
        if same := reached(point):
            same.hits += peak.hits
            return None
        found = Peak(point, peak.hits, fine, {"draws": draws})
        anchor, theta = theta, likelihood.layout.with_positive_spreads(point.theta)
        if not last_round and point.status != "runaway":
            if not point.exact and CENSORED in likelihood.layout.link and not likelihood.by_scores:
                likelihood = likelihood.with_outer_product()  # the kink's noise has swamped a weak curvature
                continue
            if not _near(anchor, found, 16 * unit) or (np.abs(point.theta - anchor) > 0.99 * room).any():
                continue  # it moved far, so place the draws again
            if draws < (wanted := power_of_two(likelihood.asked_draws or draws)):
                draws = wanted
                continue
        found.value, error = _afresh(problem, fine, point.theta)
        found.details["simulation_error"] = error
        if likelihood.asked_draws or error <= aim:
            break
        if last_round or point.status == "runaway" or draws == MOST_AUTOMATIC_DRAWS:
            found.details["missed_aim"] = aim
            break
        if not likelihood.defensive and error > 3 * aim and _gains_by_defence(problem, fine, theta, error):
            likelihood = likelihood.defended()
        else:
            draws = min(MOST_AUTOMATIC_DRAWS, power_of_two(draws * min(8.0, (error / aim) ** rate)))
    return found


def _gains_by_defence(problem: Problem, likelihood: MixedLogit, theta: Floats, error: float) -> bool:
    """It does where some posteriors are far from normal, but not where the dimensions are just many."""
    return _afresh(problem, likelihood.defended(), theta)[1] < 0.8 * error


def _room(problem: Problem, likelihood: MixedLogit, point: Point) -> Floats:
    """Far from where draws were placed they miss mass. That only deters a climb, unless the integral is
    one that is subtracted."""
    parameters, tally = likelihood.parameters, problem.tally
    if not likelihood.learns_from_warmup or tally.without_warmup == tally.households:
        return np.full(len(parameters), np.inf)
    room = TRUSTED / np.maximum(point.evaluation.spread, 1e-100)
    return np.where(np.isfinite(parameters.upper), np.inf, room)


def _polish(
    problem: Problem, likelihood: MixedLogit, theta: Floats, room: Floats, reached: Callable[[Point], object]
) -> Job[Point]:
    """Climbs to the top, or until a known one is `reached`. Spreads that vanish are set to 0 and held."""
    unit, free = problem.tally.mean_weight, likelihood.parameters.free
    least, most = theta - room, theta + room
    while True:

        def done(point: Point, free: Bools = free) -> bool:
            near = point.exact and point.rise < 1e-3 * unit and point.reach < 1
            return (
                near
                or bool(reached(point))
                or (point.rise < 1e-3 * unit and bool(vanished(likelihood, point, unit)[free].any()))
            )

        lower, upper = problem.bounds(theta, free)
        lower, upper = (
            np.where(free, np.maximum(lower, least), theta),
            np.where(free, np.minimum(upper, most), theta),
        )
        point = yield from ascend(likelihood, theta, lower, upper, problem.tally.weight, done, patience=6)
        gone = vanished(likelihood, point, unit) & free
        if not gone.any():
            return point
        theta, free = np.where(gone, 0.0, point.at), free & ~gone


def _afresh(problem: Problem, likelihood: MixedLogit, theta: Floats) -> tuple[float, float]:
    """The log-likelihood over new sets of draws, which θ wasn't fitted to, and the error of one set."""
    households = problem.tally.households
    count = 6 if households < 200 or likelihood.defensive else 3 if households < 1000 else 2
    sums = problem.total(partial(likelihood.replicates, theta, count))
    return float(sums.sum() / count), math.sqrt(sums.var(axis=0, ddof=1).sum())
