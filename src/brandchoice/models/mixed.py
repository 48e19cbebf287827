"""The options of the panel mixed logit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.models.mixed_likelihood import MixedLogit
from brandchoice.models.mixing import DISTRIBUTIONS, Layout
from brandchoice.models.model import Model, Settings
from brandchoice.options import settle, whole_number
from brandchoice.terms.design import Design
from brandchoice.terms.formula import Formula, Term, read_formula
from brandchoice.terms.history import HistoryTerm

MAX_DRAWS = 1 << 17


@dataclass(frozen=True)
class Mixed(Model):
    """Coefficients that differ between households, and stay the same within one.

    Args:
        random: Maps a coefficient, or "const" for all brand constants, to "normal", "lognormal",
            "negative lognormal", "censored normal", "uniform" or "triangular".
        correlated: Let those that are built on a normal be correlated.
        draws: Per household, rounded up to a power of two. None takes as many as accuracy needs.
        means: Maps a random coefficient to a formula of household variables, `first()` or `initial_share()`.
        starts: How many starts to climb from. By default one, or three with γ to estimate.
    """

    random: Mapping[str, str]
    correlated: bool = False
    draws: int | None = None
    means: Mapping[str, str] = field(default_factory=dict)
    starts: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.random, Mapping) and self.random and isinstance(self.means, Mapping)):
            raise BrandChoiceError('Name the random coefficients, as in Mixed({"price": "normal"}).')
        random = {str(name): _distribution(kind) for name, kind in self.random.items()}
        for name in self.means:
            if name not in random:
                raise unknown("random coefficient", name, random)
        settle(
            self,
            random=random,
            correlated=bool(self.correlated),
            means=dict(self.means),
            draws=None if self.draws is None else whole_number("draws", self.draws, 1, MAX_DRAWS),
            starts=None if self.starts is None else whole_number("starts", self.starts, 1, 1_000),
        )

    @property
    def _shifts(self) -> dict[str, Formula]:
        return {name: read_formula(text) for name, text in self.means.items() if name != "const"}

    @property
    def household_formulas(self) -> list[Formula]:
        return list(self._shifts.values())

    @property
    def added_terms(self) -> tuple[Term, ...]:
        """A constant's mean is just more utility: by brand for a column, in one term for a choice."""
        [brand] = read_formula("alternative").terms
        terms = read_formula(self.means.get("const", "")).terms
        return tuple(
            term if any(isinstance(f, HistoryTerm) for f in term) else term + brand for term in terms
        )

    def absorbs(self, feature: str) -> bool:
        constants = [kind for name, kind in self.random.items() if name.startswith("const")]
        return feature not in self.random and all(DISTRIBUTIONS[kind].link == 0 for kind in constants)

    def likelihood(self, design: Design, settings: Settings) -> MixedLogit:
        layout = Layout(design, self.random, self.correlated, self._shifts, settings)
        return MixedLogit(layout, self.draws, self.starts, settings.seed)


def _distribution(kind: object) -> str:
    name = str(kind).lower().replace("_", " ").replace("-normal", "normal").replace("-", " ")
    name = {"censored": "censored normal", "censorednormal": "censored normal"}.get(name, name)
    if name not in DISTRIBUTIONS:
        raise unknown("distribution", kind, DISTRIBUTIONS)
    return name
