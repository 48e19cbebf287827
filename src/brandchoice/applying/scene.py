"""Probabilities one step ahead: each is given all the household's actual earlier choices."""

from dataclasses import dataclass

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.grid import Grid


@dataclass(frozen=True)
class Lens:
    """A model as it is applied."""

    likelihood: Likelihood
    conditional: bool  # a mixture learns about each household from its earlier purchases

    def scene(self, grid: Grid) -> Scene:
        """A mixture that learns needs the earlier purchases packed too."""
        whole = self.likelihood.with_past(grid) if self.conditional else grid
        wanted = slice(None) if whole is grid else np.flatnonzero(whole.scored)
        return Scene(self, whole, self.likelihood.pack(whole), wanted)


@dataclass(frozen=True)
class Scene:
    lens: Lens
    grid: Grid
    chunk: Chunk
    wanted: Ints | slice  # the occasions to report, among those packed

    def probabilities(self, theta: Floats) -> Floats:
        """(W, n)."""
        return self.lens.likelihood.probabilities(theta, self.chunk, self.lens.conditional)[:, self.wanted]
