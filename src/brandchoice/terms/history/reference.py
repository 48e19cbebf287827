"""Gains and losses against a reference price that smooths the prices a household has seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.smoothing import reference_gaps
from brandchoice.terms.formula.syntax import Node, bind_arguments, word
from brandchoice.terms.grid import Ahead, Grid
from brandchoice.terms.history.term import Calls, HistoryTerm, Smoothing
from brandchoice.terms.span import Span


class Prices(NamedTuple):
    remembered: Floats  # (W, m)
    faced: Floats  # (W, n)
    alternative: Ints  # (W, m)
    span: Span
    n_alternatives: int

    def unseen(self) -> Floats:
        """The references of households that have seen no price yet."""
        return np.full((len(self.span.begin), self.n_alternatives, 3), np.nan)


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
        return Prices(remembered, faced, grid.alternative, grid.span, grid.n_alternatives)

    def _run(self, prices: Prices, gamma: float, references: Floats, out: Floats) -> Floats:
        sign = 1.0 if self.side == "gain" else -1.0
        reference_gaps(
            prices.remembered, prices.faced, prices.alternative, *prices.span, gamma, sign, references, out
        )
        return references

    def fill(self, prepared: Prices, gammas: Sequence[float], out: Floats) -> None:
        self._run(prepared, gammas[0], prepared.unseen(), out)

    def recall(self, prepared: Prices, gammas: Sequence[float]) -> Floats:
        past = prepared._replace(span=prepared.span._replace(end=prepared.span.first))
        return self._run(past, gammas[0], past.unseen(), np.empty((3, len(past.faced), 0)))

    def step(self, state: Floats, shelves: Ahead, gammas: Sequence[float], out: Floats) -> Floats:
        prices = self.prepare(shelves)
        return self._run(prices._replace(remembered=prices.faced), gammas[0], state.copy(), out)


def _gap(call: Node) -> list[ReferenceGap]:
    given = bind_arguments(call, "column", "gamma", required=1)
    column = word(call, given["column"])
    gamma = Smoothing.from_option(f"reference({column})", call, given.get("gamma"))
    return [ReferenceGap(call.value, column, gamma)]


CALLS: Calls = {"gain": _gap, "loss": _gap}
