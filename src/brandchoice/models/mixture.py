"""What the models with differences between households share."""

from abc import abstractmethod

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.models.likelihood import Evaluation, Likelihood
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.grid import Grid
from brandchoice.terms.traits import Trait, trait_values


class Mixture(Likelihood):
    """A household's likelihood is that of all its purchases, over that of the `given` ones."""

    by_household = True
    traits: list[Trait]

    def with_past(self, grid: Grid) -> Grid:
        return grid.with_past(self.learns_from_warmup)

    def pack(self, grid: Grid) -> Chunk:
        chunk = self.design.pack(grid, trait_values(self.traits, self.design, grid))
        varies = (
            (chunk.weight != chunk.per_occasion(chunk.household_weight)) & grid.scored & grid.after_warmup
        )
        if varies.any():
            panel = grid.sample.panel
            occasion = int(grid.modelled(grid.occasion)[varies.argmax()])
            raise BrandChoiceError(
                f"The weights in `{panel.roles.weight}` vary within a household (see "
                f"{panel.place(occasion)}). This model weights whole households, so give each one weight."
            )
        return chunk

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        return self.with_scores(theta, chunk, True)[0]

    @abstractmethod
    def posterior(self, theta: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
        """Values of the design's θ (H, P', R) and their probabilities (H, R), given the choices."""


def normalised(logs: Floats, axis: int) -> tuple[Floats, Floats]:
    """exp(logs) scaled to sum to 1 along an axis, and the log of that sum."""
    top = logs.max(axis=axis, keepdims=True)
    odds = np.exp(logs - top)
    total = odds.sum(axis=axis, keepdims=True)
    return odds / total, (top + np.log(total)).squeeze(axis)


def draw_from(probabilities: Floats, lanes: int, random: np.random.Generator) -> np.ndarray:
    """(H, lanes) indices drawn from each row of probabilities (H, R), spread evenly over the lanes."""
    households, options = probabilities.shape
    rows = np.arange(households)[:, None]
    places = (random.permutation(lanes) / lanes + random.random((households, 1))) % 1
    found = np.searchsorted((np.cumsum(probabilities, axis=1) + 2 * rows).ravel(), places + 2 * rows)
    return np.minimum(found - options * rows, options - 1)
