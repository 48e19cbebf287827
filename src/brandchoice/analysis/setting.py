"""The occasions that a fit is applied to, and averages over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from brandchoice.analysis.fitted import data_of
from brandchoice.analysis.paths import Stage
from brandchoice.analysis.uncertainty import standard_error
from brandchoice.arrays import Floats, Ints
from brandchoice.data.joining import continued
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.households import Threads
from brandchoice.estimation.result import Fit
from brandchoice.models.likelihood import Component
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.features import needs_of
from brandchoice.terms.grid import Grid, Sample

Given = Literal["history", "population"]
Result = TypeVar("Result")
OCCASIONS_FOR_ERRORS = 5_000


@dataclass(frozen=True)
class Setting:
    """The sample's "modelled" occasions are the ones to predict."""

    fit: Fit
    sample: Sample
    conditional: bool  # a mixture learns about each household from its earlier purchases

    @classmethod
    def of(
        cls, fit: Fit, panel: Panel | None, given: Given = "history", history: Panel | None = None
    ) -> "Setting":
        if given not in ("history", "population"):
            raise unknown("value of `given` called", given, ("history", "population"))
        panel = data_of(fit, panel)
        if history is not None:
            past = data_of(fit, history)
            needs = needs_of(*fit.specification.formulas)
            forced = {name for _, name, category in needs.factors if category} | set(fit.survey.levels)
            panel, source, lengths = continued(
                past, panel, ((name, name in forced) for name in needs.columns)
            )
            start, end = panel.household_start[:-1], panel.household_start[1:]
            warmup = (warmup_ends(fit, past) - past.household_start[:-1])[source]
            sample = Sample(
                panel, np.stack([start, start + lengths, end], axis=1), start + np.minimum(warmup, lengths)
            )
        else:
            first = warmup_ends(fit, panel)
            sample = Sample(
                panel, np.stack([panel.household_start[:-1], first, panel.household_start[1:]], axis=1), first
            )
        if (sample.span[:, 1] == sample.span[:, 2]).all():
            raise BrandChoiceError(
                "All these purchases fall in the model's warm-up. Give each household's earlier ones as "
                "`history`."
            )
        return cls(fit, sample, given == "history" and fit.likelihood.by_household)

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
        whole = grid.from_anchor() if self.conditional else grid
        wanted = slice(None) if whole is grid else np.flatnonzero(whole.modelled(grid.is_modelled))
        return Scene(self, whole, self.fit.likelihood.pack(whole), wanted)

    def stage(self, grid: Grid) -> tuple[Stage, Chunk | None]:
        """For simulating the modelled occasions: them, and the earlier purchases to learn from."""
        likelihood = self.fit.likelihood
        earlier = grid.earlier() if self.conditional else None
        return Stage.of(likelihood, self.fit.maximum.theta, grid), likelihood.pack(
            earlier
        ) if earlier else None

    def estimate(
        self, prepare: Callable[[Grid], Callable[[Floats], Any]], finish: Callable[[Any], Floats]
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
        parts = list(few.each(prepare))
        with np.errstate(invalid="ignore", divide="ignore"), Threads() as threads:
            value = finish(sum(self.each(lambda grid: prepare(grid)(theta))))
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
        return self.setting.fit.likelihood.components(theta, self.chunk, self.setting.conditional)

    def probabilities(self, theta: Floats) -> Floats:
        """(W, n) each given the household's actual earlier choices."""
        total = None
        for each in self.components(theta):
            part = each.p if isinstance(each.weight, float) else each.weight * each.p
            total = part if total is None else total + part
        assert total is not None
        return total[:, self.wanted]


def warmup_ends(fit: Fit, panel: Panel) -> Ints:
    """(H) where each household's predictions can begin. Without history or choices, that is at once."""
    specification = fit.specification
    if panel.choice is None or not any(formula.history for formula in specification.formulas):
        return panel.household_start[:-1]
    period = (specification.period[0], None) if specification.period and panel.roles.time else None
    return Sample.of(panel, specification.warmup, period).anchor
