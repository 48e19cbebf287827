"""From data and a specification to an Estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.footprint import Footprint
from brandchoice.data.panel import Roles
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation import checks
from brandchoice.estimation.estimate import Curve, Estimate, Refit
from brandchoice.estimation.maxima import design_effect, examine
from brandchoice.estimation.null import log_shares, null_log_likelihood
from brandchoice.estimation.opening import View, choices_in, likelihood_on, open_samples, problem_on
from brandchoice.estimation.optimiser import Problem, newton_point
from brandchoice.estimation.proof.proving import attempt
from brandchoice.estimation.reassessing import kind_of_errors, reassessed, with_spread_intervals
from brandchoice.estimation.search.intervals import DROP, profile_interval
from brandchoice.estimation.search.multistart import multistart
from brandchoice.estimation.search.peaks import Findings, search
from brandchoice.estimation.shrinking import likeliest_sd
from brandchoice.estimation.specification import Specification
from brandchoice.estimation.starting import started_at
from brandchoice.estimation.tally import differing
from brandchoice.execution.households import Workers
from brandchoice.machine import within_memory
from brandchoice.models.logit import Logit
from brandchoice.models.model import Model
from brandchoice.options import flag
from brandchoice.reading.dataset import Dataset
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Sample, nothing_to_model
from brandchoice.terms.restrictions import Bounds


class FitOptions(TypedDict, total=False):
    """The keyword arguments of `fit`."""

    model: Model | None
    warmup: int
    period: tuple[Any, Any] | None
    base: str | None
    constants: bool
    wtp: str | None
    fixed: Mapping[str, float] | None
    same: Sequence[Sequence[str]] | None
    bounds: Mapping[str, Bounds] | None
    start: Mapping[str, float] | None
    scale: str | None
    errors: str
    cluster: str | Sequence[str] | None
    prove: bool
    seed: int
    threads: int | None
    client: Any


def split_options(options: FitOptions) -> tuple[dict[str, Any], bool, Workers]:
    """Those of the specification, whether to prove, and where to work."""
    rest: dict[str, Any] = dict(options)
    prove = flag("prove", rest.pop("prove", True))
    return rest, prove, Workers(rest.pop("threads", None), rest.pop("client", None))


def fit_formula(data: Data, formula: str, **options: Unpack[FitOptions]) -> Estimate:
    rest, prove, workers = split_options(options)
    return fit_specification(data, Specification(formula, **rest), prove, workers)


@within_memory
def fit_specification(
    data: Data, specification: Specification, prove: bool, workers: Workers, view: View | None = None
) -> Estimate:
    with open_samples(data, specification, workers, view) as samples:
        on_disk = [partial(_footprint, specification)] * isinstance(data, Dataset)
        if not (found := samples.totals([specification.survey, *on_disk])):
            raise nothing_to_model()
        survey, *footprint = found
        problem = problem_on(samples, likelihood_on(samples, specification, survey))
        if (shrinkage := specification.terms.shrinkage) and shrinkage.sd is None:
            sd = likeliest_sd(problem, checked_start(problem))
            specification = replace(specification, formula=shrinkage.stated_in(specification.formula, sd))
            problem = Problem(
                specification.likelihood(problem.likelihood.design.survey), problem.households, problem.tally
            )
        fitted = estimate(problem, specification, data.roles, prove)
        if specification.has_own_errors:
            fitted = reassessed(fitted, samples, problem)
    return replace(
        fitted, panel=choices_in(data), inputs=data.inputs, kept_footprint=next(iter(footprint), None)
    )


@within_memory
def with_errors(
    fit: Estimate, data: Data, errors: str, cluster: Any, workers: Workers, view: View
) -> Estimate:
    specification = replace(fit.specification, errors=errors, cluster=cluster)
    with open_samples(data, specification, workers, view) as samples:
        problem = problem_on(samples, fit.likelihood)
        totals = problem.tally.totals(fit.likelihood.design)
        if problem.tally.occasions != fit.n_occasions or differing(totals, fit.totals):
            raise BrandChoiceError("Errors need the purchases that were fitted, and these are others.")
        return reassessed(replace(fit, specification=specification, refit=Refit()), samples, problem)


def _footprint(specification: Specification, sample: Sample) -> Footprint:
    return specification.footprint(sample.panel)


def checked_start(problem: Problem) -> Floats:
    """Checks that the plain logit is identified, and returns where to start climbing it."""
    design = problem.likelihood.design.without_unseen()
    logit, parameters = Logit(design), design.parameters
    checks.check_counts(design, problem.tally)
    start, shares = (
        parameters.start,
        log_shares(problem.tally.chosen + bool(design.prior) * problem.tally.mean_weight),
    )
    if all(entry.free or entry.spare for entry in parameters.entries[: len(design.with_constant)]):
        start[: len(design.with_constant)] = shares[design.with_constant] - shares[design.base]
    start = parameters.allowed(start)
    sums = problem.total(partial(logit.contribution, start))
    checks.check_rank(design, sums)
    if design.scale:  # which does nothing until there is a utility to scale
        plain, held = replace(problem, likelihood=logit), [*design.scale.at, *parameters.smoothing]
        return plain.solve(plain.climb(start, held, 1.0)).theta
    if design.dynamic or not problem.likelihood.concave:
        return start
    first = newton_point(
        start, logit.finish(start, sums), *problem.bounds(start, parameters.free), None, logit.ties
    )
    return first.theta if first.evaluation.effects(first.step).max() < 25 else start


def find_maxima(
    problem: Problem, profiles: bool = True, seed: int = 0, given: Mapping[str, float] | None = None
) -> Findings:
    """`given` are the user's starting values."""
    design, start = problem.likelihood.design, checked_start(problem)
    if not problem.likelihood.concave:
        return multistart(problem, start, seed, given or {})
    # gamma_pre="iterate": refit with the warm-up smoothed by the last estimate, until the two agree.
    iterated = {each.name for each in design.smoothing if each.mode == "iterate"}
    gammas = [d.gammas for d in design.dynamic if d.term.smoothing[-1].name in iterated]
    main, pre = [pair[0] for pair in gammas], [pair[1] for pair in gammas]
    findings = search(problem, start, profiles)
    findings.climb_from([started_at(problem.likelihood, findings.best.theta, given)] if given else [])
    theta, searched = findings.best.theta.copy(), True
    for _ in range(200):
        settled = (np.abs(theta[main] - theta[pre]) < 1e-7).all()
        escaped = (theta[main] > design.parameters.upper[pre]).any()
        if searched and settled:
            return findings
        if searched and escaped:
            break
        # Climbing from the last refit is cheap. Only where that leads needs a whole search.
        searched = bool(settled or escaped)
        if searched:
            start[pre] = theta[pre]
            findings = search(problem, start, profiles)
            theta = findings.best.theta.copy()
        else:
            theta[pre] = theta[main]
            theta = problem.solve(problem.climb(theta)).theta.copy()
    raise BrandChoiceError(
        "gamma_pre='iterate' finds no fixed point on these data: each refit moves γ again, towards 1 or "
        "back and forth. Use gamma_pre='free', a number, or another length of warm-up."
    )


