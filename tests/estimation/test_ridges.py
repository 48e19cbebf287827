"""Models whose β runs away along a ridge: loyalty beside lags, beside its own start, and beside itself."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import plain
import pytest
from scipy.optimize import minimize

import brandchoice as bc

FIXTURES = Path(__file__).parents[1] / "fixtures"
DATA = plain.toy(5, households=60, length=30, tastes=0.8, habit=0.7)


def fitted(data, columns, warmup=0):
    return plain.fit_logit(data, np.dstack([plain.static_columns(data), *columns]), warmup)


def repeats_lag_2(households=300):
    """Households that go back to the brand before last, and avoid the one before that."""
    data = plain.toy(0, households=households, beta=0.0)
    choice = data.choice.copy()
    for i in np.flatnonzero((np.random.default_rng(0).random(len(choice)) < 0.4) & (data.position >= 3)):
        choice[i] = choice[i - 2] if choice[i - 2] != choice[i - 3] else choice[i]
    return dataclasses.replace(data, choice=choice)


@pytest.mark.parametrize("count", [1, 2, 5, 8, 12])
def test_loyalty_beside_lags_is_the_model_as_defined(count):
    fit = bc.fit(DATA.panel(), f"price + feat + lags({count}) + loyalty()", base="b0")
    lags = [plain.lag(DATA, k + 1) for k in range(count)]
    assert fit.upper_bound - fit.log_likelihood <= 0.01 and fit.complete_to <= 0.01

    def best_at(gamma):
        return fitted(DATA, [*lags, plain.loyalty(DATA, gamma)])

    assert max(best_at(gamma)[0] for gamma in np.linspace(0.4, 0.999, 15)) <= fit.log_likelihood + 1e-7
    for maximum in (
        each for each in fit.maxima if each.kind == "interior" and each.coef["loyalty.gamma"] > 0.4
    ):
        value, coef = best_at(maximum.coef["loyalty.gamma"])
        names = [*(f"lags[{k + 1}]" for k in range(count)), "loyalty"]
        assert maximum.log_likelihood == pytest.approx(value, abs=1e-6)
        assert [maximum.coef[name] for name in names] == pytest.approx(
            coef[-len(names) :], rel=1e-4, abs=1e-5
        )


def test_the_errors_beside_lags_are_those_of_the_model_as_defined():
    fit = bc.fit(DATA.panel(), "price + lags(2) + loyalty()", constants=False, errors="classical")

    def value(at):
        columns = DATA.price, plain.lag(DATA, 1), plain.lag(DATA, 2), plain.loyalty(DATA, at[4])
        return plain.log_chosen(DATA, np.dstack(columns) @ at[:4]).sum()

    hessian = plain.derivative(
        lambda at: plain.derivative(value, at, 1e-4), np.array([*fit.coef.values()]), 1e-4
    )
    assert [*fit.se.values()] == pytest.approx(np.sqrt(np.diag(np.linalg.inv(-hessian))), rel=2e-3)


def test_the_limit_at_zero_is_one_more_lag(tmp_path):
    panel = repeats_lag_2().panel()
    fit, lags = bc.fit(panel, "price + last() + loyalty()"), bc.fit(panel, "price + lags(2)")
    assert (fit.kind, fit.coef["loyalty.gamma"], fit.coef["loyalty"], fit.coef["last"]) == (
        "limit",
        0,
        np.inf,
        -np.inf,
    )
    assert fit.log_likelihood == pytest.approx(lags.log_likelihood) and fit.complete_to <= 0.01
    for ours, theirs in (("last.delta", "lags[1]"), ("loyalty.delta", "lags[2]")):
        assert (fit.coef[ours], fit.se[ours]) == pytest.approx((lags.coef[theirs], lags.se[theirs]), rel=1e-4)
    assert "limit γ = 0" in str(fit)
    fit.save(tmp_path / "fit.json")
    assert bc.load(tmp_path / "fit.json").predict(panel)["probability"].to_numpy() == pytest.approx(
        lags.predict()["probability"].to_numpy(), abs=1e-6
    )
    assert bc.beta_curve(fit, gamma=[0, 0.5])["log_likelihood"][0] == pytest.approx(fit.log_likelihood)
    with pytest.raises(bc.BrandChoiceError, match="at a limit"):
        bc.lag_weights(fit, 3)


def test_lags_of_the_users_own_are_named_and_not_taken_for_separation():
    data = repeats_lag_2()
    panel = data.panel(data.frame().with_columns(before=plain.lag(data, 1)[data.offered]))
    with pytest.raises(bc.BrandChoiceError, match=r"falls towards 0.*repeats `before`.*lags\(k\)"):
        bc.fit(panel, "price + before + loyalty()")


@pytest.mark.parametrize(("start", "term"), [("share", "initial_share"), ("first", "first")])
def test_a_start_that_repeats_another_term_has_a_limit_at_one(start, term):
    data = plain.toy(0, households=100, beta=0.0, tastes=0.0, ragged=False)
    fit = bc.fit(data.panel(), f"price + feat + {term}() + loyalty(start={start})", warmup=3)
    own = plain.loyalty(data, 1.0, start, 3)
    limit = next(each for each in fit.maxima if each.kind == "limit")
    value, coef = fitted(data, [own, (plain.loyalty(data, 1 - 1e-7, start, 3) - own) / 1e-7], warmup=3)
    assert limit.log_likelihood == pytest.approx(value, abs=1e-4) and fit.complete_to <= 0.01
    assert [limit.coef[f"{term}.delta"], limit.coef["loyalty.delta"]] == pytest.approx(coef[-2:], rel=1e-3)


@pytest.mark.parametrize(
    ("terms", "warmup"),
    [
        ("lags(3) + loyalty()", 0),
        ("initial_share(2) + loyalty(start=share)", 3),
        ("first() + loyalty(start=first)", 3),
    ],
)
def test_all_that_follows_is_as_with_gamma_fixed_there(terms, warmup):
    """With γ fixed, no term takes over a part of another."""
    fit = bc.fit(DATA.panel(), "price + " + terms, warmup=warmup)
    gamma = fit.coef["loyalty.gamma"]
    held = bc.fit(DATA.panel(), "price + " + terms, warmup=warmup, fixed={"loyalty.gamma": gamma})
    assert fit.kind == "interior" and fit.coef == pytest.approx(held.coef, rel=1e-5, abs=1e-6)

    def answers(each):
        change = bc.Change("price", "b1", scale=0.5, periods=(1, 2))
        scenario = each.scenario(change, periods=8, paths=4000, tastes=False).periods
        surface = bc.beta_surface(each, gamma=[0.5, 0.9], beta=[1, 3])["log_likelihood"]
        return np.concatenate([scenario["share"], surface, bc.beta_curve(each, gamma=[0.5, 0.9])["beta"]])

    assert answers(fit) == pytest.approx(answers(held), rel=1e-3)


@pytest.mark.parametrize("case", ["lags", "start"])
def test_a_version_1_file_with_overlapping_terms_opens_whole(case, tmp_path):
    expected = json.loads((FIXTURES / "expected-overlaps.json").read_text())[case]
    bc.load(FIXTURES / f"v1-{case}.json").save(tmp_path / "again.json")
    for fit in map(bc.load, (FIXTURES / f"v1-{case}.json", tmp_path / "again.json")):
        assert (fit.coef, fit.se) == (pytest.approx(expected["coef"]), pytest.approx(expected["se"]))
        shares = fit.shares(bc.read(FIXTURES / "v1-panel.parquet"))["share"].to_list()
        assert shares == pytest.approx(expected["shares"], abs=1e-9)


def test_two_memories_match_a_plain_search():
    fit = bc.fit(DATA.panel(), "price + feat + loyalty() + loyalty(brand)")

    def loss(gammas):
        columns = [(plain.loyalty(DATA, gamma) - 0.25) / (1 - gamma) for gamma in gammas]
        return -fitted(DATA, columns)[0]

    best = minimize(
        loss, [0.3, 0.9], bounds=[(0, 1 - 1e-6)] * 2, method="Nelder-Mead", options={"xatol": 1e-4}
    )
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    assert [fit.coef["loyalty.gamma"], fit.coef["loyalty(brand).gamma"]] == pytest.approx(
        sorted(best.x), abs=2e-3
    )
    assert fit.upper_bound - fit.log_likelihood <= 0.01
    assert all(each.coef["loyalty.gamma"] < each.coef["loyalty(brand).gamma"] for each in fit.maxima)
    assert fit.gamma_intervals["loyalty.gamma"][-1][1] < fit.gamma_intervals["loyalty(brand).gamma"][-1][1]


def test_two_memories_that_merge_are_named_as_such():
    with pytest.raises(bc.BrandChoiceError, match="don't show two memories"):
        bc.fit(repeats_lag_2().panel(), "price + loyalty() + loyalty(brand)")


def test_guadagni_and_littles_prior_promotional_purchases():
    terms = "last(feat, by=size) + last(feat, by=size, back=2)"
    fit = bc.fit(DATA.panel(), f"price + feat + {terms}", base="b0")
    chosen = np.arange(len(DATA.choice)), DATA.choice
    marks = (DATA.size[DATA.choice][:, None] == DATA.size) * DATA.feat[chosen][:, None]
    value, coef = fitted(DATA, [plain.earlier(DATA, marks, back) for back in (1, 2)])
    assert fit.log_likelihood == pytest.approx(value)
    assert [fit.coef[name] for name in terms.split(" + ")] == pytest.approx(coef[-2:])
