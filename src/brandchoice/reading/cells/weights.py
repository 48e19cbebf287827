"""Occasion weights."""

import numpy as np
from numpy.typing import NDArray

from brandchoice.data.columns.column import Column
from brandchoice.data.columns.numbers import numbers
from brandchoice.errors import BrandChoiceError


def weights(column: Column) -> NDArray[np.float64]:
    values = numbers(column)
    column.refuse(values < 0, "is a negative weight. Weights must be zero or more.")
    if not values.any():
        raise BrandChoiceError(f"Every weight in `{column.values.name}` is zero. Some must be positive.")
    return values
