"""Random panels whose right reading is known, and a way to compare panels."""

import numpy as np
import polars as pl

BRANDS = ("b2", "B10", "Crème", "Store Brand")
WIDE = {"household": "hh", "occasion": "trip", "choice": "chosen"}
LONG = {**WIDE, "alternative": "brand"}


def long_frame(seed=0, households=12, trips=11):
    """Sorted, with ids 1, 2, ... and one trip every three days."""
    random = np.random.default_rng(seed)
    occasion, brand = np.divmod(np.arange(households * trips * len(BRANDS)), len(BRANDS))
    return pl.DataFrame(
        {
            "hh": occasion // trips + 1,
            "trip": occasion % trips + 1,
            "date": np.datetime64("2024-01-05") + 3 * (occasion % trips),
            "brand": np.array(BRANDS)[brand],
            "chosen": (random.integers(len(BRANDS), size=households * trips)[occasion] == brand).astype(int),
            "price": random.uniform(1, 5, len(brand)).round(2),
            "feat": random.integers(2, size=len(brand)),
        }
    )


def widen(long, pattern="{variable}.{brand}", variables=("price", "feat")):
    wide = long.filter(pl.col("chosen") == 1).select("hh", "trip", "date", chosen="brand")
    return wide.with_columns(
        long.filter(pl.col("brand") == brand)[variable].alias(pattern.format(variable=variable, brand=brand))
        for variable in variables
        for brand in BRANDS
    )


def shuffled(frame, seed):
    random = np.random.default_rng(seed)
    return frame[random.permutation(frame.height)].select(random.permutation(frame.columns).tolist())


def content(panel):
    """All that a model sees of a panel."""
    arrays = (panel.household_start, panel.offer_start, panel.offer_alternative, panel.choice)
    values = (panel.variable(name).values for name in ("price", "feat"))
    return [panel.alternatives, *(array.tolist() for array in (*arrays, *values))]
