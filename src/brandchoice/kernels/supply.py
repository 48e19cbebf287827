"""What a household has at home, if it uses it up at a steady rate that follows from its earlier purchases."""

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.elementary import log

USE = 1.3  # over the rate of buying, since nothing is used while the pantry is empty
FORTNIGHT = 14.0
LEFT, BOUGHT, DAYS = range(3)  # a household's state


@inlined
def left_after(days: float, left: float, rate: float) -> float:
    return max(left - USE * rate * days, 0.0)


@inlined
def supply_term(left: float, rate: float) -> float:
    return log(1.0 + left / (rate * FORTNIGHT))


@kernel
def supply_levels(units: Floats, elapsed: Floats, begin: Ints, end: Ints, state: Floats, out: Floats) -> None:
    """Moves each household's state (H, 3) through its trips, and writes the term on each to out (m)."""
    for h in range(len(begin)):
        left, bought, days = state[h, LEFT], state[h, BOUGHT], state[h, DAYS]
        for t in range(begin[h], end[h]):
            days += elapsed[t]
            left = left_after(elapsed[t], left, bought / days)
            out[t] = supply_term(left, bought / days)
            left, bought = left + units[t], bought + units[t]
        state[h, LEFT], state[h, BOUGHT], state[h, DAYS] = left, bought, days


@kernel
def supply_after(units: float, rate: float, days: int) -> Floats:
    """The term on each of so many days after one purchase."""
    return np.array([supply_term(left_after(day + 1.0, units, rate), rate) for day in range(days)])
