"""What a scenario changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.errors import BrandChoiceError
from brandchoice.options import finite_number, names_of, settle, whole_number
from brandchoice.simulation.market import Market
from brandchoice.simulation.shelves import Shelves

AVAILABLE = "available"


@dataclass(frozen=True)
class Change:
    """Sets, shifts or scales a column for some brands.

    Args:
        column: A column of the model, or "available", which can be set to 0.
        brands: One name or several.
        to: The new value.
        add: What is added to the old value.
        scale: What the old value is multiplied by.
        periods: The first and the last, counted from 1. By default the change lasts.

    Example:
        >>> bc.Change("price", "nabisco", scale=0.8, periods=(1, 4))
    """

    column: str
    brands: str | Sequence[str]
    to: float | None = None
    add: float | None = None
    scale: float | None = None
    periods: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        given = {
            name: finite_number(name, v)
            for name in ("to", "add", "scale")
            if (v := getattr(self, name)) is not None
        }
        if len(given) != 1:
            raise BrandChoiceError("A change needs exactly one of `to`, `add` and `scale`.")
        if self.column == AVAILABLE and self.to != 0:
            raise BrandChoiceError(
                "Availability can only be set to 0. To add a brand, give `shelves` that offer it."
            )
        if self.periods is not None:
            if not (isinstance(self.periods, Sequence) and len(self.periods) == 2):
                raise BrandChoiceError("`periods` must be a first and a last, such as (1, 4).")
            whole_number(
                "the last period", self.periods[1], whole_number("the first period", self.periods[0], 1)
            )
        settle(self, brands=names_of("brands", self.brands), **given)

    def _applied(self, values: Floats) -> Floats | float:
        return (
            self.to
            if self.to is not None
            else values * (1.0 if self.scale is None else self.scale) + (self.add or 0.0)
        )


def outcomes(market: Market, *alternatives: Sequence[Change]) -> Floats:
    """As for `Market.run`, under each list of changes."""
    for change in chain(*alternatives):
        if change.periods and change.periods[0] > market.horizon.periods:
            raise BrandChoiceError(
                f"A change starts in period {change.periods[0]}, but there are only {market.horizon.periods}."
            )
    return market.run(*(partial(changed, changes) for changes in alternatives))


def changed(changes: Sequence[Change], shelves: Shelves) -> Shelves:
    if not changes:
        return shelves
    design, grid, period = shelves.design, shelves.grid, shelves.offers.period + 1
    edits: dict[str, Floats] = {}
    offered = shelves.offered
    for change in changes:
        listed = np.zeros(len(design.alternatives) + 1, np.bool_)
        listed[[design.find_alternative(brand) for brand in change.brands]] = True
        first, last = change.periods or (1, np.inf)
        where = listed.take(grid.alternative) & ((period >= first) & (period <= last))
        if change.column == AVAILABLE:
            offered = offered & ~where
        else:
            name = match(change.column, design.columns) or change.column
            before = edits[name] if name in edits else grid.current(name)
            edits[name] = np.where(where, change._applied(before), before)
    if not offered.any(axis=0).all():
        raise BrandChoiceError("These changes leave some households with nothing to buy.")
    price = shelves.price
    if price in edits and (negative := offered & (edits[price] < np.minimum(grid.current(price), 0))).any():
        raise BrandChoiceError(
            f"These changes make the `{price}` of `{design.alternatives[grid.alternative[negative][0]]}`"
            f" negative, as low as {edits[price][negative].min():g}. Use a smaller cut, or `scale`."
        )
    return shelves.edited(edits, offered if any(change.column == AVAILABLE for change in changes) else None)


def check_changes(changes: object) -> Sequence[Change]:
    listed = [changes] if isinstance(changes, Change) else changes
    if not (isinstance(listed, Sequence) and all(isinstance(change, Change) for change in listed)):
        raise BrandChoiceError(
            'Give changes such as bc.Change("price", "nabisco", scale=0.9, periods=(1, 4)).'
        )
    return listed
