"""When a point on a concave logit's climb bounds its maximum."""

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.estimation.optimality import unit_diagonal
from brandchoice.estimation.optimiser import Point, newton_step

GAP = 0.01
LEAST_CURVATURE = 1e-9  # where each column's own is 1
RIDGE_ALLOWANCE = 1.02  # a step that counts as exact has a ridge of at most 2% of that curvature


def dual_bound(point: Point) -> float:
    """A value that a concave logit can't exceed within its bounds, or infinity if this point gives none.
    It holds only if the logit is `well_posed`.

    With Δ the step's change in each centred utility, q = p (1 + Δ) meets the constraints of the dual
    problem, and is a distribution if no |Δ| exceeds 1. Its dual value is at most value + gradient·step.
    """
    if point.exact and point.reach <= 1 and point.status == "converged":
        return point.evaluation.value + RIDGE_ALLOWANCE * point.rise
    return np.inf


def well_posed(hessian: Floats, free: Bools, signed: Bools) -> bool:
    """Whether the logit curves down in every direction that has no end: any move of the `free` parameters,
    with any rise in the `signed` ones. If it doesn't, a step's ridge and its rounding can hide a gain."""
    order = np.concatenate([np.flatnonzero(free), np.flatnonzero(signed)])
    scaled, count = unit_diagonal(-hessian[order][:, order])[0], np.count_nonzero(free)
    try:
        root = np.linalg.cholesky(scaled[:count, :count])
    except np.linalg.LinAlgError:
        return False
    if (root.diagonal() ** 2 < LEAST_CURVATURE).any():
        return False
    explained = np.linalg.solve(root, scaled[:count, count:])
    left = scaled[count:, count:] - explained.T @ explained
    if (left > LEAST_CURVATURE).all():
        return True
    # The best of sum(m) - m'Sm/2 for m >= 0 has a sum of 1 over the least curvature among mixes.
    ones, mix = np.ones(len(left)), np.empty(len(left))
    shift = newton_step(ones, -left, 0 * ones, np.inf * ones, mix)
    return bool(left.diagonal().min() > LEAST_CURVATURE and shift < 1e-10 and mix.sum() < 1 / LEAST_CURVATURE)
