"""Households' trips, held in parts, and the purchases among them."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import numpy as np

from brandchoice.applying.census import Lot
from brandchoice.applying.lookup import coded
from brandchoice.arrays import Ints
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.execution.households import Households, Workers, hold
from brandchoice.reading.dataset import Dataset
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Grid, Sample, batches
from brandchoice.terms.span import Span

OFFERS_PER_PART = 1 << 16
STORE = "store"


def trips_of(given: object) -> Data:
    if not isinstance(given, Panel | Dataset):
        raise BrandChoiceError('Give trips, as made by `bc.read(data, ..., time="date", units="units")`.')
    if not (given.is_trips if isinstance(given, Panel) else given.roles.units):
        raise BrandChoiceError(
            "Demand needs every shopping trip, with or without a purchase. Read the data with `units`, or "
            "set "
            "`trips = true` under [receipts] in the recipe."
        )
    return given


def hold_trips(
    choice: Estimate, data: Data, columns: Sequence[str], workers: Workers
) -> AbstractContextManager[Households]:
    """In groups, each a Sample whose modelled occasions are the trips of the period."""
    variables = (*choice.specification.variables, *columns, STORE)
    return hold([trips_of(data)], variables, workers, partial(_sample, choice.without_data()))


def _sample(choice: Estimate, trips: Panel) -> Sample:
    trips.require_order()
    return replace(Sample.of(coded(choice, trips), 0, choice.specification.period), slots="all")


def in_parts(
    trips: Sample, lot: Lot | None = None, offers_each: int = OFFERS_PER_PART
) -> Iterator[tuple[Sample, Ints]]:
    households = (
        np.arange(trips.panel.n_households) if lot is None else np.flatnonzero(lot.takes(trips.streams))
    )
    sizes = np.diff(trips.panel.household_start)[households] * len(trips.panel.alternatives)
    return ((trips, households[part]) for part in batches(sizes, offers_each))


def part_of(piece: tuple[Sample, Ints]) -> Sample:
    return piece[0].part(piece[1])


class Purchases:
    """Each household's purchases and then its last trip, which stands for the next. So every household is
    here, whether or not it has ever bought."""

    def __init__(self, trips: Sample, warmup: int) -> None:
        self.start = start = trips.panel.household_start
        self._bought = np.flatnonzero(np.asarray(trips.panel.units))
        self.total = self.before(start[1:])
        self.panel = trips.panel.select_occasions(
            np.insert(self._bought, np.cumsum(self.total), start[1:] - 1)
        )
        self.begin = self.panel.household_start[:-1].copy()
        self.warmup = np.maximum(warmup, self.before(trips.span.first))
        self._sample = Sample(self.panel, Span(self.begin, self.begin, self.begin), self.begin)

    def before(self, trip: Ints) -> Ints:
        """(H) how many each household made before its trip at this position."""
        return np.searchsorted(self._bought, trip) - np.searchsorted(self._bought, self.start[:-1])

    def trip_after(self, count: Ints) -> Ints:
        """(H) the position of the trip that follows so many, or the household's end."""
        last = np.append(self._bought, 0)[
            np.minimum(np.cumsum(self.total) - self.total + count - 1, len(self._bought))
        ]
        return np.where(count == 0, self.start[:-1], np.where(count > self.total, self.start[1:], last + 1))

    def after(self, count: Ints, households: Ints) -> Grid:
        """These households as they stand after so many (H)."""
        first = self.begin + np.minimum(count, self.total)
        span, anchor = Span(self.begin, first, first + 1), np.minimum(self.begin + self.warmup, first)
        return Grid(replace(self._sample, span=span, anchor=anchor), households)

    def modelled(self, end: Ints) -> Sample:
        """As the choice stage was fitted, on the trips before `end`."""
        last = self.begin + self.before(end)
        first = np.minimum(self.begin + self.warmup, last)
        return replace(self._sample, span=Span(self.begin, first, last), anchor=first)
