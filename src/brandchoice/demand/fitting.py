"""Fitting the three stages in turn."""

import math
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from operator import add

import numpy as np

from brandchoice.applying.census import Roll
from brandchoice.arrays import Floats, Ints
from brandchoice.data.panel import Panel
from brandchoice.demand.errors import stacked_covariance
from brandchoice.demand.estimate import Counts, DemandEstimate, Stage, Stages
from brandchoice.demand.stages import DEFAULT_INCIDENCE, StageSpecification
from brandchoice.demand.trips import hold_trips, in_parts, part_of, trips_of
from brandchoice.demand.usual import Usual
from brandchoice.demand.valuing import Valuer
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.fitting import fit_specification
from brandchoice.estimation.maxima import examine
from brandchoice.estimation.opening import problem_on
from brandchoice.estimation.optimality import flat_directions
from brandchoice.estimation.optimiser import ROUGH, Problem
from brandchoice.estimation.search.peaks import search
from brandchoice.estimation.specification import Specification
from brandchoice.execution.households import Households, Workers
from brandchoice.execution.steps import Task
from brandchoice.machine import within_memory
from brandchoice.models.stages import StageLikelihood
from brandchoice.reading.groups import Data
from brandchoice.terms.design import Design
from brandchoice.terms.features import needs_of
from brandchoice.terms.grid import Sample
from brandchoice.terms.parameters import CONSTANTS
from brandchoice.terms.survey import Survey

LOWEST_CONSTANT = -30.0  # of the quantity, where nobody ever buys more than one


@within_memory
def fit_stages(
    data: Data,
    specification: Specification,
    later: tuple[StageSpecification, StageSpecification],
    prove: bool,
    workers: Workers,
) -> DemandEstimate:
    columns = [name for each in later for name in needs_of(each.terms()).columns]
    _refuse_purchases_alone(trips_of(data))
    choice = fit_specification(data, specification, prove, workers)
    design = choice.likelihood.design
    with hold_trips(choice, data, columns, workers) as trips:
        tasks: list[Task] = [
            Counts.of,
            Roll.of,
            partial(Usual.sums, design),
            *(partial(each.surveys, design) for each in later),
        ]
        counted, roll, sums, *surveys = trips.chunks(in_parts, part_of).totals(tasks)
        counts, usual = reduce(add, counted), Usual.of(design, sums)
        if counts.purchases >= counts.trips:
            raise _no_other_trips()
        valuer = Valuer(choice.likelihood, choice.maximum.theta, usual, specification.warmup)
        valued = trips.chunks(in_parts, partial(_valued, valuer), "within budget")
        incidence, quantity = (
            _fit_stage(valued, each, design, reduce(add, found), counts, choice.errors)
            for each, found in zip(later, surveys, strict=True)
        )
        trips.progress.show("Standard errors")
        vcov = stacked_covariance(
            trips, valued, roll, choice, Stages(choice.likelihood, (incidence, quantity), valuer)
        )
    ends = np.cumsum([len(choice.maximum.theta), len(incidence.theta), len(quantity.theta)])
    incidence, quantity = (
        _with_errors(each, vcov[a:b, a:b])
        for each, (a, b) in zip((incidence, quantity), pairwise(ends), strict=True)
    )
    return DemandEstimate(choice, incidence, quantity, usual, counts, vcov, data, data.inputs)


def _no_other_trips() -> BrandChoiceError:
    return BrandChoiceError(
        "Every trip has a purchase, so whether households buy can't be estimated. Add the trips on which "
        "they "
        "bought none of the category, with 0 units and no choice, or use `bc.fit`."
    )


def _refuse_purchases_alone(data: Data) -> None:
    if isinstance(data, Panel) and np.all(data.units):
        raise _no_other_trips()


def _valued(valuer: Valuer, piece: tuple[Sample, Ints]) -> Sample:
    return valuer(part_of(piece))


def _with_errors(stage: Stage, vcov: Floats) -> Stage:
    return replace(
        stage, maxima=(stage.maxima[0].with_vcov(stage.likelihood, vcov.copy()), *stage.maxima[1:])
    )


def _fit_stage(
    valued: Households,
    specification: StageSpecification,
    choice: Design,
    survey: Survey,
    counts: Counts,
    errors: str,
) -> Stage:
    likelihood = specification.likelihood(choice, survey, counts.period)
    problem = problem_on(valued.each(specification.sample), likelihood)
    with closing(problem.households):
        if held := _idle(problem, specification, counts):
            specification = replace(specification, fixed=specification.fixed | held)
            problem.likelihood = likelihood = specification.likelihood(choice, survey, counts.period)
        parameters, rate = likelihood.parameters, counts.purchases / counts.trips
        start, constant = parameters.start, parameters.position[CONSTANTS]
        if parameters.free[constant]:
            start[constant] = math.log(
                max(counts.units / counts.purchases - 1, 1e-3) if specification.counts else rate / (1 - rate)
            )
        findings = search(problem, problem.solve(problem.climb(start, parameters.smoothing, ROUGH)).theta)
        for peak in findings.peaks:
            spread = abs(peak.point.theta[likelihood.spread_at])
            peak.point.theta[likelihood.spread_at] = spread * (spread > 1e-3)
        best = findings.best.theta
        used = {at for each in likelihood.design.dynamic if best[each.position] for at in each.gammas}
        for at in set(parameters.smoothing) - used:  # these do nothing, so rounding would pick their values
            best[at] = parameters.start[at]
        errors = "classical" if errors == "classical" else "cluster"
        examined = problem.run(
            examine(problem, peak, errors, peak is findings.peaks[0]) for peak in findings.peaks
        )
    return Stage(specification, survey, likelihood, tuple(filter(None, examined)))


def _idle(problem: Problem, specification: StageSpecification, counts: Counts) -> dict[str, float]:
    """The coefficients that these data say nothing about, with values to hold them at."""
    likelihood, parameters = problem.likelihood, problem.likelihood.parameters
    assert isinstance(likelihood, StageLikelihood)
    linear = [at for at in range(likelihood.design.n_linear) if parameters.free[at]]
    if specification.counts and counts.units <= counts.purchases:
        idle = {parameters.names[at]: 0.0 for at in (*linear, likelihood.spread_at)}
        return idle | {CONSTANTS: LOWEST_CONSTANT, "dispersion": 1.0}
    products, kept, held = problem.total(partial(likelihood.products, parameters.start)), list[int](), {}
    for at in sorted(linear, key=lambda at: parameters.entries[at].term != CONSTANTS):
        if not flat_directions(-products[np.ix_([*kept, at], [*kept, at])]).any():
            kept.append(at)
        elif specification.formula in (None, DEFAULT_INCIDENCE) or parameters.entries[at].term == CONSTANTS:
            held[parameters.names[at]] = 0.0
        else:
            raise BrandChoiceError(
                f"In `{specification.name}`, `{parameters.names[at]}` never changes, or is a combination "
                f"of the "
                "other terms, so it can't be estimated. Drop it."
            )
    return held
