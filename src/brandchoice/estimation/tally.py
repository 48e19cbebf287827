"""What is counted in the first pass over the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.terms.chunk import Chunk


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

    @classmethod
    def of(cls, n_alternatives: int, chunk: Chunk) -> Tally:
        n, weight = len(chunk.chosen), chunk.weight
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
            chosen=np.bincount(chunk.alternative[chunk.chosen, np.arange(n)], weight, n_alternatives).astype(
                float
            ),
            longest=int((np.diff(chunk.start) + chunk.before).max()),
        )

    @property
    def mean_weight(self) -> float:
        """The log-likelihood that counts as one, for tolerances."""
        return self.weight / self.occasions

    def inflation(self, errors: str) -> float:
        """How much sampling weights scale a likelihood ratio without adding information. Classical
        errors take weights as frequencies, which do add it."""
        return 1.0 if errors == "classical" else self.squared_weight / self.weight

    def __add__(self, other: Tally) -> Tally:
        sums: dict[str, Any] = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return replace(Tally(**sums), longest=max(self.longest, other.longest))
