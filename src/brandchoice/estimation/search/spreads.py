"""Spreads at or near zero. Every score vanishes there, so the usual errors mean nothing."""

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.estimation.optimiser import Job, Point, Problem, ascend
from brandchoice.kernels.draws import CENSORED
from brandchoice.models.mixed.likelihood import MixedLogit

NEGLIGIBLE = 0.02  # of log-likelihood
PROFILE_DRAWS = 64  # the same draws serve every point, so differences are precise
WIDEST = 100.0  # in units of utility; a spread that the data still allow here has no upper limit


def vanished(likelihood: MixedLogit, point: Point, unit: float) -> Bools:
    """The parameters of each draw that makes no difference to the fit, and the mean of a censored normal
    that is 0 for all households."""
    layout, free, theta = likelihood.layout, likelihood.parameters.free, point.theta
    loss = np.abs(np.diag(point.evaluation.hessian)) * theta**2 / 2
    small = (loss < NEGLIGIBLE * unit) & (np.abs(theta) * point.evaluation.spread < 1) & free
    gone = np.zeros(len(theta), np.bool_)
    sd = np.linalg.norm(layout.cholesky(theta), axis=1)
    for q, e in enumerate(layout.random):
        column, row = layout.draw == q, layout.latent == e
        gone |= column & small[column].all()
        if (
            layout.link[e] == CENSORED
            and free[row].all()
            and theta[e] <= -3 * sd[q] * (not gone[column].all())
        ):
            gone |= row
    return gone


def spread_intervals(
    problem: Problem, likelihood: MixedLogit, theta: Floats, vcov: Floats, drop: float
) -> dict[str, tuple[float, float]]:
    """Profile-likelihood intervals, by reported name, for the spreads within an error of zero."""
    layout, chosen = likelihood.layout, {}
    for q, (e, kind) in enumerate(layout.kinds.items()):
        row = (layout.latent == e) & layout.is_spread
        at = layout.own_spread(q)
        alone = np.count_nonzero(theta[row]) == np.count_nonzero(theta[at])
        if alone and likelihood.parameters.free[at] and theta[at] ** 2 <= vcov[at, at]:
            chosen[kind.width_name(layout.names[e])] = at
    if not chosen:
        return {}
    problem.progress.show("Intervals for spreads near zero")
    rough = likelihood.using(PROFILE_DRAWS)
    top = problem.solve(_best_with(problem, rough, theta, list(chosen.values())))
    ends = problem.run(_upper_end(problem, rough, top, at, drop) for at in chosen.values())
    intervals = {}
    for (name, at), end in zip(chosen.items(), ends, strict=True):
        one = likelihood.report(np.where(np.arange(len(theta)) == at, 1.0, theta))[name]
        intervals[name] = (0.0, float(end * one))
    return intervals


def _best_with(problem: Problem, likelihood: MixedLogit, theta: Floats, held: list[int]) -> Job[Point]:
    parameters, enough = likelihood.parameters, 0.3 * problem.tally.mean_weight
    free = parameters.free_except(held) & ~parameters.on_bound(theta) & ~parameters.nuisances
    bounds = problem.bounds(theta, free)
    return ascend(likelihood, theta, *bounds, problem.tally.weight, lambda p: p.rise < enough, patience=3)


def _upper_end(problem: Problem, likelihood: MixedLogit, top: Point, at: int, drop: float) -> Job[float]:
    """The loss grows as a power of the spread between 2 and 4, so Newton's method works on their logs."""
    theta, scale = top.theta.copy(), top.evaluation.spread[at]
    least, curvature = abs(theta[at]), abs(top.evaluation.hessian[at, at])
    inside, outside = least, np.inf
    size = least + 1 / max(np.sqrt(curvature / (2 * drop)), scale)
    for _ in range(12):
        theta[at] = size
        point = yield from _best_with(problem, likelihood, theta.copy(), [at])
        loss, theta = top.value - point.value, point.theta.copy()
        inside, outside = (size, outside) if loss < drop else (inside, size)
        slope = -(point.evaluation.gradient[at] + point.evaluation.hessian[at] @ point.step)
        power = np.clip(size * slope / loss, 1.0, 8.0) if loss > 0 else 1.0
        size *= min(3.0, (drop / max(loss, 1e-9 * drop)) ** (1 / power))
        if not inside <= size <= outside:
            size = (inside + outside) / 2
        if abs(loss / drop - 1) < 0.25 or outside - inside < 0.1 * size:
            break
        if size * scale > WIDEST:
            return np.inf
    return float(size)
