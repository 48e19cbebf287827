"""What a mixture says about each household, given its purchases."""

import numpy as np
import polars as pl

from brandchoice.analysis.fitted import data_of
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.households import Threads
from brandchoice.estimation.result import Fit
from brandchoice.models.latent_class import LatentClassLogit
from brandchoice.models.mixture import Mixture
from brandchoice.terms.grid import Grid, Sample, nothing_to_model


def posterior(fit: Fit, panel: Panel | None = None) -> pl.DataFrame:
    """One row per household with modelled purchases: its class probabilities, and the mean and standard
    deviation of each coefficient that differs between households."""
    panel = data_of(fit, panel)
    likelihood = fit.likelihood
    theta = fit.maximum.theta
    if not isinstance(likelihood, Mixture):
        raise BrandChoiceError(
            "All households share this model's coefficients. Use bc.Mixed or bc.LatentClass."
        )
    if panel.choice is None:
        raise BrandChoiceError("Posteriors need the households' choices. Name the `choice` column.")

    def describe(grid: Grid) -> pl.DataFrame:
        own, weights = likelihood.posterior(theta, likelihood.pack(likelihood.with_past(grid)))
        columns: dict[str, object] = {panel.roles.household: panel.households.gather(grid.households)}
        if isinstance(likelihood, LatentClassLogit):
            columns |= {f"class{s + 1}": weights[:, s] for s in range(weights.shape[1])}
            reports = list(likelihood.segments(theta).values())
            named = {name: np.array([each.get(name, np.nan) for each in reports]) for name in reports[0]}
        else:
            named = likelihood.design.report(np.moveaxis(own, 1, 0), spares=True)
        for name, values in named.items():
            if np.isfinite(values).all() and np.ptp(values) > 0:
                mean = (weights * values).sum(axis=1, keepdims=True)
                columns |= {
                    name: mean[:, 0],
                    f"sd({name})": np.sqrt((weights * (values - mean) ** 2).sum(axis=1)),
                }
        return pl.DataFrame(columns)

    sample = Sample.of(panel, fit.specification.warmup, fit.specification.period)
    if (sample.span[:, 1] == sample.span[:, 2]).all():
        raise nothing_to_model()
    with Threads() as threads:
        return pl.concat(threads.map(describe, sample.grids(1 << 12)), how="diagonal")
