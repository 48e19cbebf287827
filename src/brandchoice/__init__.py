"""Brand-choice models for household purchase panels."""

import os

from brandchoice.machine import note_fork

# These load on first use, so that `brandchoice --help` doesn't wait for numba and polars.
lazy from brandchoice.api.demand import Demand, fit_demand
lazy from brandchoice.api.fitting import fit, load
lazy from brandchoice.api.result import Fit
lazy from brandchoice.data.panel import Panel
lazy from brandchoice.decisions.changes import Change
lazy from brandchoice.decisions.elasticities import elasticities, lifts
lazy from brandchoice.decisions.items import Item
lazy from brandchoice.decisions.launch import Launch
lazy from brandchoice.decisions.prices import Pricing, best_prices
lazy from brandchoice.decisions.scenarios import Scenario, scenario
lazy from brandchoice.decisions.switching import switching
lazy from brandchoice.demand.estimate import Stage
lazy from brandchoice.demand.scenarios import DemandScenario
lazy from brandchoice.demand.validation import DemandValidation
lazy from brandchoice.diagnostics.classes import compare_classes
lazy from brandchoice.diagnostics.hypotheses import test_gamma, test_no_loyalty
lazy from brandchoice.diagnostics.lag_weights import lag_weights
lazy from brandchoice.diagnostics.ratios import likelihood_ratio
lazy from brandchoice.diagnostics.results import TestResult
lazy from brandchoice.diagnostics.starts import compare_starts
lazy from brandchoice.diagnostics.state_dependence import test_state_dependence
lazy from brandchoice.diagnostics.surfaces import beta_curve, beta_surface, start_surface
lazy from brandchoice.errors import BrandChoiceError
lazy from brandchoice.estimation.maxima import Maximum
lazy from brandchoice.models.latent_class import LatentClass
lazy from brandchoice.models.mixed.options import Mixed
lazy from brandchoice.models.nested import Nested
lazy from brandchoice.planning.calendars import Plan
lazy from brandchoice.planning.coupons import Coupons
lazy from brandchoice.planning.deals import Deal
lazy from brandchoice.planning.ranges import Assortment, Delistings
lazy from brandchoice.planning.rivals import Equilibrium, Replies
lazy from brandchoice.prediction.probabilities import predict, shares, write_predictions
lazy from brandchoice.prediction.validation import Validation, validate
lazy from brandchoice.reading.dataset import Dataset, scan
lazy from brandchoice.reading.read import read
lazy from brandchoice.reading.receipts.drafting import Draft, draft
lazy from brandchoice.reading.receipts.preparing import prepare
lazy from brandchoice.report.comparison import Comparison, compare
lazy from brandchoice.report.decision_plots import plot_prices, plot_scenario, plot_validation
lazy from brandchoice.report.export import write_table
lazy from brandchoice.report.likelihood_plots import plot_lag_weights, plot_surface
lazy from brandchoice.report.plan_plots import plot_decision
lazy from brandchoice.simulation.synthetic import simulate

__all__ = [
    "Assortment",
    "BrandChoiceError",
    "Change",
    "Comparison",
    "Coupons",
    "Dataset",
    "Deal",
    "Delistings",
    "Demand",
    "DemandScenario",
    "DemandValidation",
    "Draft",
    "Equilibrium",
    "Fit",
    "Item",
    "LatentClass",
    "Launch",
    "Maximum",
    "Mixed",
    "Nested",
    "Panel",
    "Plan",
    "Pricing",
    "Replies",
    "Scenario",
    "Stage",
    "TestResult",
    "Validation",
    "best_prices",
    "beta_curve",
    "beta_surface",
    "compare",
    "compare_classes",
    "compare_starts",
    "draft",
    "elasticities",
    "fit",
    "fit_demand",
    "lag_weights",
    "lifts",
    "likelihood_ratio",
    "load",
    "plot_decision",
    "plot_lag_weights",
    "plot_prices",
    "plot_scenario",
    "plot_surface",
    "plot_validation",
    "predict",
    "prepare",
    "read",
    "scan",
    "scenario",
    "shares",
    "simulate",
    "start_surface",
    "switching",
    "test_gamma",
    "test_no_loyalty",
    "test_state_dependence",
    "validate",
    "write_predictions",
    "write_table",
]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=note_fork)


def __dir__() -> list[str]:
    return __all__
