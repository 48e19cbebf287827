"""Willingness to pay, from any fit."""

from functools import partial

import numpy as np
import polars as pl

from brandchoice.applying.application import applied
from brandchoice.applying.setting import Piece
from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import Z_95, delta_method, with_interval
from brandchoice.execution.households import Workers
from brandchoice.kernels.draws import NORMAL
from brandchoice.models.likelihood import Evidence
from brandchoice.models.mixed.likelihood import MixedLogit
from brandchoice.models.mixture import Mixture
from brandchoice.models.wtp import in_money, price_position
from brandchoice.reading.groups import Data
from brandchoice.terms.design import Named

PERCENTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
DRAWS, MOST_HOUSEHOLDS = 1 << 15, 2_000


def willingness_to_pay(fit: Estimate, price: str | None = None) -> pl.DataFrame:
    """Each coefficient over minus the price's: by class, or at the medians of random coefficients.

    The intervals are Fieller's, which are unbounded where the price coefficient could be zero.

    Args:
        fit: The fitted model.
        price: The term that measures money. By default the fit's `wtp`, or else "price".

    Example:
        >>> fit.wtp()
    """
    price, likelihood, maximum = _price_of(fit, price), fit.likelihood, fit.maximum
    design = likelihood.design
    tables = []
    for prefix in likelihood.segments(maximum.theta):

        def segment(theta: np.ndarray, prefix: str = prefix) -> Named:
            return likelihood.segments(theta)[prefix]

        names, coef, vcov = delta_method(segment, maximum.theta, maximum.theta_vcov)
        money = names.index(price)
        if coef[money] == 0:
            raise BrandChoiceError(
                f"The coefficient of `{prefix}{price}` is 0, so nothing has a value in money."
            )
        ratios = {
            name: value
            for name, value in in_money(design, dict(zip(names, coef, strict=True)), price).items()
            if np.isfinite(value)
        }
        at = [names.index(name) for name in ratios]
        ratio = np.array(list(ratios.values()))
        own, cross, of_price = vcov[at, at], vcov[at, money], vcov[money, money]
        se = np.sqrt(np.maximum(own + 2 * ratio * cross + ratio**2 * of_price, 0)) / abs(coef[money])
        # The values w at which coefficient + w × price coefficient isn't significantly different from 0.
        a = coef[money] ** 2 - Z_95**2 * of_price
        b = coef[at] * coef[money] - Z_95**2 * cross
        half = np.sqrt(np.maximum(b * b - a * (coef[at] ** 2 - Z_95**2 * own), 0))
        low, high = ((-b - half) / a, (-b + half) / a) if a > 0 else (se - np.inf, se + np.inf)
        terms = pl.Series([prefix + name for name in ratios], dtype=pl.String)
        tables.append(pl.DataFrame({"term": terms, "wtp": ratio, "std_error": se, "low": low, "high": high}))
    return pl.concat(tables)


def money_keeps_clear_of_zero(fit: Estimate, name: str) -> bool:
    """Whether ratios to this coefficient have a mean (Daly, Hess and Train 2012)."""
    likelihood = fit.likelihood
    if not isinstance(likelihood, MixedLogit) or likelihood.layout.scale is not None:
        return True
    layout, at = likelihood.layout, likelihood.design.parameters.position[name]
    if at not in layout.kinds or layout.is_logged(at):
        return True
    kind, spread = layout.kinds[at], fit.coef[layout.kinds[at].width_name(name)]
    return spread == 0 or (kind.shape != NORMAL and (kind.ends_at_zero or spread < abs(fit.coef[name])))


def wtp_distribution(fit: Estimate, price: str | None = None, panel: Data | None = None) -> pl.DataFrame:
    """How willingness to pay for each term differs between households, in a mixed or latent-class logit.

    Each term has its mean, five percentiles and the share of households above 0, with 95% intervals. The mean
    is null where the price coefficient can be 0, since there is then no such thing.

    Args:
        fit: The fitted model.
        price: The term that measures money. By default the fit's `wtp`, or else "price".
        panel: The households to describe, if the model has `membership` or `means`. By default, those fitted.

    Example:
        >>> bc.fit(panel, "price + feat", model=bc.LatentClass(2, starts=2)).wtp_distribution()
    """
    likelihood, price = fit.likelihood, _price_of(fit, price)
    if not isinstance(likelihood, Mixture):
        raise BrandChoiceError("All households share this model's coefficients, so use `wtp()`.")
    traits, sizes = _households(fit, likelihood, panel)
    draws = max(DRAWS // len(traits), 1)

    def ratios(theta: Floats) -> tuple[Named, Floats]:
        own, weights = likelihood.weighted_thetas(theta, Evidence(traits), draws)
        weights = weights * sizes[:, None] / sizes.sum()
        lanes = (
            np.broadcast_to(own, (len(weights), *own.shape[1:])).transpose(1, 0, 2).reshape(own.shape[1], -1)
        )
        with np.errstate(divide="ignore"):
            return in_money(likelihood.design, likelihood.design.report(lanes), price), weights.ravel()

    names = [name for name, values in ratios(fit.maximum.theta)[0].items() if np.isfinite(values).any()]
    has_mean = money_keeps_clear_of_zero(fit, price)

    def statistics(theta: Floats) -> Floats:
        named, weights = ratios(theta)
        rows = []
        for values in map(named.__getitem__, names):
            levels = np.quantile(np.nan_to_num(values), PERCENTILES, weights=weights, method="inverted_cdf")
            rows.append([weights @ values if has_mean else np.nan, *levels, weights @ (values > 0)])
        return np.array(rows).reshape(len(names), len(PERCENTILES) + 2)

    labels = ["mean", *(f"{each:.0%}" for each in PERCENTILES), "share above 0"]
    keys = {"term": np.repeat(names, len(labels)).tolist(), "statistic": labels * len(names)}
    limits = [
        np.tile([*[far] * (len(labels) - 1), end], len(names)) for far, end in ((-np.inf, 0), (np.inf, 1))
    ]
    return with_interval(
        keys, "value", statistics(fit.maximum.theta), fit.uncertainty.error_of(statistics), limits
    )


def _price_of(fit: Estimate, price: str | None) -> str:
    price = price or fit.specification.wtp or "price"
    price_position(fit.likelihood.design, price)
    if fit.specification.wtp not in (None, price):
        raise BrandChoiceError(f"This fit is already in units of `{fit.specification.wtp}`.")
    return price


def _households(fit: Estimate, likelihood: Mixture, panel: Data | None) -> tuple[Floats, Floats]:
    """Their distinct traits (H, T), and the weight of those that have each."""
    if not likelihood.traits:
        return np.zeros((1, 0)), np.ones(1)
    with applied(fit, panel, Workers(), "population") as application:
        rows = np.vstack(list(application.pieces().map(partial(_traits, likelihood))))
    rows = rows[:: -(-len(rows) // MOST_HOUSEHOLDS)]
    traits, which = np.unique(rows[:, 1:], axis=0, return_inverse=True)
    return traits, np.bincount(which, rows[:, 0]).astype(float)


def _traits(likelihood: Mixture, piece: Piece) -> Floats:
    grid = piece.grid
    return np.column_stack([grid.weight[grid.start[1:] - 1], likelihood.evidence(grid, False).traits])
