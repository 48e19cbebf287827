"""A fit gives the same answers wherever its data is held, and on any number of threads."""

import plain
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import brandchoice as bc
from brandchoice.applying import application
from brandchoice.cli.main import run
from brandchoice.decisions import tastes
from brandchoice.execution import cluster

DATA = plain.toy(0, households=150, length=10, stocked=0.8, weighted=True, tastes=0.8)
# Ids as text, of which only some look like numbers.
FRAME = DATA.frame().with_columns(
    hh=pl.when(pl.col("hh") < 120).then(pl.col("hh").cast(str)).otherwise("H" + pl.col("hh").cast(str))
)
ROLES = {"household": "hh", "time": "trip", "alternative": "brand", "choice": "chosen", "weight": "w"}
FORMULA = "price + feat + loyalty()"
CUT = bc.Change("price", "b1", scale=0.8, periods=(1, 2))
CASES = {
    "loyalty": (FORMULA, {}),
    "terms": ("price:region + loss(price) + lags(2) + initial_share()", {"warmup": 2}),
    "nested": (FORMULA, {"model": bc.Nested({"x": ["b0", "b2"]}), "fixed": {"nest[x]": 0.7}}),
    "classes": ("price + last()", {"model": bc.LatentClass(2, starts=3)}),
    "mixed": (FORMULA, {"model": bc.Mixed({"const": "normal"}, starts=1)}),
}


def scattered(frame, path, memory="1MB", **roles):
    path.mkdir(exist_ok=True)
    for k, part in enumerate(frame.sample(fraction=1, shuffle=True, seed=0).iter_slices(1500)):
        part.write_parquet(path / f"part{k}.parquet")
    return bc.scan(path, memory=memory, **ROLES | roles)


def agree(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_frame_equal(one, other, rel_tol=1e-9, abs_tol=1e-9)


@pytest.fixture(autouse=True)
def few_for_errors(monkeypatch):
    """So that a sample of the households gives the errors."""
    monkeypatch.setattr(application, "OCCASIONS_FOR_ERRORS", 250)


@pytest.mark.parametrize("case", CASES)
def test_shares_elasticities_and_scenarios_agree(case, tmp_path, client):
    panel, dataset = DATA.panel(FRAME), scattered(FRAME, tmp_path, "3MB")
    fit = bc.fit(panel, CASES[case][0], prove=False, **CASES[case][1])
    fit.save(tmp_path / "fit.json")
    fit = bc.load(tmp_path / "fit.json")

    def answers(data, **where):
        scenario = fit.scenario(CUT, data, periods=4, paths=4000, costs=1.0, tastes=case == "nested", **where)
        mixture = (
            [fit.posterior(data, **where)] if fit.likelihood.by_household else [fit.switching(data, **where)]
        )
        return [
            fit.shares(data, **where),
            fit.elasticities("price", data, **where),
            scenario.periods,
            *mixture,
        ]

    expected = answers(panel, threads=1)
    agree(answers(dataset, threads=3), expected)
    agree(answers(dataset if case != "terms" else panel, client=client), expected)
    assert list(client.run(lambda: len(cluster._held)).values()) == [0, 0]


def test_a_fit_from_disk_is_applied_to_its_own_data(tmp_path, client, monkeypatch):
    monkeypatch.setattr(tastes, "MOST_WORK", 0)
    monkeypatch.setattr(tastes, "FEWEST_PURCHASES", 700)

    def answers(data, **where):
        fit = bc.fit(data, FORMULA, prove=False, **where)
        checks = [fit.validate(by=by, **where) for by in (None, "households")]
        prices = fit.best_prices(1.0, {"size": 1}, periods=3, paths=600, tastes=False, **where).prices
        scenario = fit.scenario(CUT, periods=3, paths=2000, **where)
        assert fit.with_tastes().n_households < 150
        return [
            fit.predict(interval=True, **where),
            prices,
            scenario.totals,
            *(c.shares for c in checks),
            checks[0].scores,
        ]

    expected = answers(DATA.panel(FRAME))
    for found in (answers(scattered(FRAME, tmp_path, "3MB")), answers(DATA.panel(FRAME), client=client)):
        for one, other in zip(found, expected, strict=True):
            assert_frame_equal(one, other, rel_tol=1e-6, abs_tol=1e-7)  # these rest on separate fits


@pytest.mark.parametrize("on_dask", [False, True])
def test_history_and_future_shelves_may_each_be_on_disk(tmp_path, client, on_dask):
    past, later = FRAME.filter(pl.col("trip") <= 5), FRAME.filter(pl.col("trip") > 5).drop("chosen")
    fit, future = bc.fit(DATA.panel(past), FORMULA, prove=False), DATA.panel(later, choice=None)
    where = {"client": client} if on_dask else {}
    past_on_disk = scattered(past, tmp_path / "past", "3MB")
    future_on_disk = scattered(later, tmp_path / "later", "3MB", choice=None)
    expected = fit.predict(future)
    assert expected["history"].max() == 5
    for data, history in [(future, past_on_disk), (future_on_disk, None), (future_on_disk, past_on_disk)]:
        agree([fit.predict(data, history=history, **where)], [expected])
    options = {"paths": 2000, "tastes": False}
    found = fit.scenario(CUT, past_on_disk, shelves=future_on_disk, **options, **where)
    agree([found.periods], [fit.scenario(CUT, shelves=future, **options).periods])


def test_a_households_draws_do_not_depend_on_the_others():
    fit = bc.fit(DATA.panel(), FORMULA, model=bc.LatentClass(2, starts=2))
    shelves = DATA.frame().drop("chosen")
    whole, part = (
        fit.predict(DATA.panel(f, choice=None), history=False)
        for f in (shelves, shelves.filter(pl.col("hh") % 7 == 3))
    )
    agree([part], [whole.filter(pl.col("hh") % 7 == 3)])


def test_predictions_stream_to_parquet(tmp_path, client, monkeypatch, capsys):
    monkeypatch.setattr("brandchoice.prediction.probabilities.BATCH_ROWS", 500)
    dataset, out = scattered(FRAME, tmp_path / "data"), tmp_path / "out.parquet"
    fit = bc.fit(DATA.panel(FRAME), FORMULA, prove=False)
    for where in ({}, {"client": client}):
        assert fit.write_predictions(out, dataset, history=False, **where) == len(FRAME)
        agree([pl.read_parquet(out)], [fit.predict()])
    fit.save(tmp_path / "fit.json")
    assert (
        run(
            [
                "predict",
                str(tmp_path / "fit.json"),
                str(tmp_path / "data"),
                "--out",
                str(out),
                "--threads",
                "1",
            ]
        )
        == 0
    )
    assert f"Wrote {len(FRAME):,} rows" in capsys.readouterr().out
    with pytest.raises(bc.BrandChoiceError, match="is an input"):
        fit.write_predictions(dataset.inputs[0], dataset)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "fit.json", "out.parquet"]
