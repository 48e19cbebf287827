"""The weeks ahead. Households repeat their own recent weeks of trips, in their own stores."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.data.arrays import owners, ranges
from brandchoice.data.calendar import weeks_of
from brandchoice.demand.weekly import stores_of
from brandchoice.errors import BrandChoiceError
from brandchoice.options import finite_number
from brandchoice.terms.design import Design
from brandchoice.terms.grid import Ahead, Grid, Sample


@dataclass(frozen=True)
class WeeksAhead:
    past: Ints  # the weeks that are repeated
    first_week: int
    periods: int
    on_sale: Bools  # (J)
    regular: pl.DataFrame | None  # store, alternative, price; None for the shelves that the trips had
    promotions: list[str]
    price: str | None  # as the model spells it

    def ahead(self, trips: Sample, households: Ints, places: Floats) -> tuple[Ahead, Ints] | None:
        """The trips, and the period of each. A household starts at its own place, from 0 to 1, in the
        past."""
        panel, size = trips.panel, len(self.past)
        owner, weeks = owners(panel.household_start), np.clip(weeks_of(panel) - self.past[0], -1, size)
        repeated = (np.floor(places * size).astype(np.int64)[:, None] + np.arange(self.periods)) % size
        wanted = households[:, None] * (size + 2) + repeated
        begin, end = (np.searchsorted(owner * (size + 2) + weeks, wanted, side) for side in ("left", "right"))
        like, counts = ranges(begin.ravel(), end.ravel()), (end - begin).sum(axis=1)
        if not len(like):
            return None
        period = np.repeat(np.tile(np.arange(self.periods), len(households)), (end - begin).ravel())
        grid = Ahead.of(Grid(trips, households), like, counts)
        grid.days = trips.days[like] + 7 * (self.first_week + period - self.past[0] - weeks[like])
        before = np.roll(grid.days, 1)
        before[grid.span.begin[counts > 0]] = trips.days[
            panel.household_start[households[counts > 0] + 1] - 1
        ]
        grid.elapsed = np.maximum(grid.days - before, 0.0)
        if self.regular is None:
            return grid, period
        stores = stores_of(panel)
        latest = (
            pl.DataFrame({"owner": owner, "store": stores})
            .with_row_index()
            .select(pl.max("index").over("owner", "store"))
        )
        grid.shelf = panel.shelf_of(latest["index"].to_numpy()[like])
        edits = {name: np.zeros(grid.shape) for name in self.promotions}
        if self.price:
            edits[self.price] = self._prices(stores, like, grid.n_alternatives)
        return grid.edited(edits), period

    def _prices(self, stores: pl.Series, like: Ints, count: int) -> Floats:
        """(J, n). A store that hasn't been seen lately has the mean."""
        assert self.regular is not None
        known = self.regular["store"].unique().sort()
        table = np.tile(np.nan_to_num(mean_prices(self.regular, count), nan=1.0), (len(known) + 1, 1))
        rows = stores.replace_strict(
            known, range(len(known)), default=len(known), return_dtype=pl.Int64
        ).to_numpy()
        table[
            known.search_sorted(self.regular["store"]).to_numpy(), self.regular["alternative"].to_numpy()
        ] = self.regular["price"]
        return np.ascontiguousarray(table[rows[like]].T)


def mean_prices(regular: pl.DataFrame, count: int) -> Floats:
    """(J) over stores, with NaN for an alternative that has none."""
    at, trips = regular["alternative"].to_numpy(), regular["trips"].to_numpy()
    with np.errstate(invalid="ignore"):
        return np.bincount(at, trips * regular["price"].to_numpy(), count) / np.bincount(at, trips, count)


def with_stated(regular: pl.DataFrame, design: Design, prices: object) -> pl.DataFrame:
    """Stores keep their differences from the mean."""
    if not isinstance(prices, Mapping):
        raise BrandChoiceError('`prices` must map brands to their regular prices, such as {"ash": 3.20}.')
    usual, scale = mean_prices(regular, len(design.alternatives)), np.ones(len(design.alternatives))
    for brand, price in prices.items():
        j = design.find_alternative(brand)
        if not usual[j] > 0:
            raise BrandChoiceError(f"`{brand}` hasn't been on sale lately, so it can't be given a price.")
        scale[j] = finite_number(f"the price of {brand}", price, 0) / usual[j]
    return regular.with_columns(pl.col("price") * scale[regular["alternative"].to_numpy()])
