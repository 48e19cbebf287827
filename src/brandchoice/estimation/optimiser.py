"""Newton's method within bounds, written so that many climbs share each pass over the data.

A job is a generator that yields a task, receives that task's total over all households, and in the end
returns its result. `Problem.run` advances any number of jobs together.
"""

from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
lazy from scipy.linalg import cho_factor, cho_solve

from brandchoice.arrays import Bools, Floats
from brandchoice.estimation.optimality import unit_diagonal
from brandchoice.estimation.tally import Tally
from brandchoice.execution.households import Households
from brandchoice.execution.progress import Progress
from brandchoice.execution.steps import Task
from brandchoice.kernels.newton import bounded_newton
from brandchoice.models.likelihood import Evaluation, Likelihood, Objective
from brandchoice.terms.design import Dynamic
from brandchoice.terms.parameters import NO_TIES, Ties

type Job[Result] = Generator[Task, Any, Result]
type Done = Callable[[Point], bool]

# A climb ends when the next step would move no utility by more than its tolerance. That step is then
# taken, which leaves an error of about the tolerance squared.
PRECISE, ROUGH = 1e-4, 3e-2
MAX_STEPS = 200
LONGEST_MOVE = 25.0  # in utility, for one coefficient in one step
FLAT = 1e-10  # a gain per unit of weight that no longer counts
LONG_STEP = 0.3  # in utility: one that gains nothing marks a runaway
MERGED = 2e-3  # twins' constants are kept this far apart
MANY_PARAMETERS = 300
BATCH_ENTRIES = 1 << 21  # of all the Hessians in one pass


@dataclass(slots=True)
class Point:
    """The last place evaluated on a climb, and the Newton step from there."""

    at: Floats
    evaluation: Evaluation
    step: Floats
    theta: Floats  # after the step
    rise: float  # gradient times step
    reach: float  # bounds how far the step moves any utility against the occasion's mean
    exact: bool  # the step used the true Hessian
    # A runaway keeps taking long steps for ever smaller gains: the supremum isn't attained.
    status: Literal["converged", "runaway", "stalled", "unfinished"] = "converged"

    @property
    def value(self) -> float:
        return self.evaluation.value + self.rise / 2


def evaluate(objective: Objective, theta: Floats) -> Job[Evaluation]:
    return objective.finish(theta, (yield partial(objective.contribution, theta)))


def value_of(likelihood: Likelihood, theta: Floats, task: Task | None = None) -> Job[float]:
    """A `task` stands in for the likelihood's own `value`."""
    return (yield task or partial(likelihood.value, theta)) - likelihood.penalty(theta)


def newton_step(gradient: Floats, hessian: Floats, low: Floats, high: Floats, step: Floats) -> float:
    """As `bounded_newton`. In a large problem, LAPACK first solves for the parameters that have no bounds."""
    loose = np.isinf(low) & np.isinf(high) if len(step) > MANY_PARAMETERS else None
    if loose is not None and loose.sum() > MANY_PARAMETERS:
        with suppress(np.linalg.LinAlgError, ValueError):
            rest, scaled, unit = ~loose, *unit_diagonal(-hessian[np.ix_(loose, loose)])
            factor = cho_factor(scaled, overwrite_a=True)
            if np.diag(factor[0]).min() > 1e-5:
                cross = hessian[np.ix_(rest, loose)]
                solved = unit[:, None] * cho_solve(factor, (np.vstack([gradient[loose], cross]) * unit).T)
                reduced, part = cross @ solved, np.empty(len(cross))
                curvature = hessian[np.ix_(rest, rest)]
                shift = bounded_newton(
                    gradient[rest] + reduced[:, 0],
                    curvature + reduced[:, 1:],
                    np.abs(np.diag(curvature)),
                    low[rest],
                    high[rest],
                    part,
                )
                step[rest], step[loose] = part, solved @ np.append(1.0, part)
                return shift
    return bounded_newton(gradient, hessian, np.zeros(len(step)), low, high, step)


