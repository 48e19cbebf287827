"""The mixed logit's search: rough climbs with few draws, then more draws at each distinct end."""

import math
from collections.abc import Callable
from functools import partial
from itertools import count

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Job, Point, Problem, ascend
from brandchoice.estimation.search.peaks import Peak
from brandchoice.estimation.search.probes import FAR_BELOW
from brandchoice.estimation.search.rough import crowding, merged, near, noise, rough_peaks
from brandchoice.estimation.search.spreads import vanished
from brandchoice.estimation.secant import enough_households, quickest
from brandchoice.kernels.draws import CENSORED
from brandchoice.models.likelihood import Objective
from brandchoice.models.mixed.likelihood import MANY, MixedLogit, power_of_two

SIMULATION_ERROR = 0.35  # the aim for the log-likelihood's standard deviation between sets of draws
MOST_ROUNDS = 24
TRUSTED = 1.0  # in utility: how far each parameter may move before the draws are placed again
CURVED_DRAWS = 1024  # enough for a Hessian, where posteriors are near normal
SPARE_WORK = 5_000_000  # offers times draws, which take a few hundredths of a second
SECANT_STEPS, LESSER_STEPS = 8, 16
FIRST_DRAWS, MOST_AUTOMATIC_DRAWS = 128, 1 << 14


def mixed_peaks(
    problem: Problem, likelihood: MixedLogit, starts: list[Floats], varying_gamma: int
) -> list[Peak]:
    """Best first. The first `varying_gamma` starts differ mainly in γ."""
    peaks: list[Peak] = []
    ends = sorted(rough_peaks(problem, likelihood, starts, varying_gamma), key=lambda peak: -peak.height)
    for rough in ends:
        if ends[0].height - rough.height < FAR_BELOW * noise(problem):
            peaks += filter(None, [_sharpen(problem, likelihood, rough, peaks)])
    peaks = merged(sorted(peaks, key=lambda peak: -peak.height), problem.tally.mean_weight)
    for peak in peaks:
        peak.exactly = partial(_exactly, problem, peak)
    return peaks


def _exactly(problem: Problem, peak: Peak) -> Job[Peak]:
    """Climbs on with true Hessians and all the draws. Scores alone can't tell a saddle from a top."""
    assert isinstance(peak.likelihood, MixedLogit) and peak.value is not None
    own = peak.likelihood.using(int(peak.details["draws"]), peak.likelihood.anchor)
    room = _room(problem, own, peak.point)
    point = yield from _polish(problem, own, own, peak.point.theta, room, lambda point: False)
    return Peak(point, peak.hits, own, peak.details, peak.value + point.value - peak.point.value)


def _sharpen(problem: Problem, likelihood: MixedLogit, peak: Peak, known: list[Peak]) -> Peak | None:
    """Fixes the draws at a rough optimum, adds draws until the error is small, and climbs to the top.
    If that is one of those `known`, it gets the hits instead."""
    tally, point, theta = problem.tally, peak.point, peak.point.theta
    unit, anchor, visited = tally.mean_weight, theta, set[bytes]()
    # What matters to the estimates is the error per household, so a very large panel may have more in all.
    aim = SIMULATION_ERROR * unit * max(1.0, math.sqrt(tally.households / 2000))
    draws = min(power_of_two(likelihood.asked_draws or FIRST_DRAWS), FIRST_DRAWS)
    rate = float(np.clip(1 + len(likelihood.layout.random) / 16, 1.2, 1.8))  # Sobol points gain less in many

    def reached(point: Point) -> Peak | None:
        top = likelihood.layout.with_positive_spreads(point.theta)
        return next((each for each in known if near(top, each, unit * crowding(problem))), None)

    def lags(point: Point) -> bool:
        """A climb that still crawls, well below another's top, is on a ridge that isn't worth following."""
        behind = known[0].height - point.value if known else 0.0
        return len(visited) > LESSER_STEPS and behind > 10 * (unit + point.rise)

    def ends(point: Point) -> bool:
        visited.add(point.at.tobytes())
        return bool(reached(point)) or lags(point)

    for last_round in [False] * (MOST_ROUNDS - 1) + [True]:
        problem.progress.show(f"Refining with {draws:,} draws")
        fine, room = likelihood.using(draws, anchor), _room(problem, likelihood, point)
        hessian = point.evaluation.hessian if point.exact and draws > FIRST_DRAWS else None
        objective = quickest(fine, tally.households, hessian)
        point = problem.solve(_polish(problem, fine, objective, theta, room, ends))
        if same := reached(point):
            same.hits += peak.hits
            return None
        if lags(point):
            return None
        found = Peak(point, peak.hits, fine.using(_draws_for_errors(problem, fine), anchor), {"draws": draws})
        theta = likelihood.layout.with_positive_spreads(point.theta)
        far = not near(anchor, found, 16 * unit) or (np.abs(point.theta - anchor) > 0.99 * room).any()
        # Placing draws is dear. With many households θ has hardly moved, so their places can stay.
        steady = enough_households(likelihood.parameters, tally.households) and not likelihood.defensive
        if far or not steady or np.isfinite(room).any() or (theta != point.theta).any():
            anchor = theta
        if not last_round and point.status != "runaway":
            if not point.exact and CENSORED in likelihood.layout.link and not likelihood.by_scores:
                likelihood = likelihood.with_outer_product()  # the kink's noise has swamped a weak curvature
                continue
            if far:
                continue
            if draws < (wanted := power_of_two(likelihood.asked_draws or draws)):
                draws = wanted
                continue
        found.value, error = _afresh(problem, fine, point.theta)
        found.details["simulation_error"] = error
        behind = max((each.height - found.value for each in known), default=0.0)
        if likelihood.asked_draws or error <= max(aim, behind / 10):
            break
        if last_round or point.status == "runaway" or draws == MOST_AUTOMATIC_DRAWS:
            found.details["missed_aim"] = aim
            break
        if not likelihood.defensive and error > 3 * aim and _gains_by_defence(problem, fine, theta, error):
            likelihood = likelihood.defended()
        else:
            draws = min(MOST_AUTOMATIC_DRAWS, power_of_two(draws * min(8.0, (error / aim) ** rate)))
    return found


