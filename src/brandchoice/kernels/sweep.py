"""One household's log-likelihood, score and information under LANES sets of coefficients."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, inner, lean_kernel
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.offers import Purchases
from brandchoice.kernels.unseen import (
    Past,
    finish_information,
    finish_scores,
    pair,
    past_in,
    past_information,
    past_scores,
    pull_of_past,
    start_past,
)
from brandchoice.kernels.vectors import Rows, Vector, every, from_row, larger, new_rows, rows

VALUE, SLOPES, CURVATURE = range(3)  # how much is asked for


class Sweep(NamedTuple):
    """All arrays end in LANES. Sums are by any constants, the columns, and two more for an unseen past."""

    order: int
    coef: Floats  # (J + K)
    score: Floats
    information: Floats  # a packed lower triangle
    p: Floats  # (W)
    past: Floats  # (3 J)
    scratch: Floats


def sweep_for(data: Purchases, order: int) -> Sweep:
    slots, columns = int(np.diff(data.first).max()), len(data.curved)
    size = data.constants + columns + 2 * bool(data.omega.shape[1])
    sums = size * (order >= SLOPES), size * (size + 1) // 2 * (order == CURVATURE)
    past = 3 * data.brands * bool(data.omega.shape[1])
    return Sweep(order, *map(new_rows, (data.brands + columns, *sums, slots, past, 2 * slots + columns)))


@inlined
def odds_of(
    data: Purchases, i: int, coef: Rows, pull: Vector, reaches_back: bool, shares: Rows, p: Rows
) -> tuple[Vector, Vector]:
    """Fills p with each offer's odds against the best one. Returns their sum, and the chosen one's log."""
    at, size, top = uint64(data.first[i]), uint64(data.first[i + 1] - data.first[i]), every(-1e300)
    for j in range(size):
        a = data.alternative[at + j]
        v = coef[a] + data.base[at + j]
        if reaches_back:
            v += pull * shares[a]
        for m in range(uint64(len(data.varying))):
            k = uint64(data.varying[m])
            if data.x[at + j, k] != 0.0:
                v += data.x[at + j, k] * coef[uint64(data.brands) + k]
        p[j], top = v, larger(top, v)
    lead, total = p[data.chosen[i]] - top, every(0.0)
    for j in range(size):
        odds = p[j] = exp(p[j] - top)
        total += odds
    return total, lead


@inlined
def _scores(data: Purchases, i: int, p: Rows, mean: Rows, score: Rows) -> None:
    """Columns are measured from the chosen offer's, so their score is minus their `mean`."""
    at, size = uint64(data.first[i]), uint64(data.first[i + 1] - data.first[i])
    for k in range(uint64(len(data.curved))):
        total = every(0.0)
        for j in range(size):
            total += data.x[at + j, k] * p[j]
        mean[k] = total
        score[uint64(data.constants) + k] -= total
    if data.constants:
        for j in range(size):
            score[data.alternative[at + j]] -= p[j]
        score[data.alternative[at + uint64(data.chosen[i])]] += 1.0


@inlined
def _column_information(
    data: Purchases, i: int, p: Rows, mean: Rows, weighted: Rows, information: Rows
) -> None:
    x, curved, first = data.x, data.curved, data.constants
    at, size = uint64(data.first[i]), uint64(data.first[i + 1] - data.first[i])
    for k in range(uint64(len(curved))):
        if not curved[k]:
            continue
        for j in range(size):
            weighted[j] = p[j] * (x[at + j, k] - mean[k])
        for other in range(k + uint64(1)):
            if curved[other]:
                total = information[pair(first + k, first + other)]
                for j in range(size):
                    total += x[at + j, other] * weighted[j]
                information[pair(first + k, first + other)] = total


@inlined
def _constant_information(
    data: Purchases, i: int, p: Rows, mean: Rows, pull: Vector, past: Past, scaled: Rows, information: Rows
) -> None:
    """A constant's column is 1 on its own brand, plus `pull` s through the unseen past."""
    at, size = uint64(data.first[i]), uint64(data.first[i + 1] - data.first[i])
    for j in range(size):
        a = data.alternative[at + j]
        column = 1.0 + pull * past.shares[a] if data.omega.shape[1] else every(1.0)
        own = scaled[j] = column * p[j]
        information[pair(a, a)] += own * (column - own)
        for other in range(j):
            information[pair(a, data.alternative[at + other])] -= own * scaled[other]
        for k in range(uint64(len(data.curved))):
            if data.curved[k]:
                information[pair(data.brands + k, a)] += own * (data.x[at + j, k] - mean[k])


@inner
def sweep(data: Purchases, begin: int, end: int, kappa: Vector, work: Sweep) -> Vector:
    """The log-likelihood of occasions begin:end under `work.coef`, with the sums of `work.order`."""
    coef, score, information, p = rows(work.coef), rows(work.score), rows(work.information), rows(work.p)
    past, scratch, unseen = past_in(rows(work.past), data.brands), rows(work.scratch), data.omega.shape[1] > 0
    for at in range(len(work.score)):
        score[at] = 0.0
    for at in range(len(work.information)):
        information[at] = 0.0
    if unseen:
        start_past(coef, data.brands, kappa, past)
    level, pending, order = every(0.0), every(1.0), work.order
    for i in range(begin, end):
        pull, reaches_back = pull_of_past(data, i, coef)
        total, lead = odds_of(data, i, coef, pull, reaches_back, past.shares, p)
        level, pending = level + lead, pending * total
        if (i - begin) % 64 == 63 or i == end - 1:  # totals are at most 5,000, so 64 of them can't overflow
            level, pending = level - (log(pending) + 0.0 * pending), every(1.0)
        if order == VALUE:
            continue
        total = 1.0 / total
        for j in range(data.first[i + 1] - data.first[i]):
            p[j] *= total
        _scores(data, i, p, scratch, score)
        if reaches_back:
            past_scores(data, i, p, pull, past, score)
        if order == CURVATURE:
            rest = from_row(scratch, len(data.curved))
            _column_information(data, i, p, scratch, rest, information)
            if data.constants:
                _constant_information(data, i, p, scratch, pull * kappa, past, rest, information)
            if reaches_back:
                past_information(data, i, p, pull, kappa, past, scratch, information)
    both = data.brands + len(data.curved)
    if unseen and order >= SLOPES:
        finish_scores(coef, data.brands, both, kappa, past, score)
    if unseen and order == CURVATURE:
        finish_information(coef, data.brands, both, kappa, past, score[both + 1], information)
    return level


@lean_kernel
def household_sweeps(
    data: Purchases, begin: Ints, end: Ints, kappa: Floats, work: Sweep, values: Floats, scores: Floats
) -> None:
    """values (H, LANES) and scores (H, all, LANES), where every household has the same coefficients."""
    for h in range(len(begin)):
        rows(values)[h] = sweep(data, begin[h], end[h], rows(kappa)[0], work)
        for at in range(len(work.score)):
            rows(scores)[h * len(work.score) + at] = rows(work.score)[at]
