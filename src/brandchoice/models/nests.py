"""Which nests each alternative is in. One that is in several has a copy in each, with a share α of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Named
from brandchoice.terms.parameters import Parameter

LEAST_ALLOCATION = 1e-6


class Copies(NamedTuple):
    """A chunk with a slot for each copy. Its first W slots are the original ones."""

    chunk: Chunk
    source: Ints  # (W') the slot that each is a copy of
    nest: Ints  # (W', n)
    chosen: Ints  # (C, n) the slots of the chosen alternative's copies
    exists: Bools  # (C, n) which of those it has

    def gathered(self, values: Floats, slots: int) -> Floats:
        """(..., W, n) the sums over each slot's copies."""
        total = values[..., :slots, :].copy()
        for row in range(slots, len(self.source)):
            total[..., self.source[row], :] += values[..., row, :]
        return total


class Nests:
    """The first J copies are the alternatives' first ones, and J' marks an empty slot. A parameter says how
    much of what is left of an alternative goes to one nest, and its last nest gets the rest."""

    def __init__(self, alternatives: Sequence[str], members: Mapping[str, list[int]]) -> None:
        self.names = [name for name, each in members.items() if len(each) > 1]
        homes = [[name for name, each in members.items() if j in each] for j in range(len(alternatives))]
        self.depth = max(map(len, homes))
        copies = [(j, k) for k in range(self.depth) for j, own in enumerate(homes) if k < max(len(own), 1)]
        self.owner, self.rank = np.array(copies).T
        self.copy_of = np.full((len(alternatives) + 1, self.depth), len(copies))
        self.copy_of[self.owner, self.rank] = np.arange(len(copies))
        number = {name: m for m, name in enumerate(self.names)}
        self.nest_of = np.array(
            [*(number.get((homes[j] or [""])[k], len(number)) for j, k in copies), len(number)]
        )
        self.shared = sorted((j, k) for j, k in copies if k < len(homes[j]) - 1)
        # log α = takes @ log θ + leaves @ log(1 - θ)
        self.takes = np.array([[copy == each for each in self.shared] for copy in copies], float)
        self.leaves = np.array([[j == i and m < k for i, m in self.shared] for j, k in copies], float)
        self.labels = [f"[{alternatives[j]},{homes[j][k]}]" for j, k in self.shared]
        self.parameters = [
            Parameter(
                ("remainder" if k else "allocation") + label,
                "allocation",
                start=1 / (len(homes[j]) - k),
                lower=LEAST_ALLOCATION,
                upper=1 - LEAST_ALLOCATION,
            )
            for (j, k), label in zip(self.shared, self.labels, strict=True)
        ]

    def logs(self, parts: np.ndarray) -> np.ndarray:
        """(J', ...) log α, from the `parameters` (A, ...)."""
        return np.tensordot(self.takes, np.log(parts), 1) + np.tensordot(self.leaves, np.log1p(-parts), 1)

    def slopes(self, parts: Floats, order: int = 1) -> Floats:
        """(J', A) the first or second derivatives of log α. There are no mixed ones."""
        return (-1) ** (order - 1) * self.takes / parts**order - self.leaves / (1 - parts) ** order

    def allocations(self, parts: np.ndarray) -> Named:
        shares = np.exp(self.logs(parts)) if self.shared else parts
        pairs = zip(self.labels, self.shared, strict=True)
        return {f"allocation{label}": shares[self.copy_of[place]] for label, place in pairs}

    def copies(self, chunk: Chunk) -> Copies:
        slots, occasions = len(chunk.alternative), np.arange(len(chunk.chosen))
        if chunk.dense:
            source, rank = self.owner, self.rank
        else:
            rank, source = np.divmod(np.arange(self.depth * slots), slots)
        alternative = self.copy_of[chunk.alternative[source], rank[:, None]].astype(np.uint16)
        own = self.copy_of[chunk.alternative[chunk.chosen, occasions]].T
        exists = own < len(self.owner)
        chosen = own if chunk.dense else np.arange(self.depth)[:, None] * slots + chunk.chosen
        wide = replace(
            chunk,
            static=np.take(chunk.static, source, axis=1) if self.shared else chunk.static,
            alternative=alternative,
            offered=alternative < len(self.owner),
        )
        return Copies(
            wide,
            source,
            self.nest_of.astype(np.int16)[alternative],
            np.where(exists, chosen, chunk.chosen),
            exists,
        )
