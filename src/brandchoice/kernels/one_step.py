"""A mixed logit's probabilities one step ahead, and how they respond to a change in one slot at a time."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.draws import LANES, Mixing, Proposal, basis_rows
from brandchoice.kernels.elementary import exp
from brandchoice.kernels.lanes import lane_odds, lane_utilities
from brandchoice.kernels.mixed import Products, draw_coefficients, new_jets
from brandchoice.kernels.unseen import add_past, pull_of_past, start_past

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


@inlined
def _expm1(x: float) -> float:
    series = x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24))))
    return series if abs(x) < SMALL else exp(x if x < 300.0 else 300.0) - 1.0


@inlined
def _respond(
    out: Predictions, alternative: Ints, i: int, coef: Floats, p: Floats, share: Floats, g: Floats
) -> None:
    """Slot k's move changes p[j] by ([j = k] - p[j]) g. `share` (R) weights the draws; g is scratch."""
    lanes, count, cross = uint64(len(g)), out.moved.shape[1], out.moved.shape[2] > 1
    for c in range(len(out.moves)):
        for k in range(len(p)):
            changed, still = alternative[k, i], True
            for f in range(len(out.columns)):
                size, column = out.moves[c, f, k, i], uint64(out.columns[f])
                if size != 0.0 and changed < count:
                    for r in range(lanes):
                        g[r] = size * coef[column, r] + (0.0 if still else g[r])
                    still = False
            if still:
                continue
            own = 0.0
            for r in range(lanes):
                raised = p[k, r] * _expm1(g[r])
                g[r] = share[r] * raised / (1.0 + raised)
                own += g[r] * (1.0 - p[k, r])
            out.moved[c, changed, changed if cross else 0] += out.weight[i] * own
            for j in range(len(p) if cross else 0):
                if j != k and alternative[j, i] < count:
                    lost = 0.0
                    for r in range(lanes):
                        lost += g[r] * p[j, r]
                    out.moved[c, changed, alternative[j, i]] -= out.weight[i] * lost


@kernel
def one_step_ahead(
    static: Floats,
    dynamic: Floats,
    alternative: Ints,
    chosen: Ints,
    omega: Floats,
    kappa: float,
    n_all: int,
    mixing: Mixing,
    proposal: Proposal,
    values: Products,
    stage: Stage,
    out: Predictions,
) -> None:
    """All households take as many draws. They are worked a block at a time, which stays in the cache."""
    blocks, slots = proposal.points.shape[1] // LANES, len(alternative)
    z, basis = np.empty((len(mixing.shape), LANES)), np.empty((basis_rows(mixing), LANES))
    jets, p, rows = new_jets(mixing), np.empty((slots, LANES)), np.empty((4, LANES))
    coefs, shares = np.zeros((blocks, n_all, LANES)), np.empty((blocks, LANES))
    pasts = np.zeros((blocks, 3, n_all - len(static) - len(dynamic), LANES))
    top, total, pull, g = rows[0], rows[1], rows[2], rows[3]
    for h in range(len(stage.begin)):
        if stage.first[h] == stage.end[h]:
            continue
        highest, mass = -1e300, 0.0
        for b in range(blocks):
            draw_coefficients(proposal, mixing, values, h, b, z, shares[b], basis, jets, coefs[b])
            for r in range(LANES):
                highest, top[r] = max(highest, shares[b, r]), kappa
            if omega.shape[1]:
                start_past(coefs[b], top, pasts[b])
        for b in range(blocks):
            for r in range(LANES):
                shares[b, r] = exp(shares[b, r] - highest)
                mass += shares[b, r]
        for i in range(stage.begin[h], stage.end[h]):
            scale, mass, c = 1.0 / mass, 0.0, chosen[i]
            for b in range(blocks):
                coef, share = coefs[b], shares[b]
                lane_utilities(static, dynamic, alternative, i, coef, p, LANES)
                if pull_of_past(omega, i, coef, pasts.shape[2], pull, LANES):
                    add_past(pasts[b], pull, alternative, i, p, LANES)
                lane_odds(p, top, total, LANES)
                for r in range(LANES):
                    total[r], share[r] = 1.0 / total[r], share[r] * scale
                for j in range(slots):
                    mean = 0.0
                    for r in range(LANES):
                        p[j, r] *= total[r]
                        mean += share[r] * p[j, r]
                    out.p[j, i] += mean if i >= stage.first[h] else 0.0
                if i >= stage.first[h] and out.weight[i] != 0.0:
                    _respond(out, alternative, i, coef, p, share, g)
                for r in range(LANES):
                    # The floor keeps the products clear of subnormal numbers, which are slow.
                    share[r] = max(share[r], 1e-150) * (p[c, r] if stage.conditional else 1.0)
                    mass += share[r]
