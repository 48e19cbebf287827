"""The record of a fitted model, which everything that applies one takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from brandchoice.arrays import Floats
from brandchoice.data.footprint import Footprint
from brandchoice.data.panel import Panel, Roles
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.first_stage import FirstStage
from brandchoice.estimation.maxima import SHRUNK_AWAY, Kind, Maximum
from brandchoice.estimation.search.intervals import Intervals
from brandchoice.estimation.specification import Specification
from brandchoice.estimation.uncertainty import Uncertainty, interval
from brandchoice.files import PathLike
from brandchoice.models.likelihood import Likelihood
from brandchoice.reading.groups import Data
from brandchoice.terms.survey import Survey


@dataclass(frozen=True)
class Curve:
    """The profile likelihood of one smoothing constant."""

    gamma: tuple[float, ...]
    log_likelihood: tuple[float, ...]
    interval: Intervals  # 95%, which may be in several pieces


@dataclass(eq=False)
class Refit:
    """Where a fit keeps its refit with random brand constants, once that has been tried."""

    fit: Estimate | None = None
    obstacle: str | None = None
    of_fitted_data: bool = False
    panel: Data | None = None  # what it was tried on, if not that


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    specification: Specification
    survey: Survey
    maxima: tuple[Maximum, ...]  # best first
    upper_bound: float | None  # no parameter values give a higher log-likelihood
    unproved_because: str | None
    errors: str  # the kind used, which is classical where there are too few households to cluster
    null_log_likelihood: float
    n_occasions: int
    n_households: int
    n_without_warmup: int
    mean_weight: float
    roles: Roles  # of the columns that were read
    curves: dict[str, Curve]
    complete_to: float | None  # no unlisted maximum stands out from its surroundings by more
    totals: dict[str, float] = field(default_factory=dict)  # which tell its data from other data
    first_stages: tuple[FirstStage, ...] = ()
    rank: int = 0  # which of `maxima` this fit is at
    panel: Data | None = None  # the data, which is never saved
    inputs: tuple[PathLike, ...] = ()  # the files that it came from, which no output may replace
    kept_footprint: Footprint | None = None  # of data that isn't in memory
    refit: Refit = field(default_factory=Refit)

    def footprint(self) -> Footprint | None:
        """Which purchases were fitted, in a form that can be saved. A version 1 file doesn't say."""
        return (
            self.specification.footprint(self.panel) if isinstance(self.panel, Panel) else self.kept_footprint
        )

    def without_data(self) -> Estimate:
        """A light copy, to send to other processes."""
        kept = {each.name: getattr(self, each.name) for each in fields(Estimate)}
        return replace(Estimate(**kept), panel=None, kept_footprint=None, refit=Refit())

    @cached_property
    def likelihood(self) -> Likelihood:
        likelihood = self.specification.likelihood(self.survey)
        if prior := likelihood.design.prior:
            prior.weight = self.mean_weight
        return likelihood

    @property
    def alternatives(self) -> tuple[str, ...]:
        return self.survey.alternatives

    @property
    def maximum(self) -> Maximum:
        return self.maxima[self.rank]

    @property
    def log_likelihood(self) -> float:
        return self.maximum.log_likelihood

    @property
    def kind(self) -> Kind:
        return self.maximum.kind

    @property
    def coef(self) -> dict[str, float]:
        return self.maximum.coef

    @property
    def se(self) -> dict[str, float]:
        """NaN for a coefficient that is fixed, infinite or on a bound."""
        return self.maximum.se

    @property
    def vcov(self) -> Floats:
        """In the order of `coef`."""
        return self.maximum.vcov

    @property
    def vcov_table(self) -> pl.DataFrame:
        """`vcov` with its rows and columns labelled."""
        names = self.maximum.names
        label = next(name for name in ("term" + "_" * k for k in range(len(names) + 1)) if name not in names)
        return pl.DataFrame({label: names} | dict(zip(names, self.vcov, strict=True))).fill_nan(None)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        parameters, meanings = self.likelihood.parameters, self.likelihood.meanings
        alone = parameters.spreads & np.array([meanings[name].lower == 0 for name in parameters.names])
        alone[list(parameters.ties.followers)] = alone[list(parameters.ties.leaders)]
        return Uncertainty(
            self.maximum.theta,
            self.maximum.theta_vcov,
            parameters.lower,
            parameters.upper,
            alone,
            parameters.linear_range,
        )

    @property
    def feeds_back(self) -> bool:
        """Whether today's choice affects later ones."""
        return any(term.feeds_back for term in self.specification.terms.history)

    @property
    def nests(self) -> dict[str, float]:
        """Each nest's λ."""
        return {
            each.name: self.coef[each.name]
            for each in self.likelihood.parameters.entries
            if each.kind == "nest"
        }

    @property
    def details(self) -> dict[str, float]:
        """A mixed logit's `draws` and `simulation_error`, or the share of each latent class."""
        return {name: value for name, value in self.maximum.details.items() if name != SHRUNK_AWAY}

    @property
    def first_stage(self) -> pl.DataFrame:
        """Each instrument of each `control()`, with its slope, and the F statistic and partial R² of all."""
        rows = [
            (each.term, *row, each.f, each.partial_r2)
            for each in self.first_stages
            for row in zip(each.instruments, each.estimates, each.errors, strict=True)
        ]
        return pl.DataFrame(
            rows, ["term", "instrument", "estimate", "std_error", "f", "partial_r2"], orient="row"
        )

    @property
    def n_parameters(self) -> int:
        return int(self.likelihood.parameters.free.sum())

    def _criterion(self, cost: Callable[[float], float]) -> float:
        """`cost` is that of a parameter, given the number of purchases. Sampling weights count as if their
        mean were 1, and frequency weights as that many purchases. Shrunk constants count in part."""
        value = self.log_likelihood + self.likelihood.penalty(self.maximum.theta)
        count = self.n_parameters - self.maximum.details.get(SHRUNK_AWAY, 0.0)
        if self.specification.errors == "classical":
            return count * cost(self.n_occasions * self.mean_weight) - 2 * value
        return count * cost(self.n_occasions) - 2 * value / self.mean_weight

    @property
    def aic(self) -> float:
        return self._criterion(lambda purchases: 2.0)

    @property
    def bic(self) -> float:
        return self._criterion(math.log)

    @property
    def null_model(self) -> str:
        return "brand constants only" if self.specification.constants else "equal shares"

    @property
    def u_squared(self) -> float:
        return 1 - self.log_likelihood / self.null_log_likelihood if self.null_log_likelihood else math.nan

    @property
    def gamma_intervals(self) -> dict[str, Intervals]:
        """95% profile-likelihood intervals of the smoothing constants, each a tuple of (low, high)."""
        return {name: curve.interval for name, curve in self.curves.items()}

    def at(self, maximum: Maximum | int) -> Self:
        """The fit at another of its maxima.

        Args:
            maximum: One of `maxima`, or its position. The best is 0, here and in every table.

        Example:
            >>> fit.at(0).coef
        """
        rank = self.maxima.index(maximum) if maximum in self.maxima else maximum
        if not isinstance(rank, int) or not -len(self.maxima) <= rank < len(self.maxima):
            raise BrandChoiceError(f"Give one of this fit's maxima, or a position below {len(self.maxima)}.")
        return replace(self, rank=rank % len(self.maxima))

    def tidy(self) -> pl.DataFrame:
        """One row per coefficient, with 95% intervals: by profile likelihood for smoothing constants, and
        for spreads near zero. `z` and `p_value` test against 0, or for a nest's λ and a scale against 1.

        Example:
            >>> fit.tidy().filter(term="price")
        """
        names, estimate = self.maximum.names, self.maximum.estimates
        se = np.sqrt(np.diag(self.vcov))
        meanings = [self.likelihood.meanings[name] for name in names]
        z, (low, high) = estimate / se, interval(estimate, se)
        parameters = self.likelihood.parameters
        leaders = [
            parameters.names[parameters.leader_of(n)] if n in parameters.position else n for n in names
        ]
        for at, (name, meaning) in enumerate(zip(leaders, meanings, strict=True)):
            if meaning.smoothing:
                z[at] = np.nan  # 0 is on the boundary, where this test doesn't hold
                pieces = [(a, b) for a, b in self.gamma_intervals.get(name, ()) if a <= estimate[at] <= b]
                low[at], high[at] = (
                    pieces[0] if pieces else np.clip([low[at], high[at]], meaning.lower, meaning.upper)
                )
            elif meaning.kind == "scale":
                log, error = np.log(estimate[at]), se[at] / estimate[at]
                z[at], (low[at], high[at]) = (
                    log / error,
                    np.exp(interval(log, error, (meaning.lower, meaning.upper))),
                )
            elif meaning.kind == "nest":
                z[at] = (estimate[at] - 1) / se[at]
                low[at], high[at] = np.clip([low[at], high[at]], meaning.lower, meaning.upper)
            elif name in self.maximum.intervals:
                z[at], (low[at], high[at]) = np.nan, self.maximum.intervals[name]
            else:
                low[at], high[at] = np.clip([low[at], high[at]], meaning.lower, meaning.upper)
        p = [math.erfc(abs(each) / math.sqrt(2)) for each in z]
        columns = {"estimate": estimate, "std_error": se, "z": z, "p_value": p, "low": low, "high": high}
        return pl.DataFrame({"term": names} | columns).fill_nan(None)

    def profile(self, name: str | None = None) -> pl.DataFrame:
        """The best log-likelihood at each value of a smoothing constant; by default, of the first.

        Args:
            name: Which constant, such as "loyalty.gamma".

        Example:
            >>> fit.profile()
        """
        if not self.curves:
            raise BrandChoiceError(
                "This fit has no profile: it needs a plain logit with a `loyalty()` or `boxcox()` term."
            )
        if name is not None and name not in self.curves:
            raise unknown("estimated smoothing constant", name, self.curves)
        curve = self.curves[name or next(iter(self.curves))]
        return pl.DataFrame({"gamma": curve.gamma, "log_likelihood": curve.log_likelihood})
