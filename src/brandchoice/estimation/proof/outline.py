"""What is proved of the profile's shape, and how far an unlisted peak could then stand out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Stretch:
    """A part of the axis on which the profile is proved to run one way, or to lie between two heights."""

    low: float
    high: float
    trend: int = 0  # 1 if it rises, and -1 if it falls
    floor: float = -np.inf
    ceiling: float = np.inf

    def holds(self, places: Sequence[float]) -> bool:
        return any(self.low <= place <= self.high for place in places)


def prominences(outline: Sequence[Stretch], listed: Sequence[float]) -> list[tuple[float, Stretch, Stretch]]:
    """For each level stretch: the most that one has to go down from a peak in it to reach higher ground or a
    `listed` maximum, the stretch itself, and the lowest one on that way. Peaks and troughs lie only in level
    stretches, so the rest can be passed over."""
    level = [each for each in outline if not each.trend]

    def way_out(own: Stretch, onward: Sequence[Stretch]) -> tuple[float, Stretch, Stretch]:
        lowest = own
        for each in onward:
            lowest = each if each.floor < lowest.floor else lowest
            if each.floor > own.ceiling or each.holds(listed):
                return own.ceiling - lowest.floor, own, lowest
        return np.inf, own, lowest

    return [
        min(way_out(own, level[k:]), way_out(own, level[k::-1]), key=lambda way: way[0])
        for k, own in enumerate(level)
    ]
