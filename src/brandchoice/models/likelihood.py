"""The seam between models and estimation: a log-likelihood that is a sum over chunks of households."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Named
from brandchoice.terms.parameters import Parameters


@dataclass(slots=True)
class Evaluation:
    """A log-likelihood with its derivatives, for one chunk or for a sum of them."""

    value: float
    gradient: Floats
    hessian: Floats
    spread: Floats  # the most that one unit of each coefficient moves a utility against its rivals'
    jacobian: Floats | None = None  # from a step in θ to those coefficients, where the two differ

    def __add__(self, other: "Evaluation") -> "Evaluation":
        return Evaluation(
            self.value + other.value,
            self.gradient + other.gradient,
            self.hessian + other.hessian,
            np.maximum(self.spread, other.spread),
        )

    def effects(self, step: Floats) -> Floats:
        """A step's size in units of utility, by coefficient, so that no tolerance depends on the data's."""
        return np.abs(step if self.jacobian is None else self.jacobian @ step) * self.spread


class Objective(Protocol):
    def contribution(self, theta: Floats, chunk: Chunk) -> Any:
        """One chunk's part, as something that can be added with +."""

    def finish(self, theta: Floats, total: Any) -> Evaluation:
        """From the sum of the contributions to derivatives by θ."""


class Likelihood(ABC):
    title: str
    concave = False  # in all but the smoothing constants
    by_household = False  # whether a household's occasions are dependent given its history

    def __init__(self, design: Design, parameters: Parameters) -> None:
        self.design, self.parameters = design, parameters

    @abstractmethod
    def contribution(self, theta: Floats, chunk: Chunk) -> Any: ...

    def finish(self, theta: Floats, total: Any) -> Evaluation:
        return total

    @abstractmethod
    def scores(self, theta: Floats, chunk: Chunk, by_household: bool) -> Floats:
        """(H or n, P) the weighted gradient of each household's or occasion's log-likelihood."""

    @abstractmethod
    def report(self, theta: np.ndarray) -> Named:
        """The coefficients as users know them. θ is (P, ...) and may be complex, for derivatives."""

    def at_limit(self, theta: Floats) -> bool:
        return not np.isfinite(list(self.report(theta).values())).all()