def newton_point(
    theta: Floats,
    evaluation: Evaluation,
    lower: Floats,
    upper: Floats,
    longest: Floats | None = None,
    ties: Ties = NO_TIES,
) -> Point:
    if longest is not None:
        lower, upper = np.maximum(lower, theta - longest), np.minimum(upper, theta + longest)
    low, high, step = lower - theta, upper - theta, np.empty(len(theta))
    if ties:
        low[ties.followers] = high[ties.followers] = 0.0
    shift = newton_step(evaluation.gradient, evaluation.hessian, low, high, step)
    if shift > 1e-3:
        # Away from a maximum a curvature can be near zero by chance, and as a unit it would freeze the rest.
        squares = evaluation.spread_by_theta**2 * (low < high)
        known = squares > 1e-200
        typical = (
            np.quantile(np.abs(np.diag(evaluation.hessian))[known] / squares[known], 0.75)
            if known.any()
            else 0.0
        )
        bounded_newton(evaluation.gradient, evaluation.hessian, 0.1 * typical * squares, low, high, step)
    landing = np.where(step <= low, lower, np.where(step >= high, upper, theta + step))
    step, landing, rise = ties.copied(step), ties.copied(landing), float(evaluation.gradient @ step)
    return Point(theta, evaluation, step, landing, rise, evaluation.reach(step), shift < 1e-10)


def ascend(
    objective: Objective,
    theta: Floats,
    lower: Floats,
    upper: Floats,
    weight: float,
    done: Done,
    patience: int = 40,
    longest: Floats | None = None,
) -> Job[Point]:
    """Climbs from θ until `done`, or until `patience` tries in a row fail to rise.

    A parameter is held where its bounds are equal. No step moves it by more than `longest`.
    """
    theta = objective.ties.copied(theta)
    evaluation = yield from evaluate(objective, theta)
    flat_steps, stride = 0, 1.0
    for _ in range(MAX_STEPS):
        point = newton_point(theta, evaluation, lower, upper, longest, objective.ties)
        if done(point):
            return point
        # Where the function curves up, as beside an allocation of 0, small gains are no sign of a top.
        gathering = not point.exact and stride > 1 and point.reach <= LONG_STEP
        flat_steps = flat_steps + (not gathering) if point.rise < FLAT * weight else 0
        if flat_steps == 3:
            point.status = "runaway" if point.reach > LONG_STEP else "converged"
            return point
        found = yield from _line_search(
            objective, point, 1.0 if point.exact else stride, lower, upper, patience
        )
        if found is None:
            point.status, point.theta, point.rise = "stalled", theta, 0.0
            return point
        theta, evaluation, length = found
        # Where the function isn't concave the step is cautious, so it grows for as long as that pays.
        paid = evaluation.value - point.evaluation.value > 0.6 * length * point.rise
        stride = max(1.0, length * (2.0 if paid else 1.0))
    point.status, point.theta, point.rise = "unfinished", point.at, 0.0
    return point


def _line_search(
    objective: Objective, point: Point, length: float, lower: Floats, upper: Floats, patience: int
) -> Job[tuple[Floats, Evaluation, float] | None]:
    before = point.evaluation.value
    if length * point.reach > LONGEST_MOVE:
        length = min(length, LONGEST_MOVE / point.evaluation.effects(point.step).max())
    for _ in range(patience):
        if not length * point.reach > 1e-6:
            break
        theta = point.theta if length == 1.0 else np.clip(point.at + length * point.step, lower, upper)
        theta = objective.ties.copied(theta)
        evaluation = yield from evaluate(objective, theta)
        gain, promised = evaluation.value - before, length * point.rise
        if gain >= 1e-4 * promised - 1e-13 * abs(before) and np.isfinite(evaluation.hessian).all():
            return theta, evaluation, length
        # The top of the parabola through what is known, kept within reason.
        length *= min(0.5, max(0.1, promised / (2 * (promised - gain)))) if gain < 0 else 0.1
    return None


