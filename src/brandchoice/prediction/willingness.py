"""Willingness to pay, from any fit."""

import numpy as np
import polars as pl

from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import Z_95, delta_method
from brandchoice.models.wtp import in_money, price_position
from brandchoice.terms.design import Named


def willingness_to_pay(fit: Estimate, price: str | None = None) -> pl.DataFrame:
    """Each coefficient over minus the price's: by class, or at the medians of random coefficients.

    The intervals are Fieller's, which are unbounded where the price coefficient could be zero.

    Args:
        fit: The fitted model.
        price: The term that measures money. By default the fit's `wtp`, or else "price".

    Example:
        >>> fit.wtp()
    """
    price = price or fit.specification.wtp or "price"
    likelihood = fit.likelihood
    maximum = fit.maximum
    design = fit.likelihood.design
    price_position(design, price)
    if fit.specification.wtp not in (None, price):
        raise BrandChoiceError(f"This fit is already in units of `{fit.specification.wtp}`.")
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
