"""A simulated shop whose shelves are known, saved in the ways that mislead."""

import tomllib
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import brandchoice as bc
from brandchoice.cli.main import run
from brandchoice.data.overview import overview

WEEKS, FIRST = 70, date(2023, 1, 2)
RANDOM = np.random.default_rng(2)
ITEMS = pl.DataFrame(
    {
        "upc": ["0011", "0012", "0021", "0031", "0041"],
        "aisle": "soap",
        "maker": ["Acme", "Acme", "Bolt Co", "Cleo", "Dune"],
        "size": ["1 L", "3 L", "1 L", "2 L", "1 L"],
    }
)
ON_DEAL = RANDOM.random((WEEKS, 5)) < 0.3
SHELF = np.array([2.0, 6.0, 2.2, 4.0, 1.8]) * np.where(ON_DEAL, 0.75, 1)
WEEK = np.repeat(np.arange(WEEKS), 120)
ITEM = (RANDOM.gumbel(size=(len(WEEK), 5)) + 1.2 * ON_DEAL[WEEK] + [0.5, 0.5, 0.6, 0.3, 0]).argmax(axis=1)
TILL = pl.DataFrame(
    {
        "household": RANDOM.integers(1, 200, len(WEEK)),
        "basket": np.arange(len(WEEK)),
        "store": RANDOM.integers(1, 3, len(WEEK)),
        "upc": ITEMS["upc"].gather(ITEM),
        "date": [FIRST + timedelta(int(7 * week + k % 7)) for k, week in enumerate(WEEK)],
        "units": 2,
        "spend": 2 * SHELF[WEEK, ITEM],
    }
)
MONDAYS = [FIRST + timedelta(weeks=week) for week in range(WEEKS)]
DEALS = pl.DataFrame(
    [
        (upc, MONDAYS[t], "yes" if j < 5 and ON_DEAL[t, j] else "no")
        for t in range(WEEKS)
        for j, upc in enumerate([*ITEMS["upc"], *"abcdefghij"])
    ],
    ["upc", "week", "promo"],
    orient="row",
)
RECIPE = {
    "receipts": {"file": "till.parquet", "product": "upc", "time": "date", "quantity": "units"}
    | {name: name for name in ("household", "basket", "store", "spend")},
    "products": {"file": "items.parquet", "product": "upc", "keep": {"aisle": "soap"}},
    "alternatives": {"by": ["maker"], "top": 3},
    "promotions": {"file": "deals.parquet", "product": "upc", "week": "week", "flags": {"deal": "promo"}},
}


@pytest.fixture
def prepare(tmp_path):
    def prepared(tables=None, **changes):
        for name, table in ({"till": TILL, "items": ITEMS, "deals": DEALS} | (tables or {})).items():
            table.write_parquet(tmp_path / f"{name}.parquet")
        sections = {name: RECIPE.get(name, {}) | changes.get(name, {}) for name in RECIPE | changes}
        return bc.prepare(
            {name: {k: v for k, v in keys.items() if v is not None} for name, keys in sections.items()},
            tmp_path,
        )

    return prepared


def by_week(panel, alternative, column):
    return panel.to_frame().filter(alternative=alternative).unique("week").sort("week")[column].to_numpy()


def test_a_pooled_price_is_a_fixed_weight_index_that_gives_the_revenue(prepare):
    panel, weights = prepare(), np.bincount(ITEM)[:2] / (ITEM < 2).sum()
    ratio = by_week(panel, "Acme", "price") / (SHELF[:, :2] @ weights)
    assert ratio == pytest.approx(ratio[0])
    assert 2 * panel.to_frame().filter(chosen=1)["price"].sum() == pytest.approx(TILL["spend"].sum())
    assert by_week(panel, "Acme", "deal") == pytest.approx(ON_DEAL[:, :2].any(axis=1) * 1)
    assert by_week(panel, "other", "price") == pytest.approx(SHELF[:, 4])
    assert by_week(panel, "other", "deal").tolist() == ON_DEAL[:, 4].tolist()


