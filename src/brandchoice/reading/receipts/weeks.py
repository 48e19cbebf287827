"""Times and weeks in the retailer's tables, checked against each other."""

from datetime import timedelta
from typing import Any, get_args

import polars as pl

from brandchoice.data.columns.dates import dates_if_any
from brandchoice.data.columns.numbers import numbers
from brandchoice.errors import BrandChoiceError
from brandchoice.reading.cells.time_codes import coded_dates, in_order
from brandchoice.reading.receipts.recipe import Receipts, Weekday
from brandchoice.reading.receipts.tables import Rows

_DAYS = get_args(Weekday)


def times_in(rows: Rows, name: str, date_format: str | None) -> pl.Series:
    """Dates, local timestamps or numbers. None may be missing."""
    column = rows.column(name)
    column.require_values()
    values = column.values
    if isinstance(values.dtype, pl.Date | pl.Datetime):
        return values if values.dtype == pl.Date else values.dt.replace_time_zone(None)
    if not date_format and (coded := in_order(column)) is not None:
        return coded
    if (date_format or not values.dtype.is_numeric()) and (
        dates := dates_if_any(column, date_format, local=True)
    ) is not None:
        return dates
    counts = pl.Series(numbers(column))
    dated = coded_dates(counts)
    return counts if dated is None else dated


def weeks_in(rows: Rows, name: str, receipts: Receipts) -> pl.Series:
    """Week numbers, or dates. A date format applies only where the receipts have no week numbers."""
    numbered = receipts.week is not None and rows.column(name).values.dtype.is_numeric()
    weeks = times_in(rows, name, None if numbered else receipts.date_format)
    if weeks.dtype.is_temporal():
        return weeks.dt.date()
    rows.column(name).refuse(
        ((weeks % 1 != 0) | (weeks.abs() > 1e15)).to_numpy(), "isn't a whole week number."
    )
    return weeks.cast(pl.Int64)


def week_of(times: pl.Series, starts: Weekday) -> pl.Series:
    if not times.dtype.is_temporal():
        raise BrandChoiceError(
            "`time` holds numbers, so weeks can't be told from it. Give `week` in the recipe."
        )
    days_in = (times.dt.weekday().cast(pl.Int32) - 1 - _DAYS.index(starts)) % 7
    return (times.dt.date().cast(pl.Int32) - days_in).cast(pl.Date)


def is_daily(weeks: pl.Series) -> bool:
    return weeks.dtype == pl.Date and weeks.dt.weekday().n_unique() > 1


def refuse_weeks_out_of_step(times: pl.Series, weeks: pl.Series, receipts: Receipts) -> None:
    """A higher week must come later, give or take the day on which two weeks meet."""
    if not times.dtype.is_temporal():
        return
    spans = pl.DataFrame({"week": weeks, "day": times.dt.date()}).group_by("week")
    ends = spans.agg(first=pl.col("day").min(), last=pl.col("day").max()).sort("week")
    pairs = ends.with_columns(before=pl.col("week").shift(), until=pl.col("last").shift())
    for clash in pairs.filter(pl.col("until") > pl.col("first") + timedelta(1)).iter_rows(named=True):
        raise BrandChoiceError(
            f"In {receipts.file}, `{receipts.week}` {clash['before']} runs until {clash['until']}, yet "
            f"{clash['week']} starts on {clash['first']}. If weeks start again each year, add the year, "
            "as in 202403 or 2024-W03, or leave out `week` so that they follow from `time`."
        )


def table_weeks(rows: Rows, name: str, receipts: Receipts, like: pl.Series) -> pl.Series:
    """The weeks of a table that is joined to the receipts, whose own are `like`."""
    weeks = weeks_in(rows, name, receipts) if len(rows) else like.clear()
    if weeks.dtype != like.dtype:
        raise BrandChoiceError(
            f"{rows.source.path.name} and {receipts.file} must both give weeks as numbers, or both as dates."
        )
    if weeks.dtype == pl.Date and not is_daily(like):
        first: Any = like[0]
        day = _DAYS[first.weekday()]
        rows.column(name).refuse(
            (week_of(weeks, day) != weeks).to_numpy(),
            f"isn't a {day.title()}. Give each week's first day, and set `week_starts` under [receipts].",
        )
    return weeks
