"""Households followed into the future, one purchase a period, with their choices feeding back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from brandchoice.analysis.fitted import data_of
from brandchoice.analysis.paths import Stage
from brandchoice.analysis.setting import Setting, warmup_ends
from brandchoice.analysis.uncertainty import parameter_draws
from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.data.arrays import ranges
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.households import Threads
from brandchoice.estimation.result import Fit
from brandchoice.kernels.paths import Tastes
from brandchoice.options import finite_number, names_of, settle, whole_number
from brandchoice.terms.grid import Grid, Sample

Shelves = Literal["sampled", "last"] | Panel
AVAILABLE = "available"
PATHS = 100_000  # by default; fewer where each occasion has over 20 offers
MOST_PERIODS = 1_000
HOUSEHOLDS_FOR_ERRORS = 2_000
MOST_OFFERS = 20_000_000  # past this, a sample of the households stands in for them all


@dataclass(frozen=True)
class Change:
    """Sets, shifts or scales a column for some brands. The column "available" can be set to 0.

    `periods` gives the first and the last, counted from 1. By default the change lasts.
    """

    column: str
    brands: str | Sequence[str]
    to: float | None = None
    add: float | None = None
    scale: float | None = None
    periods: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        given = {
            name: finite_number(name, v)
            for name in ("to", "add", "scale")
            if (v := getattr(self, name)) is not None
        }
        if len(given) != 1:
            raise BrandChoiceError("A change needs exactly one of `to`, `add` and `scale`.")
        if self.column == AVAILABLE and self.to != 0:
            raise BrandChoiceError(
                "Availability can only be set to 0. To add a brand, give `shelves` that offer it."
            )
        if self.periods is not None:
            if not (isinstance(self.periods, Sequence) and len(self.periods) == 2):
                raise BrandChoiceError("`periods` must be a first and a last, such as (1, 4).")
            whole_number(
                "the last period", self.periods[1], whole_number("the first period", self.periods[0], 1)
            )
        settle(self, brands=names_of("brands", self.brands), **given)

    def applied(self, values: Floats) -> Floats | float:
        return (
            self.to
            if self.to is not None
            else values * (1.0 if self.scale is None else self.scale) + (self.add or 0.0)
        )


@dataclass(frozen=True)
class _Part:
    grid: Grid
    stage: Stage
    tastes: Tastes
    period: Ints


class Market:
    """Every run uses the same random numbers, so that differences between runs are precise.

    With `for_errors`, each path has its own draw of the parameters, and all share their luck. At
    `most` so many households are simulated.
    """

    def __init__(
        self,
        fit: Fit,
        panel: Panel | None,
        periods: int,
        shelves: Shelves,
        paths: int | None,
        seed: int,
        for_errors: bool = False,
        most: int = 10**9,
    ) -> None:
        self.fit, self.seed, self.for_errors = fit, whole_number("seed", seed), for_errors
        panel = data_of(fit, panel)
        paths = usual_paths(panel) if paths is None else whole_number("paths", paths, 1, 10**8)
        if panel.choice is None and not isinstance(shelves, Panel):
            shelves = panel
        wanted, most = (
            (min(HOUSEHOLDS_FOR_ERRORS, -(-paths // 50)),) * 2 if for_errors else (-(-paths // 64), most)
        )
        if isinstance(shelves, Panel):
            known = Setting.of(
                fit, replace(shelves, choice=None), history=None if panel.choice is None else panel
            )
            self.setting, self.scale = _resized(known, wanted, most)
        else:
            self.setting, self.scale = _projected(
                fit, panel, whole_number("periods", periods, 1, MOST_PERIODS), shelves, wanted, most, seed
            )
        span = self.setting.sample.span
        self.periods = int((span[:, 2] - span[:, 1]).max())
        lanes = 8 * -(-paths // (8 * len(span))) if fit.feeds_back or fit.likelihood.by_household else 1
        self.thetas = (
            parameter_draws(fit, seed) if for_errors else np.tile(fit.maximum.theta[:, None], min(lanes, 512))
        )
        self.parts = list(self.setting.each(self._part))

    def _part(self, grid: Grid) -> _Part:
        stage, past = self.setting.stage(grid)
        random = np.random.default_rng([self.seed, grid.households[0]])
        own = self.fit.likelihood.household_thetas(self.thetas, stage.chunk, past, random)
        return _Part(grid, stage, stage.tastes(self.thetas, own), stage.chunk.position)

    def run(self, changes: Sequence[Change] = (), price: str | None = None) -> Floats:
        """(2, periods, J, R) expected purchases and revenue, for the panel's number of households."""
        with Threads() as threads:
            totals = sum(threads.map(partial(self._run, changes, price), self.parts))
        result = np.asarray(totals)[:, :, :-1] * self.scale
        return result if self.for_errors else result.mean(axis=-1, keepdims=True)

    def _run(self, changes: Sequence[Change], price: str | None, part: _Part) -> Floats:
        chunk, design = part.stage.chunk, self.fit.likelihood.design
        edits: dict[str, Floats] = {}
        offered = chunk.offered
        for change in changes:
            where = self._where(change, part)
            if change.column == AVAILABLE:
                offered = offered & ~where
            else:
                name = match(change.column, design.columns) or change.column
                before = edits[name] if name in edits else part.grid.current(name)
                edits[name] = np.where(where, change.applied(before), before)
        if not offered.any(axis=0).all():
            raise BrandChoiceError("These changes leave some households with nothing to buy.")
        grid = part.grid.edited(edits, lasting=True)
        stage, totals = (
            part.stage.edited(grid, offered),
            np.zeros((2, self.periods, grid.n_alternatives + 1, self.thetas.shape[1])),
        )
        value = np.array(grid.current(price), order="C") if price else np.zeros(offered.shape)
        ledger = stage.ledger()._replace(period=part.period, value=value, units=totals[0], revenue=totals[1])
        stage.play(part.tastes, self.seed, ledger, shared_luck=self.for_errors)
        return totals

    def _where(self, change: Change, part: _Part) -> Bools:
        design = self.fit.likelihood.design
        listed = np.zeros(len(design.alternatives) + 1, np.bool_)
        listed[[design.find_alternative(brand) for brand in change.brands]] = True
        first, last = change.periods or (1, self.periods)
        if first > self.periods:
            raise BrandChoiceError(f"A change starts in period {first}, but there are only {self.periods}.")
        return listed.take(part.stage.chunk.alternative) & ((part.period >= first - 1) & (part.period < last))


