"""The category's products, and their rows in the other tables."""

from dataclasses import dataclass

import polars as pl

from brandchoice.data.names import fold, label
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.reading.receipts.audit import Audit
from brandchoice.reading.receipts.recipe import Products, Recipe
from brandchoice.reading.receipts.tables import COUNT, Rows, Source, folded, matched


@dataclass(frozen=True)
class Category:
    products: pl.DataFrame  # `product`, `name`, `volume`, and `by0`, `by1`, ... for the parts of the name
    known: pl.Series  # every product in the table
    unplaced: pl.Series  # those that an empty cell leaves in no category

    def rows_in(
        self, source: Source, key: str, columns: list[str | None], audit: Audit | None = None
    ) -> tuple[Rows, pl.Series]:
        """The category's rows in another table, and the product of each."""
        tally = source.tally(key)
        ids, counts = tally.keys(key, self.known, several=True), tally.frame[COUNT]
        inside = ids.is_in(self.products["product"].implode()).fill_null(False)
        if audit:
            audit.note("Receipt lines read", counts.sum())
            audit.note("Lines in no category: no product id", counts.filter(ids.is_null()).sum())
            for step, lost in (
                ("not in the product table", ~ids.is_in(self.known.implode())),
                ("the product has no value for `keep`", ids.is_in(self.unplaced.implode())),
            ):
                audit.note(f"Lines in no category: {step}", counts.filter(lost).sum())
        name = source.name(key)
        # A category may well have had no promotion, but then other products' rows must match.
        if not (inside if audit else ids.is_in(self.known.implode())).any():
            raise BrandChoiceError(
                f"No row of {source.path.name} has one of the category's products. Check that `{key}` holds "
                "the ids of the product table."
            )
        rows = source.rows([key, *columns], tally.frame[name].filter(inside))
        return rows, matched(rows.ids(key), self.known, several=True)


def category(source: Source, recipe: Recipe) -> Category:
    section, by = recipe.products, recipe.alternatives.by
    rows = source.rows([section.product, *by, *section.keep, *section.merge, section.volume])
    known = rows.ids(section.product)
    inside = pl.repeat(True, len(rows), eager=True)
    for column, wanted in section.keep.items():
        values, so_far = (
            wanted if isinstance(wanted, list) else [wanted],
            Rows(source, rows.frame.filter(inside)),
        )
        for value in values or [""]:
            if not so_far.among(column, [value]).any():
                seen = so_far.ids(column).drop_nulls().unique().sort()
                raise unknown(f"product with `{column}` equal to", value, seen)
        inside &= rows.among(column, values)
    rows = _merged(Rows(source, rows.frame.filter(inside)), section)
    parts = {f"by{k}": one_spelling(rows.ids(column)) for k, column in enumerate(by)}
    volume = _volumes(rows, section.volume) if section.volume else 1.0
    products = pl.DataFrame({"product": rows.ids(section.product), **parts, "volume": volume})
    products = products.drop_nulls("product").unique()
    if not (twice := products.filter(pl.col("product").is_duplicated())).is_empty():
        raise BrandChoiceError(
            f"Product `{twice['product'].min()!s}` is in {source.path.name} more than once, with different "
            f"values of {', '.join(filter(None, [*by, section.volume]))}. Keep one row for each product."
        )
    products = products.with_columns(name=pl.concat_str(list(parts), separator="/"))
    return Category(products, known.drop_nulls(), known.filter(inside.is_null()))


def one_spelling(values: pl.Series) -> pl.Series:
    spellings = pl.DataFrame({"text": values, "key": folded(values)})
    return spellings.select(pl.col("text").min().over("key")).to_series()


def _merged(rows: Rows, section: Products) -> Rows:
    for column, groups in section.merge.items():
        labels, into = (
            rows.ids(column),
            {fold(old): label(new) for new, olds in groups.items() for old in olds},
        )
        for old in (old for olds in groups.values() for old in olds):
            if not rows.among(column, [old]).any():
                raise unknown(
                    f"`{column}` in the category to merge called", old, labels.drop_nulls().unique().sort()
                )
        merged = folded(labels).replace_strict(into, default=labels, return_dtype=pl.String)
        rows = Rows(rows.source, rows.frame.with_columns(merged.alias(labels.name)))
    return rows


def _volumes(rows: Rows, name: str) -> pl.Series:
    """Numbers, which may all be followed by one unit. An empty cell is null."""
    column, text = rows.column(name), rows.ids(name)
    parts = text.str.extract_groups(r"^(?<amount>[0-9.,]+) ?(?<unit>[\p{L} .]*)$").struct.unnest()
    units = folded(parts["unit"])
    usual = units.drop_nulls().mode().sort().first()
    column.refuse(
        (text.is_not_null() & (units.is_null() | units.ne_missing(usual))).to_numpy(),
        f"isn't an amount{f' in `{usual!s}`, like the others' if usual else ''}. Correct it, or use `merge`.",
    )
    bare = column.values if column.values.dtype.is_numeric() else parts["amount"].alias(text.name)
    volumes = Rows(rows.source, rows.frame.with_columns(bare)).amounts(name)
    column.refuse((volumes <= 0).fill_null(False).to_numpy(), "isn't a positive volume.")
    return volumes
