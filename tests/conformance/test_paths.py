"""pytest is given a path in the suite, and answers with the command that runs those checks."""

import pytest

from tests.running import PROJECT, run_pytest

FURTHER = [
    ("conformance/protocol/basics.py", {"protocol"}),
    ("conformance/tensors/support.py", {"tensors", "tensors_declared"}),
    ("conformance/protocol/inference.py::test_data_follows_its_tensor", {"protocol_inference"}),
]


def files_and_checks(output):
    ids = [line.partition("[")[0] for line in output.splitlines() if line.startswith("servecheck/")]
    return {tuple(each.rpartition("/")[2].split("::")) for each in ids}


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("conformance/protocol", {"protocol", "protocol_inference", "protocol_malformed"}),
        *(pytest.param(*each, marks=pytest.mark.matrix) for each in FURTHER),
    ],
)
def test_the_printed_command_selects_those_checks(path, files):
    refused = run_pytest(PROJECT, path)
    program, *options = refused.output.partition("Run: ")[2].split()

    listed = run_pytest(PROJECT, *options, "--collect-only", "-q")

    assert (refused.exit_code, program) == (pytest.ExitCode.USAGE_ERROR, "pytest"), refused
    assert listed.exit_code == 0, listed
    checks = files_and_checks(listed.output)
    assert {file for file, _ in checks} == files
    assert (len(checks) == 1) == ("::" in path)
    assert "tests/" not in listed.output