def usual_paths(panel: Panel) -> int:
    return int(PATHS * min(1.0, 20 * panel.n_occasions / len(panel.offer_alternative)))


def _stand_ins(count: int, wanted: int, most: int, offers_each: float, seed: int) -> Ints:
    """Households to simulate: each several times if they are few, or a sample if they are very many."""
    most = min(most, max(1, int(MOST_OFFERS / offers_each)))
    if count > most:
        return np.sort(np.random.default_rng(seed).permutation(count)[:most])
    return np.repeat(
        np.arange(count),
        max(1, min(-(-wanted // count), most // count, int(MOST_OFFERS / 4 / offers_each / count))),
    )


def _resized(setting: Setting, wanted: int, most: int) -> tuple[Setting, float]:
    panel, span, anchor = setting.sample.panel, setting.sample.span, setting.sample.anchor
    chosen = _stand_ins(len(span), wanted, most, len(panel.offer_alternative) / len(span), 0)
    panel = panel.select_households(chosen)
    shift = panel.household_start[:-1] - span[chosen, 0]
    return replace(setting, sample=Sample(panel, span[chosen] + shift[:, None], anchor[chosen] + shift)), len(
        span
    ) / len(chosen)


def _projected(
    fit: Fit, panel: Panel, periods: int, shelves: str, wanted: int, most: int, seed: int
) -> tuple[Setting, float]:
    """Each household's past, then `periods` more occasions that repeat shelves that it has faced."""
    if shelves not in ("sampled", "last"):
        raise unknown("kind of shelves called", shelves, ("sampled", "last"))
    offers_each = len(panel.offer_alternative) * (1 / panel.n_households + periods / panel.n_occasions)
    chosen = _stand_ins(panel.n_households, wanted, most, offers_each, seed)
    begin, end = panel.household_start[chosen], panel.household_start[chosen + 1]
    lengths = (end - begin)[:, None]
    # Going through its past in a stride of the golden ratio covers a household's shelves evenly.
    places = (
        np.random.default_rng(seed).random((len(chosen), 1)) + np.arange(periods) * 0.6180339887498949
    ) % 1
    repeated = begin[:, None] + (
        places * lengths if shelves == "sampled" else lengths - 1 + 0 * places
    ).astype(np.int64)
    start = np.append(0, np.cumsum(end - begin + periods))
    first, order = start[:-1] + end - begin, np.empty(start[-1], np.int64)
    order[ranges(start[:-1], first)], order[ranges(first, start[1:])] = ranges(begin, end), repeated.ravel()
    longer = replace(
        panel.select_occasions(order), households=panel.households.gather(chosen), household_start=start
    )
    sample = Sample(
        longer,
        np.stack([start[:-1], first, start[1:]], axis=1),
        start[:-1] + warmup_ends(fit, panel)[chosen] - begin,
    )
    return Setting(fit, sample, fit.likelihood.by_household), panel.n_households / len(chosen)


def caveats(fit: Fit) -> tuple[str, ...]:
    if not fit.feeds_back or fit.likelihood.has_brand_tastes:
        return ()
    return (
        "This treats loyalty as causal: the model has no control for lasting differences in households' "
        "brand tastes, so it reads all repeat buying as the effect of past purchases, and may overstate how "
        "long effects last. Random brand constants or latent classes add that control.",
    )
