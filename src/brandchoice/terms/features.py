"""Terms to features: one column of the utility each, with categories coded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.data.names import fold
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.terms.expansion import Formula, Term, check_size
from brandchoice.terms.formula.expressions import Expression
from brandchoice.terms.grid import Grid, nothing_to_model
from brandchoice.terms.history.term import HistoryTerm
from brandchoice.terms.parameters import CONSTANTS, Parameter
from brandchoice.terms.survey import Needs, Survey
from brandchoice.terms.transforms import BoxCox

LARGEST_VALUE = 1e100  # squares of anything larger overflow


@dataclass(frozen=True)
class Feature:
    name: str
    term: str  # its name without levels: `price:brand` for `price:brand[a]`
    factors: tuple[tuple[Expression, str | None], ...]  # each with its level, if it is a category
    history: HistoryTerm | None = None
    spare: bool = False  # the level that the others are measured from, kept only so that it can be random

    @property
    def parameter(self) -> Parameter:
        history = self.history.label if self.history else None
        lower, upper = self.history.limits if self.history and not self.factors else (-np.inf, np.inf)
        return Parameter(
            self.name,
            "slope",
            self.term,
            history,
            lower=lower,
            upper=upper,
            free=not self.spare,
            spare=self.spare,
        )

    @property
    def brand(self) -> str | None:
        """Whose constant it is, in a design that has constants as features."""
        return self.factors[0][1] if self.term == CONSTANTS and self.factors else None

    @property
    def columns(self) -> set[str]:
        own = {name for expression, _ in self.factors for name in expression.columns}
        return own | set(self.history.columns if self.history else ())

    def multiplier(self, grid: Grid, survey: Survey) -> Floats:
        """(W, n) the product of the ordinary factors, with 0 in empty slots."""
        with np.errstate(all="ignore"):
            parts = [_factor_values(grid, survey, *factor) for factor in self.factors]
            values = prod(parts[1:], start=parts[0])
        if not grid.offered.all():
            values = np.where(grid.modelled(grid.offered), values, 0.0)
        if not (values.max() < LARGEST_VALUE and values.min() > -LARGEST_VALUE):
            raise self._not_finite(grid, values)
        return values

    def _not_finite(self, grid: Grid, values: Floats) -> BrandChoiceError:
        occasions, slots = np.nonzero(~(np.abs(values.T) < LARGEST_VALUE))
        at = slots[0], occasions[0]
        inputs = [
            n for each, level in self.factors if level is None and not each.levels for n in each.columns
        ]
        given = ", ".join(f"`{name}` is {grid.current(name)[at]:g}" for name in inputs)
        return BrandChoiceError(
            f"`{self.name}` is {values[at]:g} for {grid.place(*at)}{f', where {given}' * bool(given)}. "
            "Correct the value, or use a function that is defined for it."
        )


def _factor_values(grid: Grid, survey: Survey, expression: Expression, level: str | None) -> Floats:
    if level is None:
        return expression.on(grid)
    name = expression.tree.value
    if name in grid.edits:
        return grid.is_level(name, level)
    variable = grid.sample.variable(name, category=True)
    known = survey.levels[expression.label]
    codes = grid.values(variable, modelled=True)
    folded = [each.casefold() for each in variable.levels or ()]
    unseen = ~np.isin(folded, [each.casefold() for each in known])
    # Levels come from the modelled purchases. One that only the warm-up has counts as the first.
    if unseen.any() and (found := unseen[codes] & grid.modelled(grid.offered) & grid.after_warmup).any():
        raise BrandChoiceError(
            f"`{name}` has the value `{(variable.levels or ())[codes[found][0]]}`, which the model wasn't "
            "fitted on, so it has no coefficient. Recode it or leave those occasions out."
        )
    return grid.is_level(name, level)


def needs_of(*formulas: Formula) -> Needs:
    """Of the utility's formula, and then of any that describe households."""
    formula = Formula("", tuple(term for each in formulas for term in each.terms))
    formula = Formula("", (*formula.terms, *(term for each in formula.history for term in each.reads)))
    shrunk = [name for each in formulas if each.shrinkage for name in each.shrinkage.attributes]
    interactions = [term for term in formula.terms if len(term) > 1 or len(set(_columns(term))) > 1]
    interactions += [term for each in formulas[1:] for term in each.terms]
    compared = [(f"C({name})", name, True) for each in formula.expressions for name, _ in each.levels]
    return Needs(
        factors=(
            *((e.label, e.tree.value, e.as_category) for e in formula.expressions if e.tree.kind == "name"),
            *compared,
        ),
        logs=tuple((term.label, term.log_sums) for term in formula.history if isinstance(term, BoxCox)),
        columns=tuple(
            [name for term in formula.terms for name in _columns(term)]
            + [name for term in formula.history for name in (*term.columns, *term.start_columns)]
        ),
        multiplied=tuple(name for term in interactions for name in _columns(term)),
        attributes=(*(name for term in formula.history for name in term.attributes), *shrunk),
        starts=tuple(name for term in formula.history for name in term.start_columns),
    )


