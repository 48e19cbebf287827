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


def test_cross_elasticities_where_some_stores_share_a_range_and_others_have_their_own():
    random, (occasions, offers, items) = np.random.default_rng(1), (400, 30, 60)
    store = np.where(np.arange(occasions) % 4, np.arange(occasions) % 3, 3 + np.arange(occasions))
    item = np.sort(random.random((occasions + 3, items)).argsort()[:, :offers])[store]
    price = random.uniform(1, 3, item.shape)
    chosen = (random.gumbel(size=item.shape) - price).argmax(axis=1)[:, None] == np.arange(offers)
    trip = np.indices(item.shape)[0]
    columns = {"id": trip // 4, "trip": trip, "item": item, "price": price, "chosen": chosen}
    frame = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    panel = bc.read(frame, household="id", occasion="trip", alternative="item", choice="chosen")
    fit = bc.fit(panel, "price", constants=False)
    v, p = np.zeros((2, occasions, items))
    v[trip, item], p[trip, item] = fit.coef["price"] * price, np.exp(fit.coef["price"] * price)
    p /= p.sum(axis=1, keepdims=True)
    expected = (np.diag((p * v).sum(axis=0)) - (p * v).T @ p) / p.sum(axis=0)
    assert fit.elasticities()["elasticity"].to_numpy() == pytest.approx(expected.ravel(), rel=1e-4)
