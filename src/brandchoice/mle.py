"""Maximum likelihood and optimisation for small problems of your own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation import optimality
from brandchoice.estimation.optimality import Verdict
from brandchoice.estimation.optimiser import newton_point
from brandchoice.models.likelihood import Evaluation
from brandchoice.options import whole_number

Limits = tuple[float | None, float | None]
Bounds = Limits | Sequence[Limits] | None
Function = Callable[[Any], Any]

__all__ = ["classify", "gradient_descent", "log_likelihood", "maximise", "maximum_likelihood", "minimise"]


@dataclass(frozen=True)
class Optimum:
    x: Any  # a number or an array, like the start
    value: float
    kind: Verdict


@dataclass(frozen=True)
class Estimate:
    coef: dict[str, float]
    se: dict[str, float]  # NaN on a bound
    vcov: Floats
    log_likelihood: float


@dataclass(frozen=True)
class Descent:
    path: Floats  # the start, then the point after each step
    stopped_by: Literal["gradient", "step", "max_steps", "divergence"]

    @property
    def x(self) -> Any:
        return self.path[-1]


class _Function:
    """A user's function of a number or an array, as a function of a vector within bounds."""

    def __init__(
        self, function: Function, start: ArrayLike, bounds: Bounds = None, sign: float = 1.0
    ) -> None:
        self.function, self.sign, self.shape = function, sign, np.shape(start)
        self.start = np.array(start, np.float64).ravel()
        limits = np.array((None, None) if bounds is None else bounds, np.float64).reshape(-1, 2)
        if len(limits) not in (1, len(self.start)):
            raise BrandChoiceError("Give one (low, high) pair of bounds, or one for each variable.")
        limits = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
        self.lower, self.upper = np.broadcast_to(limits, (len(self.start), 2)).T.copy()
        if not ((self.lower <= self.start) & (self.start <= self.upper) & (self.lower < self.upper)).all():
            raise BrandChoiceError(
                "The start must lie within the bounds, and each low must be below its high."
            )
        if not np.isfinite(self(self.start)):
            raise BrandChoiceError("The function isn't finite at the start. Start somewhere else.")

    def as_given(self, x: Floats) -> Any:
        return x.reshape(self.shape).copy() if self.shape else float(x[0])

    def __call__(self, x: Floats) -> float:
        try:
            with np.errstate(all="ignore"):
                value = self.sign * float(self.function(self.as_given(x)))
        except OverflowError, ZeroDivisionError:
            return -np.inf
        return -np.inf if np.isnan(value) else value

    def _steps(self, x: Floats) -> Floats:
        """For each variable, a step over which the function bends well clear of its rounding error."""
        widest = np.minimum((self.upper - self.lower) / 4, 0.1 * np.maximum(np.abs(x), 1.0))
        steps, enough = widest.copy(), 1e-6 * max(abs(self(x)), 1e-6)
        for i, unit in enumerate(np.eye(len(x))):
            for _ in range(60):
                centre = np.clip(x, self.lower + steps[i] * unit, self.upper - steps[i] * unit)
                bend = self(centre + steps[i] * unit) - 2 * self(centre) + self(centre - steps[i] * unit)
                if abs(bend) <= enough:
                    break
                steps[i] /= 2
        return steps

    def derivatives(self, x: Floats) -> Evaluation:
        """By Richardson extrapolation. What is within its own error of zero is zero."""
        steps = self._steps(x)
        centre = np.clip(x, self.lower + steps, self.upper - steps)
        with np.errstate(invalid="ignore"):
            coarse, fine = (
                np.vstack(optimality.central_differences(self, centre, h)[1:]) for h in (steps, steps / 2)
            )
            best = (4 * fine - coarse) / 3
            rounding = 1e-14 * abs(self(centre)) / (np.append(1.0, steps)[:, None] * steps)
            best = np.where(np.abs(best) > np.abs(fine - coarse) + rounding, best, 0.0)
        return Evaluation(self(x), best[0] + best[1:] @ (x - centre), best[1:], np.ones(len(x)))

    def verdict(self, x: Floats, tolerance: float = 1e-4) -> Verdict:
        found = self.derivatives(x)
        gradient, hessian = self.sign * found.gradient, self.sign * found.hessian
        slope = tolerance * max(abs(found.value), 1e-6) ** 0.5
        return optimality.classify(gradient, hessian, x <= self.lower, x >= self.upper, slope, 1e-6)

    def optimum(self) -> Optimum:
        x, wanted = self.start, "maximum" if self.sign > 0 else "minimum"
        # The simplex method is slower, but copes with a function that is undefined in places.
        for method in ("L-BFGS-B", "Nelder-Mead"):
            with np.errstate(all="ignore"):
                bounds = optimize.Bounds(self.lower, self.upper)
                found = optimize.minimize(lambda x: -self(x), x, method=method, bounds=bounds, tol=1e-12).x
            x = max(found, x, key=lambda each: self(each) if np.abs(each).max() < 1e100 else -np.inf)
            for _ in range(3):  # Newton steps, for the last digits
                closer = newton_point(x, self.derivatives(x), self.lower, self.upper).theta
                x = closer if self(closer) >= self(x) - 1e-15 * abs(self(x)) else x
            if (kind := self.verdict(x)) == wanted:
                break
        return Optimum(self.as_given(x), self.sign * self(x), kind)


