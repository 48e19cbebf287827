"""Each figure that a user reads, against its definition."""

import dataclasses
import functools
import math
import re

import numpy as np
import plain
import polars as pl
import pytest
from scipy import stats

import brandchoice as bc
from brandchoice.applying.census import Roll
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.proof import proving
from brandchoice.report import findings
from brandchoice.terms.grid import Sample

DATA = plain.toy(2, households=120, length=10, brands=3, tastes=0.4, weighted=True, ragged=False)
FORMULA = "price + feat + loyalty(gamma=0.7)"
AS_FITTED = {"tastes": False, "periods": 8}


@pytest.fixture(scope="module")
def fit():
    return bc.fit(DATA.panel(), FORMULA)


def words(result):
    return " ".join(str(result).split())


def delta_error(fit, figure, step=0.1):
    """Of figure(fit), by refitting with every coefficient held a little to each side."""
    names = [name for name, se in fit.se.items() if not math.isnan(se)]
    at = [list(fit.coef).index(name) for name in names]

    def held(coef):
        return figure(bc.fit(fit.panel, FORMULA, fixed=dict(zip(names, coef, strict=True))))

    slopes = plain.derivative(held, np.array([fit.coef[name] for name in names]), step)
    return np.sqrt(np.einsum("...i,ij,...j->...", slopes, fit.vcov[np.ix_(at, at)], slopes))


def test_tidy_follows_from_the_estimates_and_errors(fit):
    table = fit.tidy().drop_nulls()
    estimate, se = (np.array([each[term] for term in table["term"]]) for each in (fit.coef, fit.se))
    expected = [
        estimate,
        se,
        estimate / se,
        2 * stats.norm.sf(abs(estimate / se)),
        *stats.norm.interval(0.95, estimate, se),
    ]
    assert len(table) == 5
    np.testing.assert_allclose(table.drop("term").to_numpy().T, expected, rtol=1e-9)
    _, value, error, z, p, low, high = table.filter(term="const[b1]").row(0)
    printed = next(line for line in str(fit).splitlines() if line.startswith("const[b1]")).split()[1:]
    assert list(map(float, printed)) == pytest.approx(
        [value, error, round(z, 1), round(p, 3), low, high], rel=1e-3
    )


def test_a_nest_is_tested_against_one():
    fit = bc.fit(DATA.panel(), "price + feat", model=bc.Nested({"x": ["b0", "b2"]}))
    _, estimate, se, z, p, _, _ = fit.tidy().filter(term="nest[x]").row(0)
    assert (z, p) == pytest.approx(((estimate - 1) / se, 2 * stats.norm.sf(abs(estimate - 1) / se)))


def test_measures_of_fit_and_the_scale_of_weights(fit):
    deviance = -2 * fit.log_likelihood / DATA.weight.mean()
    assert (fit.aic, fit.bic) == pytest.approx((deviance + 10, deviance + 5 * math.log(1200)))
    shares = np.bincount(DATA.choice, DATA.weight)
    assert fit.u_squared == pytest.approx(1 - fit.log_likelihood / (shares @ np.log(shares / shares.sum())))
    heavy = bc.fit(dataclasses.replace(fit.panel, weight=1000 * fit.panel.weight), FORMULA)
    assert (heavy.aic, heavy.bic) == pytest.approx((fit.aic, fit.bic))
    assert f"AIC {fit.aic:.1f}, BIC {fit.bic:.1f}" in words(fit)
    assert f"half-life of loyalty is {math.log(0.5, 0.7):.1f}" in words(fit)


def test_frequency_weights_count_as_copies():
    ones = dataclasses.replace(DATA.panel(), weight=None)
    twice, copied = (
        dataclasses.replace(ones, weight=np.full(1200, 2.0)),
        ones.select_households(np.tile(np.arange(120), 2)),
    )
    first, second = (bc.fit(panel, FORMULA, errors="classical") for panel in (twice, copied))
    assert (first.aic, first.bic) == pytest.approx((second.aic, second.bic))


