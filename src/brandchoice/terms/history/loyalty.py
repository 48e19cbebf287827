"""The Guadagni-Little loyalty term: L[t] = γ L[t-1] + (1 - γ) y[t-1]."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from brandchoice.arrays import Floats, Ints
from brandchoice.errors import BrandChoiceError
from brandchoice.terms.formula.syntax import Node, bind_arguments, calls_to, parse, word
from brandchoice.terms.grid import Ahead, Grid
from brandchoice.terms.history.filter import VALUES, Filter, Form, level_codes
from brandchoice.terms.history.lags import covering_shares, unbroken_lags
from brandchoice.terms.history.term import (
    ONE_CONSTANT,
    Calls,
    Context,
    Echo,
    HistoryTerm,
    Rows,
    Smoothing,
    Spans,
)
from brandchoice.terms.survey import first_values

STARTS = ("uniform", "market", "first", "share", "last")
# At 1 the warm-up would leave no trace, and β would have no finite estimate.
HIGHEST_GAMMA_PRE = 0.999
# At γ = 1 what the unseen past leaves never fades, so it is the same thing as taste. This factor takes it
# out of the model there, and is over 0.97 up to γ = 0.9.
_FADE = (1 - Polynomial.basis(40)) ** 2
# With two derivatives: in units of β, then of δ.
_FADES = [[each.deriv(order) for order in range(3)] for each in (_FADE, _FADE // Polynomial([1, -1]))]
_ARGUMENTS = ("attribute", "gamma", "start", "gamma_pre")
_TWO_CONSTANTS: Rows = (*ONE_CONSTANT, (1,), (0, 1), None, (1, 1), None, None)


@dataclass(frozen=True)
class Loyalty(HistoryTerm):
    attribute: str | None
    gamma: Smoothing
    start: str
    gamma_pre: Smoothing | None
    # Set by `bind`.
    level_of: Ints = field(default_factory=lambda: np.zeros(1, np.int64), compare=False)
    common_start: Floats | None = field(default=None, compare=False)
    counting: bool = field(default=False, compare=False)
    repeats: tuple[str, ...] = field(default=(), compare=False)
    lag: int = field(default=1, compare=False)

    feeds_back = encloses = True

    @property
    def label(self) -> str:
        return _label(self.attribute)

    @property
    def smoothing(self) -> tuple[Smoothing, ...]:
        return (self.gamma, self.gamma_pre) if self.gamma_pre else (self.gamma,)

    @property
    def rows(self) -> Rows:
        return _TWO_CONSTANTS if self.gamma_pre and self.gamma_pre.mode == "free" else ONE_CONSTANT

    @property
    def attributes(self) -> tuple[str, ...]:
        return (self.attribute,) if self.attribute else ()

    @property
    def start_columns(self) -> tuple[str, ...]:
        return () if self.start in STARTS else (self.start,)

    @property
    def needs_warmup(self) -> bool:
        return self.start in STARTS[1:] or self.gamma_pre is not None

    def unit(self, gamma: Any) -> Any:
        """A term that is `counting` is divided by 1 - γ, and by γ for each lag that it `repeats`."""
        return (1.0 - gamma) * gamma ** (self.lag - 1) if self.counting else 1.0

    def overlap(self, gamma: Any) -> tuple[Any, list[Any]]:
        if self.lag > 1:
            return gamma ** (self.lag - 1), [gamma**k for k in range(self.lag - 1)]
        return 1.0 - gamma, [1.0] * len(self.repeats)

    @property
    def per_brand(self) -> bool:
        return bool((self.level_of == np.arange(len(self.level_of))).all())

    def is_twin_of(self, other: HistoryTerm) -> bool:
        return (
            isinstance(other, Loyalty)
            and np.array_equal(self.level_of, other.level_of)
            and self._form == other._form
        )

    @property
    def _form(self) -> tuple[object, ...]:
        pre = self.gamma_pre and (self.gamma_pre.value if self.gamma_pre.mode == "fixed" else self.label)
        return self.start, pre, self.counting, self.repeats, self.gamma.mode

    @property
    def absorbed(self) -> Floats | None:
        if not self.counting or self.common_start is None or np.ptp(self.common_start) == 0:
            return None
        return np.append(self.common_start, 0.0)[self.level_of[:-1]]

    @property
    def remembers_unseen(self) -> bool:
        return self.start in STARTS  # a column is the user's own account of that past

    def unseen_end(self, grid: Grid) -> Ints:
        """A start made from a household's warm-up takes over from the unseen past."""
        begin, anchor = grid.span.begin, grid.anchor
        replaced = (anchor > begin) & (self.start not in ("uniform", "market"))
        return np.where(replaced, begin + 1 if self.start == "first" else anchor, super().unseen_end(grid))

    def unseen_weights(self, gamma: Floats | float, age: Ints) -> Floats:
        """γ^age, in units of δ if the term counts, and faded out as γ nears 1."""
        f, df, ddf = (each(gamma) for each in _FADES[self.counting])
        g, dg, ddg = (np.power(gamma, np.maximum(age - order, 0)) for order in range(3))
        dg, ddg = age * dg, age * (age - 1) * ddg
        return np.array([f * g, df * g + f * dg, (ddf * g + f * ddg) / 2 + df * dg])

    def bind(self, context: Context) -> Loyalty:
        if context.brand_multiplier:
            raise BrandChoiceError(
                f"`{self.label}` can't be multiplied by `{context.brand_multiplier}`, which differs between "
                "brands. Interact loyalty with household or occasion variables only."
            )
        survey = context.survey
        bound = replace(self, level_of=level_codes(survey, self.attribute))
        n_levels, common = bound.level_of[-1], None
        if n_levels < 2:
            raise BrandChoiceError(f"`{self.label}` needs at least two brands or levels to be loyal to.")
        if self.start == "uniform":
            common = np.full(n_levels, 1 / n_levels)
        elif self.start == "market" and sum(survey.warmup_purchases) > 0:
            purchases = np.bincount(bound.level_of[:-1], survey.warmup_purchases, n_levels)[:n_levels]
            common = purchases / purchases.sum()
        elif self.start in survey.common_starts:
            common = bound._by_level(np.array([survey.common_starts[self.start]]))[0]
        # From a common start m, L = m + (1 - γ) S with S a discounted count of y - m. Where m cancels or
        # the constants take it up, the model in δ = β(1 - γ) is the same one, and is smooth at γ = 1.
        cancels = common is not None and (np.ptp(common) == 0 or context.absorbing_constants)
        counting = bool(cancels and context.free_coefficient and self.gamma_pre is None)
        bound = replace(bound, common_start=common, counting=counting)
        return bound._beside(context.beside) if bound.per_brand and self.gamma_pre is None else bound

    def _beside(self, others: Sequence[HistoryTerm]) -> Loyalty:
        """Near an end of γ's range loyalty may all but repeat other terms, so that β runs away along a ridge.
        With that part left to them, the model is the same one, and is smooth at that end."""
        if self.start == "uniform" and (lags := unbroken_lags(others)):
            return replace(self, repeats=lags, lag=len(lags) + 1)
        if self.start in ("share", "first") and (shares := covering_shares(others, self.start == "first")):
            return replace(self, repeats=shares, counting=True)
        return self

    def _by_level(self, values: Floats) -> Floats:
        """From (H, J) start values, where the alternatives of a level repeat its value, to (H, L)."""
        table = np.zeros((len(values), self.level_of[-1] + 1))
        for alternative, level in enumerate(self.level_of[:-1]):
            table[:, level] = np.where(values[:, alternative] != 0, values[:, alternative], table[:, level])
        return table[:, :-1]

    @property
    def _centre(self) -> Floats:
        return np.zeros(self.level_of[-1]) if self.absorbed is None else np.asarray(self.common_start)

    def prepare(self, grid: Grid) -> Filter:
        plain = Filter.of(grid, self.level_of)
        begin, first = grid.span.begin, grid.anchor
        if self.common_start is not None and self.counting:
            counts = replace(plain, damping=0.0, centre=self._centre)
            return counts.delayed(self.lag) if self.lag > 1 else counts
        if self.common_start is not None:
            return replace(plain, initial=self.common_start)
        if self.start == "share":
            own = plain.after_warmup(shares := plain.shares(begin, first))
            return replace(own, initial=0.0, centre=shares, damping=0.0) if self.counting else own
        if self.start == "last":
            return plain.after_warmup(plain.shares(np.maximum(begin, first - 1), first))
        if self.start == "first":
            second = np.minimum(begin + 1, first)
            bought = plain.shares(begin, second)
            others = (1 - bought) / (bought.shape[1] - 1)
            own = replace(plain, span=grid.span._replace(begin=second))
            if self.counting:
                return replace(own, initial=others - bought, centre=bought, damping=0.0)
            return replace(own, initial=others, initial_slope=bought - others)
        return replace(plain, initial=self._by_level(first_values(grid, self.start)))

    def started(self, prepared: Filter, gammas: Sequence[float]) -> Filter:
        """The filter that γ alone governs: after the warm-up, if that has its own constant."""
        if self.gamma_pre is None:
            return prepared
        return prepared.after_warmup(prepared.state_at(prepared.anchor, gammas[1])[:, 0])

    def recall(self, prepared: Filter, gammas: Sequence[float]) -> Floats:
        return self.started(prepared, gammas).state_at(prepared.span.first, gammas[0])[:, 0]

    def echo(self, shelves: Ahead) -> Echo:
        own_start = self.repeats[0] if self.repeats and self.lag == 1 else None
        return Echo(
            self.level_of, centre=self._centre, centred_on=own_start, damping=float(not self.counting)
        )

    def restarted(self, prepared: Filter, gamma: float, move: Callable[[Floats], Floats]) -> Filter:
        """The filter at this γ, with `move` of its start (H or 1, L) added to that start."""
        start = self.common_start if self.counting else prepared.initial + gamma * prepared.initial_slope
        change = move(np.array(start, ndmin=2))
        return replace(prepared, initial=prepared.initial + change / self.unit(gamma))

    def fill(self, prepared: Filter, gammas: Sequence[float], out: Floats) -> None:
        gamma = gammas[0]
        if self.gamma_pre is None:
            prepared.run(gamma, gamma, out)
            return
        warmed = prepared.state_at(prepared.anchor, gammas[1])
        prepared.after_warmup(warmed[:, 0]).run(gamma, gamma, out)
        # Loyalty is linear in its start, so the start's derivatives just decay, with no purchases fed in.
        for order in range(1, len(out) // 3):
            prepared.fading(warmed[:, order]).run(gamma, gamma, out[3 * order :])

    def enclose(self, prepared: Filter, spans: Spans, upward: bool, out: Floats, form: Form = VALUES) -> None:
        # Smaller numbers have tighter bounds. The third row's coefficient is never positive.
        self.started(prepared, [low for low, _ in spans]).centred.run(*spans[0], out, not upward, form)
        if len(out) > 3:
            _enclose_warmup(prepared, spans, upward, out[3:])

    def corners(self, spans: Spans) -> Floats:
        own = super().corners(spans)
        if len(self.rows) == 3:
            return own
        _, linear, square = super().corners(spans[1:])
        parts = [np.tile(own, 4), np.kron(linear, own), np.kron(square, np.outer([1, 0, 0], own[0]))]
        return np.unique(np.vstack(parts), axis=1)


def _enclose_warmup(prepared: Filter, spans: Spans, upward: bool, out: Floats) -> None:
    """The start is W0 + s W1 + s(s - k) W2 in the warm-up's constant. These are the rows of what is left of
    W1, and then one row that bounds what is left of W2."""
    _, slope, low, high = prepared.state_at(prepared.anchor, *spans[1]).swapaxes(0, 1)
    prepared.fading(slope).run(*spans[0], out, not upward)
    ends = np.empty((2, 2, *out[3:].shape))
    for rows, start in zip(ends, (low, high), strict=True):
        for row, gamma in zip(rows, spans[0], strict=True):
            prepared.fading(start).run(gamma, gamma, row)
    least, most = ends[0, :, 0].min(axis=0), ends[1, :, 0].max(axis=0)
    chosen = np.arange(len(least))[:, None] == prepared.chosen
    out[3], out[4:] = np.where(chosen == upward, least, most), 0.0


def _label(attribute: str | None) -> str:
    return f"loyalty({attribute})" if attribute else "loyalty"


def _gamma_pre(label: str, call: Node, option: Node) -> Smoothing:
    if option.kind not in ("name", "text"):
        return replace(Smoothing(label).stated_in(call, option), of_warmup=True)
    if option.value not in ("free", "iterate"):
        raise BrandChoiceError(f"In `{call.source}`, gamma_pre must be a number, 'free' or 'iterate'.")
    return Smoothing(
        label, "free" if option.value == "free" else "iterate", 0.7, HIGHEST_GAMMA_PRE, of_warmup=True
    )


def _loyalty(call: Node) -> list[Loyalty]:
    given = bind_arguments(call, *_ARGUMENTS)
    attribute = word(call, given["attribute"]) if "attribute" in given else None
    start = word(call, given["start"]) if "start" in given else "uniform"
    label = _label(attribute)
    gamma_pre = _gamma_pre(label, call, given["gamma_pre"]) if "gamma_pre" in given else None
    if gamma_pre and start in ("share", "last"):
        raise BrandChoiceError(
            f"In `{call.source}`, gamma_pre has nothing to smooth: start='{start}' already sets loyalty "
            "at the end of the warm-up. Drop one of the two."
        )
    gamma = Smoothing(label).stated_in(call, given.get("gamma"))
    return [Loyalty(attribute, gamma, start, gamma_pre)]


def with_options(formula: str, label: str | None = None, **options: str | float | None) -> str:
    """The formula with these options on its loyalty terms, or on the one named. None removes an option."""
    for call in reversed(calls_to("loyalty", parse(formula))):
        if label in (None, _loyalty(call)[0].label):
            texts = {name: formula[node.place] for name, node in bind_arguments(call, *_ARGUMENTS).items()}
            texts |= {name: "" if value is None else repr(value) for name, value in options.items()}
            listed = ", ".join(f"{name}={text}" for name, text in texts.items() if text)
            formula = f"{formula[: call.place.start]}loyalty({listed}){formula[call.place.stop :]}"
    return formula


CALLS: Calls = {"loyalty": _loyalty}
