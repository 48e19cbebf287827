"""The best set of options, where each try is a costly simulation.

A quick guess multiplies the effects that the options have alone. Its errors on the sets tried so far teach a
correction, and draws from what is still unknown of that correction propose the next sets to try.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from brandchoice.arrays import Bools, Floats, Ints
from brandchoice.planning.moves import margins
from brandchoice.planning.rules import Rules

APART = (1, 2, 4, 8)  # weeks: two options interact alike at any distance between these
DOUBT_OF_PAIRS = np.array([2.0, 0.6, 0.4, 0.2, 0.1])  # by that distance, where an option alone has 1
BOLDNESS = 1.5
NEAR_ENOUGH = 5e-4  # of the gain
BATCH, PATIENCE, KICKS, FINALISTS = 3, 25, 4, 4

Gains = Callable[[list[Bools]], Floats]  # of some sets, against the empty one


@dataclass(frozen=True)
class Guess:
    """A set x is worth Σ weight Π ratio^x - charge·x, over C cells such as a brand's units in a week."""

    weight: Floats  # (C)
    log_ratio: Floats  # (N, C)
    charge: Floats  # (N)

    @classmethod
    def of(cls, base: Floats, ratios: Floats, cost: Floats, charge: Floats | float = 0.0) -> Guess:
        """From sales (2, periods, J), and each option's over those (N, 2, periods, J)."""
        weight, flat = (base * margins(cost)[:, None]).ravel(), ratios.reshape(len(ratios), -1)
        used = weight != 0
        return cls(weight[used], np.log(np.clip(flat[:, used], 1e-7, 1e7)), charge + np.zeros(len(ratios)))

    def value(self, x: Bools) -> float:
        """Against the empty set."""
        return float(self.weight @ np.expm1(x @ self.log_ratio) - self.charge @ x)

    @cached_property
    def _effects(self) -> tuple[Floats, Floats]:
        return np.expm1(self.log_ratio), np.expm1(-self.log_ratio)

    def gains(self, x: Bools) -> tuple[Floats, Floats]:
        """From switching each option (N), and what dropping one of the k in x as well adds to both (k, N)."""
        cells, (adding, dropping) = self.weight * np.exp(x @ self.log_ratio), self._effects
        single, dropped = adding @ cells - self.charge, dropping[x] * cells
        single[x] = dropped.sum(axis=1) + self.charge[x]
        return single, dropped @ adding.T


def ratios_to(base: Floats, sales: Floats) -> Floats:
    return np.divide(sales, base, out=np.ones(sales.shape), where=base > 0)


def profit_moved(base: Floats, ratios: Floats, cost: Floats) -> Floats:
    """(N) by each option, from one brand or week to another. It has a floor, so that no option is certain."""
    moved = np.abs((base * (ratios - 1) * margins(cost)[:, None]).sum(axis=1)).sum(axis=(1, 2))
    return moved + 0.05 * moved.mean()


@dataclass(frozen=True)
class Likeness:
    """Which options the guess will be wrong about in the same way. Each array is (N)."""

    kind: Ints
    brand: Ints
    week: Ints
    size: Floats  # how much profit it moves about

    @cached_property
    def _sizes(self) -> list[int]:
        """Of the correction's parts: by option, by kind, by distance, and by two brands and distance."""
        distances = len(DOUBT_OF_PAIRS) if self.week.any() else 1
        return [len(self.kind), self.kind.max() + 1, distances, (self.brand.max() + 1) ** 2 * distances]

    def _pairs(self, these: Ints, those: Ints) -> tuple[Ints, Ints, Floats]:
        """Their distances, their places in the last part, and their weights."""
        ahead = self.week[those] - self.week[these, None]
        apart = np.searchsorted(APART, np.abs(ahead), side="right")
        own, other = self.brand[these, None], self.brand[those]
        first = np.where(ahead == 0, np.minimum(own, other), np.where(ahead > 0, own, other))
        place = (first * (self.brand.max() + 1) + own + other - first) * self._sizes[2] + apart
        weight = DOUBT_OF_PAIRS[apart] * np.sqrt(self.size[these, None] * self.size[those])
        return apart, place, weight * (these[:, None] != those)

    def features(self, x: Bools) -> Floats:
        on, alone = np.flatnonzero(x), x * self.size
        apart, place, weight = self._pairs(on, on)
        parts = zip((self.kind, apart, place), (alone, weight, weight), self._sizes[1:], strict=True)
        return np.concatenate(
            [alone, *(np.bincount(at.ravel(), w.ravel() / 2, size) for at, w, size in parts)]
        )

    def gains(self, correction: Floats, x: Bools) -> tuple[Floats, Floats]:
        """As for `Guess`."""
        by_option, by_kind, by_distance, by_pair = np.split(correction, np.cumsum(self._sizes[:-1]))
        apart, place, weight = self._pairs(np.flatnonzero(x), np.arange(len(x)))
        pairs = weight * (by_distance[apart] + by_pair[place])
        single = self.size * (by_option + by_kind[self.kind] / 2) + pairs.sum(axis=0)
        return np.where(x, -single, single), -pairs


