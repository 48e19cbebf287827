"""`compare_starts`: how much a result depends on the way loyalty is started."""

from typing import Any, Unpack

import numpy as np
import polars as pl

from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.fitting import FitOptions, fit_formula
from brandchoice.reading.groups import Data
from brandchoice.terms.formula.syntax import calls_to, parse
from brandchoice.terms.history.loyalty import STARTS, with_options
from brandchoice.terms.parameters import CONSTANTS

VARIANTS: list[tuple[str, str | float | None]] = [
    *((start, None) for start in STARTS),
    *(("uniform", gamma_pre) for gamma_pre in (0.7, "iterate", "free")),
]


def compare_starts(panel: Data, formula: str, **options: Unpack[FitOptions]) -> pl.DataFrame:
    """Refits under every start and every `gamma_pre`, on the same purchases.

    A variant that can't be fitted has its reason in `problem`.

    Args:
        panel: Data from `read` or `scan`.
        formula: The terms, with a `loyalty()` among them.
        options: Those of `fit`. Without a `warmup` or `period`, the warm-up is a quarter of the median
            history, from 1 to 5 purchases.

    Example:
        >>> bc.compare_starts(panel, "price + loyalty()", prove=False)
    """
    if not calls_to("loyalty", parse(formula)):
        raise BrandChoiceError("Comparing starts needs a formula with a `loyalty()` term.")
    if isinstance(panel, Panel) and not options.get("warmup") and options.get("period") is None:
        options["warmup"] = int(np.clip(np.median(np.diff(panel.purchases.household_start)) // 4, 1, 5))
    rows, failures = [], []
    for start, gamma_pre in VARIANTS:
        row: dict[str, Any] = {"start": start, "gamma_pre": "same" if gamma_pre is None else str(gamma_pre)}
        try:
            found = fit_formula(panel, with_options(formula, start=start, gamma_pre=gamma_pre), **options)
        except BrandChoiceError as error:
            failures.append(error)
            rows.append(row | {"problem": str(error)})
            continue
        summary = {"n_occasions": found.n_occasions, "log_likelihood": found.log_likelihood, "aic": found.aic}
        coef = {
            name: value
            for name, value in found.coef.items()
            if found.likelihood.meanings[name].term != CONSTANTS
        }
        rows.append(row | {"kind": found.kind, "n_maxima": len(found.maxima)} | summary | coef)
    if len(failures) == len(VARIANTS):
        raise failures[0]
    return pl.DataFrame(rows)
