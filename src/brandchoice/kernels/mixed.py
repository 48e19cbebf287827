"""The simulated log-likelihood of the panel mixed logit, with its exact score and Hessian.

Draws run along the contiguous axis, a block at a time, so memory doesn't grow with their number.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.draws import LANES, Mixing, Proposal, basis_rows, link_draws, propose
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.lanes import lane_odds, lane_utilities, pair
from brandchoice.kernels.unseen import (
    SCRATCH_ROWS,
    SHARES,
    add_past,
    finish_past,
    past_moments,
    pull_of_past,
    start_past,
)


class Products(NamedTuple):
    """Terms of the columns' coefficients or their derivatives, each a product of three rows of the jets."""

    column: Ints  # (terms)
    jets: Ints  # (terms, 3)
    by: Ints  # (terms, order) the η that it is a derivative by


class Chain(NamedTuple):
    """From the jets of η to the columns' coefficients."""

    values: Products
    slopes: Products
    curves: Products  # both orders of each pair are listed
    skipped: int  # leading columns that no derivative needs: the constants, in a model without them
    curved: Bools  # (K) which columns need information, and not only a score
    unseen: bool  # whether the columns reach back before the data


class Integrals(NamedTuple):
    """What is worked out for H households. An array that isn't asked for is left alone."""

    values: Floats  # (H) the log of Σ_r weight_r Π_t p_tr
    derivatives: bool
    scores: Floats  # (H, P)
    hessians: Floats  # (H, P, P)
    each_draw: bool
    by_draw: Floats  # (H, R) the log of each draw's term


class _Work(NamedTuple):
    """Scratch arrays. All but `x` and `offers` end in LANES."""

    v: Floats  # (W) utilities, then probabilities
    scaled: Floats  # (W)
    x: Floats  # (W, K)
    offers: Ints  # (W)
    mean: Floats  # (K)
    rows: Floats  # (5)
    past: Floats  # (3, J)
    scratch: Floats


@inlined
def _product(jets: Floats, table: Products, t: int, out: Floats, row: int) -> None:
    a, b, c = uint64(table.jets[t, 0]), uint64(table.jets[t, 1]), uint64(table.jets[t, 2])
    for r in range(LANES):
        out[row, r] = jets[a, r] * jets[b, r] * jets[c, r]


@inlined
def new_jets(mixing: Mixing) -> Floats:
    """Three rows for each η, then a row of 1 and a row of -1."""
    jets = np.ones((3 * len(mixing.link) + 2, LANES))
    for r in range(LANES):
        jets[-1, r] = -1.0
    return jets


@kernel
def draw_coefficients(
    proposal: Proposal,
    mixing: Mixing,
    values: Products,
    h: int,
    block: int,
    z: Floats,
    log_weight: Floats,
    basis: Floats,
    jets: Floats,
    coef: Floats,
) -> None:
    """One block of a household's draws, as far as the coefficients (all columns, LANES)."""
    propose(proposal, h, block, z, log_weight)
    link_draws(mixing, h, z, basis, jets)
    for t in range(len(values.column)):
        _product(jets, values, t, coef, uint64(values.column[t]))


@kernel
def _sweep(
    static: Floats,
    dynamic: Floats,
    alternative: Ints,
    chosen: Ints,
    omega: Floats,
    begin: int,
    end: int,
    coef: Floats,
    kappa: float,
    curved: Bools,
    unseen: bool,
    derivatives: bool,
    work: _Work,
    score: Floats,
    information: Floats,
) -> None:
    """One household under one block of coefficients (all columns, LANES). Its log-likelihood goes to
    work.rows[0]. With `derivatives`, adds to `score` and to the lower triangle of `information`."""
    v, x, offers, past, rows = work.v, work.x, work.offers, work.past, work.rows
    n_static, n_columns = len(static), len(curved)
    n_alternatives = len(coef) - n_columns
    level, top, total, pending, pull = rows[0], rows[1], rows[2], rows[3], rows[4]
    for r in range(LANES):
        level[r], pending[r], top[r] = 0.0, 1.0, kappa
    if unseen:
        start_past(coef, top, past)
    for i in range(begin, end):
        c, reaches_back = chosen[i], pull_of_past(omega, i, coef, n_alternatives, pull, LANES)
        lane_utilities(static, dynamic, alternative, i, coef, v, LANES)
        if reaches_back:
            add_past(past, pull, alternative, i, v, LANES)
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
        if not derivatives:
            continue
        for r in range(LANES):
            total[r] = 1.0 / total[r]
        for j in range(len(v)):
            offers[j] = alternative[j, i]
            for r in range(LANES):
                v[j, r] *= total[r]
            for k in range(n_static):
                x[j, k] = static[k, j, i] - static[k, c, i]
            for k in range(n_columns - n_static):
                x[j, n_static + k] = dynamic[k, j, i] - dynamic[k, c, i]
        first = len(score) - n_columns - 2 * unseen
        _column_moments(x, offers, n_alternatives, v, curved, first, work.mean, score, information)
        if first:
            _constant_moments(work, c, curved, kappa if reaches_back else 0.0, score, information)
        if reaches_back:
            past_moments(
                x, offers, c, v, omega[i], curved, pull, kappa, past, work.scratch, score, information
            )
    if unseen and derivatives:
        finish_past(coef, kappa, past, work.scratch, score, information)


