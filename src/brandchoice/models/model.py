"""What a user passes as `model`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from brandchoice.errors import BrandChoiceError
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.design import Design, Heterogeneity
from brandchoice.terms.formula import Formula, Term


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that a model has a say in."""

    wtp: str | None
    fixed: Mapping[str, float]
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