def test_the_interval_for_gamma_allows_for_clustering():
    panel, formula = bc.read("example:yogurt"), "price + feat + loyalty()"
    clustered, classical = (bc.fit(panel, formula, errors=kind) for kind in ("cluster", "classical"))
    ratio = (clustered.se["loyalty.gamma"] / classical.se["loyalty.gamma"]) ** 2
    [ends] = clustered.gamma_intervals["loyalty.gamma"]
    drops = [
        clustered.log_likelihood - bc.fit(panel, formula, fixed={"loyalty.gamma": end}).log_likelihood
        for end in ends
    ]
    assert ratio > 2
    assert drops == pytest.approx([1.920729 * ratio] * 2, abs=0.01)
    assert clustered.tidy().filter(term="loyalty.gamma")["low", "high"].row(0) == ends


def test_a_fixed_gamma_pre_is_not_iterated():
    fit = bc.fit(
        DATA.panel(), "price + loyalty(gamma_pre=iterate)", warmup=3, fixed={"loyalty.gamma_pre": 0.2}
    )
    expected = bc.fit(DATA.panel(), "price + loyalty(gamma_pre=0.2)", warmup=3)
    assert fit.coef == pytest.approx(expected.coef)
    assert fit.upper_bound == pytest.approx(expected.upper_bound)


def test_a_bound_below_the_best_fit_is_no_proof(monkeypatch):
    monkeypatch.setattr(proving, "_by_boxes", lambda own: proving.Proof(own.findings.best.value - 0.001))
    fit = bc.fit(DATA.panel(), "price + loyalty()")
    assert fit.upper_bound is None
    assert "Not proved" in words(fit) and "below the best fit" in words(fit)


@pytest.mark.parametrize("by", ["purchases", "households"])
def test_validation_refits_on_the_rest_alone(fit, by):
    roll = Roll.of(Sample.of(fit.panel))
    out = np.flatnonzero(roll.lot(24).takes(roll.streams)).tolist()
    held = pl.col("trip") > 8 if by == "purchases" else pl.col("hh").is_in(out)
    rest = bc.fit(DATA.panel(DATA.frame().filter(~held)), FORMULA)
    table = rest.predict(fit.panel).with_columns(w=DATA.frame()["w"]).filter(held)
    bought, result = table.filter("chosen"), fit.validate(by=by)
    assert result.scores.row(0)[1:3] == (240, pytest.approx(bought["w"] @ bought["probability"].log()))
    means = {
        name: (pl.col(c) * pl.col("w")).sum() / pl.col("w").sum()
        for name, c in (("predicted", "probability"), ("actual", "chosen"))
    }
    bands = table.group_by(band=(pl.col("probability") * 10).floor()).agg(**means).sort("band")
    np.testing.assert_allclose(
        result.calibration.filter(method="one step ahead")["predicted", "actual"],
        bands["predicted", "actual"],
    )
    first = (
        table.filter(pl.col("trip") < result.shares["trip"].unique().sort()[1])
        .group_by("alternative")
        .agg(**means)
        .sort("alternative")
    )
    np.testing.assert_allclose(result.shares[:3]["one_step", "actual"], first["predicted", "actual"])
    assert (
        f"{result.scores['hit_rate'][0]:.0%} of the time one purchase ahead"
        in findings.about_validation(result)[0]
    )


def half_widths(table, low="low", high="high"):
    return ((table[high] - table[low]) / (2 * 1.959964)).to_numpy()


@pytest.mark.parametrize("run", ["short", "long"])
def test_errors_of_elasticities_and_lifts_match_the_delta_method(fit, run):
    options = {"run": run, "cross": False, **AS_FITTED}
    for ask in (lambda model: model.elasticities(**options), lambda model: model.lifts("feat", **options)):
        expected = delta_error(fit, lambda model, ask=ask: ask(model)[:, 2].to_numpy())
        np.testing.assert_allclose(half_widths(ask(fit)), expected, rtol=0.04 if run == "short" else 0.3)


def test_errors_of_switching_match_the_delta_method(fit):
    expected = delta_error(fit, lambda model: model.switching()["share"].to_numpy())
    np.testing.assert_allclose(half_widths(fit.switching()), expected, rtol=0.04)


