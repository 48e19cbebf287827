"""The mixed logit's search: rough climbs with few draws, then more draws at each distinct end."""

import math
from functools import partial

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Job, Point, Problem, ascend
from brandchoice.estimation.search import Peak
from brandchoice.kernels.draws import CENSORED, LANES
from brandchoice.models.mixed_likelihood import MixedLogit, power_of_two

SIMULATION_ERROR = 0.35  # the aim for the log-likelihood's standard deviation between sets of draws
FIRST_DRAWS, MOST_AUTOMATIC_DRAWS = 128, 1 << 14


def mixed_peaks(
    problem: Problem, likelihood: MixedLogit, starts: list[Floats], varying_gamma: int
) -> list[Peak]:
    """Best first. The first `varying_gamma` starts differ mainly in γ."""
    peaks = [
        _sharpen(problem, likelihood, peak)
        for peak in _rough_peaks(problem, likelihood, starts, varying_gamma)
    ]
    return _merged(sorted(peaks, key=lambda peak: -peak.point.value), problem.tally.mean_weight)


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
    """Where the first climb ended, but with this start's γ, which saves most of a second climb's steps."""
    theta = found.copy()
    for each in likelihood.design.dynamic:
        at = each.position
        theta[each.gammas] = start[each.gammas]
        if likelihood.layout.is_logged(at):
            theta[at] = start[at]
        elif first_start[at]:
            theta[likelihood.in_units_of(each.feature.name)] *= start[at] / first_start[at]
    return np.where(likelihood.parameters.free, theta, found)


def _sharpen(problem: Problem, likelihood: MixedLogit, peak: Peak) -> Peak:
    """Fixes the draws at a rough optimum, adds draws until the error is small, and climbs to the top."""
    tally, theta = problem.tally, peak.point.theta
    unit = tally.mean_weight
    # What matters to the estimates is the error per household, so a very large panel may have more in all.
    aim = SIMULATION_ERROR * unit * max(1.0, math.sqrt(tally.households / 2000))
    draws = min(power_of_two(likelihood.asked_draws or FIRST_DRAWS), FIRST_DRAWS)
    for _ in range(12):
        problem.progress.show(f"Refining with {draws:,} draws")
        fine = likelihood.using(draws, theta)
        bounds = problem.bounds(theta, likelihood.parameters.free)
        near = partial(_near_top, 1e-3 * unit)
        point = problem.solve(ascend(fine, theta, *bounds, tally.weight, near, patience=6))
        found = Peak(point, peak.hits, fine, {"draws": draws})
        anchor, theta = theta, likelihood.layout.with_positive_spreads(point.theta)
        if not point.exact and CENSORED in likelihood.layout.link and not likelihood.by_scores:
            likelihood = likelihood.with_outer_product()  # the kink's noise has swamped a weak curvature
            continue
        if point.status == "runaway":
            break
        if not _near(anchor, found, 16 * unit):
            continue  # it moved far, so place the draws again
        wanted = power_of_two(likelihood.asked_draws or draws)
        if wanted == draws:
            error = found.details["simulation_error"] = _simulation_error(problem, fine, point.theta)
            if likelihood.asked_draws or error <= aim or draws == MOST_AUTOMATIC_DRAWS:
                return found
            wanted = min(MOST_AUTOMATIC_DRAWS, power_of_two(draws * (error / aim) ** 1.2))
        draws = wanted
    found.details["simulation_error"] = _simulation_error(problem, fine, point.theta)
    return found


def _near_top(enough: float, point: Point) -> bool:
    return point.exact and point.rise < enough and point.reach < 1


def _simulation_error(problem: Problem, likelihood: MixedLogit, theta: Floats) -> float:
    count = 2 if problem.tally.households >= 1000 else 3 if problem.tally.households >= 200 else 6
    return math.sqrt(problem.total(partial(likelihood.replicates, theta, count)).var(axis=0, ddof=1).sum())
