"""One occasion under R sets of coefficients at once, with the sets along the contiguous axis."""

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined
from brandchoice.kernels.elementary import exp
from brandchoice.kernels.logit import ABSENT


@inlined
def pair(row: int, column: int) -> int:
    """The place of (row, column), with column <= row, in a packed lower triangle."""
    return uint64(np.int64(row) * (np.int64(row) + 1) // 2 + np.int64(column))


@inlined
def lane_utilities(
    static: Floats, dynamic: Floats, alternative: Ints, i: int, coef: Floats, v: Floats, lanes: int
) -> None:
    """v (W, R) on occasion i, from the coefficients (all columns, R)."""
    n_static = len(static)
    first = len(coef) - n_static - len(dynamic)
    for j in range(len(v)):
        a = alternative[j, i]
        if a >= first:
            for r in range(lanes):
                v[j, r] = ABSENT
            continue
        for r in range(lanes):
            v[j, r] = coef[a, r]
        for k in range(len(coef) - first):
            x = static[k, j, i] if k < n_static else dynamic[k - n_static, j, i]
            if x != 0.0:
                for r in range(lanes):
                    v[j, r] += x * coef[first + k, r]


@inlined
def lane_odds(v: Floats, top: Floats, total: Floats, lanes: int) -> None:
    """Replaces v (W, R) with exp(v - top), where top (R) is its maximum. total (R) is their sum."""
    for r in range(lanes):
        top[r], total[r] = ABSENT, 0.0
    for j in range(len(v)):
        for r in range(lanes):
            top[r] = v[j, r] if v[j, r] > top[r] else top[r]
    for j in range(len(v)):
        for r in range(lanes):
            odds = 0.0 if v[j, r] <= ABSENT else exp(v[j, r] - top[r])
            v[j, r] = odds
            total[r] += odds
