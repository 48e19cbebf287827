"""The checked, immutable panel that every model reads."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.columns.column import MISSING, RowNumbers
from brandchoice.errors import listing
from brandchoice.files import PathLike, protect_inputs_of
lazy from brandchoice.data.periods import period_mask
lazy from brandchoice.data.places import place, require_order
lazy from brandchoice.data.selection import select_households, select_occasions, with_alternatives
lazy from brandchoice.data.storage import save, to_frame
lazy from brandchoice.data.trips import purchases_in
lazy from brandchoice.data.variables import variable, variable_names

Grain = Literal["offer", "occasion", "alternative"]
# The columns that `read` adds where the data has no households, or no names for its alternatives.
CROSS_SECTION, UNLABELLED = "(case)", "(option)"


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
    units: str | None = None
    timestamp: str | None = None
    spend: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in vars(self).values() if name is not None)


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a panel's values are in its source, for messages."""

    layout: Literal["long", "wide"] = "long"
    row: RowNumbers = field(default_factory=RowNumbers)
    occasion_row: NDArray[np.int64] | None = None  # None for a panel that wasn't read from a table
    offer_row: NDArray[np.int64] | None = None  # long layout only; None if offer i is row i
    decimal: str | None = None  # the decimal mark of numbers held as text
    wide_columns: dict[str, dict[str, str]] = field(default_factory=dict)  # variable to brand to column
    gaps: dict[str, str] = field(
        default_factory=dict
    )  # wide variables that wrongly lack a column: the message
    missing: tuple[str, ...] = MISSING  # text that stands for a missing value
    invented_occasions: bool = False  # `save` numbered the occasions, so the numbers don't settle ties


@dataclass(frozen=True)
class Variable:
    """A column that is fit for use in a model: complete, and finite if it holds numbers."""

    name: str
    grain: Grain  # `values` has one entry per offer, per occasion or per alternative
    values: NDArray[np.float64] | NDArray[np.int32]  # numbers, or codes into `levels`
    levels: tuple[str, ...] | None = None  # set for categories only
    lacking: tuple[str, ...] = ()  # the alternatives that have no values at all, and so get 0

    def __post_init__(self) -> None:
        _freeze(self)


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Households' purchase occasions in order, and the offers (available alternatives) on each.

    Household h has occasions `household_start[h]:household_start[h + 1]`. Occasion n has offers
    `offer_start[n]:offer_start[n + 1]`, in rising order of alternative.

    In a panel of trips, an occasion with no purchase has 0 `units` and a `choice` of -1. Trips that face the
    same offers share them: trip n has those of `shelf[n]`.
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
    origin: Origin = field(default_factory=Origin)
    steps: tuple[tuple[str, int], ...] = ()  # see `audit`
    units: NDArray[np.int32] | None = None  # per occasion
    spend: NDArray[np.float64] | None = None  # per occasion, what the receipts show
    shelf: NDArray[np.int64] | None = None  # per trip

    def __post_init__(self) -> None:
        _freeze(self)
        if self.inputs:
            protect_inputs_of(self)

    def __repr__(self) -> str:
        return (
            f"<Panel: {self.n_households:,} households, "
            f"{self.n_occasions:,} {'trips' if self.is_trips else 'occasions'}, "
            f"alternatives {listing(self.alternatives)}>"
        )

    @property
    def n_households(self) -> int:
        return len(self.household_start) - 1

    @property
    def n_occasions(self) -> int:
        return len(self.offer_start) - 1 if self.shelf is None else len(self.shelf)

    @property
    def is_trips(self) -> bool:
        return self.shelf is not None

    def shelf_of(self, occasions: NDArray[Any]) -> NDArray[Any]:
        """Where the offers of these `occasions` stand in `offer_start`."""
        return occasions if self.shelf is None else self.shelf[occasions]

    @property
    def audit(self) -> pl.DataFrame:
        """What each step of `prepare` kept, dropped or filled. Empty for other panels."""
        return _WholeTable(self.steps, {"step": pl.String, "count": pl.Int64}, orient="row")

    def per_offer(self, grain: Grain, values: NDArray[Any]) -> NDArray[Any]:
        """Values with one entry per offer, occasion or alternative, as one per offer. `grain` says which
        the `values` are."""
        if grain == "occasion":
            return np.repeat(values, np.diff(self.offer_start))
        return values if grain == "offer" else values[self.offer_alternative]

    # The modules below build on Panel, so each method imports its own.

    @property
    def purchases(self) -> Panel:
        """The occasions with a purchase, as an ordinary panel."""
        # A panel that cached itself would stay in memory until the next full garbage collection.
        return self._purchases if self.is_trips else self

    @cached_property
    def _purchases(self) -> Panel:
        return purchases_in(self)

    @property
    def variable_names(self) -> tuple[str, ...]:
        """The names that `variable` accepts."""
        return variable_names(self)

    def variable(self, name: str, *, category: bool = False) -> Variable:
        """The column or attribute with this `name`, or `brand`, as numbers or categories. `category` forces
        categories."""
        return variable(self, name, category)

    def place(self, occasion: int) -> str:
        """The `occasion` at a position, as its user knows it: "household 12, occasion 3"."""
        return place(self, occasion)

    def require_order(self) -> None:
        """Raises if the order of some household's purchases can't be told."""
        require_order(self)

    def period_mask(self, first: object, last: object) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which occasions come before `first`, and which after `last`. A date covers its whole day."""
        return period_mask(self, first, last)

    def select_households(self, which: Any) -> Panel:
        """The households at the positions `which`, or in that slice. One that is given twice becomes two."""
        return select_households(self, which)

    def select_occasions(self, which: Any) -> Panel:
        """The occasions at the positions `which`, in that order. Each household's must be together."""
        return select_occasions(self, which)

    def with_alternatives(self, names: Iterable[object]) -> Panel:
        """The same data, coded to another list of alternatives, `names`, that includes all those on offer."""
        return with_alternatives(self, names)

    def to_frame(self) -> pl.DataFrame:
        """The panel in long layout: one row per offer."""
        return to_frame(self)

    def save(self, path: PathLike) -> None:
        """Writes a Parquet file at `path` that `read` opens with no other argument."""
        save(self, path)


class _WholeTable(pl.DataFrame):
    """One that prints every row and every word."""

    def __str__(self) -> str:
        with pl.Config(tbl_rows=-1, fmt_str_lengths=1000, tbl_width_chars=1000):
            return super().__str__()

    def _repr_html_(self, *, _from_series: bool = False) -> str:
        with pl.Config(tbl_rows=-1, fmt_str_lengths=1000):
            return super()._repr_html_()


def _freeze(holder: object) -> None:
    for value in vars(holder).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
