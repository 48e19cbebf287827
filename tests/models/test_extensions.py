"""Scale, Box-Cox, overlapping nests and the zero-ended triangular, against NumPy and simulated truth."""

import numpy as np
import plain
import polars as pl
import pytest
from scipy.special import boxcox

import brandchoice as bc
from brandchoice.estimation.optimality import central_differences

NESTS = {"x": ["b0", "b1"], "y": ["b1", "b2"]}
TRUTH = {"price": -1.5, "feat": 0.5, "loyalty": 2.0, "loyalty.gamma": 0.7}
TRUTH |= {"const[b1]": 0.3, "const[b2]": -0.2, "const[b3]": 0.1}
POWER = {"boxcox(price)": -1.5, "boxcox(price).lambda": 0.3}
CROSSED = {"nest[x]": 0.4, "nest[y]": 0.6, "allocation[b1,x]": 0.35}
CASES = {
    "scale": (
        "price",
        {"scale": "income + region[west]"},
        {"scale(income)": 1.3, "scale(region[west])": 2.0},
    ),
    "boxcox": ("boxcox(price)", {}, POWER),
    "crossed": ("price", {"model": bc.Nested(NESTS)}, CROSSED),
    "all": (
        "boxcox(price)",
        {"model": bc.Nested(NESTS), "scale": "income"},
        POWER | CROSSED | {"scale(income)": 1.3},
    ),
}


def odds(coef, household, price, feat, loyal, offered):
    """By the definition of the cross-nested logit, with the other forms as special cases."""
    v = (
        np.array([0, *(coef[f"const[b{j}]"] for j in (1, 2, 3))])
        + coef["feat"] * feat
        + coef["loyalty"] * loyal
    )
    power = coef.get("boxcox(price).lambda")
    v = v + (coef["price"] * price if power is None else coef["boxcox(price)"] * boxcox(price, power))
    scale = coef.get("scale(income)", 1) ** np.cos(household * 1.7)
    y = np.exp(v * (scale * coef.get("scale(region[west])", 1) ** (household % 3 == 2))[:, None]) * offered
    share, total = coef.get("allocation[b1,x]", 0.5), y * [0, 0, 0, 1]
    for nest, allocation in (("x", [1, share, 0, 0]), ("y", [0, 1 - share, 1, 0])):
        inner = (y * allocation) ** (1 / (power := coef.get(f"nest[{nest}]", 1)))
        total += inner * np.maximum(inner.sum(axis=1, keepdims=True), 1e-300) ** (power - 1)
    return total


def probabilities(coef, data, price=None):
    loyal = plain.loyalty(data, coef["loyalty.gamma"])
    found = odds(coef, data.household, data.price if price is None else price, data.feat, loyal, data.offered)
    return found / found.sum(axis=1, keepdims=True)


def world(truth, households, seed=0, length=10, stocked=0.9):
    random, shape = np.random.default_rng(seed), (households, length, 4)
    price, feat, rank = (
        random.lognormal(0.3, 0.6, shape),
        1.0 * (random.random(shape) < 0.25),
        random.random(shape),
    )
    offered = (rank < stocked) | (rank <= np.sort(rank)[..., [1]])
    loyal, choice, ids = np.full((households, 4), 0.25), np.zeros(shape[:2], int), np.arange(households)
    for t in range(length):
        found = odds(truth, ids, price[:, t], feat[:, t], loyal, offered[:, t])
        choice[:, t] = (found / random.exponential(size=found.shape)).argmax(axis=1)
        loyal += (1 - truth["loyalty.gamma"]) * (np.eye(4)[choice[:, t]] - loyal)
    rows = (each.reshape(-1, 4) for each in (offered, price, feat))
    return plain.Toy(np.repeat(ids, length), choice.ravel(), *rows, np.ones(choice.size))


@pytest.fixture(scope="module", params=CASES)
def case(request):
    term, options, own = CASES[request.param]
    data = world(TRUTH | own, 700)
    return data, bc.fit(data.panel(), f"{term} + feat + loyalty()", **options), TRUTH | own


def test_the_truth_is_recovered_at_the_likelihood_by_definition(case):
    data, fit, truth = case
    p = probabilities(fit.coef, data)
    assert fit.log_likelihood == pytest.approx(np.log(p[np.arange(len(p)), data.choice]).sum())
    np.testing.assert_allclose(fit.predict()["probability"], p[data.offered], atol=1e-10)
    for name, estimate in fit.coef.items():
        assert abs(estimate - truth[name]) < 3 * fit.se[name] < 0.6 * max(1, abs(truth[name])), name


