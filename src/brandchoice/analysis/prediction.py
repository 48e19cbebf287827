"""Probabilities and shares on new data."""

from collections.abc import Callable

import numpy as np
import polars as pl

from brandchoice.analysis.fitted import data_of
from brandchoice.analysis.setting import Given, History, Setting
from brandchoice.analysis.uncertainty import standard_error
from brandchoice.arrays import Floats
from brandchoice.data.arrays import owners, ranges
from brandchoice.data.panel import Panel
from brandchoice.estimation.result import Z_95, Fit
from brandchoice.options import flag
from brandchoice.terms.grid import Grid

ONE_STEP, FORECAST = "one step ahead", "forecast"
PATHS = 512  # per household, in a forecast

Predictor = Callable[[Grid], Callable[[Floats], Floats]]


def one_step(setting: Setting) -> Predictor:
    """Each probability is given all the household's actual earlier choices."""
    return lambda grid: setting.pack(grid).probabilities


def forecast(setting: Setting, seed: int = 0) -> Predictor:
    """No choice on the predicted occasions is looked at: they are simulated, and averaged over."""
    likelihood = setting.fit.likelihood
    lanes = 64 if len(setting.sample.span) > 2_000 else PATHS

    def prepare(grid: Grid) -> Callable[[Floats], Floats]:
        stage, past = setting.stage(grid)
        count = lanes if stage.fed or likelihood.by_household else 1

        def probabilities(theta: Floats) -> Floats:
            total = np.zeros(stage.chunk.alternative.shape)
            thetas = np.tile(theta[:, None], count)
            random = np.random.default_rng([seed, grid.households[0]])
            own = likelihood.household_thetas(thetas, stage.chunk, past, random)
            stage.play(stage.tastes(thetas, own), seed, stage.ledger()._replace(probability=total))
            return total / count

        return probabilities

    return prepare


def _method(setting: Setting) -> tuple[str, Predictor]:
    return (ONE_STEP, one_step(setting)) if setting.choices_known else (FORECAST, forecast(setting))


def by_offer(setting: Setting, predictor: Predictor, interval: bool = False) -> Floats:
    """(1 or 3, offers of the predicted occasions) probabilities, then any interval's ends."""
    fit = setting.fit

    def work(grid: Grid) -> Floats:
        probabilities, offered = predictor(grid), grid.modelled(grid.offered).T
        p = probabilities(fit.maximum.theta).T
        if not interval:
            return (p.ravel() if offered.all() else p[offered])[None]
        margin = Z_95 * standard_error(fit, lambda theta: _log_odds(probabilities(theta))).T
        ends = [1 / (1 + np.exp(np.minimum(sign * margin - _log_odds(p), 700))) for sign in (1, -1)]
        return np.array([each[offered] for each in (p, *ends)])

    return np.hstack(list(setting.each(work)))


def _log_odds(p: Floats) -> Floats:
    return np.log(np.maximum(p, 1e-300)) - np.log(np.maximum(1 - p, 1e-300))


def predict(
    fit: Fit,
    panel: Panel | None = None,
    *,
    history: History = None,
    given: Given = "history",
    interval: bool = False,
) -> pl.DataFrame:
    """One row per occasion after the warm-up and alternative on offer.

    With choices in the data, each probability is one step ahead. Without, it is a forecast. `history`
    holds the households' earlier purchases: by default those in the fitted data, and False for none.
    `given="population"` stops a mixture learning from them.
    """
    panel = data_of(fit, panel)
    setting = Setting.of(fit, panel, given, history)
    method, predictor = _method(setting)
    values = by_offer(setting, predictor, flag("interval", interval))
    roles, occasions = panel.roles, setting.occasions
    everything = len(occasions) == panel.n_occasions
    sizes = np.diff(panel.offer_start)[occasions]
    offers = (
        slice(None) if everything else ranges(panel.offer_start[occasions], panel.offer_start[occasions + 1])
    )
    household = owners(panel.household_start)[occasions]
    keys = {roles.household: panel.households.gather(household)}
    keys |= {name: panel.occasions[name].gather(occasions) for name in (roles.time, roles.occasion) if name}
    if not roles.occasion:
        keys.setdefault(
            "occasion", pl.Series(occasions - panel.household_start[household] + 1, dtype=pl.Int32)
        )
    if setting.earlier.any():
        keys["history"] = pl.Series(setting.earlier[household])
    rows = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
    alternative = panel.offer_alternative[offers]
    columns = [
        pl.lit(pl.Series(panel.alternatives, dtype=pl.Enum(panel.alternatives)))
        .gather(pl.Series(alternative))
        .alias("alternative"),
        *(pl.Series(name, each) for name, each in zip(("probability", "low", "high"), values, strict=False)),
        pl.lit(method, pl.Enum([ONE_STEP, FORECAST])).alias("method"),
    ]
    if panel.choice is not None:
        columns.append(
            pl.Series("chosen", alternative == np.repeat(panel.choice[occasions].astype(np.uint16), sizes))
        )
    return pl.DataFrame(keys).select(pl.all().gather(pl.Series(rows))).with_columns(columns)


def shares(
    fit: Fit, panel: Panel | None = None, *, history: History = None, given: Given = "history"
) -> pl.DataFrame:
    """Each alternative's expected share of the occasions that `predict` covers, beside the actual one."""
    setting = Setting.of(fit, panel, given, history)
    method, data = _method(setting)[0], setting.sample.panel
    count = len(data.alternatives)

    def prepare(part: Setting, grid: Grid) -> Callable[[Floats], Floats]:
        probabilities = _method(part)[1](grid)
        alternative = grid.modelled(grid.alternative).ravel()
        return lambda theta: np.bincount(
            alternative, (probabilities(theta) * grid.weight).ravel(), count + 1
        )[:count].astype(float)

    share, error = setting.estimate(prepare, lambda units: units / units.sum())
    table = with_interval({"alternative": data.alternatives}, "share", share, error, (0, 1))
    if setting.choices_known:
        bought = sum(setting.each(lambda grid: np.bincount(grid.modelled(grid.choice), grid.weight, count)))
        table = table.with_columns(actual=bought / np.sum(bought))
    table = table.with_columns(method=pl.lit(method))
    matched = int((setting.earlier > 0).sum())
    return table.with_columns(households_with_history=matched) if matched else table


def with_interval(
    keys: dict, name: str, value: Floats, error: Floats, limits: tuple[float, float] = (-np.inf, np.inf)
) -> pl.DataFrame:
    low, high = (np.clip(value + sign * Z_95 * error, *limits).ravel() for sign in (-1, 1))
    return pl.DataFrame(keys | {name: value.ravel(), "low": low, "high": high}).fill_nan(None)
