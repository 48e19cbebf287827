"""Runs the manual's code and commands, and checks its output, links and signatures."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import brandchoice as bc
from brandchoice.cli.main import run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```output\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"-?\d[\d,]*\.?\d*(?:e[-+]\d+)?")


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=lambda page: page.name
)
def test_the_code_runs(page, tmp_path, monkeypatch, capsys, request):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}

    def ran(block):
        language, code, shown = block.groups()
        capsys.readouterr()
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for command in (
            re.findall(r"(?:^|&& )brandchoice (.*)", code, re.MULTILINE) if language == "sh" else ()
        ):
            assert run(shlex.split(command)) == 0, command
        printed = capsys.readouterr().out
        if shown is None:
            return block[0]
        if not request.config.getoption("--rewrite-docs"):
            assert words_of(printed) == words_of(shown)
            assert numbers_of(printed) == pytest.approx(numbers_of(shown), rel=0.02, abs=0.002)
        return f"```{language}\n{code}```\n\n```output\n{printed}```"

    rewritten = BLOCK.sub(ran, text_of(page))
    if request.config.getoption("--rewrite-docs"):
        page.write_text(rewritten, encoding="utf-8")


def words_of(text):
    return re.findall(r"[^\W\d]+", NUMBER.sub("", text))


def numbers_of(text):
    return [float(each.replace(",", "")) for each in NUMBER.findall(text)]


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
    for name in bc.__all__:
        listed = re.search(rf"^\| `{name}\((.*?)\)`", reference, re.MULTILINE)
        if inspect.isfunction(getattr(bc, name)) or listed:
            assert re.findall(r"\w+", listed[1]) == list(inspect.signature(getattr(bc, name)).parameters), (
                name
            )
        assert f"`{name}" in reference or f"`bc.{name}`" in reference
