"""What purchases before the data began leave behind, in a model where households' tastes differ.

A household's unseen past leans towards the brands that it likes. With `a` its brand constants, that past
is taken to have the shares s = softmax(κ a), where the plain model has equal ones. Each history column
then gains ω(t) s, where ω(t) is the part of its memory that lies before the data after t purchases.
"""

from dataclasses import dataclass

import numpy as np

from brandchoice.arrays import Floats, normalised
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.features import Feature
from brandchoice.terms.history.term import HistoryTerm

NAME = "unseen_history"
# Of κ. At the top, the past is all but one brand. A floor at 0 would bias loyalty where there is no past.
LOWEST, HIGHEST = -0.5, 6.0


@dataclass(frozen=True)
class Fading:
    """A history feature that remembers the unseen past."""

    feature: Feature
    term: HistoryTerm
    position: int  # of its coefficient in θ
    column: int  # among the static and dynamic columns
    gamma: int  # where its smoothing constant stands in θ; any place if it has none
    rows: int  # its value and derivatives


@dataclass(frozen=True)
class Unseen:
    at: int  # where κ stands in θ
    fadings: tuple[Fading, ...]
    n_columns: int  # static and dynamic

    def weights(self, chunk: Chunk, theta: Floats) -> Floats:
        """(n, static and dynamic columns) ω."""
        age = chunk.age
        ages, weights = np.arange(age.max() + 1), np.zeros((len(age), self.n_columns))
        for each, exposure in zip(self.fadings, chunk.exposure, strict=True):
            table = each.term.unseen_weights(float(theta[each.gamma]), ages)[: each.rows]
            table[np.abs(table) < 1e-14] = 0.0  # which lets the kernels skip most of a long history
            weights[:, each.column : each.column + each.rows] = (table[:, age] * exposure).T
        return weights


def past_shares(constants: Floats, kappa: Floats | float) -> Floats:
    """(..., J + 1) s from the constants (..., J), with 0 for an empty slot."""
    shares = normalised(kappa * constants, -1)[0]
    return np.concatenate([shares, 0 * shares[..., :1]], axis=-1)
