"""From the end of a climb to a checked maximum with standard errors."""

from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import compress
from typing import Any, Literal

import numpy as np
import polars as pl

from brandchoice.arrays import Bools, Floats
from brandchoice.display.records import plain
from brandchoice.display.result import Block, Result
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.checks import check_finite, flat_among, running_away
from brandchoice.estimation.covariance import Scored, covariance, errors_at
from brandchoice.estimation.optimality import classify
from brandchoice.estimation.optimiser import Job, Problem
from brandchoice.estimation.search.peaks import Peak
from brandchoice.estimation.uncertainty import delta_method
from brandchoice.models.likelihood import Evaluation, Likelihood
from brandchoice.models.logit import by_theta
from brandchoice.terms.parameters import Parameters

Kind = Literal["interior", "boundary", "limit"]
SHRUNK_AWAY = "shrunk_away"  # among a maximum's details: how many parameters' worth a prior determines


@dataclass(frozen=True, eq=False)
class Summit:
    """What the search established about a maximum. Everything else follows from it and the model."""

    log_likelihood: float
    hits: int  # how many climbs ended here
    theta: Floats  # the parameters as estimated: δ in place of β, for one
    theta_vcov: Floats  # zero for those that are fixed, on a bound or unbounded
    unbounded: tuple[str, ...]  # still growing without end, from values already too large to matter
    details: dict[str, float]
    intervals: dict[str, tuple[float, float]]  # by profile likelihood, for spreads at or near zero


@dataclass(frozen=True, eq=False, repr=False)
class Maximum(Summit, Result):
    """A local maximum. `Fit.at` turns it into a whole fit."""

    kind: Kind
    names: tuple[str, ...]
    estimates: Floats
    vcov: Floats  # NaN where there is no standard error

    @classmethod
    def of(cls, likelihood: Likelihood, summit: Summit) -> Maximum:
        names, estimates, vcov = delta_method(likelihood.report, summit.theta, summit.theta_vcov)
        unbounded = np.isin(names, summit.unbounded)
        estimates[unbounded] = np.copysign(np.inf, estimates[unbounded])
        without = ~(np.diag(vcov) > 0) | unbounded
        vcov[without, :] = vcov[:, without] = np.nan
        for array in (summit.theta, summit.theta_vcov, estimates, vcov):
            array.flags.writeable = False
        kind: Kind = "boundary" if likelihood.parameters.on_bound(summit.theta).any() else "interior"
        kind = kind if np.isfinite(estimates).all() else "limit"
        return cls(**vars(summit), kind=kind, names=names, estimates=estimates, vcov=vcov)

    def moving(self, likelihood: Likelihood) -> Bools:
        """The parameters of the `likelihood` that have errors of their own."""
        return (np.diag(self.theta_vcov) > 0) & likelihood.parameters.free

    def with_vcov(self, likelihood: Likelihood, theta_vcov: Floats) -> Maximum:
        """Of the same `likelihood`, with another `theta_vcov`."""
        summit = Summit(*(getattr(self, each.name) for each in fields(Summit)))
        return Maximum.of(likelihood, replace(summit, theta_vcov=theta_vcov))

    @property
    def coef(self) -> dict[str, float]:
        return dict(zip(self.names, self.estimates.tolist(), strict=True))

    @property
    def se(self) -> dict[str, float]:
        return dict(zip(self.names, np.sqrt(np.diag(self.vcov)).tolist(), strict=True))

    def blocks(self) -> list[Block]:
        table = pl.DataFrame(
            {"term": self.names, "estimate": self.estimates, "std_error": list(self.se.values())}
        )
        return [f"A maximum ({self.kind}) with a log-likelihood of {self.log_likelihood:.6f}.", table]

    def to_dict(self) -> dict[str, Any]:
        """Its figures as plain values, fit for strict JSON."""
        return plain({key: getattr(self, key) for key in ("log_likelihood", "kind", "coef", "se", "hits")})

    def __repr__(self) -> str:
        return f"Maximum(log_likelihood={self.log_likelihood:.6f}, kind={self.kind!r}, coef={self.coef})"


