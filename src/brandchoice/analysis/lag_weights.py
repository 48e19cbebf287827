"""Anderson's general model, with free weights on earlier purchases and on the initial condition.

It adds a column for each of the first K lags, and for the initial condition on each of the first K
purchases, to the fitted loyalty column and that column's derivative by γ. Those two carry the weights
beyond K and stand for β and γ, so the loyalty model is nested in it by linear restrictions.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import chdtrc

from brandchoice.analysis.fitted import data_of, loyalty_term, require_plain_logit
from brandchoice.arrays import Floats
from brandchoice.data.arrays import ranges
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.fitting import open_problem
from brandchoice.estimation.maxima import covariance
from brandchoice.estimation.optimality import flat_directions
from brandchoice.estimation.optimiser import PRECISE, ascend, evaluate
from brandchoice.estimation.result import Z_95, Fit
from brandchoice.models.likelihood import Evaluation
from brandchoice.models.logit import by_theta, choose, column_scores, linear_logit, utility
from brandchoice.options import whole_number
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.design import Design, Dynamic
from brandchoice.terms.lags import MAX_LAGS
from brandchoice.terms.loyalty import Loyalty


@dataclass(frozen=True)
class LagWeights:
    weights: pl.DataFrame  # kind ("lag" or "initial"), k, restricted, free, low, high
    log_likelihood: float  # of the general model
    statistic: float
    df: int
    p_value: float

    def __str__(self) -> str:
        verdict = "are rejected" if self.p_value <= 0.05 else "aren't rejected"
        return (
            f"The Guadagni-Little restrictions {verdict} at the 5% level: likelihood ratio "
            f"{self.statistic:.2f} on {self.df} degrees of freedom, p = {self.p_value:.3g}."
        )


@dataclass(frozen=True)
class _GeneralModel:
    design: Design
    fitted: Floats
    term: Loyalty
    which: int  # among the design's dynamic features
    lags: int

    @property
    def extra(self) -> int:
        """A start that all households share says nothing about any of them, so it gets no weights."""
        own_start = self.term.common_start is None or self.term.gamma_pre is not None
        return self.lags * (1 + own_start)

    @property
    def curved(self) -> np.ndarray:
        return np.append(self.design.curved, np.ones(self.extra, np.bool_))

    def columns(self, chunk: Chunk) -> Floats:
        gammas = self.fitted[self.design.gammas_of(self.term)].tolist()
        smoother = self.term.started(chunk.prepared[self.which][0], gammas)
        columns = np.empty((self.extra + 2, *chunk.alternative.shape))  # `run` writes three rows
        bare = replace(smoother, centre=0 * smoother.centre, initial=0.0, initial_slope=0.0)
        for k in range(self.lags):
            bare.delayed(k + 1).run(0.0, 0.0, columns[k:])
        if self.extra > self.lags:
            smoother.run(1.0, 1.0, columns[self.lags :])
            begin, first, end = smoother.span.T
            position = ranges(first - begin, end - begin)
            columns[self.lags : -2] = columns[self.lags] * (position == np.arange(self.lags)[:, None, None])
        return np.concatenate([self.design.dynamic_columns(chunk, self.fitted), columns[:-2]])

    def contribution(self, theta: Floats, chunk: Chunk) -> Evaluation:
        return linear_logit(chunk, self.columns(chunk), theta, self.curved)

    def finish(self, theta: Floats, total: Evaluation) -> Evaluation:
        return by_theta(total, np.eye(len(theta)))

    def meat(self, theta: Floats, by_household: bool, chunk: Chunk) -> Floats:
        columns = self.columns(chunk)
        residual = chunk.residual(choose(chunk, utility(chunk, columns, theta))[0]) * chunk.weight
        scores = column_scores(chunk, columns, residual, by_household, len(theta))
        return scores.T @ scores

    def geometric(self, gamma: complex) -> np.ndarray:
        """The weights that one unit of the loyalty column implies."""
        decay, levels = gamma ** np.arange(self.lags), self.term.level_of[-1]
        first = self.term.start == "first" and self.term.gamma_pre is None
        initial = decay * ((levels * gamma - 1) / (levels - 1) if first else 1)
        return np.append(decay * (1 if self.term.counts else 1 - gamma), initial)[: self.extra]


def lag_weights(
    fit: Fit, lags: int = 8, *, term: str | None = None, panel: Panel | None = None
) -> LagWeights:
    """Frees the weights on the first `lags` earlier purchases, and tests the geometric ones against them."""
    panel, label = data_of(fit, panel), loyalty_term(fit, term).label
    require_plain_logit(fit, "The general model")
    with open_problem(panel, fit.specification, like=fit) as problem:
        design, theta = problem.likelihood.design, fit.maximum.theta
        which, dynamic = _find(design, label)
        assert isinstance(dynamic.term, Loyalty)
        lags = min(whole_number("lags", lags, 1, MAX_LAGS), problem.tally.longest - 1)
        model = _GeneralModel(design, theta, dynamic.term, which, lags)
        start = np.append(design.coefficients(theta), np.zeros(model.extra))
        moving = design.jacobian(np.ones(len(theta)))[:, design.parameters.free].any(axis=1)
        restricted = np.append(moving, np.zeros(model.extra, np.bool_))
        general = restricted.copy()
        hessian = problem.solve(evaluate(model, start)).hessian
        for column in range(design.n_columns, len(start)):  # leaving out any that the rest already span
            general[column] = True
            general[column] = not flat_directions(hessian[np.ix_(general, general)], 1e-8).any()
        rooms = [np.where(free, np.inf, 0.0) for free in (restricted, general)]
        weight = problem.tally.weight
        small, large = problem.run(
            ascend(model, start, start - room, start + room, weight, lambda p: p.reach < PRECISE)
            for room in rooms
        )
        df = int(general.sum() - restricted.sum())
        if df == 0 or large.status != "converged":
            remedy = "These histories are too short for it." if df == 0 else "Use fewer `lags`."
            raise BrandChoiceError(f"The general model can't be estimated with {lags} free lags. {remedy}")
        meat = problem.total(partial(model.meat, large.theta, fit.errors == "cluster"))
        vcov = covariance(large.evaluation, meat, general, fit.errors, problem.tally.clusters)
        statistic = max(0.0, 2 * (large.value - small.value)) / problem.tally.inflation(
            fit.specification.errors
        )
    weights = _weight_table(model, dynamic, large.theta, vcov)
    return LagWeights(weights, large.value, statistic, df, float(chdtrc(df, statistic)))


def _find(design: Design, label: str) -> tuple[int, Dynamic]:
    uses = [(at, each) for at, each in enumerate(design.dynamic) if each.term.label == label]
    if len(uses) != 1 or uses[0][1].feature.factors:
        raise BrandChoiceError(
            f"The general model needs `{label}` with γ estimated, and without interactions."
        )
    return uses[0]


def _weight_table(model: _GeneralModel, dynamic: Dynamic, coef: Floats, vcov: Floats) -> pl.DataFrame:
    gamma = model.fitted[dynamic.gammas[0]]
    column = model.design.column_of[dynamic.position]
    implied = model.geometric(gamma + 1e-100j)
    total = np.hstack([np.zeros((model.extra, model.design.n_columns)), np.eye(model.extra)])
    total[:, column], total[:, column + 1] = implied.real, implied.imag / 1e-100
    free, margin = total @ coef, Z_95 * np.sqrt(np.diag(total @ vcov @ total.T))
    order = np.arange(model.extra)
    return pl.DataFrame(
        {
            "kind": np.where(order < model.lags, "lag", "initial"),
            "k": order % model.lags + 1,
            "restricted": model.fitted[dynamic.position] * implied.real,
            "free": free,
            "low": free - margin,
            "high": free + margin,
        }
    )
