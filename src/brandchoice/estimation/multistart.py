"""The search in models that aren't concave even with γ held: many starts, and the distinct ends."""

from dataclasses import replace
from functools import partial

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation import checks
from brandchoice.estimation.mixed_search import mixed_peaks
from brandchoice.estimation.optimiser import ROUGH, Job, Problem
from brandchoice.estimation.profile import Axis
from brandchoice.estimation.search import Findings, Peak
from brandchoice.models.latent_class import LatentClassLogit
from brandchoice.models.likelihood import Pilot
from brandchoice.models.logit import Logit
from brandchoice.models.mixed_likelihood import MixedLogit

STAGE = "Climbing from several starts"
PLACES = (0.5, 0.08, 0.92, 0.28, 0.72)  # on each smoothing constant's axis


def pilot_fits(problem: Problem, start: Floats) -> Pilot:
    """The plain logit at values of γ across its range."""
    plain = replace(problem, likelihood=Logit(problem.likelihood.design))
    parameters = plain.likelihood.parameters
    axes, thetas = [Axis.of(plain, at) for at in parameters.smoothing], []
    for k in range(len(PLACES) if axes else 1):
        thetas.append(start.copy())
        for offset, axis in enumerate(axes):
            thetas[-1][axis.position] = axis.gamma(PLACES[k * (1 + offset) % len(PLACES)])
    points = plain.run(plain.climb(theta, parameters.smoothing, ROUGH) for theta in thetas)
    checks.check_finite(plain.likelihood.design, points[0])
    per_occasion = np.abs(np.diag(points[0].evaluation.hessian)) / problem.tally.weight
    units = 1 / np.sqrt(np.maximum(per_occasion, 1e-300))
    units[: len(problem.likelihood.design.with_constant)] = 2.0
    return Pilot([point.theta for point in points if point.status == "converged"], units / 2)


def multistart(problem: Problem, start: Floats, seed: int) -> Findings:
    likelihood, parameters = problem.likelihood, problem.likelihood.parameters
    problem.progress.show(STAGE)
    starts = likelihood.starts(pilot_fits(problem, start), np.random.default_rng(seed))
    starts = [np.where(parameters.free, each, parameters.start) for each in starts]
    findings = Findings(problem)
    if isinstance(likelihood, MixedLogit):
        findings.peaks = mixed_peaks(problem, likelihood, starts, len(PLACES) if parameters.smoothing else 1)
        return findings
    findings.climb_from(starts, STAGE)
    if isinstance(likelihood, LatentClassLogit):
        problem.run(_order_classes(problem, likelihood, peak) for peak in findings.peaks)
    return findings


def _order_classes(problem: Problem, likelihood: LatentClassLogit, peak: Peak) -> Job[None]:
    sizes = yield partial(likelihood.class_sizes, peak.point.theta)
    order = np.arange(len(sizes)) if likelihood.labelled else np.argsort(-sizes, kind="stable")
    if (np.diff(order) < 0).any():
        peak.point = yield from problem.climb(likelihood.relabelled(peak.point.theta, order))
    peak.details = {f"class{s + 1}:share": float(sizes[at] / sizes.sum()) for s, at in enumerate(order)}
