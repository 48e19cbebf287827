"""The usual shelf, which `value()` compares each trip's with."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import methodcaller

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.kernels.habits import Offers
from brandchoice.simulation.shelves import Shelves, remembered_in, stateless_in
from brandchoice.terms.design import Design
from brandchoice.terms.features import Feature
from brandchoice.terms.grid import Grid, Sample
from brandchoice.terms.history.reference import ReferenceGap
from brandchoice.terms.transforms import BoxCox


@dataclass(frozen=True)
class Usual:
    """Each alternative's means over the modelled trips that offer it. A feature's factors that describe the
    household or the trip aren't averaged."""

    offered: tuple[bool, ...]
    features: dict[str, tuple[float, ...]]
    prices: dict[str, tuple[float, ...]]  # the columns that reference prices follow, and Box-Cox terms' logs

    @staticmethod
    def sums(design: Design, trips: Sample) -> Floats:
        """(1 + features + prices, J)."""
        households = np.flatnonzero(trips.span.n_modelled)
        features, prices = _marketing(design), _watched(design)
        if not len(households):
            return np.zeros((1 + len(features) + len(prices), len(design.alternatives)))
        grid = Grid(trips, households)
        columns = [
            1.0,
            *(each.multiplier(grid, design.survey) for each in features),
            *(values(grid) for values in prices.values()),
        ]
        return np.array([(grid.modelled(grid.offered) * each) @ grid.weight for each in columns])

    @classmethod
    def of(cls, design: Design, sums: Floats) -> Usual:
        means = (tuple(each) for each in (sums[1:] / np.maximum(sums[0], 1e-300)).tolist())
        features = {each.name: next(means) for each in _marketing(design)}
        return cls(tuple((sums[0] > 0).tolist()), features, {name: next(means) for name in _watched(design)})

    def suits(self, design: Design) -> bool:
        """Whether one from a file is whole."""
        named = list(self.features) == [each.name for each in _marketing(design)] and list(
            self.prices
        ) == list(_watched(design))
        sizes = {len(each) for each in (self.offered, *self.features.values(), *self.prices.values())}
        return named and sizes == {len(design.alternatives)} and any(self.offered)

    def beside(self, shelves: Shelves) -> Offers:
        """On the same trips."""
        design, grid, offers = shelves.design, shelves.grid, shelves.offers
        count = grid.n_alternatives
        alternative = np.repeat(
            np.where(self.offered, np.arange(count), count).astype(np.uint16)[:, None], grid.shape[1], 1
        )
        columns, multiplier, gate = (
            np.empty_like(offers.columns),
            offers.multiplier.copy(),
            offers.gate.copy(),
        )
        for column, feature in zip(columns, stateless_in(design), strict=True):
            column[:] = self._factors(design, feature, grid)
        for f, (_, feature, term) in enumerate(remembered_in(design)):
            multiplier[f] = self._factors(design, feature, grid)
            if isinstance(term, ReferenceGap | BoxCox):
                gate[f] = np.array(self.prices[term.label if isinstance(term, BoxCox) else term.column])[
                    :, None
                ]
        return offers._replace(
            alternative=alternative, stocked=alternative, columns=columns, multiplier=multiplier, gate=gate
        )

    def _factors(self, design: Design, feature: Feature, grid: Grid) -> Floats:
        own, mean = _split(design, feature)[0], np.array(self.features.get(feature.name, [1.0]))[:, None]
        return mean * grid.on_each_occasion(own.multiplier(grid, design.survey)) if own.factors else mean


def _split(design: Design, feature: Feature) -> tuple[Feature, Feature]:
    """Its factors that describe the trip, and the rest."""
    own = tuple(each for each in feature.factors if set(each[0].columns) <= set(design.survey.by_occasion))
    return replace(feature, factors=own), replace(
        feature, factors=tuple(each for each in feature.factors if each not in own)
    )


def _marketing(design: Design) -> list[Feature]:
    return [rest for feature in design.features if (rest := _split(design, feature)[1]).factors]


def _watched(design: Design) -> dict[str, Callable[[Grid], Floats]]:
    terms = [each.history for each in design.features]
    prices = sorted({each.column for each in terms if isinstance(each, ReferenceGap)})
    logs = {each.label: each.logs for each in terms if isinstance(each, BoxCox)}
    return {**{name: methodcaller("current", name) for name in prices}, **logs}
