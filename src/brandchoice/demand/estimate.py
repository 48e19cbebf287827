"""The record of a fitted demand model."""

from dataclasses import astuple, dataclass, field
from functools import cached_property
from operator import add
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import model_column
from brandchoice.arrays import Floats
from brandchoice.data.calendar import weeks_of
from brandchoice.data.panel import Roles
from brandchoice.demand.stages import StageSpecification
from brandchoice.demand.trips import trips_of
from brandchoice.demand.usual import Usual
from brandchoice.demand.valuing import Valuer
from brandchoice.display.records import plain
from brandchoice.display.result import Block, Result
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.maxima import Maximum
from brandchoice.estimation.uncertainty import Uncertainty, interval
from brandchoice.files import PathLike
from brandchoice.models.likelihood import Likelihood
from brandchoice.models.stages import StageLikelihood
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Sample
from brandchoice.terms.history.trips import HalfLife, Period
from brandchoice.terms.parameters import CONSTANTS
from brandchoice.terms.survey import Survey


@dataclass(frozen=True)
class Counts:
    """Of the modelled trips, by their weights."""

    trips: float
    purchases: float
    units: float
    households: float
    first_day: float
    last_day: float
    first_week: int
    last_week: int

    @classmethod
    def of(cls, trips: Sample) -> list[Counts]:
        """One, or none if no trip is modelled."""
        panel, at = trips.panel, trips.span.modelled
        if not len(at):
            return []
        weight = np.ones(panel.n_occasions) if panel.weight is None else panel.weight
        units, days, weeks = np.asarray(panel.units)[at], trips.days[at], weeks_of(panel)[at]
        households = weight[trips.span.end[trips.span.n_modelled > 0] - 1]
        sums: Any = weight[at].sum(), weight[at] @ (units > 0), weight[at] @ units, households.sum()
        figures: Any = (*sums, days.min(), days.max(), weeks.min(), weeks.max())
        return [cls(*(each.item() for each in figures))]

    def __add__(self, other: Counts) -> Counts:
        ways: Any = (add, add, add, add, min, max, min, max)
        return Counts(*(way(a, b) for way, a, b in zip(ways, astuple(self), astuple(other), strict=True)))

    @property
    def weeks(self) -> int:
        return self.last_week - self.first_week + 1

    @property
    def period(self) -> Period:
        daily_units = self.units / self.households / (7 * self.weeks)
        return Period(self.first_day, self.last_day, self.purchases / self.trips, daily_units)


@dataclass(frozen=True, eq=False, repr=False)
class Stage(Result):
    """Whether households buy, or how much: a later stage of a `Demand`.

    Attributes:
        coef, se: The estimates by name, and their errors, which allow for the earlier stages.
        log_likelihood: At the best maximum.
        maxima: Every maximum found, best first.
    """

    specification: StageSpecification
    survey: Survey
    likelihood: StageLikelihood
    maxima: tuple[Maximum, ...]

    @property
    def theta(self) -> Floats:
        return self.maxima[0].theta

    @property
    def coef(self) -> dict[str, float]:
        return self.maxima[0].coef

    @property
    def se(self) -> dict[str, float]:
        return self.maxima[0].se

    @property
    def log_likelihood(self) -> float:
        return self.maxima[0].log_likelihood

    def tidy(self) -> pl.DataFrame:
        """One row per coefficient, with 95% intervals. Those of a half-life and of the dispersion are
        symmetric in the log."""
        names, value, se = self.maxima[0].names, self.maxima[0].estimates, np.array(list(self.se.values()))
        low, high = interval(value, se)
        halves = {each.name for each in self.likelihood.design.smoothing if isinstance(each, HalfLife)}
        for at, name in enumerate(names):
            meaning = self.likelihood.meanings[name]
            if name in halves or meaning.kind == "dispersion":
                low[at], high[at] = np.exp(interval(np.log(value[at]), se[at] / value[at], (-700, 700)))
            else:
                lower = 0 if meaning.kind == "spread" else meaning.lower
                low[at], high[at] = np.clip([low[at], high[at]], lower, meaning.upper)
        return pl.DataFrame(
            {"term": names, "estimate": value, "std_error": se, "low": low, "high": high}
        ).fill_nan(None)

    def blocks(self) -> list[Block]:
        formula = self.likelihood.design.formula.text
        title = f"{self.likelihood.title}: {formula}. Log-likelihood {self.log_likelihood:.4f}."
        blocks: list[Block] = [title, self.tidy()]
        if len(self.maxima) > 1:
            shown = [
                name
                for name in self.coef
                if self.likelihood.meanings[name].history and self.likelihood.meanings[name].term != CONSTANTS
            ]
            rows = [
                {"log_likelihood": m.log_likelihood} | {name: m.coef[name] for name in shown}
                for m in self.maxima
            ]
            blocks += ["This stage has several maxima. The first is used:", pl.DataFrame(rows)]
        return blocks

    def to_dict(self) -> dict[str, Any]:
        """Its figures as plain values, fit for strict JSON."""
        figures = {key: getattr(self, key) for key in ("log_likelihood", "coef", "se", "maxima")}
        return plain({"formula": self.likelihood.design.formula.text} | figures)


