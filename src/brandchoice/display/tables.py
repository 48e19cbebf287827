"""Numbers and tables as text."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

import polars as pl

Table = tuple[list[str], list[list[str]]]  # the header and the rows

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&$~]")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # or a row's end would take them as options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "²": "$^2$", "∞": r"$\infty$"}
)


def number(value: object, digits: int = 4) -> str:
    """About `digits` significant figures, without an exponent at everyday sizes. Missing is blank."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    if isinstance(value, int):
        return f"{value:,}"
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if value != 0 and not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    whole = math.floor(math.log10(abs(value))) + 1 if value else 1
    return f"{value:.{max(digits - whole, 2)}f}"


def amount(value: float | None) -> str:
    """Units or money, to the precision that a manager would quote."""
    if value is None or not math.isfinite(value) or abs(value) >= 1e12:
        return number(value)
    places = 0 if abs(value) >= 99.95 or not value else 1 if abs(value) >= 9.995 else 2
    return f"{round(value, places) + 0.0:,.{places}f}"


def span(low: float, high: float) -> str:
    return f"{amount(low)} to {amount(high)}"


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """Aligned columns: the first `labels` to the left, the rest to the right."""
    lines = [list(map(_one_line, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell.ljust(width) if at < labels else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cells) + " |"

    rule = line("---" if at < labels else "---:" for at in range(len(header)))
    head, *body = (
        line(_MARKDOWN.sub(r"\\\g<0>", _one_line(cell)) for cell in row) for row in (header, *rows)
    )
    return "\n".join([head, rule, *body])


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def frame_text(frame: pl.DataFrame) -> str:
    """A `problem` column, which holds sentences, goes under the table."""
    notes = [
        f"Row {at}: {text}" for at, text in enumerate(frame.get_column("problem", default=[]), 1) if text
    ]
    frame = frame.drop("problem", strict=False)
    labels = next((at for at, dtype in enumerate(frame.dtypes) if dtype.is_numeric()), frame.width)
    return "\n".join([text_table(*frame_table(frame), labels), *notes])


def frame_table(frame: pl.DataFrame) -> Table:
    return frame.columns, [[number(cell) for cell in row] for row in frame.iter_rows()]


def amounts_table(frame: pl.DataFrame) -> Table:
    """Its first column labels the rows."""
    return frame.columns, [[label, *map(amount, cells)] for label, *cells in frame.iter_rows()]


def latex_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """A tabular that needs no package."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(_one_line(cell).translate(_LATEX) for cell in cells) + r" \\"

    columns = "l" * labels + "r" * (len(header) - labels)
    body = [r"\hline", line(header), r"\hline", *map(line, rows), r"\hline"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"])


def paragraphs(*sentences: str) -> str:
    return "\n".join(textwrap.fill(sentence, 100, break_on_hyphens=False) for sentence in sentences)
