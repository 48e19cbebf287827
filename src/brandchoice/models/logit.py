"""The plain logit, and the sums over columns from which the other models are built."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
lazy from scipy.sparse import csr_array

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.lanes import ABSENT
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


def _whole(half: Floats) -> Floats:
    whole = half + half.T
    whole.flat[:: len(whole) + 1] *= 0.5
    return whole


def by_theta(sums: Evaluation, jacobian: Floats) -> Evaluation:
    """The chain rule from `column_sums`, for coefficients that are linear in θ."""
    information = _whole(sums.hessian)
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


def scaled_logit(
    design: Design, theta: Floats, chunk: Chunk, by_household: bool
) -> tuple[Evaluation, Floats]:
    """`column_sums` and `column_scores` under a scale, without making its copies of the constants, which
    cost the cube of their number. A copy's multiple is one number an occasion, so it joins the weight."""
    assert design.scale
    size, own, weight = design.first_scaled, design.dynamic_columns(chunk, theta, False), chunk.weight
    (_, copies, extra), *derivatives = design.scale.multiples(chunk, theta)
    factor, first = extra + 1, size + copies  # the sources take the whole of μ, and their first copies none
    v = utility(chunk, own, design.coefficients(theta)[:size])
    p, log_chosen = choose(chunk, np.multiply(v, factor, out=v, where=v > ABSENT / 2))
    blocks: list[tuple[tuple[int, ...], Ints, slice, Floats]] = [((), np.arange(size), slice(size), factor)]
    for by, count, times in derivatives:
        blocks.append((by, np.array(design.scale.sources[:count]), slice(first, first + count), times))
        first += count

    residual, curved = chunk.residual(p) * weight, design.curved[: size - len(design.alternatives)]
    scores = np.zeros((len(chunk.start) - 1 if by_household else len(weight), design.n_columns))
    for _, sources, at, times in blocks:
        scores[:, at] = column_scores(chunk, own, residual * times, by_household, size)[:, sources]
    information, spread = np.zeros((design.n_columns,) * 2), np.zeros(design.n_columns)
    pairs = combinations_with_replacement([each[1:] for each in blocks if len(each[0]) < 2], 2)
    for (columns, across, one), (rows, down, other) in pairs:
        if (both := weight * one * other).any():
            sums = column_sums(chunk, own, p, log_chosen, both, curved, size)
            information[down, across] = _whole(sums.hessian)[np.ix_(rows, columns)]
            spread[down] = sums.spread[rows] * np.abs(other).max()
    value, constants = float(weight @ log_chosen), len(design.alternatives)
    return Evaluation(value, scores.sum(axis=0), np.tril(information), spread, None, constants), scores


class Logit(Likelihood):
    title = "Logit"
    concave = True

    def __init__(self, design: Design) -> None:
        super().__init__(design, design.parameters)
        self.scales_weights = bool(design.scale and design.with_constant)

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        design = self.design
        if self.scales_weights:
            return scaled_logit(design, theta, chunk, True)[0]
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
        if self.scales_weights:
            sums, scores = scaled_logit(design, theta, chunk, by_household)
            return sums, scores @ design.jacobian(theta)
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