@inlined
def _column_moments(
    x: Floats,
    offers: Ints,
    n_alternatives: int,
    p: Floats,
    curved: Bools,
    first: int,
    mean: Floats,
    score: Floats,
    information: Floats,
) -> None:
    """Columns x (W, K) are measured from the chosen alternative's, so the score is minus their mean."""
    for k in range(len(curved)):
        for r in range(LANES):
            mean[k, r] = 0.0
    for j in range(len(p)):
        for k in range(len(curved) if offers[j] < n_alternatives else 0):
            size = x[j, k]
            if size != 0.0:
                for r in range(LANES):
                    mean[k, r] += size * p[j, r]
                for other in range(k + 1 if curved[k] else 0):
                    both, at = size * x[j, other], pair(first + k, first + other)
                    if both != 0.0 and curved[other]:
                        for r in range(LANES):
                            information[at, r] += both * p[j, r]
    for k in range(len(curved)):
        for r in range(LANES):
            score[first + k, r] -= mean[k, r]
        for other in range(k + 1 if curved[k] else 0):
            if curved[other]:
                at = pair(first + k, first + other)
                for r in range(LANES):
                    information[at, r] -= mean[k, r] * mean[other, r]


@inlined
def _constant_moments(
    work: _Work, c: int, curved: Bools, kappa: float, score: Floats, information: Floats
) -> None:
    """A constant's column is 1 on its own brand, plus what it adds there through the unseen past."""
    p, x, offers, mean, past, scaled = work.v, work.x, work.offers, work.mean, work.past, work.scaled
    pull, first = work.rows[4], past.shape[1]
    for j in range(len(p)):
        a = offers[j]
        if a >= first:
            continue
        bought, at = 1.0 if j == c else 0.0, pair(a, a)
        for r in range(LANES):
            column = 1.0 + pull[r] * kappa * past[SHARES, a, r]
            scaled[j, r] = column * p[j, r]
            score[a, r] += column * (bought - p[j, r])
            information[at, r] += column * column * p[j, r] * (1.0 - p[j, r])
        for other in range(j):
            if offers[other] < first:
                at = pair(a, offers[other])
                for r in range(LANES):
                    information[at, r] -= scaled[j, r] * scaled[other, r]
        for k in range(len(curved)):
            if curved[k]:
                size, at = x[j, k], pair(first + k, a)
                for r in range(LANES):
                    information[at, r] += scaled[j, r] * (size - mean[k, r])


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
    for t in range(len(slopes.column)):
        _product(jets, slopes, t, factor, t)
        column, e = uint64(slopes.column[t] - skipped), uint64(slopes.by[t, 0])
        for r in range(LANES):
            g[e, r] += factor[t, r] * score[column, r]
    for e in range(len(g)):
        for other in range(e + 1):
            at = pair(e, other)
            for r in range(LANES):
                b[at, r] = g[e, r] * g[other, r]
    for t in range(len(slopes.column)):
        for u in range(len(slopes.column)):
            if slopes.by[u, 0] <= slopes.by[t, 0]:
                one, two = slopes.column[t] - skipped, slopes.column[u] - skipped
                at = pair(slopes.by[t, 0], slopes.by[u, 0])
                source = pair(max(one, two), min(one, two))
                for r in range(LANES):
                    b[at, r] -= factor[t, r] * factor[u, r] * information[source, r]
    for t in range(len(curves.column)):
        if curves.by[t, 1] <= curves.by[t, 0]:
            _product(jets, curves, t, factor, 0)
            at = pair(curves.by[t, 0], curves.by[t, 1])
            column = uint64(curves.column[t] - skipped)
            for r in range(LANES):
                b[at, r] += factor[0, r] * score[column, r]


