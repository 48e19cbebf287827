"""`draft`: a first recipe for a folder of tables, to read and change."""

import json
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.files import PathLike, atomic_output
from brandchoice.reading.receipts.audit import Audit
from brandchoice.reading.receipts.guessing import FLAGS, like, parts, receipts_among, tables_in
from brandchoice.reading.receipts.lines import category_lines
from brandchoice.reading.receipts.products import category as read_category
from brandchoice.reading.receipts.products import one_spelling
from brandchoice.reading.receipts.recipe import Recipe
from brandchoice.reading.receipts.tables import Source, explained

MOST_NAMED = 10
ENOUGH_SALES = 0.9
MOST_COLUMNS = 8
_MAKER = "manuf|maker|brand|vendor|supplier"
_REMARKS = {
    "spend": "what the line cost, after any card discount",
    "unit_price": "what one pack cost; if this is the line's total, call it spend",
    "by": "the first of the ways above",
    "top": 'the rest are pooled as "other"',
    "flags": "any code but 0, none or a word for no counts as a promotion",
}


@dataclass(frozen=True)
class Draft:
    """`recipe` is TOML text. `ways` has each way to form alternatives, and its coverage of sales."""

    recipe: str
    ways: pl.DataFrame

    def save(self, path: PathLike) -> None:
        """Writes the recipe to a new file at `path`."""
        if Path(path).expanduser().exists():
            raise BrandChoiceError(f"{path} exists, and may hold your changes. Give a new name.")
        with atomic_output(path) as scratch:
            scratch.write_text(self.recipe, encoding="utf-8")

    def __repr__(self) -> str:
        return self.recipe


def draft(data: PathLike, category: str | None = None) -> Draft:
    """Proposes a recipe for the tables in the folder `data`, going by their column names.

    Args:
        data: The folder of receipt lines, products and any other tables.
        category: A value in any column of the product table, such as "CATSUP". By default all count.

    Example:
        >>> bc.draft("tables", "CATSUP").save("ketchup.toml")  # doctest: +SKIP
    """
    with explained():
        found, failures = tables_in(Path(data).expanduser())
        sources = {source.path.name: source for source in found}
        tables = {name: parts(source) for name, source in sources.items()}
        till = receipts_among(tables, failures)
        receipts = {"file": till} | tables[till]
        if "spend" in receipts:
            receipts.pop("unit_price", None)
        lists = [
            name
            for name, has in tables.items()
            if "product" in has and not has.keys() & {"week", "time", "store", "household"}
        ]
        items, keep = _category_in([sources[name] for name in lists] or [sources[till]], category)
        product = tables[items.path.name]["product"]
        sections: dict[str, Any] = {
            "receipts": receipts,
            "products": {"file": items.path.name, "product": product, "keep": keep},
        }
        ways = _ways(sources[till], items, sections)
    sections["alternatives"] = {"by": json.loads(ways["by"][0]), "top": ways["top"][0]}
    hints = {
        "alternatives": ["ranked_until = ...  # the last week that you will fit on, if you hold some out"]
    }
    if coupons := like("coupon", sources[till].schema):
        hints["receipts"] = [f"add_to_price = {_toml(coupons)}  # keep those that were taken off the spend"]
    for name, has in tables.items():
        if name not in (till, items.path.name):
            _add_table(sections, hints, sources[name], has)
    notes = [
        "Columns were guessed from their names, so check them. docs/receipts.md explains every key.",
        *map(_toml, failures),
    ]
    return Draft(_text(sections, hints, ways, notes), ways)


def _category_in(lists: list[Source], category: str | None) -> tuple[Source, dict[str, str]]:
    """The product table, and the column in which most products have this value."""
    if category is None:
        return max(lists, key=lambda source: len(like(_MAKER, source.schema))), {}
    matches, seen = [], set[str]()
    for source in lists:
        names = [name for name, dtype in source.schema.items() if not (dtype.is_nested() or dtype.is_float())]
        rows = source.rows(names)
        matches += [(rows.among(name, [category]).sum(), source, name) for name in names]
        seen.update(
            *(
                rows.ids(name).drop_nulls().unique()
                for name in like("categ|type|commod|dep|aisle|group|class", names)
            )
        )
    count, source, column = max(matches, key=lambda each: each[0])
    if not count:
        raise unknown("category", category, sorted(seen))
    return source, {column: category}


