"""The search in models that aren't concave even with γ held: many starts, and the distinct ends."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation import checks
from brandchoice.estimation.optimiser import ROUGH, Job, Point, Problem, ascend
from brandchoice.estimation.profile import Axis
from brandchoice.estimation.search import Findings, Peak
from brandchoice.kernels.draws import LANES
from brandchoice.models.latent_class import LatentClassLogit
from brandchoice.models.likelihood import Pilot
from brandchoice.models.logit import Logit
from brandchoice.models.mixed_likelihood import MixedLogit, power_of_two

PLACES = (0.5, 0.08, 0.92, 0.28, 0.72)  # on each smoothing constant's axis
SIMULATION_ERROR = 0.35  # the aim for the log-likelihood's standard deviation between sets of draws
FIRST_DRAWS, MOST_AUTOMATIC_DRAWS = 128, 1 << 14


def pilot_fits(problem: Problem, start: Floats) -> Pilot:
    """The plain logit at values of γ across its range."""
    plain = replace(problem, likelihood=Logit(problem.likelihood.design))
    parameters = plain.likelihood.parameters
    axes, thetas = [Axis.of(plain, at) for at in parameters.smoothing], []
    for k in range(len(PLACES) if axes else 1):
        thetas.append(start.copy())
        for offset, axis in enumerate(axes):
            thetas[-1][axis.position] = axis.gamma(PLACES[k * (1 + offset) % len(PLACES)])
    points = plain.run(plain.climb(theta, parameters.smoothing, ROUGH) for theta in thetas)
    checks.check_finite(parameters, points[0])
    per_occasion = np.abs(np.diag(points[0].evaluation.hessian)) / problem.tally.weight
    units = 1 / np.sqrt(np.maximum(per_occasion, 1e-300))
    units[: len(problem.likelihood.design.with_constant)] = 2.0
    return Pilot([point.theta for point in points if point.status == "converged"], units / 2)


def multistart(problem: Problem, start: Floats, seed: int) -> Findings:
    likelihood, parameters = problem.likelihood, problem.likelihood.parameters
    problem.progress.show("Climbing from several starts")
    starts = likelihood.starts(pilot_fits(problem, start), np.random.default_rng(seed))
    starts = [np.where(parameters.free, each, parameters.start) for each in starts]
    findings = Findings(problem)
    if isinstance(likelihood, MixedLogit):
        findings.peaks = [
            _sharpen(problem, likelihood, peak) for peak in _rough_peaks(problem, likelihood, starts)
        ]
        findings.peaks = _merged(sorted(findings.peaks, key=lambda peak: -peak.point.value))
        return findings
    findings.climb_from(starts)
    if isinstance(likelihood, LatentClassLogit):
        problem.run(_order_classes(problem, likelihood, peak) for peak in findings.peaks)
    return findings


def _order_classes(problem: Problem, likelihood: LatentClassLogit, peak: Peak) -> Job[None]:
    sizes = yield partial(likelihood.class_sizes, peak.point.theta)
    order = np.arange(len(sizes)) if likelihood.labelled else np.argsort(-sizes, kind="stable")
    if (np.diff(order) < 0).any():
        peak.point = yield from problem.climb(likelihood.relabelled(peak.point.theta, order))
    peak.details = {f"class{s + 1}:share": float(sizes[at] / sizes.sum()) for s, at in enumerate(order)}


def _near(theta: Floats, peak: Peak, weight: float) -> bool:
    """Within about two standard errors, over all parameters together."""
    apart = theta - peak.point.theta
    return abs(float(apart @ peak.point.evaluation.hessian @ apart)) < 4 * weight


def _merged(peaks: list[Peak]) -> list[Peak]:
    kept: list[Peak] = []
    for peak in peaks:
        same = next((other for other in kept if _near(peak.point.theta, other, peak.unit)), None)
        if same:
            same.hits += peak.hits
        else:
            kept.append(peak)
    return kept


def _rough_peaks(problem: Problem, likelihood: MixedLogit, starts: list[Floats]) -> list[Peak]:
    """Climbs with few draws, until a step would gain less than their noise."""
    rough, unit = likelihood.using(LANES), problem.tally.weight / problem.tally.occasions
    enough = unit * max(1.0, math.sqrt(problem.tally.households) / 20)
    peaks: list[Peak] = []

    def done(point: Point) -> bool:
        theta = likelihood.layout.with_positive_spreads(point.theta)
        return point.rise < enough or any(_near(theta, peak, 4 * unit) for peak in peaks)

    def climb(start: Floats) -> Job[Peak]:
        bounds = problem.bounds(start, likelihood.parameters.free)
        point = yield from ascend(rough, start, *bounds, problem.tally.weight, done, patience=5)
        point.theta = likelihood.layout.with_positive_spreads(point.theta)
        return Peak(point, unit=4 * unit)

    peaks.append(problem.solve(climb(starts[0])))
    # Starts that are there to vary γ take the rest from the first climb, which saves most of their steps.
    design, found = likelihood.design, peaks[0].point.theta
    history = [at for each in design.dynamic for at in (each.position, *each.gammas)]
    for start in starts[1 : len(PLACES) if history else 1]:
        moved = start[history]
        start[:] = found
        start[history] = moved
        for each in design.dynamic:
            first, *spreads = likelihood.in_units_of(each.feature.name) or [each.position]
            if not likelihood.layout.is_logged(first) and starts[0][first]:
                start[[first, *spreads]] = found[[first, *spreads]] * start[first] / starts[0][first]
    starts = [np.where(likelihood.parameters.free, start, found) for start in starts]
    return _merged(peaks + problem.run(map(climb, starts[1:])))


def _sharpen(problem: Problem, likelihood: MixedLogit, peak: Peak) -> Peak:
    """Fixes the draws at a rough optimum, adds draws until the error is small, and climbs to the top."""
    tally, theta = problem.tally, peak.point.theta
    unit = tally.weight / tally.occasions
    # What matters to the estimates is the error per household, so a very large panel may have more in all.
    aim = SIMULATION_ERROR * unit * max(1.0, math.sqrt(tally.households / 2000))
    draws = min(power_of_two(likelihood.asked_draws or FIRST_DRAWS), FIRST_DRAWS)
    for _ in range(12):
        problem.progress.show(f"Refining with {draws:,} draws")
        fine = likelihood.using(draws, theta)
        bounds, near = problem.bounds(theta, likelihood.parameters.free), partial(_near_top, 1e-3 * unit)
        point = problem.solve(ascend(fine, theta, *bounds, tally.weight, near, patience=6))
        found = Peak(point, peak.hits, unit, fine, {"draws": draws})
        anchor, theta = theta, likelihood.layout.with_positive_spreads(point.theta)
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
