"""The text summary of a fit."""

from brandchoice.estimation.result import Fit
from brandchoice.report import wording
from brandchoice.report.tables import Table, number, paragraphs, text_table


def coefficient_table(fit: Fit) -> Table:
    fixed = {entry.name for entry in fit.likelihood.parameters.entries if not entry.free}
    rows = [
        [
            term,
            number(estimate, 7),
            "fixed" if term in fixed and se is None else number(se),
            "" if z is None else f"{z:.1f}",
            "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}",
            number(low),
            number(high),
        ]
        for term, estimate, se, z, p, low, high in fit.tidy().iter_rows()
    ]
    return ["Term", "Estimate", "Std. error", "z", "p", "95% from", "to"], rows


def maxima_table(fit: Fit) -> Table:
    names = fit.likelihood.parameters.names
    gammas = [names[at] for at in fit.likelihood.parameters.smoothing]
    shown = [name for name in fit.coef if name in gammas or f"{name}.gamma" in gammas][:6]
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
        for rank, maximum in enumerate(fit.maxima, 1)
    ]
    return ["Maximum", "Kind", "Log-likelihood", "Below best", *(["Hits"] if hits else []), *shown], rows


def summary(fit: Fit) -> str:
    title = f"{fit.likelihood.title}: {fit.specification.formula}"
    blocks = [
        paragraphs(title, wording.sample_sentence(fit), *wording.rank_sentences(fit)),
        text_table(*coefficient_table(fit)),
        paragraphs(wording.errors_sentence(fit), wording.fit_sentence(fit), *wording.memory_sentences(fit)),
    ]
    if wording.lists_maxima(fit):
        blocks.append(text_table(*maxima_table(fit), labels=2))
    return "\n\n".join([*blocks, paragraphs(*wording.model_sentences(fit), wording.proof_sentence(fit))])
