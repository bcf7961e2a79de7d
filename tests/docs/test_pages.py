"""Each page can be reached, and its links lead somewhere."""

import re

import pytest
import yaml

from tests.docs.pages import DOCS, PAGES, name_of
from tests.running import PROJECT

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def pages_in(menu):
    if isinstance(menu, str):
        return [menu]
    entries = menu.values() if isinstance(menu, dict) else menu
    return [page for entry in entries for page in pages_in(entry)]


def test_the_menu_of_the_site_lists_each_page():
    menu = yaml.safe_load((PROJECT / "mkdocs.yml").read_text())["nav"]

    assert sorted(PROJECT / "docs" / page for page in pages_in(menu)) == DOCS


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
