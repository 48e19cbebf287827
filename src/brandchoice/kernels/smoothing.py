"""Exponential smoothing of a household's past, with its derivatives by the smoothing constant.

One step is x' = γ x + (1 - damping γ) u. Damping 1 gives a weighted average, and 0 a discounted count.
Over an interval [a, b] of γ, Newton's interpolation formula is exact:

    x(γ) = x[a] + (γ - a) x[a, b] + (γ - a)(γ - b) x[a, b, γ]

The divided differences obey recursions of the same shape as x, and `advance` carries the first two
with a lower and an upper bound on the third. At a = b they are x, dx/dγ and half of d²x/dγ², so the
fit and the proof share one loop. `deepen` bounds x[b, γ, γ'] for any two values in [a, b], and `aim` does for
the tangent x(γ) + s(γ) x'(γ) what `advance` does for x.
"""

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.elementary import exp, log

type Four = tuple[float, float, float, float]

TILE = 40  # occasions
PLAIN, DEEP, TANGENT = range(3)  # what `smooth_choices` writes


@inlined
def step(x: float, u: float, gamma: float, damping: float) -> float:
    return gamma * x + (1.0 - damping * gamma) * u


@inlined
def advance(
    x: float, slope: float, low: float, high: float, u: float, a: float, b: float, damping: float
) -> Four:
    low, high = _decayed(low, high, a, b, slope, slope)
    return step(x, u, a, damping), b * slope + (x - damping * u), low, high


@inlined
def deepen(
    slope: float, low: float, high: float, least: float, most: float, a: float, b: float
) -> tuple[float, float]:
    return _decayed(least, most, a, b, slope + (b - a) * min(low, 0.0), slope + (b - a) * max(high, 0.0))


@inlined
def aim(own: Four, of: Four, u: float, a: float, b: float, s: float, tilt: float, damping: float) -> Four:
    """With a step of s + tilt (γ - a), the tangent moves as
    T' = γ T + step (x - damping u) + (1 - damping γ) u. `of` holds x's four numbers."""
    (value, rise, least, most), (x, slope, low, high), last = own, of, s + tilt * (b - a)
    under = min(min(s * low, last * low), min(s * high, last * high))
    over = max(max(s * low, last * low), max(s * high, last * high))
    least, most = _decayed(least, most, a, b, under + rise + tilt * slope, over + rise + tilt * slope)
    rise = b * rise + (value - damping * u) + last * slope + tilt * (x - damping * u)
    return step(value, u, a, damping) + s * (x - damping * u), rise, least, most


@inlined
def _decayed(low: float, high: float, a: float, b: float, under: float, over: float) -> tuple[float, float]:
    return (a if low > 0.0 else b) * low + under, (b if high > 0.0 else a) * high + over


@kernel
def smooth_choices(
    bought: Ints,
    amount: Floats,
    begin: Ints,
    first: Ints,
    end: Ints,
    centre: Floats,
    counts: Ints,
    a: float,
    b: float,
    form: int,
    s: float,
    tilt: float,
    damping: float,
    level: Ints,
    chosen: Ints,
    favoured: bool,
    state: Floats,
    out: Floats,
) -> None:
    """Runs each household's purchases through `advance`, with u[l] = amount [l == bought] - centre[l].

    bought, amount (m): the level that each purchase feeds, and by how much.
    centre (H or 1, L), counts (H or 1): a household's centres, and how many of its levels are in use.
    begin, first, end (H): a household's first purchase to smooth, first to write out, and end. Any that are
    written before the first to smooth are smoothed from zero.
    state (H, 4, L): the four numbers of `advance` per level, at the start and, on return, at the end.
    out (3, W, n): the state before each written purchase, for the level (W, n) in each slot. The third
    is the upper bound for the chosen slot and the lower for the rest if `favoured`, else the reverse.
    Another `form` than PLAIN writes the bounds of `deepen`, or the numbers of `aim`.
    """
    slots = len(level)
    # Arrays of its own can't overlap the arguments, which lets the loop over levels be vectorised.
    width = state.shape[2]
    x, slope, low, high = np.empty(width), np.empty(width), np.empty(width), np.empty(width)
    value, rise, least, most = np.empty(width), np.empty(width), np.empty(width), np.empty(width)
    zeroth, once = (value, rise) if form == TANGENT else (x, slope)
    under, over = (low, high) if form == PLAIN else (least, most)
    mine, theirs = (over, under) if favoured else (under, over)
    # Writing straight to `out` would thrash the cache wherever n is a multiple of a large power of 2.
    tile = np.empty((slots, 3, TILE))
    written, lane = uint64(0), uint64(0)
    for h in range(len(begin)):
        own = uint64(h if len(counts) > 1 else 0)
        n_levels = counts[own]
        for k in range(width):
            x[k], slope[k], low[k], high[k] = 0.0, 0.0, 0.0, 0.0
            value[k], rise[k], least[k], most[k] = 0.0, 0.0, 0.0, 0.0
        for t in range(uint64(min(begin[h], first[h])), uint64(end[h]) + uint64(1)):
            if t == uint64(begin[h]):
                for k in range(width):
                    x[k], slope[k] = state[h, 0, k], state[h, 1, k]
                    low[k], high[k] = state[h, 2, k], state[h, 3, k]
                    value[k], rise[k] = x[k] + s * slope[k], (1.0 + tilt) * slope[k]
            if t == uint64(end[h]):
                break
            if t >= uint64(first[h]):
                i = written + lane
                for j in range(slots):
                    at = level[j, i]
                    tile[j, 0, lane], tile[j, 1, lane], tile[j, 2, lane] = zeroth[at], once[at], theirs[at]
                tile[chosen[i], 2, lane] = mine[level[chosen[i], i]]
                lane += uint64(1)
                if lane == uint64(TILE) or written + lane == uint64(len(chosen)):
                    for j in range(slots):
                        for row in range(3):
                            for r in range(lane):
                                out[row, j, written + r] = tile[j, row, r]
                    written, lane = written + lane, uint64(0)
            fed, size = bought[t], amount[t]
            if form == DEEP:
                for k in range(n_levels):
                    least[k], most[k] = deepen(slope[k], low[k], high[k], least[k], most[k], a, b)
            elif form == TANGENT:
                for k in range(n_levels):
                    u = (size if k == fed else 0.0) - centre[own, k]
                    tangent, of = (value[k], rise[k], least[k], most[k]), (x[k], slope[k], low[k], high[k])
                    value[k], rise[k], least[k], most[k] = aim(tangent, of, u, a, b, s, tilt, damping)
            for k in range(n_levels):
                u = (size if k == fed else 0.0) - centre[own, k]
                x[k], slope[k], low[k], high[k] = advance(x[k], slope[k], low[k], high[k], u, a, b, damping)
        for k in range(width):
            state[h, 0, k], state[h, 1, k], state[h, 2, k], state[h, 3, k] = x[k], slope[k], low[k], high[k]


