"""The terms of whether and how much to buy, and levels that move with time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.errors import BrandChoiceError
from brandchoice.kernels.habits import SUPPLY, TRIPS, UNITS, VALUE
from brandchoice.kernels.smoothing import stock_levels
from brandchoice.kernels.supply import supply_levels
from brandchoice.terms.formula.syntax import Node, bind_arguments
from brandchoice.terms.grid import Ahead, Grid
from brandchoice.terms.history.filter import Filter
from brandchoice.terms.history.term import Calls, Echo, HistoryTerm, Smoothing
from brandchoice.terms.parameters import CONSTANTS
from brandchoice.terms.span import Span

VALUE_COLUMN = " value"  # no column's name starts with a space once it has been read
SHORTEST_HALF_LIFE = 0.5  # days
RATE = math.log(2) / SHORTEST_HALF_LIFE
SLOWEST_PACE = 0.99  # at 1 it would never move, and so would be the constant
PRIOR_DAYS = 30.0  # of the average household's buying, from which each one's rate starts
OPENING_HALF_LIFE = 14.0  # days
YEAR = 365.25
EVEN_STEPS = 4  # of drift, before they start to widen
FEWEST_DAYS_FOR_SEASON = 48 * 7


@dataclass(frozen=True)
class Period:
    """What these terms need to know of the trips that were modelled."""

    first_day: float = 0.0
    last_day: float = YEAR
    purchase_rate: float = 0.0
    daily_units: float = 1.0  # for each household


class HalfLife(Smoothing):
    """Held as γ = 1 - shortest / half-life, so that the search's scale from 0 to 1 covers every half-life."""

    @property
    def name(self) -> str:
        return f"{self.term}.half_life"

    @staticmethod
    def days(gamma: np.ndarray) -> np.ndarray:
        never = gamma.real >= 1
        return np.where(never, np.inf, SHORTEST_HALF_LIFE / (1 - gamma + never))


def _one_level(grid: Grid) -> Ints:
    return np.append(np.zeros(grid.n_alternatives, np.int64), 1)


def _units(grid: Grid) -> Floats:
    return np.asarray(grid.sample.panel.units)[grid.occasion].astype(float)


@dataclass(frozen=True)
class Value(HistoryTerm):
    """How much better today's shelf is than the usual one, in units of utility."""

    label = "value"

    def prepare(self, grid: Grid) -> Grid:
        return grid

    def fill(self, prepared: Grid, gammas: Sequence[float], out: Floats) -> None:
        out[0] = prepared.sample.panel.occasions[VALUE_COLUMN].to_numpy()[
            prepared.modelled(prepared.occasion)
        ]

    def recall(self, prepared: Grid, gammas: Sequence[float]) -> Floats:
        return np.zeros((prepared.n_households, 1))

    def echo(self, shelves: Ahead) -> Echo:
        return Echo(_one_level(shelves), VALUE)


@dataclass(frozen=True)
class Stock(HistoryTerm):
    """log(1 + S), where S is the units bought before, halving every half-life."""

    half_life: HalfLife
    label = "stock"

    @property
    def smoothing(self) -> tuple[Smoothing, ...]:
        return (self.half_life,)

    @property
    def limits(self) -> tuple[float, float]:
        """With a free sign, a long half-life would stand in for needs that drift, and deals would seem to
        build demand."""
        return -np.inf, np.inf if self.half_life.mode == "fixed" else 0.0

    def retention(self, gamma: Any) -> Any:
        return np.exp(RATE * (gamma - 1))

    def prepare(self, grid: Grid) -> tuple[Floats, Floats, Span]:
        return _units(grid), RATE * grid.elapsed, grid.span

    def fill(self, prepared: tuple[Floats, Floats, Span], gammas: Sequence[float], out: Floats) -> None:
        units, reach, span = prepared
        stock_levels(units, reach, *span, gammas[0], np.empty(len(span.begin)), out.reshape(3, -1))

    def recall(self, prepared: tuple[Floats, Floats, Span], gammas: Sequence[float]) -> Floats:
        (units, reach, (begin, first, _)), final = prepared, np.empty(len(prepared[2].begin))
        stock_levels(units, reach, begin, first, first, gammas[0], final, np.empty((3, 0)))
        return final[:, None]

    def echo(self, shelves: Ahead) -> Echo:
        return Echo(_one_level(shelves), UNITS, timed=True)


@dataclass(frozen=True)
class Supply(HistoryTerm):
    """log(1 + fortnights of supply at home). A pack holds a light user back for longer than a heavy one."""

    daily_units: float
    label = "supply"
    limits = (-np.inf, 0.0)

    def prepare(self, grid: Grid) -> tuple[Floats, Floats]:
        state, levels = np.zeros((grid.n_households, 3)), np.empty(len(grid.occasion))
        state[:, 1:] = self.daily_units * PRIOR_DAYS, PRIOR_DAYS
        units, (begin, first, end) = _units(grid), grid.span
        supply_levels(units, grid.elapsed, begin, first, state, levels)
        supply_levels(units, grid.elapsed, first, end, state.copy(), levels)
        return grid.modelled(levels), state

    def fill(self, prepared: tuple[Floats, Floats], gammas: Sequence[float], out: Floats) -> None:
        out[0] = prepared[0]

    def recall(self, prepared: tuple[Floats, Floats], gammas: Sequence[float]) -> Floats:
        return prepared[1]

    def echo(self, shelves: Ahead) -> Echo:
        return Echo(3 * _one_level(shelves), SUPPLY)


