"""The log-likelihood over β and γ, over γ and initial loyalty, and along the ridge β*(γ)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from brandchoice.applying.lookup import loyalty_term, panel_of
from brandchoice.arrays import Floats
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.optimiser import PRECISE, Job, Problem, value_of
from brandchoice.estimation.search.profile import Axis, Profile
from brandchoice.options import flag
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.history.loyalty import Loyalty, with_options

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
    fitted_size: float  # its coefficient in θ

    def at(self, gamma: float, beta: float | None = None) -> Floats:
        theta = self.theta.copy()
        scaled = self.problem.likelihood.in_units_of(self.name)
        if self.term.counting:
            theta[scaled] *= (1 - gamma) / max(1 - theta[self.gamma_at], 1 / self.problem.tally.longest)
        if beta is not None:
            theta[scaled[0]] = beta * self.term.unit(gamma)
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
def _plane(fit: Estimate, name: str | None, panel: Panel | None, overlaps: bool = False) -> Iterator[_Plane]:
    """`overlaps` suits refits. Without it, holding the rest of θ holds the other coefficients as reported."""
    panel, entries = panel_of(fit, panel), fit.likelihood.parameters.entries
    names, first = fit.likelihood.parameters.names, loyalty_term(fit, None).label
    labels = {f.history.label for f in fit.likelihood.design.features if isinstance(f.history, Loyalty)}
    slopes = {each.name: each for each in entries if each.kind == "slope" and each.history in labels}
    name = name or next(each.name for each in slopes.values() if each.history == first)
    if name not in slopes:
        raise unknown("loyalty coefficient", name, slopes)
    label, segment = slopes[name].history, slopes[name].segment
    gamma = next(
        e.name
        for e in entries
        if e.kind == "smoothing" and e.history == label and e.segment in (segment, None)
    )
    formula = with_options(fit.specification.formula, label, gamma=None)
    freed = replace(fit.specification.freeing([name, gamma]), formula=formula)
    with open_problem(panel, freed, likelihood=freed.likelihood(fit.survey, overlaps)) as problem:
        design, fitted = problem.likelihood.design, fit.likelihood.design
        term = next(each.term for each in design.dynamic if each.term.label == label)
        assert isinstance(term, Loyalty)
        theta, at = fit.maximum.theta.copy(), names.index(name)
        forms = [[(d.term.repeats, d.term.counting) for d in each.dynamic] for each in (design, fitted)]
        if forms[0] != forms[1]:
            theta = fitted.from_plain(theta, back=True)
            if term.common_start is not None and term.counting and not loyalty_term(fit, label).counting:
                if term.absorbed is not None:  # β was fixed, so it was held as it is
                    theta[: len(design.with_constant)] += theta[at] * design.absorbed_shift(term)
                theta[problem.likelihood.in_units_of(name)] *= 1 - theta[names.index(gamma)]
            theta = design.from_plain(theta)
        beta = float(fit.likelihood.report(fit.maximum.theta)[name])
        yield _Plane(problem, theta, term, name, names.index(gamma), beta, float(theta[at]))


def _axis(name: str, given: Values, default: Floats, unit: bool = False) -> list[float]:
    try:
        values = np.asarray(default if given is None else given, np.float64).ravel()
    except TypeError, ValueError:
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
    fit: Estimate, panel: Panel | None = None, *, gamma: Values = None, term: str | None = None
) -> pl.DataFrame:
    """The best β and log-likelihood at each γ, with everything else refitted.

    Args:
        fit: The fitted model.
        panel: The data that was fitted, if the fit holds none.
        gamma: The values to try.
        term: Which loyalty coefficient, such as "class2:loyalty". The first by default.

    Example:
        >>> bc.beta_curve(fit, gamma=[0.5, 0.7, 0.9])
    """
    gammas = _axis("gamma", gamma, np.linspace(0, 0.98, 50), True)
    with _plane(fit, term, panel, overlaps=True) as plane:
        problem, sketch = plane.problem, None
        if problem.likelihood.concave and len(gammas) > SKETCH:  # its starts save most of each climb
            sketch = Profile(problem, Axis.of(problem, plane.gamma_at), plane.theta, SKETCH)
        rows = problem.run(plane.best_at(each, sketch) for each in gammas)
    return pl.DataFrame(rows, ["gamma", "beta", "log_likelihood"], orient="row")


def beta_surface(
    fit: Estimate,
    panel: Panel | None = None,
    *,
    gamma: Values = None,
    beta: Values = None,
    refit: bool = False,
    term: str | None = None,
) -> pl.DataFrame:
    """The log-likelihood over γ and β.

    Args:
        fit: The fitted model.
        panel: The data that was fitted, if the fit holds none.
        gamma, beta: The values to try.
        refit: Fit the other parameters again at each point. By default they keep their estimates.
        term: Which loyalty coefficient, such as "class2:loyalty". The first by default.

    Example:
        >>> bc.beta_surface(fit, gamma=[0.5, 0.9], beta=[2, 4])
    """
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
        return _surface(points, "beta", problem.run(value_of(problem.likelihood, t) for t in thetas))


def _surface(points: list[tuple[float, float]], name: str, values: list[float]) -> pl.DataFrame:
    return pl.DataFrame(points, ["gamma", name], orient="row").with_columns(log_likelihood=pl.Series(values))


def start_surface(
    fit: Estimate,
    brand: str | None = None,
    panel: Panel | None = None,
    *,
    against: str | None = None,
    gamma: Values = None,
    initial: Values = None,
    beta: float | None = None,
    term: str | None = None,
) -> pl.DataFrame:
    """The log-likelihood over γ and every household's initial loyalty to one brand, with β held.

    Args:
        fit: The fitted model.
        brand: Whose initial loyalty varies. The base by default.
        panel: The data that was fitted, if the fit holds none.
        against: The brand that loses what `brand` gains. By default all others do, in proportion.
        gamma, initial: The values to try.
        beta: Where β is held. By default, at its estimate.
        term: Which loyalty coefficient, such as "class2:loyalty". The first by default.

    Example:
        >>> bc.start_surface(fit, "nabisco", gamma=[0.5, 0.9], initial=[0.1, 0.5])
    """
    with _plane(fit, term, panel) as plane:
        likelihood, loyalty = plane.problem.likelihood, plane.term
        design, beta = likelihood.design, plane.beta if beta is None else beta
        gammas = _axis("gamma", gamma, np.linspace(0, 0.99, 34), True)
        if not np.isfinite(beta) or loyalty.unit(max(gammas)) == 0:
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
            return value_of(
                likelihood, theta, lambda chunk: likelihood.value(theta, restart(chunk, share, gamma))
            )

        return _surface(points, "initial", plane.problem.run(value_at(*point) for point in points))


@dataclass(frozen=True)
class _Restart:
    term: Loyalty
    applies: list[bool]  # to each dynamic feature
    own: int
    donors: np.ndarray

    def __call__(self, chunk: Chunk, share: float, gamma: float) -> Chunk:
        prepared = [
            (self.term.restarted(each, gamma, partial(self._move, share)) if applies else each, multiplier)
            for (each, multiplier), applies in zip(chunk.prepared, self.applies, strict=True)
        ]
        return replace(chunk, prepared=tuple(prepared))

    def _move(self, share: float, old: Floats) -> Floats:
        parts = (old + 1e-300) * self.donors
        return (share - old[:, [self.own]]) * (
            np.eye(old.shape[1])[self.own] - parts / parts.sum(1, keepdims=True)
        )
