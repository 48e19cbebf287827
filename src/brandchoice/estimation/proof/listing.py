"""Proves the whole list of maxima along one smoothing constant.

The axis is cut into stretches. Away from its turns the profile is proved to rise or to fall, which takes few
stretches however large the panel. Around each turn it is proved to be level to within the gap.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from brandchoice.estimation.optimiser import Job
from brandchoice.estimation.proof.boxes import FIRST_WIDTH, Bounder, Box
from brandchoice.estimation.proof.floors import profile_floor, tangent_floor
from brandchoice.estimation.proof.outline import Stretch, prominences
from brandchoice.estimation.search.profile import Section

MOST_STRETCHES = 1_000
STRIDE = (
    0.15  # at a distance d from a turn, a stretch can be about (STRIDE d²)^(1/3) wide, in log(1 - γ + 1/T)
)
WIDEST = 0.7  # likewise
FEWEST_FAILURES, MOST_FAILURES = (
    2,
    24,
)  # of a stretch and its forebears: to sample the profile, and to give up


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
        self.turns: list[float] = []

    @property
    def listed(self) -> list[float]:
        peaks = (peak.point for peak in self.findings.peaks if peak.point.status == "converged")
        return [self.axis.place(point.theta[self.axis.position]) for point in peaks]

    def run(self) -> list[Stretch] | None:
        """Adds to the findings any maximum that turns up. None if some stretch can't be settled."""
        if not all(each.regular for each in self.profile.sections):
            return None
        pending, outline, spent = self._first_stretches(), list[Stretch](), 0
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
            pending = [part for each in failed for part in each.parts(2 + self._holds_turn(each))]
            if not pending:
                loose = self._account_for_peaks(outline)
                outline = [each for each in outline if each not in loose]
                pending = [part for each in loose for part in self._reopened(each).parts(2)]
        return outline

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

    def _trough(self, place: float) -> Section:
        for _ in range(5):
            found = (
                next((s for s in self.profile.sections if s.u == place), None)
                or self.profile.sample([place])[0]
            )
            if place in (0.0, 1.0) or not 0 < found.curvature * self.tolerance / 20 < found.slope**2:
                break
            place = min(1.0, max(0.0, place - found.slope / found.curvature))
        return found

    def _first_stretches(self) -> list[_Open]:
        troughs = self.profile.turns(-1)
        tops = [
            self.profile.add_top(peak.point)
            for peak in self.findings.peaks
            if peak.point.status == "converged"
        ]
        turns = {each.u: each for each in [*tops, *map(self._trough, troughs)]}
        # The ends get level stretches too, if the profile rises towards them.
        radii = {u: self._radius(each) for u, each in turns.items()} | {
            u: 0.0 for u in (0.0, 1.0) if u not in turns or turns[u] not in tops
        }
        self.turns = [u for u in radii if radii[u]]
        cuts = {0.0, 1.0}
        for (low, above), (high, below) in pairwise(sorted(radii.items())):
            cuts |= set(self._cuts(low, above, high, below))
        stretches = [_Open(low, high, self.least) for low, high in pairwise(sorted(cuts))]
        self._rule_out_other_signs(stretches)
        return stretches

    def _radius(self, turn: Section) -> float:
        """How far from a turn the profile stays within half the gap of it."""
        slope, fall = abs(turn.slope), self.tolerance / 2
        reach = 2 * fall / (slope + math.sqrt(slope**2 + 2 * fall * abs(turn.curvature)) + 1e-300)
        tally = self.problem.tally
        return min(
            reach, 0.5 * (self.tolerance / tally.weight) ** (1 / 3)
        )  # past which the bounds are too loose

    def _cuts(self, low: float, above: float, high: float, below: float) -> list[float]:
        """Between two turns, with stretches that widen away from each one's level radius."""
        length = self.axis.length

        def width(distance: float, radius: float) -> float:
            return min(WIDEST / length, (STRIDE / length * distance**2) ** (1 / 3) if radius else 1.0)

        left, right = [low + above], [high - below]
        while (room := right[-1] - left[-1]) > 0:
            ahead, behind = width(left[-1] - low, above), width(high - right[-1], below)
            if room < 1.2 * min(ahead, behind):
                return left + right
            if ahead < behind:
                left.append(left[-1] + min(ahead, room / 2))
            else:
                right.append(right[-1] - min(behind, room / 2))
        return [(low + high) / 2]

    def _sign_at(self, place: float) -> float:
        return math.copysign(1.0, self.profile.guess(place)[self.at])

    def _rule_out_other_signs(self, stretches: list[_Open]) -> None:
        """A few wide boxes usually do for the sign that the coefficient doesn't have."""
        groups: list[list[_Open]] = []
        for each in stretches if len(self.signs) > 1 else ():
            if not groups or (each.high - groups[-1][0].low) * self.axis.length > 2 * FIRST_WIDTH:
                groups.append([])
            groups[-1].append(each)

        def rule_out(group: list[_Open]) -> Job[None]:
            low, high = group[0].low, group[-1].high
            sign = -self._sign_at((low + high) / 2)
            found = yield from self.bounder.bound(Box(((low, high),), (sign,)), self.least + self.noise)
            for each in group:
                each.ceilings[sign] = found.bound

        self.problem.run(map(rule_out, groups))

    def _under(self, stretch: _Open, sign: float, target: float) -> Job[bool]:
        if stretch.ceilings.get(sign, np.inf) > target:
            found = yield from self.bounder.bound(Box(((stretch.low, stretch.high),), (sign,)), target)
            stretch.ceilings[sign] = min(found.bound, stretch.ceilings.get(sign, np.inf))
        return stretch.ceilings[sign] <= target

    def _raise_floor(self, stretch: _Open) -> Job[None]:
        a, b = self.axis.gamma(stretch.low), self.axis.gamma(stretch.high)
        thetas = [self.profile.guess(u) for u in (stretch.low, stretch.high, self.axis.place((a + b) / 2))]
        stretch.floor = max(stretch.floor, (yield from profile_floor(self.problem.likelihood, a, b, thetas)))

    def _settle(self, stretch: _Open) -> Job[Stretch | None]:
        low, high, allowed = stretch.low, stretch.high, min(stretch.range, self.tolerance)
        heights = [self.profile.height(u) for u in (low, (low + high) / 2, high)]
        if not self._holds_turn(stretch) and max(heights) - min(heights) > allowed / 2:
            return (yield from self._sloping(stretch, 1 if heights[2] > heights[0] else -1, max(heights)))
        yield from self._raise_floor(stretch)
        if max(heights) > stretch.floor + allowed:
            return None
        for sign in self.signs:
            if not (yield from self._under(stretch, sign, stretch.floor + allowed)):
                return None
        return Stretch(low, high, 0, stretch.floor, max(stretch.ceilings.values()))

    def _sloping(self, stretch: _Open, trend: int, top: float) -> Job[Stretch | None]:
        low, high = stretch.low, stretch.high
        end, sign = high if trend > 0 else low, self._sign_at((low + high) / 2)
        farthest = min(1.0, max(0.0, end + trend * (high - low)))
        ahead = [u for u in self.turns if 0 < trend * (u - end) < high - low]
        aim = max([farthest, (end + farthest) / 2, *ahead], key=self.profile.height)
        theta = self.profile.guess(aim)
        theta[self.axis.position] = self.axis.gamma(aim)
        if trend * (aim - end) <= 0 or theta[self.at] * sign <= 0:
            return None
        a, b = self.axis.gamma(low), self.axis.gamma(high)
        beaten = (yield from tangent_floor(self.problem.likelihood, a, b, theta)) - self.noise
        if beaten < top or not (yield from self._under(stretch, sign, beaten)):
            return None
        if -sign in self.signs:
            if stretch.ceilings.get(-sign, np.inf) > stretch.floor + self.noise:
                yield from self._raise_floor(stretch)
            if not (yield from self._under(stretch, -sign, stretch.floor + self.noise)):
                return None
        return Stretch(low, high, trend, stretch.floor, max(stretch.ceilings.values()))
