"""Columns of a panel, checked at the moment that a model uses them."""

import re
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.alternatives import positions
from brandchoice.data.arrays import owner
from brandchoice.data.columns.column import Column, is_missing, is_text
from brandchoice.data.columns.numbers import numbers_if_any
from brandchoice.data.names import find, fold, match
from brandchoice.data.panel import Grain, Panel, Variable
from brandchoice.data.places import refuse_occasions
from brandchoice.data.selection import chosen_offers, offered
from brandchoice.errors import BrandChoiceError, listing

PRICE_NAME = "(?i)price|cost"
_MANY_LEVELS = 20
_SURE_SALES = 3


def _grains(panel: Panel) -> dict[str, Grain]:
    """Every stored column. Where a name is used twice, the finer grain wins."""
    grains: dict[str, Grain] = dict.fromkeys(panel.offers.columns, "offer")
    for name in panel.occasions.columns:
        grains.setdefault(name, "occasion")
    for name in panel.attributes.columns:
        grains.setdefault(name, "alternative")
    return grains


def variable_names(panel: Panel) -> tuple[str, ...]:
    stored = _grains(panel)
    own = filter(None, (panel.roles.alternative, "brand", "alternative"))
    names = {fold(name): name for name in reversed(list(own))}
    taken = set(map(fold, stored))
    return (*stored, *(name for key, name in reversed(names.items()) if key not in taken))


def variable(panel: Panel, name: str, category: bool) -> Variable:
    grains = _grains(panel)
    found = name if name in grains else _find(panel, name)
    if found not in grains:
        return Variable(
            name, "alternative", np.arange(len(panel.alternatives), dtype=np.int32), panel.alternatives
        )
    grain = grains[found]
    if grain != "alternative":
        frame = panel.offers if grain == "offer" else panel.occasions
        column = Column(
            frame[found], _locator(panel, found, grain), panel.origin.decimal, panel.origin.missing
        )
        try:
            return _checked(name, grain, column, category)
        except BrandChoiceError:
            if grain != "offer" or category or (filled := _with_zeros(panel, name, column)) is None:
                raise
        return filled
    # An alternative that is never on offer needs no attributes.
    present = np.flatnonzero(offered(panel))
    column = Column(
        panel.attributes[found],
        lambda j: f"Attribute `{found}` of `{panel.alternatives[j]}`",
        missing=panel.origin.missing,
    )
    checked = _checked(name, grain, column.take(present), category)
    values: NDArray[Any] = np.zeros(len(panel.alternatives), dtype=checked.values.dtype)
    values[present] = checked.values
    return Variable(name, grain, values, checked.levels)


def _with_zeros(panel: Panel, name: str, column: Column) -> Variable | None:
    """A number that some alternatives never have, as a car has no headway."""
    missing, count = is_missing(column.values, column.missing), len(panel.alternatives)
    given, absent = (
        np.bincount(panel.offer_alternative[each], minlength=count) > 0 for each in (~missing, missing)
    )
    if (given & absent).any() or not (given.any() and absent.any()) or is_marketing(name):
        return None
    if (found := numbers_if_any(column.take(np.flatnonzero(~missing)))) is None:
        return None
    values = np.zeros(len(missing))
    values[~missing] = found
    return Variable(name, "offer", values, lacking=tuple(compress(panel.alternatives, absent)))


def is_marketing(name: str) -> bool:
    """Every brand on a shelf has these, so a gap in one is a fault in the data."""
    return bool(re.search("(?i)price|feat|disp|promo|deal|coupon|discount", name))


