"""A formula's tree to its terms, each a product of factors."""

from dataclasses import dataclass
from functools import partial, reduce

from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.terms import transforms
from brandchoice.terms.control import NAME as CONTROL
from brandchoice.terms.control import Control
from brandchoice.terms.formula.expressions import FUNCTIONS, Expression
from brandchoice.terms.formula.syntax import Node, parse
from brandchoice.terms.history import lags, loyalty, reference
from brandchoice.terms.history.term import Calls, HistoryTerm
from brandchoice.terms.shrinkage import NAME as SHRUNK
from brandchoice.terms.shrinkage import Shrinkage

MAX_COLUMNS = 1_000

Factor = Expression | HistoryTerm
Term = tuple[Factor, ...]

HISTORY_TERMS = loyalty.CALLS | lags.CALLS | reference.CALLS
UTILITY_TERMS: Calls = {
    **HISTORY_TERMS,
    **transforms.CALLS,
    CONTROL: lambda call: [_control(call)],
    SHRUNK: lambda _: (),  # it adds no column
}


@dataclass(frozen=True)
class Formula:
    text: str
    terms: tuple[Term, ...]
    shrinkage: Shrinkage | None = None

    @property
    def expressions(self) -> list[Expression]:
        return list(dict.fromkeys(f for term in self.terms for f in term if isinstance(f, Expression)))

    @property
    def history(self) -> list[HistoryTerm]:
        return list(dict.fromkeys(f for term in self.terms for f in term if isinstance(f, HistoryTerm)))

    @property
    def looks_back(self) -> bool:
        return any(term.looks_back for term in self.history)

    @property
    def controls(self) -> list[Control]:
        return [term for term in self.history if isinstance(term, Control)]


def read_formula(text: str, added: tuple[Term, ...] = (), calls: Calls = HISTORY_TERMS) -> Formula:
    tree = parse(text)
    shrinkage = Shrinkage.among(tree) if SHRUNK in calls else None
    terms = tuple(term for term in _distinct([*_terms(calls, tree), *added]) if term)
    named: dict[str, HistoryTerm] = {}
    for term in terms:
        history = [factor for factor in term if isinstance(factor, HistoryTerm)]
        if len(history) > 1:
            raise BrandChoiceError(
                f"`{history[0].label}` and `{history[1].label}` can't be multiplied. "
                "Interact such a term with ordinary columns only."
            )
        if history and named.setdefault(history[0].label, history[0]) != history[0]:
            raise BrandChoiceError(f"`{history[0].label}` appears twice, with different options. Keep one.")
    return Formula(text, terms, shrinkage)


def check_size(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise BrandChoiceError(
            f"The formula expands to {n_columns:,} columns or more, over the limit of {MAX_COLUMNS:,}. "
            "An id used as a category is the usual cause."
        )


def _terms(calls: Calls, node: Node) -> list[Term]:
    if node.kind == "+":
        return reduce(partial(_add, calls), node.children, [])
    if node.kind == ":":
        return reduce(_cross, map(partial(_terms, calls), node.children))
    if node.kind == "*":
        return reduce(
            lambda a, b: _distinct(a + b + _cross(a, b)), map(partial(_terms, calls), node.children)
        )
    if node.kind == "number" and node.value == "1":
        return [()]
    if node.kind == "call" and node.value in calls:
        return [(term,) for term in calls[node.value](node)]
    if node.kind == "call" and node.value not in (*FUNCTIONS, "C"):
        raise unknown("function", node.value, [*calls, *FUNCTIONS, "C"])
    if node.kind in ("name", "call", "compare"):
        return [(Expression.of(node),)]
    raise BrandChoiceError(
        f"`{node.source}` isn't a term. Write arithmetic inside I(), as in `I(price^2)`, and column names "
        "without quotes. To leave out the brand constants, set constants=False."
    )


def _control(call: Node) -> Control:
    given = [
        each.children[0] if each.value == "instruments" and each.children else each for each in call.children
    ]
    instruments = _distinct([term for each in given[1:] for term in _terms({}, each) if term])
    if not instruments:
        raise BrandChoiceError(
            f"`{call.source}` needs a column and then its instruments, as in `{CONTROL}(price, cost + tax)`."
        )
    return Control(Expression.of(given[0]), tuple(instruments))


def _add(calls: Calls, terms: list[Term], node: Node) -> list[Term]:
    if node.kind != "negate" or node.children[0].kind == "number":
        return _distinct(terms + _terms(calls, node))
    removed = {frozenset(term) for term in _terms(calls, node.children[0])}
    if not removed <= {frozenset(term) for term in terms}:
        raise BrandChoiceError(
            f"`{node.source}` removes a term that isn't there. For a difference of columns, write I(a - b)."
        )
    return [term for term in terms if frozenset(term) not in removed]


def _cross(left: list[Term], right: list[Term]) -> list[Term]:
    check_size(len(left) * len(right))
    return _distinct([tuple(dict.fromkeys(a + b)) for a in left for b in right])


def _distinct(terms: list[Term]) -> list[Term]:
    first_spelling: dict[frozenset[Factor], Term] = {}
    for term in terms:
        first_spelling.setdefault(frozenset(term), term)
    check_size(len(first_spelling))
    return list(first_spelling.values())
