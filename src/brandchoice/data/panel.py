"""The checked, immutable panel that every model reads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Grain = Literal["offer", "occasion", "alternative"]


@dataclass(frozen=True)
class Roles:
    """Which columns of the source play which part: the arguments of `read`."""

    household: str
    choice: str | None
    occasion: str | None = None
    alternative: str | None = None
    time: str | None = None
    available: str | None = None
    weight: str | None = None


@dataclass(frozen=True)
class Variable:
    """A column that is fit for use in a model: complete, and finite if it holds numbers."""

    name: str
    grain: Grain  # `values` has one entry per offer, per occasion or per alternative
    values: NDArray[np.float64] | NDArray[np.int32]  # numbers, or codes into `levels`
    levels: tuple[str, ...] | None = None  # set for categories only


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Households' purchase occasions in order, and the offers (available alternatives) on each.

    Household h has occasions `household_start[h]:household_start[h + 1]`. Occasion n has offers
    `offer_start[n]:offer_start[n + 1]`, in rising order of alternative.
    """

    alternatives: tuple[str, ...]
    base: str  # the default base alternative
    households: pl.Series  # one id per household
    household_start: NDArray[np.int64]
    offer_start: NDArray[np.int64]
    offer_alternative: NDArray[np.uint16]
    choice: NDArray[np.int32] | None  # per occasion, an index into `alternatives`; None in data to predict
    weight: NDArray[np.float64] | None  # per occasion
    occasions: pl.DataFrame  # one row per occasion: `occasion`, `time` and other occasion-level columns
    offers: pl.DataFrame  # one row per offer
    attributes: pl.DataFrame  # one row per alternative
    roles: Roles
    inputs: tuple[Path, ...] = ()  # files read, which no output may replace

    @property
    def n_households(self) -> int:
        return len(self.household_start) - 1

    @property
    def n_occasions(self) -> int:
        return len(self.offer_start) - 1
