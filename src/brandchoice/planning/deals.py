"""Deals, and tables of them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.calendar import weeks_in
from brandchoice.data.columns.column import Column, is_missing, is_text
from brandchoice.data.columns.dates import dates_if_any
from brandchoice.data.columns.numbers import numbers
from brandchoice.data.names import fold, label, match
from brandchoice.demand.estimate import demand_column
from brandchoice.demand.prospect import Prospect
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.files import PathLike
from brandchoice.options import finite_number, names_of, settle, whole_number
from brandchoice.planning.moves import Move
from brandchoice.reading.cells.table import Table
from brandchoice.reading.formats.sources import load


@dataclass(frozen=True)
class Deal:
    """One brand's promotion for one week, or the offer on a coupon.

    Args:
        brand: Whose it is.
        discount: The share off the regular price: 0.25 is 25% off.
        flags: The model's columns that it sets to 1, such as "disp".
        cost: What it costs each time that it runs, or for each coupon that is sent.
        funding: What the maker pays for each unit sold on it. A maker that plans for itself gives this as
            a negative number.

    Example:
        >>> bc.Deal("ash", discount=0.25, flags=["disp"], cost=100)
    """

    brand: str
    discount: float = 0.0
    flags: str | Sequence[str] = ()
    cost: float = 0.0
    funding: float = 0.0

    def __post_init__(self) -> None:
        if len(brands := names_of("brand", self.brand)) != 1:
            raise BrandChoiceError("A deal is for one brand. Give each brand a deal of its own.")
        if (discount := finite_number("discount", self.discount, 0)) >= 1:
            raise BrandChoiceError(
                f"`discount` is a share of the price, so it must be under 1, not {discount:g}. Write 25% "
                "off as 0.25."
            )
        flags = names_of("flags", self.flags)
        if not (discount or flags):
            raise BrandChoiceError(
                f"The deal for `{brands[0]}` does nothing. Give it a `discount` or `flags`."
            )
        money = {
            "cost": finite_number("cost", self.cost, 0),
            "funding": finite_number("funding", self.funding),
        }
        settle(self, brand=brands[0], discount=discount, flags=flags, **money)

    def __str__(self) -> str:
        return (
            f"{self.brand}: "
            f"{' and '.join([*[f'{100 * self.discount:g}% off'] * bool(self.discount), *self.flags])}"
        )


Entries = Sequence[tuple[int, Deal]]  # each with its period, counted from 1
Deals = Deal | Sequence[Deal] | pl.DataFrame | PathLike
Calendar = Mapping[int, Deal | Sequence[Deal]] | pl.DataFrame | PathLike
_HEADERS = ("period", "week", "alternative", "brand", "discount", "flags", "cost", "funding")
_EXAMPLE = 'bc.Deal("ash", discount=0.25, cost=100)'


def spelt(prospect: Prospect, deal: object) -> Deal:
    """With the model's own names."""
    if not isinstance(deal, Deal):
        raise BrandChoiceError(f"Give deals such as {_EXAMPLE}.")
    demand, price = prospect.demand, str(prospect.outlook.price)
    flags = sorted({demand_column(demand, name) for name in deal.flags})
    if price in flags:
        raise BrandChoiceError(f"`{price}` isn't a flag. Give the share off as `discount`.")
    if deal.discount:
        demand_column(demand, price)
    return replace(deal, brand=demand.alternatives[prospect.on_sale(deal.brand)], flags=flags)


def deals_of(prospect: Prospect, given: Any) -> list[Deal]:
    listed = (
        [given]
        if isinstance(given, Deal)
        else given
        if isinstance(given, list | tuple)
        else _deals_in(_table(given))
    )
    return list(dict.fromkeys(spelt(prospect, each) for each in listed))


def entries_of(prospect: Prospect, given: Any, periods: int) -> Entries:
    if isinstance(given, Mapping) and not any(isinstance(key, str) for key in given):
        entries = [(period, deal) for period, deals in given.items() for deal in deals_of(prospect, deals)]
    elif isinstance(given, pl.DataFrame) and given.is_empty():
        entries = []
    else:
        table = _table(given)
        deals = (spelt(prospect, each) for each in _deals_in(table))
        entries = list(zip(_periods_in(prospect, table, periods), deals, strict=True))
    entries = [(whole_number("a deal's period", period, 1, periods), deal) for period, deal in entries]
    for (period, brand), times in Counter((period, deal.brand) for period, deal in entries).items():
        if times > 1:
            raise BrandChoiceError(
                f"`{brand}` has {times} deals in period {period}. Give it one, with all its flags."
            )
    return entries


