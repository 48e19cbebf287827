"""What must be known about all households before work on any of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from brandchoice.applying.setting import Setting
from brandchoice.arrays import Bools, Ints
from brandchoice.data.footprint import Clock, Footprint, clock_of
from brandchoice.data.streams import stirred
from brandchoice.terms.grid import Sample


@dataclass(frozen=True)
class Roll:
    """An entry for each household. Samples are taken by lot, so they don't depend on how the data is held."""

    streams: Ints
    modelled: Ints
    used: Ints  # its history too

    @classmethod
    def of(cls, sample: Sample) -> Roll:
        return cls(sample.streams, sample.span.n_modelled, sample.span.n_used)

    def __add__(self, other: Roll) -> Roll:
        return Roll(*map(np.append, vars(self).values(), vars(other).values(), strict=True))

    def __len__(self) -> int:
        return len(self.streams)

    def lot(self, count: int, seed: int = 0) -> Lot:
        """Of this many households, or of them all."""
        tickets = np.append(np.sort(_tickets(self.streams, seed)), np.iinfo(np.int64).max)
        return Lot(seed, int(tickets[min(count, len(self))]), min(count, len(self)))

    def lot_with(self, amounts: Ints, total: int, fewest: int, seed: int = 0) -> Lot:
        """Of enough households for their `amounts` to reach the total."""
        reached = np.cumsum(amounts[np.argsort(_tickets(self.streams, seed))])
        return self.lot(max(fewest, int(np.searchsorted(reached, total)) + 1), seed)


@dataclass(frozen=True)
class Lot:
    seed: int
    limit: int
    count: int

    def takes(self, streams: Ints) -> Bools:
        return _tickets(streams, self.seed) < self.limit


def _tickets(streams: Ints, seed: int) -> Ints:
    return (stirred(streams.astype(np.uint64), np.full(1, seed, np.uint64)) >> np.uint64(2)).astype(np.int64)


@dataclass(frozen=True)
class Census:
    roll: Roll
    occasions: int  # in the data that was given
    offers: int
    with_history: int
    recognised: int
    cold: int  # households with fitted purchases that aren't here, and came before theirs that are
    text_ids: int  # groups whose ids aren't numbers
    variables: tuple[str, ...]
    clock: Clock

    @classmethod
    def of(cls, footprint: Footprint | None, columns: Sequence[str], setting: Setting) -> Census:
        own, cold = setting.own, 0
        if footprint:
            cold = int(
                ((footprint.households_of(own) >= 0) & (footprint.find_in(own, columns)[1] == 0)).sum()
            )
        counts = (
            own.n_occasions,
            len(own.offer_alternative),
            int((setting.earlier > 0).sum()),
            setting.recognised,
        )
        text_ids = int(own.households.dtype == pl.String)
        return cls(Roll.of(setting.sample), *counts, cold, text_ids, own.variable_names, clock_of(own))

    def __add__(self, other: Census) -> Census:
        added = ("roll", "occasions", "offers", "with_history", "recognised", "cold", "text_ids")
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in added})
