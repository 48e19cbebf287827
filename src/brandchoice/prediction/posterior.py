"""What a mixture says about each household, given its purchases."""

from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.lookup import coded, data_of
from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.opening import has_choices, open_samples
from brandchoice.execution.households import Workers
from brandchoice.models.latent_class import LatentClassLogit
from brandchoice.models.mixture import Mixture
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Grid, nothing_to_model


def posterior(
    fit: Estimate,
    panel: Data | None = None,
    *,
    threads: int | None = None,
    client: Any = None,
) -> pl.DataFrame:
    """One row per household with modelled purchases: its class probabilities, and the mean and standard
    deviation of each coefficient that differs between households.

    Args:
        fit: A mixed or latent-class logit.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> bc.fit(panel, "price", model=bc.LatentClass(2, starts=2)).posterior()
    """
    data, likelihood = data_of(fit, panel), fit.likelihood
    if not isinstance(likelihood, Mixture):
        raise BrandChoiceError(
            "All households share this model's coefficients. Use bc.Mixed or bc.LatentClass."
        )
    if not has_choices(data):
        raise BrandChoiceError("Posteriors need the households' choices. Name the `choice` column.")
    view = partial(coded, fit.without_data())
    with open_samples(data, fit.specification, Workers(threads, client), view) as samples:
        grids = samples.chunks(methodcaller("grids", 1 << 12), likelihood.with_past)
        tables = list(grids.map(partial(_described, likelihood, fit.maximum.theta)))
    if not tables:
        raise nothing_to_model()
    return pl.concat(tables, how="diagonal_relaxed")


def _described(likelihood: Mixture, theta: Floats, grid: Grid) -> pl.DataFrame:
    (own, weights), panel = likelihood.posterior(theta, likelihood.pack(grid)), grid.sample.panel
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