def _columns(term: Term) -> list[str]:
    return [name for factor in term if isinstance(factor, Expression) for name in factor.columns]


def code_features(
    formula: Formula,
    survey: Survey,
    base: str,
    constants: bool,
    keeps_spare: Callable[[Parameter, int], bool] = lambda parameter, levels: False,
) -> list[Feature]:
    """`keeps_spare` is asked about each level of a brand or an attribute that would be left out."""
    present = {frozenset(term) for term in formula.terms}
    for name, level in (pair for expression in formula.expressions for pair in expression.levels):
        if fold(level) not in map(fold, known := survey.levels[f"C({name})"]):
            raise unknown(f"value of `{name}` called", level, known)

    def spanned(rest: Term) -> bool:
        """Whether the model holds this product already, or it cancels out of the choice."""
        if frozenset(rest) in present:
            return True
        names = set(_columns(rest))
        ordinary = all(isinstance(factor, Expression) for factor in rest)
        return ordinary and (
            names <= set(survey.by_occasion) or (constants and names <= set(survey.by_alternative))
        )

    features: list[Feature] = []
    for term in formula.terms:
        options: list[list[str | None]] = []
        left_out: dict[int, str] = {}
        for at, factor in enumerate(term):
            levels = list(survey.levels.get(factor.label, ()) if isinstance(factor, Expression) else ())
            if len(levels) > 1 and spanned(tuple(other for other in term if other != factor)):
                first = base if tuple(levels) == survey.alternatives else levels[0]
                levels.remove(first)
                if set(_columns((factor,))) <= set(survey.by_alternative):
                    left_out[at] = first
            if not levels and factor.label in survey.levels and isinstance(factor, Expression):
                raise nothing_to_model()
            options.append([*levels] or [None])
        check_size(len(features) + prod(map(len, options)))
        features += [_feature(term, levels) for levels in product(*options)]
        for at, first in left_out.items():
            spares = (
                _feature(term, levels) for levels in product(*options[:at], [first], *options[at + 1 :])
            )
            features += [
                replace(f, spare=True) for f in spares if keeps_spare(f.parameter, len(options[at]) + 1)
            ]
    return features


def _feature(term: Term, levels: tuple[str | None, ...]) -> Feature:
    names, families, factors, history = [], [], [], None
    for factor, level in zip(term, levels, strict=True):
        if isinstance(factor, HistoryTerm):
            history = factor
            families.append(factor.family)
            names.append(factor.label)
        else:
            factors.append((factor, level))
            families.append(factor.label if level is None else factor.tree.value)
            names.append(factor.label if level is None else f"{factor.tree.value}[{level}]")
    return Feature(":".join(names), ":".join(families), tuple(factors), history)
