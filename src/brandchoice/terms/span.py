"""Where households' occasions stand."""

from typing import NamedTuple

from brandchoice.arrays import Bools, Ints
from brandchoice.data.arrays import ranges


class Span(NamedTuple):
    """Positions (H). Occasions begin:first are only history, and first:end are modelled."""

    begin: Ints
    first: Ints
    end: Ints

    @property
    def n_modelled(self) -> Ints:
        return self.end - self.first

    @property
    def n_earlier(self) -> Ints:
        return self.first - self.begin

    @property
    def n_used(self) -> Ints:
        return self.end - self.begin

    @property
    def modelled(self) -> Ints:
        return ranges(self.first, self.end)

    def only(self, households: Ints | Bools) -> Span:
        return Span(*(each[households] for each in self))

    def shifted(self, by: Ints) -> Span:
        return Span(*(each + by for each in self))
