"""Standard errors at maxima that are already found: of any kind, and allowing for any first stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import add, methodcaller

import numpy as np
lazy from scipy.linalg import block_diag

from brandchoice.arrays import Floats
from brandchoice.estimation import clusters
from brandchoice.estimation.clusters import HOUSEHOLD, OCCASION, Clustered, Dimension
from brandchoice.estimation.covariance import FEWEST_CLUSTERS, Scored, Scores, errors_at
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.first_stage import (
    FirstStage,
    Regression,
    controls_of,
    regression_scores,
    strength,
)
from brandchoice.estimation.maxima import Maximum, design_effect
from brandchoice.estimation.optimality import flat_directions
from brandchoice.estimation.optimiser import Problem
from brandchoice.estimation.search.intervals import DROP, interval_again
from brandchoice.estimation.search.spreads import spread_intervals
from brandchoice.estimation.specification import Specification
from brandchoice.estimation.tally import Tally
from brandchoice.execution.households import Households
from brandchoice.models.likelihood import Evaluation, Likelihood
from brandchoice.models.mixed.likelihood import MixedLogit
from brandchoice.terms.control import Control
from brandchoice.terms.grid import Grid


def kind_of_errors(specification: Specification, likelihood: Likelihood, tally: Tally) -> str:
    """Classical, where the others would rest on too few households."""
    errors = specification.errors
    by_household = likelihood.by_household or (errors == "cluster" and not specification.cluster)
    return "classical" if by_household and tally.clusters < FEWEST_CLUSTERS else errors


def with_spread_intervals(problem: Problem, best: Maximum, errors: str) -> Maximum:
    if not isinstance(problem.likelihood, MixedLogit):
        return best
    drop = DROP * problem.tally.inflation(errors)
    return replace(
        best, intervals=spread_intervals(problem, problem.likelihood, best.theta, best.theta_vcov, drop)
    )


def reassessed(fit: Estimate, samples: Households, problem: Problem) -> Estimate:
    """With the errors that its specification now asks for. The problem is that of the samples."""
    specification, likelihood = fit.specification, problem.likelihood
    problem.progress.show("Standard errors")
    fit = replace(fit, errors=kind_of_errors(specification, likelihood, problem.tally))
    grids = samples.chunks(methodcaller("grids", likelihood.offers_per_chunk), methodcaller("edited", {}))
    sandwich, maxima = _Sandwich(fit, grids, problem.tally), list[Maximum]()
    found = [sandwich.at(maximum) for maximum in fit.maxima]
    kind = "classical" if fit.errors == "classical" and not sandwich.controls else "robust"
    for maximum, (scored, hessian, _) in zip(fit.maxima, found, strict=True):
        vcov = errors_at(likelihood, maximum.theta, hessian, scored.scores, maximum.moving(likelihood), kind)
        maxima.append(maximum.with_vcov(likelihood, vcov))
    curves, (scored, _, stages) = {}, found[0]
    for name, curve in fit.curves.items():
        at = likelihood.parameters.position[name]
        effect = design_effect(likelihood, maxima[0].theta, scored, at, kind)
        drop = DROP * max(problem.tally.inflation(specification.errors), effect)
        tops = [(each.theta, each.log_likelihood) for each in maxima]
        interval = interval_again(problem, at, curve.gamma, curve.log_likelihood, tops, drop)
        curves[name] = replace(curve, interval=interval)
    maxima[0] = with_spread_intervals(problem, maxima[0], specification.errors)
    return replace(fit, maxima=tuple(maxima), curves=curves, first_stages=stages)


@dataclass(frozen=True)
class _Sums:
    own: Evaluation
    moved: list[Evaluation]  # with one slope of a first stage nudged in each
    scores: Clustered  # of θ, and then of those slopes

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        nudged: Sequence[Likelihood],
        dimensions: Sequence[Dimension],
        theta: Floats,
        grid: Grid,
    ) -> _Sums:
        whole, keys = likelihood.with_past(grid), [each.keys(grid) for each in dimensions]
        chunk, quick = likelihood.pack(whole), likelihood.for_scores()
        own, rows = likelihood.with_scores(theta, chunk, likelihood.by_household)
        if likelihood.by_household:
            rows = clusters.by_occasion(likelihood.for_scores(rough=True), theta, grid, rows, keys)
        stages = [regression_scores(control, grid)[1] for control in controls_of(likelihood.design)]
        rows, counted = np.hstack([likelihood.parameters.ties.pooled(rows), *stages]), grid.weight > 0
        return cls(
            own,
            [quick.contribution(theta, each.pack(whole).share_memory(chunk)) for each in nudged],
            Clustered.of(rows[counted], [each[counted] for each in keys], dimensions),
        )

    def __add__(self, other: _Sums) -> _Sums:
        moved = list(map(add, self.moved, other.moved, strict=True))
        return _Sums(self.own + other.own, moved, self.scores + other.scores)


class _Sandwich:
    def __init__(self, fit: Estimate, grids: Households, tally: Tally) -> None:
        self.fit, self.grids, self.tally = fit, grids, tally
        self.controls = controls_of(fit.likelihood.design)
        tasks = [partial(Regression.of, each) for each in self.controls]
        self.regressions: list[Regression] = grids.totals(tasks) if tasks else []
        self.steps = [each.steps() for each in self.regressions]
        self.known = list(map(self._like_constants, self.controls))
        self.nudged = [
            fit.specification.likelihood(
                replace(fit.survey, first_stages=fit.survey.first_stages | {each.label: tuple(slopes)})
            )
            for each, steps, known in zip(self.controls, self.steps, self.known, strict=True)
            for slopes in (each.slopes + np.diag(steps))[known:]
        ]

    def _like_constants(self, control: Control) -> int:
        """How many of its slopes, from the first, move the utility just as a brand's constant does. They need
        no nudge, which with many brands saves as many passes."""
        likelihood = self.fit.likelihood
        uses = [each.name for each in likelihood.design.features if each.history == control]
        plain = uses == [control.label] and not (likelihood.by_household or likelihood.ties)
        return len(likelihood.design.with_constant) * plain

    def _slopes(self, likelihood: Likelihood, theta: Floats, total: _Sums, own: Evaluation) -> Floats:
        """(P, slopes) the derivatives of the gradient by the first stages' slopes."""
        moved, rows = iter(total.moved), list[Floats]()
        for control, steps, known in zip(self.controls, self.steps, self.known, strict=True):
            if known:
                at, prior = likelihood.parameters.position[control.label], likelihood.design.prior
                by_constant, score = own.hessian[:known].copy(), own.gradient[:known]
                if prior:
                    by_constant[:, :known] += prior.curvature
                    score = score + prior.curvature @ theta[:known]
                by_constant *= -theta[at]
                by_constant[:, at] -= score
                rows += list(by_constant)
            rows += [
                (likelihood.finish(theta, next(moved)).gradient - own.gradient) / h for h in steps[known:]
            ]
        return np.transpose(rows)

    @property
    def dimensions(self) -> list[Dimension]:
        fit, named, mixture = self.fit, self.fit.specification.cluster, self.fit.likelihood.by_household
        if fit.errors != "cluster":
            return [HOUSEHOLD if mixture else OCCASION]
        listed = [clusters.by_columns(each, fit.roles.household) for each in named]
        listed = listed or [HOUSEHOLD, *map(clusters.by_market, self.controls[:1])]
        # A mixture's purchases always depend on each other within a household.
        return list(dict.fromkeys([HOUSEHOLD] * mixture + listed))

    def at(self, maximum: Maximum) -> tuple[Scored, Floats, tuple[FirstStage, ...]]:
        """Scores whose products are the whole meat; the Hessian; and how strong the first stages are."""
        theta, errors, dimensions = maximum.theta, self.fit.errors, self.dimensions
        likelihood, moving = (
            self.fit.likelihood.around(theta, maximum.details),
            maximum.moving(self.fit.likelihood),
        )
        total = self.grids.sum(partial(_Sums.of, likelihood, self.nudged, dimensions, theta))
        evaluation, size = likelihood.finish(theta, total.own), len(theta)
        hessian = evaluation.hessian
        if isinstance(likelihood, MixedLogit) and flat_directions(hessian[np.ix_(moving, moving)]).any():
            hessian = -total.scores.parts[0,].closed().meat[:size, :size] / self.tally.inflation("robust")
        meat = total.scores.meat(dimensions) if errors == "cluster" else total.scores.parts[0,].meat
        if errors == "classical":  # the stages' scores are uncorrelated if the model is right
            meat = block_diag(-hessian, meat[size:, size:] / self.tally.inflation("robust"))
        ends = np.cumsum([size, *map(len, self.steps)])
        stages = tuple(
            strength(control, sums, meat[a:b, a:b])
            for control, sums, (a, b) in zip(self.controls, self.regressions, pairwise(ends), strict=True)
        )
        if stages:
            slopes = self._slopes(likelihood, theta, total, evaluation)
            reach = np.hstack(
                [np.eye(size), slopes @ block_diag(*(each.inverse for each in self.regressions))]
            )
            meat = reach @ meat @ reach.T
        return Scored(total.own, Scores(meat, self.tally.clusters)), hessian, stages
