"""Elasticities, promotion lifts and brand switching, averaged over occasions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np
import polars as pl

from brandchoice.analysis.changes import Change
from brandchoice.analysis.fitted import model_column
from brandchoice.analysis.market import Market, check_nests
from brandchoice.analysis.prediction import with_interval
from brandchoice.analysis.setting import Given, Setting
from brandchoice.analysis.tastes import Basis, basis_of
from brandchoice.arrays import Floats
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.result import Fit
from brandchoice.models.likelihood import Component
from brandchoice.options import flag
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.grid import Grid

Run = Literal["short", "long"]
Edit = dict[str, Any]  # the arguments of a Change
LONG_RUN_PATHS = 40_000


def elasticities(
    fit: Fit,
    column: str = "price",
    *,
    run: Run = "short",
    cross: bool = True,
    panel: Panel | None = None,
    given: Given = "history",
    periods: int = 52,
    seed: int = 0,
    tastes: bool = True,
) -> pl.DataFrame:
    """The percent change in each alternative's share, per percent change in one brand's `column`.

    The short run holds the past as it was. The long run is `periods` purchases into a lasting change.
    `cross=False` keeps only each brand's effect on itself, which suits hundreds of brands.
    For the long run, a fit with no control for brand tastes is refitted with one, unless `tastes` is False.
    """
    # Simulated shares need a step that shows above their noise.
    down, up = (0.0, 1e-6) if run == "short" else (-0.05, 0.05)

    def elasticity(shares: Floats) -> Floats:
        return np.log(shares[1:] / shares[:1]) / (up - down)

    edits: list[Edit] = [{"scale": np.exp(down)}, {"scale": np.exp(up)}]
    question = _Question(column, edits, elasticity, run, flag("cross", cross), panel, given, periods, seed)
    return question.table(fit, "elasticity", tastes)[0]


def lifts(
    fit: Fit,
    column: str,
    *,
    run: Run = "short",
    cross: bool = True,
    panel: Panel | None = None,
    given: Given = "history",
    periods: int = 52,
    seed: int = 0,
    tastes: bool = True,
) -> pl.DataFrame:
    """Each alternative's share with one brand's promotion `column` at 1, over its share at 0, minus 1."""

    def lift(shares: Floats) -> Floats:
        return np.array([shares[1] / shares[0] - 1, *shares])

    edits: list[Edit] = [{"to": 0.0}, {"to": 1.0}]
    question = _Question(column, edits, lift, run, flag("cross", cross), panel, given, periods, seed)
    table, value = question.table(fit, "lift", tastes)
    return table.with_columns(share_without=value[1].ravel(), share_with=value[2].ravel())


def _pairs(fit: Fit, first: str, second: str, cross: bool = True) -> dict[str, pl.Series]:
    names, count = pl.Series(fit.alternatives), len(fit.alternatives)
    if not cross:
        return {first: names, second: names}
    return {
        first: names.gather(np.arange(count * count) // count),
        second: names.gather(np.arange(count * count) % count),
    }


@dataclass(frozen=True)
class _Question:
    """`measure` takes the shares (edit, brand changed, alternative) to the answer, then any other figures.
    Without `cross`, their last axis has only the brand changed."""

    column: str
    edits: list[Edit]
    measure: Callable[[Floats], Floats]
    run: Run
    cross: bool
    panel: Panel | None
    given: Given
    periods: int
    seed: int

    def table(self, fit: Fit, name: str, tastes: bool) -> tuple[pl.DataFrame, Floats]:
        if self.run not in ("short", "long"):
            raise unknown("run called", self.run, ("short", "long"))
        setting, column = Setting.of(fit, self.panel, self.given), model_column(fit, self.column)
        pairs, basis = _pairs(fit, "changed", "alternative", self.cross), Basis(fit)
        if self.run == "short":
            changes = [Change(column, (), **edit) for edit in self.edits]
            value, error = _short_run(setting, changes, self.measure, self.cross)
        else:
            check_nests(fit)
            basis = basis_of(fit, self.panel, tastes)
            value, error = (
                self._long_run(basis, column)[..., 0],
                self._long_run(basis, column, True).std(axis=-1),
            )
        table = with_interval(pairs, name, value[0], error[0])
        if basis.label:
            as_fitted = self._long_run(Basis(fit), column)[0].ravel()
            table = table.with_columns(
                as_fitted=pl.Series(as_fitted).fill_nan(None), basis=pl.lit(basis.label)
            )
        return table, value

    def _long_run(self, basis: Basis, column: str, for_errors: bool = False) -> Floats:
        paths, brands = LONG_RUN_PATHS, basis.fit.alternatives
        market = Market(basis, self.panel, self.periods, "sampled", paths, self.seed, for_errors, paths // 8)
        late = slice(market.periods - max(1, market.periods // 4), None)
        units = np.array(
            [
                [market.run([Change(column, b, **edit)])[0, late].sum(axis=0) for b in brands]
                for edit in self.edits
            ]
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = units / units.sum(axis=2, keepdims=True)
            return self.measure(shares if self.cross else np.einsum("ekkr->ekr", shares)[:, :, None])


def _needs_choices(setting: Setting) -> None:
    if not setting.choices_known and (setting.fit.feeds_back or setting.conditional):
        raise BrandChoiceError(
            "The short run starts from households' actual purchases. Name the `choice` column."
        )


def _short_run(
    setting: Setting, changes: list[Change], measure: Callable[[Floats], Floats], cross: bool
) -> tuple[Floats, Floats]:
    _needs_choices(setting)
    likelihood, column = setting.fit.likelihood, changes[0].column
    design = likelihood.design
    touched = [design.parameters.position[f.name] for f in design.features if column in f.columns]

    real = [change for change in changes if change.scale != 1]

    def prepare(part: Setting, grid: Grid) -> Callable[[Floats], Floats]:
        scene = part.pack(grid)
        chunk, now = scene.chunk, scene.grid.current(column)
        edited = [scene.grid.edited({column: np.broadcast_to(c.applied(now), now.shape)}) for c in real]
        chunks = [chunk, *(design.repack(chunk, each) for each in edited)]

        def sums(theta: Floats) -> Floats:
            typical, count = likelihood.typical_theta(theta), len(design.alternatives)
            total = np.zeros((1 + len(real), count, count if cross else 1))
            before, *after = (design.feature_values(each, typical, touched) for each in chunks)
            moves = [[new - old for new, old in zip(each, before, strict=True)] for each in after]
            for component in scene.components(theta):
                own = component.theta[..., touched]
                slopes = own if component.rows is None else own.T.take(component.rows, axis=1)
                shifts = [reduce(np.add, map(np.multiply, slopes, each)) for each in moves]
                total += _units_if_shifted(chunk, component, shifts, count, cross)
            return total

        return sums

    def finish(units: Floats) -> Floats:
        purchases = units[0, 0].sum() if cross else units[0].sum()  # no change alters the total
        return measure(units[-2:] / purchases)

    return setting.estimate(prepare, finish)


def _units_if_shifted(
    chunk: Chunk, component: Component, shifts: list[Floats], count: int, cross: bool
) -> Floats:
    """(1 + shifts, k, j) the expected purchases of j: as things are, then if only k's utility shifted.

    Raising k's odds by g - 1 of its nest's raises the nest's odds g^λ times. Everything else follows
    from the probabilities as they are, so all k are done at once.
    """
    p, weight = component.p, chunk.weight * component.weight
    weighted = p * weight
    unshifted = chunk.per_alternative(weighted, count)
    results = [np.tile(unshifted, (count, 1)) if cross else unshifted[:, None]]
    for shift in shifts:
        own = np.exp(np.minimum(shift, 300.0))
        rest = 1 / (1 + p * (own - 1))
        mates = []
        for scale, within in component.nests:
            inside, raised = within > 0, np.exp(np.minimum(shift / scale, 300.0))
            growth = 1 + within * (raised - 1)
            outside = 1 / (1 + (p * inside).sum(axis=0) * (growth**scale - 1))
            rest = np.where(inside, outside, rest)
            own = np.where(inside, raised * growth ** (scale - 1), own)
            mates.append((inside, inside * outside * (growth ** (scale - 1) - 1)))
        changed = chunk.per_alternative(weighted * own * rest, count)
        if not cross:
            results.append(changed[:, None])
            continue
        units = unshifted + chunk.per_pair(rest - 1, weighted, count)
        for inside, extra in mates:
            units += chunk.per_pair(extra, weighted * inside, count)
        np.fill_diagonal(units, changed)
        results.append(units)
    return np.array(results)


def switching(fit: Fit, *, panel: Panel | None = None, given: Given = "history") -> pl.DataFrame:
    """After buying `previous`, the predicted and the actual share of purchases that go to `next`."""
    setting, count = Setting.of(fit, panel, given), len(fit.alternatives)
    if not setting.choices_known:
        raise BrandChoiceError(
            "Switching starts from households' actual purchases. Name the `choice` column."
        )

    def prepare(part: Setting, grid: Grid) -> Callable[[Floats], Floats]:
        scene = part.pack(grid)
        follows = np.arange(len(grid.owner)) > grid.span[grid.owner, 0]
        previous = grid.modelled(np.roll(grid.choice, 1)) % count
        weight = grid.weight * grid.modelled(follows)
        cells = (previous * (count + 1) + grid.modelled(grid.alternative)).ravel()
        actual = np.bincount(previous * (count + 1) + grid.modelled(grid.choice), weight, count * (count + 1))

        def sums(theta: Floats) -> Floats:
            expected = np.bincount(cells, (scene.probabilities(theta) * weight).ravel(), count * (count + 1))
            return np.array([expected, actual], float).reshape(2, count, -1)[:, :, :count]

        return sums

    value, error = setting.estimate(prepare, lambda units: units / units.sum(axis=2, keepdims=True))
    table = with_interval(_pairs(fit, "previous", "next"), "share", value[0], error[0], (0, 1))
    return table.with_columns(actual=value[1].ravel()).fill_nan(None)
