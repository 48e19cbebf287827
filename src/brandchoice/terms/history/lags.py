"""History terms without a smoothing constant: earlier choices, and warm-up shares."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, takewhile

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.errors import BrandChoiceError
from brandchoice.kernels.habits import NOTHING
from brandchoice.terms.formula.syntax import Node, bind_arguments, word
from brandchoice.terms.grid import Ahead, Grid
from brandchoice.terms.history.filter import Filter, level_codes
from brandchoice.terms.history.term import Calls, Context, Echo, HistoryTerm

MAX_LAGS = 100


@dataclass(frozen=True)
class Lag(HistoryTerm):
    """1 for the alternative bought `lag` purchases ago, or for all that share its `attribute`, if the column
    `only_if` was set for it then."""

    name: str
    lag: int = 1
    only_if: str | None = None
    alone: bool = True
    attribute: str | None = None
    level_of: Ints | None = field(default=None, compare=False)  # set by `bind`

    feeds_back = True

    @property
    def label(self) -> str:
        return self.name

    @property
    def is_plain(self) -> bool:
        return self.only_if is None and self.attribute is None

    @property
    def family(self) -> str:
        return self.name if self.alone else "lags"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.only_if,) if self.only_if else ()

    @property
    def attributes(self) -> tuple[str, ...]:
        return (self.attribute,) if self.attribute else ()

    @property
    def remembers_unseen(self) -> bool:
        return self.only_if is None

    def bind(self, context: Context) -> Lag:
        return replace(self, level_of=level_codes(context.survey, self.attribute))

    def unseen_weights(self, gamma: Floats | float, age: Ints) -> Floats:
        weight = (age < self.lag) + 0.0 * gamma
        return np.array([weight, 0 * weight, 0 * weight])

    def was_set(self, grid: Grid) -> Bools | None:
        if self.only_if is None:
            return None
        return grid.numbers(self.only_if)[grid.chosen, np.arange(len(grid.occasion))] != 0

    def prepare(self, grid: Grid) -> Filter:
        plain, counted = Filter.of(grid, self.level_of), self.was_set(grid)
        return (plain if counted is None else replace(plain, amount=plain.amount * counted)).delayed(self.lag)

    def recall(self, prepared: Filter, gammas: Sequence[float]) -> Floats:
        return prepared.state_at(prepared.span.first, 0.0)[:, 0]

    def echo(self, shelves: Ahead) -> Echo:
        gate = (shelves.current(self.only_if) != 0).astype(float) if self.only_if else 1.0
        assert self.level_of is not None
        return Echo(self.level_of, gate=gate)

    def fill(self, prepared: Filter, gammas: Sequence[float], out: Floats) -> None:
        prepared.run(0.0, 0.0, out)


def unbroken_lags(terms: Iterable[HistoryTerm]) -> tuple[str, ...]:
    """The labels of those that weight the last choice, the one before, and so on without a gap."""
    labels = {term.lag: term.label for term in terms if isinstance(term, Lag) and term.is_plain}
    return tuple(labels[lag] for lag in takewhile(labels.__contains__, count(1)))


@dataclass(frozen=True)
class InitialShare(HistoryTerm):
    """The household's warm-up shares: on every modelled purchase, or on the `at`-th alone."""

    at: int | None = None
    onward: bool = False  # also on those after the `at`-th
    first_only: bool = False  # the shares of the first purchase alone

    @property
    def label(self) -> str:
        if self.first_only:
            return "first"
        return "initial_share" if self.at is None else f"initial_share[{self.at}{'+' * self.onward}]"

    @property
    def family(self) -> str:
        return "first" if self.first_only else "initial_share"

    @property
    def needs_warmup(self) -> bool:
        return True

    def shares(self, grid: Grid) -> Floats:
        """(H, J)."""
        begin = grid.span.begin
        return Filter.of(grid).shares(
            begin, np.minimum(begin + 1, grid.anchor) if self.first_only else grid.anchor
        )

    def prepare(self, grid: Grid) -> tuple[Filter, Floats]:
        shares = Filter.of(grid).after_warmup(self.shares(grid))
        position, (first, last) = grid.since(grid.anchor) + 1, self._window
        return shares, ((position >= first) & (position <= last)).astype(float)

    @property
    def _window(self) -> tuple[int, int]:
        """The first and last of a household's modelled purchases on which it is in force."""
        return self.at or 1, 2**40 if self.at is None or self.onward else self.at

    def fill(self, prepared: tuple[Filter, Floats], gammas: Sequence[float], out: Floats) -> None:
        shares, in_force = prepared
        shares.run(1.0, 1.0, out)
        out[0] *= in_force

    def recall(self, prepared: tuple[Filter, Floats], gammas: Sequence[float]) -> Floats:
        return np.asarray(prepared[0].initial)

    def echo(self, shelves: Ahead) -> Echo:
        return Echo(np.arange(shelves.n_alternatives + 1), NOTHING, window=self._window)


def covering_shares(terms: Iterable[HistoryTerm], first_only: bool) -> tuple[str, ...]:
    """The labels of those that add up to the warm-up's shares on every modelled purchase, if any do."""
    labels, due = list[str](), 1
    for term in (each for each in terms if isinstance(each, InitialShare) and each.first_only == first_only):
        if (term.at or 1) == due:
            labels, due = [*labels, term.label], due + 1
            if term.at is None or term.onward:
                return tuple(labels)
    return ()


def _count(call: Node, argument: Node) -> int:
    if argument.kind != "number" or float(argument.value) not in range(1, MAX_LAGS + 1):
        raise BrandChoiceError(f"`{call.source}` needs a whole number from 1 to {MAX_LAGS}.")
    return int(float(argument.value))


def _last(call: Node) -> list[Lag]:
    given = bind_arguments(call, "column", "by", "back")
    column, by = (word(call, given[name]) if name in given else None for name in ("column", "by"))
    back = _count(call, given["back"]) if "back" in given else 1
    options = ", ".join(filter(None, [column, by and f"by={by}", f"back={back}" * (back > 1)]))
    return [Lag(f"last({options})" if options else "last", back, column, attribute=by)]


def _lags(call: Node) -> list[Lag]:
    size = _count(call, bind_arguments(call, "count", required=1)["count"])
    return [Lag(f"lags[{lag}]", lag, alone=False) for lag in range(1, size + 1)]


def _initial_share(call: Node) -> list[InitialShare]:
    given = bind_arguments(call, "count")
    if not given:
        return [InitialShare()]
    size = _count(call, given["count"])
    return [InitialShare(at, onward=at == size) for at in range(1, size + 1)]


def _first(call: Node) -> list[InitialShare]:
    bind_arguments(call)
    return [InitialShare(first_only=True)]


CALLS: Calls = {"first": _first, "last": _last, "lags": _lags, "initial_share": _initial_share}
