"""Short names for array types, and the softmax of an array of any shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def normalised(logs: Floats, axis: int) -> tuple[Floats, Floats]:
    """exp(logs) scaled to sum to 1 along an axis, and the log of that sum."""
    top = logs.max(axis=axis, keepdims=True)
    odds = np.exp(logs - top)
    total = odds.sum(axis=axis, keepdims=True)
    return odds / total, (top + np.log(total)).squeeze(axis)
