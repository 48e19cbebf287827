"""Errors by any cluster, and control functions, against plain NumPy and by their coverage."""

import numpy as np
import plain
import polars as pl
import pytest
from markets import PRICE, ROLES, market_frame, market_panel
from scipy.special import softmax

import brandchoice as bc

FRAME = market_frame(0, households=150, stores=12, weeks=14)
PANEL = bc.read(FRAME, **ROLES)
COLUMN = {name: FRAME[name].to_numpy().reshape(-1, 3) for name in FRAME.columns}
KEY = {name: COLUMN[name][:, 0] for name in ("id", "store", "week")}
KEY["market"] = KEY["store"] * 100 + KEY["week"]
BRANDS = np.broadcast_to(np.eye(3)[:, 1:], (len(KEY["id"]), 3, 2))
CONTROL = "price + feat + control(price, cost)"


def scores(x, coef):
    return np.einsum("nj,njk->nk", COLUMN["chosen"] - softmax(x @ coef, axis=1), x)


def meat(rows, *keys):
    if len(keys) == 2:
        return meat(rows, keys[0]) + meat(rows, keys[1]) - meat(rows, keys[0] * 10**6 + keys[1])
    sums = np.array([rows[keys[0] == key].sum(axis=0) for key in np.unique(keys[0])])
    return sums.T @ sums * len(sums) / (len(sums) - 1)


def sandwich(rows_at, estimate, *keys):
    bread = np.linalg.inv(plain.derivative(lambda x: rows_at(x).sum(axis=0), estimate, 1e-6))
    return bread @ meat(rows_at(estimate), *keys) @ bread.T


@pytest.mark.parametrize(
    ("cluster", "keys"),
    [
        ("week", ["week"]),
        ("store:week", ["market"]),
        (["id", "store:week"], ["id", "market"]),
        ("household", ["id"]),
    ],
)
def test_clusters_match_numpy_at_the_fit_and_after_it(cluster, keys):
    fit, x = (
        bc.fit(PANEL, "price + feat", cluster=cluster),
        np.dstack([COLUMN["price"], COLUMN["feat"], BRANDS]),
    )
    expected = sandwich(lambda coef: scores(x, coef), fit.maximum.estimates, *map(KEY.get, keys))
    np.testing.assert_allclose(fit.vcov, expected, rtol=1e-5, atol=1e-10)
    np.testing.assert_allclose(bc.fit(PANEL, "price + feat").with_errors(cluster=cluster).vcov, fit.vcov)


@pytest.mark.parametrize("errors", ["cluster", "robust", "classical"])
def test_changing_the_errors_gives_what_fitting_with_them_does(errors, tmp_path):
    bc.fit(PANEL, "price + loyalty()", cluster="week").save(tmp_path / "fit.json")
    changed = bc.load(tmp_path / "fit.json").with_errors(errors, PANEL)
    direct = bc.fit(PANEL, "price + loyalty()", errors=errors)
    np.testing.assert_allclose(changed.vcov, direct.vcov, rtol=1e-5)
    np.testing.assert_allclose(
        *(each.gamma_intervals["loyalty.gamma"] for each in (changed, direct)), atol=1e-5
    )


def test_a_control_function_matches_the_stacked_estimator_in_numpy(tmp_path):
    fit = bc.fit(PANEL, CONTROL)
    z, price = np.dstack([COLUMN["cost"], COLUMN["feat"], BRANDS]), COLUMN["price"]
    z, price = (each - each.mean(axis=1, keepdims=True) for each in (z, price))
    slopes = np.linalg.lstsq(z.reshape(-1, 4), price.ravel())[0]

    def rows_at(both):
        residual = price - z @ both[5:]
        x = np.dstack([COLUMN["price"], COLUMN["feat"], residual, BRANDS])
        return np.hstack([scores(x, both[:5]), np.einsum("nj,njk->nk", residual, z)])

    estimate = np.append(fit.maximum.estimates, slopes)
    assert np.abs(rows_at(estimate).sum(axis=0)).max() < 1e-5
    vcov = sandwich(rows_at, estimate, KEY["id"], KEY["market"])
    np.testing.assert_allclose(list(fit.se.values()), np.sqrt(np.diag(vcov)[:5]), rtol=1e-3)
    [stage] = fit.first_stage.to_dicts()
    assert (stage["estimate"], stage["f"]) == pytest.approx(
        (slopes[0], slopes[0] ** 2 / vcov[5, 5]), rel=1e-3
    )
    assert stage["partial_r2"] == pytest.approx(0.5, abs=0.1)
    fit.save(tmp_path / "fit.json")
    assert str(bc.load(tmp_path / "fit.json")) == str(fit)


@pytest.mark.parametrize("extra", ["", " + shrunk(sd=0.1)"])
def test_the_short_cut_for_brands_in_the_first_stage_gives_what_nudging_does(extra):
    panel = bc.read(FRAME.with_columns(one=1.0, group=pl.col("id") % 2), **ROLES)
    quick, nudged = (bc.fit(panel, CONTROL + times + extra, scale="group") for times in ("", ":one"))
    np.testing.assert_allclose(quick.vcov, nudged.vcov, rtol=1e-3, atol=1e-7)


