"""The regression that a control function starts with."""

from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller

import numpy as np

from brandchoice.arrays import Floats, Ints
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.optimality import unit_diagonal
from brandchoice.execution.households import Households
from brandchoice.models.logit import by_theta, column_scores, column_sums
from brandchoice.terms.control import Control
from brandchoice.terms.design import Design
from brandchoice.terms.grid import Grid
from brandchoice.terms.survey import Survey

WEAK = 10.0  # an F statistic
_REDUNDANT = 1e-10


@dataclass(frozen=True)
class FirstStage:
    """How strongly a control's instruments move its column."""

    term: str
    instruments: tuple[str, ...]
    estimates: tuple[float, ...]
    errors: tuple[float, ...]
    f: float  # under the fit's kind of errors
    partial_r2: float


@dataclass(frozen=True)
class Regression:
    """Its sums of squares and products, with all measured from their mean on each occasion."""

    gram: Floats
    gradient: Floats  # the regressors times the residual
    squares: float

    @classmethod
    def of(cls, control: Control, grid: Grid) -> Regression:
        return regression_scores(control, grid)[0]

    def __add__(self, other: Regression) -> Regression:
        return Regression(
            self.gram + other.gram, self.gradient + other.gradient, self.squares + other.squares
        )

    @property
    def inverse(self) -> Floats:
        """An attribute may repeat the brand constants, which does no harm."""
        scaled, unit = unit_diagonal(self.gram)
        return np.linalg.pinv(scaled, _REDUNDANT, hermitian=True) * np.outer(unit, unit)

    def steps(self) -> Floats:
        """For each slope, a change that moves the residual by a hair."""
        return 1e-5 * np.sqrt(self.squares) * unit_diagonal(self.gram)[1]


def regression_scores(control: Control, grid: Grid) -> tuple[Regression, Floats]:
    """With each occasion's part of the gradient. The sums are a logit's, at equal probabilities."""
    (chunk, residual), design = control.regression(grid), control.stage
    p, nothing = chunk.offered / chunk.offered.sum(axis=0), chunk.static[:0]
    jacobian, size = design.jacobian(control.slopes), design.n_columns
    sums = column_sums(chunk, nothing, p, 0 * chunk.weight, chunk.weight, design.curved, size, design.skipped)
    scores = column_scores(chunk, nothing, p * residual * chunk.weight, False, size) @ jacobian
    squares = float((p * residual**2).sum(axis=0) @ chunk.weight)
    return Regression(-by_theta(sums, jacobian).hessian, scores.sum(axis=0), squares), scores


def controls_of(design: Design) -> list[Control]:
    return list(dict.fromkeys(f.history for f in design.features if isinstance(f.history, Control)))


def _instruments(control: Control) -> Ints:
    stage, terms = control.stage, list(map(set, control.instruments))
    named = [f.name for f in stage.features if {factor for factor, _ in f.factors} in terms]
    return np.array([stage.parameters.position[name] for name in named])


def with_first_stages(samples: Households, design: Design) -> Survey:
    """The design's survey, with the slopes of each control's first stage."""
    controls, found = controls_of(design), {}
    grids = samples.chunks(methodcaller("grids", 1 << 17), methodcaller("edited", {}))
    for control, sums in zip(
        controls, grids.totals([partial(Regression.of, c) for c in controls]), strict=True
    ):
        scaled, own = unit_diagonal(sums.gram)[0], _instruments(control)
        others = np.delete(np.delete(scaled, own, 0), own, 1)
        whole, rest = ((np.linalg.eigvalsh(each) > 1e-9).sum() for each in (scaled, others))
        if whole - rest < len(own):
            raise BrandChoiceError(
                f"An instrument in `{control.label}` is the same for all alternatives, or only repeats the "
                "constants and other terms. Give one that all share a slope by brand, as in `oil:brand`."
            )
        slopes = sums.inverse @ sums.gradient
        if not sums.squares - slopes @ sums.gradient > 1e-9 * sums.squares:
            raise BrandChoiceError(
                f"The instruments in `{control.label}` explain all of `{control.endogenous.label}`, so "
                "nothing is left to control for. Drop the term."
            )
        found[control.label] = tuple(slopes.tolist())
    named = {each.stage.parameters.names[at] for each in controls for at in _instruments(each)}
    if len(named) < len(controls):
        raise BrandChoiceError("There must be at least as many instruments as `control()` terms.")
    return replace(design.survey, first_stages=found)


def strength(control: Control, sums: Regression, meat: Floats) -> FirstStage:
    own, inverse = _instruments(control), sums.inverse
    slopes, block = control.slopes[own], np.ix_(own, own)
    vcov = (inverse @ meat @ inverse)[block]
    scaled, unit = unit_diagonal(vcov)
    explained = float(slopes @ np.linalg.solve(inverse[block], slopes))
    return FirstStage(
        control.label,
        tuple(control.stage.parameters.names[at] for at in own),
        tuple(slopes.tolist()),
        tuple(np.sqrt(np.diag(vcov)).tolist()),
        float((slopes * unit) @ np.linalg.pinv(scaled) @ (slopes * unit)) / len(own),
        explained / (explained + sums.squares),
    )
