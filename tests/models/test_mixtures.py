"""Unseen history, the warm-up, the base, wide lognormals and boundaries, against plain NumPy."""

import itertools

import numpy as np
import plain
import polars as pl
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp, softmax

import brandchoice as bc
from brandchoice.estimation.search import mixed as mixed_search

DATA = plain.toy(6, households=150, length=9, brands=3, tastes=1.2, weighted=True)
FIRST = np.flatnonzero(DATA.position == 0)


def log_likelihoods(coef, constants, warmup, start):
    """For constants (R, J): each household's log-likelihood (R, H) in all, and on its warm-up."""
    gamma, age = coef["loyalty.gamma"], DATA.position
    own_start = (age >= warmup) & (start == "share")
    loyalty = np.where(
        own_start[:, None], plain.loyalty(DATA, gamma, start, warmup), plain.loyalty(DATA, gamma)
    )
    last = np.eye(3)[np.roll(DATA.choice, 1)] * (age > 0)[:, None]
    pull = coef["loyalty"] * gamma**age * (1 - gamma**40) ** 2 * ~own_start + coef["last"] * (age == 0)
    past = softmax(coef["unseen_history"] * constants, axis=1)
    shared = coef["price"] * DATA.price + coef["loyalty"] * loyalty + coef["last"] * last
    logs = plain.log_chosen(DATA, shared + constants[:, None] + pull[:, None] * past[:, None])
    return [np.add.reduceat(logs * counted, FIRST, axis=1) for counted in (True, age < warmup)]


def given_warmup(log_prior, parts):
    whole, warm = (logsumexp(log_prior[:, None] + each, axis=0) for each in parts)
    return DATA.weight[FIRST] @ (whole - warm)


@pytest.mark.parametrize(("warmup", "start"), [(0, "uniform"), (2, "uniform"), (2, "share")])
def test_a_mixed_logit_matches_quadrature(warmup, start):
    formula, fixed = f"price + loyalty(start={start}) + last()", {"unseen_history": 1.5}
    fit = bc.fit(
        DATA.panel(), formula, model=bc.Mixed({"const": "normal"}, draws=1024), warmup=warmup, fixed=fixed
    )
    coef, z = fit.coef, np.array(list(itertools.product(np.linspace(-5, 5, 35), repeat=2)))
    variances = np.array([coef[f"sd(const[b{j}])"] for j in range(3)]) ** 2
    apart = [coef["const[b1]"], coef["const[b2]"]] + z @ np.linalg.cholesky(
        np.diag(variances[1:]) + variances[0]
    ).T
    log_prior = np.log(softmax(-(z * z).sum(axis=1) / 2))
    expected = given_warmup(log_prior, log_likelihoods(coef, np.pad(apart, ((0, 0), (1, 0))), warmup, start))
    assert fit.log_likelihood == pytest.approx(expected, abs=0.06)
    bought = fit.predict().filter("chosen")["probability"].to_numpy()
    assert DATA.weight[DATA.position >= warmup] @ np.log(bought) == pytest.approx(expected, abs=1.0)


@pytest.mark.parametrize("warmup", [0, 2])
def test_latent_classes_match_plain_numpy(warmup):
    model = bc.LatentClass(2, common=["price", "loyalty", "last"], starts=4)
    fit = bc.fit(
        DATA.panel(), "price + loyalty() + last()", model=model, warmup=warmup, fixed={"unseen_history": 1.5}
    )
    coef = fit.coef
    constants = np.array([[0, coef[f"class{s}:const[b1]"], coef[f"class{s}:const[b2]"]] for s in (1, 2)])
    log_prior = np.log(softmax([0, coef["class2:membership"]]))
    parts = log_likelihoods(coef, constants, warmup, "uniform")
    assert fit.log_likelihood == pytest.approx(given_warmup(log_prior, parts))
    assert fit.n_occasions == (DATA.position >= warmup).sum()
    np.testing.assert_allclose(
        fit.posterior()["class1"], softmax(log_prior[:, None] + parts[0], axis=0)[0], atol=1e-6
    )
    bought = fit.predict().filter("chosen")["probability"].to_numpy()
    assert DATA.weight[DATA.position >= warmup] @ np.log(bought) == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize("model", [bc.Mixed({"const": "normal"}), bc.LatentClass(2, starts=4)])
