"""Recognising purchases in another set of data: by household and time, or else by what they hold."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.arrays import Index, bounds_of_sizes, owners, ranges
from brandchoice.data.panel import Panel
from brandchoice.data.streams import digests, stirred
from brandchoice.errors import BrandChoiceError

Clock = Literal["number", "date"] | None
AGREEING = 0.9  # the share of households that must agree for two files to share their numbering
COMPARED = 8  # purchases in a row, to find where renumbered ones belong


@dataclass(frozen=True, eq=False)
class Footprint:
    """Each household's run of purchases, under a one-way digest of its id."""

    clock: Clock
    tags: NDArray[np.uint64]
    counts: NDArray[np.int32]  # with a clock, of the purchases at the last time; without, of them all
    first: NDArray[np.float64]  # a time or, without a clock, an occasion's number
    last: NDArray[np.float64]
    marks: NDArray[np.uint16]  # without a clock, a digest of each purchase's shelf

    @classmethod
    def of(
        cls, panel: Panel, end: Index, columns: Iterable[str], timed: bool = True, choices: bool = False
    ) -> Footprint:
        """Of each household's purchases before the position `end`. `choices` must not be saved."""
        clock, kept = clock_of(panel) if timed else None, end > panel.household_start[:-1]
        begin, end = panel.household_start[:-1][kept], end[kept]
        when, occasions = _times(panel) if clock else _numbers(panel), ranges(begin, end)
        counted = (
            when[occasions] == np.repeat(when[end - 1], end - begin) if clock else np.ones(len(occasions))
        )
        counts = np.bincount(owners(bounds_of_sizes(end - begin)), counted, len(begin)).astype(np.int32)
        marks = np.empty(0, np.uint16) if clock else _marks(panel, columns, choices)[occasions]
        return cls(clock, _tags(panel)[kept], counts, when[begin], when[end - 1], marks)

    def __add__(self, other: Footprint) -> Footprint:
        names = ("tags", "counts", "first", "last", "marks")
        return Footprint(
            self.clock, *(np.append(getattr(self, name), getattr(other, name)) for name in names)
        )

    @property
    def is_whole(self) -> bool:
        sizes = {len(each) for each in (self.tags, self.counts, self.first, self.last)}
        marked = 0 if self.clock else self.counts.sum(dtype=np.int64)
        times = np.append(self.first, self.last)
        return bool(
            sizes == {len(self.tags)} != {0}
            and self.counts.min() > 0
            and len(self.marks) == marked
            and (np.abs(times) < 1e100).all()
        )

    def households_of(self, panel: Panel) -> Index:
        """Where each of the panel's households stands here, or -1."""
        tags, order = _tags(panel), np.argsort(self.tags)
        found = order[np.minimum(np.searchsorted(self.tags[order], tags), len(order) - 1)]
        return np.where(self.tags[found] == tags, found, -1)

    def find_in(self, panel: Panel, columns: Iterable[str], choices: bool = False) -> tuple[Index, Index]:
        """The first and the end, counted within each of the panel's households, of the purchases that are
        or may be among these."""
        source, lengths = self.households_of(panel), np.diff(panel.household_start)
        if self.clock is None:
            offset = self.offsets(panel, source, columns, choices)
            first, end = -offset, self.counts[source] - offset
        elif self.clock == clock_of(panel):
            times, whose = _times(panel), source[owners(panel.household_start)]
            first, before, up_to = (
                np.add.reduceat(mask, panel.household_start[:-1], dtype=np.int64)
                for mask in (times < self.first[whose], times < self.last[whose], times <= self.last[whose])
            )
            end = np.minimum(before + self.counts[source], up_to)
        else:
            first, end = 0 * lengths, lengths
        return np.clip(first, 0, lengths) * (source >= 0), np.clip(end, 0, lengths) * (source >= 0)

    def offsets(self, panel: Panel, source: Index, columns: Iterable[str], choices: bool) -> Index:
        """Without a clock: how many of a household's purchases here come before its first in the panel.
        It is negative where the panel starts earlier."""
        offset, known = np.zeros(len(source), np.int64), np.flatnonzero(source >= 0)
        ours, counts = (
            bounds_of_sizes(self.counts)[source[known]],
            self.counts[source[known]].astype(np.int64),
        )
        theirs, lengths = panel.household_start[known], np.diff(panel.household_start)[known]
        pair = _Pair(self.marks, ours, counts, _marks(panel, columns, choices), theirs, lengths)
        numbers, first, last = _numbers(panel), self.first[source[known]], self.last[source[known]]
        later, earlier = numbers[theirs] > last, numbers[theirs + lengths - 1] < first
        by_number = np.clip(numbers[theirs] - first, 1 - lengths, counts - 1).astype(np.int64)
        overlapping = np.flatnonzero(~later & ~earlier)
        same = pair.agree(overlapping, by_number[overlapping])
        if panel.choice is None:  # a few old shelves, numbered from the start again, are a future
            same &= (by_number != 0)[overlapping] | ((lengths >= counts) & (counts > 1))[overlapping]
        if same.sum() >= AGREEING * len(same):
            found = by_number
        else:
            found = counts if panel.choice is None else pair.search()
        offset[known] = np.where(later, counts, np.where(earlier, -lengths, found))
        return offset


