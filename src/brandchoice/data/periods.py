"""Which occasions fall outside a period of time."""

import math
from datetime import date, datetime
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from brandchoice.data.arrays import Mask
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError


def period_mask(panel: Panel, first: object, last: object) -> tuple[Mask, Mask]:
    if not panel.roles.time:
        raise BrandChoiceError("`period` needs a time for each occasion. Read the data with `time`.")
    time = panel.occasions[panel.roles.time]
    if not (time.dtype.is_numeric() or isinstance(time.dtype, pl.Date | pl.Datetime)):
        raise BrandChoiceError(
            f"`period` needs numbers or dates, but `{time.name}` has values like {time[0]}."
        )
    before, after = np.zeros((2, len(time)), dtype=bool)
    if first is not None:
        before = np.less(*_comparable(time, first))
    if last is not None:
        after = np.greater(*_comparable(time, last))
    if first is not None and last is not None and _comparable(time, first)[1] > _end(time, last):
        raise BrandChoiceError(f"The period ends ({last}) before it starts ({first}). Swap the ends.")
    return before, after


def _end(time: pl.Series, last: object) -> Any:
    """The last moment that `last` covers."""
    end = _comparable(time, last)[1]
    whole_day = getattr(end, "dtype", None) == "datetime64[D]"
    return end + np.timedelta64(1, "D") - np.timedelta64(1, "us") if whole_day else end


def _comparable(time: pl.Series, end: object) -> tuple[Any, Any]:
    """The times and one end of the period in one unit: whole days, if the end is a date."""
    if time.dtype.is_numeric():
        return time.to_numpy(), _number(end, time.name)
    moment = _moment(end, time.name)
    zone = getattr(time.dtype, "time_zone", None)
    if isinstance(moment, datetime) and moment.tzinfo:
        moment = pl.Series([moment]).dt.convert_time_zone(zone or "UTC").dt.replace_time_zone(None).item()
    local = (time.dt.replace_time_zone(None) if zone else time).to_numpy()
    unit = "datetime64[us]" if isinstance(moment, datetime) else "datetime64[D]"
    return local.astype(unit), np.array(moment, dtype=unit)[()]


def _number(end: Any, name: str) -> float:
    try:
        if isinstance(end, Real | str) and not math.isnan(float(end)):
            return float(end)
    except ValueError:
        pass
    raise BrandChoiceError(f"`{name}` holds numbers, so the period's ends must be numbers, not {end!r}.")


def _moment(end: object, name: str) -> date:
    if isinstance(end, date):
        return end
    if isinstance(end, str | np.datetime64):
        for kind in (date, datetime):
            try:
                return kind.fromisoformat(str(end).strip())
            except ValueError:
                continue
    raise BrandChoiceError(
        f"`{name}` holds dates, so the period's ends must be dates like 2024-01-31, not {end!r}."
    )
