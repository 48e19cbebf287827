"""The options that define a model, checked."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from brandchoice.data.footprint import Footprint
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.clusters import columns_in
from brandchoice.models.latent_class import LatentClass
from brandchoice.models.likelihood import Likelihood
from brandchoice.models.logit import Logit
from brandchoice.models.model import Model, Settings
from brandchoice.models.wtp import WtpLogit
from brandchoice.options import flag, names_of, settle, text, whole_number
from brandchoice.terms.design import Design
from brandchoice.terms.expansion import UTILITY_TERMS, Formula, read_formula
from brandchoice.terms.features import needs_of
from brandchoice.terms.grid import Sample
from brandchoice.terms.parameters import is_limit_name
from brandchoice.terms.restrictions import Restrictions, numbers_by_name
from brandchoice.terms.survey import Survey, take_survey

ERRORS = ("cluster", "robust", "classical")


@dataclass(frozen=True)
class Specification:
    """The arguments of `fit` that say what is estimated."""

    formula: str
    model: Model | None = None
    warmup: int = 0
    period: tuple[Any, Any] | None = None
    base: str | None = None
    constants: bool = True
    wtp: str | None = None
    fixed: Any = None  # a dict of names to numbers, once checked
    errors: str = "cluster"
    seed: int = 0
    same: Any = None  # tuples of names, once checked
    bounds: Any = None
    scale: str = ""
    cluster: Any = None  # up to two names, once checked
    start: Any = None  # which is no part of the model, so an estimate doesn't keep it

    def __post_init__(self) -> None:
        if not isinstance(self.errors, str) or self.errors not in ERRORS:
            raise unknown("kind of standard errors", self.errors, ERRORS)
        if self.period is not None and not (isinstance(self.period, tuple | list) and len(self.period) == 2):
            raise BrandChoiceError("`period` must be a first and a last time, such as (17, 42).")
        cluster = () if self.cluster is None else names_of("cluster", self.cluster)
        if len(cluster) > 2 or (cluster and self.errors != "cluster"):
            raise BrandChoiceError('`cluster` takes one column or two, and goes with errors="cluster".')
        restrictions = Restrictions.checked(self.fixed, self.same, self.bounds)
        start = self.start
        if isinstance(start, Mapping):  # a fit's own `coef` may be at a limit
            start = {
                n: v for n, v in start.items() if v not in (np.inf, -np.inf) and not is_limit_name(str(n))
            }
        if not isinstance(self.model, Model | None):
            raise BrandChoiceError(
                "`model` must be None, bc.Nested(...), bc.LatentClass(...) or bc.Mixed(...)."
            )
        settle(
            self,
            warmup=whole_number("warmup", self.warmup),
            seed=whole_number("seed", self.seed),
            period=self.period and tuple(self.period),
            base=None if self.base is None else str(self.base),
            constants=flag("constants", self.constants),
            wtp=None if self.wtp is None else str(self.wtp),
            scale=text("scale", self.scale or ""),
            cluster=cluster,
            start=numbers_by_name("start", start),
            **asdict(restrictions),
        )

    @property
    def restrictions(self) -> Restrictions:
        return Restrictions(self.fixed, self.same, self.bounds)

    def freeing(self, names: Iterable[str]) -> Specification:
        return replace(self, **asdict(self.restrictions.without(names)))

    @property
    def has_own_errors(self) -> bool:
        """Whether they take more than the households' scores."""
        return bool(self.cluster or self.terms.controls)

    @property
    def cluster_columns(self) -> list[str]:
        return [name for each in self.cluster for name in columns_in(each)]

    @cached_property
    def scaled_by(self) -> Formula | None:
        return read_formula(self.scale) if self.scale else None

    @cached_property
    def terms(self) -> Formula:
        return read_formula(self.formula, self.model.added_terms if self.model else (), UTILITY_TERMS)

    @cached_property
    def formulas(self) -> list[Formula]:
        """The utility's, then any of household variables."""
        return [
            self.terms,
            *(self.model.household_formulas if self.model else ()),
            *filter(None, [self.scaled_by]),
        ]

    @property
    def has_history(self) -> bool:
        return any(formula.looks_back for formula in self.formulas)

    @property
    def variables(self) -> tuple[str, ...]:
        """All that is read from the data."""
        needs = needs_of(*self.formulas)
        return (*needs.columns, *needs.attributes)

    def sample(self, panel: Panel) -> Sample:
        return Sample.of(panel, self.warmup, self.period)

    def survey(self, sample: Sample) -> Survey:
        return take_survey(sample, needs_of(*self.formulas))

    @property
    def columns(self) -> tuple[str, ...]:
        return needs_of(*self.formulas).columns

    def footprint(self, panel: Panel, timed: bool = True, choices: bool = False) -> Footprint:
        """Of the purchases that a fit to this panel uses."""
        begin, first, end = self.sample(panel).span
        return Footprint.of(panel, np.where(first < end, end, begin), self.columns, timed, choices)

    def likelihood(self, survey: Survey, overlaps: bool = True) -> Likelihood:
        """`overlaps` is as for a `Design`, and applies only to the plain logit."""
        model, settings = self.model, Settings(self.wtp, self.seed)
        overlaps = overlaps and model is None and self.wtp is None and not self.scale
        design = Design(
            self.terms,
            survey,
            self.base,
            self.constants,
            self.restrictions,
            model,
            (),
            overlaps,
            self.scaled_by,
        )
        if not len(design.parameters):
            raise BrandChoiceError("The model has no coefficients. Add a term, or keep the constants.")
        if model and any(each.mode == "iterate" for each in design.smoothing):
            raise BrandChoiceError("gamma_pre='iterate' is for the plain logit. Use 'free' or a number.")
        if design.prior and (self.wtp is not None or isinstance(model, LatentClass)):
            raise BrandChoiceError("`shrunk()` isn't for latent classes, or for willingness-to-pay space.")
        plain = Logit(design) if model or self.wtp is None else WtpLogit(design, settings)
        likelihood = model.likelihood(design, settings) if model else plain
        self.restrictions.check_names(likelihood.parameters, design.parameters)
        return likelihood
