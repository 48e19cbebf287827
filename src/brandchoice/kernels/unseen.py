"""The unseen past's part in a mixed logit's utilities and derivatives, under R sets of coefficients.

With a the constants, s = softmax(κ a) and q = ds/dκ, column k gains ω[k] s, so the utility gains u s with
u = Σ ω[k] coef[k]. A constant's derivative is then (1 + u κ s[a]) on its own brand, less κ s[a] times the
column u s. That column and κ's own, u q, follow all the others in `score` and `information`.
"""

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.lanes import lane_odds, pair

SHARES, SLOPES, RESIDUALS = 0, 1, 2  # the first axis of `past`: s, q, and Σ u (y - p)
SCRATCH_ROWS = 7


@kernel
def start_past(coef: Floats, kappa: Floats, past: Floats) -> None:
    """Fills past (3, J, R) from the constants, which are the first rows of coef, and κ (R)."""
    count, lanes = past.shape[1:]
    top, total, mean = np.empty(lanes), np.empty(lanes), np.zeros(lanes)
    for a in range(count):
        for r in range(lanes):
            past[SHARES, a, r] = kappa[r] * coef[a, r]
    lane_odds(past[SHARES], top, total, lanes)
    for a in range(count):
        for r in range(lanes):
            mean[r] += past[SHARES, a, r] * coef[a, r]
    for a in range(count):
        for r in range(lanes):
            share = past[SHARES, a, r] = past[SHARES, a, r] / total[r]
            past[SLOPES, a, r], past[RESIDUALS, a, r] = share * (coef[a, r] - mean[r] / total[r]), 0.0


@inlined
def pull_of_past(omega: Floats, i: int, coef: Floats, n_alternatives: int, pull: Floats, lanes: int) -> bool:
    """Sets pull (R) to u on occasion i, and says whether any column reaches back before the data."""
    reaches_back = False
    for r in range(lanes):
        pull[r] = 0.0
    for k in range(omega.shape[1]):
        weight = omega[i, k]
        if weight != 0.0:
            reaches_back = True
            for r in range(lanes):
                pull[r] += weight * coef[n_alternatives + k, r]
    return reaches_back


@inlined
def add_past(past: Floats, pull: Floats, alternative: Ints, i: int, v: Floats, lanes: int) -> None:
    """Adds u s to the utilities v (W, R) of occasion i."""
    for j in range(len(v)):
        a = alternative[j, i]
        if a < past.shape[1]:
            for r in range(lanes):
                v[j, r] += pull[r] * past[SHARES, a, r]


