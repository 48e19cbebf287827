"""A picture for each kind of plan."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from brandchoice.arrays import Floats
from brandchoice.decisions.launch import Launch
from brandchoice.decisions.prices import Pricing
from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike
from brandchoice.planning.calendars import Plan
from brandchoice.planning.coupons import Coupons
from brandchoice.planning.ranges import Assortment, Delistings
from brandchoice.planning.rivals import Equilibrium, Replies
from brandchoice.report.decision_plots import plot_prices
from brandchoice.report.figures import BLUE, GREY, ORANGE, drawing, shortened

MOST_BARS = 20
WIDTH = 5.6

Decision = Pricing | Plan | Delistings | Assortment | Launch | Coupons | Replies | Equilibrium


def plot_decision(result: Decision, path: PathLike | None = None) -> Figure:
    """The picture of a calendar, prices, a range, a launch, coupons or rivals' replies.

    Args:
        result: From `plan`, `score`, `best_prices`, `delistings`, `best_range`, `launch`, `coupons`,
            `replies` or `equilibrium`.
        path: Where to save it, as .png, .svg or .pdf.

    Example:
        >>> bc.plot_decision(demand.delistings(periods=4, paths=4000))
    """
    match result:
        case Pricing():
            return plot_prices(result, path)
        case Plan():
            return _calendar(result, path)
        case Coupons():
            return _mailing(result, path)
        case Delistings():
            label = f"Change in the category's {result.measure} without it"
            return _bars(result.items, f"{result.measure}_change", label, path)
        case Launch():
            return _bars(result.sources, "share", "Where its sales come from", path)
        case Assortment():
            return _bars(result.totals, "units_change", "Change in units with the best range", path)
        case Equilibrium():
            return _moves(result.prices, path)
        case Replies():
            return _replies(result, path)
    raise BrandChoiceError("Give a plan, such as the result of `demand.plan` or `demand.delistings`.")


def _rows(axes: Axes, names: Sequence[str] | pl.Series) -> None:
    axes.set_yticks(range(len(names)), list(map(shortened, names)))
    axes.set_ylim(len(names) - 0.5, -0.5)


def _largest(table: pl.DataFrame, size: pl.Expr) -> pl.DataFrame:
    return table.filter(size.abs().rank("ordinal", descending=True) <= MOST_BARS)


def _ends(table: pl.DataFrame, name: str) -> tuple[Floats, Floats]:
    """The values, and the reach (2, rows) of their intervals."""
    prefix = "" if "low" in table else f"{name}_"
    value, low, high = table[name, f"{prefix}low", f"{prefix}high"].to_numpy().T
    return value, np.abs([value - low, high - value])


def _bars(table: pl.DataFrame, name: str, label: str, path: PathLike | None) -> Figure:
    table = _largest(table, pl.col(name))
    value, reach = _ends(table, name)
    with drawing(WIDTH, 1.0 + 0.33 * len(table), path) as figure:
        axes = figure.add_subplot(xlabel=label)
        axes.barh(range(len(table)), value, xerr=reach, color=np.where(value < 0, ORANGE, BLUE), ecolor=GREY)
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        if name == "share":
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        _rows(axes, table[:, 0])
    return figure


def _calendar(plan: Plan, path: PathLike | None) -> Figure:
    names = plan.calendar["alternative"].unique(maintain_order=True).to_list()[:MOST_BARS]
    height = 0.3 * max(len(names), 1) + 0.2
    with drawing(WIDTH, height + 2.8, path) as figure:
        deals, weeks = figure.subplots(2, sharex=True, height_ratios=[height, 1.8])
        shown = plan.calendar.filter(pl.col("alternative").is_in(names))
        for period, name, discount, flags in shown["period", "alternative", "discount", "flags"].rows():
            colour, row = BLUE if flags else GREY, names.index(name)
            deals.barh(row, 0.92, 0.8, left=period - 0.46, color=colour)
            if len(plan.category) <= 26 and discount:
                deals.text(
                    period, row, f"{100 * discount:.0f}", color="white", ha="center", va="center", size=7
                )
        _rows(deals, names or ["no deals"])
        deals.set_title("Percent off, in blue where there are flags")
        value, reach = _ends(plan.category, "profit_change")
        weeks.bar(
            plan.category["period"], value, yerr=reach, color=np.where(value < 0, ORANGE, BLUE), ecolor=GREY
        )
        weeks.axhline(0, color=GREY, linewidth=0.6)
        weeks.axvline(plan.planned + 0.5, color=GREY, linestyle=":")
        weeks.set(title="Change in profit, before the deals' costs", xlabel="Week of the plan")
        weeks.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    return figure


def _mailing(result: Coupons, path: PathLike | None) -> Figure:
    (_, chosen, _, gain, _, _), _, (_, everyone, cost, whole, _, _) = result.lists.rows()
    gains = np.append(0, np.cumsum(result.households["extra_profit"].to_numpy() - cost / everyone))
    shown = np.unique(np.linspace(0, everyone, 200).astype(int))
    with drawing(WIDTH, 3.4, path) as figure:
        axes = figure.add_subplot(xlabel="Households sent the coupon", ylabel="Gain")
        axes.plot(shown, gains[shown], color=BLUE, label="the best first")
        axes.plot([0, everyone], [0, whole], color=GREY, linestyle=":", label="at random")
        reach = _ends(result.lists, "gain")[1][:, :1]
        axes.errorbar(chosen, gain, reach, fmt="o", color=ORANGE, label="chosen")
        figure.legend(loc="outside upper right", ncols=3)
    return figure


def _moves(prices: pl.DataFrame, path: PathLike | None) -> Figure:
    prices = _largest(prices, pl.col("price") / pl.col("current") - 1)
    with drawing(WIDTH, 1.3 + 0.33 * len(prices), path) as figure:
        axes, rows, (value, reach) = (
            figure.add_subplot(xlabel="Price"),
            range(len(prices)),
            _ends(prices, "price"),
        )
        axes.plot(prices["current"], rows, "o", color=GREY, label="today")
        axes.errorbar(value, rows, xerr=reach, fmt="o", color=BLUE, label="in equilibrium")
        _rows(axes, prices["alternative"])
        figure.legend(loc="outside upper right", ncols=2)
    return figure


def _replies(result: Replies, path: PathLike | None) -> Figure:
    totals = result.scenario.totals
    measure = "profit" if "profit" in totals and not totals["profit"].has_nulls() else "units"
    names = _largest(totals, pl.col("units_change"))["alternative"].to_list()
    with drawing(WIDTH, 1.3 + 0.5 * len(names), path) as figure:
        axes = figure.add_subplot(xlabel=f"Change in {measure}")
        sides = (-0.2, result.alone, GREY, "with no reply"), (0.2, result.scenario, BLUE, "with replies")
        for shift, each, colour, label in sides:
            value, reach = _ends(each.totals.filter(pl.col("alternative").is_in(names)), f"{measure}_change")
            axes.barh(np.arange(len(names)) + shift, value, 0.4, xerr=reach, color=colour, label=label)
        axes.axvline(0, color=GREY, linewidth=0.6)
        _rows(axes, names)
        figure.legend(loc="outside upper right", ncols=2)
    return figure