class Search:
    def __init__(self, guess: Guess, rules: Rules, start: Bools, likeness: Likeness | None = None) -> None:
        self.guess, self.rules, self.start, self.likeness = guess, rules, start, likeness
        weights, self.limits = rules.matrix()
        self.uses, self.random = np.ascontiguousarray(weights.T), np.random.default_rng(0)

    def _gains(self, x: Bools, correction: Floats | None) -> tuple[Floats, Floats]:
        single, both = self.guess.gains(x)
        if self.likeness is None or correction is None:
            return single, both
        more = self.likeness.gains(correction, x)
        return single + more[0], both + more[1]

    def _value(self, x: Bools, correction: Floats | None) -> float:
        learnt = (
            0.0 if self.likeness is None or correction is None else self.likeness.features(x) @ correction
        )
        return self.guess.value(x) + float(learnt)

    def _step(self, x: Bools, single: Floats, both: Floats, least: float) -> Bools | None:
        """The best switch or swap that the rules allow, if it gains over `least`."""
        on, room = np.flatnonzero(x), self.limits - x @ self.uses
        gains = np.vstack([np.where(x, -np.inf, single[on, None] + single + both), single]).ravel()
        order = np.flatnonzero(gains > least)
        order = order[np.argsort(-gains[order])]
        freed = np.vstack([self.uses[on], 0 * room]) + room
        for block in np.split(order, [32, *range(256, len(order), 1024)]):
            row, other = np.divmod(block, len(x))
            fits = (np.where(x[other], -1.0, 1.0)[:, None] * self.uses[other] <= freed[row]).all(axis=1)
            if fits.any():
                x, at = x.copy(), fits.argmax()
                x[[*on[row[at] : row[at] + 1], other[at]]] ^= True
                return x
        return None

    def _climbed(self, x: Bools, correction: Floats | None) -> Bools:
        least = 1e-9 * np.abs(self.guess.weight).sum()
        while (higher := self._step(x, *self._gains(x, correction), least)) is not None:
            x = higher
        return x

    def _kicked(self, x: Bools) -> Bools:
        """A few moves at random. Drops are made likelier, since under a budget they make room."""
        for _ in range(self.random.integers(2, 5)):
            single = self.random.random(len(x)) + x * (self.random.random() < 0.4)
            moved = self._step(
                x, single, self.random.random((x.sum(), len(x))) - 1 - single[x, None], -np.inf
            )
            x = x if moved is None else moved
        return x

    def peak(
        self, x: Bools, correction: Floats | None = None, kicks: int = KICKS, afresh: bool = False
    ) -> Bools:
        """The best set that the corrected guess finds. `afresh` adds a start from the integer programme of
        each option's worth beside x."""
        value, starts = partial(self._value, correction=correction), [x]
        if afresh:
            single = self._gains(x, correction)[0]
            starts += [each for each in [self.rules.best(np.where(x, -single, single))] if each is not None]
        best = max((self._climbed(each, correction) for each in starts), key=value)
        for _ in range(kicks):
            best = max(best, self._climbed(self._kicked(best), correction), key=value)
        return best

    def best(self, gains: Gains, runs: int, finer: Gains | None = None) -> Bools:
        """The best set found in at most so many `runs`. Any `finer` gains decide among the first few."""
        assert self.likeness is not None
        first = self.peak(self.start, kicks=5 * KICKS, afresh=True)
        # The first tries are spread out, so that they show how wrong the guess can be.
        sets = [first, self.start, *(self._kicked(first) for _ in range(2 * BATCH))]
        waiting, tried = list({x.tobytes(): x for x in sets}.values()), []
        found, features = np.empty(0), np.empty((0, len(self.likeness.features(first))))
        while waiting:
            tried += waiting
            found = np.append(found, gains(waiting))
            features = np.vstack([features, *map(self.likeness.features, waiting)])
            waiting = self._proposals(tried, found, features, runs)[: max(runs - len(tried), 0)]
        finalists = [tried[at] for at in np.argsort(-found, kind="stable")[:FINALISTS]]
        return finalists[0 if finer is None else int(finer(finalists).argmax())]

    def _proposals(self, tried: list[Bools], found: Floats, features: Floats, runs: int) -> list[Bools]:
        """By Thompson sampling, which grows less bold as the runs are used up."""
        errors, kernel = found - list(map(self.guess.value, tried)), features @ features.T
        inverse = np.linalg.pinv(kernel + 1e-6 * np.diag(np.diag(kernel)), hermitian=True)
        mean = features.T @ (inverse @ errors)
        doubt = BOLDNESS * np.sqrt(max(float(errors @ inverse @ errors), 0.0) / len(tried))
        leader, known, new = tried[int(found.argmax())], {x.tobytes() for x in tried}, []
        for turn in range(PATIENCE if len(tried) < runs else 0):
            prior = self.random.normal(size=len(mean)) * doubt * min(1.0, turn / 2)
            prior *= 1.0 if turn >= 2 * BATCH else 1 - len(tried) / runs
            correction = mean + prior - features.T @ (inverse @ (features @ prior))
            x = self.peak(leader, correction, KICKS if turn else 2 * KICKS, afresh=not turn)
            hoped = self._value(x, correction) - found.max()
            if x.tobytes() not in known and hoped > NEAR_ENOUGH * abs(found.max()):
                known.add(x.tobytes())
                new.append(x)
            if len(new) == BATCH:
                break
        return new or (self._runners_up(leader, known, mean) if 2 * len(tried) < runs else [])

    def _runners_up(self, leader: Bools, known: set[bytes], correction: Floats) -> list[Bools]:
        """The best untried sets, near the leader and far from it. After few tries, the correction can be
        sure of itself only because it hasn't been tested."""
        far = (self.rules.best(self.random.random(len(leader))) for _ in range(KICKS))
        sets = [*(self._kicked(leader) for _ in range(PATIENCE)), *(x for x in far if x is not None)]
        sets += [self._climbed(x, correction) for x in sets]
        untried = {x.tobytes(): x for x in sets if x.tobytes() not in known}
        return sorted(untried.values(), key=lambda x: -self._value(x, correction))[: 2 * BATCH]
