"""Terms that need no history, but have a parameter of their own: the Box-Cox transform and the scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.kernels.habits import POWER, SCALE
from brandchoice.terms.formula.expressions import Expression
from brandchoice.terms.formula.syntax import Node, bind_arguments
from brandchoice.terms.grid import Ahead, Grid
from brandchoice.terms.history.term import Calls, Context, Echo, HistoryTerm, Smoothing
from brandchoice.terms.parameters import Parameter

FARTHEST_POWER = 3.0
_SMALL = 0.05  # below this size of λ log x, a series replaces the recursion, which would cancel


class _Stateless(HistoryTerm):
    """The simulator takes it as a filter with no levels, so that each path can have its own parameter."""

    looks_back = False

    def recall(self, prepared: Any, gammas: Sequence[float]) -> Floats:
        return np.empty((prepared[0], 0))


@dataclass(frozen=True)
class Power(Smoothing):
    @property
    def name(self) -> str:
        return f"{self.term}.lambda"

    @property
    def parameter(self) -> Parameter:
        return replace(super().parameter, kind="power")


@dataclass(frozen=True)
class BoxCox(_Stateless):
    """(x^λ - 1) / λ. Where it can, it measures x in `typical` units, so that its size hardly moves with λ."""

    expression: Expression
    power: Power
    typical: float = field(default=1.0, compare=False)

    @property
    def label(self) -> str:
        return self.power.term

    @property
    def smoothing(self) -> tuple[Smoothing, ...]:
        return (self.power,)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.expression.columns)

    @property
    def reads(self) -> tuple[tuple[Expression, ...], ...]:
        return ((self.expression,),)

    def unit(self, gamma: Any) -> Any:
        return self.typical**gamma

    def log_sums(self, grid: Grid) -> Floats:
        """The total of log x over the offers, and their number."""
        return np.array([self.logs(grid).sum(), grid.modelled(grid.offered).sum()])

    def bind(self, context: Context) -> BoxCox:
        if context.brand_multiplier or not context.free_coefficient:
            return self
        total, count = context.survey.log_sums[self.label]
        return replace(self, typical=2.0 ** round(total / max(count, 1) / math.log(2)))

    def logs(self, grid: Grid) -> Floats:
        values = np.where(grid.modelled(grid.offered), self.expression.on(grid), self.typical)
        if not (usable := (values > 0) & np.isfinite(values)).all():
            occasion, slot = np.argwhere(~usable.T)[0]
            source = self.expression.label
            raise BrandChoiceError(
                f"`{self.label}` needs values above 0, but gets {values[slot, occasion]:g} for "
                f"{grid.place(slot, occasion)}. To let a 0 add nothing to the utility, write "
                f"`boxcox({source} + ({source} == 0))`."
            )
        return np.log(values / self.typical)

    def prepare(self, grid: Grid) -> tuple[int, Floats]:
        return grid.n_households, self.logs(grid)

    def fill(self, prepared: tuple[int, Floats], gammas: Sequence[float], out: Floats) -> None:
        """With a = λ log x, row k is (log x)^(k+1) / k! times the integral of u^k exp(a u) from 0 to 1."""
        logs = prepared[1]
        a = gammas[0] * logs
        small = np.abs(a) < _SMALL
        near, inverse, raised = a[small], 1 / np.where(small, 1.0, a), np.exp(np.minimum(a, 200.0))
        integral, factor = (raised - 1) * inverse, logs
        for k, row in enumerate(out):
            integral[small] = np.polyval([1 / math.factorial(m) / (m + k + 1) for m in range(7)[::-1]], near)
            np.multiply(factor, integral, out=row)
            integral, factor = (raised - (k + 1) * integral) * inverse, factor * logs / (k + 1)

    def echo(self, shelves: Ahead) -> Echo:
        return Echo(np.zeros(shelves.n_alternatives + 1, np.int64), POWER, gate=self.logs(shelves))


@dataclass(frozen=True)
class Scaling(_Stateless):
    """One column of the `scale` formula, as the simulator takes it."""

    @property
    def label(self) -> str:
        return "scale()"

    def prepare(self, grid: Grid) -> tuple[int]:
        return (grid.n_households,)

    def fill(self, prepared: Any, gammas: Sequence[float], out: Floats) -> None:
        out[:] = 1.0

    def echo(self, shelves: Ahead) -> Echo:
        return Echo(np.zeros(shelves.n_alternatives + 1, np.int64), SCALE)


def _box_cox(call: Node) -> list[BoxCox]:
    given = bind_arguments(call, "column", "lambda", required=1)
    expression = Expression.of(given["column"])
    power = Power(f"boxcox({expression.label})", value=1.0, lower=-FARTHEST_POWER, upper=FARTHEST_POWER)
    return [BoxCox(expression, power.stated_in(call, given.get("lambda")))]


CALLS: Calls = {"boxcox": _box_cox}
