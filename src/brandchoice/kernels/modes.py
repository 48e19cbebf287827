"""The mode and curvature of each household's posterior in a mixed logit."""

from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.compiler import kernel
from brandchoice.kernels.draws import Mixing, basis_rows, link_draws
from brandchoice.kernels.elementary import exp, log
from brandchoice.kernels.newton import bounded_newton

PROBE = 1e-5


class Past(NamedTuple):
    """The unseen past adds pull × softmax(κ × constants) to the utilities."""

    pull: Floats  # (n)
    kappa: float
    constants: Floats  # (J) with 0 for those that vary
    brands: Ints  # whose constants the first of the coefficients that vary are
    alternative: Ints  # (W, n)


@kernel
def _household(
    base: Floats, x: Floats, chosen: Ints, past: Past, begin: int, end: int, coef: Floats, sums: Floats
) -> float:
    """The log-likelihood at coef[:, 0]. sums[0] gets its gradient, and sums[1:] the lower information,
    which leaves out how one constant moves other brands' shares of the unseen past."""
    slots, size = x.shape[1:]
    p, mean, scale, value = np.empty(slots), np.empty(size), np.ones(size), 0.0
    brands, count = past.brands, len(past.constants)
    shares = np.zeros(count + 1)
    if past.kappa != 0.0:
        for a in range(count):
            shares[a] = past.constants[a]
        for k in range(len(brands)):
            shares[brands[k]] = coef[k, 0]
        top, total = -1e300, 0.0
        for a in range(count):
            top = max(top, past.kappa * shares[a])
        for a in range(count):
            shares[a] = exp(past.kappa * shares[a] - top)
            total += shares[a]
        for a in range(count):
            shares[a] /= total
    sums.fill(0.0)
    for i in range(begin, end):
        top, total, pull = -1e300, 0.0, past.pull[i]
        for j in range(slots):
            v = base[j, i] + pull * shares[past.alternative[j, i]]
            for k in range(size):
                v += coef[k, 0] * x[i, j, k]
            p[j], top = v, max(top, v)
        value += p[chosen[i]] - top
        for j in range(slots):
            p[j] = exp(p[j] - top)
            total += p[j]
        value -= log(total)
        mean.fill(0.0)
        surprise = shares[past.alternative[chosen[i], i]]
        for k in range(len(brands)):
            share = shares[brands[k]]
            scale[k] = 1.0 + pull * past.kappa * share * (1.0 - share) * count / (count - 1)
        for j in range(slots):
            surprise -= p[j] / total * shares[past.alternative[j, i]]
            for k in range(size):
                part = p[j] / total * x[i, j, k]
                if part != 0.0:
                    mean[k] += part
                    for other in range(k + 1):
                        sums[1 + k, other] += part * x[i, j, other] * scale[k] * scale[other]
        for k in range(size):
            sums[0, k] -= mean[k]
            for other in range(k + 1):
                sums[1 + k, other] -= mean[k] * mean[other] * scale[k] * scale[other]
        for k in range(len(brands)):
            sums[0, k] -= pull * past.kappa * shares[brands[k]] * (mean[k] + surprise)
    return value


@kernel
def posterior_modes(
    base: Floats,
    x: Floats,
    chosen: Ints,
    past: Past,
    begin: Ints,
    end: Ints,
    mixing: Mixing,
    products: Ints,
    modes: Floats,
    hessians: Floats,
) -> None:
    """Gauss-Newton ascent of each household's log posterior for z, given occasions begin[h]:end[h].

    Utility is base (W, n) plus x (n, W, V), measured from the chosen slot, times the V coefficients that
    vary. Each of those is the product of the three jets that its row of `products` lists.
    """
    dimensions, size = len(mixing.shape), len(products)
    z = np.empty((dimensions, 1 + dimensions))
    coef = np.empty((size, 1 + dimensions))
    basis = np.empty((basis_rows(mixing), 1 + dimensions))
    jets = np.ones((3 * len(mixing.link) + 2, 1 + dimensions))
    sums = np.empty((1 + size, size))
    jets[-1].fill(-1.0)
    gradient = np.empty(dimensions)
    step = np.empty(dimensions)
    zero = np.zeros(dimensions)
    low, high = np.full(dimensions, -np.inf), np.full(dimensions, np.inf)
    for h in range(len(modes)):
        mode, hessian, height = modes[h], hessians[h], -np.inf
        mode.fill(0.0)
        step.fill(0.0)
        for _ in range(60):
            for q in range(dimensions):  # the point, then a probe along each axis
                for r in range(1 + dimensions):
                    z[q, r] = mode[q] + step[q] + (PROBE if r == q + 1 else 0.0)
            link_draws(mixing, h, z, basis, jets)
            for k in range(size):
                for r in range(1 + dimensions):
                    coef[k, r] = jets[products[k, 0], r] * jets[products[k, 1], r] * jets[products[k, 2], r]
                    coef[k, r] = (coef[k, r] - coef[k, 0]) / PROBE if r else coef[k, r]
            trial = _household(base, x, chosen, past, begin[h], end[h], coef, sums)
            for q in range(dimensions):
                trial -= 0.5 * z[q, 0] ** 2
            if trial < height:
                for q in range(dimensions):
                    step[q] /= 3.0
                continue
            height, rise = trial, 0.0
            for q in range(dimensions):
                mode[q], gradient[q] = z[q, 0], -z[q, 0]
                for d in range(dimensions):
                    hessian[q, d] = -1.0 if q == d else 0.0
                for k in range(size):
                    slope = coef[k, 1 + q]
                    if slope != 0.0:
                        gradient[q] += slope * sums[0, k]
                        for other in range(size):
                            part = slope * sums[1 + max(k, other), min(k, other)]
                            for d in range(dimensions):
                                hessian[q, d] -= part * coef[other, 1 + d]
            bounded_newton(gradient, hessian, zero, low, high, step)
            for q in range(dimensions):
                rise += gradient[q] * step[q]
            if not rise > 0.05:
                for q in range(dimensions):
                    mode[q] += step[q]
                break
