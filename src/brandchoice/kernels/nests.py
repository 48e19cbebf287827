"""The nested logit as a plain one."""

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import kernel
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.lanes import ABSENT


@kernel
def nest_utilities(v: Floats, nest: Ints, scale: Floats, surprise: Floats) -> None:
    """Replaces v (W, R) with λ I + log q, whose plain logit is the nested one, and writes -log q to
    `surprise` (W, R). Within a slot's nest, I = log Σ exp(v/λ), and q = exp(v/λ - I) is the slot's share.

    nest (W, R) is each slot's row of scale (M, R), which holds λ. A slot with nest M stands alone.
    """
    (slots, lanes), count = v.shape, len(scale)
    sums, nests = np.zeros((2, count, lanes)), np.empty((2, slots), np.int64)
    top, total, first, end = sums[0], sums[1], nests[0], nests[1]
    top.fill(ABSENT)
    # A slot is mostly in one nest on all its lanes, so a masked loop for each nest that it has is vectorised.
    for j in range(slots):
        lowest, highest = count, 0
        for r in range(lanes):
            lowest, highest = min(lowest, nest[j, r]), max(highest, nest[j, r])
            surprise[j, r] = 0.0
        first[j], end[j] = lowest, min(highest + 1, count)
        for m in range(first[j], end[j]):
            for r in range(lanes):
                scaled = v[j, r] / scale[m, r]
                v[j, r] = scaled if nest[j, r] == m else v[j, r]
                top[m, r] = scaled if (nest[j, r] == m) & (scaled > top[m, r]) else top[m, r]
    for j in range(slots):
        for m in range(first[j], end[j]):
            for r in range(lanes):
                odds = exp(min(v[j, r] - top[m, r], 0.0))
                total[m, r] += odds if nest[j, r] == m else 0.0
    for m in range(count):
        for r in range(lanes):
            top[m, r] += log(max(total[m, r], 1.0))
    for j in range(slots):
        for m in range(first[j], end[j]):
            for r in range(lanes):
                apart = top[m, r] - v[j, r]
                surprise[j, r] = apart if nest[j, r] == m else surprise[j, r]
                v[j, r] = scale[m, r] * top[m, r] - apart if nest[j, r] == m else v[j, r]
