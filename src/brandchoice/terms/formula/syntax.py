"""Formula text to a tree. Nothing in a formula is ever run as code."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from brandchoice.errors import BrandChoiceError

MAX_LENGTH = 20_000
MAX_DEPTH = 20
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
    | (?P<name>\w[\w.]*|`[^`]+`)
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<level>\[[^\[\]]+\])
    | (?P<symbol>\*\*|[=!<>]=|[-+*/:^(),=<>])
    | (?P<other>\S))""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Node:
    """`kind` is number, name, text, call, option, compare, or an operator: + * : ^ negate invert."""

    kind: str
    value: str = ""
    children: tuple[Node, ...] = ()
    source: str = field(default="", compare=False)  # as typed, without spaces or backticks
    place: slice = field(default_factory=lambda: slice(0), compare=False)  # in the formula's text


def parse(formula: str) -> Node:
    if not isinstance(formula, str):
        raise BrandChoiceError('The formula must be text, such as "price + feat + loyalty()".')
    parser = _Parser(formula if formula.strip() else "1")
    tree = parser.sum()
    if parser.peek():
        raise parser.unexpected("`+` or the end of the formula")
    return tree


def parse_equations(text: str) -> list[list[Node]]:
    """The sides of each, in arithmetic such as "a = b = 0, c / d"."""
    parser, equations = _Parser(text, arithmetic=True), list[list[Node]]()
    while not equations or parser.take(","):
        equations.append([parser.sum()])
        while parser.take("=", "=="):
            equations[-1].append(parser.sum())
    if parser.peek():
        raise parser.unexpected("`=`, `,` or its end")
    return equations


class _Parser:
    """Recursive descent. From loosest to tightest: + and -, * and /, :, a sign, ^.

    Inside a function, where + is arithmetic, a comparison is looser than all. Among terms it is as tight as
    a sign, so that `price + cost == 0` is two terms.
    """

    def __init__(self, formula: str, arithmetic: bool = False) -> None:
        if len(formula) > MAX_LENGTH:
            raise BrandChoiceError(f"The formula is longer than the limit of {MAX_LENGTH:,} characters.")
        self.arithmetic = arithmetic
        matches = list(_TOKEN.finditer(formula.rstrip()))
        self.tokens = [(str(match.lastgroup), match[str(match.lastgroup)]) for match in matches]
        self.spans = [match.span(str(match.lastgroup)) for match in matches]
        self.at = 0
        self.depth = 0

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead][1] if self.at + ahead < len(self.tokens) else ""

    def take(self, *symbols: str) -> str:
        found = self.peek() if self.peek() in symbols else ""
        self.at += bool(found)
        return found

    def unexpected(self, wanted: str) -> BrandChoiceError:
        found = f"`{self.peek()}`" if self.peek() else "its end"
        before = " ".join(text for _, text in self.tokens[max(0, self.at - 4) : self.at])
        hint = "Put a column name that has spaces or symbols in `backticks`."
        if self.peek() == "~":
            hint = "Give only the right-hand side: the choice column is named when the data is read."
        if self.peek() == "=":
            hint = "To compare two values, write `==`."
        place = f"after `{before}`" if before else "at its start"
        return BrandChoiceError(f"The formula needs {wanted} {place}, but has {found}. {hint}")

    def node(self, start: int, kind: str, value: str = "", *children: Node) -> Node:
        source = "".join(text.strip("`") for _, text in self.tokens[start : self.at])
        return Node(kind, value, children, source, slice(self.spans[start][0], self.spans[self.at - 1][1]))

    def chain(self, operand: Callable[[], Node], symbol: str, opposite: str = "", wrap: str = "") -> Node:
        start, parts = self.at, [operand()]
        while found := self.take(symbol, opposite or symbol):
            since = self.at - 1
            part = operand()
            parts.append(part if found == symbol else self.node(since, wrap, "", part))
        return parts[0] if len(parts) == 1 else self.node(start, symbol, "", *parts)

    def sum(self) -> Node:
        return self.chain(self.product, "+", "-", "negate")

    def product(self) -> Node:
        return self.chain(lambda: self.chain(self.factor, ":"), "*", "/", "invert")

    def factor(self) -> Node:
        return self.signed() if self.arithmetic else self.comparison(self.signed)

    def comparison(self, operand: Callable[[], Node]) -> Node:
        start, left = self.at, operand()
        found = self.take(*COMPARISONS)
        return self.node(start, "compare", found, left, operand()) if found else left

    def signed(self) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise BrandChoiceError(f"The formula nests deeper than the limit of {MAX_DEPTH} levels.")
        start = self.at
        if self.take("-"):
            tree = self.node(start, "negate", "", self.signed())
        else:
            tree = self.atom()
            if self.take("^", "**"):
                tree = self.node(start, "^", "", tree, self.signed())
        self.depth -= 1
        return tree

    def atom(self) -> Node:
        start = self.at
        if self.take("("):
            inner = self.comparison(self.sum)
            self.close()
            return inner
        if not self.peek() or self.tokens[self.at][0] in ("symbol", "level", "other"):
            raise self.unexpected("a column or a term")
        kind, text = self.tokens[self.at]
        self.at += 1
        if kind == "name" and self.take("("):
            return self.node(start, "call", text, *self.arguments())
        node = self.node(start, kind, text[1:-1] if text[0] in "`'\"" else text)
        if kind == "name" and self.peek() and self.tokens[self.at][0] == "level":
            self.at += 1
            level = Node("text", self.tokens[self.at - 1][1][1:-1].strip().strip("\"'"))
            return self.node(start, "compare", "==", node, level)
        return node

    def arguments(self) -> list[Node]:
        found, outside, self.arithmetic = [], self.arithmetic, True
        while self.peek() not in (")", ""):
            start = self.at
            if self.peek(1) == "=":
                self.at += 2
                found.append(self.node(start, "option", self.tokens[start][1], self.comparison(self.sum)))
            else:
                found.append(self.comparison(self.sum))
            if not self.take(","):
                break
        self.close()
        self.arithmetic = outside
        return found

    def close(self) -> None:
        if not self.take(")"):
            raise self.unexpected("`)`")


def bind_arguments(call: Node, *names: str, required: int = 0) -> dict[str, Node]:
    """A call's arguments by name, as Python would match them."""
    usage = f"It takes {', '.join(f'`{name}`' for name in names) or 'no arguments'}."
    bound: dict[str, Node] = {}
    for position, argument in enumerate(call.children):
        if argument.kind == "option":
            name, value = argument.value, argument.children[0]
        else:
            name, value = (names[position] if position < len(names) else ""), argument
        if name not in names or name in bound:
            raise BrandChoiceError(f"`{call.source}` can't take `{argument.source}`. {usage}")
        bound[name] = value
    for name in names[:required]:
        if name not in bound:
            raise BrandChoiceError(f"`{call.source}` lacks its `{name}`. {usage}")
    return bound


def word(call: Node, argument: Node) -> str:
    """An argument that must be a column name or a keyword, quoted or not."""
    if argument.kind not in ("name", "text"):
        raise BrandChoiceError(f"In `{call.source}`, `{argument.source}` must be a column name.")
    return argument.value


def calls_to(function: str, node: Node) -> list[Node]:
    if node.kind == "call" and node.value == function:
        return [node]
    return [call for child in node.children for call in calls_to(function, child)]
