"""The proved forms, timed and set beside a plain estimator: `python benchmarks/proofs.py two_maxima.csv`."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from harness import header, row, seconds, timed
from scipy.optimize import minimize, minimize_scalar

import brandchoice as bc

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import plain

TOP = 1 - 1e-6


def dense(frame):
    price, feat = (frame.select(f"^{name}\\..*$").to_numpy().astype(float) for name in ("price", "feat"))
    choice = np.unique(frame["choice"], return_inverse=True)[1]
    ones = np.ones(price.shape, bool)
    return plain.Toy(frame["household"].to_numpy(), choice, ones, price, feat, np.ones(len(choice)))


def loss(data, lags, *gammas):
    columns = [plain.lag(data, k + 1) for k in range(lags)]
    columns += [(plain.loyalty(data, gamma) - 1 / len(data.brands)) / (1 - gamma) for gamma in gammas]
    return -plain.fit_logit(data, np.dstack([plain.static_columns(data), *columns]))[0]


def plain_best(data, lags):
    """The best of a grid is polished. With no lags there are two constants."""
    if not lags:
        limits = [(0, TOP)] * 2
        return -minimize(lambda g: loss(data, 0, *g), [0.3, 0.9], bounds=limits).fun
    grid = np.array([0.3, 0.6, 0.8, 0.9, 0.95, 0.98, 0.995, TOP])
    best = np.argmin([loss(data, lags, gamma) for gamma in grid])
    around = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return -minimize_scalar(lambda g: loss(data, lags, g), bounds=around, options={"xatol": 1e-5}).fun


def show(name, panel, terms, other=None, **options):
    timing = timed(lambda: bc.fit(panel, f"price + feat + {terms}", **options), patience=1)
    fit, agrees = timing.result, ""
    if other:
        agrees = f"{fit.log_likelihood - other():+.0e}"
    complete = "" if fit.complete_to is None else f"{fit.complete_to:.4f}"
    gap = f"{fit.upper_bound - fit.log_likelihood:.4f}"
    row(name, f"`{terms}`", seconds(timing.seconds), f"{fit.log_likelihood:.3f}", gap, complete, agrees)


if __name__ == "__main__":
    header("Data", "Terms", "Time", "Log-likelihood", "Gap", "`complete_to`", "Less the plain estimator's")
    for name in ("cracker", "yogurt", "catsup"):
        show(name.title(), bc.read(f"example:{name}"), "loyalty()")
    cracker = bc.read("example:cracker")
    show("Cracker", cracker, "loyalty() + gain(price) + loss(price)")
    show("Cracker", cracker, "loyalty(gamma_pre=free)", warmup=4)
    frame = pl.read_csv(sys.argv[1])
    data, panel = dense(frame), bc.read(frame, household="household", time="occasion", choice="choice")
    show("Two maxima", panel, "loyalty()")
    show("", panel, "loyalty() + loyalty(brand)", lambda: plain_best(data, 0))
    for lags in range(1, 13):
        show("", panel, f"lags({lags}) + loyalty()", lambda lags=lags: plain_best(data, lags))
