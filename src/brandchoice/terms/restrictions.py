"""`fixed`, `same` and `bounds`: what a user lays down about the coefficients."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from brandchoice.errors import BrandChoiceError, listing, unknown
from brandchoice.options import finite_number, names_of
from brandchoice.terms.parameters import Parameter, Parameters

Bounds = tuple[float | None, float | None]
_IN_UTILITY = ("constant", "slope")


@dataclass(frozen=True)
class Restrictions:
    """In `same` and `bounds`, a term's name stands for all its coefficients."""

    fixed: Mapping[str, float] = field(default_factory=dict)
    same: Sequence[Sequence[str]] = ()
    bounds: Mapping[str, Bounds] = field(default_factory=dict)

    @classmethod
    def checked(cls, fixed: Any, same: Any, bounds: Any) -> Restrictions:
        """From the arguments of `fit`."""
        if not isinstance(bounds, Mapping | None) or not all(map(_is_pair, (bounds or {}).values())):
            raise BrandChoiceError('`bounds` must map names to (lower, upper), such as {"price": (None, 0)}.')
        if not (same is None or (_is_list(same) and all(map(_is_list, same)))):
            raise BrandChoiceError(
                '`same` must be a list of lists of names, such as [["nest[a]", "nest[b]"]].'
            )
        return cls(
            numbers_by_name("fixed", fixed),
            tuple(names_of("same", group) for group in same or ()),
            {str(name): _limits(str(name), *pair) for name, pair in (bounds or {}).items()},
        )

    @cached_property
    def held(self) -> dict[str, float]:
        """`fixed`, and whatever is the same as one of those."""
        held = dict(self.fixed)
        for group in [*self.same] * len(self.same):  # groups may overlap
            values = {held[name] for name in group if name in held}
            if len(values) > 1:
                raise BrandChoiceError(f"{listing(group)} can't be the same, and fixed at different values.")
            held |= dict.fromkeys(group, *values) if values else {}
        return held

    @property
    def names(self) -> set[str]:
        return {*self.fixed, *self.bounds, *(name for group in self.same for name in group)}

    @property
    def sizes(self) -> set[str]:
        """The `names`, but for those of which only the sign is laid down."""
        signs = {name for name, limits in self.bounds.items() if not any(limits)}
        return replace(self, bounds={}).names | (set(self.bounds) - signs)

    def without(self, names: Iterable[str]) -> Restrictions:
        gone = set(names)
        same = (tuple(name for name in group if name not in gone) for group in self.same)
        return Restrictions(
            {name: value for name, value in self.fixed.items() if name not in gone},
            tuple(kept for kept, old in zip(same, self.same, strict=True) if len(kept) > (kept != old)),
            {name: limits for name, limits in self.bounds.items() if name not in gone},
        )

    def applied_to(self, entries: Iterable[Parameter]) -> Parameters:
        """Names that aren't among these entries are passed over, since they may be a model's own."""
        listed = [each if each.spare else self._held(each) for each in entries]
        for name, (low, high) in self.bounds.items():
            for at in _named(listed, name):
                listed[at] = _within(listed[at], low, high)
        for group in self.same:
            found = [_named(listed, name) for name in group]
            if all(found) and group[0] not in self.held:
                _tie(listed, {at for each in found for at in each}, group)
        return Parameters(listed)

    def _held(self, entry: Parameter) -> Parameter:
        if entry.name not in self.held or entry.smoothing:  # the design has fixed those already
            return entry
        value = entry.from_reported(self.held[entry.name])
        return replace(entry, start=finite_number(entry.name, value, entry.lower, entry.upper), free=False)

    def check_names(self, model: Parameters, design: Parameters) -> None:
        """Latent classes also take the design's names, which then apply within each class."""
        levels = [model.entries, *[design.entries] * any(each.segment for each in model.entries)]
        known = [each.name for entries in levels for each in entries if not each.spare]
        for name in self.fixed:
            if name not in model.position or model.entries[model.position[name]].spare:
                raise unknown("coefficient that can be fixed called", name, known)
        for group in (*self.same, *([name] for name in self.bounds)):
            for name in group:
                if not any(_named(entries, name) for entries in levels):
                    raise unknown("coefficient that can be tied or bounded called", name, known)
            if not any(all(_named(entries, name) for name in group) for entries in levels):
                raise BrandChoiceError(f"In {listing(group)}, give the class of each coefficient or of none.")


def numbers_by_name(option: str, given: object) -> dict[str, float]:
    if not isinstance(given, Mapping | None):
        raise BrandChoiceError(f'`{option}` must map names to numbers, such as {{"price": -1.0}}.')
    return {str(name): finite_number(name, value) for name, value in (given or {}).items()}


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _is_pair(value: Any) -> bool:
    return _is_list(value) and len(value) == 2


def _limits(name: str, low: Any, high: Any) -> Bounds:
    low, high = (
        None if end is None or end == no_limit else finite_number(f"bounds[{name!r}]", end)
        for end, no_limit in ((low, -math.inf), (high, math.inf))
    )
    return low, high


def _named(entries: Sequence[Parameter], name: str) -> list[int]:
    usable = [(at, each) for at, each in enumerate(entries) if not each.spare]
    return [at for at, each in usable if each.name == name] or [
        at for at, each in usable if each.term == name and each.kind in _IN_UTILITY and not each.segment
    ]


def _within(entry: Parameter, low: float | None, high: float | None) -> Parameter:
    if entry.kind == "spread":  # its sign is arbitrary, so the bounds are on its size
        low = max(low or 0.0, 0.0)
    if entry.kind == "scale" and low is not None and low <= 0:
        low = None
    lower = entry.lower if low is None else max(entry.lower, entry.from_reported(low))
    upper = entry.upper if high is None else min(entry.upper, entry.from_reported(high))
    if not (entry.free or entry.same_as or lower <= entry.start <= upper):
        raise BrandChoiceError(f"`{entry.name}` is fixed at a value outside its `bounds`.")
    return _between(entry, lower, upper)


def _between(entry: Parameter, lower: float, upper: float) -> Parameter:
    if lower >= upper:
        raise BrandChoiceError(
            f"The `bounds` leave `{entry.name}` no room. Widen them, or hold it at one value with `fixed`."
        )
    return replace(entry, lower=lower, upper=upper, start=min(max(entry.start, lower), upper))


def _tie(entries: list[Parameter], members: set[int], group: Sequence[str]) -> None:
    """The first of them leads, and with it any that are tied to one of them already."""
    leaders = {entries[at].same_as or entries[at].name for at in members}
    first, *others = (at for at, each in enumerate(entries) if (each.same_as or each.name) in leaders)
    tied = [entries[at] for at in (first, *others)]
    if not others:
        raise BrandChoiceError(f"Each list in `same` needs two coefficients or more, not {listing(group)}.")
    if held := [each.name for each in tied if not (each.free or each.same_as)]:
        raise BrandChoiceError(f"`{held[0]}` is fixed, so fix the rest of {listing(group)} at its value too.")
    kinds = {"utility" if e.kind in (*_IN_UTILITY, "shift") else e.kind.split()[-1] for e in tied}
    if len(kinds) > 1:
        raise BrandChoiceError(f"{listing(group)} are different kinds of coefficient, so can't be the same.")
    lower, upper = max(each.lower for each in tied), min(each.upper for each in tied)
    leader = entries[first] = _between(entries[first], lower, upper)
    for at in others:
        follower = _between(entries[at], lower, upper)
        entries[at] = replace(follower, start=leader.start, free=False, same_as=leader.name)