def test_the_simulator_starts_from_the_same_unseen_past(model):
    fit = bc.fit(
        DATA.panel(),
        "price + loyalty() + lags(2)",
        model=model,
        fixed={"unseen_history": 3, "loyalty.gamma": 0.8},
    )
    frame = DATA.frame()
    for trip in (2, 3):
        past, now = DATA.panel(frame.filter(pl.col("trip") < trip)), frame.filter(trip=trip)
        simulated = fit.predict(DATA.panel(now.drop("chosen"), choice=None), history=past)["probability"]
        assert (simulated - fit.predict(DATA.panel(now), history=past)["probability"]).abs().mean() < 0.012


MODELS = {
    "plain": ("", None),
    "classes": ("", bc.LatentClass(2)),
    "normal": ("", bc.Mixed({"const": "normal", "price": "normal"})),
    "uniform": ("", bc.Mixed({"const": "uniform"})),
    "correlated": ("", bc.Mixed({"const": "normal"}, correlated=True)),
    "some correlated": (
        " + feat",
        bc.Mixed(dict.fromkeys(["const", "price", "feat"], "normal"), ["price", "feat"]),
    ),
    "slopes": (" + price:brand", bc.Mixed({"price:brand": "normal"})),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seed", range(2))
def test_the_base_and_the_names_change_no_fit(name, seed):
    data, (added, model) = plain.toy(seed, households=120, length=14, tastes=1.2), MODELS[name]
    random, formula = np.random.default_rng(seed), "price + loyalty()" + added
    names = dict(zip(data.brands, random.permutation(list("wxyz")).tolist(), strict=True))
    renamed = data.panel(data.frame().with_columns(pl.col("brand").replace(names)))
    fits = [
        bc.fit(panel, formula, model=model, warmup=seed, base=base)
        for panel, base in ((data.panel(), "b0"), (renamed, names[random.choice(data.brands[1:])]))
    ]
    error = sum(fit.details.get("simulation_error", 1e-6) for fit in fits)
    assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood, abs=2 * error)
    term = "class1:loyalty" if name == "classes" else "loyalty"
    assert fits[0].coef[term] == pytest.approx(fits[1].coef[term], abs=0.3 * fits[0].se[term])


def test_two_brands_have_one_spread_and_the_base_can_be_named():
    two = bc.fit(plain.toy(0, brands=2, tastes=1.5).panel(), "price", model=bc.Mixed({"const": "normal"}))
    assert list(two.coef) == ["price", "const[b1]", "sd(const[b1])"]
    named = bc.fit(DATA.panel(), "price", model=bc.Mixed({"const[b0]": "normal"}))
    rebased = bc.fit(DATA.panel(), "price", model=bc.Mixed({"const[b0]": "normal"}), base="b1")
    assert named.coef["sd(const[b0])"] == pytest.approx(rebased.coef["sd(const[b0])"], abs=0.01)


