"""The columns that make a panel one of shopping trips."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.arrays import Floats
from brandchoice.data.alternatives import brands_in
from brandchoice.data.calendar import NEEDS_TIME, days_of, weeks_of
from brandchoice.data.columns.column import Column, is_missing
from brandchoice.data.columns.dates import ASK_FOR_FORMAT, dates_if_any
from brandchoice.data.columns.numbers import numbers
from brandchoice.data.panel import Panel
from brandchoice.data.places import refuse_occasions
from brandchoice.data.selection import chosen_offers
from brandchoice.data.trips import with_shared_shelves
from brandchoice.errors import BrandChoiceError
from brandchoice.reading.cells.table import Table

MOST_UNITS = 30_000
OUT_OF_STEP = 1.5  # days that a timestamp may run back, where one week meets the next


def chosen_or_none(column: Column) -> tuple[NDArray[Any], tuple[str, ...]]:
    """As `brands_in`, with -1 for an empty cell."""
    filled = np.flatnonzero(~is_missing(column.values, column.missing))
    codes = np.full(len(column.values), -1)
    if not len(filled):
        return codes, ()
    codes[filled], names = brands_in(column.take(filled))
    return codes, names


def as_trips(panel: Panel, table: Table, date_format: str | None) -> Panel:
    roles = panel.roles
    if roles.timestamp:
        panel = _with_timestamps(
            panel, table.column(roles.timestamp).take(panel.origin.occasion_row), date_format
        )
    if not roles.units:
        if roles.spend:
            raise BrandChoiceError("`spend` goes with `units`. Name that column too, or leave `spend` out.")
        return panel
    if panel.choice is None:
        raise BrandChoiceError(f"`{roles.units}` counts units, but of what? Pass `choice`, the brand bought.")
    if not roles.time:
        raise BrandChoiceError(f"Trips need dates, since stock runs down between them. {NEEDS_TIME}")
    weeks_of(panel)  # refuses times that aren't of a calendar
    units = _per_trip(panel, table, roles.units, whole=True)
    bought = panel.choice >= 0
    refuse_occasions(
        panel, np.flatnonzero((units > 0) & ~bought), f"`{roles.units}` but no choice",
        f"Give the brand in `{roles.choice}`, or set the units to 0.",
    )  # fmt: skip
    refuse_occasions(
        panel, np.flatnonzero((units == 0) & bought), f"a choice but no `{roles.units}`",
        f"Give the units. For a trip with no purchase, leave `{roles.choice}` empty, or its flags at 0.",
    )  # fmt: skip
    spend = _per_trip(panel, table, roles.spend, whole=False) * bought if roles.spend else None
    return with_shared_shelves(replace(panel, units=units.astype(np.int32), spend=spend))


def _per_trip(panel: Panel, table: Table, name: str, whole: bool) -> Floats:
    """An empty cell is 0. Long data has the amount on every row of a trip, or on the chosen one alone."""
    long = panel.origin.layout == "long"
    column = table.column(name).take(panel.origin.offer_row if long else panel.origin.occasion_row)
    filled = np.flatnonzero(~is_missing(column.values, column.missing))
    values = np.zeros(len(column.values))
    if len(filled):
        values[filled] = numbers(column.take(None if len(filled) == len(values) else filled))
    column.refuse(values < 0, "is negative. Net returns off the purchase that they undo, or leave them out.")
    if whole:
        column.refuse(
            values % 1 != 0, "isn't a whole number of units. Count packs, or round to a standard pack."
        )
        column.refuse(
            values > MOST_UNITS,
            f"is over the limit of {MOST_UNITS:,} units. Count packs, and not their contents.",
        )
    if not long:
        return values
    start, sizes = panel.offer_start[:-1], np.diff(panel.offer_start)
    most = np.maximum.reduceat(values, start)
    repeated = np.repeat(np.minimum.reduceat(values, start) == most, sizes)
    column.refuse(
        (values > 0) & ~repeated & ~chosen_offers(panel) & np.repeat(np.asarray(panel.choice) >= 0, sizes),
        "is on a row that wasn't chosen. Put a trip's total on its chosen row, or the same on all its rows.",
    )
    return most


def _with_timestamps(panel: Panel, column: Column, date_format: str | None) -> Panel:
    column.require_values()
    moments = column.values if column.values.dtype.is_temporal() else dates_if_any(column, date_format)
    if moments is None or not isinstance(moments.dtype, pl.Date | pl.Datetime):
        raise BrandChoiceError(
            f"{column.where(0)}: `{column.values[0]}` isn't a date or a timestamp. {ASK_FOR_FORMAT}"
        )
    panel = replace(panel, occasions=panel.occasions.with_columns(moments.alias(column.values.name)))
    back = np.diff(days_of(panel), prepend=-np.inf) < -OUT_OF_STEP
    back[panel.household_start[:-1]] = False
    refuse_occasions(
        panel, np.flatnonzero(back), f"an earlier `{column.values.name}` than the household's previous one",
        f"It must rise with `{panel.roles.time or panel.roles.occasion}`. Correct one of them.",
    )  # fmt: skip
    return panel
