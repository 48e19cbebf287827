"""Looks for other maxima of a mixture along γ, from the best fit so far."""

import math
from collections.abc import Callable

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Done, Job, Point, Problem
from brandchoice.estimation.search.peaks import Peak
from brandchoice.estimation.search.profile import Axis

FAR_BELOW = 25  # times the noise: an end this far below the best isn't refined or listed


def probe(
    problem: Problem, peak: Peak, other: Floats, noise: float, climb: Callable[[Floats, Done], Job[Point]]
) -> Job[Floats | None]:
    """Has `climb` fit the rest with γ held at the `other`'s, which is quick. Gives a start for a full climb,
    if there is a sign of another maximum."""

    def done(point: Point) -> bool:
        return point.rise < max(noise, (peak.height - point.value) / 4)

    point = yield from climb(_moved_to(problem, peak.point.theta, other), done)
    return None if _leads_to(problem, point, peak, noise) else point.theta


def _moved_to(problem: Problem, found: Floats, other: Floats) -> Floats:
    """θ as `found`, but with the `other`'s smoothing constants, and each β much as it was."""
    likelihood, theta = problem.likelihood, found.copy()
    design, position = likelihood.design, likelihood.parameters.position
    for each in design.dynamic:
        gammas = [position[design.parameters.names[at]] for at in each.gammas]
        axis, theta[gammas] = Axis.of(problem, gammas[0]), other[gammas]
        ratio = min(2.0, axis.unit(each, other[gammas[0]]) / axis.unit(each, found[gammas[0]]))
        if scaled := likelihood.in_units_of(each.feature.name):
            theta[scaled] *= ratio
        else:  # θ holds its log
            theta[position[each.feature.name]] += math.log(ratio)
    return likelihood.parameters.allowed(np.where(likelihood.parameters.free, theta, found))


def _leads_to(problem: Problem, point: Point, peak: Peak, noise: float) -> bool:
    """For a fit with γ held: whether a cubic through the profile there and at the peak rises all the way, or
    else the fit is too far below for its slope to matter."""
    slopes, slope = point.evaluation.gradient + point.evaluation.hessian @ point.step, 0.0
    for at in problem.likelihood.parameters.smoothing:
        axis, gamma = Axis.of(problem, at), point.theta[at]
        slope += slopes[at] * axis.speed(gamma) * (axis.place(peak.point.theta[at]) - axis.place(gamma))
    behind = peak.height - point.value
    return behind > 3 * noise and abs(slope) < 3 * behind and (slope > 0 or behind > FAR_BELOW * noise)
