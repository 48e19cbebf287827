"""The ordinary factors of a formula: columns, categories and arithmetic on columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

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

    def evaluate(self, column: Callable[[str], Floats]) -> Floats:
        with np.errstate(all="ignore"):  # the caller names the place of any value that isn't finite
            return _evaluate(self.tree, column)


def _columns_in(node: Node) -> list[str]:
    """The columns that an expression reads. Refuses anything but arithmetic."""
    if node.kind == "name":
        return [node.value]
    known_call = node.kind == "call" and node.value in FUNCTIONS and len(node.children) == 1
    if not (known_call or node.kind in ("number", *_UNARY, *_BINARY)):
        raise BrandChoiceError(
            f"`{node.source}` isn't allowed here. Inside a function use columns, numbers, + - * / ^, "
            f"and {', '.join(FUNCTIONS)} of one argument."
        )
    return [name for child in node.children for name in _columns_in(child)]


def _evaluate(node: Node, column: Callable[[str], Floats]) -> Floats:
    if node.kind == "name":
        return column(node.value)
    if node.kind == "number":
        return np.array(float(node.value))
    parts = (_evaluate(child, column) for child in node.children)
    if node.kind in _BINARY:
        return reduce(_BINARY[node.kind], parts)
    return (FUNCTIONS[node.value] if node.kind == "call" else _UNARY[node.kind])(next(parts))
