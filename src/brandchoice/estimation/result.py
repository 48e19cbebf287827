"""The fitted model."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from brandchoice.arrays import Floats
from brandchoice.data.footprint import Footprint
from brandchoice.data.panel import Panel, Roles
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.intervals import Intervals
from brandchoice.estimation.maxima import Kind, Maximum
from brandchoice.estimation.specification import Specification
from brandchoice.files import PathLike
from brandchoice.models.likelihood import Likelihood
from brandchoice.models.nested import Nested
from brandchoice.printing import printable
from brandchoice.terms.survey import Survey

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from brandchoice.analysis.pricing import Pricing
    from brandchoice.analysis.scenarios import Scenario
    from brandchoice.analysis.validation import Validation

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Curve:
    """The profile likelihood of one smoothing constant."""

    gamma: tuple[float, ...]
    log_likelihood: tuple[float, ...]
    interval: Intervals  # 95%, which may be in several pieces


@dataclass(eq=False)
class Refit:
    """Where a fit keeps its refit with random brand constants, once that has been tried."""

    fit: "Fit | None" = None
    obstacle: str | None = None
    of_fitted_data: bool = False
    panel: Panel | None = None  # what it was tried on, if not that


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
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
    rank: int = 0  # which of `maxima` this fit is at
    panel: Panel | None = None  # the data, which is never saved
    inputs: tuple[PathLike, ...] = ()  # the files that it came from, which no output may replace
    kept_footprint: Footprint | None = None  # of data that isn't held
    refit: Refit = field(default_factory=Refit)

    def footprint(self) -> Footprint | None:
        """Which purchases were fitted, in a form that can be saved. A version 1 file doesn't say."""
        return self.kept_footprint if self.panel is None else self.specification.footprint(self.panel)

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.specification.likelihood(self.survey)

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
    def feeds_back(self) -> bool:
        """Whether today's choice affects later ones."""
        return any(term.feeds_back for term in self.specification.terms.history)

    @property
    def nests(self) -> dict[str, float]:
        """Each nest's λ."""
        added = self.likelihood.parameters.names[len(self.likelihood.design.parameters) :]
        return {name: self.coef[name] for name in added if isinstance(self.specification.model, Nested)}

    @property
    def details(self) -> dict[str, float]:
        """A mixed logit's `draws` and `simulation_error`, or the share of each latent class."""
        return dict(self.maximum.details)

    @property
    def n_parameters(self) -> int:
        return int(self.likelihood.parameters.free.sum())

    @property
    def _deviance(self) -> tuple[float, float]:
        """With the number of purchases behind it. Sampling weights count as if their mean were 1, and
        frequency weights as that many purchases."""
        if self.specification.errors == "classical":
            return -2 * self.log_likelihood, self.n_occasions * self.mean_weight
        return -2 * self.log_likelihood / self.mean_weight, self.n_occasions

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters + self._deviance[0]

    @property
    def bic(self) -> float:
        deviance, purchases = self._deviance
        return self.n_parameters * math.log(purchases) + deviance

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

    def at(self, maximum: Maximum | int) -> "Fit":
        """The fit at another of `maxima`, given as itself or by its position."""
        rank = self.maxima.index(maximum) if maximum in self.maxima else maximum
        if not isinstance(rank, int) or not -len(self.maxima) <= rank < len(self.maxima):
            raise BrandChoiceError(f"Give one of this fit's maxima, or a position below {len(self.maxima)}.")
        return replace(self, rank=rank % len(self.maxima))

    def tidy(self) -> pl.DataFrame:
        """One row per coefficient, with 95% intervals: by profile likelihood for smoothing constants, and
        for spreads near zero. `z` and `p_value` test against 0, or for a nest's λ against 1."""
        names, estimate = self.maximum.names, self.maximum.estimates
        se = np.sqrt(np.diag(self.vcov))
        z, low, high = estimate / se, estimate - Z_95 * se, estimate + Z_95 * se
        nests, ranges = self.nests, self.likelihood.ranges
        for at, name in enumerate(names):
            if name.endswith((".gamma", ".gamma_pre")):
                z[at] = np.nan  # 0 is on the boundary, where this test doesn't hold
                pieces = [(a, b) for a, b in self.gamma_intervals.get(name, ()) if a <= estimate[at] <= b]
                low[at], high[at] = pieces[0] if pieces else np.clip([low[at], high[at]], 0, 1)
            elif name in nests:
                z[at] = (estimate[at] - 1) / se[at]
            elif name in self.maximum.intervals:
                z[at], (low[at], high[at]) = np.nan, self.maximum.intervals[name]
            elif name in ranges:
                low[at], high[at] = np.clip([low[at], high[at]], *ranges[name])
        p = [math.erfc(abs(each) / math.sqrt(2)) for each in z]
        columns = {"estimate": estimate, "std_error": se, "z": z, "p_value": p, "low": low, "high": high}
        return pl.DataFrame({"term": names} | columns).fill_nan(None)

    def profile(self, name: str | None = None) -> pl.DataFrame:
        """The best log-likelihood at each value of a smoothing constant; by default, of the first."""
        if not self.curves:
            raise BrandChoiceError("This fit has no profile: it needs a plain logit with an estimated γ.")
        if name is not None and name not in self.curves:
            raise unknown("estimated smoothing constant", name, self.curves)
        curve = self.curves[name or next(iter(self.curves))]
        return pl.DataFrame({"gamma": curve.gamma, "log_likelihood": curve.log_likelihood})

    def plot_profile(self, path: PathLike | None = None) -> "Figure":
        from brandchoice.report.profile_plot import plot_profile

        return plot_profile(self, path)

    def save(self, path: PathLike) -> None:
        from brandchoice.estimation.saved.storage import save

        save(self, path)

    def with_tastes(self, panel: Panel | None = None) -> "Fit":
        """The fit that decisions rest on: this one if it tells habit from taste, or else its refit with
        random brand constants, which is made once and kept. A loaded fit may need its `panel`."""
        from brandchoice.analysis.tastes import with_tastes

        return with_tastes(self, panel)

    def predict(self, panel: Panel | None = None, **options: Any) -> pl.DataFrame:
        """See `brandchoice.predict`."""
        from brandchoice.analysis.prediction import predict

        return predict(self, panel, **options)

    def shares(self, panel: Panel | None = None, **options: Any) -> pl.DataFrame:
        """See `brandchoice.shares`."""
        from brandchoice.analysis.prediction import shares

        return shares(self, panel, **options)

    def validate(self, panel: Panel | None = None, **options: Any) -> "Validation":
        """See `brandchoice.validate`."""
        from brandchoice.analysis.validation import validate

        return validate(self, panel, **options)

    def elasticities(self, column: str = "price", **options: Any) -> pl.DataFrame:
        """See `brandchoice.elasticities`."""
        from brandchoice.analysis.response import elasticities

        return elasticities(self, column, **options)

    def lifts(self, column: str, **options: Any) -> pl.DataFrame:
        """See `brandchoice.lifts`."""
        from brandchoice.analysis.response import lifts

        return lifts(self, column, **options)

    def switching(self, **options: Any) -> pl.DataFrame:
        """See `brandchoice.switching`."""
        from brandchoice.analysis.response import switching

        return switching(self, **options)

    def scenario(self, changes: Any, **options: Any) -> "Scenario":
        """See `brandchoice.scenario`."""
        from brandchoice.analysis.scenarios import scenario

        return scenario(self, changes, **options)

    def best_prices(self, costs: Any, brands: Any = None, **options: Any) -> "Pricing":
        """See `brandchoice.best_prices`."""
        from brandchoice.analysis.pricing import best_prices

        return best_prices(self, costs, brands, **options)

    def report(self, path: PathLike, panel: Panel | None = None, **options: Any) -> None:
        """Writes one offline HTML page."""
        from brandchoice.report.page import write_report

        write_report(self, path, panel, **options)

    def _repr_html_(self) -> str:
        from brandchoice.report.page import notebook_html

        return notebook_html(self)

    def posterior(self, panel: Panel | None = None) -> pl.DataFrame:
        from brandchoice.analysis.households import posterior

        return posterior(self, panel)

    def wtp(self, price: str | None = None) -> pl.DataFrame:
        from brandchoice.analysis.willingness import willingness_to_pay

        return willingness_to_pay(self, price or self.specification.wtp or "price")

    @property
    def __maketables_coef_table__(self) -> Any:
        from brandchoice.report.comparison import maketables_coefficients

        return maketables_coefficients(self)

    def __maketables_stat__(self, key: str) -> Any:
        from brandchoice.report.comparison import maketables_statistic

        return maketables_statistic(self, key)

    @property
    def __maketables_depvar__(self) -> str:
        return self.roles.choice or "choice"

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "ll", "aic", "bic"]

    def to_dict(self) -> dict[str, Any]:
        from brandchoice.report.records import fit_record

        return fit_record(self)

    def __repr__(self) -> str:
        from brandchoice.report.summary import summary

        return printable(summary(self))
