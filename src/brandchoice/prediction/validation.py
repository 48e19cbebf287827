"""How well a model predicts purchases that it wasn't fitted on."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.application import Application, History, applied
from brandchoice.applying.lookup import data_of
from brandchoice.applying.scene import Lens
from brandchoice.applying.setting import Piece, Setting
from brandchoice.arrays import Floats, Ints
from brandchoice.data.arrays import changes
from brandchoice.display.result import Block, Result
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.fitting import fit_specification
from brandchoice.estimation.opening import has_choices
from brandchoice.execution.households import Workers
from brandchoice.options import whole_number
from brandchoice.prediction.baselines import baseline_hits
from brandchoice.prediction.holdout import By, LeftOut, Unfitted, only_held_out, roll_of
from brandchoice.prediction.predictors import FORECAST, ONE_STEP, Predictor, forecast, one_step
from brandchoice.reading.groups import Data

BINS = 10
MOST_TIMES = 26
METHODS = (
    "One step ahead, each purchase is predicted from all the household's actual earlier ones. A forecast "
    "sees none of the held-out choices, and simulates them."
)


@dataclass(frozen=True, repr=False)
class Validation(Result):
    """What `Fit.validate` found.

    Attributes:
        held_out: Which purchases were scored, in words.
        scores: For each method, the occasions, log-likelihood and hit rate.
        calibration: For each method and band of probability, the predicted and actual rates.
        shares: For each time and alternative, the actual share and each method's.
        baselines: The hit rates of rules that need no model, each with the method to `compare_with`.
    """

    held_out: str
    scores: pl.DataFrame
    calibration: pl.DataFrame
    shares: pl.DataFrame
    baselines: pl.DataFrame

    def verdict(self) -> str:
        """Whether any baseline picks the brand bought as often as the model does.

        Example:
            >>> fit.validate().verdict()
        """
        own = dict(self.scores["method", "hit_rate"].rows())
        winners = [f'"{rule}"' for rule, method, hits in self.baselines.rows() if hits >= own[method]]
        if not winners:
            return "The model picks the brand bought more often than each rule that knows as much."
        return f"At picking the brand bought, the model does no better than {' or '.join(winners)}."

    def blocks(self) -> list[Block]:
        rows = [
            [method, f"{n:,}", f"{value:.3f}", f"{hits:.1%}"] for method, n, value, hits in self.scores.rows()
        ]
        rows += [[f"Rule: {rule}", "", "", f"{hits:.1%}"] for rule, _, hits in self.baselines.rows()]
        return [
            f"Held out: {self.held_out}.\n{METHODS}",
            (["Method", "Purchases", "Log-likelihood", "Hit rate"], rows),
            self.verdict(),
            "Calibration, by band of predicted probability:",
            self.calibration,
        ]


def validate(
    fit: Estimate,
    panel: Data | None = None,
    *,
    history: History = None,
    by: By | None = None,
    holdout: float = 0.2,
    seed: int = 0,
    threads: int | None = None,
    client: Any = None,
) -> Validation:
    """Scores one-step-ahead predictions and true forecasts, separately.

    The held-out purchases are those in `panel` that weren't fitted, recognised by household and time.
    Where there are none, the model is refitted without some.

    Args:
        fit: The fitted model.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        history: The households' earlier purchases: by default those in the fitted data, and False for none.
        by: Refit without each household's last "purchases", or without some "households".
        holdout: The share that a refit leaves out.
        seed: The seed of the forecast, and of the households left out.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.validate().scores
    """
    data, specification, workers = data_of(fit, panel), fit.specification, Workers(threads, client)
    seed = whole_number("seed", seed)
    if not has_choices(data):
        raise BrandChoiceError("Validation needs the actual choices. Name the `choice` column.")
    if by not in (None, "purchases", "households"):
        raise unknown("way to hold out called", by, ("purchases", "households"))
    with applied(fit, data, workers, history=False if by else history, predicting=not by) as application:
        unfitted = Unfitted.of(fit, data, application.census.clock)
        count, within = (0, 0) if by else application.settings.sum(unfitted.counts)
        if count:
            period = specification.period
            later = period and period[1] is not None and data.roles.time and not within
            words = f"{count:,} of these {application.census.occasions:,} purchases"
            words += ", which the model wasn't fitted on"
            return _scored(
                application, unfitted, f"the purchases after {period[1]}" if period and later else words, seed
            )
        left_out = LeftOut.of(
            specification, application.settings.sum(partial(roll_of, specification)), by, holdout, seed
        )
    refit = fit_specification(
        data, specification, False, workers, partial(left_out.training, fit.without_data())
    )
    with applied(refit, data, workers) as application:
        return _scored(application, left_out, left_out.words, seed)


def _scored(
    application: Application, held: Callable[[Setting], tuple[Ints, Ints]], words: str, seed: int
) -> Validation:
    fit, pieces = application.fit, application.pieces(application.settings.each(partial(only_held_out, held)))
    counts = list(pieces.map(_time_counts))
    if not counts:
        raise BrandChoiceError("No purchase is held out. Raise `holdout`, or use by='households'.")
    times = _pooled(pl.concat(counts, how="vertical_relaxed"))
    predictors = {ONE_STEP: one_step, FORECAST: forecast(application, seed)}
    sums = pieces.totals(
        [partial(_Sums.of, each, application.lens, fit.maximum.theta, times) for each in predictors.values()]
    )
    found = dict(zip(predictors, sums, strict=True))
    shares = times.to_frame().join(
        pl.DataFrame({"alternative": fit.alternatives}), how="cross", maintain_order="left_right"
    )
    units = {"actual": sums[0].actual, "one_step": sums[0].expected, "forecast": sums[1].expected}
    return Validation(
        words,
        pl.DataFrame(each.score(method) for method, each in found.items()),
        pl.concat(each.calibration(method) for method, each in found.items()),
        shares.with_columns(
            **{
                name: (each / np.maximum(each.sum(axis=1, keepdims=True), 1e-300)).ravel()
                for name, each in units.items()
            }
        ),
        baseline_hits(pieces),
    )


@dataclass(frozen=True)
class _Sums:
    occasions: int
    weight: float
    log_likelihood: float
    hits: float
    bands: Floats  # (4, BINS) offers, their weight, and the purchases expected and made
    expected: Floats  # (times, J)
    actual: Floats

    @classmethod
    def of(cls, predictor: Predictor, lens: Lens, theta: Floats, times: pl.Series, piece: Piece) -> _Sums:
        grid, count = piece.grid, piece.grid.n_alternatives
        p, alternative, weight = predictor(lens, grid)(theta), grid.modelled(grid.alternative), grid.weight
        bought, top = alternative == grid.modelled(grid.choice), p >= p.max(axis=0) - 1e-12
        counted, band = (
            grid.modelled(grid.offered) & (weight > 0),
            np.minimum(p * BINS, BINS - 1).astype(np.int64).ravel(),
        )
        when = times.search_sorted(_times(piece).cast(times.dtype), "right").to_numpy().astype(np.int64) - 1
        cell, amounts = (when * (count + 1) + alternative).ravel(), (p * weight, bought * weight)
        expected, actual = (
            np.bincount(cell, each.ravel(), len(times) * (count + 1)).reshape(-1, count + 1)
            for each in amounts
        )
        return cls(
            len(weight),
            weight.sum(),
            weight @ np.log(np.maximum((p * bought).sum(axis=0), 1e-300)),
            weight @ ((top & bought).sum(axis=0) / top.sum(axis=0)),  # a tie shares the credit for a hit
            np.array(
                [np.bincount(band, each.ravel(), BINS) for each in (counted, counted * weight, *amounts)]
            ),
            expected[:, :count].astype(float),
            actual[:, :count].astype(float),
        )

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(*map(add, vars(self).values(), vars(other).values(), strict=True))

    def score(self, method: str) -> dict[str, Any]:
        hit_rate = self.hits / self.weight if self.weight else math.nan
        return {
            "method": method,
            "occasions": self.occasions,
            "log_likelihood": self.log_likelihood,
            "hit_rate": hit_rate,
        }

    def calibration(self, method: str) -> pl.DataFrame:
        used = np.flatnonzero(self.bands[0])
        offers, weight, expected, actual = self.bands[:, used]
        rates = {"offers": offers.astype(np.int64), "predicted": expected / weight, "actual": actual / weight}
        return pl.DataFrame({"method": [method] * len(used), "from": used / BINS} | rates)


def _times(piece: Piece) -> pl.Series:
    panel, own = piece.setting.own, piece.own
    if panel.roles.time:
        return panel.occasions[panel.roles.time].gather(own.modelled)
    return pl.Series("held-out purchase", own.modelled - np.repeat(own.first, own.n_modelled) + 1)


def _time_counts(piece: Piece) -> pl.DataFrame:
    times = _times(piece)
    return times.value_counts(name=f"{times.name} count")


def _pooled(counts: pl.DataFrame) -> pl.Series:
    """The first time of each group of occasions. Sparse times are pooled."""
    times, count = counts.group_by(pl.nth(0)).agg(pl.all().cast(pl.Int64).sum()).sort(pl.nth(0)).get_columns()
    before, total = (count.cum_sum() - count).to_numpy(), int(count.sum())
    group = before * int(np.clip(total // 40, 2, MOST_TIMES)) // total
    return times.filter(changes(group))
