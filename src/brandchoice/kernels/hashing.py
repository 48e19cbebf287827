"""Random bits from a counter, so that a draw doesn't depend on the order of work."""

from numba import uint64

from brandchoice.kernels.compiler import inlined


@inlined
def random_bits(stream: int, counter: int) -> int:
    """The `counter`-th output of a SplitMix64 generator."""
    bits = uint64(stream) + (uint64(counter) + uint64(1)) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))
