"""`control(price, cost)`: a control function for a price that responds to demand (Petrin and Train 2010).

The first stage regresses the price on the instruments, the other ordinary terms and any brand constants.
Only differences between alternatives affect a choice, so it compares the offers within each occasion. Its
residual then joins the utility, where it stands in for what the sellers saw and the data doesn't.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.kernels.logit import utilities
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.formula.expressions import Expression
from brandchoice.terms.grid import Grid
from brandchoice.terms.history.term import HistoryTerm

NAME = "control"
Terms = tuple[tuple[Any, ...], ...]


@dataclass(frozen=True)
class Control(HistoryTerm):
    """It lists no `columns`, because no change to one moves it."""

    endogenous: Expression
    instruments: Terms
    # Set by `fitted_by`.
    stage: Any = field(default=None, compare=False)  # the first stage's Design
    slopes: Floats = field(default_factory=lambda: np.zeros(0), compare=False)  # its θ

    looks_back = remembers = False

    @property
    def label(self) -> str:
        return f"{NAME}({self.endogenous.label})"

    @property
    def reads(self) -> Terms:
        return ((self.endogenous,), *self.instruments)

    def regressors(self, utility: Terms) -> Terms:
        """The utility's terms that are exogenous, and then the instruments."""
        factors = [each for term in utility for each in term]
        moved = {name for each in factors if isinstance(each, Control) for name in each.endogenous.columns}
        if moved.isdisjoint(name for each in factors for name in each.columns):
            raise BrandChoiceError(f"`{self.label}` needs `{self.endogenous.label}` in the formula too.")
        for term in self.instruments:
            if frozenset(term) in map(frozenset, utility) or any(moved & set(f.columns) for f in term):
                raise BrandChoiceError(
                    f"`{':'.join(each.label for each in term)}` can't be an instrument in `{self.label}`. An "
                    "instrument moves the price, but isn't itself in the utility."
                )
        exogenous = (
            term
            for term in utility
            if all(isinstance(each, Expression) and moved.isdisjoint(each.columns) for each in term)
        )
        return (*exogenous, *self.instruments)

    def fitted_by(self, stage: Any, slopes: Sequence[float] | None) -> Control:
        """Until the first stage has `slopes`, they are 0."""
        values = stage.parameters.start if slopes is None else np.array(slopes, float)
        if len(values) != len(stage.parameters):
            raise BrandChoiceError(f"The first stage of `{self.label}` doesn't belong to this model.")
        return replace(self, stage=stage, slopes=values)

    def regression(self, grid: Grid) -> tuple[Chunk, Floats]:
        """The first stage's columns, and its residuals (W, n), which add up to 0 on each occasion."""
        grid = grid.edited({})
        chunk, fitted = self.stage.pack(grid), np.empty(grid.shape)
        utilities(
            chunk.static, chunk.static[:0], chunk.alternative, self.stage.coefficients(self.slopes), fitted
        )
        residual = np.where(chunk.offered, self.endogenous.on(grid) - fitted, 0.0)
        return chunk, (residual - residual.sum(axis=0) / chunk.offered.sum(axis=0)) * chunk.offered

    def prepare(self, grid: Grid) -> Floats:
        return self.regression(grid)[1]

    def fill(self, prepared: Floats, gammas: Sequence[float], out: Floats) -> None:
        out[0] = prepared
