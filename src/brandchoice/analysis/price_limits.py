"""Which prices may move, and how far."""

from collections.abc import Mapping, Sequence

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.names import fold
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.result import Fit
from brandchoice.options import finite_number, names_of
from brandchoice.terms.grid import Sample
from brandchoice.terms.survey import attribute_levels

MOST_BRANDS = 30


def chosen_brands(fit: Fit, panel: Panel, brands: object, cost: Floats) -> list[int]:
    design = fit.likelihood.design
    if isinstance(brands, Mapping):
        matches = np.ones(len(cost), np.bool_)
        for attribute, level in brands.items():
            matches &= [
                each is not None and fold(each) == fold(level)
                for each in attribute_levels(Sample.of(panel), attribute)
            ]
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


def prices_seen(panel: Panel, column: str, at: list[int]) -> Floats:
    """(brands, 3) the lowest, mean and highest. A price of 0 is a giveaway or a gap, so it doesn't count."""
    variable, rows = panel.variable(column), []
    if variable.grain != "offer":
        raise BrandChoiceError(
            f"`{column}` doesn't vary by brand and occasion, so it can't be set as a price."
        )
    for j in at:
        seen = variable.values[(panel.offer_alternative == j) & (variable.values > 0)]
        if not len(seen):
            raise BrandChoiceError(
                f"`{panel.alternatives[j]}` never has a positive `{column}`, so it can't be priced."
            )
        rows.append((seen.min(), seen.mean(), seen.max()))
    return np.array(rows)


def price_bounds(
    fit: Fit, names: list[str], bounds: object, lowest: Floats, highest: Floats
) -> tuple[Floats, Floats, np.ndarray]:
    """Lower and upper bounds, and whose upper one the user stated. None keeps the default."""
    design = fit.likelihood.design
    limits = np.array([lowest, highest])
    stated = np.zeros(len(names), np.bool_)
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
        stated[names.index(brand)] = pair[1] is not None
    if (empty := limits[0] >= limits[1]).any():
        raise BrandChoiceError(
            f"The price of {listing(np.array(names)[empty])} has no room to move. Give wider `bounds`."
        )
    return np.maximum(limits[0], 1e-3 * highest), limits[1], stated
