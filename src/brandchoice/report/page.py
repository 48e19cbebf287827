"""The HTML report, and a fit's display in notebooks."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from brandchoice.analysis.fitted import data_of
from brandchoice.analysis.tastes import AS_FITTED, Basis, basis_of
from brandchoice.analysis.validation import Validation
from brandchoice.data.names import match
from brandchoice.data.overview import overview
from brandchoice.data.panel import Panel
from brandchoice.errors import BrandChoiceError
from brandchoice.estimation.result import Fit
from brandchoice.files import PathLike, atomic_output, check_output
from brandchoice.options import text
from brandchoice.report import decisions, findings, wording
from brandchoice.report.summary import coefficient_table, maxima_table
from brandchoice.report.tables import Table, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Result = TypeVar("Result")
MOST_BRANDS = 12  # in a matrix of elasticities; past that, only own effects are shown
LONG_RUN = 52


@dataclass
class Section:
    title: str
    blocks: list[tuple[str, object]] = field(default_factory=list)

    def say(self, *sentences: str) -> None:
        self.blocks += [("text", sentence) for sentence in sentences]

    def table(self, table: Table, caption: str = "") -> None:
        self.blocks.append(("table", (caption, *table)))

    def figure(self, figure: "Figure", caption: str) -> None:
        from brandchoice.report.figures import styled

        drawn = io.StringIO()
        with styled():
            figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        # Matplotlib has escaped the text inside.
        self.blocks.append(("figure", (caption, Markup("<svg" + drawn.getvalue().partition("<svg")[2]))))

    def attempt(self, work: Callable[[], Result]) -> Result | None:
        """A part that these data can't support says so, and doesn't cost the reader the rest."""
        try:
            return work()
        except BrandChoiceError as error:
            self.say(f"Not available. {error}")
            return None


@cache
def _templates() -> Environment:
    loader = PackageLoader("brandchoice.report")
    return Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def _estimates(fit: Fit) -> list[Section]:
    estimates, search = Section("Estimates"), Section("Is this the best fit?")
    estimates.table(coefficient_table(fit))
    estimates.say(*wording.rank_sentences(fit), wording.errors_sentence(fit), wording.fit_sentence(fit))
    estimates.say(*wording.memory_sentences(fit), *wording.model_sentences(fit))
    search.say(wording.proof_sentence(fit))
    if wording.lists_maxima(fit):
        search.table(maxima_table(fit))
    return [estimates, search]


def notebook_html(fit: Fit) -> str:
    heading = Section(f"{fit.likelihood.title}: {fit.specification.formula}")
    heading.say(wording.sample_sentence(fit))
    return _templates().get_template("notebook.html").render(sections=[heading, *_estimates(fit)])


def write_report(
    fit: Fit,
    path: PathLike,
    panel: Panel | None = None,
    *,
    title: str = "Brand choice",
    price: str = "price",
    tastes: bool = True,
) -> None:
    """Without data, as for a saved fit alone, the page has the estimates and the search."""
    given, title = panel, text("title", title)
    panel = None if panel is None and fit.panel is None else data_of(fit, panel)
    inputs = [*fit.inputs, *(panel.inputs if panel else ())]
    check_output(path, inputs)
    basis = basis_of(fit, given, tastes)
    sections, points = _estimates(fit), [*findings.about_habit(basis), *findings.about_the_model(fit)]
    if fit.curves:
        sections[-1].figure(fit.plot_profile(), "The profile likelihood, with each maximum and the bound.")
    sections += _refit(basis)
    if panel is not None:
        (checked, validation), (response, effects) = (
            _validation(fit, panel),
            _response(fit, basis, given, price),
        )
        sections += [checked, response, _audit(panel)]
        points = [*effects, *points, *(findings.about_validation(validation) if validation else ())]
    page = _templates().get_template("report.html")
    html = page.render(
        title=title,
        subtitle=wording.sample_sentence(fit),
        model=f"{fit.likelihood.title}: {fit.specification.formula}",
        findings=points,
        cautions=_cautions(basis, panel is not None),
        sections=sections,
    )
    with atomic_output(path, inputs) as scratch:
        scratch.write_text(html, encoding="utf-8")


def _validation(fit: Fit, panel: Panel) -> tuple[Section, Validation | None]:
    from brandchoice.report.decision_plots import plot_validation

    section = Section("How well does it predict?")
    result = section.attempt(lambda: fit.validate(panel))
    if result:
        section.say(f"Held out: {result.held_out}. {decisions.METHODS}")
        section.table(decisions.score_table(result))
        section.figure(plot_validation(result), "Predicted and actual shares of the held-out purchases.")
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
    section.table(coefficient_table(basis.fit))
    section.say(*wording.memory_sentences(basis.fit), *wording.model_sentences(basis.fit))
    return [section]


def _response(fit: Fit, basis: Basis, panel: Panel | None, price: str) -> tuple[Section, list[str]]:
    section, design, model = Section("Prices and promotions"), fit.likelihood.design, basis.fit
    few = len(design.alternatives) <= MOST_BRANDS
    points = []
    money = match(price, design.columns)
    if money and (tables := section.attempt(lambda: [model.elasticities(money, cross=few, panel=panel)])):
        labels = ["On the day", f"After {LONG_RUN} purchases"]
        if fit.feeds_back and few:
            options: dict[str, Any] = {"panel": panel, "periods": LONG_RUN, "tastes": bool(basis.label)}
            tables += section.attempt(lambda: [fit.elasticities(money, run="long", **options)]) or []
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
            section.table(_matrix(tables[0], "{:.2f}"), caption)
        points += findings.about_prices(tables, LONG_RUN)
    for column in findings.promotions(fit, data_of(fit, panel)):
        if table := section.attempt(lambda column=column: [model.lifts(column, cross=False, panel=panel)]):  # type: ignore[misc]
            section.table(
                _own(table, ["On the day"], "{:+.0%}"), f"Lift in own share from {column}, with 95% intervals"
            )
            points += findings.about_promotion(column, table[0])
    if few and (moves := section.attempt(lambda: [fit.switching(panel=panel)])):
        section.table(
            _matrix(moves[0], "{:.0%}"), "After buying the row's brand, the predicted next purchase"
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


def _matrix(table: pl.DataFrame, form: str) -> Table:
    parts = table.partition_by(table.columns[0])
    rows = [
        [part[0, 0], *("" if value is None else form.format(value) for value in part[:, 2])] for part in parts
    ]
    return ["", *parts[0][:, 1]], rows


def _audit(panel: Panel) -> Section:
    section = Section("The data")
    section.blocks.append(("listing", str(overview(panel))))
    if panel.steps:
        section.table(
            (["Step", "Count"], [[step, f"{count:,}"] for step, count in panel.steps]),
            "From receipts to this panel",
        )
    return section
