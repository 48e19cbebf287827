"""The likelihoods of whether to buy on a trip, and of how much."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.intercepts import Integral, Margin, integrate
from brandchoice.models.likelihood import Evaluation, Likelihood
from brandchoice.models.mixture import refuse_uneven_weights
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Named
from brandchoice.terms.grid import Grid
from brandchoice.terms.history.trips import HalfLife
from brandchoice.terms.parameters import CONSTANTS, Parameter
from brandchoice.terms.restrictions import Restrictions

NODES = 13
LEAST_A, MOST_A = 1e-3, 50.0  # of 1 / dispersion
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(NODES)
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum()) + _NODES**2 / 2


@dataclass(frozen=True, eq=False)
class StageChunk(Chunk):
    y: Floats = field(kw_only=True)  # (n) 1 for a purchase; or the units after the first


class Belief(NamedTuple):
    """About H households' z."""

    z: Floats  # (H, Q)
    probability: Floats  # (H, Q)
    drift: Floats  # (H, P) how its mean moves with θ


class StageLikelihood(Likelihood):
    """Its occasions have one slot each. A household's likelihood is that of all of them, over that of those
    before the period."""

    by_household = learns_from_warmup = True
    may_run_away = True  # a brand that is only ever bought singly is a finding
    offers_per_chunk = 1 << 15

    def __init__(self, design: Design, counts: bool, fixed: Mapping[str, float]) -> None:
        self.title, self.counts, self.spread_at = (
            "How much" if counts else "Whether",
            counts,
            len(design.parameters),
        )
        added = [Parameter(f"sd({CONSTANTS})", "spread", CONSTANTS, start=0.4 if counts else 1.0)]
        added += [Parameter("dispersion", "dispersion", start=1.0, lower=LEAST_A, upper=MOST_A)] * counts
        inverse = {name: 1 / max(value, 1e-9) for name, value in fixed.items() if name == "dispersion"}
        super().__init__(
            design, Restrictions({**fixed, **inverse}).applied_to([*design.parameters.entries, *added])
        )

    def with_past(self, grid: Grid) -> Grid:
        return grid.with_past(True)

    def pack(self, grid: Grid) -> StageChunk:
        chunk, units = (
            self.design.pack(grid),
            np.asarray(grid.sample.panel.units)[grid.modelled(grid.occasion)],
        )
        refuse_uneven_weights(grid, chunk)
        known = {each.name: getattr(chunk, each.name) for each in fields(chunk) if each.init}
        return StageChunk(**known, y=units - 1.0 if self.counts else np.minimum(units, 1.0))

    def _margin(self, theta: Floats, chunk: StageChunk) -> tuple[Margin, Floats]:
        """With all the design's columns."""
        design, count = self.design, len(self.design.alternatives)
        columns = np.concatenate([chunk.static, design.dynamic_columns(chunk, theta)])[:, 0]
        x, eta = design.jacobian(theta)[count:].T @ columns, design.coefficients(theta)[count:] @ columns
        a = float(theta[-1]) if self.counts else 1.0
        return Margin(
            x, eta, chunk.y, float(theta[self.spread_at]), self.counts, a, _NODES, _LOG_WEIGHTS
        ), columns

    def _integral(
        self, margin: Margin, begin: Ints, end: Ints, weight: Floats, each: Floats, hessian: Floats
    ) -> Integral:
        by_theta, by_node = (len(begin), len(hessian)), (len(begin), NODES)
        out = Integral(
            np.empty(len(begin)), np.empty(by_theta), np.empty(by_node), np.empty(by_node), np.empty(by_theta)
        )
        integrate(margin, begin, end, weight, out, each, hessian)
        return out

    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        assert isinstance(chunk, StageChunk)
        (margin, columns), size, weight, begin = (
            self._margin(theta, chunk),
            self.spread_at,
            chunk.household_weight,
            chunk.start[:-1],
        )
        each, lower = np.zeros((4, len(chunk.y))), np.zeros((size + 2, size + 2))
        values, scores = self._integral(margin, begin, chunk.start[1:], weight, each, lower)[:2]
        if chunk.given.any():
            given = self._integral(margin, begin, begin + chunk.given, -weight, each, lower)
            values, scores = values - given.value, scores - given.score
        if self.counts:
            parts = chunk.per_household(_count_terms(chunk.y, margin.a) * chunk.scored)
            values, scores[:, -1] = values + parts[0], scores[:, -1] + parts[1]
            lower[-1, -1] += weight @ parts[2]
        lower[size:, :size] += each[2:] @ margin.x.T
        hessian = lower + np.tril(lower, -1).T
        by_column = np.append(np.zeros(len(self.design.alternatives)), columns @ each[0])
        hessian[:size, :size] += (margin.x * each[1]) @ margin.x.T + self.design.curvature(theta, by_column)
        spread, scores = (
            np.append(np.abs(margin.x).max(axis=1), [2.0, 1.0]),
            (scores * weight[:, None])[:, : len(theta)],
        )
        kept = slice(len(theta))
        return Evaluation(
            float(weight @ values), scores.sum(axis=0), hessian[kept, kept].copy(), spread[kept]
        ), scores

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        return self.with_scores(theta, chunk, True)[0]

    def products(self, theta: Floats, chunk: StageChunk) -> Floats:
        """The weighted sums of products of the linear coefficients' columns."""
        x = self._margin(theta, chunk)[0].x[: self.design.n_linear]
        return (x * chunk.weight) @ x.T

    def belief(self, theta: Floats, grid: Grid | None, rows: Ints, count: int) -> Belief:
        """About `count` households, given the grid's occasions for those in `rows`."""
        belief = Belief(
            np.tile(_NODES, (count, 1)),
            np.tile(_WEIGHTS / _WEIGHTS.sum(), (count, 1)),
            np.zeros((count, len(theta))),
        )
        if grid is not None:
            chunk = self.pack(grid)
            unused = np.zeros((4, len(chunk.y))), np.zeros((self.spread_at + 2,) * 2)
            found = self._integral(
                self._margin(theta, chunk)[0], chunk.start[:-1], chunk.start[1:], np.zeros(len(rows)), *unused
            )
            belief.z[rows], belief.probability[rows], belief.drift[rows] = (
                found.z,
                found.posterior,
                found.drift[:, : len(theta)],
            )
        return belief

    def report(self, theta: np.ndarray) -> Named:
        entries = self.parameters.entries
        named = dict(zip(self.parameters.names, theta, strict=True))
        for each in self.design.smoothing:
            if each.mode == "fixed":
                del named[each.name]
            elif isinstance(each, HalfLife):
                named[each.name] = each.days(named[each.name])
        spread = entries[self.spread_at].name
        named[spread] = named[spread] * np.where(named[spread].real < 0, -1, 1)
        named |= {"dispersion": 1 / theta[-1]} if self.counts else {}
        return {name: named[name] for name in sorted(named, key=lambda name: self._rank(self.meanings[name]))}

    def _rank(self, parameter: Parameter) -> tuple[int, int]:
        """The constants first, and each smoothing constant after its term."""
        position = self.parameters.position
        at = (
            position.get(parameter.term, position[parameter.name])
            if parameter.smoothing
            else position[parameter.name]
        )
        return parameter.term != CONSTANTS or parameter.kind == "spread", 2 * at + parameter.smoothing


def _count_terms(y: Floats, a: float) -> Floats:
    """(3, n) the part of a count's log-likelihood without η, and its two derivatives by a."""
    i = np.arange(int(y.max()))
    share = i / (1 + i * a)
    steps = np.array([np.log1p(i * a) - np.log1p(i), share, -share * share])
    return np.pad(np.cumsum(steps, axis=1), [(0, 0), (1, 0)])[:, y.astype(np.int64)]