def test_scenarios_and_elasticities_hold_the_residual_fixed():
    fit = bc.fit(PANEL, CONTROL)
    p = fit.predict()["probability"].to_numpy().reshape(-1, 3)
    own = fit.coef["price"] * (p * (1 - p) * COLUMN["price"]).sum(axis=0) / p.sum(axis=0)
    np.testing.assert_allclose(fit.elasticities(cross=False)["elasticity"], own, rtol=1e-4)
    totals = fit.scenario(bc.Change("price", "a", add=-0.3), PANEL, shelves="last", periods=1).totals
    last = p[np.append(np.diff(KEY["id"]) != 0, True)] * np.exp([-0.3 * fit.coef["price"], 0, 0])
    np.testing.assert_allclose(totals["share"], (last / last.sum(axis=1, keepdims=True)).mean(axis=0))


def test_errors_are_the_same_from_disk(tmp_path):
    PANEL.save(tmp_path / "panel.parquet")
    options = {"formula": f"{CONTROL} + loyalty()", "cluster": ["store", "week"], "prove": False}
    on_disk = bc.fit(bc.scan(tmp_path / "panel.parquet", memory="1MB"), **options)
    np.testing.assert_allclose(on_disk.vcov, bc.fit(PANEL, **options).vcov, rtol=1e-4)


@pytest.mark.parametrize(
    "model", [bc.LatentClass(2, common=["price", "const"]), bc.Mixed({"feat": "normal"})]
)
def test_a_mixture_that_is_all_but_plain_gets_the_plain_errors_by_market(model):
    fixed = (
        {"sd(feat)": 0.01} if isinstance(model, bc.Mixed) else {"class2:feat": 0.5, "class2:membership": -9.0}
    )
    if isinstance(model, bc.LatentClass):
        model = bc.LatentClass(2, common=["price", "const", "control(price)"], starts=1)
    mixture = bc.fit(PANEL, CONTROL, model=model, fixed=fixed)
    assert mixture.se["price"] == pytest.approx(bc.fit(PANEL, CONTROL).se["price"], rel=0.01)


def prices(fits):
    """Each one's estimate, and the ends of its interval."""
    return np.array([fit.tidy().filter(term="price")["estimate", "low", "high"].row(0) for fit in fits]).T


def covered(found, value=PRICE):
    return np.mean((found[1] < value) & (value < found[2]))


@pytest.mark.parametrize(
    ("world", "formula", "options"),
    [
        ({}, CONTROL, {}),
        ({"response": 0, "shock": 0.2, "households": 1000}, "price + feat", {"cluster": "store:week"}),
        pytest.param({"response": 0}, "price + feat", {"cluster": "store:week"}, marks=pytest.mark.thorough),
    ],
    ids=["endogenous", "independent", "independent and large"],
)
def test_intervals_for_price_cover_under_market_shocks(world, formula, options, thorough):
    """Large shocks that no term explains shrink all coefficients, so that case covers their mean."""
    panels = [market_panel(seed, **world) for seed in range(300 if thorough else 10)]
    found = prices(bc.fit(each, f"{formula} + loyalty()", prove=False, **options) for each in panels)
    naive = prices(bc.fit(each, "price + feat + loyalty()", prove=False) for each in panels)
    print(
        f"{world}: mean {found[0].mean():.3f}, covers {covered(found):.1%} and that mean "
        f"{covered(found, found[0].mean()):.1%}. The plain fit by household covers {covered(naive):.1%}"
    )
    share = covered(found, found[0].mean() if world == {"response": 0} else PRICE)
    assert 0.9 <= share <= 0.98 if thorough else share >= 0.8
    assert np.ptp(found[1:], axis=0).mean() > 1.15 * np.ptp(naive[1:], axis=0).mean()


@pytest.mark.thorough
def test_a_mixed_logit_with_a_control_function_covers():
    model = bc.Mixed({"const": "normal"}, unseen_history=False)
    fits = (bc.fit(market_panel(seed), f"{CONTROL} + loyalty()", model=model) for seed in range(100))
    print(f"A mixed logit covers {(share := covered(prices(fits))):.1%}")
    assert share >= 0.88


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("price", {"cluster": "stoer"}, "Did you mean `store`"),
        ("price", {"cluster": "cost"}, "differs between the alternatives"),
        ("price", {"cluster": "half"}, "only 2 clusters by `half`"),
        ("price", {"cluster": "store", "errors": "robust"}, "goes with"),
        ("price + control(price)", {}, "and then its instruments"),
        ("feat + control(price, cost)", {}, "needs `price` in the formula"),
        ("price + feat + control(price, feat)", {}, "isn't itself in the utility"),
        ("price + control(price, week)", {}, "same for all alternatives"),
        ("price + control(price, twice)", {}, "explain all of"),
    ],
)
def test_refusals(formula, options, message):
    panel = bc.read(FRAME.with_columns(half=pl.col("id") % 2, twice=2 * pl.col("price")), **ROLES)
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.fit(panel, formula, **options)


def test_errors_need_the_data_that_was_fitted():
    other = bc.read(FRAME.with_columns(pl.col("price") * 2), **ROLES)
    with pytest.raises(bc.BrandChoiceError, match="these are others"):
        bc.fit(PANEL, "price").with_errors("robust", other)
