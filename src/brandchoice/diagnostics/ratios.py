"""The likelihood-ratio test between two fits, against the distribution that their difference calls for."""

import math
from collections.abc import Iterable

import numpy as np
lazy from scipy.special import chdtrc

from brandchoice.diagnostics.results import TestResult, verdict
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.estimate import Curve, Estimate
from brandchoice.estimation.tally import CHOICES, SQUARED_WEIGHT, differing
from brandchoice.models.latent_class import LatentClass
from brandchoice.models.mixed.likelihood import MixedLogit
from brandchoice.terms.parameters import Parameter

NULL = "The smaller model"


def likelihood_ratio(small: Estimate, large: Estimate) -> TestResult:
    """Tests a model against a larger one that contains it, on the same purchases.

    Args:
        small: The fit with fewer parameters.
        large: The other.

    Example:
        >>> bc.likelihood_ratio(bc.fit(panel, "price + loyalty()"), fit).p_value
    """
    if not (isinstance(small, Estimate) and isinstance(large, Estimate)):
        raise BrandChoiceError("Give two fits, as made by `bc.fit` or `bc.load`.")
    if difference := data_difference(small, large):
        raise BrandChoiceError(f"These fits are of different data, so they can't be compared: {difference}.")
    _refuse_unless_nested(small, large)
    weight = large.mean_weight * large.n_occasions
    inflation = (
        large.totals.get(SQUARED_WEIGHT, weight) / weight if large.specification.errors != "classical" else 1
    )
    statistic = max(0.0, 2 * (large.log_likelihood - small.log_likelihood)) / inflation
    df, lost = large.n_parameters - small.n_parameters, _lost(small, large)
    edges = min(df, sum(_on_edge(small, large, each) for each in _estimated(large)))
    reference = ""
    if _classes(large) > _classes(small) or lost:
        if len(lost) != 1 or lost[0] not in large.curves or df < 2:
            cause = f"{listing(lost)} would do nothing" if lost else "another class would be empty"
            conclusion = (
                f"The likelihood ratio is {statistic:.2f}, for {df} more parameters. It has no p-value: in "
                f"the smaller model {cause}, so no χ² applies. Compare the fits by BIC."
            )
            return TestResult(NULL, statistic, math.nan, conclusion, df, log_likelihood=large.log_likelihood)
        p_value = _davies(statistic, df - 1, large.curves[lost[0]], small.log_likelihood, inflation)
        reference = f" Since {lost[0]} does nothing in the smaller model, p is Davies's upper bound."
    else:
        p_value = sum(math.comb(edges, k) / 2**edges * _tail(df - k, statistic) for k in range(edges + 1))
        if edges:
            reference = f" The reference is a mixture of χ², since {edges} of them would be on a boundary."
    conclusion = verdict(NULL, "likelihood ratio", statistic, df, p_value) + reference
    return TestResult(NULL, statistic, p_value, conclusion, df, log_likelihood=large.log_likelihood)


def data_difference(one: Estimate, other: Estimate) -> str | None:
    """How the purchases of two fits differ, if they are seen to."""
    if one.n_occasions != other.n_occasions:
        return f"one has {one.n_occasions:,} purchases and the other {other.n_occasions:,}"
    if set(one.alternatives) != set(other.alternatives):
        return "their alternatives differ"
    if not (one.totals and other.totals):  # a version 1 file has none
        return "their households differ" if one.n_households != other.n_households else None
    if not (names := differing(one.totals, other.totals)):
        return None
    words = {CHOICES: "choices", SQUARED_WEIGHT: "weights"}
    return f"their {words.get(names[0], f'values of `{names[0]}`')} differ"


def _refuse_unless_nested(small: Estimate, large: Estimate) -> None:
    if small.specification.terms.shrinkage or large.specification.terms.shrinkage:
        raise BrandChoiceError(
            "With `shrunk()` the log-likelihood includes a penalty. Compare by AIC or BIC."
        )
    if small.n_parameters >= large.n_parameters:
        raise BrandChoiceError(
            f"The first fit has {small.n_parameters} parameters and the second {large.n_parameters}. Give "
            "the smaller first. If neither contains the other, compare them by AIC or BIC."
        )
    extra = {name.casefold() for name in small.specification.variables}
    extra -= {name.casefold() for name in (*large.specification.variables, "brand", "alternative")}
    if extra or _unlike(small, large):
        lacking = f"uses {listing(sorted(extra))}" if extra else "is of another kind"
        raise BrandChoiceError(
            f"The smaller model {lacking}, so the larger doesn't contain it. Compare by BIC."
        )
    if name := _held_only_in(large, small):
        raise BrandChoiceError(
            f"The larger model restricts `{name}` as the smaller doesn't, so doesn't contain it."
        )
    noise = 3 * sum(each.details.get("simulation_error", 0.0) for each in (small, large))
    if small.log_likelihood > large.log_likelihood + noise + 0.02 * large.mean_weight:
        raise BrandChoiceError(
            "The smaller model fits better, so the larger doesn't contain it, or isn't at its best maximum."
        )


