"""The panel mixed logit's simulated likelihood."""

from collections.abc import Iterator
from copy import copy

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.kernels.draws import LANES, Proposal, propose_all
from brandchoice.kernels.mixed import mixed_sums
from brandchoice.models.likelihood import Component, Evaluation, Pilot
from brandchoice.models.logit import choose, household_utility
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
    offers_per_chunk = 1 << 13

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

    def _proposal(
        self, chunk: Chunk, place: tuple[Floats, Floats], draws: int, replicate: int = 0
    ) -> Proposal:
        keys = chunk.remembered("keys", None, lambda: fingerprints(chunk))
        points = sobol_points(len(self.layout.random), draws, self.seed)
        return Proposal(points, (self.seed * 64 + replicate) % 2**63, keys, *map(np.ascontiguousarray, place))

    def _place(self, theta: Floats, chunk: Chunk, dynamic: Floats) -> tuple[Floats, Floats]:
        if not len(self.anchor):
            return laplace(self.layout, theta, chunk, dynamic)

        def refined() -> tuple[Floats, Floats]:
            columns = self.design.dynamic_columns(chunk, self.anchor)
            place = laplace(self.layout, self.anchor, chunk, columns)
            return matched(*self._weighted_draws(self.anchor, chunk, columns, place, USUAL_DRAWS), *place)

        return chunk.remembered("place", self.anchor.tobytes(), refined)

    def _run(
        self, theta: Floats, chunk: Chunk, dynamic: Floats, proposal: Proposal, **outputs: Floats
    ) -> Floats:
        values, nothing = np.empty(chunk.n_households), np.empty((0, 0))
        mixed_sums(
            chunk.static, dynamic, chunk.alternative, chunk.chosen, chunk.start, chunk.household_weight,
            self.design.n_columns, self.layout.mixing(theta, chunk.traits), proposal, self.layout.chain, values,
            *(outputs.get(name, nothing) for name in ("scores", "hessian", "by_draw")),
        )  # fmt: skip
        return values

    def _weighted_draws(
        self, theta: Floats, chunk: Chunk, dynamic: Floats, place: tuple[Floats, Floats], draws: int
    ) -> tuple[Floats, Floats]:
        proposal = self._proposal(chunk, place, draws, replicate=63)
        z, logs = _drawn(proposal)
        self._run(theta, chunk, dynamic, proposal, by_draw=logs)
        return z, normalised(logs, 1)[0]

    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        dynamic, weight = self.design.dynamic_columns(chunk, theta), chunk.household_weight
        scores, lower = np.empty((len(weight), len(theta))), np.zeros((len(theta), len(theta)))
        proposal = self._proposal(chunk, self._place(theta, chunk, dynamic), self.draws)
        values = self._run(theta, chunk, dynamic, proposal, scores=scores, hessian=lower)
        scores *= weight[:, None]
        hessian, spread = lower + np.tril(lower, -1).T, self._spread(theta, chunk, dynamic)
        return Evaluation(float(weight @ values), scores.sum(axis=0), hessian, spread), scores

    def _spread(self, theta: Floats, chunk: Chunk, dynamic: Floats) -> Floats:
        layout, design = self.layout, self.design
        columns = np.concatenate([chunk.static, dynamic])
        apart = (
            np.abs(columns - columns[:, chunk.chosen, np.arange(columns.shape[2])][:, None]) * chunk.offered
        )
        ranges = np.append(np.ones(len(design.alternatives)), apart.max(axis=(1, 2), initial=0.0))
        middle = np.abs(layout.medians(theta))
        latent = ranges @ np.abs(design.jacobian(middle))
        latent *= [middle[e] if layout.is_logged(e) else 1.0 for e in range(len(latent))]
        if layout.scale is not None:
            latent[np.arange(len(latent)) != layout.scale] *= middle[layout.scale]
        sizes = np.concatenate([np.ones(1 + len(layout.random)), np.abs(chunk.traits).max(axis=0)])
        return latent[layout.latent] * sizes[layout.basis]

    def replicates(self, theta: Floats, count: int, chunk: Chunk) -> Floats:
        """(count, BUCKETS) the log-likelihood under fresh draws, in groups whose errors are independent."""
        dynamic = self.design.dynamic_columns(chunk, theta)
        proposals = [
            self._proposal(chunk, self._place(theta, chunk, dynamic), self.draws, 1 + k) for k in range(count)
        ]
        values = [self._run(theta, chunk, dynamic, each) * chunk.household_weight for each in proposals]
        return np.array([np.bincount(proposals[0].keys % BUCKETS, each, BUCKETS) for each in values])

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
            scale, others = (
                max(abs(plain[layout.scale]), 0.1 * units[layout.scale]),
                slice(self.design.n_linear),
            )
            middle[others], units[others] = middle[others] / scale, units[others] / scale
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
        return self._weighted_draws(
            theta, chunk, dynamic, self.using(draws, theta)._place(theta, chunk, dynamic), draws
        )

    def household_thetas(
        self, thetas: Floats, chunk: Chunk, past: Chunk | None, random: np.random.Generator
    ) -> Floats:
        layout, centre, same = self.layout, thetas.mean(axis=1), (thetas == thetas[:, :1]).all()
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
        varying = list(range(design.n_linear)) if layout.scale in layout.random else layout.random
        x = np.stack([design.column(chunk, dynamic, e) for e in varying])
        edges = [
            0,
            *(2 * 4**k for k in range(12) if conditional and 2 * 4**k <= position.max()),
            len(position),
        ]
        for begin, end in zip(edges, edges[1:], strict=False):
            place = laplace(layout, theta, chunk, dynamic, (position < begin) * 1.0)
            # One set of draws for all, since keys made from later choices would let those affect the answer.
            proposal = self._proposal(chunk, place, 2 * USUAL_DRAWS)._replace(
                keys=np.zeros(len(place[0]), np.int64)
            )
            z, logs = _drawn(proposal)
            thetas = np.moveaxis(layout.thetas_at(theta, chunk.traits, z), 2, 0)

            def under(own: Floats) -> tuple[Floats, Floats]:
                return choose(chunk, household_utility(design, chunk, dynamic, own, varying, x))

            logs = chunk.per_occasion(logs.T)
            if conditional:
                logs += chunk.before_each(np.array([under(own)[1] for own in thetas]))
            weights = normalised(logs, 0)[0] * ((position >= begin) & (position < end))
            for weight, own in zip(weights, thetas, strict=True):
                yield Component(weight, own, under(own)[0])


def _drawn(proposal: Proposal) -> tuple[Floats, Floats]:
    z = np.empty((len(proposal.keys), *proposal.points.shape))
    log_weight = np.empty((len(z), z.shape[2]))
    propose_all(proposal, z, log_weight)
    return z, log_weight
