"""How well a model predicts purchases that it wasn't fitted on."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from brandchoice.analysis.fitted import data_of
from brandchoice.analysis.prediction import FORECAST, ONE_STEP, by_offer, forecast, one_step
from brandchoice.analysis.setting import History, Setting
from brandchoice.arrays import Floats, Ints
from brandchoice.data.arrays import owners, ranges
from brandchoice.data.footprint import clock_of
from brandchoice.data.panel import Panel
from brandchoice.data.selection import chosen_offers
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.fitting import fit_specification
from brandchoice.estimation.result import Fit
from brandchoice.options import finite_number, whole_number
from brandchoice.terms.grid import Sample, nothing_to_model

By = Literal["purchases", "households"]
BINS = 10
MOST_TIMES = 26


@dataclass(frozen=True, repr=False)
class Validation:
    held_out: str  # in words
    scores: pl.DataFrame  # per method: occasions, log_likelihood, hit_rate
    calibration: pl.DataFrame  # per method and band of probability: predicted and actual rates
    shares: pl.DataFrame  # per time and alternative: the actual share and each method's

    def __repr__(self) -> str:
        from brandchoice.report.decisions import validation_text

        return validation_text(self)


def validate(
    fit: Fit,
    panel: Panel | None = None,
    *,
    history: History = None,
    by: By | None = None,
    holdout: float = 0.2,
    seed: int = 0,
) -> Validation:
    """Scores one-step-ahead predictions and true forecasts, separately.

    The held-out purchases are those in `panel` that weren't fitted, recognised by household and time.
    `history` is as for `predict`. Where there are none, or with `by`, the model is refitted without a
    `holdout` share of each household's last purchases or of the households.
    """
    panel, specification, seed = data_of(fit, panel), fit.specification, whole_number("seed", seed)
    if panel.choice is None:
        raise BrandChoiceError("Validation needs the actual choices. Name the `choice` column.")
    if by not in (None, "purchases", "households"):
        raise unknown("way to hold out called", by, ("purchases", "households"))
    span = Sample.of(panel, specification.warmup, specification.period if panel.roles.time else None).span
    if by is None:
        setting = Setting.of(fit, panel, history=history)
        first, ends = _unfitted(fit, panel, span)
        # A household with a history has had its warm-up.
        first = np.where(setting.earlier > 0, first, np.maximum(first, span[:, 1]))
        words = _in_words(fit, panel, span, first, ends)
    if by is not None or (first >= ends).all():
        lengths = span[:, 2] - span[:, 1]
        if not lengths.any():
            raise nothing_to_model()
        by = by or ("purchases" if np.median(lengths[lengths > 0]) >= 5 else "households")
        fit, first, words = _refit(fit, panel, span, by, holdout, seed)
        setting, ends = Setting.of(fit, panel), span[:, 2]
    first, ends = np.maximum(first - setting.to_own, setting.sample.span[:, 1]), ends - setting.to_own
    if (first >= ends).all():
        raise BrandChoiceError("No purchase is held out. Raise `holdout`, or use by='households'.")
    begin = setting.sample.span[:, 0]
    setting = setting.with_span(np.stack([begin, np.minimum(first, ends), ends], axis=1))
    predictors = {ONE_STEP: one_step(setting), FORECAST: forecast(setting, seed)}
    return _scored(setting, {name: by_offer(setting, each)[0] for name, each in predictors.items()}, words)


def _unfitted(fit: Fit, panel: Panel, span: Ints) -> tuple[Ints, Ints]:
    """Each household's purchases after those that were fitted, or else those before."""
    specification, begin, end = fit.specification, panel.household_start[:-1], panel.household_start[1:]
    footprint, in_memory = fit.kept_footprint, fit.panel is not None
    if fit.panel is not None and panel is not fit.panel:
        footprint = specification.footprint(fit.panel, clock_of(panel) == clock_of(fit.panel), choices=True)
    if footprint is None:  # only what follows the period is sure to be new
        return span[:, 2], end
    first, last = (begin + each for each in footprint.find_in(panel, specification.columns, in_memory))
    return np.where(last < end, last, begin), np.where(last < end, end, first)


def _in_words(fit: Fit, panel: Panel, span: Ints, first: Ints, ends: Ints) -> str:
    period, count = fit.specification.period, int(np.maximum(ends - first, 0).sum())
    if period and period[1] is not None and panel.roles.time and (first >= span[:, 2]).all():
        return f"the purchases after {period[1]}"
    return f"{count:,} of these {panel.n_occasions:,} purchases, which the model wasn't fitted on"


