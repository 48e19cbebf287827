"""Prediction, validation and elasticities, in every model."""

import dataclasses
import functools
import itertools

import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc

DATA = plain.toy(3, households=50, length=8, stocked=0.8, weighted=True, tastes=1.0)
FORMULA = "log(price) + price:income + feat + loyalty() + last(feat) + gain(price, gamma=0.5)"
MODELS = {
    "plain": {},
    "nested": {"model": bc.Nested({"x": ["b0", "b2"]})},
    "classes": {
        "model": bc.LatentClass(
            2, common=["feat", "const", "price:income", "last(feat)"], starts=4, unseen_history=False
        )
    },
    "mixed": {"model": bc.Mixed({"log(price)": "negative lognormal", "const": "normal"})},
}


@functools.cache
def fitted(name):
    return bc.fit(DATA.panel(), FORMULA, **MODELS[name])


def as_matrix(table, column="probability"):
    matrix = np.zeros(DATA.offered.shape)
    matrix[DATA.offered] = table[column]
    return matrix


@pytest.mark.parametrize("name", MODELS)
def test_one_step_probabilities_multiply_to_the_likelihood(name):
    fit = fitted(name)
    table = fit.predict()
    assert table["hh", "trip", "chosen"].equals(DATA.frame()["hh", "trip", "chosen"])
    np.testing.assert_allclose(as_matrix(table).sum(axis=1), 1)
    total = DATA.weight @ np.log(table.filter("chosen")["probability"].to_numpy())
    assert total == pytest.approx(fit.log_likelihood, abs=0.5 if name == "mixed" else 1e-8)
    np.testing.assert_allclose(
        fit.shares()["share"], np.average(as_matrix(table), axis=0, weights=DATA.weight)
    )


@pytest.mark.parametrize("name", MODELS)
def test_no_prediction_looks_at_a_later_choice(name):
    panel, last = DATA.panel(), np.append(DATA.position[1:] == 0, True)
    choice = np.where(last, DATA.offered.argmax(axis=1), panel.choice).astype(np.int32)
    changed = fitted(name).predict(dataclasses.replace(panel, choice=choice))
    np.testing.assert_allclose(changed["probability"], fitted(name).predict()["probability"], rtol=1e-9)


def test_population_predictions_use_the_prior():
    fit = fitted("classes")
    classes = [
        {
            k.removeprefix(f"class{s}:"): v
            for k, v in fit.coef.items()
            if k.startswith(f"class{s}:") or "class" not in k
        }
        for s in (1, 2)
    ]
    each = [
        bc.fit(DATA.panel(), FORMULA, fixed={k: v for k, v in own.items() if k != "membership"}).predict()
        for own in classes
    ]
    expected = sum(
        share * table["probability"] for share, table in zip(fit.details.values(), each, strict=True)
    )
    np.testing.assert_allclose(fit.predict(given="population")["probability"], expected)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("given", ["history", "population"])
def test_elasticities_and_lifts_match_differences_of_predictions(name, given):
    """On each household's third purchase alone, so that the change can't reach any later prediction."""
    fit, frame = fitted(name), DATA.frame().filter(pl.col("trip") <= 3)
    fit = dataclasses.replace(
        fit, specification=dataclasses.replace(fit.specification, warmup=2 * (given == "population"))
    )
    options = {"panel": DATA.panel(frame), "given": given}

    def share(brand, trips, column, value):
        where = (pl.col("brand") == brand) & pl.col("trip").is_in(trips)
        changed = DATA.panel(frame.with_columns(pl.when(where).then(value).otherwise(column).alias(column)))
        table = fit.predict(changed, given=given).filter(pl.col("trip").is_in(trips))
        weighted = table["probability"].to_numpy() * DATA.weight[DATA.position == 0][table["hh"]]
        return np.bincount(table["alternative"].cast(pl.Enum(DATA.brands)).to_physical(), weighted)

    def total(brand, column, value):
        return sum(
            share(brand, [trip], column, value) for trip in ((3,) if given == "population" else (1, 2, 3))
        )

    for brand in ("b0", "b3"):
        expected = (
            np.log(
                total(brand, "price", pl.col("price") * (1 + 1e-6)) / total(brand, "price", pl.col("price"))
            )
            / 1e-6
        )
        np.testing.assert_allclose(
            fit.elasticities(**options).filter(changed=brand)["elasticity"], expected, atol=1e-5
        )
    expected = total("b2", "feat", 1.0) / total("b2", "feat", 0.0) - 1
    np.testing.assert_allclose(fit.lifts("feat", **options).filter(changed="b2")["lift"], expected, atol=1e-9)
    own = fit.lifts("feat", cross=False, **options).filter(changed="b2", alternative="b2")
    np.testing.assert_allclose(own["lift"], expected[2:3], atol=1e-9)


