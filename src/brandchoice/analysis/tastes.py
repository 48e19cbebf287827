"""What decisions rest on. A fit with no control for tastes reads all repeat buying as habit."""

from dataclasses import dataclass, replace

import numpy as np

from brandchoice.analysis.fitted import data_of
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.fitting import fit_specification
from brandchoice.estimation.result import Fit, Refit
from brandchoice.estimation.specification import Specification
from brandchoice.models.latent_class import LatentClass
from brandchoice.models.mixed import Mixed
from brandchoice.models.model import Model
from brandchoice.options import flag
from brandchoice.terms.design import term_of
from brandchoice.terms.grid import Sample
from brandchoice.terms.loyalty import with_options

MOST_BRANDS = 25
MOST_WORK = 10_000_000  # purchases times the square of the coefficients; past it, households are sampled
FEWEST_PURCHASES = 5_000  # of a sample, and of other data that stands in for a larger fit's own

AS_FITTED = (
    "This treats loyalty as causal: the model has no control for lasting differences in households' brand "
    "tastes, so it reads all repeat buying as the effect of past purchases, and may overstate how long "
    "effects last."
)
BESIDE = "The model as fitted reads all repeat buying as habit. Its figures are given beside these."


@dataclass(frozen=True)
class Basis:
    fit: Fit
    carries_over: bool = True  # whether a change in today's choices affects later ones
    label: str | None = None  # None for the fit as it is
    notes: tuple[str, ...] = ()


def confuses_habit_with_taste(fit: Fit) -> bool:
    likelihood, fixed = fit.likelihood, fit.specification.fixed
    if all(f.name in fixed for f in likelihood.design.features if f.history and f.history.feeds_back):
        return False
    ignores_warmup = not likelihood.learns_from_warmup and fit.n_without_warmup < fit.n_households
    return ignores_warmup or not likelihood.has_brand_tastes


def basis_of(fit: Fit, panel: Panel | None, tastes: bool) -> Basis:
    tastes = flag("tastes", tastes)
    if not confuses_habit_with_taste(fit):
        return Basis(fit)
    if not tastes:
        return Basis(fit, notes=(AS_FITTED,))
    refit = _tried(fit, panel)
    if refit.fit is None:
        reason = (
            "No carry-over from one purchase to the next is counted, because habit couldn't be told from "
            f"taste. {refit.obstacle}"
        )
        return Basis(fit, False, "no carry-over", (reason, BESIDE))
    kind = (
        "brand constants for each class"
        if isinstance(refit.fit.specification.model, LatentClass)
        else "random brand constants"
    )
    count = refit.fit.n_households
    where = "" if count == fit.n_households else f" on {count:,} households"
    note = f"These figures rest on a refit{where} with {kind}, which tells habit from lasting taste."
    applied = replace(refit.fit, panel=fit.panel, kept_footprint=fit.kept_footprint)
    return Basis(applied, True, "refit with tastes", (note, BESIDE))


def with_tastes(fit: Fit, panel: Panel | None = None) -> Fit:
    if not confuses_habit_with_taste(fit):
        return fit
    refit = _tried(fit, panel)
    if refit.fit is None:
        raise BrandChoiceError(f"This fit can't be refitted with brand tastes. {refit.obstacle}")
    return refit.fit


def _tried(fit: Fit, panel: Panel | None) -> Refit:
    kept = fit.refit
    if kept.of_fitted_data or (panel is not None and kept.panel is panel):
        return kept
    try:
        data = data_of(fit, None if fit.panel else panel)
        kept.fit, kept.obstacle = fit_specification(_sample(fit, data), _specification(fit), False), None
    except BrandChoiceError as error:
        kept.fit, kept.obstacle = None, str(error)
    kept.of_fitted_data, kept.panel = fit.panel is not None, panel
    return kept


def _specification(fit: Fit) -> Specification:
    specification, old = fit.specification, fit.specification.model
    if len(fit.alternatives) > MOST_BRANDS:
        raise BrandChoiceError(
            f"A refit with random brand constants is made for at most {MOST_BRANDS} alternatives."
        )
    if fit.nests:
        raise BrandChoiceError("A nested logit can't have random brand constants.")
    model: Model = Mixed({"const": "normal"})
    if isinstance(old, Mixed):
        random = {name: kind for name, kind in old.random.items() if term_of(name) != "const"}
        joint = (
            old.correlated if isinstance(old.correlated, bool) else [n for n in old.correlated if n in random]
        )
        correlated = joint if isinstance(joint, bool) or len(joint) > 1 else False
        model = replace(
            old, random=random | {"const": "normal"}, correlated=correlated, learn_from_warmup=True
        )
    elif isinstance(old, LatentClass) and old.classes > 1:
        model = replace(old, common=[n for n in old.common if term_of(n) != "const"], learn_from_warmup=True)
    formula = specification.formula
    for each in fit.likelihood.design.smoothing:
        if each.mode == "iterate":
            formula = with_options(formula, each.name.removesuffix(".gamma_pre"), gamma_pre=None)
    wtp = specification.wtp if isinstance(old, Mixed) else None
    return replace(specification, formula=formula, model=model, constants=True, wtp=wtp)


def _sample(fit: Fit, panel: Panel) -> Panel:
    span = Sample.of(panel, fit.specification.warmup, fit.specification.period).span
    modelled = span[:, 2] - span[:, 1]
    if panel.choice is None or modelled.sum() < min(fit.n_occasions / 2, FEWEST_PURCHASES):
        raise BrandChoiceError("A refit with random brand constants needs the purchases that were fitted.")
    most = max(FEWEST_PURCHASES, MOST_WORK // (len(fit.likelihood.design.parameters) + 2) ** 2)
    order = np.random.default_rng(fit.specification.seed).permutation(len(span))
    used = (span[:, 2] - span[:, 0]) * (modelled > 0)
    count = max(100, int(np.searchsorted(np.cumsum(used[order]), most)) + 1)
    return panel if count >= len(span) else panel.select_households(np.sort(order[:count]))
