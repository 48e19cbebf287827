"""The coded model: from parameters and a chunk of households to the columns of the utility.

The kernels see a logit that is linear in "all columns": the J constants, the static features, and for
each dynamic feature (one with a smoothing constant to estimate) its value and its derivatives. The chain
rule from those columns to θ = (constants, features, smoothing constants) is here, for every model.
"""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from brandchoice.arrays import Floats
from brandchoice.errors import BrandChoiceError, unknown
from brandchoice.terms.chunk import Chunk
from brandchoice.terms.control import Control
from brandchoice.terms.expansion import Formula
from brandchoice.terms.features import Feature, code_features
from brandchoice.terms.grid import Grid
from brandchoice.terms.history import unseen
from brandchoice.terms.history.term import ONE_CONSTANT, Context, HistoryTerm, Smoothing
from brandchoice.terms.parameters import CONSTANTS, Parameter, Parameters, limit_name
from brandchoice.terms.restrictions import Restrictions
from brandchoice.terms.scale import Role, Scale, scale_features, scale_parameter
from brandchoice.terms.shrinkage import FIRST_SD, Prior
from brandchoice.terms.survey import Survey

Named = dict[str, np.ndarray]


@dataclass(frozen=True)
class Dynamic:
    feature: Feature
    term: HistoryTerm
    position: int  # of its coefficient in θ
    gammas: list[int]  # of its smoothing constants in θ
    rows: slice  # among the dynamic columns


class Heterogeneity:
    """What a model whose households differ asks of the design. By default, nothing."""

    unseen_history = False

    def absorbs(self, feature: str) -> bool:
        """Whether each household's constants can take up a fixed multiple of this coefficient."""
        return True

    def keeps_spare(self, parameter: Parameter, levels: int) -> bool:
        """Whether this coefficient, which the rest of its `levels` are measured from, is random too."""
        return False

    def reports_log(self, name: str) -> bool:
        """Whether what is reported for this coefficient or term may be the log of its size."""
        return False

    def holds(self, name: str, restricted: Collection[str]) -> bool:
        """Whether the coefficient is among these, or anything that the model makes of it."""
        return name in restricted