@kernel
def mixed_sums(
    static: Floats,
    dynamic: Floats,
    alternative: Ints,
    chosen: Ints,
    start: Ints,
    omega: Floats,
    kappa: float,
    n_all: int,
    mixing: Mixing,
    proposal: Proposal,
    chain: Chain,
    sums: Integrals,
) -> None:
    """Fills `sums`. omega (n, any) holds the leading columns' weights on the unseen past."""
    latent = mixing.latent
    source = mixing.basis
    n_theta = len(mixing.theta)
    n_latent = len(mixing.link)
    dimensions = len(mixing.shape)
    values, scores, hessians = sums.values, sums.scores, sums.hessians
    size = (n_all - chain.skipped + 2 * chain.unseen) * sums.derivatives
    z, log_weight = np.empty((dimensions, LANES)), np.empty(LANES)
    basis = np.empty((basis_rows(mixing), LANES))
    jets = new_jets(mixing)
    coef = np.zeros((n_all, LANES))
    slots, n_columns = len(alternative), len(chain.curved)
    rows = np.empty((5, LANES))
    work = _Work(
        np.empty((slots, LANES)),
        np.empty((slots, LANES)),
        np.empty((slots, n_columns)),
        np.empty(slots, np.int64),
        np.empty((n_columns, LANES)),
        rows,
        np.zeros((3, n_all - n_columns, LANES)),
        np.empty((SCRATCH_ROWS + 2 * n_columns, LANES)),
    )
    factor = np.empty((len(chain.slopes.column) + 1, LANES))
    score = np.empty((size, LANES))
    information = np.empty((size * (size + 1) // 2, LANES))
    g = np.empty((n_latent, LANES))
    b = np.empty((n_latent * (n_latent + 1) // 2, LANES))
    share = np.empty(LANES)
    first = np.zeros(n_theta)
    second = np.zeros((n_theta, n_theta))
    for h in range(len(values)):
        highest, mass = -1e300, 0.0
        for block in range(proposal.counts[h] // LANES):
            draw_coefficients(proposal, mixing, chain.values, h, block, z, log_weight, basis, jets, coef)
            score.fill(0.0)
            information.fill(0.0)
            _sweep(
                static,
                dynamic,
                alternative,
                chosen,
                omega,
                start[h],
                start[h + 1],
                coef,
                kappa,
                chain.curved,
                chain.unseen,
                sums.derivatives,
                work,
                score,
                information,
            )
            before = highest
            for r in range(LANES):
                log_weight[r] += rows[0, r]
                highest = max(highest, log_weight[r])
            if sums.each_draw:
                for r in range(LANES):
                    sums.by_draw[h, block * LANES + r] = log_weight[r]
            kept = exp(before - highest) if block else 0.0  # rescales the earlier blocks' sums
            mass *= kept
            for r in range(LANES):
                log_weight[r] = exp(log_weight[r] - highest)
                mass += log_weight[r]
            if not sums.derivatives:
                continue
            _by_latent(chain, jets, score, information, factor, g, b)
            for a in range(n_theta):
                e, row, total = latent[a], uint64(source[a]), 0.0
                for r in range(LANES):
                    share[r] = log_weight[r] * basis[row, r]
                    total += share[r] * g[uint64(e), r]
                first[a] = total + (kept * first[a] if block else 0.0)
                for other in range(a + 1):
                    at = pair(max(e, latent[other]), min(e, latent[other]))
                    row = uint64(source[other])
                    total = 0.0
                    for r in range(LANES):
                        total += share[r] * basis[row, r] * b[at, r]
                    second[a, other] = total + (kept * second[a, other] if block else 0.0)
        values[h] = highest + np.log(mass)
        for a in range(n_theta * sums.derivatives):
            scores[h, a] = first[a] / mass
            for other in range(a + 1):
                hessians[h, a, other] = second[a, other] / mass - scores[h, a] * scores[h, other]
                hessians[h, other, a] = hessians[h, a, other]
