"""`value()` on the trips that were made, each given the household's actual earlier purchases."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from brandchoice.arrays import Floats, Ints
from brandchoice.data.arrays import ranges
from brandchoice.demand.trips import Purchases
from brandchoice.demand.usual import Usual
from brandchoice.kernels.trips import observe_values
from brandchoice.models.likelihood import Likelihood
from brandchoice.simulation.shelves import Shelves
from brandchoice.simulation.simulator import Cohort
from brandchoice.terms.grid import Ahead, Grid, Sample
from brandchoice.terms.history.trips import VALUE_COLUMN

RENEWALS = (2, 8, 32, 128, 512)  # purchases after which a mixture's draws are placed again


@dataclass(frozen=True)
class Valuer:
    likelihood: Likelihood  # of the choice
    theta: Floats
    usual: Usual
    warmup: int

    def __call__(self, trips: Sample) -> Sample:
        """The same trips, with the column that `value()` reads."""
        purchases, values = Purchases(trips, self.warmup), np.empty(trips.panel.n_occasions)
        for count, following in pairwise(self._spells(purchases)):
            begin, end = purchases.trip_after(count), purchases.trip_after(following)
            if len(households := np.flatnonzero(end > begin)):
                made = ranges(begin[households], end[households])
                ahead = Ahead.of(Grid(trips, households), made, (end - begin)[households])
                values[made] = self._values(purchases.after(count, households), ahead)
        occasions = trips.panel.occasions.with_columns(pl.Series(VALUE_COLUMN, values))
        return replace(trips, panel=replace(trips.panel, occasions=occasions))

    def _spells(self, purchases: Purchases) -> Ints:
        """(spells + 1, H) the numbers of purchases after which each household's state is recalled afresh."""
        likelihood, never = self.likelihood, purchases.total.max() + 1
        counts: list[Any] = [0, never, *(k for k in RENEWALS if k < never and likelihood.by_household)]
        restarts = any(term.needs_warmup for term in likelihood.design.formula.history)
        if restarts or (likelihood.by_household and not likelihood.learns_from_warmup):
            counts.append(np.minimum(purchases.warmup, never))
        return np.sort([np.broadcast_to(each, len(purchases.total)) for each in counts], axis=0)

    def _values(self, past: Grid, ahead: Ahead) -> Floats:
        cohort = Cohort(self.likelihood, past, True, streams=past.households)
        own, weights = self.likelihood.weighted_thetas(self.theta, cohort.evidence)
        simulator, state = cohort.start(np.tile(self.theta[:, None], own.shape[2]), 0, own=own)
        shelves, values = Shelves.of(cohort.design, ahead), np.empty(len(ahead.like))
        picks = np.asarray(ahead.sample.panel.choice)[ahead.like].astype(np.int64)
        observe_values(
            shelves.offers, self.usual.beside(shelves), shelves.filters, simulator.tastes, state, picks,
            np.array(weights, order="C"), np.empty((0, 0)), values,
        )  # fmt: skip
        return values
