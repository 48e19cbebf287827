"""The households to simulate, and the occasions that lie ahead of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from brandchoice.applying.census import Census, Lot
from brandchoice.applying.setting import Setting
from brandchoice.arrays import Ints
from brandchoice.data.streams import streams_of_copies
from brandchoice.kernels.luck import SHELVES, Luck
from brandchoice.terms.grid import Ahead, Grid, batches
from brandchoice.terms.span import Span

MOST_OFFERS = 20_000_000  # past this, a sample of the households stands in for them all
GOLDEN = 0.6180339887498949


@dataclass(frozen=True)
class StandIns:
    """Households to simulate: each several times if they are few, or a sample if they are very many."""

    lot: Lot
    copies: int
    repeats: str | None  # which of its own shelves each meets again; None for the modelled occasions
    periods: int

    @classmethod
    def of(
        cls, census: Census, repeats: str | None, periods: int, wanted: int, most: int, seed: int
    ) -> StandIns:
        roll = census.roll
        occasions = roll.used.mean() + (periods if repeats else 0)
        allowed = MOST_OFFERS / (occasions * census.offers / census.occasions)
        most = min(most, max(1, int(allowed)))
        copies = min(-(-wanted // len(roll)), most // len(roll), int(allowed / 4 / len(roll)))
        return cls(roll.lot(most, seed), max(1, copies), repeats, periods)

    @property
    def count(self) -> int:
        return self.lot.count * self.copies

    def split(self, offers_each: int, setting: Setting) -> Iterator[tuple[Setting, Ints, Ints]]:
        """Some households at a time, with the number of each one's copy."""
        sample = setting.sample
        taken = np.flatnonzero(self.lot.takes(sample.streams))
        households, copy = np.repeat(taken, self.copies), np.tile(np.arange(self.copies), len(taken))
        span, offer_start = sample.span.only(households), sample.panel.offer_start
        offers = offer_start[span.end] - offer_start[span.begin]
        sizes = offers + (offers * self.periods // span.n_used if self.repeats else 0)
        return ((setting, households[part], copy[part]) for part in batches(sizes, offers_each))

    def laid_out(self, setting: Setting, households: Ints, copy: Ints) -> tuple[Grid, Ahead, Ints]:
        """Their past, what lies ahead, and their streams."""
        distinct, households_in_part = np.unique(households, return_inverse=True)
        streams = streams_of_copies(setting.sample.streams[households], copy)
        grid = Grid(setting.sample.part(distinct), households_in_part)
        if self.repeats is None:
            return grid, grid.ahead(), streams
        begin, _, end = grid.extent
        own = begin + setting.earlier[households]
        # Going through its past in a stride of the golden ratio covers a household's shelves evenly.
        places = (Luck(self.lot.seed, streams).uniform(SHELVES) + np.arange(self.periods) * GOLDEN) % 1
        like = own[:, None] + (places * (end - own)[:, None]).astype(np.int64)
        if self.repeats == "last":
            like[:] = end[:, None] - 1
        grid = Grid(grid.sample, grid.households, other_extent=Span(begin, end, end))
        return grid, Ahead.of(grid, like.ravel(), np.full(len(end), self.periods)), streams
