"""Households followed into the future, one purchase a period, with their choices feeding back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from brandchoice.analysis.changes import AVAILABLE, Change
from brandchoice.analysis.fitted import data_of
from brandchoice.analysis.futures import projected, resized
from brandchoice.analysis.paths import Stage
from brandchoice.analysis.setting import Setting
from brandchoice.analysis.uncertainty import parameter_draws
from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.households import Threads
from brandchoice.estimation.result import Fit
from brandchoice.kernels.paths import Tastes
from brandchoice.options import whole_number
from brandchoice.terms.grid import Grid

Shelves = Literal["sampled", "last"] | Panel
PATHS = 100_000  # by default; fewer where each occasion has over 20 offers
MOST_PERIODS = 1_000
HOUSEHOLDS_FOR_ERRORS = 2_000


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
        self.fit = fit
        self.seed = whole_number("seed", seed)
        self.for_errors = for_errors
        panel = data_of(fit, panel)
        paths = usual_paths(panel) if paths is None else whole_number("paths", paths, 1, 10**8)
        if panel.choice is None and not isinstance(shelves, Panel):
            shelves = panel
        wanted = -(-paths // 64)  # households, each with 64 paths
        if for_errors:
            wanted = most = min(HOUSEHOLDS_FOR_ERRORS, -(-paths // 50))
        if isinstance(shelves, Panel):
            known = Setting.of(
                fit, replace(shelves, choice=None), history=None if panel.choice is None else panel
            )
            self.setting, self.scale = resized(known, wanted, most)
        else:
            self.setting, self.scale = projected(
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
        stage = part.stage.edited(grid, offered)
        totals = np.zeros((2, self.periods, grid.n_alternatives + 1, self.thetas.shape[1]))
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


def caveats(fit: Fit) -> tuple[str, ...]:
    if not fit.feeds_back or fit.likelihood.has_brand_tastes:
        return ()
    return (
        "This treats loyalty as causal: the model has no control for lasting differences in households' "
        "brand tastes, so it reads all repeat buying as the effect of past purchases, and may overstate how "
        "long effects last. Random brand constants or latent classes add that control.",
    )
