"""The one owner of parameter names, order, bounds and starting values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.options import finite_number

MAX_PARAMETERS = 2_000


@dataclass(frozen=True)
class Parameter:
    name: str
    start: float = 0.0
    lower: float = -np.inf
    upper: float = np.inf
    free: bool = True
    smoothing: bool = False
    spread: bool = False  # its sign is arbitrary, so 0 is a boundary
    nuisance: bool = False  # where the data say nothing about it, it is held and the fit stands
    spare: bool = False  # held at 0 as the one that others are measured from, and not reported

    def held_if(self, fixed: Mapping[str, float]) -> "Parameter":
        if self.name not in fixed:
            return self
        return replace(
            self, start=finite_number(self.name, fixed[self.name], self.lower, self.upper), free=False
        )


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

    def free_except(self, held: Iterable[int]) -> Bools:
        free = self.free.copy()
        free[list(held)] = False
        return free

    @cached_property
    def spreads(self) -> Bools:
        return np.array([entry.spread for entry in self.entries], dtype=np.bool_)

    @cached_property
    def nuisances(self) -> Bools:
        return np.array([entry.nuisance for entry in self.entries], dtype=np.bool_)

    def on_bound(self, theta: Floats) -> Bools:
        return self.free & ((theta <= self.lower) | (theta >= self.upper) | (self.spreads & (theta == 0)))
