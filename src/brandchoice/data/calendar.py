"""Occasions' times as days and weeks."""

import numpy as np
import polars as pl

from brandchoice.arrays import Floats, Ints
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError

MONDAY = 4  # days from 1 January 1970 to the first one
HIGHEST_WEEK = 10_000
NEEDS_TIME = "Read the data with `time`, a column of dates, timestamps or week numbers."


def days_of(panel: Panel) -> Floats:
    """Each occasion's moment, in days: by its `timestamp`, or else its `time`."""
    name = panel.roles.timestamp or panel.roles.time
    if name is None:
        raise BrandChoiceError(f"This needs to know when each trip was made. {NEEDS_TIME}")
    return _days(panel.occasions[name])


def weeks_of(panel: Panel) -> Ints:
    """Each occasion's week, on a scale where one follows another. Those of dates start on Monday."""
    return weeks_in(panel.occasions[str(panel.roles.time)])


def weeks_in(time: pl.Series) -> Ints:
    return np.floor((_days(time) - MONDAY) / 7).astype(np.int64)


def _days(time: pl.Series) -> Floats:
    if time.dtype.is_numeric():
        numbers = time.cast(pl.Float64).to_numpy()
        if (np.abs(numbers) <= HIGHEST_WEEK).all():
            return 7.0 * numbers + MONDAY
        coded = time.cast(pl.Int64).cast(pl.String) + "1"
        mondays = coded.str.to_date("%G%V%u", strict=False)
        if mondays.has_nulls() or not (coded.str.len_bytes() == 7).all():
            raise BrandChoiceError(
                f"`{time.name}` has numbers such as {numbers[np.abs(numbers).argmax()]:.0f}, which are "
                f"neither "
                "weeks nor a year and a week, as in 202403. If they are dates, store them as dates."
            )
        time = mondays
    if not isinstance(time.dtype, pl.Date | pl.Datetime):
        raise BrandChoiceError(
            f"`{time.name}` has values such as {time[0]}, so its days can't be told. {NEEDS_TIME}"
        )
    local = time.dt.replace_time_zone(None) if isinstance(time.dtype, pl.Datetime) else time
    return local.dt.epoch("s").to_numpy() / 86_400


def week_names(weeks: Ints, times: pl.Series) -> pl.Series:
    """Weeks as the data would write them. `times` are some of its own."""
    if times.dtype.is_numeric() and (times.abs() <= HIGHEST_WEEK).all():
        return pl.Series("week", weeks)
    mondays = pl.Series("week", 7 * weeks + MONDAY).cast(pl.Date)
    if times.dtype.is_numeric():
        return mondays.dt.iso_year().cast(pl.Int64) * 100 + mondays.dt.week()
    weekdays = times.dt.weekday().unique()  # weekly data is dated by one day of the week
    return (mondays.cast(pl.Int32) + (weekdays[0] - 1 if len(weekdays) == 1 else 0)).cast(pl.Date)
