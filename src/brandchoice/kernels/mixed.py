"""The simulated log-likelihood of the panel mixed logit, with its exact score and Hessian.

Draws run along the contiguous axis, a block at a time, so memory doesn't grow with their number.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.draws import LANES, Mixing, Proposal, link_draws, propose
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.lanes import lane_odds, lane_utilities


class Chain(NamedTuple):
    """Each column's coefficient as a product of three rows of the jets, and its derivatives by η likewise.
    Two rows follow the jets: all 1, and all -1."""

    values: Ints  # (terms, 4): column, three rows
    slopes: Ints  # (terms, 5): column, three rows, η
    curves: Ints  # (terms, 6): column, three rows, η, η'; both orders are listed
    skipped: int  # leading columns that no derivative needs: the constants, in a model without them
    curved: Bools  # (K) which columns need information, and not only a score


@inlined
def _product(jets: Floats, table: Ints, t: int, out: Floats, row: int) -> None:
    a, b, c = uint64(table[t, 1]), uint64(table[t, 2]), uint64(table[t, 3])
    for r in range(LANES):
        out[row, r] = jets[a, r] * jets[b, r] * jets[c, r]


@kernel
def _sweep(
    static: Floats,
    dynamic: Floats,
    alternative: Ints,
    chosen: Ints,
    begin: int,
    end: int,
    coef: Floats,
    chain: Chain,
    v: Floats,
    mean: Floats,
    rows: Floats,
    score: Floats,
    information: Floats,
) -> None:
    """One household under one block of coefficients (all columns, LANES). Its log-likelihood goes to
    rows[0]. Unless `score` is empty, adds to it and to the lower triangle of `information`."""
    n_static, slots = len(static), len(v)
    n_columns, curved = n_static + len(dynamic), chain.curved
    n_alternatives = len(coef) - n_columns
    first = n_alternatives - chain.skipped
    level, top, total, pending = rows[0], rows[1], rows[2], rows[3]
    x = np.empty(n_columns)
    for r in range(LANES):
        level[r], pending[r] = 0.0, 1.0
    for i in range(begin, end):
        c = chosen[i]
        lane_utilities(static, dynamic, alternative, i, coef, v, LANES)
        for r in range(LANES):
            level[r] += v[c, r]
        lane_odds(v, top, total, LANES)
        for r in range(LANES):
            level[r] -= top[r]
            pending[r] *= total[r]
        if (i - begin) % 64 == 63 or i == end - 1:  # totals are at most 5,000, so 64 of them can't overflow
            for r in range(LANES):
                level[r] -= log(pending[r]) + 0.0 * pending[r]
                pending[r] = 1.0
        if len(score) == 0:
            continue
        for r in range(LANES):
            total[r] = 1.0 / total[r]
        for k in range(n_columns):
            for r in range(LANES):
                mean[k, r] = 0.0
        # Columns are measured from the chosen alternative's, so the score is minus their mean.
        for j in range(slots):
            a = alternative[j, i]
            if a >= n_alternatives:
                continue
            for r in range(LANES):
                v[j, r] *= total[r]
            for k in range(n_columns if j != c else 0):
                if k < n_static:
                    x[k] = static[k, j, i] - static[k, c, i]
                else:
                    x[k] = dynamic[k - n_static, j, i] - dynamic[k - n_static, c, i]
                size = x[k]
                if size != 0.0:
                    for r in range(LANES):
                        mean[k, r] += size * v[j, r]
                    for other in range(k + 1 if curved[k] else 0):
                        both, at = size * x[other], _pair(first + k, first + other)
                        if both != 0.0 and curved[other]:
                            for r in range(LANES):
                                information[at, r] += both * v[j, r]
        for k in range(n_columns):
            for r in range(LANES):
                score[first + k, r] -= mean[k, r]
            for other in range(k + 1 if curved[k] else 0):
                if curved[other]:
                    at = _pair(first + k, first + other)
                    for r in range(LANES):
                        information[at, r] -= mean[k, r] * mean[other, r]
        for j in range(slots if first else 0):
            a = alternative[j, i]
            if a >= n_alternatives:
                continue
            bought, at = 1.0 if j == c else 0.0, _pair(a, a)
            for r in range(LANES):
                score[a, r] += bought - v[j, r]
                information[at, r] += v[j, r] * (1.0 - v[j, r])
            for other in range(j):
                if alternative[other, i] < n_alternatives:
                    at = _pair(a, alternative[other, i])
                    for r in range(LANES):
                        information[at, r] -= v[j, r] * v[other, r]
            for k in range(n_columns):
                if curved[k]:
                    if k < n_static:
                        size = static[k, j, i] - static[k, c, i]
                    else:
                        size = dynamic[k - n_static, j, i] - dynamic[k - n_static, c, i]
                    at = _pair(first + k, a)
                    for r in range(LANES):
                        information[at, r] += v[j, r] * (size - mean[k, r])


@inlined
def _pair(row: int, column: int) -> int:
    """The place of (row, column), with column <= row, in a packed lower triangle."""
    return uint64(np.int64(row) * (np.int64(row) + 1) // 2 + np.int64(column))


@kernel
def _by_latent(
    chain: Chain, jets: Floats, score: Floats, information: Floats, factor: Floats, g: Floats, b: Floats
) -> None:
    """Per draw, g (E) is the gradient of the log-likelihood by η, and b (packed) its Hessian plus g g'.

    The last η is no coefficient: it adds straight to the log-likelihood.
    """
    slopes, curves, skipped = chain.slopes, chain.curves, chain.skipped
    for e in range(len(g)):
        for r in range(LANES):
            g[e, r] = 1.0 if e == len(g) - 1 else 0.0
    for t in range(len(slopes)):
        _product(jets, slopes, t, factor, t)
        column, e = uint64(slopes[t, 0] - skipped), uint64(slopes[t, 4])
        for r in range(LANES):
            g[e, r] += factor[t, r] * score[column, r]
    for e in range(len(g)):
        for other in range(e + 1):
            at = _pair(e, other)
            for r in range(LANES):
                b[at, r] = g[e, r] * g[other, r]
    for t in range(len(slopes)):
        for u in range(len(slopes)):
            if slopes[u, 4] <= slopes[t, 4]:
                one, two = slopes[t, 0] - skipped, slopes[u, 0] - skipped
                at = _pair(slopes[t, 4], slopes[u, 4])
                source = _pair(max(one, two), min(one, two))
                for r in range(LANES):
                    b[at, r] -= factor[t, r] * factor[u, r] * information[source, r]
    for t in range(len(curves)):
        if curves[t, 5] <= curves[t, 4]:
            _product(jets, curves, t, factor, 0)
            at = _pair(curves[t, 4], curves[t, 5])
            column = uint64(curves[t, 0] - skipped)
            for r in range(LANES):
                b[at, r] += factor[0, r] * score[column, r]


@kernel
def mixed_sums(
    static: Floats,
    dynamic: Floats,
    alternative: Ints,
    chosen: Ints,
    start: Ints,
    n_all: int,
    mixing: Mixing,
    proposal: Proposal,
    chain: Chain,
    values: Floats,
    scores: Floats,
    hessians: Floats,
    by_draw: Floats,
) -> None:
    """values (H): each household's log of Σ_r weight_r Π_t p_tr.

    Unless they are empty, scores (H, P) and hessians (H, P, P) get its derivatives, and by_draw (H, R) the
    log of each draw's term.
    """
    latent = mixing.latent
    source = mixing.basis
    n_theta = len(mixing.theta)
    n_latent = len(mixing.link)
    dimensions = len(mixing.shape)
    size = n_all - chain.skipped if len(scores) else 0
    z, log_weight = np.empty((dimensions, LANES)), np.empty(LANES)
    basis = np.empty((1 + dimensions + mixing.traits.shape[1], LANES))
    jets = np.ones((3 * n_latent + 2, LANES))
    coef = np.zeros((n_all, LANES))
    v = np.empty((alternative.shape[0], LANES))
    rows = np.empty((4, LANES))
    mean = np.empty((len(chain.curved), LANES))
    factor = np.empty((len(chain.slopes) + 1, LANES))
    score = np.empty((size, LANES))
    information = np.empty((size * (size + 1) // 2, LANES))
    g = np.empty((n_latent, LANES))
    b = np.empty((n_latent * (n_latent + 1) // 2, LANES))
    share = np.empty(LANES)
    first = np.zeros(n_theta)
    second = np.zeros((n_theta, n_theta))
    for r in range(LANES):
        jets[3 * n_latent + 1, r] = -1.0
    for h in range(len(values)):
        highest, mass = -1e300, 0.0
        for block in range(proposal.points.shape[1] // LANES):
            propose(proposal, h, block, z, log_weight)
            link_draws(mixing, h, z, basis, jets)
            for t in range(len(chain.values)):
                _product(jets, chain.values, t, coef, uint64(chain.values[t, 0]))
            score.fill(0.0)
            information.fill(0.0)
            _sweep(
                static,
                dynamic,
                alternative,
                chosen,
                start[h],
                start[h + 1],
                coef,
                chain,
                v,
                mean,
                rows,
                score,
                information,
            )
            before = highest
            for r in range(LANES):
                log_weight[r] += rows[0, r]
                highest = max(highest, log_weight[r])
            if len(by_draw):
                for r in range(LANES):
                    by_draw[h, block * LANES + r] = log_weight[r]
            kept = exp(before - highest) if block else 0.0  # rescales the earlier blocks' sums
            mass *= kept
            for r in range(LANES):
                log_weight[r] = exp(log_weight[r] - highest)
                mass += log_weight[r]
            if size == 0:
                continue
            _by_latent(chain, jets, score, information, factor, g, b)
            for a in range(n_theta):
                e, row, total = latent[a], uint64(source[a]), 0.0
                for r in range(LANES):
                    share[r] = log_weight[r] * basis[row, r]
                    total += share[r] * g[uint64(e), r]
                first[a] = total + (kept * first[a] if block else 0.0)
                for other in range(a + 1):
                    at = _pair(max(e, latent[other]), min(e, latent[other]))
                    row = uint64(source[other])
                    total = 0.0
                    for r in range(LANES):
                        total += share[r] * basis[row, r] * b[at, r]
                    second[a, other] = total + (kept * second[a, other] if block else 0.0)
        values[h] = highest + np.log(mass)
        for a in range(n_theta if size else 0):
            scores[h, a] = first[a] / mass
            for other in range(a + 1):
                hessians[h, a, other] = second[a, other] / mass - scores[h, a] * scores[h, other]
                hessians[h, other, a] = hessians[h, a, other]
