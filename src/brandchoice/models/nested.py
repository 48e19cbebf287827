"""The nested logit, with utilities divided by λ inside each nest.

With q the shares within a nest, P the nests' shares and Y the chosen nest, give each λ the column
-log q on its own nest. The Hessian is then a sum of the plain logit's covariance matrices:

    -Cov_p + Σ_nests (P + (Y - P)/λ - Y/λ²) Cov_q - (s e' + e s')/λ

where s is the score of log q in the chosen nest, and e picks that nest's λ.

Where nests overlap, the model is a nested logit of the alternatives' copies. Which copy was chosen isn't
seen, so Y is its probability, and the Hessian gains the variance of the score over the copies.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from brandchoice.arrays import Floats, Ints, normalised
from brandchoice.errors import BrandChoiceError
from brandchoice.kernels.lanes import ABSENT
from brandchoice.kernels.nests import nest_occasions
from brandchoice.models.components import Component, Response
from brandchoice.models.likelihood import Evaluation, Likelihood, Pilot
from brandchoice.models.logit import by_theta, choose, column_scores, column_sums, utility
from brandchoice.models.model import Model, Settings, refuse_wtp
from brandchoice.models.nests import Copies, Nests
from brandchoice.options import names_of, settle
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Named
from brandchoice.terms.parameters import Parameter

LOWEST, HIGHEST = 0.01, 10.0  # of λ


@dataclass(frozen=True)
class Nested(Model):
    """The nested logit or, where nests overlap, the cross-nested logit.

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
        members = {name: sorted({*map(design.find_alternative, each)}) for name, each in self.nests.items()}
        sizes = set(map(len, members.values()))
        if max(sizes, default=0) < 2 or len(design.alternatives) in sizes:
            raise BrandChoiceError("A nest needs at least two alternatives, and must leave at least one out.")
        return NestedLogit(design, Nests(design.alternatives, members))


@dataclass(frozen=True)
class _Shares:
    """Of the copies."""

    copies: Copies
    dynamic: Floats
    p: Floats  # (W', n)
    log_chosen: Floats  # (n) of the alternative
    which: Floats  # (C, n) the probability that each of its copies was the one
    within: Floats  # (M, W', n) q, which is 0 outside the nest
    surprise: Floats  # (M, W', n) -log q


@dataclass(frozen=True)
class _NestedComponent(Component):
    scales: Floats = field(kw_only=True)  # (M, 1, 1) λ
    within: Floats = field(kw_only=True)  # (M, W, n) q
    through: Floats = field(kw_only=True)  # (M, W, n) the part of each slot's probability that a nest gives

    def response(self, shift: Floats) -> Response:
        """A slot that multiplies a nest's sum by g multiplies that nest's odds by g^λ, and those of each
        other member by g^(λ - 1)."""
        inner, alone = np.minimum(shift / self.scales, 300.0), 1 - self.through.sum(axis=0)
        log_g = np.log1p(np.maximum(self.within * np.expm1(inner), 1e-16 - 1))
        apart = alone * np.expm1(np.minimum(shift, 300.0))
        nests = (self.p * self.through).sum(axis=1, keepdims=True)
        grown = (nests * np.expm1(self.scales * log_g)).sum(axis=0) + self.p * apart
        own = (self.through * np.expm1(inner + (self.scales - 1) * log_g)).sum(axis=0) + apart
        mates = np.expm1((self.scales - 1) * log_g) / (1 + grown)
        return Response(
            (own - grown) / (1 + grown), -grown / (1 + grown), list(zip(self.through, mates, strict=True))
        )


