"""The mixed logit's first climbs, with few draws."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Done, Job, Point, Problem, ascend
from brandchoice.estimation.search.peaks import Peak
from brandchoice.estimation.search.probes import probe
from brandchoice.estimation.secant import Secant, enough_households
from brandchoice.models.mixed.likelihood import FEWEST_DRAWS, MixedLogit


def noise(problem: Problem) -> float:
    """About that of a log-likelihood with the fewest draws."""
    return problem.tally.mean_weight * max(1.0, math.sqrt(problem.tally.households) / 20) * crowding(problem)


def crowding(problem: Problem) -> float:
    """Each parameter adds its own simulation noise to a gain, and to a distance between two ends."""
    return max(1.0, len(problem.likelihood.parameters) / 16)


def near(theta: Floats, peak: Peak, weight: float) -> bool:
    """Within about two standard errors, over all parameters together."""
    apart = theta - peak.point.theta
    return abs(float(apart @ peak.point.evaluation.hessian @ apart)) < 4 * weight


def merged(peaks: list[Peak], weight: float) -> list[Peak]:
    kept: list[Peak] = []
    for peak in peaks:
        same = next((other for other in kept if near(peak.point.theta, other, weight)), None)
        if same:
            same.hits += peak.hits
        else:
            kept.append(peak)
    return kept


def rough_peaks(
    problem: Problem, likelihood: MixedLogit, starts: list[Floats], varying_gamma: int
) -> list[Peak]:
    """Climbs with few draws, until a step would gain less than their noise."""
    rough, enough = likelihood.using(FEWEST_DRAWS), noise(problem)
    unit = problem.tally.mean_weight * crowding(problem)
    parameters, layout = likelihood.parameters, likelihood.layout
    by_scores = enough_households(parameters, problem.tally.households) and not layout.link.any()
    # The scores misjudge a nuisance's curvature, so with them it waits for the finer climb.
    longest = np.where(parameters.nuisances, 0.0 if by_scores else 0.5, np.inf)
    longest[parameters.smoothing] = 0.25
    # A spread that is too wide costs little, so a climb would accept a leap there and then crawl back.
    widths = np.linalg.norm(layout.cholesky(starts[0]), axis=1)
    for e, width in zip(layout.random, widths, strict=True):
        longest[(layout.latent == e) & layout.is_spread] = width or np.inf
    peaks: list[Peak] = []

    def climb(start: Floats, level: Done, held: Sequence[int] = ()) -> Job[Point]:
        def done(point: Point) -> bool:
            theta = layout.with_positive_spreads(point.theta)
            return level(point) or any(near(theta, peak, 4 * unit) for peak in peaks)

        bounds = problem.bounds(start, parameters.free_except(held))
        objective, patience = (Secant(rough, learns=False), 2) if by_scores else (rough, 5)
        point = yield from ascend(objective, start, *bounds, problem.tally.weight, done, patience, longest)
        point.theta = layout.with_positive_spreads(point.theta)
        return point

    def top(start: Floats) -> Job[Peak]:
        return Peak((yield from climb(start, lambda point: point.rise < enough)))

    def along_gamma(start: Floats) -> Job[Peak | None]:
        lead = yield from probe(problem, peaks[0], start, enough, partial(climb, held=parameters.smoothing))
        peaks[0].hits += lead is None
        return None if lead is None else (yield from top(lead))

    peaks.append(problem.solve(top(starts[0])))
    others = problem.run([*map(along_gamma, starts[1:varying_gamma]), *map(top, starts[varying_gamma:])])
    return merged([*peaks, *filter(None, others)], 4 * unit)
