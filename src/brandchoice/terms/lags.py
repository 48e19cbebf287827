"""History terms without a smoothing constant: earlier choices, and warm-up shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.terms.grid import Grid
from brandchoice.terms.history import Filter, HistoryTerm
from brandchoice.terms.syntax import Node, bind_arguments, word

MAX_LAGS = 100


@dataclass(frozen=True)
class Lag(HistoryTerm):
    """1 for the alternative bought `lag` purchases ago, if the column `only_if` was set for it then."""

    name: str
    lag: int = 1
    only_if: str | None = None

    @property
    def label(self) -> str:
        return self.name

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.only_if,) if self.only_if else ()

    def prepare(self, grid: Grid) -> Filter:
        plain = Filter.of(grid)
        purchase = np.arange(len(grid.occasion))
        source = purchase - (self.lag - 1)
        amount = plain.amount
        if self.only_if:
            amount = amount * (grid.numbers(self.only_if)[grid.chosen, purchase] != 0)
        exists = source >= grid.span[grid.owner, 0]
        source = np.maximum(source, 0)
        return replace(plain, bought=plain.bought[source], amount=amount[source] * exists)

    def fill(self, prepared: Filter, gammas: Sequence[float], out: Floats) -> None:
        prepared.run(0.0, 0.0, out)


@dataclass(frozen=True)
class InitialShare(HistoryTerm):
    """The household's warm-up shares: on every modelled purchase, or on the `at`-th alone."""

    at: int | None = None
    onward: bool = False  # also on those after the `at`-th

    @property
    def label(self) -> str:
        return "initial_share" if self.at is None else f"initial_share[{self.at}{'+' * self.onward}]"

    @property
    def needs_warmup(self) -> bool:
        return True

    def prepare(self, grid: Grid) -> tuple[Filter, Floats]:
        plain = Filter.of(grid)
        shares = plain.after_warmup(plain.shares(grid.span[:, 0], grid.span[:, 1]))
        return shares, self.applies(grid.modelled(np.arange(len(grid.owner)) - grid.span[grid.owner, 1]) + 1)

    def applies(self, position: np.ndarray) -> Floats:
        """1 where the term is in force, by position among a household's modelled purchases."""
        first = self.at or 1
        return (position >= first if self.at is None or self.onward else position == first).astype(float)

    def fill(self, prepared: tuple[Filter, Floats], gammas: Sequence[float], out: Floats) -> None:
        shares, in_force = prepared
        shares.run(1.0, 1.0, out)
        out[0] *= in_force


def _count(call: Node, argument: Node) -> int:
    if argument.kind != "number" or float(argument.value) not in range(1, MAX_LAGS + 1):
        raise BrandChoiceError(f"`{call.source}` needs a whole number from 1 to {MAX_LAGS}.")
    return int(float(argument.value))


def _last(call: Node) -> list[Lag]:
    given = bind_arguments(call, "column")
    if not given:
        return [Lag("last")]
    column = word(call, given["column"])
    return [Lag(f"last({column})", only_if=column)]


def _lags(call: Node) -> list[Lag]:
    count = _count(call, bind_arguments(call, "count", required=1)["count"])
    return [Lag(f"lags[{lag}]", lag) for lag in range(1, count + 1)]


def _initial_share(call: Node) -> list[InitialShare]:
    given = bind_arguments(call, "count")
    if not given:
        return [InitialShare()]
    count = _count(call, given["count"])
    return [InitialShare(at, onward=at == count) for at in range(1, count + 1)]


CALLS = {"last": _last, "lags": _lags, "initial_share": _initial_share}
