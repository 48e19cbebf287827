"""Lays whole households out as (slot, occasion) arrays, the shape that kernels read."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.data.arrays import bounds_of_sizes, owners, ranges
from brandchoice.data.calendar import days_of
from brandchoice.data.names import fold, match
from brandchoice.data.panel import Panel, Variable
from brandchoice.data.streams import streams_of
from brandchoice.errors import BrandChoiceError
from brandchoice.terms.span import Span

# Other values (W, n) for some columns. Text is one level of a category, for every slot.
Edits = Mapping[str, Any]


def nothing_to_model() -> BrandChoiceError:
    return BrandChoiceError("No purchases are left to model. Shorten `warmup` or widen `period`.")


@dataclass(eq=False)
class Sample:
    """A panel, with each household's purchases split into warm-up, modelled and held out."""

    panel: Panel
    span: Span
    anchor: Ints  # (H) where the warm-up ends. To predict later purchases alone, `span.first` is after it
    # How occasions are laid out in slots: one for each alternative, one for each offer, or as is quickest.
    slots: Literal["all", "offered", "best"] = "best"
    _variables: dict[tuple[str, bool], Variable] = field(default_factory=dict)

    @classmethod
    def of(cls, panel: Panel, warmup: int = 0, period: tuple[Any, Any] | None = None) -> Sample:
        start, end = panel.household_start[:-1], panel.household_start[1:]
        first = start + min(warmup, panel.n_occasions)
        if period is not None:
            before, after = (np.add.reduceat(m, start, dtype=np.int64) for m in panel.period_mask(*period))
            first, end = np.maximum(first, start + before), end - after
        first = np.minimum(first, end)
        return cls(panel, Span(start.copy(), first, end.copy()), first)

    def variable(self, name: str, category: bool = False) -> Variable:
        if (name, category) not in self._variables:
            self._variables[name, category] = self.panel.variable(name, category=category)
        return self._variables[name, category]

    def labels(self, name: str) -> tuple[list[str], Variable]:
        """Any column as a category, the households' ids too: its levels as they compare, and their codes."""
        panel = self.panel
        if match(name, [panel.roles.household, "household"]) and not match(name, panel.variable_names):
            codes = Variable(name, "occasion", owners(panel.household_start).astype(np.int32))
            return list(map(fold, panel.households.to_list())), codes
        codes = self.variable(name, category=True)
        return list(map(fold, codes.levels or ())), codes

    @cached_property
    def streams(self) -> Ints:
        """(H) the keys of the households' random numbers."""
        return streams_of(self.panel.households)

    @cached_property
    def days(self) -> Floats:
        return days_of(self.panel)

    @cached_property
    def elapsed(self) -> Floats:
        """For each occasion, the days since the household's previous one, or 0."""
        gaps = np.maximum(np.diff(self.days, prepend=self.days[0]), 0.0)
        gaps[self.panel.household_start[:-1]] = 0.0
        return gaps

    def part(self, households: Ints) -> Sample:
        """Some households, in a panel of their own. One that is given twice becomes two."""
        panel = self.panel.select_households(households)
        shift = panel.household_start[:-1] - self.panel.household_start[households]
        return Sample(
            panel, self.span.only(households).shifted(shift), self.anchor[households] + shift, self.slots
        )

    def grids(self, offers_each: int) -> Iterator[Grid]:
        """The households that have modelled purchases, in groups of about `offers_each` offers."""
        households = np.flatnonzero(self.span.n_modelled)
        span, offer_start = self.span.only(households), self.panel.offer_start
        shared = self.panel.is_trips
        sizes = (
            span.n_used * len(self.panel.alternatives)
            if shared
            else offer_start[span.end] - offer_start[span.begin]
        )
        return (Grid(self, households[part]) for part in batches(sizes, offers_each))


