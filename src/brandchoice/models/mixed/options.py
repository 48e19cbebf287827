"""The options of the panel mixed logit."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.kernels.draws import NORMAL
from brandchoice.models.mixed.layout import DISTRIBUTIONS, Layout, shift_name
from brandchoice.models.mixed.likelihood import MAX_DRAWS, MixedLogit
from brandchoice.models.model import Model, Settings, may_be_constant
from brandchoice.options import flag, names_of, settle, text, whole_number
from brandchoice.terms.design import Design
from brandchoice.terms.expansion import Formula, Term, read_formula
from brandchoice.terms.history.term import HistoryTerm
from brandchoice.terms.parameters import Parameter


@dataclass(frozen=True)
class Mixed(Model):
    """Coefficients that differ between households, and stay the same within one.

    Args:
        random: Maps a coefficient, or "const" for every brand's constant, to "normal", "lognormal",
            "negative lognormal", "censored normal", "uniform", "triangular" or "zero-ended triangular".
        correlated: True lets all those that are built on a normal be correlated. A list names some.
        draws: Per household, rounded up to a power of two. None takes as many as accuracy needs.
        means: Maps a random coefficient to a formula of household variables, `first()` or `initial_share()`.
        starts: How many starts to climb from. By default one, or three with γ to estimate.
        unseen_history: Allow for purchases made before the data began. False says that there were none.
        learn_from_warmup: Let warm-up purchases tell what a household's coefficients are.

    Example:
        >>> bc.fit(panel, "price", model=bc.Mixed({"price": "normal"})).coef
    """

    random: Mapping[str, str]
    correlated: bool | Sequence[str] = False
    draws: int | None = None
    means: Mapping[str, str] = field(default_factory=dict)
    starts: int | None = None
    unseen_history: bool = True
    learn_from_warmup: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.random, Mapping) and self.random):
            raise BrandChoiceError('Name the random coefficients, as in Mixed({"price": "normal"}).')
        if not isinstance(self.means, Mapping):
            raise BrandChoiceError('`means` must map names to formulas, such as {"price": "income"}.')
        random = {str(name): _distribution(kind) for name, kind in self.random.items()}
        if DISTRIBUTIONS[random.get("const", "normal")].keeps_sign:
            raise BrandChoiceError(
                f'The constants can\'t be "{random["const"]}": each is measured from the base, so its sign '
                'means nothing. Use "normal", "uniform" or "triangular".'
            )
        listed = isinstance(self.correlated, Iterable) and not isinstance(self.correlated, str)
        settle(
            self,
            random=random,
            correlated=(names_of if listed else flag)("correlated", self.correlated),
            means={name: text(f"means[{name!r}]", formula) for name, formula in self.means.items()},
            draws=None if self.draws is None else whole_number("draws", self.draws, 1, MAX_DRAWS),
            starts=None if self.starts is None else whole_number("starts", self.starts, 1, 1_000),
            unseen_history=flag("unseen_history", self.unseen_history),
            learn_from_warmup=flag("learn_from_warmup", self.learn_from_warmup),
        )

    def reports_log(self, name: str) -> bool:
        return any("lognormal" in kind and key.startswith(name) for key, kind in self.random.items())

    def holds(self, name: str, restricted: Collection[str]) -> bool:
        widths = {kind.width_name(name) for kind in DISTRIBUTIONS.values()}
        return any(key == name or key in widths or key.startswith(shift_name(name, "")) for key in restricted)

    def keeps_spare(self, parameter: Parameter, levels: int) -> bool:
        """Two levels have one difference, and a full covariance of the differences has no base either."""
        term = parameter.term
        if term not in self.random:
            return parameter.name in self.random
        kind = DISTRIBUTIONS[self.random[term]]
        joint = self.correlated if isinstance(self.correlated, bool) else term in self.correlated
        return levels > 2 and not kind.keeps_sign and not (joint and kind.shape == NORMAL)

    @property
    def _shifts(self) -> dict[str, Formula]:
        return {name: read_formula(formula) for name, formula in self.means.items() if name != "const"}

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
        constants = [kind for name, kind in self.random.items() if may_be_constant(name)]
        return feature not in self.random and not any(DISTRIBUTIONS[kind].keeps_sign for kind in constants)

    def likelihood(self, design: Design, settings: Settings) -> MixedLogit:
        layout = Layout(design, self.random, self.correlated, self._shifts, settings)
        varying = {*self.random, *(layout.parameters.entries[e].term for e in layout.random)}
        for name in self.means:
            if name not in varying:
                raise unknown("random coefficient", name, self.random)
        return MixedLogit(layout, self.draws, self.starts, settings.seed, self.learn_from_warmup)


def _distribution(kind: object) -> str:
    name = str(kind).lower().replace("_", " ").replace("-normal", "normal").replace("-", " ")
    name = {"censored": "censored normal", "censorednormal": "censored normal"}.get(name, name)
    name = re.sub("^zero (ended |bounded )?(?=triangular)", "zero-ended ", name)
    if name not in DISTRIBUTIONS:
        raise unknown("distribution", kind, DISTRIBUTIONS)
    return name
