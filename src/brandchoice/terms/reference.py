"""Gains and losses against a reference price that smooths the prices a household has seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.smoothing import reference_gaps
from brandchoice.terms.grid import Grid
from brandchoice.terms.history import Calls, HistoryTerm, Smoothing
from brandchoice.terms.syntax import Node, bind_arguments, word

Prices = tuple[Floats, Floats, Ints, int, Ints]


@dataclass(frozen=True)
class ReferenceGap(HistoryTerm):
    """How far the price is below its reference (`gain`) or above it (`loss`). Never negative."""

    side: str
    column: str
    gamma: Smoothing

    kinked = True

    @property
    def label(self) -> str:
        return f"{self.side}({self.column})"

    @property
    def smoothing(self) -> tuple[Smoothing, ...]:
        return (self.gamma,)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def prepare(self, grid: Grid) -> Prices:
        remembered, faced = (np.array(f(self.column), order="C") for f in (grid.numbers, grid.current))
        return remembered, faced, grid.alternative, grid.n_alternatives, grid.span

    def fill(self, prepared: Prices, gammas: Sequence[float], out: Floats) -> None:
        reference_gaps(*prepared, gammas[0], 1.0 if self.side == "gain" else -1.0, out)


def _gap(call: Node) -> list[ReferenceGap]:
    given = bind_arguments(call, "column", "gamma", required=1)
    column = word(call, given["column"])
    gamma = Smoothing.from_option(f"reference({column}).gamma", call, given.get("gamma"))
    return [ReferenceGap(call.value, column, gamma)]


CALLS: Calls = {"gain": _gap, "loss": _gap}
