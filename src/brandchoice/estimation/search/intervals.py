"""Profile-likelihood intervals for smoothing constants, which hold at the ends and with several maxima."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Job, Problem
from brandchoice.estimation.search.peaks import Findings
from brandchoice.estimation.search.profile import Axis, Profile, section

DROP = 1.9207294103470620  # half the 95% point of χ² with one degree of freedom

Intervals = tuple[tuple[float, float], ...]
Guess = Callable[[float], Floats]  # θ near the best fit at a place on the axis


def profile_interval(
    findings: Findings, profile: Profile, drop: float, turns: Iterable[tuple[float, float]] = ()
) -> Intervals:
    """The values of the constant at which the profile is within `drop` of the best fit. `turns` are places
    and heights between which it is proved to run one way, and so to cross that level at most once."""
    axis, level = profile.axis, findings.best.value - drop
    heights = dict(turns) | {each.u: each.point.value for each in profile.sections}
    for peak in findings.peaks:
        u = axis.place(peak.point.theta[axis.position])
        heights[u] = max(peak.point.value, heights.get(u, peak.point.value))
    return _above(findings.problem, axis, profile.guess, heights, level)


def interval_again(
    problem: Problem,
    at: int,
    gammas: Sequence[float],
    values: Sequence[float],
    maxima: Sequence[tuple[Floats, float]],
    drop: float,
) -> Intervals:
    """The same from a profile that was drawn, whose turns say where to look, and its `maxima`."""
    axis, rises = Axis.of(problem, at), np.diff(values) > 0
    troughs = [0, *(1 + np.flatnonzero(rises[1:] & ~rises[:-1])), len(values) - 1] if len(values) else []
    heights = {round(axis.place(gammas[k]), 12): values[k] for k in troughs}
    heights |= {axis.place(theta[at]): value for theta, value in maxima}

    def guess(u: float) -> Floats:
        return axis.moved(min((theta for theta, _ in maxima), key=lambda t: abs(axis.place(t[at]) - u)), u)

    return _above(problem, axis, guess, heights, maxima[0][1] - drop)


def _above(
    problem: Problem, axis: Axis, guess: Guess, heights: dict[float, float], level: float
) -> Intervals:
    known = sorted(heights.items())
    brackets = [(a, b) for a, b in pairwise(known) if (a[1] >= level) != (b[1] >= level)]
    ends = problem.run(
        _crossing(problem, axis, guess, level, *sorted(pair, key=lambda e: -e[1])) for pair in brackets
    )
    ends = [0.0] * (known[0][1] >= level) + ends + [1.0] * (known[-1][1] >= level)
    return tuple((axis.gamma(low), axis.gamma(high)) for low, high in zip(ends[::2], ends[1::2], strict=True))


def _crossing(
    problem: Problem,
    axis: Axis,
    guess: Guess,
    level: float,
    above: tuple[float, float],
    below: tuple[float, float],
) -> Job[float]:
    """Where the profile meets `level`: Newton's method, kept inside the bracket."""
    inside, outside = above[0], below[0]
    u = inside + (outside - inside) * ((above[1] - level) / (above[1] - below[1])) ** 0.5
    for _ in range(30):
        found = yield from section(problem, axis, u, guess(u), [])
        excess = found.point.value - level
        inside, outside = (u, outside) if excess >= 0 else (inside, u)
        square = found.slope**2 - 2 * excess * found.curvature
        move = -2 * excess / (found.slope * (1 + abs(square / found.slope**2) ** 0.5)) if found.slope else 1.0
        if not min(inside, outside) <= u + move <= max(inside, outside):
            move = (inside + outside) / 2 - u
        elif abs(move) < 2e-3:  # the step is good to third order
            return u + move
        u += move
        if abs(move) < 1e-6:
            break
    return u
