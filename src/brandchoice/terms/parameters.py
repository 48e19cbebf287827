"""The one owner of parameter names, order, bounds and starting values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.options import finite_number

MAX_PARAMETERS = 2_000


Role = Literal[
    "constant",
    "slope",
    "smoothing",
    "warm-up smoothing",
    "nuisance",  # where the data say nothing about it, it is held and the fit stands
    "spread",  # its sign is arbitrary, so 0 is a boundary
    "correlation",
    "shift",  # of a random coefficient's mean
    "nest",
    "membership",
    "dispersion",
]
CONSTANTS = "const"  # the term of all brand constants


@dataclass(frozen=True)
class Parameter:
    """Its name is for users. What it means is in `kind`, `term`, `history` and `segment`."""

    name: str
    kind: Role
    term: str = ""  # that it belongs to or describes: `price:brand` for `price:brand[a]` and for its spread
    history: str | None = None  # the label of the history term in that
    segment: int | None = None  # its latent class, from 1
    start: float = 0.0
    lower: float = -np.inf
    upper: float = np.inf
    free: bool = True
    spare: bool = False  # held at 0 as the one that others are measured from, and not reported

    @property
    def smoothing(self) -> bool:
        return self.kind in ("smoothing", "warm-up smoothing")

    def in_class(self, segment: int) -> Parameter:
        return replace(self, name=in_class(self.name, segment), segment=segment)

    def held_if(self, fixed: Mapping[str, float]) -> Parameter:
        if self.name not in fixed:
            return self
        return replace(
            self, start=finite_number(self.name, fixed[self.name], self.lower, self.upper), free=False
        )


def in_class(name: str, segment: int | None) -> str:
    return name if segment is None else f"class{segment}:{name}"


def limit_name(name: str) -> str:
    """What δ is reported as, beside a β that is infinite."""
    return f"{name}.delta"


def check_count(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise BrandChoiceError(
            f"The model has {count:,} coefficients or more, over the limit of {MAX_PARAMETERS:,}. "
            "Pool the small alternatives, or set constants=False."
        )


class Parameters:
    """The entries of θ, the vector that the optimiser moves."""

    def __init__(self, entries: Iterable[Parameter]) -> None:
        self.entries = tuple(entries)
        check_count(len(self.entries))
        self.names = tuple(entry.name for entry in self.entries)
        self.position = {name: at for at, name in enumerate(self.names)}
        if len(self.position) < len(self.names):
            twice = next(name for at, name in enumerate(self.names) if self.position[name] != at)
            raise BrandChoiceError(f"Two coefficients would both be named `{twice}`. Rename the column.")

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def start(self) -> Floats:
        return np.array([entry.start for entry in self.entries], dtype=np.float64)

    @cached_property
    def lower(self) -> Floats:
        return np.array([entry.lower for entry in self.entries], dtype=np.float64)

    @cached_property
    def upper(self) -> Floats:
        return np.array([entry.upper for entry in self.entries], dtype=np.float64)

    @cached_property
    def free(self) -> Bools:
        return np.array([entry.free for entry in self.entries], dtype=np.bool_)

    @cached_property
    def smoothing(self) -> list[int]:
        """Where the smoothing constants that are estimated stand."""
        return [at for at, entry in enumerate(self.entries) if entry.smoothing and entry.free]

    @cached_property
    def by_reported_name(self) -> dict[str, Parameter]:
        return {limit_name(each.name): each for each in self.entries} | {
            each.name: each for each in self.entries
        }

    def free_except(self, held: Iterable[int]) -> Bools:
        free = self.free.copy()
        free[list(held)] = False
        return free

    @cached_property
    def spreads(self) -> Bools:
        return np.array([entry.kind == "spread" for entry in self.entries], dtype=np.bool_)

    @cached_property
    def nuisances(self) -> Bools:
        return np.array([entry.kind == "nuisance" for entry in self.entries], dtype=np.bool_)

    def on_bound(self, theta: Floats) -> Bools:
        return self.free & ((theta <= self.lower) | (theta >= self.upper) | (self.spreads & (theta == 0)))
