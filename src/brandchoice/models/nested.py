"""The nested logit, with utilities divided by λ inside each nest.

With q the shares within a nest, P the nests' shares and Y the chosen nest, give each λ the column
-log q on its own nest. The Hessian is then a sum of the plain logit's covariance matrices:

    -Cov_p + Σ_nests (P + (Y - P)/λ - Y/λ²) Cov_q - (s e' + e s')/λ

where s is the score of log q in the chosen nest, and e picks that nest's λ.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.errors import BrandChoiceError
from brandchoice.kernels.nests import nest_occasions
from brandchoice.models.components import Component, Response
from brandchoice.models.likelihood import Evaluation, Likelihood, Pilot
from brandchoice.models.logit import by_theta, choose, column_scores, column_sums, utility
from brandchoice.models.model import Model, Settings, refuse_wtp
from brandchoice.options import names_of, settle
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Named
from brandchoice.terms.parameters import Parameter, Parameters

LOWEST, HIGHEST = 0.01, 10.0  # of λ


@dataclass(frozen=True)
class Nested(Model):
    """The nested logit.

    Args:
        nests: Each nest's name and its alternatives. Those left out, such as an outside option, stand alone.

    Example:
        >>> bc.fit(panel, "price", model=bc.Nested({"national": ["sunshine", "kleebler", "nabisco"]}))
    """

    nests: Mapping[str, Sequence[str]]

    def __post_init__(self) -> None:
        if not isinstance(self.nests, Mapping):
            raise BrandChoiceError('Give the nests by name, as in Nested({"national": ["a", "b"]}).')
        settle(self, nests={str(name): names_of(name, members) for name, members in self.nests.items()})

    def likelihood(self, design: Design, settings: Settings) -> NestedLogit:
        refuse_wtp(settings)
        members = {name: [design.find_alternative(a) for a in listed] for name, listed in self.nests.items()}
        placed = [j for each in members.values() for j in each]
        if twice := [design.alternatives[j] for j in placed if placed.count(j) > 1]:
            raise BrandChoiceError(f"`{twice[0]}` is in more than one nest. Put it in just one.")
        members = {name: each for name, each in members.items() if len(each) > 1}
        if not members or any(len(each) == len(design.alternatives) for each in members.values()):
            raise BrandChoiceError("A nest needs at least two alternatives, and must leave at least one out.")
        return NestedLogit(design, members, settings.fixed)


@dataclass(frozen=True)
class _Shares:
    p: Floats  # (W, n)
    log_chosen: Floats
    within: Floats  # (M, W, n) q, which is 0 outside the nest
    surprise: Floats  # (M, W, n) -log q


@dataclass(frozen=True)
class _NestedComponent(Component):
    scales: Floats = field(kw_only=True)  # (M) λ
    within: Floats = field(kw_only=True)  # (M, W, n)

    def response(self, shift: Floats) -> Response:
        """Within a nest, and between nests, the choice is a plain logit. A slot that multiplies its nest's
        sum by g raises that nest's utility by λ log g."""
        inside, q = self.within > 0, self.within.sum(axis=0)
        scale, share = np.ones(q.shape), self.p.copy()  # of each slot's nest, which may be itself alone
        for each, members in zip(self.scales, inside, strict=True):
            np.copyto(scale, each, where=members)
            np.copyto(share, (self.p * members).sum(axis=0), where=members)
        inner = Component(1.0, self.theta, q).response(shift / scale)
        raised = np.where(q > 0, scale * np.log1p(q * np.expm1(np.minimum(shift / scale, 300.0))), shift)
        outer = Component(1.0, self.theta, share).response(raised)
        kept = 1 + outer.own
        extra = outer.own + inner.others * kept - outer.others
        own = outer.own + inner.own * kept * (q > 0)
        return Response(own, outer.others, [(members, members * extra) for members in inside])


