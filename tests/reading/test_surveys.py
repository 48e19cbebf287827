"""Survey files as they come: no households, no names for the options, and columns that some lack."""

import numpy as np
import plain
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.cli.main import run

DATA = plain.toy(7, households=50, brands=3)
LONG = DATA.frame().with_columns(task=pl.col("hh") * 100 + pl.col("trip"))
WIDE = pl.DataFrame(
    {"choice": DATA.choice + 1, "purpose": DATA.household % 3}
    | {
        f"{name}_{x}": getattr(DATA, column)[:, j]
        for j, name in enumerate(DATA.brands)
        for x, column in (("fare", "price"), ("wifi", "feat"))
    }
)
CODES = dict(enumerate(DATA.brands, 1))
USUAL = bc.fit(DATA.panel(), "price + feat", errors="robust")


def test_a_cross_section_needs_no_household():
    wide = bc.fit(bc.read(WIDE, choice="choice", alternatives=CODES), "fare + wifi")
    long = bc.fit(bc.read(LONG, occasion="task", alternative="brand", choice="chosen"), "price + feat")
    for fit in (wide, long):
        np.testing.assert_allclose(fit.vcov * (1 - 1 / fit.n_occasions), USUAL.vcov, rtol=1e-6)
        assert "another person's" in str(fit)
    assert len(wide.predict(bc.read(WIDE.drop("choice").head(2), like=wide))) == 6


def test_unlabelled_options_are_numbered_unless_a_column_could_name_them():
    frame = LONG.drop("brand")
    fit = bc.fit(bc.read(frame, household="hh", occasion="trip", choice="chosen"), "price + feat")
    assert fit.alternatives == ("1", "2", "3") and fit.log_likelihood == pytest.approx(USUAL.log_likelihood)
    np.testing.assert_allclose(
        fit.predict(bc.read(frame, like=fit))["probability"], USUAL.predict()["probability"]
    )
    with pytest.raises(bc.BrandChoiceError, match="have no names"):
        bc.fit(fit.panel, "price + loyalty()")
    with pytest.raises(bc.BrandChoiceError, match="If `brand` names those"):
        bc.read(LONG, occasion="task", choice="chosen")
    assert (
        bc.read(LONG, occasion="task", choice="chosen", alternative="(option)").alternatives
        == fit.alternatives
    )


def test_a_variable_that_one_alternative_lacks_is_zero_there_and_said_so():
    zeros = bc.fit(bc.read(WIDE.with_columns(b2_wifi=0), choice="choice", alternatives=CODES), "fare + wifi")
    wide = bc.fit(bc.read(WIDE.drop("b2_wifi"), choice="choice", alternatives=CODES), "fare + wifi")
    blanks = LONG.with_columns(wifi=pl.when(pl.col("brand") != "b2").then("feat"))
    long = bc.fit(DATA.panel(blanks), "price + wifi")
    with pytest.raises(bc.BrandChoiceError, match="missing value"):
        bc.fit(DATA.panel(blanks.with_columns(feat="wifi")), "price + feat")
    for fit in (wide, long):
        assert fit.log_likelihood == pytest.approx(zeros.log_likelihood)
        assert "has no values for b2, so it counts as 0" in " ".join(str(fit).split())
    with pytest.raises(bc.BrandChoiceError, match="no values for `b2` here"):
        zeros.predict(wide.panel)
    with pytest.raises(bc.BrandChoiceError, match="expected `b2_wifi`"):
        bc.fit(
            bc.read(
                WIDE.rename({"b2_wifi": "b2_wiifi"}),
                choice="choice",
                alternatives=CODES,
            ),
            "wifi",
        )


def test_rows_are_picked_by_value_and_keep_their_numbers():
    frame = WIDE.with_columns(pl.when(pl.col("purpose") == 1).then(0).otherwise("choice").alias("choice"))
    last = int(np.flatnonzero(DATA.household % 3 == 2)[-1])
    frame[last, "b0_fare"] = None
    panel = bc.read(frame, choice="choice", alternatives=CODES, rows={"choice": [1, 2, 3], "Purpose": 2})
    assert panel.n_occasions == (DATA.household % 3 == 2).sum()
    with pytest.raises(bc.BrandChoiceError, match=f"`b0_fare`, row {last} "):
        bc.fit(panel, "fare")
    with pytest.raises(bc.BrandChoiceError, match="No row has a `purpose` of `7`"):
        bc.read(frame, choice="choice", rows={"purpose": [0, 7]})


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("feat == 0", pl.col("feat") == 0),
        ("price:(income > 0)", pl.col("price") * (pl.col("income") > 0)),
        ("I(price + feat >= 2.5)", pl.col("price") + pl.col("feat") >= 2.5),
        ("income:brand[b1]", pl.col("income") * (pl.col("brand") == "b1")),
        ("feat:(region != 'NORTH')", pl.col("feat") * (pl.col("region") != "north")),
        ("I(feat * size[1])", pl.col("feat") * pl.col("size")),
    ],
)
def test_comparisons_are_the_columns_that_they_describe(term, column):
    panel = DATA.panel(LONG.with_columns(own=column))
    np.testing.assert_allclose(
        *(bc.fit(panel, f"price + {each}").maximum.estimates for each in (term, "own"))
    )


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("price:brand[b9]", "no value of `brand` called `b9`"),
        ("feat = 0", "write `==`"),
        ("region > 'a'", "isn't allowed"),
    ],
)
def test_a_bad_comparison_is_explained(term, message):
    with pytest.raises(bc.BrandChoiceError, match=message):
        bc.fit(DATA.panel(), term)


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    WIDE.with_columns(week=pl.int_range(pl.len()) % 15).write_csv("survey.csv")
    data = ["--code", "1=b0", "--code", "2=b1", "--code", "3=b2", "--rows", "purpose=0,2"]
    fit = ["fit", "survey.csv", "--choice", "choice", *data]
    restricted = ["--same", "const[b1],const[b2]", "--bound", "fare=,0", "--start", "fare=-1"]
    for words, expected in [
        ([*fit, "fare + wifi", *restricted, "--save", "small.json"], "held equal: const[b1], const[b2]"),
        ([*fit, "fare + wifi", "--scale", "purpose == 2", "--save", "large.json"], "scale(purpose==2)"),
        (["likelihood-ratio", "small.json", "large.json"], "on 2 degrees of freedom"),
        (["hypothesis", "large.json", "-wifi / fare = 1"], "Wald"),
        (["errors", "large.json", "survey.csv", *data, "--cluster", "week"], "clustered by week"),
        (["marginal-effects", "large.json", "survey.csv", *data, "--column", "purpose"], "per unit"),
        (
            ["surplus", "small.json", "survey.csv", *data, "--price", "fare", "--change", "wifi[b1]=1"],
            "surplus",
        ),
    ]:
        assert run(words) == 0, words
        assert expected in capsys.readouterr().out
