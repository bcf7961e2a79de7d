"""Every fenced block of the docs is run, or is parsed for a reason that `commands.py` gives."""

import os
import re
import shlex
import sys
from pathlib import Path
from string import Template

import pytest

from pytest_servecheck.core.toml import read_toml
from pytest_servecheck.gate.probing import releases_between
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.harness.suite import all_rules
from tests.docs.commands import COMMANDS, Parsed, Runs
from tests.docs.folders import file_of
from tests.docs.pages import PAGES, blocks_of, not_in
from tests.docs.shell import type_into_shell
from tests.docs.surface import command_parser
from tests.running import PROJECT, parsed_options, run_command

BLOCKS = blocks_of(*PAGES)
# The pages and languages that another test takes.
ELSEWHERE = {
    r"docs/guides/many-machines\.md yaml": "tests/spread/test_guide.py",
    r"README\.md console": "tests/docs/test_readme.py",
    r"docs/tutorial\.md (console|protobuf|python)": "tests/docs/test_readme.py",
    r"docs/contributing/adding-a-server\.md console": "tests/docs/test_readme.py",
    r"docs/contributing/adding-a-server\.md (python|toml)": "tests/servers/test_another_package.py",
    r"examples/[^/]+/README\.md console": "tests/examples/test_examples.py",
}


def is_elsewhere(block):
    return any(re.fullmatch(each, f"{block.page} {block.language}") for each in ELSEWHERE)


def is_settings(block):
    return block.language == "toml" and "[tool.servecheck" in block.text


def steps_of(page):
    own = (block for block in BLOCKS if block.page == page and not is_elsewhere(block))
    return [step for block in own for step in block.steps]


def entries_of(page):
    return list(zip(steps_of(page), COMMANDS[page][1:], strict=False))


def pages_to_run():
    for page, (_, *entries) in COMMANDS.items():
        slowness = {bool(entry.slow) for entry in entries if isinstance(entry, Runs)}
        if False in slowness:
            yield pytest.param(page, False, id=page)
        if True in slowness:
            yield pytest.param(page, True, id=f"{page}-whole", marks=pytest.mark.matrix)


def test_each_block_is_of_a_kind_that_is_tested():
    untested = [
        str(block)
        for block in BLOCKS
        if not (is_elsewhere(block) or is_settings(block) or block.steps)
        and not (block.page == "docs/guides/own-tests.md" and file_of(block))
    ]

    assert untested == [], "Show output in a console block, after the command that prints it."
    assert all((PROJECT / test).exists() for test in ELSEWHERE.values())


@pytest.mark.parametrize("page", sorted({*COMMANDS, *(b.page for b in BLOCKS if steps_of(b.page))}))
def test_each_command_has_its_entry(page):
    commands = [step.command for step in steps_of(page)]
    _, *entries = COMMANDS.get(page, [None])

    assert len(entries) == len(commands), f"tests/docs/commands.py needs one for each: {commands}"
    for step, entry in entries_of(page):
        assert entry.words in step.command
        assert isinstance(entry, Runs) or not step.shown, "Nothing checks the output that is shown."


@pytest.mark.slow
@pytest.mark.parametrize(("page", "with_slow"), list(pages_to_run()))
def test_the_commands_of_a_page_end_as_shown(page, with_slow, tmp_path):
    COMMANDS[page][0](tmp_path)
    path = os.pathsep.join(
        [f"{tmp_path}/bin", str(Path(sys.executable).parent), os.environ["PATH"]]
    )

    for step, entry in entries_of(page):
        if isinstance(entry, Parsed) or (entry.slow and not with_slow):
            continue
        env = {"PATH": path, "PYTEST_ADDOPTS": entry.narrowed, "CUDA_VISIBLE_DEVICES": ""}
        [run] = type_into_shell(tmp_path, [step.command], env)

        assert run.exit_code == entry.exit_code, (step.command, run)
        assert not_in(run.output, step.shown) == [], run
        assert [name for name in entry.leaves if not (tmp_path / name).exists()] == []


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(step.command, id=f"{page}-{entry.words}")
        for page in COMMANDS
        for step, entry in entries_of(page)
        if isinstance(entry, Parsed) or entry.slow
    ],
)
def test_a_command_that_is_not_run_is_understood(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = Template(command.replace("\\\n", "")).safe_substitute(GITHUB_SHA="0a1b")
    program, *arguments = shlex.split(text, comments=True)

    assert run_command(".", ["bash", "-n", "-c", command]).exit_code == 0
    if "--servecheck" in arguments:
        plan = make_plan(parsed_options(tmp_path, *arguments), tmp_path)
        assert program == "pytest"
        assert plan.is_gate == ("--servecheck-baseline=" in command)
        assert len(plan.targets) >= command.count("--servecheck-target=")
        assert_are_rules(plan.settings.rule)
    elif program == "servecheck":
        options = command_parser()[0].parse_args(arguments)
        assert len(releases_between(options.good, options.bad)) > 2
        assert_are_rules(options.rule)
    elif program == "tox":
        sections = (PROJECT / "tox.ini").read_text()
        assert all(f"[testenv:{name}]" in sections for name in re.findall(r" -e (\S+)", command))
    else:
        assert [word for word in arguments if not is_there(word)] == []


def assert_are_rules(selectors):
    assert {each.partition(":")[0] for each in selectors} <= {rule.id for rule in all_rules()}


def is_there(word):
    """False if it names a file, a module or an extra of this project that does not exist."""
    if extra := re.fullmatch(r"\.\[(\w+)]", word):
        return extra[1] in read_toml(PROJECT / "pyproject.toml")["project"]["optional-dependencies"]
    if re.match(r"(tests|benchmarks)\.", word):
        module = word.replace(".", "/")
        word = f"{module}/__main__.py" if (PROJECT / module).is_dir() else f"{module}.py"
    homes = (PROJECT, PROJECT / "examples/downstream")
    return not word.endswith((".py", ".yaml")) or any((home / word).exists() for home in homes)


@pytest.mark.parametrize("block", list(filter(is_settings, BLOCKS)), ids=str)
def test_an_example_of_settings_makes_a_plan(block, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "a token")
    (tmp_path / "pyproject.toml").write_text(block.text)

    plan = make_plan({}, tmp_path)

    assert plan.settings.model_fields_set
    assert_are_rules(each.rule for each in plan.settings.accept if "*" not in (each.rule or "*"))


@pytest.mark.parametrize(
    ("shown", "lacking"),
    [
        (["1  passed", "...", "took ... s"], []),
        (["2 passed"], ["2 passed"]),
        (["passed"], ["passed"]),
        (["took ... s", "1 passed"], ["1 passed"]),
    ],
)
def test_shown_lines_are_whole_and_in_order(shown, lacking):
    assert not_in("  1 passed\nand more\ntook 3 s\n", shown) == lacking
