"""How well a model predicts purchases that it wasn't fitted on."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from brandchoice.analysis.fitted import data_of
from brandchoice.analysis.prediction import FORECAST, ONE_STEP, by_offer, forecast, one_step
from brandchoice.analysis.setting import Setting
from brandchoice.arrays import Floats, Ints
from brandchoice.data.arrays import owners, ranges
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.fitting import fit_specification
from brandchoice.estimation.result import Fit
from brandchoice.options import finite_number
from brandchoice.terms.grid import Sample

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
    fit: Fit, panel: Panel | None = None, *, by: By | None = None, holdout: float = 0.2, seed: int = 0
) -> Validation:
    """Scores one-step-ahead predictions and true forecasts, separately.

    The held-out purchases are those after the fit's `period`, or else all of a `panel` that it wasn't
    fitted on. Failing both, or with `by`, the model is refitted without a `holdout` share of each
    household's last purchases or of the households.
    """
    panel, specification = data_of(fit, panel), fit.specification
    if panel.choice is None:
        raise BrandChoiceError("Validation needs the actual choices. Name the `choice` column.")
    if by not in (None, "purchases", "households"):
        raise unknown("way to hold out called", by, ("purchases", "households"))
    span = Sample.of(panel, specification.warmup, specification.period if panel.roles.time else None).span
    lengths, ends = span[:, 2] - span[:, 1], panel.household_start[1:]
    fitted_on_it = (lengths.sum(), (lengths > 0).sum()) == (fit.n_occasions, fit.n_households)
    if by is None and (span[:, 2] < ends).any() and specification.period:
        first, words = span[:, 2], f"the purchases after {specification.period[1]}"
    elif by is None and not fitted_on_it:
        first, words = span[:, 1], "data that the model wasn't fitted on"
    else:
        fit, first, words = _refit(
            fit, panel, span, by or ("purchases" if lengths.max() > 2 else "households"), holdout, seed
        )
        ends = span[:, 2]
    setting = Setting.of(fit, panel)
    first = np.maximum(first, setting.sample.span[:, 1])
    if (first >= ends).all():
        raise BrandChoiceError("No purchase is held out. Raise `holdout`, or use by='households'.")
    setting = setting.with_span(np.stack([span[:, 0], np.minimum(first, ends), ends], axis=1))
    predictors = {ONE_STEP: one_step(setting), FORECAST: forecast(setting, seed)}
    return _scored(setting, {name: by_offer(setting, each)[0] for name, each in predictors.items()}, words)


def _refit(fit: Fit, panel: Panel, span: Ints, by: By, holdout: float, seed: int) -> tuple[Fit, Ints, str]:
    share, lengths = finite_number("holdout", holdout, 0.01, 0.9), span[:, 2] - span[:, 1]
    if by == "purchases":
        first = span[:, 2] - np.minimum(
            np.round(share * lengths).astype(np.int64), np.maximum(lengths - 1, 0)
        )
        kept, words = first, f"the last {share:.0%} of each household's purchases"
    else:
        out = np.random.default_rng(seed).permutation(len(span)) < round(share * len(span))
        first, kept = np.where(out, span[:, 1], span[:, 2]), np.where(out, span[:, 0], span[:, 2])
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
    panel, span = setting.sample.panel, setting.sample.span
    assert panel.choice is not None
    occasions = ranges(span[:, 1], span[:, 2])
    sizes = np.diff(panel.offer_start)[occasions]
    alternative = panel.offer_alternative[
        ranges(panel.offer_start[occasions], panel.offer_start[occasions + 1])
    ]
    chosen, begins = alternative == np.repeat(panel.choice[occasions], sizes), np.cumsum(sizes) - sizes
    weight = np.ones(len(occasions)) if panel.weight is None else panel.weight[occasions]
    offer_weight, scores, bands = np.repeat(weight, sizes), [], []
    for method, p in predictions.items():
        top = p >= np.repeat(np.maximum.reduceat(p, begins), sizes) - 1e-12
        hits = top[chosen] / np.add.reduceat(top, begins, dtype=np.int64)  # a tie shares the credit
        value = weight @ np.log(np.maximum(p[chosen], 1e-300))
        scores.append((method, len(occasions), float(value), float(weight @ hits / weight.sum())))
        band = np.minimum(p * BINS, BINS - 1).astype(np.int64)
        count, mass, expected, actual = (
            np.bincount(band, w, BINS) for w in (None, offer_weight, offer_weight * p, offer_weight * chosen)
        )
        bands += [
            (method, b / BINS, int(count[b]), expected[b] / mass[b], actual[b] / mass[b])
            for b in np.flatnonzero(mass)
        ]
    times, when = _times(panel, span, occasions)
    cell, count = (
        np.repeat(when, sizes) * len(panel.alternatives) + alternative,
        len(times) * len(panel.alternatives),
    )
    totals = np.repeat(np.maximum(np.bincount(when, weight), 1e-300), len(panel.alternatives))
    over_time = {
        name: np.bincount(cell, offer_weight * values, count) / totals
        for name, values in {
            "actual": chosen,
            "one_step": predictions[ONE_STEP],
            "forecast": predictions[FORECAST],
        }.items()
    }
    keys = times.to_frame().join(
        pl.DataFrame({"alternative": panel.alternatives}), how="cross", maintain_order="left_right"
    )
    return Validation(
        words,
        pl.DataFrame(scores, ["method", "occasions", "log_likelihood", "hit_rate"], orient="row"),
        pl.DataFrame(bands, ["method", "from", "offers", "predicted", "actual"], orient="row"),
        keys.with_columns(**over_time),
    )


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