def _draws_for_errors(problem: Problem, likelihood: MixedLogit) -> int:
    """The noise in a Hessian averages out over households, so a small panel gets more draws for it."""
    tally, draws = problem.tally, likelihood.draws
    if likelihood.defensive:
        return draws
    affordable = SPARE_WORK / (tally.occasions * len(likelihood.design.alternatives))
    wanted = 0 if likelihood.asked_draws else min(128 * CURVED_DRAWS / tally.households, affordable)
    return min(max(draws, power_of_two(wanted)), CURVED_DRAWS)


def _gains_by_defence(problem: Problem, likelihood: MixedLogit, theta: Floats, error: float) -> bool:
    """It does where some posteriors are far from normal, but not where the dimensions are just many."""
    few = len(likelihood.layout.random) <= 2 * MANY
    return few and _afresh(problem, likelihood.defended(), theta)[1] < 0.8 * error


def _room(problem: Problem, likelihood: MixedLogit, point: Point) -> Floats:
    """Far from where draws were placed they miss mass. That only deters a climb, unless the integral is
    one that is subtracted."""
    parameters, tally = likelihood.parameters, problem.tally
    if not likelihood.learns_from_warmup or tally.without_warmup == tally.households:
        return np.full(len(parameters), np.inf)
    room = TRUSTED / np.maximum(point.evaluation.spread, 1e-100)
    return np.where(np.isfinite(parameters.upper), np.inf, room)


def _polish(
    problem: Problem,
    likelihood: MixedLogit,
    objective: Objective,
    theta: Floats,
    room: Floats,
    ends: Callable[[Point], bool],
) -> Job[Point]:
    """Climbs to the top, or until it `ends` otherwise. Spreads that vanish are set to 0 and held.
    Where a secant `objective` crawls, exact Hessians take over."""
    unit, free = problem.tally.mean_weight, likelihood.parameters.free
    least, most, steps = theta - room, theta + room, count(1)
    longest = np.where(likelihood.parameters.nuisances, 1.0, np.inf)

    def arrived(point: Point) -> bool:
        level = point.rise < (1e-3 if objective is likelihood else 0.03 * crowding(problem)) * unit
        top = (point.exact and point.reach < 1) or bool(vanished(likelihood, point, unit)[free].any())
        return (level and top) or ends(point)

    def done(point: Point) -> bool:
        return arrived(point) or (objective is not likelihood and next(steps) >= SECANT_STEPS)

    while True:
        lower, upper = problem.bounds(theta, free)
        lower = np.where(free, np.maximum(lower, least), theta)
        upper = np.where(free, np.minimum(upper, most), theta)
        point = yield from ascend(objective, theta, lower, upper, problem.tally.weight, done, 6, longest)
        if objective is not likelihood and not arrived(point):
            objective, theta = likelihood, point.at
        elif (gone := vanished(likelihood, point, unit) & free).any():
            theta, free = np.where(gone, 0.0, point.at), free & ~gone
        else:
            return point


def _afresh(problem: Problem, likelihood: MixedLogit, theta: Floats) -> tuple[float, float]:
    """The log-likelihood over new sets of draws, which θ wasn't fitted to, and the error of one set."""
    households = problem.tally.households
    sets = 6 if households < 200 or likelihood.defensive else 3 if households < 1000 else 2
    sums = problem.total(partial(likelihood.replicates, theta, sets))
    return float(sums.sum() / sets) - likelihood.penalty(theta), math.sqrt(sums.var(axis=0, ddof=1).sum())
