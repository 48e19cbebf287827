"""What households will face, as the simulator reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.paths import Feedback, Offers
from brandchoice.terms.design import Design
from brandchoice.terms.features import Feature
from brandchoice.terms.grid import Ahead
from brandchoice.terms.history.term import HistoryTerm


@dataclass(frozen=True)
class Roster:
    """A design's features, by how a simulation gets their values."""

    design: Design
    ordinary: list[Feature]  # from the shelf
    unfed: list[tuple[Feature, HistoryTerm]]  # from the shelves so far
    fed: list[tuple[Feature, HistoryTerm]]  # from the choices so far

    @classmethod
    def of(cls, design: Design) -> "Roster":
        history = [(feature, feature.history) for feature in design.features if feature.history]
        return cls(
            design,
            [feature for feature in design.features if not feature.history],
            [(feature, term) for feature, term in history if not term.feeds_back],
            [(feature, term) for feature, term in history if term.feeds_back],
        )


@dataclass(frozen=True)
class Shelves:
    roster: Roster
    grid: Ahead
    offers: Offers
    feedback: Feedback
    price: str | None  # the column that gives revenue

    @classmethod
    def of(
        cls, roster: Roster, grid: Ahead, price: str | None = None, period: Ints | None = None
    ) -> "Shelves":
        """`period` (n) says which row of the totals each occasion counts in. By default there is just one."""
        values = np.empty((len(roster.ordinary), *grid.alternative.shape))
        for column, feature in zip(values, roster.ordinary, strict=True):
            column[:] = feature.multiplier(grid, roster.design.survey)
        period = np.zeros(len(grid.occasion), np.int64) if period is None else period
        offers = Offers(grid.start, grid.alternative, values, grid.weight, period, _revenue(grid, price))
        return cls(roster, grid, offers, _feedback(roster, grid), price)

    @property
    def n_periods(self) -> int:
        return int(self.offers.period.max(initial=0)) + 1

    def edited(self, edits: Mapping[str, Floats], offered: Bools) -> "Shelves":
        """With other values (W, n) for some columns, and only what is `offered`."""
        roster, grid, values = self.roster, self.grid.edited(edits), self.offers.columns.copy()
        for column, feature in zip(values, roster.ordinary, strict=True):
            if feature.columns & set(edits):
                column[:] = feature.multiplier(grid, roster.design.survey)
        offers = self.offers._replace(
            columns=values,
            alternative=np.where(offered, grid.alternative, np.uint16(grid.n_alternatives)),
            price=_revenue(grid, self.price) if self.price in edits else self.offers.price,
        )
        stale = any(feature.columns & set(edits) for feature, _ in roster.fed)
        return replace(
            self, grid=grid, offers=offers, feedback=_feedback(roster, grid) if stale else self.feedback
        )


def _revenue(grid: Ahead, price: str | None) -> Floats:
    return np.array(grid.current(price), order="C") if price else np.zeros(grid.alternative.shape)


def _feedback(roster: Roster, grid: Ahead) -> Feedback:
    echoes, shape = [term.echo(grid) for _, term in roster.fed], grid.alternative.shape
    timed = np.array([echo.timed for echo in echoes], np.bool_)
    feedback = Feedback(
        level_of=np.array([echo.level_of for echo in echoes], np.int64).reshape(-1, grid.n_alternatives + 1),
        centre=np.zeros((len(echoes), max((len(echo.centre) for echo in echoes), default=0))),
        damping=np.array([echo.damping for echo in echoes], np.float64),
        lag=np.array([term.lag for _, term in roster.fed], np.int64),
        timed=timed,
        elapsed=grid.elapsed if timed.any() else np.zeros(shape[1]),
        stocked=grid.alternative,
        gate=np.empty((len(echoes), *shape)),
        multiplier=np.empty((len(echoes), *shape)),
    )
    for f, ((feature, _), echo) in enumerate(zip(roster.fed, echoes, strict=True)):
        feedback.centre[f, : len(echo.centre)] = echo.centre
        feedback.gate[f] = echo.gate
        feedback.multiplier[f] = feature.multiplier(grid, roster.design.survey) if feature.factors else 1.0
    return feedback
