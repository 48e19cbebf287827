"""Room in the simulator's arrays for one alternative that the data didn't have."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from brandchoice.arrays import Bools, Ints
from brandchoice.kernels.habits import PRICES, Filters, Offers, State, Tastes


@dataclass(frozen=True)
class Newcomer:
    """It becomes alternative J, and J + 1 then marks an empty slot."""

    like: int | None  # whose constant and nest it has
    old: Filters
    level: Ints  # (F) its level in each filter, where `n_levels` gives it one of its own

    @property
    def count(self) -> int:
        return self.old.level_of.shape[1] - 1

    @property
    def filters(self) -> Filters:
        old = self.old
        n_levels = old.n_levels + (self.level == old.n_levels)
        level_of = np.where(old.level_of == old.n_levels[:, None], n_levels[:, None], old.level_of)
        return old._replace(
            level_of=np.insert(level_of, self.count, self.level, axis=1),
            n_levels=n_levels,
            centre=np.pad(old.centre, ((0, 0), (0, 1))),
        )

    def offered(self, offers: Offers, other: Offers, slot: Ints, on_sale: Bools) -> Offers:
        def listed(alternative: Ints) -> Ints:
            rows = [alternative + (alternative == self.count), self.count + ~on_sale]
            return np.vstack(rows).astype(np.uint16)

        numbers: dict[str, Any] = {
            name: with_slot(getattr(offers, name), getattr(other, name), slot)
            for name in ("columns", "multiplier", "gate", "price")
        }
        return offers._replace(
            alternative=listed(offers.alternative), stocked=listed(offers.stocked), **numbers
        )

    def met_by(self, tastes: Tastes, state: State) -> tuple[Tastes, State]:
        old, each, count = self.old, np.arange(len(self.level)), self.count
        constant = 0.0 * tastes.coef[:, 0]
        if self.like is not None:
            # A constant has taken up the common start of its own levels, which the newcomer's may not be.
            centre = self.filters.centre
            moved = (
                centre[each, self.level] - centre[each, np.minimum(old.level_of[:, self.like], old.n_levels)]
            )
            taken_up = tastes.strength * moved[:, None] / np.maximum(1 - tastes.gamma, 1e-3)
            constant = tastes.coef[:, self.like] + taken_up.sum(axis=1)
        level = np.pad(state.level, ((0, 0), (0, 0), (0, 1), (0, 0)))
        level[:, old.source == PRICES, min(count, level.shape[2] - 1)] = np.nan
        model = -1 if self.like is None else self.like
        allocation = tastes.allocation[model].copy()
        allocation[0] *= self.like is not None  # one that is like no other stands alone, and whole
        return (
            tastes._replace(
                coef=np.insert(tastes.coef, count, constant, axis=1),
                nest_of=np.insert(tastes.nest_of, count, tastes.nest_of[model], axis=0),
                allocation=np.insert(tastes.allocation, count, allocation, axis=0),
            ),
            state._replace(level=level, recent=state.recent + (state.recent == count)),
        )


def with_slot(values: np.ndarray, other: np.ndarray, slot: Ints) -> np.ndarray:
    """(..., W + 1, n), whose last slot is each occasion's `slot` of the other values."""
    return np.concatenate([values, other[..., None, slot, np.arange(len(slot))]], axis=-2)
