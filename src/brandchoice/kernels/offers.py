"""Purchases laid out offer by offer, for kernels that take one occasion under many sets of coefficients."""

from typing import NamedTuple

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.compiler import lean_kernel


class Purchases(NamedTuple):
    """n occasions with N offers in all, J alternatives and K columns."""

    first: Ints  # (n + 1) where each occasion's offers begin
    chosen: Ints  # (n) among the occasion's offers
    alternative: Ints  # (N)
    slot: Ints  # (N) where each stands in its chunk
    x: Floats  # (N, K)
    base: Floats  # (N) the utility from the columns whose coefficients all lanes share
    ranges: Floats  # (K) the largest size of each column
    omega: Floats  # (n, K or 0) each column's weight on the unseen past
    varying: Ints  # the other columns that have a coefficient
    curved: Bools  # (K) which columns need information, and not only a score
    brands: int  # J
    constants: int  # how many of them need derivatives: J or 0


@lean_kernel
def lay_out(
    static: Floats,
    dynamic: Floats,
    alternative: Ints,
    chosen: Ints,
    shared: Floats,
    centre: bool,
    out: Purchases,
) -> None:
    """Fills the first seven arrays of `out`. `centre` measures the columns from the chosen offer's."""
    n_static, slots, n = static.shape
    at, x, base = 0, out.x, out.base
    for i in range(n):
        out.first[i], c = at, chosen[i]
        for j in range(slots):
            if alternative[j, i] >= out.brands:
                continue
            if j == c:
                out.chosen[i] = at - out.first[i]
            out.alternative[at], out.slot[at], total = alternative[j, i], j, 0.0
            for k in range(n_static):
                x[at, k] = static[k, j, i] - (static[k, c, i] if centre else 0.0)
            for k in range(len(dynamic)):
                x[at, n_static + k] = dynamic[k, j, i] - (dynamic[k, c, i] if centre else 0.0)
            for k in range(len(shared)):
                total += shared[k] * x[at, k]
                out.ranges[k] = max(out.ranges[k], abs(x[at, k]))
            base[at] = total
            at += 1
    out.first[n] = at