@kernel
def past_moments(
    x: Floats,
    offers: Ints,
    c: int,
    p: Floats,
    omega: Floats,
    curved: Bools,
    pull: Floats,
    kappa: float,
    past: Floats,
    scratch: Floats,
    score: Floats,
    information: Floats,
) -> None:
    """What s adds to one occasion's sums. x (W, K) holds the columns less the chosen slot's, and `offers`
    (W) the alternatives. `scratch` has SCRATCH_ROWS + 2 K rows."""
    (slots, n_columns), (count, lanes) = x.shape, past.shape[1:]
    both, own, by_kappa = count + n_columns, offers[c], count + n_columns + 1
    scratch.fill(0.0)
    mean_s, mean_q, ss, sq, qq = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    with_s, with_q = scratch[5], scratch[6]  # the covariances of one brand's indicator
    xs, xq = scratch[SCRATCH_ROWS:], scratch[SCRATCH_ROWS + n_columns :]  # and of each column
    for j in range(slots):
        a = offers[j]
        if a < count:
            for r in range(lanes):
                mean_s[r] += p[j, r] * past[SHARES, a, r]
                mean_q[r] += p[j, r] * past[SLOPES, a, r]
    for j in range(slots):
        a, bought = offers[j], 1.0 if j == c else 0.0
        if a >= count:
            continue
        for r in range(lanes):
            with_s[r] = p[j, r] * (past[SHARES, a, r] - mean_s[r])
            with_q[r] = p[j, r] * (past[SLOPES, a, r] - mean_q[r])
        for r in range(lanes):
            ss[r] += with_s[r] * past[SHARES, a, r]
            sq[r] += with_s[r] * past[SLOPES, a, r]
            qq[r] += with_q[r] * past[SLOPES, a, r]
        one, two = pair(both, a), pair(by_kappa, a)
        for r in range(lanes):
            scale = pull[r] * (1.0 + pull[r] * kappa * past[SHARES, a, r])
            information[one, r] += scale * with_s[r]
            information[two, r] += scale * with_q[r]
        for r in range(lanes):
            past[RESIDUALS, a, r] += pull[r] * (bought - p[j, r])
        for k in range(n_columns):
            size, weight, at = x[j, k], omega[k], pair(count + k, a)
            if curved[k] and size != 0.0:
                for r in range(lanes):
                    xs[k, r] += size * with_s[r]
                    xq[k, r] += size * with_q[r]
            if curved[k] and weight != 0.0:
                for r in range(lanes):
                    slope = kappa * past[SHARES, a, r]
                    moved = (1.0 + pull[r] * slope) * with_s[r] - slope * (bought - p[j, r])
                    information[at, r] += weight * moved
    for r in range(lanes):
        mean_s[r] -= past[SHARES, own, r]
        mean_q[r] -= past[SLOPES, own, r]
    for k in range(n_columns):
        weight, one, two = omega[k], pair(both, count + k), pair(by_kappa, count + k)
        for r in range(lanes):
            score[count + k, r] -= weight * mean_s[r]
        if not curved[k]:
            continue
        for r in range(lanes):
            information[one, r] += pull[r] * (xs[k, r] + weight * ss[r]) + weight * mean_s[r]
        for r in range(lanes):
            information[two, r] += pull[r] * (xq[k, r] + weight * sq[r]) + weight * mean_q[r]
        for other in range(k + 1):
            theirs, at = omega[other], pair(count + k, count + other)
            if curved[other] and (weight != 0.0 or theirs != 0.0):
                for r in range(lanes):
                    information[at, r] += weight * xs[other, r] + theirs * (xs[k, r] + weight * ss[r])
    one, two = pair(both, both), pair(by_kappa, both)
    for r in range(lanes):
        score[both, r] -= pull[r] * mean_s[r]
        score[by_kappa, r] -= pull[r] * mean_q[r]
    for r in range(lanes):
        information[one, r] += pull[r] * pull[r] * ss[r]
        information[two, r] += pull[r] * pull[r] * sq[r]
        information[two + np.uint64(1), r] += pull[r] * pull[r] * qq[r]


@kernel
def finish_past(
    coef: Floats, kappa: float, past: Floats, scratch: Floats, score: Floats, information: Floats
) -> None:
    """Folds the column u s into the constants, and adds the softmax's own curvature."""
    count, lanes = past.shape[1:]
    both, by_kappa = len(score) - 2, len(score) - 1
    scratch.fill(0.0)
    mean, level, moment, last = scratch[0], scratch[1], scratch[2], pair(by_kappa, by_kappa)
    for a in range(count):
        for r in range(lanes):
            mean[r] += past[SHARES, a, r] * coef[a, r]
            level[r] += past[SHARES, a, r] * past[RESIDUALS, a, r]
    rise = past[RESIDUALS]  # from here on, the log-likelihood's gradient by κ a
    for a in range(count):
        for r in range(lanes):
            rise[a, r] = past[SHARES, a, r] * (rise[a, r] - level[r])
            moment[r] += rise[a, r] * coef[a, r]
    for a in range(count):
        at, own, centre = pair(by_kappa, a), pair(both, a), pair(both, both)
        for k in range(count, both):
            target, source = pair(k, a), pair(both, k)
            for r in range(lanes):
                information[target, r] -= kappa * past[SHARES, a, r] * information[source, r]
        for r in range(lanes):
            share, apart = past[SHARES, a, r], coef[a, r] - mean[r]
            score[a, r] -= kappa * share * score[both, r]
            folded = kappa * share * (information[pair(by_kappa, both), r] - moment[r])
            information[at, r] -= folded + rise[a, r] * (1.0 + kappa * apart)
            information[last, r] -= rise[a, r] * apart * apart
            information[pair(a, a), r] -= kappa * kappa * rise[a, r]
            # What the block of constants loses is this row times κ s, plus its transpose.
            information[own, r] -= kappa * (0.5 * share * information[centre, r] + rise[a, r])
        for other in range(a + 1):
            target, theirs = pair(a, other), pair(both, other)
            for r in range(lanes):
                information[target, r] -= kappa * (
                    past[SHARES, a, r] * information[theirs, r] + past[SHARES, other, r] * information[own, r]
                )