def test_elasticities_and_surplus_match_the_definition(case):
    data, fit, _ = case
    now = probabilities(fit.coef, data).sum(axis=0)
    moved = [probabilities(fit.coef, data, data.price * (1 + 1e-6 * unit)).sum(axis=0) for unit in np.eye(4)]
    np.testing.assert_allclose(
        fit.elasticities()["elasticity"], ((moved - now) / now * 1e6).ravel(), rtol=1e-4
    )
    cut = bc.Change("price", "b1", add=-0.01)
    if "price" not in fit.coef:
        with pytest.raises(bc.BrandChoiceError, match=r"is in `boxcox\(price\)`"):
            fit.surplus(cut)
        return
    half_way = probabilities(fit.coef, data, data.price - [0, 0.005, 0, 0])
    assert fit.surplus(cut)["surplus"].item() == pytest.approx(0.01 * half_way[:, 1].mean(), rel=1e-4)


def test_the_simulator_agrees_with_predictions_and_a_saved_fit_with_the_fit(case, tmp_path):
    data, fit, _ = case
    first = data.frame().filter(pl.col("trip") == 1).drop("chosen").with_columns(pl.col("hh") + 3000)
    fresh = bc.read(first, like=fit)
    fit.save(tmp_path / "fit.json")
    loaded = bc.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    cut = bc.Change("price", "b1", scale=0.7)
    totals = loaded.scenario(cut, fresh, tastes=False, paths=800).totals
    cheaper = first.with_columns(pl.col("price") * pl.when(pl.col("brand") == "b1").then(0.7).otherwise(1))
    for column, frame in (("share_base", first), ("share", cheaper)):
        np.testing.assert_allclose(totals[column], fit.shares(bc.read(frame, like=fit))["share"], atol=1e-7)
    assert (totals["share_low"] < totals["share"]).all()


@pytest.mark.parametrize("name", CASES)
def test_without_loyalty_the_errors_are_those_of_the_definition(name):
    term, options, own = CASES[name]
    data = world(TRUTH | own | {"loyalty": 0.0}, 150)
    fit = bc.fit(data.panel(), f"{term} + feat", errors="classical", **options)

    def value(estimates):
        coef = dict(zip(fit.coef, estimates, strict=True)) | {"loyalty": 0.0}
        found = odds(coef, data.household, data.price, data.feat, 0.0, data.offered)
        return np.log(found[np.arange(len(found)), data.choice] / found.sum(axis=1)).sum()

    hessian = central_differences(value, fit.maximum.estimates, np.full(len(fit.coef), 1e-4))[2]
    np.testing.assert_allclose(list(fit.se.values()), np.sqrt(np.diag(np.linalg.inv(-hessian))), rtol=1e-3)


def test_overlapping_nests_where_few_alternatives_are_on_offer():
    data = plain.toy(3, households=150, brands=10, stocked=0.3)
    nests = {"x": ["b0", "b1", "b4"], "y": ["b1", "b2", "b5"], "z": ["b1", "b4", "b6"]}
    scales = {"nest[x]": 0.5, "nest[y]": 0.7, "nest[z]": 0.8}
    parts = {"allocation[b1,x]": 0.2, "remainder[b1,y]": 0.75, "allocation[b4,x]": 0.4}
    fit = bc.fit(data.panel(), "price", model=bc.Nested(nests), fixed=scales | parts)
    assert fit.coef["allocation[b1,y]"] == pytest.approx(0.6)
    y = (
        np.exp([fit.coef.get(f"const[b{j}]", 0) for j in range(10)] + fit.coef["price"] * data.price)
        * data.offered
    )
    allocations = np.zeros((3, 10))
    allocations[[0, 0, 0, 1, 1, 1, 2, 2, 2], [0, 1, 4, 1, 2, 5, 1, 4, 6]] = (
        1,
        0.2,
        0.4,
        0.6,
        1,
        1,
        0.2,
        0.6,
        1,
    )
    total = y * ~allocations.any(axis=0)
    for allocation, scale in zip(allocations, scales.values(), strict=True):
        inner = (y * allocation) ** (1 / scale)
        total += inner * np.maximum(inner.sum(axis=1, keepdims=True), 1e-300) ** (scale - 1)
    p = total / total.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(fit.predict()["probability"], p[data.offered], atol=1e-10)


