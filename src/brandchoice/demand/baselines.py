"""Forecasts of weekly units that need no model of households. Both know each week's number of trips."""

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.demand.weekly import Weekly

RECENT = 8  # weeks


def recent_average(weekly: Weekly, fitted: Ints, later: Ints, count: int) -> Floats:
    """(later, J) at the units per trip of the last fitted weeks."""
    units, offered = (
        weekly.table(name, fitted[-RECENT:], count).sum(axis=0) for name in ("units", "offered")
    )
    return weekly.table("offered", later, count) * units / np.maximum(offered, 1e-300)


def regression(weekly: Weekly, fitted: Ints, later: Ints, count: int) -> Floats:
    """(later, J) from a Poisson regression of each brand's weekly units on its mean log price and promotions,
    and on its rivals' mean log price."""
    weeks, known = np.append(fitted, later), np.arange(len(fitted) + len(later)) < len(fitted)
    units, offered = (weekly.table(name, weeks, count) for name in ("units", "offered"))
    means = [
        weekly.table(f"sum{k}", weeks, count) / np.maximum(offered, 1e-300)
        for k in range(len(weekly.columns))
    ]
    if weekly.price:
        logs = np.log(np.maximum(means.pop(), 1e-9))
        logs = np.where(
            offered > 0, logs - (logs * offered).sum(axis=0) / np.maximum(offered.sum(axis=0), 1e-300), 0.0
        )
        means += [logs, (logs.sum(axis=1, keepdims=True) - logs) / (count - 1)]
    forecast = np.zeros(units.shape)
    for j in np.flatnonzero(units[known].any(axis=0)):
        used = known & (offered[:, j] > 0)
        x = np.array([each[:, j] for each in means if np.ptp(each[used, j]) > 1e-9]).reshape(-1, len(weeks)).T
        x = np.clip(
            x, x[used].min(axis=0), x[used].max(axis=0)
        )  # a rare brand's slopes can't be extrapolated
        x = np.column_stack([np.ones(len(weeks)), (x - x[used].mean(axis=0)) / x[used].std(axis=0)])
        forecast[:, j] = offered[:, j] * np.exp(
            np.minimum(x @ _poisson(x[used], units[used, j], offered[used, j]), 50)
        )
    return forecast[~known]


def _poisson(x: Floats, y: Floats, exposure: Floats) -> Floats:
    """A slight ridge keeps the slopes finite."""
    coef, ridge = np.zeros(x.shape[1]), np.diag(np.append(0.0, np.full(x.shape[1] - 1, 1e-3 * y.sum())))
    coef[0] = np.log(y.sum() / exposure.sum())
    for _ in range(50):
        mean = exposure * np.exp(x @ coef)
        move = np.linalg.solve(x.T @ (x * mean[:, None]) + ridge, x.T @ (y - mean) - ridge @ coef)
        coef += move / max(1.0, np.abs(x @ move).max())
        if np.abs(move).max() < 1e-9:
            break
    return coef
