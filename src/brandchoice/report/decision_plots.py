"""Plots of validation, scenarios and profit curves. Each brand gets its own panel."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from brandchoice.decisions.prices import Pricing
from brandchoice.decisions.scenarios import Scenario
from brandchoice.demand.scenarios import DemandScenario
from brandchoice.demand.validation import DemandValidation
from brandchoice.files import PathLike
from brandchoice.prediction.validation import Validation
from brandchoice.report.figures import BLUE, GREY, ORANGE, drawing, shortened

MOST_PANELS = 8


@contextmanager
def _panels(
    table: pl.DataFrame, importance: pl.Expr, path: PathLike | None
) -> Iterator[tuple[Figure, list[tuple[Axes, pl.DataFrame]]]]:
    """One panel for each of the most important alternatives, with one legend below."""
    ranked = (
        table.group_by("alternative", maintain_order=True).agg(rank=importance).top_k(MOST_PANELS, by="rank")
    )
    parts = table.join(ranked, "alternative", "semi", maintain_order="left").partition_by("alternative")
    columns, rows = min(len(parts), 2), (len(parts) + 1) // 2
    with drawing(5.6, 0.9 + 2.0 * rows, path) as figure:
        panels = [(figure.add_subplot(rows, columns, at), part) for at, part in enumerate(parts, 1)]
        for axes, part in panels:
            axes.set_title(shortened(part["alternative"][0]))
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=part[:, 0].dtype.is_integer()))
        yield figure, panels
        figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside upper right", ncols=3)


def plot_validation(result: Validation | DemandValidation, path: PathLike | None = None) -> Figure:
    """Predicted against actual shares, or weekly units, over time.

    Args:
        result: From `Fit.validate` or `Demand.validate`.
        path: Where to save it, as .png, .svg or .pdf.

    Example:
        >>> bc.plot_validation(fit.validate())
    """
    if isinstance(result, DemandValidation):
        return _weekly_forecasts(result, path)
    time = result.shares.columns[0]
    with _panels(result.shares, pl.col("actual").sum(), path) as (figure, panels):
        for axes, part in panels:
            x = part[time] if part[time].dtype.is_numeric() else part[time].cast(pl.String).str.head(10)
            axes.plot(x, part["actual"], "o", color=GREY, markersize=3.5, label="actual")
            axes.plot(x, part["one_step"], color=BLUE, label="one step ahead")
            axes.plot(x, part["forecast"], color=ORANGE, linestyle="--", label="forecast")
            axes.xaxis.set_major_locator(MaxNLocator(4 if x.dtype.is_numeric() else 2, integer=True))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.set_ylim(0, 1.25 * max(part["actual", "one_step", "forecast"].to_numpy().max(), 0.01))
        figure.supxlabel(time, size=10)
        figure.supylabel("Share", size=10)
    return figure


def plot_scenario(result: Scenario | DemandScenario, path: PathLike | None = None) -> Figure:
    """The change in each brand's share or units, period by period, and where any extra units come from.

    Args:
        result: From `Fit.scenario` or `Demand.scenario`.
        path: Where to save it, as .png, .svg or .pdf.

    Example:
        >>> bc.plot_scenario(fit.scenario(bc.Change("feat", "nabisco", to=1), periods=8))
    """
    if isinstance(result, DemandScenario):
        return _weekly_changes(result, path)
    with _panels(result.periods, pl.col("share_change").abs().sum(), path) as (figure, panels):
        for axes, part in panels:
            period, change, low, high = (
                part["period", "share_change", "share_change_low", "share_change_high"].to_numpy().T
            )
            axes.axhline(0, color=GREY, linewidth=0.6)
            axes.plot(period, 100 * change, color=BLUE, marker=".", label="change")
            axes.fill_between(
                period, 100 * low, 100 * high, color=BLUE, alpha=0.18, linewidth=0, label="95% interval"
            )
        figure.supxlabel("Period", size=10)
        figure.supylabel("Change in share (points)", size=10)
    return figure


def plot_prices(result: Pricing, path: PathLike | None = None) -> Figure:
    """Total profit as each brand's price moves, with the others at their best.

    Args:
        result: From `Fit.best_prices` or `Demand.best_prices`.
        path: Where to save it, as .png, .svg or .pdf.

    Example:
        >>> bc.plot_prices(fit.best_prices({"nabisco": 60}, periods=8, paths=5000))
    """
    with _panels(result.curves, pl.col("profit").max() - pl.col("profit").min(), path) as (figure, panels):
        for axes, part in panels:
            brand = result.prices.filter(alternative=part["alternative"][0]).row(0, named=True)
            axes.plot(part["price"], part["profit"], color=BLUE)
            axes.plot(brand["price"], result.profit + result.optimism, "o", color=ORANGE, label="best price")
            axes.axvline(brand["current"], color=GREY, linestyle=":", label="today")
        figure.supxlabel("Price", size=10)
        figure.supylabel("Profit", size=10)
    return figure


def _weekly_forecasts(result: DemandValidation, path: PathLike | None) -> Figure:
    with _panels(result.units, pl.col("actual").sum(), path) as (figure, panels):
        for axes, part in panels:
            x = part["week"].cast(pl.String)
            axes.plot(x, part["actual"], "o", color="black", markersize=3.5, label="actual", zorder=3)
            axes.plot(x, part["forecast"], color=BLUE, label="forecast")
            axes.fill_between(
                x, part["low"], part["high"], color=BLUE, alpha=0.18, linewidth=0, label="95% interval"
            )
            axes.plot(x, part["recent_average"], color=GREY, linestyle=":", label="recent average")
            axes.plot(x, part["regression"], color=ORANGE, linestyle="--", linewidth=1, label="regression")
            axes.xaxis.set_major_locator(
                MaxNLocator(4 if part["week"].dtype.is_numeric() else 2, integer=True)
            )
            axes.set_ylim(bottom=0)
        figure.supxlabel("Week", size=10)
        figure.supylabel("Units", size=10)
    return figure


def _weekly_changes(result: DemandScenario, path: PathLike | None) -> Figure:
    moved = result.totals.top_k(3, by=pl.col("units_change").abs())["alternative"]
    parts = {name: result.periods.filter(alternative=name) for name in moved} | {
        "The category": result.category
    }
    with drawing(7.0, 6.4, path) as figure:
        grid = figure.add_gridspec(3, 2)
        for at, (name, part) in enumerate(parts.items()):
            axes = figure.add_subplot(grid[divmod(at, 2)])
            period, change, high = part["period", "units_change", "units_change_high"].to_numpy().T
            axes.bar(
                period, change, yerr=high - change, color=np.where(change < 0, ORANGE, BLUE), ecolor=GREY
            )
            axes.axhline(0, color=GREY, linewidth=0.6)
            axes.set(title=shortened(name), xlabel="Week", ylabel="Change in units")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if result.sources is not None:
            axes = figure.add_subplot(grid[2, :])
            units, high = result.sources[:4]["units", "high"].to_numpy().T
            labels = ["The brand's gain", "From rivals", "From later weeks", "Net growth"]
            axes.barh(labels, units, xerr=high - units, color=[GREY, BLUE, BLUE, BLUE], ecolor="black")
            axes.invert_yaxis()
            axes.set(title="Where the extra units come from", xlabel="Units")
    return figure
