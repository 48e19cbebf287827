"""What simulated households remember, on R paths each: how it enters utility, and how it moves on."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.compiler import allocating, inlined, inner
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.lanes import lane_odds, lane_utilities
from brandchoice.kernels.nests import nest_utilities
from brandchoice.kernels.smoothing import step

# What feeds a filter. VALUE marks the term that is worked out from the utilities. The last two have no
# levels: POWER is the Box-Cox transform of the gate's exponential, and SCALE multiplies all that precedes it.
CHOICES, PRICES, UNITS, TRIPS, NOTHING, VALUE, SUPPLY, POWER, SCALE = range(9)


class Offers(NamedTuple):
    """What H households face on n occasions, in W slots each."""

    start: Ints  # (H + 1) where each household's occasions begin
    alternative: Ints  # (W, n), with J in an empty slot
    stocked: Ints  # (W, n) the same, before any was taken off the shelf
    columns: Floats  # (K, W, n) the features that need no memory
    multiplier: Floats  # (F, W, n) of each filter
    gate: Floats  # (F, W, n) how much a purchase of each slot feeds a filter; or the prices that do
    elapsed: Floats  # (n) days since the household's previous occasion
    weight: Floats  # (n)
    period: Ints  # (n) the row of the totals that each counts in
    price: Floats  # (W, n) the revenue from one unit


class Filters(NamedTuple):
    """The F history terms, each a filter as in `smooth_choices`. The first `in_choice` are in the utility."""

    in_choice: int
    source: Ints  # (F)
    level_of: Ints  # (F, J + 1)
    n_levels: Ints  # (F)
    centre: Floats  # (F, L)
    centred_on: Ints  # (F) another filter whose levels add to the centre, or -1
    damping: Floats  # (F)
    lag: Ints  # (F) 1 feeds in the purchase just made, 2 the one before, and so on
    timed: Bools  # (F) it decays by γ a day, and not by γ each time that it is fed
    sign: Floats  # (F) for one fed by prices: the column is max(sign (level - price), 0)
    window: Ints  # (F, 2) the first and last purchase after the warm-up on which it is in force


class Tastes(NamedTuple):
    """The coefficients on each of R paths, for each household or (first axis of length 1) for all."""

    coef: Floats  # (H, J + K, R)
    strength: Floats  # (H, F, R)
    gamma: Floats  # (H, F, R)
    kappa: Floats  # (H, R)
    nest_of: Ints  # (J + 1, C) that of each of an alternative's copies
    allocation: Floats  # (J + 1, C, R) the log of each copy's share, or ABSENT
    nest: Floats  # (nests, R) λ
    nested: bool
    unseen: bool  # whether the filters reach back before the data
    known: int  # how many alternatives that past had; any after them is new


class State(NamedTuple):
    level: Floats  # (H, F, L + 1, R) the filters; NaN for a price that hasn't been seen
    fading: Floats  # (H, F, R) each filter's weight on the unseen past
    recent: Ints  # (H, longest lag, R) the alternatives bought, the latest first, with J for none
    waiting: (
        Floats  # (H, F, depth, R) how much each of those will feed a filter, if its lag is within that depth
    )
    purchases: Ints  # (H, R) so far
    warmup: Ints  # (H) how many of those were the warm-up
    done: Ints  # (H) occasions simulated so far


class Scratch(NamedTuple):
    past: Floats  # (J, R) the shares of the unseen past
    sums: Floats  # (3, nests, R)
    nest: Ints  # (C W)
    copies: Floats  # (C W, R)
    pull: Floats  # (R), and so are the rest
    kept: Floats
    top: Floats
    total: Floats
    fed: Ints


@allocating
def scratch_for(offers: Offers, tastes: Tastes) -> Scratch:
    slots, lanes = len(offers.alternative) * tastes.nest_of.shape[1], tastes.coef.shape[2]
    return Scratch(
        np.empty((tastes.known, lanes)), np.empty((3, len(tastes.nest), lanes)),
        np.empty(slots, np.int64), np.empty((slots, lanes)),
        np.empty(lanes), np.empty(lanes), np.empty(lanes), np.empty(lanes), np.empty(lanes, np.int64),
    )  # fmt: skip


@inlined
def meet(h: int, tastes: Tastes, work: Scratch) -> int:
    """Readies `work` for a household, and returns its row of the tastes."""
    own = h if len(tastes.coef) > 1 else 0
    if tastes.unseen:
        past, lanes = work.past, len(work.total)
        for a in range(len(past)):
            for r in range(lanes):
                past[a, r] = tastes.kappa[own, r] * tastes.coef[own, a, r]
        lane_odds(past, work.top, work.total, lanes)
        for a in range(len(past)):
            for r in range(lanes):
                past[a, r] /= work.total[r]
    return own


@inlined
def let_time_pass(
    h: int, own: int, days: float, filters: Filters, tastes: Tastes, state: State, work: Scratch
) -> None:
    level, kept, gamma = state.level, work.kept, tastes.gamma
    for f in range(len(filters.timed)):
        if filters.timed[f]:
            for r in range(len(kept)):
                kept[r] = exp(days * log(gamma[own, f, r] + 1e-300))
            for k in range(filters.n_levels[f]):
                for r in range(len(kept)):
                    level[h, f, k, r] *= kept[r]


@inner
def _through_nests(alternative: Ints, i: int, tastes: Tastes, work: Scratch, v: Floats) -> None:
    """Replaces v (W, R) with utilities whose plain logit is the nested one."""
    (slots, lanes), copies = v.shape, work.copies
    for row in range(len(copies)):
        j, c = row % slots, row // slots
        a = alternative[j, i]
        work.nest[row] = tastes.nest_of[a, c]
        for r in range(lanes):
            copies[row, r] = v[j, r] + tastes.allocation[a, c, r]
    nest_utilities(copies, work.nest, tastes.nest, work.sums)
    for j in range(slots):
        for r in range(lanes):
            v[j, r] = copies[j, r]
    for row in range(slots, len(copies)):
        j = row % slots
        for r in range(lanes):
            one, other = v[j, r], copies[row, r]
            v[j, r] = max(one, other) + log(1.0 + exp(-abs(one - other)))


@inlined
def choice_odds(
    h: int,
    own: int,
    i: int,
    offers: Offers,
    filters: Filters,
    tastes: Tastes,
    state: State,
    work: Scratch,
    v: Floats,
) -> None:
    """Fills v (W, R) with the odds of each slot on occasion i, as `lane_odds` does, with `work.top` and
    `work.total`. The logit of those odds is the model's choice."""
    alternative, level, pull, (slots, lanes) = offers.alternative, state.level, work.pull, v.shape
    strength, purchases, fading = tastes.strength, state.purchases, state.fading
    lane_utilities(offers.columns, alternative, i, tastes.coef[own], v, lanes)
    for f in range(filters.in_choice):
        first, last = filters.window[f, 0] + state.warmup[h], filters.window[f, 1] + state.warmup[h]
        for r in range(lanes):
            pull[r] = (
                strength[own, f, r] if (purchases[h, r] + 1 >= first) & (purchases[h, r] < last) else 0.0
            )
        for j in range(slots):
            k, scale = filters.level_of[f, alternative[j, i]], offers.multiplier[f, j, i]
            if filters.source[f] == PRICES:
                sign, price = filters.sign[f], offers.gate[f, j, i]
                for r in range(lanes if k < filters.n_levels[f] else 0):
                    gap = sign * (level[h, f, k, r] - price)
                    v[j, r] += scale * pull[r] * (gap if gap > 0.0 else 0.0)
            elif filters.source[f] == POWER:
                for r in range(lanes):
                    power = tastes.gamma[own, f, r]
                    power = power if abs(power) > 1e-7 else 1e-7
                    v[j, r] += scale * pull[r] * (exp(power * offers.gate[f, j, i]) - 1.0) / power
            elif filters.source[f] == SCALE:
                for r in range(lanes if alternative[j, i] < len(tastes.nest_of) - 1 else 0):
                    v[j, r] *= exp(scale * pull[r])
            else:
                for r in range(lanes):
                    v[j, r] += scale * pull[r] * level[h, f, k, r]
        if tastes.unseen:
            j = 0
            while offers.stocked[j, i] >= tastes.known:
                j += 1
            scale = offers.multiplier[f, j, i]
            for r in range(lanes):
                pull[r] *= scale * fading[h, f, r]
            for j in range(slots):
                a = alternative[j, i]
                for r in range(lanes if a < tastes.known else 0):
                    v[j, r] += pull[r] * work.past[a, r]
    if tastes.nested:
        _through_nests(alternative, i, tastes, work, v)
    lane_odds(v, work.top, work.total, lanes)


