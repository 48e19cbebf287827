"""What the models with differences between households share."""

from abc import abstractmethod

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.arrays import changes
from brandchoice.errors import BrandChoiceError
from brandchoice.models.likelihood import Evaluation, Evidence, Likelihood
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
        refuse_uneven_weights(grid, chunk)
        return chunk

    def evidence(self, grid: Grid, conditional: bool) -> Evidence:
        # Traits are read from the modelled occasions, or else from the last one.
        extent = grid.extent._replace(first=np.minimum(grid.extent.first, grid.extent.end - 1))
        traits = trait_values(
            self.traits, self.design, Grid(grid.sample, grid.households, other_extent=extent)
        )
        once, rows = grid.once()
        past = once.past(self.learns_from_warmup) if conditional else None
        if past is None:
            return Evidence(traits)
        known = np.isin(grid.households, past.households)
        packed = self.design.pack(past, traits[known & changes(rows)])
        return Evidence(traits, packed, known, np.searchsorted(past.households, grid.households[known]))

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        return self.with_scores(theta, chunk, True)[0]

    @abstractmethod
    def posterior(self, theta: Floats, chunk: Chunk) -> tuple[Floats, Floats]:
        """Values of the design's θ (H, P', R) and their probabilities (H, R), given the choices."""


def refuse_uneven_weights(grid: Grid, chunk: Chunk) -> None:
    varies = (chunk.weight != chunk.per_occasion(chunk.household_weight)) & grid.scored & grid.after_warmup
    if varies.any():
        panel = grid.sample.panel
        occasion = int(grid.modelled(grid.occasion)[varies.argmax()])
        raise BrandChoiceError(
            f"The weights in `{panel.roles.weight}` vary within a household (see "
            f"{panel.place(occasion)}). This model weights whole households, so give each one weight."
        )


def draw_from(probabilities: Floats, lanes: int, offsets: Floats) -> np.ndarray:
    """(H, lanes) indices drawn from each row of probabilities (H, R), spread evenly over the lanes from
    uniform `offsets` (H, 1)."""
    households, options = probabilities.shape
    rows = np.arange(households)[:, None]
    places = (np.arange(lanes) / lanes + offsets) % 1
    found = np.searchsorted((np.cumsum(probabilities, axis=1) + 2 * rows).ravel(), places + 2 * rows)
    return np.minimum(found - options * rows, options - 1)
