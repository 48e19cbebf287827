"""Which proof a model gets, and what it shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.proof.boxes import Bounder, NoBoundError
from brandchoice.estimation.proof.branching import best_bound
from brandchoice.estimation.proof.certificate import dual_bound
from brandchoice.estimation.proof.listing import Lister
from brandchoice.estimation.proof.outline import Stretch, prominences
from brandchoice.estimation.search.peaks import Findings
from brandchoice.estimation.search.profile import Axis
from brandchoice.models.likelihood import Likelihood
from brandchoice.terms.design import Design, Dynamic

MOST_CONSTANTS, MOST_FEATURES = 3, 4
ROUNDING = 1e-9  # relative, between two sums of the same log-likelihood
UNBOUNDED = (
    "at some values of the smoothing constants a term all but repeats others, or predicts some choices "
    "perfectly, and no bound holds there"
)


@dataclass(frozen=True)
class Proof:
    bound: float | None = None
    obstacle: str | None = None
    outline: Sequence[Stretch] | None = None  # empty where there is no smoothing constant
    axis: Axis | None = None
    noise: float = 0.0  # how far a stretch that runs one way may fail to

    @property
    def turns(self) -> list[tuple[float, float]]:
        """The middle and the height of each level stretch."""
        return [((s.low + s.high) / 2, (s.floor + s.ceiling) / 2) for s in self.outline or () if not s.trend]

    def complete_to(self, maxima: Sequence[Floats]) -> float | None:
        if self.outline is None or self.axis is None:
            return None if self.outline is None else 0.0
        listed = [self.axis.place(theta[self.axis.position]) for theta in maxima]
        most = max(prominence for prominence, _, _ in prominences(self.outline, listed))
        return most + self.noise if most < np.inf else None

    def checked_against(self, best: float, unit: float) -> Proof:
        if self.bound is None or self.bound >= best - ROUNDING * (unit + abs(best)):
            return replace(self, bound=self.bound and max(self.bound, best))
        return Proof(obstacle=f"the bound, {self.bound:.4f}, came out below the best fit, so it is faulty")


def obstacle(likelihood: Likelihood) -> str | None:
    """Why this model's best maximum can't be proved, if it can't."""
    design = likelihood.design
    parameters, ties = design.parameters, design.parameters.ties
    if not likelihood.concave or design.scale:
        gamma = any(each.history and each.history.looks_back for each in design.features) and design.dynamic
        return "this model's likelihood isn't concave" + " even with γ held" * bool(gamma)
    if any(each.mode == "iterate" for each in design.smoothing):
        return "gamma_pre='iterate' seeks a fixed point, not the joint maximum"
    for each in design.dynamic:
        if not each.term.encloses:
            return f"the bound doesn't cover `{each.term.smoothing[0].name}`"
        if len(each.term.rows) > 3 and (_limited(design, each) or not parameters.free[each.position]):
            return "the bound doesn't cover an estimated gamma_pre with a fixed or bounded coefficient"
        if each.position in (*ties.followers, *ties.leaders):
            return f"the bound doesn't cover a tie to `{each.feature.name}` while its γ is estimated"
        entry = parameters.entries[each.position]
        if _limited(design, each) and np.isinf(entry.upper - entry.lower):
            return f"`{entry.name}` has one bound that isn't 0, and the proof then needs the other too"
    if len(design.parameters.smoothing) > MOST_CONSTANTS or len(design.dynamic) > MOST_FEATURES:
        return f"the bound covers at most {MOST_CONSTANTS} smoothing constants, in {MOST_FEATURES} columns"
    if len(design.twins) > 1:
        return "the bound covers at most two loyalty terms that differ only in γ"
    return None


def _limited(design: Design, each: Dynamic) -> bool:
    """Whether its coefficient has a bound on more than its sign."""
    entry = design.parameters.entries[each.position]
    return bool({entry.lower, entry.upper} - {-np.inf, 0.0, np.inf})


def attempt(findings: Findings, wanted: bool) -> Proof:
    """Adds to `findings` any maximum that turns up on the way."""
    likelihood = findings.problem.likelihood
    if reason := obstacle(likelihood) or (None if wanted else "the proof was turned off"):
        return Proof(obstacle=reason)
    if not likelihood.design.dynamic:
        return _bounded(Proof(dual_bound(findings.best), outline=()))
    try:
        return _bounded(_by_boxes(Bounder(findings)))
    except NoBoundError:
        return Proof(obstacle=UNBOUNDED)


def _by_boxes(bounder: Bounder) -> Proof:
    features, findings = bounder.design.dynamic, bounder.findings
    single = len(features) == 1 and len(features[0].term.rows) == 3 and not bounder.design.kinked
    if (
        single
        and not _limited(bounder.design, features[0])
        and all(each.regular for each in findings.profiles[0].sections)
    ):
        lister = Lister(bounder)
        if outline := lister.run():
            highest = max(each.ceiling for each in outline if not each.trend) + lister.noise
            return Proof(highest, None, outline, lister.axis, lister.noise)
    return Proof(best_bound(bounder))


def _bounded(proof: Proof) -> Proof:
    assert proof.bound is not None
    return replace(proof, bound=min(0.0, proof.bound)) if proof.bound < np.inf else Proof(obstacle=UNBOUNDED)
