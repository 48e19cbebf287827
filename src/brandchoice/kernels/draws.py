"""A household's draws of random coefficients, a block of LANES at a time.

Each of the design's E parameters has a latent value η = Σ θ[a] basis[a], where a basis row is 1, a
household trait, or one of Q shaped standard normals. A link turns η into the coefficient.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, inner, lean_kernel
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.hashing import random_bits
from brandchoice.kernels.vectors import LANES, Rows, Vector, every, from_row, larger, rows, sqrt

NORMAL, UNIFORM, TRIANGULAR = 0, 1, 2  # shapes
IDENTITY, EXP, NEGATIVE_EXP, CENSORED = 0, 1, 2, 3  # links
POINT_BITS = 30
# Logistic tails are heavier than any posterior's, which bounds the weights and sends the integrand
# smoothly to zero at the edge of the unit cube, where Sobol points gain most.
LOGISTIC_SCALE = 0.62
# But what such tails waste in each dimension multiplies. So on a well-known posterior, t becomes
# t (TAIL + (1 - TAIL) / √(1 + TAPER t²)), whose body is nearly normal and whose tails are still exponential.
TAPERED_SCALE, TAIL, TAPER = 0.645, 0.6, 0.09


class Mixing(NamedTuple):
    theta: Floats  # (P)
    latent: Ints  # (P) the η that each parameter adds to
    basis: Ints  # (P) its row: 0 for 1, then the Q draws, the traits and the products
    shape: Ints  # (Q)
    link: Ints  # (E)
    traits: Floats  # (H, T)
    products: Ints  # (S, 2) pairs of draws whose products are the last rows of the basis


class Proposal(NamedTuple):
    """Importance sampling for z ~ N(0, I): z = centre + root t, with t logistic or tapered."""

    points: Ints  # (Q, R) scrambled Sobol points
    counts: Ints  # (H) how many of them each household takes
    seed: int
    keys: Ints  # (H) each household shifts the points by its own random bits
    centre: Floats  # (H, Q)
    root: Floats  # (H, Q, Q) lower triangular
    # This share of the points is as wide as the prior. It reaches the long flat side of a skewed posterior,
    # and bounds the weights there.
    defensive: float
    # Every draw then moves to stretch z + shift, which is how draws follow θ.
    stretch: Floats  # (Q, Q) lower triangular
    shift: Floats  # (H, Q)
    tapered: bool  # never with defensive points


@inner
def propose(proposal: Proposal, h: int, block: int, draws: Floats) -> Vector:
    """Fills the first Q of `draws` (2 Q, LANES) with z. Returns the log of the normal density over the
    proposal's, divided by their count."""
    points, root, z = proposal.points, proposal.root, rows(draws)
    stream, dimensions = random_bits(random_bits(proposal.seed, 0), proposal.keys[h]), len(points)
    at, constant = uint64(block * LANES), -log(float(proposal.counts[h]))
    scale, taper = (TAPERED_SCALE, TAPER) if proposal.tapered else (LOGISTIC_SCALE, 0.0)
    for q in range(dimensions):
        constant += log(root[h, q, q] * scale / math.sqrt(2 * math.pi))
        shift = np.int32(random_bits(stream, q) >> uint64(64 - POINT_BITS))
        for r in range(uint64(LANES)):
            draws[q, r] = (np.int32(points[q, at + r] ^ shift) + 0.5) * 2.0**-POINT_BITS
    log_weight, pending = every(constant), every(1.0)
    for q in range(dimensions):
        u = z[q]
        spread = 1.0 / (u * (1.0 - u))
        t = log(u * u * spread)
        kept = 1.0 / sqrt(1.0 + taper * t * t)
        z[q] = scale * t * (TAIL + (1.0 - TAIL) * kept)
        pending *= (TAIL + (1.0 - TAIL) * kept * kept * kept) * spread
        if q % 32 == 31 or q == dimensions - 1:  # each factor is below 2 ** 31
            log_weight, pending = log_weight + log(pending), every(1.0)
    _move(root[h], proposal.centre[h], z)
    if proposal.defensive > 0.0:
        log_weight = _defend(proposal, h, block, draws)
    _move(proposal.stretch, proposal.shift[h], z)
    for q in range(dimensions):
        log_weight += log(abs(proposal.stretch[q, q])) - 0.5 * z[q] * z[q]
    return log_weight


@inlined
def _move(lower: Floats, shift: Floats, z: Rows) -> None:
    for q in range(len(shift) - 1, -1, -1):  # downwards, so that the earlier rows are still there
        moved = every(shift[q])
        for d in range(uint64(q + 1)):
            if lower[q, d] != 0.0:
                moved += lower[q, d] * z[d]
        z[q] = moved


@inner
def _log_logistic(t: Rows, dimensions: int) -> Vector:
    """The log density of standard logistic variables at t / LOGISTIC_SCALE."""
    total, product = every(0.0), every(1.0)
    for q in range(dimensions):
        size = larger(t[q], 0.0 - t[q]) * (1 / LOGISTIC_SCALE)
        total, product = total - size, product * (1.0 + exp(0.0 - size))
    return total - 2.0 * log(product)


