"""The mixed logit's first climbs, with few draws."""

import math
from collections.abc import Sequence

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Job, Point, Problem, ascend
from brandchoice.estimation.search.peaks import Peak
from brandchoice.estimation.search.probes import leads_to, moved_to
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
    peaks: list[Peak] = []

    def climb(start: Floats, held: Sequence[int] = ()) -> Job[Peak]:
        def done(point: Point) -> bool:
            theta = layout.with_positive_spreads(point.theta)
            behind = peaks[0].height - point.value if held else 0.0
            return point.rise < max(enough, behind / 4) or any(near(theta, peak, 4 * unit) for peak in peaks)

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
    return merged(
        [*peaks, *filter(None, problem.run([*probes, *map(climb, starts[varying_gamma:])]))], 4 * unit
    )
