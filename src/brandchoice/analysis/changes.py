"""What a scenario changes."""

from collections.abc import Sequence
from dataclasses import dataclass

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.options import finite_number, names_of, settle, whole_number

AVAILABLE = "available"


@dataclass(frozen=True)
class Change:
    """Sets, shifts or scales a column for some brands. The column "available" can be set to 0.

    `periods` gives the first and the last, counted from 1. By default the change lasts.
    """

    column: str
    brands: str | Sequence[str]
    to: float | None = None
    add: float | None = None
    scale: float | None = None
    periods: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        given = {
            name: finite_number(name, v)
            for name in ("to", "add", "scale")
            if (v := getattr(self, name)) is not None
        }
        if len(given) != 1:
            raise BrandChoiceError("A change needs exactly one of `to`, `add` and `scale`.")
        if self.column == AVAILABLE and self.to != 0:
            raise BrandChoiceError(
                "Availability can only be set to 0. To add a brand, give `shelves` that offer it."
            )
        if self.periods is not None:
            if not (isinstance(self.periods, Sequence) and len(self.periods) == 2):
                raise BrandChoiceError("`periods` must be a first and a last, such as (1, 4).")
            whole_number(
                "the last period", self.periods[1], whole_number("the first period", self.periods[0], 1)
            )
        settle(self, brands=names_of("brands", self.brands), **given)

    def applied(self, values: Floats) -> Floats | float:
        return (
            self.to
            if self.to is not None
            else values * (1.0 if self.scale is None else self.scale) + (self.add or 0.0)
        )
