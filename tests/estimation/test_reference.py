"""Published and independently computed answers.

The loyalty figures come from a plain NumPy estimator, and agree with Biogeme 3.3.5 on Cracker. The plain
logits agree with R's mlogit 1.1-3 and sandwich. The single households are Figure 1 of Anderson (2002).
"""

# ruff: noqa: E501

import math

import plain
import pytest

import brandchoice as bc

MIX = "price + feat + disp"


def check(found, log_likelihood, coef, tolerance=2e-6):
    assert found.log_likelihood == pytest.approx(log_likelihood, abs=1e-6)
    assert {name: found.coef[name] for name in coef} == pytest.approx(coef, abs=tolerance)


LOYALTY = {
    "cracker": (
        -1803.048287,
        {"price": (-0.037037, 0.002926, 0.004805), "feat": (0.665699, 0.135272, 0.16726),
         "disp": (0.289023, 0.090906, 0.132251), "loyalty": (4.064152, 0.127968, 0.146626),
         "loyalty.gamma": (0.782407, 0.014781, 0.016476)},
        {"const[kleebler]": 0.63536, "const[nabisco]": 1.372413, "const[private]": -0.314788},
    ),
    "yogurt": (
        -1105.277045,
        {"price": (-0.415016, 0.035396, 0.058174), "feat": (0.873968, 0.169397, 0.194043),
         "loyalty": (3.797101, 0.11809, 0.213349), "loyalty.gamma": (0.605686, 0.025827, 0.041297)},
        {"const[dannon]": -0.987165, "const[hiland]": -3.445847, "const[weight]": -1.423332},
    ),
    "catsup": (
        -2147.228722,
        {"price": (-1.534344, 0.06351, 0.076148), "feat": (1.123988, 0.126137, 0.131092),
         "disp": (0.925682, 0.10577, 0.11611), "loyalty": (3.466369, 0.278376, 0.367486),
         "loyalty.gamma": (0.820851, 0.023218, 0.032765)},
        {"const[heinz32]": -0.853572, "const[heinz28]": 0.676222, "const[hunts32]": -1.679815},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", LOYALTY)
@pytest.mark.parametrize(("errors", "column"), [("classical", 1), ("cluster", 2)])
def test_loyalty_model(name, errors, column):
    log_likelihood, table, constants = LOYALTY[name]
    formula = " + ".join(term for term in table if "loyalty" not in term) + " + loyalty()"
    fit = bc.fit(bc.read(f"example:{name}"), formula, errors=errors)
    check(fit, log_likelihood, {term: row[0] for term, row in table.items()} | constants)
    assert {term: fit.se[term] for term in table} == pytest.approx(
        {term: row[column] for term, row in table.items()}, rel=1e-4, abs=1e-6
    )
    assert len(fit.maxima) == 1
    assert 0 <= fit.upper_bound - fit.log_likelihood <= 0.01


def test_robust_errors_allow_for_gamma(cracker):
    se = bc.fit(cracker, f"{MIX} + loyalty()", errors="robust").se
    assert (se["loyalty"], se["loyalty.gamma"], se["feat"]) == pytest.approx(
        (0.133869, 0.01632, 0.145961), abs=1e-6
    )


# estimate, then classical, robust and clustered errors
PLAIN = {
    "cracker": ("sunshine", -3347.71329, {
        "price": (-0.03124732, 0.00208851, 0.0023588, 0.00799494), "feat": (0.496126, 0.09543, 0.096061, 0.110715),
        "disp": (0.091917, 0.062093, 0.063447, 0.098064), "const[nabisco]": (2.455213, 0.080015, 0.07846, 0.246369)}),
    "yogurt": ("dannon", -2656.887878, {
        "price": (-0.366584, 0.024366, 0.024176, 0.054226), "feat": (0.491433, 0.120063, 0.131024, 0.193891),
        "const[hiland]": (-3.7156, 0.145419, 0.145403, 0.353645)}),
    "catsup": ("heinz41", -2517.87725, {
        "price": (-1.402407, 0.057991, 0.056095, 0.083175), "feat": (0.908559, 0.11403, 0.120177, 0.125693),
        "disp": (0.875593, 0.097014, 0.102257, 0.106511), "const[hunts32]": (-1.353699, 0.122867, 0.114963, 0.169365)}),
}  # fmt: skip


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize(("errors", "column"), [("classical", 1), ("robust", 2), ("cluster", 3)])
def test_plain_logit(name, errors, column):
    base, log_likelihood, table = PLAIN[name]
    formula = " + ".join(term for term in table if "const" not in term)
    fit = bc.fit(bc.read(f"example:{name}"), formula, base=base, errors=errors)
    check(fit, log_likelihood, {term: row[0] for term, row in table.items()})
    assert [fit.se[term] for term in table] == pytest.approx(
        [row[column] for row in table.values()], abs=1e-6
    )
    assert fit.upper_bound == pytest.approx(log_likelihood, abs=1e-5)


@pytest.mark.parametrize(
    ("more", "kind", "log_likelihood", "gamma", "beta", "b", "c"),
    [
        ("", "boundary", -9.920786, 0.0, 1.928401, -0.517018, -1.098632),
        ("BABA", "interior", -16.536965, 0.178074, 1.114931, -0.34504, -1.319284),
        ("BABABABABA", "interior", -22.82819, 0.390961, 0.630513, -0.268499, -1.692899),
    ],
)
def test_figure_1(more, kind, log_likelihood, gamma, beta, b, c):
    fit = bc.fit(plain.one_household("CCAAAABBBBBAAAAA" + more), "loyalty()")
    check(fit, log_likelihood, {"loyalty.gamma": gamma, "loyalty": beta, "const[B]": b, "const[C]": c})
    assert fit.kind == kind
    assert len(fit.maxima) == (2 if len(more) == 10 else 1)
    assert fit.errors == "classical"
    assert "too few households" in str(fit)


def test_figure_1d_is_a_limit():
    fit = bc.fit(plain.one_household("CCAAAABBBBBAAAAABABABABABA"), "loyalty()")
    limit = fit.at(fit.maxima[1])
    expected = {"loyalty.gamma": 1.0, "loyalty.delta": 0.04077, "const[B]": -0.248561, "const[C]": -1.77092}
    check(limit, -23.320303, expected)
    assert (limit.kind, limit.coef["loyalty"]) == ("limit", math.inf)
    assert limit.se["loyalty.delta"] > 0
    assert "no finite value" in " ".join(str(limit).split())
    assert limit.to_dict()["coef"]["loyalty"] is None


@pytest.mark.parametrize(
    ("options", "warmup", "log_likelihood", "gamma", "beta", "price", "nabisco"),
    [
        ("", 5, -1247.659621, 0.838678, 4.32711, -0.035261, 1.123384),
        ("start='share'", 5, -1237.065396, 0.850344, 3.830158, -0.034991, 1.03289),
        ("start='last'", 1, -1674.273813, 0.753866, 3.341448, -0.037503, 1.113148),
        ("gamma_pre=0.7", 5, -1241.560039, 0.854567, 4.02912, -0.035203, 1.072242),
    ],
)
def test_starts(cracker, options, warmup, log_likelihood, gamma, beta, price, nabisco):
    fit = bc.fit(cracker, f"{MIX} + loyalty({options})", warmup=warmup)
    check(
        fit,
        log_likelihood,
        {"loyalty.gamma": gamma, "loyalty": beta, "price": price, "const[nabisco]": nabisco},
    )
    assert fit.n_occasions == 3292 - 136 * warmup
    assert len(fit.maxima) == 1
    assert fit.upper_bound - fit.log_likelihood <= 0.01


def test_free_gamma_pre(cracker):
    fit = bc.fit(cracker, f"{MIX} + loyalty(gamma_pre='free')", warmup=5)
    check(fit, -1238.091815, {"loyalty.gamma": 0.869826, "loyalty.gamma_pre": 0.777758, "price": -0.035481})
    assert fit.upper_bound - fit.log_likelihood <= 0.01
    assert "Proved" in str(fit)


def test_maker_and_size_loyalty(catsup):
    fit = bc.fit(catsup, f"{MIX} + loyalty(maker) + loyalty(size)")
    check(
        fit,
        -2174.952005,
        {"loyalty(maker).gamma": 0.802876, "loyalty(size).gamma": 0.861531, "price": -1.532303},
    )
    assert fit.upper_bound - fit.log_likelihood <= 0.01


def test_the_two_maxima_example_has_two():
    fit = bc.fit(bc.read("example:two-maxima"), "price + feat + loyalty()")
    assert [maximum.kind for maximum in fit.maxima] == ["interior", "interior"]
    assert fit.maxima[0].log_likelihood > fit.maxima[1].log_likelihood
