"""A scale μ = exp(τ·z) that multiplies the whole utility, where z describes the household or the occasion.

It only adds columns, so it works in every model. Each column x gains a copy (μ - 1) x with the same
coefficient, and then come that product's derivatives by τ, as a smoothing constant's do. The
plain logit's climb takes those `multiples` as weights, and never makes the copies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.expansion import MAX_COLUMNS, Formula
from brandchoice.terms.features import Feature, code_features
from brandchoice.terms.grid import Grid
from brandchoice.terms.parameters import Parameter
from brandchoice.terms.survey import Survey
from brandchoice.terms.transforms import Scaling

Role = tuple[int, ...]  # a column, its coefficient in θ, and the parameters that it is a derivative by
LARGEST_LOG = 50.0


def scale_features(formula: Formula, survey: Survey) -> list[Feature]:
    features = code_features(formula, survey, survey.base, False)
    for feature in features:
        if feature.history or not feature.columns <= set(survey.by_occasion):
            raise BrandChoiceError(
                f"`{feature.name}` can't set the scale, which is the same for all alternatives. Use columns "
                "that describe the household or the occasion."
            )
    return [replace(each, name=f"scale({each.name})", history=Scaling()) for each in features]


def scale_parameter(feature: Feature) -> Parameter:
    return Parameter(feature.name, "scale", f"scale({feature.term})")


class Scale:
    def __init__(self, features: list[Feature], at: list[int], roles: Sequence[Role], first: int) -> None:
        """`roles` are those of the design's columns, by rising order. The added ones start at `first`."""
        self.features, self.at, self.sources = features, at, [column for column, *_ in roles]

        def apart(one: Feature, other: Feature) -> bool:
            """Two levels of one category, whose product is 0."""
            return one.term == other.term and one.name != other.name

        pairs = combinations_with_replacement(range(len(features)), 2)
        orders = [(), *((k,) for k in range(len(features)))]
        orders += [(k, m) for k, m in pairs if not apart(features[k], features[m])]
        self.blocks = [(by, sum(len(role) + len(by) <= 4 for role in roles)) for by in orders]
        added = [(*role[1:], *(at[k] for k in by)) for by, count in self.blocks for role in roles[:count]]
        self.roles = [(column, *rest) for column, rest in enumerate(added, first)]
        if len(added) > MAX_COLUMNS:
            raise BrandChoiceError(
                f"This `scale` needs {len(added):,} more columns, over the limit of {MAX_COLUMNS:,}. Use "
                "fewer groups, or attributes in place of brand constants."
            )

    def pack(self, grid: Grid, survey: Survey) -> Floats:
        """(S, n) z."""
        return np.array([grid.on_each_occasion(each.multiplier(grid, survey)) for each in self.features])

    def factor(self, z: Floats, theta: Floats) -> Floats:
        """(n, ...) μ, for θ (P, ...)."""
        return np.exp(np.clip(z.T @ theta[self.at], -LARGEST_LOG, LARGEST_LOG))

    def multiples(self, chunk: Chunk, theta: Floats) -> Iterator[tuple[tuple[int, ...], int, Floats]]:
        """For each block of added columns: what it is a derivative by, how many of the sources it copies,
        and (n) what it multiplies them by."""
        assert chunk.scaling is not None
        z, factor = chunk.scaling, self.factor(chunk.scaling, theta)
        for by, count in self.blocks:
            repeated = len(by) - len(set(by))  # a square's row is half its second derivative
            yield by, count, factor * z[list(by)].prod(axis=0) / (1 + repeated) if by else factor - 1

    def fill(self, chunk: Chunk, theta: Floats, sources: Floats, out: Floats) -> None:
        """Writes the added columns (..., n) from the `sources`."""
        first = 0
        for _, count, times in self.multiples(chunk, theta):
            np.multiply(sources[:count], times, out=out[first : first + count])
            first += count