def _held_only_in(large: Estimate, small: Estimate) -> str | None:
    """A parameter that is fixed or tied in the one, and not likewise in the other."""
    own, theirs = large.likelihood.parameters, small.likelihood.parameters

    def state(name: str) -> str | float:
        """In the smaller model: its leader's name, or the value that it is held at."""
        if name not in theirs.position:
            return 0.0
        leader = theirs.entries[theirs.leader_of(name)]
        return leader.name if leader.free else leader.start

    for entry in (each for each in own.entries if not (each.free or each.spare)):
        leader = own.entries[own.leader_of(entry.name)]
        wanted = state(leader.name) if leader.free else leader.start
        known = entry.name in theirs.position or (entry.kind in ("constant", "slope") and not entry.segment)
        if known and state(entry.name) != wanted:
            return entry.name
    return None


def _unlike(small: Estimate, large: Estimate) -> bool:
    """Whether the smaller model is of a kind that the larger can't become."""
    kind = type(small.specification.model)
    plain = small.specification.model is None or small.specification.model == LatentClass(1)
    return not (plain or isinstance(large.specification.model, kind)) or (
        small.specification.has_history and not large.specification.has_history
    )


def _classes(fit: Estimate) -> int:
    return getattr(fit.specification.model, "classes", 1)


def _estimated(fit: Estimate) -> list[Parameter]:
    return [each for each in fit.likelihood.parameters.entries if each.free]


def _on_edge(small: Estimate, large: Estimate, parameter: Parameter) -> bool:
    """Whether the smaller model puts this parameter of the larger at an end of its range."""
    own, name = small.likelihood.parameters, parameter.name
    if name in own.position and (own.free[own.leader_of(name)]):
        return False
    if parameter.kind == "spread":
        assert isinstance(large.likelihood, MixedLogit)
        layout = large.likelihood.layout
        at = large.likelihood.parameters.position[name]
        diagonal = at == layout.own_spread(layout.draw[at])
        width = layout.kinds[layout.latent[at]].width_name(layout.names[layout.latent[at]])
        return bool(
            diagonal
            and not small.coef.get(width)
            and not (width in own.position and own.free[own.position[width]])
        )
    if name in own.position:
        value = own.start[own.leader_of(name)]
        return bool(np.isclose(value, [parameter.lower, parameter.upper], 0, 1e-12).any())
    if parameter.smoothing:  # `last()` is loyalty with γ = 0
        return (
            parameter.kind == "smoothing" and _stands_in(small, large, parameter) and "last" in own.position
        )
    return parameter.kind == "allocation" or (
        parameter.kind == "slope" and 0 in (parameter.lower, parameter.upper)
    )


def _stands_in(small: Estimate, large: Estimate, constant: Parameter) -> bool:
    """Whether the smaller model has, in place of this constant's term, one that the larger lacks."""
    design, others = large.likelihood.design, small.likelihood.design.features
    own = [each.feature for each in design.dynamic if constant.term in {s.term for s in each.term.smoothing}]
    replaced = [each for each in others if each.name not in design.parameters.position]
    return any(
        other.columns & feature.columns or (other.name, feature.name) == ("last", "loyalty")
        for feature in own
        for other in replaced
    )


def _lost(small: Estimate, large: Estimate) -> list[str]:
    """The larger model's parameters that have no effect once it is made the smaller."""
    own, design = small.likelihood.design.parameters, large.likelihood.design

    def in_force(names: Iterable[str]) -> bool:
        at = (own.leader_of(name) for name in names if name in own.position)
        return any(own.free[each] or own.start[each] for each in at)

    lost = []
    for at in design.parameters.smoothing:
        constant, uses = (
            design.parameters.entries[at],
            [d.feature.name for d in design.dynamic if at in d.gammas],
        )
        if not (in_force(uses) or _stands_in(small, large, constant)):
            lost.append(constant.name)
    return lost + [each.name for each in _estimated(large) if each.kind == "allocation" and not small.nests]


def _tail(df: int, statistic: float) -> float:
    return float(chdtrc(df, statistic)) if df else float(statistic < 1e-9)


def _davies(statistic: float, df: int, curve: Curve, null: float, inflation: float) -> float:
    """Davies (1987): the chance that a χ² process which moves as much as the profile gets this high."""
    roots = np.sqrt(np.maximum(2 * (np.array(curve.log_likelihood) - null) / inflation, 0.0))
    density = math.exp((df - 1) / 2 * math.log(statistic + 1e-300) - statistic / 2 - math.lgamma(df / 2))
    return min(1.0, _tail(df, statistic) + float(np.abs(np.diff(roots)).sum()) * density / 2 ** (df / 2))