@inner
def _defend(proposal: Proposal, h: int, block: int, draws: Floats) -> Vector:
    """Moves the last points to the wide component, and returns weights by the mixture's density."""
    root, share, count, dimensions = proposal.root, proposal.defensive, proposal.counts[h], len(draws) // 2
    first_wide = min(LANES, max(0, int(count * (1.0 - share)) - block * LANES))
    z, t, width = rows(draws), from_row(rows(draws), dimensions), 0.0
    for sweep in range(2 if first_wide < LANES else 1):
        for q in range(dimensions):
            apart = z[q] - proposal.centre[h, q]
            for d in range(q):
                apart -= root[h, q, d] * t[d]
            t[q] = apart * (1.0 / root[h, q, q])
        for q in range(dimensions if sweep == 0 else 0):
            width += log(root[h, q, q])
            for r in range(first_wide, LANES):
                draws[q, r] = draws[dimensions + q, r]
    near = _log_logistic(t, dimensions) + (log(1.0 - share) - width)
    far = _log_logistic(z, dimensions) + log(share)
    top = larger(near, far)
    constant = dimensions * log(LOGISTIC_SCALE / math.sqrt(2 * math.pi)) - log(float(count))
    return constant - top - log(1.0 + exp(near + far - 2.0 * top))


@inlined
def _shaped(shape: int, z: float) -> float:
    """A standard normal as a uniform or triangular variable on [-1, 1]."""
    if shape == UNIFORM:
        return math.erf(z / math.sqrt(2.0))
    return math.copysign(1.0 - math.sqrt(math.erfc(abs(z) / math.sqrt(2.0))), z)


@inner
def link_draws(mixing: Mixing, h: int, z: Floats, basis: Floats, jets: Floats) -> None:
    """Fills basis (1 + Q + T + S, R), and jets[3e : 3e + 3] with coefficient e and two derivatives by η."""
    dimensions, lanes = len(mixing.shape), z.shape[1]
    for r in range(lanes):
        basis[0, r] = 1.0
    for q in range(dimensions):
        shape = mixing.shape[q]
        if shape == NORMAL:
            for r in range(lanes):
                basis[1 + q, r] = z[q, r]
        else:
            for r in range(lanes):
                basis[1 + q, r] = _shaped(shape, z[q, r])
    for t in range(mixing.traits.shape[1]):
        for r in range(lanes):
            basis[1 + dimensions + t, r] = mixing.traits[h, t]
    for s in range(len(mixing.products)):
        one, two, target = mixing.products[s, 0], mixing.products[s, 1], len(basis) - len(mixing.products) + s
        for r in range(lanes):
            basis[target, r] = z[one, r] * z[two, r]
    for e in range(len(mixing.link)):
        for r in range(lanes):
            jets[3 * e, r], jets[3 * e + 1, r], jets[3 * e + 2, r] = 0.0, 1.0, 0.0
    for a in range(len(mixing.theta)):
        row = uint64(3 * mixing.latent[a])
        source = uint64(mixing.basis[a])
        size = mixing.theta[a]
        for r in range(lanes):
            jets[row, r] += size * basis[source, r]
    for e in range(len(mixing.link)):
        if mixing.link[e] == CENSORED:
            # The kink has curvature that no single draw sees, so it is spread over half a standard deviation.
            variance = 1e-200
            for a in range(len(mixing.theta)):
                if mixing.latent[a] == e and 1 <= mixing.basis[a] <= dimensions:
                    variance += mixing.theta[a] ** 2
            width = 0.5 * math.sqrt(variance)
            for r in range(lanes):
                jets[3 * e + 2, r] = max(0.0, 1.0 - abs(jets[3 * e, r]) / width) / width
                jets[3 * e + 1, r] = 1.0 if jets[3 * e, r] > 0.0 else 0.0
                jets[3 * e, r] *= jets[3 * e + 1, r]
        elif mixing.link[e] != IDENTITY:
            sign = 1.0 if mixing.link[e] == EXP else -1.0
            for r in range(lanes):
                value = sign * exp(jets[3 * e, r] if jets[3 * e, r] < 100.0 else 100.0)
                jets[3 * e, r], jets[3 * e + 1, r], jets[3 * e + 2, r] = value, value, value


@lean_kernel
def propose_all(proposal: Proposal, scratch: Floats, z: Floats, log_weight: Floats) -> None:
    """`propose` for every household and block: z (H, Q, R) and log_weight (H, R)."""
    for h in range(len(z)):
        for block in range(z.shape[2] // LANES):
            rows(log_weight[h])[block] = propose(proposal, h, block, scratch)
            for q in range(z.shape[1]):
                rows(z[h, q])[block] = rows(scratch)[q]


@lean_kernel
def link_all(mixing: Mixing, z: Floats, basis: Floats, jets: Floats, out: Floats) -> None:
    """out (H, E, R): the coefficients at z (H, Q, R)."""
    for h in range(len(z)):
        link_draws(mixing, h, z[h], basis, jets)
        for e in range(len(mixing.link)):
            for r in range(z.shape[2]):
                out[h, e, r] = jets[3 * e, r]
