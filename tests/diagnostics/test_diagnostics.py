"""Simulation, hypothesis tests, surfaces, the general model and the paper's examples."""

import dataclasses
import json

import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.anderson2002 import examples as paper_examples
from brandchoice.anderson2002 import studies
from brandchoice.cli.main import run
from brandchoice.diagnostics.hypotheses import sequential_p_value

MIX = "price + feat + disp"


def test_simulate_recovers_its_truth_and_repeats_with_a_seed():
    options = {"households": 1500, "brands": ["x", "a", "m"], "constants": [0.2, 0.7, -0.3], "gamma": 0.6}
    panel = bc.simulate(**options, seed=1)
    fits = [bc.fit(bc.simulate(**options, seed=seed), f"{MIX} + loyalty()") for seed in range(16)]
    truth = {
        "price": -1,
        "feat": 0.5,
        "disp": 0.3,
        "loyalty": 3,
        "loyalty.gamma": 0.6,
        "const[a]": 0.5,
        "const[m]": -0.5,
    }
    for name, value in truth.items():
        assert abs(np.mean([fit.coef[name] for fit in fits]) - value) < 3 * fits[0].se[name] / 4 < 0.03
    assert panel.to_frame().equals(bc.simulate(**options, seed=1).to_frame())
    assert (panel.choice != bc.simulate(**options, seed=2).choice).any()


def test_a_markov_chain_repeats_with_probability_q():
    panel = bc.simulate("markov", households=2000, repeat=0.6, marketing={})
    choice = panel.choice.reshape(2000, -1)
    assert (choice[:, 1:] == choice[:, :-1]).mean() == pytest.approx(0.6, abs=0.01)
    result = bc.test_gamma(bc.fit(panel.select_households(slice(300)), "loyalty()"), 0)
    assert result.repeat_probability == pytest.approx(
        (choice[:300, 1:] == choice[:300, :-1]).mean(), abs=1e-3
    )


def test_tastes_persist_without_decay():
    choice = bc.simulate("tastes", households=4000, marketing={}).choice.reshape(4000, -1)
    near, far = ((choice[:, lag:] == choice[:, :-lag]).mean() for lag in (1, 10))
    assert near == pytest.approx(far, abs=0.01)
    assert near > 0.25


def null_panel(test, seed):
    size = {"households": 60, "purchases": 8, "brands": 3, "marketing": {"price": -1}, "seed": seed}
    if test == "gamma_0":
        return bc.simulate("markov", repeat=0.55, **size), lambda fit: bc.test_gamma(fit, 0, seed=seed)
    panel = bc.simulate(loyalty=0, **size)
    if test == "no_loyalty":
        return panel, lambda fit: bc.test_no_loyalty(fit, seed=seed)
    # γ = 1: every past purchase adds δ = 0.4 to that brand's utility.
    price, random = panel.variable("price").values.reshape(60, 8, 3), np.random.default_rng(seed)
    counts, choice = np.zeros((60, 3)), np.zeros((60, 8), np.int32)
    for t in range(8):
        choice[:, t] = (0.4 * counts - price[:, t] + random.gumbel(size=(60, 3))).argmax(axis=1)
        counts[np.arange(60), choice[:, t]] += 1
    return dataclasses.replace(panel, choice=choice.ravel()), lambda fit: bc.test_gamma(fit, 1, seed=seed)


@pytest.mark.parametrize("test", ["gamma_0", "gamma_1", "no_loyalty"])
def test_size_under_a_true_null(test, thorough):
    p_values = []
    for seed in range(1000 if thorough else 10):
        panel, apply = null_panel(test, seed)
        p_values.append(apply(bc.fit(panel, "price + loyalty()", prove=False)).p_value)
    rate = np.mean(np.array(p_values) <= 0.05)
    print(f"{test} rejects {rate:.1%} of {len(p_values)} panels")
    assert 0.03 <= rate <= 0.07 if thorough else rate <= 0.15 and np.mean(p_values) > 0.35


def test_all_three_reject_on_cracker(cracker, cracker_fit):
    tests = [bc.test_gamma(cracker_fit, g, replications=19) for g in (0, 1)]
    tests.append(bc.test_no_loyalty(cracker_fit, replications=19))
    assert [each.p_value for each in tests] == [0.05] * 3
    assert tests[2].statistic == pytest.approx(2 * (3347.71329 - 1803.048287))
    markov = bc.fit(cracker, f"{MIX} + last()")
    assert tests[0].statistic == pytest.approx(2 * (cracker_fit.log_likelihood - markov.log_likelihood))
    beta = np.log(3) + np.log(tests[0].repeat_probability / (1 - tests[0].repeat_probability))
    assert beta == pytest.approx(markov.coef["last"])


