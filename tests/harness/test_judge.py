"""From how a check ended to its outcome, with real Triton and a made-up list of defects."""

import shlex
from dataclasses import replace

import pytest

from pytest_servecheck.core.defect import Defect
from pytest_servecheck.core.errors import SetupError
from pytest_servecheck.core.outcome import CheckFailed, NotRun, Outcome, Unsupported
from pytest_servecheck.harness.judge import Judge
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from pytest_servecheck.servers.base import server_kind
from tests.running import write_files

DEFECT = Defect(
    summary="Values get lost",
    rule="tensors.example",
    cases=("a *",),
    first="2.36",
    symptom="HTTP 500",
    fix="Upgrade.",
    link="a report",
    measured=("2.51",),
)
LISTED_FAILURE = CheckFailed("HTTP 500", "It was refused.")


@pytest.fixture
def server(pool, check):
    yield pool.shared(check.target)
    pool.finish_check(None)


@pytest.fixture
def judge(pool, default_plan, check, monkeypatch):
    def result(error, *defects, plan=default_plan):
        monkeypatch.setattr(server_kind("triton"), "defects", lambda: defects)
        return Judge(check, plan, pool).result(error)

    return result


@pytest.mark.parametrize(
    ("error", "outcome", "exercised"),
    [
        (None, Outcome.PASSED, True),
        (LISTED_FAILURE, Outcome.FAILED, True),
        (NotRun("No GPU."), Outcome.NOT_RUN, False),
        (Unsupported("No such feature."), Outcome.UNSUPPORTED, False),
        (SetupError("No index."), Outcome.FAILED, False),
        (KeyError("y"), Outcome.FAILED, False),
    ],
)
def test_each_ending_has_its_outcome(server, judge, error, outcome, exercised):
    result = judge(error)

    assert (result.outcome, result.exercised) == (outcome, exercised)


def test_a_pass_without_a_server_is_not_exercised(judge):
    assert not judge(None).exercised


def test_a_listed_failure_is_known(server, judge):
    result = judge(LISTED_FAILURE, DEFECT)

    assert (result.outcome, result.defect) == (Outcome.KNOWN, "Values get lost")
    assert "Known defect: Values get lost (a report)" in result.message
    assert "Fix       Upgrade." in result.message


@pytest.mark.parametrize(
    ("error", "changes"),
    [
        (CheckFailed("wrong values", "HTTP 500"), {}),
        (SetupError("HTTP 500"), {}),
        (AssertionError("HTTP 500"), {}),
        (LISTED_FAILURE, {"last": "2.50"}),
        (LISTED_FAILURE, {"cases": ("another case",)}),
        (LISTED_FAILURE, {"says": "other words"}),
    ],
)
def test_nothing_else_is_excused(server, judge, error, changes):
    result = judge(error, DEFECT.model_copy(update=changes))

    assert (result.outcome, result.defect) == (Outcome.FAILED, None)


def test_strict_fails_a_known_defect_and_still_names_it(server, judge, tmp_path):
    result = judge(LISTED_FAILURE, DEFECT, plan=make_plan({"strict": True}, tmp_path))

    assert (result.outcome, result.defect) == (Outcome.FAILED, "Values get lost")
    assert result.message.endswith("--servecheck-strict")


def test_a_pass_where_the_defect_was_measured_means_a_stale_list(server, judge):
    result = judge(None, DEFECT)

    assert result.outcome is Outcome.FAILED
    assert "The list of known defects is stale" in result.message


@pytest.mark.parametrize("changes", [{"measured": ("2.49",)}, {"measured_device": "gpu"}])
def test_a_pass_anywhere_else_is_shown_as_fixed(server, judge, changes):
    result = judge(None, DEFECT.model_copy(update=changes))

    assert (result.outcome, result.message) == (Outcome.PASSED, "Fixed here: Values get lost")


def test_a_pass_says_nothing_of_a_defect_that_depends_on_the_machine(server, judge):
    result = judge(None, DEFECT.model_copy(update={"depends_on_machine": True}))

    assert (result.outcome, result.defect) == (Outcome.PASSED, None)


def test_a_pass_with_the_users_own_arguments_is_not_stale(server, judge, monkeypatch):
    own = server.target.settings.model_copy(update={"arguments": ("--log-verbose=1",)})
    monkeypatch.setattr(server, "target", replace(server.target, settings=own))

    assert judge(None, DEFECT).outcome is Outcome.PASSED


def test_a_failure_says_where_what_and_how_to_repeat_it(server, judge):
    server.infer(server.load(ADD_SUB), ADD_SUB.sample, transport="grpc-raw")
    failure = CheckFailed("wrong values", "One.\nTwo.", evidence="sent 1", fix="Mend it.")

    lines = judge(failure).message.splitlines()

    assert lines[:6] == [
        "FAILED tensors.example:a case: Values come back.",
        "Server    triton 2.51.0 (triton+local:2.51, cpu), grpc-raw, model add_sub",
        "Observed  One.",
        "          Two.",
        "Cause     Unknown.",
        "Evidence  sent 1",
    ]
    assert "successfully loaded 'add_sub'" in "\n".join(lines[6:-3])
    assert lines[-3:] == [
        "Fix       Mend it.",
        "Source    a specification",
        "Repeat    pytest --servecheck --servecheck-target=triton+local:2.51 "
        "'--servecheck-rule=tensors.example:a case' --servecheck-gpu=off",
    ]


def test_repeat_finds_a_program_of_the_settings_from_a_folder_below(judge, check, tmp_path):
    files = {"pyproject.toml": '[tool.servecheck]\ntarget = "triton+local:./my bin"', "my bin": ""}
    (write_files(tmp_path, files) / "my bin").chmod(0o755)
    [check.target] = make_plan({}, tmp_path / "below").targets

    repeat = shlex.split(judge(LISTED_FAILURE).message.rpartition("Repeat")[2])

    typed = repeat[2].removeprefix("--servecheck-target=")
    assert make_plan({"target": typed}, tmp_path / "below").targets[0].binary == tmp_path / "my bin"


def test_a_message_holds_no_secret_and_no_escape(server, judge, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    write_files(tmp_path, {"pyproject.toml": '[tool.servecheck]\nenv.KEY = "${TOKEN}"'})
    failure = CheckFailed("HTTP 500", "bad key hunter2 \x1b[2J")

    assert r"bad key *** \x1b[2J" in judge(failure, plan=make_plan({}, tmp_path)).message
