"""A few offers among many items, against loyalty kept for every item by hand."""

import numpy as np
import polars as pl
import pytest

import brandchoice as bc

HOUSEHOLDS, PURCHASES, OFFERS, ITEMS = 80, 10, 4, 600


def walk(item, price, coef, pick):
    """The log-likelihood of the slots that `pick` gives."""
    loyal, rows, total = np.zeros((HOUSEHOLDS, ITEMS)), np.arange(HOUSEHOLDS), 0.0
    for t in range(PURCHASES):
        utility = coef["loyalty"] * loyal[rows[:, None], item[:, t]] + coef["price"] * price[:, t]
        slot = pick(t, utility)
        total += (utility[rows, slot] - np.logaddexp.reduce(utility, axis=1)).sum()
        loyal *= coef["loyalty.gamma"]
        loyal[rows, item[rows, t, slot]] += 1 - coef["loyalty.gamma"]
    return total


def test_the_proved_fit_has_the_likelihood_worked_out_by_hand():
    random, shape = np.random.default_rng(0), (HOUSEHOLDS, PURCHASES, OFFERS)
    item = (
        random.integers(ITEMS, size=(HOUSEHOLDS, 1, 1)) + random.random((*shape[:2], 7)).argsort()
    ) % ITEMS
    item, price, slots = item[..., :OFFERS], random.normal(2, 0.4, shape), np.zeros(shape[:2], int)

    def choose(t, utility):
        slots[:, t] = (utility + random.gumbel(size=utility.shape)).argmax(axis=1)
        return slots[:, t]

    at_truth = walk(item, price, {"loyalty": 4.0, "price": -1.5, "loyalty.gamma": 0.7}, choose)
    household, trip, slot = np.indices(shape)
    columns = {
        "id": household,
        "trip": trip,
        "item": item,
        "price": price,
        "chosen": slot == slots[..., None],
    }
    frame = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    panel = bc.read(frame, household="id", occasion="trip", alternative="item", choice="chosen")
    fit = bc.fit(panel, "price + loyalty()", constants=False)
    assert fit.log_likelihood == pytest.approx(walk(item, price, fit.coef, lambda t, _: slots[:, t]))
    assert at_truth < fit.log_likelihood <= fit.upper_bound < fit.log_likelihood + 0.011