@pytest.mark.parametrize("wtp", [None, "cost"])
def test_wide_lognormals_match_an_independent_integral(wtp):
    random, shape = np.random.default_rng(1), (200, 9, 2)
    time, cost = random.integers(10, 90, shape), random.integers(2, 30, shape)
    slopes = -np.exp([-1.5, -0.5] + random.normal(size=(200, 2)) @ np.array([[1.4, 1.5], [0, 1.2]]))
    choice = (slopes[:, :1, None] * time + slopes[:, 1:, None] * cost + random.gumbel(size=shape)).argmax(
        axis=2
    )
    columns = {
        f"{n}{j + 1}": x[..., j].ravel() for n, x in (("time", time), ("cost", cost)) for j in range(2)
    }
    panel = bc.read(
        columns | {"id": np.arange(1800) // 9, "choice": choice.ravel() + 1}, household="id", choice="choice"
    )
    model = bc.Mixed(dict.fromkeys(["time", "cost"], "negative lognormal"), correlated=True)
    fits = [
        bc.fit(panel, "time + cost", model=model, constants=False, wtp=wtp, seed=seed) for seed in range(2)
    ]
    z = stats.norm.ppf(stats.qmc.Sobol(2, seed=0).random(2**14))
    x = (
        np.stack([time[..., 0] - time[..., 1], cost[..., 0] - cost[..., 1]], axis=2)
        * (1 - 2 * choice)[..., None]
    )
    coef, money = fits[0].coef, "scale" if wtp else "cost"
    rho = coef[f"corr(time,{money})"]
    of_cost = -np.exp(coef[money] + coef[f"sd({money})"] * (rho * z[:, 0] + np.sqrt(1 - rho**2) * z[:, 1]))
    of_time = np.exp(coef["time"] + coef["sd(time)"] * z[:, 0]) * (of_cost if wtp else -1)
    expected = sum(
        logsumexp(-np.logaddexp(0, -own @ [of_time, of_cost]).sum(axis=0)) for own in x
    ) - 200 * np.log(len(z))
    assert [fit.log_likelihood for fit in fits] == pytest.approx([expected] * 2, abs=0.4)
    assert fits[0].se[f"sd({money})"] == pytest.approx(fits[1].se[f"sd({money})"], rel=0.2)


def test_a_missed_aim_is_stated(monkeypatch):
    monkeypatch.setattr(mixed_search, "SIMULATION_ERROR", 1e-4)
    monkeypatch.setattr(mixed_search, "MOST_AUTOMATIC_DRAWS", 256)
    assert "misses the aim" in " ".join(
        str(bc.fit(DATA.panel(), "price", model=bc.Mixed({"const": "normal"}))).split()
    )


def test_a_spread_at_zero_has_a_profile_interval():
    data = plain.toy(0, households=50, length=8, brands=3, beta=0, tastes=0)
    fit = bc.fit(data.panel(), "price", model=bc.Mixed({"price": "normal"}), constants=False)
    row = fit.tidy().row(1, named=True)
    assert (fit.kind, row["estimate"], row["std_error"], row["low"]) == ("boundary", 0, None, 0)
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)

    def loss(mean):
        logs = plain.log_chosen(data, (mean + row["high"] * nodes)[:, None, None] * data.price)
        own = np.add.reduceat(logs, np.flatnonzero(data.position == 0), axis=1)
        return fit.log_likelihood - logsumexp(own, axis=0, b=weights[:, None] / weights.sum()).sum()

    assert optimize.minimize_scalar(loss, (-2, 0)).fun == pytest.approx(1.92, abs=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_a_censored_normal_on_alike_households_is_no_refusal(seed):
    data = plain.toy(seed, households=50, length=8, tastes=0, beta=0)
    panel = data.panel(
        data.frame().with_columns(noise=np.random.default_rng(seed).random(data.offered.sum()))
    )
    name = ("feat", "noise")[seed % 2]
    alike = bc.fit(panel, "price + feat + noise")
    fit = bc.fit(panel, "price + feat + noise", model=bc.Mixed({name: "censored normal"}))
    assert fit.log_likelihood > alike.log_likelihood - (2 if alike.coef[name] < 0 else 0.05)
    assert (fit.kind == "boundary") == (fit.coef[f"sd({name})"] == 0)


@pytest.mark.parametrize(
    ("random", "advice"),
    [
        ({"price": "lognormal"}, 'Use "negative lognormal"'),
        ({"price": "censored normal"}, "`price` is negative"),
        ({"feat": "negative lognormal"}, 'Use "lognormal"'),
    ],
)
def test_a_wrong_sign_is_refused_with_its_cause(random, advice):
    with pytest.raises(bc.BrandChoiceError, match=f"no better than the plain logit.*{advice}"):
        bc.fit(DATA.panel(), "price + feat", model=bc.Mixed(random))


def test_a_list_correlates_only_those_named():
    model = bc.Mixed(
        dict.fromkeys(["price", "feat", "const[b1]"], "normal"), correlated=["feat", "const[b1]"]
    )
    assert [n for n in bc.fit(DATA.panel(), "price + feat", model=model).coef if "corr" in n] == [
        "corr(const[b1],feat)"
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: {"model": bc.Mixed({"price": "normal"}, correlated="no")},
            "`correlated` must be True or False",
        ),
        (
            lambda: {"model": bc.Mixed({"price": "normal"}, correlated=["price", "feat"])},
            "`feat` can't be correlated",
        ),
        (lambda: {"model": bc.Mixed({"price": "normal"}, correlated=["price"])}, "at least two"),
        (lambda: {"model": bc.Mixed({"price": "normal"}, means={"price": 3})}, "must be text"),
        (lambda: {"model": bc.Mixed({"price": "normal"}, unseen_history="no")}, "True or False"),
        (lambda: {"model": bc.Mixed({"const": "lognormal"})}, "measured from the base"),
        (lambda: {"model": bc.LatentClass(2, separate_gamma="False")}, "True or False"),
        (lambda: {"model": bc.LatentClass(2, membership=["income"])}, "must be text"),
        (lambda: {"model": bc.LatentClass(2, common=True)}, "a name or a list"),
        (lambda: {"constants": "no"}, "True or False"),
        (lambda: {"prove": "no"}, "True or False"),
    ],
)
def test_an_option_of_the_wrong_kind_is_refused(make, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.fit(DATA.panel(), "price + feat", **make())
