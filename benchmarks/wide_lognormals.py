"""Four correlated lognormals against an independent integral: `python benchmarks/wide_lognormals.py PATH`.

PATH is the Swiss route-choice survey, as Apollo ships it. The integral takes 65,536 plain Sobol points per
respondent, at each fit's own estimates.
"""

import sys
import time

import numpy as np
import polars as pl
from harness import header, row, seconds
from scipy import stats
from scipy.special import logsumexp

import brandchoice as bc

COLUMNS = ["tt", "tc", "hw", "ch"]


def integral(survey, coef, wtp):
    names = ["scale" if name == wtp else name for name in COLUMNS]
    sd = np.array([coef[f"sd({name})"] for name in names])
    corr = [[coef.get(f"corr({a},{b})", coef.get(f"corr({b},{a})", 1)) for a in names] for b in names]
    root, total = np.linalg.cholesky(corr * np.outer(sd, sd)), 0.0
    for seed, answers in enumerate(survey.partition_by("ID")):
        z = stats.norm.ppf(stats.qmc.Sobol(4, seed=seed).random(2**16))
        slopes = -np.exp([coef[name] for name in names] + z @ root.T)
        if wtp:
            slopes[:, [0, 2, 3]] *= -slopes[:, [1]]
        lead = [(pl.col(f"{name}1") - pl.col(f"{name}2")) * (3 - 2 * pl.col("choice")) for name in COLUMNS]
        logs = -np.logaddexp(0, -answers.select(lead).to_numpy() @ slopes.T).sum(axis=0)
        total += logsumexp(logs) - np.log(len(z))
    return total


if __name__ == "__main__":
    survey = pl.read_csv(sys.argv[1])
    panel = bc.read(survey, household="ID", choice="choice")
    model = bc.Mixed(dict.fromkeys(COLUMNS, "negative lognormal"), correlated=True)
    header("Space", "Log-likelihood over ten seeds", "Farthest from the integral", "Median time")
    for wtp in (None, "tc"):
        values, misses, times = [], [], []
        for seed in range(10):
            start = time.perf_counter()
            fit = bc.fit(panel, " + ".join(COLUMNS), model=model, constants=False, wtp=wtp, seed=seed)
            times.append(time.perf_counter() - start)
            values.append(fit.log_likelihood)
            misses.append(abs(fit.log_likelihood - integral(survey, fit.coef, wtp)))
        space = "Willingness to pay" if wtp else "Preference"
        row(space, f"{min(values):.2f} to {max(values):.2f}", f"{max(misses):.2f}", seconds(np.median(times)))
