"""What households will face, as the simulator reads it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.kernels.habits import CHOICES, SUPPLY, Filters, Offers
from brandchoice.simulation.newcomer import Newcomer
from brandchoice.terms.design import Design
from brandchoice.terms.features import Feature
from brandchoice.terms.grid import Ahead, Edits, Grid
from brandchoice.terms.history.term import Echo, HistoryTerm


class Remembered(NamedTuple):
    """A feature whose history term has a state."""

    design: Design
    feature: Feature
    term: HistoryTerm


def remembered_in(design: Design) -> list[Remembered]:
    """Any scale comes last, since it multiplies all the rest."""
    features = (*design.features, *design.scaling)
    return [Remembered(design, f, f.history) for f in features if f.history and f.history.remembers]


def stateless_in(design: Design) -> list[Feature]:
    """Brands' constants are left out, since a column for each would grow as the square of their number."""
    return [f for f in design.features if f.brand is None and not (f.history and f.history.remembers)]


def columns_on(
    design: Design, grid: Grid, like: Floats | None = None, edited: Collection[str] = ()
) -> Floats:
    """(K, W, n) the stateless features. With `like`, only those that read an `edited` column are redone."""
    features = stateless_in(design)
    values = np.empty((len(features), *grid.shape)) if like is None else like.copy()
    for column, feature in zip(values, features, strict=True):
        if like is None or not feature.columns.isdisjoint(edited):
            column[:] = design.static_column(grid, feature)
    return values


@dataclass(frozen=True)
class Shelves:
    design: Design
    remembered: list[Remembered]  # the design's, and then any others
    grid: Ahead
    offers: Offers
    filters: Filters
    price: str | None  # the column that gives revenue
    newcomer: Newcomer | None = field(default=None, kw_only=True)  # in one more slot than the grid has

    @classmethod
    def of(
        cls,
        design: Design,
        grid: Ahead,
        price: str | None = None,
        period: Ints | None = None,
        others: Sequence[Remembered] = (),
    ) -> Shelves:
        """`period` (n) says which row of the totals each occasion counts in. By default there is just one."""
        own, n = remembered_in(design), grid.shape[1]
        remembered = [*own, *others]
        echoes = [each.term.echo(grid) for each in remembered]
        filters = _filters(remembered, echoes, len(own), grid.n_alternatives)
        offers = Offers(
            grid.start,
            grid.alternative,
            grid.alternative,
            columns_on(design, grid),
            *_feeds(remembered, grid),
            elapsed=grid.elapsed if filters.timed.any() or SUPPLY in filters.source else np.zeros(n),
            weight=grid.weight,
            period=np.zeros(n, np.int64) if period is None else period,
            price=_revenue(grid, price),
        )
        return cls(design, remembered, grid, offers, filters, price)

    @property
    def designs(self) -> tuple[Design, ...]:
        return (self.design,)

    @property
    def n_periods(self) -> int:
        return int(self.offers.period.max(initial=0)) + 1

    @property
    def offered(self) -> Bools:
        return self.offers.alternative < self.grid.n_alternatives

    def edited(self, edits: Edits, offered: Bools | None = None) -> Self:
        """With other values (W, n) for some columns, and only what is `offered`."""
        grid = self.grid.edited({**self.grid.edits, **edits})
        offers = self.offers._replace(
            columns=columns_on(self.design, grid, self.offers.columns, edits),
            alternative=self.offers.alternative
            if offered is None
            else np.where(offered, grid.alternative, np.uint16(grid.n_alternatives)),
            price=_revenue(grid, self.price) if self.price in edits else self.offers.price,
        )
        if any(not each.feature.columns.isdisjoint(edits) for each in self.remembered):
            multiplier, gate = _feeds(self.remembered, grid)
            offers = offers._replace(multiplier=multiplier, gate=gate)
        return replace(self, grid=grid, offers=offers)

    def with_newcomer(self, newcomer: Newcomer, other: Self, slot: Ints, on_sale: Bools) -> Self:
        """Where it is `on_sale` (n), it is as `slot` (n) of the other shelves. It can't be edited again."""
        offers = newcomer.offered(self.offers, other.offers, slot, on_sale)
        return replace(self, offers=offers, filters=newcomer.filters, newcomer=newcomer)

    def with_gates_of(self, other: Shelves) -> Self:
        """For replaying the other's purchases, which were made under its promotions."""
        if self.newcomer:
            return self
        by_choices = (self.filters.source == CHOICES)[:, None, None]
        return replace(
            self, offers=self.offers._replace(gate=np.where(by_choices, other.offers.gate, self.offers.gate))
        )


def _revenue(grid: Ahead, price: str | None) -> Floats:
    return np.array(grid.current(price), order="C") if price else np.zeros(grid.shape)


def _feeds(remembered: list[Remembered], grid: Ahead) -> tuple[Floats, Floats]:
    multiplier, gate = np.empty((2, len(remembered), *grid.shape))
    for f, (design, feature, term) in enumerate(remembered):
        multiplier[f] = feature.multiplier(grid, design.survey) if feature.factors else 1.0
        gate[f] = term.echo(grid).gate
    return multiplier, gate


def _filters(
    remembered: list[Remembered], echoes: list[Echo], in_choice: int, n_alternatives: int
) -> Filters:
    def listed(name: str, kind: type) -> Any:
        return np.array([getattr(echo, name) for echo in echoes], kind)

    level_of = listed("level_of", np.int64).reshape(-1, n_alternatives + 1)
    n_levels = level_of[:, -1].copy()
    centre = np.zeros((len(echoes), n_levels.max(initial=0)))
    for row, count, echo in zip(centre, n_levels, echoes, strict=True):
        row[:count] = echo.centre
    labels = [each.term.label for each in remembered]
    centred_on = np.array([labels.index(e.centred_on) if e.centred_on else -1 for e in echoes], np.int64)
    return Filters(
        in_choice, listed("source", np.int64), level_of, n_levels, centre, centred_on,
        listed("damping", float),
        np.array([each.term.lag for each in remembered], np.int64), listed("timed", bool),
        listed("sign", float), listed("window", np.int64).reshape(-1, 2),
    )  # fmt: skip
