"""The simulated log-likelihood of the panel mixed logit, with its exact score and Hessian.

Draws are taken a block at a time, so memory doesn't grow with their number.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, inner, lean_kernel
from brandchoice.kernels.draws import Mixing, Proposal, link_draws, propose
from brandchoice.kernels.elementary import exp
from brandchoice.kernels.offers import Purchases
from brandchoice.kernels.sweep import CURVATURE, VALUE, Sweep, sweep
from brandchoice.kernels.unseen import pair
from brandchoice.kernels.vectors import LANES, Rows, Vector, every, lane_max, lane_sum, new_rows, rows


class Products(NamedTuple):
    """Terms of the columns' coefficients or their derivatives, each a product of three rows of the jets."""

    column: Ints  # (terms)
    jets: Ints  # (terms, 3)
    by: Ints  # (terms, order) the η that it is a derivative by


class Chain(NamedTuple):
    """From the jets of η to the columns' coefficients."""

    values: Products
    slopes: Products  # their columns are numbered as in a sweep's sums
    curves: Products  # both orders of each pair are listed


class Block(NamedTuple):
    """One block of a household's draws, and scratch for their derivatives. All end in LANES."""

    z: Floats
    basis: Floats
    jets: Floats  # three rows for each η, then a row of 1 and a row of -1
    factor: Floats  # of each slope
    g: Floats  # the gradient of the log-likelihood by η
    b: Floats  # its Hessian plus g g', packed


def block_for(mixing: Mixing, chain: Chain, order: int) -> Block:
    dimensions, etas = len(mixing.shape), len(mixing.link)
    basis = 1 + dimensions + mixing.traits.shape[1] + len(mixing.products)
    pairs = etas * (etas + 1) // 2 * (order == CURVATURE)
    block = Block(
        *map(new_rows, (2 * dimensions, basis, 3 * etas + 2, len(chain.slopes.column), etas, pairs))
    )
    block.jets[-2:] = [[1.0], [-1.0]]
    return block


class Integrals(NamedTuple):
    """What is worked out for H households. An array with no rows isn't asked for."""

    values: Floats  # (H) the log of Σ_r weight_r Π_t p_tr
    scores: Floats  # (H, P)
    hessians: Floats  # (H, some, P) their last rows. Those of τ need no curvature
    by_draw: Floats  # (H, R) the log of each draw's term


@inlined
def _product(jets: Rows, table: Products, t: int) -> Vector:
    return jets[table.jets[t, 0]] * jets[table.jets[t, 1]] * jets[table.jets[t, 2]]


@inlined
def draw_coefficients(
    proposal: Proposal, mixing: Mixing, values: Products, h: int, number: int, block: Block, coef: Rows
) -> Vector:
    """One block of a household's draws, as far as all columns' coefficients. Returns the log weights."""
    log_weight = propose(proposal, h, number, block.z)
    link_draws(mixing, h, block.z, block.basis, block.jets)
    for t in range(len(values.column)):
        coef[values.column[t]] = _product(rows(block.jets), values, t)
    return log_weight


@inner
def _by_latent(chain: Chain, work: Sweep, block: Block) -> None:
    """Fills the block's g and any b. The last η is no coefficient: it adds straight to the log-likelihood."""
    slopes, curves, etas = chain.slopes, chain.curves, len(block.g)
    jets, factor, g, b = rows(block.jets), rows(block.factor), rows(block.g), rows(block.b)
    score, information = rows(work.score), rows(work.information)
    for e in range(etas):
        g[e] = 1.0 if e == etas - 1 else 0.0
    for t in range(len(slopes.column)):
        factor[t] = _product(jets, slopes, t)
        g[slopes.by[t, 0]] += factor[t] * score[slopes.column[t]]
    if work.order != CURVATURE:
        return
    for e in range(etas):
        for other in range(e + 1):
            b[pair(e, other)] = g[e] * g[other]
    for t in range(len(slopes.column)):
        for u in range(len(slopes.column)):
            if slopes.by[u, 0] <= slopes.by[t, 0]:
                one, two = slopes.column[t], slopes.column[u]
                source = information[pair(max(one, two), min(one, two))]
                b[pair(slopes.by[t, 0], slopes.by[u, 0])] -= factor[t] * factor[u] * source
    for t in range(len(curves.column)):
        if curves.by[t, 1] <= curves.by[t, 0]:
            b[pair(curves.by[t, 0], curves.by[t, 1])] += _product(jets, curves, t) * score[curves.column[t]]


@inner
def _add_block(
    mixing: Mixing, block: Block, weight: Vector, kept: float, first: Floats, second: Floats
) -> None:
    """Scales one household's sums by `kept`, and adds the weighted moments of a block's derivatives by θ."""
    latent, source, size = mixing.latent, mixing.basis, len(first)
    basis, g, b = rows(block.basis), rows(block.g), rows(block.b)
    for a in range(uint64(size)):
        share, e, row = weight * basis[source[a]], latent[a], np.int64(a) - (size - len(second))
        first[a] = kept * first[a] + lane_sum(share * g[e])
        for other in range(a + uint64(1) if row >= 0 else uint64(0)):
            theirs = latent[other]
            both = b[pair(max(e, theirs), min(e, theirs))] if len(block.b) else g[theirs]
            second[row, other] = kept * second[row, other] + lane_sum(share * basis[source[other]] * both)


@inner
def _finish(mass: float, first: Floats, second: Floats) -> None:
    skipped = len(first) - len(second)
    for a in range(len(first)):
        first[a] /= mass
        for other in range(a + 1 if a >= skipped else 0):
            entry = second[a - skipped, other] = second[a - skipped, other] / mass - first[a] * first[other]
            if other >= skipped:
                second[other - skipped, a] = entry


@lean_kernel
def mixed_sums(
    data: Purchases,
    start: Ints,
    kappa: float,
    mixing: Mixing,
    proposal: Proposal,
    chain: Chain,
    work: Sweep,
    block: Block,
    sums: Integrals,
) -> None:
    """Fills `sums`, which start at zero."""
    for h in range(len(sums.values)):
        highest, mass = -1e300, 0.0
        for number in range(proposal.counts[h] // LANES):
            logs = draw_coefficients(proposal, mixing, chain.values, h, number, block, rows(work.coef))
            logs += sweep(data, start[h], start[h + 1], every(kappa), work)
            if len(sums.by_draw):
                rows(sums.by_draw[h])[number] = logs
            before, highest = highest, max(highest, lane_max(logs))
            kept, weight = exp(before - highest), exp(logs - highest)  # the first rescales earlier blocks
            mass = kept * mass + lane_sum(weight)
            if work.order != VALUE:
                _by_latent(chain, work, block)
                _add_block(mixing, block, weight, kept, sums.scores[h], sums.hessians[h])
        sums.values[h] = highest + np.log(mass)
        if work.order != VALUE:
            _finish(mass, sums.scores[h], sums.hessians[h])
