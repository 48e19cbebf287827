"""Households followed into the future, one purchase a period, with their choices feeding back."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np

from brandchoice.applying.application import Application, applied
from brandchoice.applying.setting import Setting
from brandchoice.arrays import Floats, Ints
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, listing, unknown
from brandchoice.estimation.estimate import Estimate
from brandchoice.execution.households import Workers
from brandchoice.kernels.habits import State
from brandchoice.kernels.paths import Outcome
from brandchoice.models.likelihood import Likelihood
from brandchoice.options import whole_number
from brandchoice.reading.dataset import Dataset
from brandchoice.reading.groups import Data
from brandchoice.simulation.futures import StandIns
from brandchoice.simulation.shelves import Shelves
from brandchoice.simulation.simulator import Cohort, Simulator

Outlook = Literal["sampled", "last"] | Data  # what households will face
Edit = Callable[[Shelves], Shelves]
PATHS = 100_000  # by default; fewer where each occasion has over 20 offers
OFFERS_PER_PART = 1 << 16
MOST_PERIODS = 1_000
HOUSEHOLDS_FOR_ERRORS = 2_000


@dataclass(frozen=True)
class Horizon:
    """What every market for one question shares."""

    application: Application
    repeats: str | None  # as in `StandIns`
    periods: int
    paths: int
    seed: int
    price: str | None


@contextmanager
def horizon_of(
    fit: Estimate,
    panel: Data | None,
    workers: Workers,
    periods: int,
    shelves: Outlook,
    paths: int | None,
    seed: int,
    price: str | None = None,
    extra: Sequence[str] = (),
) -> Iterator[Horizon]:
    """Its `price` is None if the data has no such column. `extra` are more columns to read."""
    given = shelves if isinstance(shelves, Panel | Dataset) else None
    if given is None and shelves not in ("sampled", "last"):
        raise unknown("kind of shelves called", shelves, ("sampled", "last"))
    check_nests(fit)
    periods, seed = whole_number("periods", periods, 1, MOST_PERIODS), whole_number("seed", seed)
    paths = None if paths is None else whole_number("paths", paths, 1, 10**8)
    with applied(
        fit, panel, workers, shelves=given, extra=[price, *extra] if price else extra, predicting=False
    ) as application:
        census, repeats = application.census, str(shelves) if application.has_choices else None
        yield Horizon(
            application,
            repeats,
            periods if repeats else int(census.roll.modelled.max()),
            paths or int(PATHS * min(1.0, 20 * census.occasions / census.offers)),
            seed,
            price and match(price, [*fit.likelihood.design.columns, *census.variables]),
        )


@dataclass(frozen=True)
class _Part:
    simulator: Simulator
    state: State
    shelves: Shelves
    unchanged: Outcome | None  # without carry-over, the choices that make the history whatever changes


class Market:
    """Every run uses the same random numbers, so that differences between runs are precise.

    With `for_errors`, each path has its own draw of the parameters, and all share their luck. At
    `most` so many households are simulated.
    """

    def __init__(
        self,
        horizon: Horizon,
        fit: Estimate,
        carries_over: bool = True,
        for_errors: bool = False,
        most: int = 10**9,
    ) -> None:
        self.horizon, self.fit, self.carries_over, self.for_errors = horizon, fit, carries_over, for_errors
        application, paths, likelihood = horizon.application, horizon.paths, fit.likelihood
        wanted = -(-paths // 64)  # households, each with 64 paths
        if for_errors:
            wanted = most = min(HOUSEHOLDS_FOR_ERRORS, -(-paths // 50))
        stand_ins = StandIns.of(
            application.census, horizon.repeats, horizon.periods, wanted, most, horizon.seed
        )
        self.scale = len(application.census.roll) / stand_ins.count
        lanes = 8 * -(-paths // (8 * stand_ins.count)) if fit.feeds_back or likelihood.by_household else 1
        thetas = (
            fit.uncertainty.draws(horizon.seed)
            if for_errors
            else np.tile(fit.maximum.theta[:, None], min(lanes, 512))
        )
        self.parts = application.settings.chunks(
            partial(stand_ins.split, OFFERS_PER_PART),
            partial(_part, likelihood, thetas, stand_ins, horizon.price, for_errors, carries_over),
            "within budget",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            self.parts.close()

    def run(self, *edits: Edit) -> Floats:
        """(edits, 2, periods, J, R) expected purchases and revenue, for the panel's number of households."""
        totals = self.parts.totals(
            [partial(_run, edit, self.horizon.periods, self.for_errors) for edit in edits]
        )
        return np.array(totals)[..., :-1, :] * self.scale


def _part(
    likelihood: Likelihood,
    thetas: Floats,
    stand_ins: StandIns,
    price: str | None,
    shared_luck: bool,
    carries_over: bool,
    piece: tuple[Setting, Ints, Ints],
) -> _Part:
    past, ahead, streams = stand_ins.laid_out(*piece)
    cohort = Cohort(likelihood, past, likelihood.by_household, streams)
    simulator, state = cohort.start(thetas, stand_ins.lot.seed, shared_luck)
    shelves = Shelves.of(cohort.design, ahead, price, ahead.since(ahead.span.begin))
    return _Part(simulator, state, shelves, None if carries_over else simulator.step(state, shelves)[1])


def _run(edit: Edit, periods: int, each_path: bool, part: _Part) -> Floats:
    shelves = edit(part.shelves)
    if part.unchanged is not None:
        shelves = shelves.with_gates_of(part.shelves)
    outcome = part.simulator.step(part.state, shelves, part.unchanged)[1]
    return padded(np.array([outcome.units, outcome.revenue]), periods, each_path)


def padded(totals: Floats, periods: int, each_path: bool) -> Floats:
    """(measures, periods, J + 1, R or 1) from totals that may end early."""
    whole = np.zeros((len(totals), periods, totals.shape[2], totals.shape[3] if each_path else 1))
    whole[:, : totals.shape[1]] = totals if each_path else totals.mean(axis=-1, keepdims=True)
    return whole


def unsound_nests(fit: Estimate) -> list[str]:
    return [name for name, scale in fit.nests.items() if scale > 1]


def check_nests(fit: Estimate) -> None:
    if names := unsound_nests(fit):
        raise BrandChoiceError(
            f"{listing(names)} is above 1, so in this model a brand can gain from its nest-mate's promotion, "
            "and lose from its delisting. No decision should rest on that. Use other nests, or none."
        )
