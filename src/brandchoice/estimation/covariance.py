"""The one covariance of estimates, built from their scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.estimation.optimality import unit_diagonal
from brandchoice.models.likelihood import Evaluation, Likelihood
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.shrinkage import Prior

FEWEST_CLUSTERS = 10


@dataclass(frozen=True)
class Scores:
    """The gradients of independent clusters, in a form that adds up over chunks."""

    products: Floats  # (P, P) the sum of their outer products, for the clusters that lie within one chunk
    count: int
    keyed: tuple[tuple[Ints, Floats], ...] = ()  # keys and sums, of those that may go on in other chunks

    @classmethod
    def of(cls, rows: Floats, keys: Ints | None = None, count: int | None = None) -> Scores:
        """Each row is a cluster, or a part of the one with its key. For a model that is fitted in stages,
        a row holds all stages' scores side by side. `count` leaves out rows that have no weight."""
        if keys is None:
            return cls(rows.T @ rows, len(rows) if count is None else count)
        return cls(np.zeros((rows.shape[1],) * 2), 0, (_merged([(keys, rows)]),))

    def __add__(self, other: Scores) -> Scores:
        keyed = (*self.keyed, *other.keyed)
        # Merging only when the later parts outgrow the first keeps the work in proportion.
        if sum(len(keys) for keys, _ in keyed[1:]) > sum(len(keys) for keys, _ in keyed[:1]):
            keyed = (_merged(keyed),)
        return Scores(self.products + other.products, self.count + other.count, keyed)

    def closed(self) -> Scores:
        """Once no cluster can go on."""
        if not self.keyed:
            return self
        sums = _merged(self.keyed)[1]
        return Scores(self.products + sums.T @ sums, self.count + len(sums))

    def with_prior(self, prior: Prior | None) -> Scores:
        """A prior's score varies too, as the true constants do."""
        if prior is None:
            return self
        products, own = self.products.copy(), slice(len(prior.brands))
        products[own, own] += prior.weight * prior.curvature
        return replace(self, products=products)

    @property
    def clusters(self) -> int:
        return self.closed().count

    @property
    def meat(self) -> Floats:
        return self.closed().products


def _merged(parts: Sequence[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    keys, rows = (np.concatenate(each) for each in zip(*parts, strict=True))
    order = np.argsort(keys, kind="stable")
    distinct, first = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(rows[order], first) if len(first) else rows


@dataclass(frozen=True)
class Scored:
    sums: Evaluation
    scores: Scores

    @classmethod
    def of(cls, likelihood: Likelihood, theta: Floats, by_household: bool, chunk: Chunk) -> Scored:
        sums, scores = likelihood.with_scores(theta, chunk, by_household)
        return cls(sums, Scores.of(likelihood.ties.pooled(scores), count=chunk.n_weighted))

    def __add__(self, other: Scored) -> Scored:
        return Scored(self.sums + other.sums, self.scores + other.scores)


def firmed(hessian: Floats, meat: Floats, moving: Bools, pressed: Bools) -> Floats:
    """The Hessian, with the profile of each `pressed` parameter curving at least as much as its scores imply.

    Against a bound the profile still slopes, so it may be all but straight, and its inverse would then blow
    up every error.
    """
    hessian, block = hessian.copy(), np.ix_(moving, moving)
    for at in np.flatnonzero(pressed[moving]):
        curvature, spread = -hessian[block], meat[block]
        ridge = np.linalg.solve(curvature, np.eye(len(curvature))[at])
        ridge /= ridge[at]
        # Weights and clustering scale the scores' products, which the other parameters show.
        scale = np.median(np.diag(spread) / np.diag(curvature))
        place = np.flatnonzero(moving)[at]
        hessian[place, place] -= max(0.0, ridge @ (spread / scale - curvature) @ ridge)
    return hessian


def covariance(slopes: Floats, scores: Scores, moving: Bools, errors: str) -> Floats:
    """`slopes` are the derivatives of the summed scores by θ: a Hessian or, in stages, each stage's below the
    slopes by earlier stages' parameters. Those that aren't `moving` are taken as known."""
    block = np.ix_(moving, moving)
    scaled, unit = unit_diagonal(-slopes[block])
    inverse = np.linalg.inv(scaled) * np.outer(unit, unit)
    if errors != "classical":
        small_sample = scores.clusters / (scores.clusters - 1) if errors == "cluster" else 1
        inverse = inverse @ scores.meat[block] @ inverse.T * small_sample
    vcov = np.zeros_like(slopes)
    vcov[block] = (inverse + inverse.T) / 2
    return vcov


def errors_at(
    likelihood: Likelihood, theta: Floats, hessian: Floats, scores: Scores, moving: Bools, errors: str
) -> Floats:
    """The covariance of θ at a maximum."""
    scores = scores.with_prior(likelihood.design.prior)
    pressed = likelihood.parameters.on_bound(theta)
    vcov = covariance(firmed(hessian, scores.meat, moving, pressed), scores, moving, errors)
    return likelihood.ties.copied_twice(vcov)
