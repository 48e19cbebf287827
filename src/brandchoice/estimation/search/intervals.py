"""Profile-likelihood intervals for smoothing constants, which hold at the ends and with several maxima."""

from collections.abc import Iterable
from itertools import pairwise

from brandchoice.estimation.optimiser import Job
from brandchoice.estimation.search.peaks import Findings
from brandchoice.estimation.search.profile import Profile, section

DROP = 1.9207294103470620  # half the 95% point of χ² with one degree of freedom

Intervals = tuple[tuple[float, float], ...]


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
    known = sorted(heights.items())
    brackets = [(a, b) for a, b in pairwise(known) if (a[1] >= level) != (b[1] >= level)]
    ends = findings.problem.run(
        _crossing(profile, level, *sorted(pair, key=lambda e: -e[1])) for pair in brackets
    )
    ends = [0.0] * (known[0][1] >= level) + ends + [1.0] * (known[-1][1] >= level)
    return tuple((axis.gamma(low), axis.gamma(high)) for low, high in zip(ends[::2], ends[1::2], strict=True))


def _crossing(
    profile: Profile, level: float, above: tuple[float, float], below: tuple[float, float]
) -> Job[float]:
    """Where the profile meets `level`: Newton's method, kept inside the bracket."""
    inside, outside = above[0], below[0]
    u = inside + (outside - inside) * ((above[1] - level) / (above[1] - below[1])) ** 0.5
    for _ in range(30):
        found = yield from section(profile.problem, profile.axis, u, profile.guess(u), [])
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