def _table(source: object) -> Table:
    table = load(source, _HEADERS, ("alternative", "brand"))
    for name in table.frame.columns:
        if fold(name) not in _HEADERS and (meant := get_close_matches(fold(name), _HEADERS, 1, 0.75)):
            raise BrandChoiceError(f"The deals have a column `{name}`. Name it `{meant[0]}`, or remove it.")
    return table


def _column(table: Table, *names: str) -> Column | None:
    found = next(filter(None, (match(name, table.frame.columns) for name in names)), None)
    return table.column(found) if found else None


def _texts(column: Column) -> list[str]:
    """Without the apostrophe that keeps a spreadsheet from running a name."""
    cells = column.values.cast(pl.String).fill_null("").str.replace(r"^'([=+@\-])", "$1")
    return [
        "" if blank else label(each)
        for each, blank in zip(cells, is_missing(cells, column.missing), strict=True)
    ]


def _amounts(table: Table, name: str) -> list[float]:
    """A blank is 0, and 25% is 0.25."""
    amounts, column = np.zeros(table.frame.height), _column(table, name)
    if column is not None and len(filled := np.flatnonzero(~is_missing(column.values, column.missing))):
        column, percent = column.take(filled), np.zeros(len(filled), np.bool_)
        if is_text(column.values) and name == "discount":
            cells = column.values.cast(pl.String).str.strip_chars()
            column, percent = (
                replace(column, values=cells.str.strip_chars_end(" \xa0%")),
                cells.str.ends_with("%").to_numpy(),
            )
        amounts[filled] = numbers(column) / np.where(percent, 100, 1)
    return amounts.tolist()


def _deals_in(table: Table) -> list[Deal]:
    if (brands := _column(table, "alternative", "brand")) is None:
        raise BrandChoiceError(
            "A table of deals needs a column `alternative` or `brand`, and this has "
            f"{listing(table.frame.columns)}."
        )
    brands.refuse(is_missing(brands.values, brands.missing), "names no brand. Fill it in, or remove the row.")
    flags, deals = _column(table, "flags"), []
    listed = [
        re.findall(r"[^,;+\s](?:[^,;+]*[^,;+\s])?", each)
        for each in (_texts(flags) if flags else [""] * table.frame.height)
    ]
    money = (_amounts(table, name) for name in ("discount", "cost", "funding"))
    for row, (brand, named, discount, cost, funding) in enumerate(
        zip(_texts(brands), listed, *money, strict=True)
    ):
        try:
            deals.append(Deal(brand, discount, named, cost, funding))
        except BrandChoiceError as error:
            raise BrandChoiceError(f"In {table.row(row)} of the deals: {error}") from error
    return deals


def _periods_in(prospect: Prospect, table: Table, periods: int) -> list[int]:
    """By `period`, by `week`, or by both if they agree."""
    counted, named, weeks = _column(table, "period"), _column(table, "week"), prospect.weeks["week"]
    readings: list[np.ndarray] = []
    if counted:
        readings.append(numbers(counted))
        counted.refuse(~np.isin(readings[0], range(1, periods + 1)), f"isn't a period from 1 to {periods}.")
    if named:
        times = named.values
        if not times.dtype.is_temporal():
            dates = None if weeks.dtype.is_numeric() else dates_if_any(named)
            times = pl.Series("week", numbers(named)) if dates is None else dates
        readings.append(weeks_in(times) - prospect.outlook.first_week + 1)
        named.refuse(
            (readings[-1] < 1)
            | (readings[-1] > periods)
            | (times.dtype.is_numeric() != weeks.dtype.is_numeric()),
            f"isn't one of the weeks planned, which are {weeks[0]} to {weeks[periods - 1]}. To count weeks "
            "from 1, give only a column `period`.",
        )
        named.refuse(
            readings[0] != readings[-1],
            "isn't the week of its `period`. Correct one, or remove either column.",
        )
    if not readings:
        raise BrandChoiceError("A calendar needs a column `period`, counted from 1, or a column `week`.")
    return readings[0].astype(int).tolist()


def move_of(entries: Entries, alternatives: Sequence[str], weeks: int) -> Move:
    shape = (weeks, len(alternatives))
    scale, funding = np.ones(shape), np.zeros(shape)
    flags = {name: np.zeros(shape, np.bool_) for _, deal in entries for name in deal.flags}
    for period, deal in entries:
        cell = (period - 1, alternatives.index(deal.brand))
        scale[cell], funding[cell] = 1 - deal.discount, deal.funding
        for name in deal.flags:
            flags[name][cell] = True
    return Move(scale, flags, funding)
