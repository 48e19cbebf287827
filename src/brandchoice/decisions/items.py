"""An alternative that wasn't in the data, and how it goes on the shelves."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from brandchoice.data.names import find, fold, label
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.options import finite_number, settle, text
from brandchoice.simulation.market import Edit
from brandchoice.simulation.newcomer import Newcomer
from brandchoice.simulation.shelves import Shelves
from brandchoice.terms.design import Design
from brandchoice.terms.parameters import CONSTANTS


@dataclass(frozen=True)
class Item:
    """A new alternative, for `launch`.

    Args:
        name: Its name.
        like: An existing one. The item is stocked where that is, and has its constant, its nest and any
            columns not given here. Only a model with `constants=False` can do without one.
        to: Its values of some columns or attributes, such as {"price": 2.5, "maker": "heinz"}.
        add: What it adds to some of the other's columns.
        scale: What it multiplies some by.

    Example:
        >>> bc.Item("lite", like="nabisco", scale={"price": 1.1})
    """

    name: str
    like: str | None = None
    to: Mapping[str, float | str] = field(default_factory=dict)
    add: Mapping[str, float] = field(default_factory=dict)
    scale: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for how in ("to", "add", "scale"):
            if not isinstance(given := getattr(self, how), Mapping):
                raise BrandChoiceError(f'`{how}` must map columns to values, such as {{"price": 1.1}}.')
            for name, value in given.items():
                if how != "to" or not isinstance(value, str):
                    finite_number(f"{how}[{name!r}]", value)
        names = [fold(name) for name in (*self.to, *self.add, *self.scale)]
        if len(set(names)) < len(names):
            raise BrandChoiceError("Give each column of an item in just one of `to`, `add` and `scale`.")
        if self.like is None and (self.add or self.scale):
            raise BrandChoiceError(
                "`add` and `scale` start from an existing alternative. Name it with `like`."
            )
        settle(self, name=label(text("name", self.name)))


@dataclass(frozen=True)
class Entry:
    """An item, in the words of one model."""

    like: int | None
    numbers: dict[str, tuple[float, float]]  # what each column is multiplied by, and what is then added
    levels: dict[str, str]

    @classmethod
    def of(
        cls, item: Item, designs: Sequence[Design], price: str | None, of_trips: Collection[str] = ()
    ) -> Entry:
        """The first design is the choice's. Columns `of_trips` are the same for all alternatives."""
        choice = designs[0]
        if fold(item.name) in map(fold, choice.alternatives):
            raise BrandChoiceError(f"`{item.name}` is in the data already. Give the new item another name.")
        categories = {
            expression.tree.value: design.survey.levels[expression.label]
            for design in designs
            for feature in design.features
            for expression, level in feature.factors
            if level is not None and feature.term != CONSTANTS
        }
        columns = {*filter(None, [price]), *choice.survey.attributes}
        columns |= {
            name for each in designs for f in each.features if f.term != CONSTANTS for name in f.columns
        }
        columns -= {*choice.survey.by_occasion, *of_trips}
        numbers, levels = {}, {}
        for how in ("to", "add", "scale"):
            for given, value in getattr(item, how).items():
                name = find("column or attribute in the model called", given, sorted(columns))
                if name in categories or name in choice.survey.attributes:
                    if how != "to":
                        raise BrandChoiceError(f"`{name}` is a category, so give the item's in `to`.")
                    levels[name] = label(value)
                    if name in categories:
                        find(f"`{name}` with a coefficient called", levels[name], categories[name])
                if name not in categories and (
                    name == price or any(name in each.columns for each in designs)
                ):
                    value = finite_number(f"{how}[{given!r}]", value)
                    numbers[name] = {"to": (0.0, value), "add": (1.0, value), "scale": (value, 0.0)}[how]
        if item.like is not None:
            return cls(choice.find_alternative(item.like), numbers, levels)
        if choice.with_constant:
            raise BrandChoiceError(
                f"This model has a constant for each alternative, and `{item.name}` has none. Say which it "
                "is `like`, or fit with `constants=False`."
            )
        if missing := sorted(columns - {*numbers, *levels}):
            raise BrandChoiceError(
                f"`{item.name}` needs {listing(missing)} in `to`, or an alternative that it is `like`."
            )
        return cls(None, numbers, levels)

    def edits(self) -> list[Edit]:
        """Shelves with room for it: without it, and with it."""
        return [partial(self._placed, False), partial(self._placed, True)]

    def _placed(self, on_sale: bool, shelves: Shelves) -> Shelves:
        grid = shelves.grid
        copied = shelves.offered & (True if self.like is None else grid.alternative == self.like)
        numbers = {
            name: np.where(copied, scale * grid.current(name) + shift, grid.current(name))
            for name, (scale, shift) in self.numbers.items()
        }
        if shelves.price in numbers and (numbers[shelves.price][copied] < 0).any():
            raise BrandChoiceError(f"The new item's `{shelves.price}` would be negative.")
        own = [self._level(shelves, f) for f in range(len(shelves.remembered))]
        newcomer = Newcomer(self.like, shelves.filters, np.array(own, np.int64))
        other = shelves.edited({**self.levels, **numbers})
        return shelves.with_newcomer(newcomer, other, copied.argmax(axis=0), (copied & on_sale).max(axis=0))

    def _level(self, shelves: Shelves, f: int) -> int:
        """It shares the level of any alternative with its attribute."""
        level_of, (design, _, term) = shelves.filters.level_of[f], shelves.remembered[f]
        if f >= shelves.filters.in_choice:
            return level_of[0]
        for name in term.attributes:
            known = [each and fold(each) for each in design.survey.attributes[name]]
            own = fold(self.levels[name]) if name in self.levels else known[self.like or 0]
            if own is not None and own in known:
                return level_of[known.index(own)]
        return level_of[-1]


def check_item(item: object) -> Item:
    if not isinstance(item, Item):
        raise BrandChoiceError('Give an item such as bc.Item("lite", like="nabisco", scale={"price": 1.1}).')
    return item