@pytest.mark.parametrize("run", ["short", "long"])
def test_own_elasticities_are_the_diagonal(cracker_fit, run):
    whole = cracker_fit.elasticities(run=run, periods=8).filter(pl.col("changed") == pl.col("alternative"))
    own = cracker_fit.elasticities(run=run, periods=8, cross=False)
    assert own[:, :2].equals(whole[:, :2])
    np.testing.assert_allclose(own[:, 2:6], whole[:, 2:6], rtol=1e-5)


def test_elasticities_with_sparse_choice_sets():
    data = plain.toy(0, households=200, brands=12, stocked=0.2)
    fit = bc.fit(data.panel(), "price")
    p, slope = np.zeros(data.offered.shape), fit.coef["price"] * data.price
    p[data.offered] = fit.predict()["probability"]
    expected = (np.diag((p * slope).sum(axis=0)) - (p * slope).T @ p) / p.sum(axis=0)
    np.testing.assert_allclose(
        fit.elasticities()["elasticity"].to_numpy().reshape(12, 12), expected, atol=1e-5
    )


def test_intervals_match_the_delta_method():
    fit = bc.fit(DATA.panel(), "price + feat")
    coef = np.array(list(fit.coef.values()))

    def probabilities(coef):
        return np.exp(plain.log_probabilities(DATA, plain.static_columns(DATA) @ np.roll(coef, -2)))

    def error(function):
        jacobian = plain.derivative(function, coef)
        return np.sqrt(np.einsum("...i,ij,...j->...", jacobian, fit.vcov, jacobian))

    shares = fit.shares()
    expected = error(lambda c: np.average(probabilities(c), axis=0, weights=DATA.weight))
    np.testing.assert_allclose((shares["high"] - shares["low"]) / (2 * 1.959964), expected, rtol=0.02)
    low, high = (np.log(1 / fit.predict(interval=True)[end].to_numpy() - 1) for end in ("low", "high"))
    expected = error(lambda c: np.log(1 / probabilities(c)[DATA.offered] - 1))
    np.testing.assert_allclose((low - high) / (2 * 1.959964), expected, rtol=0.02)


def test_switching(cracker, cracker_fit):
    frame = cracker_fit.predict().with_columns(
        previous=pl.col("alternative").filter("chosen").first().over("id", "occasion")
    )
    frame = frame.with_columns(pl.col("previous").shift(4).over("id")).drop_nulls()
    expected = (
        frame.group_by("previous", "alternative")
        .agg(pl.mean("probability", "chosen"))
        .sort("previous", "alternative")
    )
    np.testing.assert_allclose(
        cracker_fit.switching().sort("previous", "next")["share", "actual"], expected["probability", "chosen"]
    )


@pytest.mark.parametrize("name", MODELS)
def test_history_continues_where_it_left_off(name):
    frame, fit = DATA.frame(), fitted(name)
    past, later = (DATA.panel(frame.filter(part)) for part in (pl.col("trip") <= 3, pl.col("trip") > 3))
    expected = fit.predict().filter(pl.col("trip") > 3)
    np.testing.assert_allclose(
        fit.predict(later, history=past)["probability"], expected["probability"], atol=1e-9
    )
    blind = fit.predict(
        DATA.panel(frame.filter(pl.col("trip") > 3).drop("chosen"), choice=None), history=past
    )
    assert blind["method"].unique().to_list() == ["forecast"]
    first = pl.col("trip") == 4
    tolerance = {"classes": 0.003, "mixed": 0.06}.get(name, 1e-9)
    np.testing.assert_allclose(
        blind.filter(first)["probability"], expected.filter(first)["probability"], atol=tolerance
    )