def _refit(fit: Fit, panel: Panel, span: Ints, by: By, holdout: float, seed: int) -> tuple[Fit, Ints, str]:
    share = finite_number("holdout", holdout, 0.01, 0.9)
    lengths = span[:, 2] - span[:, 1]
    if by == "purchases":
        first = span[:, 2] - np.minimum(
            np.round(share * lengths).astype(np.int64), np.maximum(lengths - 1, 0)
        )
        kept, words = first, f"the last {share:.0%} of each household's purchases"
    else:
        out = np.random.default_rng(seed).permutation(len(span)) < round(share * len(span))
        first = np.where(out, span[:, 1], span[:, 2])
        kept = np.where(out, span[:, 0], span[:, 2])
        words = f"a random {share:.0%} of the households"
    if (kept == span[:, 0]).all():
        raise BrandChoiceError("There are too few households to hold any out.")
    training = panel.select_occasions(ranges(span[:, 0], kept))
    return (
        replace(fit_specification(training, fit.specification, False), panel=panel),
        first,
        f"{words}, after refitting on the rest",
    )


def _scored(setting: Setting, predictions: dict[str, Floats], words: str) -> Validation:
    panel, occasions = setting.own, setting.occasions
    span = setting.sample.span + setting.to_own[:, None]
    held = panel.select_occasions(occasions)
    weight = np.ones(held.n_occasions) if held.weight is None else held.weight
    offers = pl.DataFrame(
        {
            "occasion": owners(held.offer_start),
            "alternative": held.offer_alternative,
            "actual": chosen_offers(held),
            "weight": np.repeat(weight, np.diff(held.offer_start)),
        }
    )
    times, when = _times(panel, span, occasions)
    return Validation(
        words,
        pl.concat(_scores(offers.with_columns(p=p), method) for method, p in predictions.items()),
        pl.concat(_calibration(offers.with_columns(p=p), method) for method, p in predictions.items()),
        _shares(
            offers.with_columns(one_step=predictions[ONE_STEP], forecast=predictions[FORECAST]),
            panel,
            times,
            when,
        ),
    )


def _mean(values: pl.Expr) -> pl.Expr:
    return (values * pl.col("weight")).sum() / pl.col("weight").sum()


def _scores(offers: pl.DataFrame, method: str) -> pl.DataFrame:
    top = pl.col("p") >= pl.col("p").max().over("occasion") - 1e-12
    bought = offers.with_columns(top=top).with_columns(
        hit=pl.col("top") / pl.col("top").sum().over("occasion")
    )
    return bought.filter("actual").select(  # a tie shares the credit for a hit
        method=pl.lit(method),
        occasions=pl.len(),
        log_likelihood=(pl.col("weight") * pl.col("p").clip(1e-300).log()).sum(),
        hit_rate=_mean(pl.col("hit")),
    )


def _calibration(offers: pl.DataFrame, method: str) -> pl.DataFrame:
    band = ((pl.col("p") * BINS).floor().clip(0, BINS - 1) / BINS).alias("from")
    rates = {"offers": pl.len(), "predicted": _mean(pl.col("p")), "actual": _mean(pl.col("actual"))}
    table = offers.filter(pl.col("weight") > 0).group_by(band).agg(**rates).sort("from")
    return table.select(pl.lit(method).alias("method"), pl.all())


def _shares(offers: pl.DataFrame, panel: Panel, times: pl.Series, when: Ints) -> pl.DataFrame:
    count, weight = len(panel.alternatives), offers["weight"].to_numpy()
    cell = when[offers["occasion"].to_numpy()] * count + offers["alternative"].to_numpy()
    table = times.to_frame().join(
        pl.DataFrame({"alternative": panel.alternatives}), how="cross", maintain_order="left_right"
    )
    for name in ("actual", "one_step", "forecast"):
        units = np.bincount(cell, weight * offers[name].to_numpy(), len(table)).reshape(-1, count)
        table = table.with_columns(
            pl.Series(name, (units / np.maximum(units.sum(axis=1, keepdims=True), 1e-300)).ravel())
        )
    return table


def _times(panel: Panel, span: Ints, occasions: Ints) -> tuple[pl.Series, Ints]:
    """The first time of each group of occasions, and each occasion's group. Sparse times are pooled."""
    if panel.roles.time:
        times = panel.occasions[panel.roles.time].gather(occasions)
    else:
        times = pl.Series(
            "held-out purchase", occasions - span[owners(panel.household_start)[occasions], 1] + 1
        )
    rank = times.rank("min").to_numpy().astype(np.int64) - 1
    groups = int(np.clip(len(times) // 40, 2, MOST_TIMES))
    when = np.unique(rank * groups // len(times), return_inverse=True)[1]
    return times.gather(np.lexsort((rank, when))[np.cumsum(np.bincount(when)) - np.bincount(when)]), when
