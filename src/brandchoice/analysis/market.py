"""Households followed into the future, one purchase a period, with their choices feeding back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from brandchoice.analysis.changes import AVAILABLE, Change
from brandchoice.analysis.futures import projected, resized
from brandchoice.analysis.paths import Stage
from brandchoice.analysis.setting import Setting
from brandchoice.analysis.tastes import Basis
from brandchoice.analysis.uncertainty import parameter_draws
from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, listing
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
    unchanged: Ints | None  # without carry-over, the choices that make the history whatever changes


class Market:
    """Every run uses the same random numbers, so that differences between runs are precise.

    With `for_errors`, each path has its own draw of the parameters, and all share their luck. At
    `most` so many households are simulated.
    """

    def __init__(
        self,
        basis: Basis,
        panel: Panel | None,
        periods: int,
        shelves: Shelves,
        paths: int | None,
        seed: int,
        for_errors: bool = False,
        most: int = 10**9,
        price: str | None = None,
    ) -> None:
        self.fit = fit = basis.fit
        self.carries_over, self.price = basis.carries_over, price
        self.seed = whole_number("seed", seed)
        self.for_errors = for_errors
        check_nests(fit)
        extra = [price] if price else []
        known = Setting.known(fit, panel, extra=extra)
        paths = usual_paths(known.own) if paths is None else whole_number("paths", paths, 1, 10**8)
        wanted = -(-paths // 64)  # households, each with 64 paths
        if for_errors:
            wanted = most = min(HOUSEHOLDS_FOR_ERRORS, -(-paths // 50))
        if isinstance(shelves, Panel):
            known = (
                Setting.known(fit, replace(shelves, choice=None), extra=extra)
                if known.own.choice is None
                else known.followed_by(shelves, extra)
            )
        if known.own.choice is None:
            self.setting, self.scale = resized(known, wanted, most)
        else:
            periods = whole_number("periods", periods, 1, MOST_PERIODS)
            self.setting, self.scale = projected(known, periods, str(shelves), wanted, most, seed)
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
        tastes = stage.tastes(self.thetas, own)
        unchanged = None if self.carries_over else stage.slots_drawn(tastes, self.seed, self.for_errors)
        return _Part(grid, stage, tastes, stage.chunk.position, unchanged)

    def run(self, changes: Sequence[Change] = ()) -> Floats:
        """(2, periods, J, R) expected purchases and revenue, for the panel's number of households."""
        with Threads() as threads:
            totals = sum(threads.map(partial(self._run, changes), self.parts))
        result = np.asarray(totals)[:, :, :-1] * self.scale
        return result if self.for_errors else result.mean(axis=-1, keepdims=True)

    def _run(self, changes: Sequence[Change], part: _Part) -> Floats:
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
        price = self.price
        if (
            price in edits
            and (negative := offered & (edits[price] < np.minimum(part.grid.current(price), 0))).any()
        ):
            raise BrandChoiceError(
                f"These changes make the `{price}` of `{design.alternatives[chunk.alternative[negative][0]]}`"
                f" negative, as low as {edits[price][negative].min():g}. Use a smaller cut, or `scale`."
            )
        grid = part.grid.edited(edits, lasting=True)
        stage = part.stage.edited(grid, offered)
        totals = np.zeros((2, self.periods, grid.n_alternatives + 1, self.thetas.shape[1]))
        value = np.array(grid.current(price), order="C") if price else np.zeros(offered.shape)
        ledger = stage.ledger()._replace(period=part.period, value=value, units=totals[0], revenue=totals[1])
        if part.unchanged is not None:
            stage = replace(stage, feedback=stage.feedback._replace(gate=part.stage.feedback.gate))
            ledger = ledger._replace(picks=part.unchanged, replay=True)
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


def unsound_nests(fit: Fit) -> list[str]:
    return [name for name, scale in fit.nests.items() if scale > 1]


def check_nests(fit: Fit) -> None:
    if names := unsound_nests(fit):
        raise BrandChoiceError(
            f"{listing(names)} is above 1, so in this model a brand can gain from its nest-mate's promotion, "
            "and lose from its delisting. No decision should rest on that. Use other nests, or none."
        )
