"""The small examples of Anderson (2002), §3."""

import numpy as np
import polars as pl

from brandchoice.arrays import Floats
from brandchoice.diagnostics.surfaces import beta_curve, beta_surface
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.fitting import fit_formula
from brandchoice.estimation.optimality import central_differences
from brandchoice.reading.read import read

_FIRST_SIXTEEN = "CCAAAABBBBBAAAAA"
FIGURE_1 = {"a": _FIRST_SIXTEEN, "b": _FIRST_SIXTEEN + "BA" * 2, "c": _FIRST_SIXTEEN + "BA" * 5}


def _household(purchases: str) -> Estimate:
    panel = read(pl.DataFrame({"id": 1, "choice": list(purchases)}), household="id", choice="choice")
    return fit_formula(panel, "loyalty()", base="C")


def figure_1(part: str) -> Estimate:
    return _household(FIGURE_1[part])


def extended(purchases: int) -> Estimate:
    """Figure 1's household, which goes on alternating until it has made so many purchases."""
    return _household((_FIRST_SIXTEEN + "BA" * purchases)[:purchases])


def saddle(fit: Estimate) -> tuple[Floats, Floats]:
    """(γ, β) at the pass between the first two maxima, and the roots of the Hessian by them there.
    The constants are refitted."""
    low, high = sorted(each.coef["loyalty.gamma"] for each in fit.maxima[:2])
    lowest = fit.profile().filter(pl.col("gamma").is_between(low, high)).sort("log_likelihood")["gamma"][0]
    point = np.array(beta_curve(fit, gamma=[lowest]).row(0)[:2])

    def value(at: Floats) -> float:
        return float(beta_surface(fit, gamma=at[:1], beta=at[1:], refit=True)["log_likelihood"][0])

    return point, np.linalg.eigvalsh(central_differences(value, point, np.array([2e-4, 2e-3]))[2])


def figure_3() -> Estimate:
    """The paper's detergent data isn't public, so this is a simulated panel with the same feature."""
    return fit_formula(read("example:two-maxima"), "price + feat + loyalty()")


def figure_4(initial_a: float = 0.26, others: int = 1) -> Estimate:
    """AABBB with β = 4 and no constants. The `others` share half of the initial loyalty."""
    brands = ["A", "B", *(f"other{k + 1}" for k in range(others))]
    start = np.array([initial_a, 0.5 - initial_a, *[0.5 / others] * others])
    columns = {"id": 1, "choice": list("AABBB")} | {
        f"start.{b}": s for b, s in zip(brands, start, strict=True)
    }
    panel = read(pl.DataFrame(columns), household="id", choice="choice")
    return fit_formula(panel, "loyalty(start=start)", constants=False, fixed={"loyalty": 4.0})
