"""What every history term provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.errors import BrandChoiceError
from brandchoice.kernels.habits import CHOICES
from brandchoice.terms.formula.syntax import Node
from brandchoice.terms.grid import Ahead, Grid
from brandchoice.terms.parameters import Parameter, Role
from brandchoice.terms.survey import Survey

# What each row written by `fill` holds: the Taylor coefficient of these smoothing constants, or nothing.
Rows = tuple[tuple[int, ...] | None, ...]
ONE_CONSTANT: Rows = ((), (0,), (0, 0))
Spans = Sequence[tuple[float, float]]  # the range of each of a term's smoothing constants


@dataclass(frozen=True)
class Smoothing:
    """A smoothing constant. Terms that give the same name share it."""

    term: str
    mode: Literal["free", "fixed", "iterate"] = "free"
    value: float = 0.75
    upper: float = 1.0
    of_warmup: bool = False
    lower: float = 0.0

    def stated_in(self, call: Node, option: Node | None) -> Self:
        """Fixed at the value of a call's `option`, if it has one."""
        if option is None:
            return self
        sign, size = (-1, option.children[0]) if option.kind == "negate" else (1, option)
        value = sign * float(size.value) if size.kind == "number" else np.nan
        return self.fixed_at(value, f"In `{call.source}`, `{option.source}`")

    def fixed_at(self, value: float, what: str) -> Self:
        highest = max(self.upper, 1.0)
        if not self.lower <= value <= highest:
            raise BrandChoiceError(f"{what} must be a number from {self.lower:g} to {highest:g}.")
        return replace(self, mode="fixed", value=value)

    @property
    def name(self) -> str:
        return f"{self.term}.gamma{'_pre' * self.of_warmup}"

    @property
    def parameter(self) -> Parameter:
        kind: Role = "warm-up smoothing" if self.of_warmup else "smoothing"
        return Parameter(
            self.name,
            kind,
            self.term,
            self.term,
            start=self.value,
            lower=self.lower,
            upper=self.upper,
            free=self.mode == "free",
        )


@dataclass(frozen=True)
class Context:
    """What a term may assume about the model around it."""

    survey: Survey
    free_coefficient: bool  # its coefficient is estimated
    absorbing_constants: bool  # the brand constants can take up a shift that is common to all households
    brand_multiplier: str | None  # a column that it is multiplied by and that differs between brands
    beside: tuple[HistoryTerm, ...]  # others with a free coefficient, which may take over a part of it


class HistoryTerm(ABC):
    """One column of the utility that is more than arithmetic on the data's."""

    looks_back = True  # whether it depends on a household's earlier occasions, as most do
    feeds_back = False  # whether it depends on choices after the warm-up
    remembers = True  # whether it has a state. If not, it depends on the occasion alone
    lag = 1  # how many purchases later a choice first counts in it
    kinked = False  # whether it lacks a derivative at some values of its smoothing constant
    encloses = False  # whether it has `enclose`
    counting = False  # whether its coefficient in θ is δ = β(1 - γ), or a multiple of that
    repeats: tuple[str, ...] = ()  # the terms that have taken over a part of it

    @property
    def rows(self) -> Rows:
        return ONE_CONSTANT

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    def limits(self) -> tuple[float, float]:
        """Of its coefficient, where it stands alone."""
        return -np.inf, np.inf

    @property
    def family(self) -> str:
        """The name that stands for it together with its like: `lags` for `lags[2]`."""
        return self.label

    @property
    def smoothing(self) -> tuple[Smoothing, ...]:
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The number columns that it reads."""
        return ()

    @property
    def reads(self) -> tuple[tuple[Any, ...], ...]:
        """The ordinary terms that it is worked out from."""
        return ()

    @property
    def attributes(self) -> tuple[str, ...]:
        return ()

    @property
    def start_columns(self) -> tuple[str, ...]:
        return ()

    def unit(self, gamma: Any) -> Any:
        """The coefficient in θ for each unit of the one that is reported."""
        return 1.0

    def is_twin_of(self, other: HistoryTerm) -> bool:
        """Whether the two have the same column wherever they have the same γ."""
        return False

    def overlap(self, gamma: Any) -> tuple[Any, list[Any]]:
        """For a term that `repeats` others, (r, w): its plain column is r times its own, plus w[k] times that
        of the k-th of them."""
        raise NotImplementedError

    @property
    def absorbed(self) -> Floats | None:
        """(J) what is left out of the column, for the brand constants to take up."""
        return None

    @property
    def needs_warmup(self) -> bool:
        return False

    @property
    def remembers_unseen(self) -> bool:
        """Whether purchases before the data began would have counted in it."""
        return False

    def bind(self, context: Context) -> HistoryTerm:
        """The term as it applies to one model and one set of data."""
        return self

    @abstractmethod
    def prepare(self, grid: Grid) -> Any:
        """Whatever `fill` needs about some households, worked out once."""

    @abstractmethod
    def fill(self, prepared: Any, gammas: Sequence[float], out: Floats) -> None:
        """Writes `rows` to out (len(rows), W, n)."""

    def enclose(self, prepared: Any, spans: Spans, upward: bool, out: Floats) -> None:
        """Writes rows such that, anywhere in the spans, some mix of `corners` gives a column that favours
        each choice at least as much as the true one does; or, if not `upward`, at most as much."""
        raise NotImplementedError

    def corners(self, spans: Spans) -> Floats:
        """(rows, corners). The arc (1, t, t(t - h)) lies between its chord and its tangents at both ends and
        at the middle."""
        h = spans[0][1] - spans[0][0]
        return np.array([[1, 1, 1, 1], [0, h, h / 4, 3 * h / 4], [0, 0, -h * h / 4, -h * h / 4]])

    def unseen_end(self, grid: Grid) -> Ints:
        """(H) where a term that `remembers_unseen` stops reaching back before the data."""
        return grid.span.end + 1

    def unseen_weights(self, gamma: Floats | float, age: Ints) -> Floats:
        """(3, ...) the column's weight on the past before the data, after `age` purchases, with its slope
        and half its second derivative by γ."""
        raise NotImplementedError

    def was_set(self, grid: Grid) -> Bools | None:
        """(m) which purchases count in it, if not all do."""
        return None

    def recall(self, prepared: Any, gammas: Sequence[float]) -> Floats:
        """(H, L) the state of a term that `remembers`, after each household's occasions before the modelled
        ones."""
        raise NotImplementedError

    def echo(self, shelves: Ahead) -> Echo:
        """How each simulated occasion steps that state on."""
        raise NotImplementedError

    def retention(self, gamma: Any) -> Any:
        """The share of the state that outlasts one step: a purchase or, if its echo is `timed`, a day."""
        return gamma


# The functions that a module of terms adds to formulas.
Calls = dict[str, Callable[[Node], Sequence[HistoryTerm]]]


@dataclass(frozen=True)
class Echo:
    """A term as one of the simulator's `Filters`. Its γ is the term's first, or else 0."""

    level_of: Ints  # (J + 1) then the number of levels
    source: int = CHOICES
    centre: Floats | float = 0.0
    centred_on: str | None = None  # the label of a term whose state adds to that
    damping: float = 1.0
    gate: Floats | float = 1.0  # (W, n) how much a purchase of each slot feeds in; or the prices that do
    timed: bool = False
    sign: float = 0.0
    window: tuple[int, int] = (-(2**40), 2**40)
