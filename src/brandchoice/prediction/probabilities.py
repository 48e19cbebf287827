"""Probabilities and shares on new data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.application import Application, Given, History, Sums, applied
from brandchoice.applying.lookup import data_of
from brandchoice.applying.scene import Lens
from brandchoice.applying.setting import Piece
from brandchoice.arrays import Floats, Ints
from brandchoice.data.arrays import gathered
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import Uncertainty, interval, with_interval
from brandchoice.execution.households import Workers
from brandchoice.files import PathLike, atomic_output, inputs_in_use
from brandchoice.options import flag
from brandchoice.prediction.predictors import FORECAST, ONE_STEP, Predictor, predictor_for
from brandchoice.reading.formats.parquet import SUFFIXES, write_in_parts
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Grid

BATCH_ROWS = 1_000_000


def predict(
    fit: Estimate,
    panel: Data | None = None,
    *,
    history: History = None,
    given: Given = "history",
    interval: bool = False,
    threads: int | None = None,
    client: Any = None,
) -> pl.DataFrame:
    """One row per occasion after the warm-up and alternative on offer, with its probability.

    With choices in the data, each probability is one step ahead. Without, it is a forecast.

    Args:
        fit: The fitted model.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        history: The households' earlier purchases: by default those in the fitted data, and False for none.
        given: "population" stops a mixture learning about each household from its earlier purchases.
        interval: Add 95% intervals, as `low` and `high`.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.predict().filter(alternative="nabisco")
    """
    with applied(fit, panel, Workers(threads, client), given, history, new_items=True) as application:
        return pl.concat(_tables(application, flag("interval", interval)))


def write_predictions(
    fit: Estimate,
    path: PathLike,
    panel: Data | None = None,
    *,
    history: History = None,
    given: Given = "history",
    interval: bool = False,
    threads: int | None = None,
    client: Any = None,
) -> int:
    """Streams the table of `predict` to a file without holding it in memory, and returns its number of rows.

    Args:
        fit: The fitted model.
        path: The Parquet file to write.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        history: The households' earlier purchases: by default those in the fitted data, and False for none.
        given: "population" stops a mixture learning about each household from its earlier purchases.
        interval: Add 95% intervals, as `low` and `high`.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.write_predictions("probabilities.parquet")
    """
    data = data_of(fit, panel)
    if Path(path).suffix.lower() not in SUFFIXES:
        raise BrandChoiceError(f"Can't stream predictions to {path}. End the name in .parquet.")
    inputs = [*fit.inputs, *data.inputs, *getattr(history, "inputs", ()), *inputs_in_use()]
    with (
        atomic_output(path, inputs) as scratch,
        applied(fit, data, Workers(threads, client), given, history, new_items=True) as application,
    ):
        return write_in_parts(_tables(application, flag("interval", interval)), scratch)


def _tables(application: Application, intervals: bool) -> Iterator[pl.DataFrame]:
    (method, predictor), census = predictor_for(application), application.census
    rows = _Rows(predictor, application.lens, application.fit.uncertainty, intervals, census.with_history > 0)
    names, label = pl.Series(application.fit.alternatives), pl.lit(method, pl.Enum([ONE_STEP, FORECAST]))
    parts = application.pieces().map(rows)
    while batch := list(islice(parts, max(1, BATCH_ROWS // application.fit.likelihood.offers_per_chunk))):
        keys, offers, sizes = zip(*batch, strict=True)
        table = pl.concat(
            (application.ids(each, each.columns[0]) for each in keys), how="vertical_relaxed", rechunk=True
        )
        owner = pl.Series(np.repeat(np.arange(len(table), dtype=np.uint32), np.concatenate(sizes)))
        columns = {each.name: each for each in pl.concat(offers, rechunk=False)}
        chosen = {"chosen": columns.pop("chosen")} if "chosen" in columns else {}
        spelt = {"alternative": pl.lit(names).gather(columns["alternative"])}
        repeated = {each.name: pl.lit(each).gather(owner) for each in table}
        everything = repeated | columns | spelt | {"method": label} | chosen
        yield pl.select(each.alias(name) for name, each in everything.items())


@dataclass(frozen=True)
class _Rows:
    predictor: Predictor
    lens: Lens
    uncertainty: Uncertainty
    intervals: bool
    counts_history: bool

    def __call__(self, piece: Piece) -> tuple[pl.DataFrame, pl.DataFrame, Ints]:
        """A row for each occasion, a row for each offer, and each occasion's number of offers."""
        setting, grid, own = piece
        panel, roles, occasions = setting.own, setting.own.roles, own.modelled
        household = np.repeat(grid.households, own.n_modelled)
        keys = {roles.household: gathered(panel.households, household)}
        keys |= {
            name: gathered(panel.occasions[name], occasions) for name in (roles.time, roles.occasion) if name
        }
        if not roles.occasion:
            keys.setdefault(
                "occasion", pl.Series((occasions - panel.household_start[household] + 1).astype(np.int32))
            )
        if self.counts_history:
            keys["history"] = pl.Series(setting.earlier[household])

        sizes = panel.offer_start[occasions + 1] - panel.offer_start[occasions]
        full = sizes.min() == len(grid.alternative)
        offered = slice(None) if full else grid.modelled(grid.offered).T.ravel()
        alternative = grid.modelled(grid.alternative).T.ravel()[offered]
        columns = {"alternative": alternative} | {
            name: each.T.ravel()[offered] for name, each in self._probabilities(grid).items()
        }
        if panel.choice is not None:
            columns["chosen"] = alternative == np.repeat(panel.choice[occasions].astype(np.uint16), sizes)
        return pl.DataFrame(keys), pl.DataFrame(columns), sizes

    def _probabilities(self, grid: Grid) -> dict[str, Floats]:
        probabilities = self.predictor(self.lens, grid)
        p = probabilities(self.uncertainty.centre)
        if not self.intervals:
            return {"probability": p}
        error = self.uncertainty.error_of(lambda theta: _log_odds(probabilities(theta)))
        low, high = (1 / (1 + np.exp(-end)) for end in interval(_log_odds(p), error, (-700, 700)))
        return {"probability": p, "low": low, "high": high}


