"""Proves the whole list of maxima along one smoothing constant.

The axis is cut into stretches. Away from its turns the profile is proved to rise or to fall, which takes few
stretches however large the panel. Around each turn it is proved to be level to within the gap.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Job
from brandchoice.estimation.proof.boxes import FIRST_WIDTH, Bounder, Box
from brandchoice.estimation.proof.floors import floor_of
from brandchoice.estimation.proof.outline import Stretch, prominences
from brandchoice.estimation.proof.sketch import MOST_STRETCHES, Sketch

# Failures of a stretch and its forebears: before the profile is sampled there, and before giving up.
FEWEST_FAILURES, MOST_FAILURES = 2, 24


@dataclass
class _Open:
    """A stretch that isn't settled yet. Bounds that hold for a wider one hold for it too."""

    low: float
    high: float
    floor: float
    ceilings: dict[float, float] = field(default_factory=dict)  # by the coefficient's sign
    failures: int = 0
    range: float = np.inf  # the most that it may span as a level stretch

    def parts(self, count: int) -> list[_Open]:
        cuts = pairwise(np.linspace(self.low, self.high, count + 1).tolist())
        return [
            replace(self, low=low, high=high, ceilings=dict(self.ceilings), failures=self.failures + 1)
            for low, high in cuts
        ]