def test_the_sequential_p_value_is_uniform():
    random = np.random.default_rng(0)
    p = np.array([sequential_p_value(random.random(), random.random(199))[0] for _ in range(20_000)])
    assert [(p <= level).mean() for level in (0.01, 0.05, 0.5)] == pytest.approx([0.01, 0.05, 0.5], rel=0.15)


def test_compare_starts(cracker):
    table = bc.compare_starts(cracker, f"{MIX} + loyalty(start='last')", warmup=5, prove=False)
    values = {
        (start, pre): value for start, pre, value in table["start", "gamma_pre", "log_likelihood"].rows()
    }
    expected = {
        ("uniform", "same"): -1247.659621,
        ("share", "same"): -1237.065396,
        ("uniform", "0.7"): -1241.560039,
    }
    assert {key: values[key] for key in expected} == pytest.approx(expected)
    assert len(values) == 8
    assert table["n_occasions"].drop_nulls().unique().to_list() == [2612]
    assert "no fixed point" in table.filter(gamma_pre="iterate")["problem"][0]


@pytest.mark.parametrize("start", ["uniform", "share", "first"])
def test_with_every_lag_free_the_general_model_is_the_papers(start):
    data = plain.toy(1, households=400, length=6, ragged=False)
    fit = bc.fit(data.panel(), f"price + feat + loyalty(start={start})", warmup=2)
    begin, bought = {"uniform": 0, "first": 1, "share": 2}[start], np.eye(4)[data.choice]
    step = data.position - begin
    lags = [np.roll(bought, k, axis=0) * (step >= k)[:, None] for k in range(1, 6 - begin)]
    origin = bought.reshape(400, 6, 4)[:, : max(begin, 1)].mean(axis=1).repeat(6, axis=0)
    initial = [origin * (step == k)[:, None] for k in range(2 - begin, 6 - begin)] if begin else []
    value, coef = plain.fit_logit(data, np.dstack([plain.static_columns(data), *lags, *initial]), warmup=2)
    result = bc.lag_weights(fit)
    assert result.log_likelihood == pytest.approx(value)
    assert result.statistic == pytest.approx(2 * (value - fit.log_likelihood), abs=1e-6)
    assert result.df == len(lags) + len(initial) - 2
    last = pl.when(pl.col("kind") == "lag").then(len(lags)).otherwise(6 - begin)
    used = result.weights.filter(pl.col("k") <= last, (pl.col("kind") == "lag") | (pl.col("k") > 2 - begin))
    np.testing.assert_allclose(used["free"], coef[5:], atol=1e-6)
    beta, gamma = fit.coef["loyalty"], fit.coef["loyalty.gamma"]
    np.testing.assert_allclose(used["restricted"][:3], beta * (1 - gamma) * gamma ** np.arange(3))


def test_the_restrictions_hold_for_loyalty_and_fail_for_habit_with_tastes():
    p = [
        bc.lag_weights(bc.fit(bc.simulate(seed=s), f"{MIX} + loyalty()", prove=False), 4).p_value
        for s in range(30)
    ]
    assert 0.35 < np.mean(p) < 0.65
    assert bc.lag_weights(paper_examples.figure_3()).p_value < 1e-6


@pytest.mark.parametrize(
    ("start", "fixed"), [("uniform", {}), ("market", {}), ("market", {"loyalty": 2}), ("share", {})]
)
def test_surfaces_match_plain_numpy(start, fixed):
    data = plain.toy(2)
    fit = bc.fit(data.panel(), f"price + feat + loyalty(start={start})", warmup=2, fixed=fixed)
    gamma, beta, static = fit.coef["loyalty.gamma"], fit.coef["loyalty"], plain.static_columns(data)
    assert bc.beta_surface(fit, gamma=[gamma], beta=[beta])[0, 2] == pytest.approx(fit.log_likelihood)
    for g, best, value in bc.beta_curve(fit, gamma=[0, 0.3, 0.9]).rows():
        expected, coef = plain.fit_logit(data, np.dstack([static, plain.loyalty(data, g, start, 2)]), 2)
        assert (value, best) == pytest.approx((expected, coef[-1]))
        assert bc.beta_surface(fit, gamma=[g], beta=[best], refit=True)[0, 2] == pytest.approx(expected)
    if start == "uniform":
        rest = static @ [fit.coef[name] for name in ("const[b1]", "const[b2]", "const[b3]", "price", "feat")]
        for g, share, value in bc.start_surface(fit, "b1", gamma=[0.2, 0.9], initial=[0.1, 0.7]).rows():
            first = np.where(np.arange(4) == 1, share, (1 - share) / 3) * np.ones_like(rest)
            assert value == pytest.approx(
                plain.log_chosen(data, rest + beta * plain.loyalty(data, g, first))[data.position >= 2].sum()
            )


