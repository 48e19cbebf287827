"""`Fit`: an estimate, with a method for all that can be done with one."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

lazy from matplotlib.figure import Figure

from brandchoice.display.encoding import printable
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.fitting import with_errors
from brandchoice.estimation.saved.storage import save_estimate
from brandchoice.execution.households import Workers
from brandchoice.files import PathLike
from brandchoice.reading.groups import Data
from brandchoice.report.comparison import maketables_coefficients, maketables_statistic
from brandchoice.report.summary import fit_record, summary
lazy from brandchoice.applying.lookup import coded, data_of
lazy from brandchoice.decisions import delisting, margins, prices, scenarios
lazy from brandchoice.decisions import elasticities as responses
lazy from brandchoice.decisions import launch as launches
lazy from brandchoice.decisions import surplus as surpluses
lazy from brandchoice.decisions import switching as switches
lazy from brandchoice.decisions.tastes import refit_with_tastes
lazy from brandchoice.diagnostics import wald
lazy from brandchoice.prediction import posterior as posteriors
lazy from brandchoice.prediction import probabilities, validation, willingness
lazy from brandchoice.report import page
lazy from brandchoice.report.page import fit_html
lazy from brandchoice.report.profile_plot import plot_profile


class Imported:
    """A method that is imported when it is first wanted, so that a fit alone starts sooner."""

    def __init__(self, module: str, name: str) -> None:
        self.module, self.name = f"brandchoice.{module}", name

    def __get__(self, instance: object, owner: type) -> Any:
        return getattr(import_module(self.module), self.name).__get__(instance, owner)


class Fit(Estimate):
    """A fitted model, from `fit` or `load`. Print it for a summary.

    Attributes:
        coef, se, vcov, vcov_table: The estimates by name, their errors, and their covariance.
        log_likelihood, aic, bic, u_squared: Measures of fit.
        first_stage: The instruments of any `control()`, and how strong they are.
        maxima: Every maximum found, best first.
        upper_bound: No parameter values give a higher log-likelihood. None if that isn't proved.
        complete_to: No maximum that `maxima` lacks stands out from its surroundings by more log-likelihood
            than this. None if that isn't proved.
    """

    @classmethod
    def _of(cls, estimate: Estimate) -> Fit:
        return (
            estimate
            if isinstance(estimate, Fit)
            else cls(**{f.name: getattr(estimate, f.name) for f in fields(cls)})
        )

    if TYPE_CHECKING:
        predict = probabilities.predict
        write_predictions = probabilities.write_predictions
        shares = probabilities.shares
        validate = validation.validate
        posterior = posteriors.posterior
        wtp = willingness.willingness_to_pay
        elasticities = responses.elasticities
        lifts = responses.lifts
        switching = switches.switching
        delistings = delisting.delistings
        scenario = scenarios.scenario
        best_prices = prices.best_prices
        launch = launches.launch
        hypothesis = wald.hypothesis
        marginal_effects = margins.marginal_effects
        surplus = surpluses.surplus
        wtp_distribution = willingness.wtp_distribution
        report = page.write_report
    else:
        predict = Imported("prediction.probabilities", "predict")
        write_predictions = Imported("prediction.probabilities", "write_predictions")
        shares = Imported("prediction.probabilities", "shares")
        validate = Imported("prediction.validation", "validate")
        posterior = Imported("prediction.posterior", "posterior")
        wtp = Imported("prediction.willingness", "willingness_to_pay")
        elasticities = Imported("decisions.elasticities", "elasticities")
        lifts = Imported("decisions.elasticities", "lifts")
        switching = Imported("decisions.switching", "switching")
        delistings = Imported("decisions.delisting", "delistings")
        scenario = Imported("decisions.scenarios", "scenario")
        best_prices = Imported("decisions.prices", "best_prices")
        launch = Imported("decisions.launch", "launch")
        hypothesis = Imported("diagnostics.wald", "hypothesis")
        marginal_effects = Imported("decisions.margins", "marginal_effects")
        surplus = Imported("decisions.surplus", "surplus")
        wtp_distribution = Imported("prediction.willingness", "wtp_distribution")
        report = Imported("report.page", "write_report")

    def with_tastes(
        self, panel: Data | None = None, *, threads: int | None = None, client: Any = None
    ) -> Fit:
        """The fit that decisions rest on: this one if it tells habit from taste, or else its refit with
        random brand constants, which is made once and kept.

        Args:
            panel: The data that was fitted, if the fit holds none.
            threads: How many to use. By default, one for each core.
            client: A Dask client to work on.

        Example:
            >>> fit.with_tastes().coef["loyalty"]
        """
        found = Fit._of(refit_with_tastes(self, panel, Workers(threads, client)))
        if found is not self:
            self.refit.fit = found
        return found

    def with_errors(
        self,
        errors: str = "cluster",
        panel: Data | None = None,
        *,
        cluster: str | Sequence[str] | None = None,
        threads: int | None = None,
        client: Any = None,
    ) -> Fit:
        """The same estimates with other standard errors, which every interval and test then uses.

        Args:
            errors, cluster: As for `fit`.
            panel: The data that was fitted, if the fit holds none.
            threads: How many to use. By default, one for each core.
            client: A Dask client to work on.

        Example:
            >>> fit.with_errors("classical").se
        """
        view = partial(coded, self.without_data())
        return Fit._of(
            with_errors(self, data_of(self, panel), errors, cluster, Workers(threads, client), view)
        )

    def plot_profile(self, path: PathLike | None = None) -> Figure:
        """Draws the best log-likelihood at each γ, with the maxima and the bound.

        Args:
            path: Where to save it, as .png, .svg or .pdf.

        Example:
            >>> fit.plot_profile("profile.png")
        """
        return plot_profile(self, path)

    def save(self, path: PathLike) -> None:
        """Saves the fit for `load`. The file holds no household's id or choices.

        Args:
            path: The JSON file to write.

        Example:
            >>> fit.save("fit.json")
        """
        save_estimate(self, path)

    def to_dict(self) -> dict[str, Any]:
        """Its figures as plain values, fit for strict JSON.

        Example:
            >>> fit.to_dict()["coef"]
        """
        return fit_record(self)

    def __repr__(self) -> str:
        return printable(summary(self))

    def _repr_html_(self) -> str:
        return fit_html(self)

    @property
    def __maketables_coef_table__(self) -> Any:
        return maketables_coefficients(self)

    def __maketables_stat__(self, key: str) -> Any:
        return maketables_statistic(self, key)

    @property
    def __maketables_depvar__(self) -> str:
        return self.roles.choice or "choice"

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "ll", "aic", "bic"]
