"""The summary of a fit, as text and as plain values."""

from typing import Any

from brandchoice.display.records import plain
from brandchoice.display.tables import Table, number, paragraphs, text_table
from brandchoice.estimation.estimate import Estimate
from brandchoice.report import wording


def coefficient_table(fit: Estimate, digits: int = 7) -> Table:
    parameters = fit.likelihood.parameters
    fixed = {name for name in parameters.names if not parameters.free[parameters.leader_of(name)]}
    rows = [
        [
            term,
            number(estimate, digits),
            "fixed" if term in fixed and se is None else number(se, min(digits, 4)),
            "" if z is None else f"{z:.1f}",
            "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
            *(number(end, min(digits, 4)) for end in (low, high)),
        ]
        for term, estimate, se, z, p, low, high in fit.tidy().iter_rows()
    ]
    return ["Term", "Estimate", "Std. error", "z", "p", "95% from", "to"], rows


def maxima_table(fit: Estimate) -> Table:
    entries = fit.likelihood.parameters.entries
    smoothed = {each.history for each in entries if each.smoothing and each.free}
    wanted = {e.name for e in entries if e.term in smoothed and e.free and (e.smoothing or e.kind == "slope")}
    shown = [name for name in fit.coef if name in wanted][:6]
    best, hits = fit.maxima[0].log_likelihood, not fit.likelihood.concave
    rows = [
        [
            str(rank),
            maximum.kind,
            f"{maximum.log_likelihood:.4f}",
            f"{best - maximum.log_likelihood:.4f}",
            *([str(maximum.hits)] if hits else []),
            *(number(maximum.coef[name]) for name in shown),
        ]
        for rank, maximum in enumerate(fit.maxima)
    ]
    return ["Maximum", "Kind", "Log-likelihood", "Below best", *(["Hits"] if hits else []), *shown], rows


def summary(fit: Estimate) -> str:
    title = f"{fit.likelihood.title}: {fit.specification.formula}"
    blocks = [
        paragraphs(title, wording.sample_sentence(fit), *wording.rank_sentences(fit)),
        text_table(*coefficient_table(fit)),
        paragraphs(wording.errors_sentence(fit), wording.fit_sentence(fit), *wording.memory_sentences(fit)),
    ]
    if wording.lists_maxima(fit):
        blocks.append(text_table(*maxima_table(fit), labels=2))
    return "\n\n".join([*blocks, paragraphs(*wording.model_sentences(fit), wording.proof_sentence(fit))])


_FIT_KEYS = (
    "log_likelihood", "coef", "se", "vcov", "kind", "n_occasions", "n_households", "n_parameters",
    "upper_bound", "complete_to", "unproved_because", "errors", "aic", "bic", "u_squared", "null_model",
    "null_log_likelihood", "gamma_intervals", "details", "maxima", "first_stage",
)  # fmt: skip


def fit_record(fit: Estimate) -> dict[str, Any]:
    return plain({"formula": fit.specification.formula} | {key: getattr(fit, key) for key in _FIT_KEYS})
