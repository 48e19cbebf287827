"""The panel mixed logit's simulated likelihood."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
lazy from scipy.special import ndtri

from brandchoice.arrays import Floats, Ints, normalised
from brandchoice.kernels.draws import LANES, POINT_BITS, Proposal, propose_all
from brandchoice.kernels.luck import POSTERIOR, TASTES, Luck
from brandchoice.kernels.mixed import Integrals, mixed_sums
from brandchoice.kernels.one_step import Predictions
from brandchoice.models.components import Shifts
from brandchoice.models.likelihood import Evaluation, Evidence, Pilot
from brandchoice.models.mixed.layout import Layout
from brandchoice.models.mixed.motion import Motion
from brandchoice.models.mixed.prediction import predictions
from brandchoice.models.mixed.proposals import Place, effort, fingerprints, laplace, matched, sobol_points
from brandchoice.models.mixture import Mixture, draw_from
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Named
from brandchoice.terms.grid import Grid
from brandchoice.terms.parameters import Parameter

USUAL_DRAWS = 256  # for matching moments, and a household's posterior
MAX_DRAWS = 1 << 17
BUCKETS = 512
DEFENSIVE = 0.25  # the share of draws that cover the prior, where any do


def power_of_two(draws: float) -> int:
    return max(LANES, 1 << (int(np.ceil(draws)) - 1).bit_length())


class MixedLogit(Mixture):
    """Draws are placed by the posterior at `anchor`. Without one they follow θ, which keeps the value
    accurate far from the optimum, but makes the derivatives only estimates of its own."""

    title = "Mixed logit"
    offers_per_chunk = 10_000
    prediction_draws = 2 * USUAL_DRAWS
    by_scores = False  # the outer product of the scores stands in for the Hessian

    def __init__(
        self,
        layout: Layout,
        asked_draws: int | None,
        n_starts: int | None,
        seed: int,
        learns_from_warmup: bool,
    ) -> None:
        super().__init__(layout.design, layout.parameters)
        self.layout, self.traits, self.learns_from_warmup = layout, layout.traits, learns_from_warmup
        design = layout.design
        constants = sum(e < len(design.with_constant) for e in layout.random)
        self.has_brand_tastes = constants >= len(design.alternatives) - 1
        self.asked_draws, self.n_starts, self.seed = asked_draws, n_starts, seed
        self.draws = USUAL_DRAWS
        self.anchor: Floats | None = None
        self.defensive = bool(layout.link.any())  # a link skews the posteriors

    def pack(self, grid: Grid) -> Chunk:
        chunk = super().pack(grid)
        past = grid.past(self.learns_from_warmup) if np.any(grid.given) else None
        if past is None:
            return chunk
        return replace(chunk, past=self.design.pack(past, chunk.traits[chunk.given > 0]))

    def using(self, draws: int, anchor: Floats | None = None) -> MixedLogit:
        other = copy(self)
        other.draws, other.anchor = draws, anchor
        return other

    def for_errors(self) -> MixedLogit:
        other = copy(self)
        other.prediction_draws = LANES
        return other

    def defended(self) -> MixedLogit:
        other = copy(self)
        other.defensive = True
        return other

    def with_outer_product(self) -> MixedLogit:
        other = copy(self)
        other.by_scores = True
        return other

    def _proposal(self, keys: Ints, place: Place, draws: int, replicate: int = 0) -> Proposal:
        counts = np.minimum(np.full(len(keys), draws) * place.effort, MAX_DRAWS)
        points = sobol_points(len(self.layout.random), int(counts.max()), self.seed)
        moved = place.moved or (np.eye(len(points)), np.zeros(place.centre.shape))
        centre, root, stretch, shift = map(np.ascontiguousarray, (place.centre, place.root, *moved))
        stream = (self.seed * 64 + replicate) % 2**63
        wide, tapered = DEFENSIVE * self.defensive, place.matched and not self.defensive
        return Proposal(points, counts, stream, keys, centre, root, wide, stretch, shift, tapered)

    def _place(self, theta: Floats, chunk: Chunk, dynamic: Floats) -> tuple[Place, Floats | None]:
        """Where each household's draws go and, with an anchor, how they drift with θ."""
        if (anchor := self.anchor) is None:
            return laplace(self.layout, theta, chunk, dynamic), None

        motion = self._motion(theta)

        def refined() -> tuple[Place, Floats]:
            columns = self.design.dynamic_columns(chunk, anchor)
            place = laplace(self.layout, anchor, chunk, columns)
            proposal = self._proposal(_keys(chunk), place, USUAL_DRAWS, replicate=63)
            z, logs = _drawn(proposal)
            hessians = self._run(anchor, chunk, columns, proposal, motion, logs)[2]
            place = matched(z, normalised(logs, 1)[0], place)
            if self.defensive:
                z, weights = self._weighted(anchor, chunk, columns, place, 2 * USUAL_DRAWS, replicate=62)
                place = matched(z, weights, place)._replace(effort=effort(weights))
            return place, motion.drift(hessians)

        place, drift = chunk.remembered("place", (anchor.tobytes(), self.defensive), refined)
        return place._replace(moved=motion.moved(theta, anchor, chunk.traits, drift)), drift

    def _motion(self, theta: Floats) -> Motion:
        return Motion.at(self.layout, theta if self.anchor is None else self.anchor)

    def _run(
        self,
        theta: Floats,
        chunk: Chunk,
        dynamic: Floats,
        proposal: Proposal,
        motion: Motion | None = None,
        by_draw: Floats | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        """Each household's log-likelihood and, with a `motion`, its score and Hessian by θ and τ."""
        mixing = self.layout.mixing(theta, chunk.traits, motion.products if motion else ())
        values = np.empty(chunk.n_households)
        shape = (len(values) if motion else 0, len(mixing.theta))
        scores, hessians = np.empty(shape), np.empty((*shape, shape[1]))
        logs = np.empty((0, 0)) if by_draw is None else by_draw
        mixed_sums(
            chunk.static,
            dynamic,
            chunk.alternative,
            chunk.chosen,
            chunk.start,
            self.design.unseen_weights(chunk, theta),
            self.layout.kappa(theta),
            self.design.n_columns,
            mixing,
            proposal,
            self.layout.chain,
            Integrals(values, motion is not None, scores, hessians, by_draw is not None, logs),
        )
        return values, *(
            motion.holding(theta, chunk.traits, scores, hessians) if motion else (scores, hessians)
        )

    def _integrals(self, theta: Floats, chunk: Chunk, dynamic: Floats) -> tuple[Floats, Floats, Floats]:
        """The log of each household's integral over all the chunk's occasions, with its derivatives."""
        place, drift = self._place(theta, chunk, dynamic)
        motion, proposal = self._motion(theta), self._proposal(_keys(chunk), place, self.draws)
        values, scores, hessians = self._run(theta, chunk, dynamic, proposal, motion)
        return values, *motion.sliding(
            theta, scores, hessians, motion.drift(hessians) if drift is None else drift
        )

    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        weight, dynamic = chunk.household_weight, self.design.dynamic_columns(chunk, theta)
        values, scores, hessians = whole = self._integrals(theta, chunk, dynamic)
        if chunk.past:
            # This integral is subtracted, so a climb would seek out any mass that its draws miss.
            given = self.defended()._integrals(
                theta, chunk.past, self.design.dynamic_columns(chunk.past, theta)
            )
            for total, part in zip(whole, given, strict=True):
                total[chunk.given > 0] -= part
        if self.by_scores:
            hessians = -scores[:, :, None] * scores[:, None]
        scores *= weight[:, None]
        hessian = np.tensordot(weight, hessians, 1)
        spread = self._spread(theta, chunk, dynamic)
        return Evaluation(float(weight @ values), scores.sum(axis=0), hessian, spread), scores

    def _values(self, theta: Floats, chunk: Chunk, replicates: Sequence[int]) -> Floats:
        """(replicates, H) log-likelihoods, each under its own shift of the draws."""
        dynamic = self.design.dynamic_columns(chunk, theta)
        place = self._place(theta, chunk, dynamic)[0]
        proposals = (self._proposal(_keys(chunk), place, self.draws, replicate) for replicate in replicates)
        values = np.array([self._run(theta, chunk, dynamic, each)[0] for each in proposals])
        if chunk.past:
            values[:, chunk.given > 0] -= self.defended()._values(theta, chunk.past, replicates)
        return values

    def value(self, theta: Floats, chunk: Chunk) -> float:
        return float(self._values(theta, chunk, [0])[0] @ chunk.household_weight)

    def replicates(self, theta: Floats, count: int, chunk: Chunk) -> Floats:
        """(count, BUCKETS) the log-likelihood under fresh draws, in groups whose errors are independent."""
        values = self._values(theta, chunk, range(1, count + 1)) * chunk.household_weight
        return np.array([np.bincount(_keys(chunk) % BUCKETS, each, BUCKETS) for each in values])

    def _spread(self, theta: Floats, chunk: Chunk, dynamic: Floats) -> Floats:
        layout, design = self.layout, self.design
        static = chunk.remembered("ranges", None, lambda: _ranges(chunk, chunk.static))
        ranges = np.concatenate([np.ones(len(design.alternatives)), static, _ranges(chunk, dynamic)])
        middle = np.abs(layout.medians(theta))
        latent = ranges @ np.abs(design.jacobian(middle))
        if design.unseen:  # a constant's spread counts as well as its mean
            largest = np.abs(theta[layout.latent < len(design.with_constant)]).max()
            latent[design.unseen.at] = np.abs(layout.past(theta, chunk).pull).max() * min(1.0, largest) / 2
        latent *= [middle[e] if layout.is_logged(e) else 1.0 for e in range(len(latent))]
        if layout.scale is not None:
            latent[np.arange(len(latent)) != layout.scale] *= middle[layout.scale]
        sizes = np.concatenate([np.ones(1 + len(layout.random)), np.abs(chunk.traits).max(axis=0)])
        return latent[layout.latent] * sizes[layout.basis]

    def report(self, theta: np.ndarray) -> Named:
        return self.layout.report(theta)

    @property
    def meanings(self) -> dict[str, Parameter]:
        return self.layout.meanings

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
            self.start_from(pilot.thetas[k % len(pilot.thetas)], pilot.units, widths[k]) for k in range(count)
        ]

    def start_from(self, plain: Floats, units: Floats, width: float) -> Floats:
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
            theta[layout.own_spread(q)] = width * (1.0 if layout.is_logged(e) else max(size, units[e]))
            middle[e] = np.log(size) if layout.is_logged(e) else size if layout.link[e] else middle[e]
        theta[: len(middle)] = middle
        return theta

    def posterior(self, theta: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
        z, weights = self._posterior_draws(theta, chunk, 4 * USUAL_DRAWS)
        return self.layout.thetas_at(theta, chunk.traits, z), weights

    def _posterior_place(self, theta: Floats, chunk: Chunk, dynamic: Floats) -> Place:
        place = laplace(self.layout, theta, chunk, dynamic)
        return matched(*self._weighted(theta, chunk, dynamic, place, USUAL_DRAWS, replicate=63), place)

    def _posterior_draws(self, theta: Floats, chunk: Chunk, draws: int) -> tuple[Floats, Floats]:
        dynamic = self.design.dynamic_columns(chunk, theta)
        return self._weighted(theta, chunk, dynamic, self._posterior_place(theta, chunk, dynamic), draws)

    def _drifting_draws(self, theta: Floats, chunk: Chunk) -> tuple[Floats, Floats, Floats]:
        """A few posterior draws with their weights, and (H, Q, P) how their mean moves with θ."""
        dynamic = self.design.dynamic_columns(chunk, theta)
        proposal = self._proposal(_keys(chunk), self._posterior_place(theta, chunk, dynamic), LANES)
        z, logs = _drawn(proposal)
        hessians = self._run(theta, chunk, dynamic, proposal, Motion(self.layout, []), logs)[2]
        return z, normalised(logs, 1)[0], hessians[:, len(theta) :, : len(theta)]

    def _weighted(
        self, theta: Floats, chunk: Chunk, dynamic: Floats, place: Place, draws: int, replicate: int = 0
    ) -> tuple[Floats, Floats]:
        """As many draws (H, Q, R) for every household, and their posterior weights (H, R)."""
        proposal = self._proposal(_keys(chunk), place._replace(effort=1), draws, replicate)
        z, logs = _drawn(proposal)
        self._run(theta, chunk, dynamic, proposal, by_draw=logs)
        return z, normalised(logs, 1)[0]

    def weighted_thetas(self, theta: Floats, evidence: Evidence) -> tuple[Floats, Floats]:
        past, count = evidence.past, len(evidence.traits)
        points = sobol_points(len(self.layout.random), LANES, self.seed)
        z, weights = (
            np.tile(ndtri((points + 0.5) * 2.0**-POINT_BITS), (count, 1, 1)),
            np.full((count, LANES), 1 / LANES),
        )
        if past is not None:
            dynamic = self.design.dynamic_columns(past, theta)
            found = self._weighted(theta, past, dynamic, laplace(self.layout, theta, past, dynamic), LANES)
            z[evidence.with_past], weights[evidence.with_past] = (each[evidence.rows] for each in found)
        return self.layout.thetas_at(theta, evidence.traits, z), weights

    def around(self, theta: Floats, details: Mapping[str, float]) -> MixedLogit:
        return self.using(min(int(details["draws"]), USUAL_DRAWS), theta)

    def household_thetas(self, thetas: Floats, evidence: Evidence, luck: Luck) -> Floats:
        layout, past, known = self.layout, evidence.past, evidence.with_past
        centre = thetas.mean(axis=1)
        same = (thetas == thetas[:, :1]).all()
        z = luck.normal(TASTES, len(layout.random), thetas.shape[1] if same else 1)
        if past is not None:
            found = (
                self._posterior_draws(centre, past, USUAL_DRAWS)
                if same
                else self._drifting_draws(centre, past)
            )
            drawn, weights, *drift = (each[evidence.rows] for each in found)
            picked = draw_from(weights, z.shape[2], luck.uniform(POSTERIOR)[known])
            z[known] = np.take_along_axis(drawn, picked[:, None], axis=2)
        if same:
            return layout.thetas_at(centre, evidence.traits, z)
        if past is not None:  # a household's own choices pin its coefficients down, so its z moves against θ
            z = np.tile(z, thetas.shape[1])
            z[known] += drift[0] @ (thetas - centre[:, None])
        return np.dstack(
            [layout.thetas_at(t, evidence.traits, z[:, :, [r % z.shape[2]]]) for r, t in enumerate(thetas.T)]
        )

    def _predictions(
        self, theta: Floats, chunk: Chunk, conditional: bool, shifts: Shifts | None = None
    ) -> Predictions:
        # One set of draws for all, since keys made from later choices would let those affect the answer.
        keys = np.zeros(chunk.n_households, np.int64)
        proposal_at = partial(self._proposal, keys, draws=self.prediction_draws)
        return predictions(self.layout, theta, chunk, conditional, shifts, proposal_at)

    def probabilities(self, theta: Floats, chunk: Chunk, conditional: bool) -> Floats:
        return self._predictions(theta, chunk, conditional).p

    def responses(
        self, theta: Floats, chunk: Chunk, conditional: bool, shifts: Shifts
    ) -> tuple[Floats, Floats]:
        found = self._predictions(theta, chunk, conditional, shifts)
        return found.p, found.moved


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
