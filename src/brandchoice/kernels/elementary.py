"""exp and log as polynomials, because LLVM vectorises these and not numba's own. They take vectors too."""

import math

from brandchoice.kernels.compiler import inlined
from brandchoice.kernels.vectors import larger, reinterpret

LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
# Products of two results stay clear of subnormal numbers, which are slow.
LOWEST_EXPONENT = -300.0


@inlined
def exp(x: float) -> float:
    """e**x for x up to 700, within 4e-16 relative. Anything below -300 counts as -300."""
    x = larger(x, LOWEST_EXPONENT)
    shifted = x * (1 / math.log(2)) + ROUNDER
    doublings = shifted - ROUNDER
    r = (x - doublings * LN2_HIGH) - doublings * LN2_LOW
    c = EXP_SERIES
    high = (((((c[0] * r + c[1]) * r + c[2]) * r + c[3]) * r + c[4]) * r + c[5]) * r + c[6]
    series = (((((high * r + c[7]) * r + c[8]) * r + c[9]) * r + c[10]) * r + c[11]) * r + c[12]
    return series * reinterpret((reinterpret(shifted) + 1023) << 52)


@inlined
def log(x: float) -> float:
    """The natural log of a positive, normal float."""
    doublings = (reinterpret(x) - SQRT_HALF_BITS) >> 52
    mantissa = reinterpret(reinterpret(x) - (doublings << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    q, c = s * s, ATANH_SERIES
    high = (((c[0] * q + c[1]) * q + c[2]) * q + c[3]) * q + c[4]
    series = ((((high * q + c[5]) * q + c[6]) * q + c[7]) * q + c[8]) * q + c[9]
    return s * series + doublings * math.log(2)
