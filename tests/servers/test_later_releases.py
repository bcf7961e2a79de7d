"""A release that is past the tables works in every command, and each says so once."""

import datetime
from fnmatch import fnmatchcase

import pytest

from pytest_servecheck.cli import main
from pytest_servecheck.core.launch import LaunchSpec
from pytest_servecheck.core.outcome import Unsupported
from pytest_servecheck.gate.probing import releases_between
from pytest_servecheck.harness.plan import make_plan
from pytest_servecheck.servers.base import Identity, server_kind
from pytest_servecheck.servers.triton import targets
from pytest_servecheck.servers.triton.releases import NEWEST, monthly_releases, release_of_server
from tests.diagnosis.support import errors, inspect, python_model, write_model
from tests.faults.inner_run import ENVIRONMENT, PLUGIN
from tests.running import run_servecheck, write_files

NOTICE = "the last that servecheck knows"
NEXT, SECOND = [each for each in monthly_releases() if each.is_later][:2]
TRITON = server_kind("triton")


@pytest.fixture(autouse=True)
def years_later(monkeypatch):
    class Date(datetime.date):
        today = staticmethod(lambda: datetime.date(2040, 1, 1))

    monkeypatch.setattr(targets, "date", Date)


@pytest.mark.parametrize(
    ("spec", "image"),
    [
        (f"triton:{NEXT.tag}", f"tritonserver:{NEXT.tag}-py3"),
        (f"triton:{SECOND.version[:-2]}", f"tritonserver:{SECOND.tag}-py3"),
        ("mlserver:1.99.0", "mlserver:1.99.0"),
        ("kserve:0.99", "sklearnserver:v0.99.0"),
        ("tfserving:2.99.0", "serving:2.99.0"),
    ],
)
def test_it_has_an_image(tmp_path, spec, image):
    [target] = make_plan({"target": [spec]}, tmp_path).targets

    assert target.kind.image(target).endswith(image)


def test_a_range_and_a_bisection_reach_it():
    tags = [f"triton:{each.tag}" for each in (NEWEST, NEXT, SECOND)]

    assert releases_between(tags[0], tags[-1]) == tags
    assert releases_between("kserve+local:0.21", "kserve+local:0.99.1") == [
        "kserve+local:0.21.0",
        "kserve+local:0.99.1",
    ]


@pytest.mark.parametrize(
    ("version", "tag"),
    [
        ("2.51.0", "24.10"),
        ("2.51.3", "24.10"),
        ("2.59.1", "25.07"),
        (f"{SECOND.version}dev", SECOND.tag),
        ("3.0.0", NEXT.tag),
        ("0.0.0", None),
        ("2.36..2.51", None),
    ],
)
def test_what_a_server_calls_itself_gives_its_release(version, tag):
    assert getattr(release_of_server(version), "tag", None) == tag


def test_a_program_is_known_by_the_version_beside_it(tmp_path):
    write_files(tmp_path, {"bin/tritonserver": "", "TRITON_VERSION": f"{NEXT.version}\n"})
    (tmp_path / "bin/tritonserver").chmod(0o755)
    [target] = make_plan({"target": ["triton+local:./bin/tritonserver"]}, tmp_path).targets

    assert targets.release_of(target, {"TRITON_SERVER_VERSION": "2.51.0"}) == NEXT


@pytest.mark.parametrize("version", [NEXT.version, "3.0.0"])
def test_it_inherits_the_newest_facts(version):
    identity, spec = Identity(version, frozenset()), LaunchSpec(("tritonserver",))

    with pytest.raises(Unsupported):
        TRITON.require_runtime("tensorflow", identity, spec, {"backends": "python"})
    assert TRITON.changes_between(NEWEST.version, version) == []
    assert TRITON.changes_between("2.51.0", version) == TRITON.changes_between(
        "2.51.0", NEWEST.version
    )


@pytest.mark.parametrize("more", ["a_new_setting: 1\n", None])
def test_what_it_may_have_gained_is_no_error(tmp_path, more):
    if more:
        folder = python_model(tmp_path, more)
    else:
        folder = write_model(tmp_path, 'platform: "next_engine"', {"1/model.next": "x"})

    assert errors(inspect(folder, NEWEST.tag))
    assert inspect(folder, NEXT.tag)
    assert not errors(inspect(folder, NEXT.tag))


@pytest.mark.parametrize(
    ("spec", "times"),
    [
        (f"triton:{NEWEST.tag}", 0),
        (f"triton:{NEXT.tag}", 1),
        (f"triton:{NEXT.version}", 1),
        ("mlserver+local:1.7.1", 0),
        ("mlserver+local:1.99.0", 1),
        ("kserve:0.99.0", 1),
        ("tfserving:2.99.0", 1),
    ],
)
@pytest.mark.parametrize("command", [("inspect", "m"), ("explain", "log")])
def test_a_command_says_so_once(tmp_path, monkeypatch, capsys, command, spec, times):
    monkeypatch.chdir(write_files(tmp_path, {"log": "failed to load 'm'"}))
    python_model(tmp_path)

    assert main([*command, f"--target={spec}"]) != 2
    assert capsys.readouterr().out.count(NOTICE) == times


def test_explain_and_init_find_it_by_themselves(tmp_path, monkeypatch, capsys):
    files = {
        "log": f"NVIDIA Release {NEXT.tag} (build 1)\nfailed to load 'm'",
        "Dockerfile": f"FROM nvcr.io/nvidia/tritonserver:{NEXT.tag}-py3\n",
    }
    monkeypatch.chdir(write_files(tmp_path, files))

    for command in (["explain", "log"], ["init"]):
        main(command)
        assert capsys.readouterr().out.count(NOTICE) == 1


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param("triton+local:2.51", marks=pytest.mark.slow),
        pytest.param("mlserver+local:1.7.1", marks=pytest.mark.matrix),
        pytest.param("kserve+local:0.21.0", marks=pytest.mark.matrix),
    ],
)
def test_its_defects_are_known_whatever_their_wording(tmp_path, spec):
    """A proxy gives the real server a later version, and scrambles each of its errors."""
    kind = server_kind(spec.partition("+")[0])
    lasting = [each for each in kind.defects() if each.measured and not each.last]
    lasting = [each for each in lasting if not each.depends_on_machine]
    rules = {f"--servecheck-rule={each.rule}" for each in lasting}
    options = (*PLUGIN, "-p", "tests.faults.next_release", f"--servecheck-target={spec}", *rules)

    run = run_servecheck(tmp_path, *options, env=ENVIRONMENT)

    due = {
        f"{result['rule']}:{result['case']}": result["outcome"]
        for result in run.results
        for each in lasting
        if result["exercised"] and result["rule"] == each.rule
        if any(fnmatchcase(result["case"], pattern) for pattern in each.cases)
    }
    assert len(due) > 10, run
    assert {name: outcome for name, outcome in due.items() if outcome != "known"} == {}, run
    assert run.output.count(NOTICE) == 1
