"""The mixed logit's search: rough climbs with few draws, then more draws at each distinct end."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.estimation.optimiser import Job, Point, Problem, ascend
from brandchoice.estimation.search.peaks import Peak
from brandchoice.estimation.search.probes import FAR_BELOW, leads_to, moved_to
from brandchoice.estimation.search.spreads import vanished
from brandchoice.estimation.secant import Secant, enough_households
from brandchoice.kernels.draws import CENSORED
from brandchoice.models.likelihood import Objective
from brandchoice.models.mixed.likelihood import FEWEST_DRAWS, MANY, MixedLogit, power_of_two

SIMULATION_ERROR = 0.35  # the aim for the log-likelihood's standard deviation between sets of draws
MOST_ROUNDS = 24
TRUSTED = 1.0  # in utility: how far each parameter may move before the draws are placed again
CURVED_DRAWS = 1024  # enough for a Hessian, where posteriors are near normal
FEW_PARAMETERS = 12  # for which a Hessian costs little more than the scores
FIRST_DRAWS, MOST_AUTOMATIC_DRAWS = 128, 1 << 14


def mixed_peaks(
    problem: Problem, likelihood: MixedLogit, starts: list[Floats], varying_gamma: int
) -> list[Peak]:
    """Best first. The first `varying_gamma` starts differ mainly in γ."""
    peaks: list[Peak] = []
    ends = sorted(_rough_peaks(problem, likelihood, starts, varying_gamma), key=lambda peak: -peak.height)
    for rough in ends:
        if ends[0].height - rough.height < FAR_BELOW * _noise(problem):
            peaks += filter(None, [_sharpen(problem, likelihood, rough, peaks)])
    return _merged(sorted(peaks, key=lambda peak: -peak.height), problem.tally.mean_weight)


def _noise(problem: Problem) -> float:
    """About that of a log-likelihood with the fewest draws."""
    return problem.tally.mean_weight * max(1.0, math.sqrt(problem.tally.households) / 20) * _crowding(problem)


def _crowding(problem: Problem) -> float:
    """Each parameter adds its own simulation noise to a gain, and to a distance between two ends."""
    return max(1.0, len(problem.likelihood.parameters) / 16)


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
    rough, enough = likelihood.using(FEWEST_DRAWS), _noise(problem)
    unit = problem.tally.mean_weight * _crowding(problem)
    parameters, layout = likelihood.parameters, likelihood.layout
    by_scores = enough_households(parameters, problem.tally.households) and not layout.link.any()
    longest = np.where(
        parameters.nuisances, 0.0 if by_scores else 0.5, np.inf
    )  # scores misjudge their curvature
    peaks: list[Peak] = []

    def climb(start: Floats, held: Sequence[int] = ()) -> Job[Peak]:
        def done(point: Point) -> bool:
            theta = layout.with_positive_spreads(point.theta)
            behind = peaks[0].height - point.value if held else 0.0
            return point.rise < max(enough, behind / 4) or any(_near(theta, peak, 4 * unit) for peak in peaks)

        bounds = problem.bounds(start, parameters.free_except(held))
        objective = Secant(rough, learns=False) if by_scores else rough
        point = yield from ascend(
            objective, start, *bounds, problem.tally.weight, done, 2 if by_scores else 5, longest
        )
        point.theta = layout.with_positive_spreads(point.theta)
        return Peak(point)

    def probe(start: Floats) -> Job[Peak | None]:
        """Fits the rest with γ held, which is quick. Only a sign of another maximum sets γ free."""
        point = (yield from climb(start, parameters.smoothing)).point
        if leads_to(problem, point, peaks[0], enough):
            peaks[0].hits += 1
            return None
        return (yield from climb(point.theta))

    peaks.append(problem.solve(climb(starts[0])))
    probes = [probe(moved_to(problem, peaks[0].point.theta, start)) for start in starts[1:varying_gamma]]
    return _merged(
        [*peaks, *filter(None, problem.run([*probes, *map(climb, starts[varying_gamma:])]))], 4 * unit
    )


def _sharpen(problem: Problem, likelihood: MixedLogit, peak: Peak, known: list[Peak]) -> Peak | None:
    """Fixes the draws at a rough optimum, adds draws until the error is small, and climbs to the top.
    If that is one of those `known`, it gets the hits instead."""
    tally, point, theta = problem.tally, peak.point, peak.point.theta
    unit, anchor = tally.mean_weight, theta
    # What matters to the estimates is the error per household, so a very large panel may have more in all.
    aim = SIMULATION_ERROR * unit * max(1.0, math.sqrt(tally.households / 2000))
    draws = min(power_of_two(likelihood.asked_draws or FIRST_DRAWS), FIRST_DRAWS)
    rate = float(np.clip(1 + len(likelihood.layout.random) / 16, 1.2, 1.8))  # Sobol points gain less in many

    def reached(point: Point) -> Peak | None:
        top = likelihood.layout.with_positive_spreads(point.theta)
        return next((each for each in known if _near(top, each, unit * _crowding(problem))), None)

    for last_round in [False] * (MOST_ROUNDS - 1) + [True]:
        problem.progress.show(f"Refining with {draws:,} draws")
        fine, room = likelihood.using(draws, anchor), _room(problem, likelihood, point)
        point = problem.solve(_polish(problem, fine, _objective(problem, fine, point), theta, room, reached))
        if same := reached(point):
            same.hits += peak.hits
            return None
        # The noise in a Hessian averages out over households, so a few need more draws than their fit did.
        curved = max(draws, power_of_two(128 * CURVED_DRAWS / tally.households) * (not fine.asked_draws))
        curved = draws if fine.defensive else min(curved, CURVED_DRAWS)
        found = Peak(point, peak.hits, fine.using(curved, anchor), {"draws": draws})
        theta = likelihood.layout.with_positive_spreads(point.theta)
        far = not _near(anchor, found, 16 * unit) or (np.abs(point.theta - anchor) > 0.99 * room).any()
        if far or likelihood.defensive or np.isfinite(room).any() or (theta != point.theta).any():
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


def _objective(problem: Problem, likelihood: MixedLogit, last: Point) -> Objective:
    """Exact Hessians where they are cheap, where posteriors are far from normal, or for few households."""
    parameters = likelihood.parameters
    cheap = len(parameters) <= FEW_PARAMETERS and likelihood.draws <= FIRST_DRAWS
    if cheap or likelihood.defensive or not enough_households(parameters, problem.tally.households):
        return likelihood
    return Secant(
        likelihood, True, last.evaluation.hessian if last.exact and likelihood.draws > FIRST_DRAWS else None
    )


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
    reached: Callable[[Point], object],
) -> Job[Point]:
    """Climbs to the top, or until a known one is `reached`. Spreads that vanish are set to 0 and held."""
    unit, free = problem.tally.mean_weight, likelihood.parameters.free
    least, most = theta - room, theta + room
    enough, longest = (
        (1e-3 if objective is likelihood else 0.03 * _crowding(problem)) * unit,
        np.where(likelihood.parameters.nuisances, 1.0, np.inf),
    )
    while True:

        def done(point: Point, free: Bools = free) -> bool:
            near = point.exact and point.rise < enough and point.reach < 1
            return (
                near
                or bool(reached(point))
                or (point.rise < enough and bool(vanished(likelihood, point, unit)[free].any()))
            )

        lower, upper = problem.bounds(theta, free)
        lower, upper = (
            np.where(free, np.maximum(lower, least), theta),
            np.where(free, np.minimum(upper, most), theta),
        )
        point = yield from ascend(objective, theta, lower, upper, problem.tally.weight, done, 6, longest)
        gone = vanished(likelihood, point, unit) & free
        if not gone.any():
            return point
        theta, free = np.where(gone, 0.0, point.at), free & ~gone


def _afresh(problem: Problem, likelihood: MixedLogit, theta: Floats) -> tuple[float, float]:
    """The log-likelihood over new sets of draws, which θ wasn't fitted to, and the error of one set."""
    households = problem.tally.households
    count = 6 if households < 200 or likelihood.defensive else 3 if households < 1000 else 2
    sums = problem.total(partial(likelihood.replicates, theta, count))
    return float(sums.sum() / count) - likelihood.penalty(theta), math.sqrt(sums.var(axis=0, ddof=1).sum())
