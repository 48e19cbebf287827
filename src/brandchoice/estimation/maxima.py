"""From the end of a climb to a checked maximum with standard errors."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.checks import flat_among
from brandchoice.estimation.optimality import classify, unit_diagonal
from brandchoice.estimation.optimiser import Job, Problem
from brandchoice.estimation.search import Peak
from brandchoice.models.likelihood import Evaluation, Likelihood
from brandchoice.terms.chunk import Chunk

Kind = Literal["interior", "boundary", "limit"]
FEWEST_CLUSTERS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Maximum:
    """A local maximum. `Fit.at` turns it into a whole fit."""

    log_likelihood: float
    kind: Kind
    hits: int  # how many climbs ended here
    theta: Floats  # the parameters as estimated: δ in place of β, for one
    theta_vcov: Floats  # zero for those that are fixed or on a bound
    names: tuple[str, ...]
    estimates: Floats
    vcov: Floats  # NaN where there is no standard error

    @classmethod
    def of(
        cls, likelihood: Likelihood, value: float, kind: Kind, hits: int, theta: Floats, theta_vcov: Floats
    ) -> "Maximum":
        # A complex step gives the delta method's Jacobian to full precision.
        nudge = 1e-100
        named = likelihood.report(theta[:, None] + 1j * nudge * np.eye(len(theta)))
        rows = np.array(list(named.values()), dtype=complex)
        estimates, jacobian = rows[:, 0].real.copy(), rows.imag / nudge
        vcov = jacobian @ theta_vcov @ jacobian.T
        without = ~(np.diag(vcov) > 0)
        vcov[without, :] = vcov[:, without] = np.nan
        for array in (theta, theta_vcov, estimates, vcov):
            array.flags.writeable = False
        return cls(value, kind, hits, theta, theta_vcov, tuple(named), estimates, vcov)

    @property
    def coef(self) -> dict[str, float]:
        return dict(zip(self.names, self.estimates.tolist(), strict=True))

    @property
    def se(self) -> dict[str, float]:
        return dict(zip(self.names, np.sqrt(np.diag(self.vcov)).tolist(), strict=True))

    def __repr__(self) -> str:
        return f"Maximum(log_likelihood={self.log_likelihood:.6f}, kind={self.kind!r}, coef={self.coef})"


def _evaluation_and_meat(
    likelihood: Likelihood, theta: Floats, errors: str, chunk: Chunk
) -> "_WithMeat":
    meat: Floats | float = 0.0
    if errors != "classical":
        scores = likelihood.scores(theta, chunk, errors == "cluster" or likelihood.by_household)
        meat = scores.T @ scores
    return _WithMeat(likelihood.contribution(theta, chunk), meat)


@dataclass
class _WithMeat:
    sums: Any
    meat: Floats | float  # the sum of the scores' outer products

    def __add__(self, other: "_WithMeat") -> "_WithMeat":
        return _WithMeat(self.sums + other.sums, self.meat + other.meat)


def examine(problem: Problem, peak: Peak, errors: str, best: bool) -> Job[Maximum | None]:
    """None if the optimality conditions don't hold there."""
    likelihood, point = problem.likelihood, peak.point
    parameters, theta = likelihood.parameters, point.theta
    if point.status in ("runaway", "unfinished"):
        return None
    total = yield partial(_evaluation_and_meat, likelihood, theta, errors)
    evaluation = likelihood.finish(theta, total.sums)
    on_bound = parameters.on_bound(theta)
    moving = parameters.free & ~on_bound
    # On a kink the derivatives by a smoothing constant prove nothing; the climb's failure to rise does.
    smooth = parameters.free_except(parameters.smoothing if point.status == "stalled" else ())
    if point.status == "stalled" and flat_among(parameters, evaluation.hessian, moving):
        moving &= smooth
    verdict = classify(
        evaluation.gradient[smooth],
        evaluation.hessian[np.ix_(smooth, smooth)],
        (theta <= parameters.lower)[smooth],
        (theta >= parameters.upper)[smooth],
        slope_tolerance=1e-3 * (problem.tally.weight / problem.tally.occasions) ** 0.5,
    )
    if verdict != "maximum":
        if not best:
            return None
        if names := flat_among(parameters, evaluation.hessian, moving):
            raise BrandChoiceError(
                f"The data can't pin down {listing(names)}: at the best fit the likelihood is flat in "
                "that direction. Fix a value with `fixed`, or use a simpler model."
            )
    vcov = _covariance(evaluation, total.meat, moving, errors, problem.tally.clusters)
    kind: Kind = "limit" if likelihood.at_limit(theta) else "boundary" if on_bound.any() else "interior"
    return Maximum.of(likelihood, evaluation.value, kind, peak.hits, theta.copy(), vcov)


def _covariance(evaluation: Evaluation, meat: Any, moving: Bools, errors: str, clusters: int) -> Floats:
    block = np.ix_(moving, moving)
    scaled, unit = unit_diagonal(-evaluation.hessian[block])
    inverse = np.linalg.inv(scaled) * np.outer(unit, unit)
    if errors != "classical":
        inverse = inverse @ meat[block] @ inverse * (clusters / (clusters - 1) if errors == "cluster" else 1)
    vcov = np.zeros_like(evaluation.hessian)
    vcov[block] = (inverse + inverse.T) / 2
    return vcov
