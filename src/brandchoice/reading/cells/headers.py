"""Finds the variables and brands in wide column names: `price.tide`, `tide_price`, `price1`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from brandchoice.data.names import fold
from brandchoice.errors import BrandChoiceError

_PUNCTUATION = re.compile(r"[\W_]+")
# In `price_avg` these describe the occasion, unless somebody chose a brand of that name.
_SUMMARIES = {
    "all", "any", "average", "avg", "bought", "category", "chosen", "diff", "high", "index", "lag",
    "last", "low", "max", "mean", "median", "min", "paid", "ref", "reference", "sd", "std", "sum", "total",
}  # fmt: skip
_SEPARATORS = " ._-:/|()[]"


@dataclass(frozen=True)
class _Split:
    """One way to read a column name."""

    column: str
    variable: str
    brand: str
    brand_first: bool
    marked: bool  # punctuation, or the start of a number, shows the split

    @property
    def family(self) -> tuple[str, bool]:
        return self.variable.casefold(), self.brand_first


@dataclass(frozen=True)
class Headers:
    variables: dict[str, dict[str, str]]  # variable to brand to column
    new_brands: tuple[str, ...]  # brands that have columns but weren't among the known ones


def _loose(name: str) -> str:
    """Headers lose a brand's punctuation: `Store Brand` becomes `price_store_brand`."""
    return _PUNCTUATION.sub("", name.casefold()) or name


def _splits(column: str) -> Iterator[_Split]:
    for i in range(1, len(column)):
        left, right = column[:i].strip(_SEPARATORS), column[i:].strip(_SEPARATORS)
        if left and right and column[i] not in _SEPARATORS:
            punctuated = column[i - 1] in _SEPARATORS
            numbered = right.isdigit() and not left[-1].isdigit()
            yield _Split(column, left, right, False, punctuated or numbered)
            yield _Split(column, right, left, True, punctuated)


@lru_cache(maxsize=8)
def parse_headers(columns: tuple[str, ...], known: tuple[str, ...]) -> Headers:
    """Groups the columns by variable. `known` are the brands that the data or the caller has named."""
    splits = [split for column in sorted(columns) for split in _splits(column)]
    guessed = () if known else _guess_brands(splits)
    claimed = _claim(splits, known or guessed)
    found = _further_brands(splits, claimed, len(known or guessed))
    if found:
        claimed = _claim(splits, (*known, *guessed, *found))
    variables: dict[str, dict[str, str]] = {}
    spelling: dict[str, str] = {}
    for split, brand in claimed:
        name = spelling.setdefault(split.variable.casefold(), split.variable)
        if (other := variables.setdefault(name, {}).setdefault(brand, split.column)) != split.column:
            raise BrandChoiceError(
                f"The columns `{other}` and `{split.column}` both give `{name}` for `{brand}`. Rename one."
            )
    return Headers(variables, (*guessed, *found))


def _claim(splits: list[_Split], brands: Sequence[str]) -> list[tuple[_Split, str]]:
    """For each column that names a brand, the reading that most other columns agree with."""
    exact, loose = {fold(b): b for b in brands}, {_loose(b): b for b in brands}
    named = [(s, b) for s in splits if (b := exact.get(s.brand.casefold()) or loose.get(_loose(s.brand)))]
    members = defaultdict(set)
    for split, brand in named:
        members[split.family].add(brand)
    best = {}
    for split, brand in sorted(named, key=lambda p: (len(members[p[0].family]), p[0].marked, len(p[1]))):
        # `income` ends in a brand called E only by chance.
        if split.marked or len(members[split.family]) > max(1, len(brands) / 2):
            best[split.column] = split, brand
    return [best[column] for column in sorted(best)]


def _further_brands(splits: list[_Split], claimed: list[tuple[_Split, str]], n_known: int) -> tuple[str, ...]:
    """Brands that nobody chose: names that at least half of the variables have a column for."""
    sizes = Counter(split.family for split, _ in claimed)
    families = {family for family, size in sizes.items() if size > n_known / 2}
    marked = {split.family for split, _ in claimed if split.marked}
    numbered = all(brand.isdigit() for _, brand in claimed)
    taken = {split.column for split, _ in claimed}
    spellings = defaultdict(list)
    for split in splits:
        fits = (split.marked or split.family not in marked) and (split.brand.isdigit() or not numbered)
        if (
            fits
            and _loose(split.brand) not in _SUMMARIES
            and split.family in families
            and split.column not in taken
        ):
            spellings[_loose(split.brand)].append(split.brand)
    return tuple(names[0] for names in spellings.values() if 2 * len(names) >= len(families))


def _guess_brands(splits: list[_Split]) -> tuple[str, ...]:
    """With no choices to go by: the brands of the price columns, or else of the largest family."""
    families = defaultdict(list)
    for split in splits:
        if split.marked:
            families[split.family].append(split.brand)
    shared = [family for family, brands in families.items() if len(brands) > 1]
    best = max(shared, key=lambda f: (f[0] == "price", not f[1], len(families[f]), len(f[0])), default=None)
    return tuple(families[best]) if best else ()


def family(stem: str, columns: Sequence[str]) -> dict[str, str]:
    """Each brand's column of the variable `stem`, if there are at least two."""
    found = {
        s.brand: s.column for c in columns for s in _splits(c) if s.marked and fold(s.variable) == fold(stem)
    }
    return found if len(found) > 1 else {}


def expected_column(columns: dict[str, str], brand: str) -> str:
    """What a variable's column for `brand` would be called, going by its other columns."""
    other, column = next(iter(columns.items()))
    starts = [m.start() for m in re.finditer(re.escape(other), column, re.IGNORECASE)]
    if not starts:
        return f"{column} for {brand}"
    at = starts[-1] if column.lower().endswith(other.lower()) else starts[0]
    return column[:at] + brand + column[at + len(other) :]
