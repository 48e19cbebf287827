"""Probabilities, scores and information of a logit that is linear in its columns.

Shapes: K columns, W slots, n occasions, J alternatives. `static` (Ks, W, n) and `dynamic` (K - Ks, W, n)
hold the columns. `alternative` (W, n) says what is in each slot, with J for an empty one. A vector over
"all columns" has the J constants first. Occasions run along the contiguous axis, a block at a time.
Indices are unsigned because numba's test for negative ones stops loops from being vectorised.
"""

import numpy as np
from numba import uint64

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.compiler import allocating, inner, kernel
from brandchoice.kernels.elementary import log
from brandchoice.kernels.lanes import ABSENT, lane_odds

BLOCK = 128
SLOTS = 6  # centred at a time, so that they stay in the cache
WIDE = 12  # slots, from which runs of occasions are worth finding
NEGLIGIBLE = 1e-100  # a probability that can't affect any sum


@kernel
def utilities(static: Floats, dynamic: Floats, alternative: Ints, coef: Floats, out: Floats) -> None:
    """out[j, i] = constant of the alternative in slot j + Σ_k coef[J + k] x[k, j, i]."""
    n_static, slots, n = static.shape
    n_columns = n_static + len(dynamic)
    n_alternatives = len(coef) - n_columns
    constant = np.empty(n_alternatives + 1)
    for a in range(n_alternatives):
        constant[a] = coef[a]
    constant[n_alternatives] = ABSENT
    for j in range(slots):
        for i in range(n):
            out[j, i] = constant[alternative[j, i]]
        for k in range(n_columns):
            slope = coef[n_alternatives + k]
            if slope != 0.0:
                x = static[k, j] if k < n_static else dynamic[k - n_static, j]
                for i in range(n):
                    out[j, i] += slope * x[i]


@kernel
def softmax(v: Floats, chosen: Ints, log_chosen: Floats) -> None:
    """Turns utilities v (W, n) into probabilities, in place. log_chosen[i] = log p[chosen[i], i]."""
    slots, n = v.shape
    top, total = np.empty(BLOCK), np.empty(BLOCK)
    for block in range(0, n, BLOCK):
        at, lanes = uint64(block), uint64(min(BLOCK, n - block))
        for i in range(lanes):
            log_chosen[at + i] = v[chosen[at + i], at + i]
        lane_odds(v, top, total, lanes, at)
        for i in range(lanes):
            # 0 * total carries a NaN through, which the polynomial log would hide.
            log_chosen[at + i] = (log_chosen[at + i] - top[i]) - (log(total[i]) + 0.0 * total[i])
            total[i] = 1.0 / total[i] if total[i] > 0.0 else 0.0
        for j in range(slots):
            for i in range(lanes):
                v[j, at + i] *= total[i]


