"""Shopping trips in sequence: whether each path buys, which brand, and how much."""

from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.habits import (
    SUPPLY,
    TRIPS,
    UNITS,
    VALUE,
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
from brandchoice.kernels.hashing import stream_for
from brandchoice.kernels.luck import CHOOSING
from brandchoice.kernels.paths import Dice, draw_slots, luck
from brandchoice.kernels.smoothing import step
from brandchoice.kernels.supply import BOUGHT, DAYS, LEFT, left_after, supply_term

FREE, SAME_PACE, SAME_PURCHASES = range(3)  # what a run takes from an earlier one
BUYING, COUNTING = 8190, 8191  # what a draw is about, beside the alternatives
MOST_LOG_UNITS = 8.0


class StageColumns(NamedTuple):
    """What the trips of `Offers` hold for the later stages."""

    whether: Floats  # (K, 1, n) their features that need no memory
    amount: Floats  # (K', W, n)
    brand: Ints  # (W, n) whose constant each slot has in the amount
    first_of_amount: int  # the filters after the utility's are whether's, and from this one on the amount's


class Propensities(NamedTuple):
    """The later stages' coefficients on each of R paths."""

    whether: Floats  # (K, R)
    amount: Floats  # (K', R)
    brand: Floats  # (J + 1, R) the amount's constants
    intercept: Floats  # (H, 2, R) each household's, in the two stages
    a: Floats  # (R) one over the dispersion


class Takings(NamedTuple):
    totals: Floats  # (4, periods, J + 1, R) units, revenue and purchases as expected, and the units drawn
    picks: Ints  # (n, R) the slots drawn, or -1
    units: Ints  # (n, R)


@inlined
def _value(
    h: int, own: int, i: int, offers: Offers, usual: Offers, filters: Filters, tastes: Tastes, state: State,
    work: Scratch, p: Floats, value: Floats,
) -> None:  # fmt: skip
    """Fills value (R), and p (W, R) with the chance of each slot given a purchase."""
    top, total = work.top, work.total
    choice_odds(h, own, i, usual, filters, tastes, state, work, p)
    for r in range(len(value)):
        value[r] = top[r] + log(total[r])
    choice_odds(h, own, i, offers, filters, tastes, state, work, p)
    for r in range(len(value)):
        value[r] = top[r] + log(total[r]) - value[r] if total[r] > 0.0 else 0.0
        total[r] = 1.0 / total[r] if total[r] > 0.0 else 0.0
    for j in range(len(p)):
        for r in range(len(value)):
            p[j, r] *= total[r]


@kernel
def observe_values(
    offers: Offers,
    usual: Offers,
    filters: Filters,
    tastes: Tastes,
    state: State,
    picks: Ints,
    weights: Floats,
    money: Floats,
    out: Floats,
) -> None:
    """out (n): each trip's value, given the household's actual `picks` (n) before it. The paths are values
    of its coefficients, whose probabilities (H, R) follow its purchases.

    With `money` (n, R), the utility of a unit of it, values are in money, and the probabilities stay put.
    """
    work, lanes = scratch_for(offers, tastes), tastes.coef.shape[2]
    p, value, pick = np.empty((len(offers.alternative), lanes)), np.empty(lanes), np.empty(lanes, np.int64)
    for h in range(len(weights)):
        own = meet(h, tastes, work)
        for i in range(offers.start[h], offers.start[h + 1]):
            _value(h, own, i, offers, usual, filters, tastes, state, work, p, value)
            mean, mass = 0.0, 0.0
            for r in range(lanes):
                mean += weights[h, r] * value[r] / (money[i, r] if len(money) else 1.0)
            out[i] = mean
            if picks[i] >= 0:
                for r in range(lanes):
                    weights[h, r] = weights[h, r] * (1.0 if len(money) else p[picks[i], r]) + 1e-200
                    mass += weights[h, r]
                for r in range(lanes):
                    weights[h, r], pick[r] = weights[h, r] / mass, picks[i]
                remember_choice(h, own, i, pick, offers, filters, tastes, state, work)


@inlined
def _linear(
    columns: Floats,
    coef: Floats,
    j: int,
    i: int,
    terms: Floats,
    multiplier: Floats,
    first: int,
    end: int,
    slot: int,
    eta: Floats,
) -> None:
    """Adds the columns of slot j, and the filters first:end, to eta (R)."""
    for k in range(len(columns)):
        x = columns[k, j, i]
        for r in range(len(eta) if x != 0.0 else 0):
            eta[r] += x * coef[k, r]
    for f in range(first, end):
        scale = multiplier[f, slot, i]
        for r in range(len(eta)):
            eta[r] += scale * terms[f, r]


@inlined
def _roll(stream: int, done: int, about: int, shared: bool, out: Floats) -> None:
    for r in range(len(out)):
        out[r] = luck(stream, done, about, 0 if shared else r)


@inlined
def _count(mean: float, a: float, draw: float) -> int:
    """A negative binomial by its inverse distribution, so that a higher mean never draws fewer."""
    chance, ratio, count = exp(-log(1.0 + a * mean) / a), a * mean / (1.0 + a * mean), 0
    while draw > chance and count < 30_000:
        draw -= chance
        chance *= (count + 1.0 / a) / (count + 1.0) * ratio
        count += 1
    return count


@kernel
def advance_trips(
    offers: Offers, usual: Offers, stages: StageColumns, filters: Filters, tastes: Tastes,
    needs: Propensities, dice: Dice, mode: int, state: State, out: Takings,
) -> None:  # fmt: skip
    """Moves `state` on through the trips, and adds to `out`. Unless `mode` is FREE, the picks and units there
    are an earlier run's, and are only read. Slot j holds alternative j."""
    (totals, picks, units), level, alternative = out, state.level, offers.alternative
    work, slots, lanes, n_filters = (
        scratch_for(offers, tastes),
        len(alternative),
        tastes.coef.shape[2],
        len(filters.lag),
    )
    p, means, terms = np.empty((slots, lanes)), np.empty((slots, lanes)), np.empty((n_filters, lanes))
    value, buying, eta, draw = np.empty(lanes), np.empty(lanes), np.empty(lanes), np.empty(lanes)
    pick, count = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    for h in range(len(dice.streams)):
        own, stream = meet(h, tastes, work), stream_for(dice.seed, CHOOSING, dice.streams[h])
        for i in range(offers.start[h], offers.start[h + 1]):
            let_time_pass(h, own, offers.elapsed[i], filters, tastes, state, work)
            _value(h, own, i, offers, usual, filters, tastes, state, work, p, value)
            for f in range(filters.in_choice, n_filters):
                source = filters.source[f]
                for r in range(lanes if source == SUPPLY else 0):
                    level[h, f, DAYS, r] += offers.elapsed[i]
                    rate = level[h, f, BOUGHT, r] / level[h, f, DAYS, r]
                    level[h, f, LEFT, r] = left_after(offers.elapsed[i], level[h, f, LEFT, r], rate)
                    terms[f, r] = tastes.strength[own, f, r] * supply_term(level[h, f, LEFT, r], rate)
                for r in range(0 if source == SUPPLY else lanes):
                    x = log(1.0 + level[h, f, 0, r]) if source == UNITS else level[h, f, 0, r]
                    terms[f, r] = tastes.strength[own, f, r] * (value[r] if source == VALUE else x)
            stocked = 0
            while offers.stocked[stocked, i] == slots:
                stocked += 1
            for r in range(lanes):
                eta[r] = needs.intercept[h, 0, r]
            _linear(
                stages.whether,
                needs.whether,
                0,
                i,
                terms,
                offers.multiplier,
                filters.in_choice,
                stages.first_of_amount,
                stocked,
                eta,
            )
            for r in range(lanes):
                buying[r] = (work.total[r] > 0.0) / (1.0 + exp(min(-eta[r], 300.0)))
            weight, period = offers.weight[i], offers.period[i]
            for j in range(slots):
                if alternative[j, i] < slots:
                    brand = stages.brand[j, i]
                    for r in range(lanes):
                        eta[r] = needs.intercept[h, 1, r] + needs.brand[brand, r]
                    _linear(
                        stages.amount,
                        needs.amount,
                        j,
                        i,
                        terms,
                        offers.multiplier,
                        stages.first_of_amount,
                        n_filters,
                        j,
                        eta,
                    )
                    price = offers.price[j, i]
                    for r in range(lanes):
                        means[j, r], eta[r] = exp(min(eta[r], MOST_LOG_UNITS)), weight * buying[r] * p[j, r]
                    for r in range(lanes):
                        totals[0, period, j, r] += eta[r] * (1.0 + means[j, r])
                    for r in range(lanes):
                        totals[1, period, j, r] += price * eta[r] * (1.0 + means[j, r])
                    for r in range(lanes):
                        totals[2, period, j, r] += eta[r]
            buyers, done = 0, state.done[h]
            if mode == SAME_PURCHASES:
                for r in range(lanes):
                    pick[r], count[r] = picks[i, r], units[i, r]
                    buyers += pick[r] >= 0
            else:
                _roll(stream, done, BUYING, dice.shared, draw)
                for r in range(lanes):
                    pick[r], count[r] = -1, draw[r] < buying[r]
                    buyers += count[r]
                if buyers:
                    draw_slots(p, alternative, i, stream, done, dice.shared, work, pick)
                    _roll(stream, done, COUNTING, dice.shared, draw)
                    for r in range(lanes):
                        if count[r]:
                            count[r] += _count(means[pick[r], r], needs.a[r], draw[r])
                            totals[3, period, pick[r], r] += weight * count[r]
                        else:
                            pick[r] = -1
            for r in range(lanes if mode == FREE else 0):
                picks[i, r], units[i, r] = pick[r], count[r]
            if buyers:
                remember_choice(h, own, i, pick, offers, filters, tastes, state, work)
            for f in range(filters.in_choice, n_filters):
                for r in range(lanes if filters.source[f] == UNITS else 0):
                    level[h, f, 0, r] += count[r]
                for r in range(lanes if filters.source[f] == SUPPLY else 0):
                    level[h, f, LEFT, r] += count[r]
                    level[h, f, BOUGHT, r] += units[i, r]
                for r in range(lanes if filters.source[f] == TRIPS else 0):
                    level[h, f, 0, r] = step(
                        level[h, f, 0, r], 1.0 * (picks[i, r] >= 0), tastes.gamma[own, f, r], 1.0
                    )
            state.done[h] += 1
