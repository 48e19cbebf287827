"""Plots of likelihood surfaces, the β*(γ) curve and lag weights."""

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from brandchoice.diagnostics.results import TestResult
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.files import PathLike
from brandchoice.report.figures import BLUE, GREY, ORANGE, drawing

_LABELS = {"beta": "Loyalty coefficient β", "initial": "Initial loyalty"}


def plot_surface(table: pl.DataFrame, path: PathLike | None = None) -> Figure:
    """Draws a table from `beta_surface`, `start_surface` or `beta_curve`.

    Args:
        table: The surface or curve.
        path: Where to save it, as .png, .svg or .pdf.

    Example:
        >>> bc.plot_surface(bc.beta_curve(fit))
    """
    if not isinstance(table, pl.DataFrame) or table.columns not in [
        ["gamma", y, "log_likelihood"] for y in _LABELS
    ]:
        raise BrandChoiceError("Give a table from `beta_surface`, `start_surface` or `beta_curve`.")
    with drawing(6.4, 4.4, path) as figure:
        (draw_ridge if table["gamma"].is_unique().all() else draw_surface)(figure.subplots(), table)
    return figure


def draw_ridge(axes: Axes, table: pl.DataFrame) -> None:
    axes.plot(table["gamma"], table[:, 1], color=BLUE)
    axes.set(xlabel="γ", ylabel=_LABELS[table.columns[1]], title="The best β at each γ")


def draw_surface(axes: Axes, table: pl.DataFrame, fit: Estimate | None = None) -> None:
    """Marks the maxima of `fit`, or else the grid's highest point."""
    name = table.columns[1]
    table = table.unique(["gamma", name]).sort("gamma", name)
    x, y = (table[column].unique().sort().to_numpy() for column in ("gamma", name))
    if min(len(x), len(y)) < 2 or len(table) != len(x) * len(y):
        raise BrandChoiceError("A surface needs a full grid with at least two values on each axis.")
    z = table["log_likelihood"].to_numpy().reshape(len(x), len(y)).T
    # Contours crowd towards the top, where the maxima are.
    levels = np.unique(np.quantile(z, 1 - np.linspace(1, 0, 15) ** 2.2))
    if len(levels) > 1:
        colours = colormaps["Blues"](np.linspace(0.03, 0.85, len(levels) - 1))
        filled = axes.contourf(x, y, z, levels, colors=colours)
        axes.contour(x, y, z, levels, colors=GREY, linewidths=0.3, linestyles="solid")
        decimals = max(0, 1 - int(np.floor(np.log10(levels[-1] - levels[max(0, len(levels) - 4)]))))
        axes.figure.colorbar(filled, ax=axes, label="Log-likelihood", format=f"%.{decimals}f")
    row, column = np.unravel_index(z.argmax(), z.shape)
    tops = (
        [(m.coef["loyalty.gamma"], m.coef["loyalty"]) for m in fit.maxima] if fit else [(x[column], y[row])]
    )
    for top in tops:
        if x[0] <= top[0] <= x[-1] and y[0] <= top[1] <= y[-1]:
            axes.plot(*top, "o", color=ORANGE, clip_on=False, zorder=3, label="maximum")
    axes.set(xlabel="γ", ylabel=_LABELS[name])


def plot_lag_weights(result: TestResult, path: PathLike | None = None) -> Figure:
    """Draws the free weights beside the geometric ones.

    Args:
        result: From `lag_weights`.
        path: Where to save it, as .png, .svg or .pdf.

    Example:
        >>> bc.plot_lag_weights(bc.lag_weights(fit, 3))
    """
    if not isinstance(result, TestResult) or result.weights is None:
        raise BrandChoiceError("Give the result of `lag_weights`.")
    parts = result.weights.partition_by("kind", maintain_order=True)
    labels = {"lag": ("Earlier purchases", "Purchases ago"), "initial": ("The initial condition", "Purchase")}
    with drawing(1.2 + 4.4 * len(parts), 3.8, path) as figure:
        for axes, part in zip(figure.subplots(1, len(parts), squeeze=False)[0], parts, strict=True):
            title, xlabel = labels[part["kind"][0]]
            axes.axhline(0, color=GREY, linewidth=0.6)
            axes.plot(part["k"], part["restricted"], color=ORANGE, label="Guadagni-Little")
            margin = (part["high"] - part["free"]).to_numpy()
            axes.errorbar(
                part["k"], part["free"], margin, fmt="o", color=BLUE, label="free, with 95% interval"
            )
            axes.set(title=title, xlabel=xlabel, ylabel="Weight in utility")
            axes.locator_params(axis="x", integer=True)
            axes.legend()
    return figure
