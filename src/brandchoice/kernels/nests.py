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
    top, total = np.full((count + 1, lanes), ABSENT), np.zeros((count + 1, lanes))
    for j in range(slots):
        for r in range(lanes):
            m = nest[j, r]
            if m < count and v[j, r] > ABSENT:
                v[j, r] /= scale[m, r]
                top[m, r] = max(top[m, r], v[j, r])
    for j in range(slots):
        for r in range(lanes):
            surprise[j, r] = min(v[j, r] - top[nest[j, r], r], 0.0)
        for r in range(lanes):
            surprise[j, r] = exp(surprise[j, r])
        for r in range(lanes):
            total[nest[j, r], r] += surprise[j, r]
    for m in range(count):
        for r in range(lanes):
            top[m, r] += log(max(total[m, r], 1.0))
    for j in range(slots):
        for r in range(lanes):
            m, surprise[j, r] = nest[j, r], 0.0
            if m < count and v[j, r] > ABSENT:
                surprise[j, r] = top[m, r] - v[j, r]
                v[j, r] = scale[m, r] * top[m, r] - surprise[j, r]