def estimate(problem: Problem, specification: Specification, roles: Roles, prove: bool) -> Estimate:
    likelihood, tally = problem.likelihood, problem.tally
    findings = find_maxima(problem, seed=specification.seed, given=specification.start)
    if likelihood.concave:
        checks.check_finite(likelihood.design, findings.best)
    proof = attempt(findings, prove)
    if likelihood.concave:  # the proof may have found a better fit
        checks.check_finite(likelihood.design, findings.best)
    problem.progress.show("Standard errors")
    errors = kind_of_errors(replace(specification, cluster=None), likelihood, tally)
    examined = problem.run(
        examine(problem, peak, errors, peak is findings.peaks[0]) for peak in findings.peaks
    )
    maxima = tuple(sorted(filter(None, examined), key=lambda maximum: -maximum.log_likelihood))
    best = maxima[0]
    proof = proof.checked_against(best.log_likelihood, tally.mean_weight)
    inflation = tally.inflation(specification.errors)
    maxima, top = (with_spread_intervals(problem, best, specification.errors), *maxima[1:]), findings.peaks[0]
    assert top.scored is not None
    curves = {}
    for profile in findings.profiles:
        gamma, values = (tuple(each.tolist()) for each in profile.curve())
        at = profile.axis.position
        drop = DROP * max(inflation, design_effect(likelihood, top.point.theta, top.scored, at, errors))
        curves[likelihood.parameters.names[at]] = Curve(
            gamma, values, profile_interval(findings, profile, drop, proof.turns)
        )
    return Estimate(
        specification=replace(specification, start=None),
        survey=likelihood.design.survey,
        maxima=maxima,
        upper_bound=proof.bound,
        unproved_because=proof.obstacle,
        complete_to=proof.complete_to([maximum.theta for maximum in maxima]),
        errors=errors,
        null_log_likelihood=null_log_likelihood(problem),
        n_occasions=tally.occasions,
        n_households=tally.households,
        n_without_warmup=tally.without_warmup,
        mean_weight=tally.mean_weight,
        roles=roles,
        curves=curves,
        totals=tally.totals(likelihood.design),
    )
