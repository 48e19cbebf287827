"""Which purchases are held out: those that weren't fitted, or else some that a refit leaves out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from brandchoice.applying.census import Lot, Roll
from brandchoice.applying.lookup import coded
from brandchoice.applying.setting import Setting
from brandchoice.arrays import Ints
from brandchoice.data.arrays import ranges
from brandchoice.data.footprint import Clock, Footprint, clock_of
from brandchoice.data.panel import Panel
from brandchoice.data.streams import streams_of
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.specification import Specification
from brandchoice.options import finite_number
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Sample, nothing_to_model
from brandchoice.terms.span import Span

By = Literal["purchases", "households"]


@dataclass(frozen=True)
class Unfitted:
    """Each household's purchases after those that were fitted, or else those before."""

    specification: Specification
    footprint: Footprint | None  # without one, only what follows the period is sure to be new
    with_choices: bool  # whether the footprint has them

    @classmethod
    def of(cls, fit: Estimate, data: Data, clock: Clock) -> Unfitted:
        if data is fit.panel or not isinstance(fit.panel, Panel):
            return cls(fit.specification, None if data is fit.panel else fit.kept_footprint, False)
        return cls(
            fit.specification,
            fit.specification.footprint(fit.panel, clock == clock_of(fit.panel), choices=True),
            True,
        )

    def __call__(self, setting: Setting) -> tuple[Ints, Ints]:
        panel, span = setting.own, span_of(self.specification, setting.own)
        first, end = span.end, panel.household_start[1:]
        if self.footprint is not None:
            found = self.footprint.find_in(panel, self.specification.columns, self.with_choices)
            earliest, last = (span.begin + each for each in found)
            first, end = np.where(last < end, last, span.begin), np.where(last < end, end, earliest)
        # A household with a history has had its warm-up.
        return np.where(setting.earlier > 0, first, np.maximum(first, span.first)), end

    def counts(self, setting: Setting) -> Ints:
        """How many there are, and how many households have some before the period's end."""
        first, end = self(setting)
        return np.array(
            [np.maximum(end - first, 0).sum(), (first < span_of(self.specification, setting.own).end).sum()]
        )


@dataclass(frozen=True)
class LeftOut:
    specification: Specification
    share: float
    lot: Lot | None  # of households; without one, each household's last purchases

    @classmethod
    def of(
        cls, specification: Specification, roll: Roll, by: By | None, holdout: float, seed: int
    ) -> LeftOut:
        share = finite_number("holdout", holdout, 0.01, 0.9)
        if not roll.modelled.any():
            raise nothing_to_model()
        if by == "purchases" or (by is None and np.median(roll.modelled[roll.modelled > 0]) >= 5):
            return cls(specification, share, None)
        if (count := round(share * len(roll))) == len(roll):
            raise BrandChoiceError("There are too few households to hold any out.")
        return cls(specification, share, roll.lot(count, seed))

    @property
    def words(self) -> str:
        which = (
            f"a random {self.share:.0%} of the households"
            if self.lot
            else f"the last {self.share:.0%} of each household's purchases"
        )
        return f"{which}, after refitting on the rest"

    def _cut(self, panel: Panel) -> tuple[Span, Ints, Ints]:
        """The span, and in it where what is kept ends and what is held out begins."""
        span = span_of(self.specification, panel)
        if self.lot:
            out = self.lot.takes(streams_of(panel.households))
            return span, np.where(out, span.begin, span.end), np.where(out, span.first, span.end)
        count = np.minimum(
            np.round(self.share * span.n_modelled).astype(np.int64), np.maximum(span.n_modelled - 1, 0)
        )
        return span, span.end - count, span.end - count

    def training(self, fit: Estimate, panel: Panel) -> Panel | None:
        span, kept, _ = self._cut(panel)
        return (
            coded(fit, panel).select_occasions(ranges(span.begin, kept))
            if (kept > span.begin).any()
            else None
        )

    def __call__(self, setting: Setting) -> tuple[Ints, Ints]:
        span, _, first = self._cut(setting.own)
        return first, span.end


def span_of(specification: Specification, panel: Panel) -> Span:
    return Sample.of(panel, specification.warmup, specification.period if panel.roles.time else None).span


def roll_of(specification: Specification, setting: Setting) -> Roll:
    span = span_of(specification, setting.own)
    return Roll(setting.sample.streams, span.n_modelled, span.n_used)


def only_held_out(held: Callable[[Setting], tuple[Ints, Ints]], setting: Setting) -> Setting:
    first, end = (each - setting.to_own for each in held(setting))
    span = setting.sample.span
    return replace(
        setting,
        sample=replace(
            setting.sample, span=Span(span.begin, np.minimum(np.maximum(first, span.first), end), end)
        ),
    )