def test_a_scenario_adds_up_and_its_errors_match_the_delta_method(fit):
    def ask(model):
        return model.scenario(bc.Change("price", "b1", scale=0.7, periods=(1, 3)), costs=0.4, **AS_FITTED)

    result, measures = ask(fit), ("share", "revenue", "profit")
    expected = delta_error(
        fit, lambda model: ask(model).totals[[f"{m}_change" for m in measures]].to_numpy().T
    )
    purchases = 8 * DATA.weight[DATA.position == 0].sum()
    for measure, errors in zip(measures, expected, strict=True):
        np.testing.assert_allclose(
            half_widths(result.totals, f"{measure}_change_low", f"{measure}_change_high"), errors, rtol=0.3
        )
        summed = result.periods.group_by("alternative", maintain_order=True).agg(pl.sum(measure))[measure]
        np.testing.assert_allclose(summed / (8 if measure == "share" else 1), result.totals[measure])
    totals = result.totals
    np.testing.assert_allclose(totals["revenue"] - totals["profit"], 0.4 * purchases * totals["share"])


def test_the_gain_from_best_prices_and_its_interval(fit):
    result = fit.best_prices({"b1": 0.3}, **AS_FITTED)
    change = bc.Change("price", "b1", scale=result.prices["price"][0] / result.prices["current"][0])
    row = fit.scenario(change, costs={"b1": 0.3}, **AS_FITTED).totals.row(1, named=True)
    assert (result.current_profit, result.profit + result.optimism) == pytest.approx(
        (row["profit_base"], row["profit"])
    )
    low, high = result.gain_interval
    assert (low + high) / 2 == pytest.approx(result.profit - result.current_profit)
    assert (
        0.95 < (high - low) / (row["profit_change_high"] - row["profit_change_low"]) < 1.4
    )  # the choice of price adds doubt
    assert result.prices["current"][0] == pytest.approx(
        np.average(DATA.price[:, 1], weights=1 / np.bincount(DATA.household)[DATA.household])
    )
    printed = re.search(
        r"The gain is (\S+), with a 95% interval of (\S+) to (\S+)\. ", words(result)
    ).groups()
    assert list(map(float, printed)) == pytest.approx([result.gain, low, high], rel=5e-3, abs=5e-3)


def test_the_optimism_is_the_trace_formula():
    """With one price inside its bounds, it is the curvature of profit times the price's variance."""
    result = bc.fit(DATA.panel(), "price").best_prices({"b1": 0.8}, periods=10)
    curve = result.curves.filter((pl.col("price") - result.prices["price"][0]).abs() < 0.3)
    curvature = -2 * np.polyfit(curve["price"], curve["profit"], 2)[0]
    assert result.optimism == pytest.approx(curvature * half_widths(result.prices)[0] ** 2, rel=0.1)


def test_the_report_quotes_its_own_figures(fit, tmp_path):
    fit.report(tmp_path / "page.html")
    page, refit = (tmp_path / "page.html").read_text(encoding="utf-8"), fit.with_tastes()
    short, long = refit.elasticities(cross=False), findings.own_effects(fit.elasticities(run="long"))
    for table in (short, long):
        assert all(f"{e:.2f} ({low:.2f} to {high:.2f})" in page for e, low, high in table[:, 2:5].rows())
    assert all(f">{each:.2f}<" in page for each in long["as_fitted"])
    sizes = [table["elasticity"].abs() for table in (short, long)]
    assert (
        f"between {sizes[0].min():.1f}% ({short['changed'][sizes[0].arg_min()]}) and {sizes[0].max():.1f}%"
        in page
    )
    assert f"it costs between {sizes[1].min():.1f}% and {sizes[1].max():.1f}%" in page
    assert f"to {refit.lifts('feat', cross=False)['lift'].max():+.0%} (" in page
    assert f"halves after about {math.log(0.5, 0.7):.1f} more" in page


