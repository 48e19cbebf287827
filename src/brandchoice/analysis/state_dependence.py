"""Habit or taste? If households only differ in lasting tastes, the order of their purchases is irrelevant."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from brandchoice.analysis.fitted import data_of
from brandchoice.analysis.hypotheses import MOST_REPLICATIONS, sequential_p_value
from brandchoice.data.arrays import ranges
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.fitting import find_maxima, open_problem
from brandchoice.estimation.optimiser import Job, Point, Problem, ascend
from brandchoice.estimation.profile import Axis
from brandchoice.estimation.progress import Progress
from brandchoice.estimation.result import Fit
from brandchoice.estimation.search import Peak
from brandchoice.estimation.specification import Specification
from brandchoice.models.mixed import Mixed
from brandchoice.models.mixed_likelihood import MixedLogit
from brandchoice.options import whole_number
from brandchoice.terms.design import term_of
from brandchoice.terms.grid import Sample
from brandchoice.terms.lags import InitialShare

MOST_SLOPES = 10
PLACES = (0.0, 0.3, 0.6)  # on each γ's axis; nearer 1, the order hardly matters


@dataclass(frozen=True)
class StateDependence:
    log_likelihood: float  # on the true order, at the best of a few values of γ
    shuffled: tuple[float, ...]  # the same on each shuffled order
    p_value: float
    model: str

    @property
    def gain(self) -> float:
        return self.log_likelihood - float(np.mean(self.shuffled))

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"gain": self.gain, "conclusion": str(self)}

    def __str__(self) -> str:
        evidence = (
            f"{self.model}: the true order of purchases has a log-likelihood of {self.log_likelihood:.1f}, "
            f"{abs(self.gain):.1f} {'above' if self.gain >= 0 else 'below'} the mean of {len(self.shuffled)} "
            f"shuffled orders (p = {self.p_value:.3f}).\n"
        )
        if self.p_value <= 0.05:
            return evidence + (
                "The order matters, which lasting tastes can't explain. That is evidence of state "
                "dependence, such as habit, though tastes that drift over time would look the same."
            )
        return evidence + (
            "There is no evidence that the order matters: lasting tastes are enough to explain the repeat "
            "buying. Don't read the plain model's loyalty as an effect of past purchases, or count on "
            "promotions to last."
        )


def test_state_dependence(
    source: Fit | Panel, formula: str | None = None, *, shuffles: int = 99, **options: Any
) -> StateDependence:
    """Compares the fit on the true order of purchases with fits on orders shuffled within households.

    Give a fit, or a panel and a formula. `options` are those of `fit`. Unless the model has latent
    classes, its brand constants and its slopes are made random where they aren't already.
    """
    whole_number("shuffles", shuffles, 19, MOST_REPLICATIONS)
    threads, _ = options.pop("threads", None), options.pop("prove", None)
    if isinstance(source, Fit):
        panel = data_of(source, None)
        specification = replace(source.specification, **options)
    else:
        panel, specification = source, Specification(formula or "", **options)
    if not isinstance(panel, Panel):
        raise BrandChoiceError("Give a fit, or a panel from `bc.read` and a formula.")
    if all(isinstance(term, InitialShare) for term in specification.terms.history):
        raise BrandChoiceError(
            "The test needs a term that depends on the order, such as `loyalty()` or `last()`."
        )
    if specification.model is None or isinstance(specification.model, Mixed):
        specification = _with_differences(specification, panel)
    with Progress() as progress:
        with open_problem(panel, specification, threads) as problem:
            title, differ = problem.likelihood.title, problem.likelihood.by_household
        if not differ:
            raise BrandChoiceError(
                "The test needs a model in which households differ: bc.Mixed or bc.LatentClass."
            )
        span = Sample.of(panel, specification.warmup, specification.period).span
        modelled = ranges(span[:, 1], span[:, 2])
        owner = np.repeat(np.arange(len(span)), span[:, 2] - span[:, 1])
        random = np.random.default_rng(specification.seed)
        order = np.arange(panel.n_occasions)

        def shuffled() -> Panel:
            order[modelled] = modelled[np.argsort(owner + random.random(len(owner)))]
            return panel.select_occasions(order)

        # Every order is fitted from the same start. Taking it from an extra shuffle favours none of them,
        # so the test is exact however roughly each is fitted.
        with open_problem(shuffled(), specification, threads) as problem:
            origin = find_maxima(problem, seed=specification.seed).peaks[0]
        values: list[float] = []

        def fit_of(ordered: Panel) -> float:
            progress.show("Fitting shuffled orders", len(values) / (shuffles + 1))
            with open_problem(ordered, specification, threads) as problem:
                values.append(_best_fit(problem, origin))
            return values[-1]

        p_value, _ = sequential_p_value(fit_of(panel), (fit_of(shuffled()) for _ in range(shuffles)))
    return StateDependence(values[0], tuple(values[1:]), p_value, title)


def _with_differences(specification: Specification, panel: Panel) -> Specification:
    """Where prices persist, a household's own price sensitivity makes its choices persist too."""
    plain = replace(specification, model=None, wtp=None, fixed=None)
    design = plain.likelihood(plain.survey(Sample.of(panel, plain.warmup, plain.period))).design
    slopes = [f.name for f in design.features if f.history is None and f.name not in specification.fixed]
    added = dict.fromkeys(["const"] * specification.constants + slopes[:MOST_SLOPES], "normal")
    model = specification.model
    if isinstance(model, Mixed):
        named = {*model.random, *([specification.wtp] if "scale" in model.random else [])}
        added = {name: kind for name, kind in added.items() if not {name, term_of(name)} & named}
        joint = [n for n, kind in model.random.items() if "normal" in kind and model.correlated is True]
        correlated = joint if len(joint) > 1 else model.correlated if model.correlated is not True else False
        return replace(
            specification, model=replace(model, random=added | dict(model.random), correlated=correlated)
        )
    # The test compares fits and reports no coefficient, so the unseen history would only cost time.
    return replace(specification, model=Mixed(added, draws=64, starts=1, unseen_history=False), wtp=None)


def _best_fit(problem: Problem, origin: Peak) -> float:
    likelihood, parameters = problem.likelihood, problem.likelihood.parameters
    objective = (
        likelihood.using(int(origin.details["draws"])) if isinstance(likelihood, MixedLogit) else likelihood
    )
    enough = 0.5 * problem.tally.mean_weight

    def climb(place: float) -> Job[Point]:
        theta = origin.point.theta.copy()
        theta[parameters.smoothing] = [Axis.of(problem, at).gamma(place) for at in parameters.smoothing]
        bounds = problem.bounds(theta, parameters.free_except(parameters.smoothing))
        return ascend(
            objective, theta, *bounds, problem.tally.weight, lambda point: point.rise < enough, patience=3
        )

    return max(
        point.value for point in problem.run(map(climb, PLACES if parameters.smoothing else PLACES[:1]))
    )
