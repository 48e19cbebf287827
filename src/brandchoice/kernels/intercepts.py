"""A binary logit, or a negative binomial, with a normal intercept for each household.

Both have the log-likelihood y η - m log(1 + a exp η) on each occasion, apart from a part without η: the logit
with a = m = 1, and the count with m = y + 1/a. The intercept is σ z, and z is integrated out by Gauss-Hermite
nodes that are centred and scaled on each household's own posterior.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, inner, kernel
from brandchoice.kernels.elementary import exp, log


class Margin(NamedTuple):
    x: Floats  # (K, n) the derivatives of η by the parameters
    eta: Floats  # (n)
    y: Floats  # (n)
    sigma: float
    counts: bool
    a: float
    nodes: Floats  # (Q)
    log_weights: Floats  # (Q) each over the normal density at its node


class Integral(NamedTuple):
    """The parameters are those of x, then σ and a."""

    value: Floats  # (H)
    score: Floats  # (H, K + 2)
    z: Floats  # (H, Q) the nodes
    posterior: Floats  # (H, Q) their probabilities
    drift: Floats  # (H, K + 2) the derivatives of the posterior mean of z


@inlined
def _mode(odds: Floats, m: Floats, count: int, sigma: float, total: float) -> tuple[float, float]:
    """Of z, with the curvature there."""
    z, longest, last, curvature = 0.0, 2.0 / max(abs(sigma), 1e-9), 0.0, 1.0
    for _ in range(80):
        expected, variance = _moments(odds, m, count, exp(min(sigma * z, 200.0)))
        curvature = sigma * sigma * variance + 1.0
        move = (sigma * (total - expected) - z) / curvature
        longest *= 0.5 if move * last < 0.0 else 1.0
        last = min(max(move, -longest), longest)
        z += last
        if abs(move) < 1e-5:
            break
    return z, curvature


@inner
def _moments(odds: Floats, m: Floats, count: int, factor: float) -> tuple[float, float]:
    expected, variance = 0.0, 0.0
    for t in range(count):
        rest = 1.0 / (1.0 + odds[t] * factor)
        share = m[t] * odds[t] * factor * rest
        expected += share
        variance += share * rest
    return expected, variance


@kernel
def integrate(
    margin: Margin, begin: Ints, end: Ints, weight: Floats, out: Integral, each: Floats, hessian: Floats
) -> None:
    """Fills `out` for each household's occasions begin:end. With its `weight`, adds to each (3, n) the
    posterior means of the first and second derivative by η and of the cross one with z, and to `hessian` all
    that isn't a sum of those over occasions. For counts, a fourth row has the cross derivative with a."""
    x, y, sigma, a, nodes = margin.x, margin.y, margin.sigma, margin.a, margin.nodes
    size, longest, inverse = len(x), max(1, int((end - begin).max())), 1.0 / a
    odds, m, residual = np.empty(longest), np.empty(longest), np.empty(longest)
    p, g, logs = np.empty((len(nodes), longest)), np.zeros((len(nodes), size + 2)), np.empty(len(nodes))
    bends = np.zeros((len(nodes), 3))  # second derivatives: by η, by η and a, and by a
    for h in range(len(begin)):
        at, count, total, level = uint64(begin[h]), uint64(end[h] - begin[h]), 0.0, 0.0
        for t in range(count):
            odds[t] = a * exp(min(margin.eta[at + t], 100.0))
            m[t] = y[at + t] + inverse if margin.counts else 1.0
            total += y[at + t]
            level += y[at + t] * margin.eta[at + t]
        mode, curvature = _mode(odds, m, count, sigma, total)
        width = curvature**-0.5
        for q in range(len(nodes)):
            z = out.z[h, q] = mode + width * nodes[q]
            factor, lost, plain, shares, expected, variance = (
                exp(min(sigma * z, 200.0)),
                0.0,
                0.0,
                0.0,
                0.0,
                0.0,
            )
            for t in range(count):
                raised = odds[t] * factor
                share, grown = raised / (1.0 + raised), log(1.0 + raised)
                p[q, t], residual[t] = share, y[at + t] - m[t] * share
                lost += m[t] * grown
                plain += grown
                shares += share
                expected += m[t] * share
                variance += m[t] * share * (1.0 - share)
            logs[q] = level + sigma * z * total - lost - 0.5 * z * z + margin.log_weights[q]
            for k in range(size):
                slope = 0.0
                for t in range(count):
                    slope += residual[t] * x[k, at + t]
                g[q, k] = slope
            g[q, size], bends[q, 0] = z * (total - expected), -variance
            if margin.counts:
                g[q, size + 1] = (plain * inverse - expected) * inverse
                bends[q, 1] = (shares * inverse - variance) * inverse
                bends[q, 2] = (2.0 * (shares - plain) * inverse + expected - variance) * inverse**2
        top, mass, mean = logs.max(), 0.0, 0.0
        for q in range(len(nodes)):
            logs[q] = exp(logs[q] - top)
            mass += logs[q]
        out.value[h] = top + np.log(mass * width)
        score, drift = out.score[h], out.drift[h]
        score.fill(0.0)
        drift.fill(0.0)
        for q in range(len(nodes)):
            out.posterior[h, q] = logs[q] / mass
            mean += logs[q] / mass * out.z[h, q]
            for k in range(size + 2):
                score[k] += logs[q] / mass * g[q, k]
        for q in range(len(nodes)):
            z, chance = out.z[h, q], out.posterior[h, q]
            part = weight[h] * chance
            for k in range(size + 2):
                g[q, k] -= score[k]
                drift[k] += chance * (z - mean) * g[q, k]
                for other in range(k + 1):
                    hessian[k, other] += part * g[q, k] * g[q, other]
            hessian[size, size] += part * z * z * bends[q, 0]
            hessian[size + 1, size] += part * z * bends[q, 1]
            hessian[size + 1, size + 1] += part * bends[q, 2]
            for t in range(count):
                bend = part * m[t] * p[q, t] * (1.0 - p[q, t])
                each[0, at + t] += part * (y[at + t] - m[t] * p[q, t])
                each[1, at + t] -= bend
                each[2, at + t] -= z * bend
            for t in range(count if margin.counts else uint64(0)):
                each[3, at + t] += part * p[q, t] * (inverse - m[t] * (1.0 - p[q, t])) * inverse
