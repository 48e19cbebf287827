"""The Newton step within bounds. Compiled because small fits take hundreds of them."""

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inner, kernel

LEAST_SHIFT = 1e-13


@kernel
def bounded_newton(
    gradient: Floats, hessian: Floats, least: Floats, low: Floats, high: Floats, step: Floats
) -> float:
    """Sets `step` to the s in [low, high] that maximises g's + s'Hs/2, by an active-set method.

    Works in units where each |H[i, i]|, or least[i] if that is larger, is 1. Returns the multiple of the
    identity that had to be taken from H to make it negative definite, or infinity on failure.
    """
    n = len(gradient)
    unit, pull, move = np.empty(n), np.empty(n), np.empty(n)
    factor = np.empty((n, n))
    moving, pinned = np.empty(n, np.int64), np.empty(n, np.int64)
    for i in range(n):
        curvature = max(abs(hessian[i, i]), least[i])
        unit[i] = 1.0 / np.sqrt(curvature) if curvature > 1e-300 else 1.0
        step[i] = 0.0
        pinned[i] = (low[i] >= 0.0 and gradient[i] <= 0.0) or (high[i] <= 0.0 and gradient[i] >= 0.0)
    shift, settled = LEAST_SHIFT, False
    for _ in range(6 * n + 20):
        for i in range(n):
            total = gradient[i]
            for j in range(n):
                total += hessian[i, j] * step[j]
            pull[i] = total * unit[i] - shift * step[i] / unit[i]
        if settled:
            released, strongest = -1, 1e-10
            for i in range(n):
                room = step[i] < high[i] if pull[i] > 0.0 else step[i] > low[i]
                if pinned[i] and room and abs(pull[i]) > strongest:
                    released, strongest = i, abs(pull[i])
            if released < 0:
                return shift
            pinned[released] = 0
        size = 0
        for i in range(n):
            if not pinned[i]:
                moving[size] = i
                size += 1
        if not cholesky(hessian, unit, moving, size, shift, factor):
            shift *= 100.0 if shift < 1e-6 else 2.0
            while shift < 1e30 and not cholesky(hessian, unit, moving, size, shift, factor):
                shift *= 100.0 if shift < 1e-6 else 2.0
            shift, settled = 2.0 * shift, False  # doubled, or the step would be all but infinite
            continue
        for i in range(size):
            move[i] = pull[moving[i]]
        solve_factored(factor, size, move, move)
        fraction, blocker = 1.0, -1
        for i in range(size):
            k = moving[i]
            move[i] *= unit[k]
            allowed = ((high[k] if move[i] > 0.0 else low[k]) - step[k]) / move[i]
            if move[i] != 0.0 and allowed < fraction:
                fraction, blocker = allowed, i
        for i in range(size):
            step[moving[i]] += fraction * move[i]
        settled = blocker < 0
        if not settled:
            k = moving[blocker]
            pinned[k], step[k] = 1, high[k] if move[blocker] > 0.0 else low[k]
    return np.inf


@inner
def cholesky(hessian: Floats, unit: Floats, moving: Ints, size: int, shift: float, factor: Floats) -> bool:
    """Factors shift I - H, scaled and cut down to the `moving` entries. False if it isn't definite."""
    for i in range(size):
        for j in range(i + 1):
            total = -hessian[moving[i], moving[j]] * unit[moving[i]] * unit[moving[j]]
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = total / factor[j, j]
            elif total + shift > 0.0:
                factor[i, i] = np.sqrt(total + shift)
            else:
                return False
    return True


@inner
def solve_factored(factor: Floats, size: int, right: Floats, out: Floats) -> None:
    """Solves F F' out = right, where F is the lower `factor`."""
    for i in range(size):
        total = right[i]
        for j in range(i):
            total -= factor[i, j] * out[j]
        out[i] = total / factor[i, i]
    for i in range(size - 1, -1, -1):
        out[i] /= factor[i, i]
        for j in range(i):
            out[j] -= factor[i, j] * out[i]
