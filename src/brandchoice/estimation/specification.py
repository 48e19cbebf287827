"""The options that define a model, checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.models.likelihood import Likelihood
from brandchoice.models.logit import Logit
from brandchoice.terms.design import Design
from brandchoice.terms.formula import Formula, read_formula
from brandchoice.terms.survey import Survey

ERRORS = ("cluster", "robust", "classical")
MAX_PARAMETERS = 2_000


def whole_number(name: str, value: object, least: int = 0, most: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"of at least {least}" if most == 2**62 else f"from {least} to {most:,}"
        raise BrandChoiceError(f"`{name}` must be a whole number {limits}, not {value!r}.")
    return int(value)


@dataclass(frozen=True)
class Specification:
    """The arguments of `fit` that say what is estimated."""

    formula: str
    model: Any = None
    warmup: int = 0
    period: tuple[Any, Any] | None = None
    base: str | None = None
    constants: bool = True
    wtp: str | None = None
    fixed: Mapping[str, float] = field(default_factory=dict)
    errors: str = "cluster"
    seed: int = 0

    def __post_init__(self) -> None:
        if self.errors not in ERRORS:
            raise unknown("kind of standard errors", self.errors, ERRORS)
        if self.period is not None and not (isinstance(self.period, tuple | list) and len(self.period) == 2):
            raise BrandChoiceError("`period` must be a first and a last time, such as (17, 42).")
        if not isinstance(self.fixed, Mapping) or not all(
            isinstance(value, Real) and math.isfinite(value) for value in self.fixed.values()
        ):
            raise BrandChoiceError('`fixed` must map names to finite numbers, such as {"price": -1.0}.')
        tidied = {
            "warmup": whole_number("warmup", self.warmup),
            "seed": whole_number("seed", self.seed),
            "period": self.period and tuple(self.period),
            "base": None if self.base is None else str(self.base),
            "constants": bool(self.constants),
            "fixed": {name: float(value) for name, value in self.fixed.items()},
        }
        for name, value in tidied.items():
            object.__setattr__(self, name, value)

    @cached_property
    def terms(self) -> Formula:
        return read_formula(self.formula)

    def likelihood(self, survey: Survey) -> Likelihood:
        likelihood = Logit(Design(self.terms, survey, self.base, self.constants, self.fixed))
        names = likelihood.parameters.names
        for name in self.fixed:
            if name not in names:
                raise unknown("coefficient", name, names)
        if not names:
            raise BrandChoiceError("The model has no coefficients. Add a term, or keep the constants.")
        if len(names) > MAX_PARAMETERS:
            raise BrandChoiceError(
                f"The model has {len(names):,} coefficients, over the limit of {MAX_PARAMETERS:,}. "
                "Pool the small alternatives, or set constants=False."
            )
        return likelihood
