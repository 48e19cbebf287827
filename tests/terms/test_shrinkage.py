"""Constants that are shrunk towards their attributes."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import brandchoice as bc
from brandchoice.cli.main import run

ROLES = {"household": "household", "time": "time", "alternative": "item", "choice": "chosen"}


def wide(seed, items=60, stocked=20, households=150, purchases=8, own=0.5, stores=6):
    """Each store has its own range. Returns the panel's frame and the true constants."""
    rng = np.random.default_rng(seed)
    maker = np.arange(items) % 4
    constants = 1.2 * maker + rng.normal(0, own, items)
    ranges = np.argsort(rng.random((stores, items)) - (np.arange(items) % stores == np.c_[:stores]))
    item = np.repeat(ranges[np.arange(households) % stores, :stocked], purchases, axis=0)
    price = rng.normal(2, 0.4, item.shape)
    pick = (constants[item] - 1.5 * price + rng.gumbel(size=item.shape)).argmax(axis=1)
    occasion = np.repeat(np.arange(len(item)), stocked)
    frame = pl.DataFrame(
        {"household": occasion // purchases, "time": occasion % purchases, "item": item.ravel()}
        | {"price": price.ravel(), "maker": [f"m{k}" for k in maker[item].ravel()]}
        | {"chosen": (np.arange(stocked) == pick[:, None]).ravel()}
    )
    return frame, constants


FRAME, TRUE = wide(0)
PANEL = bc.read(FRAME, **ROLES)


def test_an_item_that_is_never_bought_is_no_refusal():
    with pytest.raises(bc.BrandChoiceError, match=r"never chosen.*shrunk\(\)"):
        bc.fit(PANEL, "price")
    fit = bc.fit(PANEL, "price + loyalty() + shrunk(maker)")
    assert np.isfinite(list(fit.coef.values())[:2]).all()
    assert 0 <= fit.upper_bound - fit.log_likelihood < 0.01
    assert fit.coef["price"] == pytest.approx(-1.5, abs=0.25)


def test_the_fit_is_that_of_a_plain_hierarchical_logit():
    item, price, chosen = (FRAME[name].to_numpy().reshape(-1, 20) for name in ("item", "price", "chosen"))

    def loss(x):
        own, makers = x[1:61], x[61:65]
        utility = (own + makers[np.arange(60) % 4])[item] + x[0] * price
        penalty = own @ own / 0.4**2 + makers @ makers / 3**2
        return (logsumexp(utility, axis=1) - utility[chosen]).sum() + penalty / 2

    expected = minimize(loss, np.zeros(65), method="L-BFGS-B", options={"ftol": 1e-14, "maxfun": 10**5})
    fit = bc.fit(PANEL, "price + shrunk(maker, sd=0.4)")
    assert fit.log_likelihood == pytest.approx(-expected.fun, abs=1e-4)
    assert fit.coef["price"] == pytest.approx(expected.x[0], abs=1e-3)


@pytest.mark.parametrize("kept", [1.0, 0.93, 0.7])
def test_the_errors_are_those_of_a_plain_hessian_however_ranges_vary(kept):
    frame = FRAME.filter(pl.col("chosen") | (np.random.default_rng(0).random(len(FRAME)) < kept))
    fit = bc.fit(bc.read(frame, **ROLES), "price + shrunk(sd=0.8)", errors="classical", base="0")
    x = np.column_stack([frame["price"], np.eye(60)[frame["item"]][:, 1:]])
    occasion = np.eye(1200)[(frame["household"] * 8 + frame["time"]).to_numpy()].T
    p = np.exp(x @ list(fit.coef.values()))
    p /= occasion.T @ (occasion @ p)
    means = occasion @ (x * p[:, None])
    information = x.T @ (x * p[:, None]) - means.T @ means
    information[1:, 1:] += (np.eye(59) - 1 / 60) / 0.8**2
    np.testing.assert_allclose(fit.vcov, np.linalg.inv(information), atol=1e-8)


@pytest.mark.parametrize("own", [0.25, 0.5, 1.0])
def test_the_spread_is_recovered_and_the_intervals_cover(own):
    frame, true = wide(1, items=320, stocked=60, households=600, own=own, stores=12)
    fit = bc.fit(bc.read(frame, **ROLES), "price + shrunk(maker)", base="3")
    assert fit.specification.terms.shrinkage.sd == pytest.approx(own, rel=0.25)
    names = [f"const[{j}]" for j in range(320) if j != 3]
    miss = np.array([fit.coef[name] for name in names]) - np.delete(true, 3)
    at = [list(fit.coef).index(name) for name in names]
    centred = (np.eye(319) - 1 / 319) @ fit.vcov[np.ix_(at, at)] @ (np.eye(319) - 1 / 319)
    assert 0.9 < np.mean(np.abs(miss - miss.mean()) < 1.96 * np.sqrt(np.diag(centred))) < 0.99


def test_strong_loyalty_does_not_widen_the_spread():
    panel = bc.simulate(households=1500, purchases=12, brands=40, constants=[0.0] * 40, loyalty=5.0, seed=3)
    assert bc.fit(panel, "price + loyalty() + shrunk()", prove=False).specification.terms.shrinkage.sd < 0.1


def test_neither_the_base_nor_the_scale_of_the_weights_matters(tmp_path):
    fit = bc.fit(PANEL, "price + shrunk(maker)")
    weighted = bc.read(FRAME.with_columns(weight=7.0), weight="weight", **ROLES)
    other = bc.fit(weighted, "price + shrunk(maker)", base="17")
    assert other.specification.formula == fit.specification.formula
    assert other.log_likelihood == pytest.approx(7 * fit.log_likelihood)
    assert other.se["price"] == pytest.approx(fit.se["price"])
    fit.save(tmp_path / "fit.json")
    assert bc.load(tmp_path / "fit.json").shares(PANEL).equals(fit.shares())


def test_it_carries_over_to_nests_and_tastes():
    formula = "price + shrunk(maker, sd=0.5)"
    plain = bc.fit(PANEL, formula)
    nested = bc.fit(PANEL, formula, model=bc.Nested({"a": ["1", "2"]}), fixed={"nest[a]": 1.0})
    mixed = bc.fit(PANEL, formula, model=bc.Mixed({"price": "normal"}), fixed={"sd(price)": 0.0})
    assert nested.log_likelihood == pytest.approx(plain.log_likelihood)
    assert mixed.log_likelihood == pytest.approx(plain.log_likelihood, abs=0.2)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("price:shrunk()", {}, "term of its own"),
        ("shrunk() + shrunk(maker)", {}, "once"),
        ("price + shrunk(sd=0)", {}, "from 0.02"),
        ("shrunk(price)", {}, "isn't an attribute"),
        ("price + shrunk()", {"constants": False}, "constants=True"),
        ("price + shrunk()", {"model": bc.LatentClass(2)}, "latent classes"),
    ],
)
def test_misuse_is_refused(formula, options, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.fit(PANEL, formula, **options)


def test_delisting_matches_predictions_without_the_item():
    fit = bc.fit(PANEL, "price + shrunk(maker, sd=0.5)")
    constants = np.array([fit.coef.get(f"const[{j}]", 0.0) for j in range(60)])
    item, price = (FRAME[name].to_numpy().reshape(-1, 20) for name in ("item", "price"))
    odds, table = np.exp(constants[item] + fit.coef["price"] * price), fit.delistings(0.3, costs=1.2)
    assert table["profit_change"].is_sorted(descending=True)
    for row in table[[0, -1]].iter_rows(named=True):
        left = odds * (item != int(row["alternative"]))
        kept = (left.sum(axis=1) / odds.sum(axis=1)) ** 0.3
        after, before = kept[:, None] * left / left.sum(axis=1)[:, None], odds / odds.sum(axis=1)[:, None]
        for name, worth in (("purchases", 1), ("revenue", price), ("profit", price - 1.2)):
            assert row[f"{name}_change"] == pytest.approx(1000 * ((after - before) * worth).sum() / len(item))
            assert row[f"{name}_change_low"] < row[f"{name}_change"] < row[f"{name}_change_high"]


def test_the_command_ranks_delistings(tmp_path, capsys):
    data, saved = str(tmp_path / "panel.parquet"), str(tmp_path / "fit.json")
    PANEL.save(data)
    assert run(["fit", data, "price + shrunk(maker)", "--save", saved]) == 0
    assert "shrunk towards what maker suggests" in " ".join(capsys.readouterr().out.split())
    assert run(["delistings", saved, data]) == 2
    assert "--walk-away" in capsys.readouterr().err
    assert run(["delistings", saved, data, "--walk-away", "0.3", "--out", str(tmp_path / "out.parquet")]) == 0
    assert pl.read_parquet(tmp_path / "out.parquet").equals(bc.load(saved).delistings(0.3, panel=PANEL))
