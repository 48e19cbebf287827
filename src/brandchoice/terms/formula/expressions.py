"""The ordinary factors of a formula: columns, categories and arithmetic on columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError
from brandchoice.terms.formula.syntax import Node, bind_arguments, word

FUNCTIONS: dict[str, np.ufunc] = {
    "I": np.positive,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
}
_UNARY: dict[str, np.ufunc] = {"negate": np.negative, "invert": np.reciprocal}
_BINARY: dict[str, np.ufunc] = {"+": np.add, "*": np.multiply, "^": np.power}
_COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


class Columns(Protocol):
    def current(self, name: str) -> Floats: ...

    def is_level(self, name: str, level: str) -> Floats: ...


@dataclass(frozen=True)
class Expression:
    tree: Node
    as_category: bool = False  # written as C(column)

    @classmethod
    def of(cls, node: Node) -> Expression:
        if node.kind == "call" and node.value == "C":
            name = word(node, bind_arguments(node, "column", required=1)["column"])
            return cls(Node("name", name, source=name), as_category=True)
        if not _columns_in(node):
            raise BrandChoiceError(f"`{node.source}` uses no column, so it can't affect a choice.")
        return cls(node)

    @property
    def label(self) -> str:
        return f"C({self.tree.source})" if self.as_category else self.tree.source

    @property
    def columns(self) -> list[str]:
        return _columns_in(self.tree)

    @property
    def comparisons(self) -> list[Node]:
        return _comparisons_in(self.tree)

    @property
    def levels(self) -> list[tuple[str, str]]:
        """Each category that it compares with text, and that text."""
        return list(filter(None, map(_level_in, self.comparisons)))

    def is_linear_in(self, name: str) -> bool:
        """Whether it is this column times a number, plus a number."""
        if set(self.columns) != {name} or self.comparisons or self.as_category:
            return False
        points = np.array([-7.0, 0.5, 3.0, 1000.0])
        slopes = np.diff(evaluate(self.tree, lambda _: points)) / np.diff(points)
        return bool(np.allclose(slopes, slopes[0], atol=0.0))

    def on(self, columns: Columns) -> Floats:
        return evaluate(self.tree, columns.current, columns.is_level)


def _comparisons_in(node: Node) -> list[Node]:
    return [node] * (node.kind == "compare") + [each for c in node.children for each in _comparisons_in(c)]


def _level_in(node: Node) -> tuple[str, str] | None:
    sides = {child.kind: child.value for child in node.children}
    matches = node.kind == "compare" and node.value in ("==", "!=") and set(sides) == {"name", "text"}
    return (sides["name"], sides["text"]) if matches else None


def _columns_in(node: Node) -> list[str]:
    """The columns that an expression reads. Refuses anything but arithmetic."""
    if node.kind == "name":
        return [node.value]
    if level := _level_in(node):
        return [level[0]]
    known_call = node.kind == "call" and node.value in FUNCTIONS and len(node.children) == 1
    if not (known_call or node.kind in ("number", "compare", *_UNARY, *_BINARY)):
        raise BrandChoiceError(
            f"`{node.source}` isn't allowed here. Arithmetic takes names, numbers, + - * / ^, comparisons, "
            f"and {', '.join(FUNCTIONS)} of one argument."
        )
    return [name for child in node.children for name in _columns_in(child)]


def evaluate(
    tree: Node, value: Callable[[str], Floats], is_level: Callable[[str, str], Floats] | None = None
) -> Floats:
    if tree.kind == "name":
        return value(tree.value)
    if tree.kind == "number":
        return np.array(float(tree.value))
    if is_level and (level := _level_in(tree)):
        return is_level(*level) if tree.value == "==" else 1.0 - is_level(*level)
    parts = (evaluate(child, value, is_level) for child in tree.children)
    with np.errstate(all="ignore"):  # the caller names the place of any value that isn't finite
        if tree.kind == "compare":
            left, right = parts
            return np.where(np.isnan(left + right), np.nan, _COMPARISONS[tree.value](left, right))
        if tree.kind in _BINARY:
            return reduce(_BINARY[tree.kind], parts)
        return (FUNCTIONS[tree.value] if tree.kind == "call" else _UNARY[tree.kind])(next(parts))
