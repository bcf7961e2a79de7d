"""The docs name all of the surface, and their links and settings work."""

import re

import pytest

from pytest_servecheck.cli import _COMMANDS
from pytest_servecheck.core.settings import Settings, find_settings
from pytest_servecheck.plugin.options import _OPTIONS
from tests.running import PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_option_key_and_command_is_listed():
    names = [
        *(f"`--servecheck-{option}" for option in _OPTIONS),
        *(f"`{key.replace('_', '-')}`" for key in Settings.model_fields),
        *(f"`servecheck {command.__name__.rpartition('.')[2]}" for command in _COMMANDS),
    ]

    text = (PROJECT / "docs/settings.md").read_text()

    assert [name for name in names if name not in text] == []


def test_the_readme_lists_each_page():
    readme = PAGES[0].read_text()

    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text())
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links]

    broken = [
        (file.name, anchor)
        for file, anchor in targets
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


def test_each_example_of_settings_is_accepted(tmp_path):
    blocks = [
        block
        for page in PAGES
        for block in re.findall(r"(?s)```toml\n(.*?)```", page.read_text())
        if "tool.servecheck" in block
    ]
    assert blocks
    for block in blocks:
        (tmp_path / "pyproject.toml").write_text(block)

        assert find_settings(tmp_path)[0].model_fields_set, block
