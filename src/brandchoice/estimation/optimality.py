"""The first- and second-order conditions, with bounds."""

from collections.abc import Callable
from itertools import combinations
from typing import Literal

import numpy as np

from brandchoice.arrays import Bools, Floats

Verdict = Literal["maximum", "minimum", "saddle", "undecided", "not stationary"]


def unit_diagonal(matrix: Floats) -> tuple[Floats, Floats]:
    """A symmetric matrix rescaled to ±1 on its diagonal, and the units that do it."""
    size = np.sqrt(np.abs(np.diag(matrix)))
    unit = 1 / np.where(size > 0, size, 1.0)
    return matrix * np.outer(unit, unit), unit


def classify(
    gradient: Floats,
    hessian: Floats,
    at_lower: Bools,
    at_upper: Bools,
    slope_tolerance: float = 1e-3,
    curvature_tolerance: float = 1e-9,
) -> Verdict:
    """What kind of point this is. Both tolerances are in units where the Hessian's diagonal is ±1."""
    scaled, unit = unit_diagonal(hessian)
    slope = gradient * unit
    # Inside, a small slope is what is left of convergence. Against a bound, it is real.
    pressed = np.abs(slope) > np.where(at_lower | at_upper, 1e-4, 1.0) * slope_tolerance
    pressed |= (np.diag(hessian) == 0) & (gradient != 0)  # no curvature gives no scale to call it small by
    if (pressed & ~at_lower & ~at_upper).any():
        return "not stationary"
    # Every direction that the bounds allow must go down for a maximum, and up for a minimum.
    inward = np.where(at_lower, slope, -slope)[pressed]
    curvatures = np.linalg.eigvalsh(scaled[np.ix_(~pressed, ~pressed)])
    falls = np.append(inward < 0, curvatures < -curvature_tolerance)
    rises = np.append(inward > 0, curvatures > curvature_tolerance)
    if falls.all():
        return "maximum"
    if rises.all():
        return "minimum"
    return "saddle" if falls.any() and rises.any() else "undecided"


def flat_directions(hessian: Floats, tolerance: float = 1e-9) -> Bools:
    """The parameters that take part in a direction along which the function doesn't curve down."""
    curvatures, directions = np.linalg.eigh(unit_diagonal(hessian)[0])
    return (np.abs(directions[:, curvatures > -tolerance]) > 1e-3).any(axis=1)


def central_differences(
    function: Callable[[Floats], float], x: Floats, steps: Floats
) -> tuple[float, Floats, Floats]:
    """A function's value, gradient and Hessian, to second order in the steps."""
    moves, value = np.diag(steps), function(x)
    up, down = (np.array([function(x + sign * move) for move in moves]) for sign in (1, -1))
    bends = up - 2 * value + down
    second = np.diag(bends)
    for i, j in combinations(range(len(x)), 2):
        together = function(x + moves[i] + moves[j]) - 2 * value + function(x - moves[i] - moves[j])
        second[i, j] = second[j, i] = (together - bends[i] - bends[j]) / 2
    return value, (up - down) / (2 * steps), second / np.outer(steps, steps)
