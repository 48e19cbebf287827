"""A shop small enough to work out by hand."""

from datetime import date

import polars as pl

LINES = [
    ("007", 1, 1, "a1", date(2024, 1, 2), 2, 4.0),
    ("007", 2, 1, "a2", date(2024, 1, 16), 1, 2.0),
    ("007", 3, 1, "a1", date(2024, 1, 23), 1, 2.2),
    ("007", 3, 1, "b1", date(2024, 1, 23), 1, 3.5),
    ("007", 3, 1, "milk", date(2024, 1, 23), 1, 9.0),
    ("07", 10, 1, "c1", date(2024, 1, 9), 1, 1.0),
    ("07", 9, 1, "b1", date(2024, 1, 9), 1, 3.0),
    ("07", 11, 1, "b1", date(2024, 1, 10), -1, -3.0),
    ("07", 12, 5, "b1", date(2024, 1, 11), 1, 3.1),
]
PRODUCTS = [
    ("a1", "soap", "Acme"),
    ("a2", "soap", "Acme"),
    ("b1", "soap", "Bolt"),
    ("c1", "soap", "Crème"),
    ("milk", "dairy", "Acme"),
]
DEALS = [
    ("a2", 1, date(2024, 1, 1), "front"),
    ("b1", 1, date(2024, 1, 8), "back"),
    ("a1", 1, date(2024, 1, 22), "0"),
]
TABLES = {
    "till": pl.DataFrame(LINES, ["card", "ticket", "shop", "sku", "day", "units", "amount"], orient="row"),
    "items": pl.DataFrame(PRODUCTS, ["sku", "aisle", "maker"], orient="row"),
    "deals": pl.DataFrame(DEALS, ["sku", "shop", "monday", "offer"], orient="row"),
}
RECIPE = {
    "receipts": {
        "file": "till.parquet",
        "household": "card",
        "basket": "ticket",
        "store": "shop",
        "product": "sku",
        "time": "day",
        "quantity": "units",
        "spend": "amount",
    },
    "products": {"file": "items.parquet", "product": "sku", "keep": {"aisle": "soap"}},
    "alternatives": {"by": ["maker"], "top": 2},
    "promotions": {
        "file": "deals.parquet",
        "product": "sku",
        "store": "shop",
        "week": "monday",
        "flags": {"deal": "offer"},
    },
}
CSV_FILES = {
    "receipts": {"file": "till.csv"},
    "products": {"file": "items.csv"},
    "promotions": {"file": "deals.csv"},
}


def as_parquet(folder):
    for name, table in TABLES.items():
        table.write_parquet(folder / f"{name}.parquet")


def as_spreadsheet_csv(folder):
    for name, table in TABLES.items():
        text = table.rename(str.title).write_csv(
            separator=";", decimal_comma=True, date_format="%d %b %Y", line_terminator="\r\n"
        )
        (folder / f"{name}.csv").write_bytes(f"Export\r\n\r\n{text}".encode("cp1252"))
