"""The simulator's state holds all that matters, and its steps see the time that has passed."""

from dataclasses import replace

import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.estimation.specification import Specification
from brandchoice.simulation.shelves import Shelves
from brandchoice.simulation.simulator import Cohort
from brandchoice.terms.grid import Ahead
from brandchoice.terms.history.loyalty import Loyalty

DATA = plain.toy(0, households=30, length=9, ragged=False, stocked=0.8, tastes=1.0)
TERMS = (
    "loyalty(start=first) + loyalty(size) + lags(3) + last(feat) + last(feat, by=size, back=2)"
    " + gain(price) + initial_share(2)"
)


def cohort_of(panel, formula, **options):
    specification = Specification(formula, **options)
    sample = specification.sample(panel)
    [grid] = sample.grids(10**6)
    return Cohort(specification.likelihood(specification.survey(sample)), grid, True)


@pytest.mark.parametrize(
    "model", [None, bc.Nested({"x": ["b0", "b2"]}), bc.LatentClass(2, separate_gamma=True)]
)
def test_a_run_in_steps_is_the_run_in_one(model):
    cohort = cohort_of(DATA.panel(), f"price + {TERMS}", warmup=2, model=model)
    parameters, random = cohort.likelihood.parameters, np.random.default_rng(0)
    simulator, start = cohort.start(random.uniform(0.3, 0.9, (len(parameters), 8)), seed=1)
    occasions = cohort.grid.extent.modelled.reshape(30, 7)

    def shelves(steps):
        ahead = Ahead.of(cohort.grid, occasions[:, steps].ravel(), np.full(30, len(occasions[0, steps])))
        return Shelves.of(cohort.design, ahead)

    end, whole = simulator.step(start, shelves(slice(7)))
    state, units, picks = start, 0, []
    for steps in (slice(1), slice(1, 3), slice(3, 7)):
        state, outcome = simulator.step(state, shelves(steps))
        units, picks = units + outcome.units, [*picks, outcome.picks.reshape(30, -1, 8)]
    assert np.array_equal(np.hstack(picks).reshape(-1, 8), whole.picks)
    np.testing.assert_allclose(units, whole.units, rtol=1e-12)
    np.testing.assert_allclose(state.level, end.level, atol=1e-12)
    assert np.array_equal(
        simulator.step(start, shelves(slice(7)))[1].picks, whole.picks
    )  # `start` is untouched


@pytest.mark.parametrize(
    "terms",
    [
        TERMS,
        "lags(2) + loyalty() + last(feat, back=3)",
        "initial_share() + loyalty(start=share)",
        "first() + loyalty(start=first)",
    ],
)
def test_a_path_has_the_probabilities_that_the_likelihood_gives_its_choices(terms):
    cohort = cohort_of(panel := DATA.panel(), f"price + {terms}", warmup=2)
    theta = np.random.default_rng(0).uniform(0.3, 0.9, len(cohort.likelihood.parameters))
    simulator, state = cohort.start(theta[:, None], seed=1)
    shelves = Shelves.of(cohort.design, cohort.grid.ahead())
    outcome, choice = simulator.step(state, shelves)[1], panel.choice.copy()
    choice[cohort.grid.extent.modelled] = np.take_along_axis(shelves.offers.alternative, outcome.picks.T, 0)[
        0
    ]
    drawn = cohort_of(replace(panel, choice=choice), f"price + {terms}", warmup=2)
    expected = cohort.likelihood.probabilities(theta, cohort.likelihood.pack(drawn.grid), False)
    np.testing.assert_allclose(outcome.probability, expected, atol=1e-12)


def test_a_term_can_fade_with_the_days_that_pass(monkeypatch):
    echo = Loyalty.echo
    monkeypatch.setattr(Loyalty, "echo", lambda *given: replace(echo(*given), timed=True))
    data = plain.toy(1, households=5, length=6, ragged=False)
    cohort = cohort_of(
        data.panel(data.frame().with_columns(pl.col("trip") ** 2)), "loyalty()", constants=False
    )
    simulator, start = cohort.start(np.array([[1.5], [0.95]]), seed=0)
    outcome = simulator.step(start, Shelves.of(cohort.design, cohort.grid.ahead()))[1]
    days, bought = 7.0 * np.arange(1, 7) ** 2, np.eye(4)[outcome.picks.reshape(5, 6)]
    odds = np.exp(1.5 * np.tril(0.95 ** (days[:, None] - days), -1) @ bought)
    np.testing.assert_allclose(outcome.probability.T.reshape(5, 6, 4), odds / odds.sum(axis=2, keepdims=True))
