"""Lays whole households out as (slot, occasion) arrays, the shape that kernels read."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.data.arrays import ranges
from brandchoice.data.panel import Panel, Variable
from brandchoice.errors import BrandChoiceError


def nothing_to_model() -> BrandChoiceError:
    return BrandChoiceError("No purchases are left to model. Shorten `warmup` or widen `period`.")


@dataclass(eq=False)
class Sample:
    """A panel, with each household's purchases split into warm-up, modelled and held out."""

    panel: Panel
    span: Ints  # (H, 3): the household's first occasion, first modelled one, and end of the modelled ones
    # (H) where each household's warm-up ends. To predict later purchases alone, start `span[:, 1]` after it.
    anchor: Ints
    _variables: dict[tuple[str, bool], Variable] = field(default_factory=dict)

    @classmethod
    def of(cls, panel: Panel, warmup: int = 0, period: tuple[Any, Any] | None = None) -> "Sample":
        start, end = panel.household_start[:-1], panel.household_start[1:]
        first = start + min(warmup, panel.n_occasions)
        if period is not None:
            before, after = (np.add.reduceat(m, start, dtype=np.int64) for m in panel.period_mask(*period))
            first, end = np.maximum(first, start + before), end - after
        first = np.minimum(first, end)
        return cls(panel, np.stack([start, first, end], axis=1), first)

    def variable(self, name: str, category: bool = False) -> Variable:
        if (name, category) not in self._variables:
            self._variables[name, category] = self.panel.variable(name, category=category)
        return self._variables[name, category]

    def grids(self, offers_each: int) -> Iterator["Grid"]:
        """The households that have modelled purchases, in groups of about `offers_each` offers."""
        households = np.flatnonzero(self.span[:, 2] > self.span[:, 1])
        if not len(households):
            return
        offer_start = self.panel.offer_start
        offers = np.cumsum(offer_start[self.span[households, 2]] - offer_start[self.span[households, 0]])
        groups = -(-offers[-1] // offers_each)
        groups += groups % 2 if groups > 1 else 0  # an even number shares out over two threads
        cuts = np.searchsorted(offers, np.arange(1, groups) * offers[-1] // groups, side="right")
        yield from (Grid(self, part) for part in np.split(households, cuts) if len(part))


@dataclass(eq=False)
class Grid:
    """Some households' m warm-up and modelled purchases, of which n are modelled, in W slots each.

    Where most alternatives are on offer, slot j is alternative j. Otherwise each occasion's offers fill
    the first slots, so that cost follows what is on offer.
    """

    sample: Sample
    households: Ints
    edits: Mapping[str, Floats] = field(default_factory=dict)  # other values (W, n) for some columns
    lasting: bool = False  # whether later occasions remember the edits
    other_extent: Ints | None = None
    # (H) how many of the n come first only so that a mixture can learn from them. They have no weight.
    given: Ints | int = 0

    def edited(self, edits: Mapping[str, Floats], lasting: bool = False) -> "Grid":
        other = copy(self)  # keeps the layout that is already worked out
        other.edits, other.lasting = edits, lasting
        return other

    @cached_property
    def extent(self) -> Ints:
        """(H, 3) these households' rows of `Sample.span`, unless others were set."""
        return self.sample.span[self.households] if self.other_extent is None else self.other_extent

    def _past_begins(self, warmup: bool) -> Ints:
        return self.extent[:, 0] if warmup else self.sample.anchor[self.households]

    def with_past(self, warmup: bool) -> "Grid":
        """With the earlier purchases laid out too, as `given`: all of them, or those after the warm-up."""
        extent = self.extent.copy()
        extent[:, 1] = self._past_begins(warmup)
        given = self.extent[:, 1] - extent[:, 1]
        return Grid(self.sample, self.households, other_extent=extent, given=given) if given.any() else self

    def past(self, warmup: bool) -> "Grid | None":
        """Those earlier purchases alone, for the households that have any."""
        first, end = self._past_begins(warmup), self.extent[:, 1] + self.given
        kept = first < end
        extent = np.column_stack([self.extent[:, 0], first, end])[kept]
        return Grid(self.sample, self.households[kept], other_extent=extent) if kept.any() else None

    @property
    def n_alternatives(self) -> int:
        return len(self.sample.panel.alternatives)

    @cached_property
    def occasion(self) -> Ints:
        """(m) positions in the panel."""
        return ranges(self.extent[:, 0], self.extent[:, 2])

    @cached_property
    def span(self) -> Ints:
        """`Sample.span`, counted along m."""
        span = self.extent
        return span + (np.cumsum(span[:, 2] - span[:, 0]) - span[:, 2])[:, None]

    @cached_property
    def anchor(self) -> Ints:
        """`Sample.anchor`, counted along m."""
        return self.span[:, 0] + self.sample.anchor[self.households] - self.extent[:, 0]

    @cached_property
    def owner(self) -> Ints:
        """(m) the household of each purchase, counted from 0."""
        return np.repeat(np.arange(len(self.span)), self.span[:, 2] - self.span[:, 0])

    @cached_property
    def _modelled(self) -> Ints | None:
        span = self.span
        return ranges(span[:, 1], span[:, 2]) if (span[:, 1] > span[:, 0]).any() else None

    def modelled(self, values: np.ndarray) -> np.ndarray:
        """From (..., m) to (..., n)."""
        return values if self._modelled is None else values.take(self._modelled, axis=-1)

    @property
    def is_modelled(self) -> Bools:
        """(m)."""
        return np.arange(len(self.owner)) >= self.span[self.owner, 1]

    def _from(self, first: Ints) -> Bools:
        return self.modelled(np.arange(len(self.owner)) >= first[self.owner])

    @cached_property
    def scored(self) -> Bools:
        """(n) the occasions that aren't `given`."""
        return self._from(self.span[:, 1] + self.given)

    @cached_property
    def after_warmup(self) -> Bools:
        """(n)."""
        return self._from(self.anchor)

    @cached_property
    def weight(self) -> Floats:
        """(n)."""
        occasion, weight = self.modelled(self.occasion), self.sample.panel.weight
        weight = np.ones(len(occasion)) if weight is None else weight[occasion]
        return weight * self.scored if np.any(self.given) else weight

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, bool]:
        panel, n_alternatives = self.sample.panel, self.n_alternatives
        first = panel.offer_start[self.occasion]
        end = panel.offer_start[self.occasion + 1]
        sizes = end - first
        if sizes.min() == n_alternatives:
            slots = np.arange(n_alternatives, dtype=np.uint16)[:, None]
            return first + slots, np.repeat(slots, len(first), axis=1), True
        offers = ranges(first, end)
        dense = n_alternatives <= 2 * sizes.mean()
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

    def values(self, variable: Variable, modelled: bool = False) -> np.ndarray:
        """(W, m or n) a variable's numbers or category codes."""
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
                f"`{name}` holds text, such as `{variable.levels[0]}`, where the formula needs numbers."
            )
        return variable

    def current(self, name: str) -> Floats:
        """(W, n) a column as households face it."""
        return self.edits[name] if name in self.edits else self.values(self._numeric(name), modelled=True)

    def numbers(self, name: str) -> Floats:
        """(W, m) a column as households remember it."""
        values = self.values(self._numeric(name))
        if self.lasting and name in self.edits:
            values = np.array(values)
            values[:, self.is_modelled] = self.edits[name]
        return values