class NestedLogit(Likelihood):
    """θ is the design's, then each λ, then the allocations. Its columns are a constant for each copy, the
    design's other columns, and each λ's."""

    def __init__(self, design: Design, layout: Nests) -> None:
        self.title = "Cross-nested logit" if layout.shared else "Nested logit"
        scales = [
            Parameter(f"nest[{name}]", "nest", start=1.0, lower=LOWEST, upper=HIGHEST)
            for name in layout.names
        ]
        entries = [*design.parameters.entries, *scales, *layout.parameters]
        super().__init__(design, design.restrictions.applied_to(entries))
        self.layout, self.first = layout, len(design.parameters)
        self.scales = slice(self.first, self.first + len(scales))
        self.parts = slice(self.scales.stop, None)
        self.columns = np.append(layout.owner, np.arange(len(design.alternatives), design.n_columns))

    def _shares(self, theta: Floats, chunk: Chunk) -> _Shares:
        layout, scales = self.layout, theta[self.scales].copy()
        copies = chunk.remembered("copies", layout, partial(layout.copies, chunk))
        dynamic, coef = (
            self.design.dynamic_columns(chunk, theta),
            self.design.coefficients(theta)[self.columns],
        )
        if layout.shared:
            dynamic = dynamic.take(copies.source, axis=1)
            coef[: len(layout.owner)] += layout.logs(theta[self.parts])
        v = utility(copies.chunk, dynamic, coef)
        surprise = np.empty(v.shape)
        nest_occasions(v, copies.nest, scales, surprise)
        own = np.take_along_axis(v, copies.chosen, axis=0)
        which, others = normalised(np.where(copies.exists, own - own[0], ABSENT), 0)
        p, log_first = choose(copies.chunk, v)
        inside = copies.nest == np.arange(len(scales))[:, None, None]
        return _Shares(
            copies, dynamic, p, log_first + others, which, np.exp(-surprise) * inside, surprise * inside
        )

    def _jacobian(self, theta: Floats) -> Floats:
        layout, size = self.layout, len(self.columns)
        jacobian = np.zeros((size + len(layout.names), len(theta)))
        jacobian[:size, : self.first] = self.design.jacobian(theta)[self.columns]
        jacobian[size:, self.scales] = np.eye(len(layout.names))
        jacobian[: len(layout.owner), self.parts] = layout.slopes(theta[self.parts])
        return jacobian

    def _sums(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        """The contribution, and the scores by all columns."""
        shares, weight, scales = self._shares(theta, chunk), chunk.weight, theta[self.scales]
        copies, columns = shares.copies, np.concatenate([shares.dynamic, shares.surprise])
        curved = np.append(self.design.curved, np.ones(len(scales), np.bool_))
        size, skipped = len(self.columns) + len(scales), self.design.skipped * (not self.layout.shared)
        inside = copies.nest == np.arange(len(scales))[:, None, None]
        picks = np.arange(len(shares.p))[:, None] == copies.chosen[:, None]  # (C, W', n)

        def spread_of(p: Floats, weight: Floats) -> Evaluation:
            return column_sums(copies.chunk, columns, p, shares.log_chosen, weight, curved, size, skipped)

        def scores_of(residual: Floats, by_household: bool) -> Floats:
            return column_scores(copies.chunk, columns, residual, by_household, size)

        def within(y: Floats) -> Floats:
            """(M, W', n) y - q in the nests that were chosen."""
            own = y * inside
            return own - shares.within * own.sum(axis=1, keepdims=True)

        sums, y = spread_of(shares.p, weight), (picks * shares.which[:, None]).sum(axis=0)
        inner = within(y)
        for m, (scale, q) in enumerate(zip(scales, shares.within, strict=True)):
            bought, share = ((each * inside[m]).sum(axis=0) for each in (y, shares.p))
            sums.hessian -= spread_of(
                q, weight * (share + (bought - share) / scale - bought / scale**2)
            ).hessian
            cross = scores_of(inner[m] * weight, True).sum(axis=0)[skipped:] / scale**2
            row = len(self.columns) + m - skipped
            sums.hessian[row] += cross  # `by_theta` adds the transpose, and halves the diagonal
            sums.hessian[row, row] += cross[row]
        for one, other in combinations(range(len(picks)), 2):
            apart = picks[one] * 1.0 - picks[other]
            rows = scores_of(apart + np.tensordot(1 / scales - 1, within(apart), 1), False)
            sums.hessian -= np.tril((rows.T * (weight * shares.which[one] * shares.which[other])) @ rows)
        scores = scores_of((y - shares.p + np.tensordot(1 / scales - 1, inner, 1)) * weight, by_household)
        sums.gradient = scores.sum(axis=0)
        return sums, scores

    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        sums, scores = self._sums(theta, chunk, by_household)
        return sums, scores @ self._jacobian(theta)

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        return self._sums(theta, chunk, True)[0]

    def finish(self, theta: Floats, total: Evaluation) -> Evaluation:
        evaluation, count = by_theta(total, self._jacobian(theta)), len(self.layout.owner)
        by_column = total.gradient[count - len(self.design.alternatives) :]
        evaluation.hessian[: self.first, : self.first] += self.design.curvature(theta, by_column)
        bends = total.gradient[:count] @ self.layout.slopes(theta[self.parts], 2)
        evaluation.hessian[self.parts, self.parts] += np.diag(bends)
        return super().finish(theta, evaluation)

    def report(self, theta: np.ndarray) -> Named:
        scales = dict(zip(self.parameters.names[self.scales], theta[self.scales], strict=True))
        return self.design.report(theta) | scales | self.layout.allocations(theta[self.parts])

    @cached_property
    def meanings(self) -> dict[str, Parameter]:
        names = (f"allocation{label}" for label in self.layout.labels)
        parts = zip(names, self.layout.parameters, strict=True)
        return {name: replace(each, name=name) for name, each in parts} | self.parameters.by_reported_name

    def starts(self, pilot: Pilot, random: np.random.Generator) -> list[Floats]:
        """At λ = 1 the allocations do nothing, so overlapping nests start below it, and from either side."""
        starts = []
        for theta in pilot.thetas:
            for scale, lean in ((0.7, 0.5), (0.4, 1.5)) if self.layout.shared else ((1.0, 1.0), (0.5, 1.0)):
                start = np.append(theta, self.parameters.start[self.first :])
                start[self.scales], start[self.parts] = scale, lean * start[self.parts]
                starts.append(start)
        return starts

    def nests(self, thetas: Floats) -> tuple[Ints, Floats, Floats]:
        logs = np.vstack([self.layout.logs(thetas[self.parts]), np.full(thetas.shape[1], ABSENT)])
        return self.layout.nest_of[self.layout.copy_of], logs[self.layout.copy_of], thetas[self.scales]

    def components(self, theta: Floats, chunk: Chunk, conditional: bool) -> Iterator[Component]:
        shares = self._shares(theta, chunk)
        gathered = partial(shares.copies.gathered, slots=len(chunk.alternative))
        p, inside = gathered(shares.p), shares.copies.nest == np.arange(len(shares.within))[:, None, None]
        yield _NestedComponent(
            1.0,
            theta[: self.first],
            p,
            scales=theta[self.scales, None, None],
            within=gathered(shares.within),
            through=gathered(shares.p * inside) / np.maximum(p, 1e-300),
        )
