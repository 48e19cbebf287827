"""Results as strict JSON values."""

import math
from dataclasses import fields, is_dataclass
from datetime import date
from typing import Any

import numpy as np
import polars as pl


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
