"""A fit's findings as sentences, for the text summary and the HTML page."""

import math

from brandchoice.data.names import match
from brandchoice.data.panel import CROSS_SECTION
from brandchoice.display.tables import number
from brandchoice.estimation.estimate import Estimate
from brandchoice.estimation.first_stage import WEAK
from brandchoice.estimation.proof.certificate import GAP
from brandchoice.models.mixed.options import Mixed
from brandchoice.terms.history.unseen import NAME as UNSEEN
from brandchoice.terms.parameters import in_class, limit_name

_COUNTS = ("one", "two", "three", "four", "five")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def sample_sentence(fit: Estimate) -> str:
    design, specification = fit.likelihood.design, fit.specification
    text = f"{counted(fit.n_occasions, 'purchase')} by {counted(fit.n_households, 'household')}"
    if fit.roles.household == CROSS_SECTION:
        text = f"{counted(fit.n_occasions, 'choice')}, each taken to be another person's"
    text += f", among {len(design.alternatives):,} alternatives"
    text += f" (base: {design.alternatives[design.base]})." if design.with_constant else "."
    if specification.warmup:
        text += f" The warm-up is each household's first {counted(specification.warmup, 'purchase')}."
    if specification.period:
        first, last = specification.period
        first = "the start" if first is None else first
        last = "the end" if last is None else last
        text += f" The period is {first} to {last}."
    if fit.n_without_warmup and any(term.needs_warmup for term in design.formula.history):
        text += (
            f" {counted(fit.n_without_warmup, 'household has', 'households have')} no warm-up purchase to "
            "start from: such households start uniform, or at the market's shares with start='market'."
        )
    for name, lacking in fit.survey.lacking.items():
        text += f" {name} has no values for {', '.join(lacking)}, so it counts as 0 there."
    return text


def fit_sentence(fit: Estimate) -> str:
    return (
        f"Log-likelihood {fit.log_likelihood:.6f}, AIC {fit.aic:.1f}, BIC {fit.bic:.1f}. "
        f"U² is {fit.u_squared:.3f} against a null model of {fit.null_model}."
    )


def clusters(fit: Estimate) -> str:
    specification, own = fit.specification, "person" if fit.roles.household == CROSS_SECTION else "household"
    named = [own if match(each, [fit.roles.household]) else each for each in specification.cluster]
    listed = named or [
        own,
        *["market (purchases that face the same prices)"] * bool(specification.terms.controls),
    ]
    return " and by ".join(dict.fromkeys([own] * fit.likelihood.by_household + listed))


def errors_sentence(fit: Estimate) -> str:
    text = {
        "cluster": f"Standard errors are clustered by {clusters(fit)}",
        "robust": "Standard errors are robust",
        "classical": "Standard errors are classical",
    }[fit.errors]
    if fit.errors != fit.specification.errors:
        text += ", because there are too few households to cluster"
    parameters = fit.likelihood.parameters
    on_bound = parameters.on_bound(fit.maximum.theta) & (fit.maximum.theta_vcov.diagonal() == 0)
    if on_bound.any():
        names = ", ".join(name for name, held in zip(parameters.names, on_bound, strict=True) if held)
        return f"{text}. They take as given what is at the end of its range: {names}."
    kinds = {parameters.entries[at].kind for at in parameters.smoothing}
    allowed = ["γ"] * bool(kinds - {"power"}) + ["the first stage"] * bool(fit.first_stages)
    return f"{text}." + f" They allow for {' and '.join(allowed)} being estimated." * bool(allowed)


def memory_sentences(fit: Estimate) -> list[str]:
    """What each smoothing constant means."""
    sentences = []
    for name, gamma in fit.coef.items():
        parameter = fit.likelihood.meanings[name]
        if not parameter.smoothing or parameter.kind == "power":
            continue
        term = in_class(parameter.term, parameter.segment)
        repeated = next((d.term.repeats for d in fit.likelihood.design.dynamic if d.term.label == term), ())
        if parameter.kind == "warm-up smoothing":
            meaning = f"The warm-up of {term} is smoothed with γ = {gamma:.3f}"
        elif gamma == 0 and repeated:
            meaning = (
                f"For {term} this is the limit γ = 0, where it is just one more lag and β has no finite "
                f"value. {limit_name(term)} is the weight of the purchase {len(repeated) + 1} back, and each "
                "other .delta is the whole weight of that lag"
            )
        elif gamma == 0:
            meaning = f"For {term}, only the last purchase counts (γ = 0)"
        elif gamma < 1:
            half_life = math.log(0.5) / math.log(gamma)
            meaning = f"The half-life of {term} is {half_life:.1f} purchases (γ = {gamma:.3f})"
        elif limit_name(term) in fit.coef:
            meaning = (
                f"For {term} this is the limit γ = 1, where β has no finite value: every past purchase, "
                f"however old, adds δ = {number(fit.coef[limit_name(term)])} to that brand's utility"
            )
            if repeated and limit_name(repeated[0]) in fit.coef:
                meaning += ", less that times the brand's share in the start"
        else:
            meaning = f"For {term}, γ = 1: it stays where it started, whatever is bought"
        if pieces := fit.gamma_intervals.get(name):
            ranges = " and ".join(f"{low:.3f} to {high:.3f}" for low, high in pieces)
            meaning += f". The 95% profile-likelihood interval for γ is {ranges}"
        sentences.append(meaning + ".")
    return sentences


