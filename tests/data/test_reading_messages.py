"""Bad data gets a message with the cause and the place."""

import gzip

import polars as pl
import pytest
from data_samples import LONG, WIDE, long_frame, shuffled, widen

from brandchoice import BrandChoiceError, read

FRAME = long_frame().with_columns(w=1, stock=1)
TEXT = FRAME.write_csv().encode()
CHOSEN = FRAME["chosen"].arg_max()


def with_cell(frame, column, row, value):
    return frame.with_columns(frame[column].cast(pl.String).scatter(row, value))


def refused(pattern):
    return pytest.raises(BrandChoiceError, match=pattern)


@pytest.mark.parametrize(
    ("column", "row", "value", "message"),
    [
        ("chosen", CHOSEN, "0", "1 occasion has no choice: household 1, occasion 1"),
        ("chosen", (CHOSEN + 1) % 4, "1", "more than one choice: household 1, occasion 1"),
        ("chosen", 5, "2", "`chosen`, row 7: `2` isn't a yes/no flag"),
        ("stock", CHOSEN, "0", "unavailable choice.*household 1, occasion 1"),
        ("hh", 5, None, "`hh`, row 7: an empty cell"),
        ("brand", 5, " ", "`brand`, row 7: an empty cell"),
        ("price", 5, None, "`price`, row 7.*an empty cell"),
        ("price", 400, "inf", "`price`, row 402.*`inf`"),
        ("price", 400, "call", "`price`, row 402.*`call` isn't a number"),
        ("w", 5, "-1", "row 7: `-1` is a negative weight"),
        ("w", 5, "2", "row 7: `2` differs from the weight"),
    ],
)
def test_a_bad_cell(tmp_path, column, row, value, message):
    with_cell(FRAME, column, row, value).write_csv(tmp_path / "a.csv")
    with refused(message):
        read(tmp_path / "a.csv", weight="w", available="stock", **LONG).variable("price")


def test_a_bad_wide_cell_matters_only_when_used(tmp_path):
    with_cell(shuffled(widen(FRAME), 0), "price.B10", 8, "?").write_csv(tmp_path / "a.csv")
    panel = read(tmp_path / "a.csv", **WIDE)
    assert panel.variable("feat").values.sum() == FRAME["feat"].sum()
    with refused(r"`price.B10`, row 10.*`\?`"):
        panel.variable("price")


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (b"", "is empty"),
        (TEXT.splitlines()[0], "no rows"),
        (TEXT[:-9], "cut off"),
        (gzip.compress(TEXT)[:99], "cut off"),
        (b"PAR1abc", "cut off"),
        (b"PK\x03\x04abc", "cut off"),
        (bytes(range(256)) * 9, "binary"),
        (TEXT + TEXT, "repeated: household 1, occasion 1, alternative `b2` is on row 2 and on row 531"),
    ],
    ids=range(8),
)
def test_a_bad_file(tmp_path, raw, message):
    (tmp_path / "a.csv").write_bytes(raw)
    with refused(message):
        read(tmp_path / "a.csv", **LONG)


@pytest.mark.parametrize("occasion", ["trip", None])
def test_wide_data_pasted_twice(occasion):
    with refused("pasted twice"):
        read(pl.concat([widen(FRAME)] * 2), **WIDE | {"occasion": occasion})


def test_names():
    with refused("Did you mean `chosen`"):
        read(FRAME, **LONG | {"choice": "chosn"})
    with refused("Did you mean `price`"):
        read(FRAME, **LONG).variable("prise")
    with refused("the choice itself"):
        read(FRAME, **LONG).variable("chosen")
    with refused("expected `feat.B10`"):
        read(widen(FRAME).drop("feat.B10"), **WIDE).variable("feat")
    with refused("`Store Brand`"):
        read(FRAME, **LONG).with_alternatives(["b2", "b10", "crème"])


def test_ambiguous_dates_ask_for_the_format():
    data = {"h": [1, 1], "c": ["A", "B"], "t": ["01/02/2024", "02/01/2024"]}
    roles = {"household": "h", "time": "t"}
    with refused("day-month or month-day.*date_format"):
        read(data, choice="c", **roles)
    assert read(data, choice="c", date_format="%d/%m/%Y", **roles).choice.tolist() == [1, 0]


def test_ambiguous_numbers_ask_for_the_mark(tmp_path):
    (tmp_path / "a.csv").write_text("h;c;x\n1;A;1.234\n1;B;990\n")
    with refused("decimal="):
        read(tmp_path / "a.csv", household="h", choice="c").variable("x")
    assert read(tmp_path / "a.csv", household="h", choice="c", decimal=",").variable("x").values[0] == 1234


def test_a_price_with_words_is_no_category():
    panel = read(FRAME.with_columns(pl.col("price").cast(pl.String) + " each"), **LONG)
    with refused("a number with text around it"):
        panel.variable("price")


def test_tied_times_have_no_order_even_once_saved(tmp_path):
    panel = read({"h": [4, 4], "c": ["A", "B"], "week": [3, 3]}, household="h", choice="c", time="week")
    panel.save(tmp_path / "p.parquet")
    for tied in (panel, read(tmp_path / "p.parquet")):
        with refused("can't be told.*household 4, week 3.*`occasion`"):
            tied.require_order()


def test_a_row_id_as_the_brand():
    with refused("row id mistaken for the brand"):
        read({"h": [1] * 5001, "c": list(range(5001))}, household="h", choice="c")
