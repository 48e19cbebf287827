"""The search in models that aren't concave even with γ held: many starts, and the distinct ends."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation import checks
from brandchoice.estimation.optimiser import ROUGH, Done, Job, Point, Problem, ascend
from brandchoice.estimation.search.intervals import DROP
from brandchoice.estimation.search.mixed import mixed_peaks
from brandchoice.estimation.search.peaks import Findings, Peak
from brandchoice.estimation.search.probes import probe
from brandchoice.estimation.search.profile import Axis
from brandchoice.estimation.search.race import FINISHERS, race
from brandchoice.estimation.starting import started_at
from brandchoice.models.latent_class import LatentClassLogit
from brandchoice.models.likelihood import Pilot
from brandchoice.models.logit import Logit
from brandchoice.models.mixed.likelihood import MixedLogit
from brandchoice.terms.parameters import in_class

STAGE = "Climbing from several starts"
PLACES = (0.5, 0.08, 0.92, 0.28, 0.72)  # on each smoothing constant's axis
KAPPAS = (1.0, 0.0, 0.0, 2.5, 2.5)  # of any unseen history, to go with them
RACED_OCCASIONS = 4000  # with fewer, a full climb from every start is quick
RACED_HOUSEHOLDS = 2  # for each parameter, or their scores give no curvature
MOST_RACES = 4
CLOSE = 3.0  # of log-likelihood: a later race's runner that is further behind the best isn't finished
SATURATED = 40.0  # in utility


def pilot_fits(problem: Problem, start: Floats) -> tuple[Pilot, Point]:
    """The plain logit at values of γ across its range, and the best fit near any of them."""
    plain = replace(problem, likelihood=Logit(problem.likelihood.design.without_unseen()))
    parameters = plain.likelihood.parameters
    gammas = [at for at in parameters.smoothing if at not in parameters.of_kind("power")]
    axes, thetas = [Axis.of(plain, at) for at in gammas], []
    for k in range(len(PLACES) if axes else 1):
        thetas.append(start.copy())
        for offset, axis in enumerate(axes):
            thetas[-1][axis.position] = axis.gamma(PLACES[k * (1 + offset) % len(PLACES)])
        thetas[-1] = plain.likelihood.design.in_order(thetas[-1])
        for short, _ in plain.twins:
            thetas[-1][short.gammas[0]] *= 0.7
    points = plain.run(plain.climb(theta, gammas, ROUGH) for theta in thetas)
    checks.check_finite(plain.likelihood.design, points[0])
    per_occasion = np.abs(np.diag(points[0].evaluation.hessian)) / problem.tally.weight
    units = parameters.ties.copied(1 / np.sqrt(np.maximum(per_occasion, 1e-300)))
    units[: len(problem.likelihood.design.with_constant)] = 2.0
    added = len(problem.likelihood.design.parameters) - len(units)
    thetas = [
        np.append(point.theta, [kappa] * added)
        for point, kappa in zip(points, KAPPAS, strict=False)
        if point.status == "converged"
    ]
    best = max(points, key=lambda point: point.value)
    if axes and isinstance(problem.likelihood, MixedLogit):
        best = plain.solve(plain.climb(best.theta, (), ROUGH))
    return Pilot(thetas, np.append(units / 2, np.ones(added))), best


def multistart(problem: Problem, start: Floats, seed: int, given: Mapping[str, float]) -> Findings:
    """Any values that are `given` go into the first start."""
    likelihood, parameters = problem.likelihood, problem.likelihood.parameters
    problem.progress.show(STAGE)
    pilot, plain = pilot_fits(problem, start)
    starts = likelihood.starts(pilot, np.random.default_rng(seed))
    starts = [parameters.allowed(np.where(parameters.free, each, parameters.start)) for each in starts]
    if given:
        starts[0] = started_at(likelihood, starts[0], given)
    findings = Findings(problem)
    if isinstance(likelihood, MixedLogit):
        findings.peaks = mixed_peaks(problem, likelihood, starts, len(PLACES) if len(pilot.thetas) > 1 else 1)
        _check_against_plain(findings, likelihood, pilot, plain)
        return findings
    if isinstance(likelihood, LatentClassLogit) and _worth_racing(problem, likelihood, len(starts)):
        _race_and_finish(findings, likelihood, pilot, starts, seed)
        findings.climb_from(starts[: bool(given)])
    else:
        findings.climb_from(starts, STAGE)
    if isinstance(likelihood, LatentClassLogit):
        problem.run(_order_classes(problem, likelihood, peak) for peak in findings.peaks)
        best = findings.best
        sizes = np.abs(best.theta) * best.evaluation.spread
        if best.status == "unfinished" and (sizes[checks.running_away(best)] > SATURATED).any():
            best.status = "runaway"  # a class's choices are all but certain, though the gains shrink slowly
    return findings


def _worth_racing(problem: Problem, likelihood: LatentClassLogit, starts: int) -> bool:
    tally, size = problem.tally, len(likelihood.parameters)
    large = tally.occasions >= RACED_OCCASIONS and tally.households >= RACED_HOUSEHOLDS * size
    # Runners share their columns.
    apart = likelihood.model.separate_gamma or likelihood.design.scale or likelihood.ties
    return large and starts > FINISHERS and len(likelihood.index) > 1 and not apart


def _race_and_finish(
    findings: Findings, likelihood: LatentClassLogit, pilot: Pilot, starts: list[Floats], seed: int
) -> None:
    problem, parameters = findings.problem, likelihood.parameters
    # Classes take over the longest part of the memory, so all start from a middling γ.
    middle = np.where(
        likelihood.design.parameters.nuisances, 0.5, pilot.thetas[min(3, len(pilot.thetas) - 1)]
    )
    random, unit = np.random.default_rng(seed), problem.tally.mean_weight
    field = likelihood.starts(replace(pilot, thetas=[middle]), random)
    for _ in range(MOST_RACES):
        before = findings.best.value if findings.peaks else -np.inf
        runners = race(
            problem,
            likelihood,
            [parameters.allowed(np.where(parameters.free, t, parameters.start)) for t in field],
        )
        ahead = [each for each in runners if not findings.peaks or each.promise > before - CLOSE * unit]
        findings.climb_from([each.theta for each in ahead], STAGE, [each.hits for each in ahead])
        # A best that few starts reached suggests that there are others which none did.
        if findings.peaks[0].hits > len(starts) / 8 or findings.best.value < before + 1e-3 * unit:
            break
        field = likelihood.regrouped(findings.best.theta, pilot.units, random)

    def climb(start: Floats, done: Done) -> Job[Point]:
        bounds = problem.bounds(start, parameters.free_except(parameters.smoothing) & ~parameters.nuisances)
        return ascend(likelihood, start, *bounds, problem.tally.weight, done, 5)

    others = starts[1:3] if parameters.smoothing else []
    leads = problem.run(probe(problem, findings.peaks[0], start, unit, climb) for start in others)
    findings.climb_from([theta for theta in leads if theta is not None])


def _check_against_plain(findings: Findings, likelihood: MixedLogit, pilot: Pilot, plain: Point) -> None:
    """With no spread a mixture is the plain logit, so a worse fit is a local maximum or a wrong sign."""
    problem, layout, parameters = findings.problem, likelihood.layout, likelihood.parameters
    held = [at for at, entry in enumerate(parameters.entries) if not (entry.free or entry.spare)]
    restrictions = likelihood.design.restrictions
    if (
        restrictions.same
        or restrictions.bounds
        or any(
            at in layout.kinds or at >= layout.n_latent or layout.scale is not None
            for at in held
            if not parameters.entries[at].smoothing
        )
    ):
        return
    unit, wrong = problem.tally.mean_weight, layout.wrong_signs(plain.theta)

    def shortfall() -> float:
        best = findings.peaks[0]
        # A censored normal may rest at 0, unless the data clearly want the other sign.
        at_rest = wrong and all(best.point.theta[e] == 0 for e in wrong)
        return (
            plain.value
            - best.height
            - 3 * best.details["simulation_error"]
            - unit * (DROP if at_rest else 0.05)
        )

    if shortfall() > 0 and not wrong:
        origin = np.append(plain.theta, np.zeros(layout.n_latent - len(plain.theta)))
        start = np.where(parameters.free, likelihood.start_from(origin, pilot.units, 0.05), parameters.start)
        findings.peaks = sorted(
            findings.peaks + mixed_peaks(problem, likelihood, [start], 1), key=lambda peak: -peak.height
        )
    best = findings.peaks[0]
    if shortfall() > 0 or (wrong and best.point.status in ("runaway", "unfinished")):
        cause = (
            " ".join(wrong.values())
            or "Its search has failed. Use more `starts`, or fewer random coefficients."
        )
        raise BrandChoiceError(
            f"This mixture fits no better than the plain logit: its log-likelihood is {best.height:.2f}, "
            f"against {plain.value:.2f}. {cause}"
        )


def _order_classes(problem: Problem, likelihood: LatentClassLogit, peak: Peak) -> Job[None]:
    sizes = yield partial(likelihood.class_sizes, peak.point.theta)
    order = np.arange(len(sizes)) if likelihood.labelled else np.argsort(-sizes, kind="stable")
    if (np.diff(order) < 0).any():
        peak.point = yield from problem.climb(likelihood.relabelled(peak.point.theta, order))
    peak.details = {in_class("share", s + 1): float(sizes[at] / sizes.sum()) for s, at in enumerate(order)}