def test_held_out_weeks_do_not_shape_the_index(prepare):
    until = {"ranked_until": MONDAYS[39]}
    fewer = TILL.filter((pl.col("date") < MONDAYS[40]) | (pl.col("upc") != "0012"))
    prices = [
        by_week(prepare({"till": till}, alternatives=until), "Acme", "price")[:40] for till in (TILL, fewer)
    ]
    assert prices[0] == pytest.approx(prices[1])


DAY = pl.col("date")
SAME = {
    "barcodes without zeros": ({"till": TILL.cast({"upc": int})}, {}),
    "unit prices": (
        {"till": TILL.with_columns(each=pl.col("spend") / 2)},
        {"spend": None, "unit_price": "each"},
    ),
    "negative coupons": ({"till": TILL.with_columns(pl.col("spend") - 1, off=-1)}, {"add_to_price": ["off"]}),
    "decimals": (
        {"till": TILL.cast({"upc": pl.Decimal(14, 0), "household": pl.Int128, "spend": pl.Decimal(9, 3)})},
        {},
    ),
    "serial dates": ({"till": TILL.with_columns(DAY.cast(int) + 25569)}, {}),
    "digits": ({"till": TILL.with_columns(DAY.dt.strftime("%Y%m%d").cast(int))}, {}),
    "offsets": ({"till": TILL.with_columns(DAY.dt.strftime("%Y-%m-%dT22:00:00-05:00"))}, {}),
    "zones": (
        {
            "till": TILL.with_columns(
                (DAY.cast(pl.Datetime) + timedelta(hours=22)).dt.replace_time_zone("America/Lima")
            )
        },
        {},
    ),
    "days for weeks": ({}, {"time": None, "week": "date"}),
    "ISO weeks": ({"deals": DEALS.with_columns(pl.col("week").dt.strftime("%G-W%V"))}, {}),
    "a week's format": (
        {
            "till": TILL.with_columns(week=DAY.dt.strftime("%G/%V")),
            "deals": DEALS.with_columns(pl.col("week").dt.strftime("%G/%V")),
        },
        {"time": None, "week": "week", "date_format": "%Y/%V"},
    ),
    "odd spaces": ({"items": ITEMS.with_columns(pl.col("maker").str.replace(" ", "\xa0 "))}, {}),
    **{
        f"{no} for no": ({"deals": DEALS.with_columns(pl.col("promo").replace("no", no))}, {})
        for no in ("f", "FALSCH", "Nein")
    },
}


@pytest.mark.parametrize("kind", SAME)
def test_another_way_to_save_gives_the_same_panel(prepare, kind):
    def offers(panel):
        frame = panel.to_frame().drop("occasion")
        return frame.with_columns(pl.col("price").round(6)).sort(pl.all())

    assert offers(prepare(SAME[kind][0], receipts=SAME[kind][1])).equals(offers(prepare()))


def test_weeks_that_start_again_are_refused(prepare):
    with pytest.raises(bc.BrandChoiceError, match="start again each year"):
        prepare({"till": TILL.with_columns(week=DAY.dt.week())}, receipts={"week": "week"})


def test_a_gap_in_the_promotion_table_is_not_a_week_without_deals(prepare):
    tables = {"deals": DEALS.filter(pl.col("week") != MONDAYS[9])}
    assert dict(prepare(tables).steps)["Lines dropped: a gap in the promotion table"] == 120
    assert prepare(tables, promotions={"complete": True}).n_occasions == len(TILL)


def test_a_category_may_have_no_promotions_but_ids_must_match(prepare):
    elsewhere = DEALS.filter(pl.col("upc") == "a")
    items = pl.concat([ITEMS, pl.DataFrame({"upc": ["a"], "aisle": ["milk"]})], how="diagonal")
    assert prepare({"deals": elsewhere, "items": items}).to_frame()["deal"].sum() == 0
    with pytest.raises(bc.BrandChoiceError, match="No row of deals"):
        prepare({"deals": elsewhere})