@inlined
def remember_choice(
    h: int,
    own: int,
    i: int,
    pick: Ints,
    offers: Offers,
    filters: Filters,
    tastes: Tastes,
    state: State,
    work: Scratch,
) -> None:
    """Feeds the utility's filters with the slot (R) that each path bought. A path with -1 bought nothing."""
    level, fading, recent, purchases, gamma = (
        state.level,
        state.fading,
        state.recent,
        state.purchases,
        tastes.gamma,
    )
    stocked, gate, fed, amount, kept, lanes = (
        offers.stocked,
        offers.gate,
        work.fed,
        work.pull,
        work.kept,
        len(pick),
    )
    waiting, depth = state.waiting, state.waiting.shape[2]
    for back in range(recent.shape[1] - 1, 0, -1):
        for r in range(lanes):
            recent[h, back, r] = recent[h, back - (pick[r] >= 0), r]
    for r in range(lanes):
        recent[h, 0, r] = stocked[uint64(pick[r]), i] if pick[r] >= 0 else recent[h, 0, r]
        purchases[h, r] += pick[r] >= 0
    for f in range(filters.in_choice):
        source, lag, timed, damping = filters.source[f], filters.lag[f], filters.timed[f], filters.damping[f]
        for r in range(lanes):
            kept[r] = 1.0 if timed | (pick[r] < 0) else gamma[own, f, r]
        if source == PRICES:
            for j in range(len(stocked)):
                k, price = stocked[j, i], gate[f, j, i]
                for r in range(lanes if k < filters.n_levels[f] else 0):
                    known = level[h, f, k, r]
                    smoothed = price if np.isnan(known) else price + kept[r] * (known - price)
                    level[h, f, k, r] = smoothed if pick[r] >= 0 else known
        elif source == CHOICES:
            for r in range(lanes):
                fed[r] = filters.level_of[f, recent[h, lag - 1, r]]
                amount[r] = gate[f, uint64(max(pick[r], 0)), i] if lag <= depth + 1 else 1.0
            for back in range(lag - 1 if lag <= depth + 1 else 0):
                for r in range(lanes):
                    if pick[r] >= 0:
                        amount[r], waiting[h, f, back, r] = waiting[h, f, back, r], amount[r]
            for k in range(filters.n_levels[f]):
                shift, other = filters.centre[f, k], filters.centred_on[f]
                shift += level[h, other, k, 0] if other >= 0 else 0.0
                for r in range(lanes):
                    u = (amount[r] if fed[r] == k else 0.0) - shift
                    level[h, f, k, r] = step(level[h, f, k, r], u if pick[r] >= 0 else 0.0, kept[r], damping)
        for r in range(lanes if tastes.unseen else 0):  # a lag's weight stays whole, and then ends
            weight = fading[h, f, r]
            fading[h, f, r] = (
                weight if purchases[h, r] < lag else weight * kept[r] if weight > 1e-100 else 0.0
            )
