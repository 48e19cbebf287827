"""Numbers and yes/no flags, however they are written."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.arrays import Mask
from brandchoice.data.columns.column import Column, is_text

YES_NO = dict.fromkeys(("true", "yes", "t", "y", "wahr", "vrai", "ja", "oui"), "1") | dict.fromkeys(
    ("false", "no", "f", "n", "falsch", "faux", "nein", "non"), "0"
)
_CURRENCY = r"(?:us|[acr])?\p{Sc}|usd|eur|gbp|chf|cad|aud|jpy|sek|nok|dkk|pln|kr\.?|zł"
_PATTERNS = {
    mark: rf"^[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+)"
    rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?$"
    for mark, group in (".,", ",.")
}
_NOT_A_NUMBER = "isn't a number. Correct it, or write `C(name)` in the formula if the column is a category."


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells prove, if they prove just one."""
    point, comma = re.compile(_PATTERNS["."]), re.compile(_PATTERNS[","])
    amounts = {cell.strip(" \xa0$€£¥") for cell in cells}
    seen = {(bool(point.match(amount)), bool(comma.match(amount))) for amount in amounts}
    marks = [mark for mark, proof in ((".", (True, False)), (",", (False, True))) if proof in seen]
    return marks[0] if len(marks) == 1 else None


def numbers(column: Column) -> NDArray[np.float64]:
    """Finite floats, or an error that points at the cell. A clean float column isn't copied."""
    values = numbers_if_any(column)
    if values is None:
        column.refuse(np.ones(len(column.values), dtype=bool), "isn't a number. Give numbers here.")
    assert values is not None
    return values


def numbers_if_any(column: Column) -> NDArray[np.float64] | None:
    """Like `numbers`, but None for a column with no number in it."""
    column.require_values()
    source = column.values
    if is_text(source):
        values = _from_text(column)
    elif source.dtype.is_numeric() or source.dtype == pl.Boolean:
        values = (source if source.dtype == pl.Float64 else source.cast(pl.Float64)).to_numpy()
    else:
        values = None
    if values is not None and not np.isfinite(values).all():
        column.refuse_missing(np.isnan(values))
        column.refuse(np.isinf(values), "is infinite. Give a finite number.")
    return values


def flags(column: Column) -> Mask:
    """Booleans from 1/0, TRUE/FALSE or yes/no."""
    column.require_values()
    source = column.values
    if source.dtype == pl.Boolean:
        return source.to_numpy()
    problem = "isn't a yes/no flag. Use 1/0, TRUE/FALSE or yes/no."
    if source.dtype.is_integer() or source.dtype.is_float():
        on, off = (source == 1).to_numpy(), (source == 0).to_numpy()
    else:
        codes, text = column.distinct()
        words = text.str.to_lowercase().str.replace(r"[.,]0+$", "").replace(YES_NO)
        on, off = (words == "1").to_numpy()[codes], (words == "0").to_numpy()[codes]
    column.refuse(on == off, problem)
    return on


def _from_text(column: Column) -> NDArray[np.float64] | None:
    codes, text = column.distinct()
    text = text.str.normalize("NFKC").str.to_lowercase().str.replace("−", "-", literal=True)
    bare = text.str.replace(rf"^([-+]?)\s*(?:{_CURRENCY})\s*|\s*(?:{_CURRENCY})$", "${1}")
    answers = bare.is_in(list(YES_NO))
    # A lone letter may be a category (F and M) or a typo among prices, so words count only in a flag column.
    if (answers | bare.is_in(["0", "1"])).all():
        return bare.replace(YES_NO).cast(pl.Float64).to_numpy()[codes]
    readings = {mark: _parse(bare, mark) for mark in _PATTERNS}
    unread = {mark: np.isnan(values)[codes] for mark, values in readings.items()}
    best = min(readings, key=lambda mark: (np.count_nonzero(unread[mark]), mark != (column.decimal or ".")))
    if unread[best].all():
        if text.is_in(["yes", "no", "true", "false"]).to_numpy()[codes].mean() > 0.9:
            column.refuse(~answers.to_numpy()[codes], _NOT_A_NUMBER)
        return None
    column.refuse(unread[best], _NOT_A_NUMBER)
    if column.decimal is None and not any(mask.any() for mask in unread.values()):
        column.refuse(
            (readings["."] != readings[","])[codes],
            'could have a decimal mark or a thousands mark. Pass decimal="." or decimal=",".',
        )
    signs = text.str.extract(f"({_CURRENCY})")
    if len(used := signs.drop_nulls().unique().sort()) > 1:
        other = (signs != used[0]).fill_null(False).to_numpy()
        column.refuse(other[codes], f"isn't in `{used[0]}`, as other cells are. Use one currency and unit.")
    return readings[best][codes]


def _parse(text: pl.Series, mark: str) -> NDArray[np.float64]:
    """NaN where the text isn't a number with this decimal mark."""
    plain = text.str.replace_all(rf"[^-+0-9e{mark}]", "").str.replace(mark, ".", literal=True)
    values = plain.cast(pl.Float64, strict=False).to_numpy()
    return np.where(text.str.contains(_PATTERNS[mark]).to_numpy(), values, np.nan)
