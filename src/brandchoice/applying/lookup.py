"""Finding what a user named in a fit: its data, a column, or a loyalty term."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, listing, unknown
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.opening import choices_in
from brandchoice.execution.households import Households
from brandchoice.options import finite_number
from brandchoice.reading.dataset import Dataset
from brandchoice.reading.groups import Data
from brandchoice.terms.design import Design
from brandchoice.terms.history.loyalty import Loyalty
from brandchoice.terms.survey import attribute_levels


def data_of(fit: Estimate, panel: Data | None) -> Data:
    """The data given, or else that which was fitted."""
    if not isinstance(fit, Estimate):
        raise BrandChoiceError("Give a fit, as made by `bc.fit` or `bc.load`.")
    if panel is None and fit.panel is None:
        raise BrandChoiceError("This needs data, and a loaded fit holds none. Give a panel from `bc.read`.")
    data = fit.panel if panel is None else panel
    if not isinstance(data, Panel | Dataset):
        raise BrandChoiceError("`panel` must be data from `bc.read` or `bc.scan`.")
    return choices_in(data)


def panel_of(fit: Estimate, panel: Data | None) -> Panel:
    """The same, for work that is only done in memory."""
    data = data_of(fit, panel)
    if not isinstance(data, Panel):
        raise BrandChoiceError("This needs data in memory. Give a panel from `bc.read`.")
    return coded(fit, data)


def coded(fit: Estimate, panel: Panel) -> Panel:
    """With the fit's alternatives, and any of their attributes that the panel lacks."""
    if fit.specification.has_history:
        panel.require_order()
    panel = panel.with_alternatives(fit.alternatives)
    for name in fit.specification.columns:
        gaps = (found := match(name, panel.offers.columns)) and panel.offers[found].has_nulls()
        if gaps and (new := set(panel.variable(name).lacking) - set(fit.survey.lacking.get(name, ()))):
            raise BrandChoiceError(
                f"`{name}` has no values for {listing(sorted(new))} here, but had in the data that was "
                "fitted. Add them."
            )
    saved = {
        name: values
        for name, values in fit.survey.brand_columns.items()
        if not match(name, panel.variable_names)
    }
    return replace(panel, attributes=pl.DataFrame(panel.attributes.to_dict() | saved)) if saved else panel


def loyalty_term(fit: Estimate, label: str | None) -> Loyalty:
    """The loyalty term with this label, or else the first."""
    features = fit.likelihood.design.features
    terms = {f.history.label: f.history for f in features if isinstance(f.history, Loyalty)}
    if not terms:
        raise BrandChoiceError("This needs a fit with a `loyalty()` term.")
    if label is not None and label not in terms:
        raise unknown("loyalty term", label, terms)
    return terms[label or next(iter(terms))]


def require_past(fit: Estimate, has_choices: bool, learns: bool = False) -> None:
    if not has_choices and (fit.feeds_back or learns):
        raise BrandChoiceError("This starts from households' actual purchases. Name the `choice` column.")


def require_plain_logit(fit: Estimate, what: str) -> None:
    if not fit.likelihood.concave:
        raise BrandChoiceError(f"{what} needs a plain logit. Refit without `model`.")


def model_column(fit: Estimate, name: str, *others: Design) -> str:
    """A number column of the utility, or of the other designs, as the formula spells it."""
    numeric = [
        column
        for design in (fit.likelihood.design, *others)
        for column in design.columns
        if not {column, f"C({column})"} & set(design.survey.levels)
    ]
    found = match(name, numeric)
    if found is None:
        raise unknown("number column in the model called", name, numeric)
    if found in fit.survey.by_occasion:
        raise BrandChoiceError(f"`{found}` is the same for every brand, so it can't change for just one.")
    return found


def unit_costs(fit: Estimate, costs: float | Mapping[str, float]) -> Floats:
    """(J), with NaN where none is given. One number is the cost of every brand."""
    design = fit.likelihood.design
    if not isinstance(costs, Mapping):
        return np.full(len(design.alternatives), finite_number("costs", costs))
    table = np.full(len(design.alternatives), np.nan)
    for brand, cost in costs.items():
        table[design.find_alternative(brand)] = finite_number(f"the cost of {brand}", cost)
    return table


def levels_of(samples: Households, attribute: str) -> list[str | None]:
    """Each alternative's, or None for one that is never on offer."""
    found = zip(*samples.map(partial(attribute_levels, name=attribute)), strict=True)
    return [next(filter(None, each), None) for each in found]
