"""Where to put each household's draws: on its own posterior, so that few are wasted."""

from functools import lru_cache

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.draws import POINT_BITS
from brandchoice.models.logit import choose, household_utility
from brandchoice.models.mixing import Layout
from brandchoice.terms.chunk import Chunk


@lru_cache(maxsize=8)
def sobol_points(dimensions: int, count: int, seed: int) -> Ints:
    """(Q, R) scrambled Sobol points, as integers."""
    from scipy.stats import qmc  # slow to import

    points = qmc.Sobol(dimensions, bits=POINT_BITS, rng=np.random.default_rng(seed)).random(count)
    return np.ascontiguousarray((points.T * 2.0**POINT_BITS).astype(np.int32))


def fingerprints(chunk: Chunk) -> Ints:
    """(H) keys made from what each household faced and chose. Unlike ids or positions, they leave its
    draws the same under new ids, other units and any split of the data."""
    mix = np.uint64(0x9E3779B97F4A7C15)
    occasions, offered = np.arange(len(chunk.chosen)), chunk.offered
    key = chunk.alternative[chunk.chosen, occasions].astype(np.uint64)
    for column in chunk.static[:4]:
        for sign in (1, -1):
            extreme = chunk.alternative[np.where(offered, sign * column, -np.inf).argmax(axis=0), occasions]
            key = (key ^ (key >> np.uint64(29))) * mix + extreme + np.uint64(1)
    return (chunk.per_household((key ^ (key >> np.uint64(29))) * mix) >> np.uint64(1)).astype(np.int64)


def laplace(
    layout: Layout, theta: Floats, chunk: Chunk, dynamic: Floats, counted: Floats | float = 1.0
) -> tuple[Floats, Floats]:
    """The mode (H, Q) of each household's posterior for z, and a root (H, Q, Q) of its covariance there.

    Gauss-Newton steps for all households at once. `counted` (n) is 1 for the occasions to condition on.
    """
    design, dimensions, households = layout.design, len(layout.random), chunk.n_households
    varying = list(range(design.n_linear)) if layout.scale in layout.random else layout.random
    x = np.stack([design.column(chunk, dynamic, e) for e in varying])
    x -= x[:, chunk.chosen, np.arange(x.shape[2])][:, None]
    probes = np.hstack([np.zeros((dimensions, 1)), 1e-5 * np.eye(dimensions)])
    z, step, height = (
        np.zeros((households, dimensions)),
        np.zeros((households, dimensions)),
        np.full(households, -np.inf),
    )
    precision = np.tile(np.eye(dimensions), (households, 1, 1))
    for _ in range(40):
        own = layout.thetas_at(theta, chunk.traits, (z + step)[:, :, None] + probes)
        p, log_chosen = choose(chunk, household_utility(design, chunk, dynamic, own[:, :, 0], varying, x))
        trial = chunk.per_household(log_chosen * counted) - ((z + step) ** 2).sum(axis=1) / 2
        # A household stops on its own, so that its draws don't depend on its neighbours in the chunk.
        moved = (trial >= height) & (step.any(axis=1) | (height == -np.inf))
        z[moved], height[moved], step = (z + step)[moved], trial[moved], step / 3
        mean = np.einsum("kjn,jn->kn", x, p)
        second = np.einsum("kjn,ljn->kln", x * p, x) - mean * mean[:, None]
        slopes = (own[:, varying, 1:] - own[:, varying, :1]) / 1e-5
        information = np.moveaxis(chunk.per_household(second * counted), -1, 0)
        precision[moved] = (np.eye(dimensions) + slopes.mT @ information @ slopes)[moved]
        gradient = -(slopes.mT @ chunk.per_household(mean * counted).T[:, :, None]) - z[:, :, None]
        step[moved] = np.linalg.solve(precision[moved], gradient[moved])[:, :, 0]
        settled = np.einsum("hq,hqd,hd->h", step, precision, step) < 0.05
        z[settled & moved] += step[settled & moved]
        step[settled] = 0.0
        if settled.all():
            break
    return z, np.linalg.cholesky(np.linalg.inv(precision))


def matched(z: Floats, weights: Floats, centre: Floats, root: Floats) -> tuple[Floats, Floats]:
    """The mean and a covariance root of weighted draws (H, Q, R), which suit a skewed posterior better
    than its mode does. Where few draws carry the weight, they stay near `centre` and `root`."""
    effective = 1 / (weights * weights).sum(axis=1)
    trust = (effective / (effective + 2 * z.shape[1] + 4))[:, None]
    mean = trust * (z @ weights[:, :, None])[:, :, 0] + (1 - trust) * centre
    apart = z - mean[:, :, None]
    covariance = trust[:, None] * ((apart * weights[:, None]) @ apart.mT) + (1 - trust[:, None]) * (
        root @ root.mT
    )
    return mean, np.linalg.cholesky(covariance)
