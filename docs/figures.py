"""Redraws the manual's pictures: `python docs/figures.py`."""

from pathlib import Path

import numpy as np
from brandchoice.analysis import paper_examples
from scipy.stats import norm

from brandchoice import mle
from brandchoice.report import paper_figures
from brandchoice.report.figures import BLUE, GREY, ORANGE, drawing

FOLDER = Path(__file__).parent / "images"
HEIGHTS = [65, 69, 66, 67, 68, 72, 68, 69, 63, 70]

paper_figures.draw_figure_2(paper_examples.figure_1("c"), FOLDER / "ridge.png")
paper_figures.draw_figure_3(paper_examples.figure_3(), FOLDER / "two-maxima.png")
with drawing(9, 3.4, FOLDER / "likelihood.png") as figure:
    hill, bowl = figure.subplots(1, 2)
    means = np.append(np.linspace(64, 71.4, 75), np.mean(HEIGHTS))
    values = [mle.log_likelihood(norm.logpdf, HEIGHTS, loc=mean, scale=4) for mean in means]
    hill.plot(means[:-1], values[:-1], color=BLUE)
    hill.plot(means[-1], values[-1], "o", color=ORANGE)
    hill.set(title="Heights, with σ = 4", xlabel="μ", ylabel="Log-likelihood")
    x, y = np.meshgrid(np.linspace(-0.3, 1.2, 80), np.linspace(-0.5, 1.2, 80))
    bowl.contour(x, y, x**2 + 4 * y**2, np.linspace(0.1, 2.4, 9) ** 2, colors=GREY, linewidths=0.5)
    path = mle.gradient_descent(lambda x: [2 * x[0], 8 * x[1]], [1, 1], 0.15, max_steps=12).path
    bowl.plot(*path.T, "o-", color=ORANGE, markersize=4)
    bowl.set(title="Descent on x₁² + 4x₂², with a step of 0.15", xlabel="x₁", ylabel="x₂")
