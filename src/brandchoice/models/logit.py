"""The plain logit, and the sums over columns from which the other models are built."""

from collections.abc import Iterator

import numpy as np
lazy from scipy.sparse import csr_array

from brandchoice.arrays import Bools, Floats
from brandchoice.kernels.logit import group_scores, moments, softmax, utilities
from brandchoice.models.components import Component
from brandchoice.models.likelihood import Evaluation, Likelihood
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Named


def utility(chunk: Chunk, dynamic: Floats, coef: Floats) -> Floats:
    v = np.empty(chunk.alternative.shape)
    utilities(chunk.static, dynamic, chunk.alternative, coef, v)
    return v


def choose(chunk: Chunk, v: Floats) -> tuple[Floats, Floats]:
    """Probabilities (W, n), which overwrite v, and the log of the chosen one (n)."""
    log_chosen = np.empty(v.shape[1])
    softmax(v, chunk.chosen, log_chosen)
    return v, log_chosen


def column_sums(
    chunk: Chunk,
    dynamic: Floats,
    p: Floats,
    log_chosen: Floats,
    weight: Floats,
    curved: Bools,
    size: int,
    skipped: int = 0,
) -> Evaluation:
    """The weighted log-likelihood by all columns. `hessian` holds half the information, for `by_theta`,
    without any `skipped` constants."""
    score = np.zeros(size)
    information = np.zeros((size - skipped, size - skipped))
    spread = np.zeros(size)
    constants = size - len(curved)
    spread[:constants] = 1.0
    moments(
        chunk.static, dynamic, chunk.alternative, chunk.dense, p, chunk.chosen, weight, curved,
        score, information, spread,
    )  # fmt: skip
    return Evaluation(float(np.add.reduce(weight * log_chosen)), score, information, spread, None, constants)


def linear_logit(chunk: Chunk, dynamic: Floats, coef: Floats, curved: Bools, skipped: int = 0) -> Evaluation:
    p, log_chosen = choose(chunk, utility(chunk, dynamic, coef))
    return column_sums(chunk, dynamic, p, log_chosen, chunk.weight, curved, len(coef), skipped)


def by_theta(sums: Evaluation, jacobian: Floats) -> Evaluation:
    """The chain rule from `column_sums`, for coefficients that are linear in θ."""
    information = sums.hessian + sums.hessian.T
    information.flat[:: len(information) + 1] *= 0.5
    slopes = jacobian[len(jacobian) - len(information) :]
    if len(slopes) > 100:  # with many constants it is nearly all zeros
        transposed = csr_array(slopes.T)
        hessian = -(transposed @ (transposed @ information).T)
    else:
        hessian = -(slopes.T @ information @ slopes)
    gradient = sums.gradient @ jacobian
    return Evaluation(
        sums.value, gradient, np.ascontiguousarray(hessian), sums.spread, jacobian, sums.constants
    )


def by_design(design: Design, theta: Floats, sums: Evaluation) -> Evaluation:
    evaluation = by_theta(sums, design.jacobian(theta))
    if design.slopes:
        evaluation.bend = design.curvature(theta, sums.gradient)
        evaluation.hessian += evaluation.bend
    return evaluation


def column_scores(chunk: Chunk, dynamic: Floats, residual: Floats, by_household: bool, size: int) -> Floats:
    start = chunk.start if by_household else np.arange(len(chunk.chosen) + 1)
    scores = np.zeros((len(start) - 1, size))
    group_scores(chunk.static, dynamic, chunk.alternative, residual, start, scores)
    return scores


class Logit(Likelihood):
    title = "Logit"
    concave = True

    def __init__(self, design: Design) -> None:
        super().__init__(design, design.parameters)

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        design = self.design
        return linear_logit(
            chunk,
            design.dynamic_columns(chunk, theta),
            design.coefficients(theta),
            design.curved,
            design.skipped,
        )

    def finish(self, theta: Floats, total: Evaluation) -> Evaluation:
        return super().finish(theta, by_design(self.design, theta, total))

    def value(self, theta: Floats, chunk: Chunk) -> float:
        gammas = theta[self.design.n_linear :].tobytes()  # a surface varies β with γ held
        dynamic = chunk.remembered("columns", gammas, lambda: self.design.dynamic_columns(chunk, theta))
        return float(
            chunk.weight @ choose(chunk, utility(chunk, dynamic, self.design.coefficients(theta)))[1]
        )

    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        design, weight = self.design, chunk.weight
        dynamic = design.dynamic_columns(chunk, theta)
        p, log_chosen = choose(chunk, utility(chunk, dynamic, design.coefficients(theta)))
        sums = column_sums(
            chunk, dynamic, p, log_chosen, weight, design.curved, design.n_columns, design.skipped
        )
        scores = column_scores(chunk, dynamic, chunk.residual(p) * weight, by_household, design.n_columns)
        return sums, scores @ design.jacobian(theta)

    def report(self, theta: np.ndarray) -> Named:
        return self.design.report(theta)

    def components(self, theta: Floats, chunk: Chunk, conditional: bool) -> Iterator[Component]:
        v = utility(chunk, self.design.dynamic_columns(chunk, theta), self.design.coefficients(theta))
        yield Component(1.0, theta, choose(chunk, v)[0])
