"""Curvature without second derivatives, for likelihoods whose Hessian costs many times their gradient."""

from dataclasses import replace

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.models.likelihood import Evaluation, Objective
from brandchoice.models.mixed.likelihood import MixedLogit
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.parameters import Parameters

HOUSEHOLDS_PER_PARAMETER = 10  # with fewer, their scores say too little about the curvature
FEW_PARAMETERS, FEW_DRAWS = 12, 128  # for which a Hessian costs little more than the scores
DAMPING = 0.2


def enough_households(parameters: Parameters, households: int) -> bool:
    return households >= HOUSEHOLDS_PER_PARAMETER * int(parameters.free.sum())


def _from_scores(own: Bools, theta: Floats, total: Evaluation) -> Floats:
    """A Hessian from `total.hessian`, which holds minus the outer product of the households' scores.

    A draw's `own` spread acts through its square, so near zero its scores vanish and its curvature doesn't.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        inwards = np.where(own & (theta * total.gradient < 0), total.gradient / theta, 0.0)
    return total.hessian + np.diag(inwards)


def _corrected(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """The Hessian that fits a `change` in the gradient over a step, and stays definite (damped BFGS)."""
    expected = hessian @ step
    if not (bend := step @ expected) < 0:
        return hessian
    change = expected + min(1.0, (1 - DAMPING) / max(1 - float(step @ change / bend), 1e-9)) * (
        change - expected
    )
    return hessian + np.outer(change, change) / (step @ change) - np.outer(expected, expected) / bend


class Secant:
    """The objective of one climb, which asks the likelihood for scores alone.

    The curvature is their outer product. With `learns` it starts so, or from `hessian`, and each step
    corrects it.
    """

    def __init__(self, likelihood: MixedLogit, learns: bool, hessian: Floats | None = None) -> None:
        self.likelihood, self.learns = likelihood.with_outer_product(), learns
        self.hessian, self.ties = hessian, likelihood.ties
        self.last: tuple[Floats, Evaluation] | None = None

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        return self.likelihood.contribution(theta, chunk)

    def finish(self, theta: Floats, total: Evaluation) -> Evaluation:
        total = self.likelihood.finish(theta, total)
        if self.hessian is None or not self.learns:
            self.hessian = _from_scores(self.likelihood.layout.alone, theta, total)
        elif self.last and np.isfinite(total.gradient).all():
            self.hessian = _corrected(
                self.hessian, theta - self.last[0], total.gradient - self.last[1].gradient
            )
        if not self.last or total.value > self.last[1].value:
            self.last = theta, total
        return replace(total, hessian=self.hessian)


def quickest(likelihood: MixedLogit, households: int, hessian: Floats | None = None) -> Objective:
    """Exact Hessians where they are cheap, where posteriors are far from normal, or for few households."""
    parameters = likelihood.parameters
    cheap = len(parameters) <= FEW_PARAMETERS and likelihood.draws <= FEW_DRAWS
    if cheap or likelihood.defensive or not enough_households(parameters, households):
        return likelihood
    return Secant(likelihood, True, hessian)
