"""The panel mixed logit's simulated likelihood."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
lazy from scipy.special import ndtri

from brandchoice.arrays import Floats, Ints, normalised
from brandchoice.kernels.draws import POINT_BITS, Proposal, propose_all
from brandchoice.kernels.luck import POSTERIOR, TASTES, Luck
from brandchoice.kernels.mixed import Integrals, block_for, mixed_sums
from brandchoice.kernels.offers import Purchases
from brandchoice.kernels.one_step import Predictions
from brandchoice.kernels.sweep import CURVATURE, SLOPES, VALUE, sweep_for
from brandchoice.kernels.vectors import new_rows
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

FEWEST_DRAWS = 64
USUAL_DRAWS = 256  # for matching moments, and a household's posterior
MAX_DRAWS = 1 << 17
BUCKETS = 512
MANY = 8  # random coefficients
NARROW = 0.3  # a posterior's variance over the prior's
DEFENSIVE = 0.25  # the share of draws that cover the prior, where any do


def power_of_two(draws: float) -> int:
    return max(FEWEST_DRAWS, 1 << (int(np.ceil(draws)) - 1).bit_length())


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
        earlier = self.design.pack(past, chunk.traits[chunk.given > 0])
        weight = earlier.per_occasion(chunk.household_weight[chunk.given > 0])
        return replace(chunk, past=replace(earlier, weight=weight))

    def using(self, draws: int, anchor: Floats | None = None) -> MixedLogit:
        other = copy(self)
        other.draws, other.anchor = draws, anchor
        return other

    def for_errors(self) -> MixedLogit:
        other = copy(self)
        other.prediction_draws = FEWEST_DRAWS
        return other

    def defended(self) -> MixedLogit:
        other = copy(self)
        other.defensive = True
        return other

    def with_outer_product(self) -> MixedLogit:
        other = copy(self)
        other.by_scores = True
        return other

    def for_scores(self, rough: bool = False) -> MixedLogit:
        return (self.using(FEWEST_DRAWS) if rough else self).with_outer_product()

    def _proposal(self, keys: Ints, place: Place, draws: int, replicate: int = 0) -> Proposal:
        counts = np.minimum(np.full(len(keys), draws) * place.effort, MAX_DRAWS)
        points = sobol_points(len(self.layout.random), int(counts.max()), self.seed)
        moved = place.moved or (np.eye(len(points)), np.zeros(place.centre.shape))
        centre, root, stretch, shift = map(np.ascontiguousarray, (place.centre, place.root, *moved))
        stream = (self.seed * 64 + replicate) % 2**63
        wide, tapered = (
            DEFENSIVE * self.defensive,
            (place.matched or len(points) > MANY) and not self.defensive,
        )
        return Proposal(points, counts, stream, keys, centre, root, wide, stretch, shift, tapered)

    def _place(self, theta: Floats, chunk: Chunk, data: Purchases) -> tuple[Place, Floats | None]:
        """Where each household's draws go and, with an anchor, how they drift with θ."""
        if (anchor := self.anchor) is None:
            return laplace(self.layout, theta, chunk, data), None

        motion = self._motion(theta)

        def refined() -> tuple[Place, Floats]:
            there = self.layout.purchases(anchor, chunk)
            place = laplace(self.layout, anchor, chunk, there)
            proposal = self._proposal(_keys(chunk), place, USUAL_DRAWS, replicate=63)
            z, logs = _drawn(proposal)
            hessians = self._run(anchor, chunk, there, proposal, SLOPES, motion, logs, drifts=True)[2]
            place = matched(z, normalised(logs, 1)[0], place)
            if self.defensive:
                z, weights = self._weighted(anchor, chunk, there, place, 2 * USUAL_DRAWS, replicate=62)
                place = matched(z, weights, place)._replace(effort=effort(weights))
            # With many dimensions, the noise in a drift outweighs its use unless the posterior is narrow.
            slides = ((place.root**2).sum(axis=2) < NARROW) | (len(self.layout.random) <= MANY)
            return place, motion.drift(hessians) * slides[:, :, None]

        place, drift = chunk.remembered("place", (anchor.tobytes(), self.defensive), refined)
        return place._replace(moved=motion.moved(theta, anchor, chunk.traits, drift)), drift

    def _motion(self, theta: Floats) -> Motion:
        return Motion.at(self.layout, theta if self.anchor is None else self.anchor)

    def _run(
        self,
        theta: Floats,
        chunk: Chunk,
        data: Purchases,
        proposal: Proposal,
        order: int = VALUE,
        motion: Motion | None = None,
        by_draw: Floats | None = None,
        drifts: bool = False,
    ) -> tuple[Floats, Floats, Floats]:
        """Each household's log-likelihood and, as the `order` asks, its score and Hessian by θ and τ.
        With `drifts`, the scores come with τ's rows of the Hessians."""
        layout, count = self.layout, chunk.n_households
        mixing = layout.mixing(theta, chunk.traits, motion.products if motion else ())
        size = len(mixing.theta) * (order > VALUE)
        rows = size if order == CURVATURE else (size - len(theta)) * drifts
        sums = Integrals(
            np.empty(count),
            np.zeros((count, size)),
            np.zeros((count, rows, size)),
            np.empty((0, 0)) if by_draw is None else by_draw,
        )
        work = sweep_for(data, order), block_for(mixing, layout.chain, order)
        mixed_sums(data, chunk.start, layout.kappa(theta), mixing, proposal, layout.chain, *work, sums)
        return sums.values, *(motion.holding(theta, chunk.traits, *sums[1:3]) if motion else sums[1:3])

    def _integrals(self, theta: Floats, chunk: Chunk, data: Purchases) -> tuple[Floats, Floats, Floats]:
        """The log of each household's integral over all the chunk's occasions, its score, and the weighted
        sum of their Hessians, unless the scores stand in for that."""
        (place, drift), motion = self._place(theta, chunk, data), self._motion(theta)
        proposal = self._proposal(_keys(chunk), place, self.draws)
        # Read from the same few draws, a drift in many dimensions would bias the score.
        if drift is None and len(self.layout.random) > MANY:
            drift = np.zeros((chunk.n_households, len(self.layout.random), len(theta)))
        order = SLOPES if self.by_scores else CURVATURE
        values, scores, hessians = self._run(
            theta, chunk, data, proposal, order, motion, drifts=drift is None
        )
        drift = motion.drift(hessians) if drift is None else drift
        hessian = np.zeros((len(theta),) * 2)
        if not self.by_scores:
            hessian = motion.sliding_hessian(theta, scores, hessians, drift, chunk.household_weight)
        return values, motion.sliding_scores(theta, scores, drift), hessian

    def with_scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> tuple[Evaluation, Floats]:
        weight, data = chunk.household_weight, self.layout.purchases(theta, chunk)
        values, scores, hessian = self._integrals(theta, chunk, data)
        if chunk.past:
            # This integral is subtracted, so a climb would seek out any mass that its draws miss.
            given = self.defended()._integrals(theta, chunk.past, self.layout.purchases(theta, chunk.past))
            values[chunk.given > 0] -= given[0]
            scores[chunk.given > 0] -= given[1]
            hessian -= given[2]
        weighted = scores * weight[:, None]
        if self.by_scores:
            hessian = -scores.T @ weighted
        spread = self._spread(theta, chunk, data)
        return Evaluation(float(weight @ values), weighted.sum(axis=0), hessian, spread), weighted

    def _values(self, theta: Floats, chunk: Chunk, replicates: Sequence[int]) -> Floats:
        """(replicates, H) log-likelihoods, each under its own shift of the draws."""
        data = self.layout.purchases(theta, chunk)
        place = self._place(theta, chunk, data)[0]
        proposals = (self._proposal(_keys(chunk), place, self.draws, replicate) for replicate in replicates)
        values = np.array([self._run(theta, chunk, data, each)[0] for each in proposals])
        if chunk.past:
            values[:, chunk.given > 0] -= self.defended()._values(theta, chunk.past, replicates)
        return values

    def value(self, theta: Floats, chunk: Chunk) -> float:
        return float(self._values(theta, chunk, [0])[0] @ chunk.household_weight)

    def replicates(self, theta: Floats, count: int, chunk: Chunk) -> Floats:
        """(count, BUCKETS) the log-likelihood under fresh draws, in groups whose errors are independent."""
        values = self._values(theta, chunk, range(1, count + 1)) * chunk.household_weight
        return np.array([np.bincount(_keys(chunk) % BUCKETS, each, BUCKETS) for each in values])

    def _spread(self, theta: Floats, chunk: Chunk, data: Purchases) -> Floats:
        layout, design = self.layout, self.design
        ranges = np.append(np.ones(data.brands), data.ranges)
        middle = np.abs(layout.medians(theta))
        latent = ranges @ np.abs(design.jacobian(middle))
        if design.unseen:  # a constant's spread counts as well as its mean
            largest = np.abs(theta[layout.latent < len(design.with_constant)]).max()
            latent[design.unseen.at] = (
                np.abs(layout.at_medians(theta, data).pull).max() * min(1.0, largest) / 2
            )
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
        plain = [each.copy() for each in pilot.thetas]
        if self.has_brand_tastes and len(plain) > 3:  # they take over the longest part of the memory
            plain[0], plain[3] = plain[3], plain[0]
        for theta in plain if self.has_brand_tastes else ():
            for at, feature in enumerate(self.design.features, len(self.design.with_constant)):
                theta[at] /= 2 if feature.history and feature.history.feeds_back else 1
            theta[self.design.parameters.nuisances] = 0.5
        return [self.start_from(plain[k % len(plain)], pilot.units, widths[k]) for k in range(count)]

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
            usual = 2.4 * units[e] if e < len(self.design.with_constant) else max(size, units[e])
            theta[layout.own_spread(q)] = width * (1.0 if layout.is_logged(e) else usual)
            middle[e] = np.log(size) if layout.is_logged(e) else size if layout.link[e] else middle[e]
        theta[: len(middle)] = middle
        return theta

    def posterior(self, theta: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
        z, weights = self._posterior_draws(theta, chunk, 4 * USUAL_DRAWS)
        return self.layout.thetas_at(theta, chunk.traits, z), weights

    def _posterior_place(self, theta: Floats, chunk: Chunk, data: Purchases) -> Place:
        place = laplace(self.layout, theta, chunk, data)
        return matched(*self._weighted(theta, chunk, data, place, USUAL_DRAWS, replicate=63), place)

    def _posterior_draws(self, theta: Floats, chunk: Chunk, draws: int) -> tuple[Floats, Floats]:
        data = self.layout.purchases(theta, chunk)
        return self._weighted(theta, chunk, data, self._posterior_place(theta, chunk, data), draws)

    def _drifting_draws(self, theta: Floats, chunk: Chunk) -> tuple[Floats, Floats, Floats]:
        """A few posterior draws with their weights, and (H, Q, P) how their mean moves with θ."""
        data = self.layout.purchases(theta, chunk)
        proposal = self._proposal(_keys(chunk), self._posterior_place(theta, chunk, data), FEWEST_DRAWS)
        z, logs = _drawn(proposal)
        hessians = self._run(theta, chunk, data, proposal, SLOPES, by_draw=logs, drifts=True)[2]
        return z, normalised(logs, 1)[0], hessians[:, :, : len(theta)]

    def _weighted(
        self, theta: Floats, chunk: Chunk, data: Purchases, place: Place, draws: int, replicate: int = 0
    ) -> tuple[Floats, Floats]:
        """As many draws (H, Q, R) for every household, and their posterior weights (H, R)."""
        proposal = self._proposal(_keys(chunk), place._replace(effort=1), draws, replicate)
        z, logs = _drawn(proposal)
        self._run(theta, chunk, data, proposal, by_draw=logs)
        return z, normalised(logs, 1)[0]

    def weighted_thetas(self, theta: Floats, evidence: Evidence, draws: int = 0) -> tuple[Floats, Floats]:
        past, count, draws = evidence.past, len(evidence.traits), power_of_two(draws)
        points = sobol_points(len(self.layout.random), draws, self.seed)
        z = np.tile(ndtri((points + 0.5) * 2.0**-POINT_BITS), (count, 1, 1))
        weights = np.full((count, draws), 1 / draws)
        if past is not None:
            data = self.layout.purchases(theta, past)
            found = self._weighted(theta, past, data, laplace(self.layout, theta, past, data), draws)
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


def _keys(chunk: Chunk) -> Ints:
    return chunk.remembered("keys", None, lambda: fingerprints(chunk))


def _drawn(proposal: Proposal) -> tuple[Floats, Floats]:
    z = np.empty((len(proposal.keys), *proposal.points.shape))
    log_weight = np.empty((len(z), z.shape[2]))
    propose_all(proposal, new_rows(2 * z.shape[1]), z, log_weight)
    return z, log_weight
