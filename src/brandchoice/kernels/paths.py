"""Simulates households' choices in sequence, so that each draw feeds their history terms."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.hashing import random_bits, stream_for
from brandchoice.kernels.lanes import lane_odds, lane_utilities
from brandchoice.kernels.luck import CHOICES
from brandchoice.kernels.nests import nest_utilities
from brandchoice.kernels.smoothing import step
from brandchoice.kernels.unseen import add_past, start_past


class Offers(NamedTuple):
    """What H households face on n occasions, in W slots each."""

    start: Ints  # (H + 1) where each household's occasions begin
    alternative: Ints  # (W, n), with J in an empty slot
    columns: Floats  # (K, W, n) the ordinary features
    weight: Floats  # (n)
    period: Ints  # (n) the row of the totals that each counts in
    price: Floats  # (W, n) the revenue from one purchase


class Feedback(NamedTuple):
    """How purchases feed F filters, as in `smooth_choices`, each padded to L levels."""

    level_of: Ints  # (F, J + 1)
    centre: Floats  # (F, L)
    damping: Floats  # (F)
    lag: Ints  # (F) 1 feeds in the purchase just made, 2 the one before, and so on
    timed: Bools  # (F) it decays by γ a day, and not by γ a purchase
    elapsed: Floats  # (n) days since the household's previous occasion
    stocked: Ints  # (W, n) each slot's alternative, before any was taken off the shelf
    gate: Floats  # (F, W, n) how much a purchase of each slot feeds a filter whose lag is 1
    multiplier: Floats  # (F, W, n)


class Tastes(NamedTuple):
    """The coefficients on each of R paths, for each household or (first axis of length 1) for all."""

    coef: Floats  # (H, J + columns, R)
    strength: Floats  # (H, F, R)
    gamma: Floats  # (H, F, R)
    kappa: Floats  # (H, R)
    nest_of: Ints  # (J + 1)
    nest: Floats  # (nests, R) λ
    nested: bool
    unseen: bool  # whether the filters reach back before the data


class Habits(NamedTuple):
    """All that each path remembers of its choices."""

    level: Floats  # (H, F, L + 1, R) the filters
    fading: Floats  # (H, F, R) each filter's weight on the unseen past
    recent: Ints  # (H, longest lag, R) the alternatives last bought, in a ring, with J for none
    done: Ints  # (H) occasions simulated so far
    known: Ints  # (H) purchases before those


class Outcome(NamedTuple):
    units: Floats  # (periods, J + 1, R) expected purchases given each path's past, which is less noisy
    revenue: Floats  # (periods, J + 1, R)
    probability: Floats  # (W, n) summed over paths
    picks: Ints  # (n, R) the slots drawn


class Dice(NamedTuple):
    """A draw depends only on the seed, the household's stream, the step and the path, so two runs share
    their random numbers. R is at most 1,024."""

    seed: int
    streams: Ints  # (H)
    shared: bool  # all paths have the same luck


@kernel
def advance_paths(
    offers: Offers,
    unfed: Floats,
    feedback: Feedback,
    tastes: Tastes,
    dice: Dice,
    replay: bool,
    habits: Habits,
    outcome: Outcome,
) -> None:
    """Moves `habits` on through the occasions, and adds to `outcome`. `unfed` holds the columns that follow
    those of `offers`. With `replay`, the outcome's picks are read, and feed the habits in place of the draws.
    """
    alternative, level_of, multiplier = offers.alternative, feedback.level_of, feedback.multiplier
    units, revenue, probability, picks = outcome
    stocked, gate, lag, price = feedback.stocked, feedback.gate, feedback.lag, offers.price
    slots, lanes, n_filters = len(alternative), tastes.coef.shape[2], len(feedback.lag)
    v, surprise, nest = np.empty((slots, lanes)), np.empty((slots, lanes)), np.empty((slots, lanes), np.int64)
    top, total, lead, pull = np.empty(lanes), np.empty(lanes), np.empty(lanes), np.empty(lanes)
    past = np.empty((3, level_of.shape[1] - 1, lanes))
    pick, bought = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    for h in range(len(dice.streams)):
        own = h if len(tastes.coef) > 1 else 0
        coef, strength, gamma = tastes.coef[own], tastes.strength[own], tastes.gamma[own]
        level, fading, recent = habits.level[h], habits.fading[h], habits.recent[h]
        if tastes.unseen:
            start_past(coef, tastes.kappa[own], past)
        stream = stream_for(dice.seed, CHOICES, dice.streams[h])
        for i in range(offers.start[h], offers.start[h + 1]):
            done = habits.done[h]
            habits.done[h] += 1
            lane_utilities(offers.columns, unfed, alternative, i, coef, v, lanes)
            for f in range(n_filters):
                if feedback.timed[f]:
                    _age(level, f, gamma, feedback.elapsed[i], top)
                for j in range(slots):
                    k, scale = level_of[f, alternative[j, i]], multiplier[f, j, i]
                    for r in range(lanes):
                        v[j, r] += scale * strength[f, r] * level[f, k, r]
            for f in range(n_filters if tastes.unseen else 0):
                lasts = habits.known[h] + done + 1 < lag[f]  # a lag's weight stays whole, then ends
                scale = multiplier[f, _first_offer(stocked, i, past.shape[1]), i]
                for r in range(lanes):
                    pull[r] = scale * strength[f, r] * fading[f, r]
                    fading[f, r] *= 1.0 if lasts else gamma[f, r] if fading[f, r] > 1e-100 else 0.0
                add_past(past, pull, alternative, i, v, lanes)
            if tastes.nested:
                for j in range(slots):
                    m = tastes.nest_of[alternative[j, i]]
                    for r in range(lanes):
                        nest[j, r] = m
                nest_utilities(v, nest, tastes.nest, surprise)
            lane_odds(v, top, total, lanes)
            for r in range(lanes):
                lead[r], total[r], pick[r] = 0.0, 1.0 / total[r], 0
            weight, period = offers.weight[i], offers.period[i]
            for j in range(slots):
                a = alternative[j, i]
                # The highest p / E wins, with E exponential. Unlike one draw for all alternatives, this
                # keeps a choice between two brands the same when only a third one's utility changes.
                counter = (done * 8192 + a) * 1024
                if dice.shared:
                    luck = _inverse_exponential(random_bits(stream, counter))
                    for r in range(lanes):
                        top[r] = luck
                else:
                    for r in range(lanes):
                        top[r] = _inverse_exponential(random_bits(stream, counter + r))
                sale, summed = weight * price[j, i], 0.0
                for r in range(lanes):
                    v[j, r] *= total[r]
                    summed += v[j, r]
                    bid = v[j, r] * top[r]
                    pick[r] = j if bid > lead[r] else pick[r]
                    lead[r] = bid if bid > lead[r] else lead[r]
                for r in range(lanes):
                    units[period, a, r] += weight * v[j, r]
                    revenue[period, a, r] += sale * v[j, r]
                probability[j, i] = summed
            if replay:
                for r in range(lanes):
                    pick[r] = picks[i, r]
            row = done % len(recent)
            for r in range(lanes):
                picks[i, r], recent[row, r] = pick[r], stocked[uint64(pick[r]), i]
            for f in range(n_filters):
                row, gated, timed = (done + 1 - lag[f]) % len(recent), lag[f] == 1, feedback.timed[f]
                for r in range(lanes):
                    bought[r] = level_of[f, recent[row, r]]
                    pull[r] = gate[f, uint64(pick[r]), i] if gated else 1.0
                    top[r] = 1.0 if timed else gamma[f, r]
                _feed(level, f, bought, pull, feedback.centre, top, feedback.damping[f])


@inlined
def _inverse_exponential(bits: int) -> float:
    return -1.0 / log((np.int32(bits >> uint64(33)) + 0.5) * 2.0**-31)


@inlined
def _first_offer(alternative: Ints, i: int, empty: int) -> int:
    j = 0
    while alternative[j, i] == empty:
        j += 1
    return j


@inlined
def _age(level: Floats, f: int, gamma: Floats, days: float, kept: Floats) -> None:
    for r in range(len(kept)):
        kept[r] = exp(days * log(gamma[f, r] + 1e-300))
    for k in range(level.shape[1]):
        for r in range(len(kept)):
            level[f, k, r] *= kept[r]


@inlined
def _feed(
    level: Floats, f: int, bought: Ints, amount: Floats, centre: Floats, gamma: Floats, damping: float
) -> None:
    for k in range(centre.shape[1]):
        shift = centre[f, k]
        for r in range(len(bought)):
            u = (amount[r] if bought[r] == k else 0.0) - shift
            level[f, k, r] = step(level[f, k, r], u, gamma[r], damping)