@dataclass
class Problem:
    """A likelihood on some households."""

    likelihood: Likelihood
    households: Households  # in chunks
    tally: Tally

    def __post_init__(self) -> None:
        if prior := self.likelihood.design.prior:  # so that the scale of the weights doesn't matter
            prior.weight = self.tally.mean_weight

    @property
    def progress(self) -> Progress:
        return self.households.progress

    @property
    def twins(self) -> list[tuple[Dynamic, Dynamic]]:
        """In other models their coefficients may be treated differently, so they can't be swapped."""
        return self.likelihood.design.twins if self.likelihood.concave else []

    def total(self, task: Task) -> Any:
        return self.households.sum(task)

    def run[Result](self, jobs: Iterable[Job[Result]], stage: str = "") -> list[Result]:
        """With a `stage`, the progress bar shows the share of these jobs that are done."""
        queue = list(enumerate(jobs))[::-1]
        results: list[Any] = [None] * len(queue)
        width = max(1, min(128, BATCH_ENTRIES // (1 + len(self.likelihood.parameters)) ** 2))
        running: list[tuple[int, Job[Result], Task]] = []

        def resume(index: int, job: Job[Result], total: Any) -> None:
            try:
                running.append((index, job, job.send(total)))
            except StopIteration as stop:
                results[index] = stop.value

        while queue or running:
            while queue and len(running) < width:
                resume(*queue.pop(), None)
            batch, running = running, []
            totals = self.households.totals([task for _, _, task in batch]) if batch else []
            for (index, job, _), total in zip(batch, totals, strict=True):
                resume(index, job, total)
            if stage:
                self.progress.show(stage, 1 - (len(queue) + len(running)) / len(results))
            self.progress.tick()
        return results

    def solve[Result](self, job: Job[Result]) -> Result:
        return self.run([job])[0]

    def climb(
        self,
        theta: Floats,
        held: Iterable[int] = (),
        tolerance: float = PRECISE,
        also: Done | None = None,
    ) -> Job[Point]:
        """Maximises over the free parameters, apart from those `held`. `also` is another reason to stop."""
        parameters = self.likelihood.parameters
        theta = parameters.allowed(theta)
        lower, upper = self.bounds(theta, parameters.free_except(held))
        twins = [(a.gammas[0], b.gammas[0]) for a, b in self.twins]
        for short, long in twins:  # one that is held keeps the other on its own side
            if lower[short] == upper[short]:
                lower[long] = min(upper[long], max(lower[long], theta[short] + MERGED))
            upper[short] = max(
                lower[short], min(upper[short], upper[long] - MERGED * (lower[long] == upper[long]))
            )
            theta = np.clip(theta, lower, upper)
        twins = [(short, long) for short, long in twins if (lower < upper)[[short, long]].all()]
        # Kinks are tiny and many, so near the top their gains are noise that isn't worth chasing.
        kinked = self.likelihood.design.kinked and (lower < upper)[parameters.smoothing].any()
        enough, values = kinked * tolerance * self.tally.mean_weight, [-np.inf] * 3

        def done(point: Point) -> bool:
            if point.reach > ROUGH and any(abs(point.at[a] - point.at[b]) < MERGED for a, b in twins):
                point.status, point.theta, point.rise = "runaway", point.at, 0.0
                return True
            values.append(point.evaluation.value)
            crawls = point.rise < enough or (kinked and values[-1] - values[-4] < 30 * enough)
            if point.reach >= tolerance and crawls:
                point.status = "stalled"
            return point.reach < tolerance or crawls or bool(also and also(point))

        return ascend(self.likelihood, theta, lower, upper, self.tally.weight, done, 5 if kinked else 40)

    def bounds(self, theta: Floats, free: Bools) -> tuple[Floats, Floats]:
        parameters = self.likelihood.parameters
        return np.where(free, parameters.lower, theta), np.where(free, parameters.upper, theta)