def test_a_forecast_averages_over_the_choices_in_between():
    fit, frame = fitted("plain"), plain.toy(0, households=1, length=3, ragged=False).frame()
    expected = np.zeros(12)
    for path in itertools.product(DATA.brands, repeat=3):
        table = fit.predict(
            DATA.panel(frame.with_columns(chosen=pl.col("brand") == pl.Series(np.repeat(path, 4))))
        )
        expected += table.filter("chosen")["probability"].product() * table["chosen"].to_numpy()
    np.testing.assert_allclose(
        fit.predict(DATA.panel(frame.drop("chosen"), choice=None))["probability"], expected, atol=0.02
    )


def test_new_data_reuses_the_fitted_coding():
    fit, frame = bc.fit(DATA.panel(), "price:region + feat"), DATA.frame()
    part = pl.col("region") == "west"
    some = (
        frame.filter(part & (pl.col("brand") != "b1"))
        .drop("chosen")
        .with_columns(pl.col("brand").str.to_uppercase())
    )
    full = fit.predict().filter(frame.select(part).to_series() & (pl.col("alternative") != "b1"))
    expected = full.select(pl.col("probability") / pl.col("probability").sum().over("hh", "trip"))
    np.testing.assert_allclose(fit.predict(bc.read(some, like=fit))["probability"], expected.to_series())
    for column, old, new in (("brand", "b1", "b9"), ("region", "west", "south")):
        with pytest.raises(bc.BrandChoiceError, match=f"`{new}`"):
            fit.predict(DATA.panel(frame.with_columns(pl.col(column).replace(old, new))))


def test_validation_on_held_out_weeks():
    fit = bc.fit(DATA.panel(), "price + loyalty(start=share)", period=(3, 6))
    result, table = fit.validate(), fit.predict().filter(pl.col("trip") > 6)
    weight = DATA.weight[DATA.position >= 6]
    hit = pl.col("probability") == pl.col("probability").max().over("hh", "trip")
    bought = table.with_columns(hit=hit).filter("chosen")
    expected = (
        "one step ahead",
        len(weight),
        weight @ np.log(bought["probability"].to_numpy()),
        np.average(bought["hit"], weights=weight),
    )
    assert result.scores.row(0) == pytest.approx(expected)
    assert result.scores.row(1)[0] == "forecast"
    first = result.shares.filter(trip=7)
    np.testing.assert_allclose(first["one_step"], first["forecast"])
    assert result.calibration.group_by("method").agg(pl.sum("offers"))["offers"].to_list() == [len(table)] * 2


@pytest.mark.parametrize("by", [None, "households"])
def test_validation_never_scores_the_data_that_was_fitted(by, cracker, cracker_fit):
    result = cracker_fit.validate(by=by)
    assert "after refitting" in str(result)
    assert 500 < result.scores["occasions"][0] < 800
    assert result.scores["log_likelihood"][0] > result.scores["log_likelihood"][1]
    others = bc.fit(cracker.select_households(slice(100)), "price + loyalty()").validate(
        cracker.select_households(slice(100, None))
    )
    assert others.scores["occasions"][0] == cracker.n_occasions - cracker.household_start[100]


def test_baselines_are_those_of_the_rules():
    data = plain.toy(3, households=60, length=12)
    frame = data.frame().filter(pl.col("chosen") == 1).sort("hh", "trip")
    fitted = pl.col("brand").filter(pl.col("trip") <= 6).last().over("hh")
    guesses = [pl.col("brand").shift().over("hh"), fitted, pl.col("brand").mode().first()]
    frame = frame.filter(pl.col("trip").max().over("hh") > 6)
    hits = frame.select("trip", *((each == pl.col("brand")).alias(f"{k}") for k, each in enumerate(guesses)))
    result = bc.fit(data.panel(), "price", period=(None, 6)).validate()
    assert result.baselines["hit_rate"].to_list() == pytest.approx(
        hits.filter(pl.col("trip") > 6).mean().row(0)[1:]
    )


def test_validation_says_when_a_baseline_wins(cracker, cracker_fit):
    assert 'no better than "same as last time"' in bc.fit(cracker, "price").validate().verdict()
    assert "same as last time" not in cracker_fit.validate().verdict()
