"""The panel mixed logit's simulated likelihood."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import pairwise

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.draws import LANES, Proposal, propose_all
from brandchoice.kernels.logit import softmax
from brandchoice.kernels.mixed import mixed_sums
from brandchoice.models.likelihood import Component, Evaluation, Pilot
from brandchoice.models.mixing import Layout
from brandchoice.models.mixture import Mixture, draw_from, normalised
from brandchoice.models.proposals import fingerprints, laplace, matched, sobol_points
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Named

USUAL_DRAWS = 256  # for matching moments, predicting, and a household's posterior
BUCKETS = 512


def power_of_two(draws: float) -> int:
    return max(LANES, 1 << (int(np.ceil(draws)) - 1).bit_length())


class MixedLogit(Mixture):
    """Draws are placed by the posterior at `anchor`. Without one they follow θ, which keeps the value
    accurate far from the optimum, but makes the derivatives only estimates of its own."""

    title = "Mixed logit"
    offers_per_chunk = 10_000
    by_scores = False  # the outer product of the scores stands in for the Hessian

    def __init__(self, layout: Layout, asked_draws: int | None, n_starts: int | None, seed: int) -> None:
        super().__init__(layout.design, layout.parameters)
        self.layout, self.traits = layout, layout.traits
        self.has_brand_tastes = layout.random[0] < len(layout.design.with_constant)
        self.asked_draws, self.n_starts, self.seed = asked_draws, n_starts, seed
        self.draws, self.anchor = USUAL_DRAWS, np.empty(0)

    def using(self, draws: int, anchor: Floats | None = None) -> "MixedLogit":
        other = copy(self)
        other.draws, other.anchor = draws, np.empty(0) if anchor is None else anchor
        return other

    def with_outer_product(self) -> "MixedLogit":
        other = copy(self)
        other.by_scores = True
        return other

    def _proposal(
        self, chunk: Chunk, place: tuple[Floats, Floats], draws: int, replicate: int = 0
    ) -> Proposal:
        points = sobol_points(len(self.layout.random), draws, self.seed)
        return Proposal(
            points, (self.seed * 64 + replicate) % 2**63, _keys(chunk), *map(np.ascontiguousarray, place)
        )

    def _place(
        self, theta: Floats, chunk: Chunk, dynamic: Floats
    ) -> tuple[tuple[Floats, Floats], Floats | None]:
        """The centre and root of each household's draws, and with an anchor, how the centre drifts with θ."""
        if not len(self.anchor):
            return laplace(self.layout, theta, chunk, dynamic), None

        def refined() -> tuple[Floats, Floats, Floats]:
            columns = self.design.dynamic_columns(chunk, self.anchor)
            place = laplace(self.layout, self.anchor, chunk, columns)
            proposal = self._proposal(chunk, place, USUAL_DRAWS, replicate=63)
            z, logs = _drawn(proposal)
            hessians = self._run(self.anchor, chunk, columns, proposal, True, logs)[2]
            return *matched(z, normalised(logs, 1)[0], *place), self.layout.drift(hessians)

        centre, root, drift = chunk.remembered("place", self.anchor.tobytes(), refined)
        return (centre + drift @ (theta - self.anchor), root), drift

    def _run(
        self,
        theta: Floats,
        chunk: Chunk,
        dynamic: Floats,
        proposal: Proposal,
        derivatives: bool = False,
        by_draw: Floats | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        """Each household's log-likelihood and, if asked for, its score and Hessian."""
        mixing = self.layout.mixing(theta, chunk.traits)
        values = np.empty(chunk.n_households)
        shape = (len(values) * derivatives, len(mixing.theta))
        scores, hessians = np.empty(shape), np.empty((*shape, shape[1]))
        mixed_sums(
            chunk.static,
            dynamic,
            chunk.alternative,
            chunk.chosen,
            chunk.start,
            self.design.n_columns,
            mixing,
            proposal,
            self.layout.chain,
            values,
            scores,
            hessians,
            np.empty((0, 0)) if by_draw is None else by_draw,
        )
        return values, scores, hessians

    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        layout, weight = self.layout, chunk.household_weight
        dynamic = self.design.dynamic_columns(chunk, theta)
        place, drift = self._place(theta, chunk, dynamic)
        values, scores, hessians = self._run(
            theta, chunk, dynamic, self._proposal(chunk, place, self.draws), True
        )
        scores, hessians = layout.sliding(
            theta, scores, hessians, layout.drift(hessians) if drift is None else drift
        )
        if self.by_scores:
            hessians = -scores[:, :, None] * scores[:, None]
        scores *= weight[:, None]
        hessian = np.tensordot(weight, hessians, 1)
        spread = self._spread(theta, chunk, dynamic)
        return Evaluation(float(weight @ values), scores.sum(axis=0), hessian, spread), scores

    def _values(self, theta: Floats, chunk: Chunk, replicates: Iterable[int]) -> Floats:
        """(replicates, H) weighted log-likelihoods, each under its own shift of the draws."""
        dynamic = self.design.dynamic_columns(chunk, theta)
        place = self._place(theta, chunk, dynamic)[0]
        proposals = (self._proposal(chunk, place, self.draws, replicate) for replicate in replicates)
        return (
            np.array([self._run(theta, chunk, dynamic, each)[0] for each in proposals])
            * chunk.household_weight
        )

    def value(self, theta: Floats, chunk: Chunk) -> float:
        return float(self._values(theta, chunk, [0]).sum())

    def replicates(self, theta: Floats, count: int, chunk: Chunk) -> Floats:
        """(count, BUCKETS) the log-likelihood under fresh draws, in groups whose errors are independent."""
        values = self._values(theta, chunk, range(1, count + 1))
        return np.array([np.bincount(_keys(chunk) % BUCKETS, each, BUCKETS) for each in values])

    def _spread(self, theta: Floats, chunk: Chunk, dynamic: Floats) -> Floats:
        layout, design = self.layout, self.design
        static = chunk.remembered("ranges", None, lambda: _ranges(chunk, chunk.static))
        ranges = np.concatenate([np.ones(len(design.alternatives)), static, _ranges(chunk, dynamic)])
        middle = np.abs(layout.medians(theta))
        latent = ranges @ np.abs(design.jacobian(middle))
        latent *= [middle[e] if layout.is_logged(e) else 1.0 for e in range(len(latent))]
        if layout.scale is not None:
            latent[np.arange(len(latent)) != layout.scale] *= middle[layout.scale]
        sizes = np.concatenate([np.ones(1 + len(layout.random)), np.abs(chunk.traits).max(axis=0)])
        return latent[layout.latent] * sizes[layout.basis]

    def report(self, theta: np.ndarray) -> Named:
        return self.layout.report(theta)

    def segments(self, theta: np.ndarray) -> dict[str, Named]:
        middle, layout = self.layout.medians(theta), self.layout
        if layout.scale is not None:
            middle[layout.scale] = -1.0  # the rest are amounts of money already
        return {"": self.design.report(middle)}

    def in_units_of(self, name: str) -> list[int]:
        at = self.parameters.position[name]
        return [] if self.layout.is_logged(at) else np.flatnonzero(self.layout.latent == at).tolist()

    def starts(self, pilot: Pilot, random: np.random.Generator) -> list[Floats]:
        count = self.n_starts or (3 if self.parameters.smoothing else 1)
        widths = [0.5] * len(pilot.thetas) + random.uniform(0.1, 1.5, count).tolist()
        return [
            self._start(pilot.thetas[k % len(pilot.thetas)], pilot.units, widths[k]) for k in range(count)
        ]

    def _start(self, plain: Floats, units: Floats, width: float) -> Floats:
        layout, theta = self.layout, self.parameters.start
        middle, units = plain.copy(), units.copy()
        if layout.scale is not None:
            scale = max(abs(plain[layout.scale]), 0.1 * units[layout.scale])
            others = slice(self.design.n_linear)
            middle[others] = middle[others] / scale
            units[others] = units[others] / scale
            middle[layout.scale], units[layout.scale] = scale, 0.5 * scale
        for q, e in enumerate(layout.random):
            size = max(abs(middle[e]), 0.1 * units[e])
            diagonal = (layout.latent == e) & (layout.basis == 1 + q)
            theta[diagonal] = width * (1.0 if layout.is_logged(e) else max(size, units[e]))
            middle[e] = np.log(size) if layout.is_logged(e) else size if layout.link[e] else middle[e]
        theta[: len(middle)] = middle
        return theta

    def posterior(self, theta: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
        z, weights = self._posterior_draws(theta, chunk, 4 * USUAL_DRAWS)
        return self.layout.thetas_at(theta, chunk.traits, z), weights

    def _posterior_draws(self, theta: Floats, chunk: Chunk, draws: int) -> tuple[Floats, Floats]:
        dynamic = self.design.dynamic_columns(chunk, theta)
        proposal = self._proposal(chunk, self.using(draws, theta)._place(theta, chunk, dynamic)[0], draws)
        z, logs = _drawn(proposal)
        self._run(theta, chunk, dynamic, proposal, by_draw=logs)
        return z, normalised(logs, 1)[0]

    def household_thetas(
        self, thetas: Floats, chunk: Chunk, past: Chunk | None, random: np.random.Generator
    ) -> Floats:
        layout = self.layout
        centre = thetas.mean(axis=1)
        same = (thetas == thetas[:, :1]).all()
        z = random.normal(size=(chunk.n_households, len(layout.random), thetas.shape[1] if same else 1))
        if past is not None:
            drawn, weights = self._posterior_draws(centre, past, USUAL_DRAWS)
            known = np.searchsorted(chunk.keys, past.keys)
            z[known] = np.take_along_axis(drawn, draw_from(weights, z.shape[2], random)[:, None], axis=2)
        if same:
            return layout.thetas_at(centre, chunk.traits, z)
        if past is not None:  # a household's own choices pin its coefficients down, so its z moves against θ
            modes = np.dstack(
                [
                    laplace(layout, t, past, self.design.dynamic_columns(past, t))[0]
                    for t in (centre, *thetas.T)
                ]
            )
            z = np.tile(z, thetas.shape[1])
            z[known] += modes[:, :, 1:] - modes[:, :, :1]
        return np.dstack(
            [layout.thetas_at(t, chunk.traits, z[:, :, [r % z.shape[2]]]) for r, t in enumerate(thetas.T)]
        )

    def components(self, theta: Floats, chunk: Chunk, conditional: bool) -> Iterator[Component]:
        """Given earlier purchases, draws are placed anew each time the history has grown fourfold."""
        layout, design, position = self.layout, self.design, chunk.position
        dynamic = design.dynamic_columns(chunk, theta)
        base, x = layout.split_utility(theta, chunk, dynamic)
        household = chunk.per_occasion(np.arange(chunk.n_households))
        renewals = [2 * 4**k for k in range(12) if conditional and 2 * 4**k <= position.max()]
        stages, logs = [], np.empty((2 * USUAL_DRAWS, len(position)))
        for begin, end in pairwise([0, *renewals, len(position)]):
            place = laplace(layout, theta, chunk, dynamic, begin)
            # One set of draws for all, since keys made from later choices would let those affect the answer.
            proposal = self._proposal(chunk, place, 2 * USUAL_DRAWS)._replace(
                keys=np.zeros(len(place[0]), np.int64)
            )
            z, prior = _drawn(proposal)
            stages.append(np.moveaxis(layout.thetas_at(theta, chunk.traits, z), 2, 0))
            now = np.flatnonzero((position >= begin) & (position < end))
            logs[:, now] = prior.T[:, household[now]]
            if conditional:
                seen = np.flatnonzero(position < end)
                parts = base.take(seen, axis=1), x.take(seen, axis=2), chunk.chosen[seen], household[seen]
                at = np.searchsorted(seen, now)
                for row, own in zip(logs, stages[-1], strict=True):
                    running = np.append(0.0, np.cumsum(self._under(*parts, own)[1]))
                    row[now] += running[at] - running[at - position[now]]
        rows = np.searchsorted(renewals, position, side="right") * chunk.n_households + household
        for draw, weight in enumerate(normalised(logs, 0)[0]):
            own = np.concatenate([stage[draw] for stage in stages])
            yield Component(weight, own, self._under(base, x, chunk.chosen, rows, own)[0], rows=rows)

    def _under(self, base: Floats, x: Floats, chosen: Ints, rows: Ints, own: Floats) -> tuple[Floats, Floats]:
        """Probabilities, and the log of the chosen one, with each occasion's coefficients in own[rows]."""
        v = base + np.einsum("kjn,kn->jn", x, own[:, self.layout.varying].T.take(rows, axis=1))
        v, log_chosen = np.ascontiguousarray(v), np.empty(len(rows))
        softmax(v, chosen, log_chosen)
        return v, log_chosen


def _ranges(chunk: Chunk, columns: Floats) -> Floats:
    apart = columns - columns[:, chunk.chosen, np.arange(columns.shape[2])][:, None]
    return np.abs(apart * chunk.offered).max(axis=(1, 2), initial=0.0)


def _keys(chunk: Chunk) -> Ints:
    return chunk.remembered("keys", None, lambda: fingerprints(chunk))


def _drawn(proposal: Proposal) -> tuple[Floats, Floats]:
    z = np.empty((len(proposal.keys), *proposal.points.shape))
    log_weight = np.empty((len(z), z.shape[2]))
    propose_all(proposal, z, log_weight)
    return z, log_weight
