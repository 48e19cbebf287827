"""One sandwich serves any cluster key, and models fitted in stages."""

import numpy as np
import plain
import pytest

import brandchoice as bc
from brandchoice.estimation.covariance import Scores, covariance, firmed


def test_clusters_may_span_chunks():
    random = np.random.default_rng(0)
    rows, keys = random.normal(size=(60, 3)), random.integers(0, 9, 60)
    total = Scores.of(rows[:25], keys[:25]) + Scores.of(rows[25:], keys[25:])
    sums = np.array([rows[keys == key].sum(axis=0) for key in range(9)])
    np.testing.assert_allclose(
        covariance(-np.eye(3), total, np.ones(3, bool), "cluster"), sums.T @ sums * 9 / 8
    )


def test_a_later_stage_allows_for_an_earlier_one():
    """The mean of x, and then the mean of y less twice that estimate, is the mean of y - 2x."""
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    scores = Scores.of(np.column_stack([x - x.mean(), y - y.mean()]))
    vcov = covariance(-500 * np.array([[1.0, 0.0], [2.0, 1.0]]), scores, np.ones(2, bool), "cluster")
    np.testing.assert_allclose(vcov, np.cov([x, y - 2 * x]) / 500)


@pytest.mark.parametrize("weight", [1.0, 300.0])
def test_a_straight_profile_at_a_bound_gets_the_curvature_of_its_scores(weight):
    information = np.array([[2.0, 0.5, 1.0], [0.5, 3.0, 1.0], [1.0, 1.0, 4.0]])
    straight = information.copy()
    straight[2, 2] -= 0.999 / np.linalg.inv(information)[2, 2]
    moving, pressed = np.ones(3, bool), np.array([False, False, True])
    for seen, expected in [(straight, information), (information + np.diag(pressed),) * 2]:
        found = firmed(-weight * seen, weight**2 * information, moving, pressed)
        np.testing.assert_allclose(found, -weight * expected)


def test_unseen_history_on_its_bound_leaves_the_price_error_as_if_it_were_known():
    panel = plain.toy(1, households=150, length=10, tastes=1.0, ragged=False).panel()
    model, formula = bc.Mixed({"const": "normal", "price": "normal"}), "price + feat + loyalty()"
    free = bc.fit(panel, formula, model=model)
    held = bc.fit(panel, formula, model=model, fixed={"unseen_history": -0.5})
    assert free.coef["unseen_history"] == -0.5
    assert free.se["price"] == pytest.approx(held.se["price"], rel=0.1)
    assert free.se["loyalty"] > held.se["loyalty"]
