"""Which table and column plays which part in a recipe, going by their names."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from brandchoice.errors import BrandChoiceError, listing
from brandchoice.reading.receipts.tables import Source

_ID = "(_?(id|key|no|nr|num|number|code))?"
# For each part, the likeliest names first.
_NAMES = {
    "household": [
        f"(household|hh|hshd|panelist|panid){_ID}",
        f"(customer|cust|card|member|shopper|user){_ID}",
    ],
    "product": [f"(upc|ean|gtin|barcode|sku){_ID}", f"(product|prod|item|article){_ID}"],
    "basket": [f"(basket|receipt|ticket|trip|invoice|order|transaction){_ID}"],
    "store": [f"(store|shop|outlet|branch){_ID}"],
    "time": [".*(timestamp|datetime)", "(.*_)?(date|day)", "time"],
    "week": [f"(week|wk){_ID}", "week_.*|monday"],
    "quantity": ["quantity|qty|units|packs"],
    "spend": ["(net_)?(spend|sales|revenue|dollars|paid)(_(value|amount))?", "(line_)?(amount|total|value)"],
    "unit_price": ["(unit_|shelf_)?price(_(each|per_unit))?|each"],
}
FLAGS = {"feat": "feat|mailer|flyer|circular", "disp": "disp", "deal": "promo|deal|offer"}
_SUFFIXES = {".parquet", ".csv", ".tsv", ".txt", ".gz", ".zip", ".xlsx", ".dta", ".sav", ".feather"}


def _plain(column: str) -> str:
    return re.sub(r"[\W_]+", "_", column.casefold()).strip("_")


def parts(source: Source) -> dict[str, str]:
    found = {}
    for part, patterns in _NAMES.items():
        names = (
            name for pattern in patterns for name in source.schema if re.fullmatch(pattern, _plain(name))
        )
        if name := next(names, None):
            found[part] = name
    return found


def like(pattern: str, columns: Iterable[str]) -> list[str]:
    return [name for name in columns if re.search(pattern, _plain(name))]


def tables_in(folder: Path) -> tuple[list[Source], list[str]]:
    """Those that can be read, and why the others can't."""
    if not folder.is_dir():
        raise BrandChoiceError(f"There is no folder {folder}. Give the one that holds the tables.")
    sources, failures = [], []
    for path in sorted(path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES):
        try:
            sources.append(Source.open(path, (), None))
        except BrandChoiceError as error:
            failures.append(str(error))
    return sources, failures


def receipts_among(tables: Mapping[str, dict[str, str]], failures: list[str]) -> str:
    def is_till(found: dict[str, str]) -> bool:
        needs = (("household",), ("product",), ("spend", "unit_price"), ("time", "week"))
        return all(found.keys() & either for either in needs)

    tills = [name for name, found in tables.items() if is_till(found)]
    if len(tills) > 1:
        raise BrandChoiceError(
            f"{listing(tills)} all look like receipts. Join them, or keep one in the folder."
        )
    if not tills:
        raise BrandChoiceError(
            f"None of the tables ({listing(tables) or 'there are none'}) has columns with names like "
            "household, product, spend and date. Write the recipe as docs/receipts.md describes."
            + "".join(f" {failure}" for failure in failures)
        )
    return tills[0]
