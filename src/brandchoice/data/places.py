"""Messages that point at occasions."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from brandchoice.data.arrays import Index, changes, owner
from brandchoice.data.ordering import wording
from brandchoice.errors import BrandChoiceError

if TYPE_CHECKING:
    from brandchoice.data.panel import Panel

_SHOWN = 3


def place(panel: "Panel", occasion: int) -> str:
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


def some_places(panel: "Panel", occasions: Index) -> str:
    """The first few occasions with their rows, and how many more there are."""
    origin = panel.origin
    shown = [place(panel, n) for n in occasions[:_SHOWN]]
    if origin.occasion_row is not None:
        rows = origin.occasion_row[occasions[:_SHOWN]]
        shown = [f"{text} at {origin.row(row)}" for text, row in zip(shown, rows, strict=True)]
    return "; ".join(shown) + (f"; and {len(occasions) - _SHOWN:,} more" if len(occasions) > _SHOWN else "")


def refuse_occasions(panel: "Panel", occasions: Index, problem: str, fix: str) -> None:
    """Raises if there are any: "2 occasions have <problem>: <places>. <fix>"."""
    if len(occasions):
        count = "1 occasion has" if len(occasions) == 1 else f"{len(occasions):,} occasions have"
        raise BrandChoiceError(f"{count} {problem}: {some_places(panel, occasions)}. {fix}")


def unordered(panel: "Panel") -> Index:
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


def require_order(panel: "Panel") -> None:
    refuse_occasions(
        panel,
        unordered(panel),
        "an order that can't be told from that of the household's previous purchase",
        "History terms need the order. Pass `occasion`, a column that numbers each household's purchases.",
    )
