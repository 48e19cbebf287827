"""What all results share: text, a notebook's display, and plain values."""

from typing import Any

import polars as pl

from brandchoice.display.encoding import printable
from brandchoice.display.records import plain
from brandchoice.display.sections import Section, notebook_html
from brandchoice.display.tables import Table, frame_text, paragraphs, text_table

Block = str | pl.DataFrame | Table


class Result:
    """A dataclass that describes itself in `blocks`."""

    def blocks(self) -> list[Block]:
        """Its sentences and tables, in order.

        Example:
            >>> fit.maxima[0].blocks()
        """
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Its figures as plain values, fit for strict JSON.

        Example:
            >>> fit.maxima[0].to_dict()
        """
        gain = {"gain": self.gain} if hasattr(self, "gain") else {}
        return {name: plain(value) for name, value in (vars(self) | gain).items()}

    def __repr__(self) -> str:
        return printable("\n\n".join(map(_text, self.blocks())))

    def _repr_html_(self) -> str:
        section = Section("")
        section.add(*self.blocks())
        return notebook_html([section])


def _text(block: Block) -> str:
    if isinstance(block, str):
        return paragraphs(*block.split("\n"))
    return frame_text(block) if isinstance(block, pl.DataFrame) else text_table(*block)
