"""The manual's examples run, its links resolve, and its generated pages are current."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from derive.cli.app import main
from derive.rules.reference import render_reference

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

BLOCK = re.compile(r"^```(\w*)(?: +(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A block that names a file is saved; `python` blocks and `derive` commands are run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {}
    for language, file, text in BLOCK.findall(page.read_text("utf-8")):
        if file:
            Path(file).write_text(text, "utf-8")
        elif language == "python":
            exec(compile(text, str(page), "exec"), namespace)
        elif language == "console":
            run_console_block(text)


def run_console_block(text):
    """Each `$ derive` command prints the lines shown under it; `...` stands for any others."""
    for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, *shown = entry.splitlines()
        program, *arguments = shlex.split(command, comments=True)
        if program == "derive":
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert shown or result.exit_code == 0, result.output
            printed = " ".join(result.output.split())
            for line in shown:
                assert line.strip() == "..." or " ".join(line.split()) in printed, result.output


@each_page
def test_the_links_resolve(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target in re.findall(
        r"\]\((?!https?:)([\w./-]+)(?:#[\w-]*)?\)", re.sub(r"`[^`]*`", "", prose)
    ):
        assert (page.parent / target).exists(), target


def test_the_rule_reference_is_current():
    assert (ROOT / "docs" / "rules.md").read_text("utf-8") == render_reference()


def test_the_api_reference_is_current():
    build_reference = runpy.run_path(str(ROOT / "docs" / "generate_api.py"))["build_reference"]
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == build_reference()


def test_the_notebook_runs():
    """A cell that ends in an expression displays it, so its value must have a rich form."""
    cells, namespace = json.loads((ROOT / "docs" / "example.ipynb").read_text("utf-8"))["cells"], {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        exec("".join(cell["source"][:-1]), namespace)
        value = eval(cell["source"][-1], namespace)
        render = getattr(value, "_repr_markdown_", None) or value._repr_html_
        assert render()
