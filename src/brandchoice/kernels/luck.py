"""Households' random numbers. Each depends only on the seed, its purpose and the household's stream."""

import math
from dataclasses import dataclass

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.hashing import uniforms

CHOOSING, TASTES, POSTERIOR, SHELVES, NEEDS = range(5)


@dataclass(frozen=True)
class Luck:
    seed: int
    streams: Ints  # (H)

    def uniform(self, purpose: int, count: int = 1) -> Floats:
        """(H, count)."""
        out = np.empty((len(self.streams), count))
        uniforms(self.seed, purpose, np.array(self.streams, np.int64), out)
        return out

    def normal(self, purpose: int, *shape: int) -> Floats:
        """(H, *shape), by Box and Muller's method."""
        size, angle = np.split(self.uniform(purpose, 2 * math.prod(shape)), 2, axis=1)
        return (np.sqrt(-2 * np.log(size)) * np.cos(2 * np.pi * angle)).reshape(-1, *shape)
