"""Dates in their usual spellings. Day and month are never guessed."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import numpy as np
import polars as pl

from brandchoice.data.columns.column import Column

_DAY_FORMATS = (
    *(f"%Y{s}%m{s}%d" for s in "-/."),
    *(f"%d{s}%m{s}{year}" for s in "-/." for year in ("%Y", "%y")),
    *(f"%m{s}%d{s}{year}" for s in "-/." for year in ("%Y", "%y")),
    *(f"%y{s}%m{s}%d" for s in "-/."),
    *(f"%d{s}{month}{s}{year}" for s in ("-", " ", "") for month in ("%b", "%B") for year in ("%Y", "%y")),
    *(f"{month}{rest}" for month in ("%b", "%B") for rest in (" %d, %Y", " %d %Y", " %Y", "-%Y")),
    "%m/%Y",
    *(f"%G{s}W%V" for s in ("-", "", " ")),
)
_PARTS = (
    r"(?i)^(?<day>.*?)(?:[T, ]+(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))?\s*(?<half>[ap]m)?"
    r"\s*(?:Z|UTC|(?<sign>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
ASK_FOR_FORMAT = 'Correct it, or give the format, such as date_format="%d/%m/%Y".'


def dates_if_any(column: Column, date_format: str | None = None, local: bool = False) -> pl.Series | None:
    """Dates or timestamps, or None for a column with no date in it. `local` ignores offsets from UTC."""
    codes, text = column.distinct()
    if date_format:
        whole = text.str.replace(r"^([0-9]+)\.0$", "${1}")
        stamps = _parse(whole.to_list(), date_format)
        column.refuse(
            stamps.is_null().to_numpy()[codes], f"doesn't match date_format={date_format!r}. {ASK_FOR_FORMAT}"
        )
    else:
        parts = text.str.extract_groups(_PARTS).struct.unnest()
        days = _days(Column(parts["day"].fill_null("?").gather(codes), column.where), parts["day"])
        if days is None:
            return None
        stamps = days + parts.select(_time_of_day(local)).to_series()
    if (stamps == stamps.dt.truncate("1d")).all():
        stamps = stamps.dt.date()
    return stamps.gather(codes).alias(column.values.name)


def _days(column: Column, days: pl.Series) -> pl.Series | None:
    """`days` as midnights, by the one format that reads the whole column."""
    distinct = column.values.unique().sort()
    text = distinct.to_list()
    probes = text[:: max(len(text) // 5, 1)]
    readings = {form: _parse(text, form) for form in _DAY_FORMATS if any(_one(day, form) for day in probes)}
    if not readings:
        return None
    best = min(readings.values(), key=lambda stamps: stamps.null_count())
    column.refuse(
        column.values.is_in(distinct.filter(best.is_null()).implode()).to_numpy(),
        f"isn't a date like the others. {ASK_FOR_FORMAT}",
    )
    (form, best), *rivals = _plausible({f: s for f, s in readings.items() if not s.has_nulls()})
    for rival, stamps in rivals:
        column.refuse(
            column.values.is_in(distinct.filter(stamps != best).implode()).to_numpy(),
            f'could be day-month or month-day. Give the format: date_format="{form}" or "{rival}".',
        )
    return days.replace_strict(distinct, best)


def _plausible(readings: dict[str, pl.Series]) -> list[tuple[str, pl.Series]]:
    """Drops a two-digit year in front where it would only scatter the dates over more years."""
    spans = {form: np.ptp(stamps.to_physical().to_numpy()) for form, stamps in readings.items()}
    return [
        (form, stamps)
        for form, stamps in readings.items()
        if not form.startswith("%y") or spans[form] == min(spans.values())
    ]


def _time_of_day(local: bool) -> pl.Expr:
    """The time since midnight, in UTC where the text gives an offset, unless `local`."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * (half == "pm"))
    offset = (60 * part("zone_hour") + part("zone_minute")) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    seconds = 60 * (60 * hour + part("minute") - (0 if local else offset)) + part("second")
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def _parse(text: list[str], form: str) -> pl.Series:
    return pl.Series([_one(value, form) for value in text], dtype=pl.Datetime("us"))


@lru_cache
def _with_weekday(form: str) -> tuple[str, str]:
    """What to add to each text, and the format that reads it. Without a day, every week is 1 January."""
    if not re.search("%[UWV]", form) or re.search("%[aAuwdj]", form):
        return "", form
    return " 0" if "%U" in form else " 1", (form.replace("%Y", "%G") if "%V" in form else form) + " %w"


def _one(text: str, form: str) -> datetime | None:
    weekday, form = _with_weekday(form)
    with suppress(ValueError, re.error):
        return datetime.strptime(text + weekday, form)
    return None
