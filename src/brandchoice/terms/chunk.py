"""Some households, ready for the kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from brandchoice.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Chunk:
    """H households with n modelled occasions, in W slots each. No array changes after packing."""

    static: Floats  # (Ks, W, n) the columns that no parameter affects
    prepared: tuple[tuple[Any, Floats | None], ...]  # per dynamic feature, its inputs and any multiplier
    alternative: Ints  # (W, n), with J in an empty slot
    dense: bool
    chosen: Ints  # (n) slots
    weight: Floats  # (n)
    start: Ints  # (H + 1) where each household's occasions begin
    warmup: Ints  # (H) the number of warm-up purchases
    traits: Floats  # (H, T) household variables that the model asked for
    keys: Ints  # (H) numbers that identify households, whatever chunk they are in

    @property
    def n_households(self) -> int:
        return len(self.start) - 1

    def per_household(self, values: Floats) -> Floats:
        """Sums (..., n) to (..., H)."""
        return np.add.reduceat(values, self.start[:-1], axis=-1)

    def per_occasion(self, values: Floats) -> Floats:
        """Repeats (..., H) to (..., n)."""
        return np.repeat(values, np.diff(self.start), axis=-1)

    def residual(self, p: Floats) -> Floats:
        """(W, n) y - p."""
        residual = -p
        residual[self.chosen, np.arange(len(self.chosen))] += 1.0
        return residual
