"""Where to put each household's draws: on its own posterior, so that few are wasted."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
lazy from scipy.stats import qmc

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.draws import POINT_BITS
from brandchoice.kernels.modes import ascent_for, posterior_modes
from brandchoice.kernels.offers import Purchases
from brandchoice.models.mixed.layout import Layout
from brandchoice.terms.chunk import Chunk

MOST_DOUBLINGS = 4


class Place(NamedTuple):
    centre: Floats  # (H, Q)
    root: Floats  # (H, Q, Q) of the covariance
    effort: Ints | int = 1  # (H) what each household's number of draws is multiplied by
    moved: tuple[Floats, Floats] | None = None  # a stretch and a shift, as in `Proposal`
    matched: bool = False  # to the posterior's moments, and not just to its mode


@lru_cache(maxsize=8)
def sobol_points(dimensions: int, count: int, seed: int) -> Ints:
    """(Q, R) scrambled Sobol points, as integers."""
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
    layout: Layout, theta: Floats, chunk: Chunk, data: Purchases, counts: Ints | None = None
) -> Place:
    """The mode of each household's posterior for z, and the covariance there, given all of its occasions
    or so many (H) of the first."""
    begin, count = chunk.start[:-1], len(layout.random)
    mixing, products = layout.mixing(theta, chunk.traits), layout.chain.values.jets
    products = products[np.isin(layout.design.loading, layout.varying)]
    place = Place(np.zeros((len(begin), count)), np.zeros((len(begin), count, count)))
    end, work = chunk.start[1:] if counts is None else begin + counts, ascent_for(data, mixing, len(products))
    posterior_modes(data, layout.at_medians(theta, data), begin, end, mixing, products, work, *place[:2])
    return place


def matched(z: Floats, weights: Floats, place: Place) -> Place:
    """The mean and a covariance root of weighted draws (H, Q, R), which suit a skewed posterior better
    than its mode does. Where few draws carry the weight, they stay near `place`."""
    count, effective = z.shape[1], 1 / (weights * weights).sum(axis=1)[:, None]
    trust = effective / (effective + min(2 * count + 4, 12))
    mean = trust * (z @ weights[:, :, None])[:, :, 0] + (1 - trust) * place.centre
    apart = np.linalg.inv(place.root) @ (z - mean[:, :, None])
    seen = (apart * weights[:, None]) @ apart.mT
    # Correlations are many, so their noise adds up to more than they are worth, unless draws are plenty.
    relative = seen * (effective / (effective + max(count**3 / 4, 12)))[:, None]
    np.einsum("hqq->hq", relative)[:] = trust * np.einsum("hqq->hq", seen) + 1 - trust
    return place._replace(centre=mean, root=place.root @ np.linalg.cholesky(relative), matched=True)


def effort(weights: Floats) -> Ints:
    """(H) a power of two that is large where few draws carry the weight (H, R). A few households, whose
    posteriors have a thin ridge or two modes, would otherwise make most of the error."""
    waste = weights.shape[1] * (weights * weights).sum(axis=1)
    return 2 ** np.clip(np.log2(waste) - 0.5, 0, MOST_DOUBLINGS).astype(np.int64)
