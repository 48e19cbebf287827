"""A mixed logit's probabilities one step ahead, and how they respond to a change in one slot at a time."""

from typing import NamedTuple

from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, lean_kernel
from brandchoice.kernels.draws import Mixing, Proposal
from brandchoice.kernels.elementary import exp
from brandchoice.kernels.mixed import Block, Products, draw_coefficients
from brandchoice.kernels.offers import Purchases
from brandchoice.kernels.sweep import Sweep, odds_of
from brandchoice.kernels.unseen import past_in, pull_of_past, start_past
from brandchoice.kernels.vectors import (
    LANES,
    Vector,
    every,
    from_row,
    lane_max,
    lane_sum,
    larger,
    new_rows,
    rows,
    smaller,
    where_below,
)

SMALL = 1e-3  # below this, exp(x) - 1 would lose digits that four terms of its series keep


class Stage(NamedTuple):
    """Positions (H) among the occasions. begin:first only weight the draws, and first:end are predicted."""

    begin: Ints
    first: Ints
    end: Ints
    conditional: bool  # whether each choice weights the draws for the next


class Predictions(NamedTuple):
    """What the predicted occasions add to, under C changes that each move F columns."""

    p: Floats  # (W, n)
    columns: Ints  # (F) among all
    moves: Floats  # (C, F, W, n)
    weight: Floats  # (n)
    moved: Floats  # (C, J, J or 1) purchases of the second, or of its own, when the first alone changes


class Kept(NamedTuple):
    """A household's B blocks of draws, kept while its occasions go by. All end in LANES."""

    coef: Floats  # (B, J + K)
    past: Floats  # (B, 3 J or 0)
    share: Floats  # (B) each draw's weight
    p: Floats  # (B, W)
    g: Floats  # (B) scratch


def kept_for(work: Sweep, proposal: Proposal) -> Kept:
    blocks = proposal.points.shape[1] // LANES
    coef, past, p = (new_rows(blocks, len(each)) for each in (work.coef, work.past, work.p))
    return Kept(coef, past, new_rows(blocks), p, new_rows(blocks))


@inlined
def _expm1(x: Vector) -> Vector:
    series = x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24))))
    if lane_max(x * x) < SMALL * SMALL:
        return series
    return where_below(x * x, SMALL * SMALL, series, exp(smaller(x, 300.0)) - 1.0)


@inlined
def _respond(out: Predictions, data: Purchases, i: int, kept: Kept) -> None:
    """Offer k's move changes p[j] by ([j = k] - p[j]) g."""
    at, size, cross = data.first[i], data.first[i + 1] - data.first[i], out.moved.shape[2] > 1
    blocks, slots, columns = len(kept.share), kept.p.shape[1], kept.coef.shape[1]
    coef, share, p, g = rows(kept.coef), rows(kept.share), rows(kept.p), rows(kept.g)
    for c in range(len(out.moves)):
        for k in range(size):
            changed, slot, still = data.alternative[at + k], data.slot[at + k], True
            for f in range(len(out.columns)):
                move = out.moves[c, f, slot, i]
                if move != 0.0:
                    for b in range(blocks):
                        g[b] = move * coef[b * columns + out.columns[f]] + (every(0.0) if still else g[b])
                    still = False
            if still:
                continue
            own = every(0.0)
            for b in range(blocks):
                raised = p[b * slots + k] * _expm1(g[b])
                g[b] = share[b] * raised / (1.0 + raised)
                own += g[b] * (1.0 - p[b * slots + k])
            out.moved[c, changed, changed if cross else 0] += out.weight[i] * lane_sum(own)
            for j in range(size if cross else 0):
                if j != k:
                    lost = every(0.0)
                    for b in range(blocks):
                        lost += g[b] * p[b * slots + j]
                    out.moved[c, uint64(changed), uint64(data.alternative[at + j])] -= out.weight[
                        i
                    ] * lane_sum(lost)


@lean_kernel
def one_step_ahead(
    data: Purchases,
    kappa: float,
    mixing: Mixing,
    proposal: Proposal,
    values: Products,
    stage: Stage,
    block: Block,
    kept: Kept,
    out: Predictions,
) -> None:
    """All households take as many draws."""
    blocks, slots, columns, pasts = len(kept.share), kept.p.shape[1], kept.coef.shape[1], kept.past.shape[1]
    coefs, past, share, odds = rows(kept.coef), rows(kept.past), rows(kept.share), rows(kept.p)
    for h in range(len(stage.begin)):
        if stage.first[h] == stage.end[h]:
            continue
        highest, mass = -1e300, every(0.0)
        for b in range(blocks):
            coef = from_row(coefs, b * columns)
            share[b] = draw_coefficients(proposal, mixing, values, h, b, block, coef)
            highest = max(highest, lane_max(share[b]))
            if pasts:
                start_past(coef, data.brands, every(kappa), past_in(from_row(past, b * pasts), data.brands))
        for b in range(blocks):
            share[b] = exp(share[b] - highest)
            mass += share[b]
        for i in range(stage.begin[h], stage.end[h]):
            scale, at, size = 1.0 / lane_sum(mass), data.first[i], data.first[i + 1] - data.first[i]
            for b in range(blocks):
                coef, p = from_row(coefs, b * columns), from_row(odds, b * slots)
                pull, reaches_back = pull_of_past(data, i, coef)
                total = 1.0 / odds_of(data, i, coef, pull, reaches_back, from_row(past, b * pasts), p)[0]
                share[b] *= scale
                for j in range(size):
                    p[j] *= total
            for j in range(size if i >= stage.first[h] else 0):
                mean = every(0.0)
                for b in range(blocks):
                    mean += share[b] * odds[b * slots + j]
                out.p[data.slot[at + j], i] = lane_sum(mean)
            if i >= stage.first[h] and out.weight[i] != 0.0:
                _respond(out, data, i, kept)
            mass = every(0.0)
            for b in range(blocks):
                if stage.conditional:  # the floor keeps clear of subnormal numbers, which are slow
                    share[b] = larger(share[b], 1e-150) * odds[b * slots + data.chosen[i]]
                mass += share[b]
