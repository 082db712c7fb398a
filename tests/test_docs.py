"""The manual names only commands, options and pages that exist."""

import re
from pathlib import Path

import pytest
import typer

from msi_screen.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("models/*/README.md")]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_commands_and_their_options_exist(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"^ *msi-screen ([^#\n]*)", text, re.MULTILINE):
        command = typer.main.get_command(app)
        words = line.split()
        if words[0] not in command.commands and "--" not in line:
            continue  # a sentence that begins with the product's name
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0).split("|")[0]]
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert set(re.findall(r"--[\w-]+", line)) <= known, line


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}
