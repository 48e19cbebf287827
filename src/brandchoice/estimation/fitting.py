"""`fit`: from a panel and a formula to a Fit."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.dataset import Dataset
from brandchoice.data.footprint import Footprint
from brandchoice.data.panel import Panel, Roles
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation import checks, proof
from brandchoice.estimation.cluster import Cluster
from brandchoice.estimation.holding import Holding
from brandchoice.estimation.households import Tally, Threads
from brandchoice.estimation.intervals import DROP, profile_interval
from brandchoice.estimation.maxima import FEWEST_CLUSTERS, design_effect, examine
from brandchoice.estimation.multistart import multistart
from brandchoice.estimation.null import log_shares, null_log_likelihood
from brandchoice.estimation.optimiser import Problem, newton_point
from brandchoice.estimation.progress import Progress
from brandchoice.estimation.result import Curve, Fit
from brandchoice.estimation.search import Findings, search
from brandchoice.estimation.specification import Specification
from brandchoice.estimation.spreads import spread_intervals
from brandchoice.machine import refuse_forked, within_memory
from brandchoice.models.logit import Logit
from brandchoice.models.mixed_likelihood import MixedLogit
from brandchoice.models.model import Model
from brandchoice.options import flag, whole_number
from brandchoice.terms.grid import nothing_to_model

ROUNDING = 1e-9  # relative, between two sums of the same log-likelihood


def fit(
    panel: Panel | Dataset,
    formula: str,
    *,
    model: Model | None = None,
    warmup: int = 0,
    period: tuple[Any, Any] | None = None,
    base: str | None = None,
    constants: bool = True,
    wtp: str | None = None,
    fixed: Mapping[str, float] | None = None,
    errors: str = "cluster",
    prove: bool = True,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Fit:
    """Fits a brand-choice model by maximum likelihood, and finds all the maxima it can.

    `formula` lists the terms, as in "price + feat + loyalty()". Each household's first `warmup`
    purchases, and any before `period`, feed its history but not the likelihood. `fixed` holds
    coefficients at given values. `prove` also bounds the log-likelihood over all parameter values.
    `client` is a Dask client to work on.
    """
    specification = Specification(formula, model, warmup, period, base, constants, wtp, fixed, errors, seed)
    return fit_specification(panel, specification, flag("prove", prove), threads, client)


@within_memory
def fit_specification(
    data: Panel | Dataset,
    specification: Specification,
    prove: bool,
    threads: int | None = None,
    client: Any = None,
) -> Fit:
    with open_problem(data, specification, threads, client=client) as problem:
        found = estimate(problem, specification, data.roles, prove)
        if isinstance(data, Panel):
            return replace(found, panel=data, inputs=data.inputs)
        return replace(
            found, kept_footprint=Footprint.joined(problem.households.footprints()), inputs=data.inputs
        )


@contextmanager
def open_problem(
    data: Panel | Dataset,
    specification: Specification,
    threads: int | None = None,
    like: Fit | None = None,
    client: Any = None,
) -> Iterator[Problem]:
    """The specification's likelihood on the data, ready to evaluate. `like` lends a fit's coding."""
    refuse_forked()
    if not isinstance(data, Panel | Dataset):
        raise BrandChoiceError("Give a panel, as made by `bc.read(data, household=..., choice=...)`.")
    if isinstance(data, Panel) and data.choice is None:
        raise BrandChoiceError("This panel has no choices to fit. Name the `choice` column when you read it.")
    count = None if threads is None else whole_number("threads", threads, 1, 1024)
    with Threads(count) as pool, Progress() as progress:
        held = (
            Holding(data, specification, pool, progress.tick)
            if client is None
            else Cluster(client, data, specification, progress.tick)
        )
        with closing(held):
            likelihood = specification.likelihood(like.survey if like else reduce(add, held.surveys()))
            held.pack(likelihood)
            tallies = held.totals([partial(Tally.of, len(data.alternatives))])
            if not tallies:
                raise nothing_to_model()
            yield Problem(likelihood, held, tallies[0], progress)


def checked_start(problem: Problem) -> Floats:
    """Checks that the plain logit is identified, and returns where to start climbing it."""
    design = problem.likelihood.design.without_unseen()
    logit, parameters = Logit(design), design.parameters
    checks.check_counts(design, problem.tally)
    start, shares = parameters.start, log_shares(problem.tally.chosen)
    if all(entry.free or entry.spare for entry in parameters.entries[: len(design.with_constant)]):
        start[: len(design.with_constant)] = shares[design.with_constant] - shares[design.base]
    sums = problem.total(partial(logit.contribution, start))
    checks.check_rank(design, sums)
    if design.dynamic or not problem.likelihood.concave:
        return start
    first = newton_point(start, logit.finish(start, sums), *problem.bounds(start, parameters.free))
    return first.theta if first.evaluation.effects(first.step).max() < 25 else start


def find_maxima(problem: Problem, profiles: bool = True, seed: int = 0) -> Findings:
    design, start = problem.likelihood.design, checked_start(problem)
    if not problem.likelihood.concave:
        return multistart(problem, start, seed)
    # gamma_pre="iterate": refit with the warm-up smoothed by the last estimate, until the two agree.
    iterated = {each.name for each in design.smoothing if each.mode == "iterate"}
    gammas = [d.gammas for d in design.dynamic if d.term.smoothing[-1].name in iterated]
    main, pre = [pair[0] for pair in gammas], [pair[1] for pair in gammas]
    findings = search(problem, start, profiles)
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


def estimate(problem: Problem, specification: Specification, roles: Roles, prove: bool) -> Fit:
    likelihood, tally = problem.likelihood, problem.tally
    findings = find_maxima(problem, seed=specification.seed)
    if likelihood.concave:
        checks.check_finite(likelihood.design, findings.best)
    unproved = proof.obstacle(likelihood) or (None if prove else "the proof was turned off")
    bound = None if unproved else proof.prove(findings)
    problem.progress.show("Standard errors")
    errors = specification.errors
    if tally.clusters < FEWEST_CLUSTERS and (errors == "cluster" or likelihood.by_household):
        errors = "classical"
    examined = problem.run(
        examine(problem, peak, errors, peak is findings.peaks[0]) for peak in findings.peaks
    )
    maxima = tuple(sorted(filter(None, examined), key=lambda maximum: -maximum.log_likelihood))
    best = maxima[0]
    if bound is not None and bound < best.log_likelihood - ROUNDING * (tally.mean_weight + abs(bound)):
        bound, unproved = (
            None,
            f"the bound, {bound:.4f}, came out below the best fit, which shows that it is faulty",
        )
    elif bound is not None:
        bound = max(bound, best.log_likelihood)
    inflation = tally.inflation(specification.errors)
    if isinstance(likelihood, MixedLogit):
        intervals = spread_intervals(problem, likelihood, best.theta, best.theta_vcov, DROP * inflation)
        maxima = (replace(best, intervals=intervals), *maxima[1:])
    curves = {}
    for profile in findings.profiles:
        gamma, values = (tuple(each.tolist()) for each in profile.curve())
        at = profile.axis.position
        drop = DROP * max(inflation, design_effect(problem, best.theta, at, errors))
        curves[likelihood.parameters.names[at]] = Curve(
            gamma, values, profile_interval(findings, profile, drop)
        )
    return Fit(
        specification=specification,
        survey=likelihood.design.survey,
        maxima=maxima,
        upper_bound=bound,
        unproved_because=unproved,
        errors=errors,
        null_log_likelihood=null_log_likelihood(problem),
        n_occasions=tally.occasions,
        n_households=tally.households,
        n_without_warmup=tally.without_warmup,
        mean_weight=tally.mean_weight,
        roles=roles,
        curves=curves,
    )
