"""What each step of `prepare` kept, dropped or filled."""

from typing import SupportsInt

import polars as pl

from brandchoice.errors import BrandChoiceError


class Audit:
    def __init__(self) -> None:
        self.entries: list[tuple[str, int]] = []

    def note(self, step: str, count: SupportsInt) -> None:
        self.entries.append((step, int(count)))

    def keep(
        self, rows: pl.DataFrame, condition: pl.Expr | pl.Series, otherwise: str, unit: str = "line"
    ) -> pl.DataFrame:
        kept = rows.filter(condition)
        self.note(f"{unit.title()}s dropped: {otherwise}", len(rows) - len(kept))
        if kept.is_empty():
            raise BrandChoiceError(
                f"Every remaining {unit} was dropped: {otherwise}. Check the recipe's columns."
            )
        return kept
