"""The integer programme against every set of a few options."""

from itertools import product

import numpy as np
import pytest

from brandchoice.planning.rules import Rules


@pytest.mark.parametrize("seed", range(8))
def test_it_finds_the_best_set_and_prints_nothing(seed, capfd):
    random, rules = np.random.default_rng(seed), Rules(10)
    values, cost = random.normal(1, 1, 10), random.uniform(1, 5, 10)
    rules.require("a budget", cost, most=12)
    rules.require("two of the first four", np.arange(10) < 4, least=2)
    sets = np.array(list(product([0, 1], repeat=10)))
    allowed = sets[(sets @ cost <= 12) & (sets[:, :4].sum(axis=1) >= 2)]
    assert values @ rules.best(values) == pytest.approx((allowed @ values).max(), rel=0.011)
    assert capfd.readouterr() == ("", "")
