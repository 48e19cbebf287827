"""Some households, ready for the kernels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from brandchoice.arrays import Bools, Floats, Ints

WORTH_A_PRODUCT = 20_000  # pairs of offers


@dataclass(frozen=True, eq=False)
class Chunk:
    """H households with n modelled occasions, in W slots each. No array changes after packing."""

    static: Floats  # (Ks, W, n) the columns that no parameter affects
    prepared: tuple[tuple[Any, Floats | None], ...]  # per dynamic feature, its inputs and any multiplier
    alternative: Ints  # (W, n), with J in an empty slot
    offered: Bools  # (W, n)
    dense: bool
    chosen: Ints  # (n) slots
    weight: Floats  # (n)
    start: Ints  # (H + 1) where each household's occasions begin
    warmup: Ints  # (H) the number of warm-up purchases
    before: Ints  # (H) the number of purchases before the first one here
    given: Ints  # (H) how many occasions come first only for a mixture to learn from. They have no weight
    exposure: Floats  # (F, n) what multiplies each feature's weight on the unseen past
    traits: Floats  # (H, T) household variables that the model asked for
    scaling: Floats | None = None  # (S, n) the columns that set the scale
    past: Chunk | None = None  # the given occasions alone, for a model that integrates over them apart
    _memory: dict[str, tuple[object, Any]] = field(default_factory=dict, init=False)

    def remembered[Value](self, name: str, version: object, compute: Callable[[], Value]) -> Value:
        """`compute()`, kept for as long as it is asked for with the same `version`."""
        known = self._memory.get(name)
        if known is None or known[0] != version:
            known = self._memory[name] = (version, compute())
        return known[1]

    def share_memory(self, other: Chunk) -> Chunk:
        """For a chunk that differs from the `other` by a hair, so that both get the same draws."""
        self._memory.update(
            {name: other._memory[name] for name in ("keys", "place") if name in other._memory}
        )
        if self.past and other.past:
            self.past.share_memory(other.past)
        return self

    @property
    def household_weight(self) -> Floats:
        return self.weight[self.start[1:] - 1]

    @property
    def position(self) -> Ints:
        """(n) each occasion's place in its household, from 0."""
        return np.arange(len(self.chosen)) - self.per_occasion(self.start[:-1])

    @property
    def age(self) -> Ints:
        """(n) the number of the household's purchases that came before each."""
        return self.position + self.per_occasion(self.before)

    @property
    def scored(self) -> Bools:
        """(n) the occasions that aren't `given`."""
        return self.position >= self.per_occasion(self.given)

    def before_each(self, values: Floats) -> Floats:
        """(..., n) the sum over the household's earlier occasions."""
        running = np.cumsum(values, axis=-1) - values
        return running - self.per_occasion(running[..., self.start[:-1]])

    @property
    def n_households(self) -> int:
        return len(self.start) - 1

    @property
    def n_weighted(self) -> int:
        """How many households have some weight."""
        return int((self.per_household(self.weight) > 0).sum())

    def per_household(self, values: np.ndarray) -> np.ndarray:
        """Sums (..., n) to (..., H)."""
        return np.add.reduceat(values, self.start[:-1], axis=-1)

    def per_occasion(self, values: np.ndarray) -> np.ndarray:
        """Repeats (..., H) to (..., n)."""
        return np.repeat(values, np.diff(self.start), axis=-1)

    def per_alternative(self, values: Floats, count: int) -> Floats:
        """Sums (W, n), which is 0 in empty slots, to (J)."""
        if self.dense:
            return values.sum(axis=1)
        return np.bincount(self.alternative.ravel(), values.ravel(), count + 1)[:count].astype(float)

    def per_pair(self, first: Floats, second: Floats, count: int) -> Floats:
        """(J, J) the sum over occasions of `first` for one alternative times `second` for another."""
        if self.dense:
            return first @ second.T
        ranges, rest = self.remembered("ranges", None, self._ranges)
        layout = (self.alternative.T[rest].ravel().astype(np.int32), len(first) * np.arange(len(rest) + 1))
        one, other = (
            csr_array((x.T[rest].ravel(), *layout), (len(rest), count + 1)) for x in (first, second)
        )
        total = (one.T @ other).toarray()
        for own in ranges:
            offered = self.alternative[:, own[0]]
            total[np.ix_(offered, offered)] += first.take(own, axis=1) @ second.take(own, axis=1).T
        return total[:count, :count]

    def _ranges(self) -> tuple[list[Ints], Ints]:
        """Groups of occasions with the same alternatives, which a dense product serves; and the rest."""
        slots = len(self.alternative)
        listed = (
            np.ascontiguousarray(self.alternative.T).view(f"V{self.alternative.itemsize * slots}").ravel()
        )
        _, which, sizes = np.unique(listed, return_inverse=True, return_counts=True)
        large = (sizes * slots**2 >= WORTH_A_PRODUCT) & (sizes > 4)
        groups = np.split(np.argsort(which, kind="stable"), np.cumsum(sizes[:-1]))
        return list(compress(groups, large)), np.flatnonzero(~large[which])

    def residual(self, p: Floats) -> Floats:
        """(W, n) y - p."""
        residual = -p
        residual[self.chosen, np.arange(len(self.chosen))] += 1.0
        return residual
