"""What households buy next, after each brand."""

from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.application import Given, Sums, applied
from brandchoice.applying.scene import Lens
from brandchoice.arrays import Floats
from brandchoice.decisions.elasticities import pairs_of
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Grid


def switching(
    fit: Estimate,
    panel: Data | None = None,
    *,
    given: Given = "history",
    threads: int | None = None,
    client: Any = None,
) -> pl.DataFrame:
    """After buying `previous`, the predicted and the actual share of purchases that go to `next`.

    Args:
        fit: The fitted model.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        given: "population" stops a mixture learning about each household from its earlier purchases.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.switching().filter(previous="nabisco")
    """
    with applied(fit, panel, Workers(threads, client), given) as application:
        if not application.has_choices:
            raise BrandChoiceError(
                "Switching starts from households' actual purchases. Name the `choice` column."
            )
        value, error = application.average(_moves, lambda units: units / units.sum(axis=2, keepdims=True))
    table = with_interval(pairs_of(fit, "previous", "next"), "share", value[0], error[0], (0, 1))
    return table.with_columns(actual=value[1].ravel()).fill_nan(None)


def _moves(lens: Lens, grid: Grid) -> Sums:
    scene, count = lens.scene(grid), grid.n_alternatives
    previous = grid.modelled(np.roll(grid.choice, 1)) % count
    weight = grid.weight * (grid.since(grid.span.begin) > 0)
    cells = (previous * (count + 1) + grid.modelled(grid.alternative)).ravel()
    actual = np.bincount(previous * (count + 1) + grid.modelled(grid.choice), weight, count * (count + 1))

    def sums(theta: Floats) -> Floats:
        expected = np.bincount(cells, (scene.probabilities(theta) * weight).ravel(), count * (count + 1))
        return np.array([expected, actual], float).reshape(2, count, -1)[:, :, :count]

    return sums
