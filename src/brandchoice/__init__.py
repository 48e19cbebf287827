"""Brand-choice models for household purchase panels."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from brandchoice.machine import note_fork

if TYPE_CHECKING:
    from brandchoice.analysis.changes import Change as Change
    from brandchoice.analysis.classes import compare_classes as compare_classes
    from brandchoice.analysis.hypotheses import test_gamma as test_gamma
    from brandchoice.analysis.hypotheses import test_no_loyalty as test_no_loyalty
    from brandchoice.analysis.lag_weights import lag_weights as lag_weights
    from brandchoice.analysis.prediction import predict as predict
    from brandchoice.analysis.prediction import shares as shares
    from brandchoice.analysis.pricing import best_prices as best_prices
    from brandchoice.analysis.response import elasticities as elasticities
    from brandchoice.analysis.response import lifts as lifts
    from brandchoice.analysis.response import switching as switching
    from brandchoice.analysis.scenarios import scenario as scenario
    from brandchoice.analysis.simulation import simulate as simulate
    from brandchoice.analysis.starts import compare_starts as compare_starts
    from brandchoice.analysis.state_dependence import test_state_dependence as test_state_dependence
    from brandchoice.analysis.surfaces import beta_curve as beta_curve
    from brandchoice.analysis.surfaces import beta_surface as beta_surface
    from brandchoice.analysis.surfaces import start_surface as start_surface
    from brandchoice.analysis.validation import validate as validate
    from brandchoice.data.dataset import Dataset as Dataset
    from brandchoice.data.dataset import scan as scan
    from brandchoice.data.panel import Panel as Panel
    from brandchoice.data.reading import read as read
    from brandchoice.data.receipts.drafting import draft as draft
    from brandchoice.data.receipts.preparing import prepare as prepare
    from brandchoice.errors import BrandChoiceError as BrandChoiceError
    from brandchoice.estimation.fitting import fit as fit
    from brandchoice.estimation.maxima import Maximum as Maximum
    from brandchoice.estimation.result import Fit as Fit
    from brandchoice.estimation.saved.storage import load as load
    from brandchoice.models.latent_class import LatentClass as LatentClass
    from brandchoice.models.mixed import Mixed as Mixed
    from brandchoice.models.nested import Nested as Nested
    from brandchoice.report.comparison import compare as compare
    from brandchoice.report.decision_plots import plot_prices as plot_prices
    from brandchoice.report.decision_plots import plot_scenario as plot_scenario
    from brandchoice.report.decision_plots import plot_validation as plot_validation
    from brandchoice.report.export import write_table as write_table
    from brandchoice.report.likelihood_plots import plot_lag_weights as plot_lag_weights
    from brandchoice.report.likelihood_plots import plot_surface as plot_surface

# Loaded on first use, so that `brandchoice --help` doesn't wait for numba and polars.
_HOMES = {
    "compare_classes": "analysis.classes",
    "test_gamma": "analysis.hypotheses",
    "test_no_loyalty": "analysis.hypotheses",
    "lag_weights": "analysis.lag_weights",
    "Change": "analysis.changes",
    "predict": "analysis.prediction",
    "shares": "analysis.prediction",
    "best_prices": "analysis.pricing",
    "elasticities": "analysis.response",
    "lifts": "analysis.response",
    "switching": "analysis.response",
    "scenario": "analysis.scenarios",
    "simulate": "analysis.simulation",
    "compare_starts": "analysis.starts",
    "test_state_dependence": "analysis.state_dependence",
    "beta_curve": "analysis.surfaces",
    "beta_surface": "analysis.surfaces",
    "start_surface": "analysis.surfaces",
    "validate": "analysis.validation",
    "Dataset": "data.dataset",
    "scan": "data.dataset",
    "Panel": "data.panel",
    "read": "data.reading",
    "draft": "data.receipts.drafting",
    "prepare": "data.receipts.preparing",
    "BrandChoiceError": "errors",
    "fit": "estimation.fitting",
    "Maximum": "estimation.maxima",
    "Fit": "estimation.result",
    "load": "estimation.saved.storage",
    "LatentClass": "models.latent_class",
    "Mixed": "models.mixed",
    "Nested": "models.nested",
    "compare": "report.comparison",
    "plot_prices": "report.decision_plots",
    "plot_scenario": "report.decision_plots",
    "plot_validation": "report.decision_plots",
    "write_table": "report.export",
    "plot_lag_weights": "report.likelihood_plots",
    "plot_surface": "report.likelihood_plots",
}
__all__ = list(_HOMES)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=note_fork)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'brandchoice' has no attribute {name!r}")
    return getattr(import_module(f"brandchoice.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