def _ways(till: Source, items: Source, sections: dict[str, Any]) -> pl.DataFrame:
    """Each column of the product table, and each maker's column with another. The likeliest way is first."""
    key = sections["products"]["product"]
    recipe = msgspec.convert(sections | {"alternatives": {"by": [key]}}, Recipe)
    goods = read_category(items, recipe)
    sales = (
        category_lines(till, recipe.receipts, goods, Audit())
        .group_by("product")
        .agg(pl.col("spend").sum(), lines=pl.len())
    )
    own = sections["receipts"].values() if items is till else ()
    names = [
        key,
        *(name for name, dtype in items.schema.items() if name not in (key, *own) and not dtype.is_nested()),
    ]
    rows = items.rows(names)
    labels = {f"c{k}": rows.ids(name) for k, name in enumerate(names)}
    sales = sales.join(pl.DataFrame(labels | {"product": labels["c0"]}).unique("product"), "product")
    sales = sales.with_columns(one_spelling(sales[column]).alias(column) for column in labels)
    makers = like(_MAKER, names)
    varied = [k for k in range(1, len(names)) if sales[f"c{k}"].drop_nulls().n_unique() > 1]
    varied = sorted(varied, key=lambda k: names[k] not in makers)[:MOST_COLUMNS]
    pairs = [(a, b) for a, b in combinations(varied, 2) if names[a] in makers and names[b] not in makers]
    ways = []
    for way in [*((k,) for k in varied), *pairs, (0,)]:
        columns = [f"c{k}" for k in way]
        groups = sales.drop_nulls(columns).group_by(columns).agg(pl.col("spend", "lines").sum())
        covered = (
            groups.sort("lines", *columns, descending=[True] + [False] * len(way))["spend"].cum_sum()
            / sales["spend"].sum()
        )
        if len(groups) > 1:
            top = max(2, min(MOST_NAMED, len(groups), int((covered < ENOUGH_SALES).sum()) + 1))
            unlabelled = 1 - covered[-1]
            by_maker = len(way) == 1 and names[way[0]] in makers
            rank = (not by_maker, len(groups) < 3, -covered[top - 1])
            ways.append(
                (
                    rank,
                    (
                        _toml([names[k] for k in way]),
                        len(groups),
                        top,
                        covered[top - 1],
                        abs(round(unlabelled, 9)),
                    ),
                )
            )
    if not ways:
        raise BrandChoiceError("Only one product of this category is ever bought. Give a wider one.")
    return pl.DataFrame(
        [way for _, way in sorted(ways)], ["by", "groups", "top", "coverage", "unlabelled"], orient="row"
    )


def _add_table(
    sections: dict[str, Any], hints: dict[str, list[str]], source: Source, has: dict[str, str]
) -> None:
    others = [name for name in source.schema if name not in has.values()]
    if "product" in has and has.keys() & {"week", "time"} and "household" not in has:
        keys = {"file": source.path.name, "product": has["product"], "week": has.get("week") or has["time"]}
        keys |= {"store": has["store"]} if "store" in has and "store" in sections["receipts"] else {}
        if "unit_price" in has:
            sections.setdefault("prices", keys | {"price": has["unit_price"]})
        if flags := {flag: found[0] for flag, pattern in FLAGS.items() if (found := like(pattern, others))}:
            sections.setdefault("promotions", keys | {"flags": flags})
    elif (
        has.keys() == {"household"}
        and others
        and source.scan.select(pl.col(has["household"]).is_unique().all()).collect().item()
    ):
        table = {"file": source.path.name, "household": has["household"], "columns": others}
        hints.setdefault(
            "households", ["[households]", *(f"{key} = {_toml(value)}" for key, value in table.items())]
        )


def _toml(value: object) -> str:
    """On one line, whatever it holds, so that it can stand in a comment too."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _text(sections: dict[str, Any], hints: dict[str, list[str]], ways: pl.DataFrame, notes: list[str]) -> str:
    lines = [f"# {note}" for note in notes]
    for title, keys in sections.items():
        lines += ["", f"[{title}]"]
        if title == "alternatives":
            lines += [
                f"# by = {by}, top = {top} of {groups}: names {coverage:.0%} of sales"
                + f"; {unlabelled:.0%} has no label" * (unlabelled >= 0.005)
                for by, groups, top, coverage, unlabelled in ways.iter_rows()
            ]
        lines += [
            f"{key} = {_toml(value)}" + (f"  # {_REMARKS[key]}" if key in _REMARKS else "")
            for key, value in keys.items()
            if value
        ]
        lines += [f"# {hint}" for hint in hints.get(title, [])]
    lines += ["", *(f"# {hint}" for hint in hints.get("households", []))]
    return "\n".join(lines).rstrip() + "\n"
