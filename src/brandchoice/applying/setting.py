"""The occasions that a fit is applied to, each household's after its history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from brandchoice.applying.lookup import coded
from brandchoice.arrays import Ints
from brandchoice.data.arrays import Index
from brandchoice.data.footprint import preceding
from brandchoice.data.joining import continued, households_in
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.estimation.estimate import Estimate
from brandchoice.terms.features import needs_of
from brandchoice.terms.grid import Grid, Sample
from brandchoice.terms.span import Span


@dataclass(frozen=True)
class Setting:
    """One group of households. The sample's "modelled" occasions are the ones to predict."""

    sample: Sample
    own: Panel  # the data that was given, without any history
    earlier: Ints  # (H) how many purchases of history come before each household's own
    recognised: int = 0  # households that the history has, whether or not it comes before

    @classmethod
    def of(cls, fit: Estimate, extra: Sequence[str], own: Panel, past: Panel | None) -> Setting:
        """With whatever in `past` comes before each household's own purchases. `extra` are columns to keep
        beside the model's."""
        own = coded(fit, own)
        begin, first = own.household_start[:-1].copy(), _warmup_ends(fit, own)
        setting = cls(Sample(own, Span(begin, first, own.household_start[1:].copy()), first), own, 0 * first)
        if past is None:
            return setting
        past = coded(fit, past)
        source = households_in(past, own)
        lengths = preceding(past, own, source, fit.specification.columns)
        # A household whose purchases here start no later than its history has its warm-up here too.
        skipped = (first - begin) * ((source >= 0) & (lengths == 0))
        return setting._after(fit, extra, past, _warmup_ends(fit, past), source, lengths, skipped)

    @classmethod
    def ahead(
        cls, fit: Estimate, extra: Sequence[str], shelves: Panel, own: Panel | None, past: Panel | None
    ) -> Setting:
        """Occasions to come after all the purchases in `own`, whatever their times and numbers."""
        future = cls.of(fit, extra, replace(shelves, choice=None), None)
        if own is None:
            return future
        known = cls.of(fit, extra, own, past).sample
        source = households_in(known.panel, future.own)
        lengths = np.diff(known.panel.household_start)[source] * (source >= 0)
        return future._after(fit, extra, known.panel, known.anchor, source, lengths, 0 * lengths)

    def _after(
        self,
        fit: Estimate,
        extra: Sequence[str],
        past: Panel,
        anchor: Ints,
        source: Index,
        lengths: Index,
        skipped: Ints,
    ) -> Setting:
        recognised = int((source >= 0).sum())
        if not lengths.any():
            return replace(self, recognised=recognised)
        needs = needs_of(*fit.specification.formulas)
        forced = {name for _, name, category in needs.factors if category} | set(fit.survey.levels)
        present = [name for name in extra if match(name, self.own.variable_names)]
        panel = continued(
            past, self.own, source, lengths, ((name, name in forced) for name in (*needs.columns, *present))
        )
        begin, end = panel.household_start[:-1].copy(), panel.household_start[1:].copy()
        warmup = np.minimum((anchor - past.household_start[:-1])[source], lengths)
        sample = Sample(panel, Span(begin, begin + lengths + skipped, end), begin + warmup + skipped)
        return Setting(sample, self.own, lengths, recognised)

    @property
    def to_own(self) -> Ints:
        """(H) what turns a position in the sample into one in `own`."""
        return self.own.household_start[:-1] - self.sample.span.begin - self.earlier

    def grids(self, offers_each: int) -> Iterator[Piece]:
        to_own = self.to_own
        return (
            Piece(self, grid, grid.extent.shifted(to_own[grid.households]))
            for grid in self.sample.grids(offers_each)
        )


class Piece(NamedTuple):
    setting: Setting
    grid: Grid
    own: Span  # where the grid's occasions stand in `setting.own`


def _warmup_ends(fit: Estimate, panel: Panel) -> Ints:
    """(H) where each household's predictions can begin. Without history or choices, that is at once."""
    specification = fit.specification
    if panel.choice is None or not specification.has_history:
        return panel.household_start[:-1].copy()
    period = (specification.period[0], None) if specification.period and panel.roles.time else None
    return Sample.of(panel, specification.warmup, period).anchor
