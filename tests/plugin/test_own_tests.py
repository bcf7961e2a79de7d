"""Users' own tests, with the public fixtures."""

import re
from xml.etree import ElementTree

import pytest

from pytest_servecheck.core.compare import DEFAULT_TOLERANCES
from tests.running import PROJECT, run_pytest, run_servecheck, write_files

PAGE = (PROJECT / "docs/guides/own-tests.md").read_text(encoding="utf-8")
REFERENCE = (PROJECT / "docs/reference/fixtures.md").read_text(encoding="utf-8")
# Each block whose first line names a file.
EXAMPLE = dict(re.findall(r"(?ms)^```\w+\n# (\S+)\n(.*?)^```", PAGE))
_COMPLETING = """
    @staticmethod
    def auto_complete_config(config):
        raise KeyError("no such input")
"""
_MISHAPS = """
import os
import shutil

import numpy as np
import pytest

from pytest_servecheck import assert_tensor_equal

X = {"x": np.float32([1])}


@pytest.fixture
def server(servecheck_server):
    servecheck_server.load("models/doubler")
    return servecheck_server


def test_wrong_value(server):
    assert_tensor_equal(server.infer("doubler", X), "y", np.float32([3]))


def test_no_such_folder(server):
    server.load("models/absent")


def test_refused_load(server):
    server.load("models/broken")


def test_ready_after_a_refusal(server):
    assert server.http.ready()


def test_fault_that_only_the_releases_defaults_show(server):
    server.load("models/completing")


def test_needs_a_gpu(server):
    server.require("gpu")


def test_mistyped_feature(server):
    server.require("gpu", "gpuu")


def test_feature_of_another_server(server):
    server.require("sklearn")


def test_secret(server):
    raise ValueError(os.environ["TOKEN"])


def test_wrong_flag(servecheck_start_server):
    servecheck_start_server(arguments="--no-such-flag")


def test_late_request(request):
    request.getfixturevalue("servecheck_server")


def test_edited_model(server, tmp_path):
    copy = shutil.copytree("models/doubler", tmp_path / "edited")
    server.load(copy)
    source = copy / "1/model.py"
    source.write_text(source.read_text().replace('"FACTOR", 2', '"FACTOR", 5'))
    assert_tensor_equal(server.infer(server.load(copy), X), "y", np.float32([5]))
"""


def test_the_documented_example_passes_on_each_target(tmp_path):
    home = write_files(tmp_path / "mon dépôt", EXAMPLE)
    targets = "--servecheck-target=triton+local:2.41", "--servecheck-target=triton+local:2.51"

    run = run_servecheck(home, *targets, "-k", "test_doubler.py", "-p", "no:cacheprovider")

    assert run.exit_code == 0, run
    assert re.search(r"= 8 passed, \d+ deselected", run.output), run
    assert run.output.count(": 4 tests of your own passed") == 2
    assert (run.report["passed"], run.results) == (True, [])
    assert [target["version"] for target in run.report["targets"]] == ["2.41.0", "2.51.0"]
    in_models = {str(path.relative_to(home)) for path in home.glob("models/**/*.*")}
    assert in_models == {name for name in EXAMPLE if name.startswith("models/")}


def test_without_the_flag_they_are_skipped(tmp_path):
    run = run_pytest(write_files(tmp_path, EXAMPLE), "-rs", "-m", "servecheck")

    assert run.exit_code == 0, run
    assert "8 skipped" in run.output
    assert "needs a model server: pass --servecheck" in run.output


def test_the_documented_tolerances_are_the_defaults():
    for datatype, tolerance in DEFAULT_TOLERANCES.items():
        assert f"| {datatype} | {tolerance.relative} | {tolerance.absolute} |" in REFERENCE


@pytest.fixture(scope="module")
def mishaps(tmp_path_factory):
    """The run, and for each test how it ended and what pytest showed."""
    files = {
        **{name: text for name, text in EXAMPLE.items() if name.startswith("models/")},
        "models/broken/config.pbtxt": EXAMPLE["models/doubler/config.pbtxt"],
        "models/broken/1/model.py": "import absent_package",
        "models/completing/config.pbtxt": EXAMPLE["models/doubler/config.pbtxt"],
        "models/completing/1/model.py": EXAMPLE["models/doubler/1/model.py"] + _COMPLETING,
        "pyproject.toml": '[tool.servecheck]\ngpu = "off"\nenv.KEY = "${TOKEN}"',
        "test_mishaps.py": _MISHAPS,
    }
    home = write_files(tmp_path_factory.mktemp("mishaps"), files)
    run = run_servecheck(home, "-k", "mishaps.py", "--junitxml=out.xml", env={"TOKEN": "hunter2"})
    endings = {
        case.get("name").partition("[")[0]: next(
            ((each.tag, each.text) for each in case), ("passed", "")
        )
        for case in ElementTree.parse(home / "out.xml").iter("testcase")
    }
    return run, endings


@pytest.mark.parametrize(
    ("test", "ending", "shown"),
    [
        ("test_wrong_value", "failure", "y[0] is 2.0; expected 3.0."),
        ("test_no_such_folder", "failure", "absent is not a folder.\nFix       Name one model's"),
        ("test_refused_load", "failure", "No module named 'absent_package'"),
        ("test_ready_after_a_refusal", "passed", ""),
        ("test_fault_that_only_the_releases_defaults_show", "failure", "no such input"),
        ("test_needs_a_gpu", "skipped", "No GPU is in use"),
        ("test_mistyped_feature", "failure", "any server.\nFix       Did you mean 'gpu'?"),
        ("test_feature_of_another_server", "skipped", "does not claim the feature 'sklearn'"),
        ("test_secret", "failure", "ValueError: ***"),
        ("test_wrong_flag", "failure", "unrecognized option '--no-such-flag'"),
        ("test_late_request", "failure", "as arguments of a test function"),
        ("test_edited_model", "passed", ""),
    ],
)
def test_each_mishap_is_told_in_the_users_terms(mishaps, test, ending, shown):
    run, endings = mishaps

    assert endings[test][0] == ending, run
    assert shown in endings[test][1]
    assert "pytest_servecheck/" not in endings[test][1]


def test_a_failed_test_fails_the_report_and_shows_no_secret(mishaps):
    run, _ = mishaps

    assert (run.exit_code, run.report["passed"]) == (1, False)
    assert "test_mishaps.py::test_wrong_value" in run.report["problems"][0]
    assert "hunter2" not in run.output