def refuse_placeholder_prices(panel: Panel, prices: Variable) -> None:
    """A brand that is free is bought. One that never is at 0 had no price, or wasn't on offer."""
    if (
        prices.grain != "offer"
        or prices.levels
        or not re.search(PRICE_NAME, prices.name)
        or prices.values.all()
    ):
        return
    count, zero = len(panel.alternatives), prices.values == 0
    zeros, bought, priced = (
        np.bincount(panel.offer_alternative[mask], minlength=count)
        for mask in (zero, zero & chosen_offers(panel), ~zero)
    )
    odd = (bought == 0) & (zeros > 0) & (priced > 0)
    # Were a price of 0 no draw at all, chance alone would have sold this many.
    expected = zeros * np.bincount(np.asarray(panel.choice), minlength=count) / np.maximum(priced, 1)
    if expected[odd].sum() >= _SURE_SALES and not np.isin(prices.values, (0, 1)).all():
        where = np.unique(owner(panel.offer_start, np.flatnonzero(zero & odd[panel.offer_alternative])))
        refuse_occasions(
            panel,
            where,
            f"a `{prices.name}` of 0 for {listing(compress(panel.alternatives, odd))}, never then bought",
            "Such zeros stand for no price, and would distort its effect. Fill them in, or mark those "
            "brands as not on offer with `available`.",
        )


def _find(panel: Panel, name: str) -> str:
    names, roles = variable_names(panel), panel.roles
    if found := match(name, names):
        return found
    if gap := match(name, panel.origin.gaps):
        raise BrandChoiceError(panel.origin.gaps[gap])
    if roles.choice and fold(name) == fold(roles.choice):
        raise BrandChoiceError(
            f"`{name}` is the choice itself, so it can't explain the choice. "
            "For earlier choices use `last()` or `loyalty()`."
        )
    if fold(name) in {fold(column) for column in (roles.units, roles.spend) if column}:
        raise BrandChoiceError(
            f"`{name}` is what was bought, so it can't explain that. For earlier units use `stock()`."
        )
    for role in ("household", "available", "weight"):
        if (column := getattr(roles, role)) and fold(name) == fold(column):
            raise BrandChoiceError(
                f"`{name}` was read as `{role}`. To use it in a model too, copy the column."
            )
    return find("column", name, names)


def _locator(panel: Panel, name: str, grain: Grain) -> Callable[[int], str]:
    """Says where an offer's or an occasion's value is in the source."""
    origin = panel.origin

    def where(i: int) -> str:
        occasion = int(owner(panel.offer_start, i)) if grain == "offer" else i
        if grain == "offer" and panel.shelf is not None:
            occasion = int(np.argmax(panel.shelf == occasion))
        if origin.occasion_row is None:
            brand = f", `{panel.alternatives[panel.offer_alternative[i]]}`" if grain == "offer" else ""
            return f"Column `{name}`, {panel.place(occasion)}{brand}"
        column, row = name, origin.occasion_row[occasion]
        if grain == "offer" and origin.layout == "long":
            row = i if origin.offer_row is None else origin.offer_row[i]
        elif grain == "offer" and (sources := origin.wide_columns.get(name)):
            (j,) = positions([panel.alternatives[panel.offer_alternative[i]]], list(sources))
            column = list(sources.values())[j]
        return f"Column `{column}`, {origin.row(row)}, {panel.place(occasion)}"

    return where


def _checked(name: str, grain: Grain, column: Column, category: bool) -> Variable:
    if not category:
        if (values := numbers_if_any(column)) is not None:
            return Variable(name, grain, values)
        if not is_text(column.values):
            raise BrandChoiceError(
                f"`{name}` holds dates or times. Turn it into a number, or write `C({name})` for categories."
            )
    codes, levels = column.categories()
    if not category:
        _refuse_amounts(name, grain, column, levels)
    return Variable(name, grain, codes.astype(np.int32), levels)


def _refuse_amounts(name: str, grain: Grain, column: Column, levels: tuple[str, ...]) -> None:
    """`24 OZ` is a category, but `1.29 each` is a price with a word after it."""
    if re.search(PRICE_NAME, name) or len(levels) > _MANY_LEVELS:
        amount = r"^\W*[0-9]|[0-9][.,][0-9]"
    elif grain != "alternative":
        amount = r"[0-9][.,][0-9]"
    else:
        return
    if 2 * sum(bool(re.search(amount, level)) for level in levels) > len(levels):
        column.refuse(
            column.values.cast(pl.String).str.contains(amount).to_numpy(),
            f"is a number with text around it. Leave only the number, or write `C({name})` for categories.",
        )
