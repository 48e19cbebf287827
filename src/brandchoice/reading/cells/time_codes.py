"""Times written as codes, such as 14012024, 47.2024 or Q1 2023, which don't sort as they look."""

import polars as pl

from brandchoice.data.arrays import factorize
from brandchoice.data.columns.column import Column

_YEAR = "(?<year>19[5-9][0-9]|20[0-9][0-9])"
_PART = "(?<part>0?[1-9]|[1-4][0-9]|5[0-3])"
_YEAR_FIRST = f"^{_YEAR}{_PART}$"
_YEAR_LAST = (
    f"(?i)^(?:(?:q|h|w|wk|kw|cw|week|m|p)[ .]?{_PART}[^0-9]+|{_PART.replace('part', 'bare')}[.,/ -]?){_YEAR}$"
)
_SERIAL_DAYS = (29_000, 73_000)  # spreadsheet dates from 1979 to 2099
_SERIAL_EPOCH = 25_569  # 1 January 1970


def _distinct_text(times: pl.Series) -> tuple[pl.Series, pl.Series]:
    codes, values = factorize(times)
    text = values.cast(pl.String).str.strip_chars()
    if values.dtype.is_float():  # 47.2020 has lost its last zero
        text = text.str.strip_suffix(".0").str.replace(r"^([0-9]{1,2}\.(?:19|20)[0-9])$", "${1}0")
    return pl.Series(codes), text


def _dates(text: pl.Series, form: str) -> pl.Series | None:
    if not text.str.contains("^[0-9]{7,8}$").all():
        return None
    dates = text.str.zfill(8).str.to_date(form, strict=False)
    return dates if not dates.has_nulls() and dates.dt.year().is_between(1950, 2099).all() else None


def in_order(column: Column) -> pl.Series | None:
    """Dates, or year × 100 + week or quarter, for a column of such codes. None if it sorts as it is."""
    first = str(column.values[0]).strip()
    if len(first) < 5 or not ("19" in first or "20" in first):
        return None
    codes, text = _distinct_text(column.values)
    found = None if _dates(text, "%Y%m%d") is not None else _day_first_or_month_first(column, codes, text)
    if found is None and text.str.contains(_YEAR_FIRST).all():
        parts = text.str.extract_groups(_YEAR_FIRST).struct.unnest().cast(pl.Int64)
        found = parts["year"] * 100 + parts["part"] if text.str.len_bytes().n_unique() > 1 else None
    elif found is None and text.str.contains(_YEAR_LAST).all():
        parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int64)
        # Plain numbers that all end in one year sort rightly as they are, and a short run of ids may look so.
        whole, years = text.str.contains("^[0-9]+$").all(), parts["year"].n_unique()
        if not whole or 1 < years <= len(text) / 3:
            found = parts["year"] * 100 + parts["part"].fill_null(parts["bare"])
    return None if found is None else found.gather(codes).alias(column.values.name)


def _day_first_or_month_first(column: Column, codes: pl.Series, text: pl.Series) -> pl.Series | None:
    readings = [dates for form in ("%d%m%Y", "%m%d%Y") if (dates := _dates(text, form)) is not None]
    if len(readings) > 1:
        differ = (readings[0] != readings[1]).gather(codes).to_numpy()
        column.refuse(differ, 'could be day-month or month-day. Give date_format="%d%m%Y" or "%m%d%Y".')
    return readings[0] if readings else None


def coded_dates(numbers: pl.Series) -> pl.Series | None:
    """Dates, if the numbers are all like 20240114 or all a spreadsheet's count of days."""
    if numbers.is_between(*_SERIAL_DAYS).all():
        seconds = ((numbers - _SERIAL_EPOCH) * 86_400).round().cast(pl.Int64)
        return (seconds * 1_000_000).cast(pl.Datetime("us"))
    codes, text = _distinct_text(numbers)
    dates = _dates(text, "%Y%m%d")
    return None if dates is None else dates.gather(codes)
