"""The manual names only commands, options, settings and pages that exist."""

import re
from pathlib import Path

import pytest
import typer

from msi_core.settings import load_settings
from msi_screen.cli.commands import app
from msi_screen.runs.tables import CASE_COLUMNS, SLIDE_COLUMNS
from msi_screen.settings import RunSettings
from msi_screen.slide_training.recipe import SlideRecipe
from ngs_msi.settings import ReadSettings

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
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", words).replace(" ", "-") for words in headings]
            assert anchor in anchors, f"{file}#{anchor}"


@each_page
def test_yaml_examples_are_accepted(page, tmp_path):
    kind = SlideRecipe if page.name == "recipes.md" else RunSettings
    for example in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
        (tmp_path / "example.yaml").write_text(example)
        load_settings(kind, tmp_path / "example.yaml")


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings.md", RunSettings.model_fields),
        ("sequencing.md", ReadSettings.model_fields),
        ("formats.md", (*SLIDE_COLUMNS, *CASE_COLUMNS)),
    ],
)
def test_every_setting_and_column_is_described(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}