@kernel
def moments(
    static: Floats,
    dynamic: Floats,
    alternative: Ints,
    dense: bool,
    p: Floats,
    chosen: Ints,
    weight: Floats,
    curved: Bools,
    score: Floats,
    information: Floats,
    spread: Floats,
) -> None:
    """With z = x - E_p[x] on each occasion, adds Σ w z[chosen] to `score`, and Σ w E_p[z z'] to one
    triangle of `information`, both over all columns. `spread` rises to the largest |z| of each column.
    If `information` has only K rows, the constants are left out.

    Columns that aren't `curved` (K) get a score only. `dense` promises that slot j holds alternative j.
    """
    n_static, slots, n = static.shape
    n_columns = n_static + len(dynamic)
    first = len(score) - n_columns
    constants = len(information) - n_columns
    kept = np.empty(n_columns, np.int64)  # the curved columns' places in `information`
    n_kept = 0
    for k in range(n_columns):
        kept[n_kept] = constants + k
        n_kept += curved[k]
    z, wp = np.empty((n_kept, SLOTS * BLOCK)), np.empty(SLOTS * BLOCK)
    origin, mean = np.empty((n_columns, BLOCK)), np.empty((n_columns, BLOCK))
    farthest, near = np.zeros((n_columns, BLOCK)), np.empty((slots, BLOCK))
    for block in range(0, n, BLOCK):
        at, lanes = uint64(block), uint64(min(BLOCK, n - block))
        for i in range(lanes if constants else uint64(0)):
            score[alternative[chosen[at + i], at + i]] += weight[at + i]
        if constants and dense:
            _dense_constants(p, near, weight[block:], at, lanes, score, information)
        elif constants:
            _scattered_constants(p, weight, alternative, at, lanes, score, information)
        for k in range(n_columns):
            x = static[k] if k < n_static else dynamic[k - n_static]
            # Measuring from the chosen value makes z exactly 0 in a column that doesn't vary.
            for i in range(lanes):
                origin[k, i], mean[k, i] = x[chosen[at + i], at + i], 0.0
            for j in range(slots):
                for i in range(lanes):
                    mean[k, i] += p[j, at + i] * (x[j, at + i] - origin[k, i])
            total = 0.0
            for i in range(lanes):
                total += weight[at + i] * mean[k, i]
                size = abs(mean[k, i]) if curved[k] else 0.0  # the chosen one counts, however unlikely
                farthest[k, i] = size if size > farthest[k, i] else farthest[k, i]
            score[first + k] -= total
        for top in range(0, slots, SLOTS):
            count = min(SLOTS, slots - top)
            for j in range(top, top + count):
                row = uint64(j - top) * lanes
                for i in range(lanes):
                    wp[row + i] = weight[at + i] * p[j, at + i]
                for m in range(n_kept):
                    k, total = kept[m] - constants, 0.0
                    x = static[k] if k < n_static else dynamic[k - n_static]
                    for i in range(lanes):
                        centred = (x[j, at + i] - origin[k, i]) - mean[k, i]
                        z[m, row + i] = centred
                        total += wp[row + i] * centred
                        size = abs(centred) if p[j, at + i] > NEGLIGIBLE else 0.0
                        farthest[k, i] = size if size > farthest[k, i] else farthest[k, i]
                    if constants and dense:
                        information[first + k, j] += total
                    elif constants:
                        for i in range(lanes):
                            if wp[row + i] != 0.0:
                                information[first + k, alternative[j, at + i]] += wp[row + i] * z[m, row + i]
            _add_products(z, wp, uint64(count) * lanes, kept[:n_kept], 1.0, information)
    for k in range(n_columns):
        for lane in range(BLOCK):
            spread[first + k] = max(spread[first + k], farthest[k, lane])


@inner
def _add_products(z: Floats, weight: Floats, length: int, place: Ints, sign: float, out: Floats) -> None:
    """out[place[a], place[b]] += sign Σ_i weight[i] z[a, i] z[b, i] for b <= a; if sign < 0, for b < a.

    Three rows by three at a time share each load, which is what limits the speed.
    """
    last = len(place) - 1
    for a in range(0, last + 1, 3):
        a1, a2 = uint64(min(a + 1, last)), uint64(min(a + 2, last))
        for b in range(0, a + 1, 3):
            b1, b2 = uint64(min(b + 1, last)), uint64(min(b + 2, last))
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = 0.0
            for i in range(length):
                u, v, w = weight[i] * z[uint64(a), i], weight[i] * z[a1, i], weight[i] * z[a2, i]
                x, y, r = z[uint64(b), i], z[b1, i], z[b2, i]
                s0, s1, s2 = s0 + u * x, s1 + u * y, s2 + u * r
                s3, s4, s5 = s3 + v * x, s4 + v * y, s5 + v * r
                s6, s7, s8 = s6 + w * x, s7 + w * y, s8 + w * r
            sums = (s0, s1, s2, s3, s4, s5, s6, s7, s8)
            for row in range(a, min(a + 3, last + 1)):
                for column in range(b, min(b + 3, row + (sign > 0.0))):
                    out[place[row], place[column]] += sign * sums[3 * (row - a) + column - b]


