"""Saved fits. The files in fixtures/ were written by released formats, and must open in every release."""

import dataclasses
import json
import shutil
from pathlib import Path

import plain
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.cli.main import run
from brandchoice.estimation.saved import storage

FIXTURES = Path(__file__).parents[1] / "fixtures"
DATA = plain.toy(1, households=60, tastes=1.0)
CASES = {
    "loyalty": (
        "log(price):region + loyalty(size, start=market) + last(feat)",
        {"period": (3, 11), "base": "b2"},
    ),
    "nested": (
        "price + loyalty(gamma_pre=0.5) + loss(price, gamma=0.4)",
        {"model": bc.Nested({"x": ["b0", "b2"]}), "warmup": 2},
    ),
    "classes": (
        "price + loyalty()",
        {"model": bc.LatentClass(2, common="const", membership="income", starts=4)},
    ),
    "mixed": (
        "price + feat + loyalty()",
        {"model": bc.Mixed({"price": "lognormal", "feat": "normal"}, True), "wtp": "price"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_fit_is_the_same_fit(case, tmp_path):
    fit = bc.fit(DATA.panel(), CASES[case][0], **CASES[case][1])
    fit.save(tmp_path / "fit.json")
    loaded = bc.load(tmp_path / "fit.json")
    assert (loaded.to_dict(), str(loaded), loaded.curves) == (fit.to_dict(), str(fit), fit.curves)
    assert loaded.predict(DATA.panel()).equals(fit.predict())


@pytest.mark.parametrize("case", CASES)
def test_version_1_files_still_open_whole(case):
    expected = json.loads((FIXTURES / "expected.json").read_text())[case]
    fit = bc.load(FIXTURES / f"v1-{case}.json")
    assert (fit.log_likelihood, fit.upper_bound) == (expected["log_likelihood"], expected["upper_bound"])
    assert fit.coef == pytest.approx(expected["coef"])
    assert fit.se == pytest.approx(expected["se"], nan_ok=True)
    shares = fit.shares(bc.read(FIXTURES / "v1-panel.parquet"))["share"].to_list()
    assert shares == pytest.approx(expected["shares"], abs=2e-3 if case == "mixed" else 1e-9)


@pytest.mark.parametrize("case", ["tastes", "class-tastes"])
@pytest.mark.parametrize(("version", "answers"), [(1, "expected-mixtures.json"), (2, "expected-v2.json")])
def test_a_saved_mixture_keeps_its_own_model(version, answers, case, tmp_path):
    """These have a warm-up and brand tastes, which the versions model differently."""
    expected, path = json.loads((FIXTURES / answers).read_text())[case], FIXTURES / f"v{version}-{case}.json"
    bc.load(path).save(tmp_path / "again.json")
    for fit in (bc.load(path), bc.load(tmp_path / "again.json")):
        assert fit.log_likelihood == expected["log_likelihood"]
        assert (fit.coef, fit.se) == (
            pytest.approx(expected["coef"]),
            pytest.approx(expected["se"], nan_ok=True),
        )
        found = fit.predict(bc.read(FIXTURES / "v1-panel.parquet"))["probability"][:24].to_list()
        assert found == pytest.approx(expected["first_probabilities"], abs=5e-3 if case == "tastes" else 1e-9)
    # Only version 2 records enough of its purchases to call others new.
    scored = fit.validate(DATA.panel().select_households(slice(40))).held_out
    assert ("wasn't fitted on" in scored) == (version == 2)


def test_a_saved_panel_opens_though_its_source_would_now_be_refused():
    panel = bc.read(FIXTURES / "v1-doubtful-panel.parquet")
    assert (panel.alternatives, panel.choice.tolist()) == (("a", "a."), [0, 1, 1])
    assert panel.occasions["day"].to_list() == [1022024, 2012024, 3012024]


def test_a_new_option_leaves_old_files_whole(monkeypatch):
    later = dataclasses.make_dataclass("Mixed", [("added", int, 3)], bases=(bc.Mixed,), frozen=True)
    monkeypatch.setitem(storage.MODELS, "Mixed", later)
    assert bc.load(FIXTURES / "v1-mixed.json").specification.model.added == 3


def test_a_file_holds_no_household_data(tmp_path):
    sizes = []
    for households in (30, 300):
        frame = (
            plain.toy(0, households=households).frame().with_columns(pl.format("secret{}", "hh").alias("hh"))
        )
        bc.fit(DATA.panel(frame), "price + loyalty(start=share, gamma=0.8)", warmup=2).save(
            tmp_path / "fit.json"
        )
        text = (tmp_path / "fit.json").read_text(encoding="utf-8")
        assert "secret" not in text
        sizes.append(text.count("\n"))
    assert sizes[0] == sizes[1]


def test_attributes_travel_with_the_fit(catsup, tmp_path):
    fit = bc.fit(catsup, "price:maker + feat:size + loyalty(size)")
    fit.save(tmp_path / "fit.json")
    bare = bc.read(
        catsup.to_frame(), household="id", occasion="occasion", alternative="alternative", choice="choice"
    )
    assert bc.load(tmp_path / "fit.json").predict(bare)["probability"].equals(fit.predict()["probability"])


def test_a_limit_and_another_maximum_survive(tmp_path):
    bc.fit(plain.one_household("CCAAAABBBBBAAAAABABABABABA"), "loyalty()").at(1).save(tmp_path / "fit.json")
    json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)
    fit = bc.load(tmp_path / "fit.json")
    assert (fit.kind, fit.at(0).kind) == ("limit", "interior")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "as a saved fit"),
        (lambda text: text[:200], "truncated"),
        (lambda text: '{"coef": {}}', "missing required field `format`"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "needs a newer brandchoice"),
        (lambda text: text.replace("last(feat)", "__import__('os').mkdir('ran')", 1), "The formula needs"),
        (lambda text: text.replace(" + last(feat)", ""), "don't belong to its model"),
    ],
)
def test_a_damaged_file_is_explained(change, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fit.json").write_text(change((FIXTURES / "v1-loyalty.json").read_text()))
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.load("fit.json")
    assert not Path("ran").exists()


@pytest.mark.parametrize("link", [False, True])
def test_no_output_replaces_an_input(tmp_path, capsys, link):
    data, saved = (
        Path(shutil.copy(FIXTURES / name, tmp_path)) for name in ("v1-panel.parquet", "v1-classes.json")
    )
    target = tmp_path / "link.parquet" if link else data
    if link:
        target.symlink_to(data)
    for arguments in (
        ["fit", data, "price", "--save", target],
        ["fit", data, "price", "--report", target],
        ["predict", saved, data, "--out", target],
        ["report", saved, "--out", saved],
    ):
        assert run(list(map(str, arguments))) == 2
        assert "is an input" in capsys.readouterr().err
    fit = bc.fit(bc.read(data), "price")
    for write in (fit.save, fit.report, fit.panel.save):
        with pytest.raises(bc.BrandChoiceError, match="is an input"):
            write(target)
    assert all(path.read_bytes() == (FIXTURES / path.name).read_bytes() for path in (data, saved))


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, cracker_fit):
    def half_written(path, content):
        path.write_text("{")
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.json").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(bc.BrandChoiceError, match="No space left"):
        cracker_fit.save(tmp_path / "fit.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_saved_demand_model_and_its_trips_still_open():
    expected = json.loads((FIXTURES / "expected-demand.json").read_text())
    demand, trips = bc.load(FIXTURES / "demand-v1.json"), bc.read(FIXTURES / "trips-v2.parquet")
    assert [trips.n_occasions, trips.units.sum(), trips.spend.sum()] == pytest.approx(expected["trips"])
    for name in ("choice", "incidence", "quantity"):
        assert getattr(demand, name).coef == pytest.approx(expected[name])
    result = demand.scenario(bc.Change("price", "A", scale=0.8), trips, periods=4)
    assert result.totals["units"].to_list() == pytest.approx(expected["units"], rel=0.01)
