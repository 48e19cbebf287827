"""Brand-choice models for household purchase panels."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from brandchoice.machine import note_fork

if TYPE_CHECKING:
    from brandchoice.api.demand import Demand as Demand
    from brandchoice.api.demand import fit_demand as fit_demand
    from brandchoice.api.fitting import fit as fit
    from brandchoice.api.fitting import load as load
    from brandchoice.api.result import Fit as Fit
    from brandchoice.data.panel import Panel as Panel
    from brandchoice.decisions.changes import Change as Change
    from brandchoice.decisions.elasticities import elasticities as elasticities
    from brandchoice.decisions.elasticities import lifts as lifts
    from brandchoice.decisions.items import Item as Item
    from brandchoice.decisions.launch import Launch as Launch
    from brandchoice.decisions.prices import Pricing as Pricing
    from brandchoice.decisions.prices import best_prices as best_prices
    from brandchoice.decisions.scenarios import Scenario as Scenario
    from brandchoice.decisions.scenarios import scenario as scenario
    from brandchoice.decisions.switching import switching as switching
    from brandchoice.demand.estimate import Stage as Stage
    from brandchoice.demand.scenarios import DemandScenario as DemandScenario
    from brandchoice.demand.validation import DemandValidation as DemandValidation
    from brandchoice.diagnostics.classes import compare_classes as compare_classes
    from brandchoice.diagnostics.hypotheses import test_gamma as test_gamma
    from brandchoice.diagnostics.hypotheses import test_no_loyalty as test_no_loyalty
    from brandchoice.diagnostics.lag_weights import lag_weights as lag_weights
    from brandchoice.diagnostics.results import TestResult as TestResult
    from brandchoice.diagnostics.starts import compare_starts as compare_starts
    from brandchoice.diagnostics.state_dependence import test_state_dependence as test_state_dependence
    from brandchoice.diagnostics.surfaces import beta_curve as beta_curve
    from brandchoice.diagnostics.surfaces import beta_surface as beta_surface
    from brandchoice.diagnostics.surfaces import start_surface as start_surface
    from brandchoice.errors import BrandChoiceError as BrandChoiceError
    from brandchoice.estimation.maxima import Maximum as Maximum
    from brandchoice.models.latent_class import LatentClass as LatentClass
    from brandchoice.models.mixed.options import Mixed as Mixed
    from brandchoice.models.nested import Nested as Nested
    from brandchoice.planning.calendars import Plan as Plan
    from brandchoice.planning.coupons import Coupons as Coupons
    from brandchoice.planning.deals import Deal as Deal
    from brandchoice.planning.ranges import Assortment as Assortment
    from brandchoice.planning.ranges import Delistings as Delistings
    from brandchoice.planning.rivals import Equilibrium as Equilibrium
    from brandchoice.planning.rivals import Replies as Replies
    from brandchoice.prediction.probabilities import predict as predict
    from brandchoice.prediction.probabilities import shares as shares
    from brandchoice.prediction.probabilities import write_predictions as write_predictions
    from brandchoice.prediction.validation import Validation as Validation
    from brandchoice.prediction.validation import validate as validate
    from brandchoice.reading.dataset import Dataset as Dataset
    from brandchoice.reading.dataset import scan as scan
    from brandchoice.reading.read import read as read
    from brandchoice.reading.receipts.drafting import Draft as Draft
    from brandchoice.reading.receipts.drafting import draft as draft
    from brandchoice.reading.receipts.preparing import prepare as prepare
    from brandchoice.report.comparison import Comparison as Comparison
    from brandchoice.report.comparison import compare as compare
    from brandchoice.report.decision_plots import plot_prices as plot_prices
    from brandchoice.report.decision_plots import plot_scenario as plot_scenario
    from brandchoice.report.decision_plots import plot_validation as plot_validation
    from brandchoice.report.export import write_table as write_table
    from brandchoice.report.likelihood_plots import plot_lag_weights as plot_lag_weights
    from brandchoice.report.likelihood_plots import plot_surface as plot_surface
    from brandchoice.report.plan_plots import plot_decision as plot_decision
    from brandchoice.simulation.synthetic import simulate as simulate

# Loaded on first use, so that `brandchoice --help` doesn't wait for numba and polars.
_MODULES = {
    "api.demand": "Demand fit_demand",
    "api.fitting": "fit load",
    "api.result": "Fit",
    "data.panel": "Panel",
    "decisions.changes": "Change",
    "decisions.elasticities": "elasticities lifts",
    "decisions.prices": "Pricing best_prices",
    "decisions.scenarios": "Scenario scenario",
    "decisions.switching": "switching",
    "demand.estimate": "Stage",
    "demand.scenarios": "DemandScenario",
    "demand.validation": "DemandValidation",
    "diagnostics.classes": "compare_classes",
    "diagnostics.hypotheses": "test_gamma test_no_loyalty",
    "diagnostics.lag_weights": "lag_weights",
    "diagnostics.results": "TestResult",
    "diagnostics.starts": "compare_starts",
    "diagnostics.state_dependence": "test_state_dependence",
    "diagnostics.surfaces": "beta_curve beta_surface start_surface",
    "errors": "BrandChoiceError",
    "estimation.maxima": "Maximum",
    "models.latent_class": "LatentClass",
    "models.mixed.options": "Mixed",
    "models.nested": "Nested",
    "decisions.items": "Item",
    "decisions.launch": "Launch",
    "planning.calendars": "Plan",
    "planning.coupons": "Coupons",
    "planning.deals": "Deal",
    "planning.ranges": "Assortment Delistings",
    "planning.rivals": "Equilibrium Replies",
    "prediction.probabilities": "predict shares write_predictions",
    "prediction.validation": "Validation validate",
    "reading.dataset": "Dataset scan",
    "reading.read": "read",
    "reading.receipts.drafting": "Draft draft",
    "reading.receipts.preparing": "prepare",
    "report.comparison": "Comparison compare",
    "report.decision_plots": "plot_prices plot_scenario plot_validation",
    "report.plan_plots": "plot_decision",
    "report.export": "write_table",
    "report.likelihood_plots": "plot_lag_weights plot_surface",
    "simulation.synthetic": "simulate",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = list(_HOMES)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=note_fork)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'brandchoice' has no attribute {name!r}")
    return getattr(import_module(f"brandchoice.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
