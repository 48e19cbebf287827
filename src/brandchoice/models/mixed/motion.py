"""How a household's draws z follow θ, so that the simulated likelihood is smooth and its Hessian steady.

Most draws slide with their posterior mean. A long history pins a household's coefficients down, and draws
that stayed put would soon miss them.

Those of a wide lognormal are held at the same coefficients, so that θ changes only their prior weight. Huge
coefficients make a purchase all but certain or impossible, and draws that crossed those edges as θ moved
would fill the likelihood with small false peaks.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.kernels.draws import NORMAL
from brandchoice.models.mixed.layout import Layout

WIDE = 0.7  # the standard deviation of a log
LEAST_OWN_SHARE = 0.15  # of a correlated coefficient's spread; with less, the prior is too thin to reweight


@dataclass(frozen=True)
class Motion:
    layout: Layout
    held: list[int]  # the dimensions of z that keep their coefficients

    @classmethod
    def at(cls, layout: Layout, theta: Floats) -> Motion:
        root = layout.cholesky(theta)
        sd = np.linalg.norm(root, axis=1)
        wide = [q for q, e in enumerate(layout.random) if layout.is_logged(e) and sd[q] > WIDE]
        joint = [q for q, e in enumerate(layout.random) if e in layout.joint]
        together = set(wide) & set(joint) and (np.abs(np.diag(root)) > LEAST_OWN_SHARE * sd)[joint].all()
        return cls(layout, sorted({q for q in wide if q not in joint} | set(joint if together else ())))

    @property
    def products(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(self.held, 2))

    def _means(self, theta: Floats, traits: Floats) -> Floats:
        """(H, held)."""
        layout = self.layout
        basis = np.column_stack([np.ones(len(traits)), np.zeros((len(traits), len(layout.random))), traits])
        return (basis[:, layout.basis] * theta) @ (
            layout.latent[:, None] == np.take(layout.random, self.held)
        )

    def moved(self, theta: Floats, anchor: Floats, traits: Floats, drift: Floats) -> tuple[Floats, Floats]:
        """The stretch (Q, Q) and shift (H, Q) that take draws placed at `anchor` to θ."""
        stretch, shift = np.eye(len(self.layout.random)), drift @ (theta - anchor)
        if self.held:
            block = np.ix_(self.held, self.held)
            inverse = np.linalg.pinv(self.layout.cholesky(theta)[block])
            stretch[block] = np.tril(inverse @ self.layout.cholesky(anchor)[block])
            shift[:, self.held] = self._means(anchor - theta, traits) @ inverse.T
        return stretch, shift

    def holding(
        self, theta: Floats, traits: Floats, scores: Floats, hessians: Floats
    ) -> tuple[Floats, Floats]:
        """From the kernel's derivatives, those by θ and by τ for z when the `held` draws keep their η.

        With y = (1, z), a parameter adds f·y to one η. It then changes the log prior by (m·y)(f·y) - m·f,
        where m is that η's column of the inverse Cholesky factor.
        """
        if not self.held:
            return scores, hessians
        layout, size, count = self.layout, len(theta), len(self.layout.random)
        rows = np.take(layout.random, self.held)
        own, places = np.flatnonzero(np.isin(layout.latent, rows)), 1 + np.array(self.held)
        inverse = np.linalg.pinv(layout.cholesky(theta)[np.ix_(self.held, self.held)])
        m = np.zeros((len(own), 1 + count))
        m[:, places] = inverse.T[np.searchsorted(rows, layout.latent[own])]
        f = np.zeros((len(traits), len(own), 1 + count))
        for k, (draw, trait) in enumerate(zip(layout.draw[own], layout.trait[own], strict=True)):
            f[:, k, 1 + draw] = traits[:, trait] if trait >= 0 else 1.0
        first = np.array([0] * count + [1 + q for q, _ in self.products])
        second = np.array([*range(1, 1 + count), *(1 + q for _, q in self.products)])
        moments = np.ones((len(traits), 1 + count, 1 + count))
        moments[:, first, second] = moments[:, second, first] = scores[:, size:]
        jacobian = np.tile(np.eye(scores.shape[1], size + count), (len(traits), 1, 1))
        jacobian[:, own, own] = 0.0
        both = m[:, first] * f[:, :, second] + m[:, second] * f[:, :, first] * (first != second)
        jacobian[:, size:, own] = both.mT
        crossed = f @ m.T
        scores, hessians = (scores[:, None] @ jacobian)[:, 0], hessians @ jacobian
        scores[:, own] -= np.einsum("haa->ha", crossed)
        if hessians.shape[1] < jacobian.shape[1]:  # they have only τ's rows, or none
            return scores, hessians[:, :count]
        half = crossed * (m @ moments @ f.mT) + (m @ m.T * (f @ moments @ f.mT) - crossed * crossed.mT) / 2
        hessians = jacobian.mT @ hessians
        hessians[:, own[:, None], own] -= half + half.mT
        return scores, hessians

    def drift(self, hessians: Floats) -> Floats:
        """(H, Q, P) how each household's posterior mean of z moves with θ, for the draws that slide.
        The Hessians may have only τ's rows."""
        size, slides = len(self.layout.parameters), self.layout.shape == NORMAL
        slides[self.held] = False
        return hessians[:, -len(slides) :, :size] * slides[:, None]

    def _along(self, theta: Floats, by: Floats) -> Floats:
        """From derivatives (..., P + Q) by θ and τ, those by a slide of z.

        Moving z by Δ is the same as moving the means by LΔ and adding -z·Δ - Δ·Δ/2 to the log-likelihood.
        """
        return by[..., self.layout.random] @ self.layout.cholesky(theta) - by[..., len(theta) :]

    def sliding_scores(self, theta: Floats, scores: Floats, drift: Floats) -> Floats:
        """(H, P) by θ, when each household's draws slide along `drift`."""
        return scores[:, : len(theta)] + (self._along(theta, scores)[:, None] @ drift)[:, 0]

    def sliding_hessian(
        self, theta: Floats, scores: Floats, hessians: Floats, drift: Floats, weight: Floats
    ) -> Floats:
        """(P, P) likewise, summed over households."""
        layout, spreads, size = self.layout, self.layout.is_spread, len(theta)
        once = self._along(theta, hessians).mT
        twice = self._along(theta, once) - np.eye(len(layout.random))
        cross = once[:, :, :size] + twice @ drift / 2
        cross[:, layout.draw[spreads], spreads] += scores[:, layout.latent[spreads]]
        half = np.tensordot(drift * weight[:, None, None], cross, ((0, 1), (0, 1)))
        return np.tensordot(weight, hessians, 1)[:size, :size] + half + half.T
