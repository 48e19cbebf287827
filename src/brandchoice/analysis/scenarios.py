"""What a change in prices, promotions or availability does to shares, revenue and profit over time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from brandchoice.analysis.changes import AVAILABLE, Change
from brandchoice.analysis.fitted import data_of, model_column, unit_costs
from brandchoice.analysis.market import Market, Shelves, check_nests, unsound_nests
from brandchoice.analysis.setting import Setting
from brandchoice.analysis.tastes import Basis, basis_of
from brandchoice.arrays import Floats
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.result import Z_95, Fit
from brandchoice.printing import printable

MOST_MAXIMA = 5


@dataclass(frozen=True, repr=False)
class Scenario:
    """Each measure has its `_base` value, its new value, and their `_change` with `_low` and `_high` ends.
    Where the figures don't rest on the model as fitted, `_as_fitted` is that model's change."""

    periods: pl.DataFrame  # per period and alternative
    totals: pl.DataFrame  # per alternative, over all periods
    by_maximum: pl.DataFrame | None  # the changes in `totals` as fitted, under each of several maxima
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        from brandchoice.report.decisions import scenario_text

        return printable(scenario_text(self))


def scenario(
    fit: Fit,
    changes: Change | Sequence[Change],
    *,
    periods: int = 26,
    costs: float | Mapping[str, float] | None = None,
    price: str = "price",
    shelves: Shelves = "sampled",
    panel: Panel | None = None,
    paths: int | None = None,
    seed: int = 0,
    tastes: bool = True,
) -> Scenario:
    """Simulates each household's next `periods` purchases, with and without the changes.

    `shelves` are what households face without them: "sampled" from each one's own past occasions, its
    "last" one, or a panel of future occasions. Revenue needs the column `price`, and profit needs `costs`.
    A fit with no control for brand tastes is first refitted with one, unless `tastes` is False.
    """
    changes = [changes] if isinstance(changes, Change) else changes
    data = data_of(fit, panel)
    if not (isinstance(changes, Sequence) and all(isinstance(change, Change) for change in changes)):
        raise BrandChoiceError(
            'Give changes such as bc.Change("price", "nabisco", scale=0.9, periods=(1, 4)).'
        )
    for change in changes:
        if change.column != AVAILABLE:
            model_column(fit, change.column)
    money = match(price, [*fit.likelihood.design.columns, *data.variable_names])
    if money is None and (costs is not None or price != "price"):
        raise BrandChoiceError(f"There is no column `{price}`. Name the price column with `price`.")
    cost = None if costs is None else unit_costs(fit, costs)

    check_nests(fit)
    Setting.known(fit, panel).announce()
    basis = basis_of(fit, panel, tastes)

    def measured(at: Basis, for_errors: bool = False) -> list[dict[str, Floats]]:
        """By period and in total: each measure as (base or new, ..., J, R)."""
        market = Market(at, panel, periods, shelves, paths, seed, for_errors, price=money)
        runs = np.array([market.run(each) for each in ((), changes)])
        return [
            _measures(each[:, 0], each[:, 1] if money else None, cost) for each in (runs, runs.sum(axis=2))
        ]

    (over_time, totals), spreads = measured(basis), measured(basis, for_errors=True)
    as_fitted = measured(Basis(fit)) if basis.label else [over_time, totals]
    beside = as_fitted if basis.label else [None, None]
    names = pl.DataFrame({"alternative": fit.alternatives})
    steps = pl.DataFrame({"period": range(1, over_time["share"].shape[1] + 1)})

    def summary(model: Fit) -> pl.DataFrame:
        table = _table(names, as_fitted[1] if model.rank == fit.rank else measured(Basis(model))[1])
        return table.select("alternative", pl.selectors.ends_with("_change"))

    return Scenario(
        _table(steps.join(names, how="cross", maintain_order="left_right"), over_time, spreads[0], beside[0]),
        _table(names, totals, spreads[1], beside[1]),
        under_each_maximum(fit, summary),
        basis.notes,
    )


def under_each_maximum(fit: Fit, summary: Callable[[Fit], pl.DataFrame]) -> pl.DataFrame | None:
    if len(fit.maxima) == 1:
        return None
    keys = [
        {"maximum": rank + 1, "log_likelihood": each.log_likelihood} for rank, each in enumerate(fit.maxima)
    ]
    sound = [rank for rank in range(len(keys)) if not unsound_nests(fit.at(rank))]
    tables = [summary(fit.at(rank)).with_columns(**keys[rank]) for rank in sound[:MOST_MAXIMA]]
    return pl.concat(tables).select(*keys[0], pl.exclude(*keys[0]))


def _measures(units: Floats, revenue: Floats | None, cost: Floats | None) -> dict[str, Floats]:
    measures = {"share": units / np.maximum(units.sum(axis=-2, keepdims=True), 1e-300)}
    if revenue is not None:
        measures["revenue"] = revenue
        if cost is not None:
            measures["profit"] = revenue - cost[:, None] * units
    return measures


def _table(
    keys: pl.DataFrame,
    measures: dict[str, Floats],
    draws: dict[str, Floats] | None = None,
    as_fitted: dict[str, Floats] | None = None,
) -> pl.DataFrame:
    columns: dict[str, Floats] = {}
    for name, (base, new) in measures.items():
        change = (new - base).ravel()
        columns |= {f"{name}_base": base.ravel(), name: new.ravel(), f"{name}_change": change}
        if draws:
            margin = Z_95 * (draws[name][1] - draws[name][0]).std(axis=-1).ravel()
            columns |= {f"{name}_low": change - margin, f"{name}_high": change + margin}
        if as_fitted:
            columns[f"{name}_as_fitted"] = (as_fitted[name][1] - as_fitted[name][0]).ravel()
    return keys.with_columns(**columns).fill_nan(None)
