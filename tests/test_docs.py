"""Runs the manual's `python` blocks and `brandchoice` commands, and checks its links and signatures."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import brandchoice as bc
from brandchoice.cli.main import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in BLOCK.findall(text_of(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for command in (
            re.findall(r"(?:^|&& )brandchoice (.*)", code, re.MULTILINE) if language == "sh" else ()
        ):
            assert run(shlex.split(command)) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", text_of(page)):
        assert (page.parent / target).exists(), target
        headings = re.findall(r"^#+ (.*)", text_of(page.parent / target), re.MULTILINE) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ], anchor


def test_the_reference_lists_every_public_name_with_its_arguments():
    reference = text_of(ROOT / "docs" / "api.md")
    for name in set(bc.__all__) - {"BrandChoiceError", "Dataset", "Fit", "Maximum", "Panel"}:
        listed = re.search(rf"^\| `{name}\((.*?)\)`", reference, re.MULTILINE)
        assert re.findall(r"\w+", listed[1]) == list(inspect.signature(getattr(bc, name)).parameters), name
