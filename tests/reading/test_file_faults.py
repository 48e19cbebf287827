"""Files as courses, survey tools and statistics programs save them: read rightly, or refused with a cause."""

import gzip
import zipfile
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from xlsxwriter import Workbook

import brandchoice as bc
from brandchoice.cli.main import run
from brandchoice.reading.formats import sources

NAMES = ["alba", "brio", "cima"]
RANDOM = np.random.default_rng(4)
PRICES = RANDOM.uniform(1, 2, (240, 3)).round(3)
PICKS = (RANDOM.gumbel(size=PRICES.shape) - 2 * PRICES).argmax(axis=1)
TRIP = np.tile(np.arange(12), 20)
WIDE = pl.DataFrame(
    {"hh": np.repeat(np.arange(1, 21), 12), "pick": np.array(NAMES)[PICKS]}
    | {f"price_{name}": PRICES[:, j] for j, name in enumerate(NAMES)}
)
DAYS = [date(2023, 10, 16) + timedelta(weeks=3 * int(trip)) for trip in TRIP]


def read(source, **roles):
    return bc.read(source, **{"household": "hh", "choice": "pick"} | roles)


def assert_clean(panel):
    assert panel.choice.tolist() == PICKS.tolist()
    assert panel.n_households == 20
    assert panel.variable("price").values == pytest.approx(PRICES.ravel())


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("panel.csv", WIDE.write_csv())


def with_row_names(path):
    header, *rows = WIDE.write_csv(separator=" ", quote_style="non_numeric").splitlines()
    path.write_text("\n".join([header, *(f'"{k + 1}" {row}' for k, row in enumerate(rows))]) + "\n")


