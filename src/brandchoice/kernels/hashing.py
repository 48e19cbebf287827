"""Random bits from a counter, so that a draw doesn't depend on the order of work."""

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel


@inlined
def random_bits(stream: int, counter: int) -> int:
    """The `counter`-th output of a SplitMix64 generator."""
    bits = uint64(stream) + (uint64(counter) + uint64(1)) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@inlined
def stream_for(seed: int, purpose: int, household: int) -> int:
    return random_bits(random_bits(seed, purpose), household)


@kernel
def uniforms(seed: int, purpose: int, households: Ints, out: Floats) -> None:
    """Fills out (H, any) with each household's own draws from (0, 1)."""
    for h in range(len(households)):
        stream = stream_for(seed, purpose, households[h])
        for k in range(out.shape[1]):
            out[h, k] = (np.int64(random_bits(stream, k) >> uint64(12)) + 0.5) * 2.0**-52
