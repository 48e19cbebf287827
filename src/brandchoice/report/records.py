"""Results as strict JSON values."""

import math
from dataclasses import fields, is_dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from brandchoice.estimation.result import Fit

_FIT_KEYS = (
    "log_likelihood", "coef", "se", "vcov", "kind", "n_occasions", "n_households", "n_parameters",
    "upper_bound", "unproved_because", "errors", "aic", "bic", "u_squared", "null_model",
    "null_log_likelihood", "gamma_intervals", "details",
)  # fmt: skip


def plain(value: Any) -> Any:
    """Lists, dicts, text and finite numbers. JSON has no NaN or infinity, so those become null."""
    if hasattr(value, "to_dict") and not isinstance(value, pl.DataFrame):
        value = value.to_dict()
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
    if isinstance(value, pl.DataFrame):
        value = value.to_dicts()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.isoformat() if isinstance(value, date) else value


def fit_record(fit: Fit) -> dict[str, Any]:
    maxima = [
        {key: getattr(maximum, key) for key in ("log_likelihood", "kind", "coef", "se", "hits")}
        for maximum in fit.maxima
    ]
    keyed = {key: getattr(fit, key) for key in _FIT_KEYS}
    return plain({"formula": fit.specification.formula, **keyed, "maxima": maxima})
