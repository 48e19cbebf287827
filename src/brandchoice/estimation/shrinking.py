"""How far to shrink the constants: the spread that makes the choices likeliest, with them integrated out."""

from dataclasses import replace

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import ROUGH, Problem
from brandchoice.models.logit import Logit
from brandchoice.terms.shrinkage import LEAST_SD, MOST_SD


def likeliest_sd(problem: Problem, start: Floats) -> float:
    """MacKay's fixed point for Laplace's approximation, in the plain logit. Between climbs, the likelihood is
    taken to be quadratic."""
    design = problem.likelihood.design.without_unseen()
    plain, prior, theta = replace(problem, likelihood=Logit(design)), design.prior, start
    assert prior is not None
    problem.progress.show("Finding how far to shrink the constants")
    theta = plain.solve(plain.climb(theta, design.parameters.smoothing, 1.0)).theta  # or γ would wander
    for _ in range(6):
        design.prior, before = prior, prior.sd
        point = plain.solve(plain.climb(theta, (), 10 * ROUGH))
        free = np.flatnonzero(design.parameters.free_except(design.parameters.smoothing))
        own, theta, sd = slice(len(prior.brands)), point.theta, prior.sd
        information = -point.evaluation.hessian / prior.weight
        pull, precision = information[free] @ theta, prior.precision_at(sd)
        information[own, own] -= precision
        pull -= information[np.ix_(free, np.setdiff1d(np.arange(len(theta)), free))] @ np.delete(theta, free)
        for _ in range(20):
            posterior, covariance = information.copy(), np.zeros(information.shape)
            posterior[own, own] += precision
            covariance[np.ix_(free, free)] = np.linalg.inv(posterior[np.ix_(free, free)])
            parts = precision @ covariance[own, free] @ pull
            evidence = np.trace(precision) - np.vdot(precision @ covariance[own, own], precision)
            last, ratio = sd, np.sqrt(parts @ parts / max(evidence, 1e-12))
            sd = float(np.clip(sd * ratio, LEAST_SD, MOST_SD))
            if abs(sd / last - 1) < 0.005:
                break
            precision = prior.precision_at(sd)
        prior = replace(prior, sd=sd)
        if abs(sd / before - 1) < 0.05:
            break
    return prior.sd
