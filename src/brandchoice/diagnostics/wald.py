"""Wald tests, and estimates by the delta method, for any arithmetic on a fit's coefficients."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
lazy from scipy.special import chdtrc

from brandchoice.arrays import Floats
from brandchoice.diagnostics.results import TestResult, verdict
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.optimality import unit_diagonal
from brandchoice.estimation.uncertainty import interval
from brandchoice.options import names_of
from brandchoice.terms.formula.expressions import Expression, evaluate
from brandchoice.terms.formula.syntax import MAX_LENGTH, Node, parse_equations
from brandchoice.terms.parameters import in_class

STEP = 1e-4  # in standard errors
MOST_RESTRICTIONS = 2_000


def hypothesis(fit: Estimate, text: str | Sequence[str]) -> TestResult:
    """Tests equations in the coefficients, together, under the fit's kind of errors. The text is only parsed.

    Args:
        fit: The fitted model.
        text: Such as "feat = disp", "feat = disp = 0" or "feat = 0, price = -1". A term such as "price:brand"
            stands for each of its coefficients. An expression alone is estimated, and tested against 0.

    Example:
        >>> fit.hypothesis("-feat / price").estimates
    """
    text = ", ".join(names_of("text", text))
    if len(text) > MAX_LENGTH:
        raise BrandChoiceError(f"The hypothesis is longer than the limit of {MAX_LENGTH:,} characters.")
    terms = _terms(fit)
    trees = [
        each
        for sides in parse_equations(_quoted(text, [*fit.coef, *terms]))
        for difference in _differences(sides)
        for each in _expanded(difference, terms, fit)
    ]
    if len(trees) > MOST_RESTRICTIONS:
        raise BrandChoiceError(f"A hypothesis can have at most {MOST_RESTRICTIONS:,} equations.")
    values, vcov = _delta_method(fit, trees)
    scaled, unit = unit_diagonal(vcov)
    sizes, directions = np.linalg.eigh(scaled)
    along, kept = directions.T @ (values * unit), sizes > 1e-9
    if not kept.any() or (np.abs(along[~kept]) > 1e-6 * (1 + np.abs(along).max())).any():
        raise BrandChoiceError(
            f"`{text}` can't be tested: its equations conflict, or the model already settles them."
        )
    statistic, df = float((along[kept] ** 2 / sizes[kept]).sum()), int(kept.sum())
    edge = df == 1 and _on_edge(fit, trees[0])
    p_value = float(chdtrc(df, statistic)) / (1 + edge)
    errors = np.sqrt(np.diag(vcov))
    table = {"expression": [each.source for each in trees], "estimate": values, "std_error": errors}
    null = text if "=" in text else f"{text} = 0"
    conclusion = verdict(f"`{null}`", "Wald χ²", statistic, df, p_value)
    conclusion += " That value is at the end of its range, so the test is one-sided." * edge
    estimates = pl.DataFrame(table | dict(zip(("low", "high"), interval(values, errors), strict=True)))
    return TestResult(null, statistic, p_value, conclusion, df, estimates=estimates)


def _terms(fit: Estimate) -> dict[str, list[str]]:
    """The coefficients of each term that isn't itself the name of one."""
    terms: dict[str, list[str]] = {}
    for name in fit.maximum.names:
        meaning = fit.likelihood.meanings[name]
        if meaning.kind in ("constant", "slope"):
            for term in {meaning.term, in_class(meaning.term, meaning.segment)}:
                terms.setdefault(term, []).append(name)
    return {term: names for term, names in terms.items() if term not in fit.maximum.names}


def _quoted(text: str, names: list[str]) -> str:
    """With backticks around the names, whose own symbols would be read as arithmetic."""
    spelt = {"".join(name.split()): name for name in names if name.strip()}
    squeezed = "".join(text.split())
    present = sorted((name for key, name in spelt.items() if key in squeezed), key=len, reverse=True)
    forms = [r"\s*".join(map(re.escape, re.findall(r"\w+|\S", name))) for name in present]
    pattern = rf"`[^`]+`|(?<![\w.])({'|'.join(forms) or '(?!)'})(?![\w.\[(:])"
    return re.sub(pattern, lambda m: f"`{spelt[''.join(m[1].split())]}`" if m[1] else m[0], text)