class NestedLogit(Likelihood):
    title = "Nested logit"

    def __init__(self, design: Design, members: dict[str, list[int]], fixed: Mapping[str, float]) -> None:
        added = [
            Parameter(f"nest[{name}]", "nest", start=1.0, lower=LOWEST, upper=HIGHEST).held_if(fixed)
            for name in members
        ]
        super().__init__(design, Parameters([*design.parameters.entries, *added]))
        self.first = len(design.parameters)
        self.nest_of = np.full(len(design.alternatives) + 1, len(members))
        for m, alternatives in enumerate(members.values()):
            self.nest_of[alternatives] = m

    def _shares(self, theta: Floats, chunk: Chunk, dynamic: Floats) -> _Shares:
        v = utility(chunk, dynamic, self.design.coefficients(theta))
        nest, scales, surprise = self.nest_of[chunk.alternative], theta[self.first :], np.empty(v.shape)
        nest_occasions(v, nest, scales.copy(), surprise)
        inside = nest == np.arange(len(scales))[:, None, None]
        return _Shares(*choose(chunk, v), np.exp(-surprise) * inside, surprise * inside)

    def _jacobian(self, theta: Floats) -> Floats:
        design, count = self.design, len(theta) - self.first
        jacobian = np.zeros((design.n_columns + count, len(theta)))
        jacobian[: design.n_columns, : self.first] = design.jacobian(theta)
        jacobian[design.n_columns :, self.first :] = np.eye(count)
        return jacobian

    def _sums(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        """The contribution, and the scores by all columns."""
        dynamic = self.design.dynamic_columns(chunk, theta)
        shares, weight = self._shares(theta, chunk, dynamic), chunk.weight
        columns = np.concatenate([dynamic, shares.surprise])
        curved = np.append(self.design.curved, np.ones(len(shares.within), np.bool_))
        size, skipped = self.design.n_columns + len(shares.within), self.design.skipped
        residual = chunk.residual(shares.p)
        sums = column_sums(chunk, columns, shares.p, shares.log_chosen, weight, curved, size, skipped)
        nest = self.nest_of[chunk.alternative]
        chosen_nest = nest[chunk.chosen, np.arange(len(weight))]
        for m, (scale, q) in enumerate(zip(theta[self.first :], shares.within, strict=True)):
            bought, share = chosen_nest == m, (shares.p * (nest == m)).sum(axis=0)
            mix = weight * (share + (bought - share) / scale - bought / scale**2)
            sums.hessian -= column_sums(
                chunk, columns, q, shares.log_chosen, mix, curved, size, skipped
            ).hessian
            inner = chunk.residual(q) * bought
            residual += inner * (1 / scale - 1)
            cross = column_scores(chunk, columns, inner * weight, True, size).sum(axis=0)[skipped:] / scale**2
            row = self.design.n_columns + m - skipped
            sums.hessian[row] += cross  # `by_theta` adds the transpose, and halves the diagonal
            sums.hessian[row, row] += cross[row]
        scores = column_scores(chunk, columns, residual * weight, by_household, size)
        sums.gradient = scores.sum(axis=0)
        return sums, scores

    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        sums, scores = self._sums(theta, chunk, by_household)
        return sums, scores @ self._jacobian(theta)

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        return self._sums(theta, chunk, True)[0]

    def finish(self, theta: Floats, total: Evaluation) -> Evaluation:
        evaluation = by_theta(total, self._jacobian(theta))
        evaluation.hessian[: self.first, : self.first] += self.design.curvature(theta, total.gradient)
        return super().finish(theta, evaluation)

    def report(self, theta: np.ndarray) -> Named:
        return self.design.report(theta) | dict(
            zip(self.parameters.names[self.first :], theta[self.first :], strict=True)
        )

    def starts(self, pilot: Pilot, random: np.random.Generator) -> list[Floats]:
        nests = self.parameters.start[self.first :]
        return [np.append(theta, nests * shrink) for theta in pilot.thetas for shrink in (1.0, 0.5)]

    def nests(self, thetas: Floats) -> tuple[Ints, Floats]:
        return self.nest_of, thetas[self.first :]

    def components(self, theta: Floats, chunk: Chunk, conditional: bool) -> Iterator[Component]:
        shares = self._shares(theta, chunk, self.design.dynamic_columns(chunk, theta))
        yield _NestedComponent(
            1.0, theta[: self.first], shares.p, scales=theta[self.first :], within=shares.within
        )
