"""The recipe file: which tables and columns to use, and the rules to follow."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from brandchoice.data.columns.numbers import YES_NO
from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike, read_text

LARGEST_RECIPE = 1_000_000  # bytes
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
Name = Annotated[str, Meta(min_length=1)]
Value = str | int | float | bool


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Receipts(Section, frozen=True):
    file: Name
    household: Name
    product: Name
    spend: Name | None = None
    unit_price: Name | None = None
    quantity: Name | None = None
    basket: Name | None = None
    store: Name | None = None
    time: Name | None = None
    week: Name | None = None
    add_to_price: list[str] = field(default_factory=list)
    week_starts: Weekday = "monday"
    date_format: str | None = None
    mixed_baskets: Literal["spend", "quantity", "drop"] = "spend"
    trips: bool = False


class Products(Section, frozen=True):
    file: Name
    product: Name
    keep: dict[str, Value | list[Value]] = field(default_factory=dict)
    merge: dict[str, dict[str, list[Value]]] = field(default_factory=dict)
    volume: Name | None = None


class Alternatives(Section, frozen=True):
    by: Annotated[list[str], Meta(min_length=1)]
    top: Annotated[int, Meta(ge=1, le=2000)] | None = None
    ranked_until: Any = None
    rest: Literal["other", "drop"] = "other"
    names: dict[str, Name] = field(default_factory=dict)


class Households(Section, frozen=True):
    file: Name
    household: Name
    columns: Annotated[list[str], Meta(min_length=1)]
    rest: Literal["keep", "drop"] = "keep"


class Stock(Section, frozen=True):
    file: Name
    product: Name
    week: Name | None = None
    store: Name | None = None


class StoreWeeks(Section, frozen=True):
    file: Name
    product: Name
    week: Name
    store: Name | None = None


class Prices(StoreWeeks, frozen=True, kw_only=True):
    price: Name


class Promotions(StoreWeeks, frozen=True, kw_only=True):
    flags: Annotated[dict[str, str], Meta(min_length=1)]
    off: list[Value] = field(default_factory=lambda: ["0", "none", *(k for k in YES_NO if YES_NO[k] == "0")])
    complete: bool = False


class Recipe(Section, frozen=True):
    receipts: Receipts
    products: Products
    alternatives: Alternatives
    prices: Prices | None = None
    promotions: Promotions | None = None
    stock: Stock | None = None
    households: Households | None = None
    decimal: Literal[".", ","] | None = None

    @property
    def shelves(self) -> list[Prices | Promotions | Stock]:
        return [table for table in (self.prices, self.promotions, self.stock) if table]


def read_recipe(source: PathLike | Mapping[str, Any]) -> Recipe:
    try:
        is_path = isinstance(source, str | os.PathLike)
        content = tomllib.loads(read_text(Path(str(source)), LARGEST_RECIPE)) if is_path else source
        recipe = msgspec.convert(content, Recipe)
    except BrandChoiceError:
        raise
    except (ValueError, RecursionError) as error:
        raise BrandChoiceError(
            f"The recipe isn't valid: {error}. docs/receipts.md lists its keys."
        ) from error
    if not (recipe.receipts.time or recipe.receipts.week):
        raise BrandChoiceError(
            "The recipe needs `time` or `week` under [receipts], to put purchases in order."
        )
    if bool(recipe.receipts.spend) == bool(recipe.receipts.unit_price):
        raise BrandChoiceError(
            "Under [receipts], give one of `spend`, which is a line's total, and `unit_price`."
        )
    for table in recipe.shelves:
        if table and table.store and not recipe.receipts.store:
            raise BrandChoiceError(f"{table.file} is by store, so the recipe needs `store` under [receipts].")
    return recipe
