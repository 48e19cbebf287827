"""Messages that point at occasions."""

import re
from contextlib import suppress

import numpy as np
import polars as pl

from brandchoice.data.arrays import Index, Mask, changes, owner
from brandchoice.data.columns.column import Column
from brandchoice.data.columns.dates import dates_if_any
from brandchoice.data.names import wording
from brandchoice.errors import BrandChoiceError
lazy from brandchoice.data.panel import Panel

_SHOWN = 3
_TIME_NAME = (
    r"(?i)(.*[_. ])?(date|datum|day|week|month|time|timestamp|period|trip|occasion)([_. ](id|no|number))?"
)


def place(panel: Panel, occasion: int) -> str:
    occasion, roles = int(occasion), panel.roles
    household = int(owner(panel.household_start, occasion))
    parts = [f"household {panel.households[household]}"]
    if roles.time:
        parts.append(f"{roles.time} {panel.occasions[roles.time][occasion]}")
    if roles.occasion and roles.occasion != roles.time:
        parts.append(f"occasion {panel.occasions[roles.occasion][occasion]}")
    elif not roles.time:
        parts.append(f"occasion {occasion - panel.household_start[household] + 1}")
    return ", ".join(parts)


def some_places(panel: Panel, occasions: Index) -> str:
    """The first few occasions with their rows, and how many more there are."""
    origin = panel.origin
    shown = [place(panel, n) for n in occasions[:_SHOWN]]
    if origin.occasion_row is not None:
        rows = origin.occasion_row[occasions[:_SHOWN]]
        shown = [f"{text} at {origin.row(row)}" for text, row in zip(shown, rows, strict=True)]
    return "; ".join(shown) + (f"; and {len(occasions) - _SHOWN:,} more" if len(occasions) > _SHOWN else "")


def refuse_occasions(panel: Panel, occasions: Index, problem: str, fix: str) -> None:
    """Raises if there are any: "2 occasions have <problem>: <places>. <fix>"."""
    if len(occasions):
        count = "1 occasion has" if len(occasions) == 1 else f"{len(occasions):,} occasions have"
        raise BrandChoiceError(f"{count} {problem}: {some_places(panel, occasions)}. {fix}")


def unordered(panel: Panel) -> Index:
    """Occasions that may have come before the one that precedes them in the panel."""
    roles = panel.roles
    tied = np.ones(panel.n_occasions, dtype=bool)
    tied[panel.household_start[:-1]] = False
    if roles.time:
        tied &= ~changes(panel.occasions[roles.time])
    if roles.occasion and not panel.origin.invented_occasions:
        labels = panel.occasions[roles.occasion]
        tied &= changes(wording(labels)) if labels.dtype == pl.String else False
    elif not roles.time:
        tied[:] = False
    return np.flatnonzero(tied)


def _within_households(panel: Panel, values: pl.Series) -> tuple[Mask, Mask]:
    """Which occasions have a higher value than the household's previous one, and which a lower."""
    numbers = values.to_physical().cast(pl.Float64).to_numpy()
    steps = np.diff(numbers, prepend=numbers[:1])
    steps[panel.household_start[:-1]] = 0
    return steps > 0, steps < 0


def _refuse_contradictions(panel: Panel) -> None:
    """An `occasion` that counts each household's purchases must run the same way as `time`."""
    roles, start = panel.roles, panel.household_start[:-1]
    if not (roles.time and roles.occasion) or panel.origin.invented_occasions:
        return
    labels = panel.occasions[roles.occasion]
    if labels.dtype.is_integer() and (falls := _within_households(panel, labels)[1]).any():
        numbers = labels.cast(pl.Int64).to_numpy()
        spans = np.maximum.reduceat(numbers, start) - np.minimum.reduceat(numbers, start) + 1
        if np.mean(spans == np.diff(panel.household_start)) > 0.9:
            refuse_occasions(
                panel,
                np.flatnonzero(falls),
                f"a later `{roles.time}` but a lower `{roles.occasion}` than the household's previous one",
                "One of the two is wrong, or the time starts again each year. Correct it, or pass "
                "only the other.",
            )


def _refuse_unnamed_times(panel: Panel) -> None:
    """Where rows give the order, no column of times may run against them."""
    if panel.roles.time or (panel.roles.occasion and not panel.origin.invented_occasions):
        return
    for values in panel.occasions.get_columns():
        named = re.fullmatch(_TIME_NAME, values.name)
        if values.dtype == pl.String:
            looks = values.head(1).str.contains(r"[0-9]+[-/.][0-9A-Za-z]+[-/.][0-9]+").any()
            with suppress(BrandChoiceError):
                dates = dates_if_any(Column(values, str)) if named or looks else None
                values = values if dates is None else dates.alias(values.name)
        if isinstance(values.dtype, pl.Date | pl.Datetime) or (named and values.dtype.is_numeric()):
            rises, falls = _within_households(panel, values)
            if falls.sum() > (rises.sum() if values.dtype.is_numeric() else 0):  # weeks may start again
                refuse_occasions(
                    panel,
                    np.flatnonzero(falls),
                    f"an earlier `{values.name}` than the row before",
                    f'History terms need the true order. Pass time="{values.name}", or `occasion`.',
                )


def require_order(panel: Panel) -> None:
    refuse_occasions(
        panel,
        unordered(panel),
        "an order that can't be told from that of the household's previous purchase",
        "History terms need the order. Pass `occasion`, a column that numbers each household's purchases.",
    )
    _refuse_contradictions(panel)
    _refuse_unnamed_times(panel)
