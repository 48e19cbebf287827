"""How shares respond to a column that describes the household or the occasion, such as income."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from brandchoice.applying.application import Application, Sums, applied
from brandchoice.applying.lookup import data_of, require_past
from brandchoice.applying.scene import Lens
from brandchoice.applying.setting import Setting
from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.reading.groups import Data
from brandchoice.terms.grid import Grid

STEP = 1e-6


def household_column(fit: Estimate, name: str) -> str | None:
    """As the model spells it, if it is one."""
    return match(name, [each for each in fit.specification.columns if each in fit.survey.by_occasion])


def marginal_effects(
    fit: Estimate, column: str, panel: Data | None = None, *, threads: int | None = None, client: Any = None
) -> pl.DataFrame:
    """The average change in each alternative's share when a household column changes, with its past held.

    A number gets the slope per unit. A flag goes from 0 to 1, and a category from its first level to
    each other.

    Args:
        fit: The fitted model.
        column: One that is the same for all alternatives. It may be in `scale`, `membership` or `means`.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> bc.fit(panel, "price + occasion:brand").marginal_effects("occasion")  # doctest: +SKIP
    """
    data_of(fit, panel)
    if (name := household_column(fit, column)) is None:
        if match(column, fit.specification.columns):
            raise BrandChoiceError(
                f"`{column}` differs between brands. Use `elasticities` or `lifts` for it."
            )
        raise unknown("household column in the model called", column, fit.survey.by_occasion)
    with applied(fit, panel, Workers(threads, client), "population") as application:
        levels = _levels(fit, name)
        if not levels and not application.settings.sum(partial(_beyond_flags, name)):
            levels = ("0", "1")
        edits = [partial(_at_level, name, each, bool(_levels(fit, name))) for each in levels]
        question = _Difference(edits) if levels else _Slope(name, relative=False)
        value, error = _averaged(application, question, lambda sums: sums[1:] / sums[0].sum())
    changes = [f"{levels[0]} to {each}" for each in levels[1:]] or ["per unit"]
    keys = pl.DataFrame({"column": name, "change": changes}).join(
        pl.DataFrame({"alternative": fit.alternatives}), how="cross", maintain_order="left_right"
    )
    return with_interval(keys.to_dict(), "effect", value, error)


def household_elasticities(fit: Estimate, name: str, panel: Data | None, workers: Workers) -> pl.DataFrame:
    if _levels(fit, name):
        raise BrandChoiceError(f"`{name}` is a category, so it has no elasticity. Use `marginal_effects`.")
    with applied(fit, panel, workers, "population") as application:
        value, error = _averaged(application, _Slope(name, relative=True), lambda sums: sums[1] / sums[0])
    keys = {"changed": [name] * len(fit.alternatives), "alternative": fit.alternatives}
    return with_interval(keys, "elasticity", value, error)


def _levels(fit: Estimate, name: str) -> Sequence[str]:
    return fit.survey.levels.get(name) or fit.survey.levels.get(f"C({name})", ())


def _beyond_flags(name: str, setting: Setting) -> int:
    return int(np.count_nonzero(~np.isin(setting.sample.variable(name).values, (0, 1))))


def _at_level(name: str, level: str, category: bool, grid: Grid) -> Grid:
    number = pl.Series([level]).cast(pl.Float64, strict=False)[0]
    return grid.edited({name: level if category and number is None else np.full(grid.shape, number)})


@dataclass(frozen=True)
class _Difference:
    edits: Sequence[Callable[[Grid], Grid]]

    def grids(self, grid: Grid) -> tuple[list[Grid], Floats | float]:
        return [edit(grid) for edit in self.edits], 1.0


@dataclass(frozen=True)
class _Slope:
    """Both points lie just past the value, so that a comparison such as `income > 50` has no step between."""

    name: str
    relative: bool

    def grids(self, grid: Grid) -> tuple[list[Grid], Floats | float]:
        now = grid.current(self.name)
        step = STEP * (now if self.relative else np.where(now == 0, 1.0, np.abs(now)))
        moved = [grid.edited({self.name: now + k * step}) for k in (1, 2)]
        return moved, STEP if self.relative else grid.on_each_occasion(step)


def _averaged(
    application: Application, question: _Difference | _Slope, finish: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    require_past(application.fit, application.has_choices)
    return application.average(partial(_moves, question), finish)


def _moves(question: _Difference | _Slope, lens: Lens, grid: Grid) -> Sums:
    """(1 + changes, J) the purchases on the first grid, and their change to each other one, per step."""
    grids, step = question.grids(grid)
    scenes = list(map(lens.scene, grids))
    chunk = scenes[0].chunk

    def sums(theta: Floats) -> Floats:
        first, *others = (scene.probabilities(theta) * chunk.weight for scene in scenes)
        parts = (first, *((each - first) / step for each in others))
        return np.array([chunk.per_alternative(each, grid.n_alternatives) for each in parts])

    return sums
