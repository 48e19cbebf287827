"""Elasticities and promotion lifts, averaged over occasions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from brandchoice.applying.application import Given, Sums, applied
from brandchoice.applying.lookup import data_of, model_column, require_past
from brandchoice.applying.scene import Lens
from brandchoice.arrays import Floats
from brandchoice.decisions.changes import Change, outcomes
from brandchoice.decisions.margins import household_column, household_elasticities
from brandchoice.decisions.tastes import Basis, basis_of
from brandchoice.errors import unknown
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.uncertainty import with_interval
from brandchoice.execution.households import Workers
from brandchoice.models.components import Shifts
from brandchoice.options import flag
from brandchoice.reading.groups import Data
from brandchoice.simulation.market import Horizon, horizon_of
from brandchoice.terms.grid import Grid

Run = Literal["short", "long"]
LONG_RUN_PATHS = 40_000


def elasticities(
    fit: Estimate,
    column: str = "price",
    panel: Data | None = None,
    *,
    run: Run = "short",
    cross: bool = True,
    given: Given = "history",
    periods: int = 52,
    seed: int = 0,
    tastes: bool = True,
    threads: int | None = None,
    client: Any = None,
) -> pl.DataFrame:
    """The percent change in each alternative's share of purchases, per percent change in one brand's column.

    Args:
        fit: The fitted model.
        column: The one that changes. One that describes the household changes for all brands at once.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        run: "short" holds the past as it was. "long" is `periods` purchases into a lasting change.
        cross: False keeps only each brand's effect on itself, which suits hundreds of brands.
        given: "population" stops a mixture learning about each household from its earlier purchases.
        periods: How many purchases the long run takes.
        seed: The seed of the simulation.
        tastes: Whether, for the long run, a fit with no control for brand tastes is refitted with one.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.elasticities("price", cross=False)
    """
    data_of(fit, panel)
    if run == "short" and (name := household_column(fit, column)):
        return household_elasticities(fit, name, panel, Workers(threads, client))
    # A comparison such as `price > 2` may step at the value itself, so then both points lie past it.
    past = 1e-6 * any(each.comparisons for each in fit.specification.terms.expressions)
    # Simulated shares need a step that shows above their noise.
    down, up = (past, past + 1e-6) if run == "short" else (-0.05, 0.05)

    def elasticity(before: Floats, change: Floats) -> Floats:
        return np.log1p(change / before)[None] / (up - down)

    edits = [{"scale": np.exp(down)}, {"scale": np.exp(up)}]
    question = _Question(
        column,
        edits,
        elasticity,
        run,
        flag("cross", cross),
        panel,
        given,
        periods,
        seed,
        Workers(threads, client),
    )
    return question.table(fit, "elasticity", tastes)[0]


def lifts(
    fit: Estimate,
    column: str,
    panel: Data | None = None,
    *,
    run: Run = "short",
    cross: bool = True,
    given: Given = "history",
    periods: int = 52,
    seed: int = 0,
    tastes: bool = True,
    threads: int | None = None,
    client: Any = None,
) -> pl.DataFrame:
    """Each alternative's share of purchases with one brand's promotion on, over its share without, minus 1.

    Args:
        fit: The fitted model.
        column: The promotion, which goes from 0 to 1.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        run: "short" holds the past as it was. "long" is `periods` purchases into a lasting change.
        cross: False keeps only each brand's effect on itself, which suits hundreds of brands.
        given: "population" stops a mixture learning about each household from its earlier purchases.
        periods: How many purchases the long run takes.
        seed: The seed of the simulation.
        tastes: Whether, for the long run, a fit with no control for brand tastes is refitted with one.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.lifts("feat", cross=False)
    """

    def lift(before: Floats, change: Floats) -> Floats:
        return np.array([change / before, before, before + change])

    edits = [{"to": 0.0}, {"to": 1.0}]
    question = _Question(
        column, edits, lift, run, flag("cross", cross), panel, given, periods, seed, Workers(threads, client)
    )
    table, value = question.table(fit, "lift", tastes)
    return table.with_columns(share_without=value[1].ravel(), share_with=value[2].ravel())


def pairs_of(fit: Estimate, first: str, second: str, cross: bool = True) -> dict[str, pl.Series]:
    names, count = pl.Series(fit.alternatives), len(fit.alternatives)
    if not cross:
        return {first: names, second: names}
    return {
        first: names.gather(np.arange(count * count) // count),
        second: names.gather(np.arange(count * count) % count),
    }


@dataclass(frozen=True)
class _Question:
    """`measure` takes the shares (brand changed, alternative) under the first edit, and their change under
    the second, to the answer and then any other figures. Without `cross`, there is only the brand changed."""

    column: str
    edits: list[dict[str, Any]]  # the arguments of a Change
    measure: Callable[[Floats, Floats], Floats]
    run: Run
    cross: bool
    panel: Data | None
    given: Given
    periods: int
    seed: int
    workers: Workers

    def table(self, fit: Estimate, name: str, tastes: bool) -> tuple[pl.DataFrame, Floats]:
        if self.run not in ("short", "long"):
            raise unknown("run called", self.run, ("short", "long"))
        data_of(fit, self.panel)
        column, pairs = model_column(fit, self.column), pairs_of(fit, "changed", "alternative", self.cross)
        if self.run == "short":
            value, error = self._short_run(fit, column)
            return with_interval(pairs, name, value[0], error[0]), value
        with horizon_of(
            fit, self.panel, self.workers, self.periods, "sampled", LONG_RUN_PATHS, self.seed
        ) as horizon:
            basis = basis_of(fit, self.panel, tastes, self.workers)
            value, draws = (
                self._long_run(horizon, basis, column)[..., 0],
                self._long_run(horizon, basis, column, True),
            )
            table = with_interval(pairs, name, value[0], draws[0].std(axis=-1))
            if basis.label:
                as_fitted = pl.Series(self._long_run(horizon, Basis(fit), column)[0].ravel())
                table = table.with_columns(as_fitted=as_fitted.fill_nan(None), basis=pl.lit(basis.label))
        return table, value

    def _long_run(self, horizon: Horizon, basis: Basis, column: str, for_errors: bool = False) -> Floats:
        late = slice(horizon.periods - max(1, horizon.periods // 4), None)
        with basis.market(horizon, for_errors, LONG_RUN_PATHS // 8) as market:
            runs = (
                outcomes(market, *([Change(column, brand, **edit)] for edit in self.edits))
                for brand in basis.fit.alternatives
            )
            units = np.stack([each[:, 0, late].sum(axis=1) for each in runs], axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = units / units.sum(axis=2, keepdims=True)
            before, after = shares if self.cross else np.einsum("ekkr->ekr", shares)[:, :, None]
            return self.measure(before, after - before)

    def _short_run(self, fit: Estimate, column: str) -> tuple[Floats, Floats]:
        changes = [Change(column, (), **edit) for edit in self.edits if edit != {"scale": 1}]

        def finish(units: Floats) -> Floats:
            purchases = units[0, 0].sum() if self.cross else units[0].sum()  # no change alters the total
            now, *moves = units / purchases
            return (
                self.measure(now, moves[0])
                if len(moves) == 1
                else self.measure(now + moves[0], moves[1] - moves[0])
            )

        with applied(fit, self.panel, self.workers, self.given) as application:
            require_past(fit, application.has_choices, application.lens.conditional)
            return application.average(partial(_purchases_moved, changes, self.cross), finish)


def _purchases_moved(changes: list[Change], cross: bool, lens: Lens, grid: Grid) -> Sums:
    """(1 + changes, k, j) the expected purchases of j as things are, and then how each change to k's column
    alone would move them. All k are done at once, from the probabilities as they are."""
    likelihood, scene, column = lens.likelihood, lens.scene(grid), changes[0].column
    design, chunk, now = likelihood.design, scene.chunk, scene.grid.current(column)
    touched = [design.parameters.position[f.name] for f in design.features if column in f.columns]
    edited = [scene.grid.edited({column: np.broadcast_to(c.applied_to(now), now.shape)}) for c in changes]
    chunks, count = [chunk, *(design.repack(chunk, each) for each in edited)], len(design.alternatives)

    def moves_at(theta: Floats) -> Floats:
        before, *after = (
            design.feature_values(each, likelihood.typical_theta(theta), touched) for each in chunks
        )
        moves = np.empty((len(after), len(touched), *chunk.alternative.shape))
        for c, f in np.ndindex(moves.shape[:2]):
            np.subtract(after[c][f], before[f], out=moves[c, f])
        return moves

    def sums(theta: Floats) -> Floats:
        p, moved = likelihood.responses(
            theta, chunk, lens.conditional, Shifts(touched, moves_at(theta), cross)
        )
        unmoved = chunk.per_alternative(p * chunk.weight, count)
        return np.array([np.broadcast_to(unmoved if cross else unmoved[:, None], moved.shape[1:]), *moved])

    return sums
