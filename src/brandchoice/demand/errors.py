"""The covariance of all three stages, in which each allows for those before it."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from brandchoice.applying.census import Roll
from brandchoice.arrays import Bools, Floats
from brandchoice.demand.estimate import Stage, Stages
from brandchoice.demand.stages import buyers_in
from brandchoice.demand.trips import Purchases, in_parts, part_of
from brandchoice.estimation.covariance import Scores, covariance, firmed
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.optimality import flat_directions, unit_diagonal
from brandchoice.execution.households import Households
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.grid import Sample
from brandchoice.terms.history.trips import Value

TRIPS_FOR_SLOPES = 12_000


def stacked_covariance(
    trips: Households, valued: Households, roll: Roll, choice: Estimate, stages: Stages
) -> Floats:
    maximum, count = choice.maximum, len(choice.maximum.theta)
    likelihoods = [
        choice.likelihood.around(maximum.theta, maximum.details),
        *(each.likelihood for each in stages.later),
    ]
    thetas = [maximum.theta, *(each.theta for each in stages.later)]
    maxima = [maximum, *(each.maxima[0] for each in stages.later)]
    moving = np.concatenate([each.moving(own) for each, own in zip(maxima, likelihoods, strict=True)])
    total = valued.sum(partial(_Stacked.of, likelihoods, thetas, stages))
    total = replace(total, scores=total.scores.with_prior(choice.likelihood.design.prior))
    slopes = np.zeros((len(moving), len(moving)))
    for likelihood, theta, sums, at in zip(
        likelihoods, thetas, total.sums, stages.split(np.arange(len(moving))), strict=True
    ):
        slopes[np.ix_(at, at)] = likelihood.finish(theta, sums).hessian
    first = np.ix_(*[np.flatnonzero(moving[:count])] * 2)
    if flat_directions(slopes[first]).any():  # simulation noise, at the edge of what the choices can tell
        slopes[first] = -np.linalg.pinv(maximum.theta_vcov[first])
    own, pressed = np.s_[:count, :count], choice.likelihood.parameters.on_bound(maximum.theta)
    slopes[own] = firmed(slopes[own], total.scores.meat[own], moving[:count], pressed)
    scores = total.scores if choice.errors != "classical" else replace(total.scores, products=-slopes)
    slopes = slopes.copy()
    slopes[count:, :count] = _slopes_by_choice(trips, roll, choice, stages)
    vcov = covariance(slopes, scores, moving, "robust" if choice.errors == "classical" else "cluster")
    if choice.specification.has_own_errors:
        vcov = _with_choice_errors(vcov, slopes, moving, maximum.theta_vcov)
    return choice.likelihood.ties.copied_twice(vcov)


def _with_choice_errors(vcov: Floats, slopes: Floats, moving: Bools, wanted: Floats) -> Floats:
    """Stretches the choice's errors to the `wanted` covariance, and with them what they pass on."""
    own, later = np.split(np.flatnonzero(moving), [moving[: len(wanted)].sum()])
    scaled, unit = unit_diagonal(vcov[np.ix_(own, own)])
    stretch = _power(wanted[np.ix_(own, own)] * np.outer(unit, unit), 0.5) @ _power(scaled, -0.5)
    extra, change = stretch * unit / unit[:, None] - np.eye(len(own)), np.eye(len(vcov))
    change[np.ix_(own, own)] += extra
    change[np.ix_(later, own)] -= np.linalg.solve(
        slopes[np.ix_(later, later)], slopes[np.ix_(later, own)] @ extra
    )
    return change @ vcov @ change.T


def _power(matrix: Floats, power: float) -> Floats:
    sizes, directions = np.linalg.eigh(matrix)
    return (directions * np.maximum(sizes, 1e-12) ** power) @ directions.T


@dataclass(frozen=True)
class _Stacked:
    sums: list[Any]  # each stage's, or None
    scores: Scores

    @classmethod
    def of(
        cls, likelihoods: list[Likelihood], thetas: list[Floats], stages: Stages, trips: Sample
    ) -> _Stacked:
        everyone = np.arange(trips.panel.n_households)
        samples = [
            Purchases(trips, stages.valuer.warmup).modelled(trips.span.end),
            *(s.specification.sample(trips) for s in stages.later),
        ]
        sums, rows = list[Any]([None] * 3), np.zeros((len(everyone), sum(map(len, thetas))))
        owners = (everyone, everyone, np.flatnonzero(buyers_in(trips.panel)))
        for k, (likelihood, sample, at) in enumerate(
            zip(likelihoods, samples, stages.split(np.arange(rows.shape[1])), strict=True)
        ):
            for grid in sample.grids(1 << 60) if sample else ():
                sums[k], scores = likelihood.with_scores(
                    thetas[k], likelihood.pack(likelihood.with_past(grid)), True
                )
                rows[np.ix_(owners[k][grid.households], at)] = likelihood.ties.pooled(scores)
        return cls(sums, Scores.of(rows, count=int(rows.any(axis=1).sum())))

    def __add__(self, other: _Stacked) -> _Stacked:
        sums = [a + b if a and b else a or b for a, b in zip(self.sums, other.sums, strict=True)]
        return _Stacked(sums, self.scores + other.scores)


def _slopes_by_choice(trips: Households, roll: Roll, choice: Estimate, stages: Stages) -> Floats:
    """Of the later stages' scores, which the choice's parameters reach through `value()`. They are averages,
    so a sample of households gives them."""
    theta, errors = choice.maximum.theta, np.sqrt(np.diag(choice.maximum.theta_vcov))
    errors, tied = errors * choice.likelihood.parameters.free, choice.likelihood.ties.copied
    slopes = np.zeros((sum(len(each.theta) for each in stages.later), len(theta)))
    if not any(map(_has_value, stages.later)):
        return slopes
    steps = np.diag(
        np.where(theta + 0.05 * errors > choice.likelihood.parameters.upper, -0.05, 0.05) * errors
    )[errors > 0]
    lot = roll.lot_with(roll.modelled, TRIPS_FOR_SLOPES, 100)
    few = trips.chunks(partial(in_parts, lot=lot), part_of, "within budget")
    with closing(few):
        size, centre, *moved = few.totals(
            [_trips, *(partial(_gradients, stages, tied(theta + step)) for step in (0 * theta, *steps))]
        )
    slopes[:, errors > 0] = (np.reshape(moved, (-1, len(centre))) - centre).T / steps.sum(axis=1)
    return slopes * roll.modelled.sum() / size


def _has_value(stage: Stage) -> bool:
    return Value() in stage.likelihood.design.formula.history


def _trips(trips: Sample) -> int:
    return int(trips.span.n_modelled.sum())


def _gradients(stages: Stages, theta: Floats, trips: Sample) -> Floats:
    valued, found = replace(stages.valuer, theta=theta)(trips), []
    for stage in stages.later:
        likelihood, gradient = stage.likelihood, np.zeros(len(stage.theta))
        sample = stage.specification.sample(valued) if _has_value(stage) else None
        for grid in sample.grids(1 << 60) if sample else ():
            gradient += likelihood.contribution(
                stage.theta, likelihood.pack(likelihood.with_past(grid))
            ).gradient
        found.append(gradient)
    return np.concatenate(found)
