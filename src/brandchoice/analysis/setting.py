"""The occasions that a fit is applied to, and averages over them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np

from brandchoice.analysis.fitted import data_of
from brandchoice.analysis.paths import Stage
from brandchoice.analysis.uncertainty import standard_error
from brandchoice.arrays import Floats, Ints
from brandchoice.data.arrays import Index, ranges
from brandchoice.data.footprint import preceding
from brandchoice.data.joining import continued, households_in
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.households import Threads
from brandchoice.estimation.result import Fit
from brandchoice.models.likelihood import Component
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.features import needs_of
from brandchoice.terms.grid import Grid, Sample

Given = Literal["history", "population"]
History = Panel | Literal[False] | None
LOG = logging.getLogger("brandchoice")
Result = TypeVar("Result")
OCCASIONS_FOR_ERRORS = 5_000


@dataclass(frozen=True)
class Setting:
    """The sample's "modelled" occasions are the ones to predict."""

    fit: Fit
    sample: Sample
    conditional: bool  # a mixture learns about each household from its earlier purchases
    own: Panel  # the data that was given, without any history
    earlier: Ints  # (H) how many purchases of history come before each household's own
    for_errors: bool = False

    @classmethod
    def of(
        cls, fit: Fit, panel: Panel | None, given: Given = "history", history: History = None
    ) -> "Setting":
        """Also says how many households have a history."""
        setting = cls.known(fit, panel, given, history)
        setting.announce(history)
        if (setting.sample.span[:, 1] == setting.sample.span[:, 2]).all():
            raise BrandChoiceError(
                "All these purchases fall in the model's warm-up. Give each household's earlier ones as "
                "`history`."
            )
        return setting

    @classmethod
    def known(
        cls,
        fit: Fit,
        panel: Panel | None,
        given: Given = "history",
        history: History = None,
        extra: Sequence[str] = (),
    ) -> "Setting":
        """The panel after its households' histories. `extra` are columns to keep beside the model's."""
        if not isinstance(given, str) or given not in ("history", "population"):
            raise unknown("value of `given` called", given, ("history", "population"))
        own = data_of(fit, panel)
        first = warmup_ends(fit, own)
        sample = Sample(
            own, np.stack([own.household_start[:-1], first, own.household_start[1:]], axis=1), first
        )
        setting = cls(fit, sample, given == "history" and fit.likelihood.by_household, own, 0 * first)
        if isinstance(history, Panel):
            past = data_of(fit, history)
            return setting._after(past, _sources(past, own), extra)
        if history is not None and history is not False:
            raise BrandChoiceError("`history` must be a panel, or False for none.")
        if history is None and setting._needs_history and fit.panel is not None:
            past = data_of(fit, None)
            return setting._after(past, households_in(past, own), extra)
        return setting

    @property
    def _needs_history(self) -> bool:
        remembers = self.conditional or any(formula.history for formula in self.fit.specification.formulas)
        return remembers and self.own is not self.fit.panel

    def announce(self, history: History = None) -> None:
        fit, matched, total = self.fit, int((self.earlier > 0).sum()), len(self.earlier)
        if history is False or not (history or self._needs_history):
            return
        if history or fit.panel:
            LOG.log(
                logging.WARNING if (history or matched) and matched < total else logging.INFO,
                f"{matched:,} of {total:,} households have earlier purchases in the "
                f"{'history' if history else 'fitted data'}.",
            )
        elif footprint := fit.kept_footprint:
            _, end = footprint.find_in(self.own, fit.specification.columns)
            if cold := int(((footprint.households_of(self.own) >= 0) & (end == 0)).sum()):
                LOG.warning(
                    f"{cold:,} of these {total:,} households made earlier purchases that were fitted, but "
                    "this fit holds no data, so they start with no history. Give those as `history`."
                )

    def _after(self, past: Panel, source: Index, extra: Sequence[str]) -> "Setting":
        """With whatever in `past` comes before each household's own purchases."""
        if past.choice is None:
            raise BrandChoiceError("The history has no choices. Name its `choice` column when you read it.")
        lengths = preceding(past, self.own, source, self.fit.specification.columns)
        if not lengths.any():
            return self
        warmups = warmup_ends(self.fit, past) - past.household_start[:-1]
        # A household whose purchases here start no later than its history has its warm-up here too.
        skipped = (self.sample.anchor - self.own.household_start[:-1]) * ((source >= 0) & (lengths == 0))
        return self._joined(past, warmups, source, lengths, skipped, extra)

    def followed_by(self, shelves: Panel, extra: Sequence[str]) -> "Setting":
        """Occasions to come after all the purchases here, whatever their own times and numbers."""
        future = Setting.known(self.fit, replace(shelves, choice=None), history=False)
        past, source = self.sample.panel, _sources(self.own, future.own)
        lengths = np.diff(past.household_start)[source] * (source >= 0)
        return future._joined(
            past, self.sample.anchor - past.household_start[:-1], source, lengths, 0 * lengths, extra
        )

    def _joined(
        self, past: Panel, warmups: Ints, source: Index, lengths: Index, skipped: Ints, extra: Sequence[str]
    ) -> "Setting":
        needs = needs_of(*self.fit.specification.formulas)
        forced = {name for _, name, category in needs.factors if category} | set(self.fit.survey.levels)
        columns = ((name, name in forced) for name in (*needs.columns, *extra))
        panel = continued(past, self.own, source, lengths, columns)
        start, end = panel.household_start[:-1], panel.household_start[1:]
        anchor = start + np.minimum(warmups[source], lengths) + skipped
        sample = Sample(panel, np.stack([start, start + lengths + skipped, end], axis=1), anchor)
        return replace(self, sample=sample, earlier=lengths)

    @property
    def to_own(self) -> Ints:
        """(H) what turns a position in the sample into one in `own`."""
        return -np.cumsum(self.earlier)

    @property
    def occasions(self) -> Ints:
        """Where those to predict stand in `own`."""
        return ranges(self.sample.span[:, 1] + self.to_own, self.sample.span[:, 2] + self.to_own)

    @property
    def choices_known(self) -> bool:
        choice = self.sample.panel.choice
        return choice is not None and bool(choice.min() >= 0)

    def with_span(self, span: Ints) -> "Setting":
        return replace(self, sample=replace(self.sample, span=span))

    def only(self, households: Ints) -> "Setting":
        span = self.sample.span.copy()
        span[:, 2] = span[:, 1]
        span[households] = self.sample.span[households]
        return self.with_span(span)

    def each(self, work: Callable[[Grid], Result]) -> Iterator[Result]:
        with Threads() as threads:
            yield from threads.map(work, self.sample.grids(self.fit.likelihood.offers_per_chunk))

    def pack(self, grid: Grid) -> "Scene":
        """A mixture that learns needs the earlier purchases packed too."""
        whole = self.fit.likelihood.with_past(grid) if self.conditional else grid
        wanted = slice(None) if whole is grid else np.flatnonzero(whole.scored)
        return Scene(self, whole, self.fit.likelihood.pack(whole), wanted)

    def stage(self, grid: Grid) -> tuple[Stage, Chunk | None]:
        """For simulating the modelled occasions: them, and the earlier purchases to learn from."""
        likelihood = self.fit.likelihood
        earlier = grid.past(likelihood.learns_from_warmup) if self.conditional else None
        return Stage.of(likelihood, self.fit.maximum.theta, grid), likelihood.pack(
            earlier
        ) if earlier else None

    def estimate(
        self, prepare: Callable[["Setting", Grid], Callable[[Floats], Any]], finish: Callable[[Any], Floats]
    ) -> tuple[Floats, Floats]:
        """A function of sums over all occasions, and its standard error.

        `prepare` gives a grid's sums as a function of θ. The error is itself an average, so on a large
        panel a sample of households gives it to within a few percent.
        """
        theta = self.fit.maximum.theta
        lengths = self.sample.span[:, 2] - self.sample.span[:, 1]
        wanted = max(OCCASIONS_FOR_ERRORS, 10 * len(self.fit.alternatives))
        order = np.random.default_rng(0).permutation(len(lengths))
        few = self.only(order[: max(30, np.searchsorted(np.cumsum(lengths[order]), wanted) + 1)])
        few = replace(few, for_errors=True)
        parts = list(few.each(partial(prepare, few)))
        with np.errstate(invalid="ignore", divide="ignore"), Threads() as threads:
            value = finish(sum(self.each(lambda grid: prepare(self, grid)(theta))))
            return value, standard_error(
                self.fit, lambda t: finish(sum(threads.map(lambda part: part(t), parts)))
            )


