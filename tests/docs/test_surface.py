"""Each name that a user can type is on the page where they would look for it."""

import re

import pytest

import pytest_servecheck
from pytest_servecheck import ModelSequence, Server, StressResult, plugin
from pytest_servecheck.core.gate_settings import Acceptance, MaxRatio
from pytest_servecheck.core.model_settings import Comparison
from pytest_servecheck.core.settings import Settings
from pytest_servecheck.core.stress_settings import StressSettings
from pytest_servecheck.plugin.options import _OPTIONS
from tests.docs import command_page
from tests.docs.surface import (
    command_parser,
    environment_variables,
    flags_of,
    members_of,
    tables_in,
    texts_in_source,
)
from tests.running import PROJECT, run_pytest

PAGE_OF_TABLE = {
    **dict.fromkeys(tables_in(Settings), "reference/settings.md"),
    **dict.fromkeys((Acceptance, MaxRatio), "guides/gate.md"),
    StressSettings: "guides/load.md",
    Comparison: "reference/comparisons.md",
}


def text_of(page):
    return (PROJECT / "docs" / page).read_text(encoding="utf-8")


def absent(names, text):
    """Those that are nowhere in the text's code as a whole word. In prose it may be chance."""
    assert names
    code = " ".join(each for _, each in re.findall(r"(?s)(`+)(.+?)\1", text))
    return sorted(set(names) - set(re.findall(r"[\w-]+", code)))


def test_the_page_of_options_and_commands_is_current():
    assert text_of("reference/commands.md") == command_page.page(), command_page.REGENERATE


def test_the_page_of_options_and_commands_has_each_flag():
    page = text_of("reference/commands.md")

    assert absent([f"--servecheck-{option}" for option in _OPTIONS], page) == []
    for name, parser in command_parser()[1].items():
        section = page.partition(f"### servecheck {name}\n")[2].partition("\n#")[0]
        assert absent(flags_of(parser), section) == []


def test_troubleshooting_quotes_messages_that_exist():
    quoted = re.findall(r"(?m)^### `(.+)`$", text_of("troubleshooting.md"))
    texts = texts_in_source()

    assert len(quoted) > 10
    assert [message for message in quoted if message not in texts] == []


@pytest.mark.parametrize("table", sorted(PAGE_OF_TABLE, key=str), ids=lambda table: table.__name__)
def test_settings(table):
    keys = [field.alias for field in table.model_fields.values()]

    assert absent(keys, text_of(PAGE_OF_TABLE[table])) == []


def test_environment_variables():
    assert absent(environment_variables(), text_of("reference/settings.md")) == []


def test_fixtures_and_public_names():
    fixtures = [name for name in plugin.__all__ if not name.startswith("pytest_")]
    prose = re.sub(r"(?s)```.*?```", "", text_of("reference/fixtures.md"))

    assert absent([*fixtures, *pytest_servecheck.__all__], prose) == []


def test_markers(tmp_path):
    listed = run_pytest(tmp_path, "--markers").output
    markers = re.findall(r"(?m)^@pytest\.mark\.(servecheck\w*)", listed)

    assert absent(markers, text_of("reference/fixtures.md")) == []


def test_the_members_of_server():
    section = text_of("reference/fixtures.md").partition("\n## `Server`\n")[2].partition("\n## ")[0]

    assert absent(members_of(Server, "harness/server.py"), section) == []


def test_the_members_of_a_sequence_and_of_a_load():
    names = members_of(ModelSequence, "harness/sequences.py")
    names |= members_of(StressResult, "harness/own_stress.py")
    names |= {name for name in StressResult.__annotations__ if not name.startswith("_")}

    assert absent(names, text_of("reference/fixtures.md")) == []
