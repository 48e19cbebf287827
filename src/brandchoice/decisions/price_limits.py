"""Which prices may move, and how far."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from brandchoice.applying.application import Application
from brandchoice.applying.setting import Setting
from brandchoice.arrays import Floats, Ints
from brandchoice.data.names import fold
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.estimate import Estimate
from brandchoice.options import finite_number, names_of
from brandchoice.terms.grid import Sample
from brandchoice.terms.survey import attribute_levels

MOST_BRANDS = 30


def chosen_brands(application: Application, brands: object, cost: Floats) -> list[int]:
    design = application.fit.likelihood.design
    if isinstance(brands, Mapping):
        matches = np.ones(len(cost), np.bool_)
        for attribute, level in brands.items():
            matches &= application.settings.sum(partial(_with_level, attribute, level)) > 0
        at = np.flatnonzero(matches).tolist()
    elif brands is None:
        at = np.flatnonzero(~np.isnan(cost)).tolist()
    else:
        at = sorted({design.find_alternative(name) for name in names_of("brands", brands)})
    if not 0 < len(at) <= MOST_BRANDS:
        raise BrandChoiceError(f"Price from 1 to {MOST_BRANDS} brands at once; this selects {len(at)}.")
    if missing := [design.alternatives[j] for j in at if np.isnan(cost[j])]:
        raise BrandChoiceError(f"`costs` lacks {listing(missing)}.")
    return at


def _with_level(attribute: str, level: object, setting: Setting) -> Ints:
    levels = attribute_levels(Sample.of(setting.own), attribute)
    return np.array([each is not None and fold(each) == fold(level) for each in levels], np.int64)


def prices_seen(application: Application, column: str, at: list[int]) -> tuple[Floats, Floats, Floats]:
    """Each brand's lowest, mean and highest. A price of 0 is a giveaway or a gap, so it doesn't count."""
    lowest, total, count, highest = np.array(list(application.settings.map(partial(_seen, column, at)))).T
    if unpriced := [j for j, seen in zip(at, count.sum(axis=1), strict=True) if not seen]:
        name = application.fit.alternatives[unpriced[0]]
        raise BrandChoiceError(f"`{name}` never has a positive `{column}`, so it can't be priced.")
    return lowest.min(axis=1), total.sum(axis=1) / count.sum(axis=1), highest.max(axis=1)


def _seen(column: str, at: list[int], setting: Setting) -> list[tuple[float, ...]]:
    variable = setting.own.variable(column)
    if variable.grain != "offer":
        raise BrandChoiceError(
            f"`{column}` doesn't vary by brand and occasion, so it can't be set as a price."
        )
    prices = (
        np.asarray(variable.values[(setting.own.offer_alternative == j) & (variable.values > 0)], float)
        for j in at
    )
    return [(each.min(initial=np.inf), each.sum(), len(each), each.max(initial=0.0)) for each in prices]


def price_bounds(
    fit: Estimate, names: list[str], bounds: object, lowest: Floats, highest: Floats
) -> tuple[Floats, Floats]:
    """Lower and upper bounds. None keeps the default."""
    design = fit.likelihood.design
    limits = np.array([lowest, highest])
    given = bounds if isinstance(bounds, Mapping) else {} if bounds is None else dict.fromkeys(names, bounds)
    for name, pair in given.items():
        brand = design.alternatives[design.find_alternative(name)]
        if brand not in names or not (isinstance(pair, Sequence) and len(pair) == 2):
            raise BrandChoiceError(
                f"The bounds of `{brand}` must be (lower, upper), for a brand that is being priced."
            )
        for side, value in enumerate(pair):
            if value is not None:
                limits[side, names.index(brand)] = (
                    value if side and value == np.inf else finite_number("bounds", value, 0)
                )
    if (empty := limits[0] >= limits[1]).any():
        raise BrandChoiceError(
            f"The price of {listing(np.array(names)[empty])} has no room to move. Give wider `bounds`."
        )
    return np.maximum(limits[0], 1e-3 * highest), limits[1]
