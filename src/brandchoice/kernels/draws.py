"""A household's draws of random coefficients, 64 at a time.

Each of the design's E parameters has a latent value η = Σ θ[a] basis[a], where a basis row is 1, a
household trait, or one of Q shaped standard normals. A link turns η into the coefficient.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inlined, kernel
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.hashing import random_bits

LANES = 64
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


@kernel
def propose(proposal: Proposal, h: int, block: int, z: Floats, log_weight: Floats) -> None:
    """z (Q, LANES), and the log of the normal density over the proposal's, divided by their count."""
    points, root, dimensions = proposal.points, proposal.root, len(z)
    stream = random_bits(random_bits(proposal.seed, 0), proposal.keys[h])
    at = uint64(block * LANES)
    constant = -log(float(proposal.counts[h]))
    scale, taper = (TAPERED_SCALE, TAPER) if proposal.tapered else (LOGISTIC_SCALE, 0.0)
    for q in range(dimensions):
        constant += log(root[h, q, q] * scale / math.sqrt(2 * math.pi))
    for r in range(LANES):
        log_weight[r] = constant
    for q in range(dimensions):
        shift = np.int32(random_bits(stream, q) >> uint64(64 - POINT_BITS))
        for r in range(uint64(LANES)):
            u = ((points[q, at + r] ^ shift) + 0.5) * 2.0**-POINT_BITS
            t = log(u / (1.0 - u))
            kept = 1.0 / math.sqrt(1.0 + taper * t * t)
            z[q, r] = scale * t * (TAIL + (1.0 - TAIL) * kept)
            log_weight[r] += log((TAIL + (1.0 - TAIL) * kept * kept * kept) / (u * (1.0 - u)))
    _move(root[h], proposal.centre[h], z)
    if proposal.defensive > 0.0:
        _defend(proposal, h, block, z, log_weight)
    _move(proposal.stretch, proposal.shift[h], z)
    for q in range(dimensions):
        widening = log(abs(proposal.stretch[q, q]))
        for r in range(LANES):
            log_weight[r] += widening - 0.5 * z[q, r] * z[q, r]


@inlined
def _move(lower: Floats, shift: Floats, z: Floats) -> None:
    for q in range(len(z) - 1, -1, -1):  # downwards, so that the earlier rows are still there
        middle, own = shift[q], lower[q, q]
        for r in range(LANES):
            z[q, r] = middle + own * z[q, r]
        for d in range(q):
            share = lower[q, d]
            if share != 0.0:
                for r in range(LANES):
                    z[q, r] += share * z[d, r]


@inlined
def _log_logistic(t: float) -> float:
    """The log density of a standard logistic variable at t / LOGISTIC_SCALE."""
    size = abs(t) / LOGISTIC_SCALE
    return -size - 2.0 * log(1.0 + exp(-size))


@kernel
def _defend(proposal: Proposal, h: int, block: int, z: Floats, log_weight: Floats) -> None:
    """Moves the last points to the wide component, and weights all by the mixture's density."""
    root, share, dimensions, count = proposal.root, proposal.defensive, len(z), proposal.counts[h]
    first_wide = min(LANES, max(0, int(count * (1.0 - share)) - block * LANES))
    t = np.empty((dimensions, LANES))
    near, far = np.full(LANES, log(1.0 - share)), np.full(LANES, log(share))
    for sweep in range(2 if first_wide < LANES else 1):
        for q in range(dimensions):
            for r in range(LANES):
                t[q, r] = z[q, r] - proposal.centre[h, q]
            for d in range(q):
                for r in range(LANES):
                    t[q, r] -= root[h, q, d] * t[d, r]
            for r in range(LANES):
                t[q, r] /= root[h, q, q]
        for q in range(dimensions if sweep == 0 else 0):
            for r in range(first_wide, LANES):
                z[q, r] = t[q, r]
    for q in range(dimensions):
        width = log(root[h, q, q])
        for r in range(LANES):
            near[r] += _log_logistic(t[q, r]) - width
            far[r] += _log_logistic(z[q, r])
    constant = dimensions * log(LOGISTIC_SCALE / math.sqrt(2 * math.pi)) - log(float(count))
    for r in range(LANES):
        top = max(near[r], far[r])
        log_weight[r] = constant - top - log(1.0 + exp(-abs(near[r] - far[r])))


@inlined
def _shaped(shape: int, z: float) -> float:
    """A standard normal as a uniform or triangular variable on [-1, 1]."""
    if shape == UNIFORM:
        return math.erf(z / math.sqrt(2.0))
    return math.copysign(1.0 - math.sqrt(math.erfc(abs(z) / math.sqrt(2.0))), z)


@inlined
def basis_rows(mixing: Mixing) -> int:
    return 1 + len(mixing.shape) + mixing.traits.shape[1] + len(mixing.products)


@kernel
def link_draws(mixing: Mixing, h: int, z: Floats, basis: Floats, jets: Floats) -> None:
    """Fills basis (1 + Q + T + S, R), and jets[3e : 3e + 3] with coefficient e and two derivatives by η."""
    dimensions, lanes = z.shape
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


@kernel
def propose_all(proposal: Proposal, z: Floats, log_weight: Floats) -> None:
    """`propose` for every household and block: z (H, Q, R) and log_weight (H, R)."""
    part, weights = np.empty((z.shape[1], LANES)), np.empty(LANES)
    for h in range(len(z)):
        for block in range(z.shape[2] // LANES):
            propose(proposal, h, block, part, weights)
            for r in range(LANES):
                log_weight[h, block * LANES + r] = weights[r]
                for q in range(len(part)):
                    z[h, q, block * LANES + r] = part[q, r]


@kernel
def link_all(mixing: Mixing, z: Floats, out: Floats) -> None:
    """out (H, E, R): the coefficients at z (H, Q, R)."""
    households, _, lanes = z.shape
    basis = np.empty((basis_rows(mixing), lanes))
    jets = np.empty((3 * len(mixing.link), lanes))
    for h in range(households):
        link_draws(mixing, h, z[h], basis, jets)
        for e in range(len(mixing.link)):
            for r in range(lanes):
                out[h, e, r] = jets[3 * e, r]
