"""Simulates households' purchases in sequence, so that each draw feeds their history terms."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.elementary import log
from brandchoice.kernels.habits import (
    Filters,
    Offers,
    Scratch,
    State,
    Tastes,
    choice_odds,
    let_time_pass,
    meet,
    remember_choice,
    scratch_for,
)
from brandchoice.kernels.hashing import random_bits, stream_for
from brandchoice.kernels.luck import CHOOSING


class Dice(NamedTuple):
    """A draw depends only on the seed, the household's stream, the step and the path, so two runs share
    their random numbers. R is at most 1,024."""

    seed: int
    streams: Ints  # (H)
    shared: bool  # all paths have the same luck


class Outcome(NamedTuple):
    units: Floats  # (periods, J + 1, R) those expected given each path's past, which is less noisy
    revenue: Floats  # (periods, J + 1, R)
    probability: Floats  # (W, n) summed over paths
    picks: Ints  # (n, R) the slots drawn


@inlined
def luck(stream: int, done: int, about: int, path: int) -> float:
    """A uniform draw for one step. Each thing that it is `about` has its own."""
    return (np.int32(random_bits(stream, (done * 8192 + about) * 1024 + path) >> uint64(33)) + 0.5) * 2.0**-31


@inlined
def draw_slots(
    p: Floats, alternative: Ints, i: int, stream: int, done: int, shared: bool, work: Scratch, pick: Ints
) -> None:
    """The highest p / E wins, with E exponential. Unlike one draw for all alternatives, this keeps a choice
    between two brands the same when only a third one's utility changes."""
    lead, wait = work.pull, work.kept
    for r in range(len(pick)):
        lead[r], pick[r] = 0.0, 0
    for j in range(len(p)):
        a = alternative[j, i]
        if shared:
            same = -1.0 / log(luck(stream, done, a, 0))
            for r in range(len(pick)):
                wait[r] = same
        else:
            for r in range(len(pick)):
                wait[r] = -1.0 / log(luck(stream, done, a, r))
        for r in range(len(pick)):
            bid = p[j, r] * wait[r]
            pick[r] = j if bid > lead[r] else pick[r]
            lead[r] = bid if bid > lead[r] else lead[r]


@kernel
def advance_paths(
    offers: Offers, filters: Filters, tastes: Tastes, dice: Dice, replay: bool, state: State, outcome: Outcome
) -> None:
    """Moves `state` on through the occasions, and adds to `outcome`. With `replay`, the outcome's picks are
    read, and are remembered in place of the draws."""
    (units, revenue, probability, picks), alternative, price = outcome, offers.alternative, offers.price
    work, slots, lanes = scratch_for(offers, tastes), len(alternative), tastes.coef.shape[2]
    p, pick, total = np.empty((slots, lanes)), np.empty(lanes, np.int64), work.total
    for h in range(len(dice.streams)):
        own, stream = meet(h, tastes, work), stream_for(dice.seed, CHOOSING, dice.streams[h])
        for i in range(offers.start[h], offers.start[h + 1]):
            let_time_pass(h, own, offers.elapsed[i], filters, tastes, state, work)
            choice_odds(h, own, i, offers, filters, tastes, state, work, p)
            weight, period = offers.weight[i], offers.period[i]
            for r in range(lanes):
                total[r] = 1.0 / total[r]
            for j in range(slots):
                a, sale, summed = alternative[j, i], weight * price[j, i], 0.0
                for r in range(lanes):
                    p[j, r] *= total[r]
                    summed += p[j, r]
                for r in range(lanes):
                    units[period, a, r] += weight * p[j, r]
                    revenue[period, a, r] += sale * p[j, r]
                probability[j, i] = summed
            if replay:
                for r in range(lanes):
                    pick[r] = picks[i, r]
            else:
                draw_slots(p, alternative, i, stream, state.done[h], dice.shared, work, pick)
                for r in range(lanes):
                    picks[i, r] = pick[r]
            remember_choice(h, own, i, pick, offers, filters, tastes, state, work)
            state.done[h] += 1
