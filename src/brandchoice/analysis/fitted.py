"""Finding what an analysis needs in a fit: its data, and its loyalty term."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.result import Fit
from brandchoice.options import finite_number
from brandchoice.terms.loyalty import Loyalty


def data_of(fit: Fit, panel: Panel | None) -> Panel:
    """The panel given, or else the one that was fitted, coded to the fit's alternatives."""
    if not isinstance(fit, Fit):
        raise BrandChoiceError("Give a fit, as made by `bc.fit` or `bc.load`.")
    panel = fit.panel if panel is None else panel
    if not isinstance(panel, Panel):
        raise BrandChoiceError(
            "This needs data in memory, and this fit holds none. Give a panel from `bc.read`."
        )
    if any(formula.history for formula in fit.specification.formulas):
        panel.require_order()
    panel = panel.with_alternatives(fit.alternatives)
    saved = {
        name: values
        for name, values in fit.survey.brand_columns.items()
        if not match(name, panel.variable_names)
    }
    return replace(panel, attributes=pl.DataFrame(panel.attributes.to_dict() | saved)) if saved else panel


def loyalty_term(fit: Fit, label: str | None) -> Loyalty:
    """The loyalty term with this label, or else the first."""
    features = fit.likelihood.design.features
    terms = {f.history.label: f.history for f in features if isinstance(f.history, Loyalty)}
    if not terms:
        raise BrandChoiceError("This needs a fit with a `loyalty()` term.")
    if label is not None and label not in terms:
        raise unknown("loyalty term", label, terms)
    return terms[label or next(iter(terms))]


def require_plain_logit(fit: Fit, what: str) -> None:
    if not fit.likelihood.concave:
        raise BrandChoiceError(f"{what} needs a plain logit. Refit without `model`.")


def model_column(fit: Fit, name: str) -> str:
    """A number column of the utility, as the formula spells it."""
    numeric = [
        column
        for column in fit.likelihood.design.columns
        if not {column, f"C({column})"} & set(fit.survey.levels)
    ]
    found = match(name, numeric)
    if found is None:
        raise unknown("number column in the model called", name, numeric)
    if found in fit.survey.by_occasion:
        raise BrandChoiceError(f"`{found}` is the same for every brand, so it can't change for just one.")
    return found


def unit_costs(fit: Fit, costs: float | Mapping[str, float]) -> Floats:
    """(J), with NaN where none is given. One number is the cost of every brand."""
    design = fit.likelihood.design
    if not isinstance(costs, Mapping):
        return np.full(len(design.alternatives), finite_number("costs", costs))
    table = np.full(len(design.alternatives), np.nan)
    for brand, cost in costs.items():
        table[design.find_alternative(brand)] = finite_number(f"the cost of {brand}", cost)
    return table
