"""Anderson's general model, with free weights on earlier purchases and on the initial condition.

It adds a column for each of the first K lags, and for the initial condition on each of the first K
purchases, to the fitted loyalty column and that column's derivative by γ. Those two carry the weights
beyond K and stand for β and γ, so the loyalty model is nested in it by linear restrictions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc

from brandchoice.applying.lookup import loyalty_term, panel_of, require_plain_logit
from brandchoice.arrays import Floats
from brandchoice.data.panel import Panel
from brandchoice.diagnostics.results import TestResult, verdict
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.covariance import Scored, covariance
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.optimality import flat_directions
from brandchoice.estimation.optimiser import evaluate
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.models.logit import Logit
from brandchoice.options import whole_number
from brandchoice.terms.design import Design, Dynamic
from brandchoice.terms.features import Feature
from brandchoice.terms.grid import Grid
from brandchoice.terms.history.filter import Filter
from brandchoice.terms.history.lags import MAX_LAGS
from brandchoice.terms.history.loyalty import Loyalty
from brandchoice.terms.history.term import HistoryTerm


@dataclass(frozen=True)
class _Added(HistoryTerm):
    """A column made from a fitted term, at its fitted smoothing constants."""

    name: str
    term: Any
    gammas: tuple[float, ...]
    k: int

    @property
    def label(self) -> str:
        return f"`{self.name}`"  # which no column can be called

    def prepare(self, grid: Grid) -> Any:
        return self.term.prepare(grid)


class _Slope(_Added):
    """The term's k-th row: a derivative by a smoothing constant."""

    def fill(self, prepared: Any, gammas: Sequence[float], out: Floats) -> None:
        rows = np.empty((len(self.term.rows), *out.shape[1:]))
        self.term.fill(prepared, self.gammas, rows)
        out[0] = rows[self.k]


class _EarlierPurchase(_Added):
    def fill(self, prepared: Filter, gammas: Sequence[float], out: Floats) -> None:
        started = self.term.started(prepared, self.gammas)
        replace(started, centre=0 * started.centre, initial=0.0, initial_slope=0.0).delayed(self.k).run(
            0.0, 0.0, out
        )


class _InitialCondition(_Added):
    """On the k-th purchase alone."""

    def fill(self, prepared: Filter, gammas: Sequence[float], out: Floats) -> None:
        started = self.term.started(prepared, self.gammas)
        started.run(1.0, 1.0, out)
        out[0] *= started.span.shifted(-started.span.begin).modelled == self.k - 1


