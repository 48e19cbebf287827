"""Habit or taste? If households only differ in lasting tastes, the order of their purchases is irrelevant."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from brandchoice.applying.lookup import panel_of
from brandchoice.data.panel import Panel
from brandchoice.diagnostics.hypotheses import MOST_REPLICATIONS, sequential_p_value
from brandchoice.diagnostics.results import TestResult
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.fitting import FitOptions, find_maxima, split_options
from brandchoice.estimation.opening import open_problem
from brandchoice.estimation.optimiser import Job, Point, Problem, ascend
from brandchoice.estimation.search.peaks import Peak
from brandchoice.estimation.search.profile import Axis
from brandchoice.estimation.search.rough import crowding
from brandchoice.estimation.secant import quickest
from brandchoice.estimation.specification import Specification
from brandchoice.execution.progress import Progress
from brandchoice.models.likelihood import Objective
from brandchoice.models.mixed.likelihood import MixedLogit
from brandchoice.models.mixed.options import Mixed
from brandchoice.options import whole_number
from brandchoice.terms.history.lags import InitialShare

MOST_SLOPES = 10
PLACES = (0.0, 0.3, 0.6)  # on each γ's axis; nearer 1, the order hardly matters


def test_state_dependence(
    source: Estimate | Panel, formula: str | None = None, *, shuffles: int = 99, **options: Unpack[FitOptions]
) -> TestResult:
    """Compares the fit on the true order of purchases with fits on orders shuffled within households.

    Unless the model has latent classes, its brand constants and its slopes are made random.

    Args:
        source: A fit, or a panel.
        formula: The terms, if `source` is a panel.
        shuffles: The most shuffled orders to fit.
        options: Those of `fit`.

    Example:
        >>> bc.test_state_dependence(panel, "last()", shuffles=19).p_value
    """
    whole_number("shuffles", shuffles, 19, MOST_REPLICATIONS)
    settings, _, workers = split_options(options)
    if isinstance(source, Estimate):
        panel = panel_of(source, None)
        specification = replace(source.specification, **settings)
    else:
        panel, specification = source, Specification(formula or "", **settings)
    if not isinstance(panel, Panel):
        raise BrandChoiceError("Give a fit, or a panel from `bc.read` and a formula.")
    panel = panel.purchases
    if all(isinstance(term, InitialShare) or not term.looks_back for term in specification.terms.history):
        raise BrandChoiceError(
            "The test needs a term that depends on the order, such as `loyalty()` or `last()`."
        )
    if specification.model is None or isinstance(specification.model, Mixed):
        specification = _with_differences(specification, panel)
    with Progress() as progress:
        with open_problem(panel, specification, workers) as problem:
            title, differ = problem.likelihood.title, problem.likelihood.by_household
        if not differ:
            raise BrandChoiceError(
                "The test needs a model in which households differ: bc.Mixed or bc.LatentClass."
            )
        span = specification.sample(panel).span
        modelled, owner = span.modelled, np.repeat(np.arange(panel.n_households), span.n_modelled)
        random = np.random.default_rng(specification.seed)
        order = np.arange(panel.n_occasions)

        def shuffled() -> Panel:
            order[modelled] = modelled[np.argsort(owner + random.random(len(owner)))]
            return panel.select_occasions(order)

        # Every order is fitted from the same start. Taking it from an extra shuffle favours none of them,
        # so the test is exact however roughly each is fitted.
        with open_problem(shuffled(), specification, workers) as problem:
            origin = find_maxima(problem, seed=specification.seed).peaks[0]
        values: list[float] = []

        def fit_of(ordered: Panel) -> float:
            progress.show("Fitting shuffled orders", len(values) / (shuffles + 1))
            with open_problem(ordered, specification, workers) as problem:
                values.append(_best_fit(problem, origin))
            return values[-1]

        p_value, _ = sequential_p_value(fit_of(panel), (fit_of(shuffled()) for _ in range(shuffles)))
    return _result(title, values[0], tuple(values[1:]), p_value)


def _result(model: str, value: float, shuffled: tuple[float, ...], p_value: float) -> TestResult:
    gain = value - float(np.mean(shuffled))
    evidence = (
        f"{model}: the true order of purchases has a log-likelihood of {value:.1f}, {abs(gain):.1f} "
        f"{'above' if gain >= 0 else 'below'} the mean of {len(shuffled)} "
        f"shuffled orders (p = {p_value:.3f})."
    )
    meaning = (
        "The order matters, which lasting tastes can't explain. That is evidence of state dependence, such "
        "as habit, though tastes that drift over time would look the same."
        if p_value <= 0.05
        else "There is no evidence that the order matters: lasting tastes are enough to explain the repeat "
        "buying. Don't read the plain model's loyalty as an effect of past purchases, or count on "
        "promotions to last."
    )
    found = TestResult("The order of purchases doesn't matter", gain, p_value, f"{evidence}\n{meaning}")
    return replace(
        found, replications=len(shuffled), log_likelihood=value, gain=gain, shuffled=shuffled, model=model
    )


def _with_differences(specification: Specification, panel: Panel) -> Specification:
    """Where prices persist, a household's own price sensitivity makes its choices persist too."""
    plain = replace(specification, model=None, wtp=None, fixed=None, same=None, bounds=None)
    design = plain.likelihood(plain.survey(plain.sample(panel))).design
    slopes = [f.name for f in design.features if f.history is None and f.name not in specification.fixed]
    added = dict.fromkeys(["const"] * specification.constants + slopes[:MOST_SLOPES], "normal")
    model = specification.model
    if isinstance(model, Mixed):
        terms = {feature.name: feature.term for feature in design.features}
        named = {*model.random, *([specification.wtp] if "scale" in model.random else [])}
        added = {name: kind for name, kind in added.items() if not {name, terms.get(name, name)} & named}
        joint = [n for n, kind in model.random.items() if "normal" in kind and model.correlated is True]
        correlated = joint if len(joint) > 1 else model.correlated if model.correlated is not True else False
        return replace(
            specification, model=replace(model, random=added | dict(model.random), correlated=correlated)
        )
    # The test compares fits and reports no coefficient, so the unseen history would only cost time.
    return replace(specification, model=Mixed(added, draws=64, starts=1, unseen_history=False), wtp=None)


def _best_fit(problem: Problem, origin: Peak) -> float:
    likelihood, parameters = problem.likelihood, problem.likelihood.parameters
    enough = 0.5 * problem.tally.mean_weight * crowding(problem)

    highest = -np.inf

    def done(point: Point) -> bool:
        nonlocal highest
        highest = max(highest, point.evaluation.value)
        return point.rise < enough or point.evaluation.value + point.rise < highest

    def climb(place: float) -> Job[Point]:
        theta = origin.point.theta.copy()
        theta[parameters.smoothing] = [Axis.of(problem, at).gamma(place) for at in parameters.smoothing]
        bounds = problem.bounds(theta, parameters.free_except(parameters.smoothing))
        objective: Objective = likelihood
        if isinstance(likelihood, MixedLogit):
            objective = quickest(likelihood.using(int(origin.details["draws"])), problem.tally.households)
        return ascend(objective, theta, *bounds, problem.tally.weight, done, patience=3)

    return max(
        point.value for point in problem.run(map(climb, PLACES if parameters.smoothing else PLACES[:1]))
    )
