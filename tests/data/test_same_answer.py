"""However the data is ordered, typed or saved, the panel is the same."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from data_samples import BRANDS, LONG, WIDE, content, long_frame, shuffled, widen

from brandchoice import read

FRAME = long_frame()
RIGHT = content(read(FRAME, **LONG))
layouts = pytest.mark.parametrize(
    ("frame", "roles"), [(FRAME, LONG), (widen(FRAME), WIDE)], ids=["long", "wide"]
)


def to_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False))


def test_the_reference_panel_is_right():
    assert content(read(FRAME, **LONG)) == [
        BRANDS,
        list(range(0, 133, 11)),
        list(range(0, 529, 4)),
        [0, 1, 2, 3] * 132,
        [BRANDS.index(name) for name in FRAME.filter(chosen=1)["brand"]],
        FRAME["price"].to_list(),
        FRAME["feat"].to_list(),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_order_layout_and_ids_never_matter(seed):
    long = long_frame(seed, households=3 + seed, trips=14 - seed)
    right = content(read(long, **LONG))
    hh, trip = pl.col("hh"), pl.col("trip")
    ids = [hh * 7 + 100, pl.format("H{}", hh), hh.cast(pl.Float64)][seed % 3]
    trips = [trip + 100 * hh, trip.cast(pl.String), pl.format("T{}", trip), trip / 2][seed % 4]
    for frame, roles in ((long, LONG), (widen(long), WIDE)):
        frame = shuffled(frame.with_columns(hh=ids, trip=trips), seed)
        assert content(read(frame, **roles)) == right
        assert content(read(frame, **roles | {"occasion": None, "time": "date"})) == right


@pytest.mark.parametrize("seed", range(5))
def test_an_unavailable_brand_is_an_absent_row(seed):
    stocked = pl.Series(np.random.default_rng(seed).random(FRAME.height) < 0.7) | (FRAME["chosen"] == 1)
    right = content(read(FRAME.filter(stocked), **LONG))
    marked = FRAME.with_columns(price=pl.when(stocked).then("price"), stock=stocked)
    assert content(read(shuffled(marked, seed), available="stock", **LONG)) == right
    wide = widen(marked, variables=("price", "feat", "stock"))
    assert content(read(shuffled(wide, seed), available="stock", **WIDE)) == right


@pytest.mark.parametrize("words", [("TRUE", "FALSE"), ("yes", "No"), (True, False), (1.0, 0.0)])
def test_flags(words):
    frame = FRAME.with_columns(pl.col("chosen", "feat").replace_strict([1, 0], list(words)))
    assert content(read(frame, **LONG)) == RIGHT


def test_the_chosen_name_repeated_on_each_row():
    name = pl.col("brand").filter(pl.col("chosen") == 1).first().over("hh", "trip")
    assert content(read(shuffled(FRAME.with_columns(chosen=name), 0), **LONG)) == RIGHT


@pytest.mark.parametrize(
    "pattern", ["{variable}_{brand}", "{brand}_{variable}", "{variable}{brand}", "{variable} ({brand})"]
)
def test_wide_names(pattern):
    assert content(read(widen(FRAME, pattern), **WIDE)) == RIGHT


def test_numbered_wide_columns_and_a_brand_nobody_chose():
    columns = {"hh": [1, 1, 2], "c": [1, 11, 2], "age": [3, 3, 4]} | {f"p{j}": [j] * 3 for j in (11, 1, 2, 3)}
    panel = read(columns, household="hh", choice="c")
    assert panel.alternatives == ("1", "2", "3", "11")
    assert panel.choice.tolist() == [0, 3, 1]
    assert panel.variable("p").values.tolist() == [1, 2, 3, 11] * 3
    assert panel.variable("age").grain == "occasion"


@pytest.mark.parametrize("pattern", ["{variable}.{brand}", "{brand}_{variable}"])
def test_wide_data_to_predict_on(pattern):
    panel = read(widen(FRAME, pattern).drop("chosen"), household="hh", occasion="trip")
    assert (panel.choice, panel.alternatives) == (None, BRANDS)


TEXTS = {
    "plain": lambda f: f.write_csv().encode(),
    "tabs": lambda f: f.write_csv(separator="\t").encode(),
    "gzip": lambda f: gzip.compress(f.write_csv().encode()),
    "decimal commas": lambda f: f.write_csv(separator=";", decimal_comma=True).encode(),
    "bom": lambda f: f.write_csv().encode("utf-8-sig"),
    "utf-16": lambda f: f.write_csv().encode("utf-16"),
    "windows": lambda f: f.write_csv(line_terminator="\r\n").encode("cp1252"),
    "title": lambda f: ("Purchases, 2024\n\n" + f.write_csv()).encode(),
    "empty rows": lambda f: f.write_csv().replace("\n", "\n\n", 5).encode(),
    "spaces": lambda f: f.write_csv().replace(",", " , ").encode(),
    "capitals": lambda f: f.rename(str.upper).write_csv().encode(),
    "one brand in capitals": lambda f: "CRÈME".join(f.write_csv().rsplit("Crème", 1)).encode(),
    "currency": lambda f: f.with_columns(pl.col("^price.*$").cast(pl.String) + " €").write_csv().encode(),
}


@layouts
@pytest.mark.parametrize("kind", TEXTS)
def test_text_files(tmp_path, frame, roles, kind):
    (tmp_path / "data.csv").write_bytes(TEXTS[kind](frame))
    assert content(read(tmp_path / "data.csv", time="date", **roles)) == RIGHT


@layouts
def test_parquet_and_workbooks(tmp_path, frame, roles):
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_excel(tmp_path / "a.xlsx")
    frame.write_excel(tmp_path / "lower.xlsx", position="B4")
    for path in tmp_path.iterdir():
        assert content(read(path, time="date", **roles)) == RIGHT


def test_stata(tmp_path):
    to_pandas(FRAME.drop("date")).to_stata(tmp_path / "a.dta", version=118)
    assert content(read(tmp_path / "a.dta", **LONG)) == RIGHT


def test_pandas_types():
    types = {"brand": "category", "chosen": "boolean", "feat": "uint8", "price": "Float64", "hh": "Int64"}
    frame = to_pandas(FRAME).astype(types).set_index(["hh", "trip"])
    assert content(read(frame, time="date", **LONG)) == RIGHT


def test_pandas_without_pyarrow():
    code = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd, brandchoice as bc
times = pd.to_datetime(["2024", "2023"])
frame = pd.DataFrame({"h": ["x", "x"], "c": pd.Categorical(["B", "A"]), "t": times})
assert bc.read(frame, household="h", choice="c", time="t").choice.tolist() == [0, 1]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%Y%m%d", "%Y-%m-%dT09:30:00Z"]
)
def test_dates(form):
    frame = shuffled(FRAME.with_columns(pl.col("date").dt.strftime(form)), 0)
    assert content(read(frame, **LONG | {"occasion": None, "time": "date"})) == RIGHT


def test_leading_zeros_tell_households_apart(tmp_path):
    (tmp_path / "a.csv").write_text("hh,c\n007,A\n07,B\n7,A\n")
    assert read(tmp_path / "a.csv", household="hh", choice="c").households.to_list() == ["7", "07", "007"]


def test_a_panel_is_immutable():
    frame = to_pandas(FRAME)
    panel = read(frame, **LONG)
    frame.loc[0, ["price", "trip", "hh"]] = 99
    assert content(panel) == RIGHT
    assert not panel.choice.flags.writeable
    assert not panel.variable("feat").values.flags.writeable


@pytest.mark.parametrize("kind", TEXTS)
def test_files_too_large_to_hold_twice(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("brandchoice.reading.formats.sources.LARGE_FILE", 10)
    (tmp_path / "data [1].csv").write_bytes(TEXTS[kind](FRAME))
    assert content(read(tmp_path / "data [1].csv", **LONG)) == RIGHT