@kernel
def reference_gaps(
    price: Floats,
    faced: Floats,
    alternative: Ints,
    chosen: Ints,
    begin: Ints,
    first: Ints,
    end: Ints,
    a: float,
    b: float,
    sign: float,
    upward: bool,
    references: Floats,
    out: Floats,
) -> None:
    """out (3, W, n): max(sign (R - faced), 0) with its derivative and half its second derivative by γ. Where
    a < b, a polynomial in Newton's form that lies above it for the chosen slot and below it for the rest if
    `upward`, else the reverse.

    R smooths the prices (W, m) that the household has seen for an alternative, from the first of them.
    references (H, J, 4) holds R as in `advance`, or NaN before the first, at the start and at the end.
    """
    n_alternatives = references.shape[1]
    inward = 1.0 if a < 1.0 else -1.0
    i = 0
    for h in range(len(begin)):
        state = references[h]
        for t in range(begin[h], end[h]):
            written = t >= first[h]
            for j in range(len(price)):
                k, gap, slope, low, high = alternative[j, t], 0.0, 0.0, 0.0, 0.0
                if k < n_alternatives:
                    if not np.isnan(state[k, 0]):
                        gap, slope, low, high = (
                            state[k, 0] - price[j, t],
                            state[k, 1],
                            state[k, 2],
                            state[k, 3],
                        )
                    # Smoothing the gap, not R itself, keeps an unchanged price at a gap of exactly 0.
                    moved = advance(gap, slope, low, high, 0.0, a, b, 1.0)
                    state[k, 0], state[k, 1], state[k, 2], state[k, 3] = (
                        price[j, t] + moved[0],
                        moved[1],
                        moved[2],
                        moved[3],
                    )
                if written:
                    gap += price[j, t] - faced[j, i] if k < n_alternatives else 0.0
                    gap, slope, low, high = sign * gap, sign * slope, sign * low, sign * high
                    if a < b:
                        above = (j == chosen[i]) == upward
                        gap, slope, low = _positive_part(
                            gap, slope, min(low, high), max(low, high), b - a, above
                        )
                    # On the kink, take the derivative on the side that γ can move to.
                    kept = (a < b) | ((gap if gap != 0.0 else inward * slope) > 0.0)
                    out[0, j, i], out[1, j, i], out[2, j, i] = gap * kept, slope * kept, low * kept
            i += written


@inlined
def _positive_part(
    x: float, slope: float, low: float, high: float, h: float, above: bool
) -> tuple[float, float, float]:
    """Newton's form of a bound on max(g, 0), for g = x + t slope + t (t - h) [low, high] and t in [0, h]."""
    if not above:  # it is never below g, nor below 0
        return (x, slope, high) if x + h * (slope / 2 - h * high / 4) > 0.0 else (0.0, 0.0, 0.0)
    if min(x, x + h * slope) >= h * h * max(low, 0.0) / 4:
        return x, slope, low
    raised = x - h * h * min(low, 0.0) / 4  # the positive part of a line is under its chord
    return max(raised, 0.0), (max(raised + h * slope, 0.0) - max(raised, 0.0)) / h, 0.0


@kernel
def stock_levels(
    units: Floats,
    reach: Floats,
    begin: Ints,
    first: Ints,
    end: Ints,
    gamma: float,
    final: Floats,
    out: Floats,
) -> None:
    """out (3, n): log(1 + S) with its derivative and half its second derivative by γ. S is the units (m)
    bought before, of which exp(-(1 - γ) reach) outlasts the gap before each occasion. final (H) is S after
    the last.
    """
    kept = np.empty(len(units))
    for t in range(len(units)):
        kept[t] = exp((gamma - 1.0) * reach[t])
    i = 0
    for h in range(len(begin)):
        stock, slope, curve = 0.0, 0.0, 0.0
        for t in range(begin[h], end[h]):
            a, left = reach[t], kept[t] if stock > 1e-100 else 0.0
            stock, slope, curve = (
                left * stock,
                left * (slope + a * stock),
                left * (curve + a * (2.0 * slope + a * stock)),
            )
            if t >= first[h]:
                out[0, i], out[1, i], out[2, i] = stock, slope, curve
                i += 1
            stock += units[t]
        final[h] = stock
    for i in range(out.shape[1]):
        share = 1.0 / (1.0 + out[0, i])
        out[0, i], out[1, i] = log(1.0 + out[0, i]), out[1, i] * share
        out[2, i] = 0.5 * (out[2, i] * share - out[1, i] ** 2)