def test_box_cox_ignores_units_and_has_the_line_and_the_log_as_cases():
    data = world(TRUTH | POWER, 100)
    panel, free = data.panel(), bc.fit(data.panel(), "boxcox(price)")
    cents = bc.fit(panel, "boxcox(price * 1e6)")
    power = free.coef["boxcox(price).lambda"]
    assert cents.coef["boxcox(price*1e6).lambda"] == pytest.approx(power, abs=1e-6)
    assert cents.coef["boxcox(price*1e6)"] * 1e6**power == pytest.approx(free.coef["boxcox(price)"], rel=1e-4)
    for value, term in ((1, "price"), (0, "log(price)"), (-1, "I(-1/price)")):
        held = bc.fit(panel, f"boxcox(price, lambda={value})")
        assert held.coef["boxcox(price)"] == pytest.approx(bc.fit(panel, term).coef[term])
    assert "γ" not in str(free)


@pytest.mark.parametrize("model", [bc.Mixed({"const": "normal"}), bc.LatentClass(2)], ids=["mixed", "lc"])
def test_a_mixture_with_one_scale_for_all_is_the_same_model_in_other_units(model):
    data = plain.toy(1, households=80, tastes=1.0)
    panel = data.panel(data.frame().with_columns(one=1.0))
    options = {"model": model, "fixed": {"unseen_history": 0.0}}
    usual = bc.fit(panel, "price + loyalty(gamma=0.7)", **options)
    options["fixed"] = options["fixed"] | {"scale(one)": 2.0}
    doubled = bc.fit(panel, "price + loyalty(gamma=0.7)", scale="one", **options)
    assert doubled.log_likelihood == pytest.approx(usual.log_likelihood, abs=0.3)
    name = next(name for name in usual.coef if name.endswith("price"))
    assert 2 * doubled.coef[name] == pytest.approx(usual.coef[name], rel=0.02)
    np.testing.assert_allclose(*(each.elasticities()["elasticity"] for each in (usual, doubled)), rtol=0.05)


def test_a_zero_ended_triangular_is_recovered_with_loyalty():
    random, households = np.random.default_rng(1), 600
    slopes = -1.5 * random.triangular(0, 1, 2, (households, 1))
    data = world(TRUTH | {"price": slopes}, households, length=15)
    model = bc.Mixed({"price": "zero-ended triangular"}, unseen_history=False)
    fit = bc.fit(data.panel(), "price + feat + loyalty()", model=model)
    assert fit.coef["spread(price)"] == pytest.approx(-fit.coef["price"]) and fit.n_parameters == len(TRUTH)
    for name, value in TRUTH.items():
        assert abs(fit.coef[name] - value) < 3 * fit.se[name], name
    assert fit.posterior()["price"].max() < 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("boxcox(feat)", {}, r"needs values above 0, but gets 0 for `b\d` at household 0"),
        ("boxcox(price, lambda=9)", {}, "from -3 to 3"),
        ("boxcox(feat + 1)", {}, "takes too few values"),
        ("price", {"scale": "feat"}, "can't set the scale"),
        ("price", {"scale": "last()"}, "can't set the scale"),
        ("price", {"scale": "income", "fixed": {"scale(income)": 0}}, "must be above 0"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.fit(plain.toy(0).panel(), formula, **options)


def test_a_climb_gets_away_from_an_allocation_of_zero():
    """The likelihood curves up there, and its first gains are tiny."""
    marketing = {"price": -1.5, "feat": 0.6}
    panel = bc.simulate(households=500, purchases=4, brands=4, marketing=marketing, tastes=0.6, seed=5)
    model, held = bc.Nested({"x": ["A", "B"], "y": ["B", "C"]}), {"nest[x]": 0.7}
    fit = bc.fit(panel, "price + feat", model=model, fixed=held)
    profile = [
        bc.fit(panel, "price + feat", model=model, fixed=held | {"allocation[B,x]": share}).log_likelihood
        for share in (0.001, 0.1, 0.2, 0.3)
    ]
    assert 0 <= fit.log_likelihood - max(profile) < 0.01
    assert fit.coef["allocation[B,x]"] == pytest.approx(0.2, abs=0.05)
