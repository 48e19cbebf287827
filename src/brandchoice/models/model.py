"""What a user passes as `model`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from brandchoice.errors import BrandChoiceError
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.design import Design, Heterogeneity
from brandchoice.terms.expansion import Formula, Term
from brandchoice.terms.parameters import CONSTANTS


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that a model has a say in."""

    wtp: str | None
    seed: int


class Model(Heterogeneity, ABC):
    """A frozen dataclass of options that can be written as JSON."""

    @abstractmethod
    def likelihood(self, design: Design, settings: Settings) -> Likelihood: ...

    @property
    def household_formulas(self) -> list[Formula]:
        """Formulas of household variables that the model uses."""
        return []

    @property
    def added_terms(self) -> tuple[Term, ...]:
        """Terms that the model's options add to the utility."""
        return ()


def refuse_wtp(settings: Settings) -> None:
    if settings.wtp is not None:
        raise BrandChoiceError(
            "`wtp` is for plain and mixed logit. Fit without it, then call `fit.wtp()`, which gives the same."
        )


def may_be_constant(option: str) -> bool:
    """Of a name in a model's options, before there is a design to look it up in. It decides how loyalty is
    held in θ, so saved fits rely on exactly this test."""
    return option.startswith(CONSTANTS)
