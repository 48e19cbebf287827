"""Parts of an HTML page."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import polars as pl
lazy from jinja2 import Environment, PackageLoader, StrictUndefined, Template
lazy from markupsafe import Markup

from brandchoice.display.tables import Table, frame_table
from brandchoice.errors import BrandChoiceError


@dataclass
class Section:
    title: str
    blocks: list[tuple[str, object]] = field(default_factory=list)

    def say(self, *sentences: str) -> None:
        self.blocks += [("text", sentence) for sentence in sentences]

    def table(self, table: Table, caption: str = "") -> None:
        self.blocks.append(("table", (caption, *table)))

    def figure(self, svg: str, caption: str) -> None:
        self.blocks.append(("figure", (caption, Markup(svg))))

    def add(self, *blocks: str | pl.DataFrame | Table) -> None:
        for block in blocks:
            if isinstance(block, str):
                self.say(block)
            else:
                self.table(frame_table(block) if isinstance(block, pl.DataFrame) else block)

    def attempt[Found](self, work: Callable[[], Found]) -> Found | None:
        """A part that these data can't support says so, and doesn't cost the reader the rest."""
        try:
            return work()
        except BrandChoiceError as error:
            self.say(f"Not available. {error}")
            return None


@cache
def template(name: str) -> Template:
    loader = PackageLoader("brandchoice.display")
    options: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    return Environment(loader=loader, undefined=StrictUndefined, **options).get_template(name)


def notebook_html(sections: list[Section]) -> str:
    return template("notebook.html").render(sections=sections)
