"""A concave logit whose maximum bounds the likelihood for all smoothing constants in a box.

On [a, b], with t = γ - a and h = b - a, a loyalty column is x0 + t x1 + t(t - h) x2, where x2 depends on
γ but lies between known bounds. Giving the chosen alternative the bound that flatters it, and its rivals
the other, can only raise the likelihood. The coefficients δ (1, t, t(t - h)) then trace an arc, which lies
in the triangle of its ends and the meeting point of its end tangents. For δ of one sign, they are
therefore a non-negative mix of three corners. docs/maxima.md has the argument in full.
"""

from dataclasses import dataclass

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.models.likelihood import Evaluation, penalised
from brandchoice.models.logit import by_theta, linear_logit
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design
from brandchoice.terms.history.loyalty import Loyalty


@dataclass(frozen=True)
class Side:
    """One loyalty term's part of a box: γ in [a, b], with a coefficient of one sign."""

    a: float
    b: float
    sign: float


class Relaxation:
    """Its parameters are those of the columns that aren't skipped, with each loyalty term's three in terms of
    its corners."""

    def __init__(self, design: Design, held: Floats, sides: list[Side]) -> None:
        """`held` is any θ: it supplies the parameters that aren't estimated."""
        self.design, self.held, self.sides = design, held, sides
        self.curved = np.ones_like(design.curved)
        self.basis = np.eye(design.n_columns, design.n_columns - design.skipped, -design.skipped)
        free = design.column_of[design.parameters.free[: design.n_linear]]
        lower, upper = design.coefficients(held), design.coefficients(held)
        lower[free], upper[free] = -np.inf, np.inf
        self.blocks = [slice(at, at + 3) for at in design.column_of[[d.position for d in design.dynamic]]]
        for each, side, block in zip(design.dynamic, sides, self.blocks, strict=True):
            h, own = side.b - side.a, slice(block.start - design.skipped, block.stop - design.skipped)
            if design.parameters.free[each.position]:
                self.basis[block, own] = side.sign * np.array([[1, 1, 1], [0, h, h / 2], [0, 0, -h * h / 2]])
                lower[block], upper[block] = 0.0, np.inf
            else:  # a fixed coefficient leaves t and t(t - h), each within its own range
                self.basis[block, own] = held[each.position] * np.diag([1, h, -h * h / 4])
                lower[block], upper[block] = (1.0, 0.0, 0.0), 1.0
        self.lower, self.upper = lower[design.skipped :], upper[design.skipped :]

    def start_from(self, theta: Floats) -> Floats:
        """The parameters that give θ's coefficients at the middle of the box."""
        start = self.design.coefficients(theta)
        for each, side, block in zip(self.design.dynamic, self.sides, self.blocks, strict=True):
            size = max(0.0, side.sign * theta[each.position])
            free = self.design.parameters.free[each.position]
            start[block] = (size / 4, size / 4, size / 2) if free else (1.0, 0.5, 1.0)
        return np.minimum(np.maximum(start[self.design.skipped :], self.lower), self.upper)

    def nearest_theta(self, mix: Floats) -> Floats:
        """The true model closest to a relaxed one."""
        coef, theta = self.basis @ mix, self.held.copy()
        theta[: self.design.n_linear] = coef[self.design.column_of]
        for each, side, block in zip(self.design.dynamic, self.sides, self.blocks, strict=True):
            delta, moved = coef[block][:2]
            theta[each.gammas[0]] = min(side.b, side.a + moved / delta) if delta else side.a
        return theta

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        columns = np.empty((self.design.n_dynamic, *chunk.alternative.shape))
        for each, side, (prepared, _) in zip(self.design.dynamic, self.sides, chunk.prepared, strict=True):
            assert isinstance(each.term, Loyalty)
            gammas = [float(self.held[at]) for at in each.gammas]
            smoother = each.term.started(prepared, gammas).centred()  # smaller numbers have tighter bounds
            # t(t - h) is never positive, so a positive δ is flattered by the lower bound.
            smoother.run(side.a, side.b, columns[each.rows], side.sign < 0)
        return linear_logit(chunk, columns, self.basis @ theta, self.curved, self.design.skipped)

    def finish(self, theta: Floats, total: Evaluation) -> Evaluation:
        evaluation = by_theta(total, self.basis)
        if not self.design.prior:
            return evaluation
        # Its parameters have a place for the base's constant, which θ hasn't.
        return penalised(self.design, theta, evaluation, self.design.with_constant)
