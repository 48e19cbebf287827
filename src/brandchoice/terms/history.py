"""What every history term provides, and the filter that terms built on past choices share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.data.arrays import ranges
from brandchoice.errors import BrandChoiceError
from brandchoice.kernels.smoothing import smooth_choices
from brandchoice.terms.grid import Grid
from brandchoice.terms.survey import Survey
from brandchoice.terms.syntax import Node

# What each row written by `fill` holds: the Taylor coefficient of these smoothing constants, or nothing.
Rows = tuple[tuple[int, ...] | None, ...]
ONE_CONSTANT: Rows = ((), (0,), (0, 0))


@dataclass(frozen=True)
class Smoothing:
    """A smoothing constant. Terms that give the same name share it."""

    name: str
    mode: Literal["free", "fixed", "iterate"] = "free"
    value: float = 0.75
    upper: float = 1.0

    @classmethod
    def from_option(cls, name: str, call: Node, option: Node | None) -> "Smoothing":
        if option is None:
            return cls(name)
        if option.kind != "number" or not 0 <= float(option.value) <= 1:
            raise BrandChoiceError(f"In `{call.source}`, `{option.source}` must be a number from 0 to 1.")
        return cls(name, "fixed", float(option.value))


@dataclass(frozen=True)
class Context:
    """What a term may assume about the model around it."""

    survey: Survey
    free_coefficient: bool  # its coefficient is estimated
    absorbing_constants: bool  # the brand constants can take up a shift that is common to all households
    brand_multiplier: str | None  # a column that it is multiplied by and that differs between brands


class HistoryTerm(ABC):
    """One column of the utility that depends on a household's earlier occasions."""

    feeds_back = False  # whether it depends on choices after the warm-up
    kinked = False  # whether it lacks a derivative at some values of its smoothing constant

    @property
    def rows(self) -> Rows:
        return ONE_CONSTANT

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    def smoothing(self) -> tuple[Smoothing, ...]:
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The number columns that it reads."""
        return ()

    @property
    def attributes(self) -> tuple[str, ...]:
        return ()

    @property
    def start_columns(self) -> tuple[str, ...]:
        return ()

    @property
    def counts(self) -> bool:
        """Whether the column is the term divided by 1 - γ, so that its coefficient is δ = β(1 - γ)."""
        return False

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

    def bind(self, context: Context) -> "HistoryTerm":
        """The term as it applies to one model and one set of data."""
        return self

    @abstractmethod
    def prepare(self, grid: Grid) -> Any:
        """Whatever `fill` needs about some households, worked out once."""

    @abstractmethod
    def fill(self, prepared: Any, gammas: Sequence[float], out: Floats) -> None:
        """Writes `rows` to out (len(rows), W, n)."""

    def unseen_exposure(self, grid: Grid) -> Floats | float:
        """(n) 1 where a term that `remembers_unseen` still reaches back before the data, and else 0."""
        return 1.0

    def unseen_weights(self, gamma: Floats | float, age: Ints) -> Floats:
        """(3, ...) the column's weight on the past before the data, after `age` purchases, with its slope
        and half its second derivative by γ."""
        raise NotImplementedError

    def echo(self, grid: Grid, gammas: Sequence[float]) -> "Echo":
        """How simulated choices feed into a term that `feeds_back`."""
        raise NotImplementedError


# The functions that a module of terms adds to formulas.
Calls = dict[str, Callable[[Node], Sequence[HistoryTerm]]]


@dataclass(frozen=True)
class Filter:
    """The arguments of `smooth_choices` for some households. Level L stands for an empty slot."""

    level_of: Ints  # (J + 1)
    bought: Ints
    amount: Floats
    span: Ints
    anchor: Ints  # (H) where the warm-up ends
    centre: Floats
    damping: float
    level: Ints
    chosen: Ints
    initial: Floats | float = 0.0  # the start is initial + γ initial_slope, per household and level
    initial_slope: Floats | float = 0.0

    @classmethod
    def of(cls, grid: Grid, level_of: Ints | None = None) -> "Filter":
        """A weighted average of all of a household's choices, from zero."""
        level_of = np.arange(grid.n_alternatives + 1) if level_of is None else level_of
        return cls(
            level_of=level_of,
            bought=level_of[grid.choice].astype(np.int32),
            amount=(grid.choice < grid.n_alternatives).astype(np.float64),
            span=grid.span,
            anchor=grid.anchor,
            centre=np.zeros(level_of[-1]),
            damping=1.0,
            level=level_of.astype(np.uint16).take(grid.modelled(grid.alternative)),
            chosen=grid.modelled(grid.chosen),
        )

    def run(self, a: float, b: float, out: Floats, favoured: bool = True) -> Floats:
        """Fills `out` for γ in [a, b], and returns the state (H, 4, L) after the last purchase."""
        state = np.zeros((len(self.span), 4, len(self.centre) + 1))
        state[:, 0, :-1] = self.initial + a * self.initial_slope
        state[:, 1, :-1] = self.initial_slope
        smooth_choices(
            self.bought, self.amount, self.span, self.centre, a, b, self.damping,
            self.level, self.chosen, favoured, state, out,
        )  # fmt: skip
        return state[:, :, :-1]

    def after_warmup(self, initial: Floats) -> "Filter":
        """The same filter, started from `initial` where each household's warm-up ends."""
        span = np.column_stack([self.anchor, self.span[:, 1:]])
        return replace(self, span=span, initial=initial, initial_slope=0.0)

    def centred(self) -> "Filter":
        """The same filter less what all levels have in common, which cancels out of every choice."""
        if self.level_of[:-1].max() == len(self.centre):  # an alternative without a level isn't shifted
            return self
        shift = (1 - self.centre.sum()) / len(self.centre)
        return replace(self, centre=self.centre + shift, initial=self.initial - shift * self.damping)

    def delayed(self, lag: int) -> "Filter":
        """The same filter, fed each purchase `lag` - 1 steps late, and none from before its start."""
        source = np.arange(len(self.bought)) - (lag - 1)
        exists = source >= np.repeat(self.span[:, 0], np.diff(self.span[:, 2], prepend=0))
        source = np.maximum(source, 0)
        return replace(self, bought=self.bought[source], amount=self.amount[source] * exists)

    def shares(self, begin: Ints, end: Ints) -> Floats:
        """(H, L) each household's shares of its purchases begin:end, and equal shares if it has none."""
        shape = (len(begin), len(self.centre) + 1)
        cells = np.repeat(np.arange(len(begin)), end - begin) * shape[1] + self.bought[ranges(begin, end)]
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)[:, :-1].astype(np.float64)
        counts[counts.sum(axis=1) == 0] = 1.0
        return counts / counts.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Echo:
    """A term as a filter that a simulation can carry on. Its γ is the term's first, or else 0."""

    filter: Filter
    lag: int = 1
    gate: Floats | float = 1.0  # (W, n) how much a purchase of each slot feeds in


def level_codes(survey: Survey, attribute: str | None) -> Ints:
    """(J + 1) each alternative's level of an attribute, then the number of levels."""
    if attribute is None:
        return np.arange(len(survey.alternatives) + 1)
    known = survey.attributes[attribute]
    codes = {level: code for code, level in enumerate(dict.fromkeys(k for k in known if k is not None))}
    return np.array([len(codes) if level is None else codes[level] for level in known] + [len(codes)])
