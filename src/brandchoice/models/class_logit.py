"""One latent class's logit, with history terms that start from its own unseen past."""

from dataclasses import dataclass, replace

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.models.likelihood import Evaluation
from brandchoice.models.logit import by_design, by_theta, choose, column_scores, column_sums, utility
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design
from brandchoice.terms.history.unseen import past_shares


@dataclass(frozen=True)
class ClassLogit:
    design: Design
    theta: Floats
    chunk: Chunk
    dynamic: Floats
    p: Floats
    log_chosen: Floats

    @classmethod
    def of(cls, design: Design, theta: Floats, chunk: Chunk, dynamic: Floats, unseen: Floats) -> ClassLogit:
        """`unseen` holds the design's `unseen_weights`."""
        coef, count = design.coefficients(theta), len(design.alternatives)
        if design.unseen is None:
            return cls(design, theta, chunk, dynamic, *choose(chunk, utility(chunk, dynamic, coef)))
        shares = past_shares(coef[:count], theta[design.unseen.at])
        in_slots, first = shares.take(chunk.alternative), len(chunk.static)
        columns = np.concatenate([chunk.static, dynamic])
        for k in np.flatnonzero(unseen.any(axis=0)):
            columns[k] += unseen[:, k] * in_slots
        chunk, dynamic = replace(chunk, static=columns[:first]), columns[first:]
        p, log_chosen = choose(chunk, utility(chunk, dynamic, coef))
        return _WithUnseen(design, theta, chunk, dynamic, p, log_chosen, unseen, shares[:-1])

    def _column_sums(self, weight: Floats) -> Evaluation:
        layout = self.design.curved, self.design.n_columns, self.design.skipped
        return column_sums(self.chunk, self.dynamic, self.p, self.log_chosen, weight, *layout)

    def scores(self, counted: Floats) -> Floats:
        """(H, P') each household's gradient, over the occasions (n) that are `counted`."""
        residual, jacobian = self.chunk.residual(self.p) * counted, self.design.jacobian(self.theta)
        return column_scores(self.chunk, self.dynamic, residual, True, len(jacobian)) @ jacobian

    def sums(self, weight: Floats) -> Evaluation:
        """The weighted log-likelihood's derivatives by the design's θ."""
        return by_design(self.design, self.theta, self._column_sums(weight))


@dataclass(frozen=True)
class _WithUnseen(ClassLogit):
    """The shares s are a second set of constants, which `pull` multiplies."""

    unseen: Floats  # (n, K) ω
    shares: Floats  # (J)

    @property
    def pull(self) -> Floats:
        return self.unseen @ self.design.coefficients(self.theta)[len(self.shares) :]

    @property
    def _bare(self) -> Chunk:
        return replace(self.chunk, static=self.chunk.static[:0])

    def _slopes(self) -> tuple[Floats, Floats]:
        """(J, P') the derivatives of κ a, and of s."""
        design, count, s = self.design, len(self.shares), self.shares
        assert design.unseen
        scaled = self.theta[design.unseen.at] * design.jacobian(self.theta)[:count]
        scaled[:, design.unseen.at] = design.coefficients(self.theta)[:count]
        return scaled, s[:, None] * (scaled - s @ scaled)

    def scores(self, counted: Floats) -> Floats:
        residual = self.chunk.residual(self.p) * (counted * self.pull)
        by_share = column_scores(self._bare, self.dynamic[:0], residual, True, len(self.shares))
        return super().scores(counted) + by_share @ self._slopes()[1]

    def sums(self, weight: Floats) -> Evaluation:
        design, chunk, theta, count = self.design, self.chunk, self.theta, len(self.shares)
        assert design.unseen
        found, pull, jacobian = super().sums(weight), self.pull, design.jacobian(theta)
        scaled, slopes = self._slopes()
        once = by_theta(self._column_sums(weight * pull), np.eye(design.n_columns))
        twice = column_sums(
            self._bare, self.dynamic[:0], self.p, self.log_chosen, weight * pull**2, design.curved[:0], count
        )
        cross, residual = once.hessian[:count], chunk.residual(self.p) * weight
        for k in np.flatnonzero(self.unseen.any(axis=0)):  # a column itself moves with s
            cross[:, count + k] += chunk.per_alternative(residual * self.unseen[:, k], count)
        half = slopes.T @ cross @ jacobian
        # The curvature of the softmax, and of the product κ a.
        rise = self.shares * (once.gradient[:count] - self.shares @ once.gradient[:count])
        half += scaled.T @ (rise[:, None] * scaled) / 2 - np.outer(self.shares @ scaled, rise @ scaled)
        half[design.unseen.at] += rise @ jacobian[:count]
        spread = found.spread_by_theta + np.abs(pull).max() * np.abs(slopes).max(axis=0)
        hessian = found.hessian + half + half.T + by_theta(twice, slopes).hessian
        return Evaluation(found.value, found.gradient + rise @ scaled, hessian, spread)
