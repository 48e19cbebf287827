"""The small examples of Anderson (2002), §3."""

import numpy as np
import polars as pl

from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.fitting import fit_formula
from brandchoice.reading.read import read

_FIRST_SIXTEEN = "CCAAAABBBBBAAAAA"
FIGURE_1 = {"a": _FIRST_SIXTEEN, "b": _FIRST_SIXTEEN + "BA" * 2, "c": _FIRST_SIXTEEN + "BA" * 5}


def figure_1(part: str) -> Estimate:
    panel = read(pl.DataFrame({"id": 1, "choice": list(FIGURE_1[part])}), household="id", choice="choice")
    return fit_formula(panel, "loyalty()", base="C")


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
