"""The log-likelihood over β and γ, over γ and initial loyalty, and along the ridge β*(γ)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from brandchoice.analysis.fitted import data_of, loyalty_term
from brandchoice.arrays import Floats
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.fitting import open_problem
from brandchoice.estimation.optimiser import PRECISE, Job, Problem, total_of
from brandchoice.estimation.profile import Axis, Profile
from brandchoice.estimation.result import Fit
from brandchoice.options import flag
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.history import Filter
from brandchoice.terms.loyalty import Loyalty, with_options

Values = Sequence[float] | Floats | None
MOST_POINTS = 250_000
SKETCH = 17  # samples of the profile


@dataclass(frozen=True)
class _Plane:
    """A fit's likelihood, with one loyalty coefficient and its γ free to be set."""

    problem: Problem
    theta: Floats
    term: Loyalty
    name: str
    gamma_at: int
    beta: float  # infinite at the limit
    fitted_size: float  # β, or δ where the term counts

    def at(self, gamma: float, beta: float | None = None) -> Floats:
        theta = self.theta.copy()
        scaled = self.problem.likelihood.in_units_of(self.name)
        if self.term.counts:
            theta[scaled] *= (1 - gamma) / max(1 - theta[self.gamma_at], 1 / self.problem.tally.longest)
        if beta is not None:
            theta[scaled[0]] = beta * (1 - gamma if self.term.counts else 1)
        theta[self.gamma_at] = gamma
        return theta

    def best_at(self, gamma: float, sketch: Profile | None) -> Job[tuple[float, float, float]]:
        start = self.at(gamma)
        if sketch:
            start = sketch.guess(sketch.axis.place(gamma))
            start[self.gamma_at] = gamma
        point = yield from self.problem.climb(start, [self.gamma_at], PRECISE)
        beta = float(self.problem.likelihood.report(point.theta)[self.name])
        return gamma, beta if point.status != "runaway" else np.nan, point.value


@contextmanager
def _plane(fit: Fit, name: str | None, panel: Panel | None) -> Iterator[_Plane]:
    panel, names = data_of(fit, panel), fit.likelihood.parameters.names
    label = loyalty_term(fit, name and name.rpartition(":")[2]).label
    name = name or next((each for each in names if each.rpartition(":")[2] == label), label)
    if name not in names:
        raise unknown("loyalty coefficient", name, names)
    gamma = f"{name}.gamma" if f"{name}.gamma" in names else f"{label}.gamma"
    fixed = {key: value for key, value in fit.specification.fixed.items() if key not in (name, gamma)}
    formula = with_options(fit.specification.formula, label, gamma=None)
    with open_problem(panel, replace(fit.specification, formula=formula, fixed=fixed), like=fit) as problem:
        term = next(each.term for each in problem.likelihood.design.dynamic if each.term.label == label)
        assert isinstance(term, Loyalty)
        theta, at = fit.maximum.theta.copy(), names.index(name)
        if term.counts and not loyalty_term(fit, label).counts:  # β was fixed, so it wasn't held as δ
            if term.absorbed is not None:
                design = problem.likelihood.design
                theta[: len(design.with_constant)] += theta[at] * design.absorbed_shift(term)
            theta[problem.likelihood.in_units_of(name)] *= 1 - theta[names.index(gamma)]
        beta = float(fit.likelihood.report(fit.maximum.theta)[name])
        yield _Plane(problem, theta, term, name, names.index(gamma), beta, float(theta[at]))


def _axis(name: str, given: Values, default: Floats, unit: bool = False) -> list[float]:
    try:
        values = np.asarray(default if given is None else given, np.float64).ravel()
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not (len(values) and np.isfinite(values).all()) or (
        unit and not 0 <= values.min() <= values.max() <= 1
    ):
        raise BrandChoiceError(
            f"`{name}` must be a list of {'numbers from 0 to 1' if unit else 'finite numbers'}."
        )
    return values.tolist()


def _pairs(first: list[float], second: list[float]) -> list[tuple[float, float]]:
    if len(first) * len(second) > MOST_POINTS:
        raise BrandChoiceError(f"A surface can have at most {MOST_POINTS:,} points. Use a coarser grid.")
    return list(product(first, second))


def beta_curve(
    fit: Fit, *, gamma: Values = None, term: str | None = None, panel: Panel | None = None
) -> pl.DataFrame:
    """The best β and log-likelihood at each γ, with everything else refitted."""
    gammas = _axis("gamma", gamma, np.linspace(0, 0.98, 50), True)
    with _plane(fit, term, panel) as plane:
        problem, sketch = plane.problem, None
        if problem.likelihood.concave and len(gammas) > SKETCH:  # its starts save most of each climb
            sketch = Profile(problem, Axis.of(problem, plane.gamma_at), plane.theta, SKETCH)
        rows = problem.run(plane.best_at(each, sketch) for each in gammas)
    return pl.DataFrame(rows, ["gamma", "beta", "log_likelihood"], orient="row")


