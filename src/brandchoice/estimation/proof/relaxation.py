"""A concave logit whose maximum bounds the likelihood for all smoothing constants in a box.

On [a, b], with t = γ - a and h = b - a, a loyalty column is x0 + t x1 + t(t - h) x2, where x2 depends on
γ but lies between known bounds. Giving the chosen alternative the bound that flatters it, and its rivals
the other, can only raise the likelihood. For a coefficient δ of one sign, δ (1, t, t(t - h)) is then a
non-negative mix of four corners. docs/maxima.md has the argument in full.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Point
from brandchoice.estimation.proof.certificate import dual_bound, well_posed
from brandchoice.kernels.smoothing import DEEP
from brandchoice.models.likelihood import Evaluation, penalised, pooled
from brandchoice.models.logit import by_theta, linear_logit
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Dynamic
from brandchoice.terms.history.filter import Filter, Form
from brandchoice.terms.history.loyalty import Loyalty
from brandchoice.terms.history.term import Spans
from brandchoice.terms.parameters import Ties

Ranges = Mapping[int, tuple[float, float]]  # of the estimated smoothing constants, by position


def spans_of(each: Dynamic, ranges: Ranges, held: Floats) -> Spans:
    return [ranges.get(at, (float(held[at]), float(held[at]))) for at in each.gammas]


def enclosed(
    enclose: Callable[[bool, Floats], None], multiplier: Floats | None, upward: bool, out: Floats
) -> None:
    """A feature's rows from its term's. Where the multiplier is negative, the other bound is the one."""
    enclose(upward, out)
    if multiplier is not None:
        if (negative := multiplier < 0).any():
            enclose(not upward, other := np.empty_like(out))
            np.copyto(out, other, where=negative)
        out *= multiplier


class Relaxation:
    """Its parameters are those of the static columns that aren't skipped, and then each dynamic feature's mix
    of its corners.

    For twins that are `close`, δ1 x(γ1) + δ2 x(γ2) is written as c1 x(γ1) + c2 x[γ1, γ2], whose coefficients
    stay finite as the two merge. The `signs` are then those of c1 and c2.
    """

    def __init__(
        self,
        design: Design,
        held: Floats,
        ranges: Ranges,
        signs: Sequence[float],
        close: tuple[Dynamic, Dynamic] | None = None,
    ) -> None:
        """`held` is any θ: it supplies the parameters that aren't estimated."""
        self.design, self.held, self.signs, self.close = design, held, signs, close
        self.spans = [spans_of(each, ranges, held) for each in design.dynamic]
        self.curved, static = np.ones_like(design.curved), design.first_dynamic - design.skipped
        cones = [self._cone(*each) for each in zip(design.dynamic, self.spans, signs, strict=True)]
        ends = np.cumsum([static, *(cone.shape[1] for cone in cones)]).tolist()
        self.mixes = [slice(*pair) for pair in pairwise(ends)]
        self.basis = np.zeros((design.n_columns, ends[-1]))
        np.fill_diagonal(self.basis[design.skipped : design.first_dynamic], 1.0)
        free = self._static(design.parameters.free.astype(float)) > 0
        self.lower, self.upper = np.zeros(ends[-1]), np.full(ends[-1], np.inf)
        self.lower[:static] = np.where(free, self._static(design.parameters.lower), self._static(held))
        self.upper[:static] = np.where(free, self._static(design.parameters.upper), self._static(held))
        for each, sign, cone, mix in zip(design.dynamic, signs, cones, self.mixes, strict=True):
            self.basis[design.first_dynamic :][each.rows, mix] = cone
            least, most = self._sizes(each, sign)
            if most < np.inf:
                self.lower[mix], self.upper[mix] = (least / most if most else 1.0, 0.0, 0.0), 1.0
        ties, place = design.parameters.ties, (design.column_of - design.skipped).tolist()
        tied = [
            (place[a], place[b]) for a, b in zip(ties.followers, ties.leaders, strict=True) if a < len(place)
        ]
        self.ties = Ties([a for a, _ in tied], [b for _, b in tied])

    def _sizes(self, each: Dynamic, sign: float) -> tuple[float, float]:
        """The least and the most that its coefficient can be, times its sign."""
        entry = self.design.parameters.entries[each.position]
        ends = (entry.lower, entry.upper) if entry.free else (self.held[each.position],) * 2
        least, most = sorted(sign * end for end in ends)
        return max(least, 0.0), most

    def _static(self, theta: Floats) -> Floats:
        return self.design.coefficients(theta)[self.design.skipped : self.design.first_dynamic]

    def _hull(self) -> tuple[float, float]:
        assert self.close
        ends = [end for each in self.close for end in self.spans[self.design.dynamic.index(each)][0]]
        return min(ends), max(ends)

    def _cone(self, each: Dynamic, spans: Spans, sign: float) -> Floats:
        if self.close and each is self.close[1]:
            h = np.ptp(self._hull())  # x[γ1, γ2] = x[a, b] + (γ1 - a) x[b, a, γ1] - (b - γ2) x[b, γ1, γ2]
            return sign * np.array([[1, 1, 1], [0, h, 0], [0, 0, -h]])
        if (most := self._sizes(each, sign)[1]) == np.inf:
            return sign * each.term.corners(spans)
        h = (
            spans[0][1] - spans[0][0]
        )  # a limited coefficient leaves t and t(t - h), each within its own range
        return sign * most * np.diag([1, h, -h * h / 4])

    def start_from(self, theta: Floats) -> Floats:
        """The parameters that give θ's coefficients, as near its constants as the box allows."""
        start, theta = np.zeros(len(self.lower)), theta.copy()
        start[: self.mixes[0].start] = self._static(theta)
        if self.close:
            places = [each.position for each in self.close]
            theta[places] = theta[places].sum(), 0.0
        for each, spans, sign, mix in zip(
            self.design.dynamic, self.spans, self.signs, self.mixes, strict=True
        ):
            (a, b), count, size = spans[0], mix.stop - mix.start, max(0.0, sign * theta[each.position])
            t = min(1.0, max(0.0, (theta[each.gammas[0]] - a) / (b - a))) if b > a else 0.0
            if (most := self._sizes(each, sign)[1]) < np.inf:
                start[mix] = np.array([1.0, t, 4 * t * (1 - t)]) * (size / most if most else 1.0)
            elif count == 4 and len(each.term.rows) == 3:
                start[mix] = size * np.array([(1 - t) ** 3, t**3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t)])
            else:
                start[mix] = size / count
        return np.minimum(np.maximum(start, self.lower), self.upper)

    def nearest_theta(self, mix: Floats) -> Floats:
        """A true model close to a relaxed one."""
        design, coef, theta = self.design, self.basis @ mix, self.held.copy()
        theta[: design.n_linear] = coef[design.column_of]
        moved, sizes = np.zeros((2, len(theta)))
        for each, spans in zip(design.dynamic, self.spans, strict=True):
            own = coef[design.first_dynamic :][each.rows]
            for k, (at, (low, high)) in enumerate(zip(each.gammas, spans, strict=True)):
                place = low + own[each.term.rows.index((k,))] / own[0] if high > low and own[0] else low
                moved[at] += (abs(own[0]) + 1e-300) * min(high, max(low, place))
                sizes[at] += abs(own[0]) + 1e-300
        theta[sizes > 0] = moved[sizes > 0] / sizes[sizes > 0]
        if self.close:
            short, long = self.close
            theta[[short.gammas[0], long.gammas[0]]] = self._hull()
            theta[long.position] /= np.ptp(self._hull())
            theta[short.position] -= theta[long.position]
        return design.parameters.allowed(theta)

    def bound_at(self, point: Point) -> float:
        """Infinity if the point gives none."""
        endless, free = np.isinf(self.upper), np.isinf(self.lower)
        bound = dual_bound(point)
        return (
            bound
            if bound < np.inf and well_posed(point.evaluation.hessian, free, endless & ~free)
            else np.inf
        )

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        design = self.design
        columns = np.empty((design.n_dynamic, *chunk.alternative.shape))
        for each, spans, sign, (prepared, multiplier) in zip(
            design.dynamic, self.spans, self.signs, chunk.prepared, strict=True
        ):
            if self.close and each is self.close[1]:
                _differences(each, prepared, [self._hull(), *spans[1:]], sign > 0, columns[each.rows])
            else:
                enclosed(
                    partial(each.term.enclose, prepared, spans), multiplier, sign > 0, columns[each.rows]
                )
        return linear_logit(chunk, columns, self.basis @ theta, self.curved, design.skipped)

    def finish(self, theta: Floats, total: Evaluation) -> Evaluation:
        # Its parameters have a place for the base's constant, which θ hasn't.
        evaluation = penalised(self.design, theta, by_theta(total, self.basis), self.design.with_constant)
        return pooled(self.ties, evaluation)


def _differences(each: Dynamic, prepared: Filter, spans: Spans, upward: bool, out: Floats) -> None:
    """x[a, b], and then x[b, γ, γ'] as it flatters a positive and a negative coefficient."""
    assert isinstance(each.term, Loyalty)
    each.term.enclose(prepared, spans, not upward, out, Form(DEEP))
    slope, raised = out[1].copy(), out[2].copy()
    each.term.enclose(prepared, spans, upward, out, Form(DEEP))
    out[0], out[1] = slope, raised
