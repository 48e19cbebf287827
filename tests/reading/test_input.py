"""From a file to an estimate: what must never change the answer, and what the command says of bad data."""

import numpy as np
import pandas as pd
import plain
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.cli.main import run

FORMULA = "price + feat + price:region + loyalty()"
ROLES = [
    "--household",
    "hh",
    "--time",
    "trip",
    "--alternative",
    "brand",
    "--choice",
    "chosen",
    "--weight",
    "w",
]
IDS = {
    "descending": 1000 - pl.col("hh"),
    "with gaps": pl.col("hh") ** 2 * 7 + 3,
    "H1 to H100": pl.format("H{}", pl.col("hh") + 1),
    "leading zeros": pl.lit("7").str.pad_start(pl.col("hh") + 1, "0"),
}


def predictions(fit, frame):
    """In the order of the clean frame."""
    table = fit.predict().with_columns(pl.col("hh", "alternative").cast(pl.String))
    keys = frame.sort("row").select(pl.col("hh").cast(pl.String), "trip", alternative="brand")
    return keys.join(table, keys.columns, "left", maintain_order="left")["probability"]


@pytest.mark.parametrize("seed", range(16))
def test_no_presentation_of_the_data_changes_an_estimate_or_a_prediction(seed):
    random, data = np.random.default_rng(seed), plain.toy(seed, length=14, stocked=0.8, weighted=True)
    clean = data.frame().with_row_index("row")
    names = dict(zip(data.brands, random.permutation(["Tide", "ariel", "Crème 10", "crème 9"]), strict=True))
    scale = random.choice([1, 100, 1e8, 1e-8])
    changed = clean.with_columns(
        list(IDS.values())[seed % 4].alias("hh"),
        pl.col("brand").replace(names),
        pl.col("price") * scale,
        pl.col("trip") + pl.col("hh") * 100 * (seed % 2),  # numbers that restart, or run on
        pl.col("feat").cast([pl.Boolean, pl.UInt8, pl.Float32][seed % 3]),
    ).sample(fraction=1, shuffle=True, seed=seed)
    frame = changed.select(random.permutation(changed.columns).tolist())
    if seed % 3 == 0:
        frame = pd.DataFrame(frame.to_dict(as_series=False)).astype(
            {"price": "Float64", "region": "category"}
        )
    expected = bc.fit(data.panel(clean), FORMULA)
    fit = bc.fit(data.panel(frame), FORMULA, base=names["b0"])
    assert fit.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-11)
    relabelled = {f"const[{old}]": f"const[{new}]" for old, new in names.items()}
    for found, wanted in ((fit.coef, expected.coef), (fit.se, expected.se)):
        wanted = {relabelled.get(k, k): v / (scale if "price" in k else 1) for k, v in wanted.items()}
        assert found == pytest.approx(wanted, rel=1e-6, abs=0, nan_ok=True)
    np.testing.assert_allclose(predictions(fit, changed), predictions(expected, clean), rtol=1e-6)


FRAME = plain.toy(0).frame()
HERE = (pl.col("hh") == 3) & (pl.col("trip") == 2)


def where(column, value, rows=HERE):
    return FRAME.with_columns(pl.when(rows).then(value).otherwise(column).alias(column))


@pytest.mark.parametrize(
    ("frame", "formula", "parts"),
    [
        (where("chosen", False), "price", ["1 occasion", "household 3"]),
        (where("chosen", True), "price", ["1 occasion", "household 3"]),
        (pl.concat([FRAME, FRAME]), "price", ["household 0", "`b0`"]),
        (where("price", None), "price", ["`price`, row", "missing"]),
        (where("price", float("inf")), "price", ["`price`, row", "inf"]),
        (where("price", pl.lit("free")), "price", ["`price`, row", "`free`"]),
        (where("hh", None), "price", ["`hh`, row", "missing"]),
        (where("w", -1.0), "price", ["`w`, row", "negative"]),
        (FRAME, "prise", ["Did you mean `price`"]),
        (FRAME.with_columns(trip=pl.format("{}/03/2024", "trip")), "price", ["day-month or month-day"]),
        (FRAME, "income", ["`income:price`"]),
        (FRAME, "price + I(2 * price)", ["collinear"]),
        (FRAME.with_columns(leak="chosen"), "leak", ["separated by `leak`"]),
        (FRAME.filter(trip=1), "loyalty()", ["can't be estimated"]),
        (FRAME, "exec('1')", ["no function `exec`"]),
        (FRAME.head(0), "price", ["header", "no rows"]),
    ],
)
def test_the_command_names_the_cause(frame, formula, parts, tmp_path, capsys):
    frame.write_csv(tmp_path / "data.csv")
    assert run(["fit", str(tmp_path / "data.csv"), formula, *ROLES]) == 2
    message = capsys.readouterr().err
    assert all(part in message for part in parts), message


def test_purchases_in_no_known_order_are_refused_only_with_a_history_term():
    frame = pl.DataFrame({"id": np.arange(40) // 4, "week": np.arange(40) // 2, "choice": list("ABBAB") * 8})
    panel = bc.read(frame, household="id", choice="choice", time="week")
    assert bc.fit(panel, "").coef == pytest.approx({"const[B]": np.log(1.5)})
    with pytest.raises(bc.BrandChoiceError, match=r"household 0.*`occasion`"):
        bc.fit(panel, "last()")


def test_a_large_windows_file_whose_only_accent_is_at_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr("brandchoice.reading.formats.sources.LARGE_FILE", 10)
    (tmp_path / "data.csv").write_bytes(("id,choice\n" + "1,Acme\n" * 100_000 + "2,Crème\n").encode("cp1252"))
    assert bc.read(tmp_path / "data.csv", household="id", choice="choice").alternatives == ("Acme", "Crème")
