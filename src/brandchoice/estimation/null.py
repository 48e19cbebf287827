"""The null model that U² compares a fit with."""

from dataclasses import dataclass, replace

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import PRECISE, Problem, ascend
from brandchoice.models.likelihood import Evaluation
from brandchoice.models.logit import by_theta, linear_logit
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.parameters import NO_TIES, Ties


@dataclass(frozen=True)
class _ConstantsOnly:
    ties: Ties = NO_TIES

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        nothing = chunk.static[:0]
        return linear_logit(replace(chunk, static=nothing), nothing, theta, np.zeros(0, np.bool_))

    def finish(self, theta: Floats, total: Evaluation) -> Evaluation:
        return by_theta(total, np.eye(len(theta)))


def log_shares(chosen: Floats) -> Floats:
    return np.log(np.maximum(chosen / chosen.sum(), 1e-15))


def null_log_likelihood(problem: Problem) -> float:
    """Brand constants alone; or equal shares, for a model without constants."""
    tally, design = problem.tally, problem.likelihood.design
    if not design.with_constant:
        return tally.equal_shares
    start = log_shares(tally.chosen)
    if not tally.incomplete:
        return float(tally.chosen @ start)
    room = np.where(np.arange(len(start)) == np.argmax(start), 0.0, np.inf)
    climb = ascend(
        _ConstantsOnly(), start, start - room, start + room, tally.weight, lambda p: p.reach < PRECISE
    )
    return problem.solve(climb).value