@dataclass(frozen=True)
class Pace(HistoryTerm):
    """The smoothed share of the household's recent trips with a purchase."""

    gamma: Smoothing
    start: float
    label = "pace"
    limits = (0.0, np.inf)

    @property
    def smoothing(self) -> tuple[Smoothing, ...]:
        return (self.gamma,)

    def prepare(self, grid: Grid) -> Filter:
        return replace(
            Filter.of(grid, _one_level(grid)), amount=np.minimum(_units(grid), 1.0), initial=self.start
        )

    def fill(self, prepared: Filter, gammas: Sequence[float], out: Floats) -> None:
        prepared.run(gammas[0], gammas[0], out)

    def recall(self, prepared: Filter, gammas: Sequence[float]) -> Floats:
        return prepared.state_at(prepared.span.first, gammas[0])[:, 0]

    def echo(self, shelves: Ahead) -> Echo:
        return Echo(_one_level(shelves), TRIPS)


class _OfTime(HistoryTerm):
    remembers = False

    def fill(self, prepared: Floats | float, gammas: Sequence[float], out: Floats) -> None:
        out[0] = prepared


@dataclass(frozen=True)
class Constant(_OfTime):
    label = CONSTANTS

    def prepare(self, grid: Grid) -> float:
        return 1.0


@dataclass(frozen=True)
class Opening(_OfTime):
    """Stands for the stock that a household had when its data began, and fades from 1."""

    label = "opening"

    def prepare(self, grid: Grid) -> Floats:
        began = grid.sample.days[grid.sample.span.begin[grid.households]]
        return 0.5 ** (grid.modelled(grid.days - began[grid.owner]) / OPENING_HALF_LIFE)


@dataclass(frozen=True)
class Season(_OfTime):
    cycles: int  # a year
    wave: Literal["sin", "cos"]
    family = "season"

    @property
    def label(self) -> str:
        return f"season[{self.wave} {self.cycles}]"

    def prepare(self, grid: Grid) -> Floats:
        return getattr(np, self.wave)(2 * np.pi * self.cycles / YEAR * grid.modelled(grid.days))


@dataclass(frozen=True)
class Drift(_OfTime):
    """The level some steps before the period's end, against that at the end, which then holds."""

    knots: tuple[float, ...]
    back: int
    family = "drift"

    @property
    def label(self) -> str:
        return f"drift[{self.back}]"

    def prepare(self, grid: Grid) -> Floats:
        return np.interp(grid.modelled(grid.days), self.knots, np.eye(len(self.knots))[-1 - self.back])


def _number(call: Node, name: str, default: float, least: float, most: float) -> float:
    option = bind_arguments(call, name).get(name)
    if option is not None and not (option.kind == "number" and least <= float(option.value) <= most):
        raise BrandChoiceError(f"In `{call.source}`, `{name}` must be a number from {least:g} to {most:,g}.")
    return default if option is None else float(option.value)


def _plain(term: HistoryTerm, call: Node) -> list[HistoryTerm]:
    bind_arguments(call)
    return [term]


def _stock(call: Node) -> list[Stock]:
    gamma = 1 - SHORTEST_HALF_LIFE / _number(call, "half_life", 7.0, SHORTEST_HALF_LIFE, 100_000)
    return [Stock(HalfLife("stock", "fixed" if call.children else "free", gamma))]


def _pace(period: Period, call: Node) -> list[Pace]:
    gamma = _number(call, "gamma", 0.8, 0, SLOWEST_PACE)
    return [
        Pace(
            Smoothing("pace", "fixed" if call.children else "free", gamma, SLOWEST_PACE), period.purchase_rate
        )
    ]


def _season(period: Period, call: Node) -> list[Season]:
    if (days := period.last_day - period.first_day) < FEWEST_DAYS_FOR_SEASON:
        raise BrandChoiceError(
            f"`season()` needs about a year of trips, and these cover {days / 7:.0f} weeks. Use `drift()`, "
            f"or a "
            "column of your own."
        )
    waves: tuple[Literal["sin", "cos"], ...] = ("sin", "cos")
    return [Season(k + 1, wave) for k in range(int(_number(call, "cycles", 1, 1, 12))) for wave in waves]


def _drift(period: Period, call: Node) -> list[Drift]:
    steps = max(1, round((period.last_day - period.first_day) / 7 / _number(call, "weeks", 13, 2, 1000)))
    ago = np.arange(steps + 1)
    if not call.children:  # a forecast needs no fine level for the distant past, and each knot is a column
        widening = EVEN_STEPS - 2 + 2 ** np.arange(2, steps.bit_length())
        ago = np.unique([*ago[: EVEN_STEPS + 1], *widening[widening < 0.8 * steps], steps])
    knots = tuple(np.linspace(period.first_day, period.last_day, steps + 1)[steps - ago[::-1]].tolist())
    return [Drift(knots, back) for back in range(1, len(knots))]


def calls_for(period: Period) -> Calls:
    return {
        "value": partial(_plain, Value()),
        "supply": partial(_plain, Supply(period.daily_units)),
        "opening": partial(_plain, Opening()),
        "stock": _stock,
        "pace": partial(_pace, period),
        "season": partial(_season, period),
        "drift": partial(_drift, period),
    }
