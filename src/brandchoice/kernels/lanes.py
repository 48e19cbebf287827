"""R choices at once, along the contiguous axis: one occasion under R sets of coefficients, or R occasions."""

from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined
from brandchoice.kernels.elementary import exp

ABSENT = -1e300  # the utility of an empty slot


@inlined
def lane_utilities(columns: Floats, alternative: Ints, i: int, coef: Floats, v: Floats, lanes: int) -> None:
    """v (W, R) on occasion i, from the coefficients (all columns, R)."""
    first = len(coef) - len(columns)
    for j in range(len(v)):
        a = alternative[j, i]
        if a >= first:
            for r in range(lanes):
                v[j, r] = ABSENT
            continue
        for r in range(lanes):
            v[j, r] = coef[a, r]
        for k in range(len(coef) - first):
            x = columns[k, j, i]
            if x != 0.0:
                for r in range(lanes):
                    v[j, r] += x * coef[first + k, r]


@inlined
def lane_odds(v: Floats, top: Floats, total: Floats, lanes: int, at: int = 0) -> None:
    """Replaces v (W, R), from lane `at` on, with exp(v - top). top (R) is its maximum, total (R) the sum."""
    at = uint64(at)
    for r in range(uint64(lanes)):
        top[r], total[r] = ABSENT, 0.0
    for j in range(len(v)):
        for r in range(uint64(lanes)):
            top[r] = v[j, at + r] if v[j, at + r] > top[r] else top[r]
    for j in range(len(v)):
        for r in range(uint64(lanes)):
            odds = 0.0 if v[j, at + r] <= ABSENT else exp(v[j, at + r] - top[r])
            v[j, at + r] = odds
            total[r] += odds
