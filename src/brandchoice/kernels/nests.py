"""The nested logit as a plain one."""

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.lanes import ABSENT
from brandchoice.kernels.logit import BLOCK


@inlined
def nest_utilities(v: Floats, nest: Ints, scale: Floats, sums: Floats) -> None:
    """Replaces v (W, R) with λ I + log q, whose plain logit is the nested one. Within a slot's nest,
    I = log Σ exp(v/λ), and q = exp(v/λ - I) is the slot's share. Each nest's I is left in sums[0].

    nest (W) is each slot's row of scale (M, R), which holds λ, or M if it stands alone. sums is (3, M, R).
    """
    (slots, lanes), count = v.shape, len(scale)
    for m in range(count):
        for r in range(lanes):
            sums[0, m, r], sums[1, m, r], sums[2, m, r] = ABSENT, 0.0, 1.0 / scale[m, r]
    for j in range(slots):
        m = nest[j]
        for r in range(lanes if m < count else 0):
            v[j, r] = v[j, r] * sums[2, m, r] if v[j, r] > ABSENT else ABSENT
            sums[0, m, r] = v[j, r] if v[j, r] > sums[0, m, r] else sums[0, m, r]
    for j in range(slots):
        m = nest[j]
        for r in range(lanes if m < count else 0):
            sums[1, m, r] += exp(v[j, r] - sums[0, m, r])
    for m in range(count):
        for r in range(lanes):
            sums[0, m, r] += log(max(sums[1, m, r], 1.0))
    for j in range(slots):
        m = nest[j]
        for r in range(lanes if m < count else 0):
            v[j, r] = v[j, r] + (scale[m, r] - 1.0) * sums[0, m, r] if v[j, r] > ABSENT else ABSENT


@kernel
def nest_occasions(v: Floats, nest: Ints, scale: Floats, surprise: Floats) -> None:
    """The same for occasions (W, n), with `nest` (W, n) and λ (M). `surprise` (W, n) gets -log q.

    Occasions whose slots are in the same nests, apart from empty ones, are done together.
    """
    (slots, n), count, first = v.shape, len(scale), 0
    shared = np.empty(slots, np.int64)
    while first < n:
        shared.fill(-1)
        end = first
        while end < min(n, first + BLOCK) and _agrees(shared, nest, v, end):
            end += 1
        part, scales, sums = (
            np.empty((slots, end - first)),
            np.empty((count, end - first)),
            np.empty((3, count, end - first)),
        )
        for m in range(count):
            scales[m].fill(scale[m])
        for j in range(slots):
            shared[j] = count if shared[j] < 0 else shared[j]
            for r in range(end - first):
                part[j, r] = v[j, first + r]
        nest_utilities(part, shared, scales, sums)
        for j in range(slots):
            m = shared[j]
            for r in range(end - first):
                inside = m < count and part[j, r] > ABSENT
                surprise[j, first + r] = scale[m] * sums[0, m, r] - part[j, r] if inside else 0.0
                v[j, first + r] = part[j, r]
        first = end


@inlined
def _agrees(shared: Ints, nest: Ints, v: Floats, i: int) -> bool:
    """Whether occasion i can join those whose slots have the nests in `shared`. If so, it adds its own."""
    for j in range(len(shared)):
        if v[j, i] > ABSENT and shared[j] >= 0 and shared[j] != nest[j, i]:
            return False
    for j in range(len(shared)):
        shared[j] = nest[j, i] if v[j, i] > ABSENT else shared[j]
    return True
