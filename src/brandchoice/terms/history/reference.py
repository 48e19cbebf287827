"""Gains and losses against a reference price that smooths the prices a household has seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.kernels.habits import PRICES
from brandchoice.kernels.smoothing import reference_gaps
from brandchoice.terms.formula.syntax import Node, bind_arguments, word
from brandchoice.terms.grid import Ahead, Grid
from brandchoice.terms.history.term import Calls, Echo, HistoryTerm, Smoothing, Spans
from brandchoice.terms.span import Span


class Prices(NamedTuple):
    remembered: Floats  # (W, m)
    faced: Floats  # (W, n)
    alternative: Ints  # (W, m)
    chosen: Ints  # (n)
    span: Span
    n_alternatives: int


@dataclass(frozen=True)
class ReferenceGap(HistoryTerm):
    """How far the price is below its reference (`gain`) or above it (`loss`). Never negative."""

    side: str
    column: str
    gamma: Smoothing

    kinked = encloses = True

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
        return Prices(
            remembered, faced, grid.alternative, grid.modelled(grid.chosen), grid.span, grid.n_alternatives
        )

    def _run(self, prices: Prices, a: float, b: float, out: Floats, upward: bool = True) -> Floats:
        references = np.full((len(prices.span.begin), prices.n_alternatives, 4), np.nan)
        reference_gaps(*prices[:4], *prices.span, a, b, self._sign, upward, references, out)
        return references[:, :, 0]

    @property
    def _sign(self) -> float:
        return 1.0 if self.side == "gain" else -1.0

    def fill(self, prepared: Prices, gammas: Sequence[float], out: Floats) -> None:
        self._run(prepared, gammas[0], gammas[0], out)

    def enclose(self, prepared: Prices, spans: Spans, upward: bool, out: Floats) -> None:
        self._run(prepared, *spans[0], out, upward)

    def recall(self, prepared: Prices, gammas: Sequence[float]) -> Floats:
        past = prepared._replace(span=prepared.span._replace(end=prepared.span.first))
        return self._run(past, gammas[0], gammas[0], np.empty((3, len(past.faced), 0)))

    def echo(self, shelves: Ahead) -> Echo:
        return Echo(
            np.arange(shelves.n_alternatives + 1), PRICES, gate=shelves.current(self.column), sign=self._sign
        )


def _gap(call: Node) -> list[ReferenceGap]:
    given = bind_arguments(call, "column", "gamma", required=1)
    column = word(call, given["column"])
    gamma = Smoothing(f"reference({column})").stated_in(call, given.get("gamma"))
    return [ReferenceGap(call.value, column, gamma)]


CALLS: Calls = {"gain": _gap, "loss": _gap}
