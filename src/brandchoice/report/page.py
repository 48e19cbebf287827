"""The HTML report, and a fit's display in notebooks."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from brandchoice.applying.lookup import coded, data_of
from brandchoice.data.names import match
from brandchoice.data.panel import Panel
from brandchoice.decisions.elasticities import elasticities, lifts
from brandchoice.decisions.switching import switching
from brandchoice.decisions.tastes import AS_FITTED, Basis, basis_of
from brandchoice.display.sections import Section, notebook_html
from brandchoice.display.tables import Table, number
from brandchoice.estimation.estimate import Estimate
from brandchoice.execution.households import Workers
from brandchoice.files import PathLike, check_output
from brandchoice.options import text
from brandchoice.prediction.validation import Validation, validate
from brandchoice.reading.groups import Data
from brandchoice.report import findings, wording
from brandchoice.report.layout import (
    DIGITS,
    MOST_BRANDS,
    add_profile,
    audit_section,
    estimate_sections,
    included,
    matrix_table,
    write_page,
)
from brandchoice.report.summary import coefficient_table
lazy from brandchoice.report.decision_plots import plot_validation
lazy from brandchoice.report.figures import svg_of
lazy from brandchoice.report.plan_plots import Decision

LONG_RUN = 52


def fit_html(fit: Estimate) -> str:
    heading = Section(f"{fit.likelihood.title}: {fit.specification.formula}")
    heading.say(wording.sample_sentence(fit))
    return notebook_html([heading, *estimate_sections(fit, 7)])


def write_report(
    fit: Estimate,
    path: PathLike,
    panel: Data | None = None,
    *,
    include: Decision | Sequence[Decision] = (),
    title: str = "Brand choice",
    price: str = "price",
    tastes: bool = True,
    threads: int | None = None,
    client: Any = None,
) -> None:
    """Writes one offline HTML page. Without data, as for a loaded fit, it has the estimates and the search.

    Args:
        fit: The fitted model.
        path: The page to write.
        panel: Data from `read` or `scan`. By default, that which was fitted.
        include: Results to show too, from `best_prices` or `launch`.
        title: Its heading.
        price: The price column.
        tastes: Whether a fit with no control for brand tastes is first refitted with one.
        threads: How many to use. By default, one for each core.
        client: A Dask client to work on.

    Example:
        >>> fit.report("crackers.html", title="Crackers", tastes=False)
    """
    given, title, workers = panel, text("title", title), Workers(threads, client)
    panel = None if panel is None and fit.panel is None else data_of(fit, panel)
    inputs = [*fit.inputs, *(panel.inputs if panel else ())]
    check_output(path, inputs)
    (asked, answers), basis = included(include), basis_of(fit, given, tastes, workers)
    sections, points = estimate_sections(fit), findings.about_habit(basis)
    add_profile(sections[-1], fit)
    sections = [*asked, *sections, *_refit(basis)]
    if panel is not None:
        checked, validation = _validation(fit, panel, workers)
        response, effects = _response(fit, basis, given, price, workers)
        sections = [response, checked, *sections]
        sections += [audit_section(coded(fit, panel))] if isinstance(panel, Panel) else []
        points = [*effects, *points, *(findings.about_validation(validation) if validation else ())]
    write_page(
        path,
        inputs,
        title=title,
        subtitle=wording.sample_sentence(fit),
        model=f"{fit.likelihood.title}: {fit.specification.formula}",
        findings=[*points, *answers, *findings.about_the_model(fit)],
        cautions=_cautions(basis, panel is not None),
        sections=sections,
    )


def _validation(fit: Estimate, panel: Data, workers: Workers) -> tuple[Section, Validation | None]:
    section = Section("How well does it predict?")
    result = section.attempt(lambda: validate(fit, panel, **vars(workers)))
    if result:
        section.add(*result.blocks()[:3])
        section.figure(
            svg_of(plot_validation(result)), "Predicted and actual shares of the held-out purchases."
        )
        bands = result.calibration.filter(method=result.scores["method"][0]).drop("method").rows()
        rows = [
            [f"{a:.0%} to {a + 0.1:.0%}", f"{n:,}", f"{p:.1%}", f"{actual:.1%}"] for a, n, p, actual in bands
        ]
        section.table((["Predicted chance", "Offers", "Mean", "Bought"], rows), "Calibration, one step ahead")
    return section, result


def _cautions(basis: Basis, has_data: bool) -> tuple[str, ...]:
    if not basis.carries_over:
        return basis.notes[:1] if has_data else (AS_FITTED,)
    if basis.label:
        return (
            "What this page says of habit, prices and promotions rests on a refit that lets households' "
            "brand tastes differ. The model as fitted reads all repeat buying as habit, and so may overstate "
            "how long effects last.",
        )
    return basis.notes


def _refit(basis: Basis) -> list[Section]:
    if not (basis.label and basis.carries_over):
        return []
    section = Section("The refit with brand tastes")
    section.table(coefficient_table(basis.fit, DIGITS))
    section.say(*wording.memory_sentences(basis.fit), *wording.model_sentences(basis.fit))
    return [section]


def _response(
    fit: Estimate, basis: Basis, panel: Data | None, price: str, workers: Workers
) -> tuple[Section, list[str]]:
    section, design, model = Section("Prices and promotions"), fit.likelihood.design, basis.fit
    few = len(design.alternatives) <= MOST_BRANDS
    points, where = [], {"panel": panel, **vars(workers)}
    money = match(price, design.columns)
    if money and (tables := section.attempt(lambda: [elasticities(model, money, cross=few, **where)])):
        labels = ["On the day", f"After {LONG_RUN} purchases"]
        if fit.feeds_back and few:
            options: dict[str, Any] = where | {"periods": LONG_RUN, "tastes": bool(basis.label)}
            tables += section.attempt(lambda: [elasticities(fit, money, run="long", **options)]) or []
        header, rows = _own(tables, labels[: len(tables)], "{:.2f}")
        if "as_fitted" in tables[-1].columns:
            header.append("The same, as fitted")
            beside = findings.own_effects(tables[-1])["as_fitted"]
            rows = [
                [*row, "" if value is None else f"{value:.2f}"]
                for row, value in zip(rows, beside, strict=True)
            ]
        section.table((header, rows), "Own price elasticity, with 95% intervals")
        if few:
            caption = "Percent change in each column's share when the row's price rises 1%, on the day"
            section.table(matrix_table(tables[0], "{:.2f}"), caption)
        points += findings.about_prices(tables, LONG_RUN)
    for column, brands in findings.promotions(fit, data_of(fit, panel), workers).items():
        if table := section.attempt(lambda column=column: [lifts(model, column, cross=False, **where)]):  # type: ignore[misc]
            table = [table[0].filter(pl.col("alternative").is_in(brands))]
            section.table(
                _own(table, ["On the day"], "{:+.0%}"), f"Lift in own share from {column}, with 95% intervals"
            )
            points += findings.about_promotion(column, table[0])
    if few and (moves := section.attempt(lambda: [switching(fit, **where)])):
        section.table(
            matrix_table(moves[0], "{:.0%}"), "After buying the row's brand, the predicted next purchase"
        )
    return section, points


def _own(tables: list[pl.DataFrame], labels: list[str], form: str) -> Table:
    def cell(value: float | None, low: float | None, high: float | None) -> str:
        if value is None or low is None or high is None:
            return number(value)
        return f"{form.format(value)} ({form.format(low)} to {form.format(high)})"

    parts = [findings.own_effects(table) for table in tables]
    cells = [[cell(*row[2:5]) for row in part.rows()] for part in parts]
    return ["Brand", *labels], [list(row) for row in zip(parts[0]["alternative"], *cells, strict=True)]
