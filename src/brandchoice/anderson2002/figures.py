"""Figures 1 to 4 of Anderson (2002), redrawn from our fits, and the simulation studies."""

from pathlib import Path

import numpy as np
import polars as pl

from brandchoice.anderson2002.studies import summarise
from brandchoice.diagnostics.surfaces import beta_curve, beta_surface, start_surface
from brandchoice.estimation.estimate import Estimate
from brandchoice.report.figures import BLUE, GREEN, GREY, ORANGE, drawing
from brandchoice.report.likelihood_plots import draw_ridge, draw_surface
from brandchoice.report.profile_plot import draw_profile

# (γ, β) as the paper reports them
PAPER_MAXIMA = {"a": (0.0, 1.93), "b": (0.18, 1.13), "c": (0.39, 0.63), "d": (0.995, 9.05)}


def draw_figure_1(fits: dict[str, Estimate], path: Path) -> None:
    with drawing(11, 8, path) as figure:
        for part, axes in zip("abcd", figure.subplots(2, 2).flat, strict=True):
            if part == "d":
                fit, title = fits["c"], "(d) In (c), a ridge rises all the way to γ = 1"
                gamma, beta = 1 - np.geomspace(0.1, 0.001, 45), np.linspace(0, 30, 61)
            else:
                fit, title = fits[part], f"({part}) {fits[part].n_occasions} purchases"
                gamma, beta = np.linspace(0, 0.99, 45), np.linspace(0, 4, 61)
            draw_surface(axes, beta_surface(fit, gamma=gamma, beta=beta, refit=True), fit)
            axes.plot(*PAPER_MAXIMA[part], "x", color="black", clip_on=False, zorder=4, label="the paper's")
            axes.set_title(title)
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower right", ncols=2)


def draw_figure_2(fit: Estimate, path: Path) -> None:
    with drawing(11, 4, path) as figure:
        ridge, profile = figure.subplots(1, 2)
        draw_ridge(ridge, beta_curve(fit, gamma=1 - np.geomspace(1, 0.004, 80)))
        draw_profile(profile, fit, "loyalty.gamma")


def draw_figure_3(fit: Estimate, path: Path) -> None:
    with drawing(11, 4, path) as figure:
        surface, profile = figure.subplots(1, 2)
        highest = 1.4 * max(maximum.coef["loyalty"] for maximum in fit.maxima)
        gamma, beta = np.linspace(0.2, 0.985, 60), np.linspace(0.5, highest, 70)
        draw_surface(surface, beta_surface(fit, gamma=gamma, beta=beta), fit)
        surface.set_title("Simulated habit and tastes")
        draw_profile(profile, fit, "loyalty.gamma")


def draw_figure_4(fit: Estimate, path: Path) -> None:
    with drawing(11, 4, path) as figure:
        surface, profile = figure.subplots(1, 2)
        grid = start_surface(
            fit, "A", against="B", gamma=np.linspace(0, 0.8, 50), initial=np.linspace(0, 0.5, 51)
        )
        draw_surface(surface, grid)
        surface.set(title="(a) AABBB with β = 4", ylabel="Initial loyalty to A")
        gamma = np.linspace(0, 0.6, 121)
        profile.plot(
            gamma, start_surface(fit, "A", against="B", gamma=gamma, initial=[0.26])[:, 2], color=BLUE
        )
        for maximum in fit.maxima:
            profile.plot(maximum.coef["loyalty.gamma"], maximum.log_likelihood, "o", color=ORANGE)
        profile.set(title="(b) Initial loyalty to A of 0.26", xlabel="γ", ylabel="Log-likelihood")


def draw_studies(results: pl.DataFrame, path: Path) -> None:
    plans = {
        "markov": ("repeat", "Repeat probability q", "A Markov chain: true γ = 0"),
        "smoothing": ("true_gamma", "True γ", "The loyalty model"),
        "tastes": ("warmup", "Warm-up purchases", "Fixed tastes: true γ = 1"),
    }
    with drawing(12, 4.4, path) as figure:
        for axes, (study, (x, xlabel, title)) in zip(figure.subplots(1, 3), plans.items(), strict=True):
            table = summarise(
                results.filter(study=study), "method", x, "true_gamma" if x != "true_gamma" else "study"
            )
            axes.plot(table[x], table["true_gamma"], color=GREY, linestyle=":", label="truth")
            for part, colour in zip(
                table.partition_by("method"), (BLUE, ORANGE, GREEN, "#9467bd", "#8c564b"), strict=False
            ):
                margin = 2 * part["gamma_error"].fill_null(0).to_numpy()
                axes.errorbar(
                    part[x], part["mean_gamma"], margin, fmt="o-", color=colour, label=part["method"][0]
                )
            axes.set(
                title=title, xlabel=xlabel, ylabel="Mean estimate of γ", xticks=table[x].unique().to_list()
            )
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