class Design:
    def __init__(
        self,
        formula: Formula,
        survey: Survey,
        base: str | None = None,
        constants: bool = True,
        restrictions: Restrictions | None = None,
        model: Heterogeneity | None = None,
        added: Sequence[Feature] = (),
        overlaps: bool = False,
        scale: Formula | None = None,
    ) -> None:
        """With `overlaps`, a term may leave a part of itself to others that it repeats."""
        self.formula, self.survey, self.restrictions = formula, survey, restrictions or Restrictions()
        model, named = model or Heterogeneity(), self.restrictions.names
        # θ must hold a restricted coefficient as it is reported, which its sign always is.
        sized = self.restrictions.sizes | set(filter(model.reports_log, named))

        def among(names: set[str], each: Parameter | Feature) -> bool:
            return model.holds(each.name, names) or each.term in names - set(self.restrictions.fixed)

        self.alternatives = survey.alternatives
        self.base = self.find_alternative(survey.base if base is None else base)
        brands = [Parameter(f"const[{name}]", "constant", CONSTANTS) for name in self.alternatives]
        spare = constants and model.keeps_spare(brands[self.base], len(brands))
        self.with_constant = [j for j in range(len(brands)) if constants and (j != self.base or spare)]
        brands[self.base] = replace(brands[self.base], free=False, spare=True)
        linear = [brands[j] for j in self.with_constant]
        self.prior = self._prior()
        free_constants = constants and not (self.prior or any(among(named, each) for each in linear))

        coded = code_features(formula, survey, self.alternatives[self.base], constants, model.keeps_spare)

        self.smoothing = _shared_smoothing(formula.history, self.restrictions.held)
        estimated = {each.name for each in self.smoothing if each.mode == "free"}
        alone = [f.history for f in coded if f.history and not (f.factors or among(named, f))]

        def bound(term: HistoryTerm) -> HistoryTerm:
            if isinstance(term, Control):
                stage = Design(Formula("", term.regressors(formula.terms)), survey, base, constants)
                return term.fitted_by(stage, survey.first_stages.get(term.label))
            uses = [feature for feature in coded if feature.history == term]
            multipliers = [name for use in uses for factor, _ in use.factors for name in factor.columns]
            may_overlap = overlaps and term in alone and len(uses) == 1
            context = Context(
                survey,
                free_coefficient=not any(among(sized, use) for use in uses),
                absorbing_constants=free_constants and model.absorbs(term.label) and not multipliers,
                brand_multiplier=next((n for n in multipliers if n not in survey.by_occasion), None),
                beside=tuple(alone) if may_overlap and estimated & {s.name for s in term.smoothing} else (),
            )
            return term.bind(context)

        terms = {term: bound(term) for term in formula.history}
        self.features = [*(replace(f, history=terms[f.history]) if f.history else f for f in coded), *added]
        linear += [feature.parameter for feature in self.features]
        self.n_linear = len(linear)
        scaling = scale_features(scale, survey) if scale else []
        self.parameters = self.restrictions.applied_to(
            [*linear, *(each.parameter for each in self.smoothing), *map(scale_parameter, scaling)]
        )
        self._lay_out_columns(scaling)
        self._pair_twins()
        self.unseen = self._add_unseen() if model.unseen_history and constants else None

    def _pair_twins(self) -> None:
        """Twins differ only in γ. The first is given the shorter memory."""
        entries, free = list(self.parameters.entries), self.parameters.free
        single = [
            each
            for each in self.dynamic
            if free[[each.position, each.gammas[0]]].all()
            and not each.feature.factors
            and self.restrictions.names.isdisjoint(
                self.parameters.names[at] for at in (each.position, *each.gammas)
            )
            and sum(other.gammas == each.gammas for other in self.dynamic) == 1
        ]
        self.twins = [(a, b) for a, b in combinations(single, 2) if a.term.is_twin_of(b.term)]
        for short, long in self.twins:
            at = short.gammas[0]
            entries[at] = replace(entries[at], start=entries[at].start * entries[long.gammas[0]].start / 1.5)
        self.parameters = Parameters(entries) if self.twins else self.parameters

    def in_order(self, theta: Floats) -> Floats:
        """The same model, with the shorter memory first in each pair of twins."""
        theta = theta.copy()
        for short, long in self.twins:
            if theta[short.gammas[0]] > theta[long.gammas[0]]:
                places = np.array([[each.position, each.gammas[0]] for each in (short, long)])
                theta[places] = theta[places[::-1]]
        return theta

    def _prior(self) -> Prior | None:
        if not (shrinkage := self.formula.shrinkage):
            return None
        if not self.with_constant:
            raise BrandChoiceError("`shrunk()` acts on the brand constants, so it needs constants=True.")
        levels = [self.survey.attributes[name] for name in shrinkage.attributes]
        return Prior(levels, len(self.alternatives), self.with_constant, shrinkage.sd or FIRST_SD)

    def _add_unseen(self) -> unseen.Unseen | None:
        fadings = []
        for at, feature in enumerate(self.features, len(self.with_constant)):
            term = feature.history
            if term and term.remembers_unseen and feature.columns <= set(self.survey.by_occasion):
                column = int(self.column_of[at]) - len(self.alternatives)
                rows = 1 if column < len(self.static) else len(ONE_CONSTANT)
                fadings.append(unseen.Fading(feature, term, at, column, [*self.gammas_of(term), at][0], rows))
        if not fadings:
            return None
        kappa = Parameter(unseen.NAME, "nuisance", lower=unseen.LOWEST, upper=unseen.HIGHEST)
        self.parameters = self.restrictions.applied_to([*self.parameters.entries, kappa])
        return unseen.Unseen(
            len(self.parameters) - 1, tuple(fadings), self.n_columns - len(self.alternatives)
        )

    def without_unseen(self) -> Design:
        """The design of the plain logit on the same chunks. Its θ is the first part of this one's."""
        plain = copy(self)
        plain.parameters = Parameters(self.parameters.entries[: self.unseen.at if self.unseen else None])
        plain.unseen = None
        return plain

    def find_alternative(self, name: object) -> int:
        folded = [each.casefold() for each in self.alternatives]
        if str(name).casefold() not in folded:
            raise unknown("alternative", name, self.alternatives)
        return folded.index(str(name).casefold())

    def positions_named(self, name: str) -> list[int]:
        """Where in θ a coefficient stands, or all those of a term: "const", "price:brand", "lags"."""
        names, entries = self.parameters.names, self.parameters.entries
        found = [
            at
            for at, each in enumerate(entries)
            if name == each.name or (name == each.term and at < self.n_linear)
        ]
        if not found:
            raise unknown("coefficient", name, [CONSTANTS] * bool(self.with_constant) + list(names))
        return found

    def feature_at(self, position: int) -> Feature | None:
        at = position - len(self.with_constant)
        return self.features[at] if 0 <= at < len(self.features) else None

    def column(self, chunk: Chunk, dynamic: Floats, position: int) -> Floats:
        """(W, n) what a constant or a feature's coefficient multiplies."""
        return self._any_column(chunk, dynamic, self.column_of[position])

    def _any_column(self, chunk: Chunk, dynamic: Floats, column: int) -> Floats:
        if column < len(self.alternatives):
            return (chunk.alternative == column).astype(np.float64)
        at = column - len(self.alternatives)
        return chunk.static[at] if at < len(self.static) else dynamic[at - len(self.static)]

    def gammas_of(self, term: HistoryTerm) -> list[int]:
        return [self.parameters.leader_of(each.name) for each in term.smoothing]

    def _lay_out_columns(self, scaling: list[Feature]) -> None:
        moving = {each.name for each in self.smoothing if each.mode != "fixed"}
        self.static: list[Feature] = []
        self.dynamic: list[Dynamic] = []
        self.n_dynamic = 0
        for feature in self.features:
            term = feature.history
            if term is None or not any(each.name in moving for each in term.smoothing):
                self.static.append(feature)
                continue
            rows = slice(self.n_dynamic, self.n_dynamic + len(term.rows))
            position = self.parameters.position[feature.name]
            self.dynamic.append(Dynamic(feature, term, position, self.gammas_of(term), rows))
            self.n_dynamic = rows.stop
        self.first_dynamic = len(self.alternatives) + len(self.static)
        self.skipped = 0 if self.with_constant else len(self.alternatives)  # columns that no derivative needs
        self.first_scaled = self.first_dynamic + self.n_dynamic
        column = {feature.name: len(self.alternatives) + k for k, feature in enumerate(self.static)}
        column |= {each.feature.name: self.first_dynamic + each.rows.start for each in self.dynamic}
        self.column_of = np.array(self.with_constant + [column[f.name] for f in self.features], np.int64)
        roles: list[Role] = list(zip(self.column_of.tolist(), range(self.n_linear), strict=True))
        roles += [
            (self.first_dynamic + each.rows.start + row, each.position, *(each.gammas[m] for m in by))
            for each in self.dynamic
            for row, by in enumerate(each.term.rows)
            if by
        ]
        at = self.parameters.of_kind("scale")
        self.scale = Scale(scaling, at, sorted(roles, key=len), self.first_scaled) if scaling else None
        roles += self.scale.roles if self.scale else []
        self.n_columns = self.first_scaled + (len(self.scale.roles) if self.scale else 0)
        values, self.slopes, self.curves = ([each for each in roles if len(each) == k] for k in (2, 3, 4))
        # The columns that have a coefficient, and where each one's stands in θ. A scale gives it two.
        self.loaded, self.loading = np.array(values, np.int64).reshape(-1, 2).T
        curved = np.zeros(self.n_columns, np.bool_)
        curved[[each[0] for each in (*values, *self.slopes)]] = True
        self.curved = curved[len(self.alternatives) :]

    @property
    def scaling(self) -> list[Feature]:
        return self.scale.features if self.scale else []

    @property
    def kinked(self) -> bool:
        return any(each.term.kinked for each in self.dynamic)

    @property
    def columns(self) -> list[str]:
        """The data's columns that the utility reads."""
        return sorted({name for feature in (*self.features, *self.scaling) for name in feature.columns})

    def pack(self, grid: Grid, traits: Floats | None = None) -> Chunk:
        alternative = grid.modelled(grid.alternative)
        static = np.empty((len(self.static), *alternative.shape))
        for column, feature in zip(static, self.static, strict=True):
            column[:] = self.static_column(grid, feature)
        return Chunk(
            static=static,
            prepared=tuple(self._prepared(grid, each) for each in self.dynamic),
            alternative=alternative,
            offered=grid.modelled(grid.offered),
            dense=grid.dense,
            chosen=grid.modelled(grid.chosen),
            weight=grid.weight,
            start=grid.start,
            warmup=grid.anchor - grid.span.begin,
            before=grid.span.n_earlier,
            given=np.zeros(grid.n_households, np.int64) + grid.given,
            exposure=self._exposure(grid),
            traits=np.empty((grid.n_households, 0)) if traits is None else traits,
            scaling=self.scale.pack(grid, self.survey) if self.scale else None,
        )

    def _exposure(self, grid: Grid) -> Floats:
        fadings, chosen = self.unseen.fadings if self.unseen else (), grid.modelled(grid.chosen)
        exposure = np.empty((len(fadings), len(chosen)))
        for row, each in zip(exposure, fadings, strict=True):
            row[:] = grid.since(each.term.unseen_end(grid)) < 0
            if each.feature.factors:
                row *= each.feature.multiplier(grid, self.survey)[chosen, np.arange(len(chosen))]
        return exposure

    def repack(self, chunk: Chunk, grid: Grid) -> Chunk:
        """The chunk of an edited grid, redoing only the features that read an edited column."""
        static = np.empty_like(chunk.static)
        for k, feature in enumerate(self.static):
            stale = feature.columns & set(grid.edits)
            static[k] = self.static_column(grid, feature) if stale else chunk.static[k]
        prepared = tuple(
            self._prepared(grid, each) if each.feature.columns & set(grid.edits) else old
            for each, old in zip(self.dynamic, chunk.prepared, strict=True)
        )
        return replace(chunk, static=static, prepared=prepared)

    def _prepared(self, grid: Grid, each: Dynamic) -> tuple[Any, Floats | None]:
        return each.term.prepare(grid), each.feature.multiplier(
            grid, self.survey
        ) if each.feature.factors else None

    def feature_values(self, chunk: Chunk, theta: Floats, positions: list[int]) -> list[Floats]:
        needed = any(each.position in positions for each in self.dynamic)
        dynamic = self.dynamic_columns(chunk, theta) if needed else chunk.static[:0]
        values = [self.column(chunk, dynamic, at) for at in positions]
        if self.scale and chunk.scaling is not None:
            return [each * self.scale.factor(chunk.scaling, theta) for each in values]
        return values

    def static_column(self, grid: Grid, feature: Feature) -> Floats:
        term = feature.history
        if term is None:
            return feature.multiplier(grid, self.survey)
        rows = np.empty((len(term.rows), *grid.shape))
        term.fill(term.prepare(grid), self.parameters.start[self.gammas_of(term)].tolist(), rows)
        return rows[0] * feature.multiplier(grid, self.survey) if feature.factors else rows[0]

    def dynamic_columns(self, chunk: Chunk, theta: Floats, scaled: bool = True) -> Floats:
        end = self.n_columns if scaled else self.first_scaled
        out = np.empty((end - self.first_dynamic, *chunk.alternative.shape))
        for each, (prepared, multiplier) in zip(self.dynamic, chunk.prepared, strict=True):
            each.term.fill(prepared, [float(theta[at]) for at in each.gammas], out[each.rows])
            if multiplier is not None:
                out[each.rows] *= multiplier
        if self.scale and scaled:
            sources = np.array([self._any_column(chunk, out, column) for column in self.scale.sources])
            self.scale.fill(chunk, theta, sources, out[self.n_dynamic :])
        return out

    def unseen_weights(self, chunk: Chunk, theta: Floats) -> Floats:
        """(n, K) each column's weight on the unseen past, with no columns in a design without one."""
        if not self.unseen:
            return np.empty((len(chunk.chosen), 0))
        weights, count = self.unseen.weights(chunk, theta), len(self.alternatives)
        if self.scale:
            places = np.array(self.scale.sources) - count
            sources = weights.T[np.maximum(places, 0)] * (places >= 0)[:, None]
            self.scale.fill(chunk, theta, sources, weights.T[self.first_scaled - count :])
        return weights

    def coefficients(self, theta: Floats) -> Floats:
        """The coefficient of each of all columns."""
        coef = np.zeros(self.n_columns)
        coef[self.loaded] = theta[self.loading]
        return coef

    def jacobian(self, theta: Floats) -> Floats:
        """(all columns, θ): a move in θ changes the utility as this change in the coefficients would."""
        jacobian = np.zeros((self.n_columns, len(self.parameters)))
        jacobian[self.loaded, self.loading] = 1.0
        for column, coefficient, gamma in self.slopes:
            jacobian[column, gamma] = theta[coefficient]
        return jacobian

    def curvature(self, theta: Floats, score: Floats) -> Floats:
        """(θ, θ) the part of the Hessian that comes from the utility's own second derivatives."""
        half = np.zeros((len(self.parameters),) * 2)
        for column, coefficient, gamma in self.slopes:
            half[coefficient, gamma] += score[column]
        for column, coefficient, gamma, other in self.curves:
            half[gamma, other] += theta[coefficient] * score[column]
        return half + half.T

    def report(self, theta: np.ndarray, spares: bool = False) -> Named:
        """The coefficients as users know them. θ is (P, ...) and may be complex, for derivatives."""
        position = self.parameters.position
        named: Named = {}
        constants = theta[: len(self.with_constant)]
        for feature in self.features:
            term, value = feature.history, theta[position[feature.name]]
            named |= self.on_users_scale(feature, feature.name, value, theta)
            if term and term.absorbed is not None and not self.at_limit(feature, theta):
                constants = constants - np.multiply.outer(self.absorbed_shift(term), named[feature.name])
            named |= {each.name: theta[position[each.name]] for each in (term.smoothing if term else ())}
        named |= self._without_overlaps(theta)
        named |= {each.name: np.exp(theta[position[each.name]]) for each in self.scaling}
        named |= {unseen.NAME: theta[self.unseen.at]} if self.unseen else {}
        named |= dict(zip(self.parameters.names, constants, strict=False))
        source = self.parameters.by_reported_name
        return {name: value for name, value in named.items() if spares or not source[name].spare}

    def _without_overlaps(self, theta: np.ndarray) -> Named:
        """The coefficients that took over a part of another term. At its limit they are infinite too."""
        position, named = self.parameters.position, dict[str, np.ndarray]()
        for each in (each for each in self.dynamic if each.term.repeats):
            rest, weights = each.term.overlap(theta[each.gammas[0]])
            for name, weight in zip(each.term.repeats, weights, strict=True):
                own = theta[position[name]]
                if self._at_end(each, theta):
                    named |= {name: np.copysign(np.inf, -theta[each.position].real), limit_name(name): own}
                elif limit_name(name) not in named:
                    named[name] = named.get(name, own) - theta[each.position] * weight / rest
        return named

    def _at_end(self, each: Dynamic, theta: np.ndarray) -> bool:
        return bool(np.all(each.term.overlap(theta[each.gammas[0]].real)[0] <= 0.0))

    def from_plain(self, theta: np.ndarray, back: bool = False) -> np.ndarray:
        """This design's θ from that of the one without `overlaps`. The way `back` fails at a limit."""
        moved, position = theta.copy(), self.parameters.position
        for each in (each for each in self.dynamic if each.term.repeats):
            rest, weights = each.term.overlap(theta[each.gammas[0]])
            if back and self._at_end(each, theta):
                raise BrandChoiceError(
                    f"This needs a finite coefficient for `{each.term.label}`, but the fit is at a limit. "
                    "Use another of its maxima, or fix γ."
                )
            plain = theta[each.position] / rest if back else theta[each.position]
            moved[each.position] = plain if back else plain * rest
            for name, weight in zip(each.term.repeats, weights, strict=True):
                moved[position[name]] += (-plain if back else plain) * weight
        return moved

    def absorbed_shift(self, term: HistoryTerm) -> Floats:
        """What each constant in θ has taken up, per unit of the term's β."""
        assert term.absorbed is not None
        return term.absorbed[self.with_constant] - term.absorbed[self.base]

    def unit(self, feature: Feature | None, theta: np.ndarray) -> Any:
        """A feature's coefficient in θ for each unit of the one that is reported."""
        term = feature.history if feature else None
        return term.unit(theta[self.gammas_of(term)[0]]) if term and term.smoothing else 1.0

    def at_limit(self, feature: Feature | None, theta: np.ndarray) -> bool:
        return bool(np.all(self.unit(feature, theta.real) <= 0.0))

    def on_users_scale(
        self, feature: Feature | None, name: str, value: np.ndarray, theta: np.ndarray
    ) -> Named:
        """At the limit the reported coefficient is infinite, so the one in θ is given beside it."""
        if self.at_limit(feature, theta):
            return {name: np.copysign(np.inf, value.real), limit_name(name): value}
        return {name: value / self.unit(feature, theta)}


def _shared_smoothing(terms: list[HistoryTerm], fixed: Mapping[str, float]) -> list[Smoothing]:
    shared: dict[str, Smoothing] = {}
    for each in (each for term in terms for each in term.smoothing):
        if each.name in fixed and each.mode != "fixed":
            each = each.fixed_at(fixed[each.name], f"`{each.name}`, where it is fixed,")
        known = shared.setdefault(each.name, each)
        if each.mode == "fixed":
            earlier = known.value if known.mode == "fixed" else each.value
            if {earlier, fixed.get(each.name, earlier)} != {each.value}:
                raise BrandChoiceError(f"`{each.name}` is fixed at two different values. Give it one.")
            shared[each.name] = each
    return list(shared.values())
