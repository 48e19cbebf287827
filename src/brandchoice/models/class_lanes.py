"""Scores of a latent-class logit under many θ at once, with each class of each θ in a lane of one kernel."""

from dataclasses import dataclass

import numpy as np

from brandchoice.arrays import Floats, normalised
from brandchoice.kernels.sweep import SLOPES, household_sweeps, sweep_for
from brandchoice.kernels.vectors import LANES, new_rows
from brandchoice.models.latent_class import LatentClassLogit
from brandchoice.models.likelihood import Evaluation
from brandchoice.models.offers import purchases_of
from brandchoice.terms.chunk import Chunk


@dataclass(frozen=True)
class Evaluations:
    """Each one's Hessian is minus the outer product of the households' scores."""

    each: list[Evaluation]

    def __add__(self, other: Evaluations) -> Evaluations:
        return Evaluations([a + b for a, b in zip(self.each, other.each, strict=True)])


def at_once(likelihood: LatentClassLogit) -> int:
    return LANES // len(likelihood.index)


def scored_together(likelihood: LatentClassLogit, thetas: Floats, chunk: Chunk) -> Evaluations:
    """For θ (R, P) that have the same smoothing constants."""
    design, index, weight = likelihood.design, likelihood.index, chunk.household_weight
    data = purchases_of(design, thetas[0, index[0]], chunk, np.arange(design.n_linear))
    work, kappa, begin = sweep_for(data, SLOPES), new_rows(1), chunk.start[:-1]
    values, scores = new_rows(len(begin)), new_rows(len(begin), len(work.score))
    ends = [(1.0, chunk.start[1:])] + [(-1.0, begin + chunk.given)] * bool(chunk.given.any())
    found = []
    for first in range(0, len(thetas), at_once(likelihood)):
        some = thetas[first : first + at_once(likelihood)]
        own = some[:, index].reshape(-1, index.shape[1])
        work.coef[design.column_of, : len(own)] = own[:, : design.n_linear].T
        jacobians = np.zeros((len(own), len(work.score), own.shape[1]))
        jacobians[:, : design.n_columns - design.skipped] = [
            design.jacobian(t)[design.skipped :] for t in own
        ]
        if design.unseen:
            kappa[0, : len(own)], jacobians[:, -1, design.unseen.at] = own[:, design.unseen.at], 1.0
        log_prior = np.array([likelihood.log_prior(theta, chunk.traits) for theta in some])
        total, by_theta = np.zeros(len(some)), np.zeros((*some.shape, len(begin)))
        for sign, end in ends:
            household_sweeps(data, begin, end, kappa, work, values, scores)
            posterior, logs = normalised(log_prior + values.T[: len(own)].reshape(log_prior.shape), 1)
            total += sign * logs @ weight
            within = (jacobians.mT @ scores.T[: len(own)].copy()).reshape(len(some), *index.shape, -1)
            within *= sign * posterior[:, :, None]
            for s, places in enumerate(index):
                by_theta[:, places] += within[:, s]
            joining = (posterior - np.exp(log_prior))[:, 1:, None] * np.vstack(
                [np.ones(len(begin)), chunk.traits.T]
            )
            by_theta[:, likelihood.first_membership :] += sign * joining.reshape(len(some), -1, len(begin))
        spread = np.ones(thetas.shape[1])
        spread[index] = np.append(np.ones(data.brands), data.ranges) @ np.abs(design.jacobian(own[0]))
        spread[likelihood.parameters.nuisances] = 1.0
        found += [
            Evaluation(value, rows @ weight, -(rows * weight) @ rows.T, spread)
            for value, rows in zip(total.tolist(), by_theta, strict=True)
        ]
    return Evaluations(found)
