"""What is counted in the first pass over the data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.streams import stirred
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design

CHOICES, SQUARED_WEIGHT = "(choices)", "(squared weight)"


@dataclass(frozen=True)
class Tally:
    """Counts of the modelled purchases."""

    occasions: int
    households: int
    clusters: int  # households with some weight
    without_warmup: int
    with_history: int  # purchases that follow an earlier one
    incomplete: int  # occasions on which some alternative isn't offered
    weight: float
    squared_weight: float
    equal_shares: float  # the log-likelihood if every offer is equally likely
    chosen: Floats  # (J) weighted purchases
    longest: int  # purchases of one household, warm-up included
    digest: int  # of the choices in their order, however they are split
    bought: Floats  # each static column's weighted total over the chosen offers

    @classmethod
    def of(cls, names: np.ndarray, chunk: Chunk) -> Tally:
        """`names` (J) are the alternatives' digests."""
        n, weight, n_alternatives = len(chunk.chosen), chunk.weight, len(names)
        picks = chunk.chosen * np.int64(n) + np.arange(n)
        choice = chunk.alternative.take(picks)
        marks = stirred(names[choice], chunk.age.astype(np.uint64)) >> np.uint64(40)
        sizes = chunk.offered.sum(axis=0, dtype=np.uint16)
        cold, given = int((chunk.warmup == 0).sum()), int(chunk.given.sum())
        incomplete = sizes < n_alternatives
        return cls(
            occasions=n - given,
            households=chunk.n_households,
            clusters=chunk.n_weighted,
            without_warmup=cold,
            with_history=n - given - cold,
            incomplete=int((incomplete & chunk.scored if given else incomplete).sum()),
            weight=float(weight.sum()),
            squared_weight=float((weight * weight).sum()),
            equal_shares=-float((weight * np.log(sizes, dtype=np.float64)).sum()),
            chosen=np.bincount(choice, weight, n_alternatives).astype(float),
            longest=int((np.diff(chunk.start) + chunk.before).max()),
            digest=int(marks[weight > 0].sum()),
            bought=chunk.static.reshape(len(chunk.static), chunk.alternative.size).take(picks, axis=1)
            @ weight,
        )

    @property
    def mean_weight(self) -> float:
        """The log-likelihood that counts as one, for tolerances."""
        return self.weight / self.occasions

    def inflation(self, errors: str) -> float:
        """How much sampling weights scale a likelihood ratio without adding information. Classical
        errors take weights as frequencies, which do add it."""
        return 1.0 if errors == "classical" else self.squared_weight / self.weight

    def totals(self, design: Design) -> dict[str, float]:
        """What tells these purchases from others, in a form that can be saved."""
        columns = zip(design.static, self.bought.tolist(), strict=True)
        return {CHOICES: float(self.digest % 2**30), SQUARED_WEIGHT: self.squared_weight} | {
            feature.name: total for feature, total in columns if feature.history is None
        }

    def __add__(self, other: Tally) -> Tally:
        sums: dict[str, Any] = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return replace(Tally(**sums), longest=max(self.longest, other.longest))


def differing(one: Mapping[str, float], other: Mapping[str, float]) -> list[str]:
    """The `totals` that both have, and that don't agree."""
    shared = (name for name in one if name in other)
    return [
        name
        for name in shared
        if not math.isclose(one[name], other[name], rel_tol=1e-9 * (name != CHOICES), abs_tol=1e-6)
    ]
