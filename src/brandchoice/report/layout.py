"""What the reports of a `Fit` and of a `Demand` share."""

from collections.abc import Sequence

import polars as pl

from brandchoice.data.overview import overview
from brandchoice.data.panel import Panel
from brandchoice.display.sections import Section, template
from brandchoice.display.tables import Table
from brandchoice.estimation.estimate import Estimate
from brandchoice.files import PathLike, atomic_output
from brandchoice.report import wording
from brandchoice.report.summary import coefficient_table, maxima_table
lazy from brandchoice.report.figures import svg_of
lazy from brandchoice.report.plan_plots import Decision, plot_decision
lazy from brandchoice.report.profile_plot import plot_profile

MOST_BRANDS = 12  # in a matrix of elasticities; past that, only own effects are shown
DIGITS = 3  # of a coefficient
TITLES = {
    "Pricing": "The best prices",
    "Plan": "The promotion calendar",
    "Delistings": "What delisting would cost",
    "Assortment": "The best range",
    "Launch": "The new item",
    "Coupons": "Whom to send a coupon",
    "Replies": "If rivals reply",
    "Equilibrium": "Makers' prices in equilibrium",
}


def estimate_sections(fit: Estimate, digits: int = DIGITS) -> list[Section]:
    estimates, search = Section("Estimates"), Section("Is this the best fit?")
    estimates.table(coefficient_table(fit, digits))
    estimates.say(*wording.rank_sentences(fit), wording.errors_sentence(fit), wording.fit_sentence(fit))
    estimates.say(*wording.memory_sentences(fit), *wording.model_sentences(fit))
    search.say(wording.proof_sentence(fit))
    if wording.lists_maxima(fit):
        search.table(maxima_table(fit))
    return [estimates, search]


def add_profile(section: Section, fit: Estimate) -> None:
    if fit.curves:
        section.figure(svg_of(plot_profile(fit)), "The profile likelihood, with each maximum and the bound.")


def included(results: Decision | Sequence[Decision]) -> tuple[list[Section], list[str]]:
    """A section for each, and their findings."""
    sections, points = [], []
    for result in results if isinstance(results, Sequence) else [results]:
        picture = svg_of(plot_decision(result))
        sections.append(section := Section(TITLES[type(result).__name__]))
        section.add(*result.blocks())
        section.figure(picture, f"{section.title}.")
        points += [result.headline()] if hasattr(result, "headline") else []
    return sections, points


def write_page(path: PathLike, inputs: Sequence[PathLike], **parts: object) -> None:
    html = template("report.html").render(**parts)
    with atomic_output(path, inputs) as scratch:
        scratch.write_text(html, encoding="utf-8")


def matrix_table(table: pl.DataFrame, form: str) -> Table:
    parts = table.partition_by(table.columns[0])
    rows = [
        [part[0, 0], *("" if value is None else form.format(value) for value in part[:, 2])] for part in parts
    ]
    return ["", *parts[0][:, 1]], rows


def audit_section(panel: Panel) -> Section:
    section = Section("The data")
    section.blocks.append(("listing", str(overview(panel))))
    if panel.steps:
        section.table(
            (["Step", "Count"], [[step, f"{count:,}"] for step, count in panel.steps]),
            "From receipts to this panel",
        )
    return section