@dataclass(frozen=True)
class _Pair:
    """The marks of the same households in two sets of data, with each one's start and length."""

    old: NDArray[np.uint16]
    old_start: Index
    old_length: Index
    new: NDArray[np.uint16]
    new_start: Index
    new_length: Index

    def _overlap(self, households: Index, offset: Index) -> Index:
        return np.minimum(self.old_length[households] - offset, self.new_length[households]) - np.maximum(
            -offset, 0
        )

    def agree(self, households: Index, offset: Index) -> NDArray[np.bool_]:
        old = self.old_start[households] + np.maximum(offset, 0)
        new = self.new_start[households] + np.maximum(-offset, 0)
        size, same = self._overlap(households, offset), np.ones(len(households), np.bool_)
        for step in range(COMPARED):
            at = np.minimum(step, size - 1)
            same &= self.old[old + at] == self.new[new + at]
        return same

    def search(self) -> Index:
        """The offset of the longest overlap, where chance doesn't explain it. Otherwise the new are later."""
        offset = ranges(1 - self.new_length, self.old_length)
        households = np.repeat(np.arange(len(self.old_start)), self.new_length + self.old_length - 1)
        same = self.agree(households, offset)
        households, offset = households[same], offset[same]
        order = np.lexsort((self._overlap(households, offset), households))
        longest = order[np.diff(households[order], append=-1) != 0]
        households, offset = households[longest], offset[longest]
        repeats = np.append(0, np.cumsum(self.old[1:] == self.old[:-1]))
        start, length = self.old_start[households], self.old_length[households]
        own = (repeats[start + length - 1] - repeats[start]) / np.maximum(length - 1, 1)
        chance = np.maximum(own, max(repeats[-1] / len(repeats), 1e-3))
        sure = length * chance ** np.minimum(self._overlap(households, offset), COMPARED) < 1e-3
        sure |= sure.sum() >= 0.3 * len(self.old_start)
        found = self.old_length.copy()
        found[households[sure]] = offset[sure]
        return found


def preceding(past: Panel, panel: Panel, source: Index, columns: Iterable[str]) -> Index:
    """How many purchases in `past` come before each of the panel's households' first. `source` holds each
    one's position in `past`, or -1."""
    clocks, choices = (clock_of(past), clock_of(panel)), panel.choice is not None
    if None in clocks:
        footprint = Footprint.of(past, past.household_start[1:], columns, timed=False, choices=choices)
        return np.clip(footprint.offsets(panel, source, columns, choices), 0, footprint.counts[source]) * (
            source >= 0
        )
    if clocks[0] != clocks[1]:
        raise BrandChoiceError(
            f"The history's `{past.roles.time}` holds {clocks[0]}s, but `{panel.roles.time}` here holds "
            f"{clocks[1]}s, so which came first can't be told. Convert one, or set `history=False`."
        )
    start, known = past.household_start, np.flatnonzero(source >= 0)
    occasions = ranges(start[source[known]], start[source[known] + 1])
    whose = np.repeat(known, np.diff(start)[source[known]])
    first = panel.household_start[whose]
    apart = _times(past)[occasions] - _times(panel)[first]
    before = apart < 0
    if _is_numbered(past) and _is_numbered(panel):
        before |= (apart == 0) & (_numbers(past)[occasions] < _numbers(panel)[first])
    return np.bincount(whose[before], minlength=len(source))


def clock_of(panel: Panel) -> Clock:
    kind = panel.occasions[panel.roles.time].dtype if panel.roles.time else pl.String()
    return "number" if kind.is_numeric() else "date" if isinstance(kind, pl.Date | pl.Datetime) else None


def _times(panel: Panel) -> NDArray[np.float64]:
    time = panel.occasions[str(panel.roles.time)]
    return (time if time.dtype.is_numeric() else time.dt.epoch("us")).cast(pl.Float64).to_numpy()


def _is_numbered(panel: Panel) -> bool:
    name = panel.roles.occasion
    return (
        name is not None and panel.occasions[name].dtype.is_numeric() and not panel.origin.invented_occasions
    )


def _numbers(panel: Panel) -> NDArray[np.float64]:
    if _is_numbered(panel):
        return panel.occasions[str(panel.roles.occasion)].cast(pl.Float64).to_numpy()
    return np.arange(1.0, panel.n_occasions + 1) - panel.household_start[owners(panel.household_start)]


def _tags(panel: Panel) -> NDArray[np.uint64]:
    return digests(panel.households.cast(pl.String))


def _marks(panel: Panel, columns: Iterable[str], choices: bool) -> NDArray[np.uint16]:
    """Of each occasion's offers, whatever their order and however the file spelt its numbers."""
    names = digests(name.casefold() for name in panel.alternatives)
    key = names[panel.offer_alternative]
    for name in sorted(set(columns)):
        variable = panel.variable(name)
        if variable.levels is None:
            with np.errstate(over="ignore"):
                values = (variable.values + 0.0).astype(np.float32).view(np.uint32).astype(np.uint64)
        else:
            values = digests(level.casefold() for level in variable.levels)[variable.values.astype(int)]
        key = stirred(key, panel.per_offer(variable.grain, values))
    key = np.add.reduceat(key, panel.offer_start[:-1]) + _tags(panel)[owners(panel.household_start)]
    if choices:
        assert panel.choice is not None
        key = stirred(key) + names[panel.choice]
    return (stirred(key) >> np.uint64(48)).astype(np.uint16)
