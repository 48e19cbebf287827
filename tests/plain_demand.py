"""The later stages' likelihoods in plain NumPy, one trip at a time, with a dense grid for the intercept."""

import numpy as np
import polars as pl
from scipy.special import logsumexp
from scipy.stats import nbinom, norm

Z = np.linspace(-7, 7, 281)
LOG_WEIGHTS = norm.logpdf(Z) - logsumexp(norm.logpdf(Z))


def households(frame, names):
    """For each: days, units, choice, and the price and display (trips, J)."""
    for part in frame.partition_by("household"):
        day, units, chosen, price, disp = (
            part[name].cast(pl.Int32 if name == "date" else float).to_numpy().reshape(-1, len(names))
            for name in ("date", "units", "chosen", "price", "disp")
        )
        yield day[:, 0], units.max(axis=1), chosen.argmax(axis=1), price, disp


def log_likelihoods(trips, demand):
    """Of whether and how much, for `price + disp + loyalty()` and every term but `drift()`."""
    frame, names = trips.to_frame(), trips.alternatives
    what, whether, amount = demand.choice.coef, demand.incidence.coef, demand.quantity.coef
    constants, own = (np.array([each.get(f"const[{name}]", 0) for name in names]) for each in (what, amount))
    means = frame.group_by("brand", maintain_order=True).agg(pl.mean("price", "disp"))
    usual = what["price"] * means["price"].to_numpy() + what["disp"] * means["disp"].to_numpy()
    daily = trips.units.sum() / trips.n_households / (7 * demand.counts.weeks)
    totals = np.zeros(2)
    for day, units, choice, price, disp in households(frame, names):
        loyalty, pace, left = np.full(len(names), 1 / len(names)), (trips.units > 0).mean(), 0.0
        sums = np.tile(LOG_WEIGHTS, (2, 1))
        for t, j in enumerate(choice):
            fondness = constants + what["loyalty"] * loyalty
            today = what["price"] * price[t] + what["disp"] * disp[t]
            stock = [
                np.log1p(units[:t] @ 0.5 ** ((day[t] - day[:t]) / each["stock.half_life"]))
                for each in (whether, amount)
            ]
            rate = (30 * daily + units[:t].sum()) / (30 + day[t] - day[0])
            left = max(left - 1.3 * rate * (day[t] - day[max(t - 1, 0)]), 0)
            terms = {
                "const": 1,
                "value": logsumexp(fondness + today) - logsumexp(fondness + usual),
                "stock": stock[0],
                "supply": np.log1p(left / rate / 14),
                "pace": pace,
                "opening": 0.5 ** ((day[t] - day[0]) / 14),
                "sd(const)": Z,
            }
            eta = sum(whether[name] * value for name, value in terms.items())
            sums[0] += (units[t] > 0) * eta - np.logaddexp(0, eta)
            pace = whether["pace.gamma"] * pace + (1 - whether["pace.gamma"]) * (units[t] > 0)
            left += units[t]
            if units[t]:
                terms = {
                    "const": 1,
                    "price": price[t, j],
                    "disp": disp[t, j],
                    "stock": stock[1],
                    "sd(const)": Z,
                }
                mean, r = (
                    np.exp(own[j] + sum(amount[name] * value for name, value in terms.items())),
                    amount["dispersion"],
                )
                sums[1] += nbinom.logpmf(units[t] - 1, r, r / (r + mean))
                loyalty = (
                    what["loyalty.gamma"] * loyalty + (1 - what["loyalty.gamma"]) * np.eye(len(names))[j]
                )
        totals += logsumexp(sums, axis=1)
    return totals
