"""One sandwich serves any cluster key, and models fitted in stages."""

import numpy as np

from brandchoice.estimation.covariance import Scores, covariance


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