def maximise(function: Function, start: ArrayLike, bounds: Bounds = None) -> Optimum:
    """A local maximum. `bounds` is (low, high) or a list of them, with None for no limit.

    Check that the result's `kind` is "maximum": anything else says what was found instead.
    """
    return _Function(function, start, bounds).optimum()


def minimise(function: Function, start: ArrayLike, bounds: Bounds = None) -> Optimum:
    """A local minimum, as `maximise` finds a maximum."""
    return _Function(function, start, bounds, -1.0).optimum()


def classify(function: Function, point: ArrayLike, bounds: Bounds = None, tolerance: float = 1e-4) -> Verdict:
    """Whether a point is a "maximum", "minimum", "saddle", "undecided" or "not stationary"."""
    checked = _Function(function, point, bounds)
    return checked.verdict(checked.start, tolerance)


def log_likelihood(log_density: Callable[..., Any], data: Any, **parameters: float) -> float:
    """The sum of `log_density(data, **parameters)`."""
    return float(
        np.sum(log_density(np.asarray(data) if isinstance(data, list | tuple) else data, **parameters))
    )


def maximum_likelihood(
    log_density: Callable[..., Any],
    data: Any,
    start: Mapping[str, float],
    bounds: Mapping[str, Limits] | None = None,
) -> Estimate:
    """Estimates the parameters named in `start`, with errors from the inverse of the negative Hessian."""
    names, bounds = list(start), bounds or {}
    for name in bounds:
        if name not in start:
            raise unknown("parameter", name, names)
    total = _Function(
        lambda x: log_likelihood(log_density, data, **dict(zip(names, x, strict=True))),
        list(start.values()),
        [bounds.get(name, (None, None)) for name in names],
    )
    best = total.optimum()
    coef = dict(zip(names, best.x.tolist(), strict=True))
    if best.kind != "maximum":
        raise BrandChoiceError(
            f"No maximum was found: the search ended at {coef}, which is {best.kind}. Check that the "
            "function is a log density and that each parameter matters, or add bounds or another start."
        )
    inside = np.ix_(*[(best.x > total.lower) & (best.x < total.upper)] * 2)
    vcov = np.full((len(names),) * 2, np.nan)
    vcov[inside] = np.linalg.inv(-total.derivatives(best.x).hessian[inside])
    return Estimate(coef, dict(zip(names, np.sqrt(np.diag(vcov)).tolist(), strict=True)), vcov, best.value)


def gradient_descent(
    gradient: Function,
    start: ArrayLike,
    step_size: float,
    *,
    gradient_tolerance: float = 1e-8,
    step_tolerance: float = 1e-12,
    max_steps: int = 10_000,
) -> Descent:
    """Repeats x ← x - step_size × gradient(x), until the gradient or the step is within its tolerance."""
    if not step_size > 0:
        raise BrandChoiceError("`step_size` must be above 0.")
    path = [np.array(start, np.float64)]
    for _ in range(whole_number("max_steps", max_steps)):
        slope = np.asarray(gradient(path[-1].copy()[()]), np.float64).reshape(path[0].shape)
        if not np.abs(slope).max() < 1e100:
            return Descent(np.array(path), "divergence")
        if np.linalg.norm(slope) < gradient_tolerance:
            return Descent(np.array(path), "gradient")
        path.append(path[-1] - step_size * slope)
        if np.linalg.norm(path[-1] - path[-2]) < step_tolerance:
            return Descent(np.array(path), "step")
    return Descent(np.array(path), "max_steps")
