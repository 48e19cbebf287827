"""The options that commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from brandchoice.errors import BrandChoiceError

if TYPE_CHECKING:
    from brandchoice.data.panel import Panel

Json = Annotated[bool, Parameter(negative=(), help="Print one JSON object.")]
Data = Annotated[str, Parameter(help="A data file, or example:cracker, yogurt, catsup or two-maxima.")]
FormulaText = Annotated[str, Parameter(help='The terms, such as "price + feat + loyalty()".')]
Plot = Annotated[Path | None, Parameter(help="Save a plot as .png, .svg or .pdf.")]
Pairs = Annotated[list[str] | None, Parameter(negative=())]


@Parameter(name="*", group="Data")
@dataclass(frozen=True)
class Columns:
    household: str | None = None
    "The column of household ids."
    choice: str | None = None
    "The column with the brand bought (wide) or the chosen flag (long)."
    occasion: str | None = None
    "The column that numbers a household's purchases."
    alternative: str | None = None
    "The column of brands. Giving it means one row per brand and occasion."
    time: str | None = None
    "The column of dates or week numbers."
    available: str | None = None
    "The column that is 0 where a brand wasn't on offer."
    weight: str | None = None
    "The column of weights."
    attributes: Path | None = None
    "A file with one row per brand, giving its maker, size and so on."
    date_format: str | None = None
    "How dates are written, such as %d/%m/%Y."
    decimal: str | None = None
    "The decimal mark, where the file leaves it in doubt."
    sheet: str | None = None
    "The sheet of a workbook."

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def read(self, source: str) -> "Panel":
        from brandchoice.data.reading import read

        return read(source, **self.given())


@Parameter(name="*", group="Model")
@dataclass(frozen=True)
class Modelling:
    warmup: int = 0
    "How many of each household's first purchases feed its history but not the likelihood."
    period: tuple[str, str] | None = None
    "The first and last time to model. Earlier purchases are warm-up, and later ones are held out."
    base: str | None = None
    "The brand without a constant."
    constants: bool = True
    "Include brand constants."
    fixed: Pairs = None
    "NAME=VALUE holds a coefficient. May be repeated."
    errors: Literal["cluster", "robust", "classical"] = "cluster"
    "The kind of standard errors."
    seed: int = 0
    "The seed of anything random."
    threads: int | None = None
    "How many threads to use. All cores by default."

    def given(self) -> dict[str, Any]:
        period = self.period and tuple(map(time_value, self.period))
        return asdict(self) | {"period": period, "fixed": numbers("--fixed", self.fixed)}


def time_value(text: str) -> float | str:
    """A week number as a number; a date stays text."""
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    split = [each.rpartition("=") for each in given or ()]
    for name, _, value in split:
        if not name or not value:
            raise BrandChoiceError(f"{option} takes NAME=VALUE, not `{name}{value}`.")
    return {name.strip(): value.strip() for name, _, value in split}


def numbers(option: str, given: list[str] | None) -> dict[str, float]:
    found = pairs(option, given)
    try:
        return {name: float(value) for name, value in found.items()}
    except ValueError:
        raise BrandChoiceError(f"{option} takes NAME=NUMBER, such as price=-1.5.") from None
