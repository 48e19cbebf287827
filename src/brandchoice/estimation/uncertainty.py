"""Intervals for anything computed from an estimate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from brandchoice.arrays import Bools, Floats
from brandchoice.estimation.optimality import unit_diagonal
from brandchoice.terms.design import Named

Z_95 = 1.959963984540054
DRAWS = 64
STEP = 0.05  # in standard errors


@dataclass(frozen=True)
class Uncertainty:
    centre: Floats  # θ
    vcov: Floats
    lower: Floats
    upper: Floats
    squared: Bools  # the parameters that act only through their squares
    linear_range: Floats  # of each; farther out, the ridge that the others follow has bent away

    @cached_property
    def _root(self) -> Floats:
        """(P, rank) the Cholesky factor of the covariance. Unlike eigenvectors, rounding can't turn it."""
        left, unit = unit_diagonal(self.vcov)
        columns = []
        for at in range(len(left)):
            if left[at, at] > 1e-10:
                columns.append(left[at] / np.sqrt(left[at, at]))
                left[at:, at:] -= np.outer(columns[-1][at:], columns[-1][at:])
            left[:, at] = 0.0
        return np.reshape(columns, (-1, len(unit))).T / unit[:, None]

    def _within_bounds(self, thetas: Floats) -> Floats:
        return np.clip(thetas, self.lower[:, None], self.upper[:, None])

    def draws(self, seed: int) -> Floats:
        """(P, DRAWS) values of θ with the estimate's mean and covariance, exactly if they can be."""
        z = np.random.default_rng(seed).normal(size=(self._root.shape[1], DRAWS))
        z -= z.mean(axis=1, keepdims=True)
        if len(z) < DRAWS:
            z = np.linalg.qr(z.T)[0].T * np.sqrt(DRAWS)
        theta, moves, vcov = self.centre[:, None], self._root @ z, self.vcov
        for at in np.flatnonzero(np.isfinite(self.upper) & (np.diag(vcov) > 0)):
            # What is correlated with a parameter goes only as far as that one's bounds let it.
            low, high = np.clip(
                np.array([self.lower[at], self.upper[at]]) - theta[at],
                -self.linear_range[at],
                self.linear_range[at],
            )
            excess = moves[at] - np.clip(moves[at], low, high)
            moves -= np.outer(vcov[at] / vcov[at, at], excess)
        # A small spread has a huge error, but its square, which is what acts, doesn't.
        squared = np.sign(theta) * np.sqrt(np.maximum(theta * (theta + 2 * moves), 0))
        small = (self.centre**2 < 4 * np.diag(vcov)) & self.squared
        return self._within_bounds(np.where(small[:, None], squared, theta + moves))

    def error_of(self, statistic: Callable[[Floats], Floats]) -> Floats:
        """The delta method, by differences. Past DRAWS parameters, random directions stand in for all."""
        theta, root = self.centre, self._root
        if root.shape[1] > DRAWS:
            root = (self.draws(0) - theta[:, None]) / np.sqrt(DRAWS)
        centre = statistic(theta.copy())
        forward, backward = theta[:, None] + STEP * root, theta[:, None] - STEP * root
        blocked = (self._within_bounds(forward) != forward).any(axis=0)
        moved = self._within_bounds(np.where(blocked, backward, forward))
        with np.errstate(invalid="ignore"):
            return (
                np.sqrt(sum(((statistic(each.copy()) - centre) ** 2 for each in moved.T), 0 * centre)) / STEP
            )


def with_slopes(
    function: Callable[[np.ndarray], Named], theta: Floats
) -> tuple[tuple[str, ...], Floats, Floats]:
    """The names, values and Jacobian of a function of θ. A complex step gives that exactly."""
    nudge = 1e-100
    named = function(theta[:, None] + 1j * nudge * np.eye(len(theta)))
    rows = np.array(list(named.values()), dtype=complex).reshape(len(named), len(theta))
    return tuple(named), rows[:, 0].real.copy(), np.where(np.isfinite(rows), rows.imag / nudge, 0.0)


def delta_method(
    function: Callable[[np.ndarray], Named], theta: Floats, theta_vcov: Floats
) -> tuple[tuple[str, ...], Floats, Floats]:
    """The names, values and covariance of a function of θ."""
    names, values, jacobian = with_slopes(function, theta)
    return names, values, jacobian @ theta_vcov @ jacobian.T


def interval(value: Any, error: Any, limits: tuple[Any, Any] = (-np.inf, np.inf)) -> tuple[Floats, Floats]:
    """The ends of the 95% interval."""
    return np.clip(value - Z_95 * error, *limits), np.clip(value + Z_95 * error, *limits)


def with_interval(
    keys: dict, name: str, value: Floats, error: Floats, limits: Any = (-np.inf, np.inf)
) -> pl.DataFrame:
    low, high = interval(value.ravel(), error.ravel(), limits)
    return pl.DataFrame(keys | {name: value.ravel(), "low": low, "high": high}).fill_nan(None)