class Lister:
    def __init__(self, bounder: Bounder) -> None:
        self.bounder, self.problem, self.findings = bounder, bounder.problem, bounder.findings
        [self.axis], [self.profile], [self.at] = bounder.axes, self.findings.profiles, bounder.coefficients
        self.signs, self.tolerance = [sign for (sign,) in bounder.rests], bounder.tolerance
        self.noise = self.tolerance / 50
        # The profile is never below the fit without the term.
        self.least = min(rest.value for rest in bounder.rests.values()) if len(self.signs) > 1 else -np.inf
        self.turns = self._find_turns()
        self.sketch = Sketch(self.profile)

    @property
    def listed(self) -> list[float]:
        peaks = (peak.point for peak in self.findings.peaks if peak.point.status == "converged")
        return [self.axis.place(point.theta[self.axis.position]) for point in peaks]

    def run(self) -> list[Stretch] | None:
        """Adds to the findings any maximum that turns up. None if some stretch can't be settled."""
        cuts = self.sketch.cuts(self.turns, self.tolerance)
        pending, outline, spent = [_Open(*ends, self.least) for ends in pairwise(cuts)], list[Stretch](), 0
        self._rule_out_other_signs(pending)
        while pending:
            self.problem.progress.show("Proving the list", sum(each.high - each.low for each in outline))
            spent += len(pending)
            if spent > MOST_STRETCHES or max(each.failures for each in pending) > MOST_FAILURES:
                return None
            tried = list(zip(pending, self.problem.run(map(self._settle, pending)), strict=True))
            outline = sorted([*outline, *(found for _, found in tried if found)], key=lambda each: each.low)
            failed = [each for each, found in tried if not found]
            doubtful = [(each.low + each.high) / 2 for each in failed if each.failures >= FEWEST_FAILURES]
            if not all(each.regular for each in self.profile.sample(doubtful)):
                return None
            if doubtful:
                self.sketch.update()
            pending = [part for each in failed for part in each.parts(2 + self._holds_turn(each))]
            if not pending:
                loose = self._account_for_peaks(outline)
                outline = [each for each in outline if each not in loose]
                pending = [part for each in loose for part in self._reopened(each).parts(2)]
        # A turn that fell exactly between two stretches would have no bounds.
        return None if any(one.trend * other.trend < 0 for one, other in pairwise(outline)) else outline

    def _holds_turn(self, stretch: _Open) -> bool:
        return any(stretch.low <= place <= stretch.high for place in self.turns)

    def _reopened(self, level: Stretch) -> _Open:
        ceilings = dict.fromkeys(self.signs, level.ceiling)
        return _Open(level.low, level.high, level.floor, ceilings, range=(level.ceiling - level.floor) * 0.7)

    def _account_for_peaks(self, outline: list[Stretch]) -> list[Stretch]:
        """Climbs wherever a peak may stand out by more than the gap. Returns the stretches whose bounds are
        too loose to tell."""

        def standing_out() -> list[tuple[float, Stretch, Stretch]]:
            return [each for each in prominences(outline, self.listed) if each[0] > self.tolerance * 1.05]

        tried = set[Stretch]()
        while suspects := [own for _, own, _ in standing_out() if own not in tried]:
            highest, known = max(suspects, key=lambda each: each.floor), len(self.listed)
            self.findings.climb_from([self.profile.guess((highest.low + highest.high) / 2)])
            tried |= {highest} if len(self.listed) > known else set(suspects)
        involved = dict.fromkeys(each for _, *both in standing_out() for each in both)
        return [each for each in involved if each.ceiling - each.floor > self.tolerance / 8]

    def _find_turns(self) -> list[float]:
        def trough(place: float) -> float:
            for _ in range(5):
                [found] = self.profile.sample([place])
                if not 0 < found.curvature * self.tolerance / 20 < found.slope**2:
                    break
                place = min(1.0, max(0.0, place - found.slope / found.curvature))
            return place

        troughs = [trough(place) for place in self.profile.turns(-1) if 0 < place < 1]
        tops = [peak.point for peak in self.findings.peaks if peak.point.status == "converged"]
        return troughs + [self.profile.add_top(point).u for point in tops]

    def _sign_at(self, place: float) -> float:
        return self.bounder.signs_of(self.profile.guess(place))[0]

    def _rule_out_other_signs(self, stretches: list[_Open]) -> None:
        """A few wide boxes usually do for the sign that the coefficient doesn't have."""
        groups: list[list[_Open]] = []
        for each in stretches if len(self.signs) > 1 else ():
            if not groups or (each.high - groups[-1][0].low) * self.axis.length > 1.3 * FIRST_WIDTH:
                groups.append([])
            groups[-1].append(each)
        self.problem.run(map(self._rule_out, groups))

    def _rule_out(self, group: list[_Open]) -> Job[None]:
        low, high = group[0].low, group[-1].high
        sign = -self._sign_at((low + high) / 2)
        found = yield from self.bounder.bound(Box(((low, high),), (sign,)), self.least + self.noise)
        for each in group:
            each.ceilings[sign] = found.bound
        if found.bound > self.least + self.noise and (high - low) * self.axis.length > FIRST_WIDTH / 2:
            for half in (group[: len(group) // 2], group[len(group) // 2 :]):
                yield from self._rule_out(half) if len(half) > 1 else ()

    def _under(self, stretch: _Open, sign: float, target: float, trend: int = 0) -> Job[bool]:
        if stretch.ceilings.get(sign, np.inf) > target:
            box = Box(((stretch.low, stretch.high),), (sign,))
            top = self.profile.guess(stretch.high if trend > 0 else stretch.low) if trend else None
            found = yield from self.bounder.bound(box, target, near=top)
            stretch.ceilings[sign] = min(found.bound, stretch.ceilings.get(sign, np.inf))
        return stretch.ceilings[sign] <= target

    def _along(self, stretch: _Open) -> tuple[float, float, Floats]:
        """Its range of γ, and the places of the ends and of the middle of that."""
        a, b = self.axis.gamma(stretch.low), self.axis.gamma(stretch.high)
        return a, b, np.array([stretch.low, stretch.high, self.axis.place((a + b) / 2)])

    def _raise_floor(self, stretch: _Open) -> Job[None]:
        a, b, places = self._along(stretch)
        thetas = np.array([self.profile.guess(u) for u in places])
        stretch.floor = max(stretch.floor, (yield from floor_of(self.problem.likelihood, a, b, thetas)))

    def _settle(self, stretch: _Open) -> Job[Stretch | None]:
        allowed = min(stretch.range, self.tolerance)
        heights, _, steps = self.sketch.at(self._along(stretch)[2])
        if not self._holds_turn(stretch) and np.ptp(heights) > 0.7 * allowed:
            return (yield from self._sloping(stretch, heights.max(), steps[:2]))
        yield from self._raise_floor(stretch)
        if heights.max() > stretch.floor + allowed:
            return None
        for sign in self.signs:
            if not (yield from self._under(stretch, sign, stretch.floor + allowed)):
                return None
        return Stretch(stretch.low, stretch.high, 0, stretch.floor, max(stretch.ceilings.values()))

    def _sloping(self, stretch: _Open, top: float, steps: Floats) -> Job[Stretch | None]:
        """Where a step along the column's tangent beats the profile, the profile slopes that way."""
        trend, sign = int(np.sign(steps.sum())), self._sign_at((stretch.low + stretch.high) / 2)
        ends_in_a_peak = stretch.high == 1 if trend > 0 else stretch.low == 0
        if ends_in_a_peak or not (steps * trend > 0).all():
            return None
        a, b, places = self._along(stretch)
        if not (tangent := self.sketch.tangent(places, steps, sign)):
            return None
        if (beaten := (yield from floor_of(self.problem.likelihood, a, b, *tangent))) < top:
            return None
        if not (yield from self._under(stretch, sign, beaten - self.noise, trend)):
            return None
        if -sign in self.signs:
            if stretch.ceilings.get(-sign, np.inf) > stretch.floor + self.noise:
                yield from self._raise_floor(stretch)
            if not (yield from self._under(stretch, -sign, stretch.floor + self.noise)):
                return None
        return Stretch(stretch.low, stretch.high, trend, stretch.floor, max(stretch.ceilings.values()))