def _differences(sides: list[Node]) -> Iterator[Node]:
    if len(sides) == 1:
        yield sides[0]
    for left, right in pairwise(sides):
        subtracted = f"({right.source})" if right.kind in ("+", "negate") else right.source
        source = left.source + f" - {subtracted}" * (right.source != "0")
        yield Node("+", "", (left, Node("negate", "", (right,))), source)


def _expanded(tree: Node, terms: dict[str, list[str]], fit: Estimate) -> list[Node]:
    """One for each coefficient of any term that it names."""
    for part in _parts(tree):
        if part.kind in (":", "compare"):
            raise unknown("coefficient", part.source, fit.coef)
    names = Expression.of(tree).columns if any(part.kind == "name" for part in _parts(tree)) else []
    if not names:
        raise BrandChoiceError(f"`{tree.source}` names no coefficient.")
    if missing := [name for name in names if name not in terms and name not in fit.maximum.names]:
        raise unknown("coefficient", missing[0], [*fit.coef, *terms])
    match sorted(set(names) & set(terms)):
        case []:
            return [tree]
        case [term]:
            return [_with(tree, term, name) for name in terms[term]]
        case several:
            raise BrandChoiceError(
                f"`{several[0]}` and `{several[1]}` are both terms. Name their coefficients."
            )


def _parts(tree: Node) -> Iterator[Node]:
    yield tree
    for child in tree.children:
        yield from _parts(child)


def _with(tree: Node, term: str, name: str) -> Node:
    value = name if (tree.kind, tree.value) == ("name", term) else tree.value
    children = tuple(_with(child, term, name) for child in tree.children)
    return replace(tree, value=value, children=children, source=tree.source.replace(term, name, 1))


def _delta_method(fit: Estimate, trees: list[Node]) -> tuple[Floats, Floats]:
    used = list(dict.fromkeys(name for tree in trees for name in Expression(tree).columns))
    at, parameters = [fit.maximum.names.index(name) for name in used], fit.likelihood.parameters
    centre, vcov = fit.maximum.estimates[at], fit.vcov[np.ix_(at, at)]
    for name, variance in zip(used, np.diag(vcov), strict=True):
        held = name in parameters.position and not parameters.free[parameters.leader_of(name)]
        if np.isnan(variance) and not held:
            raise BrandChoiceError(
                f"`{name}` is at the end of its range, where it has no standard error. Compare two fits with "
                "`bc.likelihood_ratio`."
            )
    vcov = np.nan_to_num(vcov)
    steps = STEP * np.sqrt(np.diag(vcov))
    points = dict(
        zip(
            used,
            centre[:, None] + np.hstack([0 * steps[:, None], np.diag(steps), -np.diag(steps)]),
            strict=True,
        )
    )
    found = np.array([evaluate(tree, points.__getitem__) for tree in trees])
    if not np.isfinite(found).all():
        source = trees[int(np.argmin(np.isfinite(found).all(axis=1)))].source
        raise BrandChoiceError(f"`{source}` has no finite value at these estimates.")
    up, down = np.split(found[:, 1:], 2, axis=1)
    slopes = (up - down) / (2 * steps + (steps == 0))
    covariance = slopes @ vcov @ slopes.T
    # Between tied coefficients, only rounding is left.
    noise = np.diag(covariance) < 1e-12 * (slopes**2 @ np.diag(vcov))
    return found[:, 0], covariance * np.outer(~noise, ~noise)


def _on_edge(fit: Estimate, tree: Node) -> bool:
    """Whether it puts one coefficient at an end of its range."""
    name, *others = set(Expression(tree).columns)
    meaning = fit.likelihood.meanings[name]
    if others or meaning.kind in ("scale", "nuisance"):
        return False
    ends = np.array([meaning.lower, meaning.upper])
    return bool(
        (
            np.abs(evaluate(tree, lambda _: ends)[np.isfinite(ends)])
            < 1e-5 * (meaning.kind == "allocation") + 1e-300
        ).any()
    )
