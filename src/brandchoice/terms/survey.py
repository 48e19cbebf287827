"""What a formula needs to know about the data before it can be coded. It is saved with a fit."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.arrays import ranges
from brandchoice.data.names import fold, match, natural_key
from brandchoice.data.panel import Variable
from brandchoice.data.variables import PRICE_NAME, refuse_placeholder_prices
from brandchoice.errors import BrandChoiceError
from brandchoice.terms.grid import Grid, Sample
from brandchoice.terms.span import Span


@dataclass(frozen=True)
class Needs:
    """The questions that a formula puts to the data."""

    factors: tuple[tuple[str, str, bool], ...] = ()  # label, column, and whether written as C(column)
    columns: tuple[str, ...] = ()  # all that are read
    multiplied: tuple[str, ...] = ()  # columns in interactions
    attributes: tuple[str, ...] = ()
    starts: tuple[str, ...] = ()  # columns that start a loyalty term
    logs: tuple[tuple[str, Callable[[Grid], Floats]], ...] = ()  # each Box-Cox term, and its `log_sums`


@dataclass(frozen=True)
class Survey:
    alternatives: tuple[str, ...]
    base: str
    levels: dict[str, tuple[str, ...]]  # of each factor that is a category, in modelled purchases
    by_occasion: tuple[str, ...]  # columns that are the same for all alternatives on every occasion
    by_alternative: tuple[str, ...]  # columns that depend on the alternative alone
    attributes: dict[str, tuple[str | None, ...]]  # each alternative's level
    warmup_purchases: tuple[float, ...]  # of each alternative, weighted
    common_starts: dict[str, tuple[float, ...]]  # start columns that are the same for all households
    brand_columns: dict[str, tuple[float | str | None, ...]]  # those used from the table of attributes
    log_sums: dict[str, tuple[float, ...]] = field(default_factory=dict)
    lacking: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the alternatives without each column
    first_stages: dict[str, tuple[float, ...]] = field(default_factory=dict)  # of each control, once fitted

    def __add__(self, other: Survey) -> Survey:
        """The survey of two sets of households together."""
        attributes = {}
        for name, ours in self.attributes.items():
            pairs = list(zip(ours, other.attributes[name], strict=True))
            if any(a and b and fold(a) != fold(b) for a, b in pairs):
                raise _not_an_attribute(name)
            attributes[name] = tuple(a or b for a, b in pairs)
        labels = dict.fromkeys((*self.levels, *other.levels))
        return replace(
            self,
            levels={
                label: _union(self.levels.get(label, ()), other.levels.get(label, ())) for label in labels
            },
            by_occasion=tuple(name for name in self.by_occasion if name in other.by_occasion),
            by_alternative=tuple(name for name in self.by_alternative if name in other.by_alternative),
            attributes=attributes,
            warmup_purchases=tuple(np.add(self.warmup_purchases, other.warmup_purchases).tolist()),
            common_starts={k: v for k, v in self.common_starts.items() if other.common_starts.get(k) == v},
            log_sums={k: tuple(np.add(v, other.log_sums[k]).tolist()) for k, v in self.log_sums.items()},
            lacking={k: _union(self.lacking.get(k, v), v) for k, v in (self.lacking | other.lacking).items()},
        )

    def answers(self, needs: Needs) -> bool:
        """Whether a survey from a file is whole."""
        per_alternative = (self.attributes, self.common_starts, self.brand_columns)
        lengths = {
            len(self.warmup_purchases),
            *(len(each) for table in per_alternative for each in table.values()),
        }
        numbers = [*self.warmup_purchases, *(x for start in self.common_starts.values() for x in start)]
        categories = {label for label, _, forced in needs.factors if forced}
        return (
            lengths == {len(self.alternatives)}
            and all(abs(x) < 1e100 for x in numbers)
            and min(self.warmup_purchases) >= 0
            and set(needs.attributes) <= set(self.attributes)
            and categories <= set(self.levels) <= {label for label, _, _ in needs.factors}
            and all(self.levels.values())
            and {label: 2 for label, _ in needs.logs} == {k: len(v) for k, v in self.log_sums.items()}
            and all(abs(total) <= 750 * count for total, count in self.log_sums.values())
            and all(
                len({type(x) for x in column if x is not None}) == 1 for column in self.brand_columns.values()
            )
        )


def _union(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
    if ours == theirs:
        return ours
    levels = sorted({fold(level): level for level in (*theirs, *ours)}.values(), key=natural_key)
    with suppress(ValueError):
        levels = sorted(levels, key=float)
    return tuple(levels)


def _not_an_attribute(name: str) -> BrandChoiceError:
    return BrandChoiceError(
        f"`{name}` isn't an attribute: an alternative has more than one value of it. "
        "Loyalty to an attribute needs one value per alternative, such as its maker or size."
    )


def take_survey(sample: Sample, needs: Needs) -> Survey:
    panel = sample.panel
    variables = {label: sample.variable(name, forced) for label, name, forced in needs.factors}
    categories = {label: v for label, v in variables.items() if v.levels is not None}
    coded = [name for label, name, _ in needs.factors if label in categories]
    grains = {
        name: true_grain(sample, sample.variable(name, name in coded)) for name in {*needs.multiplied, *coded}
    }
    warmup = ranges(sample.span.begin, sample.span.first)
    assert panel.choice is not None
    for name in set(needs.columns) - set(coded):
        if match(name, panel.offers.columns) and re.search(PRICE_NAME, name):
            refuse_placeholder_prices(panel, sample.variable(name))
    weights = None if panel.weight is None else panel.weight[warmup]
    starts = {name: _common_start(sample, name) for name in needs.starts}
    return Survey(
        alternatives=panel.alternatives,
        base=panel.base,
        levels={label: _modelled_levels(sample, variable) for label, variable in categories.items()},
        by_occasion=tuple(sorted(name for name, grain in grains.items() if grain == "occasion")),
        by_alternative=tuple(sorted(name for name, grain in grains.items() if grain == "alternative")),
        attributes={name: attribute_levels(sample, name) for name in needs.attributes},
        warmup_purchases=tuple(np.bincount(panel.choice[warmup], weights, len(panel.alternatives)).tolist()),
        common_starts={name: start for name, start in starts.items() if start is not None},
        brand_columns={
            name: tuple(x if x is None or isinstance(x, str) else float(x) for x in panel.attributes[found])
            for name in needs.columns
            if (found := match(name, panel.attributes.columns))
        },
        log_sums={
            label: tuple(sum(map(sums, sample.grids(1 << 18)), np.zeros(2)).tolist())
            for label, sums in needs.logs
        },
        lacking={
            name: lacking
            for name in needs.columns
            if name not in coded and (lacking := sample.variable(name).lacking)
        },
    )


def _modelled_levels(sample: Sample, variable: Variable) -> tuple[str, ...]:
    assert variable.levels is not None
    if variable.grain == "alternative":
        return variable.levels
    span = (
        sample.span
        if variable.grain == "occasion"
        else Span(*map(sample.panel.offer_start.take, sample.span))
    )
    used = np.bincount(variable.values[span.modelled].astype(np.int64))
    return tuple(variable.levels[code] for code in np.flatnonzero(used))


def _per_alternative(sample: Sample, variable: Variable) -> np.ndarray | None:
    """One value per alternative (-1 if it is never on offer), or None if the variable is no attribute."""
    if variable.grain != "offer":
        return variable.values if variable.grain == "alternative" else None
    alternative = sample.panel.offer_alternative
    table = np.full(len(sample.panel.alternatives), -1, variable.values.dtype)
    table[alternative] = variable.values
    return table if np.array_equal(table[alternative], variable.values) else None


def true_grain(sample: Sample, variable: Variable) -> str:
    """Long data repeats household and brand columns on every row, which mustn't change their coding."""
    if variable.grain != "offer":
        return variable.grain
    changes = variable.values[1:] != variable.values[:-1]
    changes[sample.panel.offer_start[1:-1] - 1] = False
    if not changes.any():
        return "occasion"
    return "offer" if _per_alternative(sample, variable) is None else "alternative"


def attribute_levels(sample: Sample, name: str) -> tuple[str | None, ...]:
    variable = sample.variable(name, category=True)
    codes = _per_alternative(sample, variable)
    if codes is None or variable.levels is None:
        raise _not_an_attribute(name)
    return tuple(variable.levels[code] if code >= 0 else None for code in codes)


def first_values(grid: Grid, name: str) -> np.ndarray:
    """(H, J) a column at each household's first purchase, with 0 for what wasn't on offer."""
    first = grid.span.begin
    table = np.zeros((len(first), grid.n_alternatives + 1))
    table[np.arange(len(first)), grid.alternative[:, first]] = grid.numbers(name)[:, first]
    return table[:, :-1]


def _common_start(sample: Sample, name: str) -> tuple[float, ...] | None:
    tables: Iterable[np.ndarray] = (first_values(grid, name) for grid in sample.grids(1 << 18))
    common = None
    for table in tables:
        common = table[0] if common is None else common
        if (table != common).any():
            return None
    return None if common is None else tuple(common.tolist())