def examine(problem: Problem, peak: Peak, errors: str, best: bool) -> Job[Maximum | None]:
    """None if the optimality conditions don't hold there. For the best fit, that is an error."""
    likelihood, point = peak.likelihood or problem.likelihood, peak.point
    parameters, theta = likelihood.parameters, point.theta
    unbounded = np.zeros(len(theta), np.bool_)
    if point.status == "runaway" and likelihood.may_run_away:
        unbounded = running_away(point)
    elif point.status in ("runaway", "unfinished"):
        if best and likelihood.concave:
            check_finite(likelihood.design, point)
        if best:
            drifting = listing(compress(parameters.names, running_away(point)))
            raise BrandChoiceError(
                f"The search found no maximum: {drifting} kept moving while the fit hardly improved. "
                "The data say too little about that. Use a simpler model."
            )
        return None
    total = peak.scored = yield partial(Scored.of, likelihood, theta, errors != "robust")
    evaluation = likelihood.finish(theta, total.sums)
    checked = parameters.free & ~unbounded & ~_idle(parameters, theta, evaluation)
    moving = checked & ~parameters.on_bound(theta)
    tolerance = 1e-3 * (problem.tally.mean_weight) ** 0.5
    if point.status == "stalled":
        # On a kink the derivatives by a smoothing constant prove nothing; the climb's failure to rise does.
        checked = checked & parameters.free_except(parameters.smoothing)
        tolerance = 300 * tolerance
        moving &= checked if flat_among(parameters, evaluation.hessian, moving) else True
    at_lower = (theta <= parameters.lower)[checked]
    at_upper = (theta >= parameters.upper)[checked]
    hessian = evaluation.hessian[np.ix_(checked, checked)]
    if classify(evaluation.gradient[checked], hessian, at_lower, at_upper, tolerance) != "maximum":
        names = flat_among(parameters, evaluation.hessian, moving)
        if peak.exactly and (names or not best):
            return (yield from examine(problem, (yield from peak.exactly()), errors, best))
        if not best:
            return None
        if names:
            raise BrandChoiceError(
                f"The data can't pin down {listing(names)}: at the best fit the likelihood is flat in "
                "that direction. Fix a value with `fixed`, or use a simpler model."
            )
    doubtful = moving | (checked & parameters.nuisances)  # a nuisance's bounds say nothing about the truth
    moving = moving if flat_among(parameters, evaluation.hessian, doubtful) else doubtful
    vcov = errors_at(likelihood, theta, evaluation.hessian, total.scores, moving, errors)
    escaping = tuple(compress(parameters.names, unbounded))
    value = evaluation.value if peak.value is None else peak.value
    details = peak.details
    if prior := likelihood.design.prior:
        own, posterior = (
            slice(len(prior.brands)),
            errors_at(likelihood, theta, evaluation.hessian, total.scores, moving, "classical"),
        )
        details = details | {SHRUNK_AWAY: float(np.vdot(posterior[own, own], prior.curvature))}
    return Maximum.of(likelihood, Summit(value, peak.hits, theta.copy(), vcov, escaping, details, {}))


def _idle(parameters: Parameters, theta: Floats, evaluation: Evaluation) -> Bools:
    """Spreads at zero, what does nothing without them, the smoothing constant of a term whose coefficient is
    zero, and nuisances that the data say nothing about."""
    zero = parameters.spreads & (theta == 0)
    idle = zero | (zero.any() & (theta == 0) & (np.abs(evaluation.gradient) == 0))
    idle[parameters.smoothing] |= np.diag(evaluation.hessian)[parameters.smoothing] == 0
    if (parameters.nuisances & parameters.free).any():
        moving = parameters.free & ~parameters.on_bound(theta) & ~idle
        idle |= parameters.nuisances & np.isin(
            parameters.names, flat_among(parameters, evaluation.hessian, moving)
        )
    return idle


def design_effect(likelihood: Likelihood, theta: Floats, total: Scored, at: int, errors: str) -> float:
    """A plain logit's parameter's variance under these errors, over its classical one. That is how much
    too large a likelihood ratio for it is."""
    if errors == "classical":
        return 1.0
    parameters = likelihood.parameters
    moving = parameters.free & ~parameters.on_bound(theta)
    evaluation = likelihood.finish(theta, total.sums)
    if not moving[at] or flat_among(parameters, evaluation.hessian, moving):
        # At the end of its range the profile needn't curve down, so the expected information stands in.
        expected = by_theta(total.sums, likelihood.design.jacobian(theta))
        evaluation, moving[at] = Likelihood.finish(likelihood, theta, expected), True
    if flat_among(parameters, evaluation.hessian, moving):
        return 0.0
    variances = [
        covariance(evaluation.hessian, total.scores, moving, kind)[at, at] for kind in (errors, "classical")
    ]
    return float(variances[0] / variances[1])
