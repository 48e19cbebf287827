"""The two kinds of probability. Each takes a grid to its probabilities (W, n) as a function of θ."""

from collections.abc import Callable
from functools import partial

import numpy as np

from brandchoice.applying.application import Application
from brandchoice.applying.scene import Lens
from brandchoice.arrays import Floats
from brandchoice.simulation.shelves import Shelves
from brandchoice.simulation.simulator import Cohort
from brandchoice.terms.grid import Grid

ONE_STEP, FORECAST = "one step ahead", "forecast"
PATHS = 512  # per household, in a forecast
Predictor = Callable[[Lens, Grid], Callable[[Floats], Floats]]


def one_step(lens: Lens, grid: Grid) -> Callable[[Floats], Floats]:
    return lens.scene(grid).probabilities


def forecast(application: Application, seed: int = 0) -> Predictor:
    """No choice on the predicted occasions is looked at: they are simulated, and averaged over."""
    varies = application.fit.feeds_back or application.fit.likelihood.by_household
    return partial(
        _forecast, 1 if not varies else 64 if len(application.census.roll) > 2_000 else PATHS, seed
    )


def _forecast(lanes: int, seed: int, lens: Lens, grid: Grid) -> Callable[[Floats], Floats]:
    cohort = Cohort(lens.likelihood, grid, lens.conditional)
    shelves = Shelves.of(cohort.design, grid.ahead())

    def probabilities(theta: Floats) -> Floats:
        simulator, state = cohort.start(np.tile(theta[:, None], lanes), seed)
        return simulator.step(state, shelves)[1].probability / lanes

    return probabilities


def predictor_for(application: Application) -> tuple[str, Predictor]:
    return (ONE_STEP, one_step) if application.has_choices else (FORECAST, forecast(application))
