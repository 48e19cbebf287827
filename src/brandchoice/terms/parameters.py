"""The one owner of parameter names, order, bounds and starting values."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.errors import BrandChoiceError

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
    "power",  # of a Box-Cox term. It is searched as a smoothing constant is
    "scale",  # θ holds its log
    "nest",
    "allocation",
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
    same_as: str | None = None  # the parameter that it copies. It isn't `free` itself

    @property
    def smoothing(self) -> bool:
        return self.kind in ("smoothing", "warm-up smoothing", "power")

    def in_class(self, segment: int) -> Parameter:
        leader = self.same_as and in_class(self.same_as, segment)
        return replace(self, name=in_class(self.name, segment), segment=segment, same_as=leader)

    def from_reported(self, value: float) -> float:
        if self.kind == "scale" and not value > 0:
            raise BrandChoiceError(f"`{self.name}` is a factor, so it must be above 0.")
        return math.log(value) if self.kind == "scale" else value


@dataclass(frozen=True)
class Ties:
    """Parameters that copy others. Derivatives by them count towards their leaders."""

    followers: Sequence[int] = ()
    leaders: Sequence[int] = ()

    def __bool__(self) -> bool:
        return bool(self.followers)

    def copied(self, values: Floats) -> Floats:
        """Along the last axis."""
        if self:
            values = values.copy()
            values[..., self.followers] = values[..., self.leaders]
        return values

    def pooled(self, slopes: Floats) -> Floats:
        """Along the last axis."""
        if self:
            slopes = slopes.copy()
            np.add.at(slopes.T, self.leaders, slopes.T[self.followers])
            slopes[..., self.followers] = 0.0
        return slopes

    def pooled_twice(self, hessian: Floats) -> Floats:
        return self.pooled(self.pooled(hessian).T) if self else hessian

    def copied_twice(self, vcov: Floats) -> Floats:
        return self.copied(self.copied(vcov).T) if self else vcov


NO_TIES = Ties()


def in_class(name: str, segment: int | None) -> str:
    return name if segment is None else f"class{segment}:{name}"


def limit_name(name: str) -> str:
    """What δ is reported as, beside a β that is infinite."""
    return f"{name}.delta"


def is_limit_name(name: str) -> bool:
    return name.endswith(limit_name(""))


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
    def ties(self) -> Ties:
        followers = [at for at, entry in enumerate(self.entries) if entry.same_as]
        return Ties(followers, [self.leader_of(self.names[at]) for at in followers])

    def leader_of(self, name: str) -> int:
        """Where the parameter stands that this one copies, or else it does itself."""
        leader = self.entries[self.position[name]].same_as
        return self.leader_of(leader) if leader else self.position[name]

    def allowed(self, theta: Floats) -> Floats:
        """θ (..., P) within its bounds, and tied."""
        return self.ties.copied(np.minimum(np.maximum(theta, self.lower), self.upper))

    def of_kind(self, *kinds: Role) -> list[int]:
        return [at for at, entry in enumerate(self.entries) if entry.kind in kinds]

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

    @property
    def linear_range(self) -> Floats:
        """How far each may move while the others follow it in a straight line."""
        return np.array(
            [1.0 if e.kind in ("nuisance", "nest", "dispersion") else np.inf for e in self.entries]
        )

    def on_bound(self, theta: Floats) -> Bools:
        return self.free & ((theta <= self.lower) | (theta >= self.upper) | (self.spreads & (theta == 0)))