def test_figure_1_on_the_papers_base():
    coef = [paper_examples.figure_1(part).coef for part in "abc"]
    found = [[each[name] for name in ("loyalty.gamma", "loyalty", "const[A]", "const[B]")] for each in coef]
    expected = [
        [0, 1.9284, 1.0986, 0.5816],
        [0.1781, 1.1149, 1.3193, 0.9742],
        [0.3910, 0.6305, 1.6929, 1.4244],
    ]
    np.testing.assert_allclose(found, expected, atol=5e-5)


def test_the_papers_second_maximum_is_on_a_rising_ridge():
    fit = paper_examples.figure_1("c")
    there = bc.beta_surface(fit, gamma=[0.995], beta=[9.05], refit=True)[0, 2]
    assert there == pytest.approx(-23.32186, abs=5e-6)
    ridge = bc.beta_curve(fit, gamma=[0.995, 0.998, 0.9999])["log_likelihood"].to_list()
    assert [there, *ridge, fit.maxima[1].log_likelihood] == sorted(
        [there, *ridge, fit.maxima[1].log_likelihood]
    )


def test_figure_4():
    pooled = paper_examples.figure_4()
    found = [(maximum.coef["loyalty.gamma"], maximum.log_likelihood) for maximum in pooled.maxima]
    np.testing.assert_allclose(found, [(0.3705, -5.61484), (0, -5.65569)], atol=5e-5)
    assert bc.start_surface(pooled, "A", against="B", gamma=[0], initial=[0.26])[0, 2] == pytest.approx(
        found[1][1]
    )
    assert [len(paper_examples.figure_4(a, others=3).maxima) for a in (0.26, 0.2, 0.17)] == [1, 1, 2]


def test_the_smoothing_study_recovers_gamma():
    rows = pl.DataFrame(studies._run_cell(studies.Cell("smoothing", 8, 6, 3, 0.7, 3.0), range(16)))
    table = studies.summarise(rows, "method")
    assert ((table["mean_gamma"] - 0.7).abs() < 3 * table["gamma_error"]).all()
    assert table["gamma_error"].max() < 0.015


def test_the_papers_asides():
    roots = paper_examples.saddle(paper_examples.figure_1("c"))[1]
    assert roots[0] < 0 < roots[1]
    maxima = paper_examples.extended(32).maxima
    first, second = (each for each in maxima if each.coef["loyalty"] > 0)
    assert (maxima[0].coef["loyalty.gamma"], first.coef["loyalty.gamma"]) == (0, 1) and maxima[0].coef[
        "loyalty"
    ] < 0
    assert first.log_likelihood - second.log_likelihood == pytest.approx(0.004, abs=1e-3)


def test_the_markov_study_recovers_beta_and_its_readings_differ():
    cell = next(each for each in studies.cells() if each.repeat == 0.7)
    table = studies.summarise(pl.DataFrame(studies._run_cell(cell, range(12))), "method")
    assert table["beta_ratio"][0] == pytest.approx(1, abs=0.03)
    assert table["rejects_zero"][0] < 0.2 < table["rejects_zero"][-1]


def test_reproduce(tmp_path, monkeypatch, capsys):
    every = studies.cells()
    assert [sum(cell.study == name for cell in every) for name in ("markov", "smoothing", "tastes")] == [
        12,
        96,
        8,
    ]
    monkeypatch.setattr(studies, "cells", lambda: [every[0], every[16], every[-8]])
    assert run(["reproduce", "--out", str(tmp_path), "--panels", "2"]) == 0
    assert "γ 0.995, β 9.05, ℓ -23.3 | γ 1.0000, δ 0.04077, ℓ -23.3203" in capsys.readouterr().out
    assert len(list(tmp_path.glob("*.png"))) == 5
    assert pl.read_csv(tmp_path / "studies.csv")["panels"].to_list() == [2] * 10


def test_the_commands(tmp_path, capsys):
    def printed(*arguments):
        assert run([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    path = tmp_path / "panel.parquet"
    assert run(["simulate", "--out", str(path), "--households", "80", "--seed", "3"]) == 0
    capsys.readouterr()
    fit = bc.fit(bc.simulate(households=80, seed=3), "price + loyalty()")
    common = (path, "price + loyalty()")
    assert printed("fit", *common)["coef"] == pytest.approx(fit.coef)
    assert printed("test", *common, "--replications", 19)["no_loyalty"]["p_value"] == 0.05
    assert len(printed("compare-starts", *common)["rows"]) == 8
    assert printed("lag-weights", *common, "--plot", tmp_path / "w.png")["df"] == 8
    for kind, table in {"beta": bc.beta_surface, "start": bc.start_surface, "curve": bc.beta_curve}.items():
        rows = printed("surface", *common, "--kind", kind, "--plot", tmp_path / f"{kind}.png")["rows"]
        np.testing.assert_allclose(pl.DataFrame(rows), table(fit))
    assert len(list(tmp_path.glob("*.png"))) == 4