def model_sentences(fit: Estimate) -> list[str]:
    """What is particular to nests, classes and random coefficients."""
    details, coef, sentences = fit.details, fit.coef, []
    if "simulation_error" in details and "draws" in details:
        sentences.append(
            f"With {details['draws']:,.0f} draws per household, the log-likelihood's simulation error is "
            f"{details['simulation_error']:.2f}."
        )
        if "missed_aim" in details:
            sentences[-1] += f" That misses the aim of {details['missed_aim']:.2f}. Set `draws` to try more."
    elif details:
        sentences.append(
            f"The classes' shares of households are {', '.join(f'{s:.1%}' for s in details.values())}."
        )
    if isinstance(fit.specification.model, Mixed):
        logged = [name for name, kind in fit.specification.model.random.items() if "lognormal" in kind]
        if logged:
            sentences.append(f"For {', '.join(logged)}, the mean and sd are those of the log of its size.")
    if shrinkage := fit.specification.terms.shrinkage:
        towards = (
            f"what {' and '.join(shrinkage.attributes)} suggest" if shrinkage.attributes else "their mean"
        )
        towards += "s" * (len(shrinkage.attributes) == 1)
        sentences.append(
            f"The constants are shrunk towards {towards}, with a spread of {shrinkage.sd:g} around that. The "
            "log-likelihood includes the penalty for it, so compare fits by AIC or BIC."
        )
    if UNSEEN in coef:
        sentences.append(
            f"{UNSEEN} is how far purchases made before the data began lean towards a household's own "
            "tastes. At 0 or just below, they leave no trace."
        )
    if fit.maximum.intervals:
        sentences.append(
            f"Near zero, intervals are by profile likelihood: {', '.join(fit.maximum.intervals)}."
        )
    if fit.nests:
        sentences.append("For a nest, z and p test λ = 1, which is the plain logit.")
    if fit.likelihood.design.scale:
        sentences.append(
            "A scale multiplies all utility, once for each unit of its column. Its z tests a factor of 1."
        )
    sentences += [f"These are held equal: {', '.join(group)}." for group in _tied(fit)]
    for stage in fit.first_stages:
        sentences.append(
            f"In the first stage of {stage.term}, the instruments have F = {stage.f:.1f} and a partial R² of "
            f"{stage.partial_r2:.3f}."
            + f" Under {WEAK:g} they are weak, so the estimates may be far off."
            * (stage.f < WEAK)
        )
    if unbounded := fit.maximum.unbounded:
        sentences.append(
            f"No finite estimate exists for {', '.join(unbounded)}: within that class, some choices never "
            "occur."
        )
    if high := [name for name, value in fit.nests.items() if value > 1]:
        sentences.append(
            f"{', '.join(high)} is above 1, so the data don't support that nest as closer substitutes."
        )
    if fit.likelihood.concave and len(fit.maxima) > 1 and fit.n_households > 1 and fit.feeds_back:
        sentences.append(
            "Several maxima often mean that loyalty is standing in for both habit and lasting tastes. "
            "To tell them apart, run bc.test_state_dependence(fit), or `brandchoice state-dependence`."
        )
    return sentences


def _tied(fit: Estimate) -> list[list[str]]:
    groups: dict[int, list[str]] = {}
    parameters = fit.likelihood.parameters
    for name in parameters.names if fit.specification.same else ():
        groups.setdefault(parameters.leader_of(name), []).append(name)
    return [names for names in groups.values() if len(names) > 1]


def proof_sentence(fit: Estimate) -> str:
    best = fit.maxima[0].log_likelihood
    if fit.upper_bound is None:
        return f"Not proved: a higher maximum may exist, because {fit.unproved_because}."
    within = " within the bounds" * bool(fit.specification.bounds)
    if not fit.likelihood.parameters.smoothing:
        return f"Proved: the log-likelihood is concave, so this is its only maximum{within}."
    gap, shown = fit.upper_bound - best, math.ceil(fit.upper_bound * 1e4) / 1e4
    claim = f"no parameter values{within} give a log-likelihood above {shown:.4f}"
    claim += ", up to rounding and solver tolerance"
    if gap > GAP:
        return (
            f"Partly proved: {claim}, but the search ended with a gap of {number(gap, 3)} above the best fit."
        )
    return f"Proved: {claim}, so the first maximum listed is the best to within {GAP}. {_completeness(fit)}"


def _completeness(fit: Estimate) -> str:
    if fit.complete_to is None:
        return "The proof doesn't show that the list of lower maxima is complete."
    if fit.complete_to > GAP:
        return f"No other maximum stands out by more than {number(fit.complete_to, 3)}."
    count = len(fit.maxima)
    word = _COUNTS[count - 1] if count <= len(_COUNTS) else count
    return (
        f"There {'is exactly one maximum' if count == 1 else f'are exactly {word} maxima'}, to within {GAP}."
    )


def rank_sentences(fit: Estimate) -> list[str]:
    if fit.rank == 0:
        return []
    behind = fit.maxima[0].log_likelihood - fit.log_likelihood
    return [f"These estimates are at maximum {fit.rank}, which is {number(behind)} below the best."]


def lists_maxima(fit: Estimate) -> bool:
    """Whether the model could have more than one."""
    return bool(fit.likelihood.parameters.smoothing) or not fit.likelihood.concave