@dataclass(frozen=True)
class Stages:
    """All that a simulation needs, and light enough to send to other processes."""

    choice: Likelihood
    later: tuple[Stage, Stage]
    valuer: Valuer

    def split(self, thetas: np.ndarray) -> list[np.ndarray]:
        """The three stages' θ, from all of them stacked."""
        return np.split(thetas, np.cumsum([len(self.choice.parameters), len(self.later[0].theta)]))

    @property
    def columns(self) -> list[str]:
        return sorted(
            {
                name
                for each in (self.choice, *(s.likelihood for s in self.later))
                for name in each.design.columns
            }
        )


@dataclass(frozen=True, eq=False, repr=False)
class DemandEstimate:
    choice: Estimate
    incidence: Stage
    quantity: Stage
    usual: Usual
    counts: Counts
    theta_vcov: Floats  # of the three stages' θ, stacked
    panel: Data | None = None  # the trips, which are never saved
    inputs: tuple[PathLike, ...] = ()
    kept: dict[str, pl.DataFrame | None] = field(default_factory=dict)  # what the summary has worked out

    @property
    def roles(self) -> Roles:
        return self.choice.roles

    @property
    def alternatives(self) -> tuple[str, ...]:
        return self.choice.alternatives

    @property
    def log_likelihood(self) -> float:
        return self.choice.log_likelihood + self.incidence.log_likelihood + self.quantity.log_likelihood

    @cached_property
    def stages(self) -> Stages:
        choice = self.choice
        valuer = Valuer(choice.likelihood, choice.maximum.theta, self.usual, choice.specification.warmup)
        return Stages(choice.likelihood, (self.incidence, self.quantity), valuer)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        first, later = self.choice.uncertainty, [each.likelihood.parameters for each in self.stages.later]
        return Uncertainty(
            np.concatenate([first.centre, self.incidence.theta, self.quantity.theta]),
            self.theta_vcov,
            np.concatenate([first.lower, *(each.lower for each in later)]),
            np.concatenate([first.upper, *(each.upper for each in later)]),
            np.concatenate([first.squared, *(each.spreads for each in later)]),
            np.concatenate([first.linear_range, *(each.linear_range for each in later)]),
        )


def trips_for(demand: DemandEstimate, panel: Data | None) -> Data:
    if panel is None and demand.panel is None:
        raise BrandChoiceError(
            "This needs trips, and a loaded model holds none. Give a panel from `bc.read`."
        )
    return trips_of(demand.panel if panel is None else panel)


def demand_column(demand: DemandEstimate, name: str) -> str:
    """A number column of which brand or of how much, as the formula spells it."""
    return model_column(demand.choice, name, demand.quantity.likelihood.design)
