"""Consumer surplus: what a change is worth to households, in money (Small and Rosen 1981)."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.application import Sums, applied
from brandchoice.applying.lookup import data_of, model_column, require_past
from brandchoice.applying.scene import Lens
from brandchoice.arrays import Floats
from brandchoice.decisions.changes import (
    AVAILABLE,
    Change,
    changed,
    check_changes,
    check_reach,
    columns_limited,
)
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.kernels.trips import observe_values
from brandchoice.models.likelihood import Evidence
from brandchoice.prediction.willingness import money_keeps_clear_of_zero
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import check_nests
from brandchoice.simulation.shelves import Shelves
from brandchoice.simulation.simulator import Cohort
from brandchoice.terms.features import Feature
from brandchoice.terms.grid import Grid


def surplus(
    fit: Estimate,
    changes: Change | Sequence[Change],
    panel: Data | None = None,
    *,
    price: str = "price",
    threads: int | None = None,
    client: Any = None,
) -> pl.DataFrame:
    """The average gain to households from some changes, per purchase and in the price's units.

    It is the change in the log-sum over the utility of money, with each household's past as it was.

    Args:
        fit: The fitted model.
        changes: One `Change` or several.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        price: The price column, in which utility must be linear.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.surplus(bc.Change("available", "private", to=0))
    """
    changes = check_changes(changes)
    data_of(fit, panel)
    check_nests(fit)
    price = model_column(fit, price)
    columns = {
        each.column if each.column == AVAILABLE else model_column(fit, each.column) for each in changes
    }
    features = [each for each in fit.likelihood.design.features if price in each.columns]
    for feature in features:
        if not _is_linear(fit, feature, price):
            raise BrandChoiceError(
                f"Surplus needs a unit of money to be worth the same on every brand, but `{price}` is in "
                f"`{feature.name}`. Fit it as a plain term, or times household columns."
            )
    if columns != {price} and not all(money_keeps_clear_of_zero(fit, each.name) for each in features):
        raise BrandChoiceError(
            f"The coefficient of `{price}` can be 0 for some households, so the mean value in money of "
            'anything but a price is undefined. Give it a "negative lognormal" distribution.'
        )
    with applied(fit, panel, Workers(threads, client), extra=columns_limited(changes)) as application:
        require_past(fit, application.has_choices)
        check_reach(changes, 1, application.settings.each(attrgetter("sample")))
        gains = partial(_gains, changes, price, application.has_choices)
        value, error = application.average(gains, lambda sums: np.append(sums[0] / sums[1], sums[2]))
    if value[1] and not fit.likelihood.by_household:
        raise BrandChoiceError(f"Utility rises with `{price}` in this fit, so nothing has a value in money.")
    return with_interval({}, "surplus", value[:1], error[:1])


def _is_linear(fit: Estimate, feature: Feature, price: str) -> bool:
    own = [each for each, _ in feature.factors if not set(each.columns) <= set(fit.survey.by_occasion)]
    return feature.history is None and len(own) == 1 and own[0].is_linear_in(price)


def _gains(changes: Sequence[Change], price: str, has_choices: bool, lens: Lens, grid: Grid) -> Sums:
    """The weighted gains, the weights, and how often a dearer offer would be the better one."""
    likelihood, count = lens.likelihood, grid.n_households
    design, cohort, ahead = likelihood.design, Cohort(likelihood, grid, False), grid.ahead()
    evidence = cohort.evidence
    if likelihood.by_household and has_choices:  # tastes and habits go together, so each is given the other
        evidence = Evidence(
            evidence.traits, lens.scene(grid).chunk, np.ones(count, np.bool_), np.arange(count)
        )
    before = Shelves.of(design, ahead, price)
    after, dearer = changed(changes, before), before.edited({price: ahead.current(price) + 1})
    per_unit = ahead.on_each_occasion(dearer.offers.columns - before.offers.columns)
    picks, owner = grid.modelled(grid.chosen).astype(np.int64), grid.modelled(grid.owner)
    scaling = design.scale.pack(ahead, design.survey) if design.scale else None

    def sums(theta: Floats) -> Floats:
        own, weights = likelihood.weighted_thetas(theta, evidence)
        simulator, state = cohort.start(np.tile(theta[:, None], own.shape[2]), 0, own=own)
        slopes = simulator.tastes.coef[owner * (len(own) > 1), grid.n_alternatives :]
        money, losses = -np.einsum("kn,nkr->nr", per_unit, slopes, order="C"), np.empty(len(picks))
        if design.scale and scaling is not None:
            money *= design.scale.factor(scaling, likelihood.typical_theta(theta))[:, None]
        observe_values(
            before.offers, after.offers, before.filters, simulator.tastes, state, picks,
            np.array(weights, order="C"), np.where(money == 0, 1e-300, money), losses,
        )  # fmt: skip
        return np.array([-losses @ grid.weight, grid.weight.sum(), (money <= 0).sum()])

    return sums
