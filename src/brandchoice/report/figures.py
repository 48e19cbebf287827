"""The look that all plots share, and saving them. Figures never touch pyplot's global state."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from brandchoice.errors import BrandChoiceError
from brandchoice.files import PathLike, atomic_output

BLUE, ORANGE, GREEN, GREY = "#1f5fa8", "#d9661f", "#2e8b57", "#6b7280"
FORMATS = (".png", ".svg", ".pdf")
_CONTROL = re.compile(r"[\0-\x09\x0b-\x1f\ufffe\uffff]")

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "brandchoice",
    # A brand called `$x$` is text, not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
}


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows figures by itself only once pyplot has been used."""
        image = io.BytesIO()
        with styled():
            self.savefig(image, format="png")
        return image.getvalue()


@contextmanager
def drawing(
    width: float, height: float, path: PathLike | None = None, inputs: Iterable[PathLike] = ()
) -> Iterator[Figure]:
    """Yields a figure to draw on, and then saves it to `path` if there is one."""
    if path is not None:
        check_format(path)
    with styled():
        figure = _Figure((width, height), layout="constrained")
        yield figure
        for text in figure.findobj(Text):  # SVG can't hold a control character
            text.set_text(_CONTROL.sub(" ", text.get_text()))
        if path is not None:
            with atomic_output(path, inputs) as scratch:
                figure.savefig(scratch, dpi=130, format=Path(path).suffix[1:].lower())


def shortened(name: str) -> str:
    return name if len(name) <= 28 else name[:27] + "…"


def styled() -> Any:
    return matplotlib.rc_context(_STYLE)


def check_format(path: PathLike) -> None:
    if Path(path).suffix.lower() not in FORMATS:
        raise BrandChoiceError(f"Can't save a plot as {path}. End the name in {', '.join(FORMATS)}.")


def svg_of(figure: Figure) -> str:
    """Matplotlib escapes the text inside."""
    drawn = io.StringIO()
    with styled():
        figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + drawn.getvalue().partition("<svg")[2]