@dataclass(frozen=True)
class Scene:
    """A grid packed for one-step prediction. `wanted` picks the occasions to report from those packed."""

    setting: Setting
    grid: Grid
    chunk: Chunk
    wanted: Ints | slice

    def components(self, theta: Floats) -> Iterator[Component]:
        likelihood = self.setting.fit.likelihood
        likelihood = likelihood.for_errors() if self.setting.for_errors else likelihood
        return likelihood.components(theta, self.chunk, self.setting.conditional)

    def probabilities(self, theta: Floats) -> Floats:
        """(W, n) each given the household's actual earlier choices."""
        total = None
        for each in self.components(theta):
            part = each.p if isinstance(each.weight, float) else each.weight * each.p
            total = part if total is None else total + part
        assert total is not None
        return total[:, self.wanted]


def _sources(past: Panel, panel: Panel) -> Index:
    source = households_in(past, panel)
    if (source < 0).all():
        raise BrandChoiceError(
            f"No household is in both sets of data: compare ids such as `{past.households[0]}` and "
            f"`{panel.households[0]}`."
        )
    return source


def warmup_ends(fit: Fit, panel: Panel) -> Ints:
    """(H) where each household's predictions can begin. Without history or choices, that is at once."""
    specification = fit.specification
    if panel.choice is None or not any(formula.history for formula in specification.formulas):
        return panel.household_start[:-1]
    period = (specification.period[0], None) if specification.period and panel.roles.time else None
    return Sample.of(panel, specification.warmup, period).anchor
