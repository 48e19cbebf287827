"""The profile likelihood of each smoothing constant, with the maxima and the bound."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from brandchoice.estimation.estimate import Estimate
from brandchoice.files import PathLike
from brandchoice.report.figures import BLUE, GREEN, GREY, ORANGE, drawing


def plot_profile(fit: Estimate, path: PathLike | None = None) -> Figure:
    fit.profile()  # explains, if there is none
    with drawing(6.4, 3.8 * len(fit.curves), path, fit.inputs) as figure:
        for axes, name in zip(figure.subplots(len(fit.curves), squeeze=False)[:, 0], fit.curves, strict=True):
            draw_profile(axes, fit, name)
    return figure


def draw_profile(axes: Axes, fit: Estimate, name: str) -> None:
    curve = fit.curves[name]
    axes.plot(curve.gamma, curve.log_likelihood, color=BLUE)
    for piece, (low, high) in enumerate(curve.interval):
        axes.axvspan(low, high, color=BLUE, alpha=0.12, linewidth=0, label=None if piece else "95% interval")
    if fit.upper_bound is not None:
        axes.axhline(fit.upper_bound, color=GREEN, linestyle="--", linewidth=1, label="proved upper bound")
    entry = fit.likelihood.meanings[name]
    height, symbol = axes.dataLim.height, "λ" if entry.kind == "power" else "γ"
    for rank, maximum in enumerate(fit.maxima):
        place = (maximum.coef[name], maximum.log_likelihood)
        label = {0: "best maximum", 1: "other maxima"}.get(rank)
        axes.plot(*place, "o", color=GREY if rank else ORANGE, clip_on=False, zorder=3, label=label)
        along = (place[0] - entry.lower) / (entry.upper - entry.lower)
        side = "left" if along < 0.05 else "right" if along > 0.9 else "center"
        # Just under the best fit, a label above the point would cross the bound's line.
        under = rank and fit.maxima[0].log_likelihood - place[1] < 0.15 * height
        offset = (0, -16 if under else 7)
        axes.annotate(f"{symbol} = {place[0]:.3f}", place, offset, textcoords="offset points", ha=side)
    axes.margins(y=0.12)
    axes.set(
        xlim=(entry.lower, entry.upper),
        xlabel=name,
        ylabel="Log-likelihood",
        title=f"The best fit at each {symbol}",
    )
    axes.legend(loc="best")
