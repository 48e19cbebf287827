"""Panels of shopping trips, with or without a purchase."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from brandchoice.data.arrays import changes, frame_of
from brandchoice.data.panel import Panel
from brandchoice.data.selection import on_shelves
from brandchoice.data.streams import stirred
from brandchoice.data.variables import PRICE_NAME
from brandchoice.errors import BrandChoiceError


def with_shared_shelves(panel: Panel) -> Panel:
    """Trips that face the same offers, as in one store and week, keep one copy of them."""
    first, alone = panel.offer_start[:-1], np.zeros(len(panel.offer_alternative), np.bool_)
    alone[first] = True
    plain = [c for c in panel.offers.get_columns() if not (c.dtype.is_nested() or c.dtype == pl.Object)]
    # Long data repeats a trip's own columns, such as its store, on every row.
    of_trip = [c for c in plain if panel.origin.layout == "long" and not (changes(c) & ~alone).any()]
    of_trip = [
        c for c in of_trip if not re.search(PRICE_NAME, c.name) and c.name not in panel.occasions.columns
    ]
    offers = [c for c in plain if not any(c is other for other in of_trip)]
    key = stirred(panel.offer_alternative.astype(np.uint64) + np.uint64(1))
    for column in offers:
        key = stirred(key, column.hash().to_numpy())
    _, shelves, shelf = np.unique(np.add.reduceat(key, first), return_index=True, return_inverse=True)
    panel = replace(
        panel,
        occasions=frame_of([*panel.occasions.get_columns(), *(c.gather(first) for c in of_trip)], len(first)),
        offers=frame_of(offers, len(key)),
    )
    return on_shelves(panel, shelves, shelf)


def unshared(panel: Panel) -> Panel:
    """With each occasion's own offers."""
    return panel if panel.shelf is None else on_shelves(panel, panel.shelf, None)


def purchases_in(trips: Panel) -> Panel:
    if not np.any(trips.units):
        raise BrandChoiceError(f"No trip has a purchase: `{trips.roles.units}` is 0 everywhere.")
    return unshared(trips.select_occasions(np.asarray(trips.units) > 0))


def purchases_if_any(panel: Panel | None) -> Panel | None:
    """One group of households may have none."""
    return None if panel is None or (panel.is_trips and not np.any(panel.units)) else panel.purchases