def test_the_report_claims_no_habit_that_the_data_lack(tmp_path):
    bc.fit(plain.toy(0, households=200, beta=0, tastes=1.2).panel(), FORMULA).report(tmp_path / "page.html")
    assert "show that past choices affect later ones" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_comparison_shows_each_fit_in_its_own_column(fit):
    other = bc.fit(DATA.panel(), "price")
    rows = [line.split() for line in bc.compare({"a": fit, "b": other}).text().splitlines()]
    at = next(k for k, row in enumerate(rows) if row[:1] == ["price"])
    assert [float(cell.removesuffix("***")) for cell in rows[at][1:]] == pytest.approx(
        [fit.coef["price"], other.coef["price"]], rel=1e-3
    )
    assert [float(cell[1:-1]) for cell in rows[at + 1]] == pytest.approx(
        [fit.se["price"], other.se["price"]], rel=1e-2
    )


def test_actual_shares_are_weighted(fit):
    np.testing.assert_allclose(
        fit.shares()["actual"], np.bincount(DATA.choice, DATA.weight) / DATA.weight.sum()
    )


def test_printed_decisions_follow_their_tables(fit):
    result = fit.scenario(bc.Change("price", "b1", scale=0.7), periods=3, paths=2000)
    lines = [line.split() for line in str(result).splitlines()]
    for measure, header in (("share", 3), ("revenue", 9)):
        assert lines[header][2:] == ["without", "with", "change", "from", "to", "as", "fitted"]
        columns = [
            measure + end for end in ("_base", "", "_change", "_change_low", "_change_high", "_as_fitted")
        ]
        assert list(map(float, lines[header + 3][1:])) == pytest.approx(
            result.totals[columns].row(1), rel=5e-3, abs=0.005 * (measure == "revenue")
        )
    validation = fit.validate()
    assert all(
        f"{n} {value:.3f} {hits:.1%}" in words(validation) for _, n, value, hits in validation.scores.rows()
    )


def test_the_table_of_maxima():
    fit = bc.fit(plain.one_household("CCAAAABBBBBAAAAABABABABABA"), "loyalty()")
    best, other = (each.log_likelihood for each in fit.maxima)
    assert f"1 limit {other:.4f} {best - other:.4f}" in words(fit)


def test_the_report_has_a_row_for_each_price_that_rises(tmp_path):
    fit = bc.fit(plain.toy(0, households=100, brands=3).panel(), "price:brand")
    fit.report(tmp_path / "page.html")
    cells = "".join(f"<td>{each:.2f}</td>" for each in fit.elasticities().filter(changed="b1")["elasticity"])
    assert f">b1</th>{cells}" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_posterior_spreads_and_the_simulation_error():
    panel, model = plain.toy(0, households=150, tastes=1.5).panel(), bc.Mixed({"const": "normal"}, draws=64)
    fit = bc.fit(panel, "price", model=model)
    table = fit.posterior()
    total = table["const[b1]"].var() + (table["sd(const[b1])"] ** 2).mean()
    assert total == pytest.approx(fit.coef["sd(const[b1])"] ** 2, rel=0.05)
    values = []
    for seed in range(30):
        with open_problem(panel, dataclasses.replace(fit.specification, seed=seed)) as problem:
            theta = fit.maximum.theta
            values.append(problem.total(functools.partial(problem.likelihood.using(64, theta).value, theta)))
    assert fit.details["simulation_error"] == pytest.approx(np.std(values), rel=0.4)


def test_only_utilities_have_a_value_in_money():
    fit = bc.fit(DATA.panel(), FORMULA, model=bc.Mixed({"const": "normal"}))
    assert fit.wtp()["term"].to_list() == ["feat", "loyalty", "const[b1]", "const[b2]"]


def test_the_report_gives_no_lift_for_a_flag_that_a_brand_never_has(tmp_path):
    data = plain.toy(0, households=100, brands=3)
    frame = data.frame().with_columns(feat=pl.col("feat") * (pl.col("brand") != "b2"))
    bc.fit(data.panel(frame), "price + feat").report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    lifts = page.partition("Lift in own share from feat")[2].partition("</table>")[0]
    assert ">b1<" in lifts and ">b2<" not in lifts and "sales" not in page
