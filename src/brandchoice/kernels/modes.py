"""The mode and curvature of each household's posterior in a mixed logit."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import inner, lean_kernel
from brandchoice.kernels.draws import Mixing, link_draws
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.newton import cholesky, solve_factored
from brandchoice.kernels.offers import Purchases

PROBE = 1e-5


class Medians(NamedTuple):
    """The unseen past adds pull × softmax(κ × constants) to the utilities."""

    pull: Floats  # (n)
    kappa: float
    constants: Floats  # (J)
    brands: Ints  # whose constants the first of the V coefficients that vary are
    place: Ints  # (J) each constant's place among those, or -1


class Ascent(NamedTuple):
    """Scratch. Arrays that end in 1 + Q hold a point, then a probe along each axis."""

    z: Floats  # (Q, 1 + Q)
    basis: Floats
    jets: Floats
    coef: Floats  # (V, 1 + Q) values, then slopes by z
    sums: Floats  # (1 + V, V) the gradient, then the lower information
    crossed: Floats  # (V, Q)
    square: Floats  # (2, Q, Q) the Hessian and its factor
    vectors: Floats  # (4, the larger of J and V)
    steps: Floats  # (3, Q) the last of which stays at 1
    backwards: Ints  # (Q)


def ascent_for(data: Purchases, mixing: Mixing, size: int) -> Ascent:
    count = len(mixing.shape)
    jets = np.ones((3 * len(mixing.link) + 2, 1 + count))
    jets[-1] = -1.0
    z, basis, coef = (np.empty((n, 1 + count)) for n in (count, 1 + count + mixing.traits.shape[1], size))
    sums, crossed, square = np.empty((1 + size, size)), np.empty((size, count)), np.empty((2, count, count))
    vectors, backwards = np.empty((4, max(data.brands, size))), np.arange(count)[::-1].copy()
    return Ascent(z, basis, jets, coef, sums, crossed, square, vectors, np.ones((3, count)), backwards)


@inner
def _household(data: Purchases, medians: Medians, begin: int, end: int, work: Ascent) -> float:
    """The log-likelihood at the point. Its information leaves out how one constant moves other brands'
    shares of the unseen past."""
    x, varying, alternative, coef, sums = data.x, data.varying, data.alternative, work.coef, work.sums
    p, shares, scaled, mean = work.vectors[0], work.vectors[1], work.vectors[2], work.vectors[3]
    count, kappa = data.brands, medians.kappa
    place, first, top, total, value = medians.place, len(medians.brands), -1e300, 0.0, 0.0
    for a in range(count if kappa != 0.0 else 0):
        shares[a] = kappa * (coef[place[a], 0] if place[a] >= 0 else medians.constants[a])
        top = max(top, shares[a])
    for a in range(count):
        shares[a] = exp(shares[a] - top) if kappa != 0.0 else 1.0
        total += shares[a]
    for a in range(count):
        shares[a] /= total
    sums.fill(0.0)
    for i in range(begin, end):
        at, size, c = uint64(data.first[i]), uint64(data.first[i + 1] - data.first[i]), uint64(data.chosen[i])
        top, total, pull = -1e300, 0.0, medians.pull[i]
        for j in range(size):
            a = alternative[at + j]
            v = (
                data.base[at + j]
                + pull * shares[a]
                + (coef[place[a], 0] if place[a] >= 0 else medians.constants[a])
            )
            for m in range(len(varying)):
                v += coef[first + m, 0] * x[at + j, varying[m]]
            p[j], top = v, max(top, v)
        value += p[c] - top
        for j in range(size):
            p[j] = exp(p[j] - top)
            total += p[j]
        value -= log(total)
        surprise = shares[alternative[at + c]]
        for j in range(size):
            p[j] /= total
            surprise -= p[j] * shares[alternative[at + j]]
        for m in range(len(varying)):
            k, mean[m] = varying[m], 0.0
            for j in range(size):
                mean[m] += p[j] * x[at + j, k]
            sums[0, first + m] += x[at + c, k] - mean[m]
            for other in range(m + 1):
                total = 0.0
                for j in range(size):
                    total += p[j] * (x[at + j, k] - mean[m]) * (x[at + j, varying[other]] - mean[other])
                sums[1 + first + m, first + other] += total
        for k in range(first):
            scaled[k] = 0.0
            sums[0, k] -= pull * kappa * shares[medians.brands[k]] * surprise
        for j in range(size if first else uint64(0)):
            k, share = place[alternative[at + j]], shares[alternative[at + j]]
            if k >= 0:
                scale = 1.0 + pull * kappa * share * (1.0 - share) * count / (count - 1)
                scaled[k] = scale * p[j]
                sums[0, k] += (1.0 + pull * kappa * share) * ((1.0 if j == c else 0.0) - p[j])
                sums[1 + k, k] += scale * scaled[k]
                for m in range(len(varying)):
                    sums[1 + first + m, k] += scaled[k] * (x[at + j, varying[m]] - mean[m])
        for k in range(uint64(first)):
            own = scaled[k]
            for other in range(k + uint64(1)):
                sums[k + uint64(1), other] -= own * scaled[other]
    return value


@inner
def _log_posterior_slopes(work: Ascent, gradient: Floats, hessian: Floats) -> None:
    """By z, taken backwards, from the sums by the coefficients."""
    coef, sums, crossed, last = work.coef, work.sums, work.crossed, len(work.z) - 1
    for q in range(last + 1):
        gradient[last - q] = -work.z[q, 0]
        for k in range(len(coef)):
            crossed[k, q] = 0.0
        for k in range(len(coef)):
            if coef[k, 1 + q] != 0.0:
                gradient[last - q] += coef[k, 1 + q] * sums[0, k]
                for other in range(len(coef)):
                    crossed[other, q] += coef[k, 1 + q] * sums[1 + max(k, other), min(k, other)]
    for q in range(last + 1):
        for d in range(last + 1):
            hessian[q, d] = -1.0 if q == d else 0.0
        for k in range(len(coef)):
            slope = coef[k, 1 + q]
            for d in range(uint64(last + 1 if slope != 0.0 else 0)):
                hessian[q, d] -= slope * crossed[k, d]
        hessian[q, q] *= 1 + 1e-9  # keeps it definite at the extreme values that a line search may try


@lean_kernel
def posterior_modes(
    data: Purchases,
    medians: Medians,
    begin: Ints,
    end: Ints,
    mixing: Mixing,
    products: Ints,
    work: Ascent,
    modes: Floats,
    roots: Floats,
) -> None:
    """Gauss-Newton ascent of each household's log posterior for z, given occasions begin[h]:end[h].

    Each coefficient that varies is the product of the three jets that its row of `products` lists. `modes`
    and `roots`, the lower Cholesky factors of the covariances, start at zero.
    """
    z, coef, jets, hessian, factor = work.z, work.coef, work.jets, work.square[0], work.square[1]
    dimensions, last = len(z), len(z) - 1
    gradient, step, ones = work.steps[0], work.steps[1], work.steps[2]
    for h in range(len(modes)):
        height = -np.inf
        step.fill(0.0)
        for _ in range(60):
            for q in range(dimensions):
                for r in range(1 + dimensions):
                    z[q, r] = modes[h, q] + step[last - q] + (PROBE if r == q + 1 else 0.0)
            link_draws(mixing, h, z, work.basis, jets)
            for k in range(len(coef)):
                one, two, three = uint64(products[k, 0]), uint64(products[k, 1]), uint64(products[k, 2])
                for r in range(1 + dimensions):
                    coef[k, r] = jets[one, r] * jets[two, r] * jets[three, r]
                value = coef[k, 0]
                for r in range(1, 1 + dimensions):
                    coef[k, r] = (coef[k, r] - value) * (1 / PROBE)
            trial, rise = _household(data, medians, begin[h], end[h], work), 0.0
            for q in range(dimensions):
                trial -= 0.5 * z[q, 0] ** 2
            if trial < height:
                for q in range(dimensions):
                    step[q] /= 3.0
                continue
            height = trial
            _log_posterior_slopes(work, gradient, hessian)
            # Taken backwards, the factor's inverse is the lower factor of the covariance.
            cholesky(hessian, ones, work.backwards, dimensions, 0.0, factor)
            solve_factored(factor, dimensions, gradient, step)
            for q in range(dimensions):
                rise += gradient[q] * step[q]
            for q in range(dimensions):
                modes[h, q] = z[q, 0] + (0.0 if rise > 0.05 else step[last - q])
            if not rise > 0.05:
                break
        for q in range(dimensions):
            for d in range(q, dimensions):
                total = 1.0 if d == q else 0.0
                for k in range(uint64(q), uint64(d)):
                    total -= factor[d, k] * step[k]
                step[d] = roots[h, last - q, last - d] = total / factor[d, d]