def beta_surface(
    fit: Fit,
    *,
    gamma: Values = None,
    beta: Values = None,
    refit: bool = False,
    term: str | None = None,
    panel: Panel | None = None,
) -> pl.DataFrame:
    """The log-likelihood over γ and β. The other parameters keep their estimates, unless `refit`."""
    with _plane(fit, term, panel) as plane:
        problem = plane.problem
        held = [plane.gamma_at, plane.problem.likelihood.parameters.position[plane.name]]
        seen = [maximum.coef.get(plane.name, plane.beta) for maximum in fit.maxima]
        far = max((each for each in seen if np.isfinite(each)), key=abs, default=50 * plane.fitted_size)
        points = _pairs(
            _axis("gamma", gamma, np.linspace(0, 0.99, 34), True),
            _axis("beta", beta, np.linspace(0, 2 * far, 31)),
        )
        thetas = (plane.at(*point) for point in points)
        if flag("refit", refit):
            return _surface(
                points, "beta", [top.value for top in problem.run(problem.climb(t, held) for t in thetas)]
            )
        return _surface(
            points, "beta", problem.run(total_of(partial(problem.likelihood.value, t)) for t in thetas)
        )


def _surface(points: list[tuple[float, float]], name: str, values: list[float]) -> pl.DataFrame:
    return pl.DataFrame(points, ["gamma", name], orient="row").with_columns(log_likelihood=pl.Series(values))


@dataclass(frozen=True)
class _Restarted(Filter):
    """A filter in counts whose start has moved by `initial`, which is in units of loyalty."""

    def run(self, a: float, b: float, out: Floats, favoured: bool = True) -> Floats:
        return Filter.run(replace(self, initial=self.initial / (1 - a)), a, b, out, favoured)


def start_surface(
    fit: Fit,
    brand: str | None = None,
    *,
    against: str | None = None,
    gamma: Values = None,
    initial: Values = None,
    beta: float | None = None,
    term: str | None = None,
    panel: Panel | None = None,
) -> pl.DataFrame:
    """The log-likelihood over γ and every household's initial loyalty to `brand`, with β held.

    What `brand` gains comes from `against`, or else from all other brands in proportion.
    """
    with _plane(fit, term, panel) as plane:
        likelihood, loyalty = plane.problem.likelihood, plane.term
        design, beta = likelihood.design, plane.beta if beta is None else beta
        gammas = _axis("gamma", gamma, np.linspace(0, 0.99, 34), True)
        if not np.isfinite(beta) or (loyalty.counts and max(gammas) == 1):
            raise BrandChoiceError("This surface needs γ below 1 and a finite β. Give `gamma` and `beta`.")
        own = loyalty.level_of[design.base if brand is None else design.find_alternative(brand)]
        donors = np.arange(loyalty.level_of[-1]) != own
        if against is not None:
            donors &= np.arange(len(donors)) == loyalty.level_of[design.find_alternative(against)]
        if not donors.any():
            raise BrandChoiceError("`against` must differ from `brand`.")
        most = (
            1.0 if loyalty.common_start is None else loyalty.common_start @ donors + loyalty.common_start[own]
        )
        points = _pairs(gammas, _axis("initial", initial, np.linspace(0, np.clip(most, 0, 1), 31), True))
        restart = _Restart(
            loyalty, [each.term.label == loyalty.label for each in design.dynamic], own, donors
        )

        def value_at(gamma: float, share: float) -> Job[float]:
            theta = plane.at(gamma, beta)
            return total_of(lambda chunk: likelihood.value(theta, restart(chunk, share, gamma)))

        return _surface(points, "initial", plane.problem.run(value_at(*point) for point in points))


@dataclass(frozen=True)
class _Restart:
    term: Loyalty
    applies: list[bool]  # to each dynamic feature
    own: int
    donors: np.ndarray

    def __call__(self, chunk: Chunk, share: float, gamma: float) -> Chunk:
        prepared = [
            (self._moved(each, share, gamma) if applies else each, multiplier)
            for (each, multiplier), applies in zip(chunk.prepared, self.applies, strict=True)
        ]
        return replace(chunk, prepared=tuple(prepared))

    def _moved(self, smoother: Filter, share: float, gamma: float) -> Filter:
        old = np.array(
            self.term.common_start if self.term.counts else smoother.initial + gamma * smoother.initial_slope,
            ndmin=2,
        )
        parts = (old + 1e-300) * self.donors
        change = (share - old[:, [self.own]]) * (
            np.eye(old.shape[1])[self.own] - parts / parts.sum(1, keepdims=True)
        )
        if not self.term.counts:
            return replace(smoother, initial=old + change, initial_slope=0.0)
        return _Restarted(
            **{f.name: getattr(smoother, f.name) for f in fields(smoother)} | {"initial": change}
        )
