"""What the profile's samples suggest, for planning a proof. Nothing that is proved rests on it."""

import math
from itertools import pairwise

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import newton_step
from brandchoice.estimation.search.profile import Profile, Section
from brandchoice.kernels.smoothing import TANGENT
from brandchoice.terms.history.filter import Form

MOST_STRETCHES = 4_000
WIDEST = 0.7  # of a stretch, in log(1 - γ + 1/T)
LONGEST_STEP = 3.0  # along a tangent, in widths of the stretch
_TRIALS = 0.9 ** np.arange(70)


class Sketch:
    def __init__(self, profile: Profile) -> None:
        self.profile, self.axis = profile, profile.axis
        self._leanings: dict[float, Floats] = {}
        self.update()

    def update(self) -> None:
        """After more samples."""
        sections = self.profile.sections
        self.places, self.polynomials = np.array([each.u for each in sections]), self.profile.polynomials()
        self._leanings |= {each.u: self._leaning(each) for each in sections if each.u not in self._leanings}
        self.leanings = np.array([self._leanings[each.u] for each in sections])

    def _leaning(self, section: Section) -> Floats:
        """How θ best moves with u if the column just follows its tangent. In γ's place is the log of how
        sharply the fit then curves."""
        evaluation, at = section.point.evaluation, self.axis.position
        assert evaluation.bend is not None
        hessian, move = evaluation.hessian - evaluation.bend, np.empty(len(section.tangent))
        parameters = self.profile.problem.likelihood.parameters
        room = np.where(parameters.free_except([at]) & ~parameters.on_bound(section.point.theta), np.inf, 0.0)
        newton_step(hessian[at], hessian, -room, room, move)
        move[at], speed = 1.0, self.axis.speed(self.axis.gamma(section.u))
        curvature = -float(hessian[at] @ move) * speed**2
        move *= speed
        move[at] = math.log(max(curvature, 1e-200))
        return move

    def at(self, u: Floats) -> tuple[Floats, Floats, Floats]:
        """The heights, the slopes, and the steps along the tangent that would gain most."""
        gap = np.minimum(self.places.searchsorted(u, "right"), len(self.places) - 1) - 1
        left, own = self.places[gap], self.polynomials[gap]
        width = self.places[gap + 1] - left
        powers = ((u - left) / width)[:, None] ** np.arange(6)
        slopes = (own[:, 1:] * powers[:, :5]) @ np.arange(1.0, 6) / width
        curvatures = np.exp(np.interp(u, self.places, self.leanings[:, self.axis.position]))
        return np.vecdot(own, powers), slopes, slopes / curvatures

    def _leaning_at(self, u: float) -> Floats:
        gap = min(int(self.places.searchsorted(u, "right")), len(self.places) - 1) - 1
        share = (u - self.places[gap]) / (self.places[gap + 1] - self.places[gap])
        return self.leanings[gap] + share * (self.leanings[gap + 1] - self.leanings[gap])

    def tangent(self, places: Floats, steps: Floats, sign: float) -> tuple[Floats, Form] | None:
        """The column x + s x' for `steps` from a stretch's ends, and the θ that suit it at those `places` and
        at the middle. None if the coefficient doesn't keep its `sign`."""
        at, gammas = self.axis.features[0].position, [self.axis.gamma(u) for u in places]
        thetas = np.array([self.profile.guess(u) for u in places])
        moves = np.array([self._leaning_at(u) for u in places])
        moves[:, self.axis.position] = 0.0
        sizes, growth = sign * thetas[:, at], sign * moves[:, at]
        if not (sizes > 0).all():
            return None
        pulls, most = sizes * list(map(self.axis.speed, gammas)), LONGEST_STEP * (places[1] - places[0])
        steps = np.clip(steps, -most, most)
        steps /= np.maximum(1.0, -2 * steps * growth[:2] / sizes[:2])  # which at most halves the coefficient
        first, last = (pulls[:2] * steps / (sizes[:2] + growth[:2] * steps)).tolist()
        middle = (first + last) / 2
        thetas += moves * np.append(steps, sizes[2] * middle / (pulls[2] - growth[2] * middle))[:, None]
        form = Form(TANGENT, first, (last - first) / (gammas[1] - gammas[0]))
        return (thetas, form) if sign * thetas[2, at] > 0 else None

    def cuts(self, turns: list[float], level: float) -> list[float]:
        """Into stretches that should each be level to within so much, or have a provable slope."""
        cuts = {0.0, 1.0}
        for ends in pairwise(sorted({0.0, 1.0, *turns})):
            bottom, top = sorted(ends, key=lambda u: self.at(np.array([u]))[0][0])
            cuts |= set(self._downhill(top, bottom, level))
        return sorted(cuts)

    def _downhill(self, top: float, bottom: float, level: float) -> list[float]:
        cuts, here, length = list[float](), top, self.axis.length
        # Past this width, the bounds are too loose to show that a stretch is level.
        tight = 0.6 * (level / self.profile.problem.tally.weight) ** (1 / 3)
        widest = tight
        while len(cuts) < MOST_STRETCHES:
            room = abs(bottom - here)
            widths = _TRIALS * min(room, widest)
            heights, slopes, steps = self.at(np.append(here + np.copysign(widths, bottom - top), here))
            falls, logs = heights[-1] - heights[:-1], widths * length
            fine = (falls < 0.65 * level) & (widths <= tight)
            # The wider the stretch, the less of a tangent's promise is kept.
            kept = 0.93 - 0.4 * logs - 1.3 * logs**2
            fine |= bool(cuts) & (falls < kept * (slopes * steps)[:-1] / 2)
            width = widths[fine.argmax() if fine.any() else -1]
            if not fine.any() and width > 1e-12:
                widest = width
                continue
            widest = min(WIDEST / length, max(tight, 30 * width) if falls[0] < level else 30 * width)
            if width == room:
                return cuts
            cuts.append(here := here + math.copysign(width, bottom - top))
        return cuts
