"""The filter that terms built on past choices share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.data.arrays import ranges
from brandchoice.kernels.smoothing import PLAIN, smooth_choices
from brandchoice.terms.grid import Grid
from brandchoice.terms.span import Span
from brandchoice.terms.survey import Survey

SPARSE = 4  # levels per slot, beyond which a household is likely to meet only some


class Form(NamedTuple):
    """What `smooth_choices` is to write."""

    kind: int
    step: float = 0.0  # along a tangent, from the first γ
    tilt: float = 0.0  # how that grows with γ


VALUES = Form(PLAIN)


class Met(NamedTuple):
    """The levels that each household buys or is offered, numbered from 0 for each, so that smoothing costs
    what is on offer and not the whole range. M, the most that any meets, stands for none."""

    table: Ints  # (H, M) the level that each number stands for
    counts: Ints  # (H)
    bought: Ints  # (m)
    level: Ints  # (W, n)

    @classmethod
    def of(cls, grid: Grid, bought: Ints, level: Ints, n_levels: int) -> Met:
        owner = np.concatenate([grid.owner, np.tile(grid.modelled(grid.owner), len(level))])
        levels = np.concatenate([bought, level.ravel()])
        known = levels < n_levels
        pairs, places = np.unique((owner * n_levels + levels)[known], return_inverse=True)
        household = pairs // n_levels
        counts = np.bincount(household, minlength=grid.n_households)
        number = np.arange(len(pairs)) - (np.cumsum(counts) - counts)[household]
        table, numbers = np.zeros((len(counts), counts.max()), np.int64), np.full(len(levels), counts.max())
        table[household, number], numbers[known] = pairs % n_levels, number[places]
        own, offered = np.split(numbers, [len(bought)])
        return cls(table, counts, own.astype(np.int32), offered.reshape(level.shape).astype(np.uint16))

    def of_each(self, values: Floats | float) -> Floats | float:
        """From (L), (1, L) or (H, L) to (H, M). One number stands for all."""
        return np.take_along_axis(np.atleast_2d(values), self.table, 1) if np.ndim(values) else values


@dataclass(frozen=True)
class Filter:
    """The arguments of `smooth_choices` for some households. Level L stands for an empty slot."""

    level_of: Ints  # (J + 1)
    bought: Ints
    amount: Floats
    span: Span
    anchor: Ints  # (H) where the warm-up ends
    centre: Floats  # (L) or (H, L)
    damping: float
    level: Ints
    chosen: Ints
    initial: Floats | float = 0.0  # the start is initial + γ initial_slope, per household and level
    initial_slope: Floats | float = 0.0
    met: Met | None = None

    @classmethod
    def of(cls, grid: Grid, level_of: Ints | None = None) -> Filter:
        """A weighted average of all of a household's choices, from zero."""
        level_of = np.arange(grid.n_alternatives + 1) if level_of is None else level_of
        bought = level_of[grid.choice].astype(np.int32)
        level = level_of.astype(np.uint16).take(grid.modelled(grid.alternative))
        return cls(
            level_of=level_of,
            bought=bought,
            amount=(grid.choice < grid.n_alternatives).astype(np.float64),
            span=grid.span,
            anchor=grid.anchor,
            centre=np.zeros(level_of[-1]),
            damping=1.0,
            level=level,
            chosen=grid.modelled(grid.chosen),
            met=Met.of(grid, bought, level, int(level_of[-1]))
            if level_of[-1] > SPARSE * len(level)
            else None,
        )

    @property
    def n_levels(self) -> int:
        return int(self.level_of[-1])

    def run(self, a: float, b: float, out: Floats, favoured: bool = True, form: Form = VALUES) -> None:
        """Fills `out` for γ in [a, b]."""
        self._smoothed(a, b, out, favoured, self.met, form)

    def _smoothed(
        self, a: float, b: float, out: Floats, favoured: bool, met: Met | None, form: Form = VALUES
    ) -> Floats:
        """The state (H, 4, levels) after the last purchase."""
        own = met.of_each if met else np.asarray
        centre, initial, slope = np.atleast_2d(own(self.centre)), own(self.initial), own(self.initial_slope)
        counts, bought, level = (
            met[1:] if met else (np.full(len(centre), self.n_levels), self.bought, self.level)
        )
        state = np.zeros((len(self.anchor), 4, centre.shape[1] + 1))
        state[:, 0, :-1], state[:, 1, :-1] = initial + a * slope, slope
        smooth_choices(
            bought, self.amount, *self.span, np.ascontiguousarray(centre), counts, a, b, *form,
            self.damping, level, self.chosen, favoured, state, out,
        )  # fmt: skip
        return state[:, :, :-1]

    def fading(self, initial: Floats | float) -> Filter:
        """What is left of a start at the end of the warm-up, with no purchases fed in."""
        return replace(self.after_warmup(initial), amount=np.zeros_like(self.amount))

    def after_warmup(self, initial: Floats | float) -> Filter:
        """The same filter, started from `initial` where each household's warm-up ends."""
        return replace(self, span=self.span._replace(begin=self.anchor), initial=initial, initial_slope=0.0)

    def state_at(self, end: Ints, gamma: float, up_to: float | None = None) -> Floats:
        """(H, 4, L) the state where each household reaches the position `end`, with its derivatives, or
        else with its divided differences for γ `up_to` another value."""
        unwritten = replace(self, span=Span(self.span.begin, end, end), level=self.level[:, :0].copy())
        return unwritten._smoothed(gamma, up_to or gamma, np.empty((3, *unwritten.level.shape)), True, None)

    @cached_property
    def centred(self) -> Filter:
        """The same filter less what all levels have in common, which cancels out of every choice."""
        if self.level_of[:-1].max() == self.n_levels:  # an alternative without a level isn't shifted
            return replace(self)  # caching itself would keep it in memory until a full garbage collection
        total = np.atleast_2d(self.centre)[0].sum()  # the same for every household
        shift = (1 - total) / self.n_levels
        return replace(self, centre=self.centre + shift, initial=self.initial - shift * self.damping)

    def delayed(self, lag: int) -> Filter:
        """The same filter, fed each purchase `lag` - 1 steps late, and none from before its start."""
        source = np.arange(len(self.bought)) - (lag - 1)
        exists = source >= np.repeat(self.span.begin, np.diff(self.span.end, prepend=0))
        source = np.maximum(source, 0)
        met = self.met and self.met._replace(bought=self.met.bought[source])
        return replace(self, bought=self.bought[source], amount=self.amount[source] * exists, met=met)

    def shares(self, begin: Ints, end: Ints) -> Floats:
        """(H, L) each household's shares of its purchases begin:end, and equal shares if it has none."""
        shape = (len(begin), self.n_levels + 1)
        cells = np.repeat(np.arange(len(begin)), end - begin) * shape[1] + self.bought[ranges(begin, end)]
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)[:, :-1].astype(np.float64)
        counts[counts.sum(axis=1) == 0] = 1.0
        return counts / counts.sum(axis=1, keepdims=True)


def level_codes(survey: Survey, attribute: str | None) -> Ints:
    """(J + 1) each alternative's level of an attribute, then the number of levels."""
    if attribute is None:
        return np.arange(len(survey.alternatives) + 1)
    known = survey.attributes[attribute]
    codes = {level: code for code, level in enumerate(dict.fromkeys(k for k in known if k is not None))}
    return np.array([len(codes) if level is None else codes[level] for level in known] + [len(codes)])
