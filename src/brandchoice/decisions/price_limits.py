"""Which prices may move, and how far."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from brandchoice.applying.lookup import levels_of
from brandchoice.applying.setting import Setting
from brandchoice.arrays import Floats
from brandchoice.data.names import fold
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import interval
from brandchoice.execution.households import Households
from brandchoice.options import finite_number, names_of
from brandchoice.simulation.market import Horizon
from brandchoice.terms.design import Design
from brandchoice.terms.grid import Sample

MOST_BRANDS = 30


def chosen_brands(
    design: Design, samples: Households, brands: object, cost: Floats, what: str = "brands"
) -> list[int]:
    """By name, by attribute, or else all that have a cost."""
    if isinstance(brands, Mapping):
        matches = np.ones(len(cost), np.bool_)
        for attribute, level in brands.items():
            matches &= [
                each is not None and fold(each) == fold(level) for each in levels_of(samples, attribute)
            ]
        at = np.flatnonzero(matches).tolist()
    elif brands is None:
        at = np.flatnonzero(~np.isnan(cost)).tolist()
    else:
        at = sorted({design.find_alternative(name) for name in names_of(what, brands)})
    if not at:
        raise BrandChoiceError(f"`{'costs' if brands is None else what}` selects no brand.")
    if missing := [design.alternatives[j] for j in at if np.isnan(cost[j])]:
        raise BrandChoiceError(f"`costs` lacks {listing(missing)}.")
    return at


def check_count(count: int, most: int = MOST_BRANDS) -> None:
    if not 0 < count <= most:
        raise BrandChoiceError(f"Price from 1 to {most} brands at once; this selects {count}.")


def own_sample(setting: Setting) -> Sample:
    return Sample.of(setting.own)


def prices_seen(horizon: Horizon, at: list[int]) -> tuple[Floats, Floats, Floats]:
    """Each brand's lowest, its mean on the shelves ahead, and its highest. A price of 0 is a giveaway or a
    gap, so it doesn't count."""
    application, column = horizon.application, str(horizon.price)
    seen = application.settings.map(partial(_seen, column, at, horizon.repeats == "last"))
    lowest, total, count, highest = np.array(list(seen)).T
    if unpriced := [j for j, seen in zip(at, count.sum(axis=1), strict=True) if not seen]:
        name = application.fit.alternatives[unpriced[0]]
        raise BrandChoiceError(f"`{name}` never has a positive `{column}`, so it can't be priced.")
    return lowest.min(axis=1), total.sum(axis=1) / count.sum(axis=1), highest.max(axis=1)


def _seen(column: str, at: list[int], last_only: bool, setting: Setting) -> list[tuple[float, ...]]:
    panel, variable = setting.own, setting.own.variable(column)
    if variable.grain != "offer":
        raise BrandChoiceError(
            f"`{column}` doesn't vary by brand and occasion, so it can't be set as a price."
        )
    # Every household goes on for as long, however many of its occasions the data has.
    sizes = np.diff(panel.household_start)
    faced = np.repeat((0.0 if last_only else 1.0) / sizes, sizes)
    faced[panel.household_start[1:] - 1] += last_only
    faced = panel.per_offer("occasion", faced)
    rows: list[tuple[float, ...]] = []
    for j in at:
        own = (panel.offer_alternative == j) & (variable.values > 0)
        prices = np.asarray(variable.values[own], float)
        rows.append(
            (prices.min(initial=np.inf), prices @ faced[own], faced[own].sum(), prices.max(initial=0.0))
        )
    return rows


def stated_bounds(design: Design, names: list[str], bounds: object) -> Floats:
    """(lower or upper, brands), with NaN where none is stated."""
    limits = np.full((2, len(names)), np.nan)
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
    return limits


def price_bounds(
    fit: Estimate, names: list[str], bounds: object, lowest: Floats, highest: Floats
) -> tuple[Floats, Floats]:
    """Lower and upper bounds, which by default are the prices seen."""
    limits = stated_bounds(fit.likelihood.design, names, bounds)
    limits = np.where(np.isnan(limits), [lowest, highest], limits)
    if (empty := limits[0] >= limits[1]).any():
        raise BrandChoiceError(
            f"The price of {listing(np.array(names)[empty])} has no room to move. Give wider `bounds`."
        )
    return np.maximum(limits[0], 1e-3 * highest), limits[1]


def refuse_unknown_response(column: str, brand: str, elasticity: Floats) -> None:
    """From its draws (R)."""
    low, high = interval(elasticity.mean(), elasticity.std())
    if high >= 0:
        finding = "is positive" if low > 0 else "can't be told from zero"
        raise BrandChoiceError(
            f"The effect of `{column}` on `{brand}` {finding}: its elasticity is "
            f"{elasticity.mean():.2f} (95% from {low:.2f} to {high:.2f}), so no price can be set from it. "
            "Check the price data, or use more purchases or one slope for all brands."
        )