def batches(sizes: Ints, each: int) -> list[Ints]:
    """The positions of `sizes`, in runs that add up to about `each`."""
    if not len(sizes):
        return []
    total = np.cumsum(sizes)
    count = -(-total[-1] // each)
    count += count % 2 if count > 1 else 0  # an even number shares out over two threads
    cuts = np.searchsorted(total, np.arange(1, count) * total[-1] // count, side="right")
    return [part for part in np.split(np.arange(len(sizes)), cuts) if len(part)]


@dataclass(eq=False)
class Grid:
    """Some households' m warm-up and modelled purchases, of which n are modelled, in W slots each.

    Where most alternatives are on offer, slot j is alternative j. Otherwise each occasion's offers fill
    the first slots, so that cost follows what is on offer.
    """

    sample: Sample
    households: Ints
    edits: Edits = field(default_factory=dict)
    other_extent: Span | None = None
    # (H) how many of the n come first only so that a mixture can learn from them. They have no weight.
    given: Ints | int = 0

    def edited(self, edits: Edits) -> Self:
        other = copy(self)  # keeps the layout that is already worked out
        other.edits = edits
        return other

    @cached_property
    def extent(self) -> Span:
        """These households' part of `Sample.span`, unless another was set."""
        return self.sample.span.only(self.households) if self.other_extent is None else self.other_extent

    def _past_begins(self, warmup: bool) -> Ints:
        return self.extent.begin if warmup else self.sample.anchor[self.households]

    def with_past(self, warmup: bool) -> Grid:
        """With the earlier purchases laid out too, as `given`: all of them, or those after the warm-up."""
        extent = self.extent._replace(first=self._past_begins(warmup))
        given = self.extent.first - extent.first
        return Grid(self.sample, self.households, other_extent=extent, given=given) if given.any() else self

    def past(self, warmup: bool) -> Grid | None:
        """Those earlier purchases alone, for the households that have any."""
        extent = Span(self.extent.begin, self._past_begins(warmup), self.extent.first + self.given)
        kept = extent.n_modelled > 0
        return (
            Grid(self.sample, self.households[kept], other_extent=extent.only(kept)) if kept.any() else None
        )

    def once(self) -> tuple[Grid, Ints]:
        """Without any copies of a household, and where each of these households stands there."""
        distinct, first, rows = np.unique(self.households, return_index=True, return_inverse=True)
        return self if len(distinct) == len(rows) else Grid(
            self.sample, distinct, other_extent=self.extent.only(first)
        ), rows

    def ahead(self) -> Ahead:
        """The modelled occasions alone, in the same slots."""
        ahead = Ahead.of(self, self.extent.modelled, self.extent.n_modelled)
        ahead._layout = (self._modelled_offer, self.modelled(self.alternative), self.dense)
        return ahead

    @property
    def shape(self) -> tuple[int, int]:
        """(W, n)."""
        return len(self.alternative), int(self.span.n_modelled.sum())

    @property
    def n_households(self) -> int:
        return len(self.households)

    @property
    def n_alternatives(self) -> int:
        return len(self.sample.panel.alternatives)

    @cached_property
    def occasion(self) -> Ints:
        """(m) positions in the panel."""
        return ranges(self.extent.begin, self.extent.end)

    @cached_property
    def span(self) -> Span:
        """`extent`, counted along m."""
        return self.extent.shifted(np.cumsum(self.extent.n_used) - self.extent.end)

    @cached_property
    def anchor(self) -> Ints:
        """`Sample.anchor`, counted along m."""
        return self.span.begin + self.sample.anchor[self.households] - self.extent.begin

    @cached_property
    def owner(self) -> Ints:
        """(m) the household of each purchase, counted from 0."""
        return np.repeat(np.arange(self.n_households), self.span.n_used)

    @property
    def start(self) -> Ints:
        """(H + 1) where each household's modelled occasions begin, among the n."""
        return bounds_of_sizes(self.span.n_modelled)

    @property
    def streams(self) -> Ints:
        return self.sample.streams[self.households]

    @cached_property
    def days(self) -> Floats:
        """(m) when each occasion is."""
        return self.sample.days[self.occasion]

    @cached_property
    def elapsed(self) -> Floats:
        """(m) days since the household's previous occasion."""
        return self.sample.elapsed[self.occasion]

    def since(self, origin: Ints) -> Ints:
        """(n) how many occasions each comes after its household's `origin`, a position along m."""
        return self.modelled(np.arange(len(self.owner)) - origin[self.owner])

    @cached_property
    def _modelled(self) -> Ints | None:
        return self.span.modelled if self.span.n_earlier.any() else None

    def modelled(self, values: np.ndarray) -> np.ndarray:
        """From (..., m) to (..., n)."""
        return values if self._modelled is None else values.take(self._modelled, axis=-1)

    @cached_property
    def scored(self) -> Bools:
        """(n) the occasions that aren't `given`."""
        return self.since(self.span.first + self.given) >= 0

    @cached_property
    def after_warmup(self) -> Bools:
        """(n)."""
        return self.since(self.anchor) >= 0

    @cached_property
    def weight(self) -> Floats:
        """(n)."""
        occasion, weight = self.modelled(self.occasion), self.sample.panel.weight
        weight = np.ones(len(occasion)) if weight is None else weight[occasion]
        return weight * self.scored if np.any(self.given) else weight

    @cached_property
    def shelf(self) -> Ints:
        """(m) positions in the panel's `offer_start`."""
        return self.sample.panel.shelf_of(self.occasion)

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, bool]:
        panel, n_alternatives = self.sample.panel, self.n_alternatives
        first, end = panel.offer_start[self.shelf], panel.offer_start[self.shelf + 1]
        sizes = end - first
        if sizes.min() == n_alternatives:
            slots = np.arange(n_alternatives, dtype=np.uint16)[:, None]
            return first + slots, np.repeat(slots, len(first), axis=1), True
        offers = ranges(first, end)
        dense = self.sample.slots == "all" or (
            self.sample.slots == "best" and n_alternatives <= 2 * sizes.mean()
        )
        slot = panel.offer_alternative[offers] if dense else offers - np.repeat(first, sizes)
        shape = (n_alternatives if dense else sizes.max(), len(first))
        place = (slot, np.repeat(np.arange(len(first)), sizes))
        offer = np.full(shape, first)
        alternative = np.full(shape, n_alternatives, np.uint16)
        offer[place], alternative[place] = offers, panel.offer_alternative[offers]
        return offer, alternative, bool(dense)

    @property
    def offer(self) -> Ints:
        """(W, m) positions among the panel's offers. An empty slot repeats the occasion's first."""
        return self._layout[0]

    @property
    def alternative(self) -> Ints:
        """(W, m) what each slot holds, with J for an empty one."""
        return self._layout[1]

    @property
    def dense(self) -> bool:
        return self._layout[2]

    @cached_property
    def offered(self) -> Bools:
        return self.alternative < self.n_alternatives

    @cached_property
    def choice(self) -> Ints:
        """(m) the alternative bought, or J where that isn't known."""
        known = self.sample.panel.choice
        if known is None:
            return np.full(len(self.occasion), self.n_alternatives)
        return np.where(known[self.occasion] < 0, self.n_alternatives, known[self.occasion])

    @cached_property
    def chosen(self) -> Ints:
        """(m) the slot of the alternative bought; any full slot where that isn't known."""
        if self.dense and self.choice.max() < self.n_alternatives:
            return self.choice.astype(np.uint16)
        match = self.offered * (1 + (self.alternative == self.choice))
        return match.argmax(axis=0).astype(np.uint16)

    @cached_property
    def _modelled_offer(self) -> Ints:
        return self.modelled(self.offer)

    @cached_property
    def _run_of_offers(self) -> slice | None:
        """Where full shelves stand in a row in the panel, copying them is quicker than picking them."""
        shelf, offer_start = self.shelf, self.sample.panel.offer_start
        run = slice(offer_start[shelf[0]], offer_start[shelf[-1] + 1])
        in_a_row = run.stop - run.start == len(shelf) * self.n_alternatives and (np.diff(shelf) == 1).all()
        return run if in_a_row else None

    def values(self, variable: Variable, modelled: bool = False) -> np.ndarray:
        """(W, m or n) a variable's numbers or category codes."""
        if variable.grain == "offer" and self._run_of_offers:
            values = np.ascontiguousarray(
                variable.values[self._run_of_offers].reshape(-1, self.n_alternatives).T
            )
            return self.modelled(values) if modelled else values
        if variable.grain == "offer":
            return variable.values.take(self._modelled_offer if modelled else self.offer)
        if variable.grain == "occasion":
            values = variable.values[self.modelled(self.occasion) if modelled else self.occasion]
            return np.broadcast_to(values, (len(self.offer), len(values)))
        return variable.values.take(
            self.modelled(self.alternative) if modelled else self.alternative, mode="clip"
        )

    def _numeric(self, name: str) -> Variable:
        variable = self.sample.variable(name)
        if variable.levels is not None:
            raise BrandChoiceError(
                f"`{name}` holds text, such as `{variable.levels[0]}`, where the formula needs numbers. "
                f"To pick out one value, write `{name}[{variable.levels[0]}]`."
            )
        return variable

    def current(self, name: str) -> Floats:
        """(W, n) a column as households face it."""
        return self.edits[name] if name in self.edits else self.values(self._numeric(name), modelled=True)

    def is_level(self, name: str, level: str) -> Floats:
        """(W, n) 1 where a category has this level, and otherwise 0."""
        if isinstance(stated := self.edits.get(name), str):
            return np.full(self.shape, float(fold(stated) == fold(level)))
        if name in self.edits:
            return np.where(
                self.edits[name] == pl.Series([level]).cast(pl.Float64, strict=False)[0], 1.0, 0.0
            )
        variable = self.sample.variable(name, category=True)
        matches = np.array([float(fold(each) == fold(level)) for each in variable.levels or ()])
        return matches[self.values(variable, modelled=True)]

    def on_each_occasion(self, values: np.ndarray) -> np.ndarray:
        """(..., n) from (..., W, n), for what is the same in every slot that isn't empty."""
        return values[..., self.modelled(self.offered).argmax(axis=0), np.arange(values.shape[-1])]

    def place(self, slot: int, occasion: int) -> str:
        """A modelled offer, for a message."""
        panel = self.sample.panel
        brand = panel.alternatives[self.modelled(self.alternative)[slot, occasion]]
        return f"`{brand}` at {panel.place(int(self.modelled(self.occasion)[occasion]))}"

    def numbers(self, name: str) -> Floats:
        """(W, m) a column as households remember it, which no edit changes."""
        return self.values(self._numeric(name))


@dataclass(eq=False)
class Ahead(Grid):
    """Occasions that lie ahead of some households. Each has the shelf of any one of the panel's."""

    like: Ints = field(kw_only=True)  # (n) positions in the panel

    @classmethod
    def of(cls, grid: Grid, like: Ints, counts: Ints) -> Ahead:
        end = np.cumsum(counts)
        return cls(
            grid.sample, grid.households, other_extent=Span(end - counts, end - counts, end), like=like
        )

    @cached_property
    def occasion(self) -> Ints:
        return self.like

    @cached_property
    def anchor(self) -> Ints:
        return self.span.begin
