"""Finding what an analysis needs in a fit: its data, and its loyalty term."""

from dataclasses import replace

import polars as pl

from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.result import Fit
from brandchoice.terms.loyalty import Loyalty


def data_of(fit: Fit, panel: Panel | None) -> Panel:
    """The panel given, or else the one that was fitted, coded to the fit's alternatives."""
    if not isinstance(fit, Fit):
        raise BrandChoiceError("Give a fit, as made by `bc.fit` or `bc.load`.")
    panel = fit.panel if panel is None else panel
    if not isinstance(panel, Panel):
        raise BrandChoiceError("This needs data, and a saved fit holds none. Give a panel from `bc.read`.")
    if any(formula.history for formula in fit.specification.formulas):
        panel.require_order()
    panel = panel.with_alternatives(fit.survey.alternatives)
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
