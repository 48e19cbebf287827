"""Tests of γ = 0, γ = 1 and no loyalty.

None of the three likelihood ratios is χ²: γ = 0 and γ = 1 are on the boundary, and without loyalty γ isn't
identified. So each is compared with its own distribution on panels simulated from the restricted fit.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from brandchoice.applying.lookup import loyalty_term, panel_of, require_plain_logit
from brandchoice.arrays import Floats
from brandchoice.data.panel import Panel
from brandchoice.diagnostics.results import TestResult
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.fitting import find_maxima
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.search.peaks import search
from brandchoice.estimation.specification import Specification
from brandchoice.execution.progress import Progress
from brandchoice.options import whole_number
from brandchoice.simulation.simulator import redraw_choices
from brandchoice.terms.history.loyalty import Loyalty

ENOUGH_EXCEEDANCES = 10
MOST_REPLICATIONS = 100_000


def sequential_p_value(observed: float, simulated: Iterable[float]) -> tuple[float, int]:
    """A Monte Carlo p-value and the draws it took. Besag and Clifford's rule stops once the answer is
    clearly large, and the test keeps its exact size."""
    exceedances = count = 0
    for count, statistic in enumerate(simulated, 1):
        exceedances += statistic >= observed - 1e-7
        if exceedances == ENOUGH_EXCEEDANCES:
            return exceedances / count, count
    return (exceedances + 1) / (count + 1), count


def test_gamma(
    fit: Estimate,
    value: float,
    panel: Panel | None = None,
    *,
    term: str | None = None,
    replications: int = 199,
    seed: int = 0,
) -> TestResult:
    """Tests that a loyalty term's γ has some value.

    Args:
        fit: A plain logit.
        value: 0 is a first-order Markov model, and 1 has no decay.
        panel: The data that was fitted, if the fit holds none.
        term: Which loyalty term, such as "loyalty(size)". The first by default.
        replications: The most panels to simulate.
        seed: The seed of those panels.

    Example:
        >>> bc.test_gamma(fit, 0, replications=19).p_value
    """
    panel, loyalty = panel_of(fit, panel), _estimated_term(fit, term)
    restricted = replace(fit.specification, fixed={**fit.specification.fixed, loyalty.gamma.name: value})
    meaning = {0: " (first-order Markov)", 1: " (no decay)"}.get(value, "")  # type: ignore[call-overload]
    result, named = _bootstrap(fit, panel, restricted, f"γ = {value:g}{meaning}", replications, seed)
    if value != 0 or loyalty.label not in named:
        return result
    rivals = int(loyalty.level_of[-1]) - 1
    repeat = 1 / (1 + rivals * math.exp(-named[loyalty.label]))
    conclusion = f"{result.conclusion} It implies a repeat probability of q = {repeat:.3f}."
    return replace(result, repeat_probability=repeat, conclusion=conclusion)


def test_no_loyalty(
    fit: Estimate,
    panel: Panel | None = None,
    *,
    term: str | None = None,
    replications: int = 199,
    seed: int = 0,
) -> TestResult:
    """Tests that a loyalty term's coefficient is 0.

    Args:
        fit: A plain logit.
        panel: The data that was fitted, if the fit holds none.
        term: Which loyalty term, such as "loyalty(size)". The first by default.
        replications: The most panels to simulate.
        seed: The seed of those panels.

    Example:
        >>> bc.test_no_loyalty(fit, replications=19).p_value
    """
    panel, loyalty = panel_of(fit, panel), loyalty_term(fit, term)
    require_plain_logit(fit, "This test")
    uses = [feature.name for feature in fit.likelihood.design.features if feature.history == loyalty]
    if any(name in fit.specification.fixed for name in uses):
        raise BrandChoiceError(f"`{loyalty.label}` is fixed in this fit, so there is nothing to test.")
    idle = {each.name: 0.5 for each in loyalty.smoothing if each.mode != "fixed"}
    freed = fit.specification.freeing([*uses, *idle])
    restricted = replace(freed, fixed={**idle, **fit.specification.fixed, **dict.fromkeys(uses, 0.0)})
    return _bootstrap(fit, panel, restricted, "No loyalty (β = 0)", replications, seed)[0]


def _estimated_term(fit: Estimate, label: str | None) -> Loyalty:
    loyalty, parameters = loyalty_term(fit, label), fit.likelihood.parameters
    require_plain_logit(fit, "This test")
    if not parameters.free[parameters.leader_of(loyalty.gamma.name)]:
        raise BrandChoiceError(f"`{loyalty.gamma.name}` is fixed in this fit, so there is nothing to test.")
    return loyalty


def _bootstrap(
    fit: Estimate, panel: Panel, restricted: Specification, null: str, replications: int, seed: int
) -> tuple[TestResult, dict[str, float]]:
    whole_number("replications", replications, 19, MOST_REPLICATIONS)
    with open_problem(panel, restricted) as problem:
        likelihood = problem.likelihood
        best = find_maxima(problem, profiles=False).best
    statistic = max(0.0, 2 * (_best_value(panel, fit.specification, fit.maxima[0].theta) - best.value))
    sample = restricted.sample(panel)

    def simulated(progress: Progress) -> Iterator[float]:
        for done in range(0, replications, 16):
            batch = whole_number("seed", seed, 0, 2**40) * 2**20 + done
            for choice in redraw_choices(likelihood, best.theta, sample, 16, batch)[: replications - done]:
                progress.show(f"Testing {null}", done / replications)
                drawn = replace(panel, choice=choice)
                free = _best_value(drawn, fit.specification, best.theta)
                yield max(0.0, 2 * (free - _best_value(drawn, restricted, best.theta)))

    with Progress() as progress:
        p_value, count = sequential_p_value(statistic, simulated(progress))
    named = {name: float(value) for name, value in likelihood.report(best.theta).items()}
    verdict = "is" if p_value <= 0.05 else "isn't"
    conclusion = (
        f"{null} {verdict} rejected at the 5% level: likelihood ratio "
        f"{statistic:.2f}, p = {p_value:.3f} from {count} simulated panels."
    )
    return TestResult(null, statistic, p_value, conclusion, replications=count), named


def _best_value(panel: Panel, specification: Specification, near: Floats) -> float:
    """The supremum of the log-likelihood, which exists even where a simulated panel has no estimate."""
    with open_problem(panel, specification) as problem:
        design = problem.likelihood.design
        parameters = problem.likelihood.parameters
        if any(each.mode == "iterate" for each in design.smoothing):
            return find_maxima(problem, profiles=False).best.value
        start = parameters.start
        reused = parameters.free_except(each.position for each in design.dynamic)
        start[reused] = near[reused]
        return search(problem, start, profiles=False).best.value