def lag_weights(
    fit: Estimate, lags: int = 8, panel: Panel | None = None, *, term: str | None = None
) -> TestResult:
    """Frees the weights on earlier purchases, and tests loyalty's geometric ones against them.

    Args:
        fit: A plain logit.
        lags: How many weights to free.
        panel: The data that was fitted, if the fit holds none.
        term: Which loyalty term, such as "loyalty(size)". The first by default.

    Example:
        >>> bc.lag_weights(fit, 3).weights
    """
    panel, label = panel_of(fit, panel), loyalty_term(fit, term).label
    require_plain_logit(fit, "The general model")
    specification, theta = fit.specification, fit.likelihood.design.from_plain(fit.maximum.theta, back=True)
    fitted = specification.likelihood(fit.survey, overlaps=False).design
    span, loyal = specification.sample(panel).span, _find(fitted, label)
    lags = min(
        whole_number("lags", lags, 1, MAX_LAGS), int(span.n_used[span.n_modelled > 0].max(initial=1)) - 1
    )
    slopes, weights = _slopes(fitted, theta), _free_weights(loyal, theta, lags)
    held = specification.fixed | {
        each.name: theta[fitted.parameters.position[each.name]] for each in fitted.smoothing
    }
    design = Design(
        fitted.formula,
        fit.survey,
        specification.base,
        specification.constants,
        replace(specification.restrictions, fixed=held),
        added=[*slopes.values(), *weights],
        scale=specification.scaled_by,
    )
    added = np.arange(design.n_linear - len(weights), design.n_linear)
    with open_problem(panel, specification, likelihood=Logit(design)) as problem:
        start = design.parameters.start
        start[[design.parameters.position[name] for name in fitted.parameters.names]] = theta
        general, hessian = (
            design.parameters.free_except(added),
            problem.solve(evaluate(problem.likelihood, start)).hessian,
        )
        for at in added:  # leaving out any that the rest already span
            general[at] = True
            general[at] = not flat_directions(hessian[np.ix_(general, general)], 1e-8).any()
        small, large = problem.run(
            [problem.climb(start, added), problem.climb(start, np.flatnonzero(~general))]
        )
        df = int(general[added].sum())
        if df == 0 or large.status != "converged":
            remedy = "These histories are too short for it." if df == 0 else "Use fewer `lags`."
            raise BrandChoiceError(f"The general model can't be estimated with {lags} free lags. {remedy}")
        scored = problem.total(partial(Scored.of, problem.likelihood, large.theta, fit.errors == "cluster"))
        statistic = max(0.0, 2 * (large.value - small.value)) / problem.tally.inflation(specification.errors)
    implied = _geometric(loyal.term, theta[loyal.gammas[0]] + 1e-100j, lags)[: len(weights)]
    total = np.eye(len(start))[added]
    total[:, loyal.position] = implied.real
    if slope := slopes.get((loyal.position, loyal.gammas[0])):
        total[:, design.parameters.position[slope.name]] = implied.imag / 1e-100
    vcov = total @ covariance(large.evaluation.hessian, scored.scores, general, fit.errors) @ total.T
    order = np.arange(len(weights))
    keys = {
        "kind": np.where(order < lags, "lag", "initial"),
        "k": order % lags + 1,
        "restricted": theta[loyal.position] * implied.real,
    }
    return _result(
        statistic, df, large.value, with_interval(keys, "free", total @ large.theta, np.sqrt(np.diag(vcov)))
    )


def _result(statistic: float, df: int, value: float, weights: pl.DataFrame) -> TestResult:
    null, p_value = "The Guadagni-Little restrictions", float(chdtrc(df, statistic))
    conclusion = verdict(null, "likelihood ratio", statistic, df, p_value, "are")
    return TestResult(null, statistic, p_value, conclusion, df, log_likelihood=value, weights=weights)


def _find(design: Design, label: str) -> Dynamic:
    uses = [each for each in design.dynamic if each.term.label == label]
    if len(uses) != 1 or uses[0].feature.factors:
        raise BrandChoiceError(
            f"The general model needs `{label}` with γ estimated, and without interactions."
        )
    return uses[0]


def _feature(kind: type[_Added], of: Dynamic, theta: Floats, k: int) -> Feature:
    term = kind(f"{of.feature.name} {kind.__name__} {k}", of.term, tuple(theta[of.gammas].tolist()), k)
    return Feature(term.label, term.label, of.feature.factors, term)


def _slopes(design: Design, theta: Floats) -> dict[tuple[int, int], Feature]:
    """By the positions of their coefficient and smoothing constant."""
    return {
        (each.position, each.gammas[by[0]]): _feature(_Slope, each, theta, row)
        for each in design.dynamic
        for row, by in enumerate(each.term.rows)
        if by and len(by) == 1 and design.parameters.free[each.gammas[by[0]]]
    }


def _free_weights(loyal: Dynamic, theta: Floats, lags: int) -> list[Feature]:
    """A start that all households share says nothing about any of them, so it gets no weights."""
    assert isinstance(loyal.term, Loyalty)
    own_start = loyal.term.common_start is None or loyal.term.gamma_pre is not None
    kinds = (_EarlierPurchase, _InitialCondition)[: 1 + own_start]
    return [_feature(kind, loyal, theta, k) for kind in kinds for k in range(1, lags + 1)]


def _geometric(term: Any, gamma: complex, lags: int) -> np.ndarray:
    """The weights that one unit of the loyalty column implies, on earlier purchases and then on the start."""
    decay, levels = gamma ** np.arange(lags), term.level_of[-1]
    first = term.start == "first" and term.gamma_pre is None
    return np.append(
        decay * ((1 - gamma) / term.unit(gamma)),
        decay * ((levels * gamma - 1) / (levels - 1) if first else 1),
    )
