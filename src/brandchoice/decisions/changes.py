"""What a scenario changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.names import fold, match
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.execution.households import Households
from brandchoice.options import finite_number, names_of, settle, whole_number
from brandchoice.simulation.market import Market
from brandchoice.simulation.shelves import Shelves
from brandchoice.terms.grid import Sample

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
        where: Limits it to some occasions, as in {"store": [367, 406]}. A key is a column, or "household".

    Example:
        >>> bc.Change("price", "nabisco", scale=0.8, periods=(1, 4))
    """

    column: str
    brands: str | Sequence[str]
    to: float | None = None
    add: float | None = None
    scale: float | None = None
    periods: tuple[int, int] | None = None
    where: Mapping[str, Any] | None = None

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
        if self.where is not None:
            if not isinstance(self.where, Mapping):
                raise BrandChoiceError(
                    '`where` must map columns to their values, such as {"store": [367, 406]}.'
                )
            settle(
                self,
                where={
                    str(name): names_of(f"where[{name!r}]", values) for name, values in self.where.items()
                },
            )
        settle(self, brands=names_of("brands", self.brands), **given)

    def applied_to(self, values: Floats | float) -> Floats | float:
        """What it makes of these `values`."""
        return (
            self.to
            if self.to is not None
            else values * (1.0 if self.scale is None else self.scale) + (self.add or 0.0)
        )


def outcomes(market: Market, *alternatives: Sequence[Change]) -> Floats:
    """As for `Market.run`, under each list of changes."""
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
        for name, values in (change.where or {}).items():
            labels, codes = grid.sample.labels(name)
            where &= np.isin(labels, list(map(fold, values)))[grid.values(codes)]
        if change.column == AVAILABLE:
            offered = offered & ~where
        else:
            name = (
                match(change.column, [name for each in shelves.designs for name in each.columns])
                or change.column
            )
            before = edits[name] if name in edits else grid.current(name)
            edits[name] = np.where(where, change.applied_to(before), before)
    if not offered.any(axis=0).all() and not grid.sample.panel.is_trips:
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


def columns_limited(changes: Sequence[Change]) -> list[str]:
    return [name for change in changes for name in change.where or ()]


def check_reach(changes: Sequence[Change], periods: int, samples: Households) -> None:
    """Each change must start in time, and each value in its `where` must be in the data."""
    for change in changes:
        if change.periods and change.periods[0] > periods:
            raise BrandChoiceError(
                f"A change starts in period {change.periods[0]}, but there are only {periods}."
            )
        for name, values in (change.where or {}).items():
            found = set(samples.sum(partial(_found, name, values)))
            if missing := [value for value in values if fold(value) not in found]:
                raise BrandChoiceError(
                    f"A change is for `{name}` {listing(missing)}, which the data doesn't have."
                )


def _found(name: str, values: Sequence[str], sample: Sample) -> list[str]:
    return list(set(map(fold, values)).intersection(sample.labels(name)[0]))


def periods_of(change: Change) -> slice:
    """Counted from 0."""
    return slice(change.periods[0] - 1, change.periods[1]) if change.periods else slice(None)
