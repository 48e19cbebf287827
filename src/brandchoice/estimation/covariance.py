"""The one covariance of estimates, built from their scores."""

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
    keys: Ints  # of the clusters that may go on in other chunks
    sums: Floats  # (keys, P)

    @classmethod
    def of(cls, rows: Floats, keys: Ints | None = None, count: int | None = None) -> Scores:
        """Each row is a cluster, or a part of the one with its key. For a model that is fitted in stages,
        a row holds all stages' scores side by side. `count` leaves out rows that have no weight."""
        if keys is None:
            return cls(
                rows.T @ rows, len(rows) if count is None else count, np.zeros(0, np.int64), rows[:0].copy()
            )
        distinct, codes = np.unique(keys, return_inverse=True)
        sums = np.zeros((len(distinct), rows.shape[1]))
        np.add.at(sums, codes, rows)
        return cls(np.zeros((rows.shape[1],) * 2), 0, distinct, sums)

    def __add__(self, other: Scores) -> Scores:
        shared = (
            Scores.of(np.vstack([self.sums, other.sums]), np.append(self.keys, other.keys))
            if len(other.keys)
            else self
        )
        return replace(shared, products=self.products + other.products, count=self.count + other.count)

    def with_prior(self, prior: Prior | None) -> Scores:
        """A prior's score varies too, as the true constants do."""
        if prior is None:
            return self
        products, own = self.products.copy(), slice(len(prior.brands))
        products[own, own] += prior.weight * prior.curvature
        return replace(self, products=products)

    @property
    def clusters(self) -> int:
        return self.count + len(self.keys)

    @property
    def meat(self) -> Floats:
        return self.products + self.sums.T @ self.sums


@dataclass(frozen=True)
class Scored:
    sums: Evaluation
    scores: Scores

    @classmethod
    def of(cls, likelihood: Likelihood, theta: Floats, by_household: bool, chunk: Chunk) -> Scored:
        sums, scores = likelihood.with_scores(theta, chunk, by_household)
        return cls(sums, Scores.of(scores, count=chunk.n_weighted))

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