@allocating
def _dense_constants(
    p: Floats, near: Floats, weight: Floats, at: int, lanes: int, score: Floats, information: Floats
) -> None:
    """One block's -Σ w p and Σ w (diag(p) - p p'), where slots are alternatives. `near` is scratch."""
    live, count = np.empty(len(p), np.int64), 0
    for j in range(len(p)):
        expected, variance, mass = 0.0, 0.0, 0.0
        for i in range(lanes):
            share = near[count, i] = p[j, at + i]
            mass += share
            expected += weight[i] * share
            variance += weight[i] * share * (1.0 - share)
        score[j] -= expected
        information[j, j] += variance
        live[count] = j
        count += mass != 0.0  # within a nest, most alternatives have no share
    _add_products(near, weight, lanes, live[:count], -1.0, information)


@allocating
def _scattered_constants(
    p: Floats, weight: Floats, alternative: Ints, at: int, lanes: int, score: Floats, information: Floats
) -> None:
    """The same, where each occasion lists its own alternatives. A run of occasions with much the same ones,
    as in one store, is summed on its own before it is scattered, to either triangle."""
    slots, count = len(p), len(information)
    most = slots + slots // 2
    near, place, row = (
        np.empty((most + slots, BLOCK)),
        np.empty(most + slots, np.int64),
        np.full(count + 1, -1),
    )
    offered, share = np.empty(slots, np.uint64), np.empty(slots)
    begin = uint64(0)
    while begin < lanes:
        end, used = begin, 0
        while end < lanes and slots >= WIDE:
            before = used
            for j in range(slots):
                a = alternative[j, at + end]
                if row[a] < 0 and p[j, at + end] != 0.0:
                    row[a], place[used] = used, a
                    used += 1
            if used > most:
                for m in range(before, used):
                    row[place[m]] = -1
                used = before
                break
            end += uint64(1)
        run, end = end - begin >= uint64(4), max(end, begin + uint64(1))
        for m in range(used if run else 0):
            for i in range(end - begin):
                near[m, i] = 0.0
        for i in range(begin, end):
            for j in range(slots):
                offered[j], share[j] = alternative[j, at + i], p[j, at + i]
                weighted, a = weight[at + i] * share[j], offered[j]
                if weighted != 0.0:
                    score[a] -= weighted
                    information[a, a] += weighted * (1.0 - share[j])
                    if run:
                        near[row[a], i - begin] = share[j]
                    for other in range(0 if run else j):
                        information[a, offered[other]] -= weighted * share[other]
        if run:
            _add_products(near, weight[np.int64(at + begin) :], end - begin, place[:used], -1.0, information)
        for m in range(used):
            row[place[m]] = -1
        begin = end


@kernel
def group_scores(
    static: Floats, dynamic: Floats, alternative: Ints, residual: Floats, start: Ints, out: Floats
) -> None:
    """out[g] = Σ residual[j, i] x[:, j, i] over all columns, for occasions start[g] <= i < start[g + 1].

    `residual` (W, n) is the derivative of the log-likelihood by each utility. `out` starts at zero.
    """
    n_static, slots, n = static.shape
    n_columns = n_static + len(dynamic)
    first = out.shape[1] - n_columns
    per_occasion = np.empty(n)
    for k in range(n_columns):
        x = static[k] if k < n_static else dynamic[k - n_static]
        for i in range(n):
            per_occasion[i] = 0.0
        for j in range(slots):
            for i in range(n):
                per_occasion[i] += residual[j, i] * x[j, i]
        for g in range(len(out)):
            total = 0.0
            for i in range(uint64(start[g]), uint64(start[g + 1])):
                total += per_occasion[i]
            out[g, first + k] = total
    for g in range(len(out)):
        for i in range(uint64(start[g]), uint64(start[g + 1])):
            for j in range(slots):
                if alternative[j, i] < first:
                    out[g, alternative[j, i]] += residual[j, i]