def _log_odds(p: Floats) -> Floats:
    return np.log(np.maximum(p, 1e-300)) - np.log(np.maximum(1 - p, 1e-300))


def shares(
    fit: Estimate,
    panel: Data | None = None,
    *,
    history: History = None,
    given: Given = "history",
    threads: int | None = None,
    client: Any = None,
) -> pl.DataFrame:
    """Each alternative's expected share of the purchases that `predict` covers, beside the actual one.

    Args:
        fit: The fitted model.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        history: The households' earlier purchases: by default those in the fitted data, and False for none.
        given: "population" stops a mixture learning about each household from its earlier purchases.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.shares()
    """
    with applied(fit, panel, Workers(threads, client), given, history, new_items=True) as application:
        method, predictor = predictor_for(application)
        (share, actual), (error, _) = application.average(
            partial(_purchases, predictor), lambda units: units / units.sum(axis=1, keepdims=True)
        )
    table = with_interval({"alternative": application.fit.alternatives}, "share", share, error, (0, 1))
    table = table.with_columns(actual=actual) if application.has_choices else table
    table, matched = table.with_columns(method=pl.lit(method)), application.census.with_history
    return table.with_columns(households_with_history=matched) if matched else table


def _purchases(predictor: Predictor, lens: Lens, grid: Grid) -> Sums:
    probabilities, count = predictor(lens, grid), grid.n_alternatives
    alternative, actual = (
        grid.modelled(grid.alternative).ravel(),
        np.bincount(grid.modelled(grid.choice), grid.weight, count + 1),
    )

    def sums(theta: Floats) -> Floats:
        expected = np.bincount(alternative, (probabilities(theta) * grid.weight).ravel(), count + 1)
        return np.array([expected, actual], float)[:, :count]

    return sums
