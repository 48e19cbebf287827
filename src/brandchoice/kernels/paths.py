"""Simulates households' choices in sequence, so that each draw feeds their history terms."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.hashing import random_bits
from brandchoice.kernels.lanes import lane_odds, lane_utilities
from brandchoice.kernels.logit import ABSENT
from brandchoice.kernels.smoothing import step
from brandchoice.kernels.unseen import add_past, start_past


class Feedback(NamedTuple):
    """F filters of past choices, as in `smooth_choices`, each padded to L levels."""

    level_of: Ints  # (F, J + 1)
    stocked: Ints  # (W, n) each slot's alternative, before any was taken off the shelf
    centre: Floats  # (F, L)
    damping: Floats  # (F)
    lag: Ints  # (F) 1 feeds in the purchase just made, 2 the one before, and so on
    initial: Floats  # (F, 2, H, L) the start is the first plus γ times the second
    span: Ints  # (F, H, 2) the first known purchase to smooth, and the first simulated one
    bought: Ints  # (F, m) known purchases, already lagged
    amount: Floats  # (F, m)
    gate: Floats  # (F, W, n) how much a simulated purchase of each slot feeds in
    multiplier: Floats  # (F, W, n)
    exposure: Floats  # (F, n) what multiplies a filter's weight on the unseen past


class Tastes(NamedTuple):
    """The coefficients on each of R paths, for each household or (first axis of length 1) for all."""

    coef: Floats  # (H, all columns, R), with zero for the columns that feed back
    strength: Floats  # (H, F, R)
    gamma: Floats  # (H, F, R)
    kappa: Floats  # (H, R)
    unseen: (
        Floats  # (H, F, R) each filter's weight on the unseen past, on the first occasion; F is 0 for none
    )
    nest_of: Ints  # (J + 1)
    nest: Floats  # (nests, R) λ; no rows for a model without nests


class Ledger(NamedTuple):
    """What the paths add to. Arrays with no rows are skipped."""

    weight: Floats  # (n)
    period: Ints  # (n)
    value: Floats  # (W, n) the revenue from one purchase
    units: Floats  # (periods, J + 1, R) expected purchases given each path's past, which is less noisy
    revenue: Floats  # (periods, J + 1, R)
    probability: Floats  # (W, n) summed over paths
    picks: Ints  # (n, R) the slots drawn
    replay: bool  # `picks` are read, and feed the history in place of the draws


@kernel
def simulate_paths(
    static: Floats,
    dynamic: Floats,
    alternative: Ints,
    start: Ints,
    before: Ints,
    keys: Ints,
    seed: int,
    shared_luck: bool,
    feedback: Feedback,
    tastes: Tastes,
    ledger: Ledger,
) -> None:
    """Draws R paths through each household's n occasions. A draw depends only on the seed, the
    household's key, the step and the path, so two runs share their random numbers. With
    `shared_luck`, so do the paths. R is at most 1,024."""
    slots, lanes, (n_filters, n_levels) = len(alternative), tastes.coef.shape[2], feedback.centre.shape
    level_of = feedback.level_of
    centre = feedback.centre
    gate = feedback.gate
    multiplier = feedback.multiplier
    units, revenue, value = ledger.units, ledger.revenue, ledger.value
    state = np.zeros((n_filters, n_levels + 1, lanes))
    v = np.empty((slots, lanes))
    top = np.empty(lanes)
    total = np.empty(lanes)
    lead = np.empty(lanes)
    amount = np.empty(lanes)
    fading = np.empty((tastes.unseen.shape[1], lanes))
    past = np.empty((3, level_of.shape[1] - 1, lanes))
    bought, pick = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    memory = 1
    for f in range(n_filters):
        memory = max(memory, feedback.lag[f])
    recent = np.empty((memory, lanes), np.int64)  # slots, in a ring
    for h in range(len(keys)):
        own = h if len(tastes.coef) > 1 else 0
        coef = tastes.coef[own]
        strength = tastes.strength[own]
        gamma = tastes.gamma[own]
        for f in range(n_filters):
            for k in range(n_levels):
                for r in range(lanes):
                    state[f, k, r] = feedback.initial[f, 0, h, k] + gamma[f, r] * feedback.initial[f, 1, h, k]
            slowest, begin, end = 0.0, feedback.span[f, h, 0], feedback.span[f, h, 1]
            for r in range(lanes):
                slowest = max(slowest, gamma[f, r])
            if slowest < 0.999:  # older purchases, and the start, have decayed below rounding error
                begin = max(begin, end - 1 - int(-37.0 / log(slowest + 1e-30)))
            for t in range(begin, end):
                for r in range(lanes):
                    bought[r], amount[r] = feedback.bought[f, t], feedback.amount[f, t]
                _feed(state, f, bought, amount, centre, gamma, feedback.damping[f])
        if len(fading):
            start_past(coef, tastes.kappa[own], past)
        for f in range(len(fading)):
            for r in range(lanes):
                fading[f, r] = tastes.unseen[h, f, r] * strength[f, r]
        stream = random_bits(random_bits(seed, 0), keys[h])
        for i in range(start[h], start[h + 1]):
            done = i - start[h]
            lane_utilities(static, dynamic, alternative, i, coef, v, lanes)
            for f in range(n_filters):
                for j in range(slots):
                    k, scale = level_of[f, alternative[j, i]], multiplier[f, j, i]
                    for r in range(lanes):
                        v[j, r] += scale * strength[f, r] * state[f, k, r]
            for f in range(len(fading)):
                lasts = before[h] + done + 1 < feedback.lag[f]  # a lag's weight stays whole, then ends
                for r in range(lanes):
                    amount[r] = feedback.exposure[f, i] * fading[f, r]
                    fading[f, r] *= 1.0 if lasts else gamma[f, r] if abs(fading[f, r]) > 1e-100 else 0.0
                add_past(past, amount, alternative, i, v, lanes)
            if len(tastes.nest):
                _nest_utilities(v, alternative, i, tastes.nest_of, tastes.nest)
            lane_odds(v, top, total, lanes)
            for r in range(lanes):
                lead[r], total[r], pick[r] = 0.0, 1.0 / total[r], 0
            weight, period = ledger.weight[i], ledger.period[i]
            for j in range(slots):
                a = alternative[j, i]
                # The highest p / E wins, with E exponential. Unlike one draw for all alternatives, this
                # keeps a choice between two brands the same when only a third one's utility changes.
                counter = (done * 8192 + a) * 1024
                if shared_luck:
                    luck = _inverse_exponential(random_bits(stream, counter))
                    for r in range(lanes):
                        top[r] = luck
                else:
                    for r in range(lanes):
                        top[r] = _inverse_exponential(random_bits(stream, counter + r))
                for r in range(lanes):
                    v[j, r] *= total[r]
                    bid = v[j, r] * top[r]
                    pick[r] = j if bid > lead[r] else pick[r]
                    lead[r] = bid if bid > lead[r] else lead[r]
                if len(units):
                    sale = weight * value[j, i]
                    for r in range(lanes):
                        units[period, a, r] += weight * v[j, r]
                        revenue[period, a, r] += sale * v[j, r]
                if len(ledger.probability):
                    summed = 0.0
                    for r in range(lanes):
                        summed += v[j, r]
                    ledger.probability[j, i] += summed
            if len(ledger.picks):
                for r in range(lanes):
                    ledger.picks[i, r] = pick[r] = ledger.picks[i, r] if ledger.replay else pick[r]
            for r in range(lanes):
                recent[done % memory, r] = pick[r]
            for f in range(n_filters):
                back = feedback.lag[f] - 1
                if done >= back:
                    row = (done - back) % memory
                    for r in range(lanes):
                        j = recent[row, r]
                        bought[r] = level_of[f, feedback.stocked[j, i - back]]
                        amount[r] = gate[f, j, i - back]
                else:
                    t = feedback.span[f, h, 1] + done
                    for r in range(lanes):
                        bought[r], amount[r] = feedback.bought[f, t], feedback.amount[f, t]
                _feed(state, f, bought, amount, centre, gamma, feedback.damping[f])


@inlined
def _inverse_exponential(bits: int) -> float:
    return -1.0 / log((np.int32(bits >> uint64(33)) + 0.5) * 2.0**-31)


@inlined
def _feed(
    state: Floats, f: int, bought: Ints, amount: Floats, centre: Floats, gamma: Floats, damping: float
) -> None:
    for k in range(centre.shape[1]):
        shift = centre[f, k]
        for r in range(len(bought)):
            u = (amount[r] if bought[r] == k else 0.0) - shift
            state[f, k, r] = step(state[f, k, r], u, gamma[f, r], damping)


@kernel
def _nest_utilities(v: Floats, alternative: Ints, i: int, nest_of: Ints, nest: Floats) -> None:
    """Replaces v with v/λ + (λ - 1) I, whose plain logit is the nested one. I = log Σ exp(v/λ) by nest."""
    slots, lanes = v.shape
    top, total = np.full(nest.shape, ABSENT), np.zeros(nest.shape)
    for stage in range(3):
        for j in range(slots):
            m = nest_of[alternative[j, i]]
            if m < len(nest):
                for r in range(lanes):
                    if stage == 0:
                        v[j, r] /= nest[m, r]
                        top[m, r] = max(top[m, r], v[j, r])
                    elif stage == 1:
                        total[m, r] += exp(v[j, r] - top[m, r])
                    else:
                        v[j, r] += (nest[m, r] - 1.0) * (top[m, r] + log(total[m, r]))
