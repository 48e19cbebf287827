"""Many starts of a latent-class logit, raced with cheap steps, so that only a few need a full climb.

A step takes its curvature from the households' scores. All runners have the leader's smoothing constants,
which lets them share one pass of one kernel. After each lap, those at the back drop out.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.estimation.optimiser import Point, Problem, newton_point
from brandchoice.estimation.search.profile import Axis
from brandchoice.models.class_lanes import at_once, scored_together
from brandchoice.models.latent_class import LatentClassLogit
from brandchoice.models.likelihood import Evaluation

MOST_LAPS, STEPS_IN_A_LAP = 12, 4
KEPT = 0.7  # of those still running, after each lap but the first
FINISHERS = 4
LEVEL = 0.3  # of log-likelihood: a runner with less to gain has arrived
LONGEST = 2.0  # in utility, for one coefficient in one step


@dataclass
class Runner:
    theta: Floats  # to be tried next
    best: Point | None = None
    stride: float = 1.0  # the scores overstate the curvature by about this factor
    hits: int = 1

    @property
    def promise(self) -> float:
        return -np.inf if self.best is None else self.best.value

    def arrived(self, problem: Problem) -> bool:
        return self.best is not None and self.best.rise < LEVEL * problem.tally.mean_weight


def race(problem: Problem, likelihood: LatentClassLogit, starts: list[Floats]) -> list[Runner]:
    """The few that are ahead at the end, each in a different place. The starts must share their γ."""
    runners = [Runner(start) for start in starts]
    for lap in range(MOST_LAPS):
        for step in range(STEPS_IN_A_LAP):
            if running := [each for each in runners if step == 0 or not each.arrived(problem)]:
                thetas = np.array([each.theta for each in running])
                for runner, found in zip(
                    running, problem.total(partial(scored_together, likelihood, thetas)).each, strict=True
                ):
                    _advance(problem, runner, found, afresh=step == 0)
        runners = _distinct(problem, likelihood, sorted(runners, key=lambda each: -each.promise))
        runners = runners[: max(at_once(likelihood), FINISHERS, int(KEPT * len(runners)))] if lap else runners
        if all(each.arrived(problem) for each in runners[:FINISHERS]) and lap > 2:
            break
        _follow_leader(problem, runners)
    return runners[:FINISHERS]


def _step(problem: Problem, theta: Floats, evaluation: Evaluation, held: list[int]) -> Point:
    parameters = problem.likelihood.parameters
    lower, upper = problem.bounds(theta, parameters.free_except(held))
    longest = np.where(parameters.nuisances, 0.5, LONGEST / np.maximum(evaluation.spread, 1e-100))
    return newton_point(theta, evaluation, lower, upper, longest)


def _advance(problem: Problem, runner: Runner, found: Evaluation, afresh: bool) -> None:
    """`afresh` says that γ has moved, so that the last value is no standard."""
    if runner.best and not afresh:
        last, step = runner.best.evaluation, runner.theta - runner.best.at
        if not found.value > last.value:
            runner.theta, runner.stride = runner.best.at + 0.3 * step, runner.stride / 2
            return
        bend, expected = step @ (found.gradient - last.gradient), step @ last.hessian @ step
        runner.stride = float(
            np.clip(runner.stride * (expected / bend if bend < expected / 2 else 2.0), 0.5, 3.0)
        )
    found = replace(found, hessian=found.hessian / max(runner.stride, 0.5))
    runner.best = _step(problem, runner.theta, found, problem.likelihood.parameters.smoothing)
    runner.theta = runner.best.theta


def _distinct(problem: Problem, likelihood: LatentClassLogit, runners: list[Runner]) -> list[Runner]:
    """Runners that have arrived level, and with classes of the same sizes in any order, become one."""
    kept: list[tuple[Runner, Floats]] = []
    for runner in runners:
        shares = np.sort(
            np.exp(likelihood.log_prior(runner.theta, np.zeros((1, len(likelihood.traits))))), axis=0
        )
        for other, theirs in kept if runner.arrived(problem) else ():
            level = other.promise - runner.promise < 2 * LEVEL * problem.tally.mean_weight
            if level and np.abs(shares - theirs).max() < 0.03:
                other.hits += runner.hits
                break
        else:
            kept.append((runner, shares))
    return [runner for runner, _ in kept]


def _follow_leader(problem: Problem, runners: list[Runner]) -> None:
    smoothing, lead = problem.likelihood.parameters.smoothing, runners[0].best
    assert lead is not None
    gammas = _step(problem, lead.at, lead.evaluation, []).theta[smoothing]
    for k, axis in enumerate(Axis.of(problem, at) for at in smoothing):
        place = axis.place(lead.at[axis.position])
        gammas[k] = np.clip(gammas[k], axis.gamma(max(0.0, place - 0.2)), axis.gamma(place + 0.2))
    for runner in runners:
        assert runner.best is not None
        theta, there = runner.best.at.copy(), runner.best.evaluation
        theta[smoothing] = gammas
        there = replace(there, gradient=there.gradient + there.hessian @ (theta - runner.best.at))
        runner.theta = _step(problem, theta, there, smoothing).theta
