"""The two later stages, each as a design on a panel with one offer an occasion."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from brandchoice.arrays import Bools
from brandchoice.data.panel import Panel
from brandchoice.data.selection import chosen_offers, keep_offers
from brandchoice.data.trips import purchases_if_any
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.models.stages import StageLikelihood
from brandchoice.terms.design import Design
from brandchoice.terms.expansion import Formula, Term, read_formula
from brandchoice.terms.features import Feature, needs_of
from brandchoice.terms.formula.expressions import Expression
from brandchoice.terms.formula.syntax import Node
from brandchoice.terms.grid import Sample
from brandchoice.terms.history.trips import Constant, Opening, Pace, Period, Supply, calls_for
from brandchoice.terms.parameters import CONSTANTS
from brandchoice.terms.restrictions import Restrictions
from brandchoice.terms.span import Span
from brandchoice.terms.survey import Survey, take_survey
from brandchoice.terms.transforms import BoxCox

DEFAULT_INCIDENCE = "value() + stock() + supply() + pace() + opening() + drift()"
QUANTITY_HISTORY = "stock() + drift()"
BRANDS = Expression(Node("name", "alternative", source="alternative"))


@dataclass(frozen=True)
class StageSpecification:
    name: Literal["incidence", "quantity"]
    formula: str | None  # None for the choice's marketing terms and QUANTITY_HISTORY
    fixed: dict[str, float]

    @property
    def counts(self) -> bool:
        return self.name == "quantity"

    def terms(self, choice: Design | None = None, period: Period | None = None) -> Formula:
        """Without `choice` and `period`, it is good only for checking, and for its columns."""
        calls = calls_for(period or Period())
        if self.formula is not None:
            formula = read_formula(self.formula, calls=calls)
        else:
            marketing, rest = (
                _marketing_terms(choice) if choice else [],
                read_formula(QUANTITY_HISTORY, calls=calls),
            )
            labels = (":".join(each.label for each in term) for term in marketing)
            formula = Formula(" + ".join([*labels, rest.text]), (*marketing, *rest.terms))
        for term in formula.history:
            if self.counts and isinstance(term, Pace | Supply | Opening):
                raise BrandChoiceError(
                    f"`{term.label}()` is about whether households buy. Put it in `incidence`."
                )
        return formula

    def sample(self, trips: Sample) -> Sample | None:
        """Every trip, with a placeholder for its offer; or each purchase, with the offer that was chosen."""
        panel, span = trips.panel, trips.span
        if not self.counts:
            count = panel.n_occasions
            single = replace(
                panel,
                offer_start=np.arange(count + 1),
                offer_alternative=np.zeros(count, np.uint16),
                offers=pl.DataFrame(height=count),
                choice=np.zeros(count, np.int32),
                shelf=None,
            )
            return Sample(single, span, trips.anchor, "offered")
        if (bought := purchases_if_any(panel)) is None:
            return None
        made = np.flatnonzero(np.asarray(panel.units))
        span = Span(*(np.searchsorted(made, each) for each in span.only(buyers_in(panel))))
        return Sample(keep_offers(bought, chosen_offers(bought)), span, span.first, "offered")

    def surveys(self, choice: Design, trips: Sample) -> list[Survey]:
        """One, or none if this stage has no occasion here."""
        needs = needs_of(self.terms(choice))
        for name in () if self.counts else needs.columns:
            if trips.variable(name).grain != "occasion":
                raise BrandChoiceError(
                    f"`{name}` differs between brands, so it reaches the decision to buy through `value()`. "
                    "`incidence` takes columns that describe the household or the trip."
                )
        sample = self.sample(trips)
        return [] if sample is None else [take_survey(sample, needs)]

    def likelihood(self, choice: Design, survey: Survey, period: Period) -> StageLikelihood:
        names = choice.alternatives
        brands = [
            name for j, name in enumerate(names) if self.counts and choice.with_constant and j != choice.base
        ]
        added = [Feature(CONSTANTS, CONSTANTS, (), Constant())]
        added += [Feature(f"const[{name}]", CONSTANTS, ((BRANDS, name),)) for name in brands]
        # With an intercept and one offer, nothing cancels.
        levels = survey.levels | {BRANDS.label: names}
        survey = replace(survey, levels=levels, by_occasion=(), by_alternative=choice.survey.by_alternative)
        formula = self.terms(choice, period)
        if held := [
            each.name for term in formula.history for each in term.smoothing if each.name in self.fixed
        ]:
            raise BrandChoiceError(
                f"Fix `{held[0]}` in the formula, as in `stock(half_life=14)` or `pace(gamma=0.9)`."
            )
        likelihood = StageLikelihood(
            Design(formula, survey, names[choice.base], False, Restrictions(self.fixed), added=added),
            self.counts,
            self.fixed,
        )
        for name in self.fixed:
            if name not in likelihood.parameters.names:
                raise unknown(f"coefficient of {self.name} called", name, likelihood.parameters.names)
        return likelihood


def buyers_in(trips: Panel) -> Bools:
    return np.maximum.reduceat(np.asarray(trips.units), trips.household_start[:-1]) > 0


def _marketing_terms(choice: Design) -> list[Term]:
    steady = {*choice.survey.by_occasion, *choice.survey.by_alternative}
    terms = [
        tuple(f.expression if isinstance(f, BoxCox) else f for f in term) for term in choice.formula.terms
    ]
    ordinary = [term for term in dict.fromkeys(terms) if all(isinstance(each, Expression) for each in term)]
    return [term for term in ordinary if any(name not in steady for each in term for name in each.columns)]
