"""`triton+url:` against a real Triton, behind TLS that a forwarder provides."""

import re
import ssl
from contextlib import ExitStack
from dataclasses import replace

import pytest
import trustme

from pytest_servecheck.core.outcome import NotRun
from pytest_servecheck.model_zoo.add_sub import ADD_SUB
from tests.launchers.booting import booted, failure_to_boot
from tests.launchers.forwarder import forwarding
from tests.launchers.places import PROCESS, project_in
from tests.running import run_servecheck, write_files

TOKEN = "s3cr3t-t0ken"
HEADERS = 'headers = { Authorization = "Bearer ${TOKEN}" }\n'
_SHOWS_THE_HEADERS = """
def test_it(servecheck_server):
    assert not servecheck_server.endpoints["http"].headers
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with booted(tmp_path_factory.mktemp("running"), PROCESS) as server:
        server.load(ADD_SUB)
        yield server


@pytest.fixture
def behind_tls(running, tmp_path):
    """The target, the settings that reach and trust it, and the forwarder of each protocol."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ExitStack() as stack:
        fronts = {}
        for protocol, endpoint in running.endpoints.items():
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.set_alpn_protocols(["h2" if protocol == "grpc" else "http/1.1"])
            authority.issue_cert("127.0.0.1").configure_cert(tls)
            fronts[protocol] = stack.enter_context(
                forwarding((endpoint.host, endpoint.port), tls=tls)
            )
        settings = f'grpc = "127.0.0.1:{fronts["grpc"].port}"\nca-file = "ca.pem"\npace = 0\n'
        yield f"triton+url:https://127.0.0.1:{fronts['http'].port}", settings, fronts


def everything_written(run, folder):
    files = [path for path in (folder / "report").rglob("*") if path.is_file()]
    return run.output + "".join(path.read_text(errors="replace") for path in files)


def test_by_default_only_harmless_requests_are_sent(behind_tls, tmp_path):
    target, settings, fronts = behind_tls
    project_in(tmp_path, settings + HEADERS)

    run = run_servecheck(
        tmp_path, f"--servecheck-target={target}", env={"TOKEN": f"{TOKEN}\n"}, report="report"
    )

    assert run.exit_code == 0, run
    assert run.result("protocol.model-metadata:grpc")["outcome"] == "passed"
    assert run.result("protocol.malformed-json-data:too-few")["outcome"] == "not-run"
    assert run.report["targets"][0]["device"] == "unknown"
    sent = fronts["http"].sent.decode()
    assert set(re.findall(r"POST (\S+)", sent)) == {"/v2/repository/index"}
    assert sent.count(f"Authorization: Bearer {TOKEN}\r\n") == sent.count(" HTTP/1.1\r\n")
    assert b"authorization" in fronts["grpc"].sent
    assert b"ModelInfer" not in fronts["grpc"].sent
    assert TOKEN not in everything_written(run, tmp_path)


def test_when_allowed_the_zoo_is_sent_and_taken_back(running, behind_tls, tmp_path):
    target, settings, _ = behind_tls
    project_in(tmp_path, f'{settings}allow = ["load", "malformed"]')
    rules = (
        *("loading.ready-then-answers", "tensors.int64-exact", "tensors.out-of-range"),
        "protocol.all-outputs",
    )

    run = run_servecheck(
        tmp_path, f"--servecheck-target={target}", *(f"--servecheck-rule={rule}" for rule in rules)
    )

    assert run.exit_code == 0, run
    outcomes = {(result["rule"], result["outcome"]) for result in run.results}
    # The last rule's model has the name of one that the server was serving already.
    assert outcomes == set(zip(rules, ("passed", "passed", "known", "not-run"), strict=True))
    assert [entry.name for entry in running.index() if entry.state == "READY"] == [ADD_SUB.name]


def test_a_backend_that_the_running_server_lacks_is_no_failure(running, tmp_path):
    url = f"triton+url:http://{running.endpoints['http'].address}"

    with booted(tmp_path, url, 'allow = "load"') as server, pytest.raises(NotRun, match="backend"):
        server.load(replace(ADD_SUB, name="graph", runtime="torch", files={"model.pt": b"-"}))


def test_a_secret_in_a_failure_of_the_users_own_test_is_masked(behind_tls, tmp_path):
    target, settings, _ = behind_tls
    write_files(project_in(tmp_path, settings + HEADERS), {"test_own.py": _SHOWS_THE_HEADERS})
    options = (f"--servecheck-target={target}", "--servecheck-rule=protocol.server-live")

    run = run_servecheck(
        tmp_path,
        *options,
        "-l",
        "--junitxml=report/junit.xml",
        env={"TOKEN": TOKEN},
        report="report",
    )

    assert (run.exit_code, "Bearer ***" in run.output) == (1, True), run
    assert TOKEN not in everything_written(run, tmp_path)


def test_an_untrusted_certificate_is_named(behind_tls, tmp_path):
    error = failure_to_boot(tmp_path, behind_tls[0])

    assert "certificate is not trusted" in error.cause
    assert "'ca-file'" in error.fix


def test_a_server_that_turns_the_request_away_is_named(running, tmp_path):
    http, edits = running.endpoints["http"], {b"HTTP/1.1 200": b"HTTP/1.1 401"}
    with forwarding((http.host, http.port), edits=edits) as front:
        error = failure_to_boot(tmp_path, f"triton+url:http://127.0.0.1:{front.port}")

    assert "'headers' setting" in error.fix


@pytest.mark.parametrize(
    ("url", "settings", "says"),
    [
        (f"http://me:{TOKEN}@127.0.0.1:1", "", "cannot hold a password"),
        (f"http://127.0.0.1:1/?key={TOKEN}", "", "cannot hold a password"),
        ("127.0.0.1:1", "", "is not a URL"),
        ("http://127.0.0.1:1", HEADERS, "uses ${TOKEN}, which is not set"),
        ("http://127.0.0.1:1", f'headers = {{ A = "{TOKEN}\\r\\nB: c" }}', "one line of ASCII"),
        ("https://127.0.0.1:1", 'ca-file = "absent.pem"', "absent.pem, which is no file"),
    ],
)
def test_bad_input_is_named_without_its_secret(tmp_path, monkeypatch, url, settings, says):
    monkeypatch.delenv("TOKEN", raising=False)

    error = failure_to_boot(tmp_path, f"triton+url:{url}", settings)

    assert says in str(error)
    assert TOKEN not in str(error)
