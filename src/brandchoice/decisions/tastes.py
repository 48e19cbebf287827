"""What decisions rest on. A fit with no control for tastes reads all repeat buying as habit."""

from dataclasses import dataclass, replace
from functools import partial

from brandchoice.applying.census import Lot, Roll
from brandchoice.applying.lookup import coded, data_of
from brandchoice.data.panel import Panel
from brandchoice.data.streams import streams_of
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate, Refit
from brandchoice.estimation.fitting import fit_specification
from brandchoice.estimation.opening import has_choices, open_samples
from brandchoice.estimation.specification import Specification
from brandchoice.execution.households import Workers
from brandchoice.models.latent_class import LatentClass
from brandchoice.models.mixed.options import Mixed
from brandchoice.models.model import Model
from brandchoice.options import flag
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import Horizon, Market
from brandchoice.terms.history.loyalty import with_options
from brandchoice.terms.parameters import CONSTANTS

MOST_RANDOM_CONSTANTS = 25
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
    fit: Estimate
    carries_over: bool = True  # whether a change in today's choices affects later ones
    label: str | None = None  # None for the fit as it is
    notes: tuple[str, ...] = ()

    def market(self, horizon: Horizon, for_errors: bool = False, most: int = 10**9) -> Market:
        return Market(horizon, self.fit, self.carries_over, for_errors, most)


def confuses_habit_with_taste(fit: Estimate) -> bool:
    likelihood, fixed = fit.likelihood, fit.specification.fixed
    if all(f.name in fixed for f in likelihood.design.features if f.history and f.history.feeds_back):
        return False
    ignores_warmup = not likelihood.learns_from_warmup and fit.n_without_warmup < fit.n_households
    return ignores_warmup or not likelihood.has_brand_tastes


def basis_of(fit: Estimate, panel: Data | None, tastes: bool, workers: Workers) -> Basis:
    tastes = flag("tastes", tastes)
    if not confuses_habit_with_taste(fit):
        return Basis(fit)
    if not tastes:
        return Basis(fit, notes=(AS_FITTED,))
    refit = _tried(fit, panel, workers)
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
    return Basis(
        replace(refit.fit, panel=fit.panel, kept_footprint=fit.kept_footprint),
        True,
        "refit with tastes",
        (note, BESIDE),
    )


def refit_with_tastes(fit: Estimate, panel: Data | None, workers: Workers) -> Estimate:
    if not confuses_habit_with_taste(fit):
        return fit
    refit = _tried(fit, panel, workers)
    if refit.fit is None:
        raise BrandChoiceError(f"This fit can't be refitted with brand tastes. {refit.obstacle}")
    return refit.fit


def _tried(fit: Estimate, panel: Data | None, workers: Workers) -> Refit:
    kept = fit.refit
    if kept.of_fitted_data or (panel is not None and kept.panel is panel):
        return kept
    try:
        data, specification = data_of(fit, None if fit.panel else panel), _specification(fit)
        view = partial(_drawn, fit.without_data(), _lot(fit, data, workers))
        kept.fit, kept.obstacle = fit_specification(data, specification, False, workers, view), None
    except BrandChoiceError as error:
        kept.fit, kept.obstacle = None, str(error)
    kept.of_fitted_data, kept.panel = fit.panel is not None, panel
    return kept


def _specification(fit: Estimate) -> Specification:
    specification, old = fit.specification, fit.specification.model
    if len(fit.alternatives) > MOST_RANDOM_CONSTANTS:
        raise BrandChoiceError(
            f"A refit with random brand constants is made for at most {MOST_RANDOM_CONSTANTS} alternatives."
        )
    if fit.nests:
        raise BrandChoiceError("A nested logit can't have random brand constants.")
    constants = {
        CONSTANTS,
        *(each.name for each in fit.likelihood.design.parameters.entries if each.kind == "constant"),
    }
    model: Model = Mixed({"const": "normal"})
    if isinstance(old, Mixed):
        random = {name: kind for name, kind in old.random.items() if name not in constants}
        joint = (
            old.correlated if isinstance(old.correlated, bool) else [n for n in old.correlated if n in random]
        )
        correlated = joint if isinstance(joint, bool) or len(joint) > 1 else False
        model = replace(
            old, random=random | {"const": "normal"}, correlated=correlated, learn_from_warmup=True
        )
    elif isinstance(old, LatentClass) and old.classes > 1:
        model = replace(old, common=[n for n in old.common if n not in constants], learn_from_warmup=True)
    formula = specification.formula
    for each in fit.likelihood.design.smoothing:
        if each.mode == "iterate":
            formula = with_options(formula, each.term, gamma_pre=None)
    wtp = specification.wtp if isinstance(old, Mixed) else None
    return replace(specification, formula=formula, model=model, constants=True, wtp=wtp)


def _lot(fit: Estimate, data: Data, workers: Workers) -> Lot:
    roll = None
    if has_choices(data):
        with open_samples(data, fit.specification, workers) as samples:
            roll = samples.sum(Roll.of)
    if roll is None or roll.modelled.sum() < min(fit.n_occasions / 2, FEWEST_PURCHASES):
        raise BrandChoiceError("A refit with random brand constants needs the purchases that were fitted.")
    most = max(FEWEST_PURCHASES, MOST_WORK // (len(fit.likelihood.design.parameters) + 2) ** 2)
    return roll.lot_with(roll.used * (roll.modelled > 0), most, 100, fit.specification.seed)


def _drawn(fit: Estimate, lot: Lot, panel: Panel) -> Panel | None:
    taken = lot.takes(streams_of(panel.households))
    return coded(fit, panel if taken.all() else panel.select_households(taken)) if taken.any() else None
