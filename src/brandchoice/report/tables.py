"""Numbers and tables as text."""

import math
from collections.abc import Sequence

import polars as pl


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


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """Aligned columns: the first `labels` to the left, the rest to the right."""
    lines = [["".join(c if c.isprintable() else " " for c in cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell.ljust(width) if at < labels else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def frame_text(frame: pl.DataFrame) -> str:
    labels = next((at for at, dtype in enumerate(frame.dtypes) if dtype.is_numeric()), frame.width)
    return text_table(frame.columns, [[number(cell) for cell in row] for row in frame.iter_rows()], labels)
