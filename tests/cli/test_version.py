from importlib.metadata import version

from tests.running import SERVECHECK, run_command


def test_the_version_is_that_of_the_package(tmp_path):
    run = run_command(tmp_path, [*SERVECHECK, "--version"])

    assert (run.exit_code, run.output) == (0, f"servecheck {version('pytest-servecheck')}\n")


def test_help_does_not_look_it_up(tmp_path):
    run = run_command(tmp_path, [*SERVECHECK, "--help"], env={"PYTHONPROFILEIMPORTTIME": 1})

    assert ("--version" in run.output, "argparse" in run.output) == (True, True)
    assert "importlib.metadata" not in run.output