WRITERS = {
    "a.csv.zip": zipped,
    "a.dat": lambda path: path.write_text(WIDE.write_csv(separator=" ").replace(" ", "   ")),
    "a.txt": with_row_names,
    "a.feather": WIDE.write_ipc,
    "a.sav": lambda path: pyreadstat.write_sav(
        pd.DataFrame(WIDE.with_columns(pick=PICKS + 1).to_dict(as_series=False)),
        path,
        variable_value_labels={"pick": dict(enumerate(NAMES, 1)), "hh": {1: "pilot"}},
    ),
    "a.xpt": lambda path: pyreadstat.write_xport(
        pd.DataFrame(WIDE.rename(lambda name: name.replace("price_", "p_")).to_dict(as_series=False)),
        path,
        file_format_version=5,
    ),
    "decimals.parquet": WIDE.cast({"hh": pl.Decimal(20, 0), "price_alba": pl.Decimal(9, 3)}).write_parquet,
    "huge.parquet": WIDE.with_columns(pl.col("hh").cast(pl.Int128) + pl.lit(10**25, pl.Int128)).write_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats(name, tmp_path):
    WRITERS[name](tmp_path / name)
    panel = read(tmp_path / name)
    assert (panel.alternatives, panel.choice.tolist(), panel.n_households) == (
        tuple(NAMES),
        PICKS.tolist(),
        20,
    )
    assert panel.variable("p" if name == "a.xpt" else "price").values == pytest.approx(PRICES.ravel())


def test_stata_labels_name_brands_but_leave_flags_and_numbers(tmp_path):
    long = {"hh": np.repeat(WIDE["hh"], 3), "trip": np.repeat(TRIP, 3), "brand": np.tile([1, 2, 3], 240)}
    long |= {"pick": np.eye(3, dtype=int)[PICKS].ravel(), "price": PRICES.ravel()}
    labels = {"brand": dict(enumerate(NAMES, 1)), "pick": {0: "left", 1: "taken"}, "trip": {0: "x", 1: "x"}}
    pd.DataFrame(long).to_stata(tmp_path / "a.dta", value_labels=labels, write_index=False)
    panel = read(tmp_path / "a.dta", alternative="brand", occasion="trip")
    assert_clean(panel)
    assert panel.alternatives == tuple(NAMES)


def test_a_flag_for_each_brand():
    flags = WIDE.drop("pick").with_columns(**{f"pick_{name}": j == PICKS for j, name in enumerate(NAMES)})
    assert_clean(read(flags))
    with pytest.raises(bc.BrandChoiceError, match="not exactly one"):
        read(flags.with_columns(pick_alba=True))


def test_numbered_choices_take_names(tmp_path):
    WIDE.with_columns(pick=PICKS + 1).write_csv(tmp_path / "a.csv")
    with pytest.raises(bc.BrandChoiceError, match=r"match no header.*alternatives={1: 'alba'"):
        read(tmp_path / "a.csv")
    assert_clean(read(tmp_path / "a.csv", alternatives=dict(enumerate(NAMES, 1))))
    codes = [f"--code={k}={name}" for k, name in enumerate(NAMES, 1)]
    assert run(["check", str(tmp_path / "a.csv"), "--household", "hh", "--choice", "pick", *codes]) == 0


def test_rows_of_labels_are_pointed_at(tmp_path):
    (tmp_path / "a.csv").write_text(WIDE.write_csv().replace("\n", "\nWho,Which,Cost,Cost,Cost\n", 1))
    with pytest.raises(bc.BrandChoiceError, match="row 2 holds labels"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_symbols_survive(encoding, tmp_path):
    euros = WIDE.with_columns(pl.format("€{}0", pl.col(name)).alias(name) for name in WIDE.columns[2:])
    (tmp_path / "a.csv").write_text(euros.write_csv().replace("alba", "alba®"), encoding)
    assert read(tmp_path / "a.csv").alternatives[0] == "alba®"
    assert_clean(read(tmp_path / "a.csv"))


@pytest.mark.parametrize("title", ['Pizzas of 12" and more\n', ""])
def test_inch_marks_lose_no_rows(title, tmp_path):
    sizes = ["12in" if k in (30, 150) else "small" for k in range(240)]
    (tmp_path / "a.csv").write_text(
        title + WIDE.with_columns(size=pl.Series(sizes)).write_csv().replace("12in", '12"')
    )
    assert_clean(read(tmp_path / "a.csv"))


def test_partitions_are_text_and_only_below_the_folder(tmp_path):
    root = tmp_path / "price_alba=2"
    for name, part in zip(("007", "7"), WIDE.head(24).partition_by("hh", include_key=False), strict=True):
        (root / f"hh={name}").mkdir(parents=True)
        part.write_parquet(root / f"hh={name}" / "part.parq")
    panel = read(root)
    assert sorted(panel.households) == ["007", "7"]
    assert sorted(panel.variable("price").values) == sorted(PRICES[:24].ravel())


def workbook(path, frame, **cells):
    with Workbook(path) as book:
        sheet = book.add_worksheet()
        for k, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(k, 0, row)
        for place, value in cells.items():
            sheet.write_formula(place, "=X()", value=value) if value == "#NAME?" else sheet.write(
                place, value
            )
    return path


def test_odd_cells_in_a_workbook(tmp_path, capfd):
    cells = {"C2": f"${PRICES[0, 0]:.4f}", "F1": "note", "F2": 1, "F3": "#NAME?", "G1": "empty"}
    assert_clean(read(workbook(tmp_path / "a.xlsx", WIDE, **cells)))
    assert capfd.readouterr().err == ""


def test_long_ids_never_merge_in_a_workbook(tmp_path):
    long = WIDE.with_columns(pl.col("hh") + 2**60)
    bc.write_table(long, tmp_path / "a.xlsx")
    assert_clean(read(tmp_path / "a.xlsx"))
    with pytest.raises(bc.BrandChoiceError, match="hh"):
        read(workbook(tmp_path / "b.xlsx", long))


TIMES = {
    "day first": [int(f"{day:%d%m%Y}") for day in DAYS],
    "unpadded weeks": [int("{}{}".format(*day.isocalendar())) for day in DAYS],
    "week.year": [float(f"{day:%V.%G}") for day in DAYS],
    "ISO weeks": [f"{day:%G-W%V}" for day in DAYS],
    "quarters": [f"Q{trip % 4 + 1} {2021 + trip // 4}" for trip in TRIP],
    "periods": pd.PeriodIndex(DAYS, freq="W"),
    "ordered": pd.Categorical.from_codes(TRIP, list("zyxwvutsrqpo"), ordered=True),
}


@pytest.mark.parametrize("kind", TIMES)
def test_coded_times_keep_their_order(kind):
    assert_clean(read(pd.DataFrame(WIDE.to_dict(as_series=False) | {"when": TIMES[kind]})[::-1], time="when"))


def test_an_offset_keeps_its_local_day():
    evenings = [datetime(*day.timetuple()[:3], 22, tzinfo=timezone(timedelta(hours=-5))) for day in DAYS]
    panel = read(pd.DataFrame(WIDE.to_dict(as_series=False) | {"when": evenings}), time="when")
    assert panel.occasions["when"].dt.date().to_list() == DAYS


def test_orders_that_contradict_each_other_are_refused():
    restarting = WIDE.with_columns(trip=TRIP, week=pl.Series(DAYS).dt.week())
    with pytest.raises(bc.BrandChoiceError, match="later `week` but a lower `trip`"):
        bc.fit(read(restarting, time="week", occasion="trip"), "price + loyalty()")
    with pytest.raises(bc.BrandChoiceError, match='time="bought_on"'):
        bc.fit(
            read(WIDE.with_columns(bought_on=pl.Series(DAYS).cast(pl.String)).reverse()), "price + loyalty()"
        )


@pytest.mark.parametrize("slip", ["alba.", "ａｌｂａ"])
def test_a_slip_of_the_pen_is_no_new_brand(slip):
    with pytest.raises(bc.BrandChoiceError, match="has both"):
        read(
            {"hh": [1, 1, 2, 2], "brand": ["alba", "brio", slip, "brio"], "pick": [1, 0] * 2},
            alternative="brand",
        )


def test_a_summary_column_is_no_brand():
    assert read(WIDE.with_columns(price_avg=PRICES.mean(axis=1))).alternatives == tuple(NAMES)


def test_zeros_that_stand_for_no_price_are_refused():
    zeroed = WIDE.with_columns(price_cima=np.where((PICKS != 2) & (TRIP % 3 == 0), 0, PRICES[:, 2]))
    with pytest.raises(bc.BrandChoiceError, match="`price` of 0 for `cima`"):
        bc.fit(read(zeroed), "price")


def test_the_hint_for_one_price_per_occasion():
    with pytest.raises(bc.BrandChoiceError, match="its own price"):
        bc.fit(read(WIDE.select("hh", "pick", price="price_alba")), "price")


def test_na_is_text_where_there_are_real_nulls():
    panel = read(WIDE.with_columns(region=np.where(TRIP % 2, "NA", "EU"), cost=Decimal("1.5")))
    assert panel.variable("region").levels == ("EU", "NA")


def test_a_missing_cell_stays_missing_in_a_saved_panel(tmp_path):
    WIDE.with_columns(region=np.where(TRIP % 2, "NA", "EU")).write_csv(tmp_path / "a.csv")
    read(tmp_path / "a.csv").save(tmp_path / "a.parquet")
    with pytest.raises(bc.BrandChoiceError, match="missing value"):
        bc.read(tmp_path / "a.parquet").variable("region")


def test_a_table_never_replaces_the_data(tmp_path):
    WIDE.write_csv(tmp_path / "a.csv")
    fit = bc.fit(read(tmp_path / "a.csv"), "price")
    with pytest.raises(bc.BrandChoiceError, match="input"):
        bc.write_table(fit.tidy(), tmp_path / "a.csv")
    assert_clean(read(tmp_path / "a.csv"))


def test_a_file_that_unpacks_past_memory_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(WIDE.write_csv().encode() * 400))
    monkeypatch.setattr(sources, "memory_limit", lambda: 8e6)
    with pytest.raises(bc.BrandChoiceError, match="too much for the memory"):
        read(tmp_path / "a.csv.gz")
