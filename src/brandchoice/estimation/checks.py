"""Refuses models that the data can't identify, and names the cause."""

import re
from itertools import compress

import numpy as np

from brandchoice.arrays import Bools, Floats
from brandchoice.data.variables import PRICE_NAME
from brandchoice.errors import BrandChoiceError, listing
from brandchoice.estimation.optimality import flat_directions
from brandchoice.estimation.optimiser import MERGED, Point
from brandchoice.estimation.tally import Tally
from brandchoice.models.likelihood import Evaluation, penalised
from brandchoice.models.logit import by_theta
from brandchoice.terms.design import Design
from brandchoice.terms.history.loyalty import Loyalty
from brandchoice.terms.parameters import Parameters


def check_counts(design: Design, tally: Tally) -> None:
    if tally.weight <= 0:
        raise BrandChoiceError("Every modelled purchase has a weight of 0, so there is nothing to fit.")
    for term in design.formula.history:
        if tally.with_history == 0 and term.looks_back:
            raise BrandChoiceError(
                f"Every household buys only once, so loyalty and other history terms such as `{term.label}` "
                "can't be estimated. Check the household column, or drop the term."
            )
        if term.needs_warmup and tally.without_warmup == tally.households:
            raise BrandChoiceError(
                f"`{term.label}` is set to start from warm-up purchases, but no household has any. "
                "Set some aside with `warmup` or `period`."
            )
    free = [j for at, j in enumerate(design.with_constant) if design.parameters.free[at]]
    at_risk = free + [design.base] * (len(free) == len(design.alternatives) - 1)
    if not design.prior and (
        unchosen := [design.alternatives[j] for j in sorted(at_risk) if tally.chosen[j] == 0]
    ):
        raise BrandChoiceError(
            f"{listing(unchosen)} {'is' if len(unchosen) == 1 else 'are'} never chosen in the modelled "
            "purchases, so the brand constants have no finite estimate. Add `shrunk()` to the formula, "
            "drop such brands, or pool them with another."
        )


def check_rank(design: Design, sums: Evaluation) -> None:
    """`sums` are the plain logit's column sums, at any moderate θ."""
    parameters = design.parameters
    ones = np.ones(len(parameters))
    hessian = penalised(design, ones, by_theta(sums, design.jacobian(ones))).hessian
    hessian = parameters.ties.pooled_twice(hessian)
    linear = parameters.free_except(range(design.n_linear, len(parameters)))
    for at in np.flatnonzero(linear & (np.diag(hessian) == 0)):
        name = parameters.names[at]
        if at < len(design.with_constant):
            raise BrandChoiceError(f"`{name}` can't be estimated: that brand never has a rival on offer.")
        history = getattr(design.feature_at(int(at)), "history", None)
        fix = f"Interact it with something that varies, such as `{name}:price` or `{name}:brand`."
        if re.search(PRICE_NAME, name):
            fix = "Each brand needs its own price there, and not the one that was paid."
        raise BrandChoiceError(
            f"`{name}` is the same for every brand on each occasion, so it cancels out of the choice. "
            + (
                "The households' histories are too short or too even for it. Drop it."
                if history and history.looks_back
                else fix
            )
        )
    if not flat_among(parameters, hessian, parameters.free):
        return
    if names := flat_among(parameters, hessian, linear):
        raise BrandChoiceError(
            f"{listing(names, 12)} are collinear: each is a combination of the others, so their effects "
            "can't be told apart. Drop or fix one of them."
        )
    gammas = [
        n for n in flat_among(parameters, hessian, parameters.free) if not linear[parameters.position[n]]
    ]
    if others := [n for n in gammas if parameters.position[n] in parameters.of_kind("scale", "power")]:
        raise BrandChoiceError(
            f"{listing(others)} can't be estimated: its column takes too few values, or other terms already "
            "do the same. Drop it, or fix its value."
        )
    raise BrandChoiceError(
        f"{listing(gammas)} can't be estimated: the histories are too short for it to matter, or other "
        "terms already weight each earlier purchase freely. Fix it, as in `loyalty(gamma=0.8)`."
    )


def flat_among(parameters: Parameters, hessian: Floats, among: Bools) -> list[str]:
    flat = flat_directions(hessian[np.ix_(among, among)])
    return [parameters.names[at] for at in np.flatnonzero(among)[flat]]


def running_away(point: Point) -> Bools:
    """The parameters that a runaway climb was still moving."""
    effects = np.abs(point.step) * point.evaluation.spread_by_theta
    return effects > 0.02 * effects.max()


def check_finite(design: Design, best: Point) -> None:
    if best.status not in ("runaway", "unfinished"):
        return
    running = running_away(best)
    for short, long in design.twins:
        gamma, places = best.theta[long.gammas[0]], [short.position, long.position]
        opposed = running[places].all() and best.theta[places].prod() < 0
        if opposed or gamma - best.theta[short.gammas[0]] < MERGED:
            raise BrandChoiceError(
                f"The fit keeps improving as `{short.term.label}` and `{long.term.label}` merge at γ = "
                f"{gamma:.2f}, with opposite coefficients that grow without end. These data don't show two "
                "memories. Keep one term, perhaps beside `last()`, or fix one γ."
            )
    for each in design.dynamic:
        if not (running[each.position] and isinstance(each.term, Loyalty)):
            continue
        gamma = best.theta[each.gammas[0]]
        # Separation converges in value. A climb along a curved ridge just goes on.
        if best.status == "unfinished" and gamma > 0.99 and not each.term.counting:
            raise BrandChoiceError(
                f"The fit keeps improving as `{each.term.label}.gamma` rises towards 1, where its start "
                "only repeats other terms, such as the constants, so it has no finite estimate. Use "
                "`start='uniform'`, or fix γ, as in `loyalty(gamma=0.8)`."
            )
        moving = compress(design.features, running[len(design.with_constant) :])
        others = [feature.name for feature in moving if feature is not each.feature]
        if best.status == "unfinished" and gamma < 0.2 and others:
            raise BrandChoiceError(
                f"The fit keeps improving as `{each.term.label}.gamma` falls towards 0, where loyalty all "
                f"but repeats {listing(others)}, so it has no finite estimate. Write earlier choices as "
                "`lags(k)`, beside loyalty with the uniform start, or fix γ, as in `loyalty(gamma=0.8)`."
            )
    raise BrandChoiceError(
        f"The choices are separated by {listing(compress(design.parameters.names, running))}: some are "
        "predicted perfectly, so the likelihood keeps rising as the coefficients grow, and no finite "
        "estimate exists. Drop the term, pool rare brands or categories, or hold the coefficient "
        "with `fixed`."
    )
