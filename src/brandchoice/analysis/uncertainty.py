"""Intervals for anything computed from a fit."""

from collections.abc import Callable

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimality import unit_diagonal
from brandchoice.estimation.result import Fit

DRAWS = 64
STEP = 0.05  # in standard errors
LINEAR_RANGE = 1.0  # of a bounded parameter: farther out, the ridge that the others follow has bent away


def _root(fit: Fit) -> Floats:
    """(P, rank) a square root of the covariance of θ."""
    scaled, unit = unit_diagonal(fit.maximum.theta_vcov)
    variances, directions = np.linalg.eigh(scaled)
    kept = variances > 1e-12
    return directions[:, kept] * np.sqrt(variances[kept]) / unit[:, None]


def _within_bounds(fit: Fit, thetas: Floats) -> Floats:
    parameters = fit.likelihood.parameters
    return np.clip(thetas, parameters.lower[:, None], parameters.upper[:, None])


def parameter_draws(fit: Fit, seed: int) -> Floats:
    """(P, DRAWS) values of θ whose mean and covariance are those of the estimate, exactly if they can be."""
    root = _root(fit)
    z = np.random.default_rng(seed).normal(size=(root.shape[1], DRAWS))
    z -= z.mean(axis=1, keepdims=True)
    if len(z) < DRAWS:
        z = np.linalg.qr(z.T)[0].T * np.sqrt(DRAWS)
    theta, parameters = fit.maximum.theta[:, None], fit.likelihood.parameters
    moves, vcov = root @ z, fit.maximum.theta_vcov
    for at in np.flatnonzero(np.isfinite(parameters.upper) & (np.diag(vcov) > 0)):
        # What is correlated with a parameter goes only as far as that one's bounds let it.
        low, high = np.clip(
            np.array([parameters.lower[at], parameters.upper[at]]) - theta[at], -LINEAR_RANGE, LINEAR_RANGE
        )
        excess = moves[at] - np.clip(moves[at], low, high)
        moves -= np.outer(vcov[at] / vcov[at, at], excess)
    # A small spread has a huge error, but its square, which is what acts, doesn't.
    squared = np.sign(theta) * np.sqrt(np.maximum(theta * (theta + 2 * moves), 0))
    small = (theta[:, 0] ** 2 < 4 * np.diag(vcov)) & parameters.spreads
    small &= np.isin(parameters.names, list(fit.likelihood.ranges))
    return _within_bounds(fit, np.where(small[:, None], squared, theta + moves))


def standard_error(fit: Fit, statistic: Callable[[Floats], Floats]) -> Floats:
    """The delta method, by differences. Past DRAWS parameters, random directions stand in for them all."""
    theta, root = fit.maximum.theta, _root(fit)
    if root.shape[1] > DRAWS:
        root = (parameter_draws(fit, 0) - theta[:, None]) / np.sqrt(DRAWS)
    centre = statistic(theta.copy())
    forward, backward = theta[:, None] + STEP * root, theta[:, None] - STEP * root
    blocked = (_within_bounds(fit, forward) != forward).any(axis=0)
    moved = _within_bounds(fit, np.where(blocked, backward, forward))
    with np.errstate(invalid="ignore"):
        return np.sqrt(sum(((statistic(each.copy()) - centre) ** 2 for each in moved.T), 0 * centre)) / STEP
