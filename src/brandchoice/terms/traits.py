"""Household variables, for class membership and for the means of random coefficients."""

from dataclasses import dataclass

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.terms.design import Design
from brandchoice.terms.expansion import Formula
from brandchoice.terms.features import Feature, code_features
from brandchoice.terms.grid import Grid
from brandchoice.terms.history.lags import InitialShare


@dataclass(frozen=True)
class Trait:
    name: str
    feature: Feature
    alternative: int | None = None  # whose initial share it is


def code_traits(formula: Formula, design: Design) -> list[Trait]:
    traits = []
    for feature in code_features(formula, design.survey, design.alternatives[design.base], False):
        if feature.history is None:
            traits.append(Trait(feature.name, feature))
        elif isinstance(feature.history, InitialShare) and feature.history.at is None and not feature.factors:
            others = [(j, name) for j, name in enumerate(design.alternatives) if j != design.base]
            traits += [Trait(f"{feature.name}[{name}]", feature, j) for j, name in others]
        else:
            raise BrandChoiceError(
                f"`{feature.name}` can't describe a household. Use household columns, `first()` or "
                "`initial_share()`."
            )
    return traits


def trait_values(traits: list[Trait], design: Design, grid: Grid) -> Floats:
    """(H, T)."""
    table = np.empty((grid.n_households, len(traits)))
    for column, trait in zip(table.T, traits, strict=True):
        owner = grid.modelled(grid.owner)
        if isinstance(trait.feature.history, InitialShare):
            column[:] = trait.feature.history.shares(grid)[:, trait.alternative]
            continue
        values = trait.feature.multiplier(grid, design.survey)
        last = np.cumsum(np.bincount(owner)) - 1
        column[:] = values[grid.modelled(grid.chosen)[last], last]
        varies = ((values != column[owner]) & grid.modelled(grid.offered)).any(axis=0) & grid.after_warmup
        if varies.any():
            place = grid.sample.panel.place(int(grid.modelled(grid.occasion)[varies.argmax()]))
            raise BrandChoiceError(
                f"`{trait.name}` varies within a household (see {place}), so it can't describe one. "
                "Use its first or its average value."
            )
    return table