def test_every_lost_line_is_in_the_audit(prepare):
    strays = TILL.head(6).with_columns(upc=pl.Series([None, "", "9", "9", "9", "0051"]))
    items = pl.concat([ITEMS, pl.DataFrame({"upc": ["0051"]})], how="diagonal")
    panel = prepare(
        {
            "till": pl.concat([TILL, strays]),
            "items": items.with_columns(pl.col("maker").replace("Dune", None)),
        }
    )
    audit = dict(panel.steps)
    assert [count for step, count in panel.steps if step.startswith("Lines in no category")] == [2, 3, 1]
    assert audit["Receipt lines read"] == audit["Lines kept"] + 6
    assert audit["Lines whose product has no maker"] == (ITEM == 4).sum()
    assert all(step in str(panel.audit) for step in audit)


def test_the_panel_has_no_oddities_of_its_own_making(prepare):
    assert overview(prepare()).oddities == ()


def test_an_item_is_closed_only_where_its_absence_is_implausible(prepare):
    launched = TILL.filter((pl.col("upc") != "0031") | (MONDAYS[20] <= DAY))
    panel = prepare({"till": launched}, alternatives={"top": 4})
    assert by_week(panel, "Cleo", "week").tolist() == MONDAYS[20:]
    assert [count for step, count in panel.steps if "Cleo sells nothing" in step] == [20]
    only_on_deals = TILL.filter((ITEM != 3) | ON_DEAL[WEEK, 3])
    assert len(by_week(prepare({"till": only_on_deals}, alternatives={"top": 4}), "Cleo", "week")) == WEEKS


def test_a_stock_table_says_what_is_on_offer(prepare):
    stock = (
        ITEMS.select("upc")
        .join(pl.DataFrame({"shop": [1, 2]}), how="cross")
        .filter((pl.col("upc") != "0021") | (pl.col("shop") == 1))
    )
    panel = prepare({"stock": stock}, stock={"file": "stock.parquet", "product": "upc", "store": "shop"})
    assert panel.to_frame().filter(alternative="Bolt Co")["store"].unique().to_list() == ["1"]
    assert len(TILL) - panel.n_occasions == len(TILL.filter(upc="0021", store=2))


def test_volumes_merges_names_and_households(prepare):
    homes = pl.DataFrame({"id": [f"{k:04}" for k in range(1, 150)], "income": range(1, 150)})
    panel = prepare(
        {"homes": homes},
        products={"volume": "size", "merge": {"maker": {"Cleo": ["dune"]}}},
        alternatives={"names": {"bolt co": "Bolt"}},
        households={"file": "homes.parquet", "household": "id", "columns": ["income"], "rest": "drop"},
    )
    assert sorted(panel.alternatives) == ["Acme", "Bolt", "Cleo"]
    assert by_week(panel, "Acme", "price")[~ON_DEAL[:, :2].any(axis=1)] == pytest.approx(2, rel=0.05)
    assert (panel.to_frame()["household"].cast(int) == panel.to_frame()["income"]).all()
    assert panel.n_occasions == (TILL["household"] < 150).sum()
    with pytest.raises(bc.BrandChoiceError, match="`3 OZ` isn't an amount in `l`"):
        prepare(
            {"items": ITEMS.with_columns(pl.col("size").replace("3 L", "3 OZ"))}, products={"volume": "size"}
        )


def test_a_draft_needs_no_editing(prepare, tmp_path):
    expected = prepare({"items": ITEMS.rename({"size": 'pack "size" #'})}, alternatives={"top": 4})
    proposal = bc.draft(tmp_path, "SOAP")
    spend = np.bincount(ITEM, TILL["spend"])
    assert proposal.ways.row(0) == pytest.approx(('["maker"]', 4, 3, 1 - spend[4] / spend.sum(), 0), abs=1e-9)
    assert tomllib.loads(proposal.recipe)["promotions"] == RECIPE["promotions"]
    arguments = ["draft", str(tmp_path), "soap", "--out", str(tmp_path / "soap.toml")]
    assert [run(arguments), run(arguments)] == [0, 2]
    drafted = bc.prepare(tmp_path / "soap.toml").to_frame()
    assert drafted["price", "deal", "chosen"].equals(expected.to_frame()["price", "deal", "chosen"])
    with pytest.raises(bc.BrandChoiceError, match="Did you mean `soap`"):
        bc.draft(tmp_path, "sop")
