"""The peers' fits, written as their users would."""

import sys
from contextlib import nullcontext

import numpy as np
import polars as pl

GRID = np.linspace(0.55, 0.95, 21)
MIX = ["price", "feat", "disp"]


def with_constants(frame):
    """The frame with a dummy for each brand but the first, and the dummies' names."""
    dummies = {
        f"is{brand}": (pl.col("brand") == brand).cast(float) for brand in range(1, frame["brand"].max() + 1)
    }
    return frame.with_columns(**dummies), list(dummies)


def loyalty_column(frame, gamma):
    """Vectorised over households, so that it costs the peers next to nothing."""
    brands = frame["brand"].max() + 1
    chosen = frame["chosen"].to_numpy().reshape(-1, brands)
    household = frame["household"].to_numpy()[::brands]
    position = np.arange(len(household)) - np.searchsorted(household, household)
    loyalty = np.full(chosen.shape, 1 / brands)
    for t in range(1, position.max() + 1):
        at = np.flatnonzero(position == t)
        loyalty[at] = gamma * loyalty[at - 1] + (1 - gamma) * chosen[at - 1]
    return loyalty.ravel()


def xlogit_logit(frame, names):
    import xlogit

    model = xlogit.MultinomialLogit()
    y, alts, ids = (frame[name].to_numpy() for name in ("chosen", "brand", "occasion"))
    model.fit(frame[names].to_numpy(), y, names, alts, ids, verbose=0)
    return model.loglikelihood


def import_lcl():
    """Its hook for run-time type checks fails on Python 3.15. Without them it can only be quicker."""
    from unittest.mock import patch  # here, so that the xlogit script starts no slower

    with patch("jaxtyping.install_import_hook", lambda *_: nullcontext()):
        import lcl
    return lcl


def lcl_logit(frame, names):
    lcl = import_lcl()
    roles = {"alts_col": "brand", "cases_col": "occasion", "panels_col": "household", "choice_col": "chosen"}
    return float(lcl.ConditionalLogit().fit(frame, case_varnames=names, **roles).loglikelihood)


LOGITS = {"xlogit": xlogit_logit, "lcl-choice": lcl_logit}


def best_on_grid(logit, frame, names, grid=GRID):
    return max(logit(frame.with_columns(loyalty=loyalty_column(frame, g)), [*names, "loyalty"]) for g in grid)


def xlogit_mixed(frame, names, random, draws):
    import xlogit

    model = xlogit.MixedLogit()
    y, alts, ids, panels = (frame[name].to_numpy() for name in ("chosen", "brand", "occasion", "household"))
    model.fit(
        frame[names].to_numpy(),
        y,
        names,
        alts,
        ids,
        dict.fromkeys(random, "n"),
        panels=panels,
        n_draws=draws,
        verbose=0,
    )
    return model.loglikelihood, model.coeff_


def halton_error(frame, names, random, draws, coef):
    """The standard deviation of xlogit's log-likelihood between sets of Halton draws, at its estimate."""
    from scipy.special import logsumexp, ndtri
    from scipy.stats import qmc

    points = qmc.Halton(len(random), scramble=False).fast_forward(100)
    variance = 0.0
    brands = frame["brand"].max() + 1
    for household in frame.partition_by("household"):
        x, chosen = household[names].to_numpy(), household["chosen"].to_numpy()
        z = ndtri(points.random(3 * draws)) * coef[len(names) :]
        utility = (x @ coef[: len(names)])[:, None] + x[:, [names.index(name) for name in random]] @ z.T
        totals = np.log(np.exp(utility).reshape(-1, brands, 3 * draws).sum(axis=1))
        variance += logsumexp((utility[chosen] - totals).sum(axis=0).reshape(3, draws), axis=1).var(ddof=1)
    return variance**0.5


def lcl_classes(frame, names, classes):
    lcl = import_lcl()
    ids = lcl.ChoiceIds(alt="brand", case="occasion", panel="household", choice="chosen")
    spec = lcl.LCLSpec(ids=ids, utility_formula="chosen ~ " + " + ".join(names), classes=classes)
    return float(
        lcl.fit(frame, spec, options=lcl.Options(fit=lcl.FitOptions(starts=1))).em_res.unconditional_loglik
    )


if __name__ == "__main__":  # the whole job as an xlogit script, given a long CSV file
    data, constants = with_constants(pl.read_csv(sys.argv[1]))
    print(best_on_grid(xlogit_logit, data, constants + MIX))
